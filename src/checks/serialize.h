/* `serialize_by`: under one value, check-then-write runs as if one at a time, also across instances.
 *
 * Just ahead of a read, the server gives a digest of its answer. A write locks its values, runs the reads of those
 * values again, and fails if a digest differs. If the answer changes between the digest and the client's own read, the
 * write fails although it could have passed; never the other way round, unless the answer also changes back. */
#ifndef LOCKGATE_CHECKS_SERIALIZE_H
#define LOCKGATE_CHECKS_SERIALIZE_H

#include "checks/check.h"

extern const Check serialize_check;

#endif
