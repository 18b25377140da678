/* The ways round a rule that the wire cannot show: grants, functions, triggers, cascades, row-level security. */
#ifndef LOCKGATE_CLI_CHECK_GAPS_H
#define LOCKGATE_CLI_CHECK_GAPS_H

#include "cli/check_notes.h"

/* False if a query failed, and has said why. */
MUST_CHECK bool check_gaps(RulesCheck *check);

#endif
