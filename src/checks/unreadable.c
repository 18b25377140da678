#include "checks/unreadable.h"

#include "checks/append_only_schema.h"
#include "plan/target.h"
#include "sql/block_summary.h"
#include "track/engine_state.h"

static void word_unreadable(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "this statement may change rows of %s, and lockgate cannot read it",
                  verdict->text_table);
    buffer_printf(&wording->detail, "%s", verdict->text);
    buffer_printf(&wording->hint, "Send the write as a plain statement of its own.");
}

static void word_unchecked(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message, "lockgate cannot read this statement, so it checks no value of %s that it touches",
                  verdict->text_table);
}

static const char *reason(const Case *subject)
{
    if (subject->request->lacks_catalog)
        return "The server refuses lockgate's catalog lookups for this role. The lookup_failed record has the cause.";
    if (subject->execution->facts->kind == STATEMENT_DO)
        return "The body of a DO block runs inside the server, where lockgate sees none of its values.";
    if (subject->execution->facts->kind != STATEMENT_UNREADABLE)
        return "It shares one query string with a COPY, or with a statement that lockgate cannot parse.";
    return "It has a syntax error, is too large or deep, or needs a newer grammar than lockgate --version names.";
}

static Verdict verdict_on(const Case *subject, TableLabel table, Action action)
{
    Arena *arena = &subject->execution->arena;
    TableLabel place = {arena_string(arena, table.schema), arena_string(arena, table.name)};
    return (Verdict){.rule = RULE_UNREADABLE,
                     .action = action,
                     .word = word_unreadable,
                     .text = reason(subject),
                     .place = arena_copy(arena, &place, sizeof place),
                     .text_table = target_label(place, arena)};
}

static void refuse(Case *subject, TableLabel table, bool is_append_only)
{
    Verdict verdict = verdict_on(subject, table, ACTION_ALLOWED);
    verdict.may_be_allowed = !is_append_only;
    if (subject->is_allowed && verdict.may_be_allowed) {
        case_note(subject, verdict);
        return;
    }
    case_refuse(subject, verdict);
}

/* Where the assignments are not known, every word of the statement may be a column that it sets. */
static bool may_overwrite_guarded(const Case *subject, const Target *target, const Facts *facts)
{
    if (!target->policy.has_guard || !target->access->updates)
        return false;
    if (!target->table)
        return true;
    if (facts->kind == STATEMENT_UNREADABLE)
        return target->reads_guarded;
    FOR_EACH (change, target->changes, target->change_count) {
        bool skips_version = target->policy.version && !target->version_change;
        if (change->is_guarded && change->assignment && !case_is_adding(subject, change->column) &&
            (skips_version || write_can_be_stale(classify(target, change, NULL).kind)))
            return true;
    }
    return false;
}

static void judge_targets(Case *subject, const Plan *plan, const Facts *facts)
{
    FOR_EACH (target, plan->targets, plan->target_count) {
        bool changes_rows = target->access->updates || target->access->deletes;
        if (target->policy.append_only && changes_rows) {
            refuse(subject, *target->policy.append_only, true);
        } else if (may_overwrite_guarded(subject, target, facts)) {
            refuse(subject, target->name, false);
        } else if (target->reason_to_lock || target->change_count || (changes_rows && !target->table)) {
            Verdict note = verdict_on(subject, target->name, ACTION_OBSERVED);
            note.word = word_unchecked;
            case_note(subject, note);
        }
    }
}

/* The rule for a table of this name if it protects more than `found`, which may be NULL. */
static const TableRule *stricter_rule(const Rules *rules, const char *name, const TableRule *found)
{
    for (const TableRule *rule = NULL; (rule = rules_next_for_table(rules, NULL, name, rule));) {
        if (!found ? rule->append_only || rule->guard_count : rule->append_only && !found->append_only)
            found = rule;
    }
    return found;
}

/* SQL that a block builds from pieces may change any table that is among the block's words. */
static void judge_words(Case *subject, const BlockSummary *block)
{
    const Rules *rules = subject->engine->rules;
    const TableRule *found = NULL;
    for (size_t at = 0; at < block->words.length; at += strlen(block->words.data + at) + 1)
        found = stricter_rule(rules, block->words.data + at, found);
    for (size_t i = 0; block->has_more_words && rules_table_at(rules, i); i++)
        found = stricter_rule(rules, rules_table_at(rules, i)->name, found);
    for (size_t i = 0; block->may_change_any_table && rules_table_at(rules, i); i++)
        found = rules_table_at(rules, i)->append_only ? rules_table_at(rules, i) : found;
    if (found)
        refuse(subject, (TableLabel){found->schema ? found->schema : subject->engine->client.schema, found->name},
               found->append_only);
}

/* All of its names go into one lookup. */
static Need judge_statements_of(Case *subject, const BlockSummary *block)
{
    Need need = NEED_NOTHING;
    FOR_EACH (shape, BUFFER_ITEMS(&block->writes, Shape *), BUFFER_COUNT(&block->writes, Shape *)) {
        if ((*shape)->facts->destroyed_count) {
            need = append_only_judge_schema_change(subject, (*shape)->facts) == NEED_NOTHING ? need : NEED_CATALOG;
            continue;
        }
        const Plan *plan = case_find_plan(subject, *shape);
        if (plan)
            judge_targets(subject, plan, (*shape)->facts);
        else
            need = NEED_CATALOG;
    }
    judge_words(subject, block);
    return need;
}

static Need judge_block(Case *subject)
{
    const Engine *engine = subject->engine;
    if (!rules_table_at(engine->rules, 0))
        return NEED_NOTHING;
    if (!engine->pipeline.predicted.level.now.is_known && !subject->request->is_blind)
        return NEED_SETTINGS;
    return judge_statements_of(subject, subject->arguments.statement->block);
}

static Need judge_unreadable(Case *subject)
{
    if (subject->kind == CASE_OF_BLOCK)
        return judge_block(subject);
    judge_targets(subject, subject->execution->plan, subject->execution->facts);
    return NEED_NOTHING;
}

const Check unreadable_check = {.cases = CASE_UNREAD | CASE_OF_BLOCK, .judge = judge_unreadable};
