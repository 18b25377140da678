#include "sql/known_texts.h"

#include "base/hash.h"
#include "sql/shape.h"

#include <stdlib.h>

static void empty(KnownText *slot)
{
    free(slot->text);
    statement_release(slot->statement);
    *slot = (KnownText){0};
}

static bool holds(const KnownText *slot, Text text, Dialect dialect)
{
    return slot->text && text_equals((Text){slot->text, slot->length}, text) &&
           slot->statement->dialect.encoding == dialect.encoding &&
           slot->statement->dialect.has_backslash_escapes == dialect.has_backslash_escapes;
}

Statement *known_texts_find(KnownTexts *known, Text text, Dialect dialect, KnownText **slot)
{
    *slot = NULL;
    if (text.length > LONGEST_KNOWN_TEXT)
        return NULL;
    uint64_t hash = hash_text(0, text);
    KnownText *found = &known->slots[hash % KNOWN_TEXT_SLOTS];
    if (found->hash == hash && holds(found, text, dialect) && shape_touch(found->statement->shape))
        return statement_retain(found->statement);
    *slot = found->hash == hash ? found : NULL;
    empty(found);
    found->hash = hash;
    return NULL;
}

void known_texts_keep(KnownText *slot, Text text, Statement *kept)
{
    slot->text = alloc_substring(text.data, text.length);
    slot->length = text.length;
    slot->statement = statement_retain(kept);
}

void known_texts_free(KnownTexts *known)
{
    FOR_EACH (slot, known->slots, KNOWN_TEXT_SLOTS)
        empty(slot);
}
