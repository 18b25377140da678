/* Random correct programs run twice, on twin databases: direct, and through lockgate. Every row, tag, notice, error
 * field and transaction status has to be the same. A seed replays its round exactly. */
#include "tests/integration/correct_programs.h"
#include "tests/support/support.h"

#include <stdlib.h>

enum { QUICK_ROUNDS = 8, PROGRAMS_IN_A_ROUND = 4, PHRASES_IN_A_PROGRAM = 120, SHOWN_BYTES = 2500 };
enum { DIRECT, GATED };

static const char *const DATABASES[] = {"direct", "gated"};

typedef struct {
    Dice dice;
    Client twins[2];
    const char *context;    /* for a failure's message */
    bool is_in_transaction; /* if what is waiting to be sent succeeds */
    size_t compared_bytes;
} Play;

static Postgres server;
static long batches;
static long failed_batches;

static void assert_twins_agree(Play *play)
{
    const char *direct = buffer_string(&play->twins[DIRECT].transcript);
    const char *gated = buffer_string(&play->twins[GATED].transcript);
    size_t agreed = play->compared_bytes;
    size_t shown = agreed < SHOWN_BYTES ? agreed : SHOWN_BYTES;
    if (strcmp(direct + agreed, gated + agreed) != 0)
        FAIL("%s\nafter:\n%.*s\nDIRECT:\n%s\nTHROUGH LOCKGATE:\n%s", play->context, (int)shown, direct + agreed - shown,
             direct + agreed, gated + agreed);
    play->compared_bytes = play->twins[DIRECT].transcript.length;
}

static bool deliver(Play *play)
{
    ClientMode mode = (ClientMode)dice_roll(&play->dice, CLIENT_MODE_COUNT);
    bool is_bundling = dice_one_in(&play->dice, 2);
    bool went_well = false;
    FOR_EACH (twin, play->twins, COUNT_OF(play->twins)) {
        twin->mode = mode;
        twin->is_bundling = is_bundling;
        went_well = client_run(twin);
    }
    assert_twins_agree(play);
    batches++;
    failed_batches += !went_well;
    play->is_in_transaction = PQtransactionStatus(play->twins[DIRECT].connection) != PQTRANS_IDLE;
    return went_well;
}

static void add(Play *play, const char *sql, const Values *values)
{
    FOR_EACH (twin, play->twins, COUNT_OF(play->twins))
        client_add_template(twin, sql, values);
    if (strncasecmp(sql, "BEGIN", 5) == 0 || strncmp(sql, "START", 5) == 0)
        play->is_in_transaction = true;
    if (strcmp(sql, "COMMIT") == 0 || strcmp(sql, "END") == 0 || strcmp(sql, "ROLLBACK") == 0)
        play->is_in_transaction = false;
}

static void play_phrase(Play *play)
{
    const Phrase *phrase = correct_phrase(&play->dice, play->is_in_transaction);
    Values values = correct_values(&play->dice);
    for (size_t i = 0; i < COUNT_OF(phrase->basis) && phrase->basis[i]; i++)
        add(play, phrase->basis[i], &values);
    if (phrase->basis[0] && !deliver(play))
        return;
    for (size_t i = 0; i < COUNT_OF(phrase->action) && phrase->action[i]; i++)
        add(play, phrase->action[i], &values);
    if (dice_one_in(&play->dice, 2))
        deliver(play);
}

/* A program often leaves a failed transaction at once, and sometimes blunders on. */
static void recover(Play *play)
{
    static const char *const WAYS_OUT[] = {"ROLLBACK", "COMMIT", "ROLLBACK TO s0", "ROLLBACK TO s1"};
    if (PQtransactionStatus(play->twins[DIRECT].connection) == PQTRANS_INERROR && !dice_one_in(&play->dice, 4)) {
        add(play, DICE_PICK(&play->dice, WAYS_OUT), NULL);
        deliver(play);
    }
}

static void play_program(Play *play, int gated_port)
{
    const int ports[] = {server.port, gated_port};
    for (int side = DIRECT; side <= GATED; side++)
        assert_true(client_connect(&play->twins[side], ports[side], formatted("dbname=%s", DATABASES[side])));
    play->compared_bytes = 0;
    play->is_in_transaction = false;
    for (int i = 0; i < PHRASES_IN_A_PROGRAM; i++) {
        play_phrase(play);
        recover(play);
    }
    deliver(play);
    add(play, "ROLLBACK", NULL);
    add(play,
        "SELECT a::text FROM accounts a UNION ALL SELECT s::text FROM stock s UNION ALL "
        "SELECT e::text FROM entries e UNION ALL SELECT c::text FROM counters c ORDER BY 1",
        NULL);
    deliver(play);
    FOR_EACH (twin, play->twins, COUNT_OF(play->twins))
        client_close(twin);
}

static void play_round(unsigned long seed)
{
    FOR_EACH (database, DATABASES, COUNT_OF(DATABASES)) {
        PGconn *admin = db_connect_with(server.port, formatted("dbname=%s", *database));
        db_run(admin, "%s", CORRECT_PROGRAMS_SCHEMA);
        PQfinish(admin);
    }
    Play play = {.dice = {seed}};
    const char *rules = correct_rules(&play.dice);
    play.context = formatted("SEED=%lu, under the rules:\n%s", seed, rules ? rules : "(none)");
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = rules});
    for (int i = 0; i < PROGRAMS_IN_A_ROUND; i++)
        play_program(&play, proxy.port);
    lockgate_stop(&proxy);
}

static void correct_programs_get_the_replies_of_a_direct_connection(void **state)
{
    Rounds rounds = rounds_plan("HISTORY_SECONDS", QUICK_ROUNDS);
    while (rounds_next(&rounds))
        play_round(rounds.seed);
    print_message("%d programs, %ld batches compared, of which %ld ended in an error\n",
                  rounds.played * PROGRAMS_IN_A_ROUND, batches, failed_batches);
    assert_in_range(failed_batches, 1, batches / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(correct_programs_get_the_replies_of_a_direct_connection)};
    server = postgres_start((PostgresOptions){.settings = "log_min_messages = fatal"});
    PGconn *admin = db_connect(server.port);
    FOR_EACH (database, DATABASES, COUNT_OF(DATABASES))
        db_run(admin, "CREATE DATABASE %s", *database);
    PQfinish(admin);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
