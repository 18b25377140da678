/* Every key of a rules file, and where its value goes. docs/rules.md describes each, and a test holds it to this. */
#ifndef LOCKGATE_CONFIG_RULES_KEYS_H
#define LOCKGATE_CONFIG_RULES_KEYS_H

#include <stddef.h>

typedef enum {
    VALUE_CHOICE,      /* an enum: `words` in its order */
    VALUE_SWITCH,      /* bool */
    VALUE_DURATION,    /* uint32_t */
    VALUE_COLUMN,      /* const char * */
    VALUE_GUARD,       /* a TableRule's guard and guard_count */
    VALUE_COLUMNS,     /* ColumnNames */
    VALUE_NUMBER,      /* uint32_t, from 1 */
    VALUE_PROSE,       /* const char * */
    VALUE_TAGS,        /* const char *, with commas between them */
    VALUE_FINGERPRINT, /* uint64_t */
    VALUE_ALLOW,
    VALUE_SERIALIZE_BY, /* SerializeBy */
    VALUE_PATTERNS,
    VALUE_NETWORKS,
    VALUE_TIMEOUTS,
    VALUE_SECTION, /* more keys of the same struct */
    VALUE_TABLES,
    VALUE_ORDER,
    VALUE_CLIENTS,
} ValueKind;

enum { RULES_MOST_KEYS = 32 }; /* in one section */

/* An array of these ends with one that has no name. */
typedef struct RulesKey {
    const char *name;
    ValueKind kind;
    size_t offset;               /* in the struct that its section fills */
    const char *words[5];        /* a NULL among them is a value that cannot be written */
    const struct RulesKey *keys; /* those under it, or under each of its entries */
} RulesKey;

extern const RulesKey RULES_KEYS[];

#endif
