#include "report/show.h"

#include "base/printable.h"

void show_header(ShowFormat format, Buffer *out)
{
    if (format != SHOW_CSV)
        return;
    for (RecordField field = FIELD_SEQ; field < FIELDS; field++)
        buffer_printf(out, "%s%c", field_name(field), field + 1 < FIELDS ? ',' : '\n');
}

static void show_csv(const Record *record, Buffer *out)
{
    for (RecordField field = FIELD_SEQ; field < FIELDS; field++) {
        if (record->text[field].length)
            printable_append(out, record->text[field], PRINT_CSV);
        if (field + 1 < FIELDS)
            buffer_append_char(out, ',');
    }
}

static void show_text(const Record *record, Buffer *out)
{
    static const struct {
        RecordField field;
        const char *before, *after;
    } parts[] = {
        {FIELD_TIME, "", ""},
        {FIELD_RULE, "  ", ""},
        {FIELD_ACTION, " ", ""},
        {FIELD_COUNT, " x", ""},
        {FIELD_SQLSTATE, " ", ""},
        {FIELD_TABLE, "  ", ""},
        {FIELD_COLUMNS, " (", ")"},
        {FIELD_RELATED_TABLE, " after ", ""},
        {FIELD_ROWS, ", rows ", ""},
        {FIELD_USER, "  user=", ""},
        {FIELD_DATABASE, " database=", ""},
        {FIELD_APPLICATION, " application=", ""},
        {FIELD_SESSION, " session=", ""},
        {FIELD_BACKEND_PID, " backend_pid=", ""},
        {FIELD_HOLDER, " holder=", ""},
        {FIELD_READ, " read=", ""},
        {FIELD_DURATION_MS, " open=", "ms"},
        {FIELD_RULES_DIGEST, "  rules=", ""},
        {FIELD_STATEMENT, "  | ", ""},
        {FIELD_RELATED, "  | related: ", ""},
        {FIELD_TAGS, "  | at: ", ""},
        {FIELD_KEYS, "  | keys: ", ""},
        {FIELD_AUDIT_TAGS, "  | by: ", ""},
        {FIELD_REASON, "  | reason: ", ""},
        {FIELD_DETAIL, "  | ", ""},
    };
    FOR_EACH (part, parts, COUNT_OF(parts)) {
        bool is_obvious =
            (part->field == FIELD_COUNT && record->count == 1) ||
            (part->field == FIELD_ACTION && record->event != EVENT_COUNT && record->action == ACTION_OBSERVED);
        if (!record->text[part->field].length || is_obvious)
            continue;
        buffer_append_string(out, part->before);
        printable_append(out, record->text[part->field], PRINT_TERMINAL);
        buffer_append_string(out, part->after);
    }
}

void show_record(ShowFormat format, const Record *record, Text line, Buffer *out)
{
    if (format == SHOW_JSON)
        printable_append(out, line, PRINT_JSON);
    else if (format == SHOW_CSV)
        show_csv(record, out);
    else
        show_text(record, out);
    buffer_append_char(out, '\n');
}
