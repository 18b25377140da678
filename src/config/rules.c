#include "config/rules.h"

#include "base/hex.h"
#include "config/rules_clients.h"
#include "config/rules_names.h"
#include "config/rules_read.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <openssl/sha.h>
#include <stdlib.h>

enum { LARGEST_FILE = 16 << 20 };

static const RulesFile DEFAULTS = {
    .rules = {.id = 1,
              .defaults = {.read_window = 10000, .timeouts = {.lock = 30000, .idle_in_transaction = 60000}},
              .strategy = STRATEGY_AUTO},
};

const Rules *rules_default(void)
{
    return &DEFAULTS.rules;
}

const Rules *rules_retain(const Rules *rules)
{
    if (rules && rules != rules_default())
        atomic_fetch_add(&((RulesFile *)rules)->references, 1);
    return rules;
}

void rules_release(const Rules *rules)
{
    RulesFile *file = (RulesFile *)rules;
    if (!rules || rules == rules_default())
        return;
    size_t references = atomic_fetch_sub(&file->references, 1);
    assert(references > 0);
    if (references > 1)
        return;
    HASH_CLEAR(hh, file->index);
    buffer_free(&file->tables);
    buffer_free(&file->clients);
    arena_free(&file->arena);
    free(file);
}

static const char *digest_of(Arena *arena, Text yaml)
{
    unsigned char digest[SHA256_DIGEST_LENGTH] = {0};
    char *hex = ARENA_NEW(arena, char, 2 * sizeof digest + 1);
    SHA256((const unsigned char *)yaml.data, yaml.length, digest);
    hex_write(hex, digest, sizeof digest);
    return hex;
}

const Rules *rules_parse(Text yaml, const char *file_name, Buffer *faults)
{
    static atomic_uint_fast64_t next_id = 2;
    if (yaml.length > LARGEST_FILE) {
        buffer_printf(faults, "%s:1: the file is larger than %d MB\n", file_name, LARGEST_FILE >> 20);
        return NULL;
    }
    RulesFile *file = ALLOC(RulesFile);
    file->rules = DEFAULTS.rules;
    atomic_init(&file->references, 1);
    RulesDocument document = {0};
    const YamlNode *root = rules_document_read(&document, yaml);
    if (root)
        rules_file_read(file, &document, root);
    file->rules.is_blank = root && root->kind == YAML_NOTHING;
    bool is_bad = document.fault_count > 0;
    rules_document_report(&document, file_name, faults);
    rules_document_free(&document);
    if (is_bad) {
        rules_release(&file->rules);
        return NULL;
    }
    file->rules.id = atomic_fetch_add(&next_id, 1);
    file->rules.digest = digest_of(&file->arena, yaml);
    file->rules.tables = BUFFER_ITEMS(&file->tables, TableRule);
    file->rules.table_count = BUFFER_COUNT(&file->tables, TableRule);
    return &file->rules;
}

const Rules *rules_load(const char *path, Buffer *faults)
{
    Buffer contents = {0};
    int error = buffer_append_file(&contents, path, LARGEST_FILE);
    if (error)
        buffer_printf(faults, "%s: cannot read the rules file: %s\n", path, strerror(error));
    const Rules *rules = error ? NULL : rules_parse(buffer_text(&contents), path, faults);
    buffer_free(&contents);
    return rules;
}

const TableRule *rules_next_for_table(const Rules *rules, const char *schema, const char *name, const TableRule *after)
{
    const RulesFile *file = (const RulesFile *)rules;
    if (rules->table_count == 0 || (after && !after->schema))
        return NULL;
    const TableEntry *entry = NULL;
    if (schema) {
        entry = after ? NULL : rules_file_find_table(file, schema, name);
        entry = entry ? entry : rules_file_find_table(file, NULL, name);
    } else {
        entry = rules_file_find_table(file, after ? after->schema : NULL, name);
        entry = entry ? entry->sibling : NULL;
    }
    return entry && entry->number ? &rules->tables[entry->number - 1] : NULL;
}

const ClientPolicy *rules_for_client(const Rules *rules, const ClientIdentity *client)
{
    const Buffer *entries = &((const RulesFile *)rules)->clients;
    const ClientRule *entry =
        rules_match_client(BUFFER_ITEMS(entries, ClientRule), BUFFER_COUNT(entries, ClientRule), client);
    return entry ? &entry->policy : &rules->defaults;
}

bool rules_name_matches(const char *written, const char *actual)
{
    if (!written || !actual)
        return false;
    if (isascii(*written) && isascii(*actual) && tolower(*written) != tolower(*actual))
        return false;
    FoldedName left;
    FoldedName right;
    rules_lower_name(written, &left);
    rules_lower_name(actual, &right);
    return strcmp(left.text, right.text) == 0;
}
