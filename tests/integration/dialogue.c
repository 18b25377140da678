#include "tests/integration/dialogue.h"

#include <stdlib.h>

enum { MOST_VALUES = 8 };

static Text cut_at(Text *rest, char separator)
{
    const char *end = memchr(rest->data, separator, rest->length);
    Text part = text_slice(*rest, 0, end ? (size_t)(end - rest->data) : rest->length);
    *rest = text_from(*rest, part.length + (end != NULL));
    return part;
}

Text dialogue_next_line(Text *rest)
{
    return cut_at(rest, '\n');
}

static const char *next_word(Text *rest)
{
    Text word = cut_at(rest, ' ');
    return text_is(word, "-") ? "" : kept(word);
}

static uint32_t next_number(Text *rest)
{
    return (uint32_t)strtoul(next_word(rest), NULL, 10);
}

static void put_bind(RawClient *client, Text rest)
{
    const char *portal = next_word(&rest);
    const char *statement = next_word(&rest);
    const char *values[MOST_VALUES + 1] = {0};
    for (size_t i = 0; rest.length && i < MOST_VALUES; i++)
        values[i] = next_word(&rest);
    raw_put_bind(client, portal, statement, values);
}

static void put_call(Buffer *out, Text rest)
{
    Buffer values = {0};
    uint16_t count = 0;
    size_t begun = wire_begin(out, 'F');
    wire_put_u32(out, next_number(&rest));
    for (; rest.length; count++)
        wire_put_value(&values, cut_at(&rest, ' '));
    wire_put_u16(out, 0);
    wire_put_u16(out, count);
    buffer_append_text(out, buffer_text(&values));
    wire_put_u16(out, 0);
    wire_end(out, begun);
    buffer_free(&values);
}

void dialogue_put(RawClient *client, Text line)
{
    char type = next_word(&line)[0];
    if (type == 'Q') {
        raw_put_query(client, kept(line));
    } else if (type == 'P') {
        const char *name = next_word(&line);
        raw_put_parse(client, name, kept(line));
    } else if (type == 'B') {
        put_bind(client, line);
    } else if (type == 'E') {
        const char *portal = next_word(&line);
        raw_put_execute(client, portal, next_number(&line));
    } else if (type == 'D' || type == 'C') {
        const char *kind = next_word(&line);
        const char *body = formatted("%s%s", kind, next_word(&line));
        wire_put_message(&client->out, type, (Text){body, strlen(body) + 1});
    } else if (type == 'F') {
        put_call(&client->out, line);
    } else if (type == 'd') {
        wire_put_message(&client->out, type, text_of(formatted("%s\n", kept(line))));
    } else {
        wire_put_message(&client->out, type, (Text){"", type == 'f'});
    }
}

static void describe(Buffer *out, RawMessage message)
{
    WireReader reader = wire_reader(message.body);
    buffer_printf(out, "%c ", message.type);
    if (message.type == 'E' || message.type == 'N') {
        buffer_printf(out, "%s %s @%s", wire_error_field(message.body, 'C').data,
                      wire_error_field(message.body, 'M').data, wire_error_field(message.body, 'P').data);
    } else if (message.type == 'T') {
        buffer_printf(out, "%u", wire_read_u16(&reader));
    } else {
        Text body = text_from(message.body, message.type == 'A' ? sizeof(uint32_t) : 0);
        FOR_EACH (byte, body.data, body.length)
            buffer_printf(out, *byte >= ' ' ? "%c" : "\\%o", (unsigned char)*byte);
    }
    buffer_append_char(out, '\n');
}

/* A setting is reported before the next ReadyForQuery, which may be one of lockgate's, so these are left out. */
static void read_up_to(RawClient *client, char type, Buffer *replies)
{
    for (RawMessage message = {0}; message.type != type;) {
        message = raw_read(client);
        if (!message.type)
            FAIL("the connection was closed after:\n%s", buffer_string(replies));
        if (message.type != 'S')
            describe(replies, message);
    }
}

const char *dialogue_play(RawClient *client, const char *dialogue)
{
    Buffer replies = {0};
    for (Text rest = text_of(dialogue); rest.length;) {
        Text line = dialogue_next_line(&rest);
        if (line.data[0] != '<')
            dialogue_put(client, line);
        for (size_t i = 1; line.data[0] == '<' && i < line.length; i++)
            read_up_to(client, line.data[i], &replies);
    }
    const char *copy = kept(buffer_text(&replies));
    buffer_free(&replies);
    return copy;
}

static const char *spelled_out(const char *line)
{
    const char *sql = NULL;
    const char *word = string_cut(line, " ", &sql);
    if (strcmp(word, "ask") == 0)
        return formatted("Q %s\n<Z\n", sql ? sql : "");
    if (strcmp(word, "run") == 0)
        return formatted("P - %s\nB - -\nE -\n", sql ? sql : "");
    return formatted("%s\n", line);
}

void dialogue_read_file(const char *name, Buffer *dialogues)
{
    Dialogue *current = NULL;
    for (const char *rest = file_contents(formatted("tests/dialogues/%s", name)); rest;) {
        const char *line = string_cut(rest, "\n", &rest);
        if (strncmp(line, "== ", 3) == 0) {
            current = buffer_extend(dialogues, sizeof *current);
            assert_non_null(current);
            *current = (Dialogue){line + 3, ""};
        } else if (*line && *line != '#') {
            if (!current)
                FAIL("%s: this line is in no dialogue: %s", name, line);
            current->text = formatted("%s%s", current->text, spelled_out(string_unescaped(line)));
        }
    }
    if (!current)
        FAIL("found no dialogues in %s: run this from the project's root", name);
}

const char *dialogue_schema(void)
{
    return file_contents("tests/dialogues/schema.sql");
}

const char *dialogue_rules(void)
{
    return file_contents("tests/dialogues/rules.yaml");
}
