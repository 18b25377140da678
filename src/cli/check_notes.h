/* What `lockgate check` has to say about a rules file: collected by its parts, then printed in order. */
#ifndef LOCKGATE_CLI_CHECK_NOTES_H
#define LOCKGATE_CLI_CHECK_NOTES_H

#include "cli/database_schema.h"
#include "config/rules.h"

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

/* Prints the notes and a verdict, and gives the exit status. `path` is the rules file's. With `is_script`, all but the
 * SQL is a comment. */
int check_print_notes(RulesCheck *check, const char *path, bool is_script);

#endif
