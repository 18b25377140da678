#include "inject/serialized_reads.h"

#include "base/hash.h"
#include "inject/value_locks.h"
#include "plan/turn_keys.h"
#include "track/engine_state.h"

#include <ctype.h>

enum { MOST_BYTES_OF_A_REQUEST_LIST = 128 << 10, LONGEST_CHECK = 64 << 10 };

size_t serialized_values(const Case *subject, const Target *target, uint64_t *ids)
{
    size_t count = 0;
    FOR_EACH (key, target->turn_keys, target->turn_key_count) {
        Rows values = key->is_serialized ? turn_key_values(key, &subject->arguments) : (Rows){.is_known = true};
        if (!values.is_known || count + values.count > MOST_CHECK_VALUES)
            return 0;
        FOR_EACH (value, values.items, values.count)
            ids[count++] = value->id;
    }
    return count;
}

uint64_t serialized_names(const Engine *engine)
{
    const Settings *settings = &engine->pipeline.predicted.level.now;
    return hash_number(hash_number(settings->search_path, settings->role), settings->session_user);
}

uint64_t serialized_styles(const Engine *engine)
{
    return hash_number(engine->catalog.schema_changes,
                       engine->restyled_at[STYLE_OF_OTHERS] + engine->restyled_at[STYLE_OF_NUMBERS]);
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

void serialized_take_parameters(PreludeWriter *writer, const Value *parameters, size_t count)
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
        serialized_take_parameters(&writer, arguments->parameters, arguments->parameter_count);
    writer.copies_text = true;
    return prelude_finish(&writer, PRELUDE_ANSWER, use);
}

/* In a transaction, one shape may check several things under one value. Outside one, the next request would meet them.
 */
static uint64_t identity_of(const OpenCheck *check)
{
    uint64_t identity =
        hash_text(check->request + check->shape, (Text){(const char *)check->values, sizeof check->values});
    if (!check->is_in_transaction)
        return identity;
    identity = hash_text(identity, check->read.sql);
    FOR_EACH (parameter, check->read.parameters, check->read.parameter_count)
        identity = hash_text(identity, parameter->bytes);
    return identity;
}

/* A sum or a subquery whose values come by a join is a check too, of any value. A plain list is none. */
static TableUse *find_checked(const Case *subject, OpenCheck *check)
{
    TableUse *found = NULL;
    FOR_EACH (use, subject->execution->uses, subject->execution->use_count) {
        const Access *access = use->target->access;
        uint64_t values[MOST_CHECK_VALUES] = {0};
        size_t count = serialized_values(subject, use->target, values);
        bool is_of_any =
            (access->is_summarised || !access->is_top_level) && (check->is_in_transaction || check->request);
        if (!value_locks_are_wanted(use->target) || (!count && !is_of_any))
            continue;
        check->value_count = found && memcmp(values, check->values, sizeof values) != 0 ? 0 : count;
        if (found && !check->value_count)
            break;
        memcpy(check->values, values, sizeof values);
        found = use;
    }
    return found;
}

void serialized_reads_add_digest(Case *subject)
{
    const Engine *engine = subject->engine;
    Execution *execution = subject->execution;
    OpenCheck check = {.request = execution->request,
                       .shape = execution->shape->id,
                       .serial = execution->serial,
                       .may_outlive = true,
                       .is_in_transaction = engine->pipeline.predicted.status == TRANSACTION_OPEN};
    TableUse *checked = find_checked(subject, &check);
    if (!checked || !can_run_again(subject))
        return;
    const Target *target = checked->target;
    if (target->policy.strategy == STRATEGY_PESSIMISTIC && check.is_in_transaction && check.value_count &&
        case_enforces(subject, target) && !engine->client.is_standby)
        value_locks_add(subject, checked);
    for (size_t i = 0; i < execution->use_count; i++) {
        check.tables[i] = execution->uses[i].target->id;
        check.may_outlive &=
            !execution->uses[i].target->table->has_row_security && !execution->uses[i].target->table->is_temporary;
    }
    const Prelude *locks = check.value_count && check.is_in_transaction ? value_locks_of_read(subject, checked) : NULL;
    const Prelude *digest = add_digest(subject, checked);
    if (!digest)
        return;
    if (locks)
        check.locks = (KeptQuery){locks->sql, locks->parameters, locks->places, locks->parameter_count};
    check.read = (KeptQuery){digest->sql, digest->parameters, NULL, digest->parameter_count};
    check.table = target->id;
    check.label = text_of(target->label);
    check.path = checked->check_key_count ? checked->check_keys->path : 0;
    check.names = serialized_names(engine);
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

RequestChecks *serialized_reads_of_request(const Engine *engine, uint64_t request)
{
    return &engine->host->shared->request_checks[(request >> 1) % REQUEST_CHECK_LISTS];
}

void serialized_reads_share(const Engine *engine, const OpenCheck *check)
{
    RequestChecks *shared = serialized_reads_of_request(engine, check->request);
    OpenCheck copy = *check;
    copy.used_at = 0;
    copy.is_in_transaction = false;
    pthread_mutex_lock(&shared->mutex);
    open_checks_add(&shared->list, &copy, MOST_BYTES_OF_A_REQUEST_LIST);
    pthread_mutex_unlock(&shared->mutex);
}

void serialized_reads_remember(Engine *engine, Execution *execution, int64_t rows)
{
    OpenCheck *check = execution->open_check;
    /* A write that was sent before the answer came does not rest on it, and may have changed it. */
    if (!check || engine->turns.written_at > execution->serial)
        return;
    for (const Prelude *prelude = execution->decision.preludes; prelude; prelude = prelude->next) {
        if (prelude->kind == PRELUDE_ANSWER && prelude->answer && prelude->answer->count)
            check->digest = prelude->answer->fields[0];
    }
    check->time = engine->now;
    check->styles = serialized_styles(engine);
    check->is_brief = rows <= 1;
    if (!is_integer(check->digest))
        return;
    /* Outside a transaction, a list that the connection showed some time ago says nothing of its next write. */
    if (check->is_in_transaction || (check->is_brief && !check->request))
        open_checks_add(&engine->turns.open_checks, check, MOST_OWN_BYTES);
    if (check->request && (check->may_outlive || !check->is_in_transaction) &&
        !engine->pipeline.confirmed.level.has_written)
        serialized_reads_share(engine, check);
}
