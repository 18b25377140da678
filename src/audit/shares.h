/* How much of the queue each client holds, so that one client's flood leaves room for the others.
 *
 * A client may add a record only while it holds no more than a multiple of the room that is still free. So a session
 * alone stops at a third of the queue, an application at half, and a login (host, user and database) at two thirds.
 * Each further flood takes such a part of what is left, and a client that holds little always finds room. */
#ifndef LOCKGATE_AUDIT_SHARES_H
#define LOCKGATE_AUDIT_SHARES_H

#include "audit/finding.h"

typedef enum { SHARE_LOGIN, SHARE_APPLICATION, SHARE_SESSION, SHARE_LEVELS } ShareLevel;

/* Whom a record is charged to. */
typedef struct {
    uint64_t keys[SHARE_LEVELS];
} ShareOwner;

/* All zeroes is empty, and it holds no memory once all is given back. Not locked. */
typedef struct {
    struct QueueShare *by_key;
} QueueShares;

ShareOwner shares_owner_of(const Finding *finding);
bool shares_allow(const QueueShares *shares, const ShareOwner *owner, size_t free_bytes);
void shares_take(QueueShares *shares, const ShareOwner *owner, size_t bytes);
void shares_give_back(QueueShares *shares, const ShareOwner *owner, size_t bytes);

#endif
