#include "track/findings.h"

#include "audit/encode.h"
#include "audit/tags.h"
#include "base/hash.h"
#include "config/unmatched.h"
#include "track/engine_state.h"
#include "track/origin.h"
#include "track/way_out.h"
#include "wire/message.h"

void word_plainly(const Verdict *verdict, Wording *wording)
{
    buffer_append_string(&wording->message, verdict->text);
}

static void wording_free(Wording *wording)
{
    buffer_free(&wording->message);
    buffer_free(&wording->detail);
    buffer_free(&wording->hint);
}

/* Two users' writes, or two reasons for one, are never counted as repeats of each other. */
static uint64_t hash_audited(uint64_t seed, const Engine *engine, const Execution *execution)
{
    Buffer value = {0};
    for (Text list = text_of(engine->rules->audit_tags); list.length;) {
        bool is_there = tags_find(execution->tags, tags_next_listed(&list), &value);
        seed = hash_text(seed, is_there ? buffer_text(&value) : text_of(""));
    }
    buffer_free(&value);
    return execution->reason ? hash_string(seed, execution->reason) : seed;
}

static uint64_t fold_key(const Engine *engine, const Execution *execution, const Verdict *verdict)
{
    if (verdict->action == ACTION_REFUSED || verdict->action == ACTION_TERMINATED)
        return 0;
    bool is_edge = verdict->rule == RULE_ORDER_SEEN;
    const uint64_t parts[] = {is_edge ? engine->client.database_slot : engine->client.identity_id,
                              verdict->rule | verdict->action << 8U | verdict->read << 16U | verdict->rows << 24U,
                              execution && execution->shape ? execution->shape->id : 0,
                              verdict->target ? verdict->target->id : 0,
                              verdict->column ? verdict->column->id : 0,
                              verdict->related,
                              verdict->related_table_id + (verdict->sqlstate != NULL)};
    uint64_t key = XXH3_64bits(parts, sizeof parts);
    if (execution && !is_edge && (engine->rules->audit_tags || execution->reason))
        key = hash_audited(key, engine, execution);
    return (execution && !is_edge ? origin_place(key, execution->tags) : key) | 1U;
}

static const char *related_text(const Engine *engine, const Verdict *verdict)
{
    const Shape *shape = verdict->related ? shape_cache_find(engine->host->shapes, verdict->related) : NULL;
    return shape ? shape->text : verdict->related_text;
}

Finding engine_finding_on(const Engine *engine, const Execution *execution, Rule rule, Action action)
{
    Finding finding = {.rule = rule,
                       .action = action,
                       .session = engine->session,
                       .backend_pid = engine->client.backend_pid,
                       .user = engine->client.user,
                       .database = engine->client.database,
                       .application = engine->client.application,
                       .client = engine->client.peer};
    if (execution && execution->shape) {
        finding.statement = execution->shape->text;
        finding.fingerprint = execution->shape->id;
        finding.tags = execution->tags;
        finding.audit_tags = rule == RULE_ORDER_SEEN ? NULL : engine->rules->audit_tags;
        finding.reason = action == ACTION_ALLOWED ? execution->reason : NULL;
    }
    return finding;
}

/* A finding about an overwrite names all the columns that the statement puts at risk. */
static size_t list_columns(const Verdict *verdict, const char **labels)
{
    size_t count = 0;
    if (verdict->column)
        labels[count++] = verdict->column->base_label ? verdict->column->base_label : verdict->column->label;
    bool is_of_overwrite =
        count && verdict->target && (verdict->rule == RULE_UNLOCKED_WRITE || verdict->rule == RULE_STALE_WRITE);
    if (!is_of_overwrite)
        return count;
    FOR_EACH (change, verdict->target->changes, verdict->target->change_count) {
        const Column *column = change->column;
        if (change->is_in_question && column != verdict->column && count < AUDIT_COLUMN_LIMIT)
            labels[count++] = column->base_label ? column->base_label : column->label;
    }
    return count;
}

static void record(Engine *engine, uint64_t key, const Execution *execution, const Verdict *verdict,
                   const Prelude *prelude, Wording *wording)
{
    Buffer sql = {0};
    if (prelude)
        sql_append_normalized(&sql, prelude->sql, engine->client.dialect);
    if (sql.length > AUDIT_TEXT_LIMIT)
        sql.length = AUDIT_TEXT_LIMIT;
    Finding finding = engine_finding_on(engine, execution, verdict->rule, verdict->action);
    finding.table = verdict->target ? verdict->target->label : verdict->text_table;
    const char *columns[AUDIT_COLUMN_LIMIT];
    finding.columns = columns;
    finding.column_count = list_columns(verdict, columns);
    finding.related = verdict->related_text;
    finding.related_tags = recent_tags_find(&engine->recent_tags, verdict->related);
    finding.related_table = verdict->related_table;
    finding.holder = verdict->holder;
    finding.prelude = buffer_string(&sql);
    finding.sqlstate = verdict->sqlstate;
    finding.detail = buffer_string(&wording->message);
    finding.read = verdict->read;
    finding.rows = verdict->rows;
    finding.duration_ms = verdict->duration_ms;
    engine->host->sink->record(engine->host->sink, key, &finding);
    buffer_free(&sql);
}

static Verdict worded(const Engine *engine, const Verdict *verdict, Wording *wording)
{
    Verdict full = *verdict;
    full.related_text = related_text(engine, verdict);
    if (full.word)
        full.word(&full, wording);
    return full;
}

void engine_report(Engine *engine, const Execution *execution, const Verdict *verdict, const Prelude *prelude)
{
    FindingSink *sink = engine->host->sink;
    uint64_t key = fold_key(engine, execution, verdict);
    if (key && sink->repeat(sink, key))
        return;
    Wording wording = {0};
    Verdict full = worded(engine, verdict, &wording);
    record(engine, key, execution, &full, prelude, &wording);
    wording_free(&wording);
}

void engine_refuse(Engine *engine, const Execution *execution, const Verdict *verdict, const Prelude *prelude,
                   bool is_fatal, Buffer *error)
{
    if (verdict->rule == RULE_COUNT) {
        wire_put_error(error, &(WireError){.sqlstate = verdict->sqlstate, .message = verdict->text});
        return;
    }
    Wording wording = {0};
    Verdict full = worded(engine, verdict, &wording);
    record(engine, 0, execution, &full, prelude, &wording);

    way_out_append(&wording.hint, engine, execution, verdict);
    Buffer message = {0};
    buffer_printf(&message, "lockgate: %s: %s", rule_name(verdict->rule), buffer_string(&wording.message));
    const TableLabel *place = verdict->target ? &verdict->target->name : verdict->place;
    size_t start = error->length + WIRE_HEADER_SIZE;
    wire_put_error(error, &(WireError){.is_fatal = is_fatal,
                                       .sqlstate = verdict->sqlstate,
                                       .message = buffer_string(&message),
                                       .detail = wording.detail.length ? buffer_string(&wording.detail) : NULL,
                                       .hint = wording.hint.length ? buffer_string(&wording.hint) : NULL,
                                       .schema = place ? place->schema : NULL,
                                       .table = place ? place->name : NULL,
                                       .column = verdict->column ? verdict->column->label : NULL});
    /* Names are kept in UTF-8, which a driver that asked for another encoding might fail to decode. */
    for (size_t i = start; engine->client.dialect.encoding != ENCODING_UTF8 && i < error->length; i++) {
        if (error->data[i] & 0x80)
            error->data[i] = '?';
    }
    buffer_free(&message);
    wording_free(&wording);
}

void engine_report_closing(Engine *engine, Rule rule, const char *sqlstate, const char *message, Buffer *error)
{
    Verdict verdict = {
        .rule = rule, .action = ACTION_TERMINATED, .sqlstate = sqlstate, .word = word_plainly, .text = message};
    engine_refuse(engine, NULL, &verdict, NULL, true, error);
}

void engine_take_unmatched(Engine *engine, Text field)
{
    const TableRule *rule = NULL;
    const char *column = NULL;
    if (!unmatched_read_row(engine->rules, field, &rule, &column))
        return;
    Buffer table = {0};
    Buffer detail = {0};
    buffer_printf(&table, "%s%s%s", rule->schema ? rule->schema : "", rule->schema ? "." : "", rule->name);
    buffer_printf(&detail, "line %d of the rules names a %s that this database does not have", rule->line,
                  column ? "column" : "table");
    Finding finding = engine_finding_on(engine, NULL, RULE_UNMATCHED_RULE, ACTION_OBSERVED);
    finding.table = buffer_string(&table);
    finding.columns = &column;
    finding.column_count = column != NULL;
    finding.detail = buffer_string(&detail);
    /* Each step of a migration finds it again. */
    uint64_t key = hash_text(engine->transaction.locks.database + engine->rules->id, field) | 1U;
    engine->host->sink->record(engine->host->sink, key, &finding);
    buffer_free(&table);
    buffer_free(&detail);
}
