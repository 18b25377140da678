/* The rounds of the engine's catalog lookup, and what follows when the server refuses one. */
#ifndef LOCKGATE_ENGINE_LOOKUPS_H
#define LOCKGATE_ENGINE_LOOKUPS_H

#include "track/execution.h"

typedef struct {
    const char *sql;
    Value parameter; /* borrowed until the next round */
    size_t parameter_count;
} LookupRound;

/* False if the lookup is complete. `may_fail` says that an error could be kept from the client. */
bool engine_next_lookup_round(Engine *engine, bool may_fail, LookupRound *round);
/* False if the row cannot be read. */
MUST_CHECK bool engine_take_lookup_row(Engine *engine, Text field);
void engine_complete_lookup_round(Engine *engine);
/* Records the cause. True if the client's own statement would not meet it too, and can go on without the answer. */
bool engine_fail_lookup_round(Engine *engine, Text error);

/* Whether the catalog was closed to this role, and it is not the time or the place to try again. */
bool engine_avoids_lookups(const Engine *engine, bool may_fail);
/* Behind a pooler, an error outside a transaction costs the client its server connection, with the statement that it
 * has just parsed there. So a lookup of nothing is tried first, on its own. False if none is due. */
bool engine_takes_trial_lookup(Engine *engine, LookupRound *round);

#endif
