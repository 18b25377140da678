#include "sql/expression.h"

#include "sql/columns.h"
#include "sql/operand.h"
#include "sql/query.h"

/* Built-ins that give the same result when they are called again within a transaction. */
static const char REPEATABLE[] =
    "abs array_append array_length array_position array_remove array_to_string btrim cardinality ceil ceiling "
    "char_length concat concat_ws current_database current_schema current_setting date date_part date_trunc decode "
    "encode extract floor json_array_length json_extract_path json_extract_path_text jsonb_array_length jsonb_exists "
    "jsonb_extract_path jsonb_extract_path_text jsonb_set jsonb_typeof left length like_escape lower lpad ltrim "
    "make_interval md5 mod now position power replace right round rpad rtrim sign similar_to_escape split_part sqrt "
    "starts_with string_to_array strpos substr substring timezone to_char to_date to_timestamp to_tsquery to_tsvector "
    "transaction_timestamp trunc upper ";

/* The same, but they may give several rows, or one for several. */
static const char REPEATABLE_OVER_ROWS[] =
    "array_agg array_to_json avg bool_and bool_or col_description count dense_rank every first_value format "
    "format_type hashtext hashtextextended generate_series json_agg json_array_elements json_build_array "
    "json_build_object json_object_agg jsonb_agg jsonb_array_elements jsonb_build_array jsonb_build_object "
    "jsonb_object_agg lag last_value lead max min obj_description quote_ident rank regexp_replace row_number "
    "row_to_json string_agg sum to_json to_jsonb to_regclass to_regtype unnest version ";
/* Other built-ins that write no table. */
static const char HARMLESS[] = "clock_timestamp currval gen_random_uuid lastval nextval random set_config setval "
                               "statement_timestamp txid_current ";

static void add_setting(Analysis *analysis, const Node *arguments)
{
    SettingChange *change = ARENA_NEW(&analysis->arena, SettingChange, 1);
    Operand value = operand_read(analysis, json_array_get(arguments, 1));
    *change = (SettingChange){
        .name = operand_read(analysis, json_array_get(arguments, 0)),
        .values = arena_copy(analysis->kept, &value, sizeof value),
        .value_count = value.kind != OPERAND_NULL,
        .is_local = operand_read(analysis, json_array_get(arguments, 2)),
        .is_uncertain = analysis->uncertainty > 0,
    };
    list_add(analysis, &analysis->settings, change);
}

static void add_advisory_lock(Analysis *analysis, Node *arguments, bool is_transaction_level)
{
    AdvisoryLock *lock = ARENA_NEW(&analysis->arena, AdvisoryLock, 1);
    lock->is_transaction_level = is_transaction_level;
    FOR_EACH_NODE (argument, arguments)
        if (lock->key_count < COUNT_OF(lock->keys))
            lock->keys[lock->key_count++] = operand_read(analysis, argument);
    list_add(analysis, &analysis->advisory_locks, lock);
}

void expression_note_call(Analysis *analysis, Level *level, const Node *call)
{
    Text builtin = text_of(operand_builtin_name(call));
    level->is_fenced |= node_has(call, "over");
    if (neutral_word_is_among(builtin, REPEATABLE))
        return;
    analysis->calls++;
    level->is_summary |= !node_has(call, "over") && neutral_word_is_among(builtin, "avg count max min sum ");
    if (neutral_word_is_among(builtin, REPEATABLE_OVER_ROWS))
        return;
    Node *arguments = node_get(call, "args");
    if (text_is(builtin, "set_config"))
        add_setting(analysis, arguments);
    else if (neutral_word_is_among(builtin, "pg_advisory_lock pg_advisory_lock_shared "))
        add_advisory_lock(analysis, arguments, false);
    else if (neutral_word_is_among(builtin, "pg_advisory_xact_lock pg_advisory_xact_lock_shared "))
        add_advisory_lock(analysis, arguments, true);

    const Node *names = node_get(call, "funcname");
    bool is_in_catalog = builtin.length && json_array_size(names) > 1;
    if (is_in_catalog || strncmp(builtin.data, "pg_", strlen("pg_")) == 0 || neutral_word_is_among(builtin, HARMLESS)) {
        analysis->unrepeatables++;
        return;
    }
    analysis->function_calls++;
    analysis_add_name(analysis, &analysis->functions, node_name_part(names, 0));
}

bool expression_is_made_by_server(const Node *call)
{
    return neutral_word_is_among(text_of(operand_builtin_name(call)),
                                 "clock_timestamp gen_random_uuid nextval now pg_backend_pid pg_current_xact_id random "
                                 "statement_timestamp transaction_timestamp txid_current ");
}

const char *expression_operator(const Node *names)
{
    const char *name = node_name_part(names, 0), *schema = node_name_part(names, 1);
    return name && (!schema || strcmp(schema, "pg_catalog") == 0) ? name : "";
}

Level *expression_read_subquery(Analysis *analysis, Level *level, const Node *sub_link, ColumnReference *value)
{
    Level *inner = query_read(analysis, level, node_get(sub_link, "subselect"), false);
    analysis->outer_names++;
    value->reads_tables |= inner->reads_tables;
    if (!node_is(sub_link, "subLinkType", "EXISTS_SUBLINK"))
        FOR_EACH_IN (ColumnReference, output, inner->outputs)
            list_add(analysis, &value->sources, output);
    return inner;
}

static void collect_case(Analysis *analysis, Level *level, const Node *choice, ColumnReference *value)
{
    expression_test(analysis, level, node_get(choice, "arg"));
    FOR_EACH_NODE (when, node_get(choice, "args")) {
        expression_test(analysis, level, node_get(node_inside(when), "expr"));
        expression_collect(analysis, level, node_get(node_inside(when), "result"), value);
    }
    expression_collect(analysis, level, node_get(choice, "defresult"), value);
}

/* `stock > 0` in a select list shows no stock. */
static bool is_test(Text key, const Node *node)
{
    if (!text_is(key, "A_Expr"))
        return text_is(key, "NullTest");
    return !node_is(node, "kind", "AEXPR_NULLIF") &&
           neutral_word_is_among(text_of(expression_operator(node_get(node, "name"))), "= <> < <= > >= BETWEEN ");
}

static void collect_field(Analysis *analysis, Level *level, Text key, Node *node, ColumnReference *value)
{
    bool may_skip = text_is(key, "CaseExpr") || text_is(key, "CoalesceExpr") || text_is(key, "BoolExpr");
    analysis->uncertainty += may_skip;
    analysis->unrepeatables += text_is(key, "CurrentOfExpr");
    if (text_is(key, "ColumnRef")) {
        list_add(analysis, &value->sources, columns_resolve(analysis, level, node));
    } else if (text_is(key, "SubLink")) {
        expression_collect(analysis, level, node_get(node, "testexpr"), value);
        expression_read_subquery(analysis, level, node, value);
    } else if (text_is(key, "CaseExpr")) {
        collect_case(analysis, level, node, value);
    } else if (is_test(key, node)) {
        value->reads_tables |= expression_test(analysis, level, node)->reads_tables;
    } else if (!text_is(key, "A_Const")) {
        expression_collect(analysis, level, node, value);
    }
    if (text_is(key, "FuncCall")) {
        expression_note_call(analysis, level, node);
        value->reads_tables |= node_has(node, "agg_star");
    }
    analysis->uncertainty -= may_skip;
}

void expression_collect(Analysis *analysis, Level *level, Node *node, ColumnReference *value)
{
    FOR_EACH_NODE (item, node)
        expression_collect(analysis, level, item, value);
    for (void *field = json_object_iter(node); field; field = json_object_iter_next(node, field)) {
        Node *child = json_object_iter_value(field);
        if (json_is_object(child) || json_is_array(child))
            collect_field(analysis, level, text_of(json_object_iter_key(field)), child, value);
    }
}

bool expression_is_cast_to_text(const Node *expression)
{
    const Node *type = node_get(node_get(expression, "TypeCast"), "typeName");
    const char *name = node_name_part(node_get(type, "names"), 0);
    return name && neutral_word_is_among(text_of(name), "text varchar ") && !node_has(type, "typmods") &&
           !node_has(type, "arrayBounds");
}

ColumnReference *expression_read(Analysis *analysis, Level *level, Node *node)
{
    if (node_has(node, "ColumnRef"))
        return columns_resolve(analysis, level, node_inside(node));
    ColumnReference *value = column_new(analysis, NULL, NULL);
    expression_collect(analysis, level, node, value);
    return value;
}

ColumnReference *expression_test(Analysis *analysis, Level *level, Node *node)
{
    ColumnReference *value = expression_read(analysis, level, node);
    column_mark(analysis, value, USE_TESTED);
    return value;
}
