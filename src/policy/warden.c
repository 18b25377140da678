/* Who a connection is, which rules it runs under, and the life of wardens and runs. */
#include "policy/judge.h"

#include "base/hash.h"

#include <stdlib.h>

enum {
    SHAPE_CACHE_BYTES = 16 << 20,
    CATALOG_BYTES = 16 << 20,
    MOST_FREE_RUNS = 2048,
};

WardenShared *warden_shared_new(bool requires_audit)
{
    WardenShared *shared = ALLOC(WardenShared);
    FOR_EACH (waits, shared->waits, DATABASE_SLOTS)
        waits_init(waits);
    shared->requires_audit = requires_audit;
    return shared;
}

void warden_shared_free(WardenShared *shared)
{
    FOR_EACH (waits, shared->waits, DATABASE_SLOTS)
        waits_free(waits);
    free(shared);
}

void warden_host_init(WardenHost *host, WardenShared *shared, const Rules *rules, FindingSink *sink)
{
    *host = (WardenHost){.shared = shared,
                         .rules = rules_retain(rules),
                         .sink = sink,
                         .shapes = shape_cache_new(SHAPE_CACHE_BYTES),
                         .catalog = catalog_new(CATALOG_BYTES)};
}

void warden_host_set_rules(WardenHost *host, const Rules *rules)
{
    const Rules *old = host->rules;
    host->rules = rules_retain(rules);
    rules_release(old);
}

static void run_free(Run *run)
{
    arena_free(&run->arena);
    free(run);
}

void warden_host_free(WardenHost *host)
{
    for (Run *run = host->free_runs, *next = NULL; run; run = next) {
        next = run->next_free;
        run_free(run);
    }
    operand_scratch_free(&host->operands);
    Buffer *scratch[] = {&host->sql, &host->parameters, &host->places, &host->requests, &host->sightings};
    FOR_EACH (buffer, scratch, COUNT_OF(scratch))
        buffer_free(*buffer);
    arena_free(&host->arena);
    shape_cache_free(host->shapes);
    catalog_free(host->catalog);
    rules_release(host->rules);
}

Run *run_new(Warden *warden)
{
    WardenHost *host = warden->host;
    Run *run = host->free_runs;
    if (run) {
        host->free_runs = run->next_free;
        host->free_run_count--;
    } else {
        run = ALLOC(Run);
    }
    *run = (Run){.references = 1, .arena = run->arena};
    return run;
}

Run *run_retain(Run *run)
{
    run->references++;
    return run;
}

void run_release(Warden *warden, Run *run)
{
    if (!run || --run->references)
        return;
    WardenHost *host = warden->host;
    FOR_EACH (use, run->uses, run->use_count) {
        if (use->owns_listing)
            buffer_free(&use->listing->rows);
    }
    run_release(warden, run->probe);
    plan_release(run->plan);
    if (run->shape)
        shape_release(run->shape);
    if (host->free_run_count == MOST_FREE_RUNS) {
        run_free(run);
        return;
    }
    arena_clear(&run->arena);
    run->next_free = host->free_runs;
    host->free_runs = run;
    host->free_run_count++;
}

static void choose_policy(Warden *warden)
{
    ClientIdentity identity = {warden->user, warden->database, warden->application, warden->address};
    warden->policy = rules_for_client(warden->rules, &identity);
    warden->identity_id = hash_string(warden->login_id, warden->application);
    warden->has_new_identity = false;
}

void warden_init(Warden *warden, WardenHost *host, const WardenStart *start)
{
    uint64_t database_id = hash_string(0, start->database);
    *warden = (Warden){.host = host,
                       .session = atomic_fetch_add(&host->shared->sessions, 1) + 1,
                       .user = alloc_string(start->user),
                       .database = alloc_string(start->database),
                       .application = alloc_string(start->application),
                       .address = alloc_string(start->address),
                       .client = alloc_string(start->client),
                       .schema = alloc_string("public"),
                       .login_id = hash_string(database_id, start->user),
                       .database_slot = database_id % DATABASE_SLOTS,
                       .rules = rules_retain(host->rules),
                       .login.has_own_lock_timeout = start->sets_lock_timeout,
                       .aborted_by = RULE_COUNT};
    locks_init(&warden->locks, warden->session, database_id);
    choose_policy(warden);
}

void warden_free(Warden *warden)
{
    waits_forget(warden_waits(warden), &warden->locks);
    locks_free(&warden->locks);
    memory_free(&warden->memory);
    trail_free(&warden->trail);
    warden_drop_lookup(warden);
    warden_forget_transaction(warden);
    rules_release(warden->rules);
    char *strings[] = {warden->user,    warden->database, warden->application,
                       warden->address, warden->client,   warden->schema};
    FOR_EACH (string, strings, COUNT_OF(strings))
        free(*string);
}

void warden_refresh_rules(Warden *warden)
{
    bool is_outdated = warden->rules != warden->host->rules || warden->has_new_identity;
    if (!is_outdated || warden->predicted.status != TRANSACTION_NONE || warden->is_unsure)
        return;
    rules_release(warden->rules);
    warden->rules = rules_retain(warden->host->rules);
    choose_policy(warden);
}

void warden_hear_parameter(Warden *warden, Text name, Text value)
{
    if (text_is(name, "application_name")) {
        free(warden->application);
        warden->application = alloc_substring(value.data, value.length);
        warden->has_new_identity = true;
    } else if (text_is(name, "standard_conforming_strings")) {
        warden->dialect.has_backslash_escapes = text_is(value, "off");
    } else if (text_is(name, "in_hot_standby")) {
        warden->is_standby = text_is(value, "on");
    } else if (text_is(name, "client_encoding")) {
        warden->dialect.encoding = encoding_named(value);
        warden->encoding_id = hash_text(warden->login_id, value);
        FOR_EACH (serial, warden->restyled_at, STYLE_COUNT)
            *serial = warden->answered;
    } else if (text_is(name, "DateStyle") || text_is(name, "IntervalStyle") || text_is(name, "TimeZone")) {
        warden->restyled_at[STYLE_OF_OTHERS] = warden->answered;
    }
}

bool warden_claims_rules_check(Warden *warden)
{
    if (warden->checked_rules == warden->rules->id + 1 || !warden->rules->table_count)
        return false;
    warden->checked_rules = warden->rules->id + 1;
    uint64_t claim = hash_string(warden->rules->id, warden->database);
    return atomic_exchange(&warden->host->shared->checked_rules[warden->database_slot], claim) != claim;
}

/* A session with temporary tables, or with schema changes that only it can see yet, shares no answers with others. */
PlanContext warden_plan_context(const Warden *warden)
{
    const Settings *settings = &warden->predicted.level.now;
    bool is_private = warden->has_temporary_tables || warden->predicted.has_changed_schema;
    const uint64_t meaning[] = {warden->login_id + warden->encoding_id,
                                settings->search_path,
                                settings->role,
                                settings->session_user,
                                is_private ? warden->session : 0,
                                is_private ? warden->schema_changes : 0};
    _Atomic uint64_t *generation = &warden->host->shared->schema_generations[warden->database_slot];
    return (PlanContext){.catalog = warden->host->catalog,
                         .view = {XXH3_64bits(meaning, sizeof meaning), atomic_load(generation), warden->now},
                         .dialect = warden->dialect,
                         .rules = warden->rules,
                         .watch = warden->policy->watch,
                         .schema = warden->schema};
}
