/* Holds what the server says of a result's fields against what the plan expects. They differ when the schema was
 * changed past lockgate. */
#include "policy/judge.h"

#include "base/hash.h"

void run_ignore_values(Run *run)
{
    run->field_count = 0;
    FOR_EACH (use, run->uses, run->use_count) {
        size_t count = use->fields ? use->target->table->column_count : 0;
        int *fields = ARENA_NEW(&run->arena, int, count);
        FOR_EACH (field, fields, count)
            *field = NO_FIELD;
        use->fields = count ? fields : NULL;
    }
}

void learn_distrust_fields(Warden *warden, Run *run)
{
    warden_distrust(warden, run);
    run_ignore_values(run);
}

typedef struct {
    Text name;
    uint32_t table, type;
    uint16_t format;
} Description;

static bool agrees(const Run *run, const Use *use, const Description *fields, size_t count)
{
    const Table *table = use->target->table;
    for (size_t i = 0; use->fields && i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        const Description *field =
            use->fields[i] != NO_FIELD && (size_t)use->fields[i] < count ? &fields[use->fields[i]] : NULL;
        if (field && column->type_class != TYPE_OPAQUE && field->type != column->type &&
            !plan_shows_as_text(run->plan, use->fields[i]))
            return false;
        if (field && run->plan->shows_one_table && run->use_count == 1 && field->table &&
            !text_is(field->name, column->name))
            return false;
    }
    return true;
}

/* `SELECT *` of a table that has just changed still shows its columns under their names. */
static void map_by_name(Run *run, const Description *fields, size_t count)
{
    Use *use = run->use_count == 1 && run->plan->shows_one_table ? run->uses : NULL;
    if (!use || !use->fields)
        return;
    use->added = ARENA_NEW(&run->arena, AddedColumn, count);
    for (size_t i = 0; i < count; i++) {
        const Column *column = table_column(use->target->table, fields[i].name.data);
        if (column && column->type == fields[i].type)
            ((int *)use->fields)[column - use->target->table->columns] = (int)i;
        else if (!column)
            use->added[use->added_count++] = (AddedColumn){hash_text(0, fields[i].name), i};
    }
}

void warden_describe(Warden *warden, Run *run, Text description)
{
    uint64_t hash = run->wants_rows ? hash_text(0, description) : 0;
    if (!run->wants_rows || (hash == run->plan->description && !run->has_finished))
        return;
    WireReader reader = wire_reader(description);
    size_t count = wire_read_u16(&reader);
    arena_clear(&warden->host->arena);
    Description *fields = ARENA_NEW(&warden->host->arena, Description, count);
    FOR_EACH (field, fields, count) {
        field->name = wire_read_string(&reader);
        field->table = wire_read_u32(&reader);
        wire_read_u16(&reader);
        field->type = wire_read_u32(&reader);
        wire_read_bytes(&reader, 6);
        field->format = wire_read_u16(&reader);
    }
    /* A binary cursor is the one way to get binary values without a Bind that asks for them. */
    if (count && fields->format && !run->formats.length)
        run->formats = (Text){"\0\1", 2};
    bool is_right = !run->field_count || run->field_count == count;
    FOR_EACH (use, run->uses, run->use_count)
        is_right = is_right && agrees(run, use, fields, count);
    if (is_right) {
        run->plan->description = run->field_count == run->plan->field_count ? hash : 0;
        return;
    }
    learn_distrust_fields(warden, run);
    map_by_name(run, fields, count);
}
