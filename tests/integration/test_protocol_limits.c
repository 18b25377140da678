/* The session's stated limits: what is just within one works, what is past it is refused, and the connection goes on.
 */
#include "session/conversation.h"
#include "tests/integration/dialogue.h"

enum { MEBIBYTE = 1 << 20 };

static Postgres server;
static Lockgate proxy;
static RawClient client;

static int start(void **state)
{
    server = postgres_start((PostgresOptions){.settings = "log_min_error_statement = panic"});
    proxy = lockgate_start((LockgateOptions){.upstream_port = server.port});
    return 0;
}

static int stop(void **state)
{
    lockgate_stop(&proxy);
    return 0;
}

static int log_in(void **state)
{
    client = raw_login(proxy.port);
    return 0;
}

static void assert_goes_on(RawClient *connection)
{
    assert_contains(dialogue_play(connection, "Q ROLLBACK\nQ SELECT 'alive'\n<ZZ\n"), "alive\nC SELECT 1\\0\nZ I\n");
}

static int log_out(void **state)
{
    assert_goes_on(&client);
    raw_close(&client);
    return 0;
}

static void append_filler(Buffer *out, size_t size)
{
    char *filler = buffer_extend(out, size);
    assert_non_null(filler);
    memset(filler, 'x', size);
}

static const char *send_text_of_size(size_t size, bool is_extended)
{
    Buffer sql = {0};
    buffer_append_string(&sql, "SELECT 1 --");
    append_filler(&sql, size - sql.length);
    if (is_extended)
        raw_put_parse(&client, "", buffer_string(&sql));
    else
        raw_put_query(&client, buffer_string(&sql));
    buffer_free(&sql);
    return dialogue_play(&client, is_extended ? "B - -\nE -\nS\n<Z\n" : "<Z\n");
}

static void a_statement_may_be_64_mebibytes_long(void **state)
{
    for (int is_extended = 0; is_extended < 2; is_extended++) {
        assert_contains(send_text_of_size(LONGEST_STATEMENT, is_extended), "C SELECT 1");
        assert_contains(send_text_of_size(LONGEST_STATEMENT + 1, is_extended), "E 54000 lockgate: limit: a statement");
    }
    assert_contains(send_text_of_size(LONGEST_STATEMENT + MEBIBYTE, true), "E 54000");
}

static void put_repeated(const char *first, const char *part, size_t count)
{
    Buffer sql = {0};
    buffer_append_string(&sql, first);
    while (count--)
        buffer_append_string(&sql, part);
    raw_put_query(&client, buffer_string(&sql));
    buffer_free(&sql);
}

static size_t count_until_ready(char type)
{
    size_t count = 0;
    for (const char *found = raw_read_until(&client, 'Z'); *found; found++)
        count += *found == type;
    return count;
}

static void very_deep_statements_get_the_answer_of_the_server(void **state)
{
    put_repeated("SELECT 1", " + 1", 200000);
    assert_contains(dialogue_play(&client, "<Z\n"), "E 54001 stack depth");
    put_repeated("SELECT 1", " UNION SELECT 1", 150000);
    assert_contains(dialogue_play(&client, "<Z\n"), "E 54001 stack depth");
}

static void a_long_string_of_statements_is_one_transaction(void **state)
{
    put_repeated("CREATE TEMP TABLE t (n int CHECK (n < 30000)); CREATE TEMP SEQUENCE s;",
                 "INSERT INTO t VALUES (nextval('s'));", 30000);
    assert_int_equal(count_until_ready('C'), 2 + 29999);
    assert_string_equal(client.sqlstate, "23514");
    assert_contains(dialogue_play(&client, "Q TABLE t\n<Z\n"), "E 42P01");
}

static void a_string_that_cannot_be_split_may_have_25000_statements(void **state)
{
    put_repeated("SELEC;", "SELECT;", 24999);
    assert_contains(dialogue_play(&client, "<Z\n"), "E 42601");
    put_repeated("SELEC;", "SELECT;", 25000);
    assert_contains(dialogue_play(&client, "<Z\n"), "E 54000");
}

static void prepared_statements_are_limited(void **state)
{
    enum { BATCH = 5000 };
    for (size_t i = 1; i <= MOST_PREPARED; i++) {
        raw_put_parse(&client, formatted("s%zu", i), "");
        if (i % BATCH == 0) {
            raw_put_sync(&client);
            assert_int_equal(count_until_ready('1'), BATCH);
        }
    }
    assert_contains(dialogue_play(&client, "P more SELECT 1\nS\n<Z\n"), "E 54000");
    assert_contains(dialogue_play(&client, "Q PREPARE more AS SELECT 1\n<Z\n"), "E 54000");
    assert_string_equal(dialogue_play(&client, "C S s1\nP more SELECT 1\nS\n<Z\n"), "3 \n1 \nZ I\n");
    assert_lacks(dialogue_play(&client, "Q DEALLOCATE s2; PREPARE yet AS SELECT 1\n<Z\n"), "54000");
}

static void portals_are_limited(void **state)
{
    dialogue_play(&client, "Q BEGIN\n<Z\nP - SELECT 1\n");
    for (size_t i = 0; i < MOST_PORTALS; i++)
        raw_put_bind(&client, formatted("p%zu", i), "", NULL);
    raw_put_sync(&client);
    assert_int_equal(count_until_ready('2'), MOST_PORTALS);
    assert_string_equal(dialogue_play(&client, "C P p0\nB more -\nS\n<Z\n"), "3 \n2 \nZ T\n");
    assert_contains(dialogue_play(&client, "B yet -\nS\n<Z\n"), "E 54000");
}

static void a_pipeline_may_be_longer_than_the_queue_of_replies(void **state)
{
    for (size_t i = 0; i < MOST_EXPECTED; i++)
        dialogue_play(&client, "P -\nB - -\nE -\n");
    raw_put_sync(&client);
    assert_int_equal(count_until_ready('I'), MOST_EXPECTED);
}

static void a_client_that_would_pass_the_buffer_limit_is_closed_alone(void **state)
{
    Lockgate small = lockgate_start((LockgateOptions){.upstream_port = server.port, .flags = "--max-buffered 4MB"});
    RawClient neighbour = raw_login(small.port);
    RawClient hoarder = raw_login(small.port);
    buffer_append_char(&hoarder.out, 'Q');
    wire_put_u32(&hoarder.out, 32 * MEBIBYTE);
    append_filler(&hoarder.out, (size_t)5 * MEBIBYTE);
    assert_string_equal(raw_read_until(&hoarder, 'Z'), "E");
    assert_string_equal(hoarder.sqlstate, "53200");
    assert_goes_on(&neighbour);
    raw_close(&hoarder);
    raw_close(&neighbour);
    lockgate_stop(&small);
}

/* With a limit this low, none of them can have been collected. */
static void large_rows_parameters_and_copy_data_stream(void **state)
{
    enum { SIZE = 24 * MEBIBYTE };
    Lockgate small = lockgate_start((LockgateOptions){.upstream_port = server.port, .flags = "--max-buffered 4MB"});
    RawClient streamer = raw_login(small.port);
    Buffer value = {0};
    append_filler(&value, SIZE);
    dialogue_play(&streamer, "Q CREATE TEMP TABLE t (body text)\n<Z\nP - INSERT INTO t VALUES ($1)\n");
    raw_put_bind(&streamer, "", "", (const char *[]){buffer_string(&value), NULL});
    assert_contains(dialogue_play(&streamer, "E -\nS\n<Z\nQ COPY t FROM STDIN\n<G\n"), "C INSERT 0 1");
    wire_put_message(&streamer.out, 'd', buffer_text(&value));
    assert_contains(dialogue_play(&streamer, "c\n<Z\n"), "C COPY 1");

    raw_put_query(&streamer, "TABLE t; COPY t TO STDOUT");
    size_t whole_values = 0;
    for (RawMessage message = raw_read(&streamer); message.type && message.type != 'Z'; message = raw_read(&streamer))
        whole_values += message.body.length > SIZE;
    assert_int_equal(whole_values, 4);
    buffer_free(&value);
    raw_close(&streamer);
    lockgate_stop(&small);
}

#define LOGGED_IN(test) cmocka_unit_test_setup_teardown(test, log_in, log_out)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOGGED_IN(a_statement_may_be_64_mebibytes_long),
        LOGGED_IN(very_deep_statements_get_the_answer_of_the_server),
        LOGGED_IN(a_long_string_of_statements_is_one_transaction),
        LOGGED_IN(a_string_that_cannot_be_split_may_have_25000_statements),
        LOGGED_IN(prepared_statements_are_limited),
        LOGGED_IN(portals_are_limited),
        LOGGED_IN(a_pipeline_may_be_longer_than_the_queue_of_replies),
        cmocka_unit_test(a_client_that_would_pass_the_buffer_limit_is_closed_alone),
        cmocka_unit_test(large_rows_parameters_and_copy_data_stream),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
