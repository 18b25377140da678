#include "report/record.h"

#include "audit/chain.h"
#include "audit/clock.h"

#include <stdlib.h>
#include <yajl/yajl_parse.h>

#define NAME(literal) \
    { \
        literal, sizeof(literal) - 1 \
    }

/* So that sums of counts cannot overflow in any log that fits on a disk. */
#define LARGEST_COUNT (UINT64_C(1) << 40)

static const Text field_names[FIELDS] = {
    [FIELD_V] = NAME("v"),
    [FIELD_SEQ] = NAME("seq"),
    [FIELD_TIME] = NAME("time"),
    [FIELD_RULE] = NAME("rule"),
    [FIELD_ACTION] = NAME("action"),
    [FIELD_COUNT] = NAME("count"),
    [FIELD_SESSION] = NAME("session"),
    [FIELD_USER] = NAME("user"),
    [FIELD_DATABASE] = NAME("database"),
    [FIELD_APPLICATION] = NAME("application"),
    [FIELD_CLIENT] = NAME("client"),
    [FIELD_TABLE] = NAME("table"),
    [FIELD_COLUMNS] = NAME("columns"),
    [FIELD_STATEMENT] = NAME("statement"),
    [FIELD_FINGERPRINT] = NAME("fingerprint"),
    [FIELD_RELATED] = NAME("related"),
    [FIELD_RELATED_TABLE] = NAME("related_table"),
    [FIELD_READ] = NAME("read"),
    [FIELD_ROWS] = NAME("rows"),
    [FIELD_HOLDER] = NAME("holder"),
    [FIELD_DURATION_MS] = NAME("duration_ms"),
    [FIELD_PRELUDE] = NAME("prelude"),
    [FIELD_SQLSTATE] = NAME("sqlstate"),
    [FIELD_DETAIL] = NAME("detail"),
    [FIELD_TAGS] = NAME("tags"),
    [FIELD_RELATED_TAGS] = NAME("related_tags"),
    [FIELD_RULES_DIGEST] = NAME("rules_digest"),
    [FIELD_HASH] = NAME("hash"),
    [FIELD_BACKEND_PID] = NAME("backend_pid"),
    [FIELD_AUDIT_TAGS] = NAME("audit_tags"),
    [FIELD_REASON] = NAME("reason"),
    [FIELD_KEYS] = NAME("keys"),
    [FIELD_ROW_COUNT] = NAME("row_count"),
};

struct RecordParser {
    yajl_handle json; /* NULL after a fault */
    Record *record;
    Buffer values, columns; /* sized before each line, so they do not move during it */
    RecordField field;      /* being read; FIELDS for one that is skipped */
    size_t depth, value_start;
    bool is_complete;
};

const char *field_name(RecordField field)
{
    return field_names[field].data;
}

static bool is_named(Text text, const char *name)
{
    return text.length && text.data[0] == name[0] && text_is(text, name);
}

Rule rule_named(Text name)
{
    Rule rule = 0;
    while (rule < RULE_COUNT && !is_named(name, rule_name(rule)))
        rule++;
    return rule;
}

EventKind event_named(Text name)
{
    EventKind kind = 0;
    while (kind < EVENT_COUNT && !is_named(name, event_name(kind)))
        kind++;
    return kind;
}

Action action_named(Text name)
{
    Action action = 0;
    while (action < ACTION_COUNT && !is_named(name, action_name(action)))
        action++;
    return action;
}

static ReadPlace read_place_named(Text name)
{
    for (ReadPlace place = 0; place < READ_PLACE_COUNT; place++)
        if (is_named(name, read_place_name(place)))
            return place;
    return READ_UNSTATED;
}

static RowOrder row_order_named(Text name)
{
    for (RowOrder order = 0; order < ROW_ORDER_COUNT; order++)
        if (is_named(name, row_order_name(order)))
            return order;
    return ROWS_UNSTATED;
}

static void end_value(RecordParser *parser)
{
    if (parser->field == FIELDS)
        return;
    parser->record->text[parser->field] = text_from(buffer_text(&parser->values), parser->value_start);
    buffer_append_char(&parser->values, '\0');
}

static void append_separator(RecordParser *parser)
{
    if (parser->values.length > parser->value_start)
        buffer_append_string(&parser->values, ", ");
}

static int on_key(void *context, const unsigned char *key, size_t length)
{
    RecordParser *parser = context;
    if (parser->depth == 1) {
        RecordField field = 0;
        while (field < FIELDS && !text_equals(field_names[field], (Text){(const char *)key, length}))
            field++;
        parser->field = field;
        parser->value_start = parser->values.length;
    } else if (parser->field != FIELDS) {
        append_separator(parser);
        buffer_append(&parser->values, key, length);
        buffer_append_char(&parser->values, '=');
    }
    return 1;
}

static int on_scalar(void *context, const char *value, size_t length)
{
    RecordParser *parser = context;
    Record *record = parser->record;
    if (parser->depth == 0 || parser->field == FIELDS)
        return parser->depth != 0;
    const char *nul = memchr(value, 0, length);
    length = nul ? (size_t)(nul - value) : length;
    if (parser->field == FIELD_COLUMNS && length && record->column_count < AUDIT_COLUMN_LIMIT) {
        append_separator(parser);
        record->columns[record->column_count++] = parser->columns.data + parser->columns.length;
        buffer_append(&parser->columns, value, length);
        buffer_append_char(&parser->columns, '\0');
    }
    buffer_append(&parser->values, value, length);
    if (parser->depth == 1)
        end_value(parser);
    return 1;
}

static int on_string(void *context, const unsigned char *value, size_t length)
{
    return on_scalar(context, (const char *)value, length);
}

static int on_null(void *context)
{
    return ((RecordParser *)context)->depth != 0;
}

static int on_boolean(void *context, int value)
{
    (void)value;
    return on_null(context);
}

static int on_object(void *context)
{
    RecordParser *parser = context;
    parser->depth++;
    return !parser->is_complete;
}

static int on_array(void *context)
{
    return ((RecordParser *)context)->depth++ != 0;
}

static int on_end(void *context)
{
    RecordParser *parser = context;
    if (--parser->depth == 1)
        end_value(parser);
    parser->is_complete = parser->depth == 0;
    return 1;
}

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_boolean,
    .yajl_number = on_scalar,
    .yajl_string = on_string,
    .yajl_start_map = on_object,
    .yajl_map_key = on_key,
    .yajl_end_map = on_end,
    .yajl_start_array = on_array,
    .yajl_end_array = on_end,
};

RecordParser *record_parser_new(void)
{
    return ALLOC(RecordParser);
}

static void drop_json(RecordParser *parser)
{
    if (parser->json)
        yajl_free(parser->json);
    parser->json = NULL;
}

void record_parser_free(RecordParser *parser)
{
    drop_json(parser);
    buffer_free(&parser->values);
    buffer_free(&parser->columns);
    free(parser);
}

/* One handle serves line after line, as long as each is one whole object and nothing else. */
static bool parse_object(RecordParser *parser, Text line)
{
    while (line.length && strchr(" \t\r", line.data[line.length - 1]) && line.data[line.length - 1])
        line.length--;
    if (!parser->json && (parser->json = yajl_alloc(&callbacks, NULL, parser))) {
        yajl_config(parser->json, yajl_allow_multiple_values, 1);
        yajl_config(parser->json, yajl_dont_validate_strings, 1);
    }
    parser->depth = parser->values.length = parser->columns.length = 0;
    parser->is_complete = false;
    bool is_object = parser->json && line.length && line.data[line.length - 1] == '}' &&
                     buffer_grow(&parser->values, 2 * line.length) && buffer_grow(&parser->columns, line.length) &&
                     yajl_parse(parser->json, (const unsigned char *)line.data, line.length) == yajl_status_ok &&
                     parser->is_complete;
    /* A string left open after the object would swallow the next line. It swallows this empty object instead. */
    if (is_object) {
        parser->is_complete = false;
        parser->field = FIELDS;
        is_object = yajl_parse(parser->json, (const unsigned char *)"{}", 2) == yajl_status_ok && parser->is_complete;
    }
    if (!is_object)
        drop_json(parser);
    return is_object;
}

static uint64_t number_of(const Record *record, RecordField field)
{
    const char *digits = record->text[field].data;
    return *digits >= '0' && *digits <= '9' ? strtoull(digits, NULL, 10) : 0;
}

const char *record_parse(RecordParser *parser, Text line, Record *record)
{
    FOR_EACH (text, record->text, FIELDS)
        *text = (Text){"", 0};
    record->column_count = 0;
    parser->record = record;
    if (!parse_object(parser, line))
        return "the line is not a JSON object";
    uint64_t version = number_of(record, FIELD_V);
    if (version > AUDIT_FORMAT_VERSION)
        return "the record is in a newer format; read it with a newer lockgate";
    if (!version || !record->text[FIELD_RULE].length || !clock_parse(record->text[FIELD_TIME], &record->time_ms))
        return "the line is not an audit record: it needs v, time and rule";
    record->seq = number_of(record, FIELD_SEQ);
    record->count = record->text[FIELD_COUNT].length ? number_of(record, FIELD_COUNT) : 1;
    if (!record->count || record->count > LARGEST_COUNT)
        return "the record's count is out of range";
    record->duration_ms = number_of(record, FIELD_DURATION_MS);
    record->rule = rule_named(record->text[FIELD_RULE]);
    record->event = record->rule == RULE_COUNT ? event_named(record->text[FIELD_RULE]) : EVENT_COUNT;
    record->action = action_named(record->text[FIELD_ACTION]);
    record->read = read_place_named(record->text[FIELD_READ]);
    record->rows = row_order_named(record->text[FIELD_ROWS]);
    return NULL;
}
