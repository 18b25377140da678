/* The entries of `allow`: statements that pass as if they carried lockgate:allow. */
#ifndef LOCKGATE_CONFIG_RULES_ALLOW_H
#define LOCKGATE_CONFIG_RULES_ALLOW_H

#include "config/rules.h"

/* 16 hex digits, as the audit log and hints give them. */
MUST_CHECK bool rules_read_fingerprint(const char *written, uint64_t *fingerprint);
/* Once, before any search. */
void rules_sort_allowances(Allowance *allowances, size_t count);
/* Borrowed from the rules. NULL if there is none. */
const Allowance *rules_find_allowance(const Rules *rules, uint64_t fingerprint);

#endif
