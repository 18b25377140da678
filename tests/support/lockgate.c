#include "tests/support/lockgate.h"

#include <signal.h>
#include <stdlib.h>

const char *lockgate_program(void)
{
    const char *program = getenv("LOCKGATE");
    return program && *program ? program : "build/lockgate";
}

Lockgate lockgate_start(LockgateOptions options)
{
    const char *folder = scratch_folder();
    int port = port_reserve();
    Lockgate proxy = {.port = port,
                      .url = formatted("postgresql://postgres@127.0.0.1:%d/postgres", port),
                      .rules_path = formatted("%s/rules.yaml", folder),
                      .audit_path = formatted("%s/audit.jsonl", folder)};
    if (options.rules)
        file_put(proxy.rules_path, options.rules);
    proxy.child =
        child_start("env %s %s serve --listen 127.0.0.1:%d --upstream '%s' --audit-log %s %s %s",
                    options.environment ? options.environment : "", lockgate_program(), port,
                    options.upstream ? options.upstream : formatted("postgresql://127.0.0.1:%d", options.upstream_port),
                    proxy.audit_path, options.rules ? formatted("--rules %s", proxy.rules_path) : "",
                    options.flags ? options.flags : "");
    child_wait_for_port(proxy.child, port);
    return proxy;
}

void lockgate_stop(Lockgate *proxy)
{
    child_signal(proxy->child, SIGTERM);
    child_wait_ok(proxy->child);
}

long lockgate_resident_kilobytes(const Lockgate *proxy)
{
    static const char label[] = "RssAnon:";
    const char *status = file_contents(formatted("/proc/%d/status", child_pid(proxy->child)));
    assert_contains(status, label);
    return strtol(strstr(status, label) + strlen(label), NULL, 10);
}

void lockgate_wait_for_message(const Lockgate *proxy, const char *part_of_standard_error)
{
    for (double deadline = patience_deadline();;) {
        bool was_running = child_is_running(proxy->child);
        if (strstr(child_err(proxy->child), part_of_standard_error))
            return;
        if (!was_running)
            child_assert_running(proxy->child);
        patience_spend(__FILE__, __LINE__, deadline, part_of_standard_error);
    }
}

static bool field_matches(const json_t *record, const char *name, const char *wanted)
{
    return !wanted || text_is(text_of(json_string_value(json_object_get(record, name))), wanted);
}

/* The caller owns the array. A last line that is still being written is left out. */
static json_t *matching_records(const Lockgate *proxy, const char *rule, const char *action)
{
    json_t *records = json_array();
    Buffer log = {0};
    const char *line = file_load(proxy->audit_path, &log);
    for (const char *end; (end = strchr(line, '\n')); line = end + 1) {
        json_t *record = json_loadb(line, (size_t)(end - line), 0, NULL);
        if (!record)
            FAIL("this line of the audit log is not JSON: %.*s", (int)(end - line), line);
        if (field_matches(record, "rule", rule) && field_matches(record, "action", action))
            json_array_append(records, record);
        json_decref(record);
    }
    buffer_free(&log);
    return records;
}

size_t lockgate_count_records(const Lockgate *proxy, const char *rule, const char *action)
{
    json_t *records = matching_records(proxy, rule, action);
    size_t count = json_array_size(records);
    json_decref(records);
    return count;
}

json_t *lockgate_wait_for_record(const Lockgate *proxy, const char *rule, const char *action)
{
    static json_t *handed_out;
    const char *awaited = formatted("the audit record %s %s", rule ? rule : "*", action ? action : "*");
    for (double deadline = patience_deadline(); lockgate_count_records(proxy, rule, action) == 0;) {
        child_assert_running(proxy->child);
        patience_spend(__FILE__, __LINE__, deadline, awaited);
    }
    if (!handed_out)
        handed_out = json_array();
    json_t *records = matching_records(proxy, rule, action);
    json_array_append_new(handed_out, records);
    return json_array_get(records, 0);
}

const char *record_field(const json_t *record, const char *name)
{
    const json_t *value = json_object_get(record, name);
    if (!value || json_is_string(value))
        return value ? json_string_value(value) : "";
    char *encoded = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    const char *copy = kept(text_of(encoded));
    free(encoded);
    return copy;
}
