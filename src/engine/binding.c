#include "engine/binding.h"

#include "plan/target.h"
#include "track/engine_state.h"
#include "track/learn_reads.h"

static void bind_offered_row(const Case *subject, TableUse *use)
{
    const Table *table = use->target->table;
    const Match *offered = &use->target->offered;
    use->offered = ARENA_NEW(&subject->execution->arena, Value, table->column_count);
    for (size_t i = 0; i < offered->condition->width; i++) {
        Value value = operand_value(&subject->arguments, &offered->condition->operands[i]);
        if (match_pins(offered, i) && value.bytes.length <= SIGHTING_BYTES)
            use->offered[offered->columns[i] - table->columns] = value_keep(value, &subject->execution->arena);
    }
}

/* Some ORMs set every column, the key too. The server sees that it has not changed, and takes the weaker lock. */
static void bind_key_changes(const Case *subject, TableUse *use)
{
    const Target *target = use->target;
    FOR_EACH (assignment, target->access->assignments, target->access->assignment_count) {
        for (size_t i = 0; i < target->lookup.count && !assignment_is_column_itself(assignment); i++) {
            const Column *column = target->lookup.columns[i];
            if (strcmp(column->name, assignment->column) != 0)
                continue;
            Value value =
                key_canonical(assignment_constant(assignment, &subject->arguments), column, &subject->execution->arena);
            use->moves_rows |= use->rows.count != 1 || !value_has_bytes(value) ||
                               !text_equals(value.bytes, use->rows.items->parts[i].bytes);
        }
    }
    if (!use->moves_rows && target->lookup.is_primary && !target->access->deletes)
        use->row_lock = LOCK_NO_KEY_UPDATE;
}

static void bind_changes(const Case *subject, TableUse *use)
{
    const Target *target = use->target;
    use->written = ARENA_NEW(&subject->execution->arena, NewValue, target->change_count);
    use->written_by_row = ARENA_NEW(&subject->execution->arena, NewValue *, target->change_count);
    for (size_t i = 0; i < target->change_count; i++) {
        const Tracked *change = &target->changes[i];
        bool matters = change->is_in_question || change->is_guarded;
        use->written[i] = matters ? classify(target, change, &subject->arguments) : (NewValue){.kind = WRITE_ATOMIC};
        if (matters)
            use->written_by_row[i] = classify_rows(target, change, &subject->arguments, &use->rows);
    }
}

void binding_fill(const Case *subject, TableUse *use)
{
    Execution *execution = subject->execution;
    const Target *target = use->target;
    bool is_plain_insert = target->access->inserts && !target->row_lock;
    use->row_lock = target->row_lock;
    bool is_relevant = is_plain_insert
                           ? target->policy.has_guard || target->seen_count || target->has_watched ||
                                 case_is_in_transaction(subject) || read_set_has_rows(&subject->engine->read_set)
                           : target->reason_to_lock || target->row_lock;
    if (!target->table || !is_relevant)
        return;
    use->rows = operands_rows(&subject->arguments, &target->lookup, target->matches, target->match_count);
    if (target->changes_key && !target->access->inserts)
        bind_key_changes(subject, use);
    bind_changes(subject, use);
    if (is_plain_insert && target->policy.has_guard && target->offered.condition->height == 1)
        bind_offered_row(subject, use);
    learn_prepare(execution, use, &subject->arguments);
}
