#include "report/contents.h"

#include "report/advice.h"

#include <sys/param.h>

static int compare_counts(uint64_t left, uint64_t right)
{
    return left > right ? -1 : left < right;
}

static int compare_paths(const void *left_item, const void *right_item)
{
    const CodePath *left = *(const CodePath *const *)left_item, *right = *(const CodePath *const *)right_item;
    int order = compare_counts(path_evidence(left), path_evidence(right));
    order = order ? order : compare_counts(left->harm, right->harm);
    order = order ? order : compare_counts(left->harm_count, right->harm_count);
    order = order ? order : compare_counts(left->count, right->count);
    return order ? order : compare_counts(left->keyed.key, right->keyed.key);
}

void contents_rank_paths(const Summary *summary, bool wants_transactions, Buffer *list)
{
    for (const CodePath *path = keyed_first(summary->paths); path; path = keyed_next(path)) {
        bool is_transaction = rule_kind(path->rule)->topic == TOPIC_TRANSACTION;
        if (path->rule != RULE_ORDER_SEEN && is_transaction == wants_transactions)
            buffer_append(list, &path, sizeof(const CodePath *));
    }
    if (list->length)
        qsort(list->data, BUFFER_COUNT(list, const CodePath *), sizeof(const CodePath *), compare_paths);
}

static int compare_tables(const void *left_item, const void *right_item)
{
    const TableTotals *left = *(const TableTotals *const *)left_item, *right = *(const TableTotals *const *)right_item;
    int order = compare_counts(left->stale + left->version_conflicts, right->stale + right->version_conflicts);
    order = order ? order : compare_counts(left->refused + left->lock_failures, right->refused + right->lock_failures);
    return order ? order : compare_counts(right->number, left->number);
}

void contents_rank_tables(const Summary *summary, Buffer *list)
{
    for (const TableTotals *table = keyed_first(summary->tables); table; table = keyed_next(table))
        if (table_conflict_rate(table) >= 0 || table->version_conflicts || table->locked_reads || table->refused ||
            table->lock_failures)
            buffer_append(list, &table, sizeof(const TableTotals *));
    if (list->length)
        qsort(list->data, BUFFER_COUNT(list, const TableTotals *), sizeof(const TableTotals *), compare_tables);
}

const RuleChange *contents_rule_changes(const ReportContents *contents, size_t *count)
{
    const Buffer *latest = &contents->rule_changes->latest;
    size_t kept = BUFFER_COUNT(latest, RuleChange);
    *count = MIN(kept, contents->top);
    return kept ? BUFFER_ITEMS(latest, RuleChange) + kept - *count : NULL;
}

Text contents_take_fault(Text *faults)
{
    const char *end = memchr(faults->data, '\n', faults->length);
    Text line = text_slice(*faults, 0, end ? (size_t)(end - faults->data) : faults->length);
    *faults = text_from(*faults, line.length + (end != NULL));
    return line;
}
