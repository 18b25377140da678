#include "checks/append_only_schema.h"

#include "config/rules_names.h"
#include "plan/target.h"
#include "track/engine_state.h"

static void word_destruction(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message,
                  "%s is append-only: it and its partitions cannot be dropped, nor its columns dropped or rewritten",
                  verdict->text_table);
    buffer_printf(&wording->hint, "Add a new column instead, or migrate as a role with mode: observe under clients.");
}

static void append_quoted(Buffer *sql, const char *name)
{
    buffer_append_char(sql, '"');
    for (; *name; name++) {
        if (*name == '"')
            buffer_append_char(sql, '"');
        buffer_append_char(sql, *name);
    }
    buffer_append_char(sql, '"');
}

static void append_table(Buffer *sql, const char *schema, const char *name)
{
    buffer_append_string(sql, sql->length ? ", " : "TRUNCATE ");
    if (schema) {
        append_quoted(sql, schema);
        buffer_append_char(sql, '.');
    }
    append_quoted(sql, name);
}

/* The rules ignore letter case and the catalog does not, so a name is tried as it is written and as SQL would fold it.
 */
static void append_tables_of_schema(Buffer *sql, const Rules *rules, const char *schema)
{
    const TableRule *rule = NULL;
    for (size_t place = 0; (rule = rules_table_at(rules, place)); place++) {
        if (!rule->append_only || (rule->schema && !rules_name_matches(rule->schema, schema)))
            continue;
        FoldedName lower;
        rules_lower_name(rule->name, &lower);
        append_table(sql, schema, rule->name);
        if (strcmp(lower.text, rule->name) != 0)
            append_table(sql, schema, lower.text);
    }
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
    if (!facts->destroyed_count || !engine->rules->has_append_only)
        return NEED_NOTHING;
    Buffer sql = {0};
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
        if (plan->targets[i].policy.append_only)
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
