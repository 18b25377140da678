/* Each function gives a new reference, or NULL if memory ran out; those that take values pass a NULL on. */
#include "report/report_json.h"

#include "audit/clock.h"
#include "base/json.h"
#include "report/advice.h"

#include <sys/param.h>

static json_t *count_of(uint64_t count)
{
    return json_integer((json_int_t)MIN(count, INT64_MAX));
}

static json_t *string_or_null(const char *string)
{
    return *string ? json_of_text(text_of(string)) : json_null();
}

static json_t *time_of(int64_t time_ms)
{
    return json_string(clock_format(time_ms).text);
}

static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

typedef struct {
    const char *name;
    json_t *value;
} JsonMember;

static json_t *object_of(const JsonMember *members, size_t count)
{
    json_t *object = json_object();
    bool is_whole = true;
    FOR_EACH (member, members, count)
        is_whole &= json_object_set_new(object, member->name, member->value) == 0;
    if (is_whole)
        return object;
    json_decref(object);
    return NULL;
}

static const char *harm_name(Harm harm)
{
    static const char *const names[] = {[HARM_NONE] = "none",
                                        [HARM_HANDLED] = "handled",
                                        [HARM_WARNED] = "warned",
                                        [HARM_FAILED] = "failed",
                                        [HARM_LOST] = "lost"};
    return names[harm];
}

static json_t *outcomes_of(const CodePath *path)
{
    json_t *list = json_array();
    for (const PathOutcome *outcome = path->outcomes; outcome; outcome = outcome->next)
        list = append(list, json_pack("{ss ss ss so}", "rule", rule_name(outcome->rule), "action",
                                      action_name(outcome->action), "harm", harm_name(outcome->harm), "count",
                                      count_of(outcome->count)));
    return list;
}

static json_t *columns_of(const CodePath *path)
{
    json_t *list = json_array();
    FOR_EACH (name, path->column_names, path->column_count)
        list = append(list, json_of_text(text_of(*name)));
    return list;
}

static json_t *path_object(const CodePath *path)
{
    Arena words = {0};
    PathAdvice advice = advise_path(&words, path);
    const JsonMember members[] = {
        {"rule", json_string(rule_name(path->rule))},
        {"title", json_string(advice.title)},
        {"harm", json_string(harm_name(path->harm))},
        {"evidence", json_string(evidence_name(path_evidence(path)))},
        {"enforcing", string_or_null(advice.enforcing_name)},
        {"count", count_of(path->count)},
        {"outcomes", outcomes_of(path)},
        {"user", string_or_null(path->user)},
        {"database", string_or_null(path->database)},
        {"application", string_or_null(path->application)},
        {"table", string_or_null(path->table)},
        {"columns", columns_of(path)},
        {"statement", string_or_null(path->statement)},
        {"fingerprint", string_or_null(path->fingerprint)},
        {"at", string_or_null(path->tags)},
        {"related", string_or_null(path->related)},
        {"related_at", string_or_null(path->related_tags)},
        {"related_table", string_or_null(path->related_table)},
        {"detail", string_or_null(path->detail)},
        {"first", time_of(path->first_ms)},
        {"last", time_of(path->last_ms)},
        {"longest_ms", path->longest_ms ? count_of(path->longest_ms) : json_null()},
        {"fix", json_of_text(text_of(advice.fix))},
    };
    arena_free(&words);
    return object_of(members, COUNT_OF(members));
}

static json_t *paths_of(const ReportContents *contents, bool wants_transactions)
{
    Buffer ranked = {0};
    contents_rank_paths(contents->summary, wants_transactions, &ranked);
    size_t count = MIN(BUFFER_COUNT(&ranked, const CodePath *), contents->top);
    json_t *list = ranked.failed ? NULL : json_array();
    FOR_EACH (path, BUFFER_ITEMS(&ranked, const CodePath *), count)
        list = append(list, path_object(*path));
    buffer_free(&ranked);
    return list;
}

static json_t *table_object(const TableTotals *table)
{
    double rate = table_conflict_rate(table);
    const JsonMember members[] = {
        {"database", string_or_null(table->database)},
        {"table", string_or_null(table->name)},
        {"conflicts", count_of(table->stale + table->version_conflicts)},
        {"unchanged", count_of(table->unchanged)},
        {"conflict_rate", rate < 0 ? json_null() : json_real(rate)},
        {"reads_locked", count_of(table->locked_reads)},
        {"refused", count_of(table->refused)},
        {"lock_failures", count_of(table->lock_failures)},
        {"advice", json_string(advise_table(table))},
    };
    return object_of(members, COUNT_OF(members));
}

static json_t *tables_of(const ReportContents *contents)
{
    Buffer ranked = {0};
    contents_rank_tables(contents->summary, &ranked);
    size_t count = MIN(BUFFER_COUNT(&ranked, const TableTotals *), contents->top);
    json_t *list = ranked.failed ? NULL : json_array();
    FOR_EACH (table, BUFFER_ITEMS(&ranked, const TableTotals *), count)
        list = append(list, table_object(*table));
    buffer_free(&ranked);
    return list;
}

static json_t *edge_object(const OrderEdge *edge)
{
    json_t *examples = json_array();
    for (const CodePath *path = edge->examples; path; path = path->next_example)
        examples = append(examples, json_pack("{so so so}", "first", string_or_null(path->related), "then",
                                              string_or_null(path->statement), "at", string_or_null(path->tags)));
    const JsonMember members[] = {
        {"first", string_or_null(edge->from->name)},
        {"then", string_or_null(edge->to->name)},
        {"rows", string_or_null(row_order_name(edge->rows))},
        {"statements", examples},
    };
    return object_of(members, COUNT_OF(members));
}

static json_t *cycle_object(const OrderCycle *cycle)
{
    json_t *orders = json_array();
    FOR_EACH (edge, cycle->edges, cycle->length)
        orders = append(orders, edge_object(*edge));
    const JsonMember members[] = {
        {"database", string_or_null(cycle->edges[0]->to->database)},
        {"has_deadlocked", json_boolean(cycle_has_deadlocked(cycle))},
        {"orders", orders},
        {"fix", json_string(advise_cycle(cycle))},
    };
    return object_of(members, COUNT_OF(members));
}

static json_t *cycles_of(const ReportContents *contents)
{
    OrderGraph graph = graph_build(contents->summary);
    size_t count = MIN(graph.cycle_count, contents->top);
    json_t *list = json_array();
    FOR_EACH (cycle, graph.cycles, count)
        list = append(list, cycle_object(cycle));
    graph_free(&graph);
    return list;
}

static json_t *rule_changes_of(const ReportContents *contents)
{
    static const char *const causes[] = {
        [CHANGE_AT_START] = "start", [CHANGE_AT_RELOAD] = "reload", [CHANGE_FAILED] = "failed_reload"};
    size_t count;
    const RuleChange *changes = contents_rule_changes(contents, &count);
    json_t *list = json_array();
    FOR_EACH (change, changes, count)
        list = append(list, json_pack("{so ss so so}", "time", time_of(change->time_ms), "cause", causes[change->kind],
                                      "rules_digest", string_or_null(change->digest), "detail",
                                      string_or_null(change->cause)));
    return list;
}

static json_t *totals_of(const Summary *summary)
{
    json_t *list = json_array();
    for (Rule rule = 0; rule < RULE_COUNT; rule++)
        for (Action action = 0; action < ACTION_COUNT; action++)
            if (summary->findings[rule][action])
                list = append(list, json_pack("{ss ss so}", "rule", rule_name(rule), "action", action_name(action),
                                              "count", count_of(summary->findings[rule][action])));
    return list;
}

static json_t *chain_object(const ReportContents *contents)
{
    const VerifyResult *chain = &contents->chain;
    json_t *faults = json_array();
    for (Text rest = contents->chain_faults; rest.length;)
        faults = append(faults, json_of_text(contents_take_fault(&rest)));
    const JsonMember members[] = {
        {"holds", json_boolean(!chain->faults && !chain->unchecked)},
        {"has_key", json_boolean(chain->has_key)},
        {"records", count_of(chain->records)},
        {"unchecked", count_of(chain->unchecked)},
        {"gaps", count_of(chain->gaps)},
        {"fault_count", count_of(chain->faults)},
        {"faults", faults},
    };
    return object_of(members, COUNT_OF(members));
}

void report_write_json(const ReportContents *contents, Buffer *out)
{
    const Summary *summary = contents->summary;
    const JsonMember members[] = {
        {"records", count_of(summary->records)},
        {"first", summary->records ? time_of(summary->first_ms) : json_null()},
        {"last", summary->records ? time_of(summary->last_ms) : json_null()},
        {"dropped_records", count_of(summary->events[EVENT_DROPPED])},
        {"torn_lines", count_of(summary->events[EVENT_TORN])},
        {"damaged_lines", count_of(summary->damaged_lines)},
        {"only_in_totals", count_of(summary->left_out)},
        {"chain", chain_object(contents)},
        {"totals", totals_of(summary)},
        {"paths", paths_of(contents, false)},
        {"transactions", paths_of(contents, true)},
        {"tables", tables_of(contents)},
        {"cycles", cycles_of(contents)},
        {"rule_changes", rule_changes_of(contents)},
    };
    json_t *report = object_of(members, COUNT_OF(members));
    json_append_compact(out, report, JSON_REAL_PRECISION(6));
    buffer_append_char(out, '\n');
    json_decref(report);
}
