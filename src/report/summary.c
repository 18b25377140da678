#include "report/summary.h"

#include "config/rules_names.h"
#include "guess/logged_sql.h"

#include <sys/param.h>

/* What matters more may fill more of the memory, so that a flood of harmless shapes crowds out nothing else. */
enum {
    ROOM_FOR_HARMLESS = 24 << 20,
    ROOM_FOR_HARMFUL = 44 << 20,
    ROOM_FOR_LOST = 52 << 20,
    ROOM_FOR_TOTALS = 64 << 20,
    MOST_EDGES = 50000,
    MOST_EXAMPLES = 8,
    MOST_COLUMNS = 256,
};

static const struct {
    Series series;
    size_t room;
} weights[] = {
    [HARM_NONE] = {SERIES_AT_RISK, ROOM_FOR_HARMLESS},  [HARM_HANDLED] = {SERIES_AT_RISK, ROOM_FOR_HARMLESS},
    [HARM_WARNED] = {SERIES_AT_RISK, ROOM_FOR_HARMFUL}, [HARM_FAILED] = {SERIES_FAILED, ROOM_FOR_HARMFUL},
    [HARM_LOST] = {SERIES_LOST, ROOM_FOR_LOST},
};

typedef struct {
    Keyed keyed;
    const char *text;
} Interned;

static void *find(Keyed *table, uint64_t key)
{
    Keyed *item;
    HASH_FIND_BYHASHVALUE(hh, table, &key, sizeof key, (unsigned)key, item);
    return item;
}

/* NULL if the summary already takes `room` bytes. */
static void *add(Summary *summary, Keyed **table, uint64_t key, size_t size, size_t room)
{
    if (summary->arena.size >= room)
        return NULL;
    Keyed *item = arena_alloc(&summary->arena, size);
    item->key = key;
    HASH_ADD_BYHASHVALUE(hh, *table, key, sizeof key, (unsigned)key, item);
    return item;
}

static const char *keep(Summary *summary, Text text)
{
    uint64_t key = hash_text(0, text);
    Interned *string = find(summary->strings, key);
    if (!string) {
        string = add(summary, &summary->strings, key, sizeof *string, SIZE_MAX);
        string->text = arena_text(&summary->arena, text);
    }
    return string->text;
}

static Harm harm_of(const Record *record)
{
    Harm when_observed = rule_kind(record->rule)->harm;
    if (when_observed == HARM_NONE || record->action == ACTION_ALLOWED)
        return HARM_NONE;
    if (record->action == ACTION_REFUSED || record->action == ACTION_BOUNDED || record->action == ACTION_TERMINATED)
        return HARM_FAILED;
    if (record->action != ACTION_OBSERVED)
        return HARM_HANDLED;
    bool would_be_refused = record->text[FIELD_SQLSTATE].length;
    return would_be_refused ? MAX(when_observed, HARM_WARNED) : when_observed;
}

static void keep_columns(Summary *summary, CodePath *path, const Record *record)
{
    path->columns = keep(summary, record->text[FIELD_COLUMNS]);
    path->column_count = record->column_count;
    path->column_names = ARENA_NEW(&summary->arena, const char *, record->column_count);
    for (size_t at = 0; at < record->column_count; at++)
        path->column_names[at] = keep(summary, text_of(record->columns[at]));
}

static CodePath *new_path(Summary *summary, const Record *record, Rule rule, uint64_t key, size_t room)
{
    CodePath *path = add(summary, &summary->paths, key, sizeof *path, room);
    if (!path)
        return NULL;
    const char **strings[FIELDS] = {
        [FIELD_USER] = &path->user,
        [FIELD_DATABASE] = &path->database,
        [FIELD_APPLICATION] = &path->application,
        [FIELD_TABLE] = &path->table,
        [FIELD_RELATED_TABLE] = &path->related_table,
        [FIELD_STATEMENT] = &path->statement,
        [FIELD_FINGERPRINT] = &path->fingerprint,
        [FIELD_RELATED] = &path->related,
        [FIELD_TAGS] = &path->tags,
        [FIELD_RELATED_TAGS] = &path->related_tags,
        [FIELD_DETAIL] = &path->detail,
    };
    for (RecordField field = 0; field < FIELDS; field++)
        if (strings[field])
            *strings[field] = keep(summary, record->text[field]);
    keep_columns(summary, path, record);
    path->rule = rule;
    path->rows = record->rows;
    path->has_version_check = path_is_write(path) && logged_has_version_check(path->statement, path->table);
    path->first_ms = record->time_ms;
    return path;
}

static bool is_standing_refusal(const char *sqlstate)
{
    return strncmp(sqlstate, "LG", 2) == 0;
}

static void add_outcome(Summary *summary, CodePath *path, const Record *record, Harm harm)
{
    PathOutcome *outcome = path->outcomes;
    while (outcome && (outcome->rule != record->rule || outcome->action != record->action || outcome->harm != harm))
        outcome = outcome->next;
    if (!outcome && summary->arena.size < ROOM_FOR_TOTALS) {
        outcome = ARENA_NEW(&summary->arena, PathOutcome, 1);
        *outcome = (PathOutcome){.rule = record->rule, .action = record->action, .harm = harm};
        outcome->sqlstate = keep(summary, record->text[FIELD_SQLSTATE]);
        LL_PREPEND(path->outcomes, outcome);
    }
    if (outcome)
        outcome->count += record->count;
    if (harm > path->harm) {
        path->harm = harm;
        path->harm_count = 0;
    }
    path->harm_count += harm == path->harm ? record->count : 0;
    path->count += record->count;
}

static CodePath *add_to_path(Summary *summary, const Record *record, Harm harm, size_t room)
{
    static const RecordField parts[] = {FIELD_USER,    FIELD_DATABASE,      FIELD_APPLICATION,
                                        FIELD_TABLE,   FIELD_RELATED_TABLE, FIELD_STATEMENT,
                                        FIELD_RELATED, FIELD_TAGS,          FIELD_ROWS};
    Rule rule = record->rule == RULE_STALE_WRITE   ? RULE_UNLOCKED_WRITE
                : record->rule == RULE_STALE_CHECK ? RULE_UNLOCKED_CHECK
                                                   : record->rule;
    uint64_t key = rule;
    FOR_EACH (part, parts, COUNT_OF(parts))
        key = hash_text(key, record->text[*part]);
    /* With no statement, these are all that tells one finding from another. */
    if (!record->text[FIELD_STATEMENT].length && rule_kind(rule)->topic == TOPIC_OPERATION)
        key = hash_text(hash_text(key, record->text[FIELD_DETAIL]), record->text[FIELD_COLUMNS]);
    CodePath *path = find(summary->paths, key);
    if (!path && !(path = new_path(summary, record, rule, key, room)))
        return NULL;
    if (record->text[FIELD_COLUMNS].length > strlen(path->columns) && summary->arena.size < room)
        keep_columns(summary, path, record);
    path->reads |= 1U << record->read;
    path->earlier_count += record->read == READ_EARLIER ? record->count : 0;
    path->pooled_count += record->read == READ_POOLED ? record->count : 0;
    path->longest_ms = MAX(path->longest_ms, record->duration_ms);
    path->first_ms = MIN(path->first_ms, record->time_ms);
    path->last_ms = MAX(path->last_ms, record->time_ms);
    if (is_standing_refusal(record->text[FIELD_SQLSTATE].data))
        path->last_refusal_ms = MAX(path->last_refusal_ms, record->time_ms);
    add_outcome(summary, path, record, harm);
    return path;
}

static uint64_t table_key(const Summary *summary, Text database, Text name)
{
    return summary->names_as_rules ? rules_hash_name(NULL, name.data) : hash_text(hash_text(0, database), name);
}

static TableTotals *find_table(Summary *summary, const Record *record, RecordField field, size_t room)
{
    Text name = record->text[field], database = record->text[FIELD_DATABASE];
    uint64_t key = table_key(summary, database, name);
    TableTotals *table = find(summary->tables, key);
    if (!table && (table = add(summary, &summary->tables, key, sizeof *table, room))) {
        table->name = keep(summary, name);
        table->database = keep(summary, database);
        table->number = HASH_COUNT(summary->tables) - 1;
    }
    return table;
}

/* A stale write names first the column that had changed. */
static void add_stale_column(Summary *summary, TableTotals *table, const char *name)
{
    size_t count = 0;
    ChangedColumn *column = table->stale_columns;
    for (; column && strcmp(column->name, name) != 0; column = column->next)
        count++;
    if (column || count == MOST_COLUMNS || summary->arena.size >= ROOM_FOR_TOTALS)
        return;
    column = ARENA_NEW(&summary->arena, ChangedColumn, 1);
    column->name = keep(summary, text_of(name));
    LL_APPEND(table->stale_columns, column);
}

static bool add_to_table(Summary *summary, const Record *record)
{
    TableTotals *table = find_table(summary, record, FIELD_TABLE, ROOM_FOR_TOTALS);
    if (!table)
        return false;
    Rule rule = record->rule;
    bool was_compared =
        record->action == ACTION_VERIFIED || (record->action == ACTION_OBSERVED && record->read != READ_NONE);
    table->stale += rule == RULE_STALE_WRITE ? record->count : 0;
    table->version_conflicts += rule == RULE_VERSION_CONFLICT ? record->count : 0;
    table->unchanged += rule == RULE_UNLOCKED_WRITE && was_compared ? record->count : 0;
    table->locked_reads += rule == RULE_UNLOCKED_READ ? record->count : 0;
    table->lock_failures += rule == RULE_DEADLOCK || rule == RULE_LOCK_TIMEOUT ? record->count : 0;
    table->refused += record->action == ACTION_REFUSED ? record->count : 0;
    table->is_append_only |= rule == RULE_APPEND_ONLY;
    table->has_deadlocked |= rule == RULE_DEADLOCK;
    table->is_pooled |= record->read == READ_POOLED;
    if (rule == RULE_STALE_WRITE && record->column_count)
        add_stale_column(summary, table, record->columns[0]);
    return true;
}

static bool add_to_edge(Summary *summary, const Record *record, CodePath *path)
{
    TableTotals *from = find_table(summary, record, FIELD_RELATED_TABLE, ROOM_FOR_LOST);
    TableTotals *to = find_table(summary, record, FIELD_TABLE, ROOM_FOR_LOST);
    if (!from || !to)
        return false;
    RowOrder rows = from == to ? record->rows : ROWS_UNSTATED;
    uint64_t key = hash_number(hash_number(rows, from->number), to->number);
    OrderEdge *edge = find(summary->edges, key);
    if (!edge) {
        size_t room = HASH_COUNT(summary->edges) < MOST_EDGES ? ROOM_FOR_LOST : 0;
        if (!(edge = add(summary, &summary->edges, key, sizeof *edge, room)))
            return false;
        edge->from = from;
        edge->to = to;
        edge->rows = rows;
        from->is_ordered = to->is_ordered = true;
    }
    edge->sightings += record->rule == RULE_ORDER_SEEN;
    if (!path && edge->example_count < MOST_EXAMPLES)
        path = add_to_path(summary, record, HARM_NONE, edge->examples ? ROOM_FOR_HARMLESS : ROOM_FOR_HARMFUL);
    if (!path || path->count != record->count || edge->example_count == MOST_EXAMPLES)
        return true;
    /* A violation and the order seen are one pair of statements. */
    for (const CodePath *known = edge->examples; known; known = known->next_example)
        if (known->statement == path->statement && known->related == path->related && known->tags == path->tags)
            return true;
    LL_APPEND2(edge->examples, path, next_example);
    edge->example_count++;
    return true;
}

/* False if something found no room. */
static bool add_finding(Summary *summary, const Record *record)
{
    Harm harm = harm_of(record);
    bool has_table = record->text[FIELD_TABLE].length, is_whole = true;
    CodePath *path = NULL;
    if (record->rule != RULE_ORDER_SEEN) {
        summary->findings[record->rule][record->action] += record->count;
        timeline_add(&summary->timeline, record->time_ms, weights[harm].series, record->count);
        path = add_to_path(summary, record, harm, weights[harm].room);
        is_whole = (!has_table || add_to_table(summary, record)) && path;
    }
    bool is_order =
        record->rule == RULE_ORDER_SEEN || (record->rule == RULE_LOCK_ORDER && record->action != ACTION_LOCKED);
    if (is_order && has_table && record->text[FIELD_RELATED_TABLE].length && (path || record->rule == RULE_ORDER_SEEN))
        is_whole &= add_to_edge(summary, record, path);
    return is_whole;
}

void summary_add(Summary *summary, const Record *record)
{
    summary->first_ms = summary->records++ ? MIN(summary->first_ms, record->time_ms) : record->time_ms;
    summary->last_ms = MAX(summary->last_ms, record->time_ms);
    if (record->event != EVENT_COUNT)
        summary->events[record->event] += record->count;
    if (record->event == EVENT_START || record->event == EVENT_RELOAD)
        summary->rules_ms = MAX(summary->rules_ms, record->time_ms);
    summary->failed_reloads += record->event == EVENT_RELOAD && record->action == ACTION_REFUSED;
    if (record->rule != RULE_COUNT && record->rule != RULE_COMMITTED_WRITE && record->action != ACTION_COUNT)
        summary->left_out += !add_finding(summary, record);
}

void summary_free(Summary *summary)
{
    Keyed *tables[] = {summary->paths, summary->tables, summary->edges, summary->strings};
    FOR_EACH (table, tables, COUNT_OF(tables))
        HASH_CLEAR(hh, *table);
    arena_free(&summary->arena);
}

uint64_t summary_count(const Summary *summary, Rule rule)
{
    uint64_t count = 0;
    for (Action action = 0; action < ACTION_COUNT; action++)
        count += summary->findings[rule][action];
    return count;
}

bool path_is_held_check(const CodePath *path)
{
    return path->rule == RULE_UNLOCKED_CHECK && !*path->related && path->reads == 1U << READ_UNSTATED;
}

bool path_is_write(const CodePath *path)
{
    return path->rule == RULE_UNLOCKED_WRITE || (path->rule == RULE_UNLOCKED_CHECK && !path_is_held_check(path));
}

const char *path_refusal(const CodePath *path)
{
    for (const PathOutcome *outcome = path->outcomes; outcome; outcome = outcome->next)
        if (is_standing_refusal(outcome->sqlstate))
            return outcome->sqlstate;
    return NULL;
}

bool summary_has_cleared(const Summary *summary, const CodePath *path)
{
    return path->last_ms >= summary->rules_ms && path->last_refusal_ms < summary->rules_ms;
}

const TableTotals *summary_table_of(const Summary *summary, const CodePath *path)
{
    return find(summary->tables, table_key(summary, text_of(path->database), text_of(path->table)));
}

double table_conflict_rate(const TableTotals *table)
{
    /* An optimistic check that succeeds is not logged, so its failures alone give no rate. */
    if (!table->stale && !table->unchanged)
        return -1;
    double conflicts = (double)table->stale + (double)table->version_conflicts;
    return conflicts / (conflicts + (double)table->unchanged);
}
