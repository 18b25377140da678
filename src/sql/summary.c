#include "sql/summary.h"

#include "sql/columns.h"
#include "sql/destruction.h"

static void *keep(Analysis *analysis, const void *items, size_t size)
{
    return items && size ? arena_copy(analysis->kept, items, size) : NULL;
}

/* Copies the structs that a list points at into one array. */
static void *keep_items(Analysis *analysis, const List *list, size_t item_size, size_t *count)
{
    *count = list->count;
    if (!list->count)
        return NULL;
    char *items = arena_alloc(analysis->kept, list->count * item_size);
    FOR_EACH_IN (const void, item, *list)
        memcpy(items + item_index * item_size, item, item_size);
    return items;
}

static ColumnSet keep_names(Analysis *analysis, const List *names, bool has_all)
{
    return (ColumnSet){keep(analysis, names->items, names->count * sizeof(char *)), names->count, has_all};
}

static void keep_condition(Analysis *analysis, Condition *condition)
{
    if (!analysis_spend(analysis, condition->width * condition->height))
        return;
    condition->columns = keep(analysis, condition->columns, condition->width * sizeof(char *));
    condition->operands = keep(analysis, condition->operands, condition->width * condition->height * sizeof(Operand));
}

/* What the levels that read a table's rows, from its own outwards, do to them. */
static void apply_levels(Analysis *analysis, Access *access, const ScopeRelation *relation)
{
    bool is_lockable = true, is_plain = true, is_written = false;
    for (; relation && analysis_spend(analysis, 1); relation = relation->level->used_as) {
        const Level *level = relation->level;
        access->is_outer_nullable |= relation->is_nullable;
        access->is_summarised |= level->is_summary;
        if (is_written)
            continue;
        is_lockable &= !relation->is_cte;
        if (is_lockable && relation->lock > access->lock)
            access->lock = relation->lock;
        access->never_waits |= is_lockable && relation->never_waits;
        access->is_limited |= level->is_limited;
        access->has_other_conditions |= level->has_residual || (level->is_shared && !level->is_write);
        access->has_other_conditions |= level->narrowed && level->narrowed != relation;
        /* The filter tells only what the table's own level tests. */
        bool narrows = level->has_residual || level->has_where || level->relations.count > 1;
        if ((narrows && !relation->target) || (level->is_shared && !level->is_write))
            access->filter = NULL;
        is_written = level->is_write;
        access->is_top_level =
            level == analysis->root && is_plain && !is_written && (relation->target || relation->inner);
        is_plain &= !level->is_grouped;
    }
}

static Access keep_access(Analysis *analysis, const WriteTarget *target)
{
    Access access = target->access;
    apply_levels(analysis, &access, target->relation);

    access.is_main &= !analysis->facts->is_wrapped && analysis->facts->kind != STATEMENT_DECLARE;
    access.conditions = keep_items(analysis, &target->conditions, sizeof(Condition), &access.condition_count);
    FOR_EACH (condition, access.conditions, access.condition_count)
        keep_condition(analysis, condition);
    keep_condition(analysis, &access.offered);
    access.assignments = keep_items(analysis, &target->assignments, sizeof(Assignment), &access.assignment_count);
    List compared = {0};
    FOR_EACH_IN (const Hold, hold, target->holds)
        if (hold->holding == HELD_EQUAL)
            analysis_add_name(analysis, &compared, hold->column);
    access.compared = keep_names(analysis, &compared, false);
    access.conflict_columns = keep_names(analysis, &target->conflict_columns, false);
    ColumnSet *sets[USE_COUNT] = {&access.returned, &access.tested, &access.moved};
    for (ColumnUse use = 0; use < USE_COUNT; use++)
        *sets[use] = keep_names(analysis, &target->uses[use], target->uses_all[use]);
    return access;
}

/* Adds the table columns that a value is exactly. Rows from two readings of one CTE would be taken for one row. */
static void trace(Analysis *analysis, const ColumnReference *value, ColumnSource *source)
{
    const ScopeRelation *relation = value->relation;
    if (relation && relation->inner && (relation->inner->is_grouped || relation->inner->is_shared))
        return;
    if (relation && relation->target && !value->sources.count) {
        const char *name = analysis_keep_name(analysis, value->name);
        if (relation->target->index < MOST_SOURCES && (!source->accesses || source->column == name))
            *source = (ColumnSource){source->accesses | 1ULL << relation->target->index, name};
    } else if (value->is_exact && analysis_spend(analysis, value->sources.count)) {
        FOR_EACH_IN (const ColumnReference, part, value->sources)
            trace(analysis, part, source);
    }
}

static Output read_output(Analysis *analysis, const Level *level, const ColumnReference *value)
{
    Output output = {0};
    if (value->is_unordered || value->may_be_many)
        return (Output){.kind = OUTPUT_UNKNOWN_MANY};
    if (!level->is_grouped || level->has_plain_groups)
        trace(analysis, value->is_text_of_source ? value->sources.items[0] : value, &output.source);
    if (value->is_text_of_source)
        output.kind = output.source.accesses ? OUTPUT_COLUMN_TEXT : OUTPUT_OTHER;
    else if (output.source.accesses)
        output.kind = value->is_star ? OUTPUT_ALL : OUTPUT_COLUMN;
    else
        output.kind = value->is_star ? OUTPUT_UNKNOWN_MANY : OUTPUT_OTHER;
    return output;
}

static void keep_outputs(Analysis *analysis, const Level *result)
{
    Output *outputs = ARENA_NEW(&analysis->arena, Output, result->outputs.count);
    size_t count = 0;
    bool shows_columns = false;
    FOR_EACH_IN (ColumnReference, value, result->outputs) {
        column_mark(analysis, value, USE_RETURNED);
        Output output = read_output(analysis, result, value);
        shows_columns |= output.source.accesses || (value->is_unordered && analysis->targets.count);
        if (output.kind != OUTPUT_UNKNOWN_MANY || !count || outputs[count - 1].kind != OUTPUT_UNKNOWN_MANY)
            outputs[count++] = output;
    }
    analysis->facts->output_count = shows_columns ? count : 0;
    analysis->facts->outputs = keep(analysis, outputs, analysis->facts->output_count * sizeof *outputs);
}

/* RETURNING shows values that a write's tests did not see, so those give no links. */
static void keep_links(Analysis *analysis)
{
    List links = {0};
    FOR_EACH_IN (const Level, level, analysis->levels) {
        FOR_EACH_IN (const Equality, equality, level->equalities) {
            ColumnLink link = {0};
            trace(analysis, equality->left_value, &link.left);
            trace(analysis, equality->right_value, &link.right);
            if (link.left.accesses && link.right.accesses && !equality->has_cast && !level->is_write)
                list_add(analysis, &links, arena_copy(&analysis->arena, &link, sizeof link));
        }
    }
    analysis->facts->links = keep_items(analysis, &links, sizeof(ColumnLink), &analysis->facts->link_count);
}

void summary_write(Analysis *analysis)
{
    destruction_read(analysis);
    Facts *facts = analysis->facts;
    if (analysis->root && !facts->is_wrapped)
        keep_outputs(analysis, analysis->root);
    if (facts->output_count)
        keep_links(analysis);
    facts->is_repeatable = analysis->root && !analysis->unrepeatables && !analysis->function_calls;
    facts->access_count = analysis->targets.count;
    facts->accesses = facts->access_count ? ARENA_NEW(analysis->kept, Access, facts->access_count) : NULL;
    FOR_EACH_IN (const WriteTarget, target, analysis->targets)
        facts->accesses[target_index] = keep_access(analysis, target);
    facts->settings = keep_items(analysis, &analysis->settings, sizeof(SettingChange), &facts->setting_count);
    facts->advisory_locks =
        keep_items(analysis, &analysis->advisory_locks, sizeof(AdvisoryLock), &facts->advisory_lock_count);
    ColumnSet functions = keep_names(analysis, &analysis->functions, false);
    facts->functions = functions.names;
    facts->function_count = functions.count;
}
