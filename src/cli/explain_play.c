/* Stands in for the server. Lookups, plain reads and the settings that give names their meaning go to the real one,
 * inside a read-only transaction; all else is taken to succeed. */
#include "cli/explain.h"

#include "policy/prelude.h"
#include "policy/timeouts.h"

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

static void hear_settings(Explanation *explanation)
{
    Text fields[MOST_FIELDS];
    warden_hear_settings(&explanation->warden, fields, fields_of(explanation->settings, 0, fields));
    warden_settle(&explanation->warden);
}

bool explain_log_in(Explanation *explanation, WardenHost *host)
{
    static const char *const PARAMETERS[] = {"client_encoding", "standard_conforming_strings", "application_name"};
    PGconn *connection = explanation->connection;
    Warden *warden = &explanation->warden;
    warden_init(warden, host, &(WardenStart){PQuser(connection), PQdb(connection), "", "127.0.0.1", "", false});
    warden->backend_pid = (uint32_t)PQbackendPID(connection);
    warden->now = 1;
    FOR_EACH (name, PARAMETERS, COUNT_OF(PARAMETERS))
        warden_hear_parameter(warden, text_of(*name), text_of(PQparameterStatus(connection, *name)));
    explanation->settings = database_query(connection, warden_settings_sql(warden), NULL);
    if (!explanation->settings)
        return false;
    hear_settings(explanation);
    warden_refresh_rules(warden);
    return execute(explanation, OPENING);
}

static PGresult *attempt(const Explanation *explanation, const char *prefix, Text sql, const char *fetch);

/* One that locks cannot run here, and lists nothing. */
static void play_listing(Explanation *explanation, Run *run, Prelude *prelude)
{
    Buffer sql = {0};
    prelude_append_spliced(&sql, prelude);
    PGresult *result = attempt(explanation, "", buffer_text(&sql), NULL);
    for (int row = 0; row < PQntuples(result); row++) {
        Text fields[MOST_FIELDS];
        warden_prelude_row(&explanation->warden, run, prelude, fields, fields_of(result, row, fields));
    }
    warden_prelude_done(&explanation->warden, run, prelude);
    PQclear(result);
    buffer_free(&sql);
}

static Run *judge(Explanation *explanation, const Statement *statement)
{
    Warden *warden = &explanation->warden;
    const Facts *facts = statement->shape->facts;
    const Prepared *executed = facts->kind == STATEMENT_EXECUTE
                                   ? names_find_statement(&explanation->names, name_id(text_of(facts->name)))
                                   : NULL;
    Value parameters[MOST_PARAMETERS];
    FOR_EACH (parameter, parameters, MOST_PARAMETERS)
        *parameter = (Value){.form = VALUE_TEXT, .bytes = text_of("1")};
    Request request = {.statement = statement,
                       .parameters = parameters,
                       .parameter_count = MOST_PARAMETERS,
                       .executed = executed ? executed->statement : NULL,
                       .is_spliced = true,
                       .sequel = SEQUEL_NONE};
    Run *run = NULL;
    for (Need need; (need = warden_judge(warden, &request, &run)) != NEED_NOTHING;) {
        if (need == NEED_SETTINGS) {
            hear_settings(explanation);
            continue;
        }
        if (need == NEED_ROWS) {
            play_listing(explanation, warden->probe, warden->probe->preludes);
            warden_settle(warden);
            continue;
        }
        if (!database_run_lookup(explanation->connection, warden->lookup))
            return NULL;
        warden_finish_lookup(warden);
        request.has_looked_up = true;
    }
    return run;
}

/* A read-only transaction does not stop pg_terminate_backend(), pg_sleep() and their kin. */
static bool is_system_function(Text word, void *context)
{
    (void)context;
    return word.length > 3 && (!memcmp(word.data, "pg_", 3) || !memcmp(word.data, "lo_", 3)) &&
           !text_is(word, "pg_catalog");
}

static bool is_harmless(const Run *run, const Statement *statement)
{
    return (!run->plan || !run->plan->locks) && !run->facts->function_count && !run->is_wrapped &&
           run->facts == statement->shape->facts && !statement_find_word(statement, false, is_system_function, NULL);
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

static int64_t play_real_rows(Explanation *explanation, Run *run, const Statement *statement)
{
    PGresult *result = attempt(explanation, "DECLARE shown CURSOR FOR ", statement->text, "FETCH 10000 FROM shown");
    int count = result ? PQntuples(result) : 0;
    for (int row = 0; row < count && run->wants_rows; row++) {
        Text fields[MOST_FIELDS];
        size_t width = fields_of(result, row, fields);
        warden_row(&explanation->warden, run, fields, width, width);
    }
    PQclear(result);
    return count;
}

/* Each field is a value too long to be a key, so the row is known only by what the statement itself says of it. */
static int64_t play_assumed_rows(Explanation *explanation, Run *run)
{
    static const char FILLER[8192];
    Text fields[MOST_FIELDS];
    FOR_EACH (field, fields, MOST_FIELDS)
        *field = (Text){FILLER, sizeof FILLER};
    if (run->wants_rows && (run->facts->output_count || !run->plan->writes))
        warden_row(&explanation->warden, run, fields, run->field_count, run->field_count);
    FOR_EACH (use, run->uses, run->use_count) {
        if (use->rows.count && use->target->access->is_main)
            return (int64_t)use->rows.count;
    }
    return 1;
}

static bool changes_names(const Run *run)
{
    FOR_EACH (update, run->settings, run->setting_count) {
        if (update->name <= SETTING_SESSION_USER)
            return !run->facts->access_count;
    }
    return false;
}

static void play(Explanation *explanation, Run *run, const Statement *statement)
{
    Warden *warden = &explanation->warden;
    warden_send(warden, run);
    for (Prelude *prelude = run->preludes; prelude; prelude = prelude->next) {
        prelude->rows = prelude->kind == PRELUDE_LOCK ? prelude->use->rows.count : 1;
        if (prelude->kind == PRELUDE_LIST)
            play_listing(explanation, run, prelude);
        else
            warden_prelude_done(warden, run, prelude);
    }
    if (changes_names(run) && is_harmless(run, statement))
        PQclear(attempt(explanation, "", statement->text, NULL));
    bool is_plain_read = run->wants_rows && run->facts->kind == STATEMENT_QUERY && is_harmless(run, statement);
    int64_t rows = is_plain_read ? play_real_rows(explanation, run, statement) : 0;
    warden_complete(warden, run, rows ? rows : play_assumed_rows(explanation, run));

    Statement *kept = run->facts->kind == STATEMENT_PREPARE ? statement_keep(statement) : NULL;
    if (kept)
        names_add_statement(&explanation->names, name_id(text_of(run->facts->name)), kept);
}

static void align_timeout(Warden *warden, const Run *run, Buffer *out)
{
    TimeoutChange change;
    warden_align_timeout(warden, run->facts, run->bound, PLACE_FIRST, false, &change);
    if (change.way == TIMEOUT_KEEP)
        return;
    explain_put_line(out, "prelude", text_of(change.sql));
    warden_confirm_timeout(warden, &change.update);
    if (change.way == TIMEOUT_ON_ITS_OWN)
        warden_ready(warden, 'I', warden->sent);
    warden_settle(warden);
}

/* The real transaction ends with the script's, so that SET LOCAL lasts as long. */
static bool finish(Explanation *explanation, const Run *run)
{
    Warden *warden = &explanation->warden;
    bool is_open = warden->confirmed.status == TRANSACTION_OPEN;
    warden_ready(warden, is_open ? 'T' : 'I', warden->serial);
    warden_settle(warden);
    StatementKind kind = run->facts->kind;
    if (kind != STATEMENT_COMMIT && kind != STATEMENT_ROLLBACK && (is_open || !run->setting_count))
        return true;
    return execute(explanation, kind == STATEMENT_ROLLBACK ? "ROLLBACK" : "COMMIT") && execute(explanation, OPENING);
}

/* The refusal that the run gets if the rows that it names exist, or NULL. */
static const Verdict *refusal_of(const Run *run)
{
    for (const Prelude *prelude = run->preludes; prelude; prelude = prelude->next) {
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
    Warden *warden = &explanation->warden;
    buffer_clear(&explanation->findings);
    Run *run = judge(explanation, statement);
    if (!run)
        return false;
    Buffer error = {0};
    const Verdict *refusal = refusal_of(run);
    run->is_refused = refusal != NULL;
    if (refusal)
        warden_refuse(warden, run, refusal, NULL, false, &error);
    explanation->refusals += run->is_refused;
    explain_put_verdict(out, warden, run, buffer_text(&error));
    buffer_free(&error);
    if (!run->is_refused)
        align_timeout(warden, run, out);
    for (const Prelude *prelude = run->preludes; prelude; prelude = prelude->next) {
        Buffer sql = {0};
        prelude_append_spliced(&sql, prelude);
        explain_put_line(out, "prelude", buffer_text(&sql));
        buffer_free(&sql);
    }
    if (!run->is_refused)
        play(explanation, run, statement);
    buffer_append_text(out, buffer_text(&explanation->findings));
    bool is_fine = finish(explanation, run);
    run_release(warden, run);
    return is_fine;
}
