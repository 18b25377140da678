/* A rules file as a tree that can be added to and written out again. The draft owns every node. The file's own comments
 * are not kept, and its aliases are written out. */
#ifndef LOCKGATE_SUGGEST_DRAFT_H
#define LOCKGATE_SUGGEST_DRAFT_H

#include "config/rules.h"
#include "config/rules_document.h"

typedef struct DraftNode {
    YamlKind kind;
    const char *key, *text;           /* as they are read; "" where there is none */
    const char *key_yaml, *text_yaml; /* as they are written */
    const char *remark;               /* a comment for the end of its line, or NULL */
    bool is_one_line;                 /* a list or map in brackets */
    struct DraftNode *items, *next;
} DraftNode;

/* All zeroes, then draft_open(). */
typedef struct {
    const Rules *rules; /* what the file says */
    DraftNode *root;
    Arena arena;
} RulesDraft;

/* A NULL path gives the defaults. False if the file is bad: then `faults` is as from rules_load(). Free it either way.
 */
MUST_CHECK bool draft_open(RulesDraft *draft, const char *path, Buffer *faults);
void draft_write(const RulesDraft *draft, Buffer *out);
void draft_free(RulesDraft *draft);

/* NULL if `map` is NULL or lacks the key. */
DraftNode *draft_find(const DraftNode *map, const char *key);
/* Finds or adds a key, as a list or a map. A single value becomes the first of its list. */
DraftNode *draft_need(RulesDraft *draft, DraftNode *map, const char *key, YamlKind kind);
/* Adds an item to a list, or with a key to a map. */
DraftNode *draft_add(RulesDraft *draft, DraftNode *parent, const char *key, YamlKind kind);
/* Sets a key of a map to any text. */
DraftNode *draft_set(RulesDraft *draft, DraftNode *map, const char *key, const char *text);
/* Adds a table or column to a list. `schema` may be NULL. */
DraftNode *draft_add_name(RulesDraft *draft, DraftNode *list, const char *schema, const char *name);
/* Whether a name as the file has it, such as `products` or `shop."Order Items"`, matches this one. */
bool draft_name_matches(const char *written, const char *schema, const char *name);
/* The same for any name of a list, or for a single one. */
bool draft_has_name(const DraftNode *list, const char *schema, const char *name);
/* The entry under `tables` that matches; it is added if there is none. */
DraftNode *draft_table(RulesDraft *draft, const char *schema, const char *name);
/* Sets `mode: observe`, and takes back every other mode. */
void draft_observe_everything(RulesDraft *draft);

#endif
