/* Verdicts as audit findings and as errors. */
#ifndef LOCKGATE_TRACK_FINDINGS_H
#define LOCKGATE_TRACK_FINDINGS_H

#include "track/execution.h"

/* Records why the connection is being closed, and appends the FATAL error that says so. */
void engine_report_closing(Engine *engine, Rule rule, const char *sqlstate, const char *message, Buffer *error);
/* Who it is about, and which statement. It borrows from both; `execution` may be NULL. */
Finding engine_finding_on(const Engine *engine, const Execution *execution, Rule rule, Action action);
/* Writes a finding. `execution` and `prelude` may be NULL. */
void engine_report(Engine *engine, const Execution *execution, const Verdict *verdict, const Prelude *prelude);
/* Writes the finding, and appends its ErrorResponse. */
void engine_refuse(Engine *engine, const Execution *execution, const Verdict *verdict, const Prelude *prelude,
                   bool is_fatal, Buffer *error);
/* For a verdict whose `text` is the whole message. */
void word_plainly(const Verdict *verdict, Wording *wording);
void engine_take_unmatched(Engine *engine, Text field);

#endif
