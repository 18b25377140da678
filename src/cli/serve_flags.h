/* The flags of `lockgate serve`, and the LOCKGATE_* variables that stand in for them. */
#ifndef LOCKGATE_CLI_SERVE_FLAGS_H
#define LOCKGATE_CLI_SERVE_FLAGS_H

#include "proxy/server.h"

#include <stdio.h>

/* Its strings are borrowed from the arguments and the environment. */
typedef struct {
    ServerOptions server; /* all but `upstream` */
    const char *upstream, *rules, *audit_log, *audit_key;
    uint32_t drain_timeout_ms;
    bool wants_help;
} ServeFlags;

/* A flag wins over its variable. On failure `error` has one line that says what to do. */
MUST_CHECK bool serve_flags_parse(ServeFlags *flags, int argc, char **argv, Buffer *error);
void serve_flags_print_help(FILE *out);

#endif
