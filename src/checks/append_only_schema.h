/* A schema change does not take from an append-only table what UPDATE and DELETE may not. */
#ifndef LOCKGATE_CHECKS_APPEND_ONLY_SCHEMA_H
#define LOCKGATE_CHECKS_APPEND_ONLY_SCHEMA_H

#include "checks/check.h"

extern const Check append_only_schema_check;

/* For the statement itself, or one in its DO block. */
MUST_CHECK Need append_only_judge_schema_change(Case *subject, const Facts *facts);

#endif
