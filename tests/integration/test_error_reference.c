/* Holds docs/errors.md to the product: each error and finding that it lists is raised here, through a real lockgate. */
#include "audit/finding.h"
#include "tests/support/support.h"

#include <regex.h>
#include <signal.h>
#include <sys/resource.h>

typedef struct ErrorCase ErrorCase;
struct ErrorCase {
    const char *rule;     /* NULL for an error that belongs to no rule */
    const char *sqlstate; /* NULL for a finding that is only in the audit log */
    /* Gives "SQLSTATE: message", or "" if the client got no error. */
    const char *(*provoke)(const ErrorCase *self);
    const char *rules, *flags;
    /* For send_statements(): the client's first query, one on a direct connection, and the client's last. */
    const char *first, *meanwhile, *last;
    bool is_servers_own;
};

static const char SCHEMA[] = "DROP TABLE IF EXISTS items, wallets;"
                             "CREATE TABLE items (id int PRIMARY KEY, qty int, rev int);"
                             "INSERT INTO items VALUES (1, 10, 0), (2, 20, 0);"
                             "CREATE TABLE wallets AS TABLE items; ALTER TABLE wallets ADD PRIMARY KEY (id);"
                             "GRANT ALL ON items TO clerk";

#define GUARD "tables: {items: {guard: [qty]}}\n"
#define READ "SELECT qty FROM items WHERE id = 1"
#define OVERWRITE "UPDATE items SET qty = 8 WHERE id = 1"
#define DEBIT(table) "UPDATE " table " SET qty = qty - 1 WHERE id = 1"

static Postgres server;
static TestCertificate own_certificate;
static Lockgate proxy;
static PGconn *direct;

/* Of the next error, or "" if the connection is ready or closed first. */
static const char *read_error(RawClient *client)
{
    for (RawMessage message = raw_read(client); message.type && message.type != 'Z'; message = raw_read(client)) {
        if (message.type == 'E')
            return formatted("%s: %s", kept(wire_error_field(message.body, 'C')),
                             kept(wire_error_field(message.body, 'M')));
    }
    return "";
}

static const char *read_error_and_close(RawClient *client)
{
    const char *error = read_error(client);
    raw_close(client);
    return error;
}

static RawClient log_in_and_ask(const char *sql)
{
    RawClient client = raw_login(proxy.port);
    if (sql) {
        raw_put_query(&client, sql);
        assert_non_null(strchr(raw_read_until(&client, 'Z'), 'Z'));
    }
    return client;
}

static const char *send_statements(const ErrorCase *self)
{
    RawClient client = log_in_and_ask(self->first);
    if (self->meanwhile)
        db_run(direct, "%s", self->meanwhile);
    raw_put_query(&client, self->last);
    return read_error_and_close(&client);
}

/* The limit may pass before the query is answered, or after. */
static const char *stay_in_transaction(const ErrorCase *self)
{
    RawClient client = log_in_and_ask(NULL);
    raw_put_query(&client, "BEGIN; " DEBIT("items"));
    const char *error = read_error(&client);
    error = *error ? error : read_error(&client);
    raw_close(&client);
    return error;
}

/* lockgate cannot see this cycle, because half of it is on a direct connection. */
static const char *close_a_cycle(const ErrorCase *self)
{
    RawClient client = log_in_and_ask("SET deadlock_timeout = '10ms'; BEGIN; " DEBIT("items"));
    PGconn *rival = db_connect(server.port);
    db_send(rival, "SET deadlock_timeout = '1h'; " DEBIT("wallets") ";" DEBIT("items"));
    db_wait_until_blocked(direct, rival);
    raw_put_query(&client, DEBIT("wallets"));
    const char *error = read_error_and_close(&client);
    assert_string_equal(db_receive(rival), "UPDATE 1");
    PQfinish(rival);
    return error;
}

static const char *join_a_full_queue(const ErrorCase *self)
{
    RawClient holder = log_in_and_ask("BEGIN; " DEBIT("items"));
    PGconn *waiter = db_connect(proxy.port);
    db_send(waiter, DEBIT("items"));
    db_wait_until_blocked(direct, waiter);
    RawClient client = log_in_and_ask(NULL);
    raw_put_query(&client, DEBIT("items"));
    const char *error = read_error_and_close(&client);
    raw_close(&holder);
    assert_string_equal(db_receive(waiter), "UPDATE 1");
    PQfinish(waiter);
    return error;
}

static const char *send_long_statement(size_t mebibytes)
{
    RawClient client = log_in_and_ask(NULL);
    size_t begun = wire_begin(&client.out, 'Q');
    buffer_printf(&client.out, "SELECT %*d%c", (int)(mebibytes << 20), 1, '\0');
    wire_end(&client.out, begun);
    return read_error_and_close(&client);
}

static const char *pass_the_statement_limit(const ErrorCase *self)
{
    return send_long_statement(64);
}

static const char *pass_the_buffer_limit(const ErrorCase *self)
{
    return send_long_statement(3);
}

static const char *say_nothing(const ErrorCase *self)
{
    RawClient client = raw_open(proxy.port);
    return read_error_and_close(&client);
}

static const char *send_first_packet(uint32_t length, uint32_t version)
{
    RawClient client = raw_open(proxy.port);
    wire_put_u32(&client.out, length);
    wire_put_u32(&client.out, version);
    buffer_append_char(&client.out, '\0');
    return read_error_and_close(&client);
}

static const char *announce_a_huge_login(const ErrorCase *self)
{
    return send_first_packet(1 << 20, 3 << 16);
}

static const char *speak_protocol_2(const ErrorCase *self)
{
    return send_first_packet(9, 2 << 16);
}

static const char *send_a_query_with_no_end(const ErrorCase *self)
{
    RawClient client = log_in_and_ask(NULL);
    wire_put_message(&client.out, 'Q', text_of("SELECT 1"));
    return read_error_and_close(&client);
}

/* libpq shows the SQLSTATE of a failed login only when it is verbose, which takes a second attempt. */
static const char *fail_to_log_in(const char *keywords)
{
    PGconn *connection = db_try_connect(proxy.port, keywords);
    PQsetErrorVerbosity(connection, PQERRORS_VERBOSE);
    PQreset(connection);
    const char *error = NULL;
    string_cut(kept(text_of(PQerrorMessage(connection))), "FATAL:  ", &error);
    PQfinish(connection);
    return error ? error : "";
}

static const char *connect_twice(const ErrorCase *self)
{
    RawClient first = log_in_and_ask(NULL);
    const char *error = fail_to_log_in("sslmode=disable");
    raw_close(&first);
    return error;
}

static const char *offer_a_password_without_tls(const ErrorCase *self)
{
    return fail_to_log_in("user=clear password=secret sslmode=disable");
}

static const char *bind_to_the_wrong_certificate(const ErrorCase *self)
{
    return fail_to_log_in("user=scram password=secret sslmode=require");
}

static void limit_file_size(rlim_t bytes)
{
    assert_int_equal(prlimit(child_pid(proxy.child), RLIMIT_FSIZE, &(struct rlimit){bytes, RLIM_INFINITY}, NULL), 0);
}

static const char *write_while_the_log_fails(const ErrorCase *self)
{
    PGconn *client = db_connect(proxy.port);
    limit_file_size(1);
    WAIT_UNTIL(db_ask(client, OVERWRITE) && strcmp(db_ask(client, DEBIT("items")), "UPDATE 1") != 0);
    limit_file_size(RLIM_INFINITY);
    PQfinish(client);
    return formatted("%s: %s", db_error_field(PG_DIAG_SQLSTATE), db_error_field(PG_DIAG_MESSAGE_PRIMARY));
}

static const char *stop_lockgate(const ErrorCase *self)
{
    RawClient client = log_in_and_ask("SELECT 1");
    child_signal(proxy.child, SIGTERM);
    const char *error = read_error_and_close(&client);
    child_wait_ok(proxy.child);
    return error;
}

/* A backend that is killed has no time for an error of its own. The server then has to recover. */
static const char *kill_the_backend(const ErrorCase *self)
{
    RawClient client = log_in_and_ask("SELECT 1");
    assert_int_equal(kill((pid_t)client.backend_pid, SIGKILL), 0);
    const char *error = read_error_and_close(&client);
    child_signal(server.child, SIGQUIT);
    postgres_restart(&server);
    PQreset(direct);
    return error;
}

static const char *stop_the_server(const ErrorCase *self)
{
    postgres_stop(&server);
    const char *error = fail_to_log_in("sslmode=disable");
    postgres_restart(&server);
    PQreset(direct);
    return error;
}

static const char *close_the_catalog(const ErrorCase *self)
{
    db_run(direct, "REVOKE SELECT ON pg_index FROM PUBLIC");
    const char *error = send_statements(self);
    db_run(direct, "GRANT SELECT ON pg_index TO PUBLIC");
    return error;
}

static const ErrorCase CASES[] = {
    {"stale_check", "40001", send_statements, "tables: {items: {serialize_by: table}}",
     .first = "SELECT sum(qty) FROM items", .meanwhile = DEBIT("items"), .last = "INSERT INTO items VALUES (3, 0, 0)"},
    {"stale_write", "40001", send_statements, .first = READ, .meanwhile = DEBIT("items"), .last = OVERWRITE},
    {"lock_order", "40P01", send_statements, "lock_order: {tables: [wallets, items], wait: 5ms}",
     .first = "BEGIN; " DEBIT("items"), .meanwhile = "BEGIN; " DEBIT("wallets"), .last = DEBIT("wallets")},
    {"deadlock", "40P01", close_a_cycle, "replay: false", .is_servers_own = true},
    {"lock_timeout", "55P03", send_statements, "timeouts: {lock: 10ms}", .meanwhile = "BEGIN; " DEBIT("items"),
     .last = DEBIT("items")},
    {"lock_timeout", "55P03", send_statements, .first = "SET lock_timeout = 10", .meanwhile = "BEGIN; " DEBIT("items"),
     .last = DEBIT("items"), .is_servers_own = true},
    {"schema_changed", "40001", send_statements, GUARD "strategy: pessimistic",
     .first = "SET ROLE clerk; BEGIN; " READ "; COMMIT", .meanwhile = "REVOKE UPDATE ON items FROM clerk",
     .last = "BEGIN; " READ},

    {"unlocked_write", "LG001", send_statements, GUARD, .last = OVERWRITE},
    {"lock_outside_transaction", "LG002", send_statements, GUARD, .last = READ " FOR UPDATE"},
    {"lock_order", "LG003", send_statements, "lock_order: {tables: [wallets, items], on_violation: reject}",
     .first = "BEGIN; " DEBIT("items"), .last = DEBIT("wallets")},
    {"append_only", "LG004", send_statements, "tables: {items: {append_only: true}}", .last = "DELETE FROM items"},
    {"version_check", "LG005", send_statements, "tables: {items: {guard: [qty], version: rev}}",
     .last = DEBIT("items")},
    {"unreadable", "LG006", send_statements, GUARD,
     .last = "DO $$ BEGIN EXECUTE 'UPDATE items SET qty = ' || 8; END $$"},
    {"commit_after_error", "25P02", send_statements, GUARD, .first = "BEGIN; " OVERWRITE, .last = "COMMIT"},
    {"limit", "54000", .provoke = pass_the_statement_limit},

    {"long_transaction", "25P03", stay_in_transaction, .rules = GUARD "timeouts: {idle_in_transaction: 50ms}"},
    {"long_transaction", "25P04", stay_in_transaction, .rules = GUARD "timeouts: {transaction: 50ms}"},
    {"limit", "53200", pass_the_buffer_limit, .flags = "--max-buffered 2MB"},
    {"limit", "53300", connect_twice, .flags = "--max-connections 1"},
    {"limit", "57014", say_nothing, .flags = "--login-timeout 50ms"},
    {"limit", "08P01", .provoke = announce_a_huge_login},
    {"login", "28000", offer_a_password_without_tls, .flags = "--login password"},
    {"login", "57P03", .provoke = bind_to_the_wrong_certificate},
    {"protocol", "08P01", .provoke = send_a_query_with_no_end},
    {"protocol", "0A000", .provoke = speak_protocol_2},
    {NULL, "57P03", .provoke = stop_the_server},
    {NULL, "08006", .provoke = kill_the_backend},
    {NULL, "57P01", .provoke = stop_lockgate},

    {"audit_unavailable", "58030", write_while_the_log_fails, GUARD, .flags = "--require-audit"},

    {"unlocked_check", NULL, send_statements, .first = "SELECT count(*) FROM items WHERE rev = 7",
     .last = "INSERT INTO items VALUES (3, 0, 7)"},
    {"unlocked_read", NULL, send_statements, GUARD "strategy: pessimistic", .last = "BEGIN; " READ "; COMMIT"},
    {"version_conflict", NULL, send_statements, "tables: {items: {guard: [qty], version: rev}}",
     .last = "UPDATE items SET qty = 8, rev = 6 WHERE id = 1 AND rev = 5"},
    {"abandoned_transaction", NULL, send_statements, .last = "BEGIN; " DEBIT("items")},
    {"order_seen", NULL, send_statements, .last = "BEGIN; " DEBIT("items") ";" DEBIT("wallets") "; COMMIT"},
    {"lookup_failed", NULL, close_the_catalog, .last = "SET ROLE clerk; " READ},
    {"max_waiters", "55P03", join_a_full_queue, .rules = "tables: {items: {max_waiters: 1}}"},
    {"committed_write", NULL, send_statements, "tables: {items: {guard: [qty], audit_writes: true}}",
     .last = DEBIT("items")},
    {"unmatched_rule", NULL, send_statements, "tables: {missing: {guard: [qty]}}", .last = READ},
};

static void is_raised(void **state)
{
    const ErrorCase *self = *state;
    db_run(direct, "ROLLBACK; %s", SCHEMA);
    const char *flags = formatted("--tls-cert %s --tls-key %s %s", own_certificate.certificate, own_certificate.key,
                                  self->flags ? self->flags : "");
    proxy = lockgate_start((LockgateOptions){.upstream_port = server.port, .rules = self->rules, .flags = flags});
    const char *error = self->provoke(self);
    if (!self->sqlstate)
        assert_string_equal(error, "");
    else if (self->rule && !self->is_servers_own)
        assert_contains(error, formatted("%s: lockgate: %s: ", self->sqlstate, self->rule));
    else
        assert_contains(error, formatted("%s: ", self->sqlstate));
    /* A log that fails may lose that very record. */
    if (self->rule && self->provoke != write_while_the_log_fails)
        lockgate_wait_for_record(&proxy, self->rule, NULL);
    lockgate_stop(&proxy);
}

/* A list has one such entry to a line, and a line break first. */
static const char *entry(const char *rule, const char *sqlstate)
{
    return formatted("%s %s", rule ? rule : "-", sqlstate ? sqlstate : "-");
}

static const char *list_sqlstates(const char *list, const char *rule, const char *text)
{
    regex_t pattern;
    assert_int_equal(regcomp(&pattern, "\\b[L0-9][G0-9A][0-9P][0-9]{2}\\b", REG_EXTENDED), 0);
    for (regmatch_t match; regexec(&pattern, text, 1, &match, 0) == 0; text += match.rm_eo)
        list = formatted("%s%s\n", list, entry(rule, kept((Text){text + match.rm_so, strlen("40001")})));
    regfree(&pattern);
    return list;
}

/* A table row names a rule, and then its SQLSTATEs if it has any. Those in the prose belong to no rule. */
static const char *list_page(void)
{
    const char *list = "\n";
    for (const char *rest = file_contents("docs/errors.md"); rest;) {
        const char *line = string_cut(rest, "\n", &rest);
        if (strncmp(line, "| `", 3) != 0) {
            list = list_sqlstates(list, NULL, line);
            continue;
        }
        const char *cells = NULL;
        const char *rule = string_cut(line + 3, "` |", &cells);
        assert_non_null(cells);
        const char *longer = list_sqlstates(list, rule, string_cut(cells, "|", &cells));
        list = longer != list ? longer : formatted("%s%s\n", list, entry(rule, NULL));
    }
    return list;
}

static void assert_each_is_in(const char *list, const char *other, const char *complaint)
{
    for (const char *rest = list + 1; *rest;) {
        const char *line = string_cut(rest, "\n", &rest);
        if (!strstr(other, formatted("\n%s\n", line)))
            FAIL("%s: %s", complaint, line);
    }
}

static void the_page_lists_what_is_raised_here_and_no_more(void **state)
{
    const char *raised = "\n";
    FOR_EACH (one, CASES, COUNT_OF(CASES))
        raised = formatted("%s%s\n", raised, entry(one->rule, one->sqlstate));
    assert_each_is_in(raised, list_page(), "docs/errors.md lacks");
    assert_each_is_in(list_page(), raised, "no case raises");
}

static void the_page_lists_every_kind_of_finding(void **state)
{
    const char *known = "\n";
    for (int rule = 0; rule < RULE_COUNT; rule++) {
        const FindingKind *kind = rule_kind((Rule)rule);
        for (size_t index = 0; index < MOST_SQLSTATES && (index == 0 || kind->sqlstates[index]); index++)
            known = formatted("%s%s\n", known, entry(kind->name, kind->sqlstates[index]));
    }
    assert_each_is_in(known, list_page(), "docs/errors.md lacks");
}

static int start_server(void **state)
{
    server = postgres_start((PostgresOptions){
        .tls = true, .hba = "host all clear 127.0.0.1/32 password\nhost all scram 127.0.0.1/32 scram-sha-256"});
    own_certificate = certificate_make();
    direct = db_connect(server.port);
    db_run(direct, "CREATE ROLE clerk; CREATE USER clear PASSWORD 'secret'; CREATE USER scram PASSWORD 'secret'");
    return 0;
}

static int leave_server(void **state)
{
    PQfinish(direct);
    return 0;
}

int main(void)
{
    enum { LIST_TESTS = 2 };
    struct CMUnitTest tests[LIST_TESTS + COUNT_OF(CASES)] = {
        cmocka_unit_test(the_page_lists_what_is_raised_here_and_no_more),
        cmocka_unit_test(the_page_lists_every_kind_of_finding),
    };
    FOR_EACH (one, CASES, COUNT_OF(CASES))
        tests[LIST_TESTS + (one - CASES)] = (struct CMUnitTest){
            formatted("%s is raised", entry(one->rule, one->sqlstate)), is_raised, NULL, NULL, (void *)one};
    return cmocka_run_group_tests(tests, start_server, leave_server);
}
