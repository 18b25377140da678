#include "report/advice.h"

#include "guess/naming.h"
#include "report/path_sql.h"

#include <sys/param.h>

enum { COLUMNS_SHOWN = 6 };

static const char fix_row_order[] = "Sort the keys before locking, or lock all the rows first with "
                                    "SELECT ... ORDER BY the key FOR UPDATE.";
static const char fix_upgrade[] = "Take the stronger lock first: two holders of the share lock wait for each other.";

static const struct {
    const char *name, *description;
} evidences[] = {
    [EVIDENCE_NONE] = {"none", "Allowed, or under a version check:"},
    [EVIDENCE_GUESS] = {"guess", "Guesses, where no read was seen or the column looks like a clock:"},
    [EVIDENCE_RISK] = {"risk", "Races that can happen, and breaches of the rules:"},
    [EVIDENCE_ERROR] = {"error", "Errors that clients got:"},
    [EVIDENCE_LOSS] = {"loss", "Proven losses:"},
};

static bool overwrites_only_clocks(const CodePath *path)
{
    FOR_EACH (name, path->column_names, path->column_count)
        if (!name_is_clock(*name))
            return false;
    return path->rule == RULE_UNLOCKED_WRITE && path->column_count;
}

static bool is_blind(const CodePath *path)
{
    return path->rule == RULE_UNLOCKED_WRITE && path->reads == 1U << READ_NONE;
}

PathEvidence path_evidence(const CodePath *path)
{
    if (path->harm == HARM_NONE || (path->has_version_check && path->harm < HARM_FAILED && !path_refusal(path)))
        return EVIDENCE_NONE;
    if (path->harm == HARM_FAILED)
        return EVIDENCE_ERROR;
    if (overwrites_only_clocks(path))
        return EVIDENCE_GUESS;
    if (path->harm == HARM_LOST)
        return EVIDENCE_LOSS;
    return is_blind(path) ? EVIDENCE_GUESS : EVIDENCE_RISK;
}

const char *evidence_name(PathEvidence evidence)
{
    return evidences[evidence].name;
}

const char *describe_evidence(PathEvidence evidence)
{
    return evidences[evidence].description;
}

static const char *fix_insert(Arena *arena, const CodePath *path, const PathSql *sql)
{
    const char *constraint = path_constraint(arena, sql);
    const char *rule = arena_printf(arena, "With no change of code: serialize_by: %s.",
                                    path->column_count ? arena_printf(arena, "[%s]", path->column_names[0]) : "table");
    if (constraint && sql->question == ASKS_HIGHEST)
        return arena_printf(arena, "Take the number from a sequence, or add %s and retry. %s", constraint, rule);
    if (constraint && sql->question != ASKS_COUNT)
        return arena_printf(arena, "Let the database decide: add %s, and handle its error. %s", constraint, rule);
    return arena_printf(arena, "Lock a parent row with FOR UPDATE before the check, in the same transaction%s%s. %s",
                        constraint ? "; if the limit is one, add " : "", constraint ? constraint : "", rule);
}

/* The way to do without the read's lock. */
static const char *fix_in_one_statement(Arena *arena, const CodePath *path, const SetColumn *column)
{
    const char *name = path_sql_name(arena, column->name);
    if (column->kind == SET_SUBTRACT)
        return arena_printf(arena, "add AND %s >= the amount to the write's WHERE, and test its row count", name);
    if (column->kind == SET_OVERWRITE && name_is_counter(path->table, column->name))
        return arena_printf(arena, "write relative to the column (SET %s = %s - $1)", name, name);
    return arena_printf(arena, "add AND %s = the value that was read to the write's WHERE, and test its row count",
                        name);
}

static const char *fix_write(Arena *arena, const CodePath *path, const PathSql *sql)
{
    if (path->harm == HARM_NONE)
        return "None: the statement is allowed, by a comment, a tag or the rules. Check that it still should be.";
    if (path->has_version_check)
        return "Name the version column under `version` in the rules, so that every write has to raise it.";
    if (sql->inserts)
        return fix_insert(arena, path, sql);
    if (!sql->column_count)
        return "Read with FOR UPDATE in the same transaction, or repeat the check in the write's WHERE and test its "
               "row count.";
    const SetColumn *column = sql->columns;
    if (name_is_clock(column->name))
        return arena_printf(arena, "None if %s is a clock, where the last writer may win. Do not guard it.",
                            column->name);
    if (column->kind == SET_RECOUNT)
        return "Lock the row with FOR UPDATE first, and recount in a later statement of the same transaction.";
    const char *other_way = fix_in_one_statement(arena, path, column);
    if (is_blind(path))
        return arena_printf(arena,
                            "If the value rests on a read, make that read FOR UPDATE in the same transaction, or %s. "
                            "Mark a deliberate overwrite with /* lockgate:allow */.",
                            other_way);
    bool is_outside = path_has_read(path, READ_POOLED) || path_has_read(path, READ_EARLIER);
    return arena_printf(arena,
                        "Read with FOR UPDATE in the %stransaction, or %s. With no change of code: guard: [%s]%s.",
                        is_outside ? "write's own " : "same ", other_way, column->name,
                        is_outside ? " and outside_transaction: verify" : "");
}

static const char *list_written(Arena *arena, const PathSql *sql)
{
    const char *list = "";
    for (size_t at = 0; at < MIN(sql->column_count, COLUMNS_SHOWN); at++)
        list = arena_printf(arena, "%s%s%s", list, at ? ", " : "", sql->columns[at].name);
    if (sql->column_count > COLUMNS_SHOWN)
        list = arena_printf(arena, "%s, %zu more", list, sql->column_count - COLUMNS_SHOWN);
    return list;
}

static const char *list_key(Arena *arena, const PathSql *sql)
{
    const char *list = sql->key_count ? sql->key[0] : "the whole table";
    for (size_t at = 1; at < sql->key_count; at++)
        list = arena_printf(arena, "%s, %s", list, sql->key[at]);
    return list;
}

static const char *title_of_write(const CodePath *path, const PathSql *sql)
{
    if (sql->inserts)
        return "Check, then insert";
    if (sql->deletes)
        return "Check, then delete";
    if (sql->column_count && sql->columns->kind == SET_SUBTRACT)
        return "Check, then subtract";
    if (path->rule == RULE_UNLOCKED_CHECK && !sql->column_count)
        return rule_kind(path->rule)->title;
    return *path->related ? "Read, then overwrite" : "Overwrite";
}

static const PathOutcome *worst_observed(const CodePath *path)
{
    const PathOutcome *worst = NULL;
    for (const PathOutcome *outcome = path->outcomes; outcome; outcome = outcome->next)
        if (outcome->action == ACTION_OBSERVED && (!worst || outcome->harm > worst->harm))
            worst = outcome;
    return worst;
}

static void say_enforcing(Arena *arena, const CodePath *path, PathAdvice *advice)
{
    const PathOutcome *observed = worst_observed(path);
    if (!observed || path->harm == HARM_NONE)
        return;
    const char *refusal = path_refusal(path);
    if (refusal || (path->rule == RULE_LONG_TRANSACTION && *observed->sqlstate)) {
        advice->enforcing_name = "refused";
        advice->enforcing = arena_printf(arena, "would have refused it (%s)", refusal ? refusal : observed->sqlstate);
    } else if (path->rule == RULE_DEADLOCK) {
        advice->enforcing_name = "replayed";
        advice->enforcing = "replays the victim's transaction; its client gets 40P01 only if a reply then differs";
    } else if (path_is_write(path) && path_evidence(path) > EVIDENCE_GUESS) {
        advice->enforcing_name = "waited";
        advice->enforcing = path->rule == RULE_UNLOCKED_CHECK
                                ? "would have had a second read wait for the first one's write"
                                : "would have had a second read wait for the first one's write, and refused a write "
                                  "that was stale even so (40001)";
    }
}

static const char *fix_order(RowOrder rows, bool is_one_table)
{
    if (rows == ROWS_UPGRADED)
        return fix_upgrade;
    return is_one_table ? fix_row_order : rule_kind(RULE_LOCK_ORDER)->fix;
}

PathAdvice advise_path(Arena *arena, const CodePath *path)
{
    const FindingKind *kind = rule_kind(path->rule);
    PathAdvice advice = {.title = kind->title,
                         .columns = path->columns,
                         .key = "",
                         .enforcing = "",
                         .enforcing_name = "",
                         .fix = kind->fix};
    if (path_is_write(path)) {
        PathSql sql = path_sql(arena, path);
        advice.title = title_of_write(path, &sql);
        advice.columns = list_written(arena, &sql);
        advice.key = path->rule == RULE_UNLOCKED_CHECK ? list_key(arena, &sql) : "";
        advice.fix = fix_write(arena, path, &sql);
    }
    if (path->rule == RULE_LOCK_ORDER)
        advice.fix = fix_order(path->rows, !*path->related_table || path->related_table == path->table);
    say_enforcing(arena, path, &advice);
    return advice;
}

const char *describe_outcome(const PathOutcome *outcome)
{
    bool is_stale = outcome->rule == RULE_STALE_WRITE || outcome->rule == RULE_STALE_CHECK;
    if (is_stale && (outcome->action == ACTION_OBSERVED || outcome->action == ACTION_REFUSED))
        return outcome->action == ACTION_OBSERVED ? "stale, and let through" : "stale, and refused";
    if (outcome->rule == RULE_UNLOCKED_WRITE && outcome->action == ACTION_OBSERVED)
        return outcome->harm == HARM_WARNED ? "would be refused" : "with no loss seen";
    if (outcome->rule == RULE_LOCK_ORDER && outcome->action == ACTION_LOCKED)
        return "sorted";
    return action_name(outcome->action);
}

const char *advise_table(const TableTotals *table)
{
    double rate = table_conflict_rate(table);
    if (rate > CONTENDED_RATE)
        return "above 10%: guard the columns, so that reads take turns";
    if (table->is_pooled)
        return "guard the columns: writes come through a pool";
    if (table->locked_reads)
        return "reads are locked, which keeps conflicts rare";
    if (rate >= 0)
        return "up to 10%: verify and retry";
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
