#include "engine/activity.h"

#include "audit/tags.h"
#include "base/utf8.h"
#include "track/engine_state.h"

enum { MOST_LISTED_LOCKS = 16 };

static void put_text(json_t *object, const char *key, Text text)
{
    if (text.length)
        (void)json_object_set_new(object, key, json_of_text(utf8_cut(text, LONGEST_HOLDER_STATEMENT - 1)));
}

static void put_number(json_t *object, const char *key, uint64_t number)
{
    (void)json_object_set_new(object, key, json_integer((json_int_t)number));
}

static void put_statement(json_t *object, const Shape *shape, Text comment)
{
    put_text(object, "statement", text_of(shape->text));
    json_t *tags = json_object();
    Buffer value = {0};
    for (const char *key; (key = tags_next(&comment, &value));)
        put_text(tags, key, buffer_text(&value));
    buffer_free(&value);
    if (json_object_size(tags))
        (void)json_object_set(object, "tags", tags);
    json_decref(tags);
}

static json_t *list_locks(const Engine *engine)
{
    json_t *locks = json_array();
    FOR_EACH_STEP (step, &engine->transaction.lock_history) {
        if (json_array_size(locks) == MOST_LISTED_LOCKS || engine_awaits(engine, step->serial))
            continue;
        json_t *lock = json_object();
        put_text(lock, "table", text_of(step->label));
        put_statement(lock, step->shape, recent_tags_find(&engine->recent_tags, step->shape->id));
        (void)json_array_append_new(locks, lock);
    }
    return locks;
}

/* The latest, which is the one with the turn unless the client makes several checks before it acts. */
static void put_check(json_t *activity, const Engine *engine)
{
    const PastCheck *latest = engine->turns.own_checks.checks;
    FOR_EACH (each, engine->turns.own_checks.checks, OWN_CHECKS)
        latest = each->time > latest->time ? each : latest;
    uint64_t id = latest->shape;
    const Shape *shape = engine->turns.may_hold && id ? shape_cache_find(engine->host->shapes, id) : NULL;
    if (!shape)
        return;
    json_t *check = json_object();
    put_statement(check, shape, recent_tags_find(&engine->recent_tags, id));
    (void)json_object_set_new(activity, "check", check);
}

json_t *activity_of_engine(const Engine *engine, uint64_t now)
{
    const ClientState *client = &engine->client;
    json_t *activity = json_object();
    put_number(activity, "session", engine->session);
    put_number(activity, "backend_pid", client->backend_pid);
    put_text(activity, "user", text_of(client->user));
    put_text(activity, "database", text_of(client->database));
    put_text(activity, "application", text_of(client->application));
    put_text(activity, "client", text_of(client->peer));
    if (engine->pipeline.confirmed.status != TRANSACTION_NONE || engine->pipeline.predicted.status != TRANSACTION_NONE)
        put_number(activity, "transaction_ms", (now - engine->transaction.started_at) / 1000);
    (void)json_object_set_new(activity, "locks", list_locks(engine));
    put_check(activity, engine);
    return activity;
}

void activity_put_statement(json_t *activity, const Shape *shape, Text tags, uint64_t microseconds)
{
    put_statement(activity, shape, tags);
    put_number(activity, "statement_ms", microseconds / 1000);
}

json_t *activity_put_wait(json_t *activity, const char *kind, uint64_t holder)
{
    json_t *wait = json_pack("{s:s}", "kind", kind);
    if (holder)
        put_number(wait, "holder", holder);
    return json_object_set_new(activity, "wait", wait) == 0 ? wait : NULL;
}

bool activity_put_lock_wait(json_t *activity, const Engine *engine, const Execution *execution)
{
    const Locks *locks = &engine->transaction.locks;
    if (!atomic_load(&locks->is_waiting))
        return false;
    Holder holder = wait_graph_find_holder(engine_wait_graph(engine), locks, execution->decision.requests,
                                           execution->decision.request_count);
    if (holder.session)
        put_text(activity_put_wait(activity, "lock", holder.session), "holder_statement", text_of(holder.statement));
    return holder.session != 0;
}

void activity_put_turn_wait(json_t *activity, const Engine *engine, uint64_t now)
{
    const TurnState *turns = &engine->turns;
    activity_put_statement(activity, turns->held_back->shape, turns->held_back->tags, now - turns->wait.since);
    activity_put_wait(activity, "turn", turns->wait.holder);
}

uint64_t activity_quiet_since(const Engine *engine)
{
    return engine->active_at;
}
