/* Random correct programs with a pool and a second client, made from the parts in tests/scenes. Each runs twice, on
 * twin databases: direct, and through lockgate. Replies and rows have to be the same. One thread plays every client, so
 * a seed replays its round exactly, but for the clock readings. */
#include "tests/integration/client.h"
#include "tests/integration/fault_counts.h"
#include "tests/integration/interleaving.h"
#include "tests/support/support.h"

#include <time.h>

enum { SCENES_OF_A_KIND = 3, IDS_OF_A_SCENE = 2000 };
enum { DIRECT, GATED, SIDES };
/* The connections of one side. The owner's does not pass through lockgate. */
enum { PROGRAM, POOLED, OTHER, OWNER, PARTS };

typedef enum { TRANSACTION_NONE, TRANSACTION_AROUND_WRITE, TRANSACTION_AROUND_ALL, TRANSACTION_SPANS } TransactionSpan;

typedef struct {
    const char *text;
    bool may_lock_reads; /* then a read in a transaction would make the other client wait, as these rules ask */
} SceneRules;

typedef struct {
    Dice dice;
    const SceneRules *rules;
    int ports[SIDES];
    Client clients[SIDES][PARTS];
    long scenes_played;

    const Interleaving *kind;
    Values values;
    bool borrows_connections;
    Buffer story;
    const char *fault;
} Stage;

#define GUARDS "tables: {items: {guard: [amount]}, drafts: {guard: [amount]}}\n"
#define ORDER "lock_order: {tables: [items, drafts]}\n"

static const SceneRules RULES[] = {
    {NULL, false},           {GUARDS "strategy: optimistic\n", false}, {ORDER, false}, {GUARDS ORDER, true},
    {"watch: all\n", false},
};

static const char *const DATABASES[] = {"direct", "gated"};
static const char *const PART_NAMES[] = {"the program", "the program's second connection", "the other", "the owner"};

static Postgres server;
static Buffer kinds, tables;

/* No scene waits on a direct connection, so a wait would never end. The timeout makes it a difference. */
static void connect_clients(Stage *stage)
{
    for (int side = DIRECT; side < SIDES; side++) {
        for (int part = PROGRAM; part < PARTS; part++) {
            const char *keywords = formatted("dbname=%s user=%s options=-clock_timeout=200ms", DATABASES[side],
                                             part == OWNER ? "postgres" : "app");
            int port = part == OWNER ? server.port : stage->ports[side];
            assert_true(client_connect(&stage->clients[side][part], port, keywords));
        }
    }
}

static void play_statement(Stage *stage, int part, const char *sql)
{
    ClientMode mode = (ClientMode)dice_roll(&stage->dice, CLIENT_MODE_COUNT);
    if (stage->fault)
        return;
    const char *transcripts[SIDES];
    for (int side = DIRECT; side < SIDES; side++) {
        Client *client = &stage->clients[side][part];
        client->mode = mode;
        buffer_clear(&client->transcript);
        client_add_template(client, sql, &stage->values);
        if (!client_run(client) && side == DIRECT)
            FAIL("%s: this is no correct program:\n%s", stage->kind->name, buffer_string(&client->transcript));
        transcripts[side] = buffer_string(&client->transcript);
    }
    if (strcmp(transcripts[DIRECT], transcripts[GATED]) == 0)
        buffer_printf(&stage->story, "%s %.600s", PART_NAMES[part], transcripts[DIRECT]);
    else
        stage->fault = formatted("%s%s, DIRECT:\n%.2000s\nTHROUGH LOCKGATE:\n%.2000s", buffer_string(&stage->story),
                                 PART_NAMES[part], transcripts[DIRECT], transcripts[GATED]);
}

/* One of the kind's lines of this sort, or NULL if it has none. */
static const char *choose_line(Stage *stage, const char *sort)
{
    const char *chosen = NULL;
    int count = 0;
    FOR_EACH (line, stage->kind->steps, stage->kind->step_count)
        if (strcmp(line->who, sort) == 0 && dice_one_in(&stage->dice, ++count))
            chosen = line->text;
    return chosen;
}

static void play_line(Stage *stage, int part, const char *sort)
{
    for (const char *rest = choose_line(stage, sort); rest;) {
        bool borrows = part == PROGRAM && stage->borrows_connections && dice_one_in(&stage->dice, 2);
        play_statement(stage, borrows ? POOLED : part, string_cut(rest, " ;; ", &rest));
    }
}

static void play_once_or_twice(Stage *stage, int part, const char *sort)
{
    play_line(stage, part, sort);
    if (dice_one_in(&stage->dice, 3))
        play_line(stage, part, sort);
}

static bool needs(const Stage *stage, const char *need)
{
    FOR_EACH (line, stage->kind->steps, stage->kind->step_count)
        if (strcmp(line->who, "needs") == 0 && strcmp(line->text, need) == 0)
            return true;
    return false;
}

static TransactionSpan choose_span(Stage *stage)
{
    if (needs(stage, "transaction"))
        return TRANSACTION_AROUND_ALL;
    bool reads_outside = needs(stage, "no transaction") || stage->rules->may_lock_reads;
    return (TransactionSpan)dice_roll(&stage->dice, reads_outside ? TRANSACTION_AROUND_ALL : TRANSACTION_SPANS);
}

static void choose_values(Stage *stage)
{
    Values *values = &stage->values;
    long group = VALUE(*values, 'g') = ++stage->scenes_played;
    VALUE(*values, 'a') = group * IDS_OF_A_SCENE + 1;
    VALUE(*values, 'b') = group * IDS_OF_A_SCENE + 2;
    VALUE(*values, 'c') = group * IDS_OF_A_SCENE + 3;
    VALUE(*values, 't') = group * IDS_OF_A_SCENE + 4;
    VALUE(*values, 'm') = 1 + dice_roll(&stage->dice, 600);
    VALUE(*values, 'k') = 1 + dice_roll(&stage->dice, 600);
    VALUE(*values, 's') = time(NULL);
    VALUE(*values, 'o') = VALUE(*values, 's') * 1000 + dice_roll(&stage->dice, 500);
    VALUE(*values, 'n') = VALUE(*values, 'o') + 1 + dice_roll(&stage->dice, 500);
}

static void begin(Stage *stage)
{
    stage->borrows_connections = false;
    play_statement(stage, PROGRAM, "BEGIN");
}

static void play_scene(Stage *stage)
{
    choose_values(stage);
    TransactionSpan span = choose_span(stage);
    stage->borrows_connections = !needs(stage, "connection") && dice_one_in(&stage->dice, 2);
    play_statement(stage, OWNER,
                   "INSERT INTO items (id, owner, day, rank) VALUES (#a, #g, 1, 1), (#b, #g, 2, 2), (#c, #g, 3, 3)");
    play_line(stage, OWNER, "seed");

    if (span == TRANSACTION_AROUND_ALL)
        begin(stage);
    play_once_or_twice(stage, PROGRAM, "read");
    play_once_or_twice(stage, OTHER, "meanwhile");
    play_statement(stage, OTHER, "BEGIN");
    if (dice_one_in(&stage->dice, 2))
        play_line(stage, OTHER, "hold");
    if (span == TRANSACTION_AROUND_WRITE)
        begin(stage);
    play_line(stage, PROGRAM, "write");
    if (span != TRANSACTION_NONE)
        play_statement(stage, PROGRAM, "COMMIT");
    play_statement(stage, OTHER, "COMMIT");
    play_statement(stage, OWNER, "SELECT * FROM items WHERE owner = #g ORDER BY id");
}

static void make_tables(const Interleaving *table)
{
    FOR_EACH (database, DATABASES, SIDES) {
        PGconn *owner = db_connect_with(server.port, formatted("dbname=%s", *database));
        db_run(owner, "%s%s", table->schema, table->setup);
        PQfinish(owner);
    }
}

/* The counts of rules and of tables have no common factor, so consecutive seeds go through every pair. */
static void play_round(unsigned long seed, FaultCounts *counts)
{
    const Interleaving *table = BUFFER_ITEMS(&tables, Interleaving) + seed % BUFFER_COUNT(&tables, Interleaving);
    Stage stage = {.dice = {seed}, .rules = &RULES[seed % COUNT_OF(RULES)]};
    const char *rules = stage.rules->text;
    make_tables(table);
    Lockgate proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = rules});
    stage.ports[DIRECT] = server.port;
    stage.ports[GATED] = proxy.port;
    connect_clients(&stage);
    size_t kind_count = BUFFER_COUNT(&kinds, Interleaving);
    for (size_t scene = 0; scene < SCENES_OF_A_KIND * kind_count; scene++) {
        stage.kind = BUFFER_ITEMS(&kinds, Interleaving) + scene % kind_count;
        stage.fault = NULL;
        buffer_clear(&stage.story);
        buffer_printf(&stage.story, "SEED=%lu, on %s, under the rules:\n%s", seed, table->name,
                      rules ? rules : "none\n");
        play_scene(&stage);
        fault_counts_add(counts, stage.kind->name, stage.fault);
        if (stage.fault)
            connect_clients(&stage);
    }
    for (int side = DIRECT; side < SIDES; side++)
        FOR_EACH (client, stage.clients[side], PARTS)
            client_close(client);
    buffer_free(&stage.story);
    lockgate_stop(&proxy);
}

static void a_second_client_brings_no_false_error(void **state)
{
    FaultCounts counts = {0};
    Rounds rounds = rounds_plan("HISTORY_SECONDS", 2 * COUNT_OF(RULES));
    while (rounds_next(&rounds))
        play_round(rounds.seed, &counts);
    fault_counts_assert_none(&counts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_second_client_brings_no_false_error)};
    interleaving_read_file("tests/scenes/kinds.txt", &kinds);
    interleaving_read_file("tests/scenes/tables.txt", &tables);
    server = postgres_start((PostgresOptions){.settings = "log_min_messages = fatal"});
    PGconn *admin = db_connect(server.port);
    db_run(admin, "CREATE ROLE app LOGIN");
    FOR_EACH (database, DATABASES, SIDES)
        db_run(admin, "CREATE DATABASE %s", *database);
    PQfinish(admin);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    buffer_free(&kinds);
    buffer_free(&tables);
    return failures;
}
