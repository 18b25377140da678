/* The command line of `lockgate audit`. */
#ifndef LOCKGATE_CLI_AUDIT_FLAGS_H
#define LOCKGATE_CLI_AUDIT_FLAGS_H

#include "report/filter.h"
#include "report/show.h"
#include "report/verify.h"

typedef enum { AUDIT_SHOW, AUDIT_REPORT, AUDIT_SUGGEST, AUDIT_VERIFY, AUDIT_COMMANDS } AuditCommand;

enum { AUDIT_MOST_KEYS = 32 };

/* Points into argv. */
typedef struct {
    AuditCommand command;
    char **files;
    size_t file_count;
    Filter filter;
    ShowFormat format;
    bool follows, observes;
    const char *html_path, *rules_path;
    size_t top;
    VerifyOptions verify;
    char *key_paths[AUDIT_MOST_KEYS];
} AuditFlags;

/* False if there is nothing to run: it has printed help or an error, and `status` is the exit status. Either way,
 * free the filter. */
MUST_CHECK bool audit_flags_parse(int argc, char **argv, AuditFlags *flags, int *status);

#endif
