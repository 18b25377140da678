/* A statement without its values: comments are gone, and each slot is a marker that the parser reads as 1, '' or $1.
 * Its hash names the shape, and it is all that the parser ever sees, so no fact can depend on a value. */
#ifndef LOCKGATE_SQL_NEUTRAL_H
#define LOCKGATE_SQL_NEUTRAL_H

#include "sql/lexer.h"

/* A form feed, the stand-in, a blank, a form feed. The parser takes form feeds for blanks, and trimming spares them. */
enum { MARKER_SIZE = 5, MARKER_STAND_IN = 1, MARKER_PADDING = 3 };
#define MARKER_NUMBER "\f1  \f"
#define MARKER_STRING "\f'' \f"
#define MARKER_PARAMETER "\f$1 \f"

typedef struct {
    Text text;
    const uint32_t *places; /* where each slot's marker starts */
    size_t slot_count;
    bool is_disguised; /* see encoding.h */
    bool is_unterminated;
    bool is_partial; /* it was too large to read, and this may be only its start */
} Neutral;

static inline bool neutral_is_blank(char byte)
{
    return lexer_is_blank(byte) && byte != '\f';
}

static inline bool neutral_is_parameter(const Neutral *neutral, size_t slot)
{
    return neutral->text.data[neutral->places[slot] + MARKER_STAND_IN] == '$';
}

/* The first slot whose marker ends after `offset`, or slot_count. */
size_t neutral_slot_from(const Neutral *neutral, size_t offset);

/* Steps through text that has no comments or real strings. Gives a word, a name with its quotes, or one other byte;
 * empty at the end. */
Text neutral_next_word(Text text, size_t *at);
/* Whether the word is one of those in the list, which has a space after each. */
bool neutral_word_is_among(Text word, const char *list);
/* 1 for an opening parenthesis or bracket, -1 for a closing one, otherwise 0. */
int neutral_nesting_of(Text word);

/* Appends about `limit` bytes at most, in the client's encoding, with $1, $2, ... for the slots. */
void neutral_append_numbered(Buffer *out, const Neutral *neutral, size_t limit);

/* The least that a word or sign costs, however short it is. */
enum { COST_OF_A_WORD = 3 };

/* What parsing will cost, in bytes of ordinary SQL; any figure above `limit` may stand for a larger one.
 * SIZE_MAX if memory ran out. */
size_t neutral_parse_cost(const Neutral *neutral, size_t limit);

#endif
