#include "track/lock_intent.h"

#include "track/engine_state.h"
#include "track/findings.h"

enum { MOST_SORTED_ROWS = 64, MOST_PARENT_ROWS = 256 };

static const char ADVISORY_LABEL[] = "advisory:locks";

static bool is_sortable(const Target *target)
{
    return target->lookup.kind == target->order.kind && target->lookup.is_exact;
}

static void weigh_row(const Engine *engine, const KeyColumns *key, const RowKey *row, bool has_order,
                      LockIntent *intent)
{
    LockState state = locks_find(&engine->transaction.locks, row->id);
    SortKey place;
    sort_key_make(&place, key->columns, row->parts, has_order ? key->count : 0);
    bool is_own = (state.asked & LOCK_BIT(LOCK_INSERTED)) != 0;
    if (!is_own && (!intent->highest.length || sort_key_compare(&place, &intent->highest) == ORDER_AFTER))
        intent->highest = place;
    if (lock_is_upgraded(state.asked, intent->mode)) {
        intent->shared_by = state.shape;
        return;
    }
    /* A row that lockgate happened to get out of order does not excuse the client's own lock of it. */
    if (lock_is_retaken(state.asked, intent->mode) && !(state.asked & LOCK_BIT(LOCK_OUT_OF_ORDER)))
        return;
    intent->is_new = true;
    if (!intent->lowest.length || sort_key_compare(&place, &intent->lowest) == ORDER_BEFORE)
        intent->lowest = place;
}

/* Unless both are known by primary key, the rows of this statement may be those of an earlier one. */
static bool may_be_retaken(const Engine *engine, const LockIntent *intent)
{
    FOR_EACH_STEP (step, &engine->transaction.lock_history) {
        if (step->table == intent->table && (step->has_hidden_rows || intent->has_hidden_rows))
            return true;
    }
    return engine->transaction.locks.is_full;
}

static void weigh_rows(const Engine *engine, const TableUse *use, LockIntent *intent)
{
    const KeyColumns *key = &use->target->lookup;
    bool has_keys = use->rows.is_known;
    intent->has_hidden_rows = !has_keys || !is_sortable(use->target);
    intent->is_new = !has_keys;
    FOR_EACH (row, use->rows.items, use->rows.count)
        weigh_row(engine, key, row, is_sortable(use->target), intent);
    intent->is_new = intent->is_new && !may_be_retaken(engine, intent) && !engine_holds_table(engine, use->target);
}

bool intent_follows_key(const Target *target)
{
    return target->access->order && target->order.count &&
           strcmp(target->access->order, target->order.columns[0]->name) == 0;
}

bool intent_of_use(const Engine *engine, const Execution *execution, TableUse *use, LockIntent *intent)
{
    const Target *target = use->target;
    bool is_of_table = execution->facts->kind == STATEMENT_LOCK_TABLE;
    LockMode mode = is_of_table ? target->table_lock : use->is_read_locked ? LOCK_NO_KEY_UPDATE : use->row_lock;
    if (mode == LOCK_NONE)
        return false;
    *intent = (LockIntent){.use = use,
                           .table = target->id,
                           .label = target->label,
                           .rank = target->policy.rank,
                           .mode = mode,
                           .is_ours = use->is_read_locked,
                           .never_waits = target->access->never_waits};
    LockState table = locks_find(&engine->transaction.locks, target->id);
    if (is_of_table)
        intent->is_new = intent->has_hidden_rows = !lock_is_retaken(table.asked, mode);
    else
        weigh_rows(engine, use, intent);
    if (target->table_lock && lock_is_upgraded(table.asked, target->table_lock))
        intent->shared_by = table.shape;
    return true;
}

/* All advisory locks are rows of one table. Their keys are values, so they are compared here and never logged. */
bool intent_of_advisory_lock(const Case *subject, const AdvisoryLock *lock, LockIntent *intent, LockRequest *request)
{
    static const Column NUMBER = {.type_name = "int8", .type_class = TYPE_INTEGER, .type = OID_INT8};
    static const Column *columns[] = {&NUMBER, &NUMBER};
    static const uint64_t IDS[] = {1, 2};
    if (!lock->is_transaction_level)
        return false;
    *intent = (LockIntent){.table = key_name_only_id(ADVISORY_LABEL), .label = ADVISORY_LABEL, .mode = LOCK_UPDATE};
    KeyColumns key = {intent->table, columns, IDS, lock->key_count, .is_primary = true, .is_exact = true};
    Value parts[COUNT_OF(columns)];
    for (size_t i = 0; i < key.count; i++) {
        parts[i] =
            key_canonical(operand_value(&subject->arguments, &lock->keys[i]), &NUMBER, &subject->execution->arena);
        intent->has_hidden_rows |= parts[i].form != VALUE_TEXT;
    }
    *request = (LockRequest){0};
    intent->is_new = intent->has_hidden_rows;
    if (!intent->has_hidden_rows) {
        RowKey row = {row_id(&key, parts), parts};
        weigh_row(subject->engine, &key, &row, true, intent);
        *request = (LockRequest){row.id, .mode = LOCK_UPDATE};
    }
    intent->is_new = intent->is_new && !may_be_retaken(subject->engine, intent);
    return true;
}

static void push_request(Buffer *requests, uint64_t what, LockMode mode)
{
    LockRequest request = {what, .mode = mode};
    BUFFER_PUSH(requests, request);
}

/* Few enough for an insertion sort, which also copes with keys that have no order. */
static void sort_rows(const KeyColumns *key, RowKey *rows, size_t count)
{
    SortKey places[MOST_SORTED_ROWS];
    for (size_t i = 0; i < count; i++) {
        RowKey row = rows[i];
        SortKey place;
        sort_key_make(&place, key->columns, row.parts, key->count);
        size_t at = i;
        for (; at > 0 && sort_key_compare(&place, &places[at - 1]) == ORDER_BEFORE; at--) {
            places[at] = places[at - 1];
            rows[at] = rows[at - 1];
        }
        places[at] = place;
        rows[at] = row;
    }
}

/* Of several rows, a WHERE or a policy may leave any out, and the statement then waits for the others all the same. */
static void append_rows(const TableUse *use, LockMode mode, Buffer *requests)
{
    const Target *target = use->target;
    const Access *access = target->access;
    size_t count = use->rows.count;
    if (!count || !target->table)
        return;
    bool is_conditional =
        !target->has_only_keys || target->table->has_row_security || (count > 1 && access->is_limited);
    if (is_conditional && count > 1)
        return;
    RowKey sorted[MOST_SORTED_ROWS];
    const RowKey *rows = use->rows.items;
    bool ascends = use->is_read_locked ||
                   (access->order ? intent_follows_key(target) && !access->is_descending : target->policy.rank > 0);
    bool is_ordered = count > 1 && count <= MOST_SORTED_ROWS && is_sortable(target) && ascends;
    if (is_ordered) {
        rows = memcpy(sorted, rows, count * sizeof *rows);
        sort_rows(&target->lookup, sorted, count);
    }
    FOR_EACH (row, rows, count) {
        LockRequest request = {row->id, mode, count > 1 && !is_ordered, is_conditional};
        BUFFER_PUSH(requests, request);
    }
}

/* An upsert that updates its row checks no foreign key that it leaves as it is. */
static void append_parents(const Case *subject, const Target *target, Buffer *requests)
{
    if (case_is_in_transaction(subject) && !target->access->updates) {
        FOR_EACH (parent, target->parents, target->parent_count) {
            Rows rows = operands_rows(&subject->arguments, &parent->key, &target->offered, 1);
            if (rows.count > MOST_PARENT_ROWS)
                continue;
            FOR_EACH (row, rows.items, rows.count)
                push_request(requests, row->id, LOCK_KEY_SHARE);
        }
    }
}

void intent_append_requests(const Case *subject, const TableUse *use, Buffer *requests)
{
    const Target *target = use->target;
    LockMode table_lock = use->is_read_locked ? LOCK_TABLE_ROW_SHARE : target->table_lock;
    if (lock_mode_closes_table(table_lock) || (table_lock && target->policy.is_followed))
        push_request(requests, target->id, table_lock);
    if (lock_mode_closes_table(table_lock) && !target->table && !target->access->table.schema)
        push_request(requests, key_name_only_id(target->access->table.name), table_lock);
    if (use->is_read_locked || target->row_lock)
        append_rows(use, use->is_read_locked ? LOCK_NO_KEY_UPDATE : use->row_lock, requests);
    append_parents(subject, target, requests);
}

static void report_edge(Engine *engine, const Execution *execution, const LockIntent *intent, const Shape *earlier,
                        const LockStep *step, RowOrder rows)
{
    engine_report(engine, execution,
                  &(Verdict){.rule = RULE_ORDER_SEEN,
                             .action = ACTION_OBSERVED,
                             .target = intent->use ? intent->use->target : NULL,
                             .text_table = intent->label,
                             .related = earlier->id,
                             .related_text = earlier->text,
                             .related_table = step ? step->label : intent->label,
                             .related_table_id = step ? step->table : intent->table,
                             .rows = rows},
                  NULL);
}

/* The order of the tables inside one statement is the server's choice, except in LOCK TABLE. */
static void report_edges(Engine *engine, const Execution *execution, const LockIntent *intent)
{
    if (intent->shared_by)
        report_edge(engine, execution, intent, intent->shared_by, NULL, ROWS_UPGRADED);
    FOR_EACH_STEP (step, &engine->transaction.lock_history) {
        if (!intent->is_new || (step->serial == execution->serial && execution->facts->kind != STATEMENT_LOCK_TABLE))
            continue;
        KeyOrder order =
            step->table == intent->table ? sort_key_compare(&intent->lowest, &step->highest) : ORDER_UNKNOWN;
        if (step->table != intent->table)
            report_edge(engine, execution, intent, step->shape, step, ROWS_UNSTATED);
        else if (order == ORDER_AFTER || order == ORDER_BEFORE)
            report_edge(engine, execution, intent, step->shape, step,
                        order == ORDER_AFTER ? ROWS_ASCENDING : ROWS_DESCENDING);
    }
}

void intent_record(Engine *engine, Execution *execution, const LockIntent *intent)
{
    if (!intent->never_waits)
        report_edges(engine, execution, intent);
    LockStep *step = lock_history_take_step(&engine->transaction.lock_history, intent->table, execution->shape,
                                            execution->serial, engine->read_set.savepoint);
    if (!step) {
        engine->transaction.locks.is_full = true;
        return;
    }
    if (!step->label[0]) {
        step_set_label(step, intent->label);
        step->time = engine->now;
        step->rank = intent->rank;
        step->is_ours = intent->is_ours;
        step->is_timed = intent->is_ours || (intent->use && intent->use->target->policy.is_named &&
                                             (intent->mode <= LOCK_UPDATE || lock_mode_closes_table(intent->mode)));
        step->has_hidden_rows = intent->has_hidden_rows;
    }
    step->asked_at = execution->serial;
    step_raise_highest(step, &intent->highest);
}
