#include "policy/prelude.h"

enum { MOST_PARAMETERS = 65535, LONGEST_PRELUDE = 4 << 20 };

PreludeWriter prelude_begin(const Case *subject, const Target *target)
{
    WardenHost *host = subject->warden->host;
    buffer_clear(&host->sql);
    buffer_clear(&host->parameters);
    buffer_clear(&host->places);
    return (PreludeWriter){.subject = subject,
                           .target = target,
                           .sql = &host->sql,
                           .parameters = &host->parameters,
                           .places = &host->places};
}

/* Locks go in the order of their tables, and before all that compares. */
static bool goes_before(const Prelude *prelude, const Prelude *other)
{
    if (prelude->kind >= PRELUDE_VERIFY || other->kind >= PRELUDE_VERIFY)
        return prelude->kind < other->kind;
    return prelude->use->target->policy.rank < other->use->target->policy.rank;
}

Prelude *prelude_finish(PreludeWriter *writer, PreludeKind kind, Use *use)
{
    size_t parameter_count = BUFFER_COUNT(writer->parameters, Value);
    if (writer->has_failed || writer->sql->failed || writer->parameters->failed || writer->places->failed ||
        writer->sql->length > LONGEST_PRELUDE || parameter_count > MOST_PARAMETERS)
        return NULL;
    Run *run = writer->subject->run;
    Prelude *prelude = ARENA_NEW(&run->arena, Prelude, 1);
    prelude->kind = kind;
    prelude->use = use;
    prelude->sql = (Text){arena_text(&run->arena, buffer_text(writer->sql)), writer->sql->length};
    prelude->parameters = arena_copy(&run->arena, writer->parameters->data, writer->parameters->length);
    prelude->parameter_count = parameter_count;
    prelude->places = arena_copy(&run->arena, writer->places->data, writer->places->length);

    Prelude **link = &run->preludes;
    while (*link && !goes_before(prelude, *link))
        link = &(*link)->next;
    prelude->next = *link;
    *link = prelude;
    return prelude;
}

Prelude *prelude_refusal(Run *run, Verdict verdict)
{
    Prelude *prelude = ARENA_NEW(&run->arena, Prelude, 1);
    prelude->kind = PRELUDE_REFUSE;
    prelude->sql = text_of("SELECT '" MARKER_REFUSED "'::int");
    prelude->verdict = verdict;
    prelude->verdict.action = ACTION_REFUSED;
    return prelude;
}

void prelude_put(PreludeWriter *writer, const char *sql)
{
    buffer_append_string(writer->sql, sql);
}

void prelude_put_column(PreludeWriter *writer, const Column *column)
{
    sql_append_identifier(writer->sql, column->name);
}

void prelude_put_columns(PreludeWriter *writer, const Key *key)
{
    for (size_t i = 0; i < key->count; i++) {
        prelude_put(writer, i ? ", " : "");
        prelude_put_column(writer, key->columns[i]);
    }
}

/* Dollar quotes read the same in every encoding and under any standard_conforming_strings. 0 if none will do. */
static char quoting_tag(Text text)
{
    if (text.length && memchr(text.data, '\0', text.length))
        return '\0';
    for (char tag[] = "$a"; tag[1] <= 'z'; tag[1]++) {
        if (!text.length || !memmem(text.data, text.length, tag, 2))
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

void prelude_put_from(PreludeWriter *writer)
{
    const Access *access = writer->target->access;
    prelude_put(writer, access->is_only ? " FROM ONLY " : " FROM ");
    prelude_put(writer, writer->target->table->sql_name);
    if (access->alias) {
        prelude_put(writer, " AS ");
        sql_append_identifier(writer->sql, access->alias);
    }
}

/* In VALUES nothing else tells the server what type a quoted value has. */
static void put_tuple(PreludeWriter *writer, const Key *key, const RowKey *row)
{
    for (size_t i = 0; i < key->count; i++) {
        const Column *column = key->columns[i];
        prelude_put(writer, i ? ", " : "(");
        prelude_put_value_of(writer, column, row->parts[i]);
        if (!comparison_type(column) && column->type_class != TYPE_TEXT)
            buffer_printf(writer->sql, "::%s", column->type_sql);
    }
    prelude_put(writer, ")");
}

void prelude_put_rows(PreludeWriter *writer, const Key *key, const RowKey *rows, size_t count)
{
    if (count == 1) {
        for (size_t i = 0; i < key->count; i++) {
            prelude_put(writer, i ? " AND " : "");
            prelude_put_column(writer, key->columns[i]);
            prelude_put(writer, " = ");
            prelude_put_value_of(writer, key->columns[i], rows->parts[i]);
        }
        return;
    }
    prelude_put(writer, "(");
    prelude_put_columns(writer, key);
    prelude_put(writer, key->count == 1 ? ") IN (" : ") IN (VALUES ");
    for (size_t i = 0; i < count; i++) {
        prelude_put(writer, i ? ", " : "");
        if (key->count == 1)
            prelude_put_value_of(writer, key->columns[0], rows[i].parts[0]);
        else
            put_tuple(writer, key, &rows[i]);
    }
    prelude_put(writer, ")");
}

/* The arguments of EXECUTE have types that only the server knows. */
bool prelude_has_filter(const Case *subject, const Target *target)
{
    return target->access->has_filter && !(subject->request->executed && subject->parameter_count) &&
           subject->statement->text.length < LONGEST_PRELUDE;
}

/* A parameter keeps one number wherever it is used, since its first use may be what gives it a type. */
static void put_constant(PreludeWriter *writer, const Constant *constant, uint32_t *numbers)
{
    const Case *subject = writer->subject;
    if (constant->kind != CONSTANT_PARAMETER) {
        Text text = text_slice(subject->statement->text, constant->offset, constant->offset + constant->length);
        buffer_append_text(writer->sql, text);
        return;
    }
    uint32_t index = statement_parameter_number(subject->statement, constant) - 1;
    if (index >= subject->parameter_count || subject->parameters[index].form == VALUE_UNKNOWN) {
        writer->has_failed = true;
    } else if (numbers[index]) {
        buffer_printf(writer->sql, "$%u", numbers[index]);
    } else {
        put_parameter(writer, subject->parameters[index]);
        numbers[index] = (uint32_t)BUFFER_COUNT(writer->parameters, Value);
    }
}

void prelude_put_filter(PreludeWriter *writer)
{
    const Case *subject = writer->subject;
    const Access *access = writer->target->access;
    prelude_put(writer, access->filter_count ? "" : "TRUE");
    uint32_t *numbers = ARENA_NEW(&subject->run->arena, uint32_t, subject->parameter_count);
    FOR_EACH (fragment, access->filter, access->filter_count) {
        buffer_append_text(writer->sql, fragment->text);
        const Slot *slot = fragment->has_slot ? &subject->statement->slots[fragment->slot] : NULL;
        for (uint32_t i = 0; slot && i < slot->count; i++) {
            prelude_put(writer, i ? ", " : "");
            put_constant(writer, &subject->statement->constants[slot->first + i * slot->stride], numbers);
        }
    }
}

bool key_is_readable(const Key *key)
{
    FOR_EACH (column, key->columns, key->count) {
        if (!(*column)->is_readable)
            return false;
    }
    return key->count > 0;
}

void prelude_put_locking(PreludeWriter *writer, LockMode mode, bool is_ordered, bool skips_taken_rows)
{
    static const char *const CLAUSES[] = {[LOCK_KEY_SHARE] = " FOR KEY SHARE",
                                          [LOCK_SHARE] = " FOR SHARE",
                                          [LOCK_NO_KEY_UPDATE] = " FOR NO KEY UPDATE",
                                          [LOCK_UPDATE] = " FOR UPDATE"};
    const Target *target = writer->target;
    const Key *order = key_is_readable(&target->primary) ? &target->primary : &target->lookup;
    if (is_ordered && order->is_unique) {
        prelude_put(writer, " ORDER BY ");
        prelude_put_columns(writer, order);
    }
    prelude_put(writer, CLAUSES[mode]);
    if (skips_taken_rows)
        prelude_put(writer, " SKIP LOCKED");
    else if (target->policy.nowait)
        prelude_put(writer, " NOWAIT");
}
