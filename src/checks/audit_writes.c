#include "checks/audit_writes.h"

#include "audit/encode.h"
#include "base/hex.h"
#include "base/json.h"
#include "base/utf8.h"
#include "inject/listing.h"
#include "track/engine_state.h"
#include "track/findings.h"

enum { KEYS_PER_RECORD_BYTES = AUDIT_TEXT_LIMIT / 2 };

static bool is_audited(const Target *target)
{
    return target->policy.audits_writes && target->policy.has_guard && target_writes(target);
}

static size_t list_guarded(const TableUse *use, const char **labels)
{
    size_t count = 0;
    for (size_t i = 0; i < use->target->change_count && count < AUDIT_COLUMN_LIMIT; i++) {
        const Column *column = use->target->changes[i].column;
        if (use->target->changes[i].is_guarded && !(use->written && use->written[i].kind == WRITE_UNCHANGED))
            labels[count++] = column->base_label ? column->base_label : column->label;
    }
    return count;
}

/* An INSERT or DELETE writes every column of its row. */
static bool changes_guarded(const TableUse *use)
{
    const char *labels[AUDIT_COLUMN_LIMIT];
    return use->target->access->inserts || use->target->access->deletes || list_guarded(use, labels);
}

/* `UPDATE accounts SET balance = balance - 1 WHERE owner = 'ann'` names no key, so the server is asked first. The other
 * checks do not get the listing: their verdicts must not depend on what is audited. */
static Need find_rows(Case *subject)
{
    FOR_EACH (use, subject->execution->uses, subject->execution->use_count) {
        const Target *target = use->target;
        if (!is_audited(target) || target->access->inserts || !changes_guarded(use))
            continue;
        bool is_named = use->rows.is_known && (use->rows.count <= 1 || target->has_only_keys);
        RowSearch search;
        bool is_exact = false;
        if (is_named || !listing_find_search(subject, use, &search, &is_exact) || !is_exact ||
            !target->identities->table)
            continue;
        Listing *theirs = use->listing;
        Need need = listing_probe(subject, use);
        if (need != NEED_NOTHING)
            return need;
        use->audited = use->listing;
        use->listing = theirs;
    }
    return NEED_NOTHING;
}

static json_t *json_of_key_part(Value part)
{
    if (part.form != VALUE_BINARY)
        return part.form == VALUE_TEXT ? json_of_text(utf8_cut(part.bytes, AUDIT_NAME_LIMIT)) : json_null();
    Buffer digits = {0};
    buffer_append_string(&digits, "\\x");
    hex_append(&digits, part.bytes.data, part.bytes.length);
    json_t *string = json_of_text(utf8_cut(buffer_text(&digits), AUDIT_NAME_LIMIT));
    buffer_free(&digits);
    return string;
}

static void append_key(Buffer *keys, const KeyColumns *key, const RowKey *row)
{
    json_t *object = json_object();
    for (size_t i = 0; i < key->count; i++) {
        const Column *column = key->columns[i];
        (void)json_object_set_new(object, column->base_label ? column->base_label : column->label,
                                  json_of_key_part(row->parts[i]));
    }
    buffer_append_char(keys, keys->length ? ',' : '[');
    json_append_compact(keys, object, 0);
    json_decref(object);
}

static void hold(Engine *engine, const Execution *execution, Finding *finding, Buffer *keys)
{
    if (keys->length)
        buffer_append_char(keys, ']');
    finding->keys = buffer_string(keys);
    held_findings_add(&engine->transaction.writes, finding, execution->moment);
    finding->row_count = 0;
    buffer_clear(keys);
}

/* Many keys take several records, of which the first has the count. */
static void hold_write(Engine *engine, const Execution *execution, const TableUse *use, int64_t count)
{
    const Target *target = use->target;
    const char *columns[AUDIT_COLUMN_LIMIT];
    Finding finding = engine_finding_on(engine, execution, RULE_COMMITTED_WRITE, ACTION_OBSERVED);
    finding.table = target->label;
    finding.columns = columns;
    finding.column_count = list_guarded(use, columns);
    finding.row_count = count > 0 ? (uint64_t)count : 0;
    finding.reason = execution->reason;
    Buffer keys = {0};
    const Listing *listing = use->audited && use->audited->is_whole ? use->audited : NULL;
    size_t row_count = listing ? BUFFER_COUNT(&listing->rows, ListedRow) : use->rows.count;
    for (size_t i = 0; i < row_count; i++) {
        if (keys.length > KEYS_PER_RECORD_BYTES)
            hold(engine, execution, &finding, &keys);
        if (listing)
            append_key(&keys, target->identities, &BUFFER_ITEMS(&listing->rows, ListedRow)[i].key);
        else
            append_key(&keys, &target->lookup, &use->rows.items[i]);
    }
    hold(engine, execution, &finding, &keys);
    buffer_free(&keys);
}

static void hold_writes(Engine *engine, Execution *execution, int64_t rows)
{
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (!is_audited(use->target))
            continue;
        int64_t count = use_row_count(execution, use, rows);
        if (count != 0 && (execution->is_unread || changes_guarded(use)))
            hold_write(engine, execution, use, count);
    }
}

static void record_writes(Engine *engine, bool has_committed)
{
    HeldFindings *writes = &engine->transaction.writes;
    if (!writes->items.length)
        return;
    if (has_committed)
        held_findings_record(writes, engine->host->sink);
    held_findings_drop_from(writes, 0);
}

static void drop_writes(Engine *engine, uint64_t serial)
{
    held_findings_drop_from(&engine->transaction.writes, serial);
}

const Check audit_writes_check = {.cases = CASE_OF_CHANGE,
                                  .judge = find_rows,
                                  .on_result = hold_writes,
                                  .on_undo = drop_writes,
                                  .on_end = record_writes};
