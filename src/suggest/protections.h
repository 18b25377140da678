/* Proposes `guard` and `append_only` where the log gives a reason, and the constraints that would do the same. */
#ifndef LOCKGATE_SUGGEST_PROTECTIONS_H
#define LOCKGATE_SUGGEST_PROTECTIONS_H

#include "suggest/proposal.h"

void propose_protections(Proposal *proposal);

#endif
