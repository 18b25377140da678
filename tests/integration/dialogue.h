/* Conversations written as text, one message to a line, for the tests of the protocol:
 *
 *     Q sql           P name sql        B portal statement value...      E portal [rows]
 *     D S|P name      C S|P name        d data       c       f       F oid value...       S       H       X
 *     <12Z            sends what is above, and reads up to a 1, then up to a 2, then up to a Z
 *
 * A name of `-` is the unnamed one. Data gets a line break. In a file, %xE9 stands for a byte, and there are two
 * short forms:
 *
 *     ask sql         Q sql, then <Z
 *     run sql         P - sql, B - -, E -
 */
#ifndef LOCKGATE_TESTS_DIALOGUE_H
#define LOCKGATE_TESTS_DIALOGUE_H

#include "tests/support/support.h"

/* Takes the first line off `rest`. */
Text dialogue_next_line(Text *rest);
void dialogue_put(RawClient *client, Text line);
/* Plays it, and gives the replies in words, one to a line, without what differs from one connection to the next. */
const char *dialogue_play(RawClient *client, const char *dialogue);

typedef struct {
    const char *name;
    const char *text;
} Dialogue;

/* Appends a Dialogue for each "== name" of a file in tests/dialogues. */
void dialogue_read_file(const char *name, Buffer *dialogues);
/* What the dialogues of those files start from, and run under. */
const char *dialogue_schema(void);
const char *dialogue_rules(void);

#endif
