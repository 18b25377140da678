#include "checks/sorting.h"

#include "inject/new_keys.h"
#include "inject/prelude.h"
#include "track/engine_state.h"

#include <stdlib.h>

/* Each takes a place in the server's lock table. */
enum { MOST_NEW_KEYS = 256 };

/* LIMIT and SKIP LOCKED leave rows out, and an ORDER BY is the application's own order. */
static bool picks_its_own_way(const Execution *execution, const Target *target)
{
    FOR_EACH (use, execution->uses, execution->use_count) {
        const Access *access = use->target->access;
        if (use->target->id == target->id && (access->never_waits || access->is_limited || access->order))
            return true;
    }
    return false;
}

static bool takes_several_rows(const Engine *engine, const TableUse *use)
{
    size_t count = 0;
    FOR_EACH (row, use->rows.items, use->rows.count)
        count += !lock_is_retaken(locks_find(&engine->transaction.locks, row->id).held, use->target->row_lock);
    return !use->rows.is_known || count > 1;
}

/* A locking subquery may stop at its first row. And a lock applies a table's UPDATE policy, which a DELETE does not. A
 * rule may make another statement of a write. */
static bool takes_all_it_finds(const Target *target)
{
    const Access *access = target->access;
    return (target_writes(target) ? !target->table->is_rewritten : access->is_top_level) &&
           !(access->deletes && target->table->has_row_security);
}

static bool needs_sorting(const Case *subject, const TableUse *use)
{
    const Target *target = use->target;
    return target->policy.rank && target->row_lock && takes_several_rows(subject->engine, use) && !use->tests_held &&
           case_may_lock(subject, target) && case_enforces(subject, target) && target->order.count &&
           takes_all_it_finds(target) && !picks_its_own_way(subject->execution, target) &&
           !engine_holds_table(subject->engine, target) && !case_prelude_fails(subject, target);
}

/* The parts of the rows lie in the order in which the statement names them. */
static int compare_places(const void *left, const void *right)
{
    const Value *left_parts = ((const RowKey *)left)->parts, *right_parts = ((const RowKey *)right)->parts;
    return (left_parts > right_parts) - (left_parts < right_parts);
}

/* The server takes the rows of an upsert as they are written. */
static bool offers_ascending_rows(const Case *subject, const TableUse *use)
{
    const Target *target = use->target;
    const KeyColumns *key = &target->lookup;
    if (!target->access->offered.height || key->kind != target->order.kind || !key->is_exact)
        return false;
    RowKey *rows = arena_copy(&subject->execution->arena, use->rows.items, use->rows.count * sizeof *rows);
    qsort(rows, use->rows.count, sizeof *rows, compare_places);
    SortKey previous = {0}, place;
    FOR_EACH (row, rows, use->rows.count) {
        sort_key_make(&place, key->columns, row->parts, key->count);
        if (row != rows && sort_key_compare(&previous, &place) != ORDER_BEFORE)
            return false;
        previous = place;
    }
    return true;
}

static void add_sort(Case *subject, TableUse *use)
{
    const Target *target = use->target;
    RowSearch search;
    bool is_exact = false;
    if (!search_of_use(subject, use, &search, &is_exact))
        return;
    /* An upsert locks the row that it meets even where its WHERE then leaves it alone. */
    bool is_upsert = target->access->offered.width && search.count;
    search.filter = is_upsert ? NULL : search.filter;
    bool is_in_order = is_upsert && offers_ascending_rows(subject, use);
    if (is_upsert && search.count <= MOST_NEW_KEYS)
        new_keys_add(subject, use, &search, is_in_order);
    /* Of (8), (9) with a new 8, locking the rows that exist would take 9 first. */
    if (is_in_order || (!is_exact && !is_upsert))
        return;
    PreludeWriter writer = prelude_begin(subject, target);
    prelude_put(&writer, "SELECT pg_catalog.count(*) FROM (");
    prelude_put_select(&writer, &search);
    prelude_put_source(&writer, &search);
    prelude_put_locking(&writer, target->row_lock, true, false);
    prelude_put(&writer, ") AS locked");
    Prelude *prelude = prelude_finish(&writer, PRELUDE_SORT, use);
    if (prelude)
        prelude->verdict = (Verdict){.rule = RULE_LOCK_ORDER, .action = ACTION_LOCKED, .target = target};
}

static void add_sorting(Case *subject)
{
    Execution *execution = subject->execution;
    if (!case_is_enforced(subject) || subject->engine->rules->on_violation == ON_VIOLATION_WARN ||
        execution->facts->kind != STATEMENT_QUERY)
        return;
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (needs_sorting(subject, use))
            add_sort(subject, use);
    }
}

const Check sorting_check = {.cases = CASE_OF_CHANGE, .inject = add_sorting};
