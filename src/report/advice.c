#include "report/advice.h"

static const char fix_row_order[] = "Sort the keys before locking, or lock all the rows first with "
                                    "SELECT ... ORDER BY the key FOR UPDATE.";
static const char fix_upgrade[] = "Take the stronger lock first: two holders of the share lock wait for each other.";

static bool has_read(const CodePath *path, ReadPlace place)
{
    return path->reads & 1U << place;
}

static const char *fix_overwrite(const CodePath *path)
{
    if (path->harm == HARM_NONE)
        return "None: the statement carries lockgate:allow. Check that it still should.";
    if (has_read(path, READ_POOLED))
        return "This write often comes with no read on its connection, so it cannot be verified. Guard the column, "
               "and put the read and the write in one transaction, or write relative to the column (SET x = x - $1).";
    if (has_read(path, READ_NONE))
        return "Read the row with FOR UPDATE in the same transaction, or write relative to the column "
               "(SET x = x - $1). Mark a deliberate overwrite with /* lockgate:allow */.";
    if (has_read(path, READ_EARLIER))
        return "Put the read and the write in one transaction and read with FOR UPDATE, or write relative to the "
               "column (SET x = x - $1). With no change of code: outside_transaction: verify, and retry on 40001.";
    return rule_kind(RULE_UNLOCKED_WRITE)->fix;
}

static const char *fix_order(RowOrder rows, bool is_one_table)
{
    if (rows == ROWS_UPGRADED)
        return fix_upgrade;
    return is_one_table ? fix_row_order : rule_kind(RULE_LOCK_ORDER)->fix;
}

FindingKind advise_path(const CodePath *path)
{
    FindingKind advice = *rule_kind(path->rule);
    if (path->rule == RULE_UNLOCKED_WRITE)
        advice.fix = fix_overwrite(path);
    if (path->rule == RULE_UNLOCKED_WRITE && !*path->related)
        advice.title = "Overwrite";
    if (path->rule == RULE_LOCK_ORDER)
        advice.fix = fix_order(path->rows, !*path->related_table || path->related_table == path->table);
    return advice;
}

const char *describe_outcome(const PathOutcome *outcome)
{
    if (outcome->rule == RULE_STALE_WRITE)
        return outcome->harm == HARM_LOST ? "stale, and let through" : "stale, and refused";
    if (outcome->rule == RULE_UNLOCKED_WRITE && outcome->action == ACTION_OBSERVED)
        return outcome->harm == HARM_WARNED ? "would be refused" : "found unchanged";
    if (outcome->rule == RULE_LOCK_ORDER && outcome->action == ACTION_LOCKED)
        return "sorted";
    return action_name(outcome->action);
}

const char *advise_table(const TableTotals *table)
{
    double rate = table_conflict_rate(table);
    if (rate > PESSIMISTIC_RATE)
        return "above 10%: lock the reads (strategy: pessimistic)";
    if (table->is_pooled)
        return "guard the columns: pooled writes cannot be verified";
    if (table->locked_reads)
        return "reads are locked, which keeps conflicts rare";
    if (rate >= 0)
        return "up to 10%: verify and retry (strategy: auto or optimistic)";
    if (table->version_conflicts)
        return "no rate: version checks that succeed are not logged";
    return table->lock_failures ? "shorten the transactions that hold its locks" : "see its code paths";
}

const char *advise_cycle(const OrderCycle *cycle)
{
    const OrderEdge *misfit = cycle->edges[cycle->length - 1];
    return misfit->from == misfit->to ? fix_order(misfit->rows, true)
                                      : "Swap the last two statements, or lock the second one's rows before the first.";
}
