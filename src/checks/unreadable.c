#include "checks/unreadable.h"

#include "plan/target.h"
#include "sql/block.h"
#include "sql/neutral.h"
#include "track/engine_state.h"

#include <sys/param.h>

enum { DEEPEST_BLOCK = 4 };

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

/* SQL that a block builds from pieces is judged by the block's words: one that changes rows, and a protected table. */
typedef struct {
    const Rules *rules;
    const TableRule *table;
    bool changes_rows;
} WordSearch;

static bool visit_word(Text word, void *context)
{
    WordSearch *search = context;
    search->changes_rows |= neutral_word_is_among(word, "update delete merge truncate ");
    char name[LONGEST_NAME + 1] = "";
    memcpy(name, word.data, MIN(word.length, LONGEST_NAME));
    for (const TableRule *rule = NULL; (rule = rules_next_for_table(search->rules, NULL, name, rule));) {
        if (rule->append_only || (rule->guard_count && !search->table))
            search->table = rule;
    }
    return search->changes_rows && search->table && search->table->append_only;
}

static void judge_words(Case *subject, const Statement *block)
{
    WordSearch search = {.rules = subject->engine->rules};
    statement_find_word(block, true, visit_word, &search);
    const TableRule *rule = search.table;
    if (search.changes_rows && rule)
        refuse(subject, (TableLabel){rule->schema ? rule->schema : subject->engine->client.schema, rule->name},
               rule->append_only);
}

static bool writes(const Facts *facts)
{
    FOR_EACH (access, facts->accesses, facts->access_count)
        if (access->updates || access->deletes)
            return true;
    return false;
}

/* All of its names go into one lookup. */
static Need judge_statements_of(Case *subject, const Statement *block, int depth)
{
    Buffer sql = {0};
    Script script = {0};
    Need need = NEED_NOTHING;
    bool is_whole = depth < DEEPEST_BLOCK && block_append_statements(&sql, block);
    is_whole &=
        !sql.failed && (!sql.length || script_read_slowly(&script, buffer_text(&sql), block->dialect) == SCRIPT_READ);
    FOR_EACH (statement, script.statements, script.count) {
        const Facts *facts = statement->shape->facts;
        const Plan *plan = writes(facts) ? case_find_plan(subject, statement->shape) : NULL;
        if (plan)
            judge_targets(subject, plan, facts);
        else if (writes(facts) || (facts->kind == STATEMENT_DO && judge_statements_of(subject, statement, depth + 1)))
            need = NEED_CATALOG;
    }
    if (!is_whole)
        judge_words(subject, block);
    script_free(&script);
    buffer_free(&sql);
    return need;
}

static Need judge_block(Case *subject)
{
    const Engine *engine = subject->engine;
    if (!rules_table_at(engine->rules, 0))
        return NEED_NOTHING;
    if (!engine->pipeline.predicted.level.now.is_known && !subject->request->is_blind)
        return NEED_SETTINGS;
    return judge_statements_of(subject, subject->arguments.statement, 0);
}

static Need judge_unreadable(Case *subject)
{
    if (subject->kind == CASE_OF_BLOCK)
        return judge_block(subject);
    judge_targets(subject, subject->execution->plan, subject->execution->facts);
    return NEED_NOTHING;
}

const Check unreadable_check = {.cases = CASE_UNREAD | CASE_OF_BLOCK, .judge = judge_unreadable};
