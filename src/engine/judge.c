#include "engine/judge.h"

#include "audit/tags.h"
#include "catalog/lookup.h"
#include "checks/phases.h"
#include "checks/turns.h"
#include "config/rules_allow.h"
#include "engine/binding.h"
#include "engine/settings.h"
#include "track/engine_state.h"
#include "track/findings.h"
#include "track/origin.h"

#include <assert.h>

Execution *engine_refuse_excess(Engine *engine, const char *message)
{
    static const Facts NO_FACTS = {.kind = STATEMENT_OTHER};
    Execution *execution = execution_new(engine);
    execution->facts = &NO_FACTS;
    execution->serial = execution->moment = ++engine->pipeline.serial;
    execution->decision.is_refused = true;
    execution->decision.preludes =
        execution_refusal(execution, (Verdict){.rule = RULE_LIMIT,
                                               .sqlstate = "54000",
                                               .word = word_plainly,
                                               .text = arena_string(&execution->arena, message)});
    return execution;
}

static const Facts *facts_of(const Statement *statement)
{
    return statement->shape->facts;
}

static void find_allowance(Case *subject)
{
    Execution *execution = subject->execution;
    const Allowance *entry = rules_find_allowance(subject->engine->rules, execution->shape->id);
    subject->is_allowed |= entry != NULL;
    if (!subject->is_allowed)
        return;
    Buffer reason = {0};
    if (tags_find(subject->request->statement->allowance, text_of("reason"), &reason) ||
        tags_find(subject->arguments.statement->allowance, text_of("reason"), &reason))
        execution->reason = arena_text(&execution->arena, buffer_text(&reason));
    else if (entry && entry->reason)
        execution->reason = arena_string(&execution->arena, entry->reason);
    buffer_free(&reason);
}

/* EXECUTE is judged as the statement that it runs, with its arguments for the parameters. */
static void open_case(Case *subject)
{
    Execution *execution = subject->execution;
    const Statement *executed = subject->request->executed;
    const Facts *facts = facts_of(subject->arguments.statement);
    execution->is_wrapped = facts->is_wrapped;
    execution->tags = subject->arguments.statement->tags;
    if (executed) {
        Value *arguments = ARENA_NEW(&execution->arena, Value, facts->argument_count);
        for (size_t i = 0; i < facts->argument_count; i++)
            arguments[i] = operand_value(&subject->arguments, &facts->arguments[i]);
        subject->arguments.statement = executed;
        subject->arguments.parameters = arguments;
        subject->arguments.parameter_count = facts->argument_count;
        subject->is_allowed |= executed->is_allowed;
        facts = facts_of(executed)->prepared ? facts_of(executed)->prepared : facts_of(executed);
        execution->is_wrapped |= facts->is_wrapped;
    }
    execution->shape = shape_retain(subject->arguments.statement->shape);
    execution->facts = facts;
    execution->request = origin_request(execution->tags, subject->engine->client.login_id);
    if (execution->tags.length)
        execution->tags.data = arena_text(&execution->arena, execution->tags);
}

static Need plan_case(Case *subject)
{
    Engine *engine = subject->engine;
    Execution *execution = subject->execution;
    bool is_blind = subject->request->is_blind;
    if (!engine->pipeline.predicted.level.now.is_known && execution->facts->kind != STATEMENT_LOCK_TABLE && !is_blind)
        return NEED_SETTINGS;
    PlanContext context = case_plan_context(subject);
    Plan *plan = engine_find_plan(engine, execution->shape, execution->facts, &context);
    size_t described = subject->request->described_fields;
    if (plan && described && plan->field_count && plan->field_count != described && !context.accepts_old_answers) {
        plan_distrust(plan, execution->facts, &context);
        plan = engine_find_plan(engine, execution->shape, execution->facts, &context);
    }
    if (!plan)
        return NEED_CATALOG;
    if (!plan->has_met_checks)
        phases_plan(plan, execution->facts);
    plan->has_met_checks = true;
    execution->plan = plan_retain(plan);
    execution->has_effects |= plan->has_effects;
    return NEED_NOTHING;
}

static void make_uses(Execution *execution)
{
    execution->use_count = execution->plan->target_count;
    execution->uses = ARENA_NEW(&execution->arena, TableUse, execution->use_count);
    for (size_t i = 0; i < execution->use_count; i++)
        execution->uses[i].target = &execution->plan->targets[i];
}

/* The server refuses a cursor without HOLD outside a transaction, but not after a lookup has begun one. */
static bool needs_plan(const Engine *engine, const Facts *facts)
{
    if (facts->kind == STATEMENT_DECLARE && !facts->is_held && engine->pipeline.predicted.status == TRANSACTION_NONE)
        return false;
    return plan_is_needed(facts);
}

static Need judge_as(Case *subject, CaseKind kind)
{
    subject->kind = kind;
    return phases_judge(subject);
}

static Need try_case(Case *subject)
{
    Engine *engine = subject->engine;
    Execution *execution = subject->execution;
    StatementKind kind = execution->facts->kind;
    bool is_planned = needs_plan(engine, execution->facts);
    if (engine->pipeline.is_unsure && (is_planned || kind == STATEMENT_COMMIT || kind == STATEMENT_DO) &&
        !subject->request->is_blind)
        return NEED_REPLIES;
    settings_resolve(subject);
    if (kind == STATEMENT_COMMIT)
        return judge_as(subject, CASE_OF_COMMIT);
    if (engine->pipeline.predicted.status == TRANSACTION_FAILED && !engine->pipeline.is_unsure)
        return NEED_NOTHING;
    if (kind == STATEMENT_SAVEPOINT && BUFFER_COUNT(&engine->transaction.savepoints, Savepoint) >= MOST_SAVEPOINTS &&
        !engine_awaits_boundary(engine))
        case_refuse(subject, (Verdict){.rule = RULE_LIMIT,
                                       .sqlstate = "54000",
                                       .word = word_plainly,
                                       .text = "a transaction may have at most 1000000 open savepoints"});
    execution->has_effects = kind == STATEMENT_DO || kind == STATEMENT_CALL || execution->facts->changes_schema;
    if (kind == STATEMENT_DO)
        return judge_as(subject, CASE_OF_BLOCK);
    if ((execution->facts->destroyed_count || execution->facts->renamed.name) && !is_planned)
        return judge_as(subject, CASE_OF_DESTRUCTION);
    if (!is_planned)
        return kind == STATEMENT_QUERY && !subject->request->is_blind ? judge_as(subject, CASE_OF_NO_TABLE)
                                                                      : NEED_NOTHING;
    Need need = plan_case(subject);
    if (need != NEED_NOTHING)
        return need;
    make_uses(execution);
    execution->is_unread = kind == STATEMENT_UNREADABLE || subject->request->is_blind;
    if (execution->is_unread)
        return judge_as(subject, CASE_UNREAD);
    FOR_EACH (use, execution->uses, execution->use_count)
        binding_fill(subject, use);
    execution->only_reads = !execution->plan->writes && !execution->plan->locks && !execution->has_effects &&
                            !execution->facts->advisory_lock_count;
    if (!execution->only_reads)
        return judge_as(subject, CASE_OF_CHANGE);
    bool is_in_block = engine->pipeline.predicted.status == TRANSACTION_OPEN;
    return judge_as(subject, is_in_block ? CASE_OF_READ_IN_BLOCK : CASE_OF_READ);
}

Need engine_judge(Engine *engine, const StatementRequest *request, Execution **execution)
{
    Case subject = {.engine = engine,
                    .execution = execution_new(engine),
                    .request = request,
                    .arguments = {request->statement, request->parameters, request->parameter_count,
                                  .scratch = &engine->host->operands},
                    .is_allowed = request->statement->is_allowed};
    assert(engine->pipeline.answered <= engine->pipeline.serial && engine->pipeline.sent <= engine->pipeline.serial);
    subject.execution->serial = subject.execution->moment = engine->pipeline.serial + 1;
    subject.arguments.arena = &subject.execution->arena;
    open_case(&subject);
    find_allowance(&subject);
    Need need = try_case(&subject);
    if (need != NEED_NOTHING) {
        execution_release(engine, subject.execution);
        return need;
    }
    turns_withdraw(engine);
    engine->pipeline.serial++;
    subject.execution->decision.probe = engine->probe;
    engine->probe = NULL;
    *execution = subject.execution;
    return NEED_NOTHING;
}

bool engine_look_ahead(Engine *engine, const Statement *statement)
{
    const Facts *facts = facts_of(statement);
    const Transaction *transaction = &engine->pipeline.predicted;
    if (engine->pipeline.is_unsure || transaction->status == TRANSACTION_FAILED || !transaction->level.now.is_known)
        return false;
    /* Inside a transaction, a lookup would take the snapshot that these must come before. */
    bool precedes_snapshot = facts->kind == STATEMENT_BEGIN || facts->kind == STATEMENT_SET_TRANSACTION ||
                             facts->kind == STATEMENT_LOCK_TABLE;
    if (precedes_snapshot && transaction->status != TRANSACTION_NONE)
        return false;
    if (needs_plan(engine, facts)) {
        PlanContext context = engine_plan_context(engine);
        engine_find_plan(engine, statement->shape, facts, &context);
    }
    return !settings_may_matter(facts) && !facts->changes_schema && !facts->makes_temporary &&
           facts->kind != STATEMENT_DISCARD_ALL && facts->kind != STATEMENT_ROLLBACK_TO;
}

void engine_drop_lookup(Engine *engine)
{
    if (engine->catalog.lookup)
        catalog_lookup_free(engine->catalog.lookup);
    engine->catalog.lookup = NULL;
    execution_release(engine, engine->probe);
    engine->probe = NULL;
}

void engine_finish_lookup(Engine *engine)
{
    if (catalog_lookup_saw_temporary(engine->catalog.lookup) && !engine->catalog.has_temporary_tables) {
        engine->catalog.has_temporary_tables = true;
        engine->catalog.lookup_view.context = engine_plan_context(engine).view.context;
    }
    engine->catalog.lookup_view.now = engine->now;
    catalog_lookup_finish(engine->catalog.lookup, engine->host->catalog, &engine->catalog.lookup_view);
    engine_drop_lookup(engine);
}

CatalogLookup *engine_lookup(const Engine *engine)
{
    return engine->catalog.lookup;
}

Execution *engine_probe(const Engine *engine)
{
    return engine->probe;
}
