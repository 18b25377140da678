/* `lockgate top`, against a running proxy. */
#include "tests/support/support.h"

#include <sys/stat.h>
#include <unistd.h>

static Postgres server;
static PGconn *direct, *holder, *waiter;
static Lockgate proxy;
static const char *socket_path;

static void start(const char *rules)
{
    db_run(direct, "DROP TABLE IF EXISTS items; CREATE TABLE items (id int PRIMARY KEY, qty int);"
                   "INSERT INTO items VALUES (1, 10)");
    socket_path = formatted("%s/admin.sock", scratch_folder());
    proxy = lockgate_start((LockgateOptions){.upstream_port = server.port,
                                             .rules = rules,
                                             .flags = formatted("--workers 2 --admin-socket %s", socket_path)});
    holder = db_connect_with(proxy.port, "application_name=shop");
    waiter = db_connect_with(proxy.port, "application_name=jobs");
}

static int stop(void **state)
{
    PQfinish(holder);
    PQfinish(waiter);
    lockgate_stop(&proxy);
    assert_int_equal(access(socket_path, F_OK), -1);
    return 0;
}

static const char *top(const char *flags)
{
    return run_ok("%s top --once --admin-socket %s %s", lockgate_program(), socket_path, flags);
}

/* Waits for a wait of this kind, and checks the backends on its two sides. */
static void assert_waits(const char *kind, const char *other_side)
{
    const char *answer = NULL;
    WAIT_UNTIL(strstr(answer = top("--json"), formatted("\"kind\":\"%s\"", kind)));
    json_t *view = json_loads(answer, 0, NULL);
    int waiter_pid = 0, holder_pid = 0;
    assert_int_equal(json_unpack(view, "{s:[{s:{s:i}, s:{s:i}}!]}", "waits", "waiter", "backend_pid", &waiter_pid,
                                 other_side, "backend_pid", &holder_pid),
                     0);
    assert_int_equal(waiter_pid, PQbackendPID(waiter));
    assert_int_equal(holder_pid, PQbackendPID(holder));
    json_decref(view);
}

static void a_row_lock_shows_both_sides_and_their_places_but_no_value(void **state)
{
    start(NULL);
    assert_string_equal(top(""), "connections: 2, waiting or slow: 0\n");
    db_run(holder, "BEGIN; UPDATE items SET qty = qty + 987654 WHERE id = 1 /*action='refill%%1b[2J'*/");
    db_send(waiter, "UPDATE items SET qty = qty - 987654 WHERE id = 1 /*job='sell'*/");
    db_wait_until_blocked(direct, waiter);
    assert_waits("lock", "holder");
    const char *text = top("");
    assert_contains(text, formatted("waits   pid %d  jobs", PQbackendPID(waiter)));
    assert_contains(text, "UPDATE items SET qty = qty - $1 WHERE id = $2\n          job=sell\n");
    assert_contains(text, formatted("for     pid %d  shop", PQbackendPID(holder)));
    assert_contains(text, "UPDATE items SET qty = qty + $1 WHERE id = $2\n          action=refill\\u001b[2J\n");
    assert_lacks(text, "987654");
    db_run(holder, "COMMIT");
    assert_string_equal(db_receive(waiter), "UPDATE 1");
    assert_string_equal(top("--json"), "{\"connections\":2,\"waits\":[]}\n");
}

static void a_read_that_waits_in_a_prelude_is_shown_as_the_client_wrote_it(void **state)
{
    start("tables: {items: {guard: [qty], strategy: pessimistic}}");
    db_run(holder, "BEGIN; SELECT id FROM items WHERE id = 1 FOR UPDATE");
    db_run(waiter, "BEGIN");
    db_send(waiter, "SELECT qty FROM items WHERE id = 1");
    assert_waits("lock", "holder");
    assert_contains(top(""), "SELECT qty FROM items WHERE id = $1\n");
    db_run(holder, "COMMIT");
    assert_string_equal(db_receive(waiter), "10");
}

static void a_turn_shows_both_checks(void **state)
{
    start("tables: {items: {guard: [qty]}}\ntimeouts: {turn: 1min}");
    db_run(holder, "BEGIN");
    db_run(holder, "SELECT qty FROM items WHERE id = 1 /*action='buy'*/");
    db_run(waiter, "BEGIN");
    db_send(waiter, "SELECT id, qty FROM items WHERE id = 1 /*job='sell'*/");
    assert_waits("turn", "holder");
    const char *text = top("");
    assert_contains(text, "SELECT id, qty FROM items WHERE id = $1\n          job=sell\n");
    assert_contains(text, "SELECT qty FROM items WHERE id = $1\n          action=buy\n");
    db_run(holder, "UPDATE items SET qty = 9 WHERE id = 1; COMMIT");
    assert_string_equal(db_receive(waiter), "1,9");
}

static void a_migration_shows_the_oldest_transaction(void **state)
{
    start(NULL);
    db_run(holder, "BEGIN; SELECT count(*), pg_sleep(0.01) FROM items");
    db_send(waiter, "ALTER TABLE items ADD COLUMN memo text");
    assert_waits("migration", "oldest_transaction");
    db_run(holder, "COMMIT");
    assert_string_equal(db_receive(waiter), "ALTER TABLE");
}

static void only_the_owner_can_open_the_socket_and_a_wrong_path_says_what_to_do(void **state)
{
    start(NULL);
    struct stat status;
    assert_int_equal(stat(socket_path, &status), 0);
    assert_int_equal(status.st_mode & ALLPERMS, 0600);
    CommandResult result = run("%s top --admin-socket %s.missing", lockgate_program(), socket_path);
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "give serve and top the same --admin-socket");
}

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){0});
    direct = db_connect(server.port);
    return 0;
}

static int leave_server(void **state)
{
    PQfinish(direct);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_row_lock_shows_both_sides_and_their_places_but_no_value, stop),
        cmocka_unit_test_teardown(a_read_that_waits_in_a_prelude_is_shown_as_the_client_wrote_it, stop),
        cmocka_unit_test_teardown(a_turn_shows_both_checks, stop),
        cmocka_unit_test_teardown(a_migration_shows_the_oldest_transaction, stop),
        cmocka_unit_test_teardown(only_the_owner_can_open_the_socket_and_a_wrong_path_says_what_to_do, stop),
    };
    return cmocka_run_group_tests(tests, start_server, leave_server);
}
