/* Checks the chain of one instance's log, line by line. After a fault it picks the chain up again, to find the next. */
#ifndef LOCKGATE_REPORT_VERIFY_H
#define LOCKGATE_REPORT_VERIFY_H

#include "audit/chain.h"
#include "report/lines.h"

typedef struct Verifier Verifier;

typedef struct {
    char *const *key_paths;
    size_t key_count;
    const char *head;    /* a hash, or the start of one, that must be in the chain; or NULL */
    bool may_start_late; /* the first record need not be the first of a file */
} VerifyOptions;

typedef struct {
    uint64_t records, faults, chains;
    ChainHead head;
} VerifyResult;

/* Borrows the options and `out`, where it appends a line for each of the first faults and notes: "FILE:LINE: ...".
 * NULL, with the cause in `out`, if a key cannot be used. */
MUST_CHECK Verifier *verifier_new(const VerifyOptions *options, Buffer *out);
void verifier_add(Verifier *verifier, const LogLine *line);
/* Appends the verdict, and frees it. */
VerifyResult verifier_finish(Verifier *verifier);

#endif
