#include "policy/verify.h"

#include "policy/cover.h"
#include "policy/operands.h"
#include "policy/target.h"

#include <ctype.h>

#define MARKER_STALE "lockgate_stale_"

/* Each row is held against each check of its prelude, so large writes get several. */
enum { CHECKS_PER_PRELUDE = 128, LONGEST_COPIED_STATEMENT = 8192 };

bool verify_is_possible(const Case *subject, const Target *target, const Tracked *change, const RowKey *row)
{
    return case_may_lock(subject, target) && change->column->is_readable &&
           (row ? key_is_readable(&target->lookup) : prelude_has_filter(subject, target));
}

static void put_digest_test(PreludeWriter *writer, const Check *check)
{
    static const char HEX[] = "0123456789abcdef";
    unsigned char digest[SIGHTING_BYTES];
    sighting_digest(&check->sighting, digest);
    char hex[2 * SIGHTING_BYTES];
    for (size_t i = 0; i < SIGHTING_BYTES; i++) {
        hex[2 * i] = HEX[digest[i] >> 4];
        hex[2 * i + 1] = HEX[digest[i] & 15];
    }
    bool is_binary = check->sighting.form == SEEN_BINARY;
    if (!is_binary && !check->sighting.length) {
        prelude_put(writer, "pg_catalog.num_nulls(");
        prelude_put_column(writer, check->change->column);
        prelude_put(writer, ") = 1 OR ");
    }
    prelude_put(writer, is_binary ? "pg_catalog.sha256(pg_catalog.substr(pg_catalog.record_send(ROW("
                                  : "pg_catalog.sha256(pg_catalog.textsend(pg_catalog.concat(");
    prelude_put_column(writer, check->change->column);
    prelude_put(writer, is_binary ? ")), 9)) <> pg_catalog.decode(" : "))) <> pg_catalog.decode(");
    prelude_put_value(
        writer,
        (Value){.form = VALUE_TEXT, .bytes = {arena_copy(&writer->subject->run->arena, hex, sizeof hex), sizeof hex}},
        OID_TEXT);
    prelude_put(writer, ", 'hex')");
}

static Value seen_value(const Check *check)
{
    const Sighting *sighting = &check->sighting;
    return (Value){.form = sighting->form == SEEN_BINARY ? VALUE_BINARY : VALUE_TEXT,
                   .bytes = {sighting->bytes, sighting->length}};
}

/* The cast rounds the value as storing it did. */
static void put_written_test(PreludeWriter *writer, const Check *check)
{
    const Column *column = check->change->column;
    prelude_put_column(writer, column);
    prelude_put(writer, " IS DISTINCT FROM CAST(");
    prelude_put_value(writer, seen_value(check), key_is_number(column) ? OID_NUMERIC : 0);
    buffer_printf(writer->sql, " AS %s)", column->type_sql);
}

/* A row that this connection sees while its writer is still at work is this transaction's own. */
static void put_foreign_row_test(PreludeWriter *writer)
{
    prelude_put(writer, "CASE WHEN pg_catalog.age(xmin) BETWEEN -100000000 AND 0 THEN pg_catalog.pg_xact_status(("
                        "pg_catalog.pg_current_xact_id()::text::int8 - pg_catalog.age(xmin))::text::xid8) "
                        "IS DISTINCT FROM 'in progress' ELSE true END");
}

static void put_difference(PreludeWriter *writer, const Check *check)
{
    const Column *column = check->change->column;
    Value number = {.form = VALUE_UNKNOWN};
    bool is_exact_number = column->type_class == TYPE_INTEGER || column->type_class == TYPE_DECIMAL;
    if (is_exact_number && !check->sighting.is_digest && !writer->subject->request->is_spliced)
        number = key_canonical(seen_value(check), column, &writer->subject->run->arena);

    if (check->kind == CHECK_COVERED || check->sighting.novelty == NOVELTY_MISSED) {
        prelude_put(writer, "true");
    } else if (check->kind == CHECK_INSERTED) {
        put_foreign_row_test(writer);
    } else if (check->sighting.form == SEEN_NULL) {
        prelude_put(writer, "pg_catalog.num_nulls(");
        prelude_put_column(writer, column);
        prelude_put(writer, ") = 0");
    } else if (check->sighting.form == SEEN_WRITTEN) {
        put_written_test(writer, check);
    } else if (number.form == VALUE_TEXT) {
        prelude_put_column(writer, column);
        prelude_put(writer, " IS DISTINCT FROM ");
        prelude_put_value_of(writer, column, number);
    } else {
        put_digest_test(writer, check);
    }
}

typedef struct {
    const Check *checks;
    size_t count;
    RowKey *rows;
    size_t row_count;
    LockMode mode;
    bool locks, copies_filter;
} Batch;

/* Rows that the write's own WHERE leaves out are no conflict: it answers UPDATE 0 for them, as it would have. */
static void put_relevance(PreludeWriter *writer, const Batch *batch, const Check *check)
{
    prelude_put(writer, batch->copies_filter ? "lockgate_matches" : "true");
    if (batch->row_count > 1) {
        prelude_put(writer, " AND ");
        prelude_put_rows(writer, &writer->target->lookup, check->row, 1);
    }
}

/* Under a key that is not unique, a read that saw only some of the rows is stale when none has its value any more. */
static void put_check(PreludeWriter *writer, const Batch *batch, const Check *check)
{
    bool is_group = !writer->target->lookup.is_unique;
    bool needs_all = check->sighting.is_partial && !check->change->is_guarded;
    prelude_put(writer, " WHEN ");
    if (is_group)
        prelude_put(writer, needs_all ? "pg_catalog.bool_and" : "pg_catalog.bool_or");
    prelude_put(writer, "(");
    if (check->spares_covered_rows)
        buffer_printf(writer->sql, "lockgate_covered_%td IS NOT TRUE AND ", check->change - writer->target->changes);
    if (check->spares_own_rows) {
        put_foreign_row_test(writer);
        prelude_put(writer, " AND ");
    }
    prelude_put(writer, "(");
    put_difference(writer, check);
    prelude_put(writer, "))");
    if (batch->copies_filter || batch->row_count > 1) {
        prelude_put(writer, is_group ? " FILTER (WHERE " : " AND (");
        put_relevance(writer, batch, check);
        prelude_put(writer, ")");
    }
    buffer_printf(writer->sql, " THEN '" MARKER_STALE "%td'", check - batch->checks);
}

static void put_rows_query(PreludeWriter *writer, const Batch *batch)
{
    const Target *target = writer->target;
    prelude_put(writer, "SELECT ");
    if (batch->row_count)
        prelude_put_columns(writer, &target->lookup);
    else
        prelude_put(writer, "1");
    bool needs_writer = false;
    FOR_EACH (change, target->changes, target->change_count) {
        bool is_checked = false;
        bool needs_cover = false;
        FOR_EACH (check, batch->checks, batch->count) {
            is_checked |= check->change == change;
            needs_cover |= check->change == change && check->spares_covered_rows;
            needs_writer |= check->kind == CHECK_INSERTED || check->spares_own_rows;
        }
        if (needs_cover) {
            prelude_put(writer, ", (");
            cover_put_test(writer, change);
            buffer_printf(writer->sql, ") AS lockgate_covered_%td", change - target->changes);
        }
        if (is_checked && !target_key_has(&target->lookup, change->column)) {
            prelude_put(writer, ", ");
            prelude_put_column(writer, change->column);
        }
    }
    prelude_put(writer, needs_writer ? ", xmin" : "");
    if (batch->copies_filter) {
        prelude_put(writer, ", (");
        prelude_put_filter(writer);
        prelude_put(writer, ") AS lockgate_matches");
    }
    prelude_put_from(writer);
    prelude_put(writer, " WHERE ");
    if (batch->row_count)
        prelude_put_rows(writer, &target->lookup, batch->rows, batch->row_count);
    else
        prelude_put_filter(writer);
    if (batch->locks)
        prelude_put_locking(writer, batch->mode, batch->row_count != 1 || !target->lookup.is_unique, false);
}

static bool has_more_conditions(const Case *subject, const Target *target)
{
    return !target_has_only_keys(target) && prelude_has_filter(subject, target) &&
           subject->statement->text.length <= LONGEST_COPIED_STATEMENT;
}

static Prelude *add_batch(Case *subject, Use *use, Batch *batch)
{
    batch->rows = ARENA_NEW(&subject->run->arena, RowKey, batch->count);
    FOR_EACH (check, batch->checks, batch->count) {
        if (check->row && (!batch->row_count || batch->rows[batch->row_count - 1].id != check->row->id))
            batch->rows[batch->row_count++] = *check->row;
    }
    batch->copies_filter = batch->row_count && has_more_conditions(subject, use->target);
    PreludeWriter writer = prelude_begin(subject, use->target);
    prelude_put(&writer, "SELECT CASE");
    FOR_EACH (check, batch->checks, batch->count)
        put_check(&writer, batch, check);
    prelude_put(&writer, batch->locks ? " ELSE '0' END::int FROM (" : " ELSE '0' END FROM (");
    put_rows_query(&writer, batch);
    prelude_put(&writer, ") AS locked");
    return prelude_finish(&writer, batch->locks ? PRELUDE_VERIFY : PRELUDE_COMPARE, use);
}

static void describe_prelude(Prelude *prelude, const Batch *batch, bool reports_success)
{
    prelude->checks = batch->checks;
    prelude->check_count = batch->count;
    prelude->checked_rows = batch->row_count;
    prelude->copies_filter = batch->copies_filter || !batch->row_count;
    const Verdict *first = &batch->checks->verdict;
    if (reports_success && first->rule == RULE_STALE_WRITE && !batch->checks->spares_covered_rows)
        prelude->verdict = (Verdict){.rule = RULE_UNLOCKED_WRITE,
                                     .action = batch->locks ? ACTION_VERIFIED : ACTION_OBSERVED,
                                     .target = first->target,
                                     .column = first->column,
                                     .related = first->related,
                                     .read = first->read};
}

const Check *verify_add(Case *subject, Use *use, bool reports_success)
{
    const Buffer *all = &subject->warden->host->checks;
    const Check *checks = BUFFER_ITEMS(all, Check);
    size_t count = BUFFER_COUNT(all, Check);
    for (size_t start = 0, end = 0; start < count; start = end) {
        Action action = checks[start].verdict.action;
        while (end < count && end - start < CHECKS_PER_PRELUDE && checks[end].verdict.action == action)
            end++;
        Batch batch = {.checks = arena_copy(&subject->run->arena, checks + start, (end - start) * sizeof *checks),
                       .count = end - start,
                       .mode = use->row_lock,
                       .locks = action == ACTION_REFUSED};
        Prelude *prelude = add_batch(subject, use, &batch);
        if (prelude)
            describe_prelude(prelude, &batch, reports_success && start == 0);
        FOR_EACH (check, batch.checks, prelude ? 0 : batch.count) {
            if (check->change->is_guarded)
                return check;
        }
    }
    return NULL;
}

const Check *verify_find_check(const Prelude *prelude, Text text)
{
    const char *marker = text.length ? memmem(text.data, text.length, MARKER_STALE, strlen(MARKER_STALE)) : NULL;
    if (!marker)
        return NULL;
    size_t index = 0;
    for (size_t at = (size_t)(marker - text.data) + strlen(MARKER_STALE);
         at < text.length && isdigit((uint8_t)text.data[at]); at++)
        index = index * 10 + (size_t)(text.data[at] - '0');
    return index < prelude->check_count ? &prelude->checks[index] : NULL;
}
