/* Everything a test needs: cmocka, and the helpers of this folder. Include it as "tests/support/support.h".
 * A helper that cannot do its job fails the test. tests/integration/test_support.c shows each of them in use. */
#ifndef LOCKGATE_TESTS_SUPPORT_H
#define LOCKGATE_TESTS_SUPPORT_H

#include "tests/support/basics.h"
#include "tests/support/child.h"
#include "tests/support/db.h"
#include "tests/support/lockgate.h"
#include "tests/support/postgres.h"
#include "tests/support/raw.h"

#endif
