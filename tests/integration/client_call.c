#include "tests/integration/client_call.h"

#include <assert.h>
#include <endian.h>
#include <stdlib.h>

enum { BIGINT_OID = 20 };

/* The literal of the mark that starts here, or the empty text. In `'{1}'` the brace starts an array, and no mark. */
static Text marked_literal(const char *sql, const char *at)
{
    if (*at != '{' || (at > sql && at[-1] == '\''))
        return (Text){0};
    const char *start = at + 1;
    const char *end = start + strspn(start, "-.0123456789");
    while (*start == '\'' && *end == '\'' && strchr(end + 1, '\''))
        end = strchr(end + 1, '\'') + 1;
    return *end == '}' ? (Text){start, (size_t)(end - start)} : (Text){0};
}

static const char *unquoted(Arena *storage, Text literal)
{
    if (literal.data[0] != '\'')
        return arena_text(storage, literal);
    Buffer value = {0};
    for (size_t at = 1; at + 1 < literal.length; at += literal.data[at] == '\'' ? 2 : 1)
        buffer_append_char(&value, literal.data[at]);
    const char *copy = arena_text(storage, buffer_text(&value));
    buffer_free(&value);
    return copy;
}

static void append_value(ClientCall *call, Text literal, ClientMode mode)
{
    if (mode == CLIENT_LITERALS || mode == CLIENT_QUOTED_LITERALS) {
        const char *quote = mode == CLIENT_QUOTED_LITERALS && literal.data[0] != '\'' ? "'" : "";
        buffer_printf(&call->sql, "%s%.*s%s", quote, (int)literal.length, literal.data, quote);
        return;
    }
    assert(call->count < CALL_MOST_PARAMETERS);
    call->values[call->count] = call->texts[call->count] = unquoted(&call->storage, literal);
    buffer_printf(&call->sql, "$%d", ++call->count);
}

void client_call_append(ClientCall *call, const char *sql, ClientMode mode)
{
    buffer_append_string(&call->sql, call->sql.length ? "; " : "");
    for (const char *at = sql; *at; at++) {
        Text literal = marked_literal(sql, at);
        if (literal.length) {
            append_value(call, literal, mode);
            at += literal.length + 1;
        } else {
            buffer_append_char(&call->sql, *at);
        }
    }
}

static void set_binary(ClientCall *call, int index, Text value)
{
    call->values[index] = arena_text(&call->storage, value);
    call->lengths[index] = (int)value.length;
    call->formats[index] = CALL_BINARY;
}

void client_call_use_bigints(ClientCall *call)
{
    for (int index = 0; index < call->count; index++) {
        uint64_t bytes = htobe64((uint64_t)atol(call->texts[index]));
        call->types[index] = BIGINT_OID;
        set_binary(call, index, (Text){(const char *)&bytes, sizeof bytes});
    }
}

void client_call_use_types(ClientCall *call, const PGresult *description, PGconn *converter)
{
    for (int index = 0; index < call->count && index < PQnparams(description); index++) {
        Oid type = PQparamtype(description, index);
        set_binary(call, index, client_call_convert(converter, type, text_of(call->texts[index]), CALL_TEXT));
    }
}

void client_call_free(ClientCall *call)
{
    buffer_free(&call->sql);
    arena_free(&call->storage);
}

Text client_call_convert(PGconn *converter, Oid type, Text value, int format)
{
    int length = (int)value.length;
    PGresult *result = PQexecParams(converter, "SELECT $1", 1, &type, &value.data, &length, &format, !format);
    if (PQntuples(result) != 1)
        FAIL("cannot convert a value: %s", PQerrorMessage(converter));
    Text converted = {PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0)};
    converted.data = kept(converted);
    PQclear(result);
    return converted;
}
