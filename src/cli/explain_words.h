/* Puts an execution into words. */
#ifndef LOCKGATE_CLI_EXPLAIN_WORDS_H
#define LOCKGATE_CLI_EXPLAIN_WORDS_H

#include "track/execution.h"

/* explain_words.c */
void explain_put_line(Buffer *out, const char *label, Text text);
void explain_put_finding(Buffer *out, const Finding *finding);
/* The verdict, and what leads to it. `error` is the ErrorResponse of a refusal. */
void explain_put_verdict(Buffer *out, const Engine *engine, const Execution *execution, Text error);

#endif
