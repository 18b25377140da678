/* Proposes `serialize_by`, and the constraints that would do the same.
 *
 * That rule binds every read under its key, and refuses the connection's next write if the answer has changed. After a
 * page, or after another request's read, that is a false error. So it is proposed only where each such read in the log
 * is known to be a check. */
#ifndef LOCKGATE_SUGGEST_SERIALIZING_H
#define LOCKGATE_SUGGEST_SERIALIZING_H

#include "suggest/proposal.h"

void propose_serializing(Proposal *proposal);

#endif
