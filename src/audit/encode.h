/* Findings and the log's own events as the members of a JSON object: the body that the chain then frames. */
#ifndef LOCKGATE_AUDIT_ENCODE_H
#define LOCKGATE_AUDIT_ENCODE_H

#include "audit/finding.h"
#include "base/buffer.h"

/* Bytes kept of a statement, of a name, and columns kept of a list. What is cut ends in "...". */
enum { AUDIT_TEXT_LIMIT = 8192, AUDIT_NAME_LIMIT = 256, AUDIT_COLUMN_LIMIT = 64 };

/* What the log says of itself, in `rule`. */
typedef enum { EVENT_START, EVENT_STOP, EVENT_RELOAD, EVENT_REOPEN, EVENT_DROPPED, EVENT_TORN, EVENT_COUNT } EventKind;

typedef struct {
    EventKind kind;
    bool has_failed;
    const char *rules_digest, *detail;
    Text rules;     /* the file */
    Text fragment;  /* of a torn line */
    uint64_t count; /* 0 counts as 1 */
} LogEvent;

const char *event_name(EventKind kind);

/* A copy within the limits, in one block of `*size` bytes, for free(). */
Finding *finding_copy(const Finding *finding, size_t *size);

/* Both set `out->failed` if memory ran out. Repeats leave out what was true of the first finding alone. */
void encode_finding(const Finding *finding, int64_t time_ms, uint64_t count, bool is_repeat, Buffer *out);
void encode_event(const LogEvent *event, int64_t time_ms, Buffer *out);
/* Adds `pid` to the members in `out`. */
void encode_process(Buffer *out);

#endif
