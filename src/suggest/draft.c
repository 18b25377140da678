#include "suggest/draft.h"

#include "base/hash.h"
#include "base/printable.h"
#include "config/rules_names.h"

#include <ctype.h>
#include <stdlib.h>

enum { LARGEST_DRAFT = 16 << 20, INDENT = 2, MOST_ON_A_LINE = 8 };

static const char *take_yaml(RulesDraft *draft, Buffer *yaml)
{
    const char *kept = arena_string(&draft->arena, buffer_string(yaml));
    buffer_free(yaml);
    return kept;
}

static const char *yaml_of_text(RulesDraft *draft, const char *text)
{
    bool is_plain = isalnum((unsigned char)*text) && strcasecmp(text, "null") != 0;
    for (const char *at = text; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("_./-", *at);
    Buffer yaml = {0};
    printable_append(&yaml, text_of(text), is_plain ? PRINT_UTF8 : PRINT_YAML);
    return take_yaml(draft, &yaml);
}

static void set_text(RulesDraft *draft, DraftNode *node, const char *text)
{
    node->kind = YAML_TEXT;
    node->items = NULL;
    node->text = arena_string(&draft->arena, text);
    node->text_yaml = yaml_of_text(draft, text);
}

DraftNode *draft_add(RulesDraft *draft, DraftNode *parent, const char *key, YamlKind kind)
{
    DraftNode *node = ARENA_NEW(&draft->arena, DraftNode, 1);
    *node = (DraftNode){.kind = kind, .key = key ? arena_string(&draft->arena, key) : "", .text = "", .text_yaml = ""};
    node->key_yaml = key ? yaml_of_text(draft, key) : NULL;
    if (parent)
        LL_APPEND(parent->items, node);
    return node;
}

DraftNode *draft_find(const DraftNode *map, const char *key)
{
    DraftNode *node = map ? map->items : NULL;
    while (node && strcasecmp(node->key, key) != 0)
        node = node->next;
    return node;
}

static void copy_node(RulesDraft *draft, DraftNode *node, const YamlNode *source)
{
    node->kind = source->kind;
    if (source->kind == YAML_TEXT)
        set_text(draft, node, source->text);
    node->is_one_line =
        (source->kind == YAML_LIST && source->count <= MOST_ON_A_LINE) || strcasecmp(node->key, "match") == 0;
    for (size_t at = 0; at < source->count; at++) {
        const char *key = source->kind == YAML_MAP ? source->items[at++]->text : NULL;
        if (key && at >= source->own_count && draft_find(node, key))
            continue;
        copy_node(draft, draft_add(draft, node, key, YAML_NOTHING), source->items[at]);
        node->is_one_line &= key || source->items[at]->kind != YAML_MAP;
    }
}

bool draft_open(RulesDraft *draft, const char *path, Buffer *faults)
{
    draft->root = draft_add(draft, NULL, NULL, YAML_MAP);
    Buffer contents = {0};
    int error = path ? buffer_append_file(&contents, path, LARGEST_DRAFT) : 0;
    if (error)
        buffer_printf(faults, "%s: cannot read the rules file: %s\n", path, strerror(error));
    else
        draft->rules = path ? rules_parse(buffer_text(&contents), path, faults) : rules_default();
    RulesDocument document = {0};
    const YamlNode *root = path && draft->rules ? rules_document_read(&document, buffer_text(&contents)) : NULL;
    if (root && root->kind == YAML_MAP)
        copy_node(draft, draft->root, root);
    rules_document_free(&document);
    buffer_free(&contents);
    return draft->rules != NULL;
}

void draft_free(RulesDraft *draft)
{
    rules_release(draft->rules);
    arena_free(&draft->arena);
}

DraftNode *draft_need(RulesDraft *draft, DraftNode *map, const char *key, YamlKind kind)
{
    DraftNode *node = draft_find(map, key);
    if (!node)
        node = draft_add(draft, map, key, YAML_NOTHING);
    if (kind == YAML_LIST && (node->kind == YAML_TEXT || node->kind == YAML_MAP)) {
        DraftNode *first = arena_copy(&draft->arena, node, sizeof *node);
        first->key = "";
        first->key_yaml = NULL;
        first->next = NULL;
        node->items = first;
    }
    node->kind = kind;
    return node;
}

DraftNode *draft_set(RulesDraft *draft, DraftNode *map, const char *key, const char *text)
{
    DraftNode *node = draft_find(map, key);
    node = node ? node : draft_add(draft, map, key, YAML_TEXT);
    set_text(draft, node, text);
    return node;
}

/* In SQL's double quotes, so that draft_name_matches() reads it back whatever it holds. */
static const char *quoted_name(RulesDraft *draft, const char *schema, const char *name)
{
    Buffer text = {0};
    buffer_printf(&text, "%s%s\"", schema ? quoted_name(draft, NULL, schema) : "", schema ? "." : "");
    for (const char *at = name; *at; at++)
        buffer_printf(&text, *at == '"' ? "\"%c" : "%c", *at);
    buffer_append_char(&text, '"');
    return take_yaml(draft, &text);
}

static const char *yaml_of_name(RulesDraft *draft, const char *schema, const char *name)
{
    Buffer yaml = {0};
    rules_append_name(&yaml, schema, name);
    return take_yaml(draft, &yaml);
}

DraftNode *draft_add_name(RulesDraft *draft, DraftNode *list, const char *schema, const char *name)
{
    DraftNode *node = draft_add(draft, list, NULL, YAML_TEXT);
    node->text = quoted_name(draft, schema, name);
    node->text_yaml = yaml_of_name(draft, schema, name);
    return node;
}

bool draft_name_matches(const char *written, const char *schema, const char *name)
{
    Arena scratch = {0};
    const char *its_schema = NULL, *its_name = NULL;
    bool matches = !rules_read_name(&scratch, written, &its_schema, &its_name) && rules_name_matches(its_name, name) &&
                   (!its_schema || rules_name_matches(its_schema, schema));
    arena_free(&scratch);
    return matches;
}

bool draft_has_name(const DraftNode *list, const char *schema, const char *name)
{
    for (const DraftNode *item = list->items; item; item = item->next)
        if (draft_name_matches(item->text, schema, name))
            return true;
    return list->kind == YAML_TEXT && draft_name_matches(list->text, schema, name);
}

DraftNode *draft_table(RulesDraft *draft, const char *schema, const char *name)
{
    DraftNode *tables = draft_need(draft, draft->root, "tables", YAML_MAP), *table = tables->items;
    while (table && !draft_name_matches(table->key, schema, name))
        table = table->next;
    if (!table) {
        table = draft_add(draft, tables, quoted_name(draft, schema, name), YAML_MAP);
        table->key_yaml = yaml_of_name(draft, schema, name);
    }
    table->kind = YAML_MAP;
    return table;
}

static void observe_below(RulesDraft *draft, DraftNode *parent)
{
    for (DraftNode *node = parent->items; node; node = node->next) {
        if (node->kind == YAML_TEXT && strcasecmp(node->key, "mode") == 0)
            set_text(draft, node, "observe");
        observe_below(draft, node);
    }
}

void draft_observe_everything(RulesDraft *draft)
{
    draft_set(draft, draft->root, "mode", "observe");
    observe_below(draft, draft->root);
}

static void write_in_line(const DraftNode *node, Buffer *out)
{
    if (node->kind == YAML_TEXT || node->kind == YAML_NOTHING) {
        buffer_append_string(out, node->text_yaml);
        return;
    }
    buffer_append_char(out, node->kind == YAML_MAP ? '{' : '[');
    for (const DraftNode *item = node->items; item; item = item->next) {
        if (item->key_yaml)
            buffer_printf(out, "%s: ", item->key_yaml);
        write_in_line(item, out);
        buffer_append_string(out, item->next ? ", " : "");
    }
    buffer_append_char(out, node->kind == YAML_MAP ? '}' : ']');
}

static void end_line(const DraftNode *node, Buffer *out)
{
    if (node->remark) {
        buffer_append_string(out, "  # ");
        printable_append(out, text_of(node->remark), PRINT_TERMINAL);
    }
    buffer_append_char(out, '\n');
}

/* With `is_begun`, the first item goes on the line of a list's dash. */
static void write_items(const DraftNode *parent, int depth, bool is_begun, Buffer *out)
{
    for (const DraftNode *node = parent->items; node; node = node->next) {
        bool is_block = node->items && !node->is_one_line;
        buffer_printf(out, "%s%*s%s%s", !depth && is_block && node != parent->items ? "\n" : "",
                      is_begun && node == parent->items ? 1 : depth, "", node->key_yaml ? node->key_yaml : "",
                      node->key_yaml ? ":" : "-");
        if (!is_block && node->kind != YAML_NOTHING) {
            buffer_append_char(out, ' ');
            write_in_line(node, out);
        }
        if (!is_block || node->key_yaml)
            end_line(node, out);
        if (is_block)
            write_items(node, depth + INDENT, !node->key_yaml, out);
    }
}

void draft_write(const RulesDraft *draft, Buffer *out)
{
    write_items(draft->root, 0, false, out);
}
