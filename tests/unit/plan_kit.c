#include "tests/unit/plan_kit.h"

#include "base/hash.h"
#include "catalog/cache.h"
#include "catalog/relation.h"
#include "plan/classify.h"
#include "tests/support/basics.h"

static void store_table(const PlanContext *context, const char *name, const char *const *names, size_t count)
{
    Column columns[8];
    for (size_t i = 0; i < count; i++)
        columns[i] = (Column){names[i],
                              names[i],
                              names[i],
                              hash_string(0, names[i]),
                              .type = OID_INT4,
                              .type_sql = "integer",
                              .type_name = "int4",
                              .equals = "=",
                              .type_class = TYPE_INTEGER,
                              .is_unique_key = i == 0,
                              .is_readable = true};
    TableLabel label = {"public", name};
    UniqueKey key = {"key", (const Column *[]){columns}, 1, label, .is_primary = true};
    Table table = {.sql_name = name,
                   .label = label,
                   .relatives = &label,
                   .relative_count = 1,
                   .columns = columns,
                   .column_count = count,
                   .keys = &key,
                   .key_count = 1,
                   .has_rows = true};
    catalog_store(context->catalog, &context->view, &(CatalogName){NAME_TABLE, {NULL, name}}, table_keep(&table),
                  VOLATILITY_NONE, false);
}

static void append_value(Buffer *out, NewValue value)
{
    static const char *const KINDS[] = {"unchanged", "atomic", "recount", "overwrite"};
    buffer_printf(out, "%s%s", KINDS[value.kind], value.may_lower ? "-" : "");
}

static void append_rows(Buffer *out, const Rows *rows, const NewValue *values)
{
    const char *separator = "";
    for (char id[] = "1"; id[0] <= '9'; id[0]++) {
        FOR_EACH (row, rows->items, rows->count) {
            if (!text_is(row->parts->bytes, id))
                continue;
            buffer_append_string(out, separator);
            append_value(out, values[row - rows->items]);
            separator = "/";
        }
    }
}

static void append_assignment(Buffer *out, const Target *target, const Assignment *assignment,
                              const Arguments *arguments)
{
    Rows rows = operands_rows(arguments, &target->lookup, target->matches, target->match_count);
    FOR_EACH (change, target->changes, target->change_count) {
        if (change->assignment != assignment)
            continue;
        const NewValue *values = classify_rows(target, change, arguments, &rows);
        if (values)
            append_rows(out, &rows, values);
        else
            append_value(out, classify(target, change, arguments));
        return;
    }
    append_value(out, (NewValue){.kind = WRITE_UNCHANGED});
}

void sql_describe_assignments(Buffer *out, const Statement *statement)
{
    static const char *const COLUMNS[] = {"id", "k", "n", "a", "b", "c", "d"};
    static const Value PARAMETERS[] = {
        {VALUE_TEXT, 0, {"5", 1}}, {.form = VALUE_NULL}, {VALUE_TEXT, 0, {"t", 1}}, {VALUE_TEXT, 0, {"f", 1}}};
    PlanContext context = {catalog_new(SIZE_MAX), .rules = rules_default(),    .watch = WATCH_ALL,
                           .schema = "public",    .accepts_old_answers = true, .cannot_look_up = true};
    store_table(&context, "t", COLUMNS, COUNT_OF(COLUMNS));
    store_table(&context, "u", (const char *[]){"q"}, 1);
    CatalogLookup *lookup = NULL;
    const Plan *plan = plan_for(statement->shape, statement->shape->facts, &context, &lookup);
    const Target *target = plan->targets;
    while (!target->access->assignment_count)
        assert_true(++target < plan->targets + plan->target_count);

    Arena arena = {0};
    OperandScratch scratch = {0};
    Arguments arguments = {statement, PARAMETERS, COUNT_OF(PARAMETERS), &arena, &scratch};
    FOR_EACH (assignment, target->access->assignments, target->access->assignment_count) {
        buffer_append_string(out, assignment == target->access->assignments ? "" : " ");
        append_assignment(out, target, assignment, &arguments);
    }
    operand_scratch_free(&scratch);
    arena_free(&arena);
    catalog_free(context.catalog);
}
