/* What the parts of `lockgate check` share. */
#ifndef LOCKGATE_CLI_CHECK_H
#define LOCKGATE_CLI_CHECK_H

#include "cli/database_schema.h"
#include "policy/rules.h"

typedef enum { NOTE_ADVICE, NOTE_ERROR } NoteLevel;

typedef struct {
    const Rules *rules;
    Schema schema;
    Arena arena;
    Buffer notes;
} RulesCheck;

/* Says something about a line of the rules file. */
PRINTF_LIKE(4, 5) void check_note(RulesCheck *check, NoteLevel level, int line, const char *format, ...);
/* Gives the latest note the statement that mends it. */
PRINTF_LIKE(2, 3) void check_mend(RulesCheck *check, const char *format, ...);

/* Missing tables, columns and keys. */
void check_fit(RulesCheck *check);
/* These two run queries. False if one failed, and has said why. */
MUST_CHECK bool check_clients(RulesCheck *check);
/* The ways round a rule that the wire cannot show. */
MUST_CHECK bool check_gaps(RulesCheck *check);

#endif
