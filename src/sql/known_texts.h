/* Drivers send the same text in Parse again and again, with other parameters. A short text that has come twice is kept
 * with its statement, and is not read a third time. All zeroes is empty; it belongs to the thread of its shapes. */
#ifndef LOCKGATE_SQL_KNOWN_TEXTS_H
#define LOCKGATE_SQL_KNOWN_TEXTS_H

#include "sql/statement.h"

enum { KNOWN_TEXT_SLOTS = 512, LONGEST_KNOWN_TEXT = 4096 };

typedef struct {
    uint64_t hash;
    char *text; /* NULL: it has come once */
    size_t length;
    Statement *statement; /* held */
} KnownText;

typedef struct {
    KnownText slots[KNOWN_TEXT_SLOTS];
} KnownTexts;

/* A new reference, or NULL. Then `*slot` is where to offer the statement once it is read, or NULL. */
Statement *known_texts_find(KnownTexts *known, Text text, Dialect dialect, KnownText **slot);
void known_texts_keep(KnownText *slot, Text text, Statement *kept);
void known_texts_free(KnownTexts *known);

#endif
