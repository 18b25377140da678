#include "session/activity.h"

#include "engine/activity.h"
#include "session/conversation.h"

/* A session outside a transaction holds no lock, but for a moment it may hold a turn. */
enum { LISTED_WHILE_IDLE = 5 * 1000 * 1000 };

/* While a prelude waits, it is the client's statement behind it that is shown. */
static const Execution *first_unanswered(const Session *session)
{
    for (size_t i = 0; i < expected_count(&session->expected); i++) {
        const Execution *execution = expected_at(&session->expected, i)->execution;
        if (execution && execution->shape)
            return execution;
    }
    return NULL;
}

static void put_running(json_t *activity, const Session *session, const Execution *execution, uint64_t now)
{
    uint64_t since = execution->sent_at ? execution->sent_at : activity_quiet_since(session->engine);
    activity_put_statement(activity, execution->shape, execution->tags, now - since);
    if (!activity_put_lock_wait(activity, session->engine, execution) && execution->facts->changes_schema)
        activity_put_wait(activity, "migration", 0);
}

void session_append_activity(const Session *session, uint64_t now, Buffer *out)
{
    if (session->is_over ||
        (session_status(session).is_idle && now - activity_quiet_since(session->engine) > LISTED_WHILE_IDLE))
        return;
    json_t *activity = activity_of_engine(session->engine, now);
    const Execution *running = first_unanswered(session);
    if (session_turn_wait(session).since)
        activity_put_turn_wait(activity, session->engine, now);
    else if (running)
        put_running(activity, session, running, now);
    json_append_compact(out, activity, 0);
    buffer_append_char(out, '\n');
    json_decref(activity);
}
