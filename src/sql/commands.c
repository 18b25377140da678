#include "sql/commands.h"

#include "sql/expression.h"
#include "sql/guess.h"
#include "sql/operand.h"
#include "sql/query.h"
#include "sql/summary.h"

#include <ctype.h>

enum { CURSOR_WITH_HOLD = 0x20 };

/* In steps of the analysis. */
enum { BUDGET_PER_BYTE = 16, QUICK_BUDGET = 1000, SLOW_BUDGET = 2 << 20, BUDGET_LIMIT = 8 << 20 };

static const char QUERIES[] = "SelectStmt InsertStmt UpdateStmt DeleteStmt MergeStmt ";

static void read_command(Analysis *analysis, Node *statement);

static void set_kind(Analysis *analysis, StatementKind kind, const char *name)
{
    analysis->facts->kind = kind;
    analysis->facts->name = analysis_keep_name(analysis, name);
}

static void note_created(Facts *facts, const Node *relation)
{
    facts->changes_schema = true;
    facts->makes_temporary = node_is(relation, "relpersistence", "t") || node_is(relation, "schemaname", "pg_temp");
}

static void read_query(Analysis *analysis, Node *statement)
{
    Facts *facts = analysis->facts;
    const Node *leftmost = node_inside(statement);
    while (node_has(leftmost, "larg"))
        leftmost = node_get(leftmost, "larg");
    if (node_has(leftmost, "intoClause")) {
        facts->is_wrapped = true;
        note_created(facts, node_get(node_get(leftmost, "intoClause"), "rel"));
    }
    facts->kind = facts->kind == STATEMENT_DECLARE ? STATEMENT_DECLARE : STATEMENT_QUERY;
    analysis->root = query_read(analysis, NULL, statement, true);
}

static void read_wrapped(Analysis *analysis, Node *statement)
{
    analysis->facts->is_wrapped = true;
    read_command(analysis, statement);
}

/* An option's value that is a constant is not known here, and counts as on. */
static bool has_option(Node *options, const char *name)
{
    bool is_on = false;
    FOR_EACH_NODE (option, options)
        if (node_is(node_inside(option), "defname", name))
            is_on = !neutral_word_is_among(text_of(node_word(node_get(node_inside(option), "arg"))), "false off ");
    return is_on;
}

static void read_explain(Analysis *analysis, const Node *explain)
{
    Node *query = node_get(explain, "query");
    if (has_option(node_get(explain, "options"), "analyze"))
        read_wrapped(analysis, node_has(query, "DeclareCursorStmt") ? node_get(node_inside(query), "query") : query);
}

static void read_create_as(Analysis *analysis, const Node *create)
{
    note_created(analysis->facts, node_get(node_get(create, "into"), "rel"));
    if (!node_has(node_get(create, "into"), "skipData"))
        read_wrapped(analysis, node_get(create, "query"));
}

static void read_create(Analysis *analysis, const Node *create)
{
    const Node *relation = node_get(create, node_has(create, "view") ? "view" : "relation");
    note_created(analysis->facts, relation ? relation : node_get(create, "sequence"));
    analysis->facts->makes_temporary &= !node_has(create, "inhRelations") && !node_has(create, "replace");
}

static Access *add_access(Analysis *analysis, const Node *range_var)
{
    return &target_new(analysis, level_new(analysis, NULL), range_var)->access;
}

static void read_copy(Analysis *analysis, const Node *copy)
{
    if (node_has(copy, "query"))
        read_wrapped(analysis, node_get(copy, "query"));
    if (!node_has(copy, "is_from"))
        return;
    analysis->facts->kind = STATEMENT_COPY_FROM;
    analysis->facts->copies_in = !node_has(copy, "filename");
    Access *access = add_access(analysis, node_get(copy, "relation"));
    access->inserts = access->is_main = true;
}

static void read_truncate(Analysis *analysis, const Node *truncate)
{
    analysis->facts->kind = STATEMENT_TRUNCATE;
    analysis->facts->cascades = node_is(truncate, "behavior", "DROP_CASCADE");
    FOR_EACH_NODE (relation, node_get(truncate, "relations"))
        add_access(analysis, node_inside(relation))->deletes = true;
}

static void read_lock(Analysis *analysis, const Node *lock)
{
    analysis->facts->kind = STATEMENT_LOCK_TABLE;
    analysis->facts->table_lock = (int)node_number(lock, "mode");
    FOR_EACH_NODE (relation, node_get(lock, "relations"))
        add_access(analysis, node_inside(relation))->never_waits = node_has(lock, "nowait");
}

static void read_do(Analysis *analysis, const Node *block)
{
    (void)block;
    analysis->facts->kind = STATEMENT_DO;
    analysis->facts->changes_schema = true;
}

static void read_call(Analysis *analysis, const Node *statement)
{
    const Node *call = node_get(statement, "funccall");
    analysis->facts->kind = STATEMENT_CALL;
    analysis_add_name(analysis, &analysis->functions, node_name_part(node_get(call, "funcname"), 0));
    expression_read(analysis, level_new(analysis, NULL), node_get(call, "args"));
}

static void read_transaction_modes(Facts *facts, Node *options)
{
    FOR_EACH_NODE (wrapped, options) {
        const Node *option = node_inside(wrapped), *value = node_get(node_get(option, "arg"), "A_Const");
        const Node *level = node_get(value, "sval");
        if (node_is(option, "defname", "transaction_isolation"))
            facts->isolation = node_is(level, "sval", "serializable") || node_is(level, "sval", "repeatable read")
                                   ? ISOLATION_SNAPSHOT
                                   : ISOLATION_READ_COMMITTED;
        if (node_is(option, "defname", "transaction_read_only"))
            facts->access_mode =
                node_has(node_get(value, "ival"), "ival") ? ACCESS_MODE_READ_ONLY : ACCESS_MODE_READ_WRITE;
    }
}

static void read_transaction(Analysis *analysis, const Node *statement)
{
    static const struct {
        const char *name;
        StatementKind kind;
    } kinds[] = {
        {"TRANS_STMT_BEGIN", STATEMENT_BEGIN},       {"TRANS_STMT_START", STATEMENT_BEGIN},
        {"TRANS_STMT_COMMIT", STATEMENT_COMMIT},     {"TRANS_STMT_PREPARE", STATEMENT_COMMIT},
        {"TRANS_STMT_ROLLBACK", STATEMENT_ROLLBACK}, {"TRANS_STMT_SAVEPOINT", STATEMENT_SAVEPOINT},
        {"TRANS_STMT_RELEASE", STATEMENT_RELEASE},   {"TRANS_STMT_ROLLBACK_TO", STATEMENT_ROLLBACK_TO},
    };
    FOR_EACH (entry, kinds, COUNT_OF(kinds))
        if (node_is(statement, "kind", entry->name))
            set_kind(analysis, entry->kind, node_string(statement, "savepoint_name"));
    analysis->facts->chains = node_has(statement, "chain");
    read_transaction_modes(analysis->facts, node_get(statement, "options"));
}

static void read_set(Analysis *analysis, const Node *set)
{
    Node *arguments = node_get(set, "args");
    if (node_is(set, "kind", "VAR_SET_MULTI")) {
        bool is_for_session = node_is(set, "name", "SESSION CHARACTERISTICS");
        analysis->facts->kind = is_for_session ? STATEMENT_SET_CHARACTERISTICS : STATEMENT_SET_TRANSACTION;
        read_transaction_modes(analysis->facts, arguments);
        return;
    }
    char *name = arena_string(&analysis->arena, node_has(set, "name") ? node_string(set, "name") : "all");
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    SettingChange change = {
        .name = {.kind = OPERAND_WORD, .word = analysis_keep_name(analysis, name)},
        .values = operand_read_all(analysis, arguments),
        .value_count = json_array_size(arguments),
        .is_local = {.kind = OPERAND_WORD, .word = node_has(set, "is_local") ? "true" : "false"},
        .is_uncertain = node_is(set, "kind", "VAR_SET_CURRENT"),
    };
    analysis->facts->kind = STATEMENT_SET;
    list_add(analysis, &analysis->settings, arena_copy(&analysis->arena, &change, sizeof change));
}

static void read_discard(Analysis *analysis, const Node *discard)
{
    analysis->facts->kind = node_is(discard, "target", "DISCARD_ALL") ? STATEMENT_DISCARD_ALL : STATEMENT_OTHER;
    analysis->facts->changes_schema = node_is(discard, "target", "DISCARD_TEMP");
}

typedef enum { OUTCOME_READ, OUTCOME_UNPARSED, OUTCOME_OVER_BUDGET, OUTCOME_NO_MEMORY } Outcome;

static Outcome analyse(Facts *facts, Arena *arena, const Neutral *neutral, Node *statement, size_t budget);

static void read_prepare(Analysis *analysis, const Node *prepare)
{
    Facts *prepared = ARENA_NEW(analysis->kept, Facts, 1);
    set_kind(analysis, STATEMENT_PREPARE, node_string(prepare, "name"));
    analysis->facts->prepared = prepared;
    Outcome outcome =
        analyse(prepared, analysis->kept, analysis->neutral, node_get(prepare, "query"), analysis->budget);
    analysis->lacks_memory |= outcome == OUTCOME_NO_MEMORY;
    if (outcome == OUTCOME_OVER_BUDGET)
        analysis->budget = 0;
}

static void read_execute(Analysis *analysis, const Node *execute)
{
    Node *arguments = node_get(execute, "params");
    set_kind(analysis, STATEMENT_EXECUTE, node_string(execute, "name"));
    analysis->facts->arguments = operand_read_all(analysis, arguments);
    analysis->facts->argument_count = json_array_size(arguments);
    expression_read(analysis, level_new(analysis, NULL), arguments);
}

static void read_deallocate(Analysis *analysis, const Node *deallocate)
{
    set_kind(analysis, STATEMENT_DEALLOCATE, node_string(deallocate, "name"));
}

static void read_declare(Analysis *analysis, const Node *declare)
{
    set_kind(analysis, STATEMENT_DECLARE, node_string(declare, "portalname"));
    analysis->facts->is_held = node_number(declare, "options") & CURSOR_WITH_HOLD;
    analysis->uncertainty++;
    read_query(analysis, node_get(declare, "query"));
}

static void read_fetch(Analysis *analysis, const Node *fetch)
{
    if (!node_has(fetch, "ismove"))
        set_kind(analysis, STATEMENT_FETCH, node_string(fetch, "portalname"));
}

static void read_close(Analysis *analysis, const Node *close)
{
    set_kind(analysis, STATEMENT_CLOSE, node_string(close, "portalname"));
}

static void read_reindex(Analysis *analysis, const Node *reindex)
{
    analysis->facts->is_concurrent = has_option(node_get(reindex, "params"), "concurrently");
}

static void read_other(Facts *facts, Text kind, const Node *statement)
{
    const Node *subcommand = node_inside(json_array_get(node_get(statement, "cmds"), 0));
    const Node *partition = node_get(node_get(subcommand, "def"), "PartitionCmd");
    facts->changes_schema = !neutral_word_is_among(
        kind, "VariableShowStmt VacuumStmt RefreshMatViewStmt CommentStmt ListenStmt UnlistenStmt NotifyStmt "
              "CheckPointStmt ClusterStmt LoadStmt ConstraintsSetStmt ");
    facts->is_concurrent =
        facts->changes_schema && (node_has(statement, "concurrent") || node_has(partition, "concurrent"));
}

static void read_command(Analysis *analysis, Node *statement)
{
    static const struct {
        const char *kind;
        void (*read)(Analysis *analysis, const Node *statement);
    } readers[] = {
        {"TransactionStmt", read_transaction},
        {"DeallocateStmt", read_deallocate},
        {"VariableSetStmt", read_set},
        {"DeclareCursorStmt", read_declare},
        {"FetchStmt", read_fetch},
        {"ClosePortalStmt", read_close},
        {"PrepareStmt", read_prepare},
        {"ExecuteStmt", read_execute},
        {"ExplainStmt", read_explain},
        {"CopyStmt", read_copy},
        {"TruncateStmt", read_truncate},
        {"LockStmt", read_lock},
        {"DoStmt", read_do},
        {"CallStmt", read_call},
        {"DiscardStmt", read_discard},
        {"ReindexStmt", read_reindex},
        {"CreateTableAsStmt", read_create_as},
        {"CreateStmt", read_create},
        {"ViewStmt", read_create},
        {"CreateSeqStmt", read_create},
    };
    Text kind = text_of(node_kind(statement));
    FOR_EACH (reader, readers, COUNT_OF(readers)) {
        if (text_is(kind, reader->kind)) {
            reader->read(analysis, node_inside(statement));
            return;
        }
    }
    if (neutral_word_is_among(kind, QUERIES))
        read_query(analysis, statement);
    else
        read_other(analysis->facts, kind, node_inside(statement));
}

static Outcome analyse(Facts *facts, Arena *arena, const Neutral *neutral, Node *statement, size_t budget)
{
    Analysis analysis;
    analysis_start(&analysis, facts, arena, neutral, budget);
    analysis.statement = statement;
    read_command(&analysis, statement);
    summary_write(&analysis);
    analysis_free(&analysis);
    if (analysis.lacks_memory)
        return OUTCOME_NO_MEMORY;
    return analysis.budget ? OUTCOME_READ : OUTCOME_OVER_BUDGET;
}

ScriptResult commands_read(Facts *facts, SideEffects *side_effects, Arena *arena, const Neutral *neutral, Effort effort)
{
    if (!neutral->text.length) {
        facts->kind = STATEMENT_EMPTY;
        return SCRIPT_READ;
    }
    Tree tree = {0};
    size_t budget = (effort == EFFORT_QUICK ? QUICK_BUDGET : SLOW_BUDGET) + BUDGET_PER_BYTE * neutral->text.length;
    Outcome outcome = OUTCOME_UNPARSED;
    if (effort != EFFORT_NONE && !tree_parse(&tree, neutral))
        outcome = OUTCOME_NO_MEMORY;
    else if (tree.statement)
        outcome = analyse(facts, arena, &tree.neutral, tree.statement, budget < BUDGET_LIMIT ? budget : BUDGET_LIMIT);
    if (outcome != OUTCOME_READ) {
        arena_free(arena);
        *facts = guess_facts(arena, neutral);
    } else {
        *side_effects = side_effects_read(tree.statement, neutral->text, facts, arena);
    }
    tree_free(&tree);
    if (outcome == OUTCOME_NO_MEMORY)
        return SCRIPT_NO_MEMORY;
    return outcome == OUTCOME_OVER_BUDGET && effort == EFFORT_QUICK ? SCRIPT_TOO_SLOW : SCRIPT_READ;
}
