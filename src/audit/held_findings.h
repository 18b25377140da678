/* Findings that count only if their transaction commits. All zeroes is empty. It owns copies of them. */
#ifndef LOCKGATE_AUDIT_HELD_FINDINGS_H
#define LOCKGATE_AUDIT_HELD_FINDINGS_H

#include "audit/finding.h"
#include "base/buffer.h"

typedef struct {
    Buffer items; /* by ascending serial */
    size_t size;
} HeldFindings;

/* `serial` is that of the statement. Once they take 8 MiB, further ones are only counted. */
void held_findings_add(HeldFindings *held, const Finding *finding, uint64_t serial);
/* Drops those of this statement and all later ones, as ROLLBACK TO does. 0 drops all, and frees the memory. */
void held_findings_drop_from(HeldFindings *held, uint64_t serial);
/* Gives each a record of its own. */
void held_findings_record(const HeldFindings *held, FindingSink *sink);

#endif
