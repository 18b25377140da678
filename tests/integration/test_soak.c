/* One instance under a mixed load, while clients vanish, sessions are terminated and PostgreSQL restarts or crashes.
 * Each round ends in a restart. */
#include "tests/integration/bank.h"
#include "tests/support/support.h"

#include <signal.h>
#include <stdlib.h>

enum { QUICK_ROUNDS = 3, QUICK_COMMITS = 40, LONG_COMMITS = 250, TERMINATIONS = 4, PAUSE_MICROSECONDS = 15000 };
/* What caches and the allocator may add once the first third of a long run has warmed them. */
enum { SLACK_KILOBYTES = 2048, ROUNDS_TO_JUDGE_MEMORY = 30 };

static const char RULES[] = "tables: {accounts: {guard: [balance], version: version}, journal: {append_only: true}}\n"
                            "lock_order: {tables: [accounts]}\n";

static void await_commits(const Bank *bank, Lockgate *proxy, long count)
{
    long goal = bank->committed + count;
    for (double deadline = patience_deadline(); bank->committed < goal && !bank->is_closing;) {
        child_assert_running(proxy->child);
        patience_spend(__FILE__, __LINE__, deadline, "the clients to commit");
    }
}

static void restart(Postgres *server, PGconn *admin, bool by_crash)
{
    if (by_crash)
        child_signal(server->child, SIGQUIT);
    postgres_restart(server);
    PQreset(admin);
}

static void assert_flat(const long *kilobytes, size_t count)
{
    long warm = 0;
    long peak = 0;
    for (size_t i = 0; i < count; i++) {
        peak = kilobytes[i] > peak ? kilobytes[i] : peak;
        warm = i <= count / 3 ? peak : warm;
    }
    print_message("memory: %ld kB after one round, at most %ld kB in the first third and %ld kB in all\n", kilobytes[0],
                  warm, peak);
    /* A quick run ends before the caches are warm. A sanitizer holds on to freed memory, and finds leaks itself. */
    if (count >= ROUNDS_TO_JUDGE_MEMORY && !getenv("SANITIZE"))
        assert_in_range(peak, warm, warm + SLACK_KILOBYTES);
}

static void the_books_stay_exact_through_a_storm(void **state)
{
    Postgres server = postgres_start((PostgresOptions){.settings = BANK_SERVER_SETTINGS});
    PGconn *admin = db_connect(server.port);
    bank_create_tables(admin);
    bank_set_tripwire(admin, true);
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = RULES});
    Rounds rounds = rounds_plan("SOAK_SECONDS", QUICK_ROUNDS);
    unsigned long seed = rounds.seed;
    Dice dice = {seed};
    /* Static, because its threads outlive a failed assertion. */
    static Bank bank = {.pause_microseconds = PAUSE_MICROSECONDS};
    bank.branch = (Branch){.ports = {proxy.port, proxy.port}, .has_version = true, .is_stormy = true};
    Buffer memory = {0};

    bank_open(&bank, admin, &dice);
    while (!bank.is_closing && rounds_next(&rounds)) {
        for (int i = 0; i < TERMINATIONS; i++) {
            await_commits(&bank, &proxy, rounds.seconds ? LONG_COMMITS : QUICK_COMMITS);
            db_run(admin, "SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity "
                          "WHERE backend_xid IS NOT NULL AND pid <> pg_backend_pid() LIMIT 1) AS writer");
        }
        long kilobytes = lockgate_resident_kilobytes(&proxy);
        BUFFER_PUSH(&memory, kilobytes);
        restart(&server, admin, rounds.played % 2 == 0);
    }
    await_commits(&bank, &proxy, QUICK_COMMITS);
    BankAudit audit = {0};
    bank_close(&bank, admin, &audit);
    lockgate_stop(&proxy);

    print_message("%ld transactions, %ld commits acknowledged; %ld clients vanished, %d restarts; "
                  "%ld commits in doubt, of which %ld had happened\n",
                  audit.tally.played, audit.tally.committed, audit.vanishings, rounds.played, audit.doubts,
                  audit.doubts_committed);
    const char *fault = bank_fault(&audit, seed, RULES);
    if (fault)
        FAIL("%s", fault);
    assert_answer(admin, "SELECT count(*) FROM journal",
                  formatted("%ld", audit.tally.committed + audit.doubts_committed));
    assert_true(audit.vanishings > 0);
    print_message("%s", run_ok("%s audit verify %s", lockgate_program(), proxy.audit_path));
    assert_flat(BUFFER_ITEMS(&memory, long), BUFFER_COUNT(&memory, long));
    buffer_free(&memory);
    PQfinish(admin);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_books_stay_exact_through_a_storm)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
