/* The one pass over a client's text: cuts it into statements, and each into a neutral text and its constants. */
#ifndef LOCKGATE_SQL_SPLITTER_H
#define LOCKGATE_SQL_SPLITTER_H

#include "sql/neutral.h"

typedef struct {
    Script *script; /* for its storage */
    Text text;
    Dialect dialect;
    Lexer lexer;
    bool disguises;
    bool takes_rest; /* the caller sets this to have all that is left as one statement, which is partial */
    bool is_done;
    size_t start; /* of the next statement */
} Splitter;

void splitter_start(Splitter *splitter, Script *script, Text text, Dialect dialect);
/* Reads up to the next semicolon that ends a statement, and appends to the script's constants and slots. The statement
 * gets no shape and no pointers to those. The neutral text is empty if there were only blanks and comments, and lasts
 * until the next call. False if memory ran out. */
MUST_CHECK bool splitter_next(Splitter *splitter, Statement *statement, Neutral *neutral);

#endif
