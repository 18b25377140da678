#include "cli/explain_play.h"

#include "cli/database.h"
#include "cli/explain_words.h"
#include "engine/engine.h"
#include "engine/judge.h"
#include "engine/prelude_results.h"
#include "engine/settings.h"
#include "engine/timeouts.h"
#include "engine/transaction_events.h"
#include "inject/prelude.h"
#include "track/findings.h"
#include "track/learn_reads.h"

enum { MOST_FIELDS = 1664, MOST_PARAMETERS = 1024 };

static const char OPENING[] = "BEGIN READ ONLY; SET LOCAL statement_timeout = '10s'";

static bool execute(const Explanation *explanation, const char *sql)
{
    PGresult *result = PQexec(explanation->connection, sql);
    bool is_done = PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK;
    PQclear(result);
    return is_done;
}

static size_t fields_of(const PGresult *result, int row, Text *fields)
{
    int count = PQnfields(result);
    for (int i = 0; i < count; i++)
        fields[i] = text_of(PQgetisnull(result, row, i) ? NULL : PQgetvalue(result, row, i));
    return (size_t)count;
}

static void give_settings(Explanation *explanation)
{
    Text fields[MOST_FIELDS];
    engine_take_settings(explanation->engine, fields, fields_of(explanation->settings, 0, fields));
    engine_settle(explanation->engine);
}

bool explain_log_in(Explanation *explanation, EngineHost *host)
{
    static const char *const PARAMETERS[] = {"client_encoding", "standard_conforming_strings", "application_name"};
    PGconn *connection = explanation->connection;
    Engine *engine = explanation->engine =
        engine_new(host, &(EngineStart){PQuser(connection), PQdb(connection), "", "127.0.0.1", "", .wake = NULL});
    engine_set_backend_pid(engine, (uint32_t)PQbackendPID(connection));
    engine_set_time(engine, 1);
    FOR_EACH (name, PARAMETERS, COUNT_OF(PARAMETERS))
        engine_take_parameter(engine, text_of(*name), text_of(PQparameterStatus(connection, *name)));
    explanation->settings = database_query(connection, engine_settings_sql(engine), NULL);
    if (!explanation->settings)
        return false;
    give_settings(explanation);
    engine_refresh_rules(engine);
    return execute(explanation, OPENING);
}

static PGresult *attempt(const Explanation *explanation, const char *prefix, Text sql, const char *fetch);

/* One that locks cannot run here, and lists nothing. */
static void play_listing(Explanation *explanation, Execution *execution, Prelude *prelude)
{
    Buffer sql = {0};
    prelude_append_spliced(&sql, prelude);
    PGresult *result = attempt(explanation, "", buffer_text(&sql), NULL);
    for (int row = 0; row < PQntuples(result); row++) {
        Text fields[MOST_FIELDS];
        engine_prelude_row(explanation->engine, execution, prelude, fields, fields_of(result, row, fields));
    }
    engine_prelude_done(explanation->engine, execution, prelude);
    PQclear(result);
    buffer_free(&sql);
}

static Execution *judge(Explanation *explanation, const Statement *statement)
{
    Engine *engine = explanation->engine;
    const Facts *facts = statement->shape->facts;
    const Prepared *executed = facts->kind == STATEMENT_EXECUTE
                                   ? names_find_statement(&explanation->names, name_id(text_of(facts->name)))
                                   : NULL;
    Value parameters[MOST_PARAMETERS];
    FOR_EACH (parameter, parameters, MOST_PARAMETERS)
        *parameter = (Value){.form = VALUE_TEXT, .bytes = text_of("1")};
    StatementRequest request = {.statement = statement,
                                .parameters = parameters,
                                .parameter_count = MOST_PARAMETERS,
                                .executed = executed ? executed->statement : NULL,
                                .is_spliced = true,
                                .sequel = SEQUEL_NONE};
    Execution *execution = NULL;
    for (Need need; (need = engine_judge(engine, &request, &execution)) != NEED_NOTHING;) {
        if (need == NEED_SETTINGS) {
            give_settings(explanation);
            continue;
        }
        if (need == NEED_ROWS) {
            play_listing(explanation, engine_probe(engine), engine_probe(engine)->decision.preludes);
            engine_settle(engine);
            continue;
        }
        if (!database_run_lookup(explanation->connection, engine_lookup(engine)))
            return NULL;
        engine_finish_lookup(engine);
        request.has_looked_up = true;
    }
    return execution;
}

/* A read-only transaction does not stop pg_terminate_backend(), pg_sleep() and their kin. */
static bool is_system_function(Text word, void *context)
{
    (void)context;
    return word.length > 3 && (!memcmp(word.data, "pg_", 3) || !memcmp(word.data, "lo_", 3)) &&
           !text_is(word, "pg_catalog");
}

static bool is_harmless(const Execution *execution, const Statement *statement)
{
    return (!execution->plan || !execution->plan->locks) && !execution->facts->function_count &&
           !execution->is_wrapped && execution->facts == statement->shape->facts &&
           !statement_find_word(statement, false, is_system_function, NULL);
}

/* NULL if it failed. A failure, as of a statement with parameters, leaves the transaction as it was. */
static PGresult *attempt(const Explanation *explanation, const char *prefix, Text sql, const char *fetch)
{
    Buffer text = {0};
    buffer_append_string(&text, prefix);
    buffer_append_text(&text, sql);
    execute(explanation, "SAVEPOINT attempt");
    PGresult *result = PQexecParams(explanation->connection, buffer_string(&text), 0, NULL, NULL, NULL, NULL, 0);
    buffer_free(&text);
    if (fetch) {
        PQclear(result);
        result = PQexec(explanation->connection, fetch);
    }
    bool has_failed = PQresultStatus(result) == PGRES_FATAL_ERROR;
    execute(explanation, has_failed || fetch ? "ROLLBACK TO attempt; RELEASE attempt" : "RELEASE attempt");
    if (has_failed)
        PQclear(result);
    return has_failed ? NULL : result;
}

static int64_t play_real_rows(Explanation *explanation, Execution *execution, const Statement *statement)
{
    PGresult *result = attempt(explanation, "DECLARE shown CURSOR FOR ", statement->text, "FETCH 10000 FROM shown");
    int count = result ? PQntuples(result) : 0;
    for (int row = 0; row < count && execution->result.wants_rows; row++) {
        Text fields[MOST_FIELDS];
        size_t width = fields_of(result, row, fields);
        engine_row(explanation->engine, execution, fields, width, width);
    }
    PQclear(result);
    return count;
}

/* Each field is a value too long to be a key, so the row is known only by what the statement itself says of it. */
static int64_t play_assumed_rows(Explanation *explanation, Execution *execution)
{
    static const char FILLER[8192];
    Text fields[MOST_FIELDS];
    FOR_EACH (field, fields, MOST_FIELDS)
        *field = (Text){FILLER, sizeof FILLER};
    if (execution->result.wants_rows && (execution->facts->output_count || !execution->plan->writes))
        engine_row(explanation->engine, execution, fields, execution->result.field_count,
                   execution->result.field_count);
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (use->rows.count && use->target->access->is_main)
            return (int64_t)use->rows.count;
    }
    return 1;
}

static bool changes_names(const Execution *execution)
{
    FOR_EACH (update, execution->settings, execution->setting_count) {
        if (update->name <= SETTING_SESSION_USER)
            return !execution->facts->access_count;
    }
    return false;
}

static void play(Explanation *explanation, Execution *execution, const Statement *statement)
{
    Engine *engine = explanation->engine;
    engine_send(engine, execution);
    for (Prelude *prelude = execution->decision.preludes; prelude; prelude = prelude->next) {
        prelude->rows = prelude->kind == PRELUDE_LOCK ? prelude->use->rows.count : 1;
        if (prelude->kind == PRELUDE_LIST)
            play_listing(explanation, execution, prelude);
        else
            engine_prelude_done(engine, execution, prelude);
    }
    if (changes_names(execution) && is_harmless(execution, statement))
        PQclear(attempt(explanation, "", statement->text, NULL));
    bool is_plain_read =
        execution->result.wants_rows && execution->facts->kind == STATEMENT_QUERY && is_harmless(execution, statement);
    int64_t rows = is_plain_read ? play_real_rows(explanation, execution, statement) : 0;
    engine_complete(engine, execution, rows ? rows : play_assumed_rows(explanation, execution));

    Statement *kept = execution->facts->kind == STATEMENT_PREPARE ? statement_keep(statement) : NULL;
    if (kept)
        names_add_statement(&explanation->names, name_id(text_of(execution->facts->name)), kept);
}

static void align_timeout(Engine *engine, const Execution *execution, Buffer *out)
{
    TimeoutChange change;
    engine_align_timeout(engine, execution->facts, execution->decision.bound, PLACE_FIRST, false, &change);
    if (change.way == TIMEOUT_KEEP)
        return;
    explain_put_line(out, "prelude", text_of(change.sql));
    engine_confirm_timeout(engine, &change.update);
    if (change.way == TIMEOUT_ON_ITS_OWN)
        engine_ready(engine, 'I', engine_pipeline(engine)->sent);
    engine_settle(engine);
}

/* The real transaction ends with the script's, so that SET LOCAL lasts as long. */
static bool finish(Explanation *explanation, const Execution *execution)
{
    Engine *engine = explanation->engine;
    bool is_open = engine_pipeline(engine)->confirmed.status == TRANSACTION_OPEN;
    engine_ready(engine, is_open ? 'T' : 'I', engine_pipeline(engine)->serial);
    engine_settle(engine);
    StatementKind kind = execution->facts->kind;
    if (kind != STATEMENT_COMMIT && kind != STATEMENT_ROLLBACK && (is_open || !execution->setting_count))
        return true;
    return execute(explanation, kind == STATEMENT_ROLLBACK ? "ROLLBACK" : "COMMIT") && execute(explanation, OPENING);
}

/* The refusal that the execution gets if the rows that it names exist, or NULL. */
static const Verdict *refusal_of(const Execution *execution)
{
    for (const Prelude *prelude = execution->decision.preludes; prelude; prelude = prelude->next) {
        if (prelude->kind == PRELUDE_REFUSE)
            return &prelude->verdict;
        FOR_EACH (check, prelude->checks, prelude->check_count)
            if (check->kind == CHECK_UNSEEN && !check->spares_held && !check->spares_own)
                return &check->verdict;
    }
    return NULL;
}

bool explain_statement(Explanation *explanation, const Statement *statement, Buffer *out)
{
    Engine *engine = explanation->engine;
    buffer_clear(&explanation->findings);
    Execution *execution = judge(explanation, statement);
    if (!execution)
        return false;
    Buffer error = {0};
    const Verdict *refusal = refusal_of(execution);
    execution->decision.is_refused = refusal != NULL;
    if (refusal)
        engine_refuse(engine, execution, refusal, NULL, false, &error);
    explanation->refusals += execution->decision.is_refused;
    explain_put_verdict(out, engine, execution, buffer_text(&error));
    buffer_free(&error);
    if (!execution->decision.is_refused)
        align_timeout(engine, execution, out);
    for (const Prelude *prelude = execution->decision.preludes; prelude; prelude = prelude->next) {
        Buffer sql = {0};
        prelude_append_spliced(&sql, prelude);
        explain_put_line(out, "prelude", buffer_text(&sql));
        buffer_free(&sql);
    }
    if (!execution->decision.is_refused)
        play(explanation, execution, statement);
    buffer_append_text(out, buffer_text(&explanation->findings));
    bool is_fine = finish(explanation, execution);
    execution_release(engine, execution);
    return is_fine;
}
