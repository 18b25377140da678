#include "track/engine_state.h"

#include "base/hash.h"

bool engine_held_table_by(const Engine *engine, const Target *target, uint64_t serial)
{
    const Locks *locks = &engine->transaction.locks;
    return locks->entries &&
           (lock_was_held_by(locks_find(locks, target->id), serial) ||
            lock_was_held_by(locks_find(locks, key_name_only_id(target->access->table.name)), serial));
}

/* A session with temporary tables, or with schema changes that only it can see yet, shares no answers with others. */
PlanContext engine_plan_context(const Engine *engine)
{
    const Settings *settings = &engine->pipeline.predicted.level.now;
    bool is_private = engine->catalog.has_temporary_tables || engine->pipeline.predicted.has_changed_schema;
    const uint64_t meaning[] = {engine->client.login_id + engine->client.encoding_id,
                                settings->search_path,
                                settings->role,
                                settings->session_user,
                                is_private ? engine->session : 0,
                                is_private ? engine->catalog.schema_changes : 0};
    _Atomic uint64_t *generation = &engine->host->shared->schema_generations[engine->client.database_slot];
    bool sees_latest =
        !is_private && !transaction_has_snapshot(&engine->pipeline.predicted) && !engine->catalog.may_have_other_path;
    /* A standby lags behind its primary. */
    uint64_t database = sees_latest ? engine->transaction.locks.database + engine->client.is_standby : 0;
    return (PlanContext){.catalog = engine->host->catalog,
                         .view = {XXH3_64bits(meaning, sizeof meaning), atomic_load(generation), engine->now, database},
                         .dialect = engine->client.dialect,
                         .rules = engine->rules,
                         .watch = engine->policy->watch,
                         .schema = engine->client.schema};
}

void engine_distrust(Engine *engine, const Execution *execution)
{
    PlanContext context = engine_plan_context(engine);
    plan_distrust(execution->plan, execution->facts, &context);
}
