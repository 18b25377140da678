#include "session/shielded_lookup.h"

#include "engine/engine.h"
#include "engine/judge.h"
#include "engine/lookups.h"
#include "session/conversation.h"
#include "session/from_server.h"
#include "session/injected.h"

#define SAVEPOINT_NAME "\"<lockgate>\""

/* A statement_timeout of 5ms suits the client's keyed reads, but not the lookup of a table with 2,000 partitions. */
static const char RAISE_TIMEOUT[] =
    "SELECT pg_catalog.set_config('lockgate.statement_timeout', t, true), "
    "CASE WHEN t OPERATOR(pg_catalog.<>) '0' AND t::interval OPERATOR(pg_catalog.<) '2s' "
    "THEN pg_catalog.set_config('statement_timeout', '2s', true) END "
    "FROM pg_catalog.current_setting('statement_timeout') t";
static const char RESTORE_TIMEOUT[] =
    "SELECT pg_catalog.set_config('statement_timeout', pg_catalog.current_setting('lockgate.statement_timeout'), true)";

/* Outside BEGIN, an error undoes all since the last Sync, and the Sync that it takes to go on frees a pooler's server.
 */
static Shield choose_shield(const Session *session, bool may_sync)
{
    TransactionStatus status = session->pipeline->predicted.status;
    if (status == TRANSACTION_OPEN || session->progress.is_wrapped)
        return SHIELD_SAVEPOINT;
    bool is_first = status == TRANSACTION_NONE && session->segment != SEGMENT_BOUND;
    return is_first && (may_sync || !engine_is_pooled(session->engine)) ? SHIELD_SYNC : SHIELD_NONE;
}

static void send_plain(Session *session, const char *sql, Purpose purpose)
{
    injected_send_statement(session, text_of(sql), NULL, 0, (Expected){.purpose = purpose});
}

/* Also after a success: that puts the timeout back, and frees the locks on the catalog. */
static void undo_savepoint(Session *session)
{
    send_plain(session, "ROLLBACK TO " SAVEPOINT_NAME, FOR_NOBODY);
    send_plain(session, "RELEASE " SAVEPOINT_NAME, FOR_NOBODY);
}

static void send_round(Session *session, const LookupRound *round, bool is_own_round)
{
    counter_add(&session->host->counters.catalog_lookups, 1);
    injected_send_statement(session, text_of(RAISE_TIMEOUT), NULL, 0,
                            (Expected){.purpose = FOR_LOOKUP_TIMEOUT, .is_own_round = is_own_round});
    injected_send_statement(session, text_of(round->sql), &round->parameter, round->parameter_count,
                            (Expected){.purpose = FOR_LOOKUP, .is_own_round = is_own_round});
}

bool shielded_lookup_send(Session *session, bool may_sync)
{
    Engine *engine = session->engine;
    Progress *progress = &session->progress;
    LookupRound round;
    progress->shield = choose_shield(session, may_sync);
    progress->lacks_catalog |= engine_avoids_lookups(engine, progress->shield != SHIELD_NONE);
    if (progress->lacks_catalog) {
        engine_drop_lookup(engine);
        return false;
    }
    if (!engine_next_lookup_round(engine, progress->shield != SHIELD_NONE, &round)) {
        engine_finish_lookup(engine);
        progress->lookups++;
        return false;
    }
    if (progress->shield == SHIELD_SAVEPOINT)
        send_plain(session, "SAVEPOINT " SAVEPOINT_NAME, FOR_NOBODY);
    send_round(session, &round, false);
    if (progress->shield == SHIELD_SAVEPOINT)
        undo_savepoint(session);
    else if (!may_sync)
        send_plain(session, RESTORE_TIMEOUT, FOR_NOBODY);
    return true;
}

bool shielded_lookup_send_trial(Session *session)
{
    LookupRound round;
    if (!engine_takes_trial_lookup(session->engine, &round))
        return false;
    send_round(session, &round, true);
    injected_send_sync(session);
    return true;
}

/* The client's message is waiting for this round, so nothing of the client's lies behind it. */
bool shielded_lookup_recover(Session *session, const Message *error)
{
    bool is_trial = expected_at(&session->expected, 0)->is_own_round;
    if (!engine_fail_lookup_round(session->engine, error->body) || is_trial || session->progress.shield == SHIELD_NONE)
        return false;
    framer_drop(&session->server, error);
    while (expected_count(&session->expected) && expected_at(&session->expected, 0)->due != DUE_READY)
        session_drop_head(session);
    if (!expected_count(&session->expected))
        injected_send_sync(session);
    if (session->progress.shield == SHIELD_SAVEPOINT) {
        undo_savepoint(session);
        injected_send_sync(session);
    }
    return true;
}
