/* A log of any length, added up in bounded memory, for `report` and `suggest`. It owns all that it points to, and
 * keeps each string once: equal strings are the same pointer. */
#ifndef LOCKGATE_REPORT_SUMMARY_H
#define LOCKGATE_REPORT_SUMMARY_H

#include "base/arena.h"
#include "base/hash.h"
#include "report/record.h"
#include "report/timeline.h"

/* Above this share of conflicts, waiting for a turn is cheaper than retrying. */
#define CONTENDED_RATE 0.10

/* The head of everything that a summary keeps in a hash table. */
typedef struct {
    uint64_t key;
    UT_hash_handle hh;
} Keyed;

/* The items of such a table, in the order in which they were added. NULL follows the last. */
static inline const void *keyed_first(const Keyed *table)
{
    return table;
}

static inline const void *keyed_next(const void *item)
{
    return ((const Keyed *)item)->hh.next;
}

typedef struct PathOutcome {
    Rule rule;
    Action action;
    Harm harm;
    const char *sqlstate; /* that the client got, or would have got */
    uint64_t count;
    struct PathOutcome *next;
} PathOutcome;

/* One statement, after one related statement, from one place in one client. Strings are "" where unknown. */
typedef struct CodePath {
    Keyed keyed;
    Rule rule; /* an unlocked write or check also stands for the stale ones of the same read and write */
    const char *user, *database, *application, *table, *related_table;
    const char *columns; /* "a, b": the longest list of its records */
    const char **column_names;
    size_t column_count;
    const char *statement, *fingerprint, *related, *tags, *related_tags, *detail;
    RowOrder rows;
    unsigned reads; /* a bit for each ReadPlace */
    bool has_version_check;
    PathOutcome *outcomes;
    Harm harm;                            /* its worst */
    uint64_t harm_count, count;           /* how often it was that bad; all */
    uint64_t earlier_count, pooled_count; /* of `count`, by ReadPlace */
    uint64_t longest_ms;
    int64_t first_ms, last_ms;
    int64_t last_refusal_ms;       /* see path_refusal() */
    struct CodePath *next_example; /* of its OrderEdge */
} CodePath;

typedef struct ChangedColumn {
    const char *name;
    struct ChangedColumn *next;
} ChangedColumn;

typedef struct {
    Keyed keyed;
    const char *database, *name;
    ChangedColumn *stale_columns; /* that were found changed between a read and a write */
    uint64_t stale, version_conflicts, unchanged, locked_reads, refused, lock_failures;
    bool is_append_only, is_pooled, has_deadlocked;
    bool is_ordered; /* an OrderEdge touches it */
    size_t number;   /* from 0, as they came */
} TableTotals;

/* `from` was locked, and then `to`. */
typedef struct {
    Keyed keyed;
    TableTotals *from, *to;
    RowOrder rows;      /* if both are one table */
    uint64_t sightings; /* as an order seen, not as a violation */
    CodePath *examples;
    size_t example_count;
} OrderEdge;

/* All zeroes is an empty summary. */
typedef struct {
    bool names_as_rules; /* set first: tables that one rule would match are one */
    Keyed *paths, *tables, *edges, *strings;
    Arena arena;
    Timeline timeline;
    int64_t first_ms, last_ms;
    int64_t rules_ms; /* of the last start or reload */
    uint64_t records, damaged_lines, failed_reloads;
    uint64_t findings[RULE_COUNT][ACTION_COUNT];
    uint64_t events[EVENT_COUNT];
    uint64_t left_out; /* records whose details found no room */
} Summary;

void summary_add(Summary *summary, const Record *record);
void summary_free(Summary *summary);
uint64_t summary_count(const Summary *summary, Rule rule);

static inline bool path_has_read(const CodePath *path, ReadPlace place)
{
    return path->reads & 1U << place;
}

/* Whether its statement is a check that waited for its turn, and not the write after one. */
bool path_is_held_check(const CodePath *path);
/* Whether it is a write that may rest on a read: an overwrite, or the act that follows a check. */
bool path_is_write(const CodePath *path);
/* The SQLSTATE that `mode: enforce` gives it every time, such as LG001; NULL if it is refused only in a race. */
const char *path_refusal(const CodePath *path);
/* Whether it has run under the latest rules, and those had no such refusal for it. */
bool summary_has_cleared(const Summary *summary, const CodePath *path);
/* NULL if no finding names the path's table. */
const TableTotals *summary_table_of(const Summary *summary, const CodePath *path);

/* The share of its compared overwrites that met a change. Negative if none was compared. */
double table_conflict_rate(const TableTotals *table);

#endif
