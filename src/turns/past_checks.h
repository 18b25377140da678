/* The latest plain reads under each key, so that a write can find the check that it follows. A connection has its own,
 * and those outside a transaction also go into a table that all share, since on a pool the act comes on another
 * connection. That table is fixed in size and free of locks: an entry that is crowded out, or torn by two writers, is
 * not found. All zeroes is empty. */
#ifndef LOCKGATE_TURNS_PAST_CHECKS_H
#define LOCKGATE_TURNS_PAST_CHECKS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Stands for a kind of key: an act has followed a check of the table. */
enum { KIND_OF_ACTS = 63 };

enum { OWN_CHECKS = 8, CHECK_BUCKETS = 4096, CHECK_WAYS = 2, ACT_SLOTS = 1 << 14, KEYED_TABLE_SLOTS = 1024 };

typedef struct {
    uint64_t key;      /* by which an act finds it; 0: none */
    uint64_t turn_key; /* another, where the row was looked up by one key and showed this one */
    uint64_t path, shape;
    uint64_t columns; /* bit (id % 64) for each that it read */
    uint64_t time;    /* of its result */
    uint32_t session;
    bool is_in_transaction : 1;
    bool has_outlived : 1; /* it was, and that transaction has ended without a write */
    bool is_empty : 1;     /* it gave no row */
    bool is_brief;         /* it gave one row or none */
    bool is_used;
    bool is_by_unique_key;
} PastCheck;

enum { CHECK_WORDS = sizeof(PastCheck) / sizeof(uint64_t) };

typedef struct {
    PastCheck checks[OWN_CHECKS];
    unsigned next;
} OwnChecks;

typedef struct {
    _Atomic uint64_t checks[CHECK_BUCKETS][CHECK_WAYS][CHECK_WORDS + 1]; /* and a checksum */
    _Atomic uint64_t acts[ACT_SLOTS];
    _Atomic uint64_t kinds[KEYED_TABLE_SLOTS];
} SharedChecks;

void own_checks_add(OwnChecks *own, const PastCheck *check);

/* `client` keeps the checks of different clients apart. */
void shared_checks_add(SharedChecks *shared, uint64_t client, const PastCheck *check);
/* Fills in CHECK_WAYS of them; those that are not of this key have none. */
void shared_checks_find(const SharedChecks *shared, uint64_t client, uint64_t key, PastCheck *found);

/* By which kinds of key a table has been read, so that a write works out no others. It may say yes in error. */
void shared_checks_note_kind(SharedChecks *shared, uint64_t table, uint64_t kind);
bool shared_checks_has_kind(const SharedChecks *shared, uint64_t table, uint64_t kind);

void shared_checks_note_act(SharedChecks *shared, uint64_t key, uint64_t time);
bool shared_checks_has_act_since(const SharedChecks *shared, uint64_t key, uint64_t time);

#endif
