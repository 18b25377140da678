/* Holds the log of one test run against the baseline, and words the result. */
#ifndef LOCKGATE_GATE_VERDICT_H
#define LOCKGATE_GATE_VERDICT_H

#include "gate/baseline.h"

typedef struct {
    char *log_path;
    int64_t since_ms; /* earlier records are another run's */
    const Baseline *baseline;
    const char *new_baseline_path; /* not NULL: accept every pattern, and save them there */
} GateJudging;

/* Whether the run passes. It does not if the log is incomplete. `out` gets text for a terminal. */
MUST_CHECK bool gate_judge(const GateJudging *judging, Buffer *out);

#endif
