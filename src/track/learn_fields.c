#include "track/learn_fields.h"

#include "base/hash.h"
#include "track/engine_state.h"
#include "wire/message.h"

void execution_ignore_values(Execution *execution)
{
    execution->result.field_count = 0;
    FOR_EACH (use, execution->uses, execution->use_count) {
        size_t count = use->fields ? use->target->table->column_count : 0;
        int *fields = ARENA_NEW(&execution->arena, int, count);
        FOR_EACH (field, fields, count)
            *field = NO_FIELD;
        use->fields = count ? fields : NULL;
    }
}

void learn_distrust_fields(Engine *engine, Execution *execution)
{
    engine_distrust(engine, execution);
    execution_ignore_values(execution);
}

typedef struct {
    Text name;
    uint32_t table, type;
    uint16_t number, format;
} Description;

static bool agrees(const Execution *execution, const TableUse *use, const Description *fields, size_t count)
{
    const Table *table = use->target->table;
    for (size_t i = 0; use->fields && i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        const Description *field =
            use->fields[i] != NO_FIELD && (size_t)use->fields[i] < count ? &fields[use->fields[i]] : NULL;
        if (field && column->type_class != TYPE_OPAQUE && field->type != column->type &&
            !plan_shows_as_text(execution->plan, use->fields[i]))
            return false;
        if (field && execution->plan->shows_one_table && execution->use_count == 1 && field->table &&
            !text_is(field->name, column->name))
            return false;
    }
    return true;
}

/* After ALTER TYPE, the server still says which column a field comes from. A key in binary would be misread. */
static bool shows_column(const Description *field, const Table *table, const Column *column)
{
    return field->table == table->oid && field->number == (uint16_t)column->number &&
           (field->type == column->type || !field->format || !column->is_unique_key);
}

static void map_by_origin(TableUse *use, const Description *fields, size_t count)
{
    const Target *target = use->target;
    for (size_t i = 0; use->fields && i < target->table->column_count; i++) {
        int field = target->fields[i];
        if (field != NO_FIELD && (size_t)field < count &&
            shows_column(&fields[field], target->table, &target->table->columns[i]))
            ((int *)use->fields)[i] = field;
    }
}

/* `SELECT *` of a table that has just changed still shows its columns under their names. */
static void map_by_name(Execution *execution, const Description *fields, size_t count)
{
    TableUse *use = execution->use_count == 1 && execution->plan->shows_one_table ? execution->uses : NULL;
    if (!use || !use->fields)
        return;
    use->added = ARENA_NEW(&execution->arena, AddedColumn, count);
    for (size_t i = 0; i < count; i++) {
        const Column *column = table_column(use->target->table, fields[i].name.data);
        if (column && column->type == fields[i].type)
            ((int *)use->fields)[column - use->target->table->columns] = (int)i;
        else if (!column)
            use->added[use->added_count++] = (AddedColumn){hash_text(0, fields[i].name), i};
    }
}

void engine_describe(Engine *engine, Execution *execution, Text description)
{
    uint64_t hash = execution->result.wants_rows ? hash_text(0, description) : 0;
    if (!execution->result.wants_rows || (hash == execution->plan->description && !execution->has_finished))
        return;
    WireReader reader = wire_reader(description);
    size_t count = wire_read_u16(&reader);
    arena_clear(&engine->host->arena);
    Description *fields = ARENA_NEW(&engine->host->arena, Description, count);
    FOR_EACH (field, fields, count) {
        field->name = wire_read_string(&reader);
        field->table = wire_read_u32(&reader);
        field->number = wire_read_u16(&reader);
        field->type = wire_read_u32(&reader);
        wire_read_bytes(&reader, 6);
        field->format = wire_read_u16(&reader);
    }
    /* A binary cursor is the one way to get binary values without a Bind that asks for them. */
    if (count && fields->format && !execution->result.formats.length)
        execution->result.formats = (Text){"\0\1", 2};
    bool is_right = !execution->result.field_count || execution->result.field_count == count;
    FOR_EACH (use, execution->uses, execution->use_count)
        is_right = is_right && agrees(execution, use, fields, count);
    if (is_right) {
        execution->plan->description = execution->result.field_count == execution->plan->field_count ? hash : 0;
        return;
    }
    learn_distrust_fields(engine, execution);
    map_by_name(execution, fields, count);
    if (execution->plan->field_count != count)
        return;
    FOR_EACH (use, execution->uses, execution->use_count)
        map_by_origin(use, fields, count);
}
