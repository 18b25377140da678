#include "inject/prelude.h"

#include "plan/target.h"
#include "track/engine_state.h"

enum { MOST_PARAMETERS = 65535, LONGEST_PRELUDE = 4 << 20 };

PreludeWriter prelude_begin(const Case *subject, const Target *target)
{
    EngineHost *host = subject->engine->host;
    buffer_clear(&host->sql);
    buffer_clear(&host->parameters);
    buffer_clear(&host->places);
    return (PreludeWriter){.subject = subject,
                           .target = target,
                           .sql = &host->sql,
                           .parameters = &host->parameters,
                           .places = &host->places};
}

static bool takes_row_locks(const Prelude *prelude)
{
    return prelude->kind == PRELUDE_LOCK || prelude->kind == PRELUDE_SORT || prelude->kind == PRELUDE_NEW_KEYS;
}

/* Locks go in the order of their tables, and before all that compares. */
static bool goes_before(const Prelude *prelude, const Prelude *other)
{
    if (!takes_row_locks(prelude) || !takes_row_locks(other))
        return prelude->kind < other->kind;
    return prelude->use->target->policy.rank < other->use->target->policy.rank;
}

Prelude *prelude_keep(PreludeWriter *writer, PreludeKind kind, TableUse *use)
{
    size_t parameter_count = BUFFER_COUNT(writer->parameters, Value);
    if (writer->has_failed || writer->sql->failed || writer->parameters->failed || writer->places->failed ||
        writer->sql->length > LONGEST_PRELUDE || parameter_count > MOST_PARAMETERS)
        return NULL;
    Execution *execution = writer->subject->execution;
    Prelude *prelude = ARENA_NEW(&execution->arena, Prelude, 1);
    prelude->kind = kind;
    prelude->use = use;
    prelude->sql = (Text){arena_text(&execution->arena, buffer_text(writer->sql)), writer->sql->length};
    prelude->parameters = arena_copy(&execution->arena, writer->parameters->data, writer->parameters->length);
    prelude->parameter_count = parameter_count;
    prelude->places = arena_copy(&execution->arena, writer->places->data, writer->places->length);

    prelude->copies_filter = writer->copies_text;
    return prelude;
}

Prelude *prelude_finish(PreludeWriter *writer, PreludeKind kind, TableUse *use)
{
    Prelude *prelude = prelude_keep(writer, kind, use);
    if (!prelude)
        return NULL;
    Prelude **link = &writer->subject->execution->decision.preludes;
    while (*link && !goes_before(prelude, *link))
        link = &(*link)->next;
    prelude->next = *link;
    *link = prelude;
    return prelude;
}

void prelude_put(PreludeWriter *writer, const char *sql)
{
    buffer_append_string(writer->sql, sql);
}

static void put_table_name(PreludeWriter *writer)
{
    const Access *access = writer->target->access;
    sql_append_identifier(writer->sql, access->alias ? access->alias : access->table.name);
}

void prelude_put_column(PreludeWriter *writer, const Column *column, bool is_qualified)
{
    if (is_qualified) {
        put_table_name(writer);
        prelude_put(writer, ".");
    }
    sql_append_identifier(writer->sql, column->name);
}

void prelude_put_columns(PreludeWriter *writer, const KeyColumns *key, bool is_qualified)
{
    for (size_t i = 0; i < key->count; i++) {
        prelude_put(writer, i ? ", " : "");
        prelude_put_column(writer, key->columns[i], is_qualified);
    }
}

/* Dollar quotes read the same in every encoding and under any standard_conforming_strings. 0 if none will do. */
static char quoting_tag(Text text)
{
    if (text.length && memchr(text.data, '\0', text.length))
        return '\0';
    for (char tag[] = "$a"; tag[1] <= 'z'; tag[1]++) {
        if (!text_find_word(text, (Text){tag, 2}))
            return tag[1];
    }
    return '\0';
}

static void append_literal(Buffer *out, const Value *value)
{
    const char quote[] = {'$', quoting_tag(value->bytes), '$'};
    size_t quote_length = value->type == OID_INT8 || value->type == OID_NUMERIC ? 0 : sizeof quote;
    buffer_append(out, quote, quote_length);
    buffer_append_text(out, value->bytes);
    buffer_append(out, quote, quote_length);
}

void prelude_append_spliced(Buffer *out, const Prelude *prelude)
{
    size_t copied = 0;
    for (size_t i = 0; i < prelude->parameter_count; i++) {
        size_t place = prelude->places[i];
        buffer_append_text(out, text_slice(prelude->sql, copied, place));
        append_literal(out, &prelude->parameters[i]);
        copied = place + 1 + strspn(prelude->sql.data + place + 1, "0123456789");
    }
    buffer_append_text(out, text_from(prelude->sql, copied));
}

void prelude_append_prepare(Buffer *out, const Prelude *prelude, const char *name)
{
    buffer_printf(out, "PREPARE \"%s\"", name);
    for (size_t i = 0; i < prelude->parameter_count; i++) {
        uint32_t type = prelude->parameters[i].type;
        buffer_append_string(out, i ? ", " : "(");
        buffer_append_string(out, type == OID_INT8 ? "bigint" : type == OID_NUMERIC ? "numeric" : "pg_catalog.unknown");
    }
    buffer_append_string(out, prelude->parameter_count ? ") AS " : " AS ");
    buffer_append_text(out, prelude->sql);
}

void prelude_append_execute(Buffer *out, const Prelude *prelude, const char *name)
{
    buffer_append_string(out, "EXECUTE ");
    sql_append_identifier(out, name);
    for (size_t i = 0; i < prelude->parameter_count; i++) {
        buffer_append_string(out, i ? ", " : "(");
        append_literal(out, &prelude->parameters[i]);
    }
    buffer_append_string(out, prelude->parameter_count ? ")" : "");
}

static void put_parameter(PreludeWriter *writer, Value value)
{
    BUFFER_PUSH(writer->parameters, value);
    BUFFER_PUSH(writer->places, writer->sql->length);
    size_t number = BUFFER_COUNT(writer->parameters, Value);
    if (number < 10)
        buffer_append(writer->sql, (char[]){'$', (char)('0' + number)}, 2);
    else
        buffer_printf(writer->sql, "$%zu", number);
}

void prelude_put_value(PreludeWriter *writer, Value value, uint32_t type)
{
    value.type = type;
    if (writer->subject->request->is_spliced)
        writer->has_failed |= value.form != VALUE_TEXT || !quoting_tag(value.bytes);
    put_parameter(writer, value);
}

/* Wide enough for any canonical value, so that a key which matches no row raises no error either. */
static uint32_t comparison_type(const Column *column)
{
    if (column->type_class == TYPE_INTEGER)
        return OID_INT8;
    return column->type_class == TYPE_DECIMAL ? OID_NUMERIC : 0;
}

void prelude_put_value_of(PreludeWriter *writer, const Column *column, Value value)
{
    prelude_put_value(writer, value, value.form == VALUE_BINARY ? value.type : comparison_type(column));
}

/* An extension's `=` may be off the search path, and a domain over an enum has none. */
void prelude_put_left_of_equality(PreludeWriter *writer, const Column *column, bool is_qualified)
{
    bool needs_cast = column->is_domain && column->type_class == TYPE_ENUM;
    prelude_put_column(writer, column, is_qualified);
    buffer_printf(writer->sql, "%s%s %s ", needs_cast ? "::" : "", needs_cast ? column->type_sql : "", column->equals);
}

static void put_equality(PreludeWriter *writer, const Column *column, Value value, bool is_qualified)
{
    if (value.form == VALUE_NULL) {
        prelude_put_column(writer, column, is_qualified);
        prelude_put(writer, " IS NULL");
        return;
    }
    prelude_put_left_of_equality(writer, column, is_qualified);
    prelude_put_value_of(writer, column, value);
}

static bool takes_a_list(const KeyColumns *key)
{
    const Column *column = key->columns[0];
    return key->count == 1 && !key->counts_nulls && !column->is_domain && strcmp(column->equals, "=") == 0;
}

void prelude_put_rows(PreludeWriter *writer, const KeyColumns *key, const RowKey *rows, size_t count, bool is_qualified)
{
    if (count > 1 && takes_a_list(key)) {
        prelude_put_column(writer, key->columns[0], is_qualified);
        FOR_EACH (row, rows, count) {
            prelude_put(writer, row == rows ? " IN (" : ", ");
            prelude_put_value_of(writer, key->columns[0], row->parts[0]);
        }
        prelude_put(writer, ")");
        return;
    }
    prelude_put(writer, count > 1 ? "(" : "");
    FOR_EACH (row, rows, count) {
        for (size_t i = 0; i < key->count; i++) {
            if (i || row != rows)
                prelude_put(writer, i ? " AND " : " OR ");
            put_equality(writer, key->columns[i], row->parts[i], is_qualified);
        }
    }
    prelude_put(writer, count > 1 ? ")" : "");
}

/* A parameter keeps one number wherever it is used, since its first use may be what gives it a type. */
static void put_constant(PreludeWriter *writer, const Constant *constant)
{
    const Arguments *arguments = &writer->subject->arguments;
    if (constant->kind != CONSTANT_PARAMETER) {
        Text text = text_slice(arguments->statement->text, constant->offset, constant->offset + constant->length);
        buffer_append_text(writer->sql, text);
        return;
    }
    uint32_t index = statement_parameter_number(arguments->statement, constant) - 1;
    if (!writer->numbers)
        writer->numbers = ARENA_NEW(arguments->arena, uint32_t, arguments->parameter_count);
    if (index >= arguments->parameter_count || arguments->parameters[index].form == VALUE_UNKNOWN) {
        writer->has_failed = true;
    } else if (writer->numbers[index]) {
        buffer_printf(writer->sql, "$%u", writer->numbers[index]);
    } else {
        put_parameter(writer, arguments->parameters[index]);
        writer->numbers[index] = (uint32_t)BUFFER_COUNT(writer->parameters, Value);
    }
}

/* One past its last constant. */
static size_t end_of(const Statement *statement, const Clause *clause)
{
    const Slot *last = &statement->slots[clause->first_slot + clause->slot_count - 1];
    return last->first + (last->count - 1) * last->stride + 1;
}

void prelude_put_clause(PreludeWriter *writer, const Clause *clause)
{
    const Statement *statement = writer->subject->arguments.statement;
    writer->copies_text = true;
    buffer_append_text(writer->sql, clause->before);
    if (!clause->slot_count)
        return;
    const Constant *first = &statement->constants[statement->slots[clause->first_slot].first];
    prelude_put(writer, " ");
    for (const Constant *constant = first; constant != statement->constants + end_of(statement, clause); constant++) {
        if (constant != first)
            buffer_append_text(
                writer->sql, text_slice(statement->text, constant[-1].offset + constant[-1].length, constant->offset));
        put_constant(writer, constant);
    }
    prelude_put(writer, " ");
    buffer_append_text(writer->sql, clause->after);
}

/* Whether a parameter that has no declared type is used both in the filter and outside it. */
static bool may_be_typed_elsewhere(const Arguments *arguments, const RowFilter *filter)
{
    enum { INSIDE = 1, OUTSIDE = 2 };
    const Statement *statement = arguments->statement;
    bool *is_inside = ARENA_NEW(arguments->arena, bool, statement->slot_count);
    uint8_t *places = ARENA_NEW(arguments->arena, uint8_t, arguments->parameter_count);
    const Clause *clauses[] = {&filter->with, &filter->from, &filter->where, &filter->condition};
    FOR_EACH (clause, clauses, COUNT_OF(clauses))
        FOR_EACH (slot, is_inside + (*clause)->first_slot, (*clause)->slot_count)
            *slot = true;
    FOR_EACH (slot, statement->slots, statement->slot_count) {
        for (uint32_t i = 0; i < slot->count; i++) {
            const Constant *constant = &statement->constants[slot->first + i * slot->stride];
            size_t index =
                constant->kind == CONSTANT_PARAMETER ? statement_parameter_number(statement, constant) - 1 : SIZE_MAX;
            if (index >= arguments->parameter_count || arguments->parameters[index].type)
                continue;
            places[index] |= is_inside[slot - statement->slots] ? INSIDE : OUTSIDE;
            if (places[index] == (INSIDE | OUTSIDE))
                return true;
        }
    }
    return false;
}

bool prelude_may_copy(const Case *subject)
{
    /* The arguments of EXECUTE have types that only the server knows. */
    return !(subject->request->executed && subject->arguments.parameter_count) &&
           subject->arguments.statement->text.length < LONGEST_PRELUDE;
}

static const RowFilter *copyable_filter(const Case *subject, const Target *target)
{
    const RowFilter *filter = target->filter;
    if (!filter || !prelude_may_copy(subject))
        return NULL;
    bool is_typed_here = filter->is_typed_first || !subject->arguments.parameter_count;
    return is_typed_here || !may_be_typed_elsewhere(&subject->arguments, filter) ? filter : NULL;
}

bool search_of_use(const Case *subject, const TableUse *use, RowSearch *search, bool *is_exact)
{
    const Target *target = use->target;
    *search = (RowSearch){0};
    *is_exact = false;
    if (!target->table || !target->table->has_rows || target->table->is_volatile)
        return false;
    if (use->rows.count && key_is_readable(&target->lookup))
        *search = (RowSearch){&target->lookup, use->rows.items, use->rows.count, NULL};
    /* An upsert compares its keys as their index does; any other statement, as it spells them. */
    bool keys_tell_all = search->count && target->has_only_keys;
    if (!keys_tell_all || target->needs_joins || (!target->lookup.is_exact && !target->access->inserts))
        search->filter = copyable_filter(subject, target);
    if (search->filter && search->filter->needs_keys && !search->count)
        search->filter = NULL;
    *is_exact = search->filter ? !search->filter->is_wider : keys_tell_all;
    return search->count || search->filter;
}

void prelude_put_select(PreludeWriter *writer, const RowSearch *search)
{
    if (search->filter && search->filter->with.is_there) {
        prelude_put(writer, "WITH ");
        prelude_put_clause(writer, &search->filter->with);
        prelude_put(writer, " ");
    }
    prelude_put(writer, "SELECT ");
}

static void put_table(PreludeWriter *writer)
{
    const Access *access = writer->target->access;
    prelude_put(writer, access->is_only || (access->offered.width && writer->target->table->has_heirs) ? "ONLY " : "");
    prelude_put(writer, writer->target->table->sql_name);
    if (access->alias) {
        prelude_put(writer, " AS ");
        put_table_name(writer);
    }
}

void prelude_put_source(PreludeWriter *writer, const RowSearch *search)
{
    static const RowFilter NONE = {0};
    const RowFilter *filter = search->filter ? search->filter : &NONE;
    prelude_put(writer, " FROM ");
    if (!filter->from_has_table)
        put_table(writer);
    if (filter->from.is_there) {
        prelude_put(writer, filter->from_has_table ? "" : ", ");
        prelude_put_clause(writer, &filter->from);
    }
    const char *joint = " WHERE ";
    if (search->count) {
        prelude_put(writer, joint);
        prelude_put_rows(writer, search->key, search->rows, search->count, true);
        joint = " AND ";
    }
    const Clause *tests[] = {&filter->where, &filter->condition};
    FOR_EACH (test, tests, COUNT_OF(tests)) {
        if (!(*test)->is_there)
            continue;
        buffer_printf(writer->sql, "%s(", joint);
        prelude_put_clause(writer, *test);
        prelude_put(writer, ")");
        joint = " AND ";
    }
}

void prelude_put_locking(PreludeWriter *writer, LockMode mode, bool is_ordered, bool skips_taken_rows)
{
    static const char *const CLAUSES[] = {[LOCK_KEY_SHARE] = " FOR KEY SHARE OF ",
                                          [LOCK_SHARE] = " FOR SHARE OF ",
                                          [LOCK_NO_KEY_UPDATE] = " FOR NO KEY UPDATE OF ",
                                          [LOCK_UPDATE] = " FOR UPDATE OF "};
    const Target *target = writer->target;
    if (is_ordered && target->order.count) {
        prelude_put(writer, " ORDER BY ");
        prelude_put_columns(writer, &target->order, true);
    }
    prelude_put(writer, CLAUSES[mode]);
    put_table_name(writer);
    if (skips_taken_rows)
        prelude_put(writer, " SKIP LOCKED");
    else if (target->policy.nowait)
        prelude_put(writer, " NOWAIT");
}
