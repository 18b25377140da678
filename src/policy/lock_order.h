/* What one statement adds to the locks of its transaction, for the rule that judges it and the record of orders seen.
 */
#ifndef LOCKGATE_POLICY_LOCK_ORDER_H
#define LOCKGATE_POLICY_LOCK_ORDER_H

#include "policy/judge.h"

/* The locks that a statement takes on one table. */
typedef struct {
    Use *use; /* NULL for advisory locks */
    uint64_t table;
    const char *label;
    uint32_t rank;
    LockMode mode;
    bool is_ours, never_waits;
    bool is_new; /* it surely takes one that the transaction does not have */
    bool has_hidden_rows;
    const Shape *shared_by;  /* it strengthens the share lock that this statement took */
    SortKey lowest, highest; /* of the new rows; of all its rows */
} Claim;

/* Whether the statement has an ORDER BY of its own that starts with the key. */
bool claim_follows_key(const Target *target);
/* False if this use takes no lock that has a place in the order. */
bool claim_of_use(const Warden *warden, const Run *run, Use *use, Claim *claim);
bool claim_of_advisory_lock(const Case *subject, const AdvisoryLock *lock, Claim *claim, LockRequest *request);
/* Appends a LockRequest for each lock, in the order that the server will take them. */
void claim_append_requests(const Case *subject, const Use *use, Buffer *requests);
/* Adds it to the transaction's trail, and records which locks came before it. */
void claim_record(Warden *warden, Run *run, const Claim *claim);

#endif
