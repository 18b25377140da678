#include "session/migration.h"

#include "session/conversation.h"
#include "session/journaling.h"

#include <sys/param.h>

/* In microseconds. */
enum { PAUSE_STEP = 200 * 1000, LONGEST_PAUSE = 1000 * 1000, LONGEST_CHEAP_REPLAY = 100 * 1000 };

enum { ATTEMPTS_PER_INQUIRY = 5, LARGEST_RETRIED = LARGEST_JOURNAL / 4 };

/* The oldest holder, and for autovacuum a statement that makes it yield. That takes a wait longer than
 * deadlock_timeout, so it asks for the one mode that conflicts with autovacuum and with no reader or writer. */
static const char HOLDER_SQL[] =
    "SELECT CASE WHEN l.pid IS NULL THEN 'a prepared transaction' WHEN a.usesysid IS NULL THEN 'autovacuum' "
    "ELSE pg_catalog.format('process %s (user %s, application %L)', l.pid, a.usename, a.application_name) END, "
    "CASE WHEN a.state IS NOT NULL THEN a.query END, "
    "CASE WHEN a.pid IS NOT NULL AND a.usesysid IS NULL THEN pg_catalog.format('DO %L', pg_catalog.format("
    "'BEGIN SET LOCAL lock_timeout = %s; LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE; END', "
    "(SELECT setting::pg_catalog.int8 + 1000 FROM pg_catalog.pg_settings WHERE name = 'deadlock_timeout'), "
    "l.relation::pg_catalog.regclass)) END, pg_catalog.pg_stat_clear_snapshot() "
    "FROM pg_catalog.pg_locks l LEFT JOIN pg_catalog.pg_stat_activity a ON a.pid = l.pid "
    "WHERE l.granted AND l.pid IS DISTINCT FROM pg_catalog.pg_backend_pid() "
    "AND l.database = (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()) "
    "AND l.relation = pg_catalog.to_regclass(pg_catalog.concat_ws('.', pg_catalog.quote_ident($1), "
    "pg_catalog.quote_ident($2))) ORDER BY a.usesysid IS NOT NULL, a.xact_start LIMIT 1";

bool migration_awaits_replies(const Session *session, const Shape *shape)
{
    return shape->side_effects.locks_table && expected_count(&session->expected) &&
           engine_wants_attempts(session->engine, shape);
}

bool migration_holds_back(const Session *session, char type)
{
    return session->retry.transaction.migration.serial && expected_count(&session->expected) &&
           (session->segment == SEGMENT_EMPTY || !strchr("DECSH", type));
}

/* Giving back the tables that the transaction has is worth it only if taking them again is quick, and cannot fail. */
static bool is_cheap_to_replay(const Session *session)
{
    const Retry *retry = &session->retry;
    const JournalContents *contents = &retry->transaction.contents;
    if (!retry->journal.is_whole || journal_size(&retry->journal) > LARGEST_RETRIED || contents->is_unrepeatable ||
        (retry->transaction.origin != REPLAY_FROM_BEGIN && !retry->transaction.has_savepoint))
        return false;
    return session->pipeline->confirmed.status == TRANSACTION_NONE ||
           (engine_policy(session->engine)->replay && !contents->may_differ &&
            contents->busy_time <= LONGEST_CHEAP_REPLAY &&
            rerun_is_possible(&retry->journal, journaling_unread(session)));
}

/* COPY FREEZE, for one, does not work inside a savepoint that TRUNCATE did not run in. */
static SavepointCommands release_savepoint(RetryTransaction *transaction, StatementKind kind)
{
    if (!transaction->has_savepoint || kind == STATEMENT_EMPTY)
        return (SavepointCommands){0};
    transaction->has_savepoint = false;
    bool ends_it = kind == STATEMENT_COMMIT || kind == STATEMENT_ROLLBACK || kind == STATEMENT_ROLLBACK_TO;
    return (SavepointCommands){{ends_it ? NULL : "RELEASE " REPLAY_SAVEPOINT}};
}

static SavepointCommands set_savepoint(Session *session)
{
    RetryTransaction *transaction = &session->retry.transaction;
    SavepointCommands commands = release_savepoint(transaction, STATEMENT_OTHER);
    commands.sql[1] = REPLAY_SAVEPOINT;
    journal_restart(&session->retry.journal, framer_backlog(&session->server));
    transaction->origin = commands.sql[0] ? REPLAY_FROM_RELEASE : REPLAY_FROM_SAVEPOINT;
    transaction->contents = (JournalContents){0};
    transaction->has_savepoint = true;
    transaction->keeps_table = transaction->has_locked_table;
    return commands;
}

SavepointCommands migration_prepare(Session *session, Execution *execution, size_t size)
{
    RetryTransaction *transaction = &session->retry.transaction;
    const Facts *facts = execution->facts;
    if (!execution->shape || !engine_wants_attempts(session->engine, execution->shape) || execution->decision.bound ||
        execution->decision.is_refused || expected_count(&session->expected) || size > LARGEST_RETRIED)
        return release_savepoint(transaction, facts->kind);
    journaling_add_sent(session);
    SavepointCommands commands = {0};
    if (!is_cheap_to_replay(session)) {
        if (!journaling_is_in_block(session) || session->server.unsent)
            return release_savepoint(transaction, facts->kind);
        commands = set_savepoint(session);
    }
    uint32_t limit = engine_bound_attempt(session->engine, execution, transaction->keeps_table);
    transaction->migration =
        (Migration){.serial = execution->serial, .gives_up_at = session->io->now + limit * UINT64_C(1000)};
    return commands;
}

uint64_t migration_count_attempt(Session *session)
{
    unsigned earlier = session->retry.transaction.migration.attempts++;
    if (earlier % ATTEMPTS_PER_INQUIRY == 0)
        session->retry.inquiry = INQUIRY_DUE;
    return MIN((earlier + UINT64_C(1)) * PAUSE_STEP, LONGEST_PAUSE);
}

static Text parameter_of(const char *name)
{
    return name ? text_of(name) : (Text){0};
}

static bool take_answer(Session *session, const Execution *execution)
{
    WireReader row = wire_reader(replay_answer(session->retry.replay));
    wire_read_u16(&row);
    Text holder = wire_read_value(&row);
    Text statement = wire_read_value(&row);
    Text remedy = wire_read_value(&row);
    engine_report_attempts(session->engine, execution, holder, statement);
    if (!remedy.length)
        return false;
    Buffer sql = {0};
    buffer_append_text(&sql, remedy);
    replay_ask(session->retry.replay, buffer_string(&sql), NULL, 0, to_server(session));
    buffer_free(&sql);
    return true;
}

bool migration_inquire(Session *session, const Execution *execution)
{
    Retry *retry = &session->retry;
    if (retry->inquiry == INQUIRY_NONE)
        return false;
    if (retry->inquiry == INQUIRY_SENT) {
        retry->inquiry = INQUIRY_NONE;
        return take_answer(session, execution);
    }
    TableName table = execution->shape->side_effects.locked_table;
    Text parameters[] = {parameter_of(table.schema), parameter_of(table.name)};
    replay_ask(retry->replay, HOLDER_SQL, parameters, COUNT_OF(parameters), to_server(session));
    retry->inquiry = INQUIRY_SENT;
    return true;
}
