#include "cli/demo_gate.h"

#include "proxy/server.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { AUDIT_CLOSE_TIMEOUT_MS = 10 * 1000 };

struct DemoGate {
    PGconn *direct;
    char folder[sizeof "/tmp/lockgate-demo-XXXXXX"];
    Buffer audit_path;
    Upstream upstream;
    AuditLog *audit;
    Server *server;
};

/* The log's notes are about a file that is removed a moment later. */
static void say_nothing(const char *message)
{
    (void)message;
}

static bool start(DemoGate *gate, const Rules *rules, Buffer *error)
{
    if (!mkdtemp(gate->folder)) {
        buffer_printf(error, "cannot make a folder in /tmp: %s", strerror(errno));
        return false;
    }
    buffer_printf(&gate->audit_path, "%s/audit.jsonl", gate->folder);
    if (!upstream_of_connection(&gate->upstream, gate->direct, error))
        return false;
    ServerOptions options = server_default_options();
    options.upstream = &gate->upstream;
    options.listen = gate->folder;
    options.workers = 1;
    options.max_connections = 100;
    gate->audit = audit_log_open(&(AuditOptions){.path = buffer_string(&gate->audit_path), .say = say_nothing}, error);
    gate->server = gate->audit ? server_start(&options, rules, gate->audit, error) : NULL;
    return gate->server != NULL;
}

DemoGate *demo_gate_start(PGconn *direct, const char *rules_text)
{
    DemoGate *gate = ALLOC(DemoGate);
    /* Not under TMPDIR, which may be too long for a socket's path. */
    *gate = (DemoGate){.direct = direct, .folder = "/tmp/lockgate-demo-XXXXXX"};
    Buffer error = {0};
    const Rules *rules = rules_parse(text_of(rules_text), "the demo's rules", &error);
    if (!rules || !start(gate, rules, &error)) {
        fprintf(stderr, "lockgate: %s\n", buffer_string(&error));
        json_decref(demo_gate_stop(gate));
        gate = NULL;
    }
    if (rules)
        rules_release(rules);
    buffer_free(&error);
    return gate;
}

PGconn *demo_gate_connect(const DemoGate *gate)
{
    /* libpq reads the first dbname as a connection string, and only there does an empty value override a PG* variable.
     * What those say of the way to the server does not apply to the way to the gate. */
    char way[256];
    snprintf(way, sizeof way,
             "host=%s port=%d hostaddr='' requirepeer='' sslrootcert='' gssencmode=disable channel_binding=disable",
             gate->folder, SERVER_DEFAULT_PORT);
    const char *keywords[] = {"dbname", "dbname", "user", "password", "options", "application_name", NULL};
    const char *values[] = {
        way, PQdb(gate->direct), PQuser(gate->direct), PQpass(gate->direct), PQoptions(gate->direct), "demo", NULL};
    PGconn *connection = PQconnectdbParams(keywords, values, true);
    if (PQstatus(connection) == CONNECTION_OK)
        return connection;
    fprintf(stderr, "lockgate: cannot connect through the demo's proxy: %s", PQerrorMessage(connection));
    PQfinish(connection);
    return NULL;
}

static json_t *read_records(const char *path)
{
    json_t *records = json_array();
    FILE *file = fopen(path, "re");
    if (!file)
        return records;
    for (json_t *record; (record = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL));)
        json_array_append_new(records, record);
    fclose(file);
    return records;
}

json_t *demo_gate_stop(DemoGate *gate)
{
    if (gate->server)
        server_stop(gate->server);
    audit_log_close(gate->audit, AUDIT_CLOSE_TIMEOUT_MS);
    json_t *records = read_records(buffer_string(&gate->audit_path));
    unlink(buffer_string(&gate->audit_path));
    rmdir(gate->folder);
    upstream_free(&gate->upstream);
    buffer_free(&gate->audit_path);
    free(gate);
    return records;
}
