#include "sql/destruction.h"

static void add(Analysis *analysis, const char *schema, const char *name)
{
    Facts *facts = analysis->facts;
    facts->destroyed[facts->destroyed_count++] =
        (TableName){analysis_keep_name(analysis, schema), analysis_keep_name(analysis, name)};
}

static void add_relation(Analysis *analysis, const Node *range_var)
{
    add(analysis, node_string(range_var, "schemaname"), node_string(range_var, "relname"));
}

static void read_drop(Analysis *analysis, const Node *drop)
{
    bool is_of_schemas = node_is(drop, "removeType", "OBJECT_SCHEMA") && node_is(drop, "behavior", "DROP_CASCADE");
    if (!is_of_schemas && !node_is(drop, "removeType", "OBJECT_TABLE"))
        return;
    Node *objects = node_get(drop, "objects");
    analysis->facts->destroyed = ARENA_NEW(analysis->kept, TableName, json_array_size(objects));
    FOR_EACH_NODE (object, objects) {
        if (is_of_schemas)
            add(analysis, node_word(object), NULL);
        else
            add(analysis, node_name_part(node_items(object), 1), node_name_part(node_items(object), 0));
    }
}

static void read_alter(Analysis *analysis, const Node *alter)
{
    Node *commands = node_get(alter, "cmds");
    analysis->facts->destroyed = ARENA_NEW(analysis->kept, TableName, json_array_size(commands));
    FOR_EACH_NODE (wrapped, commands) {
        const Node *command = node_inside(wrapped);
        Text subtype = text_of(node_string(command, "subtype"));
        if (text_is(subtype, "AT_DetachPartition"))
            add_relation(analysis, node_get(node_inside(node_get(command, "def")), "name"));
        else if (neutral_word_is_among(subtype, "AT_AlterColumnType AT_DropColumn AT_DropInherit "))
            add_relation(analysis, node_get(alter, "relation"));
    }
}

static void read_rename(Analysis *analysis, const Node *rename, const char *schema, const char *name)
{
    const Node *relation = node_get(rename, "relation");
    analysis->facts->renamed = (TableName){analysis_keep_name(analysis, node_string(relation, "schemaname")),
                                           analysis_keep_name(analysis, node_string(relation, "relname"))};
    analysis->facts->renamed_to = (TableName){analysis_keep_name(analysis, schema), analysis_keep_name(analysis, name)};
}

void destruction_read(Analysis *analysis)
{
    Text kind = text_of(node_kind(analysis->statement));
    const Node *statement = node_inside(analysis->statement);
    if (text_is(kind, "DropStmt"))
        read_drop(analysis, statement);
    else if (text_is(kind, "AlterTableStmt"))
        read_alter(analysis, statement);
    else if (text_is(kind, "RenameStmt") && node_is(statement, "renameType", "OBJECT_TABLE"))
        read_rename(analysis, statement, NULL, node_string(statement, "newname"));
    else if (text_is(kind, "AlterObjectSchemaStmt") && node_is(statement, "objectType", "OBJECT_TABLE"))
        read_rename(analysis, statement, node_string(statement, "newschema"), NULL);
}
