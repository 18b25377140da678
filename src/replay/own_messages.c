#include "replay/own_messages.h"

#include "wire/message.h"

static const char NAME[] = "<lockgate replay>";

static void put_close(Buffer *out, char kind, Text name)
{
    size_t begun = wire_begin(out, 'C');
    buffer_append_char(out, kind);
    wire_put_string(out, name);
    wire_end(out, begun);
}

void own_put_close(Buffer *out, Text statement)
{
    put_close(out, 'S', statement);
}

static void put_execute(Buffer *out, const char *portal)
{
    size_t begun = wire_begin(out, 'E');
    wire_put_string(out, text_of(portal));
    wire_put_u32(out, 0);
    wire_end(out, begun);
}

void own_put_statement(Buffer *out, const char *sql, const Text *parameters, size_t count)
{
    Text name = text_of(NAME);
    put_close(out, 'P', name);
    put_close(out, 'S', name);

    size_t begun = wire_begin(out, 'P');
    wire_put_string(out, name);
    wire_put_string(out, text_of(sql));
    wire_put_u16(out, 0);
    wire_end(out, begun);

    begun = wire_begin(out, 'B');
    wire_put_string(out, name);
    wire_put_string(out, name);
    wire_put_u16(out, 0);
    wire_put_u16(out, (uint16_t)count);
    FOR_EACH (parameter, parameters, count)
        wire_put_value(out, *parameter);
    wire_put_u16(out, 0);
    wire_end(out, begun);

    put_execute(out, NAME);
    put_close(out, 'P', name);
    put_close(out, 'S', name);
}

void own_put_replies(Buffer *out, const char *tag)
{
    for (const char *type = "3312C33"; *type; type++)
        wire_put_message(out, *type, (Text){tag, *type == 'C' ? strlen(tag) + 1 : 0});
}

/* The server's log shows the name. */
void own_put_failure(Buffer *out)
{
    put_execute(out, "<lockgate gave up a replay>");
}
