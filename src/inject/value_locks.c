#include "inject/value_locks.h"

#include "inject/prelude.h"
#include "plan/target.h"
#include "plan/turn_keys.h"
#include "track/engine_state.h"

#include <inttypes.h>

enum { MOST_PER_STATEMENT = 32, MOST_PER_TRANSACTION = 512 };

bool value_locks_are_wanted(const Target *target)
{
    FOR_EACH (rule, target->rules, target->rule_count) {
        if ((*rule)->serialize_by.count || (*rule)->serialize_by.is_whole_table)
            return target->table && target->table->has_rows;
    }
    return false;
}

static void put_value_lock(PreludeWriter *writer, const Column *column, const Value *value)
{
    prelude_put(writer, ", pg_catalog.pg_advisory_xact_lock(pg_catalog.hash_array_extended(ARRAY[CAST(");
    if (value)
        prelude_put_value_of(writer, column, *value);
    else
        prelude_put_column(writer, column, true);
    buffer_printf(writer->sql, " AS %s)], %" PRIu64 "))",
                  column->type_class == TYPE_INTEGER ? "bigint" : column->type_sql,
                  (writer->target->id + column->id) >> 1);
}

static const Assignment *assignment_of(const Target *target, const Column *column)
{
    FOR_EACH (assignment, target->access->assignments, target->access->assignment_count) {
        if (strcmp(assignment->column, column->name) == 0 && !assignment_is_column_itself(assignment))
            return assignment;
    }
    return NULL;
}

typedef struct {
    size_t count;
    bool is_unknown;     /* it could write under any value */
    bool needs_old_rows; /* UPDATE ... WHERE id = 1: only the server knows which value that row has */
} ValueLocks;

static void put_column_locks(PreludeWriter *writer, const Column *column, ValueLocks *locks)
{
    const Target *target = writer->target;
    const Access *access = target->access;
    bool has_found = false, has_offered = false, has_assigned = false;
    FOR_EACH (key, target->turn_keys, target->turn_key_count) {
        if (!key->is_serialized || !key->columns.count || key->columns.columns[0] != column)
            continue;
        Rows values = turn_key_values(key, &writer->subject->arguments);
        locks->count += values.count;
        locks->is_unknown |= !values.is_known || locks->count > MOST_PER_STATEMENT;
        if (locks->is_unknown)
            return;
        has_offered |= key->matches == &target->offered;
        has_found |= key->matches == target->matches && !access->inserts;
        has_assigned |= key->matches != target->matches && key->matches != &target->offered;
        FOR_EACH (value, values.items, values.count)
            put_value_lock(writer, column, value->parts);
    }
    locks->is_unknown |= (access->inserts && !has_offered) || (assignment_of(target, column) && !has_assigned);
    locks->needs_old_rows |= (access->updates || access->deletes) && !has_found;
}

static PreludeWriter begin(const Case *subject, const Target *target, bool is_exclusive)
{
    PreludeWriter writer = prelude_begin(subject, target);
    buffer_printf(writer.sql, "SELECT pg_catalog.pg_advisory_xact_lock%s(%" PRIu64 ")", is_exclusive ? "" : "_shared",
                  target->id >> 1);
    return writer;
}

static bool add_old_rows(Case *subject, TableUse *use, const Rows *rows)
{
    const Target *target = use->target;
    PreludeWriter writer = begin(subject, target, false);
    FOR_EACH (column, target->table->columns, target->table->column_count) {
        if (turn_keys_is_serialized(target, column))
            put_value_lock(&writer, column, NULL);
    }
    prelude_put_source(&writer, &(RowSearch){&target->lookup, rows->items, rows->count, NULL});
    return prelude_finish(&writer, PRELUDE_VALUE_LOCKS, use) != NULL;
}

static bool add_known_values(Case *subject, TableUse *use)
{
    const Target *target = use->target;
    size_t *taken = &subject->engine->turns.value_locks;
    ValueLocks locks = {.is_unknown = turn_keys_is_serialized(target, NULL)};
    bool may_read = key_is_readable(&target->lookup);
    PreludeWriter writer = begin(subject, target, false);
    FOR_EACH (column, target->table->columns, target->table->column_count) {
        if (!turn_keys_is_serialized(target, column))
            continue;
        put_column_locks(&writer, column, &locks);
        may_read &= column->is_readable;
    }
    const Rows *rows = &use->rows;
    locks.count += locks.needs_old_rows ? rows->count : 0;
    if (locks.is_unknown || (locks.needs_old_rows && (!rows->is_known || !may_read)) ||
        locks.count > MOST_PER_STATEMENT || *taken + locks.count > MOST_PER_TRANSACTION ||
        !prelude_finish(&writer, PRELUDE_VALUE_LOCKS, use))
        return false;
    *taken += locks.count;
    return !locks.needs_old_rows || !rows->count || add_old_rows(subject, use, rows);
}

bool value_locks_add(Case *subject, TableUse *use)
{
    if (add_known_values(subject, use))
        return true;
    PreludeWriter writer = begin(subject, use->target, true);
    return prelude_finish(&writer, PRELUDE_VALUE_LOCKS, use) != NULL;
}

const Prelude *value_locks_of_read(const Case *subject, TableUse *use)
{
    const Target *target = use->target;
    ValueLocks locks = {0};
    PreludeWriter writer = begin(subject, target, turn_keys_is_serialized(target, NULL));
    FOR_EACH (column, target->table->columns, target->table->column_count) {
        if (turn_keys_is_serialized(target, column))
            put_column_locks(&writer, column, &locks);
    }
    return prelude_keep(&writer, PRELUDE_VALUE_LOCKS, use);
}
