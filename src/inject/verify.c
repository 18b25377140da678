#include "inject/verify.h"

#include "base/hex.h"
#include "state/key.h"

#include <ctype.h>
#include <sys/param.h>

/* The planner would fold a plain TRUE, and then raise the marker for no row at all. */
#define ALWAYS "pg_catalog.random() >= 0"

/* Each row is held against each check of its prelude, so large writes get several. */
enum { CHECKS_PER_PRELUDE = 128 };

static void put_digest_test(PreludeWriter *writer, const Column *column, const Sighting *sighting)
{
    unsigned char digest[SIGHTING_BYTES];
    sighting_digest(sighting, digest);
    char *hex = ARENA_NEW(&writer->subject->execution->arena, char, (size_t)2 * SIGHTING_BYTES);
    hex_write(hex, digest, sizeof digest);

    bool is_binary = sighting->form == SEEN_BINARY;
    if (!is_binary && !sighting->length) {
        prelude_put(writer, "pg_catalog.num_nulls(");
        prelude_put_column(writer, column, false);
        prelude_put(writer, ") = 1 OR ");
    }
    prelude_put(writer, is_binary ? "pg_catalog.sha256(pg_catalog.substr(pg_catalog.record_send(ROW("
                                  : "pg_catalog.sha256(pg_catalog.textsend(pg_catalog.concat(");
    prelude_put_column(writer, column, false);
    prelude_put(writer, is_binary ? ")), 9)) <> pg_catalog.decode(" : "))) <> pg_catalog.decode(");
    prelude_put_value(writer, (Value){.form = VALUE_TEXT, .bytes = {hex, 2 * sizeof digest}}, OID_TEXT);
    prelude_put(writer, ", 'hex')");
}

static Value seen_value(const Sighting *sighting)
{
    return (Value){.form = sighting->form == SEEN_BINARY ? VALUE_BINARY : VALUE_TEXT,
                   .bytes = {sighting->bytes, sighting->length}};
}

/* The cast rounds the value as storing it did. */
static void put_written_test(PreludeWriter *writer, const Column *column, const Sighting *sighting)
{
    prelude_put_column(writer, column, false);
    prelude_put(writer, " IS DISTINCT FROM CAST(");
    prelude_put_value(writer, seen_value(sighting), key_is_number(column) ? OID_NUMERIC : 0);
    buffer_printf(writer->sql, " AS %s)", column->type_sql);
}

static void put_difference(PreludeWriter *writer, const Column *column, const Sighting *sighting)
{
    Value number = {.form = VALUE_UNKNOWN};
    bool is_exact_number = column->type_class == TYPE_INTEGER || column->type_class == TYPE_DECIMAL;
    if (is_exact_number && !sighting->is_digest && !writer->subject->request->is_spliced)
        number = key_canonical(seen_value(sighting), column, &writer->subject->execution->arena);
    prelude_put(writer, "(");
    if (sighting->novelty == NOVELTY_MISSED) {
        prelude_put(writer, ALWAYS);
    } else if (sighting->form == SEEN_NULL) {
        prelude_put(writer, "pg_catalog.num_nulls(");
        prelude_put_column(writer, column, false);
        prelude_put(writer, ") = 0");
    } else if (sighting->form == SEEN_WRITTEN) {
        put_written_test(writer, column, sighting);
    } else if (number.form == VALUE_TEXT) {
        prelude_put_column(writer, column, false);
        prelude_put(writer, " IS DISTINCT FROM ");
        prelude_put_value_of(writer, column, number);
    } else {
        put_digest_test(writer, column, sighting);
    }
    prelude_put(writer, ")");
}

static void put_xid(PreludeWriter *writer, uint32_t xid)
{
    Text digits = text_of(arena_printf(&writer->subject->execution->arena, "%u", xid));
    prelude_put_value(writer, (Value){.form = VALUE_TEXT, .bytes = digits}, 0);
    prelude_put(writer, "::pg_catalog.xid");
}

/* Locking a row that the transaction holds leaves its xmax as it is; any other lock changes it. */
static void put_held_test(PreludeWriter *writer)
{
    buffer_printf(writer->sql,
                  "COALESCE((SELECT held.xmax FROM %s AS held WHERE held.ctid = locked.ctid AND held.tableoid = "
                  "locked.tableoid) = locked.xmax, false)",
                  writer->target->table->sql_name);
}

static void put_spares(PreludeWriter *writer, const ValueCheck *check)
{
    if (check->spares_own)
        prelude_put(writer, " AND NOT " CATALOG_IS_OWN_WRITE("xmin"));
    if (check->spares_held) {
        prelude_put(writer, " AND NOT ");
        put_held_test(writer);
    }
    if (check->spares_from_xid) {
        prelude_put(writer, " AND pg_catalog.age(xmin) > pg_catalog.age(");
        put_xid(writer, check->spares_from_xid);
        prelude_put(writer, ")");
    }
    if (check->spares_solvent) {
        buffer_printf(writer->sql, " AND lockgate_new_%td::pg_catalog.numeric < LEAST(0, ",
                      check->change - writer->target->changes);
        prelude_put_column(writer, check->change->column, false);
        prelude_put(writer, "::pg_catalog.numeric)");
    }
    FOR_EACH (witness, check->witnesses, check->witness_count) {
        prelude_put(writer, " AND NOT ");
        put_difference(writer, witness->column, &witness->sighting);
    }
}

typedef struct {
    RowSearch search;
    const ValueCheck *checks;
    size_t count;
    bool refuses, is_tallied;
} Batch;

/* A value that lockgate read just ahead of the client is what the client saw only if the row has not changed at all. */
static void put_check(PreludeWriter *writer, const Batch *batch, const ValueCheck *check)
{
    prelude_put(writer, " WHEN ");
    if (batch->search.count > 1) {
        prelude_put_rows(writer, batch->search.key, check->row, 1, false);
        prelude_put(writer, " AND ");
    }
    prelude_put(writer, "(");
    if (check->kind == CHECK_VALUE)
        put_difference(writer, check->change->column, &check->sighting);
    else
        prelude_put(writer, ALWAYS);
    if (check->kind == CHECK_VALUE && check->sighting.version) {
        prelude_put(writer, " OR NOT (xmin = ");
        put_xid(writer, check->sighting.version);
        prelude_put(writer, " OR " CATALOG_IS_OWN_WRITE("xmin") ")");
    }
    prelude_put(writer, ")");
    put_spares(writer, check);
    buffer_printf(writer->sql, " THEN '" MARKER_STALE "%td'", check - batch->checks);
}

/* Adds a column to the select list, unless it is there. `listed` is a Buffer of names. */
static void select_once(PreludeWriter *writer, Buffer *listed, const char *name)
{
    FOR_EACH (known, BUFFER_ITEMS(listed, const char *), BUFFER_COUNT(listed, char *))
        if (strcmp(*known, name) == 0)
            return;
    prelude_put(writer, listed->length ? ", " : "");
    prelude_put_column(writer, &(Column){.name = name}, true);
    buffer_append(listed, (const void *)&name, sizeof(char *));
}

static void select_for_check(PreludeWriter *writer, Buffer *listed, const ValueCheck *check)
{
    if (check->kind == CHECK_VALUE)
        select_once(writer, listed, check->change->column->name);
    if (check->spares_own || check->spares_from_xid || check->sighting.version)
        select_once(writer, listed, "xmin");
    if (check->spares_held) {
        select_once(writer, listed, "xmax");
        select_once(writer, listed, "ctid");
        select_once(writer, listed, "tableoid");
    }
    FOR_EACH (witness, check->witnesses, check->witness_count)
        select_once(writer, listed, witness->column->name);
}

static void put_new_values(PreludeWriter *writer, const Batch *batch, const TableUse *use)
{
    const Target *target = writer->target;
    FOR_EACH (change, target->changes, target->change_count) {
        bool is_wanted = false;
        FOR_EACH (check, batch->checks, batch->count)
            is_wanted |= check->change == change && check->spares_solvent;
        if (!is_wanted)
            continue;
        prelude_put(writer, ", (");
        if (change->assignment->text.is_there) {
            prelude_put_clause(writer, &change->assignment->text);
        } else {
            prelude_put_column(writer, change->column, true);
            prelude_put(writer, "::pg_catalog.numeric + ");
            prelude_put_value(writer, use->written[change - target->changes].step, OID_NUMERIC);
        }
        buffer_printf(writer->sql, ") AS lockgate_new_%td", change - target->changes);
    }
}

/* A row that may not be overwritten at all is refused without a wait, unless only a lock applies the table's UPDATE
 * policy. And FOR SHARE is enough to tell a held row, where a stronger lock would change the xmax of a shared one. */
static LockMode lock_of(const Batch *batch, const TableUse *use)
{
    LockMode mode = LOCK_NONE;
    FOR_EACH (check, batch->checks, batch->count) {
        if (check->kind == CHECK_VALUE || check->locks)
            return use->row_lock;
        if (check->spares_held || use->target->table->has_row_security)
            mode = LOCK_SHARE;
    }
    return mode;
}

static void put_rows_query(PreludeWriter *writer, const Batch *batch, const TableUse *use)
{
    Buffer listed = {0};
    prelude_put_select(writer, &batch->search);
    for (size_t i = 0; batch->search.count > 1 && i < batch->search.key->count; i++)
        select_once(writer, &listed, batch->search.key->columns[i]->name);
    FOR_EACH (check, batch->checks, batch->count)
        select_for_check(writer, &listed, check);
    writer->has_failed |= listed.failed;
    buffer_free(&listed);
    put_new_values(writer, batch, use);
    prelude_put_source(writer, &batch->search);
    LockMode mode = batch->refuses ? lock_of(batch, use) : LOCK_NONE;
    if (mode)
        prelude_put_locking(writer, mode, batch->search.count != 1, false);
}

/* How many rows of the table this backend has updated and not yet reported, which it does between transactions. */
static void put_update_count(PreludeWriter *writer, const Table *table)
{
    prelude_put(writer,
                "(SELECT pg_catalog.sum(pg_catalog.pg_stat_get_xact_tuples_updated(t)) FROM pg_catalog.unnest('");
    FOR_EACH (oid, table->storage, table->storage_count)
        buffer_printf(writer->sql, "%c%u", oid == table->storage ? '{' : ',', *oid);
    prelude_put(writer, "}'::pg_catalog.oid[]) AS t)");
}

static void put_tally(PreludeWriter *writer, const TableUse *use)
{
    buffer_printf(writer->sql, "pg_catalog.current_setting('lockgate.tally_%td')::int8",
                  use - writer->subject->execution->uses);
}

/* By a trigger, a function, or the cascade of a key that the table refers to itself. */
static bool may_update_more_rows(const Plan *plan, const Target *target)
{
    FOR_EACH (key, target->table->foreign_keys, target->table->foreign_key_count)
        if (target->changes_key && key_table_id(key->parent) == target->id)
            return true;
    return plan->has_effects;
}

/* Such rows follow only once the statement has updated one. */
static void start_tally(PreludeWriter *writer, const TableUse *use)
{
    const Table *table = use->target->table;
    buffer_printf(writer->sql, "pg_catalog.set_config('lockgate.tally_%td', (", use - writer->subject->execution->uses);
    if (use->is_tallied)
        put_tally(writer, use);
    else
        put_update_count(writer, table);
    prelude_put(writer,
                may_update_more_rows(writer->subject->execution->plan, use->target) ? " + 1000000000 * " : " + ");
    prelude_put(writer, "pg_catalog.count(*) + COALESCE(pg_catalog.sum(");
}

static Prelude *add_batch(Case *subject, TableUse *use, Batch *batch)
{
    RowKey *rows = ARENA_NEW(&subject->execution->arena, RowKey, batch->count);
    batch->search.rows = rows;
    batch->search.count = 0;
    FOR_EACH (check, batch->checks, batch->count) {
        if (check->row && (check == batch->checks || check->row != check[-1].row))
            rows[batch->search.count++] = *check->row;
        use->tests_held |= check->spares_held;
    }
    PreludeWriter writer = prelude_begin(subject, use->target);
    prelude_put(&writer, "SELECT ");
    if (batch->is_tallied)
        start_tally(&writer, use);
    prelude_put(&writer, "CASE");
    bool has_tests = false;
    FOR_EACH (check, batch->checks, batch->count) {
        has_tests |= check->kind != CHECK_CLEARED;
        if (check->kind != CHECK_CLEARED)
            put_check(&writer, batch, check);
    }
    prelude_put(&writer, has_tests ? "" : " WHEN true THEN '0'");
    prelude_put(&writer, batch->refuses ? " ELSE '0' END::int" : " ELSE '0' END");

    prelude_put(&writer, batch->is_tallied ? "), 0))::text, true) FROM (" : " FROM (");
    put_rows_query(&writer, batch, use);
    prelude_put(&writer, ") AS locked");
    use->is_tallied |= batch->is_tallied;
    return prelude_finish(&writer, batch->refuses ? PRELUDE_VERIFY : PRELUDE_COMPARE, use);
}

static void report_success(Prelude *prelude, const Batch *batch)
{
    const ValueCheck *first = batch->checks;
    if (first->kind == CHECK_VALUE && !first->spares_held && !first->spares_solvent)
        prelude->verdict = (Verdict){.rule = RULE_UNLOCKED_WRITE,
                                     .action = batch->refuses ? ACTION_VERIFIED : ACTION_OBSERVED,
                                     .target = first->verdict.target,
                                     .column = first->verdict.column,
                                     .related = first->verdict.related,
                                     .read = first->verdict.read};
}

/* The checks of one row stay together, since the first prelude's lock would make the row look held to the second. */
static Batch take_batch(Arena *arena, const Verification *verification, Action action, size_t *next)
{
    ValueCheck *checks = ARENA_NEW(
        arena, ValueCheck,
        MIN(verification->count - *next, CHECKS_PER_PRELUDE + verification->checks->verdict.target->change_count));
    Batch batch = {verification->search, checks, .refuses = action == ACTION_REFUSED};
    batch.is_tallied = verification->is_tallied && batch.refuses;
    for (; *next < verification->count; ++*next) {
        const ValueCheck *check = &verification->checks[*next];
        if (batch.count >= CHECKS_PER_PRELUDE && check->row != check[-1].row)
            break;
        if (check->verdict.action == action)
            checks[batch.count++] = *check;
    }
    return batch;
}

bool verify_add(Case *subject, TableUse *use, const Verification *verification)
{
    static const Action ACTIONS[] = {ACTION_REFUSED, ACTION_OBSERVED};
    bool reports_success = verification->reports_success;
    FOR_EACH (action, ACTIONS, COUNT_OF(ACTIONS)) {
        for (size_t next = 0; next < verification->count;) {
            Batch batch = take_batch(&subject->execution->arena, verification, *action, &next);
            Prelude *prelude = batch.count ? add_batch(subject, use, &batch) : NULL;
            if (batch.count && !prelude)
                return false;
            if (!prelude)
                continue;
            prelude->checks = batch.checks;
            prelude->check_count = batch.count;
            if (reports_success)
                report_success(prelude, &batch);
            reports_success = false;
        }
    }
    return true;
}

bool verify_can_tally(const Target *target)
{
    return !target->is_written_twice && !(target->access->inserts && target->table->insert_has_effects);
}

static void word_overreach(const Verdict *verdict, Wording *wording)
{
    buffer_printf(&wording->message,
                  "a row of %s was added or changed while this statement ran, and would be overwritten unseen; retry, "
                  "starting with the read",
                  verdict->target->label);
    buffer_printf(&wording->hint, "To avoid the conflict, write SET n = n + amount, also in ON CONFLICT DO UPDATE.");
}

bool verify_add_postlude(Case *subject)
{
    Execution *execution = subject->execution;
    ValueCheck *checks = NULL;
    size_t count = 0;
    TableUse *last = NULL;
    PreludeWriter writer = prelude_begin(subject, NULL);
    prelude_put(&writer, "SELECT CASE");
    FOR_EACH (use, execution->uses, execution->use_count) {
        if (!use->is_tallied)
            continue;
        checks = checks ? checks : ARENA_NEW(&execution->arena, ValueCheck, execution->use_count);
        prelude_put(&writer, " WHEN ");
        put_update_count(&writer, use->target->table);
        prelude_put(&writer, " > ");
        put_tally(&writer, use);
        buffer_printf(writer.sql, " THEN '" MARKER_STALE "%zu'", count);
        checks[count++] = (ValueCheck){.kind = CHECK_UNSEEN,
                                       .verdict = {.rule = RULE_STALE_WRITE,
                                                   .action = ACTION_REFUSED,
                                                   .sqlstate = "40001",
                                                   .word = word_overreach,
                                                   .target = use->target}};
        last = use;
    }
    if (!count)
        return true;
    prelude_put(&writer, " ELSE '0' END::int");
    execution->decision.postlude = prelude_keep(&writer, PRELUDE_VERIFY, last);
    if (execution->decision.postlude) {
        execution->decision.postlude->checks = checks;
        execution->decision.postlude->check_count = count;
    }
    return execution->decision.postlude != NULL;
}

const ValueCheck *verify_find_check(const Prelude *prelude, Text text)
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
