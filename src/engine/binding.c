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

/* What the column holds after the write, if that is a constant: the assigned one, or the one that names the row. */
static Value key_part_after(const Case *subject, const TableUse *use, const Column *column, bool *is_assigned)
{
    const Target *target = use->target;
    Arena *arena = &subject->execution->arena;
    FOR_EACH (assignment, target->access->assignments, target->access->assignment_count) {
        if (strcmp(assignment->column, column->name) != 0)
            continue;
        *is_assigned = true;
        return key_canonical(assignment_constant(assignment, &subject->arguments), column, arena);
    }
    for (size_t i = 0; use->rows.count == 1 && i < target->lookup.count; i++)
        if (target->lookup.columns[i] == column)
            return use->rows.items->parts[i];
    return (Value){0};
}

/* After `SET sku = 'a'`, what was read under that key may be of the row that had it before. */
static void bind_taken_keys(const Case *subject, TableUse *use)
{
    const Target *target = use->target;
    use->taken_keys = ARENA_NEW(&subject->execution->arena, uint64_t, target->identity_count);
    FOR_EACH (key, target->identities, target->identity_count) {
        Value *parts = ARENA_NEW(&subject->execution->arena, Value, key->count);
        bool is_assigned = false;
        for (size_t i = 0; i < key->count; i++)
            parts[i] = key_part_after(subject, use, key->columns[i], &is_assigned);
        uint64_t id = is_assigned && row_is_named(key, parts) ? row_id(key, parts) : 0;
        use->taken_keys[key - target->identities] = rows_find(&use->rows, id) ? 0 : id;
    }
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
    if (target->changes_key && target->policy.has_guard)
        bind_taken_keys(subject, use);
    bind_changes(subject, use);
    if (is_plain_insert && target->policy.has_guard && target->offered.condition->height == 1)
        bind_offered_row(subject, use);
    learn_prepare(execution, use, &subject->arguments);
}
