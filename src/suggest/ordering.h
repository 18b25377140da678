/* Proposes `lock_order.tables`, and lists the statements that do not fit it. */
#ifndef LOCKGATE_SUGGEST_ORDERING_H
#define LOCKGATE_SUGGEST_ORDERING_H

#include "suggest/proposal.h"

void propose_order(Proposal *proposal);

#endif
