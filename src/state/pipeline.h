/* How far a connection's statements have come, which are numbered as they are judged.
 *
 * Statements may be sent well ahead of their replies. What one does to the transaction is therefore applied twice: to
 * `predicted` when it is sent, and to `confirmed` when it is answered. Up to the next Sync the prediction is exact,
 * since after an error the server skips the rest. */
#ifndef LOCKGATE_STATE_PIPELINE_H
#define LOCKGATE_STATE_PIPELINE_H

#include "state/pending_writes.h"
#include "state/transaction.h"

typedef struct {
    Transaction predicted, confirmed;
    bool is_unsure;                  /* `predicted` cannot be trusted until all replies are in */
    bool is_unsettling;              /* it will be so after the next Sync */
    uint64_t serial, sent, answered; /* the latest statement that is numbered, sent and answered */
    uint64_t ready_at;         /* the latest whose whole batch is answered, so that the client can have seen its rows */
    uint64_t boundary_at;      /* the latest that ends a transaction, or rolls part of it back */
    uint64_t effects_at;       /* the latest whose triggers or functions may change any row */
    uint64_t unforeseeable_at; /* the latest that changes what was seen or locked, other than by writing */
    PendingWrites writes;
} Pipeline;

#endif
