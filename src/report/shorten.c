#include "report/shorten.h"

#include <ctype.h>

/* A list that would lose fewer items stays whole. */
enum { FEWEST_DROPPED = 5 };

typedef struct {
    const char *const *names;
    size_t count;
} KeptColumns;

typedef struct {
    const char *end; /* just after its comma; NULL if it is no plain item */
    bool is_kept;
} ListItem;

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

/* Steps over a word, a quoted name or a string; or over nothing. A doubled quote ends one and begins the next. */
static const char *skip_word(const char *at)
{
    if (*at == '"' || *at == '\'') {
        const char *closing = strchrnul(at + 1, *at);
        return closing + (*closing != '\0');
    }
    while (isalnum((unsigned char)*at) || *at == '_' || *at == '$' || !isascii(*at))
        at++;
    return at;
}

/* Steps over what may join two words of a plain item. NULL if there is nothing of the kind. */
static const char *skip_joint(const char *at)
{
    static const char *const joints[] = {".", "::", "=", "AS "};
    FOR_EACH (joint, joints, COUNT_OF(joints))
        if (strncasecmp(at, *joint, strlen(*joint)) == 0)
            return at + strlen(*joint);
    return NULL;
}

static bool is_kept(const KeptColumns *kept, Text word)
{
    if (word.length > 2 && word.data[0] == '"')
        word = text_slice(word, 1, word.length - 1);
    FOR_EACH (name, kept->names, kept->count)
        if (text_is_ignoring_case(word, *name))
            return true;
    return false;
}

/* `at` is just after a comma. */
static ListItem read_item(const char *at, const KeptColumns *kept)
{
    ListItem item = {0};
    while (at) {
        const char *word = skip_blanks(at), *end = skip_word(word);
        if (end == word)
            break;
        item.is_kept |= is_kept(kept, (Text){word, (size_t)(end - word)});
        end = skip_blanks(end);
        if (*end == ',')
            item.end = end + 1;
        at = skip_joint(end);
    }
    return item;
}

/* Appends the plain items that follow a comma, and gives their end. */
static const char *append_items(Buffer *out, const char *start, const KeptColumns *kept)
{
    size_t length_before = out->length, dropped = 0;
    const char *at = start;
    for (ListItem item; (item = read_item(at, kept)).end; at = item.end) {
        if (item.is_kept)
            buffer_append(out, at, (size_t)(item.end - at));
        else
            dropped++;
    }
    if (dropped >= FEWEST_DROPPED) {
        buffer_printf(out, " ... %zu more,", dropped);
    } else {
        out->length = length_before;
        buffer_append(out, start, (size_t)(at - start));
    }
    return at;
}

void shorten_lists(Buffer *out, const char *statement, const char *const *kept, size_t kept_count)
{
    const KeptColumns columns = {kept, kept_count};
    for (const char *at = statement; *at;) {
        const char *end = skip_word(at);
        end += end == at;
        buffer_append(out, at, (size_t)(end - at));
        at = *at == ',' ? append_items(out, end, &columns) : end;
    }
}
