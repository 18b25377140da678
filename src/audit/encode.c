#include "audit/encode.h"

#include "audit/clock.h"
#include "audit/tags.h"
#include "base/json.h"
#include "base/utf8.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* A byte may take six in JSON, and the line has to stay within AUDIT_LINE_LIMIT. */
enum { TAGS_LIMIT = 2048, RULES_LIMIT = 128 << 10 };

static const char cut_mark[] = "...";

const char *event_name(EventKind kind)
{
    static const char *const names[EVENT_COUNT] = {
        [EVENT_START] = "start",
        [EVENT_STOP] = "stop",
        [EVENT_RELOAD] = "reload",
        [EVENT_REOPEN] = "reopen",
        [EVENT_DROPPED] = "records_dropped",
        [EVENT_TORN] = "torn_line",
    };
    return names[kind];
}

/* Lays strings end to end. With no block it only measures. */
typedef struct {
    char *block;
    size_t used;
} Packer;

static Text pack_text(Packer *packer, Text text, size_t limit)
{
    if (!text.length)
        return (Text){0};
    Text kept = utf8_cut(text, limit);
    const char *mark = kept.length < text.length ? cut_mark : "";
    char *place = packer->block ? packer->block + packer->used : NULL;
    if (place)
        memcpy(mempcpy(place, kept.data, kept.length), mark, strlen(mark) + 1);
    packer->used += kept.length + strlen(mark) + 1;
    return (Text){place, kept.length + strlen(mark)};
}

static const char *pack(Packer *packer, const char *string, size_t limit)
{
    return pack_text(packer, (Text){string, string ? strnlen(string, limit + 1) : 0}, limit).data;
}

static Finding pack_finding(Packer *packer, Finding copy)
{
    size_t count = copy.columns ? MIN(copy.column_count, AUDIT_COLUMN_LIMIT) : 0;
    const char **columns = packer->block ? (const char **)(void *)(packer->block + sizeof copy) : NULL;
    packer->used = sizeof copy + count * sizeof *columns;
    for (size_t at = 0; at < count; at++) {
        const char *column = pack(packer, copy.columns[at], AUDIT_NAME_LIMIT);
        if (columns)
            columns[at] = column;
    }
    copy.columns = columns;
    copy.column_count = count;
    const char **names[] = {&copy.user,  &copy.database,      &copy.application, &copy.client,
                            &copy.table, &copy.related_table, &copy.sqlstate};
    FOR_EACH (name, names, COUNT_OF(names))
        **name = pack(packer, **name, AUDIT_NAME_LIMIT);
    const char **texts[] = {&copy.statement,  &copy.related, &copy.prelude, &copy.detail,
                            &copy.audit_tags, &copy.reason,  &copy.keys};
    FOR_EACH (text, texts, COUNT_OF(texts))
        **text = pack(packer, **text, AUDIT_TEXT_LIMIT);
    copy.tags = pack_text(packer, copy.tags, TAGS_LIMIT);
    copy.related_tags = pack_text(packer, copy.related_tags, TAGS_LIMIT);
    return copy;
}

Finding *finding_copy(const Finding *finding, size_t *size)
{
    Packer packer = {0};
    pack_finding(&packer, *finding);
    *size = packer.used;
    Finding *copy = alloc_plain(*size);
    packer.block = (char *)copy;
    *copy = pack_finding(&packer, *finding);
    assert(packer.used == *size);
    return copy;
}

typedef struct {
    json_t *object;
    bool has_failed;
} Encoder;

static void put(Encoder *encoder, const char *key, json_t *value)
{
    encoder->has_failed |= json_object_set_new_nocheck(encoder->object, key, value) != 0;
}

static void put_string(Encoder *encoder, const char *key, const char *string)
{
    if (string && *string)
        put(encoder, key, json_of_text(text_of(string)));
}

static void put_number(Encoder *encoder, const char *key, uint64_t number)
{
    if (number)
        put(encoder, key, json_integer(number > INT64_MAX ? INT64_MAX : (json_int_t)number));
}

static void put_columns(Encoder *encoder, const Finding *finding)
{
    if (!finding->column_count)
        return;
    json_t *columns = json_array();
    for (size_t at = 0; at < finding->column_count; at++)
        encoder->has_failed |= json_array_append_new(columns, json_of_text(text_of(finding->columns[at]))) != 0;
    put(encoder, "columns", columns);
}

static void put_tags(Encoder *encoder, const char *key, Text comment)
{
    json_t *tags = NULL;
    Buffer value = {0};
    for (const char *name; (name = tags_next(&comment, &value));) {
        tags = tags ? tags : json_object();
        json_t *string = json_of_text(utf8_cut(buffer_text(&value), AUDIT_NAME_LIMIT));
        encoder->has_failed |= json_object_set_new_nocheck(tags, name, string) != 0;
    }
    buffer_free(&value);
    if (tags)
        put(encoder, key, tags);
}

static void put_audit_tags(Encoder *encoder, const Finding *finding)
{
    json_t *tags = NULL;
    Buffer value = {0};
    for (Text list = text_of(finding->audit_tags); list.length;) {
        Text key = tags_next_listed(&list);
        if (!tags_find(finding->tags, key, &value))
            continue;
        tags = tags ? tags : json_object();
        json_t *string = json_of_text(utf8_cut(buffer_text(&value), AUDIT_NAME_LIMIT));
        encoder->has_failed |= json_object_setn_new_nocheck(tags, key.data, key.length, string) != 0;
    }
    buffer_free(&value);
    if (tags)
        put(encoder, "audit_tags", tags);
}

static Encoder begin(int64_t time_ms, const char *rule, Action action, uint64_t count)
{
    Encoder encoder = {.object = json_object()};
    put_string(&encoder, "time", clock_format(time_ms).text);
    put_string(&encoder, "rule", rule);
    put_string(&encoder, "action", action_name(action));
    put_number(&encoder, "count", count);
    return encoder;
}

static void finish(Encoder *encoder, Buffer *out)
{
    json_append_compact(out, encoder->object, JSON_EMBED);
    out->failed |= encoder->has_failed;
    json_decref(encoder->object);
}

void encode_finding(const Finding *finding, int64_t time_ms, uint64_t count, bool is_repeat, Buffer *out)
{
    char fingerprint[17] = "";
    if (finding->fingerprint)
        (void)snprintf(fingerprint, sizeof fingerprint, "%016" PRIx64, finding->fingerprint);
    Encoder encoder = begin(time_ms, rule_name(finding->rule), finding->action, count);
    if (is_repeat) {
        put(&encoder, "folded", json_true());
    } else {
        put_number(&encoder, "session", finding->session);
        put_number(&encoder, "backend_pid", finding->backend_pid);
        put_string(&encoder, "client", finding->client);
        put_number(&encoder, "holder", finding->holder);
        put_number(&encoder, "duration_ms", finding->duration_ms);
    }
    put_string(&encoder, "user", finding->user);
    put_string(&encoder, "database", finding->database);
    put_string(&encoder, "application", finding->application);
    put_string(&encoder, "table", finding->table);
    put_columns(&encoder, finding);
    json_t *keys = text_of(finding->keys).length ? json_loads(finding->keys, JSON_ALLOW_NUL, NULL) : NULL;
    if (keys)
        put(&encoder, "keys", keys);
    put_number(&encoder, "row_count", finding->row_count);
    put_string(&encoder, "statement", finding->statement);
    put_string(&encoder, "fingerprint", fingerprint);
    put_string(&encoder, "related", finding->related);
    put_string(&encoder, "related_table", finding->related_table);
    put_string(&encoder, "read", read_place_name(finding->read));
    put_string(&encoder, "rows", row_order_name(finding->rows));
    put_string(&encoder, "prelude", finding->prelude);
    put_string(&encoder, "sqlstate", finding->sqlstate);
    put_string(&encoder, "detail", finding->detail);
    put_string(&encoder, "reason", finding->reason);
    put_audit_tags(&encoder, finding);
    put_tags(&encoder, "tags", finding->tags);
    put_tags(&encoder, "related_tags", finding->related_tags);
    finish(&encoder, out);
}

void encode_event(const LogEvent *event, int64_t time_ms, Buffer *out)
{
    Encoder encoder = begin(time_ms, event_name(event->kind), event->has_failed ? ACTION_REFUSED : ACTION_OBSERVED,
                            event->count ? event->count : 1);
    if (event->kind == EVENT_START)
        put_string(&encoder, "version", LOCKGATE_VERSION);
    put_string(&encoder, "rules_digest", event->rules_digest);
    if (event->rules.length)
        put(&encoder, "rules", json_of_text(utf8_cut(event->rules, RULES_LIMIT)));
    if (event->rules.length > RULES_LIMIT)
        put_number(&encoder, "bytes", event->rules.length);
    if (event->detail)
        put(&encoder, "detail", json_of_text(utf8_cut(text_of(event->detail), AUDIT_TEXT_LIMIT)));
    if (event->fragment.length) {
        put_number(&encoder, "bytes", event->fragment.length);
        put(&encoder, "fragment", json_of_text(utf8_cut(event->fragment, AUDIT_TEXT_LIMIT)));
    }
    finish(&encoder, out);
}

void encode_process(Buffer *out)
{
    buffer_printf(out, ",\"pid\":%d", (int)getpid());
}
