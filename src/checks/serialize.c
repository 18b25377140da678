#include "checks/serialize.h"

#include "base/hash.h"
#include "inject/serialized_reads.h"
#include "inject/value_locks.h"
#include "inject/verify.h"
#include "track/engine_state.h"
#include "track/findings.h"

static void word_stale_check(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message,
                  "rows of %s have changed, and the read that this write rests on would now give another answer; "
                  "retry, starting with the read",
                  verdict->text_table);
    if (verdict->related_text)
        buffer_printf(&wording->detail, "The read was: %s", verdict->related_text);
}

/* One table that the statement writes; or, with no `use`, whatever its triggers and functions write. */
typedef struct {
    Case *subject;
    TableUse *use;
    bool is_serialized;
    uint64_t values[MOST_CHECK_VALUES];
    size_t count; /* 0: it may write under any */
} SerializedWrite;

static bool enforces(const SerializedWrite *write)
{
    return write->is_serialized ? case_enforces(write->subject, write->use->target) : case_is_enforced(write->subject);
}

static void add_recheck(const SerializedWrite *write, const OpenCheck *check)
{
    Case *subject = write->subject;
    bool refuses = enforces(write);
    Verdict verdict = {.rule = RULE_STALE_CHECK,
                       .action = refuses ? ACTION_REFUSED : ACTION_OBSERVED,
                       .sqlstate = "40001",
                       .word = word_stale_check,
                       .target = write->is_serialized ? write->use->target : NULL,
                       .text_table = arena_text(subject->arguments.arena, check->label),
                       .related = check->shape,
                       .read = check->is_in_transaction ? READ_IN_TRANSACTION : READ_EARLIER};
    PreludeWriter writer = prelude_begin(subject, NULL);
    buffer_printf(writer.sql, "SELECT CASE WHEN (%s) <> %s THEN '" MARKER_STALE "0' ELSE '0' END%s",
                  check->read.sql.data, check->digest.data, refuses ? "::int" : "");
    serialized_take_parameters(&writer, check->read.parameters, check->read.parameter_count);
    writer.copies_text = true;
    Prelude *prelude = prelude_finish(&writer, refuses ? PRELUDE_VERIFY : PRELUDE_COMPARE, NULL);
    if (!prelude)
        return;
    ValueCheck test = {.kind = CHECK_VALUE, .verdict = verdict};
    prelude->checks = arena_copy(subject->arguments.arena, &test, sizeof test);
    prelude->check_count = 1;
}

static void add_locks_of(Case *subject, const OpenCheck *check)
{
    PreludeWriter writer = prelude_begin(subject, NULL);
    buffer_append_text(writer.sql, check->locks.sql);
    serialized_take_parameters(&writer, check->locks.parameters, check->locks.parameter_count);
    buffer_append(writer.places, check->locks.places, check->locks.parameter_count * sizeof(size_t));
    (void)prelude_finish(&writer, PRELUDE_VALUE_LOCKS, NULL);
}

static bool has_id(const uint64_t *ids, size_t count, uint64_t id)
{
    FOR_EACH (each, ids, count) {
        if (*each == id)
            return true;
    }
    return false;
}

static bool is_used(const Engine *engine, const OpenCheck *check)
{
    return check->used_at &&
           (engine_awaits(engine, check->used_at) || read_set_is_in_force(&engine->read_set, check->used_at));
}

static bool may_change(const SerializedWrite *write, const OpenCheck *check)
{
    if (!write->use)
        return true;
    if (!has_id(check->tables, MOST_CHECK_TABLES, write->use->target->id))
        return false;
    if (write->use->target->id != check->table || !write->count || !check->value_count)
        return true;
    FOR_EACH (value, write->values, write->count) {
        if (has_id(check->values, check->value_count, *value))
            return true;
    }
    return false;
}

static bool has_expired(const Engine *engine, const OpenCheck *check)
{
    return !check->is_in_transaction && engine->now >= check->time + engine->policy->read_window * UINT64_C(1000);
}

/* On a pool, the connection's read may be that of an earlier request, whose act has come on another connection. */
static bool is_of_another_request(const Engine *engine, const OpenCheck *check)
{
    const EngineShared *shared = engine->host->shared;
    if (check->is_in_transaction || check->request || !shape_stats_path(&shared->shape_stats, check->path).is_pooled)
        return false;
    PastCheck others[CHECK_WAYS];
    shared_checks_find(&shared->checks, engine->client.client_id, engine_turn_key(engine, check->values[0]), others);
    FOR_EACH (other, others, CHECK_WAYS) {
        if (other->key && other->time > check->time)
            return true;
    }
    return false;
}

/* After the connection's own write the answer would differ anyway, so this is the last chance to compare it. With the
 * locks of its values held, it then stays true. A read with parameters cannot run inside the text of a Query. */
static void settle(const SerializedWrite *write, const OpenCheck *check)
{
    Case *subject = write->subject;
    const Engine *engine = subject->engine;
    bool is_direct = write->is_serialized && write->use->target->id == check->table;
    bool is_outdated = has_expired(engine, check) || check->names != serialized_names(engine) ||
                       check->styles != serialized_styles(engine);
    if ((!is_direct && (!check->locks.sql.length || !check->is_in_transaction)) || subject->is_allowed || is_outdated ||
        is_of_another_request(engine, check))
        return;
    if (subject->request->is_spliced && check->read.parameter_count) {
        case_note(subject, (Verdict){.rule = RULE_UNLOCKED_CHECK,
                                     .action = ACTION_OBSERVED,
                                     .text_table = arena_text(subject->arguments.arena, check->label),
                                     .related = check->shape});
        return;
    }
    bool is_locked = is_direct && write->count && check->value_count == 1;
    if (!is_locked && check->is_in_transaction && check->locks.sql.length && enforces(write))
        add_locks_of(subject, check);
    add_recheck(write, check);
}

/* They become the connection's, and go back if its transaction fails. */
static void adopt_request_checks(const SerializedWrite *write)
{
    Engine *engine = write->subject->engine;
    uint64_t request = write->subject->execution->request;
    RequestChecks *shared = serialized_reads_of_request(engine, request);
    OpenCheck *check = NULL, *next = NULL;
    pthread_mutex_lock(&shared->mutex);
    DL_FOREACH_SAFE (shared->list.checks, check, next) {
        if (check->request != request || !may_change(write, check))
            continue;
        OpenCheck *own = NULL;
        DL_SEARCH_SCALAR(engine->turns.open_checks.checks, own, identity, check->identity);
        check->styles = serialized_styles(engine);
        if (!own || !own->is_in_transaction)
            open_checks_add(&engine->turns.open_checks, check, MOST_OWN_BYTES);
        open_checks_drop(&shared->list, check);
    }
    pthread_mutex_unlock(&shared->mutex);
}

/* A transaction that has checked for itself does not rest on what its connection read before it. */
static void settle_checks(const SerializedWrite *write)
{
    const Engine *engine = write->subject->engine;
    const Execution *execution = write->subject->execution;
    bool has_newer = false;
    for (OpenCheck *check = engine->turns.open_checks.checks; check; check = check->next)
        has_newer |= check->is_in_transaction && may_change(write, check);
    for (OpenCheck *check = engine->turns.open_checks.checks; check; check = check->next) {
        if (is_used(engine, check) || !may_change(write, check))
            continue;
        check->used_at = execution->serial;
        if (check->is_in_transaction || (check->request == execution->request && (check->request || !has_newer)))
            settle(write, check);
        else
            check->time = 0;
    }
}

static void add_for_write(Case *subject, TableUse *use)
{
    const Target *target = use->target;
    bool is_truncate = subject->execution->facts->kind == STATEMENT_TRUNCATE;
    SerializedWrite write = {subject, use, value_locks_are_wanted(target) && !is_truncate, .count = 0};
    if (write.is_serialized && case_enforces(subject, target) && !value_locks_add(subject, use)) {
        case_refuse(subject, (Verdict){.rule = RULE_LIMIT,
                                       .word = word_plainly,
                                       .text = "the locks of serialize_by could not be written"});
        return;
    }
    write.count = write.is_serialized ? serialized_values(subject, target, write.values) : 0;
    if (write.is_serialized && subject->execution->request)
        adopt_request_checks(&write);
    settle_checks(&write);
}

static void add_preludes(Case *subject)
{
    Execution *execution = subject->execution;
    TurnState *turns = &subject->engine->turns;
    bool has_serialized = false;
    if (execution->plan->writes || execution->has_effects)
        turns->written_at = execution->serial;
    FOR_EACH (use, execution->uses, execution->use_count)
        has_serialized |= value_locks_are_wanted(use->target);
    if (!has_serialized && !turns->open_checks.checks)
        return;
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (target_writes(use->target) && !execution->decision.is_refused)
            add_for_write(subject, use);
    }
    if (execution->has_effects && !execution->decision.is_refused &&
        subject->engine->pipeline.predicted.status == TRANSACTION_OPEN)
        settle_checks(&(SerializedWrite){.subject = subject});
    if (!execution->plan->writes && has_serialized)
        serialized_reads_add_digest(subject);
}

/* A write that did not commit has used nothing up. A transaction's reads outlast it only if it has not written. */
static void end_transaction(Engine *engine, bool has_committed)
{
    OpenChecks *list = &engine->turns.open_checks;
    const Transaction *transaction = &engine->pipeline.confirmed;
    bool has_only_read = transaction->status == TRANSACTION_OPEN && !transaction->level.has_written;
    OpenCheck *check = NULL, *next = NULL;
    engine->turns.value_locks = 0;
    DL_FOREACH_SAFE (list->checks, check, next) {
        if (engine_awaits(engine, check->used_at))
            continue;
        bool is_kept = !(has_committed && is_used(engine, check)) &&
                       (!check->is_in_transaction || (has_only_read && check->may_outlive && check->is_brief));
        if (is_kept && check->request && !check->is_in_transaction)
            serialized_reads_share(engine, check);
        check->is_in_transaction = false;
        check->used_at = 0;
        if (!is_kept || check->request || has_expired(engine, check))
            open_checks_drop(list, check);
    }
}

const Check serialize_check = {
    .inject = add_preludes, .on_result = serialized_reads_remember, .on_end = end_transaction};
