#include "plan/target_results.h"

#include "plan/target.h"

static bool is_source(const Target *target, const Facts *facts, ColumnSource source)
{
    size_t index = (size_t)(target->access - facts->accesses);
    return target->table && index < MOST_SOURCES && (source.accesses >> index & 1U);
}

/* The place in `fields` for the column that the source names, in the first table that has one. */
static int *field_of(const Plan *plan, const Facts *facts, ColumnSource source)
{
    FOR_EACH (target, plan->targets, plan->target_count) {
        const Column *column = is_source(target, facts, source) ? table_column(target->table, source.column) : NULL;
        if (column)
            return &target->fields[column - target->table->columns];
    }
    return NULL;
}

static const Column *column_at(const Plan *plan, const int *field)
{
    FOR_EACH (target, plan->targets, plan->target_count) {
        for (size_t i = 0; target->table && i < target->table->column_count; i++) {
            if (&target->fields[i] == field)
                return &target->table->columns[i];
        }
    }
    return NULL;
}

/* For some types, such as boolean and char(n), the cast gives another text than the wire does. */
static void map_cast(Plan *plan, int *field, int index)
{
    const Column *column = field && *field == NO_FIELD && index < MOST_TEXT_FIELDS ? column_at(plan, field) : NULL;
    if (!column || column->type_class == TYPE_OPAQUE || column->type_class == TYPE_BOOLEAN)
        return;
    *field = index;
    plan->text_fields |= UINT64_C(1) << index;
}

/* Gives how many fields the output makes, or -1 if that is not known. */
static int map_output(Plan *plan, const Facts *facts, const Output *output, int first)
{
    if (output->kind == OUTPUT_COLUMN_TEXT)
        map_cast(plan, field_of(plan, facts, output->source), first);
    if (output->kind == OUTPUT_OTHER || output->kind == OUTPUT_COLUMN_TEXT)
        return 1;
    if (output->kind == OUTPUT_COLUMN) {
        int *field = field_of(plan, facts, output->source);
        if (field)
            *field = first;
        return 1;
    }
    if (output->kind == OUTPUT_ALL) {
        FOR_EACH (target, plan->targets, plan->target_count) {
            if (!is_source(target, facts, output->source))
                continue;
            for (size_t i = 0; i < target->table->column_count; i++)
                target->fields[i] = first + (int)i;
            return (int)target->table->column_count;
        }
    }
    return -1;
}

static void map_fields(Plan *plan, const Facts *facts)
{
    int count = 0;
    FOR_EACH (output, facts->outputs, facts->output_count) {
        int width = map_output(plan, facts, output, count);
        if (width < 0)
            return;
        count += width;
    }
    plan->field_count = (size_t)count;
    plan->shows_one_table = facts->output_count == 1 && facts->outputs->kind == OUTPUT_ALL;
}

/* A key column that is joined to a shown column of the same type is as good as shown. */
static void follow_link(const Plan *plan, const int *shown, int *hidden)
{
    if (!shown || !hidden || *shown == NO_FIELD || *hidden != NO_FIELD)
        return;
    const Column *from = column_at(plan, shown);
    const Column *to = column_at(plan, hidden);
    if (from && to && to->is_unique_key && from->type == to->type)
        *hidden = *shown;
}

static bool is_recognisable(const Target *target, const UniqueKey *unique)
{
    FOR_EACH (column, unique->columns, unique->count) {
        if (target->fields[*column - target->table->columns] == NO_FIELD && !target_key_has(&target->pinned, *column))
            return false;
    }
    return true;
}

static void find_recognisers(Target *target, Arena *arena)
{
    if (target->lookup.count)
        target->recognisers[target->recogniser_count++] = target->lookup;
    FOR_EACH (unique, target->table->keys, target_key_count(target)) {
        if (target->recogniser_count == MOST_KINDS || !is_recognisable(target, unique))
            continue;
        /* A key that has several spellings is kept both as the client wrote it and as the server does. */
        KeyColumns key = target_key(unique, arena);
        if (key.kind != target->lookup.kind || !key.is_exact)
            target->recognisers[target->recogniser_count++] = key;
    }
    FOR_EACH (seen, target->seen, target->seen_count) {
        bool is_shown = target->recogniser_count && target->fields[seen->column - target->table->columns] != NO_FIELD;
        target->hides_guarded |= seen->is_guarded && !is_shown;
    }
}

/* A read beside a write of the same table shows the rows as they were before it. */
static bool is_overtaken(const Plan *plan, const Target *reader)
{
    if (plan->writes && !target_writes(reader)) {
        FOR_EACH (target, plan->targets, plan->target_count) {
            if (target->id == reader->id && target_writes(target))
                return true;
        }
    }
    return false;
}

void target_map_results(Plan *plan, const Facts *facts)
{
    FOR_EACH (target, plan->targets, plan->target_count) {
        size_t count = target->table ? target->table->column_count : 0;
        target->fields = ARENA_NEW(&plan->arena, int, count);
        FOR_EACH (field, target->fields, count)
            *field = NO_FIELD;
    }
    map_fields(plan, facts);
    FOR_EACH (link, facts->links, facts->link_count) {
        int *left = field_of(plan, facts, link->left);
        int *right = field_of(plan, facts, link->right);
        follow_link(plan, left, right);
        follow_link(plan, right, left);
    }
    FOR_EACH (target, plan->targets, plan->target_count) {
        if (is_overtaken(plan, target) || target->access->deletes) {
            target->seen_count = 0;
            target->sees_guarded = target->sees_watched = false;
        }
        if (target->table && (target->seen_count || target->row_lock || target->access->inserts))
            find_recognisers(target, &plan->arena);
    }
}
