/* The inside of Rules, and the keys of a rules file. For the rules module, `check` and their tests. */
#ifndef LOCKGATE_POLICY_RULES_FILE_H
#define LOCKGATE_POLICY_RULES_FILE_H

#include "base/hash.h"
#include "policy/rules.h"
#include "policy/rules_document.h"

#include <netinet/in.h>
#include <stdatomic.h>

/* IPv4 is held in its IPv6-mapped form. */
typedef struct {
    bool is_local;
    struct in6_addr address;
    unsigned prefix_bits;
} Network;

/* None stands for any. */
typedef struct {
    const char **patterns; /* for fnmatch() */
    size_t count;
} Patterns;

typedef struct {
    Network *networks;
    size_t count;
} Networks;

typedef struct {
    Patterns user, database, application;
    Networks address;
    ClientPolicy policy;
    int line;
} ClientRule;

/* One for each rule, and one for each bare name that only rules with a schema have. */
typedef struct TableEntry {
    uint64_t key;               /* rules_hash_name() */
    size_t number;              /* its rule's place in `tables`, from 1; 0 if it has none */
    struct TableEntry *sibling; /* from a bare name through those with a schema, and back to it */
    int order_line;
    UT_hash_handle hh;
} TableEntry;

typedef struct {
    Rules rules; /* first, so that each converts to the other */
    atomic_size_t references;
    Arena arena;
    Buffer tables;  /* TableRule */
    Buffer clients; /* ClientRule */
    TableEntry *index;
} RulesFile;

typedef enum {
    VALUE_CHOICE,   /* an enum: `words` in its order */
    VALUE_SWITCH,   /* bool */
    VALUE_DURATION, /* uint32_t */
    VALUE_COLUMN,   /* const char * */
    VALUE_GUARD,    /* of a TableRule */
    VALUE_PATTERNS,
    VALUE_NETWORKS,
    VALUE_TIMEOUTS,
    VALUE_SECTION, /* more keys of the same struct */
    VALUE_TABLES,
    VALUE_ORDER,
    VALUE_CLIENTS,
} ValueKind;

/* An array of these ends with one that has no name. */
typedef struct RulesKey {
    const char *name;
    ValueKind kind;
    size_t offset;               /* in the struct that its section fills */
    const char *words[4];        /* a NULL among them is a value that cannot be written */
    const struct RulesKey *keys; /* those under it, or under each of its entries */
} RulesKey;

extern const RulesKey RULES_KEYS[];

/* Fills a file that holds the defaults. Faults go to the document. */
void rules_file_read(RulesFile *file, RulesDocument *document, const YamlNode *root);
/* Finds the entry for a name, or adds it with a rule that says nothing. The strings must live in the file's arena.
 * NULL if memory ran out. */
TableEntry *rules_file_add_table(RulesFile *file, const char *schema, const char *name);

/* An address, a CIDR range or "local". */
MUST_CHECK bool rules_read_network(const char *written, Network *network);
/* Where only * is special. */
const char *rules_read_pattern(Arena *arena, const char *written);
/* Letter case does not matter. */
bool rules_pattern_matches(const char *pattern, const char *name);

#endif
