/* The engine of one connection: it judges each statement before it is sent, and learns from the replies. It knows
 * nothing of messages, so `serve` and `explain` drive the same code. Where a verdict could turn on a reply that is
 * still due, it does not guess: it says what it needs, and is asked again.
 *
 *     EngineShared   one per process; safe on any thread
 *     EngineHost     one per thread: its caches
 *     Engine         one per connection; stays on its host's thread */
#ifndef LOCKGATE_ENGINE_ENGINE_H
#define LOCKGATE_ENGINE_ENGINE_H

#include "state/pipeline.h"
#include "track/prelude_cache.h"

typedef struct {
    const char *user, *database, *application, *address, *client;
    bool sets_lock_timeout;
    /* Called on any thread when a statement that needs its turn should be judged again. May be NULL. */
    void (*wake)(void *context);
    void *wake_context;
} EngineStart;

EngineShared *engine_shared_new(bool requires_audit);
void engine_shared_free(EngineShared *shared);
/* It takes its own reference to the rules, and borrows the rest. */
EngineHost *engine_host_new(EngineShared *shared, const Rules *rules, FindingSink *sink);
void engine_host_set_rules(EngineHost *host, const Rules *rules);
void engine_host_free(EngineHost *host);
ShapeCache *engine_host_shapes(const EngineHost *host);

/* It copies what it needs of `start`. */
Engine *engine_new(EngineHost *host, const EngineStart *start);
void engine_free(Engine *engine);
/* A ParameterStatus. */
void engine_take_parameter(Engine *engine, Text name, Text value);
/* Takes up new rules, if no transaction is under way. */
void engine_refresh_rules(Engine *engine);
/* True once for each database and set of rules, and again after a schema change and every few minutes: the caller then
 * looks for rules that match nothing. */
bool engine_takes_rules_check(Engine *engine);

/* Microseconds of a monotonic clock. */
void engine_set_time(Engine *engine, uint64_t now);
/* The client has sent something. */
void engine_note_activity(Engine *engine);
void engine_set_backend_pid(Engine *engine, uint32_t pid);
/* It stays valid, and up to date, as long as the engine. */
const Pipeline *engine_pipeline(const Engine *engine);
Dialect engine_dialect(const Engine *engine);
bool engine_has_logged_in(const Engine *engine);
bool engine_is_pooled(const Engine *engine);
const Rules *engine_rules(const Engine *engine);
/* How long the transaction that just ended held its locks; 0 if it had none, or this has been asked already. */
uint64_t engine_take_lock_hold_time(Engine *engine);
/* Call it once, as the prelude is sent. */
Preparation engine_prepare_prelude(Engine *engine, Prelude *prelude);

#endif
