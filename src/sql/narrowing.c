#include "sql/narrowing.h"

Tuples *tuples_new(Analysis *analysis, size_t width, size_t height)
{
    Tuples *tuples = ARENA_NEW(&analysis->arena, Tuples, 1);
    tuples->width = width;
    tuples->height = analysis_spend(analysis, 1 + width * height) ? height : 0;
    tuples->columns = ARENA_NEW(&analysis->arena, ColumnReference *, width);
    tuples->operands = ARENA_NEW(&analysis->arena, Operand, width * tuples->height);
    return tuples;
}

/* Steps round a ring; NULL after its last member. */
static ColumnReference *next_same(Analysis *analysis, const ColumnReference *start, const ColumnReference *member)
{
    return member->same != start && analysis_spend(analysis, 1) ? member->same : NULL;
}

static bool are_same(Analysis *analysis, const ColumnReference *left, const ColumnReference *right)
{
    for (const ColumnReference *member = left; member; member = next_same(analysis, left, member))
        if (member == right)
            return true;
    return false;
}

static void make_same(Analysis *analysis, ColumnReference *left, ColumnReference *right)
{
    if (are_same(analysis, left, right) || !analysis->budget)
        return;
    ColumnReference *after_left = left->same;
    left->same = right->same;
    right->same = after_left;
}

/* Of a guess's candidates only one exists, so it does no harm to call them equal. But the column that an outer join
 * merges exists on both sides, and is not the nullable side's. */
static ColumnReference *own_source(Analysis *analysis, const Level *level, const ColumnReference *value)
{
    ColumnReference *first = NULL;
    if (!value->is_exact || value->is_star || !analysis_spend(analysis, value->sources.count))
        return NULL;
    FOR_EACH_IN (ColumnReference, source, value->sources) {
        ColumnReference *own = narrowing_own_column(analysis, level, source);
        if (own && value->is_guess && own->relation->is_merged && own->relation->is_nullable)
            continue;
        if (own && first)
            make_same(analysis, own, first);
        first = first ? first : own;
    }
    return first;
}

ColumnReference *narrowing_own_column(Analysis *analysis, const Level *level, ColumnReference *value)
{
    if (!value->relation)
        return own_source(analysis, level, value);
    bool is_renamed = value->relation->target && value->sources.count;
    return value->relation->level == level && !value->is_star && !is_renamed ? value : NULL;
}

void narrowing_equate(Analysis *analysis, Level *level, ColumnReference *left, ColumnReference *right, bool has_cast)
{
    Equality equality = {left, right, has_cast, narrowing_own_column(analysis, level, left),
                         narrowing_own_column(analysis, level, right)};
    if (!equality.left || !equality.right) {
        level->has_residual = true;
        return;
    }
    make_same(analysis, equality.left, equality.right);
    list_add(analysis, &level->equalities, arena_copy(&analysis->arena, &equality, sizeof equality));
}

/* Some of a Tuples' positions, each with the column that it is to stand for. */
typedef struct {
    size_t position;
    ColumnReference *column;
} Pick;

static void add_pick(Analysis *analysis, List *picks, size_t position, ColumnReference *column)
{
    Pick pick = {position, column};
    list_add(analysis, picks, arena_copy(&analysis->arena, &pick, sizeof pick));
}

static Tuples *project(Analysis *analysis, const Tuples *tuples, const List *picks)
{
    Tuples *part = tuples_new(analysis, picks->count, tuples->height);
    part->is_list = tuples->is_list;
    FOR_EACH_IN (const Pick, pick, *picks) {
        part->columns[pick_index] = pick->column;
        for (size_t row = 0; row < part->height; row++)
            part->operands[row * part->width + pick_index] = tuples->operands[row * tuples->width + pick->position];
    }
    return part;
}

static void pick_shown(Analysis *analysis, const Tuples *tuples, const List *columns, List *picks)
{
    FOR_EACH_IN (ColumnReference, column, *columns) {
        const ColumnReference *shown = own_source(analysis, column->relation->inner, column);
        size_t position = shown ? 0 : tuples->width;
        while (position < tuples->width && !are_same(analysis, shown, tuples->columns[position]))
            position++;
        if (position < tuples->width)
            add_pick(analysis, picks, position, column);
        if (!analysis_spend(analysis, 1 + position / 16))
            return;
    }
}

void narrowing_import(Analysis *analysis, ScopeRelation *relation)
{
    /* RETURNING shows values that the statement's tests did not see. */
    if (!relation->inner || relation->inner->is_write)
        return;
    FOR_EACH_IN (const Tuples, tuples, relation->inner->tuples) {
        List picks = {0};
        if (!analysis_spend(analysis, 1))
            return;
        pick_shown(analysis, tuples, &relation->columns, &picks);
        pick_shown(analysis, tuples, &relation->found, &picks);
        if (!picks.count)
            continue;
        Tuples *shown = project(analysis, tuples, &picks);
        shown->origin = relation;
        FOR_EACH (column, shown->columns, shown->width)
            (*column)->is_listed = relation->inner->is_constant;
        list_add(analysis, &relation->level->tuples, shown);
    }
}

static size_t count_known(const Tuples *tuples, size_t position)
{
    size_t count = 0;
    for (size_t row = 0; row < tuples->height; row++)
        count += tuples->operands[row * tuples->width + position].kind != OPERAND_UNKNOWN;
    return count;
}

static void narrow_table(Analysis *analysis, WriteTarget *target, const Tuples *tuples, const List *picks)
{
    List known = {0};
    FOR_EACH_IN (Pick, pick, *picks) {
        size_t count = analysis_spend(analysis, tuples->height) ? count_known(tuples, pick->position) : 0;
        target->access.has_other_conditions |= count < tuples->height;
        if (count)
            list_add(analysis, &known, pick);
    }
    if (!known.count)
        return;
    const Tuples *part = project(analysis, tuples, &known);
    Condition *condition = ARENA_NEW(&analysis->arena, Condition, 1);
    *condition = (Condition){part->width, part->height, ARENA_NEW(&analysis->arena, const char *, part->width),
                             part->operands, NULL};
    for (size_t index = 0; index < part->width; index++)
        condition->columns[index] = analysis_keep_name(analysis, part->columns[index]->name);
    list_add(analysis, &target->conditions, condition);
}

static void spread(Analysis *analysis, const Level *level, const Tuples *tuples);

static void narrow_relation(Analysis *analysis, ScopeRelation *relation, const Tuples *tuples, const List *picks)
{
    const Level *inner = relation->inner;
    if (relation->target) {
        narrow_table(analysis, relation->target, tuples, picks);
        return;
    }
    bool is_open = inner && !inner->is_fenced && !inner->is_limited && !inner->is_grouped && !inner->is_shared &&
                   !inner->is_write && !relation->is_constant;
    List passed = {0};
    FOR_EACH_IN (const Pick, pick, *picks) {
        ColumnReference *shown = is_open ? own_source(analysis, inner, pick->column) : NULL;
        if (shown)
            add_pick(analysis, &passed, pick->position, shown);
    }
    relation->level->has_residual |= passed.count < picks->count && !(relation->is_constant && tuples->origin);
    if (passed.count)
        spread(analysis, inner, project(analysis, tuples, &passed));
}

/* For each position, one column of the relation that is equal to it. */
static List pick_columns(Analysis *analysis, const Tuples *tuples, const ScopeRelation *relation)
{
    List picks = {0};
    for (size_t position = 0; position < tuples->width && analysis_spend(analysis, 1); position++) {
        ColumnReference *start = tuples->columns[position], *member = start;
        while (member && member->relation != relation)
            member = next_same(analysis, start, member);
        if (member)
            add_pick(analysis, &picks, position, member);
    }
    return picks;
}

static void spread(Analysis *analysis, const Level *level, const Tuples *tuples)
{
    size_t visit = ++analysis->visit;
    for (size_t position = 0; position < tuples->width; position++) {
        ColumnReference *start = tuples->columns[position];
        for (ColumnReference *member = start; member && analysis->budget; member = next_same(analysis, start, member)) {
            ScopeRelation *relation = member->relation;
            bool is_spared = relation == tuples->origin || (level->narrowed && relation != level->narrowed);
            if (is_spared || (tuples->width > 1 && relation->visit == visit))
                continue;
            relation->visit = visit;
            List picks = {0};
            if (tuples->width == 1)
                add_pick(analysis, &picks, 0, member);
            else
                picks = pick_columns(analysis, tuples, relation);
            narrow_relation(analysis, relation, tuples, &picks);
        }
    }
}

/* Only a join of one relation to rows that are written out is fully told by tuples. */
static bool has_untold_joins(const Level *level)
{
    size_t constant = 0;
    FOR_EACH_IN (const ScopeRelation, relation, level->relations)
        constant += relation->is_constant;
    bool is_untold = constant > 1 || level->relations.count - constant > 1;
    FOR_EACH_IN (const Equality, equality, level->equalities) {
        const ColumnReference *left = equality->left, *right = equality->right;
        is_untold |= left->is_listed == right->is_listed || left->relation->is_constant == right->relation->is_constant;
        is_untold |= left->same->same != left;
    }
    return is_untold;
}

void narrowing_solve(Analysis *analysis, Level *level)
{
    FOR_EACH_IN (ScopeRelation, relation, level->relations)
        narrowing_import(analysis, relation);
    level->has_residual |= has_untold_joins(level);
    level->is_solved = true;
    FOR_EACH_IN (const Tuples, tuples, level->tuples)
        spread(analysis, level, tuples);
}
