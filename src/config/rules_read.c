#include "config/rules_read.h"

#include "base/boolean.h"
#include "config/rules_allow.h"
#include "config/rules_clients.h"
#include "config/rules_duration.h"
#include "config/rules_keys.h"
#include "config/rules_names.h"

#include <assert.h>
#include <stdlib.h>

typedef struct {
    RulesFile *file;
    RulesDocument *document;
} RulesReading;

/* One `key: value` of the file. */
typedef struct {
    const RulesKey *key;
    const YamlNode *value;
    int line;
} KeyValue;

#define FAULT(reading, line, ...) rules_document_fault((reading)->document, (line), __VA_ARGS__)
#define QUOTE(reading, text) rules_document_quote((reading)->document, (text))

static void read_setting(RulesReading *reading, const KeyValue *setting, void *field);

static const char *describe(RulesReading *reading, const YamlNode *node)
{
    static const char *const kinds[] = {[YAML_NOTHING] = "nothing", [YAML_LIST] = "a list", [YAML_MAP] = "keys"};
    return node->kind == YAML_TEXT ? QUOTE(reading, node->text) : kinds[node->kind];
}

static void report_kind(RulesReading *reading, const KeyValue *setting, const char *wanted)
{
    FAULT(reading, setting->line, "%s takes %s, but has %s", setting->key->name, wanted,
          describe(reading, setting->value));
}

static const RulesKey *find_key(const RulesKey *keys, const char *name)
{
    for (; keys->name; keys++)
        if (strcasecmp(keys->name, name) == 0)
            return keys;
    return NULL;
}

/* The section under `keys` that has a key of this name. */
static const RulesKey *find_home(const RulesKey *keys, const char *name)
{
    for (; keys->name; keys++) {
        if (!keys->keys)
            continue;
        const RulesKey *home = find_key(keys->keys, name) ? keys : find_home(keys->keys, name);
        if (home)
            return home;
    }
    return NULL;
}

static void report_unknown_key(RulesReading *reading, const RulesKey *section, const YamlNode *key)
{
    NearestName search = {.written = key->text};
    Buffer advice = {0};
    for (const RulesKey *valid = section->keys; valid->name; valid++)
        rules_offer_name(&search, valid->name);
    const RulesKey *home = find_home(RULES_KEYS, key->text);
    if (find_key(RULES_KEYS, key->text))
        buffer_append_string(&advice, "it belongs at the top level, not indented");
    else if (home)
        buffer_printf(&advice, "it belongs under %s%s", home->kind == VALUE_TABLES ? "a table in " : "", home->name);
    else if (strchr(key->text, ':'))
        buffer_append_string(&advice, "put a space after the colon");
    else
        buffer_printf(&advice, rules_is_near(&search) ? "did you mean '%s'?" : "the nearest is '%s'", search.nearest);
    for (const RulesKey *valid = section->keys; valid->name; valid++)
        buffer_printf(&advice, "%s%s", valid == section->keys ? " (valid here: " : ", ", valid->name);
    FAULT(reading, key->line, "unknown key %s in %s; %s)", describe(reading, key), section->name,
          buffer_string(&advice));
    buffer_free(&advice);
}

static KeyValue find_setting(const RulesKey *key, const YamlNode *map)
{
    if (map->kind != YAML_MAP)
        return (KeyValue){0};
    for (size_t at = 0; at < map->count; at += 2)
        if (strcasecmp(map->items[at]->text, key->name) == 0)
            return (KeyValue){.key = key, .value = map->items[at + 1], .line = map->items[at]->line};
    return (KeyValue){0};
}

static void check_keys(RulesReading *reading, const RulesKey *section, const YamlNode *map)
{
    int first_lines[RULES_MOST_KEYS] = {0};
    for (size_t at = 0; at < map->count; at += 2) {
        const YamlNode *written = map->items[at];
        const RulesKey *key = find_key(section->keys, written->text);
        assert(!key || key - section->keys < RULES_MOST_KEYS);
        if (!key)
            report_unknown_key(reading, section, written);
        else if (!first_lines[key - section->keys])
            first_lines[key - section->keys] = written->line;
        else if (at < map->own_count)
            FAULT(reading, written->line, "duplicate key '%s': it is already set on line %d", key->name,
                  first_lines[key - section->keys]);
    }
}

static void read_section(RulesReading *reading, const KeyValue *section, void *target)
{
    if (section->value->kind == YAML_NOTHING)
        return;
    if (section->value->kind != YAML_MAP) {
        FAULT(reading, section->line, "%s takes keys, written as in '%s: ...', but has %s", section->key->name,
              section->key->keys->name, describe(reading, section->value));
        return;
    }
    check_keys(reading, section->key, section->value);
    for (const RulesKey *key = section->key->keys; key->name; key++) {
        KeyValue setting = find_setting(key, section->value);
        if (setting.key)
            read_setting(reading, &setting, (char *)target + key->offset);
    }
}

static void read_choice(RulesReading *reading, const KeyValue *setting, unsigned *choice)
{
    Buffer words = {0};
    for (unsigned i = 0; i < COUNT_OF(setting->key->words); i++) {
        const char *word = setting->key->words[i];
        if (word && strcasecmp(word, setting->value->text) == 0) {
            *choice = i;
            buffer_free(&words);
            return;
        }
        if (word)
            buffer_printf(&words, "%s%s", words.length ? " or " : "", word);
    }
    report_kind(reading, setting, buffer_string(&words));
    buffer_free(&words);
}

static void read_switch(RulesReading *reading, const KeyValue *setting, bool *is_on)
{
    if (!boolean_parse(text_of(setting->value->text), is_on))
        report_kind(reading, setting, "true or false");
}

static void read_duration(RulesReading *reading, const KeyValue *setting, uint32_t *milliseconds)
{
    const char *cause = rules_read_duration(setting->value->text, milliseconds);
    if (setting->value->kind != YAML_TEXT)
        report_kind(reading, setting, "a duration such as 2s, or off");
    else if (cause)
        FAULT(reading, setting->line, "%s: %s %s", setting->key->name, describe(reading, setting->value), cause);
}

static void read_timeouts(RulesReading *reading, const KeyValue *section, Timeouts *timeouts)
{
    read_section(reading, section, timeouts);
    if (timeouts->lock_max == 0 || timeouts->lock <= timeouts->lock_max)
        return;
    KeyValue lock = find_setting(find_key(section->key->keys, "lock"), section->value);
    if (lock.key)
        FAULT(reading, lock.line, "lock (%ums) is above lock_max (%ums); lower the one or raise the other",
              timeouts->lock, timeouts->lock_max);
    timeouts->lock = timeouts->lock_max;
}

/* A single value stands for a list of one. */
static size_t list_items(const KeyValue *setting, const YamlNode *const **items)
{
    bool is_list = setting->value->kind == YAML_LIST;
    *items = is_list ? setting->value->items : &setting->value;
    return is_list ? setting->value->count : setting->value->kind != YAML_NOTHING;
}

/* `schema` is NULL for a column. */
static bool read_name(RulesReading *reading, const YamlNode *node, const char **schema, const char **name)
{
    const char *what = schema ? "table" : "column";
    if (node->kind != YAML_TEXT) {
        FAULT(reading, node->line, "expected the name of a %s, but found %s", what, describe(reading, node));
        return false;
    }
    const char *cause = rules_read_name(&reading->file->arena, node->text, schema, name);
    if (cause)
        FAULT(reading, node->line, "the %s name %s %s", what, describe(reading, node), cause);
    return !cause;
}

static void read_column(RulesReading *reading, const KeyValue *setting, const char **column)
{
    const YamlNode *const *items = NULL;
    if (list_items(setting, &items) == 1)
        (void)read_name(reading, items[0], NULL, column);
    else
        report_kind(reading, setting, "one column");
}

static void read_columns(RulesReading *reading, const KeyValue *setting, ColumnNames *columns)
{
    enum { MOST_COLUMNS = 1600 };
    const YamlNode *const *items = NULL;
    size_t count = list_items(setting, &items);
    if (setting->value->kind == YAML_NOTHING || count > MOST_COLUMNS) {
        report_kind(reading, setting, "from 1 to 1600 columns, as in [balance]");
        return;
    }
    uint64_t hashes[MOST_COLUMNS];
    columns->names = ARENA_NEW(&reading->file->arena, const char *, count);
    FOR_EACH (item, items, count) {
        const char *column = NULL;
        if (!read_name(reading, *item, NULL, &column))
            continue;
        uint64_t hash = rules_hash_name(NULL, column);
        if (memmem(hashes, columns->count * sizeof hash, &hash, sizeof hash))
            FAULT(reading, (*item)->line, "duplicate column %s in %s", describe(reading, *item), setting->key->name);
        hashes[columns->count] = hash;
        columns->names[columns->count++] = column;
    }
}

static void read_guard(RulesReading *reading, const KeyValue *setting, TableRule *rule)
{
    ColumnNames columns = {0};
    read_columns(reading, setting, &columns);
    rule->guard = columns.names;
    rule->guard_count = columns.count;
}

static void read_number(RulesReading *reading, const KeyValue *setting, uint32_t *number)
{
    enum { MOST_DIGITS = 6 };
    const char *text = setting->value->text;
    size_t digits = strspn(text, "0123456789");
    *number = digits <= MOST_DIGITS && !text[digits] ? (uint32_t)strtoul(text, NULL, 10) : 0;
    if (!*number)
        report_kind(reading, setting, "a whole number from 1 to 999999");
}

static void read_prose(RulesReading *reading, const KeyValue *setting, const char **prose)
{
    if (setting->value->kind == YAML_TEXT)
        *prose = arena_string(&reading->file->arena, setting->value->text);
    else
        report_kind(reading, setting, "some words");
}

static void read_tags(RulesReading *reading, const KeyValue *setting, const char **tags)
{
    enum { MOST_TAGS = 16, LONGEST_TAG = 63 };
    static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    const YamlNode *const *items = NULL;
    size_t count = list_items(setting, &items);
    if (count > MOST_TAGS) {
        report_kind(reading, setting, "at most 16 tags");
        return;
    }
    FOR_EACH (item, items, count) {
        const char *tag = (*item)->text;
        size_t length = strspn(tag, LETTERS);
        if (!length || length > LONGEST_TAG || tag[length])
            FAULT(reading, (*item)->line, "%s takes the keys of tags, as in [user_id, tenant], but has %s",
                  setting->key->name, describe(reading, *item));
        else
            *tags = arena_printf(&reading->file->arena, "%s%s%s", *tags ? *tags : "", *tags ? "," : "", tag);
    }
}

static void read_allow(RulesReading *reading, const KeyValue *setting)
{
    const YamlNode *const *items = NULL;
    size_t count = list_items(setting, &items);
    RulesKey key = {.name = "an entry of allow", .keys = setting->key->keys};
    Allowance *allowances = ARENA_NEW(&reading->file->arena, Allowance, count);
    for (size_t i = 0; i < count; i++) {
        read_section(reading, &(KeyValue){.key = &key, .value = items[i], .line = items[i]->line}, &allowances[i]);
        if (items[i]->kind != YAML_TEXT && !find_setting(find_key(key.keys, "fingerprint"), items[i]).key)
            FAULT(reading, items[i]->line, "an entry of allow must have the fingerprint that the error's hint gives");
    }
    rules_sort_allowances(allowances, count);
    reading->file->rules.allowances = allowances;
    reading->file->rules.allowance_count = count;
}

/* A column that is called table goes in brackets. */
static void read_serialize_by(RulesReading *reading, const KeyValue *setting, SerializeBy *by)
{
    enum { MOST_COLUMNS = 3 };
    const YamlNode *const *items = NULL;
    size_t count = list_items(setting, &items);
    by->is_whole_table =
        setting->value->kind == YAML_TEXT && text_is_ignoring_case(text_of(setting->value->text), "table");
    if (by->is_whole_table)
        return;
    if (!count || count > MOST_COLUMNS) {
        report_kind(reading, setting, "the word table, or from 1 to 3 columns, as in [account_id]");
        return;
    }
    by->columns = ARENA_NEW(&reading->file->arena, const char *, count);
    FOR_EACH (item, items, count)
        by->count += read_name(reading, *item, NULL, &by->columns[by->count]);
}

static TableRule *read_table_name(RulesReading *reading, const YamlNode *node, TableEntry **entry)
{
    const char *schema = NULL;
    const char *name = NULL;
    *entry = read_name(reading, node, &schema, &name) ? rules_file_add_table(reading->file, schema, name) : NULL;
    return *entry ? BUFFER_ITEMS(&reading->file->tables, TableRule) + (*entry)->number - 1 : NULL;
}

static void read_tables(RulesReading *reading, const KeyValue *setting)
{
    const YamlNode *map = setting->value;
    if (map->kind != YAML_MAP) {
        if (map->kind == YAML_TEXT || map->count)
            report_kind(reading, setting, "a key for each table, with no dash, as in 'accounts: {guard: [balance]}'");
        return;
    }
    for (size_t at = 0; at < map->count; at += 2) {
        const YamlNode *name = map->items[at];
        TableEntry *entry = NULL;
        TableRule *rule = read_table_name(reading, name, &entry);
        if (rule && rule->line && at < map->own_count)
            FAULT(reading, name->line, "duplicate table %s: it already has rules on line %d", describe(reading, name),
                  rule->line);
        TableRule discarded = {0};
        if (!rule || rule->line)
            rule = &discarded;
        rule->line = name->line;
        Buffer title = {0};
        buffer_printf(&title, "the table %s", describe(reading, name));
        RulesKey key = {.name = buffer_string(&title), .keys = setting->key->keys};
        read_section(reading, &(KeyValue){.key = &key, .value = map->items[at + 1], .line = name->line}, rule);
        buffer_free(&title);
        reading->file->rules.has_table_modes |= rule->mode != TABLE_MODE_UNSTATED;
        reading->file->rules.has_append_only |= rule->append_only;
    }
}

static void read_order(RulesReading *reading, const KeyValue *setting)
{
    const YamlNode *const *items = NULL;
    size_t count = list_items(setting, &items);
    for (size_t i = 0; i < count; i++) {
        TableEntry *entry = NULL;
        TableRule *rule = read_table_name(reading, items[i], &entry);
        if (!rule)
            continue;
        if (rule->rank) {
            FAULT(reading, items[i]->line, "duplicate table %s in lock_order: it already has a place on line %d",
                  describe(reading, items[i]), entry->order_line);
            continue;
        }
        rule->rank = (uint32_t)i + 1;
        entry->order_line = items[i]->line;
        if (!rule->line)
            rule->line = items[i]->line;
    }
}

/* An empty list is a fault, since it could be taken for anyone as well as for no one. */
static size_t match_items(RulesReading *reading, const KeyValue *setting, const YamlNode *const **items)
{
    size_t count = list_items(setting, items);
    if (count == 0)
        FAULT(reading, setting->line, "%s is empty; give a value or a list, or leave the key out", setting->key->name);
    return count;
}

static void read_patterns(RulesReading *reading, const KeyValue *setting, Patterns *patterns)
{
    const YamlNode *const *items = NULL;
    size_t count = match_items(reading, setting, &items);
    patterns->patterns = ARENA_NEW(&reading->file->arena, const char *, count);
    FOR_EACH (item, items, count) {
        bool is_application = strcmp(setting->key->name, "application") == 0;
        if ((*item)->kind != YAML_TEXT || (!is_application && strchr((*item)->text, ',')))
            FAULT(reading, (*item)->line, "%s takes a name, or a list as in [one, two], but has %s", setting->key->name,
                  describe(reading, *item));
        patterns->patterns[patterns->count++] = rules_read_pattern(&reading->file->arena, (*item)->text);
    }
}

static void read_networks(RulesReading *reading, const KeyValue *setting, Networks *networks)
{
    const YamlNode *const *items = NULL;
    size_t count = match_items(reading, setting, &items);
    networks->networks = ARENA_NEW(&reading->file->arena, Network, count);
    FOR_EACH (item, items, count)
        if (!rules_read_network((*item)->text, &networks->networks[networks->count++]))
            FAULT(reading, (*item)->line,
                  "address takes an IP address, a range such as 10.0.0.0/8, or local for a Unix socket, but has %s",
                  describe(reading, *item));
}

static void read_client(RulesReading *reading, const KeyValue *entry, ClientRule *client)
{
    const RulesKey *keys = entry->key->keys;
    RulesReading own = *reading;
    if (find_setting(find_key(keys, "tables"), entry->value).key ||
        find_setting(find_key(keys, "strategy"), entry->value).key) {
        own.file = ARENA_NEW(&reading->file->arena, RulesFile, 1);
        own.file->rules = reading->file->rules;
        own.file->rules.top_level = &reading->file->rules;
        LL_PREPEND(reading->file->next, own.file);
        client->rules = &own.file->rules;
    }
    read_section(&own, entry, client);
    if (client->strategy)
        own.file->rules.strategy = client->strategy;
    reading->file->tables.failed |= own.file->tables.failed;
    client->policy.is_exempt =
        client->policy.mode == MODE_OBSERVE && find_setting(find_key(keys, "mode"), entry->value).key;
}

static void read_clients(RulesReading *reading, const KeyValue *setting)
{
    const YamlNode *const *items = NULL;
    size_t count = list_items(setting, &items);
    RulesKey key = {.name = "an entry of clients", .keys = setting->key->keys};
    FOR_EACH (item, items, count) {
        ClientRule client = {.policy = reading->file->rules.defaults, .line = (*item)->line};
        read_client(reading, &(KeyValue){.key = &key, .value = *item, .line = (*item)->line}, &client);
        KeyValue match = find_setting(find_key(key.keys, "match"), *item);
        if (!match.key || (match.value->kind != YAML_TEXT && match.value->count == 0))
            FAULT(reading, (*item)->line, "an entry of clients must say whom it is for, as in 'match: {user: NAME}'");
        BUFFER_PUSH(&reading->file->clients, client);
    }
}

static void read_setting(RulesReading *reading, const KeyValue *setting, void *field)
{
    switch (setting->key->kind) {
    case VALUE_CHOICE:
        read_choice(reading, setting, field);
        break;
    case VALUE_SWITCH:
        read_switch(reading, setting, field);
        break;
    case VALUE_DURATION:
        read_duration(reading, setting, field);
        break;
    case VALUE_COLUMN:
        read_column(reading, setting, (const char **)field);
        break;
    case VALUE_GUARD:
        read_guard(reading, setting, (TableRule *)(void *)((char *)field - offsetof(TableRule, guard)));
        break;
    case VALUE_COLUMNS:
        read_columns(reading, setting, field);
        break;
    case VALUE_NUMBER:
        read_number(reading, setting, field);
        break;
    case VALUE_PROSE:
        read_prose(reading, setting, (const char **)field);
        break;
    case VALUE_TAGS:
        read_tags(reading, setting, (const char **)field);
        break;
    case VALUE_FINGERPRINT:
        if (!rules_read_fingerprint(setting->value->text, field))
            report_kind(reading, setting, "the 16 hex digits that the error's hint gives");
        break;
    case VALUE_ALLOW:
        read_allow(reading, setting);
        break;
    case VALUE_SERIALIZE_BY:
        read_serialize_by(reading, setting, field);
        break;
    case VALUE_PATTERNS:
        read_patterns(reading, setting, field);
        break;
    case VALUE_NETWORKS:
        read_networks(reading, setting, field);
        break;
    case VALUE_TIMEOUTS:
        read_timeouts(reading, setting, field);
        break;
    case VALUE_SECTION:
        read_section(reading, setting, field);
        break;
    case VALUE_TABLES:
        read_tables(reading, setting);
        break;
    case VALUE_ORDER:
        read_order(reading, setting);
        break;
    case VALUE_CLIENTS:
        read_clients(reading, setting);
        break;
    }
}

void rules_file_read(RulesFile *file, RulesDocument *document, const YamlNode *root)
{
    static const RulesKey key = {.name = "the rules file", .keys = RULES_KEYS};
    RulesReading reading = {.file = file, .document = document};
    read_section(&reading, &(KeyValue){.key = &key, .value = root, .line = root->line}, &file->rules);
    if (file->tables.failed || file->clients.failed)
        FAULT(&reading, root->line, "out of memory");
}
