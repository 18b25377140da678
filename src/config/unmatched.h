/* Finds the rules that name nothing in a database. The caller runs the query, on any connection to that database. */
#ifndef LOCKGATE_CONFIG_UNMATCHED_H
#define LOCKGATE_CONFIG_UNMATCHED_H

#include "config/rules.h"

/* Takes one text parameter, and gives a row with one text field for each table or column that is missing. */
extern const char UNMATCHED_RULES_SQL[];

void unmatched_append_parameter(Buffer *out, const Rules *rules);
/* Reads such a field: the rule, and its column that is missing (NULL if the table is). Both are borrowed from `rules`.
 */
MUST_CHECK bool unmatched_read_row(const Rules *rules, Text field, const TableRule **rule, const char **column);

#endif
