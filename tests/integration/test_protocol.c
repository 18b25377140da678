/* The whole protocol against a real server: through lockgate as on a direct connection. */
#include "tests/integration/dialogue.h"

#include <stdio.h>
#include <sys/ioctl.h>

#define AFTERMATH \
    "Q RESET ALL\nQ TABLE account ORDER BY 1\nQ TABLE note ORDER BY 1\nQ TABLE other.note\nQ TABLE fresh\n<ZZZZZ\n"
#define OVERWRITE "UPDATE account SET balance = 0 WHERE id = 1"

static Postgres server;
static Lockgate proxy;
static PGconn *direct;

static int start(void **state)
{
    server = postgres_start((PostgresOptions){0});
    proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = dialogue_rules()});
    direct = db_connect(server.port);
    return 0;
}

static int stop(void **state)
{
    PQfinish(direct);
    lockgate_stop(&proxy);
    return 0;
}

/* Done through lockgate, this also empties its catalog. */
static void reset_schema(int port)
{
    PGconn *connection = db_connect(port);
    db_run(connection, "%s", dialogue_schema());
    PQfinish(connection);
}

static int reset(void **state)
{
    reset_schema(proxy.port);
    return 0;
}

static const char *replies_from(int port, const char *warm_up, const char *dialogue)
{
    reset_schema(port);
    RawClient client = raw_login(port);
    dialogue_play(&client, warm_up);
    const char *replies = dialogue_play(&client, formatted("%s" AFTERMATH, dialogue));
    raw_close(&client);
    return replies;
}

static void correct_programs_get_the_replies_of_a_direct_connection(void **state)
{
    static const char *const WARM_UPS[] = {"", "Q SELECT FROM account, note, other.note, counted\n<Z\n"};
    size_t differences = 0;
    Buffer dialogues = {0};
    dialogue_read_file("correct.txt", &dialogues);
    FOR_EACH (dialogue, BUFFER_ITEMS(&dialogues, Dialogue), BUFFER_COUNT(&dialogues, Dialogue)) {
        const char *expected = replies_from(server.port, "", dialogue->text);
        FOR_EACH (warm_up, WARM_UPS, COUNT_OF(WARM_UPS)) {
            const char *actual = replies_from(proxy.port, *warm_up, dialogue->text);
            if (strcmp(expected, actual) == 0)
                continue;
            differences++;
            printf("%s, with a %s catalog:\n%s", dialogue->name, **warm_up ? "warm" : "cold",
                   run("diff -a %s %s", scratch_file("direct", expected), scratch_file("lockgate", actual)).out);
        }
    }
    buffer_free(&dialogues);
    assert_int_equal(differences, 0);
}

static void a_parse_that_did_not_happen_does_not_disguise_the_older_statement(void **state)
{
    static const char *const DIALOGUES_WITH_REFUSALS[] = {
        "P a " OVERWRITE "\nS\n<Z\nP a SELECT 1\nS\nB - a\nE -\nS\n<ZZ\n",
        "P a " OVERWRITE "\nS\n<Z\nP a SELECT 1\nS\nP - EXECUTE a\nB - -\nE -\nS\n<ZZ\n",
        "P - " OVERWRITE "\nS\n<Z\nD S none\nP - SELECT 1\nS\nB - -\nE -\nS\n<ZZ\n",
    };
    FOR_EACH (dialogue, DIALOGUES_WITH_REFUSALS, COUNT_OF(DIALOGUES_WITH_REFUSALS)) {
        RawClient client = raw_login(proxy.port);
        assert_contains(dialogue_play(&client, *dialogue), "lockgate: ");
        raw_close(&client);
        assert_answer(direct, "SELECT balance FROM account WHERE id = 1", "10");
    }
}

static void rows_of_a_batch_that_fails_do_not_count_as_read(void **state)
{
    RawClient client = raw_login(proxy.port);
    dialogue_play(&client, "Q BEGIN; SELECT id, balance FROM account; SAVEPOINT s\n<Z\n");
    db_run(direct, "UPDATE account SET balance = 50");
    assert_contains(
        dialogue_play(&client, "P - SELECT id, balance, 1 / (3 - id) FROM account\nB a -\nE a 1\nE a\nS\n<Z\n"),
        "E 22012");
    assert_contains(dialogue_play(&client, "Q ROLLBACK TO s\nQ UPDATE account SET balance = 21 WHERE id = 2\n<ZZ\n"),
                    "E 40001");
    raw_close(&client);
}

static void wait_for_waiters(const char *count)
{
    WAIT_UNTIL(strcmp(db_run(direct, "SELECT count(*) FROM pg_locks WHERE NOT granted"), count) == 0);
}

static void cancel_while_waiting(const char *blocker, const char *request)
{
    RawClient client = raw_login(proxy.port);
    dialogue_play(&client, "Q SET lock_timeout = 0; SELECT pg_cancel_backend(NULL)\n<Z\n");
    db_run(direct, "BEGIN; %s", blocker);
    dialogue_play(&client, request);
    raw_send(&client);
    wait_for_waiters("1");
    db_run(direct, "SELECT pg_cancel_backend(%u)", client.backend_pid);
    const char *replies = dialogue_play(&client, "<Z\n");
    db_run(direct, "ROLLBACK");
    assert_contains(replies, "E 57014");
    dialogue_play(&client, "Q ROLLBACK\n<Z\n");
    assert_string_equal(dialogue_play(&client, "Q TABLE note\n<Z\n"), "T 2\nC SELECT 0\\0\nZ I\n");
    raw_close(&client);
}

static void a_cancel_ends_a_waiting_prelude(void **state)
{
    cancel_while_waiting(OVERWRITE, "Q BEGIN; SELECT balance FROM account WHERE id = 1\n");
    cancel_while_waiting(OVERWRITE,
                         "P - BEGIN\nB - -\nE -\nP - SELECT balance FROM account WHERE id = 1\nB - -\nE -\nS\n");
}

static void a_cancel_ends_a_waiting_lookup(void **state)
{
    cancel_while_waiting("LOCK pg_inherits", "Q INSERT INTO other.note VALUES (1); INSERT INTO note VALUES (1)\n");
    cancel_while_waiting("LOCK pg_inherits", "P - DELETE FROM other.note\nB - -\nE -\nS\n");
}

static void no_result_of_a_split_query_comes_while_a_later_piece_waits(void **state)
{
    RawClient client = raw_login(proxy.port);
    db_run(direct, "BEGIN; " OVERWRITE);
    raw_put_query(&client, "SET search_path = other, public; UPDATE account SET balance = balance + 1");
    raw_send(&client);
    wait_for_waiters("1");
    int arrived = -1;
    ioctl(client.socket, FIONREAD, &arrived);
    db_run(direct, "ROLLBACK");
    assert_int_equal(arrived, 0);
    assert_contains(dialogue_play(&client, "<Z\n"), "C SET");
    raw_close(&client);
}

static void statements_sent_just_before_leaving_still_run(void **state)
{
    const char *const dialogues[] = {
        "Q INSERT INTO note VALUES (1)\nX\n",
        "P - INSERT INTO note VALUES (2)\nB - -\nE -\nS\nX\n",
        "Q SET search_path = other; TABLE note; INSERT INTO public.note VALUES (3)\nX\n",
        "Q BEGIN\nQ INSERT INTO note VALUES (4)\nQ COMMIT\nX\n",
        formatted("Q INSERT INTO note VALUES (5) /* %300000s */\nX\n", ""),
    };
    for (size_t i = 0; i < COUNT_OF(dialogues); i++) {
        RawClient client = raw_login(proxy.port);
        dialogue_play(&client, dialogues[i]);
        raw_send(&client);
        raw_close(&client);
        WAIT_UNTIL(strcmp(db_run(direct, "SELECT count(*) FROM note WHERE id = %zu", i + 1), "1") == 0);
    }
}

static void leaving_in_a_waiting_transaction_frees_its_locks(void **state)
{
    RawClient client = raw_login(proxy.port);
    db_run(direct, "BEGIN; " OVERWRITE);
    dialogue_play(&client, "Q SET lock_timeout = 0\nQ BEGIN\n<ZZ\nQ SELECT FROM account FOR UPDATE\nX\n");
    raw_send(&client);
    wait_for_waiters("1");
    raw_close(&client);
    wait_for_waiters("0");
    assert_answer(direct, "ROLLBACK", "ROLLBACK");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(correct_programs_get_the_replies_of_a_direct_connection),
        cmocka_unit_test_setup(a_parse_that_did_not_happen_does_not_disguise_the_older_statement, reset),
        cmocka_unit_test_setup(rows_of_a_batch_that_fails_do_not_count_as_read, reset),
        cmocka_unit_test_setup(a_cancel_ends_a_waiting_prelude, reset),
        cmocka_unit_test_setup(a_cancel_ends_a_waiting_lookup, reset),
        cmocka_unit_test_setup(no_result_of_a_split_query_comes_while_a_later_piece_waits, reset),
        cmocka_unit_test_setup(statements_sent_just_before_leaving_still_run, reset),
        cmocka_unit_test_setup(leaving_in_a_waiting_transaction_frees_its_locks, reset),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
