/* Whether what the rules name exists, and can be protected. */
#ifndef LOCKGATE_CLI_CHECK_FIT_H
#define LOCKGATE_CLI_CHECK_FIT_H

#include "cli/check_notes.h"

/* Missing tables, columns and keys. */
void check_fit(RulesCheck *check);
/* Roles and databases that `clients` names in vain. False if a query failed, and has said why. */
MUST_CHECK bool check_clients(RulesCheck *check);

#endif
