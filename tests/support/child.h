/* Child processes, given as shell command lines. They read nothing, their output is captured, and they die with the
 * test program. Start them from the main thread. The library owns every Child. */
#ifndef LOCKGATE_TESTS_CHILD_H
#define LOCKGATE_TESTS_CHILD_H

#include "tests/support/basics.h"

#include <sys/types.h>

typedef struct {
    int status; /* the exit status, or 128 plus the signal */
    const char *out;
    const char *err;
} CommandResult;

typedef struct Child Child;

/* Runs a command line to its end. A sanitizer's report on its standard error fails the test. */
PRINTF_LIKE(1, 2) CommandResult run(const char *format, ...);
/* The same, but it has to succeed. Gives its standard output. */
PRINTF_LIKE(1, 2) const char *run_ok(const char *format, ...);

/* Starts one program in the background; write `env NAME=VALUE PROGRAM` to set a variable. */
PRINTF_LIKE(1, 2) Child *child_start(const char *format, ...);
/* The same for a program that refuses to run as root. It runs in the folder, which is given to its user. */
PRINTF_LIKE(2, 3) Child *child_start_unprivileged(const char *folder, const char *format, ...);

pid_t child_pid(const Child *child);
bool child_is_running(Child *child);
void child_signal(Child *child, int signal_number);
/* What it has printed so far. Valid until the next of these two calls on this child. */
const char *child_out(Child *child);
const char *child_err(Child *child);
/* Waits for its end. A sanitizer's report on its standard error fails the test. */
CommandResult child_wait(Child *child);
/* The same, but it has to succeed. Gives its standard output. */
const char *child_wait_ok(Child *child);
/* Fails the test, with what the child printed, if it has ended. */
void child_assert_running(Child *child);
void child_wait_for_port(Child *child, int port);

#endif
