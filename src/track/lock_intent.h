/* What one statement adds to the locks of its transaction, for the rule that judges it and the record of orders seen.
 */
#ifndef LOCKGATE_TRACK_LOCK_INTENT_H
#define LOCKGATE_TRACK_LOCK_INTENT_H

#include "state/key.h"
#include "track/case.h"

/* The locks that a statement takes on one table. */
typedef struct LockIntent {
    TableUse *use; /* NULL for advisory locks */
    uint64_t table;
    const char *label;
    uint32_t rank;
    LockMode mode;
    bool is_ours, never_waits;
    bool is_new; /* it surely takes one that the transaction does not have */
    bool has_hidden_rows;
    const Shape *shared_by;  /* it strengthens the share lock that this statement took */
    SortKey lowest, highest; /* of the new rows; of all its rows */
} LockIntent;

/* Whether the statement has an ORDER BY of its own that starts with the key. */
bool intent_follows_key(const Target *target);
/* False if this use takes no lock that has a place in the order. */
bool intent_of_use(const Engine *engine, const Execution *execution, TableUse *use, LockIntent *intent);
bool intent_of_advisory_lock(const Case *subject, const AdvisoryLock *lock, LockIntent *intent, LockRequest *request);
/* Appends a LockRequest for each lock, in the order that the server will take them. */
void intent_append_requests(const Case *subject, const TableUse *use, Buffer *requests);
/* Adds it to the transaction's lock history, and records which locks came before it. */
void intent_record(Engine *engine, Execution *execution, const LockIntent *intent);

#endif
