/* `audit suggest`: the present rules, and those that the traffic calls for. */
#ifndef LOCKGATE_SUGGEST_SUGGEST_H
#define LOCKGATE_SUGGEST_SUGGEST_H

#include "report/summary.h"
#include "suggest/draft.h"

/* Adds to the draft, and appends it as a rules file. The summary must have `names_as_rules`. */
void suggest_write(const Summary *summary, RulesDraft *draft, Mode mode, Buffer *out);

#endif
