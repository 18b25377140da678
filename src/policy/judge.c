/* Takes one statement through the rules. */
#include "policy/judge.h"

#include "policy/operands.h"
#include "policy/prelude.h"
#include "policy/target.h"

/* In this order, until one refuses. Lock order comes last of those that can need something, because it tells the other
 * sessions what this one is about to wait for. */
static Need (*const TABLE_RULES[])(Case *subject) = {
    judge_append_only, judge_audit_health, judge_lock_outside_transaction,
    judge_version,     judge_overwrites,   judge_read_locks,
    judge_lock_order,  add_read_locks,     add_sorting,
    add_read_listings, add_xid_bound,
};

bool case_is_enforced(const Case *subject)
{
    return subject->warden->policy->mode == MODE_ENFORCE;
}

bool case_is_in_transaction(const Case *subject)
{
    return subject->warden->predicted.status != TRANSACTION_NONE || subject->request->sequel != SEQUEL_NONE;
}

bool case_may_lock(const Case *subject, const Target *target)
{
    const Warden *warden = subject->warden;
    const Transaction *transaction = &warden->predicted;
    bool is_read_only = transaction->status == TRANSACTION_NONE ? transaction->level.now.is_read_only_by_default
                                                                : transaction->level.is_read_only;
    return target->table && target->table->is_lockable && !is_read_only && !warden->is_standby;
}

bool case_is_adding(const Case *subject, const Column *column)
{
    return column->is_new && subject->warden->predicted.has_changed_schema;
}

void case_note(Case *subject, Verdict verdict)
{
    Run *run = subject->run;
    verdict.next = run->notes;
    run->notes = arena_copy(&run->arena, &verdict, sizeof verdict);
}

void case_refuse(Case *subject, Verdict verdict)
{
    Run *run = subject->run;
    if (!case_is_enforced(subject)) {
        verdict.action = ACTION_OBSERVED;
        case_note(subject, verdict);
    } else if (!run->is_refused) {
        run->is_refused = true;
        run->preludes = prelude_refusal(run, verdict);
    }
}

Run *warden_refuse_excess(Warden *warden, const char *message)
{
    static const Facts NO_FACTS = {.kind = STATEMENT_OTHER};
    Run *run = run_new(warden);
    run->facts = &NO_FACTS;
    run->serial = run->moment = ++warden->serial;
    run->is_refused = true;
    run->preludes = prelude_refusal(run, (Verdict){.rule = RULE_LIMIT,
                                                   .sqlstate = "54000",
                                                   .word = word_plainly,
                                                   .text = arena_string(&run->arena, message)});
    return run;
}

static const Facts *facts_of(const Statement *statement)
{
    return statement->shape->facts;
}

/* EXECUTE is judged as the statement that it runs, with its arguments for the parameters. */
static void open_case(Case *subject)
{
    Run *run = subject->run;
    const Statement *executed = subject->request->executed;
    const Facts *facts = facts_of(subject->arguments.statement);
    run->is_wrapped = facts->is_wrapped;
    run->tags = subject->arguments.statement->tags;
    if (executed) {
        Value *arguments = ARENA_NEW(&run->arena, Value, facts->argument_count);
        for (size_t i = 0; i < facts->argument_count; i++)
            arguments[i] = operand_value(&subject->arguments, &facts->arguments[i]);
        subject->arguments.statement = executed;
        subject->arguments.parameters = arguments;
        subject->arguments.parameter_count = facts->argument_count;
        subject->is_allowed |= executed->is_allowed;
        facts = facts_of(executed)->prepared ? facts_of(executed)->prepared : facts_of(executed);
        run->is_wrapped |= facts->is_wrapped;
    }
    run->shape = shape_retain(subject->arguments.statement->shape);
    run->facts = facts;
    if (run->tags.length)
        run->tags.data = arena_text(&run->arena, run->tags);
}

static Plan *find_plan(Warden *warden, Shape *shape, const Facts *facts, PlanContext *context)
{
    Plan *plan = plan_for(shape, facts, context, &warden->lookup);
    if (!plan)
        warden->lookup_view = warden_plan_context(warden).view;
    return plan;
}

static PlanContext context_of(const Case *subject)
{
    const Warden *warden = subject->warden;
    PlanContext context = warden_plan_context(warden);
    context.accepts_old_answers = subject->request->has_looked_up || subject->request->accepts_old_answers;
    context.cannot_look_up = subject->request->is_blind;
    /* Other sessions may change the schema without end; what was true a moment ago has to do. */
    if (subject->request->has_looked_up && context.view.context == warden->lookup_view.context)
        context.view.generation = warden->lookup_view.generation;
    return context;
}

Plan *case_find_plan(const Case *subject, Shape *shape)
{
    PlanContext context = context_of(subject);
    return find_plan(subject->warden, shape, shape->facts, &context);
}

static Need plan_case(Case *subject)
{
    Warden *warden = subject->warden;
    Run *run = subject->run;
    bool is_blind = subject->request->is_blind;
    if (!warden->predicted.level.now.is_known && run->facts->kind != STATEMENT_LOCK_TABLE && !is_blind)
        return NEED_SETTINGS;
    PlanContext context = context_of(subject);
    Plan *plan = find_plan(warden, run->shape, run->facts, &context);
    size_t described = subject->request->described_fields;
    if (plan && described && plan->field_count && plan->field_count != described && !context.accepts_old_answers) {
        plan_distrust(plan, run->facts, &context);
        plan = find_plan(warden, run->shape, run->facts, &context);
    }
    if (!plan)
        return NEED_CATALOG;
    run->plan = plan_retain(plan);
    run->has_effects |= plan->has_effects;
    return NEED_NOTHING;
}

static void bind_offered_row(const Case *subject, Use *use)
{
    const Table *table = use->target->table;
    const Match *offered = &use->target->offered;
    use->offered = ARENA_NEW(&subject->run->arena, Value, table->column_count);
    for (size_t i = 0; i < offered->condition->width; i++) {
        Value value = operand_value(&subject->arguments, &offered->condition->operands[i]);
        if (match_pins(offered, i) && value.bytes.length <= SIGHTING_BYTES)
            use->offered[offered->columns[i] - table->columns] = value_keep(value, &subject->run->arena);
    }
}

/* Some ORMs set every column, the key too. The server sees that it has not changed, and takes the weaker lock. */
static void bind_key_changes(const Case *subject, Use *use)
{
    const Target *target = use->target;
    FOR_EACH (assignment, target->access->assignments, target->access->assignment_count) {
        for (size_t i = 0; i < target->lookup.count && !assignment_is_column_itself(assignment); i++) {
            const Column *column = target->lookup.columns[i];
            if (strcmp(column->name, assignment->column) != 0)
                continue;
            Value value =
                key_canonical(assignment_constant(assignment, &subject->arguments), column, &subject->run->arena);
            use->moves_rows |= use->rows.count != 1 || value.form < VALUE_TEXT ||
                               !text_equals(value.bytes, use->rows.items->parts[i].bytes);
        }
    }
    if (!use->moves_rows && target->lookup.is_primary && !target->access->deletes)
        use->row_lock = LOCK_NO_KEY_UPDATE;
}

static void bind_changes(const Case *subject, Use *use)
{
    const Target *target = use->target;
    use->written = ARENA_NEW(&subject->run->arena, NewValue, target->change_count);
    use->written_by_row = ARENA_NEW(&subject->run->arena, NewValue *, target->change_count);
    for (size_t i = 0; i < target->change_count; i++) {
        const Tracked *change = &target->changes[i];
        bool matters = change->is_in_question || change->is_guarded;
        use->written[i] = matters ? classify(target, change, &subject->arguments) : (NewValue){.kind = WRITE_ATOMIC};
        if (matters)
            use->written_by_row[i] = classify_rows(target, change, &subject->arguments, &use->rows);
    }
}

static void bind_use(const Case *subject, Use *use)
{
    Run *run = subject->run;
    const Target *target = use->target;
    bool is_plain_insert = target->access->inserts && !target->row_lock;
    use->row_lock = target->row_lock;
    bool is_relevant = is_plain_insert
                           ? target->policy.has_guard || target->seen_count || target->has_watched ||
                                 case_is_in_transaction(subject) || memory_has_rows(&subject->warden->memory)
                           : target->reason_to_lock || target->row_lock;
    if (!target->table || !is_relevant)
        return;
    use->rows = operands_rows(&subject->arguments, &target->lookup, target->matches, target->match_count);
    if (target->changes_key && !target->access->inserts)
        bind_key_changes(subject, use);
    bind_changes(subject, use);
    if (is_plain_insert && target->policy.has_guard && target->offered.condition->height == 1)
        bind_offered_row(subject, use);
    learn_prepare(run, use, &subject->arguments);
}

static void make_uses(Run *run)
{
    run->use_count = run->plan->target_count;
    run->uses = ARENA_NEW(&run->arena, Use, run->use_count);
    for (size_t i = 0; i < run->use_count; i++)
        run->uses[i].target = &run->plan->targets[i];
}

static Need apply_table_rules(Case *subject)
{
    Run *run = subject->run;
    FOR_EACH (use, run->uses, run->use_count)
        bind_use(subject, use);
    FOR_EACH (rule, TABLE_RULES, COUNT_OF(TABLE_RULES)) {
        Need need = (*rule)(subject);
        if (need != NEED_NOTHING || run->is_refused)
            return need;
    }
    return NEED_NOTHING;
}

/* The server refuses a cursor without HOLD outside a transaction, but not after a lookup has begun one. */
static bool needs_plan(const Warden *warden, const Facts *facts)
{
    if (facts->kind == STATEMENT_DECLARE && !facts->is_held && warden->predicted.status == TRANSACTION_NONE)
        return false;
    return plan_is_needed(facts);
}

static Need try_case(Case *subject)
{
    Warden *warden = subject->warden;
    Run *run = subject->run;
    StatementKind kind = run->facts->kind;
    bool is_planned = needs_plan(warden, run->facts);
    if (warden->is_unsure && (is_planned || kind == STATEMENT_COMMIT || kind == STATEMENT_DO) &&
        !subject->request->is_blind)
        return NEED_REPLIES;
    settings_resolve(subject);
    if (kind == STATEMENT_COMMIT)
        return judge_commit_after_error(subject);
    if (warden->predicted.status == TRANSACTION_FAILED && !warden->is_unsure)
        return NEED_NOTHING;
    if (kind == STATEMENT_SAVEPOINT && BUFFER_COUNT(&warden->savepoints, Savepoint) >= MOST_SAVEPOINTS &&
        !warden_awaits_boundary(warden))
        case_refuse(subject, (Verdict){.rule = RULE_LIMIT,
                                       .sqlstate = "54000",
                                       .word = word_plainly,
                                       .text = "a transaction may have at most 1000000 open savepoints"});
    run->has_effects = kind == STATEMENT_DO || kind == STATEMENT_CALL || run->facts->changes_schema;
    if (kind == STATEMENT_DO)
        return judge_block(subject);
    if (!is_planned)
        return kind == STATEMENT_QUERY && !subject->request->is_blind ? judge_lock_order(subject) : NEED_NOTHING;
    Need need = plan_case(subject);
    if (need != NEED_NOTHING)
        return need;
    make_uses(run);
    run->is_unread = kind == STATEMENT_UNREADABLE || subject->request->is_blind;
    return run->is_unread ? judge_unreadable(subject) : apply_table_rules(subject);
}

Need warden_judge(Warden *warden, const Request *request, Run **run)
{
    Case subject = {.warden = warden,
                    .run = run_new(warden),
                    .request = request,
                    .arguments = {request->statement, request->parameters, request->parameter_count,
                                  .scratch = &warden->host->operands},
                    .is_allowed = request->statement->is_allowed};
    subject.run->serial = subject.run->moment = warden->serial + 1;
    subject.arguments.arena = &subject.run->arena;
    open_case(&subject);
    Need need = try_case(&subject);
    if (need != NEED_NOTHING) {
        run_release(warden, subject.run);
        return need;
    }
    warden->serial++;
    subject.run->probe = warden->probe;
    warden->probe = NULL;
    *run = subject.run;
    return NEED_NOTHING;
}

bool warden_look_ahead(Warden *warden, const Statement *statement)
{
    const Facts *facts = facts_of(statement);
    const Transaction *transaction = &warden->predicted;
    if (warden->is_unsure || transaction->status == TRANSACTION_FAILED || !transaction->level.now.is_known)
        return false;
    /* Inside a transaction, a lookup would take the snapshot that these must come before. */
    bool precedes_snapshot = facts->kind == STATEMENT_BEGIN || facts->kind == STATEMENT_SET_TRANSACTION ||
                             facts->kind == STATEMENT_LOCK_TABLE;
    if (precedes_snapshot && transaction->status != TRANSACTION_NONE)
        return false;
    if (needs_plan(warden, facts)) {
        PlanContext context = warden_plan_context(warden);
        find_plan(warden, statement->shape, facts, &context);
    }
    return !settings_may_matter(facts) && !facts->changes_schema && !facts->makes_temporary &&
           facts->kind != STATEMENT_DISCARD_ALL && facts->kind != STATEMENT_ROLLBACK_TO;
}

void warden_drop_lookup(Warden *warden)
{
    if (warden->lookup)
        catalog_lookup_free(warden->lookup);
    warden->lookup = NULL;
    run_release(warden, warden->probe);
    warden->probe = NULL;
}

void warden_finish_lookup(Warden *warden)
{
    if (catalog_lookup_saw_temporary(warden->lookup) && !warden->has_temporary_tables) {
        warden->has_temporary_tables = true;
        warden->lookup_view.context = warden_plan_context(warden).view.context;
    }
    warden->lookup_view.now = warden->now;
    catalog_lookup_finish(warden->lookup, warden->host->catalog, &warden->lookup_view);
    warden_drop_lookup(warden);
}
