#include "cli/explain_words.h"

#include "base/printable.h"
#include "engine/engine.h"
#include "wire/message.h"

#include <stdarg.h>
#include <stdio.h>

void explain_put_line(Buffer *out, const char *label, Text text)
{
    buffer_printf(out, "  %-8s ", label);
    printable_append(out, text, PRINT_TERMINAL);
    buffer_append_char(out, '\n');
}

PRINTF_LIKE(3, 4) static void put_formatted(Buffer *out, const char *label, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    explain_put_line(out, label, text_of(text));
}

void explain_put_finding(Buffer *out, const Finding *finding)
{
    bool is_news = finding->action != ACTION_REFUSED && finding->detail && *finding->detail;
    bool would_refuse = finding->action == ACTION_OBSERVED && finding->sqlstate;
    if (finding->rule == RULE_ORDER_SEEN)
        put_formatted(out, "audit", "order_seen: %s, then %s", finding->related_table, finding->table);
    else
        put_formatted(out, "audit", "%s %s%s%s%s%s", rule_name(finding->rule), action_name(finding->action),
                      would_refuse ? ", under mode: enforce " : "", would_refuse ? finding->sqlstate : "",
                      is_news ? ": " : "", is_news ? finding->detail : "");
}

static void put_refusal(Buffer *out, Text error)
{
    Text body = text_from(error, WIRE_HEADER_SIZE);
    put_formatted(out, "verdict", "refuse (%s)", wire_error_field(body, 'C').data);
    explain_put_line(out, "reason", wire_error_field(body, 'M'));
    explain_put_line(out, "hint", wire_error_field(body, 'H'));
}

static const ValueCheck *check_of(const Execution *execution, const Tracked *change)
{
    for (const Prelude *prelude = execution->decision.preludes; prelude; prelude = prelude->next) {
        FOR_EACH (check, prelude->checks, prelude->check_count) {
            if (check->change == change)
                return check;
        }
    }
    return NULL;
}

static bool has_note(const Execution *execution, Rule rule, Action action)
{
    for (const Verdict *note = execution->decision.notes; note; note = note->next) {
        if (note->rule == rule && note->action == action)
            return true;
    }
    return false;
}

static const char *why_written(const Execution *execution, const TableUse *use, const Tracked *change)
{
    const ValueCheck *check = check_of(execution, change);
    NewValue value = use->written ? use->written[change - use->target->changes] : (NewValue){.kind = WRITE_ATOMIC};
    if (check && check->spares_solvent)
        return "it was read without a lock, so the write fails (40001) if it has changed and would go below zero";
    if (check && check->kind == CHECK_UNSEEN)
        return "it may be overwritten only in rows that this transaction holds or inserted, which the server is to "
               "check";
    if (check && check->kind == CHECK_VALUE)
        return "it was read without a lock, so the write fails (40001) if it has changed since";
    if (change->is_checked || (change->assignment && change->assignment->holding && value.kind == WRITE_ATOMIC))
        return "the WHERE clause has an optimistic check";
    if (value.kind < WRITE_OVERWRITE && (value.kind != WRITE_RECOUNT || !change->is_guarded))
        return "the new value is decided in the server";
    if (has_note(execution, RULE_UNLOCKED_WRITE, ACTION_ALLOWED))
        return "the statement carries lockgate:allow, or is under allow in the rules";
    if (change->is_guarded && has_note(execution, RULE_UNLOCKED_WRITE, ACTION_OBSERVED))
        return "it is overwritten with no protected read, but mode is observe";
    if (change->is_guarded || use->had_read)
        return "this transaction read it under a lock or a snapshot, or inserted or locked the row";
    return "this connection has no read of it that could be stale";
}

static const char *why_read(const Engine *engine, const TableUse *use)
{
    if (use->is_read_locked)
        return "the row is locked first, so that a write based on this read cannot conflict";
    if (use->check_key_count && use->check_keys->takes_turn)
        return "the read takes its turn, so it waits while another check of its key is open";
    if (engine_pipeline(engine)->predicted.status != TRANSACTION_OPEN)
        return "outside a transaction a read is remembered, but no lock can protect it";
    if (lock_mode_stops_writers(use->target->row_lock) || transaction_has_snapshot(&engine_pipeline(engine)->predicted))
        return "the read is protected by its own lock or snapshot";
    if (!use->rows.is_known)
        return "the read is not by a unique key, so it is remembered but not locked";
    return "the read is remembered; the row is locked already, or the strategy, mode or role leaves it unlocked";
}

static void put_column_reason(Buffer *out, const TableUse *use, const Tracked *tracked, const char *why)
{
    put_formatted(out, "reason", "%s.%s is %s: %s", use->target->label, tracked->column->label,
                  tracked->is_guarded ? "guarded" : "watched", why);
}

static const char *why_nothing(const Execution *execution)
{
    if (execution->facts->kind == STATEMENT_UNREADABLE || execution->facts->kind == STATEMENT_DO)
        return "its values are out of sight, and it changes no guarded column or append-only table";
    if (execution->plan && execution->use_count < execution->facts->access_count)
        return "it names a table that the database does not have, or a system catalog";
    if (execution->facts->changes_schema || execution->facts->makes_temporary)
        return "no rule applies; it is not run here, so later statements meet the schema as it is now";
    return execution->use_count ? "it reads and overwrites no watched or guarded column" : "no rule applies";
}

static void put_reasons(Buffer *out, const Engine *engine, const Execution *execution)
{
    size_t start = out->length;
    FOR_EACH (use, execution->uses, execution->use_count) {
        const Target *target = use->target;
        FOR_EACH (change, target->changes, target->change_count)
            put_column_reason(out, use, change, why_written(execution, use, change));
        if (!target_writes(target)) {
            FOR_EACH (seen, target->seen, target->seen_count) {
                if (seen->is_guarded == target->sees_guarded)
                    put_column_reason(out, use, seen, why_read(engine, use));
            }
        }
    }
    for (const Prelude *prelude = execution->decision.preludes; prelude; prelude = prelude->next) {
        if (prelude->kind == PRELUDE_SORT)
            put_formatted(out, "reason", "it may lock several rows of %s, so they are taken in key order first",
                          prelude->use->target->label);
    }
    if (execution->decision.bound)
        put_formatted(out, "reason", "it locks out of order, so it waits for %u ms at most", execution->decision.bound);
    if (out->length == start)
        explain_put_line(out, "reason", text_of(why_nothing(execution)));
}

void explain_put_verdict(Buffer *out, const Engine *engine, const Execution *execution, Text error)
{
    static const char *const VERDICTS[] = {[PRELUDE_LOCK] = "lock",
                                           [PRELUDE_SORT] = "sort",
                                           [PRELUDE_NEW_KEYS] = "sort",
                                           [PRELUDE_LIST] = "pass, and list",
                                           [PRELUDE_VALUE_LOCKS] = "lock",
                                           [PRELUDE_ANSWER] = "pass, and remember",
                                           [PRELUDE_XID] = "pass",
                                           [PRELUDE_VERIFY] = "verify",
                                           [PRELUDE_COMPARE] = "pass, and compare"};
    if (error.length) {
        put_refusal(out, error);
        return;
    }
    const char *verdict = execution->decision.bound ? "bound" : "pass";
    for (const Prelude *prelude = execution->decision.preludes; prelude; prelude = prelude->next)
        verdict = VERDICTS[prelude->kind];
    explain_put_line(out, "verdict", text_of(verdict));
    put_reasons(out, engine, execution);
}
