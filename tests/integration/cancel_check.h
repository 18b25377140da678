/* One check that several tests of the server make. */
#ifndef LOCKGATE_TESTS_CANCEL_CHECK_H
#define LOCKGATE_TESTS_CANCEL_CHECK_H

#include "tests/support/support.h"

/* Blocks `waiter` on a lock, cancels it, and checks that its session goes on. Closes it. */
static inline void assert_cancel_works(const Postgres *server, PGconn *waiter)
{
    PGconn *holder = db_connect(server->port);
    db_run(holder, "SELECT pg_advisory_lock(1)");
    db_send(waiter, "SELECT pg_advisory_lock(1)");
    db_wait_until_blocked(holder, waiter);
    assert_int_equal(PQrequestCancel(waiter), 1);
    assert_string_equal(db_receive(waiter), "error 57014");
    assert_answer(waiter, "SELECT 1", "1");
    PQfinish(waiter);
    PQfinish(holder);
}

#endif
