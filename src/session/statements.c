#include "session/statements.h"

#include "engine/engine.h"
#include "engine/judge.h"
#include "engine/transaction_events.h"
#include "engine/turn_waits.h"
#include "session/conversation.h"

#include <stdlib.h>

/* A name that is still unknown after this many lookups is not going to become known. */
enum { MOST_LOOKUPS = 8 };

static void publish_cache_counts(SessionHost *host)
{
    ShapeCacheCounts counts = shape_cache_counts(engine_host_shapes(host->engines));
    atomic_store_explicit(&host->counters.shape_hits, counts.hits, memory_order_relaxed);
    atomic_store_explicit(&host->counters.shape_misses, counts.misses, memory_order_relaxed);
    atomic_store_explicit(&host->counters.shape_evictions, counts.evictions, memory_order_relaxed);
    atomic_store_explicit(&host->counters.shape_bytes, counts.bytes, memory_order_relaxed);
}

/* While a message waits, the framer may move it. */
static void follow_text(Progress *progress, const char *text)
{
    uintptr_t old = (uintptr_t)progress->text;
    if ((uintptr_t)text != old) {
        FOR_EACH (statement, progress->script->statements, progress->script->count) {
            statement->text.data = text + ((uintptr_t)statement->text.data - old);
            if (statement->allowance.length)
                statement->allowance.data = text + ((uintptr_t)statement->allowance.data - old);
            if (statement->tags.length)
                statement->tags.data = text + ((uintptr_t)statement->tags.data - old);
        }
    }
    progress->text = text;
}

const Script *statements_read(Session *session, const Message *message, Text text)
{
    Progress *progress = &session->progress;
    SessionHost *host = session->host;
    if (progress->script) {
        follow_text(progress, text.data);
        return progress->script;
    }
    ScriptResult result =
        script_read(&host->script, engine_host_shapes(host->engines), text, engine_dialect(session->engine));
    publish_cache_counts(host);
    if (result == SCRIPT_READ) {
        progress->text = text.data;
        return progress->script = &host->script;
    }
    script_clear(&host->script);
    if (result == SCRIPT_NO_MEMORY) {
        session_give_up(session, RULE_LIMIT, "53200", "out of memory");
        return NULL;
    }
    progress->job_start = WIRE_HEADER_SIZE + (size_t)(text.data - message->body.data);
    progress->job_length = text.length;
    progress->wants_job = true;
    session->pause = PAUSE_FOR_JOB;
    return NULL;
}

Statement *statements_read_kept(Session *session, const Message *message, Text text)
{
    KnownText *slot = NULL;
    Statement *kept = session->progress.script
                          ? NULL
                          : known_texts_find(&session->host->known_texts, text, engine_dialect(session->engine), &slot);
    if (kept) {
        publish_cache_counts(session->host);
        return kept;
    }
    const Script *script = statements_read(session, message, text);
    kept = script ? statement_keep(script->statements) : NULL;
    if (kept && slot)
        known_texts_keep(slot, text, kept);
    return kept;
}

void statements_hold(Session *session)
{
    Script *borrowed = &session->host->script;
    if (session->progress.script != borrowed)
        return;
    session->progress.script = ALLOC(Script);
    *session->progress.script = *borrowed;
    *borrowed = (Script){0};
}

void statements_finish(Session *session)
{
    Script *script = session->progress.script;
    if (script == &session->host->script) {
        script_clear(script);
    } else if (script) {
        script_free(script);
        free(script);
    }
    free(session->progress.last_tag);
    session->progress = (Progress){0};
    session->is_cancelled = false;
    engine_leave_queue(session->engine);
    engine_drop_lookup(session->engine);
}

static uint64_t name_of(const Facts *facts)
{
    return name_id(text_of(facts->name));
}

static const char *find_excess(const Session *session, const Statement *statement)
{
    const Facts *facts = statement->shape->facts;
    if (facts->kind == STATEMENT_PREPARE &&
        !names_has_room_for_statement(&session->names, name_of(facts), statement->text.length))
        return TOO_MANY_PREPARED;
    if (facts->kind == STATEMENT_DECLARE && !names_has_room_for_portal(&session->names, name_of(facts)))
        return TOO_MANY_PORTALS;
    return NULL;
}

Need statements_judge(Session *session, StatementRequest request, Execution **execution)
{
    const Facts *facts = request.statement->shape->facts;
    if (session->is_cancelled) {
        *execution = engine_refuse_cancelled(session->engine);
        return NEED_NOTHING;
    }
    const char *excess = find_excess(session, request.statement);
    const Prepared *executed =
        facts->kind == STATEMENT_EXECUTE ? names_find_statement(&session->names, name_of(facts)) : NULL;
    bool is_in_doubt = excess || (executed && names_is_in_doubt(&session->names, executed));
    if (is_in_doubt && expected_count(&session->expected) && !request.is_blind)
        return NEED_REPLIES;
    if (excess) {
        *execution = engine_refuse_excess(session->engine, excess);
        return NEED_NOTHING;
    }
    request.executed = executed ? executed->statement : NULL;
    request.has_looked_up = session->progress.lookups > 0;
    request.lacks_catalog = session->progress.lacks_catalog;
    request.is_blind |= session->progress.lookups > MOST_LOOKUPS || request.lacks_catalog;
    Need need = engine_judge(session->engine, &request, execution);
    if (need != NEED_NOTHING)
        return need;
    counter_add(&session->host->counters.statements, 1);
    return NEED_NOTHING;
}

Expected statements_send(Session *session, Execution *execution, Statement *prepares)
{
    Expected entry = {.due = DUE_RESULT,
                      .execution = execution,
                      .awaits_copy = execution->facts->copies_in,
                      .serial = session->names.serial};
    engine_send(session->engine, execution);
    if (prepares) {
        entry.name = name_of(prepares->shape->facts);
        entry.serial = names_add_statement(&session->names, entry.name, prepares)->serial;
        entry.adds_statement = true;
    }
    return entry;
}

void statements_complete(Session *session, const Expected *entry)
{
    Names *names = &session->names;
    Execution *execution = entry->execution;
    const Facts *facts = execution->facts;
    bool is_of_all = !facts->name || facts->kind == STATEMENT_DISCARD_ALL;
    if (facts->kind == STATEMENT_DECLARE)
        names_set_portal(names, session->engine, name_of(facts), (Portal){.execution = execution_retain(execution)});
    if ((facts->kind == STATEMENT_DEALLOCATE || facts->kind == STATEMENT_DISCARD_ALL) && is_of_all)
        names_drop_named_statements(names, entry->serial);
    else if (facts->kind == STATEMENT_DEALLOCATE)
        names_drop_statements(names, name_of(facts), 0, entry->serial);
    if ((facts->kind == STATEMENT_CLOSE || facts->kind == STATEMENT_DISCARD_ALL) && is_of_all)
        names_drop_portals(names, session->engine, execution->serial, true);
    else if (facts->kind == STATEMENT_CLOSE)
        names_drop_portal(names, session->engine, name_of(facts), execution->serial);
}
