/* Random concurrent histories of careless programs, over two instances with random rules. Whatever lockgate lets
 * commit has to show in the balances. A seed fixes the rules and the clients' dice, but not how their threads
 * interleave. */
#include "tests/integration/bank.h"
#include "tests/integration/fault_counts.h"
#include "tests/support/support.h"

enum { QUICK_ROUNDS = 2 * BANK_FAMILIES, HISTORIES_IN_A_ROUND = 2, TURNS = 30 };

static Postgres server;
static PGconn *admin;

static void play_history(Branch branch, Dice *dice, BankAudit *audit)
{
    Bank bank = {.branch = branch, .turns = TURNS};
    bank_open(&bank, admin, dice);
    bank_close(&bank, admin, audit);
}

/* Or else a difference could be the client's own mistake. */
static void a_client_alone_keeps_exact_books(void **state)
{
    for (size_t family = 0; family < BANK_FAMILIES; family++) {
        BankAudit audit = {0};
        Branch branch = {.ports = {server.port, server.port}, .family = family, .has_version = family % 2};
        Bank bank = {.branch = branch, .turns = 2L * TURNS, .has_one_client = true};
        bank_open(&bank, admin, &(Dice){1});
        bank_close(&bank, admin, &audit);
        const char *fault = bank_fault(&audit, 1, "none");
        if (fault)
            FAIL("%s", fault);
    }
}

static void without_lockgate_the_balances_go_wrong(void **state)
{
    for (size_t family = 0; family < BANK_FAMILIES; family++) {
        BankAudit audit = {0};
        play_history((Branch){.ports = {server.port, server.port}, .family = family}, &(Dice){1}, &audit);
        if (audit.complaint)
            FAIL("%s", audit.complaint);
        assert_non_null(audit.difference);
    }
}

static void play_round(unsigned long seed, bool merges, BankAudit *audit, FaultCounts *counts)
{
    Dice dice = {seed};
    Branch branch = {.family = seed % BANK_FAMILIES, .merges = merges, .has_tags = merges && seed / 2 % 2};
    LockgateOptions options = {.upstream_port = server.port, .rules = bank_choose_rules(&dice, &branch)};
    /* A trigger can change what lockgate does, so every other round has none. */
    bank_set_tripwire(admin, seed % 2);
    bank_set_floor(admin, merges);
    Lockgate proxies[] = {lockgate_start(options), lockgate_start(options)};
    branch.ports[0] = proxies[0].port;
    /* A request stays with one instance. */
    branch.ports[1] = proxies[branch.has_tags ? 0 : dice_roll(&dice, 2)].port;
    for (int i = 0; i < HISTORIES_IN_A_ROUND; i++) {
        audit->complaint = audit->difference = NULL;
        play_history(branch, &dice, audit);
        fault_counts_add(counts, BANK_FORMS[branch.family].name, bank_fault(audit, seed, options.rules));
    }
    FOR_EACH (proxy, proxies, COUNT_OF(proxies))
        lockgate_stop(proxy);
}

static Tally play_rounds(bool merges)
{
    BankAudit audit = {0};
    FaultCounts counts = {0};
    Rounds rounds = rounds_plan("HISTORY_SECONDS", merges ? BANK_FAMILIES : QUICK_ROUNDS);
    while (rounds_next(&rounds))
        play_round(rounds.seed, merges, &audit, &counts);
    print_message("%d histories, %ld transactions: %ld committed, with %ld overwrites; %ld errors\n",
                  rounds.played * HISTORIES_IN_A_ROUND, audit.tally.played, audit.tally.committed,
                  audit.tally.overwrites, audit.tally.failed);
    fault_counts_assert_none(&counts);
    /* Refusing every overwrite would keep the books too. */
    assert_true(audit.tally.overwrites > audit.tally.played / 20);
    return audit.tally;
}

static void the_balances_equal_what_was_committed(void **state)
{
    play_rounds(false);
}

static void under_merge_they_do_too_and_none_goes_below_zero(void **state)
{
    Tally tally = play_rounds(true);
    print_message("seen to be merged: %ld in a transaction, %ld on a kept connection, %ld by tag\n",
                  tally.merged[IN_TRANSACTION], tally.merged[ON_KEPT_CONNECTION], tally.merged[BY_TAG]);
    FOR_EACH (merged, tally.merged, SETTING_COUNT)
        assert_true(*merged > 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_client_alone_keeps_exact_books),
        cmocka_unit_test(without_lockgate_the_balances_go_wrong),
        cmocka_unit_test(the_balances_equal_what_was_committed),
        cmocka_unit_test(under_merge_they_do_too_and_none_goes_below_zero),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    server = postgres_start((PostgresOptions){.settings = BANK_SERVER_SETTINGS});
    admin = db_connect(server.port);
    bank_create_tables(admin);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    PQfinish(admin);
    return failures;
}
