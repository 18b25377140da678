#include "cli/demo.h"

#include "base/printable.h"
#include "cli/commands.h"
#include "cli/database.h"
#include "cli/demo_gate.h"
#include "cli/demo_race.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>

static const char HELP[] =
    "Usage: lockgate demo [--database URL]\n\n"
    "Ten buyers race for a stock of ten, inside and outside a transaction, first directly and then through lockgate.\n"
    "It works in a schema of its own, which it removes, and needs eleven connections and the CREATE privilege.\n\n"
    "  -d, --database URL  the database to run it in\n"
    "  -h, --help          show this\n\n" DATABASE_HELP "\n"
    "Example:\n"
    "  lockgate demo --database postgresql://app@127.0.0.1:5432/shop\n";

static const char RULES[] = "tables:\n"
                            "  products: {guard: [stock]}\n"
                            "outside_transaction: verify    # each buyer keeps its connection\n"
                            "timeouts: {turn: 10s}\n";

enum { DIRECT_INSIDE, DIRECT_OUTSIDE, GATED_INSIDE, GATED_OUTSIDE, RACE_COUNT };

static volatile sig_atomic_t is_interrupted;

static void note_interrupt(int signal_number)
{
    (void)signal_number;
    is_interrupted = true;
}

/* The first signal lets the race end and the schema be removed; a second ends the process. */
static void defer_interrupts(void)
{
    const struct sigaction once = {.sa_handler = note_interrupt, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    FOR_EACH (number, numbers, COUNT_OF(numbers))
        sigaction(*number, &once, NULL);
    signal(SIGPIPE, SIG_IGN);
}

/* Through the gate unless that is NULL. */
static bool race_twice(const DemoShop *shop, const char *url, const DemoGate *gate, DemoOutcome *inside,
                       DemoOutcome *outside)
{
    PGconn *connections[DEMO_BUYERS] = {0};
    bool is_fine = true;
    for (size_t i = 0; i < DEMO_BUYERS && is_fine; i++) {
        connections[i] = gate ? demo_gate_connect(gate) : database_connect(url);
        is_fine = connections[i] && !is_interrupted;
    }
    is_fine = is_fine && demo_shop_race(shop, connections, true, inside) && !is_interrupted &&
              demo_shop_race(shop, connections, false, outside);
    FOR_EACH (connection, connections, DEMO_BUYERS)
        PQfinish(*connection);
    return is_fine;
}

static long units_from_nowhere(const DemoOutcome *outcome)
{
    return outcome->orders * DEMO_PAIR + outcome->stock - DEMO_STOCK;
}

static void print_line(const char *label, long direct, long gated)
{
    printf("  %-32s %8ld %18ld\n", label, direct, gated);
}

static void print_outcomes(const char *title, const DemoOutcome *direct, const DemoOutcome *gated)
{
    printf("\n%-34s %8s %18s\n", title, "direct", "through lockgate");
    print_line("pairs sold", direct->orders, gated->orders);
    print_line("buyers told it is sold out", direct->turned_away, gated->turned_away);
    print_line("retries after SQLSTATE 40001", direct->retries, gated->retries);
    print_line("stock left", direct->stock, gated->stock);
    print_line("units sold but never deducted", units_from_nowhere(direct), units_from_nowhere(gated));
}

static void print_field(const json_t *record, const char *name)
{
    Buffer text = {0};
    printable_append(&text, text_of(json_string_value(json_object_get(record, name))), PRINT_TERMINAL);
    if (text.length)
        printf("      %-10s %s\n", name, buffer_string(&text));
    buffer_free(&text);
}

static bool is_same_finding(const json_t *left, const json_t *right)
{
    const char *names[] = {"rule", "action", "statement"};
    FOR_EACH (name, names, COUNT_OF(names)) {
        if (!json_equal(json_object_get(left, *name), json_object_get(right, *name)))
            return false;
    }
    return true;
}

/* Each finding once, with its count. A record with no statement, such as the start, is like no other, not even itself.
 */
static void print_records(const json_t *records)
{
    printf("\nThe audit log, with repeats counted:\n");
    for (size_t at = 0; at < json_array_size(records); at++) {
        const json_t *record = json_array_get(records, at);
        json_int_t count = 0;
        for (size_t other = 0; other < json_array_size(records); other++) {
            if (!is_same_finding(record, json_array_get(records, other)))
                continue;
            if (other < at)
                break;
            count += json_integer_value(json_object_get(json_array_get(records, other), "count"));
        }
        if (count == 0)
            continue;
        printf("  %s, %s: %lld\n", json_string_value(json_object_get(record, "rule")),
               json_string_value(json_object_get(record, "action")), count);
        const char *names[] = {"statement", "related", "sqlstate"};
        FOR_EACH (name, names, COUNT_OF(names))
            print_field(record, *name);
    }
}

static void print_introduction(void)
{
    printf("%d buyers each want a pair, from a stock of %d. All run this at once:\n\n"
           "  SELECT stock FROM products WHERE id = 1;\n"
           "  -- if there is enough, the application subtracts %d and writes the result:\n"
           "  UPDATE products SET stock = %d WHERE id = 1;\n\n"
           "lockgate makes their reads take turns, so each sees what the one before left. Its rules:\n\n",
           DEMO_BUYERS, DEMO_STOCK, DEMO_PAIR, DEMO_STOCK - DEMO_PAIR);
    for (const char *line = RULES; *line; line = strchr(line, '\n') + 1)
        printf("  %.*s\n", (int)strcspn(line, "\n"), line);
    fflush(stdout);
}

static bool show(const DemoShop *shop, const char *url)
{
    DemoGate *gate = demo_gate_start(shop->owner, RULES);
    if (!gate)
        return false;
    print_introduction();
    DemoOutcome outcomes[RACE_COUNT];
    bool has_run = race_twice(shop, url, NULL, &outcomes[DIRECT_INSIDE], &outcomes[DIRECT_OUTSIDE]) &&
                   race_twice(shop, url, gate, &outcomes[GATED_INSIDE], &outcomes[GATED_OUTSIDE]);
    json_t *records = demo_gate_stop(gate);
    if (has_run) {
        print_outcomes("In a transaction", &outcomes[DIRECT_INSIDE], &outcomes[GATED_INSIDE]);
        print_outcomes("Outside a transaction", &outcomes[DIRECT_OUTSIDE], &outcomes[GATED_OUTSIDE]);
        print_records(records);
    }
    json_decref(records);
    if (has_run && (units_from_nowhere(&outcomes[GATED_INSIDE]) || units_from_nowhere(&outcomes[GATED_OUTSIDE]))) {
        fputs("lockgate: an update was lost through lockgate, which is a fault in it\n", stderr);
        return false;
    }
    return has_run;
}

static int demo(const char *url)
{
    PGconn *owner = database_connect(url);
    if (!owner)
        return EXIT_FAILED;
    char schema[32];
    snprintf(schema, sizeof schema, "lockgate_demo_%u", (unsigned)PQbackendPID(owner));
    DemoShop shop = {.owner = owner, .schema = schema};
    defer_interrupts();
    bool is_fine = demo_shop_create(&shop);
    if (is_fine) {
        is_fine = show(&shop, url);
        is_fine = demo_shop_remove(&shop) && is_fine;
    }
    PQfinish(owner);
    return is_fine ? EXIT_FINE : EXIT_FAILED;
}

int command_demo(int argc, char **argv)
{
    const char *url = NULL;
    int status = EXIT_FINE;
    if (!database_read_flags(argc, argv, HELP, &url, &status))
        return status;
    if (optind < argc) {
        fputs("lockgate: demo takes only --database URL (see 'lockgate demo --help')\n", stderr);
        return EXIT_USAGE;
    }
    return demo(url);
}
