/* The parse tree of a neutral text, as libpg_query's JSON. A field that may hold any kind of node wraps it in an object
 * with the kind as its only key; zeroes, false and empty lists are left out. Every reader here takes NULL. */
#ifndef LOCKGATE_SQL_TREE_H
#define LOCKGATE_SQL_TREE_H

#include "base/arena.h"
#include "sql/neutral.h"

#include <jansson.h>

typedef json_t Node;

typedef struct {
    Node *root;
    Node *statement; /* NULL if it could not be parsed */
    Neutral neutral; /* what was parsed: the tree's locations point into this */
    Buffer text, places;
    Arena nodes; /* they go with the tree, and must not be changed or released one by one */
} Tree;

/* False if memory ran out. Free the tree either way. */
MUST_CHECK bool tree_parse(Tree *tree, const Neutral *neutral);
void tree_free(Tree *tree);

// NOLINTNEXTLINE(bugprone-macro-parentheses): `item` is a name being declared
#define FOR_EACH_NODE(item, list) \
    for (Node *item##_list = (list), *item = NULL; item##_list; item##_list = NULL) \
        for (size_t item##_index = 0; (item = json_array_get(item##_list, item##_index)); item##_index++)

static inline Node *node_get(const Node *node, const char *field)
{
    return json_object_get(node, field);
}

static inline bool node_has(const Node *node, const char *field)
{
    return node_get(node, field) != NULL;
}

static inline const char *node_string(const Node *node, const char *field)
{
    return json_string_value(node_get(node, field));
}

static inline bool node_is(const Node *node, const char *field, const char *value)
{
    const char *string = node_string(node, field);
    return string && strcmp(string, value) == 0;
}

static inline long node_number(const Node *node, const char *field)
{
    return (long)json_integer_value(node_get(node, field));
}

/* Of a wrapped node: its kind ("" if none), and the node itself. */
static inline const char *node_kind(Node *wrapped)
{
    const char *kind = json_object_iter_key(json_object_iter(wrapped));
    return kind ? kind : "";
}

static inline Node *node_inside(Node *wrapped)
{
    return json_object_iter_value(json_object_iter(wrapped));
}

static inline Node *node_items(const Node *wrapped_list)
{
    return node_get(node_get(wrapped_list, "List"), "items");
}

/* The text of a wrapped String. */
static inline const char *node_word(const Node *wrapped)
{
    return node_string(node_get(wrapped, "String"), "sval");
}

/* A part of a dotted name, counted from its end. */
static inline const char *node_name_part(const Node *names, size_t from_end)
{
    size_t count = json_array_size(names);
    return from_end < count ? node_word(json_array_get(names, count - 1 - from_end)) : NULL;
}

#endif
