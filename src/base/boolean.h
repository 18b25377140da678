/* True and false as PostgreSQL spells them. */
#ifndef LOCKGATE_BASE_BOOLEAN_H
#define LOCKGATE_BASE_BOOLEAN_H

#include "base/alloc.h"
#include "base/text.h"

/* Takes true, yes, on, 1, false, no, off and 0 in any letter case, and any start of one that fits no other: "t" and
 * "of", but not "o". It takes no blanks. False, with `value` left alone, for anything else. */
MUST_CHECK bool boolean_parse(Text text, bool *value);

#endif
