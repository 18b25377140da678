/* Whether a write's basis is surely the value that the client worked from. Verifying against a wrong basis only
 * refuses a write, but merging from one stores a wrong number. */
#ifndef LOCKGATE_CHECKS_MERGE_BASIS_H
#define LOCKGATE_CHECKS_MERGE_BASIS_H

#include "checks/basis.h"

typedef enum {
    BASIS_DOUBTFUL,
    BASIS_SURE_UNLESS_WRITTEN, /* by this transaction, which the server can tell */
    BASIS_SURE,
} BasisTrust;

BasisTrust merge_trust_in(const Write *write, const Basis *basis);
/* The basis is what the connection wrote in an earlier transaction, and the connection may have been lent to another
 * request since. That would look like a second save, and pass a verification too. */
bool merge_basis_may_be_lent(const Write *write, const Basis *basis);
/* Whether the server has shown the basis, in a reply that the client can have had when it sent the write. */
bool merge_basis_was_shown(const Write *write, const Basis *basis);

#endif
