/* Preludes that a connection keeps sending are prepared on the server, which saves most of their cost there.
 *
 * A name is never used twice, so all doubt is settled by forgetting: after an error that may have skipped the
 * preparation, and ahead of anything that may deallocate. Behind a pooler nothing is prepared. All zeroes has none. */
#ifndef LOCKGATE_TRACK_PRELUDE_CACHE_H
#define LOCKGATE_TRACK_PRELUDE_CACHE_H

#include "track/execution.h"

enum { PRELUDE_CACHE_SLOTS = 16 };

typedef struct {
    uint64_t id;
    uint32_t number; /* in its name; 0 until it is prepared */
    uint8_t uses;
    bool is_confirmed;
} CachedPrelude;

typedef struct {
    CachedPrelude slots[PRELUDE_CACHE_SLOTS];
    uint32_t last_number;
    uint32_t on_server; /* forgotten ones too */
    bool is_off;
} PreludeCache;

/* How a prelude goes to the server. */
typedef struct {
    char name[32]; /* empty: it is not prepared */
    bool is_new;   /* it has to be prepared first */
} Preparation;

/* Call it once, as the prelude is sent. */
Preparation prelude_cache_choose(PreludeCache *prelude_cache, Prelude *prelude);
void prelude_cache_confirm(PreludeCache *prelude_cache, const Prelude *prelude);
void prelude_cache_forget_unconfirmed(PreludeCache *prelude_cache);
/* A statement is sent; and it has succeeded. */
void prelude_cache_send(PreludeCache *prelude_cache, const Execution *execution);
void prelude_cache_complete(PreludeCache *prelude_cache, const Execution *execution);

#endif
