/* An upstream with several hosts, target_session_attrs, and failover. */
#include "proxy/upstream/startup.h"
#include "tests/integration/cancel_check.h"
#include "tests/integration/mock_upstream.h"
#include "tests/support/support.h"

#include <stdlib.h>

#define SCRAM "user=scram password=secret"
#define UNSUITABLE "does not suit target_session_attrs"

static Postgres primary, standby;
static int closed_port;

/* `hosts` has a letter for each: p is the primary, s the standby, and x a port where nothing listens. */
static const char *url_of(const char *hosts, const char *attrs)
{
    const char *list = "";
    for (const char *host = hosts; *host; host++) {
        int server_port = *host == 'p' ? primary.port : standby.port;
        list = formatted("%s%s127.0.0.1:%d", list, *list ? "," : "", *host == 'x' ? closed_port : server_port);
    }
    return formatted("postgresql://postgres@%s/postgres?target_session_attrs=%s", list, attrs);
}

static Lockgate start(const char *hosts, const char *attrs, const char *flags)
{
    return lockgate_start((LockgateOptions){.upstream = url_of(hosts, attrs), .flags = flags});
}

/* The letter of the server that it reached, or the error. Closes it. */
static const char *outcome_of(PGconn *db)
{
    const char *outcome = kept(text_of(PQerrorMessage(db)));
    if (PQstatus(db) == CONNECTION_OK)
        outcome = atoi(db_ask(db, "SHOW port")) == primary.port ? "p" : "s";
    PQfinish(db);
    return outcome;
}

static const char *log_in(const Lockgate *proxy, const char *keywords)
{
    return outcome_of(db_try_connect(proxy->port, keywords));
}

static void the_host_is_the_one_that_libpq_would_choose(void **state)
{
    const char *lists[] = {"xps", "sxp", "px", "xs"};
    const char *all_attrs[] = {"any", "read-write", "read-only", "primary", "standby", "prefer-standby"};
    FOR_EACH (hosts, lists, COUNT_OF(lists)) {
        FOR_EACH (attrs, all_attrs, COUNT_OF(all_attrs)) {
            const char *direct = outcome_of(PQconnectdb(url_of(*hosts, *attrs)));
            Lockgate proxy = start(*hosts, *attrs, "");
            for (int round = 0; round < 2; round++) {
                if (strlen(direct) == 1)
                    assert_string_equal(log_in(&proxy, ""), direct);
                else
                    assert_contains(log_in(&proxy, ""), UNSUITABLE);
            }
            lockgate_stop(&proxy);
        }
    }
}

static void a_login_whose_password_lockgate_has_goes_on_to_the_next_host(void **state)
{
    const char *own_login =
        formatted("--login password --tls-cert %s --tls-key %s", primary.tls.certificate, primary.tls.key);
    const char *cases[][2] = {
        {"", "user=clear password=secret"}, {own_login, SCRAM}, {own_login, "user=md5 password=secret"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Lockgate proxy = start("sp", "read-write", cases[i][0]);
        assert_string_equal(log_in(&proxy, cases[i][1]), "p");
        lockgate_stop(&proxy);
    }
}

static void a_relayed_login_that_meets_the_wrong_host_is_the_only_one_to_fail(void **state)
{
    Lockgate proxy = start("sp", "read-write", "--workers 2");
    assert_contains(log_in(&proxy, SCRAM), UNSUITABLE ": the session is read-only");
    assert_string_equal(log_in(&proxy, "user=md5 password=secret"), "p");
    assert_string_equal(log_in(&proxy, SCRAM), "p");
    lockgate_stop(&proxy);

    proxy = start("sp", "read-write", "");
    assert_string_equal(log_in(&proxy, SCRAM " host=127.0.0.1,127.0.0.1"), "p");
    lockgate_stop(&proxy);

    proxy = start("ps", "prefer-standby", "");
    assert_string_equal(log_in(&proxy, SCRAM), "p");
    assert_string_equal(log_in(&proxy, SCRAM), "s");
    lockgate_stop(&proxy);
}

static void a_client_that_is_read_only_by_itself_sends_no_other_to_the_wrong_host(void **state)
{
    Lockgate proxy = start("ps", "read-write", "");
    for (int round = 0; round < 3; round++) {
        assert_contains(log_in(&proxy, SCRAM " options=-cdefault_transaction_read_only=on"), UNSUITABLE);
        assert_string_equal(log_in(&proxy, SCRAM), "p");
    }
    lockgate_stop(&proxy);
}

static void the_servers_own_refusal_ends_the_search(void **state)
{
    Lockgate proxy = start("ps", "read-write", "");
    assert_contains(log_in(&proxy, "user=clear password=wrong"), "password authentication failed");
    assert_contains(log_in(&proxy, "dbname=missing"), "database \"missing\" does not exist");
    lockgate_stop(&proxy);
}

static void a_host_that_is_starting_up_or_hangs_up_is_passed_over_unheard(void **state)
{
    MockUpstream mock = mock_listen();
    Lockgate proxy =
        lockgate_start((LockgateOptions){.upstream = formatted("host=127.0.0.1,%s port=%d,%d sslmode=disable",
                                                               primary.folder, mock.port, primary.port)});
    for (int is_starting = 0; is_starting <= 1; is_starting++) {
        RawClient client = raw_open(proxy.port);
        raw_put_startup(&client, "postgres", "postgres");
        raw_send(&client);
        RawClient first = mock_accept(&mock);
        mock_read_packet(&first);
        wire_put_message(&first.out, 'v', LITERAL("\0\3\0\0\0\0\0\0"));
        if (is_starting)
            wire_put_error(&first.out, &(WireError){.is_fatal = true, .sqlstate = "57P03", .message = "starting up"});
        raw_send(&first);
        raw_close(&first);
        assert_string_equal(raw_read_until(&client, 'R'), "R");
        assert_contains(raw_read_until(&client, 'Z'), "KZ");
        raw_close(&client);
    }
    lockgate_stop(&proxy);
    mock_close(&mock);
}

static void a_cancel_finds_its_host_also_through_another_instance(void **state)
{
    Lockgate proxy = start("xsp", "primary", "");
    Lockgate other = start("xsp", "any", "");
    assert_cancel_works(&primary, db_connect(proxy.port));

    PGconn *observer = db_connect(primary.port);
    RawClient sleeper = raw_open(proxy.port);
    RawClient canceller = raw_open(other.port);
    raw_put_startup(&sleeper, "postgres", "postgres");
    for (RawMessage message = raw_read(&sleeper); message.type && message.type != 'Z'; message = raw_read(&sleeper)) {
        if (message.type == 'K')
            startup_put_packet(&canceller.out, STARTUP_CANCEL, message.body);
    }
    raw_put_query(&sleeper, "SELECT pg_sleep(600)");
    raw_send(&sleeper);
    WAIT_UNTIL(strcmp(db_ask(observer, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"), "1") ==
               0);
    assert_int_equal(raw_read_bytes(&canceller, 1).length, 0);
    assert_contains(raw_read_until(&sleeper, 'Z'), "EZ");
    assert_string_equal(sleeper.sqlstate, "57014");
    raw_close(&canceller);
    raw_close(&sleeper);
    PQfinish(observer);
    lockgate_stop(&other);
    lockgate_stop(&proxy);
}

/* The last test, because it promotes the standby. */
static void a_failover_needs_no_restart_and_the_old_primarys_return_changes_nothing(void **state)
{
    Lockgate proxy = start("ps", "read-write", "");
    assert_string_equal(log_in(&proxy, SCRAM), "p");
    postgres_stop(&primary);
    assert_int_equal(PQping(proxy.url), PQPING_REJECT);
    PGconn *admin = db_connect(standby.port);
    assert_answer(admin, "SELECT pg_promote()", "t");
    PQfinish(admin);
    assert_string_equal(log_in(&proxy, SCRAM), "s");
    postgres_restart(&primary);
    assert_string_equal(log_in(&proxy, SCRAM), "s");
    lockgate_stop(&proxy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_is_the_one_that_libpq_would_choose),
        cmocka_unit_test(a_login_whose_password_lockgate_has_goes_on_to_the_next_host),
        cmocka_unit_test(a_relayed_login_that_meets_the_wrong_host_is_the_only_one_to_fail),
        cmocka_unit_test(a_client_that_is_read_only_by_itself_sends_no_other_to_the_wrong_host),
        cmocka_unit_test(the_servers_own_refusal_ends_the_search),
        cmocka_unit_test(a_host_that_is_starting_up_or_hangs_up_is_passed_over_unheard),
        cmocka_unit_test(a_cancel_finds_its_host_also_through_another_instance),
        cmocka_unit_test(a_failover_needs_no_restart_and_the_old_primarys_return_changes_nothing),
    };
    closed_port = port_reserve();
    primary = postgres_start((PostgresOptions){
        .hba = "host all scram all scram-sha-256\nhost all md5 all md5\nhost all clear all password", .tls = true});
    PGconn *db = db_connect(primary.port);
    db_run(db, "CREATE USER scram PASSWORD 'secret'; CREATE USER clear PASSWORD 'secret';"
               "SET password_encryption = md5; CREATE USER md5 PASSWORD 'secret'");
    PQfinish(db);
    standby = postgres_start_standby(&primary);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
