/* Reads under `serialize_by` that no write has used up yet, each with what it takes to run it again. A list has the
 * newest first, and drops the oldest past its limits. All zeroes is empty. */
#ifndef LOCKGATE_TURNS_OPEN_CHECKS_H
#define LOCKGATE_TURNS_OPEN_CHECKS_H

#include "wire/value.h"

#include <pthread.h>

enum { MOST_CHECK_VALUES = 16, MOST_CHECK_TABLES = 8, REQUEST_CHECK_LISTS = 256 };

/* SQL with its parameters, and where they stand in it if they may be spliced. */
typedef struct {
    Text sql;
    const Value *parameters;
    const size_t *places;
    size_t parameter_count;
} KeptQuery;

typedef struct OpenCheck {
    struct OpenCheck *prev, *next;
    Arena arena; /* has all that it points to */
    uint64_t request, shape, path;
    uint64_t identity; /* a later read with the same replaces it */
    uint64_t serial, time;
    uint64_t used_at;       /* the serial of the write; 0 until there is one */
    uint64_t names, styles; /* hashes of what decides how its text is read, and how its answer is written */
    bool is_in_transaction, is_brief;
    bool may_outlive;                   /* its transaction */
    uint64_t tables[MOST_CHECK_TABLES]; /* all that it reads */
    uint64_t values[MOST_CHECK_VALUES]; /* the ids of its key's values */
    size_t value_count;                 /* 0: it could be of any */
    uint64_t table;                     /* that is serialized */
    Text label, digest;
    KeptQuery read;  /* gives the digest of its answer */
    KeptQuery locks; /* takes those of its values */
} OpenCheck;

typedef struct {
    OpenCheck *checks;
    size_t count, size;
} OpenChecks;

/* Those of tagged requests, which any connection may use. */
typedef struct {
    pthread_mutex_t mutex;
    OpenChecks list;
} RequestChecks;

/* Copies it, and all that it points to. */
void open_checks_add(OpenChecks *list, const OpenCheck *check, size_t most_bytes);
void open_checks_drop(OpenChecks *list, OpenCheck *check);
void open_checks_free(OpenChecks *list);

#endif
