/* The basis of a write whose read may have been on another connection.
 *
 * With a request tag it is that request's read, which is exact. Without one it is the latest read of the client, if the
 * statement has shown signs of a pool: that is best effort, since nothing says which of its requests made the read. */
#ifndef LOCKGATE_CHECKS_SHARED_BASIS_H
#define LOCKGATE_CHECKS_SHARED_BASIS_H

#include "checks/basis.h"

/* `own` is what the connection's reads give. */
Basis shared_basis_of(const Write *write, Basis own);
/* The write is being sent: each of its overwrites uses up a read. */
void shared_basis_use_up(const Case *subject, const TableUse *use);

#endif
