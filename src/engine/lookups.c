#include "engine/lookups.h"

#include "base/hash.h"
#include "catalog/lookup.h"
#include "catalog/query.h"
#include "catalog/stamp.h"
#include "track/engine_state.h"
#include "track/findings.h"
#include "wire/message.h"

enum { RETRY_INTERVAL = 10000000 }; /* microseconds */

static uint64_t role_of(const Engine *engine)
{
    const Settings *settings = &engine->pipeline.predicted.level.now;
    return hash_number(hash_number(engine->client.login_id, settings->session_user), settings->role);
}

static CatalogAccess *slot_of(const Engine *engine)
{
    return &engine->host->catalog_access[role_of(engine) % LOGIN_SLOTS];
}

static bool is_checking(const Engine *engine)
{
    return engine->catalog.lookup && catalog_lookup_is_checking(engine->catalog.lookup);
}

static LookupRound round_for(Text names)
{
    return (LookupRound){CATALOG_LOOKUP_SQL, {.form = VALUE_TEXT, .type = OID_TEXT, .bytes = names}, 1};
}

bool engine_next_lookup_round(Engine *engine, bool may_fail, LookupRound *round)
{
    CatalogContext *context = &engine->catalog;
    Text names;
    if (catalog_lookup_begin(context->lookup, engine->host->catalog, &context->lookup_view, may_fail))
        *round = (LookupRound){.sql = CATALOG_STAMP_SQL};
    else if (catalog_lookup_next(context->lookup, &names))
        *round = round_for(names);
    else
        return false;
    return true;
}

bool engine_take_lookup_row(Engine *engine, Text field)
{
    CatalogContext *context = &engine->catalog;
    if (is_checking(engine))
        return catalog_lookup_take_stamp(context->lookup, engine->host->catalog, &context->lookup_view, field);
    return context->lookup && catalog_lookup_row(context->lookup, field);
}

void engine_complete_lookup_round(Engine *engine)
{
    if (!is_checking(engine))
        *slot_of(engine) = (CatalogAccess){.role = role_of(engine)};
}

/* A revoked catalog, or a server that lacks a column or function. A cancel or a lock timeout is the client's. */
static bool is_refusal(Text sqlstate)
{
    return strncmp(sqlstate.data, "42", 2) == 0 || text_is(sqlstate, "0A000");
}

bool engine_fail_lookup_round(Engine *engine, Text error)
{
    Text sqlstate = wire_error_field(error, 'C');
    Buffer cause = {0};
    buffer_printf(&cause, "%s failed with SQLSTATE %s",
                  is_checking(engine) ? "the check for changes of the catalog" : "a catalog lookup", sqlstate.data);
    /* Other messages may quote the client's text. */
    if (is_refusal(sqlstate))
        buffer_printf(&cause, ": %.200s", wire_error_field(error, 'M').data);
    engine_report(
        engine, NULL,
        &(Verdict){
            .rule = RULE_LOOKUP_FAILED, .action = ACTION_OBSERVED, .word = word_plainly, .text = buffer_string(&cause)},
        NULL);
    buffer_free(&cause);
    if (is_checking(engine))
        catalog_lookup_fail_check(engine->host->catalog, &engine->catalog.lookup_view);
    else if (is_refusal(sqlstate))
        *slot_of(engine) = (CatalogAccess){role_of(engine), .retry_at = engine->now + RETRY_INTERVAL};
    return is_refusal(sqlstate);
}

bool engine_avoids_lookups(const Engine *engine, bool may_fail)
{
    const CatalogAccess *access = slot_of(engine);
    return access->role == role_of(engine) && access->retry_at && (!may_fail || engine->now < access->retry_at);
}

bool engine_takes_trial_lookup(Engine *engine, LookupRound *round)
{
    if (!engine->client.is_pooled || engine->now < engine->catalog.next_trial_at ||
        engine->pipeline.predicted.status != TRANSACTION_NONE || engine->pipeline.is_unsure)
        return false;
    const CatalogAccess *access = slot_of(engine);
    if (access->role == role_of(engine) && (!access->retry_at || engine->now < access->retry_at))
        return false;
    engine->catalog.next_trial_at = engine->now + RETRY_INTERVAL;
    *round = round_for(text_of("[]"));
    return true;
}
