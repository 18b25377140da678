#include "sql/block.h"

#include "sql/dynamic.h"
#include "sql/tree.h"

#include <pg_query.h>

/* A longer block is not parsed, since the parser of PL/pgSQL is outside the budget for memory. */
enum { LONGEST_BLOCK = 64 << 10 };

static const char *query_of(const Node *field)
{
    return node_string(node_get(field, "PLpgSQL_expr"), "query");
}

/* Only a whole statement can write: the parser takes no WITH that does inside an expression. */
static bool append_statements(Buffer *out, Node *node, Dialect dialect)
{
    const Node *expression = node_get(node, "PLpgSQL_expr");
    if (node_has(expression, "query") && !node_number(expression, "parseMode"))
        buffer_printf(out, "%s\n;", node_string(expression, "query"));
    bool is_whole = true;
    FOR_EACH_NODE (item, node)
        is_whole &= append_statements(out, item, dialect);
    for (void *field = json_object_iter(node); field; field = json_object_iter_next(node, field)) {
        const char *key = json_object_iter_key(field);
        Node *child = json_object_iter_value(field);
        if (strcmp(key, "dynquery") == 0)
            is_whole &= dynamic_append(out, query_of(child), dialect);
        else if (strcmp(key, "PLpgSQL_stmt_dynexecute") == 0 || strcmp(key, "PLpgSQL_stmt_dynfors") == 0)
            is_whole &= dynamic_append(out, query_of(node_get(child, "query")), dialect);
        is_whole &= append_statements(out, child, dialect);
    }
    return is_whole;
}

static bool append_parsed(Buffer *out, const Statement *block)
{
    char *text = alloc_substring(block->text.data, block->text.length);
    PgQueryPlpgsqlParseResult result = pg_query_parse_plpgsql(text);
    Node *tree = result.error ? NULL : json_loads(result.plpgsql_funcs, 0, NULL);
    bool is_whole = node_has(node_get(json_array_get(tree, 0), "PLpgSQL_function"), "action") &&
                    append_statements(out, tree, block->dialect);
    json_decref(tree);
    pg_query_free_plpgsql_parse_result(result);
    free(text);
    return is_whole;
}

bool block_append_statements(Buffer *out, const Statement *block)
{
    /* The library asserts that a block has a body, and reads strings in the standard way only. */
    bool is_parsable =
        block->text.length <= LONGEST_BLOCK && block->constant_count && !block->dialect.has_backslash_escapes;
    if (is_parsable && append_parsed(out, block))
        return true;
    /* Cut at its semicolons, the body still shows its writes to guess.h. */
    Buffer decoded = {0};
    FOR_EACH (constant, block->constants, block->constant_count) {
        Text body;
        if (!out->length && statement_constant_value(block, constant, &decoded, &body))
            buffer_printf(out, "%.*s\n;", (int)body.length, body.data);
    }
    buffer_free(&decoded);
    return false;
}
