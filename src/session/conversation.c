#include "session/conversation.h"

#include "engine/engine.h"
#include "track/findings.h"

void histogram_add(Histogram *histogram, uint64_t microseconds)
{
    uint64_t scaled = microseconds ? (microseconds - 1) >> HISTOGRAM_FIRST_SHIFT : 0;
    int bucket = scaled ? 64 - __builtin_clzll(scaled) : 0;
    counter_add(&histogram->buckets[bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1], 1);
    counter_add(&histogram->sum, microseconds);
}

static bool is_running_statement(const Session *session)
{
    for (size_t i = 0; i < expected_count(&session->expected); i++) {
        Purpose purpose = expected_at(&session->expected, i)->purpose;
        if (engine_has_logged_in(session->engine) && purpose != FOR_NOBODY)
            return true;
    }
    return false;
}

void session_end(Session *session, const Buffer *error)
{
    if (error && !error->failed && framer_is_between_messages(&session->server) && !session->has_passed_fatal)
        buffer_append_text(to_client(session), buffer_text(error));
    session->is_over = true;
    session->needs_cancel = is_running_statement(session);
}

void session_give_up(Session *session, Rule rule, const char *sqlstate, const char *message)
{
    Buffer error = {0};
    engine_report_closing(session->engine, rule, sqlstate, message, &error);
    session_end(session, &error);
    buffer_free(&error);
}
