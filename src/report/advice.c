#include "report/advice.h"

static const char fix_row_order[] = "Sort the keys before locking, or lock all the rows first with "
                                    "SELECT ... ORDER BY the key FOR UPDATE.";
static const char fix_upgrade[] = "Take the stronger lock first: two holders of the share lock wait for each other.";
static const char fix_table_order[] = "Lock the tables in one order everywhere; `lockgate audit suggest` prints one.";
static const char fix_long[] = "Commit sooner: move network calls and waits for a person out of the transaction.";

static const RuleAdvice by_rule[RULE_COUNT] = {
    [RULE_UNLOCKED_WRITE] = {"Read, then overwrite", "read", "write",
                             "Read with FOR UPDATE, or write relative to the column (SET x = x - $1). With no change "
                             "of code: guard the column in mode: enforce, and retry on 40001."},
    [RULE_UNLOCKED_READ] = {"Read with no lock", "related", "read",
                            "lockgate takes the lock. Add FOR UPDATE to be safe without it."},
    [RULE_LOCK_OUTSIDE_TRANSACTION] =
        {"Lock outside a transaction", "related", "read",
         "The lock ends with the statement. Put BEGIN before it and COMMIT after the write."},
    [RULE_LOCK_ORDER] = {"Locks out of order", "first", "then", fix_table_order},
    [RULE_APPEND_ONLY] = {"Change to an append-only table", "related", "write", "Insert a correcting entry instead."},
    [RULE_VERSION_CHECK] = {"Write that leaves the version alone", "related", "write",
                            "Add SET version = version + 1, and test the old version in WHERE."},
    [RULE_VERSION_CONFLICT] = {"Optimistic check matched no row", "read", "write",
                               "Read again and retry. If that is frequent, lock the read with FOR UPDATE."},
    [RULE_UNREADABLE] = {"Statement that lockgate cannot read", "related", "statement",
                         "Send plain statements, or give this role mode: observe under clients."},
    [RULE_COMMIT_AFTER_ERROR] =
        {"COMMIT after an error", "failed", "statement",
         "The code ignores an error, and nothing was saved. Roll back, and retry or report it."},
    [RULE_LONG_TRANSACTION] = {"Long transaction", "related", "statement", fix_long},
    [RULE_ABANDONED_TRANSACTION] = {"Abandoned transaction", "related", "statement",
                                    "The client left with writes open, and they were rolled back. Look for a crash, "
                                    "a timeout or a missing COMMIT."},
    [RULE_LOCK_TIMEOUT] = {"Lock timeout", "holder", "waiter", "Shorten the holder's transaction, and retry on 55P03."},
    [RULE_DEADLOCK] = {"Deadlock", "other", "victim", "Take these locks in one order everywhere, and retry on 40P01."},
    [RULE_UNMATCHED_RULE] = {"Rule that matches nothing", "related", "statement",
                             "It protects nothing. Run `lockgate check RULES --database URL`."},
    [RULE_SCHEMA_CHANGED] = {"Schema changed under a statement", "related", "statement", "Retry the transaction."},
    [RULE_AUDIT_UNAVAILABLE] = {"Write while the log was failing", "related", "write",
                                "Free the log's disk, or unblock what reads it."},
    [RULE_LIMIT] = {"Limit passed", "related", "statement", "Stay within the limit that the detail names."},
    [RULE_PROTOCOL] = {"Conversation that lockgate could not follow", "related", "statement",
                       "If the client works on a direct connection, report this as a fault of lockgate."},
    [RULE_LOGIN] = {"Login kept out", "related", "statement", "The detail says what the client lacked."},
};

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
    return by_rule[RULE_UNLOCKED_WRITE].fix;
}

static const char *fix_order(RowOrder rows, bool is_one_table)
{
    return rows == ROWS_UPGRADED ? fix_upgrade : is_one_table ? fix_row_order : fix_table_order;
}

RuleAdvice advise_path(const CodePath *path)
{
    RuleAdvice advice = by_rule[path->rule];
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
