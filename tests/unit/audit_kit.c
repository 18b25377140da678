#include "tests/unit/audit_kit.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t messages_lock = PTHREAD_MUTEX_INITIALIZER;
static Buffer messages;

static void keep_message(const char *message)
{
    pthread_mutex_lock(&messages_lock);
    buffer_printf(&messages, "%s\n", message);
    pthread_mutex_unlock(&messages_lock);
}

const char *kit_messages(void)
{
    pthread_mutex_lock(&messages_lock);
    const char *copy = kept(buffer_text(&messages));
    pthread_mutex_unlock(&messages_lock);
    return copy;
}

const char *kit_new_path(void)
{
    return formatted("%s/audit.jsonl", scratch_folder());
}

KitLog kit_open(AuditOptions options)
{
    pthread_mutex_lock(&messages_lock);
    buffer_clear(&messages);
    pthread_mutex_unlock(&messages_lock);
    options.path = options.path ? options.path : kit_new_path();
    options.say = keep_message;
    options.fold_period_ms = options.fold_period_ms ? options.fold_period_ms : UINT32_MAX;
    Buffer error = {0};
    AuditLog *log = audit_log_open(&options, &error);
    if (!log)
        FAIL("%s", buffer_string(&error));
    audit_log_started(log, NULL, (Text){0});
    return (KitLog){log, audit_log_new_sink(log), options.path};
}

void kit_flush(const KitLog *kit)
{
    WAIT_UNTIL(audit_log_status(kit->log).queued == 0);
}

void kit_rotate(const KitLog *kit, int number)
{
    kit_flush(kit);
    run_ok("mv %s %s.%d", kit->path, kit->path, number);
    audit_log_reopen(kit->log);
    WAIT_UNTIL(strstr(file_contents(kit->path), "\"rule\":\"reopen\""));
}

void kit_close(const KitLog *kit)
{
    assert_true(audit_log_close(kit->log, KIT_PATIENCE_MS));
}

void kit_add(const KitLog *kit, uint64_t count, Finding finding)
{
    static uint64_t key;
    finding.user = finding.user ? finding.user : "app";
    finding.database = finding.database ? finding.database : "shop";
    finding.application = finding.application ? finding.application : "web";
    for (key++; count > 0; count--)
        kit->sink->record(kit->sink, key, &finding);
}

void kit_refuse(const KitLog *kit, uint64_t count)
{
    Finding finding = {
        .rule = RULE_STALE_WRITE, .table = "public.products", .statement = "UPDATE products SET stock = $1"};
    for (finding.session = 1; finding.session <= count; finding.session++)
        kit->sink->record(kit->sink, 0, &finding);
}

void kit_add_order(const KitLog *kit, const char *first, const char *then, RowOrder rows)
{
    kit_add(kit, 1,
            (Finding){.rule = RULE_ORDER_SEEN,
                      .action = ACTION_OBSERVED,
                      .related_table = first,
                      .table = then,
                      .rows = rows,
                      .related = formatted("UPDATE %s /* first */", first),
                      .statement = formatted("UPDATE %s /* then */", then)});
}

const char *kit_sample_log(const char *application, const char *table)
{
    KitLog kit = kit_open((AuditOptions){0});
    Finding race = {.rule = RULE_UNLOCKED_WRITE,
                    .action = ACTION_OBSERVED,
                    .application = application,
                    .table = "public.quotas",
                    .columns = (const char *[]){"used"},
                    .column_count = 1,
                    .related = "SELECT used FROM quotas WHERE id = $1",
                    .read = READ_IN_TRANSACTION,
                    .statement = "UPDATE quotas SET used = $1 WHERE id = $2"};
    kit_add(&kit, 990, race);
    race.rule = RULE_STALE_WRITE;
    kit_add(&kit, 10, race);
    race.table = table;
    race.columns = (const char *[]){"stock"};
    race.related = "SELECT stock FROM products WHERE id = $1";
    race.statement = "UPDATE products SET stock = $1 WHERE id = $2";
    race.tags = text_of("controller='carts',action='buy'");
    kit_add(&kit, 30, race);
    race.rule = RULE_UNLOCKED_WRITE;
    kit_add(&kit, 70, race);
    kit_add_order(&kit, "public.orders", table, ROWS_UNSTATED);
    kit_add_order(&kit, table, "public.orders", ROWS_UNSTATED);
    kit_add_order(&kit, "public.orders", "public.accounts", ROWS_UNSTATED);
    kit_add_order(&kit, "public.accounts", "public.accounts", ROWS_ASCENDING);
    kit_add_order(&kit, "public.accounts", "public.accounts", ROWS_DESCENDING);
    kit_add(&kit, 1,
            (Finding){.rule = RULE_LONG_TRANSACTION,
                      .action = ACTION_TERMINATED,
                      .duration_ms = 61234,
                      .sqlstate = "25P03",
                      .statement = "UPDATE accounts SET note = $1"});
    kit_close(&kit);
    return kit.path;
}

const char *kit_fields(const char *path, const char *rule, const char *field)
{
    Buffer values = {0};
    for (const char *line = file_contents(path), *end; (end = strchr(line, '\n')); line = end + 1) {
        json_error_t error;
        json_t *record = json_loadb(line, (size_t)(end - line), JSON_ALLOW_NUL, &error);
        if (!record)
            FAIL("%s: %.*s", error.text, (int)(end - line), line);
        if (!rule || strcmp(json_string_value(json_object_get(record, "rule")), rule) == 0)
            buffer_printf(&values, "%s%s", values.length ? " " : "", record_field(record, field));
        json_decref(record);
    }
    const char *result = kept(buffer_text(&values));
    buffer_free(&values);
    return result;
}

uint64_t kit_total(const char *path, const char *rule)
{
    uint64_t total = 0;
    for (char *counts = (char *)kit_fields(path, rule, "count"); *counts;)
        total += strtoull(counts, &counts, 10);
    return total;
}
