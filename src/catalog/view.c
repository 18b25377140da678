#include "catalog/view.h"

#include "sql/parse_budget.h"

#include <stdlib.h>

#define AT(list, index) json_array_get((list), (index))

/* The event loop waits for this parse, so it must be short, and never queue behind another. Numbering the constants can
 * make a text longer. */
enum { LONGEST_DEFINITION = PARSE_SMALL_COST / 2 };

/* As pg_rewrite.ev_type and pg_relation_is_updatable() number them. */
enum { COMMAND_SELECT = 1, COMMAND_UPDATE, COMMAND_INSERT, COMMAND_DELETE };

static int compare_sources(const void *left, const void *right)
{
    uint32_t left_oid = ((const ViewSource *)left)->relation->oid;
    uint32_t right_oid = ((const ViewSource *)right)->relation->oid;
    return (left_oid > right_oid) - (left_oid < right_oid);
}

/* The answer lists a relation once for each column that is used. */
static void read_sources(RelationSet *set, const Spelling *spelling, const json_t *list, View *view)
{
    uint64_t mark = ++set->last_mark;
    view->sources = ARENA_NEW(&set->arena, ViewSource, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *answer = AT(list, i);
        Relation *relation = relation_set_get(set, answer_oid(AT(answer, 0)));
        if (relation->mark == mark)
            continue;
        relation->mark = mark;
        view->sources[view->source_count++] = (ViewSource){
            .relation = relation,
            .schema = answer_bytes(spelling, AT(AT(answer, 1), 0)),
            .name = answer_bytes(spelling, AT(AT(answer, 1), 1)),
            .is_visible = json_is_true(AT(answer, 2)),
            .owner_may_lock = json_is_true(AT(answer, 3)),
        };
    }
    qsort(view->sources, view->source_count, sizeof(ViewSource), compare_sources);
}

static ViewSource *find_source(const View *view, const TableName *name)
{
    FOR_EACH (source, view->sources, view->source_count)
        if (strcmp(source->name, name->name) == 0 &&
            (name->schema ? strcmp(source->schema, name->schema) == 0 : source->is_visible))
            return source;
    return NULL;
}

static void tie_columns(const Spelling *spelling, const Facts *facts, View *view)
{
    view->columns = ARENA_NEW(spelling->arena, ViewColumn, facts->output_count);
    for (size_t i = 0; i < facts->output_count; i++) {
        const ColumnSource *shown = &facts->outputs[i].source;
        if (facts->outputs[i].kind != OUTPUT_COLUMN || __builtin_popcountll(shown->accesses) != 1)
            continue;
        const ViewSource *source = find_source(view, &facts->accesses[__builtin_ctzll(shown->accesses)].table);
        if (source)
            view->columns[i] = (ViewColumn){
                .relation = source->relation,
                .label = answer_label(spelling, arena_string(spelling->arena, shown->column)),
            };
    }
}

/* Gives the source, if the definition has just one in its FROM. */
static ViewSource *mark_shown_sources(const Facts *facts, View *view)
{
    ViewSource *last = NULL;
    size_t count = 0;
    FOR_EACH (access, facts->accesses, facts->access_count) {
        if (!access->is_top_level)
            continue;
        count++;
        last = find_source(view, &access->table);
        if (last) {
            last->is_only = access->is_only && (last->is_only || !last->is_shown);
            last->is_shown = true;
        }
    }
    /* When in doubt, the rules of them all apply. */
    if (count == 0) {
        FOR_EACH (source, view->sources, view->source_count)
            source->is_shown = true;
    }
    return count == 1 ? last : NULL;
}

static void read_definition(RelationSet *set, const Spelling *spelling, Text sql, bool is_simple, Relation *relation)
{
    static const Facts unreadable = {.kind = STATEMENT_UNREADABLE};
    Dialect dialect = set->dialect;
    dialect.encoding = encoding_named(text_of(spelling->server));
    Script script = {0};
    set->lacks_memory |= sql.length <= LONGEST_DEFINITION && script_read_slowly(&script, sql, dialect) != SCRIPT_READ;
    const Facts *facts = script.count ? script.statements[0].shape->facts : &unreadable;
    relation->own.is_volatile = !facts->is_repeatable;
    ViewSource *only_source = mark_shown_sources(facts, &relation->view);
    if (facts->output_count && facts->output_count == relation->own.column_count)
        tie_columns(spelling, facts, &relation->view);
    if (is_simple && relation->view.columns)
        relation->view.base = only_source;
    script_free(&script);
}

static bool shows_any_column(const Relation *relation)
{
    FOR_EACH (column, relation->view.columns, relation->own.column_count)
        if (column->relation)
            return true;
    return false;
}

/* For a simple view in newer grammar than the parser's, with column aliases in FROM, or of great length. The server's
 * stored tree notes the origin of each result column, two braces deep:
 *
 *     ({QUERY ... :targetList ({TARGETENTRY ... :resorigtbl 16402 :resorigcol 3 ...} ...) ...})
 *
 * In a name, a backslash stands before each brace and space. */
static void read_tree(RelationSet *set, const char *tree, Relation *relation)
{
    static const char table_field[] = " :resorigtbl ";
    static const char column_field[] = " :resorigcol ";
    View *view = &relation->view;
    ViewColumn *columns = ARENA_NEW(&set->arena, ViewColumn, relation->own.column_count);
    size_t count = 0;
    int depth = 0;
    for (const char *at = tree; *at && count < relation->own.column_count; at += *at == '\\' && at[1] ? 2 : 1) {
        depth += (*at == '{') - (*at == '}');
        if (depth != 2 || strncmp(at, table_field, strlen(table_field)) != 0)
            continue;
        char *end = NULL;
        ViewSource wanted = {.relation = relation_set_get(set, (uint32_t)strtoul(at + strlen(table_field), &end, 10))};
        ViewSource *source = bsearch(&wanted, view->sources, view->source_count, sizeof wanted, compare_sources);
        if (source && strncmp(end, column_field, strlen(column_field)) == 0) {
            view->base = source;
            columns[count].relation = source->relation;
            columns[count].number = (int16_t)strtol(end + strlen(column_field), NULL, 10);
        }
        count++;
    }
    if (!view->base)
        return;
    view->columns = columns;
    FOR_EACH (source, view->sources, view->source_count)
        source->is_shown = source == view->base;
}

void relation_read_view(RelationSet *set, Relation *relation, const Spelling *spelling, const json_t *answer)
{
    static const unsigned events[] = {
        [COMMAND_UPDATE] = EVENT_UPDATE, [COMMAND_INSERT] = EVENT_INSERT, [COMMAND_DELETE] = EVENT_DELETE};
    const json_t *rules = json_object_get(answer, "rules");
    const json_t *view = json_object_get(answer, "view");
    const json_t *definition = NULL;
    /* The commands that the server passes to the table underneath by itself. */
    unsigned automatic = (unsigned)answer_integer(AT(view, 0));
    for (size_t i = 0; i < json_array_size(rules); i++) {
        int command = answer_letter(AT(AT(rules, i), 0)) - '0';
        if (command == COMMAND_SELECT)
            definition = AT(rules, i);
        if (command < COMMAND_UPDATE || command > COMMAND_DELETE)
            continue;
        relation->events |= events[command] | EVENT_INSTEAD;
        if (json_is_true(AT(AT(rules, i), 1)))
            automatic &= ~(1U << command);
    }
    relation->view = (View){.is_security_invoker = json_is_true(AT(view, 2))};
    if (!json_is_string(AT(view, 1)))
        return;
    read_sources(set, spelling, AT(definition, 2), &relation->view);
    read_definition(set, spelling, text_of(answer_bytes(spelling, AT(view, 1))), automatic != 0, relation);
    relation->view.needs_tree = automatic != 0 && !shows_any_column(relation);
    if (relation->view.needs_tree && json_is_string(AT(definition, 3)))
        read_tree(set, json_string_value(AT(definition, 3)), relation);
}
