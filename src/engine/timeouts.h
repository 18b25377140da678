/* lock_timeout, and the limits on a transaction that holds locks.
 *
 * The engine knows what lock_timeout the server has and what each statement should get. Whenever the two differ, a SET
 * goes first. Injection, its return after RESET, lock_max, the exemptions and the bound are all that one comparison. */
#ifndef LOCKGATE_ENGINE_TIMEOUTS_H
#define LOCKGATE_ENGINE_TIMEOUTS_H

#include "track/execution.h"

typedef enum {
    PLACE_FIRST,       /* nothing has been sent since the last Sync or Query, or all of it is answered and harmless */
    PLACE_AFTER_PARSE, /* it will be first once the replies are in */
    PLACE_LATER,
} Place;

typedef enum {
    TIMEOUT_KEEP,
    TIMEOUT_NEEDS_REPLIES,
    TIMEOUT_ON_ITS_OWN, /* in a transaction of its own, since some statements allow nothing else in theirs */
    TIMEOUT_AS_PRELUDE,
} TimeoutWay;

typedef struct {
    TimeoutWay way;
    SettingUpdate update;
    char sql[80];
} TimeoutChange;

/* The lock_timeout that this statement gets if it has no bound. */
uint32_t engine_wanted_timeout(const Engine *engine, const Facts *facts);
/* What has to go ahead of this statement. `bound` is its execution's, or 0. With `is_parse`, only its Parse is being
 * sent. */
void engine_align_timeout(const Engine *engine, const Facts *facts, uint32_t bound, Place place, bool is_parse,
                          TimeoutChange *change);
void engine_send_timeout(Engine *engine, const TimeoutChange *change);
void engine_confirm_timeout(Engine *engine, const SettingUpdate *update);
/* The key of the rules that the lock_timeout in force comes from; NULL if lockgate did not set it. */
const char *engine_timeout_key(const Engine *engine);

/* When engine_tick() next has something to do; 0 for never. */
uint64_t engine_deadline(const Engine *engine, bool is_idle);
/* True if the session has to end, with the FATAL error that is appended. */
bool engine_tick(Engine *engine, bool is_idle, Buffer *error);

#endif
