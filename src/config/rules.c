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
              .defaults = {.read_window = 10000,
                           .timeouts = {.lock = 30000, .idle_in_transaction = 60000, .turn = 1000, .migration = 600000},
                           .replay = true},
              .strategy = STRATEGY_AUTO},
};

const Rules *rules_default(void)
{
    return &DEFAULTS.rules;
}

const Rules *rules_retain(const Rules *rules)
{
    if (rules && rules != rules_default())
        atomic_fetch_add(&((RulesFile *)rules_of_file(rules))->references, 1);
    return rules;
}

static void free_parts(RulesFile *file)
{
    HASH_CLEAR(hh, file->index);
    buffer_free(&file->tables);
    buffer_free(&file->clients);
    arena_free(&file->arena);
}

void rules_release(const Rules *rules)
{
    if (!rules || rules == rules_default())
        return;
    RulesFile *file = (RulesFile *)rules_of_file(rules);
    size_t references = atomic_fetch_sub(&file->references, 1);
    assert(references > 0);
    if (references > 1)
        return;
    for (RulesFile *part = file->next; part; part = part->next)
        free_parts(part);
    free_parts(file);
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
    file->rules.text = (Text){arena_text(&file->arena, yaml), yaml.length};
    file->rules.digest = digest_of(&file->arena, yaml);
    for (RulesFile *part = file; part; part = part->next) {
        part->rules.id = atomic_fetch_add(&next_id, 1);
        part->rules.tables = BUFFER_ITEMS(&part->tables, TableRule);
        part->rules.table_count = BUFFER_COUNT(&part->tables, TableRule);
    }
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

static const TableRule *next_own_rule(const Rules *rules, const char *schema, const char *name, const TableRule *after)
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

const TableRule *rules_next_for_table(const Rules *rules, const char *schema, const char *name, const TableRule *after)
{
    bool is_past_own = after && !rules_has_own_table(rules, after);
    const TableRule *rule = is_past_own ? NULL : next_own_rule(rules, schema, name, after);
    if (rule || !rules->top_level)
        return rule;
    return next_own_rule(rules->top_level, schema, name, is_past_own ? after : NULL);
}

const TableRule *rules_table_at(const Rules *rules, size_t place)
{
    if (place < rules->table_count)
        return &rules->tables[place];
    return rules->top_level ? rules_table_at(rules->top_level, place - rules->table_count) : NULL;
}

static const ClientRule *find_client(const Rules *rules, const ClientIdentity *client)
{
    const Buffer *entries = &((const RulesFile *)rules_of_file(rules))->clients;
    return rules_match_client(BUFFER_ITEMS(entries, ClientRule), BUFFER_COUNT(entries, ClientRule), client);
}

const ClientPolicy *rules_for_client(const Rules *rules, const ClientIdentity *client)
{
    const ClientRule *entry = find_client(rules, client);
    return entry ? &entry->policy : &rules->defaults;
}

const Rules *rules_as_seen_by(const Rules *rules, const ClientIdentity *client)
{
    const ClientRule *entry = find_client(rules, client);
    return entry && entry->rules ? entry->rules : rules;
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
