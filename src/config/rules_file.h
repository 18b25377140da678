/* The inside of Rules, with the index of its tables. For the rules module, `check` and their tests. */
#ifndef LOCKGATE_CONFIG_RULES_FILE_H
#define LOCKGATE_CONFIG_RULES_FILE_H

#include "base/arena.h"
#include "base/hash.h"
#include "config/rules.h"

#include <stdatomic.h>

/* One for each rule, and one for each bare name that only rules with a schema have. */
typedef struct TableEntry {
    uint64_t key;               /* rules_hash_name() */
    size_t number;              /* its rule's place in `tables`, from 1; 0 if it has none */
    struct TableEntry *sibling; /* from a bare name through those with a schema, and back to it */
    int order_line;
    UT_hash_handle hh;
} TableEntry;

typedef struct RulesFile {
    Rules rules; /* first, so that each converts to the other */
    atomic_size_t references;
    Arena arena;
    Buffer tables;  /* TableRule */
    Buffer clients; /* ClientRule */
    TableEntry *index;
    struct RulesFile *next; /* from the file's own through those of its clients, which are in its arena */
} RulesFile;

/* As against one of the top level's. */
static inline bool rules_has_own_table(const Rules *rules, const TableRule *rule)
{
    return (uintptr_t)rule - (uintptr_t)rules->tables < rules->table_count * sizeof *rule;
}

/* NULL if there is none. */
TableEntry *rules_file_find_table(const RulesFile *file, const char *schema, const char *name);
/* Finds the entry for a name, or adds it with a rule that says nothing. The strings must live in the file's arena.
 * NULL if memory ran out. */
TableEntry *rules_file_add_table(RulesFile *file, const char *schema, const char *name);

#endif
