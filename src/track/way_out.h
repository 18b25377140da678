/* The line of the rules file that would let a refused statement through, for the hint of its error. */
#ifndef LOCKGATE_TRACK_WAY_OUT_H
#define LOCKGATE_TRACK_WAY_OUT_H

#include "track/execution.h"

/* Appends one sentence, or nothing where no rule caused the error. `execution` may be NULL. */
void way_out_append(Buffer *hint, const Engine *engine, const Execution *execution, const Verdict *verdict);

#endif
