/* Runs the test suite as a child process, with this process's standard streams. */
#ifndef LOCKGATE_GATE_SUITE_PROCESS_H
#define LOCKGATE_GATE_SUITE_PROCESS_H

#include "base/buffer.h"

#include <signal.h>

typedef struct {
    int status;       /* as a shell gives it: 127 if there is no such program, 128 plus a signal that ended it */
    bool is_finished; /* it started, and no signal came to it or to this process */
} SuiteResult;

/* Call this before any thread is started. It blocks the signals that suite_run() waits for, and gives them. */
sigset_t suite_block_signals(void);
/* Waits for its end, and passes on SIGHUP, SIGINT and SIGTERM. If it cannot start, `error` says why. */
SuiteResult suite_run(char *const *command, char *const *environment, const sigset_t *signals, Buffer *error);

#endif
