/* `audit suggest`: the rules file that the logged traffic calls for. */
#ifndef LOCKGATE_AUDIT_SUGGEST_H
#define LOCKGATE_AUDIT_SUGGEST_H

#include "audit/summary.h"

/* The summary must have been made with `names_as_rules`. */
void suggest_write(const Summary *summary, Buffer *out);

#endif
