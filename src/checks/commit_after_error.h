/* PostgreSQL answers COMMIT of an aborted transaction with a quiet rollback, which many drivers take for success. Where
 * the abort was lockgate's, the COMMIT still ends the transaction, and then fails. */
#ifndef LOCKGATE_CHECKS_COMMIT_AFTER_ERROR_H
#define LOCKGATE_CHECKS_COMMIT_AFTER_ERROR_H

#include "checks/check.h"

extern const Check commit_after_error_check;

#endif
