#include "checks/append_only_schema.h"

#include "config/rules_names.h"
#include "plan/target.h"
#include "sql/script.h"
#include "track/engine_state.h"
#include "track/findings.h"

static void word_destruction(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message,
                  "%s is append-only: it and its partitions cannot be dropped, nor its columns dropped or rewritten",
                  verdict->text_table);
    buffer_printf(&wording->hint, "Add a new column instead, or migrate as a role with mode: observe under clients.");
}

static void append_table(Buffer *sql, const char *schema, const char *name)
{
    buffer_append_string(sql, sql->length ? ", " : "TRUNCATE ");
    if (schema) {
        sql_append_identifier(sql, schema);
        buffer_append_char(sql, '.');
    }
    sql_append_identifier(sql, name);
}

/* The rules ignore letter case and the catalog does not, so a name is tried as it is written and as SQL would fold it.
 */
static void append_spellings(Buffer *sql, const char *schema, const char *name)
{
    FoldedName lower;
    rules_lower_name(name, &lower);
    append_table(sql, schema, name);
    if (strcmp(lower.text, name) != 0)
        append_table(sql, schema, lower.text);
}

/* A table that is elsewhere may have a partition or a parent in this schema. */
static void append_tables_of_schema(Buffer *sql, const Rules *rules, const char *schema)
{
    const TableRule *rule = NULL;
    for (size_t place = 0; (rule = rules_table_at(rules, place)); place++) {
        if (!rule->append_only)
            continue;
        if (!rule->schema || rules_name_matches(rule->schema, schema))
            append_spellings(sql, schema, rule->name);
        append_spellings(sql, rule->schema, rule->name);
    }
}

static bool is_destroyed(const Target *target, const Facts *facts)
{
    const char *written = target->access->table.schema;
    FOR_EACH (destroyed, facts->destroyed, facts->destroyed_count) {
        if (destroyed->name || (written && !strcmp(written, destroyed->schema)))
            return true;
        for (size_t i = 0; target->table && i < target->table->relative_count; i++) {
            if (!strcmp(target->table->relatives[i].schema, destroyed->schema))
                return true;
        }
    }
    return false;
}

static bool is_append_only(const Rules *rules, const char *schema, const char *name)
{
    const TableRule *rule = NULL;
    while ((rule = rules_next_for_table(rules, schema, name, rule)) && !rule->append_only)
        continue;
    return rule != NULL;
}

/* Another table may have taken the name by the time of the commit, and then no rule is found unmatched. */
static void note_rename(Case *subject, const Target *target, TableName to)
{
    const Rules *rules = subject->engine->rules;
    if (!target->table)
        return;
    TableLabel from = target->table->relatives[0];
    if (is_append_only(rules, from.schema, from.name) &&
        !is_append_only(rules, to.schema ? to.schema : from.schema, to.name ? to.name : from.name))
        case_note(subject, (Verdict){.rule = RULE_UNMATCHED_RULE,
                                     .action = ACTION_OBSERVED,
                                     .word = word_plainly,
                                     .text = "under its new name, this table is not append-only",
                                     .text_table = target_label(from, &subject->execution->arena)});
}

static void refuse(Case *subject, const TableLabel *table)
{
    Arena *arena = &subject->execution->arena;
    TableLabel place = {arena_string(arena, table->schema), arena_string(arena, table->name)};
    case_refuse(subject, (Verdict){.rule = RULE_APPEND_ONLY,
                                   .word = word_destruction,
                                   .place = arena_copy(arena, &place, sizeof place),
                                   .text_table = target_label(place, arena)});
}

/* It is planned as a TRUNCATE of the same tables, which finds them by the search path and through their partitions. */
Need append_only_judge_schema_change(Case *subject, const Facts *facts)
{
    const Engine *engine = subject->engine;
    if (!engine->rules->has_append_only)
        return NEED_NOTHING;
    Buffer sql = {0};
    if (facts->renamed.name)
        append_table(&sql, facts->renamed.schema, facts->renamed.name);
    FOR_EACH (table, facts->destroyed, facts->destroyed_count) {
        if (table->name)
            append_table(&sql, table->schema, table->name);
        else
            append_tables_of_schema(&sql, engine->rules, table->schema);
    }
    Script script = {0};
    bool is_read = sql.length && script_read_slowly(&script, buffer_text(&sql), engine->client.dialect) == SCRIPT_READ;
    const Plan *plan = is_read ? case_find_plan(subject, script.statements->shape) : NULL;
    for (size_t i = 0; plan && i < plan->target_count; i++) {
        if (facts->renamed.name)
            note_rename(subject, &plan->targets[i], facts->renamed_to);
        else if (plan->targets[i].policy.append_only && is_destroyed(&plan->targets[i], facts))
            refuse(subject, plan->targets[i].policy.append_only);
    }
    script_free(&script);
    buffer_free(&sql);
    return is_read && !plan ? NEED_CATALOG : NEED_NOTHING;
}

static Need judge_schema_change(Case *subject)
{
    const Engine *engine = subject->engine;
    if (!engine->rules->has_append_only)
        return NEED_NOTHING;
    if (engine->pipeline.is_unsure && !subject->request->is_blind)
        return NEED_REPLIES;
    if (!engine->pipeline.predicted.level.now.is_known && !subject->request->is_blind)
        return NEED_SETTINGS;
    return append_only_judge_schema_change(subject, subject->execution->facts);
}

const Check append_only_schema_check = {.cases = CASE_OF_DESTRUCTION, .judge = judge_schema_change};
