/* Where a statement comes from, by the tags in its comment. */
#ifndef LOCKGATE_TRACK_ORIGIN_H
#define LOCKGATE_TRACK_ORIGIN_H

#include "base/text.h"

#include <stdint.h>

/* A hash of the trace id in its `traceparent`, or else of its `request_id`; 0 if it has neither. `login` keeps users
 * and databases apart. */
uint64_t origin_request(Text tags, uint64_t login);
/* Mixes in the tags that name a place in the application. A trace id makes no new place. */
uint64_t origin_place(uint64_t seed, Text tags);

#endif
