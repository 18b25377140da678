/* One line of the log, read back. Members that it does not know are skipped.
 *
 * YAJL parses it, as it builds no tree: Jansson, which writes the log, takes as long as jq to read one. */
#ifndef LOCKGATE_REPORT_RECORD_H
#define LOCKGATE_REPORT_RECORD_H

#include "audit/encode.h"

/* In the order of the CSV columns. */
typedef enum {
    FIELD_V,
    FIELD_SEQ,
    FIELD_TIME,
    FIELD_RULE,
    FIELD_ACTION,
    FIELD_COUNT,
    FIELD_SESSION,
    FIELD_USER,
    FIELD_DATABASE,
    FIELD_APPLICATION,
    FIELD_CLIENT,
    FIELD_TABLE,
    FIELD_COLUMNS,
    FIELD_STATEMENT,
    FIELD_FINGERPRINT,
    FIELD_RELATED,
    FIELD_RELATED_TABLE,
    FIELD_READ,
    FIELD_ROWS,
    FIELD_HOLDER,
    FIELD_DURATION_MS,
    FIELD_PRELUDE,
    FIELD_SQLSTATE,
    FIELD_DETAIL,
    FIELD_TAGS,
    FIELD_RELATED_TAGS,
    FIELD_RULES_DIGEST,
    FIELD_HASH,
    FIELD_BACKEND_PID,
    FIELD_AUDIT_TAGS,
    FIELD_REASON,
    FIELD_KEYS,
    FIELD_ROW_COUNT,
    FIELDS,
} RecordField;

/* Its text is the parser's, until the next line. */
typedef struct {
    /* Each is followed by a NUL, and is "" if absent. A list reads "a, b", and tags "key=value, key=value". */
    Text text[FIELDS];
    const char *columns[AUDIT_COLUMN_LIMIT];
    size_t column_count;
    uint64_t seq, count, duration_ms;
    int64_t time_ms;
    Rule rule;       /* RULE_COUNT if it is none that we know */
    EventKind event; /* EVENT_COUNT likewise */
    Action action;   /* ACTION_COUNT likewise */
    ReadPlace read;
    RowOrder rows;
} Record;

typedef struct RecordParser RecordParser;

RecordParser *record_parser_new(void);
void record_parser_free(RecordParser *parser);
/* Gives what is wrong with the line, or NULL. */
MUST_CHECK const char *record_parse(RecordParser *parser, Text line, Record *record);

const char *field_name(RecordField field);
/* These give the _COUNT value for a name that they do not know. */
Rule rule_named(Text name);
EventKind event_named(Text name);
Action action_named(Text name);

#endif
