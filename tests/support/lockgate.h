/* `lockgate serve` as a child process. LOCKGATE names the program; the default is build/lockgate. */
#ifndef LOCKGATE_TESTS_LOCKGATE_H
#define LOCKGATE_TESTS_LOCKGATE_H

#include "tests/support/child.h"

#include <jansson.h>

typedef struct {
    int upstream_port;
    const char *upstream;    /* a whole URL, in place of the port */
    const char *rules;       /* the text of the rules file; NULL for none */
    const char *flags;       /* more of the command line */
    const char *environment; /* "NAME=VALUE ..." */
} LockgateOptions;

typedef struct {
    int port;
    const char *url;
    const char *rules_path;
    const char *audit_path;
    Child *child; /* for signals and standard error */
} Lockgate;

const char *lockgate_program(void);

/* Returns once it listens. */
Lockgate lockgate_start(LockgateOptions options);
/* Sends SIGTERM and waits, so close your connections first. An exit status but 0, or a sanitizer's report, fails
 * the test. Stop every instance: that is when leaks are found. */
void lockgate_stop(Lockgate *proxy);
void lockgate_wait_for_message(const Lockgate *proxy, const char *part_of_standard_error);
/* Its resident memory, without mapped files. */
long lockgate_resident_kilobytes(const Lockgate *proxy);

/* The first audit record with this rule and action (NULL: any), once there is one. The library owns it. */
json_t *lockgate_wait_for_record(const Lockgate *proxy, const char *rule, const char *action);
/* How many such records there are now. */
size_t lockgate_count_records(const Lockgate *proxy, const char *rule, const char *action);
/* A field of a record: a string as it is, any other value as compact JSON, and "" if it is absent. */
const char *record_field(const json_t *record, const char *name);

#endif
