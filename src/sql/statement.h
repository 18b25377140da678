/* One statement of a script: its shape, its constants, and what its comments say. */
#ifndef LOCKGATE_SQL_STATEMENT_H
#define LOCKGATE_SQL_STATEMENT_H

#include "sql/constant.h"
#include "sql/encoding.h"

/* constants[first], constants[first + stride], ... In a statement of more than 4 MiB, the stride may be 0: the list was
 * too long to keep, and its one constant is CONSTANT_OTHER. */
typedef struct {
    uint32_t first, count, stride;
} Slot;

typedef struct Statement {
    struct Shape *shape;
    struct BlockSummary *block; /* of a DO; held like the shape */
    Text text;                  /* from the end of the statement before it, up to its own semicolon */
    Dialect dialect;
    const Constant *constants;
    const Slot *slots;
    uint32_t constant_count, slot_count;
    uint32_t references; /* of a kept one */
    bool is_allowed;     /* it carries lockgate:allow, or the tag lockgate='allow' */
    Text allowance;      /* the inside of that comment, which may give a reason */
    Text tags;           /* the inside of its sqlcommenter (key='value',...) or marginalia (key:value,...) comment */
} Statement;

/* Calls `visit` with each word and quoted name outside comments, in lower case, until it returns true. Gives whether it
 * did. With `looks_in_strings`, as for the body of a DO block, words inside strings count too. */
bool statement_find_word(const Statement *statement, bool looks_in_strings, bool (*visit)(Text word, void *context),
                         void *context);
/* A copy that outlives its script and text, in one block; NULL if memory ran out. It holds its shape. */
MUST_CHECK Statement *statement_keep(const Statement *statement);
Statement *statement_retain(Statement *kept);
void statement_release(Statement *kept);

#endif
