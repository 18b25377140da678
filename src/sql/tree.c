#include "sql/tree.h"

#include "base/utf8.h"

#include <pg_query.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    LARGEST_TREE = 112 << 20,
    MOST_ADDED_ALIASES = 16, /* each costs another parse */
};

const char *sql_grammar_version(void)
{
    return PG_MAJORVERSION;
}

/* The parser counts characters, from 1. */
static size_t offset_of_position(Text text, int position)
{
    size_t at = 0;
    for (; at < text.length; at++)
        if (!utf8_is_continuation(text.data[at]) && --position == 0)
            break;
    return at;
}

/* PostgreSQL 16 lets a subquery in FROM go without an alias; older grammars read it once it has one. */
static bool add_missing_alias(Tree *tree, const PgQueryError *error, int number)
{
    if (!error->message || !strstr(error->message, "in FROM must have an alias") || number == MOST_ADDED_ALIASES)
        return false;
    Text text = buffer_text(&tree->text);
    size_t at = offset_of_position(text, error->cursorpos);
    for (long depth = neutral_nesting_of(neutral_next_word(text, &at)); depth > 0 && at < text.length;)
        depth += neutral_nesting_of(neutral_next_word(text, &at));

    char alias[32];
    size_t length = (size_t)snprintf(alias, sizeof alias, " \"*%d*\" ", number);
    if (!buffer_extend(&tree->text, length))
        return false;
    memmove(tree->text.data + at + length, tree->text.data + at, text.length - at);
    memcpy(tree->text.data + at, alias, length);
    FOR_EACH (place, BUFFER_ITEMS(&tree->places, uint32_t), BUFFER_COUNT(&tree->places, uint32_t))
        *place += *place >= at ? (uint32_t)length : 0;
    return true;
}

/* While this thread loads a tree. Jansson's other users get the heap. */
static _Thread_local Arena *node_arena;

static void *allocate_node(size_t size)
{
    return node_arena ? arena_alloc(node_arena, size) : malloc(size);
}

static void free_node(void *block)
{
    if (!node_arena)
        free(block);
}

/* Before any thread can be using Jansson. */
__attribute__((constructor)) static void hook_allocation(void)
{
    json_set_alloc_funcs(allocate_node, free_node);
}

/* Ends the input early once the tree is too large, which is the one way to stop Jansson safely. */
static size_t feed_json(void *chunk, size_t room, void *data)
{
    Text *rest = data;
    size_t size = node_arena->size > LARGEST_TREE || alloc_is_starved() ? 0 : MIN(room, rest->length);
    memcpy(chunk, rest->data, size);
    *rest = text_from(*rest, size);
    return size;
}

/* Jansson refuses nesting past 2,048 levels, which bounds every later walk of the tree. */
static bool load(Tree *tree, const char *json)
{
    Text rest = text_of(json);
    node_arena = &tree->nodes;
    tree->root = json_load_callback(feed_json, &rest, 0, NULL);
    node_arena = NULL;
    Node *statements = node_get(tree->root, "stmts");
    if (json_array_size(statements) == 1)
        tree->statement = node_get(json_array_get(statements, 0), "stmt");
    return tree->root || !alloc_is_starved();
}

bool tree_parse(Tree *tree, const Neutral *neutral)
{
    *tree = (Tree){.neutral = *neutral};
    if (memchr(neutral->text.data, '\0', neutral->text.length))
        return true;
    buffer_append_text(&tree->text, neutral->text);
    buffer_append(&tree->places, neutral->places, neutral->slot_count * sizeof(uint32_t));
    PgQueryParseResult result = pg_query_parse(buffer_string(&tree->text));
    for (int added = 0; result.error && add_missing_alias(tree, result.error, added); added++) {
        pg_query_free_parse_result(result);
        result = pg_query_parse(buffer_string(&tree->text));
    }
    tree->neutral.text = buffer_text(&tree->text);
    tree->neutral.places = BUFFER_ITEMS(&tree->places, uint32_t);
    bool has_memory = !tree->text.failed && !tree->places.failed;
    if (result.error)
        has_memory &= result.error->message && strcmp(result.error->message, "out of memory") != 0;
    else
        has_memory = has_memory && result.parse_tree && load(tree, result.parse_tree);
    pg_query_free_parse_result(result);
    return has_memory;
}

void tree_free(Tree *tree)
{
    arena_free(&tree->nodes);
    buffer_free(&tree->text);
    buffer_free(&tree->places);
}
