#include "replay/statement_names.h"

#include "base/hash.h"
#include "replay/own_messages.h"
#include "wire/message.h"

#include <stdlib.h>

typedef struct NameUse {
    UT_hash_handle hh;
    Text name;
    size_t parses;
    bool is_inherited; /* it was used as it had been prepared before the transaction */
    bool is_prepared;
} NameUse;

/* No `.data` if the message is about no statement. A Query destroys the unnamed one. */
static Text statement_of(const Exchange *exchange)
{
    WireReader reader = wire_reader(exchange->body);
    switch (exchange->type) {
    case 'Q':
        return text_of("");
    case 'B':
        wire_read_string(&reader);
        return wire_read_string(&reader);
    case 'P':
        return wire_read_string(&reader);
    case 'C':
    case 'D':
        return wire_read_char(&reader) == 'S' ? wire_read_string(&reader) : (Text){0};
    default:
        return (Text){0};
    }
}

static NameUse *find(const StatementNames *names, Text name)
{
    NameUse *use = NULL;
    HASH_FIND(hh, names->uses, name.data, name.length, use);
    return use;
}

/* A prelude that is prepared inside a Query cannot be left out of it, so it counts as closed. */
static void note_prepared_preludes(StatementNames *names, const Exchange *exchange)
{
    static const char COMMAND[] = "PREPARE \"<lockgate ";
    if (!exchange->replies.length ||
        !memmem(exchange->replies.data, exchange->replies.length, "PREPARE", sizeof "PREPARE"))
        return;
    for (const char *found = exchange->body.data; (found = strstr(found, COMMAND));) {
        found += strlen("PREPARE \"");
        NameUse *use = ALLOC(NameUse);
        *use = (NameUse){.name = {found, strcspn(found, "\"")}, .parses = 1};
        HASH_ADD_KEYPTR(hh, names->uses, use->name.data, use->name.length, use);
    }
}

bool statement_names_note(StatementNames *names, const Exchange *exchange)
{
    Text name = statement_of(exchange);
    /* That of a prelude is closed before each use. */
    if (!name.data || text_is(name, "<lockgate>"))
        return true;
    if (exchange->type == 'Q')
        note_prepared_preludes(names, exchange);
    bool is_use = exchange->type == 'B' || exchange->type == 'D';
    NameUse *use = find(names, name);
    if (!use) {
        use = ALLOC(NameUse);
        *use = (NameUse){.name = name, .is_inherited = is_use};
        HASH_ADD_KEYPTR(hh, names->uses, name.data, name.length, use);
    }
    if (is_use)
        return true;
    use->is_prepared = exchange->type == 'P';
    use->parses += use->is_prepared;
    return !use->is_inherited && (!name.length || (exchange->has_succeeded && use->parses <= 1));
}

bool statement_names_repeat(const StatementNames *names, const Exchange *exchange)
{
    Text name = exchange->type == 'P' || exchange->type == 'C' ? statement_of(exchange) : (Text){0};
    const NameUse *use = name.length ? find(names, name) : NULL;
    return !use || !use->is_prepared;
}

void statement_names_put_closes(const StatementNames *names, Buffer *out)
{
    for (const NameUse *use = names->uses; use; use = use->hh.next) {
        /* The unnamed one too: after a replay that stopped halfway, a Bind would run an earlier text. */
        if (use->parses && (!use->is_prepared || !use->name.length))
            own_put_close(out, use->name);
    }
}

void statement_names_free(StatementNames *names)
{
    NameUse *use = names->uses;
    HASH_CLEAR(hh, names->uses);
    while (use) {
        NameUse *next = use->hh.next;
        free(use);
        use = next;
    }
}
