#include "audit/tally.h"

#include "base/hash.h"
#include "base/printable.h"

typedef struct TallyTable {
    char *name;
    uint64_t counts[RULE_COUNT][ACTION_COUNT];
    UT_hash_handle hh;
} TallyTable;

static TallyTable *find_table(FindingTally *tally, const char *name, bool may_add)
{
    TallyTable *table;
    HASH_FIND_STR(tally->tables, name, table);
    if (!table && may_add) {
        table = ALLOC(TallyTable);
        table->name = alloc_string(name);
        HASH_ADD_KEYPTR(hh, tally->tables, table->name, strlen(name), table);
    }
    return table;
}

uint64_t *tally_counter(FindingTally *tally, const Finding *finding)
{
    Text written = text_of(finding->table);
    bool is_advisory = is_advisory_lock(written);
    Buffer name = {0};
    printable_append(&name, is_advisory ? text_of("advisory") : written, PRINT_UTF8);
    bool may_add = is_advisory || !written.length || HASH_COUNT(tally->tables) < AUDIT_COUNTED_TABLES;
    TallyTable *table = find_table(tally, buffer_string(&name), may_add);
    buffer_free(&name);
    return &(table ? table : find_table(tally, "other", true))->counts[finding->rule][finding->action];
}

void tally_list(const FindingTally *tally, Buffer *counts)
{
    for (const TallyTable *table = tally->tables; table; table = table->hh.next)
        for (Rule rule = 0; rule < RULE_COUNT; rule++)
            for (Action action = 0; action < ACTION_COUNT; action++) {
                AuditCount count = {rule, action, table->name, table->counts[rule][action]};
                if (count.count)
                    BUFFER_PUSH(counts, count);
            }
}

void tally_free(FindingTally *tally)
{
    TallyTable *table = tally->tables;
    HASH_CLEAR(hh, tally->tables);
    while (table) {
        TallyTable *next = table->hh.next;
        free(table->name);
        free(table);
        table = next;
    }
}
