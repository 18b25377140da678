#include "engine/settings.h"

#include "base/boolean.h"
#include "base/duration.h"
#include "base/hash.h"
#include "track/engine_state.h"

#include <stdlib.h>

enum {
    FIELD_SEARCH_PATH,
    FIELD_ROLE,
    FIELD_SESSION_USER,
    FIELD_LOCK_TIMEOUT,
    FIELD_DEFAULT_ISOLATION,
    FIELD_DEFAULT_READ_ONLY,
    FIELD_ISOLATION,
    FIELD_READ_ONLY,
    FIELD_BACKEND_PID,
    FIELD_SCHEMA,
    FIELD_TIMEOUT_SOURCE,
};

enum { LOGIN_ANSWER_LIFETIME = 1000000 };

#define SETTINGS_SQL \
    "SELECT pg_catalog.current_setting('search_path'), pg_catalog.current_setting('role'), SESSION_USER, " \
    "pg_catalog.current_setting('lock_timeout'), pg_catalog.current_setting('default_transaction_isolation'), " \
    "pg_catalog.current_setting('default_transaction_read_only'), " \
    "pg_catalog.current_setting('transaction_isolation'), pg_catalog.current_setting('transaction_read_only'), " \
    "pg_catalog.pg_backend_pid(), CURRENT_SCHEMA"

static uint64_t schema_generation(const Engine *engine)
{
    return atomic_load(&engine->host->shared->schema_generations[engine->client.database_slot]);
}

const char *engine_settings_sql(Engine *engine)
{
    const LoginAnswer *answer = &engine->host->logins[engine->client.login_id % LOGIN_SLOTS];
    bool is_fresh = answer->login == engine->client.login_id && answer->expires_at > engine->now &&
                    answer->generation == schema_generation(engine);
    engine->client.role_sets_timeout = is_fresh && answer->sets_zero;
    if (engine->client.has_logged_in || is_fresh)
        return SETTINGS_SQL;
    return SETTINGS_SQL ", (SELECT source FROM pg_catalog.pg_settings WHERE name = 'lock_timeout')";
}

static Isolation isolation_named(Text name)
{
    bool is_snapshot = text_is_ignoring_case(name, "repeatable read") || text_is_ignoring_case(name, "serializable");
    return is_snapshot ? ISOLATION_SNAPSHOT : ISOLATION_READ_COMMITTED;
}

static bool is_true(Text word)
{
    bool value = false;
    return boolean_parse(word, &value) && value;
}

static void read_settings(Settings *settings, const Text *fields)
{
    settings->search_path = hash_text(0, fields[FIELD_SEARCH_PATH]);
    settings->role = hash_text(0, fields[FIELD_ROLE]);
    settings->session_user = hash_text(0, fields[FIELD_SESSION_USER]);
    settings->default_isolation = isolation_named(fields[FIELD_DEFAULT_ISOLATION]);
    settings->is_read_only_by_default = is_true(fields[FIELD_DEFAULT_READ_ONLY]);
    uint32_t timeout = 0;
    if (duration_parse_setting(fields[FIELD_LOCK_TIMEOUT], &timeout) && timeout != settings->lock_timeout) {
        settings->lock_timeout = settings->own_lock_timeout = timeout;
        settings->has_own_lock_timeout = true;
    }
}

/* A pooler makes up the process id that it gives to its clients. */
static void read_login(Engine *engine, const Text *fields, size_t count)
{
    char *pid = alloc_substring(fields[FIELD_BACKEND_PID].data, fields[FIELD_BACKEND_PID].length);
    engine->client.is_pooled = strtoul(pid, NULL, 10) != engine->client.backend_pid;
    free(pid);
    if (fields[FIELD_SCHEMA].data) {
        free(engine->client.schema);
        engine->client.schema = alloc_substring(fields[FIELD_SCHEMA].data, fields[FIELD_SCHEMA].length);
    }
    /* Under ignore_startup_parameters, the client's own lock_timeout has not reached the server. */
    engine->client.login.has_own_lock_timeout &= !engine->client.is_pooled;
    engine->client.login.has_own_lock_timeout |= engine->client.role_sets_timeout;
    read_settings(&engine->client.login, fields);
    if (count <= FIELD_TIMEOUT_SOURCE)
        return;
    Text source = fields[FIELD_TIMEOUT_SOURCE];
    bool is_own = text_is(source, "user") || text_is(source, "database") || text_is(source, "database user");
    engine->client.login.has_own_lock_timeout |= is_own;
    engine->host->logins[engine->client.login_id % LOGIN_SLOTS] =
        (LoginAnswer){engine->client.login_id, schema_generation(engine), engine->now + LOGIN_ANSWER_LIFETIME,
                      is_own && !engine->client.login.lock_timeout};
}

static void log_in(Engine *engine, const Text *fields, size_t count)
{
    engine->client.has_logged_in = true;
    engine->client.is_pooled = true;
    engine->client.login.is_known = true;
    engine->client.login.default_isolation = ISOLATION_READ_COMMITTED;
    if (count > FIELD_SCHEMA)
        read_login(engine, fields, count);
    engine->pipeline.confirmed.level =
        (TransactionLevel){.now = engine->client.login, .at_commit = engine->client.login};
    engine->pipeline.predicted = engine->pipeline.confirmed;
    engine->prelude_cache.is_off = engine->client.is_pooled;
}

void engine_take_settings(Engine *engine, const Text *fields, size_t count)
{
    if (!engine->client.has_logged_in) {
        log_in(engine, fields, count);
        return;
    }
    if (count <= FIELD_SCHEMA)
        return;
    Transaction *transaction = &engine->pipeline.confirmed;
    read_settings(&transaction->level.now, fields);
    transaction->level.now.is_known = true;
    transaction->isolation = isolation_named(fields[FIELD_ISOLATION]);
    transaction->level.is_read_only = is_true(fields[FIELD_READ_ONLY]);
    if (transaction->status == TRANSACTION_NONE)
        transaction->level.at_commit = transaction->level.now;
}

static SettingName setting_named(Value name)
{
    static const struct {
        const char *word;
        SettingName name;
    } NAMES[] = {
        {"all", SETTING_ALL},
        {"search_path", SETTING_SEARCH_PATH},
        {"role", SETTING_ROLE},
        {"session_authorization", SETTING_SESSION_USER},
        {"lock_timeout", SETTING_LOCK_TIMEOUT},
        {"default_transaction_isolation", SETTING_DEFAULT_ISOLATION},
        {"default_transaction_read_only", SETTING_DEFAULT_READ_ONLY},
        {"transaction_isolation", SETTING_ISOLATION},
        {"transaction_read_only", SETTING_READ_ONLY},
        {"timezone", SETTING_OUTPUT_STYLE},
        {"datestyle", SETTING_OUTPUT_STYLE},
        {"intervalstyle", SETTING_OUTPUT_STYLE},
        {"extra_float_digits", SETTING_NUMBER_STYLE},
        {"bytea_output", SETTING_OUTPUT_STYLE},
        {"lc_monetary", SETTING_NUMBER_STYLE},
    };
    if (!name.bytes.data)
        return SETTING_UNKNOWN;
    FOR_EACH (known, NAMES, COUNT_OF(NAMES)) {
        if (text_is_ignoring_case(name.bytes, known->word))
            return known->name;
    }
    return SETTING_IRRELEVANT;
}

bool settings_may_matter(const Facts *facts)
{
    FOR_EACH (change, facts->settings, facts->setting_count) {
        if (change->name.kind != OPERAND_WORD ||
            setting_named((Value){.bytes = text_of(change->name.word)}) != SETTING_IRRELEVANT)
            return true;
    }
    return false;
}

static bool read_value(SettingUpdate *update, Text text)
{
    uint32_t milliseconds = 0;
    switch (update->name) {
    case SETTING_LOCK_TIMEOUT:
        if (!duration_parse_setting(text, &milliseconds))
            return false;
        update->value = milliseconds;
        return true;
    case SETTING_ISOLATION:
    case SETTING_DEFAULT_ISOLATION:
        update->value = isolation_named(text);
        return true;
    case SETTING_READ_ONLY:
    case SETTING_DEFAULT_READ_ONLY:
        update->value = is_true(text);
        return true;
    default:
        update->value = hash_text(update->value, text);
        return true;
    }
}

static SettingUpdate resolve(const Case *subject, const SettingChange *change)
{
    SettingUpdate update = {.name = setting_named(operand_value(&subject->arguments, &change->name)),
                            .is_reset = !change->value_count};
    if (update.name == SETTING_IRRELEVANT || update.name == SETTING_OUTPUT_STYLE || update.name == SETTING_NUMBER_STYLE)
        return update;
    Value is_local = operand_value(&subject->arguments, &change->is_local);
    is_local.type = OID_BOOL;
    is_local = value_as_text(is_local, &subject->execution->arena);
    update.is_local = is_true(is_local.bytes);
    /* SET quotes a name that set_config() would fold to lower case, so the two never share a hash. */
    update.value = subject->execution->facts->kind == STATEMENT_SET;
    bool is_certain = !change->is_uncertain && is_local.form == VALUE_TEXT;
    FOR_EACH (operand, change->values, change->value_count) {
        Value value = operand_value(&subject->arguments, operand);
        is_certain = is_certain && value.bytes.data && read_value(&update, value.bytes);
    }
    return is_certain ? update : (SettingUpdate){.name = SETTING_UNKNOWN};
}

void settings_resolve(Case *subject)
{
    Execution *execution = subject->execution;
    if (!execution->facts->setting_count || execution->facts->kind == STATEMENT_PREPARE)
        return;
    execution->settings = ARENA_NEW(&execution->arena, SettingUpdate, execution->facts->setting_count);
    FOR_EACH (change, execution->facts->settings, execution->facts->setting_count) {
        SettingUpdate update = resolve(subject, change);
        if (update.name != SETTING_IRRELEVANT)
            execution->settings[execution->setting_count++] = update;
    }
}
