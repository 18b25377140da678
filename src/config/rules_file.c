#include "config/rules_file.h"

#include "config/rules_names.h"

TableEntry *rules_file_find_table(const RulesFile *file, const char *schema, const char *name)
{
    uint64_t key = rules_hash_name(schema, name);
    TableEntry *entry = NULL;
    HASH_FIND(hh, file->index, &key, sizeof key, entry);
    return entry;
}

static TableEntry *find_or_add_entry(RulesFile *file, const char *schema, const char *name)
{
    TableEntry *entry = rules_file_find_table(file, schema, name);
    if (entry)
        return entry;
    entry = ARENA_NEW(&file->arena, TableEntry, 1);
    entry->key = rules_hash_name(schema, name);
    entry->sibling = entry;
    HASH_ADD(hh, file->index, key, sizeof entry->key, entry);
    return entry;
}

TableEntry *rules_file_add_table(RulesFile *file, const char *schema, const char *name)
{
    TableEntry *entry = find_or_add_entry(file, schema, name);
    if (entry->number)
        return entry;
    TableRule rule = {.schema = schema, .name = name};
    BUFFER_PUSH(&file->tables, rule);
    if (file->tables.failed)
        return NULL;
    entry->number = BUFFER_COUNT(&file->tables, TableRule);
    if (schema) {
        TableEntry *bare = find_or_add_entry(file, NULL, name);
        entry->sibling = bare->sibling;
        bare->sibling = entry;
    }
    return entry;
}
