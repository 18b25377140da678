#include "checks/serialize.h"

#include "base/hash.h"
#include "inject/value_locks.h"
#include "inject/verify.h"
#include "plan/turn_keys.h"
#include "track/engine_state.h"
#include "track/findings.h"

#include <ctype.h>

enum { MOST_OWN_BYTES = 2 << 20, MOST_BYTES_OF_A_REQUEST_LIST = 128 << 10, LONGEST_CHECK = 64 << 10 };

static void word_stale_check(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message,
                  "rows of %s have changed, and the read that this write rests on would now give another answer; "
                  "retry, starting with the read",
                  verdict->target->label);
    if (verdict->related_text)
        buffer_printf(&wording->detail, "The read was: %s", verdict->related_text);
}

/* Gives how many the statement names under serialize_by, or SIZE_MAX if they are too many or not known. */
static size_t list_values(const Case *subject, const Target *target, uint64_t *ids)
{
    size_t count = 0;
    FOR_EACH (key, target->turn_keys, target->turn_key_count) {
        Rows values = key->is_serialized ? turn_key_values(key, &subject->arguments) : (Rows){.is_known = true};
        if (!values.is_known || count + values.count > MOST_CHECK_VALUES)
            return SIZE_MAX;
        FOR_EACH (value, values.items, values.count)
            ids[count++] = value->id;
    }
    return count;
}

static bool can_run_again(const Case *subject)
{
    const Execution *execution = subject->execution;
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (use->target->access->never_waits || !use->target->table || use->target->table->is_volatile)
            return false;
    }
    return execution->facts->kind == STATEMENT_QUERY && !execution->is_wrapped && !subject->request->executed &&
           execution->facts->is_repeatable && !execution->plan->calls_volatile &&
           execution->use_count <= MOST_CHECK_TABLES && subject->arguments.statement->text.length <= LONGEST_CHECK;
}

/* Under the numbers that the client's text gives them. */
static void take_parameters(PreludeWriter *writer, const Value *parameters, size_t count)
{
    FOR_EACH (parameter, parameters, count) {
        Value kept = value_keep(*parameter, writer->subject->arguments.arena);
        BUFFER_PUSH(writer->parameters, kept);
    }
}

/* The sum of the rows' hashes does not depend on their order. */
static Prelude *add_digest(Case *subject, TableUse *use)
{
    const Arguments *arguments = &subject->arguments;
    Text text = text_trimmed(arguments->statement->text);
    PreludeWriter writer = prelude_begin(subject, use->target);
    prelude_put(
        &writer,
        "SELECT COALESCE(pg_catalog.sum(pg_catalog.hashtextextended(lockgate_read::pg_catalog.text, 0)), 0) FROM (");
    buffer_append_text(writer.sql, text);
    prelude_put(&writer, "\n) AS lockgate_read");
    if (!subject->request->is_spliced)
        take_parameters(&writer, arguments->parameters, arguments->parameter_count);
    writer.copies_text = true;
    return prelude_finish(&writer, PRELUDE_ANSWER, use);
}

static uint64_t identity_of(const OpenCheck *check)
{
    uint64_t identity =
        hash_text(check->request + check->shape, (Text){(const char *)check->values, sizeof check->values});
    if (!check->is_in_transaction && !check->request)
        return identity;
    identity = hash_text(identity, check->sql);
    FOR_EACH (parameter, check->parameters, check->parameter_count)
        identity = hash_text(identity, parameter->bytes);
    return identity;
}

static void add_for_read(Case *subject)
{
    Execution *execution = subject->execution;
    OpenCheck check = {.request = execution->request,
                       .shape = execution->shape->id,
                       .serial = execution->serial,
                       .is_in_transaction = subject->engine->pipeline.predicted.status == TRANSACTION_OPEN};
    TableUse *serialized = NULL;
    FOR_EACH (use, execution->uses, execution->use_count) {
        size_t count = serialized ? 0 : list_values(subject, use->target, check.values);
        serialized = count && count != SIZE_MAX ? use : serialized;
    }
    if (!serialized || !can_run_again(subject))
        return;
    const TablePolicy *policy = &serialized->target->policy;
    if (policy->strategy == STRATEGY_PESSIMISTIC && check.is_in_transaction &&
        case_enforces(subject, serialized->target) && !subject->engine->client.is_standby)
        (void)value_locks_add(subject, serialized);
    for (size_t i = 0; i < execution->use_count; i++)
        check.tables[i] = execution->uses[i].target->id;
    check.path = serialized->check_key_count ? serialized->check_keys->path : 0;
    const Prelude *digest = add_digest(subject, serialized);
    if (!digest)
        return;
    check.sql = digest->sql;
    check.parameters = digest->parameters;
    check.parameter_count = digest->parameter_count;
    check.identity = identity_of(&check);
    execution->open_check = arena_copy(&execution->arena, &check, sizeof check);
}

static bool is_integer(Text text)
{
    FOR_EACH (character, text.data, text.length) {
        if (!isdigit((unsigned char)*character) && (*character != '-' || character != text.data))
            return false;
    }
    return text.length > 0;
}

static RequestChecks *checks_of_request(const Engine *engine, uint64_t request)
{
    return &engine->host->shared->request_checks[(request >> 1) % REQUEST_CHECK_LISTS];
}

static void remember_read(Engine *engine, Execution *execution, int64_t rows)
{
    OpenCheck *check = execution->open_check;
    if (!check)
        return;
    for (const Prelude *prelude = execution->decision.preludes; prelude; prelude = prelude->next) {
        if (prelude->kind == PRELUDE_ANSWER && prelude->answer && prelude->answer->count)
            check->digest = prelude->answer->fields[0];
    }
    check->time = engine->now;
    check->is_brief = rows <= 1;
    if (!is_integer(check->digest))
        return;
    /* Outside a transaction, a list that the connection showed some time ago says nothing of its next write. */
    if (check->is_in_transaction || (check->is_brief && !check->request))
        open_checks_add(&engine->turns.open_checks, check, MOST_OWN_BYTES);
    if (!check->request)
        return;
    RequestChecks *shared = checks_of_request(engine, check->request);
    pthread_mutex_lock(&shared->mutex);
    open_checks_add(&shared->list, check, MOST_BYTES_OF_A_REQUEST_LIST);
    pthread_mutex_unlock(&shared->mutex);
}

static void add_recheck(Case *subject, TableUse *use, const OpenCheck *check)
{
    bool refuses = case_enforces(subject, use->target);
    Verdict verdict = {.rule = RULE_STALE_CHECK,
                       .action = refuses ? ACTION_REFUSED : ACTION_OBSERVED,
                       .sqlstate = "40001",
                       .word = word_stale_check,
                       .target = use->target,
                       .related = check->shape,
                       .read = check->is_in_transaction ? READ_IN_TRANSACTION : READ_EARLIER};
    PreludeWriter writer = prelude_begin(subject, use->target);
    buffer_printf(writer.sql, "SELECT CASE WHEN (%s) <> %s THEN '" MARKER_STALE "0' ELSE '0' END%s", check->sql.data,
                  check->digest.data, refuses ? "::int" : "");
    take_parameters(&writer, check->parameters, check->parameter_count);
    writer.copies_text = true;
    Prelude *prelude = prelude_finish(&writer, refuses ? PRELUDE_VERIFY : PRELUDE_COMPARE, use);
    if (!prelude)
        return;
    ValueCheck test = {.kind = CHECK_VALUE, .verdict = verdict};
    prelude->checks = arena_copy(subject->arguments.arena, &test, sizeof test);
    prelude->check_count = 1;
}

/* One table that the statement writes. */
typedef struct {
    Case *subject;
    TableUse *use;
    bool is_serialized;
    uint64_t values[MOST_CHECK_VALUES];
    size_t count; /* SIZE_MAX: it may write under any */
} SerializedWrite;

static bool has_id(const uint64_t *ids, size_t count, uint64_t id)
{
    FOR_EACH (each, ids, count) {
        if (*each == id)
            return true;
    }
    return false;
}

static bool meets(const SerializedWrite *write, const OpenCheck *check)
{
    if (check->used_at || !has_id(check->tables, MOST_CHECK_TABLES, write->use->target->id))
        return false;
    if (!write->is_serialized || write->count == SIZE_MAX)
        return true;
    FOR_EACH (value, write->values, write->count) {
        if (has_id(check->values, MOST_CHECK_VALUES, *value))
            return true;
    }
    return false;
}

/* On a pool, the connection's read may be that of an earlier request, whose act has come on another connection. */
static bool is_outdated(const Engine *engine, const OpenCheck *check)
{
    const EngineShared *shared = engine->host->shared;
    if (check->is_in_transaction && check->serial >= engine->read_set.transaction_start && !check->request)
        return false;
    if (engine->now >= check->time + engine->policy->read_window * UINT64_C(1000))
        return !check->is_in_transaction;
    if (check->request || !shape_stats_path(&shared->shape_stats, check->path).is_pooled)
        return false;
    PastCheck others[CHECK_WAYS];
    shared_checks_find(&shared->checks, engine->client.client_id, engine_turn_key(engine, check->values[0]), others);
    FOR_EACH (other, others, CHECK_WAYS) {
        if (other->key && other->time > check->time)
            return true;
    }
    return false;
}

/* A write to a table that the read only joins changes its answer too, so that read is of no more use. A read with
 * parameters cannot be run again inside the text of a Query. */
static void use_up(const SerializedWrite *write, const OpenCheck *check)
{
    Case *subject = write->subject;
    if (!write->is_serialized || subject->is_allowed || is_outdated(subject->engine, check))
        return;
    if (!subject->request->is_spliced || !check->parameter_count)
        add_recheck(subject, write->use, check);
    else
        case_note(subject, (Verdict){.rule = RULE_UNLOCKED_CHECK,
                                     .action = ACTION_OBSERVED,
                                     .target = write->use->target,
                                     .related = check->shape});
}

static void use_own_checks(const SerializedWrite *write, bool has_request_checks)
{
    const Execution *execution = write->subject->execution;
    for (OpenCheck *check = write->subject->engine->turns.open_checks.checks; check; check = check->next) {
        if (!meets(write, check))
            continue;
        check->used_at = execution->serial;
        bool is_of_request = check->request && check->request == execution->request;
        if (is_of_request ? !has_request_checks : check->is_in_transaction || !execution->request)
            use_up(write, check);
    }
}

static bool use_request_checks(const SerializedWrite *write)
{
    uint64_t request = write->subject->execution->request;
    RequestChecks *shared = checks_of_request(write->subject->engine, request);
    OpenCheck *check = NULL, *next = NULL;
    bool has_any = false;
    pthread_mutex_lock(&shared->mutex);
    DL_FOREACH_SAFE (shared->list.checks, check, next) {
        if (check->request != request || !meets(write, check))
            continue;
        use_up(write, check);
        open_checks_drop(&shared->list, check);
        has_any = true;
    }
    pthread_mutex_unlock(&shared->mutex);
    return has_any;
}

static void add_for_write(Case *subject, TableUse *use)
{
    const Target *target = use->target;
    SerializedWrite write = {subject, use, value_locks_are_wanted(target), .count = 0};
    if (write.is_serialized && case_enforces(subject, use->target) && !value_locks_add(subject, use))
        case_refuse(subject, (Verdict){.rule = RULE_LIMIT,
                                       .sqlstate = "54000",
                                       .word = word_plainly,
                                       .text = "the locks of serialize_by could not be written"});
    write.count = write.is_serialized ? list_values(subject, target, write.values) : 0;
    write.count = write.count ? write.count : SIZE_MAX;
    if (!subject->execution->decision.is_refused)
        use_own_checks(&write, write.is_serialized && subject->execution->request && use_request_checks(&write));
}

static void add_preludes(Case *subject)
{
    Execution *execution = subject->execution;
    bool has_serialized = false;
    FOR_EACH (use, execution->uses, execution->use_count)
        has_serialized |= value_locks_are_wanted(use->target);
    if ((!has_serialized && !subject->engine->turns.open_checks.checks) || execution->facts->kind == STATEMENT_TRUNCATE)
        return;
    if (!execution->plan->writes && has_serialized)
        add_for_read(subject);
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (target_writes(use->target) && !execution->decision.is_refused)
            add_for_write(subject, use);
    }
}

/* A write that did not commit has used nothing up, and a read of a transaction that failed may have seen its writes. */
static void end_transaction(Engine *engine, bool has_committed)
{
    OpenChecks *list = &engine->turns.open_checks;
    OpenCheck *check = NULL, *next = NULL;
    engine->turns.value_locks = 0;
    DL_FOREACH_SAFE (list->checks, check, next) {
        bool is_used = check->used_at && check->used_at <= engine->pipeline.answered;
        bool is_kept = check->is_in_transaction ? has_committed && check->is_brief && !check->request : true;
        check->is_in_transaction = false;
        if (!is_kept || (is_used && has_committed) ||
            engine->now >= check->time + engine->policy->read_window * UINT64_C(1000))
            open_checks_drop(list, check);
        else if (is_used)
            check->used_at = 0;
    }
}

const Check serialize_check = {.inject = add_preludes, .on_result = remember_read, .on_end = end_transaction};
