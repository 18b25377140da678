/* Proposes the `outside_transaction` and `allow` entries that the traffic needs, and lists what is still refused. */
#ifndef LOCKGATE_SUGGEST_EXCEPTIONS_H
#define LOCKGATE_SUGGEST_EXCEPTIONS_H

#include "suggest/proposal.h"

/* Call it once the draft has its guards. */
void propose_exceptions(Proposal *proposal);

#endif
