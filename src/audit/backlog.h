/* What the workers have found and the writer has not yet written, in bounded memory.
 *
 *     sink (one per thread)           backlog (under one lock, which is never held over I/O)
 *     key -> count, Fold* ----------> key -> Fold {the first finding, repeats not yet queued}
 *            ^ no lock                queue of QueuedRecord -> the writer
 *
 * A repeat only adds to its thread's count. Whoever needs the totals collects the differences.
 *
 * A finding that has no room in the queue (see shares.h) stays a count in its Fold. It is dropped only if its sink
 * fills with other keys before there is room. */
#ifndef LOCKGATE_AUDIT_BACKLOG_H
#define LOCKGATE_AUDIT_BACKLOG_H

#include "audit/encode.h"
#include "audit/log.h"

typedef struct Backlog Backlog;
typedef struct QueuedRecord QueuedRecord;

Backlog *backlog_new(size_t queue_limit);
void backlog_free(Backlog *backlog);
FindingSink *backlog_new_sink(Backlog *backlog);

/* Events are taken even when the queue is full. EVENT_REOPEN, which only the writer adds, goes ahead of what waits:
 * readers sort files by the time of their first record. */
void backlog_add_event(Backlog *backlog, const LogEvent *event);
/* Queues a record for each key that has had repeats. False if some found no room, and are kept for the next call. */
bool backlog_queue_repeats(Backlog *backlog);
/* A new file should show the lock orders too: each is written again after it is next seen. */
void backlog_forget_orders(Backlog *backlog);

/* For the writer. Waits until there is an entry (if it `wants_entries`), a wake-up, or this steady time. */
void backlog_wait(Backlog *backlog, bool wants_entries, int64_t until_ms);
void backlog_wake(Backlog *backlog);
bool backlog_has_records(Backlog *backlog);
/* The oldest entries, which stay in the queue until they are popped. Queues the count of dropped records when due. */
size_t backlog_peek(Backlog *backlog, const QueuedRecord **entries, size_t limit);
void backlog_pop(Backlog *backlog, size_t count);
void entry_encode(const QueuedRecord *entry, Buffer *out);
void backlog_set_stalled(Backlog *backlog, bool is_stalled);

/* Fills in `written`, `dropped`, `queued` and `is_failing`. */
void backlog_status(Backlog *backlog, AuditStatus *status);
/* Appends an AuditCount for each. Their names last as long as the backlog. */
void backlog_counts(Backlog *backlog, Buffer *counts);

#endif
