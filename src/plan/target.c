#include "plan/target.h"

#include "plan/classify.h"
#include "sql/neutral.h"
#include "state/key.h"

typedef struct {
    Target *target;
    const PlanContext *context;
    Arena *arena;
    bool *is_guarded, *is_ignored; /* for each of the table's columns */
} Builder;

bool column_set_has(const ColumnSet *set, const char *name)
{
    FOR_EACH (each, set->names, set->count) {
        if (!strcmp(*each, name))
            return true;
    }
    return set->has_all;
}

bool key_is_readable(const KeyColumns *key)
{
    FOR_EACH (column, key->columns, key->count) {
        if (!(*column)->is_readable)
            return false;
    }
    return key->count > 0;
}

bool target_key_has(const KeyColumns *key, const Column *column)
{
    FOR_EACH (each, key->columns, key->count) {
        if (*each == column)
            return true;
    }
    return false;
}

static bool is_called(const Column *column, const char *written)
{
    return rules_name_matches(written, column->label) ||
           (column->base_label && rules_name_matches(written, column->base_label));
}

static void remember_rule(Builder *builder, const TableRule *rule)
{
    Target *target = builder->target;
    FOR_EACH (known, target->rules, target->rule_count) {
        if (*known == rule)
            return;
    }
    const TableRule **rules = ARENA_NEW(builder->arena, const TableRule *, target->rule_count + 1);
    for (size_t i = 0; i < target->rule_count; i++)
        rules[i] = target->rules[i];
    rules[target->rule_count++] = rule;
    target->rules = rules;
}

/* `products: {ignore: [rank]}` asks for less, so it must not bring the table under the transaction timeouts. */
static bool only_switches_off(const TableRule *rule)
{
    return rule->ignore.count && !rule->guard_count && !rule->append_only && !rule->rank;
}

static void apply_rule(Builder *builder, const TableRule *rule, const TableLabel *relative)
{
    TablePolicy *policy = &builder->target->policy;
    remember_rule(builder, rule);
    policy->is_named |= !only_switches_off(rule);
    policy->mode = policy->mode ? policy->mode : rule->mode;
    policy->has_guard |= rule->guard_count > 0;
    policy->max_waiters = policy->max_waiters ? policy->max_waiters : rule->max_waiters;
    policy->audits_writes |= rule->audit_writes;
    policy->nowait |= rule->nowait;
    policy->rank = policy->rank ? policy->rank : rule->rank;
    policy->strategy = policy->strategy ? policy->strategy : rule->strategy;
    if (rule->append_only && !policy->append_only)
        policy->append_only = relative;

    const Table *table = builder->target->table;
    for (size_t i = 0; table && i < table->column_count; i++) {
        const Column *column = &table->columns[i];
        FOR_EACH (guard, rule->guard, rule->guard_count)
            builder->is_guarded[i] |= is_called(column, *guard);
        FOR_EACH (ignored, rule->ignore.names, rule->ignore.count)
            builder->is_ignored[i] |= is_called(column, *ignored);
        if (rule->version && !policy->version && is_called(column, rule->version))
            policy->version = column;
    }
}

static void apply_rules_of(Builder *builder, const char *schema, const TableLabel *relative)
{
    const Rules *rules = builder->context->rules;
    for (const TableRule *rule = NULL; (rule = rules_next_for_table(rules, schema, relative->name, rule));)
        apply_rule(builder, rule, relative);
}

static const TableLabel *find_append_only(const Rules *rules, const TableLabel *labels, size_t count)
{
    FOR_EACH (label, labels, count) {
        for (const TableRule *rule = NULL; (rule = rules_next_for_table(rules, label->schema, label->name, rule));) {
            if (rule->append_only)
                return label;
        }
    }
    return NULL;
}

static void apply_rules(Builder *builder, const Facts *facts)
{
    Target *target = builder->target;
    const Table *table = target->table;
    /* A temporary table only shares the name of one that has rules. */
    if (table && (!table->is_temporary || table->is_view)) {
        size_t count = table->relative_count - (target->access->is_only ? table->child_count : 0);
        FOR_EACH (relative, table->relatives, count)
            apply_rules_of(builder, relative->schema, relative);
    } else if (!table) {
        apply_rules_of(builder, target->access->table.schema, &target->name);
    }
    TablePolicy *policy = &target->policy;
    if (table && facts->cascades && !policy->append_only)
        policy->append_only = find_append_only(builder->context->rules, table->dependents, table->dependent_count);
    policy->strategy = policy->strategy ? policy->strategy : builder->context->rules->strategy;
    policy->strategy = policy->mode == TABLE_MODE_OBSERVE ? STRATEGY_OPTIMISTIC : policy->strategy;
    policy->is_named &= policy->mode != TABLE_MODE_OBSERVE;
    policy->is_followed = policy->has_guard || policy->rank;
}

static KeyColumns make_key(uint64_t table, const Column **columns, const uint64_t *parent_ids, size_t count,
                           Arena *arena)
{
    uint64_t *ids = ARENA_NEW(arena, uint64_t, count);
    KeyColumns key = {.table = table, .columns = columns, .ids = ids, .count = count, .is_exact = true};
    for (size_t i = 0; i < count; i++) {
        ids[i] = parent_ids ? parent_ids[i] : key_column_id(columns[i]);
        key.kind += ids[i];
        key.is_exact &= key_is_exact(columns[i]);
    }
    return key;
}

KeyColumns target_key(const UniqueKey *unique, Arena *arena)
{
    KeyColumns key = make_key(key_table_id(unique->owner), unique->columns, NULL, unique->count, arena);
    key.is_primary = unique->is_primary;
    key.counts_nulls = unique->counts_nulls;
    return key;
}

/* An INSERT puts its rows into the very table that it names. */
size_t target_key_count(const Target *target)
{
    const Access *access = target->access;
    bool reaches_heirs = target->table->has_heirs && !access->is_only && !access->offered.width;
    return reaches_heirs ? 0 : target->table->key_count;
}

bool match_pins(const Match *match, size_t index)
{
    const Condition *condition = match->condition;
    for (size_t row = 0; row < condition->height; row++) {
        const Operand *operand = &condition->operands[row * condition->width + index];
        if (operand->kind == OPERAND_UNKNOWN || !match->columns[index] ||
            !key_cast_keeps_value(operand->cast, match->columns[index]))
            return false;
    }
    return condition->height > 0;
}

static bool identifies_rows(const Target *target, const char *name)
{
    FOR_EACH (key, target->table->keys, target_key_count(target)) {
        if (key->count == 1 && !strcmp(key->columns[0]->name, name))
            return true;
    }
    return !strcmp(name, "ctid") && target->table->storage_count == 1;
}

static Match bind_condition(const Builder *builder, const Condition *condition)
{
    const Table *table = builder->target->table;
    const Column **columns = ARENA_NEW(builder->arena, const Column *, condition->width);
    bool holds = !condition->if_unique || identifies_rows(builder->target, condition->if_unique);
    for (size_t i = 0; holds && i < condition->width; i++) {
        if (condition->columns)
            columns[i] = table_column(table, condition->columns[i]);
        else if (i < table->column_count)
            columns[i] = &table->columns[i];
    }
    return (Match){columns, condition};
}

/* The columns that these matches give constants for, as a key that need not be unique. */
static KeyColumns pinned_columns(const Builder *builder, const Match *matches, size_t count)
{
    const Column **columns = ARENA_NEW(builder->arena, const Column *, builder->target->table->column_count);
    KeyColumns pinned = {.columns = columns};
    FOR_EACH (match, matches, count) {
        for (size_t i = 0; i < match->condition->width; i++) {
            if (match_pins(match, i) && !target_key_has(&pinned, match->columns[i]))
                columns[pinned.count++] = match->columns[i];
        }
    }
    return make_key(builder->target->id, columns, NULL, pinned.count, builder->arena);
}

static bool pins_all(const KeyColumns *pinned, const Column *const *columns, size_t count)
{
    FOR_EACH (column, columns, count) {
        if (!target_key_has(pinned, *column))
            return false;
    }
    return true;
}

static bool may_be_arbiter(const UniqueKey *unique, const Access *access)
{
    if (access->conflict_constraint)
        return !strcmp(unique->name, access->conflict_constraint);
    if (!access->conflict_columns.count)
        return true;
    FOR_EACH (column, unique->columns, unique->count) {
        if (!column_set_has(&access->conflict_columns, (*column)->name))
            return false;
    }
    return true;
}

static bool has_only_keys(const Target *target)
{
    size_t tested = 0;
    FOR_EACH (match, target->matches, target->match_count)
        tested += match->condition->width;
    bool is_by_offered_rows = target->matches == &target->offered;
    return target->lookup.count && !target->access->has_other_conditions &&
           (is_by_offered_rows || tested == target->lookup.count);
}

/* Where no key is enforced, a row is known by where it lies, for as long as nobody changes it. */
static KeyColumns place_key(Arena *arena)
{
    static const Column TABLE = {"tableoid",         "tableoid", .id = 1, .equals = "=", .type_class = TYPE_TEXT,
                                 .is_readable = true};
    static const Column PLACE = {"ctid", "ctid", .id = 2, .equals = "=", .type_class = TYPE_TEXT, .is_readable = true};
    static const Column *columns[] = {&TABLE, &PLACE};
    return make_key(0, columns, NULL, COUNT_OF(columns), arena);
}

static void find_identities(const Builder *builder)
{
    Target *target = builder->target;
    const Table *table = target->table;
    size_t count = target_key_count(target);
    bool is_in_hierarchy = table->has_heirs || (table->relative_count > 1 && table->storage_count == 1);
    if (table->shows_system_columns && (!count || !table->keys->is_primary || is_in_hierarchy))
        target->identities[target->identity_count++] = place_key(builder->arena);
    FOR_EACH (unique, table->keys, count) {
        KeyColumns key = target_key(unique, builder->arena);
        if (!key_is_readable(&key))
            continue;
        target->order = target->order.count ? target->order : key;
        if (target->identity_count < MOST_KINDS)
            target->identities[target->identity_count++] = key;
    }
}

static void find_lookup(const Builder *builder)
{
    Target *target = builder->target;
    const Access *access = target->access;
    bool is_by_offered_rows = access->inserts && !access->condition_count &&
                              (!access->updates || access->conflict_constraint || access->conflict_columns.count);
    target->offered = bind_condition(builder, &access->offered);
    target->matches = is_by_offered_rows ? &target->offered : ARENA_NEW(builder->arena, Match, access->condition_count);
    target->match_count = is_by_offered_rows ? 1 : access->condition_count;
    for (size_t i = 0; i < access->condition_count; i++)
        target->matches[i] = bind_condition(builder, &access->conditions[i]);

    KeyColumns pinned = pinned_columns(builder, target->matches, target->match_count);
    FOR_EACH (unique, target->table->keys, target_key_count(target)) {
        if (!target->lookup.count && pins_all(&pinned, unique->columns, unique->count) &&
            may_be_arbiter(unique, access))
            target->lookup = target_key(unique, builder->arena);
    }
    /* `= $1` finds no NULL, but the conflict of an upsert can. */
    target->lookup.counts_nulls &= access->offered.width > 0;
    target->has_only_keys = has_only_keys(target);
    size_t parts = 0;
    FOR_EACH (column, pinned.columns, pinned.count)
        if ((*column)->is_unique_key && key_is_exact(*column))
            pinned.columns[parts++] = *column;
    target->pinned = target->lookup.count ? target->lookup : make_key(0, pinned.columns, NULL, parts, builder->arena);
}

const char *target_label(TableLabel table, Arena *arena)
{
    return arena_printf(arena, "%s.%s", table.schema, table.name);
}

static void find_parents(const Builder *builder)
{
    Target *target = builder->target;
    const Table *table = target->table;
    const Rules *rules = builder->context->rules;
    KeyColumns pinned = pinned_columns(builder, &target->offered, 1);
    target->parents = ARENA_NEW(builder->arena, Parent, table->foreign_key_count);
    FOR_EACH (foreign, table->foreign_keys, table->foreign_key_count) {
        if (foreign->is_deferrable || !pins_all(&pinned, foreign->columns, foreign->count))
            continue;
        Parent *parent = &target->parents[target->parent_count++];
        parent->key = make_key(key_table_id(foreign->parent), foreign->columns, foreign->parent_column_ids,
                               foreign->count, builder->arena);
        for (const TableRule *rule = NULL;
             (rule = rules_next_for_table(rules, foreign->parent.schema, foreign->parent.name, rule));) {
            parent->is_followed |= rule->rank || rule->guard_count;
            parent->is_named = true;
        }
        parent->label = target_label(foreign->parent, builder->arena);
    }
}

static bool ends_with(const char *name, const char *ending)
{
    size_t length = strlen(name), wanted = strlen(ending);
    return length >= wanted && strcmp(name + length - wanted, ending) == 0;
}

/* Nobody computes an assignee_id from the one before. */
static bool is_identifier(const Column *column)
{
    static const char *const ENDINGS[] = {"_id", "_ID", "Id", "ID", "_by", "_BY", "By", "_pid"};
    FOR_EACH (ending, ENDINGS, COUNT_OF(ENDINGS))
        if (ends_with(column->base_label, *ending))
            return true;
    return column->is_foreign_key || neutral_word_is_among(text_of(column->base_label), "id pid ");
}

static bool is_watched(const Builder *builder, const Column *column)
{
    const Table *table = builder->target->table;
    if (!table->has_rows || table->is_temporary || !column->id || column->is_unique_key || column->is_generated ||
        builder->is_ignored[column - table->columns])
        return false;
    Watch watch = builder->context->watch;
    return (watch == WATCH_ALL || (watch == WATCH_NUMBERS && key_is_number(column))) && !is_identifier(column);
}

static bool track(const Builder *builder, const Column *column, Tracked *tracked)
{
    bool is_guarded = builder->is_guarded[column - builder->target->table->columns];
    *tracked = (Tracked){.column = column, .id = key_column_id(column), .is_guarded = is_guarded};
    return is_guarded || column == builder->target->policy.version || is_watched(builder, column);
}

static bool is_in_primary_key(const Table *table, const Column *column)
{
    return table->key_count && table->keys->is_primary &&
           target_key_has(&(KeyColumns){.columns = table->keys->columns, .count = table->keys->count}, column);
}

static void find_changes(const Builder *builder)
{
    Target *target = builder->target;
    const Table *table = target->table;
    bool *is_assigned = ARENA_NEW(builder->arena, bool, table->column_count);
    size_t room = target->access->assignment_count;
    FOR_EACH (column, table->columns, table->column_count)
        room += column->is_set_by_trigger;
    target->changes = ARENA_NEW(builder->arena, Tracked, room + 1);
    FOR_EACH (assignment, target->access->assignments, target->access->assignment_count) {
        const Column *column = table_column(table, assignment->column);
        if (!column || assignment_is_column_itself(assignment))
            continue;
        is_assigned[column - table->columns] = true;
        target->changes_key |= column->is_unique_key;
        /* ORMs write other unique columns back unchanged, which takes no stronger lock. */
        if (is_in_primary_key(table, column))
            target->row_lock = LOCK_UPDATE;
        if (column == target->policy.version)
            target->version_change = assignment;
        if (track(builder, column, &target->changes[target->change_count]))
            target->changes[target->change_count++].assignment = assignment;
    }
    FOR_EACH (column, table->columns, table->column_count) {
        if (target->access->updates && column->is_set_by_trigger && !is_assigned[column - table->columns])
            target->change_count += track(builder, column, &target->changes[target->change_count]);
    }
}

/* Some ORMs test xmin, which every write changes. */
static void find_checks(const Builder *builder)
{
    Target *target = builder->target;
    const Access *access = target->access;
    const Column *version = target->policy.version;
    bool checks_row = column_set_has(&access->compared, "xmin");
    target->witnesses = ARENA_NEW(builder->arena, Tracked, access->compared.count + access->assignment_count + 1);
    FOR_EACH (name, access->compared.names, access->compared.count) {
        const Column *column = table_column(target->table, *name);
        target->witness_count += column && track(builder, column, &target->witnesses[target->witness_count]);
    }
    FOR_EACH (assignment, access->assignments, access->assignment_count) {
        const Column *column = assignment->holding ? table_column(target->table, assignment->column) : NULL;
        if (!column || assignment_is_column_itself(assignment))
            continue;
        bool is_key = column->is_unique_key || column->is_foreign_key;
        checks_row |= column == version && (assignment->holding == HELD_EQUAL || assignment->holding == HELD_BELOW);
        if (assignment->holding == HELD_EQUAL && (column == version || (!is_key && !target->checked)))
            target->checked = column;
        if (assignment->holding != HELD_BELOW)
            continue;
        bool is_tracked = track(builder, column, &target->witnesses[target->witness_count]);
        target->witness_count += is_tracked;
        target->is_last_write_wins |= !is_tracked;
    }
    FOR_EACH (change, target->changes, target->change_count)
        change->is_checked = checks_row;
}

static void find_seen(const Builder *builder)
{
    Target *target = builder->target;
    const Access *access = target->access;
    Buffer seen = {0}, watched = {0};
    bool locks_for_guard = false;
    target->unshown = ARENA_NEW(builder->arena, uint64_t, target->policy.has_guard ? target->table->column_count : 0);
    FOR_EACH (column, target->table->columns, target->table->column_count) {
        Tracked tracked;
        if (!track(builder, column, &tracked))
            continue;
        target->has_watched |= !tracked.is_guarded;
        bool is_returned = column_set_has(&access->returned, column->name);
        if ((is_returned || column_set_has(&access->tested, column->name)) && !locks_for_guard) {
            locks_for_guard = tracked.is_guarded;
            target->reason_to_lock = locks_for_guard || !target->reason_to_lock ? column : target->reason_to_lock;
        }
        if (!is_returned && tracked.is_guarded)
            target->unshown[target->unshown_count++] = tracked.id;
        if (!is_returned)
            continue;
        target->sees_guarded |= tracked.is_guarded;
        target->sees_watched |= !tracked.is_guarded;
        BUFFER_PUSH(tracked.is_guarded ? &seen : &watched, tracked);
    }
    target->reads_guarded = locks_for_guard;
    buffer_append_text(&seen, buffer_text(&watched));
    target->seen = arena_copy(builder->arena, seen.data, seen.length);
    target->seen_count = BUFFER_COUNT(&seen, Tracked);
    buffer_free(&seen);
    buffer_free(&watched);
}

static void find_guarded(const Builder *builder)
{
    Target *target = builder->target;
    const Match *offered = &target->offered;
    target->guarded = ARENA_NEW(builder->arena, Tracked, offered->condition->width + 1);
    FOR_EACH (column, offered->columns, offered->condition->width) {
        Tracked *tracked = &target->guarded[target->guarded_count];
        target->guarded_count += *column && track(builder, *column, tracked) && tracked->is_guarded;
    }
}

/* The table locks below SHARE stop no writer; pg_dump takes them in an order of its own. */
static void find_lock_modes(Target *target, const Facts *facts)
{
    enum { POSTGRES_SHARE = 5, POSTGRES_SHARE_ROW_EXCLUSIVE = 6 };
    const Access *access = target->access;
    if (facts->kind == STATEMENT_TRUNCATE || facts->table_lock > POSTGRES_SHARE_ROW_EXCLUSIVE) {
        target->table_lock = LOCK_TABLE_EXCLUSIVE;
    } else if (facts->table_lock >= POSTGRES_SHARE) {
        target->table_lock = facts->table_lock == POSTGRES_SHARE ? LOCK_TABLE_SHARE : LOCK_TABLE_SHARE_ROW_EXCLUSIVE;
    } else if (target_writes(target)) {
        target->table_lock = LOCK_TABLE_ROW_EXCLUSIVE;
        if (access->updates || access->deletes)
            target->row_lock = access->deletes ? LOCK_UPDATE : LOCK_NO_KEY_UPDATE;
    } else if (access->lock != ROW_LOCK_NONE) {
        target->table_lock = LOCK_TABLE_ROW_SHARE;
        target->row_lock = (LockMode)access->lock;
    }
}

static void find_name(Target *target, const PlanContext *context, Arena *arena)
{
    TableName written = target->access->table;
    target->name = (TableLabel){arena_string(arena, written.schema ? written.schema : context->schema), written.name};
    if (target->table)
        target->name = target->table->label;
    target->label = target_label(target->name, arena);
    target->id = key_table_id(target->name);
}

void target_build(Target *target, const Facts *facts, const PlanContext *context, Arena *arena)
{
    size_t columns = target->table ? target->table->column_count : 0;
    Builder builder = {target, context, arena, ARENA_NEW(arena, bool, columns), ARENA_NEW(arena, bool, columns)};
    find_name(target, context, arena);
    apply_rules(&builder, facts);
    find_lock_modes(target, facts);
    if (!target->table)
        return;
    find_identities(&builder);
    find_lookup(&builder);
    find_changes(&builder);
    find_checks(&builder);
    find_seen(&builder);
    if (target->access->inserts) {
        find_parents(&builder);
        find_guarded(&builder);
    }
}

static bool is_moved_by(const Target *source, const Column *column)
{
    FOR_EACH (shown, source->table->columns, source->table->column_count) {
        if (shown->id == column->id)
            return column_set_has(&source->access->moved, shown->name) ||
                   (!target_writes(source) && column_set_has(&source->access->returned, shown->name));
    }
    return false;
}

void target_weigh_changes(Target *target, const Plan *plan, const Facts *facts)
{
    const RowFilter *filter = target->access->filter;
    bool is_repeatable =
        filter && target->table && !target->table->is_volatile && !(filter->calls_functions && plan->calls_volatile);
    target->filter = is_repeatable ? filter : NULL;
    if (!target_writes(target))
        return;
    FOR_EACH (other, plan->targets, plan->target_count) {
        size_t index = (size_t)(other->access - facts->accesses);
        bool is_locking_read =
            !target_writes(other) && lock_mode_stops_writers(other->row_lock) && index < MOST_SOURCES;
        if (other->id != target->id || !other->table)
            continue;
        target->is_written_twice |= other != target && target_writes(other);
        target->locked_accesses |= is_locking_read ? UINT64_C(1) << index : 0;
        FOR_EACH (change, target->changes, target->change_count)
            change->is_moved |= (is_locking_read || other == target) && is_moved_by(other, change->column);
    }
    FOR_EACH (change, target->changes, target->change_count) {
        NewValue worst = classify(target, change, NULL);
        bool may_overdraw = change->is_guarded && worst.may_lower && !change->is_checked;
        target->needs_joins |= may_overdraw && filter && filter->from.is_there;
        change->is_in_question =
            may_overdraw || worst.kind == WRITE_OVERWRITE || (worst.kind == WRITE_RECOUNT && change->is_guarded);
    }
}
