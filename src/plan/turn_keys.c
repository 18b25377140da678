#include "plan/turn_keys.h"

#include "plan/target.h"
#include "sql/neutral.h"
#include "state/key.h"

#include <sys/param.h>

enum { MOST_ACT_KEYS = 64 };

typedef struct {
    Target *target;
    Arena *arena;
    TurnKey keys[MOST_ACT_KEYS];
    size_t count;
} KeyList;

bool turn_keys_is_serialized(const Target *target, const Column *column)
{
    FOR_EACH (rule, target->rules, target->rule_count) {
        const SerializeBy *by = &(*rule)->serialize_by;
        if (!column && by->is_whole_table)
            return true;
        FOR_EACH (name, by->columns, by->count) {
            if (column && column->base_label && rules_name_matches(*name, column->base_label))
                return true;
        }
    }
    return false;
}

static void add(KeyList *list, TurnKey key)
{
    FOR_EACH (known, list->keys, list->count) {
        if (known->columns.kind == key.columns.kind && known->matches == key.matches)
            return;
    }
    if (list->count < MOST_ACT_KEYS)
        list->keys[list->count++] = key;
}

static TurnKey key_of_column(const KeyList *list, const Column *column, const Match *matches, size_t count)
{
    uint64_t id = key_column_id(column);
    return (TurnKey){{.table = list->target->id,
                      .columns = arena_copy(list->arena, (const void *)&column, sizeof(Column *)),
                      .ids = arena_copy(list->arena, &id, sizeof id),
                      .count = 1,
                      .kind = id},
                     matches,
                     count,
                     .is_serialized = turn_keys_is_serialized(list->target, column)};
}

/* In `WHERE tenant_id = 1 AND email = 'a'`, either column keeps two racing checks apart, and the one with more values
 * holds up fewer others. */
typedef enum { RANK_SERIALIZED, RANK_NAME, RANK_REFERENCE, RANK_OTHER, RANK_FEW_VALUES } KeyRank;

static KeyRank rank_of(const Target *target, const Column *column)
{
    if (turn_keys_is_serialized(target, column))
        return RANK_SERIALIZED;
    if (column->type_class == TYPE_BOOLEAN || column->type_class == TYPE_ENUM || !column->id ||
        neutral_word_is_among(text_of(column->base_label), "status state type kind "))
        return RANK_FEW_VALUES;
    if (column->is_foreign_key)
        return RANK_REFERENCE;
    return column->type_class == TYPE_TEXT || column->type_class == TYPE_UUID ? RANK_NAME : RANK_OTHER;
}

static void add_columns(KeyList *list, const Match *matches, size_t count, KeyRank rank)
{
    FOR_EACH (match, matches, count) {
        for (size_t i = 0; i < match->condition->width; i++) {
            if (match_pins(match, i) && rank_of(list->target, match->columns[i]) == rank)
                add(list, key_of_column(list, match->columns[i], matches, count));
        }
    }
}

static void add_whole_table(KeyList *list)
{
    add(list, (TurnKey){{.table = list->target->id}, .is_serialized = turn_keys_is_serialized(list->target, NULL)});
}

static void list_check_keys(KeyList *list)
{
    const Target *target = list->target;
    const Access *access = target->access;
    add_columns(list, target->matches, target->match_count, RANK_SERIALIZED);
    if (!target->lookup.count && turn_keys_is_serialized(target, NULL))
        add_whole_table(list);
    if (target->lookup.count)
        add(list, (TurnKey){target->lookup, target->matches, target->match_count, .is_unique = true});
    if (list->count)
        return;
    for (KeyRank rank = RANK_NAME; rank < RANK_FEW_VALUES; rank++)
        add_columns(list, target->matches, target->match_count, rank);
    /* max(number), count(*), or the newest row. */
    if (!list->count && (access->is_summarised || (access->is_limited && access->is_descending)))
        add_whole_table(list);
}

/* SET room_id = 7, as if it were a condition. */
static Match match_of_assignments(const KeyList *list)
{
    const Access *access = list->target->access;
    const Column **columns = ARENA_NEW(list->arena, const Column *, access->assignment_count);
    Condition *condition = ARENA_NEW(list->arena, Condition, 1);
    *condition = (Condition){.height = 1, .operands = ARENA_NEW(list->arena, Operand, access->assignment_count)};
    FOR_EACH (assignment, access->assignments, access->assignment_count) {
        if (assignment->value.kind != FORMULA_GIVEN)
            continue;
        columns[condition->width] = table_column(list->target->table, assignment->column);
        condition->operands[condition->width++] = assignment->value.operand;
    }
    return (Match){columns, condition};
}

static void list_act_keys(KeyList *list)
{
    const Target *target = list->target;
    const Access *access = target->access;
    const Match *found = access->inserts ? &target->offered : target->matches;
    size_t count = access->inserts ? 1 : target->match_count;
    Match assigned = match_of_assignments(list);
    const Match *set = arena_copy(list->arena, &assigned, sizeof assigned);
    add_columns(list, found, count, RANK_SERIALIZED);
    add_columns(list, set, 1, RANK_SERIALIZED);
    if (access->inserts || access->deletes || turn_keys_is_serialized(target, NULL))
        add_whole_table(list);
    if (target->lookup.count)
        add(list, (TurnKey){target->lookup, target->matches, target->match_count, .is_unique = true});
    FOR_EACH (key, target->identities, target->identity_count) {
        if (access->inserts && key->table)
            add(list, (TurnKey){*key, found, count, .is_unique = true});
    }
    for (KeyRank rank = RANK_NAME; rank < RANK_FEW_VALUES; rank++) {
        add_columns(list, found, count, rank);
        add_columns(list, set, 1, rank);
    }
}

static uint64_t read_columns(const Target *target)
{
    uint64_t bits = 0;
    FOR_EACH (column, target->table->columns, target->table->column_count) {
        if (column_set_has(&target->access->returned, column->name) ||
            column_set_has(&target->access->tested, column->name))
            bits |= column_bit(column);
        if (bits == UINT64_MAX)
            break;
    }
    return bits;
}

void turn_keys_plan(Plan *plan, const Facts *facts)
{
    FOR_EACH (target, plan->targets, plan->target_count) {
        const Table *table = target->table;
        if (!table || !table->has_rows || table->is_temporary || facts->kind != STATEMENT_QUERY)
            continue;
        KeyList list = {target, &plan->arena, .count = 0};
        if (target_writes(target)) {
            list_act_keys(&list);
        } else if (!plan->writes) {
            list_check_keys(&list);
            list.count = MIN(list.count, MOST_CHECK_KEYS);
            target->read_columns = read_columns(target);
        }
        target->turn_keys = arena_copy(&plan->arena, list.keys, list.count * sizeof *list.keys);
        target->turn_key_count = list.count;
    }
}

Rows turn_key_values(const TurnKey *key, const Arguments *arguments)
{
    if (key->columns.count)
        return operands_rows(arguments, &key->columns, key->matches, key->match_count);
    RowKey whole = {.id = key->columns.table};
    return (Rows){arena_copy(arguments->arena, &whole, sizeof whole), 1, true};
}
