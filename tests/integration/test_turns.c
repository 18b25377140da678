/* Turns under things that a case file cannot do: cancel, a holder that dies, and many clients on two instances. */
#include "tests/support/support.h"

#include <pthread.h>
#include <stdlib.h>

#define READ "SELECT stock FROM shelf WHERE id = 1"

enum { CLIENTS = 8, ROUNDS = 60, VALUES = 3, LIMIT = 25, OPENING_STOCK = 300 };

static Postgres server;
static PGconn *admin;

static int start_servers(void **state)
{
    server = postgres_start((PostgresOptions){0});
    admin = db_connect(server.port);
    return 0;
}

static int stop_servers(void **state)
{
    PQfinish(admin);
    return 0;
}

static Lockgate start_with(const char *rules)
{
    db_run(admin,
           "DROP TABLE IF EXISTS shelf, uses; CREATE TABLE shelf (id int PRIMARY KEY, stock int);"
           "INSERT INTO shelf VALUES (1, %d); CREATE TABLE uses (id serial PRIMARY KEY, voucher int, number int)",
           OPENING_STOCK);
    return lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = rules});
}

typedef struct {
    Lockgate proxy;
    PGconn *holder, *waiter;
} Queue;

static Queue start_queue(bool is_extended)
{
    Queue queue = {.proxy = start_with("tables: {shelf: {guard: stock}}\ntimeouts: {turn: 10min}")};
    queue.holder = db_connect(queue.proxy.port);
    queue.waiter = db_connect(queue.proxy.port);
    db_run(queue.holder, "BEGIN; " READ);
    db_run(queue.waiter, "BEGIN");
    if (is_extended)
        assert_true(PQsendQueryParams(queue.waiter, READ, 0, NULL, NULL, NULL, NULL, 0));
    else
        db_send(queue.waiter, READ);
    lockgate_wait_for_record(&queue.proxy, "unlocked_read", "delayed");
    return queue;
}

static void stop_queue(Queue *queue)
{
    PQfinish(queue->holder);
    PQfinish(queue->waiter);
    lockgate_stop(&queue->proxy);
}

static void a_wait_for_a_turn_can_be_cancelled(void **state)
{
    for (int is_extended = 0; is_extended < 2; is_extended++) {
        Queue queue = start_queue(is_extended);
        char error[256];
        PGcancel *cancel = PQgetCancel(queue.waiter);
        assert_true(PQcancel(cancel, error, sizeof error));
        PQfreeCancel(cancel);
        assert_string_equal(db_receive(queue.waiter), "error 57014");
        assert_int_equal(PQtransactionStatus(queue.waiter), PQTRANS_INERROR);
        db_run(queue.holder, "COMMIT");
        assert_answer(queue.waiter, "ROLLBACK; BEGIN; " READ, "300");
        stop_queue(&queue);
    }
}

static void a_turn_ends_when_its_holder_dies(void **state)
{
    Queue queue = start_queue(false);
    db_run(admin, "SELECT pg_terminate_backend(%d)", PQbackendPID(queue.holder));
    assert_string_equal(db_receive(queue.waiter), "300");
    stop_queue(&queue);
}

static void a_turn_ends_when_its_transaction_fails(void **state)
{
    Queue queue = start_queue(false);
    assert_answer(queue.holder, "SELECT 1 / 0", "error 22012");
    assert_string_equal(db_receive(queue.waiter), "300");
    stop_queue(&queue);
}

static void lose_races_until_reads_are_locked(PGconn *db)
{
    for (int i = 0; i < 3; i++) {
        db_run(db, "BEGIN; " READ);
        db_run(admin, "UPDATE shelf SET stock = stock - 1");
        assert_answer(db, "UPDATE shelf SET stock = 5 WHERE id = 1", "error 40001");
        db_run(db, "ROLLBACK");
    }
}

static void only_the_next_in_line_waits_for_a_hot_row_in_the_server(void **state)
{
    Lockgate proxy = start_with("tables: {shelf: {guard: stock}}\ntimeouts: {turn: 10min}");
    PGconn *line[] = {db_connect(proxy.port), db_connect(proxy.port), db_connect(proxy.port)};
    lose_races_until_reads_are_locked(line[0]);
    FOR_EACH (db, line, COUNT_OF(line))
        db_run(*db, "BEGIN");
    assert_answer(line[0], READ, "297");
    db_send(line[1], READ);
    db_wait_until_blocked(admin, line[1]);
    db_send(line[2], READ);
    lockgate_wait_for_record(&proxy, "unlocked_read", "delayed");
    assert_answer(admin, "SELECT count(*) FROM pg_locks WHERE NOT granted", "1");

    db_run(line[0], "UPDATE shelf SET stock = 296 WHERE id = 1; COMMIT");
    assert_string_equal(db_receive(line[1]), "296");
    db_wait_until_blocked(admin, line[2]);
    db_run(line[1], "UPDATE shelf SET stock = 295 WHERE id = 1; COMMIT");
    assert_string_equal(db_receive(line[2]), "295");
    FOR_EACH (db, line, COUNT_OF(line))
        PQfinish(*db);
    lockgate_stop(&proxy);
}

static void a_reader_that_gives_up_on_a_hot_row_leaves_the_line(void **state)
{
    static const char *const OPENINGS[] = {"BEGIN", "BEGIN; SAVEPOINT s"};
    FOR_EACH (opening, OPENINGS, COUNT_OF(OPENINGS)) {
        Lockgate proxy = start_with("tables: {shelf: {guard: stock}}\ntimeouts: {turn: 10min}");
        PGconn *holder = db_connect(proxy.port), *quitter = db_connect(proxy.port);
        lose_races_until_reads_are_locked(holder);
        db_run(holder, "BEGIN; " READ);
        db_run(quitter, "%s", *opening);
        db_send(quitter, READ);
        db_wait_until_blocked(admin, quitter);
        db_run(admin, "SELECT pg_cancel_backend(%d)", PQbackendPID(quitter));
        assert_string_equal(db_receive(quitter), "error 57014");
        assert_answer(holder, "ROLLBACK; BEGIN; " READ, "297");
        PQfinish(holder);
        PQfinish(quitter);
        lockgate_stop(&proxy);
    }
}

typedef struct Racer {
    pthread_t thread;
    PGconn *db;
    unsigned seed;
    bool (*attempt)(struct Racer *racer);
    long committed, surprises;
} Racer;

/* The first value, or 0 for none; -1 for an error. */
static long ask(Racer *racer, const char *sql, long first, long second)
{
    char texts[2][24];
    (void)snprintf(texts[0], sizeof texts[0], "%ld", first);
    (void)snprintf(texts[1], sizeof texts[1], "%ld", second);
    int count = strstr(sql, "$2") ? 2 : strstr(sql, "$1") != NULL;
    PGresult *result = PQexecParams(racer->db, sql, count, NULL, (const char *[]){texts[0], texts[1]}, NULL, NULL, 0);
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    long value = PQntuples(result) ? strtol(PQgetvalue(result, 0, 0), NULL, 10) : 0;
    racer->surprises += sqlstate && strcmp(sqlstate, "40001") != 0;
    value = sqlstate ? -1 : value;
    PQclear(result);
    return value;
}

static void *race(void *context)
{
    Racer *racer = context;
    for (int round = 0; round < ROUNDS; round++) {
        bool is_in_transaction = rand_r(&racer->seed) % 2;
        if (is_in_transaction)
            ask(racer, "BEGIN", 0, 0);
        bool has_written = racer->attempt(racer);
        bool commits = !is_in_transaction || (has_written && rand_r(&racer->seed) % 8);
        if (is_in_transaction)
            ask(racer, commits ? "COMMIT" : "ROLLBACK", 0, 0);
        racer->committed += has_written && commits;
    }
    return NULL;
}

/* Gives how many writes were committed. */
static long race_over_two_instances(const char *rules, bool (*attempt)(Racer *racer))
{
    Lockgate proxies[] = {start_with(rules), start_with(rules)};
    Racer racers[CLIENTS];
    for (unsigned i = 0; i < CLIENTS; i++)
        racers[i] = (Racer){.db = db_connect(proxies[i % 2].port), .seed = i, .attempt = attempt};
    FOR_EACH (racer, racers, CLIENTS)
        assert_int_equal(pthread_create(&racer->thread, NULL, race, racer), 0);
    long committed = 0, surprises = 0;
    FOR_EACH (racer, racers, CLIENTS) {
        pthread_join(racer->thread, NULL);
        PQfinish(racer->db);
        committed += racer->committed;
        surprises += racer->surprises;
    }
    FOR_EACH (proxy, proxies, COUNT_OF(proxies))
        lockgate_stop(proxy);
    assert_int_equal(surprises, 0);
    assert_true(committed > 0);
    return committed;
}

static bool redeem(Racer *racer)
{
    long voucher = rand_r(&racer->seed) % VALUES;
    long count = ask(racer, "SELECT count(*) FROM uses WHERE voucher = $1", voucher, 0);
    return count >= 0 && count < LIMIT &&
           ask(racer, "INSERT INTO uses (voucher, number) VALUES ($1, $2)", voucher, count) == 0;
}

static void a_limit_holds_over_two_instances(void **state)
{
    long committed = race_over_two_instances("tables: {uses: {serialize_by: [voucher]}}", redeem);
    assert_answer(admin, "SELECT count(DISTINCT (voucher, number)), count(*) FROM uses",
                  formatted("%ld,%ld", committed, committed));
    assert_answer(admin, formatted("SELECT voucher FROM uses GROUP BY voucher HAVING count(*) > %d", LIMIT),
                  "SELECT 0");
}

static bool take_next_number(Racer *racer)
{
    long highest = ask(racer, "SELECT max(number) FROM uses", 0, 0);
    return highest >= 0 && ask(racer, "INSERT INTO uses (number) VALUES ($1)", highest + 1, 0) == 0;
}

static void numbers_have_no_gaps_or_repeats_over_two_instances(void **state)
{
    long committed = race_over_two_instances("tables: {uses: {serialize_by: table}}", take_next_number);
    assert_answer(admin, "SELECT count(DISTINCT number), max(number) FROM uses",
                  formatted("%ld,%ld", committed, committed));
}

static bool sell(Racer *racer)
{
    long stock = ask(racer, READ, 0, 0);
    return stock > 0 && ask(racer, "UPDATE shelf SET stock = $1 WHERE id = 1", stock - 1, 0) == 0;
}

static void merged_sales_add_up_and_never_go_below_zero(void **state)
{
    long sold =
        race_over_two_instances("tables: {shelf: {guard: stock, strategy: merge}}\noutside_transaction: verify", sell);
    assert_int_equal(sold, OPENING_STOCK);
    assert_answer(admin, READ, "0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_for_a_turn_can_be_cancelled),
        cmocka_unit_test(a_turn_ends_when_its_holder_dies),
        cmocka_unit_test(a_turn_ends_when_its_transaction_fails),
        cmocka_unit_test(only_the_next_in_line_waits_for_a_hot_row_in_the_server),
        cmocka_unit_test(a_reader_that_gives_up_on_a_hot_row_leaves_the_line),
        cmocka_unit_test(a_limit_holds_over_two_instances),
        cmocka_unit_test(numbers_have_no_gaps_or_repeats_over_two_instances),
        cmocka_unit_test(merged_sales_add_up_and_never_go_below_zero),
    };
    return cmocka_run_group_tests(tests, start_servers, stop_servers);
}
