/* `audit suggest`: the rules file that the logged traffic calls for. */
#ifndef LOCKGATE_REPORT_SUGGEST_H
#define LOCKGATE_REPORT_SUGGEST_H

#include "report/summary.h"

/* The summary must have been made with `names_as_rules`. */
void suggest_write(const Summary *summary, Buffer *out);

#endif
