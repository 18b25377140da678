/* A log of any length, added up in bounded memory, for `report` and `suggest`. It owns all that it points to, and
 * keeps each string once: equal strings are the same pointer. */
#ifndef LOCKGATE_REPORT_SUMMARY_H
#define LOCKGATE_REPORT_SUMMARY_H

#include "base/arena.h"
#include "base/hash.h"
#include "report/record.h"
#include "report/timeline.h"

/* Above this share of conflicts, locking the read is cheaper than retrying. */
#define PESSIMISTIC_RATE 0.10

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
    uint64_t count;
    struct PathOutcome *next;
} PathOutcome;

/* One statement, after one related statement, from one place in one client. Strings are "" where unknown. */
typedef struct CodePath {
    Keyed keyed;
    Rule rule; /* RULE_UNLOCKED_WRITE also stands for the stale writes of the same read and write */
    const char *user, *database, *application, *table, *related_table;
    const char *columns; /* "a, b": the longest list of its records */
    const char **column_names;
    size_t column_count;
    const char *statement, *related, *tags, *related_tags, *detail;
    RowOrder rows;
    unsigned reads; /* a bit for each ReadPlace */
    PathOutcome *outcomes;
    Harm harm;                  /* its worst */
    uint64_t harm_count, count; /* how often it was that bad; all */
    uint64_t longest_ms;
    int64_t first_ms, last_ms;
    struct CodePath *next_example; /* of its OrderEdge */
} CodePath;

typedef struct OverwrittenColumn {
    const char *name;
    struct OverwrittenColumn *next;
} OverwrittenColumn;

typedef struct {
    Keyed keyed;
    const char *database, *name;
    OverwrittenColumn *columns; /* that were read and then overwritten */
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

/* Overwrites that did not have their read in their own transaction. */
typedef struct {
    Keyed keyed;
    const char *user, *database, *application;
    uint64_t with_read, without_read;
} ClientTotals;

/* All zeroes is an empty summary. */
typedef struct {
    bool names_as_rules; /* set first: tables and clients that one rule would match are one */
    Keyed *paths, *tables, *edges, *clients, *strings;
    Arena arena;
    Timeline timeline;
    int64_t first_ms, last_ms;
    uint64_t records, damaged_lines, failed_reloads;
    uint64_t findings[RULE_COUNT][ACTION_COUNT];
    uint64_t events[EVENT_COUNT];
    uint64_t left_out; /* records whose details found no room */
} Summary;

void summary_add(Summary *summary, const Record *record);
void summary_free(Summary *summary);
uint64_t summary_count(const Summary *summary, Rule rule);

/* The share of its compared overwrites that met a change. Negative if none was compared. */
double table_conflict_rate(const TableTotals *table);

#endif
