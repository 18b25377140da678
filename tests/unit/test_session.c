/* The session core behind a mock server, for what a real one does slowly or never. */
#include "engine/judge.h"
#include "tests/support/raw.h"
#include "tests/unit/mock_server.h"

static Rig rig;
static MockServer mock;

static int start(void **state)
{
    rig = rig_open(mock_rules(0));
    mock = mock_start(&rig, (Text){0});
    return 0;
}

static int stop(void **state)
{
    mock_free(&mock);
    rig_close(&rig);
    return 0;
}

static bool has_told_client(const char *part)
{
    return memmem(rig.to_client.data, rig.to_client.length, part, strlen(part));
}

static void ask(const char *sql)
{
    RawClient client = {0};
    raw_put_query(&client, sql);
    buffer_clear(&rig.to_client);
    rig_from_client(&rig, buffer_text(&client.out), SIZE_MAX);
    mock_answer_all(&mock, SIZE_MAX);
    buffer_free(&client.out);
}

static void savepoints_are_limited(void **state)
{
    enum { BATCH = 1000 };
    Buffer sql = {0};
    for (size_t i = 0; i < BATCH; i++)
        buffer_append_string(&sql, "SAVEPOINT s;");
    ask("BEGIN");
    for (size_t i = 0; i < MOST_SAVEPOINTS / BATCH; i++)
        ask(buffer_string(&sql));
    buffer_free(&sql);
    assert_int_equal(mock.status, 'T');
    ask("SAVEPOINT s");
    assert_true(has_told_client("54000"));
    ask("ROLLBACK");
    ask("BEGIN; SAVEPOINT s");
    assert_int_equal(mock.status, 'T');
}

static void assert_has_given_up(const char *reason)
{
    assert_true(rig_is_over(&rig));
    assert_true(has_told_client("FATAL") && has_told_client("08P01") && has_told_client(reason));
}

static void a_reply_that_is_not_due_ends_the_session(void **state)
{
    rig_from_server(&rig, (Text){"1\0\0\0\4", 5}, 1);
    assert_has_given_up("not due");
}

static void an_impossible_length_ends_the_session(void **state)
{
    rig_from_client(&rig, (Text){"Q\0\0\0\3", 5}, 1);
    assert_has_given_up("impossible length");
}

static void a_query_with_text_behind_its_end_never_reaches_the_server(void **state)
{
    ask("SELECT 1");
    size_t sent = rig.to_server.length;
    rig_from_client(&rig, (Text){"Q\0\0\0\10a\0b", 9}, 1);
    assert_has_given_up("malformed");
    assert_int_equal(rig.to_server.length, sent);
}

static void a_timeout_that_cannot_be_set_is_not_tried_for_ever(void **state)
{
    ask("DISCARD ALL");
    mock.status = 'E';
    ask("SELECT * FROM t");
    assert_has_given_up("lock_timeout");
}

#define WITH_MOCK(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_MOCK(savepoints_are_limited),
        WITH_MOCK(a_reply_that_is_not_due_ends_the_session),
        WITH_MOCK(a_timeout_that_cannot_be_set_is_not_tried_for_ever),
        WITH_MOCK(an_impossible_length_ends_the_session),
        WITH_MOCK(a_query_with_text_behind_its_end_never_reaches_the_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
