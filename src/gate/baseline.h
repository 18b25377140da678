/* The file of unsafe patterns that a project has accepted. It is sorted JSON, so that its changes read well:
 *
 *     {"version": 1, "accepted": [{"rule": "unlocked_write", "table": "public.products", "statement": "UPDATE ...",
 *                                  "at": "controller=carts"}]} */
#ifndef LOCKGATE_GATE_BASELINE_H
#define LOCKGATE_GATE_BASELINE_H

#include "gate/patterns.h"

/* All zeroes accepts nothing. It owns its entries. */
typedef struct {
    UnsafePattern *entries;
    size_t count;
    Arena arena;
} Baseline;

/* On failure these leave one line in `error`. */
MUST_CHECK bool baseline_load(Baseline *baseline, const char *path, Buffer *error);
MUST_CHECK bool baseline_save(const UnsafePatterns *patterns, const char *path, Buffer *error);
bool baseline_accepts(const Baseline *baseline, const UnsafePattern *pattern);
void baseline_free(Baseline *baseline);

#endif
