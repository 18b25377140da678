/* `lockgate explain`: plays a script to a warden, with a stand-in for the server that changes nothing. */
#ifndef LOCKGATE_CLI_EXPLAIN_H
#define LOCKGATE_CLI_EXPLAIN_H

#include "cli/database.h"
#include "policy/warden.h"
#include "session/names.h"

typedef struct {
    FindingSink sink; /* first, so that a finding can be traced back to here */
    PGconn *connection;
    PGresult *settings; /* at login */
    Warden warden;
    Names names;
    Buffer findings; /* lines of output, for the statement under way */
    size_t refusals;
} Explanation;

/* explain_play.c. These give false if the database could not be read, and have said why. */
MUST_CHECK bool explain_log_in(Explanation *explanation, WardenHost *host);
MUST_CHECK bool explain_statement(Explanation *explanation, const Statement *statement, Buffer *out);

/* explain_words.c */
void explain_put_line(Buffer *out, const char *label, Text text);
void explain_put_finding(Buffer *out, const Finding *finding);
/* The verdict, and what leads to it. `error` is the ErrorResponse of a refusal. */
void explain_put_verdict(Buffer *out, const Warden *warden, const Run *run, Text error);

#endif
