#include "engine/engine.h"

#include "base/hash.h"
#include "checks/phases.h"
#include "engine/judge.h"
#include "engine/transaction_events.h"
#include "track/engine_state.h"

#include <stdlib.h>

enum {
    SHAPE_CACHE_BYTES = 16 << 20,
    CATALOG_BYTES = 16 << 20,

};

EngineShared *engine_shared_new(bool requires_audit)
{
    EngineShared *shared = ALLOC(EngineShared);
    FOR_EACH (wait_graph, shared->wait_graph, DATABASE_SLOTS)
        wait_graph_init(wait_graph);
    recent_commits_init(&shared->recent_commits);
    FOR_EACH (table, shared->turn_tables, DATABASE_SLOTS)
        turn_table_init(table, &shared->shape_stats, &shared->turn_counts);
    FOR_EACH (checks, shared->request_checks, REQUEST_CHECK_LISTS)
        pthread_mutex_init(&checks->mutex, NULL);
    shared_reads_init(&shared->reads);
    shared->requires_audit = requires_audit;
    return shared;
}

void engine_shared_free(EngineShared *shared)
{
    FOR_EACH (wait_graph, shared->wait_graph, DATABASE_SLOTS)
        wait_graph_free(wait_graph);
    recent_commits_free(&shared->recent_commits);
    FOR_EACH (table, shared->turn_tables, DATABASE_SLOTS)
        turn_table_free(table);
    FOR_EACH (checks, shared->request_checks, REQUEST_CHECK_LISTS)
        open_checks_free(&checks->list);
    free(shared);
}

EngineHost *engine_host_new(EngineShared *shared, const Rules *rules, FindingSink *sink)
{
    EngineHost *host = ALLOC(EngineHost);
    *host = (EngineHost){.shared = shared,
                         .rules = rules_retain(rules),
                         .sink = sink,
                         .shapes = shape_cache_new(SHAPE_CACHE_BYTES),
                         .catalog = catalog_new(CATALOG_BYTES)};
    return host;
}

void engine_host_set_rules(EngineHost *host, const Rules *rules)
{
    const Rules *old = host->rules;
    host->rules = rules_retain(rules);
    rules_release(old);
}

void engine_host_free(EngineHost *host)
{
    execution_free_spares(host);
    operand_scratch_free(&host->operands);
    Buffer *scratch[] = {&host->sql, &host->parameters, &host->places, &host->requests, &host->sightings};
    FOR_EACH (buffer, scratch, COUNT_OF(scratch))
        buffer_free(*buffer);
    arena_free(&host->arena);
    shape_cache_free(host->shapes);
    catalog_free(host->catalog);
    rules_release(host->rules);
    free(host);
}

ShapeCache *engine_host_shapes(const EngineHost *host)
{
    return host->shapes;
}

static void choose_policy(Engine *engine)
{
    ClientIdentity identity = {engine->client.user, engine->client.database, engine->client.application,
                               engine->client.address};
    engine->policy = rules_for_client(engine->rules, &identity);
    engine->rules = rules_as_seen_by(engine->rules, &identity);
    engine->client.identity_id = hash_string(engine->client.login_id, engine->client.application);
    engine->client.has_new_identity = false;
}

Engine *engine_new(EngineHost *host, const EngineStart *start)
{
    uint64_t database_id = hash_string(0, start->database);
    Engine *engine = ALLOC(Engine);
    engine->host = host;
    engine->session = atomic_fetch_add(&host->shared->sessions, 1) + 1;
    engine->client = (ClientState){.user = alloc_string(start->user),
                                   .database = alloc_string(start->database),
                                   .application = alloc_string(start->application),
                                   .address = alloc_string(start->address),
                                   .peer = alloc_string(start->client),
                                   .schema = alloc_string("public"),
                                   .login_id = hash_string(database_id, start->user),
                                   .database_id = database_id,
                                   .database_slot = database_id % DATABASE_SLOTS,
                                   .login.has_own_lock_timeout = start->sets_lock_timeout};
    engine->rules = rules_retain(host->rules);
    engine->transaction.aborted_by = RULE_COUNT;
    locks_init(&engine->transaction.locks, engine->session, database_id);
    choose_policy(engine);
    engine->client.client_id = hash_string(hash_string(engine->client.login_id, start->application), start->address);
    engine->turns.taker = (TurnTaker){.session = engine->session, .wake = start->wake, .context = start->wake_context};
    turn_table_join(engine_turn_table(engine), &engine->turns.taker, engine->client.client_id);
    return engine;
}

void engine_free(Engine *engine)
{
    wait_graph_forget(engine_wait_graph(engine), &engine->transaction.locks);
    locks_free(&engine->transaction.locks);
    phases_undo(engine, 0);
    turn_table_leave(engine_turn_table(engine), &engine->turns.taker);
    execution_release(engine, engine->turns.held_back);
    open_checks_free(&engine->turns.open_checks);
    buffer_free(&engine->turns.uncommitted);
    read_set_free(&engine->read_set);
    recent_tags_free(&engine->recent_tags);
    lock_history_free(&engine->transaction.lock_history);
    engine_drop_lookup(engine);
    engine_forget_transaction(engine);
    rules_release(engine->rules);
    char *strings[] = {engine->client.user,    engine->client.database, engine->client.application,
                       engine->client.address, engine->client.peer,     engine->client.schema};
    FOR_EACH (string, strings, COUNT_OF(strings))
        free(*string);
    free(engine);
}

void engine_set_time(Engine *engine, uint64_t now)
{
    engine->now = now;
}

void engine_note_activity(Engine *engine)
{
    engine->active_at = engine->now;
}

void engine_set_backend_pid(Engine *engine, uint32_t pid)
{
    engine->client.backend_pid = pid;
}

const Pipeline *engine_pipeline(const Engine *engine)
{
    return &engine->pipeline;
}

Dialect engine_dialect(const Engine *engine)
{
    return engine->client.dialect;
}

bool engine_has_logged_in(const Engine *engine)
{
    return engine->client.has_logged_in;
}

bool engine_is_pooled(const Engine *engine)
{
    return engine->client.is_pooled;
}

const Rules *engine_rules(const Engine *engine)
{
    return engine->rules;
}

uint64_t engine_take_lock_hold_time(Engine *engine)
{
    uint64_t time = engine->lock_hold_time;
    engine->lock_hold_time = 0;
    return time;
}

Preparation engine_prepare_prelude(Engine *engine, Prelude *prelude)
{
    return prelude_cache_choose(&engine->prelude_cache, prelude);
}

void engine_refresh_rules(Engine *engine)
{
    bool is_outdated = rules_of_file(engine->rules) != engine->host->rules || engine->client.has_new_identity;
    if (!is_outdated || engine->pipeline.predicted.status != TRANSACTION_NONE || engine->pipeline.is_unsure)
        return;
    rules_release(engine->rules);
    engine->rules = rules_retain(engine->host->rules);
    choose_policy(engine);
}

void engine_take_parameter(Engine *engine, Text name, Text value)
{
    if (text_is(name, "application_name")) {
        free(engine->client.application);
        engine->client.application = alloc_substring(value.data, value.length);
        engine->client.has_new_identity = true;
    } else if (text_is(name, "standard_conforming_strings")) {
        engine->client.dialect.has_backslash_escapes = text_is(value, "off");
    } else if (text_is(name, "in_hot_standby")) {
        engine->client.is_standby = text_is(value, "on");
    } else if (text_is(name, "client_encoding")) {
        engine->client.dialect.encoding = encoding_named(value);
        engine->client.encoding_id = hash_text(engine->client.login_id, value);
        FOR_EACH (serial, engine->restyled_at, STYLE_COUNT)
            *serial = engine->pipeline.answered;
    } else if (text_is(name, "DateStyle") || text_is(name, "IntervalStyle") || text_is(name, "TimeZone")) {
        engine->restyled_at[STYLE_OF_OTHERS] = engine->pipeline.answered;
    }
}

bool engine_takes_rules_check(Engine *engine)
{
    /* A migration on a direct connection does not change the generation. */
    enum { PERIOD = 5 * 60 * 1000 * 1000 };
    EngineShared *shared = engine->host->shared;
    if (!rules_table_at(engine->rules, 0))
        return false;
    uint64_t first = atomic_load(&shared->first_rules_check);
    if (!first)
        atomic_store(&shared->first_rules_check, first = engine->now);
    uint64_t period = engine->now > first ? (engine->now - first) / PERIOD : 0;
    uint64_t generation = atomic_load(&shared->schema_generations[engine->client.database_slot]);
    uint64_t subject = engine->transaction.locks.database + engine->rules->id;
    uint64_t token = subject + (generation << 16U) + (period << 44U);
    if (engine->checked_rules == token)
        return false;
    engine->checked_rules = token;
    return atomic_exchange(&shared->checked_rules[subject % DATABASE_SLOTS], token) != token;
}
