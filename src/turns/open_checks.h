/* Reads under `serialize_by` that no write has used up yet, each with what it takes to run it again. A list has the
 * newest first, and drops the oldest past its limits. All zeroes is empty. */
#ifndef LOCKGATE_TURNS_OPEN_CHECKS_H
#define LOCKGATE_TURNS_OPEN_CHECKS_H

#include "wire/value.h"

#include <pthread.h>

enum { MOST_CHECK_VALUES = 16, MOST_CHECK_TABLES = 8, REQUEST_CHECK_LISTS = 256 };

typedef struct OpenCheck {
    struct OpenCheck *prev, *next;
    Arena arena; /* has all that it points to */
    uint64_t request, shape, path;
    uint64_t identity; /* a later read with the same replaces it */
    uint64_t serial, time;
    uint64_t used_at; /* the serial of the write; 0 until there is one */
    bool is_in_transaction, is_brief;
    uint64_t tables[MOST_CHECK_TABLES]; /* all that it reads */
    uint64_t values[MOST_CHECK_VALUES]; /* the ids of its key's values */
    Text sql;                           /* gives the digest of its answer */
    const Value *parameters;
    size_t parameter_count;
    Text digest;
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
