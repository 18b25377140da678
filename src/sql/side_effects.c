#include "sql/side_effects.h"

#include "sql/tree.h"

#include <strings.h>

static SideEffects lock_of_name(Arena *arena, const char *schema, const char *name)
{
    return (SideEffects){
        .locks_table = true,
        .locked_table = {schema ? arena_string(arena, schema) : NULL, name ? arena_string(arena, name) : NULL}};
}

static Node *first_of(const Node *statement, const char *field)
{
    return json_array_get(node_get(statement, field), 0);
}

/* A new table is nobody's yet, but its parent and the tables that it refers to are in use. */
static const Node *related_table(const Node *create)
{
    FOR_EACH_NODE (element, node_get(create, "tableElts")) {
        if (node_has(node_inside(element), "pktable"))
            return node_get(node_inside(element), "pktable");
        FOR_EACH_NODE (constraint, node_get(node_inside(element), "constraints"))
            if (node_has(node_inside(constraint), "pktable"))
                return node_get(node_inside(constraint), "pktable");
    }
    return node_inside(first_of(create, "inhRelations"));
}

static SideEffects lock_of_drop(Arena *arena, const Node *drop)
{
    const Node *names = node_items(first_of(drop, "objects"));
    Text kind = text_of(node_has(drop, "removeType") ? node_string(drop, "removeType") : "");
    /* DROP TRIGGER audit ON shop.orders has the names shop, orders, audit. */
    size_t last = neutral_word_is_among(kind, "OBJECT_TRIGGER OBJECT_RULE OBJECT_POLICY ");
    return lock_of_name(arena, node_name_part(names, last + 1), node_name_part(names, last));
}

static const Node *locked_relation(Text kind, const Node *command)
{
    if (neutral_word_is_among(kind, "AlterTableStmt IndexStmt RenameStmt CreateTrigStmt RuleStmt AlterObjectSchemaStmt "
                                    "RefreshMatViewStmt "))
        return node_get(command, "relation");
    if (neutral_word_is_among(kind, "CreatePolicyStmt AlterPolicyStmt "))
        return node_get(command, "table");
    if (text_is(kind, "ViewStmt") && node_has(command, "replace"))
        return node_get(command, "view");
    if (text_is(kind, "TruncateStmt"))
        return node_inside(first_of(command, "relations"));
    return text_is(kind, "CreateStmt") ? related_table(command) : NULL;
}

static SideEffects read_table_lock(Node *statement, const Facts *facts, Arena *arena)
{
    Text kind = text_of(node_kind(statement));
    const Node *command = node_inside(statement);
    if (facts->is_concurrent || node_has(command, "concurrent"))
        return (SideEffects){0};
    if (text_is(kind, "DropStmt"))
        return lock_of_drop(arena, command);
    const Node *relation = locked_relation(kind, command);
    return relation ? lock_of_name(arena, node_string(relation, "schemaname"), node_string(relation, "relname"))
                    : (SideEffects){0};
}

static bool starts_with(Text word, const char *start)
{
    return word.length >= strlen(start) && strncasecmp(word.data, start, strlen(start)) == 0;
}

/* Of the functions that start with pg_, only those known to leave nothing behind are trusted. */
static bool outlasts_rollback(Text function)
{
    if (function.length > 2 && function.data[0] == '"')
        function = text_slice(function, 1, function.length - 1);
    if (!starts_with(function, "pg_"))
        return neutral_word_is_among(function, "setval setseed lo_export ");
    return !starts_with(function, "pg_get_") &&
           !neutral_word_is_among(function,
                                  "pg_advisory_xact_lock pg_advisory_xact_lock_shared pg_backend_pid pg_notify "
                                  "pg_sleep pg_table_is_visible pg_try_advisory_xact_lock "
                                  "pg_try_advisory_xact_lock_shared pg_typeof ");
}

SideEffects side_effects_read(Node *statement, Text text, const Facts *facts, Arena *arena)
{
    SideEffects effects = read_table_lock(statement, facts, arena);
    Text previous = {0};
    for (size_t at = 0; at < text.length;) {
        Text word = neutral_next_word(text, &at);
        if (!word.length)
            break;
        effects.outlasts_rollback |= previous.length && text_is(word, "(") && outlasts_rollback(previous);
        previous = word;
    }
    return effects;
}
