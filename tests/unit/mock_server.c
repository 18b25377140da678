#include "tests/unit/mock_server.h"

#include "track/execution.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_TABLE_OID = 16384, BACKEND_PID = 7 };

#define TABLES \
    "tables: {t: {guard: [n]}, u: {guard: [n], version: version}, v: {append_only: true}}\n" \
    "lock_order: {tables: [t, u], on_violation: repair}\n"

#define COLUMN(number, name) "[" #number ",\"" name "\",\"\",true,[\"23\",\"integer\",\"b\"],null]"

// clang-format off
#define CATALOG_ANSWER \
    "[%lld,\"UTF8\",\"UTF8\",\"0\",\"%d\",false,{\"names\":[\"public\",\"%c\"],\"kind\":\"r\",\"persistence\":\"p\"," \
    "\"may_lock\":true,\"shows_xmin\":true,\"parents\":[],\"foreign_keys\":[],\"indexes\":[[\"key\",[1],1,true,true]]," \
    "\"columns\":[" COLUMN(1, "id") "," COLUMN(2, "n") "," COLUMN(3, "version") "]}]"
// clang-format on

const Rules *mock_rules(uint8_t choice)
{
    static const char *const TEXTS[] = {TABLES, "strategy: pessimistic\n" TABLES, "strategy: optimistic\n" TABLES,
                                        "mode: observe\n" TABLES};
    static const Rules *parsed[COUNT_OF(TEXTS)];
    size_t index = choice % COUNT_OF(TEXTS);
    if (!parsed[index])
        parsed[index] = rig_rules(TEXTS[index]);
    return parsed[index];
}

static unsigned roll(MockServer *mock, unsigned sides)
{
    return (uint8_t)wire_read_char(&mock->dice) % sides;
}

static void put_plain(MockServer *mock, char type)
{
    wire_put_message(&mock->out, type, (Text){0});
}

static void put_ready(MockServer *mock)
{
    wire_put_message(&mock->out, 'Z', (Text){&mock->status, 1});
    mock->is_skipping = false;
}

static void put_row(MockServer *mock, const char *const *fields, size_t count)
{
    size_t begun = wire_begin(&mock->out, 'D');
    wire_put_u16(&mock->out, (uint16_t)count);
    FOR_EACH (field, fields, count)
        wire_put_value(&mock->out, text_of(*field));
    wire_end(&mock->out, begun);
}

/* Gives false. */
static bool fail(MockServer *mock, const char *sqlstate, const char *message)
{
    wire_put_error(&mock->out, &(WireError){.sqlstate = sqlstate, .message = message});
    mock->status = mock->status == 'I' ? 'I' : 'E';
    mock->is_skipping = true;
    mock->failures++;
    return false;
}

static bool starts(const char *sql, const char *word)
{
    return strncmp(sql, word, strlen(word)) == 0;
}

static bool is_lucky(MockServer *mock, const char *sql)
{
    static const char *const SQLSTATES[] = {"22P02", "55P03", "40P01", "42703", "42P01", "57014"};
    if (mock->status == 'E' && !starts(sql, "COMMIT") && !starts(sql, "ROLLBACK"))
        return fail(mock, "25P02", "aborted");
    /* A session gives up on a server that refuses this again and again. */
    unsigned luck = starts(sql, "SET lock_timeout") && mock->failures > 2 ? 0 : roll(mock, 64);
    if (luck == 1)
        wire_put_message(&mock->out, 'N', (Text){"Mnote\0P9\0", 10});
    return luck < 2 || luck >= 2 + COUNT_OF(SQLSTATES) || fail(mock, SQLSTATES[luck - 2], sql);
}

/* The first so many of the table's columns. */
static size_t count_fields(const char *sql)
{
    if (!starts(sql, "SELECT") && !starts(sql, "FETCH") && !strstr(sql, "RETURNING"))
        return 0;
    return strchr(sql, '*') || starts(sql, "FETCH") ? 3 : strstr(sql, "id, n") ? 2 : 1;
}

static void put_description(MockServer *mock, const char *sql)
{
    static const char *const NAMES[] = {"id", "n", "version"};
    const char *from = strstr(sql, "FROM ");
    size_t count = count_fields(sql);
    size_t begun = wire_begin(&mock->out, 'T');
    wire_put_u16(&mock->out, (uint16_t)count);
    for (size_t i = 0; i < count; i++) {
        size_t column = count == 1 ? 1 : i;
        wire_put_string(&mock->out, text_of(NAMES[column]));
        wire_put_u32(&mock->out, FIRST_TABLE_OID + (uint8_t)(from ? from[strlen("FROM ")] : 't'));
        wire_put_u16(&mock->out, (uint16_t)(column + 1));
        buffer_append(&mock->out, "\0\0\0\x17\0\4\xff\xff\xff\xff\0\0", 12);
    }
    wire_end(&mock->out, begun);
}

static void put_catalog_rows(MockServer *mock)
{
    json_t *requests = json_loadb(mock->parameter.data, mock->parameter.length, 0, NULL);
    for (size_t i = 0; i < json_array_size(requests); i++) {
        const json_t *request = json_array_get(requests, i);
        const char *name = json_string_value(json_object_get(request, "name"));
        int letter = name && strlen(name) == 2 ? (int)strtol(name, NULL, 16) : 'w';
        letter = letter >= 't' && letter <= 'w' ? letter : 'w';
        Buffer answer = {0}, hex = {0};
        buffer_printf(&answer, CATALOG_ANSWER, json_integer_value(json_object_get(request, "id")),
                      FIRST_TABLE_OID + letter, letter);
        FOR_EACH (byte, answer.data, answer.length)
            buffer_append(&hex, (char[]){"01234567"[*byte >> 4], "0123456789abcdef"[*byte & 15]}, 2);
        put_row(mock, (const char *[]){buffer_string(&hex)}, 1);
        buffer_free(&answer);
        buffer_free(&hex);
    }
    json_decref(requests);
}

static unsigned put_rows(MockServer *mock, const char *sql)
{
    static const char *const SETTINGS[] = {"public", "none",           "postgres", "0", "read committed",
                                           "off",    "read committed", "off",      "7", "public"};
    static const char *const VALUES[] = {"1", "2", "3", NULL, "x"};
    if (strstr(sql, "pg_get_viewdef")) {
        put_catalog_rows(mock);
    } else if (strstr(sql, "pg_relation_size")) {
        put_row(mock, (const char *[]){roll(mock, 4) ? "8192 0 changed" : "8192 0 same"}, 1);
    } else if (strstr(sql, "current_setting('search_path')")) {
        put_row(mock, SETTINGS, COUNT_OF(SETTINGS));
    } else {
        unsigned rows = (roll(mock, 4) + 1) % 4;
        for (unsigned i = 0; i < rows && count_fields(sql); i++)
            put_row(mock, (const char *[]){VALUES[i], VALUES[roll(mock, COUNT_OF(VALUES))], "1"}, count_fields(sql));
        return rows;
    }
    return 1;
}

static bool execute(MockServer *mock, const char *sql, bool describes)
{
    if (strstr(sql, MARKER_REFUSED))
        return fail(mock, "22P02", sql);
    if (!is_lucky(mock, sql))
        return false;
    if (starts(sql, "BEGIN") || starts(sql, "ROLLBACK TO") || strstr(sql, "AND CHAIN")) {
        if (mock->status == 'I' && !starts(sql, "BEGIN"))
            return fail(mock, "25P01", "no transaction");
        mock->status = 'T';
    } else if (starts(sql, "COMMIT") || starts(sql, "ROLLBACK")) {
        mock->status = 'I';
    } else if (mock->status == 'T' && starts(sql, "DISCARD ALL")) {
        return fail(mock, "25001", "in a transaction");
    } else if (mock->status == 'I' && (starts(sql, "SAVEPOINT") || starts(sql, "RELEASE"))) {
        return fail(mock, "25P01", "no transaction");
    }
    if (describes && count_fields(sql))
        put_description(mock, sql);
    char tag[24];
    int length = snprintf(tag, sizeof tag, "DONE %u", put_rows(mock, sql));
    wire_put_message(&mock->out, 'C', (Text){tag, (size_t)length + 1});
    return true;
}

static void answer_query(MockServer *mock, Text text)
{
    bool is_empty = true;
    char *rest = arena_text(&mock->arena, text);
    for (char *sql = strsep(&rest, ";"); sql && !mock->is_skipping; sql = strsep(&rest, ";")) {
        sql += strspn(sql, " \n");
        is_empty &= !*sql;
        if (*sql)
            execute(mock, sql, true);
    }
    if (is_empty)
        put_plain(mock, 'I');
    put_ready(mock);
}

/* Once there are too many names, the new ones share the last place. */
static const char **find(MockServer *mock, const char **table, WireReader *reader)
{
    Text name = wire_read_string(reader);
    size_t place = name.length > 0;
    while (place && place < MOCK_NAMES - 1 && mock->names[place] && !text_is(name, mock->names[place]))
        place++;
    if (!mock->names[place])
        mock->names[place] = arena_text(&mock->arena, name);
    return &table[place];
}

static bool is_usable(MockServer *mock, const char *sql)
{
    return sql ? is_lucky(mock, sql) : fail(mock, "26000", "no such name");
}

static void answer_parse(MockServer *mock, WireReader *reader)
{
    const char **statement = find(mock, mock->statements, reader);
    const char *sql = arena_text(&mock->arena, wire_read_string(reader));
    if (*statement && statement != mock->statements) {
        fail(mock, "42P05", "duplicate");
    } else if (is_lucky(mock, sql)) {
        *statement = sql;
        put_plain(mock, '1');
    }
}

static void answer_bind(MockServer *mock, WireReader *reader)
{
    const char **portal = find(mock, mock->portals, reader);
    const char *sql = *find(mock, mock->statements, reader);
    wire_read_bytes(reader, (size_t)wire_read_u16(reader) * 2 + 2);
    Text parameter = wire_read_value(reader);
    mock->parameter = (Text){arena_text(&mock->arena, parameter), parameter.length};
    if (is_usable(mock, sql)) {
        *portal = sql;
        put_plain(mock, '2');
    }
}

static void answer_describe_or_close(MockServer *mock, char type, WireReader *reader)
{
    bool is_portal = wire_read_char(reader) == 'P';
    const char **sql = find(mock, is_portal ? mock->portals : mock->statements, reader);
    if (type == 'C') {
        *sql = NULL;
        put_plain(mock, '3');
    } else if (is_usable(mock, *sql)) {
        if (!is_portal)
            wire_put_message(&mock->out, 't', (Text){"\0\2\0\0\0\x17\0\0\0\x17", 10});
        if (count_fields(*sql))
            put_description(mock, *sql);
        else
            put_plain(mock, 'n');
    }
}

static void answer(MockServer *mock, char type, WireReader *reader)
{
    if (type == 'S' || (type == 'F' && !mock->is_skipping)) {
        put_ready(mock);
    } else if (mock->is_skipping) {
        return;
    } else if (type == 'Q') {
        answer_query(mock, wire_read_string(reader));
    } else if (type == 'P') {
        answer_parse(mock, reader);
    } else if (type == 'B') {
        answer_bind(mock, reader);
    } else if (type == 'D' || type == 'C') {
        answer_describe_or_close(mock, type, reader);
    } else if (type == 'E') {
        const char *sql = *find(mock, mock->portals, reader);
        if (sql)
            execute(mock, sql, false);
        else
            fail(mock, "34000", "no such portal");
    }
}

static void send_answers(MockServer *mock, size_t step)
{
    rig_from_server(mock->rig, buffer_text(&mock->out), step);
    buffer_clear(&mock->out);
}

static bool answer_next(MockServer *mock)
{
    WireReader reader = wire_reader(text_from(buffer_text(&mock->rig->to_server), mock->read));
    char type = wire_read_char(&reader);
    WireReader body = wire_reader(wire_read_bytes(&reader, (size_t)wire_read_u32(&reader) - sizeof(uint32_t)));
    if (reader.failed)
        return false;
    mock->read += WIRE_HEADER_SIZE + body.rest.length;
    answer(mock, type, &body);
    return true;
}

bool mock_answer(MockServer *mock, size_t step)
{
    bool has_answered = answer_next(mock);
    send_answers(mock, step);
    return has_answered;
}

bool mock_answer_at_once(MockServer *mock)
{
    size_t read = mock->read;
    while (answer_next(mock))
        continue;
    send_answers(mock, SIZE_MAX);
    return mock->read != read;
}

void mock_answer_all(MockServer *mock, size_t step)
{
    while (mock_answer(mock, step))
        continue;
}

MockServer mock_start(Rig *rig, Text dice)
{
    MockServer mock = {.rig = rig, .status = 'I'};
    wire_put_message(&mock.out, 'K', (Text){(char[]){0, 0, 0, BACKEND_PID, 1, 2, 3, 4}, 8});
    put_ready(&mock);
    send_answers(&mock, SIZE_MAX);
    mock_answer_all(&mock, SIZE_MAX);
    mock.dice = wire_reader(dice);
    return mock;
}

void mock_free(MockServer *mock)
{
    buffer_free(&mock->out);
    arena_free(&mock->arena);
}

void mock_frame(Text bytes, Buffer *out)
{
    WireReader input = wire_reader(bytes);
    while (input.rest.length) {
        char type = wire_read_char(&input);
        size_t size = (uint8_t)wire_read_char(&input);
        Text body = wire_read_bytes(&input, size < input.rest.length ? size : input.rest.length);
        if (type)
            wire_put_message(out, type, body);
        else
            buffer_append_text(out, body);
    }
}
