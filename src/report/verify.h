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
    /* For a report, which may be given the files of several instances, and no key. A file that does not go on from an
     * earlier one then counts as a gap, and signed records with no key at hand as unchecked. No notes are written. */
    bool is_lenient;
} VerifyOptions;

typedef struct {
    uint64_t records, faults, chains;
    uint64_t gaps;      /* places where the check begins after records that were not given */
    uint64_t unchecked; /* records whose key is not at hand */
    bool has_key;
    ChainHead head;
} VerifyResult;

/* Borrows the options and `out`, where it appends a line for each of the first faults and notes: "FILE:LINE: ...".
 * NULL, with the cause in `out`, if a key cannot be used. */
MUST_CHECK Verifier *verifier_new(const VerifyOptions *options, Buffer *out);
void verifier_add(Verifier *verifier, const LogLine *line);
/* Frees it. */
VerifyResult verifier_finish(Verifier *verifier);
/* The last line of `audit verify`. */
void verify_append_verdict(const VerifyResult *result, Buffer *out);

#endif
