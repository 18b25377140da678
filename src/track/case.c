#include "track/case.h"

#include "base/hash.h"
#include "track/engine_state.h"

bool case_enforces(const Case *subject, const Target *target)
{
    return engine_enforces(subject->engine, target->policy.mode);
}

bool case_is_enforced(const Case *subject)
{
    const Plan *plan = subject->execution->plan;
    if (!subject->engine->rules->has_table_modes || !plan || !plan->target_count)
        return engine_enforces(subject->engine, TABLE_MODE_UNSTATED);
    FOR_EACH (target, plan->targets, plan->target_count) {
        if ((target_writes(target) || !plan->writes) && case_enforces(subject, target))
            return true;
    }
    return false;
}

/* Where a table is known by name alone: in a DO block, or at the far end of TRUNCATE ... CASCADE. */
static TableMode mode_by_name(const Rules *rules, const TableLabel *table)
{
    for (const TableRule *rule = NULL; (rule = rules_next_for_table(rules, table->schema, table->name, rule));) {
        if (rule->mode)
            return rule->mode;
    }
    return TABLE_MODE_UNSTATED;
}

static bool enforces_verdict(const Case *subject, const Verdict *verdict)
{
    if (verdict->place)
        return engine_enforces(subject->engine, mode_by_name(subject->engine->rules, verdict->place));
    return verdict->target ? case_enforces(subject, verdict->target) : case_is_enforced(subject);
}

bool case_is_in_transaction(const Case *subject)
{
    return subject->engine->pipeline.predicted.status != TRANSACTION_NONE || subject->request->sequel != SEQUEL_NONE;
}

bool case_may_lock(const Case *subject, const Target *target)
{
    const Engine *engine = subject->engine;
    const Transaction *transaction = &engine->pipeline.predicted;
    bool is_read_only = transaction->status == TRANSACTION_NONE ? transaction->level.now.is_read_only_by_default
                                                                : transaction->level.is_read_only;
    return target->table && target->table->is_lockable && !is_read_only && !engine->client.is_standby;
}

bool case_is_adding(const Case *subject, const Column *column)
{
    return column->is_new && subject->engine->pipeline.predicted.has_changed_schema;
}

void case_note(Case *subject, Verdict verdict)
{
    Execution *execution = subject->execution;
    verdict.next = execution->decision.notes;
    execution->decision.notes = arena_copy(&execution->arena, &verdict, sizeof verdict);
}

void case_refuse(Case *subject, Verdict verdict)
{
    Execution *execution = subject->execution;
    verdict.sqlstate = verdict.sqlstate ? verdict.sqlstate : rule_kind(verdict.rule)->sqlstates[0];
    if (!enforces_verdict(subject, &verdict)) {
        verdict.action = ACTION_OBSERVED;
        case_note(subject, verdict);
    } else if (!execution->decision.is_refused) {
        execution->decision.is_refused = true;
        execution->decision.preludes = execution_refusal(execution, verdict);
    }
}

Plan *engine_find_plan(Engine *engine, Shape *shape, const Facts *facts, PlanContext *context)
{
    Plan *plan = plan_for(shape, facts, context, &engine->catalog.lookup);
    if (!plan)
        engine->catalog.lookup_view = engine_plan_context(engine).view;
    return plan;
}

PlanContext case_plan_context(const Case *subject)
{
    const Engine *engine = subject->engine;
    PlanContext context = engine_plan_context(engine);
    context.accepts_old_answers = subject->request->has_looked_up || subject->request->accepts_old_answers;
    context.cannot_look_up = subject->request->is_blind;
    /* Other sessions may change the schema without end; what was true a moment ago has to do. */
    if (subject->request->has_looked_up && context.view.context == engine->catalog.lookup_view.context)
        context.view.generation = engine->catalog.lookup_view.generation;
    return context;
}

Plan *case_find_plan(const Case *subject, Shape *shape)
{
    PlanContext context = case_plan_context(subject);
    return engine_find_plan(subject->engine, shape, shape->facts, &context);
}

/* A failure is permanent if it comes again for the same role, although the catalog was read afresh. */
uint64_t failure_key(const Engine *engine, const Execution *execution, const Target *target)
{
    return stats_key(execution, hash_number(engine->client.login_id + engine->pipeline.confirmed.level.now.role,
                                            target->table->definition));
}

bool case_prelude_fails(const Case *subject, const Target *target)
{
    const Engine *engine = subject->engine;
    return target->lacks_column || shape_stats_has_failed(&engine->host->shared->shape_stats,
                                                          failure_key(engine, subject->execution, target), engine->now);
}

Need case_probe(Case *subject, Prelude *prelude)
{
    Engine *engine = subject->engine;
    Decision *decision = &subject->execution->decision;
    decision->preludes = prelude;
    decision->notes = NULL;
    decision->probe = engine->probe;
    engine->probe = execution_retain(subject->execution);
    engine->pipeline.serial++;
    return NEED_ROWS;
}
