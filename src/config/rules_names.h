/* Names as a rules file spells them: reading, comparing and writing. All are UTF-8. */
#ifndef LOCKGATE_CONFIG_RULES_NAMES_H
#define LOCKGATE_CONFIG_RULES_NAMES_H

#include "base/arena.h"
#include "base/buffer.h"

#include <stdint.h>

enum { RULES_LONGEST_NAME = 63 /* characters */ };

/* Has room for more than any name of a rule, so one that was cut to fit matches none. */
typedef struct {
    char text[(RULES_LONGEST_NAME + 3) * 4];
} FoldedName;

void rules_lower_name(const char *name, FoldedName *lower);
void rules_upper_name(const char *name, FoldedName *upper);
/* The same for names that match. `schema` may be NULL. */
uint64_t rules_hash_name(const char *schema, const char *name);

/* Reads `name`, `schema.name` or `"odd.name"` into the arena; `schema` is NULL for a column, which can have none.
 * Gives NULL, or what is wrong with it. */
const char *rules_read_name(Arena *arena, const char *written, const char **schema, const char **name);
/* Appends the YAML that is read back as this name, as a key or in a list. `schema` may be NULL. */
void rules_append_name(Buffer *out, const char *schema, const char *name);

/* Finds the nearest of some words to one that is probably misspelt. Start with {.written = ...}. */
typedef struct {
    const char *written;
    const char *nearest; /* borrowed; NULL until one is offered */
    size_t distance;
} NearestName;

void rules_offer_name(NearestName *search, const char *candidate);
/* Whether the nearest is near enough to be a slip of the hand. */
bool rules_is_near(const NearestName *search);

#endif
