#include "policy/judge.h"
#include "policy/lock_order.h"

#include "base/hash.h"
#include "policy/operands.h"

enum { MOST_SORTED_ROWS = 64, MOST_PARENT_ROWS = 256 };

static const char ADVISORY_LABEL[] = "advisory:locks";

static uint64_t name_only_id(const char *name)
{
    return key_table_id((TableLabel){"", name});
}

bool warden_held_table_by(const Warden *warden, const Target *target, uint64_t serial)
{
    const Locks *locks = &warden->locks;
    return locks->entries && (lock_was_held_by(locks_find(locks, target->id), serial) ||
                              lock_was_held_by(locks_find(locks, name_only_id(target->access->table.name)), serial));
}

static bool is_sortable(const Target *target)
{
    return target->lookup.kind == target->order.kind && target->lookup.is_exact;
}

static void weigh_row(const Warden *warden, const Key *key, const RowKey *row, bool has_order, Claim *claim)
{
    LockState state = locks_find(&warden->locks, row->id);
    SortKey place;
    sort_key_make(&place, key->columns, row->parts, has_order ? key->count : 0);
    bool is_own = (state.asked & LOCK_BIT(LOCK_INSERTED)) != 0;
    if (!is_own && (!claim->highest.length || sort_key_compare(&place, &claim->highest) == ORDER_AFTER))
        claim->highest = place;
    if (lock_is_upgraded(state.asked, claim->mode)) {
        claim->shared_by = state.shape;
        return;
    }
    /* A row that lockgate happened to get out of order does not excuse the client's own lock of it. */
    if (lock_is_retaken(state.asked, claim->mode) && !(state.asked & LOCK_BIT(LOCK_OUT_OF_ORDER)))
        return;
    claim->is_new = true;
    if (!claim->lowest.length || sort_key_compare(&place, &claim->lowest) == ORDER_BEFORE)
        claim->lowest = place;
}

/* Unless both are known by primary key, the rows of this statement may be those of an earlier one. */
static bool may_be_retaken(const Warden *warden, const Claim *claim)
{
    FOR_EACH_STEP (step, &warden->trail) {
        if (step->table == claim->table && (step->has_hidden_rows || claim->has_hidden_rows))
            return true;
    }
    return warden->locks.is_full;
}

static void weigh_rows(const Warden *warden, const Use *use, Claim *claim)
{
    const Key *key = &use->target->lookup;
    bool has_keys = use->rows.is_known;
    claim->has_hidden_rows = !has_keys || !is_sortable(use->target);
    claim->is_new = !has_keys;
    FOR_EACH (row, use->rows.items, use->rows.count)
        weigh_row(warden, key, row, is_sortable(use->target), claim);
    claim->is_new = claim->is_new && !may_be_retaken(warden, claim) && !warden_holds_table(warden, use->target);
}

bool claim_follows_key(const Target *target)
{
    return target->access->order && target->order.count &&
           strcmp(target->access->order, target->order.columns[0]->name) == 0;
}

bool claim_of_use(const Warden *warden, const Run *run, Use *use, Claim *claim)
{
    const Target *target = use->target;
    bool is_of_table = run->facts->kind == STATEMENT_LOCK_TABLE;
    LockMode mode = is_of_table ? target->table_lock : use->is_read_locked ? LOCK_NO_KEY_UPDATE : use->row_lock;
    if (mode == LOCK_NONE)
        return false;
    *claim = (Claim){.use = use,
                     .table = target->id,
                     .label = target->label,
                     .rank = target->policy.rank,
                     .mode = mode,
                     .is_ours = use->is_read_locked,
                     .never_waits = target->access->never_waits};
    LockState table = locks_find(&warden->locks, target->id);
    if (is_of_table)
        claim->is_new = claim->has_hidden_rows = !lock_is_retaken(table.asked, mode);
    else
        weigh_rows(warden, use, claim);
    if (target->table_lock && lock_is_upgraded(table.asked, target->table_lock))
        claim->shared_by = table.shape;
    return true;
}

/* All advisory locks are rows of one table. Their keys are values, so they are compared here and never logged. */
bool claim_of_advisory_lock(const Case *subject, const AdvisoryLock *lock, Claim *claim, LockRequest *request)
{
    static const Column NUMBER = {.type_name = "int8", .type_class = TYPE_INTEGER, .type = OID_INT8};
    static const Column *columns[] = {&NUMBER, &NUMBER};
    static const uint64_t IDS[] = {1, 2};
    if (!lock->is_transaction_level)
        return false;
    *claim = (Claim){.table = name_only_id(ADVISORY_LABEL), .label = ADVISORY_LABEL, .mode = LOCK_UPDATE};
    Key key = {claim->table, columns, IDS, lock->key_count, .is_primary = true, .is_exact = true};
    Value parts[COUNT_OF(columns)];
    for (size_t i = 0; i < key.count; i++) {
        parts[i] = key_canonical(operand_value(&subject->arguments, &lock->keys[i]), &NUMBER, &subject->run->arena);
        claim->has_hidden_rows |= parts[i].form != VALUE_TEXT;
    }
    *request = (LockRequest){0};
    claim->is_new = claim->has_hidden_rows;
    if (!claim->has_hidden_rows) {
        RowKey row = {row_id(&key, parts), parts};
        weigh_row(subject->warden, &key, &row, true, claim);
        *request = (LockRequest){row.id, .mode = LOCK_UPDATE};
    }
    claim->is_new = claim->is_new && !may_be_retaken(subject->warden, claim);
    return true;
}

static void push_request(Buffer *requests, uint64_t what, LockMode mode)
{
    LockRequest request = {what, .mode = mode};
    BUFFER_PUSH(requests, request);
}

/* Few enough for an insertion sort, which also copes with keys that have no order. */
static void sort_rows(const Key *key, RowKey *rows, size_t count)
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

/* Of several rows, a WHERE may leave any out, and the statement then waits for the others all the same. */
static void append_rows(const Use *use, LockMode mode, Buffer *requests)
{
    const Target *target = use->target;
    const Access *access = target->access;
    size_t count = use->rows.count;
    bool is_conditional = !target->has_only_keys || (count > 1 && access->is_limited);
    if (is_conditional && count > 1)
        return;
    RowKey sorted[MOST_SORTED_ROWS];
    const RowKey *rows = use->rows.items;
    bool ascends = use->is_read_locked ||
                   (access->order ? claim_follows_key(target) && !access->is_descending : target->policy.rank > 0);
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

static void append_parents(const Case *subject, const Target *target, Buffer *requests)
{
    FOR_EACH (parent, target->parents, case_is_in_transaction(subject) ? target->parent_count : 0) {
        Rows rows = operands_rows(&subject->arguments, &parent->key, &target->offered, 1);
        FOR_EACH (row, rows.items, rows.count <= MOST_PARENT_ROWS ? rows.count : 0)
            push_request(requests, row->id, LOCK_KEY_SHARE);
    }
}

void claim_append_requests(const Case *subject, const Use *use, Buffer *requests)
{
    const Target *target = use->target;
    LockMode table_lock = use->is_read_locked ? LOCK_TABLE_ROW_SHARE : target->table_lock;
    if (table_lock >= LOCK_TABLE_SHARE || (table_lock && target->policy.is_followed))
        push_request(requests, target->id, table_lock);
    if (table_lock >= LOCK_TABLE_SHARE && !target->table && !target->access->table.schema)
        push_request(requests, name_only_id(target->access->table.name), table_lock);
    if (use->is_read_locked || target->row_lock)
        append_rows(use, use->is_read_locked ? LOCK_NO_KEY_UPDATE : use->row_lock, requests);
    append_parents(subject, target, requests);
}

static void report_edge(Warden *warden, const Run *run, const Claim *claim, const Shape *earlier, const Step *step,
                        RowOrder rows)
{
    warden_report(warden, run,
                  &(Verdict){.rule = RULE_ORDER_SEEN,
                             .action = ACTION_OBSERVED,
                             .target = claim->use ? claim->use->target : NULL,
                             .text_table = claim->label,
                             .related = earlier->id,
                             .related_text = earlier->text,
                             .related_table = step ? step->label : claim->label,
                             .related_table_id = step ? step->table : claim->table,
                             .rows = rows},
                  NULL);
}

/* The order of the tables inside one statement is the server's choice, except in LOCK TABLE. */
static void report_edges(Warden *warden, const Run *run, const Claim *claim)
{
    if (claim->shared_by)
        report_edge(warden, run, claim, claim->shared_by, NULL, ROWS_UPGRADED);
    FOR_EACH_STEP (step, &warden->trail) {
        if (!claim->is_new || (step->serial == run->serial && run->facts->kind != STATEMENT_LOCK_TABLE))
            continue;
        KeyOrder order = step->table == claim->table ? sort_key_compare(&claim->lowest, &step->highest) : ORDER_UNKNOWN;
        if (step->table != claim->table)
            report_edge(warden, run, claim, step->shape, step, ROWS_UNSTATED);
        else if (order == ORDER_AFTER || order == ORDER_BEFORE)
            report_edge(warden, run, claim, step->shape, step, order == ORDER_AFTER ? ROWS_ASCENDING : ROWS_DESCENDING);
    }
}

void claim_record(Warden *warden, Run *run, const Claim *claim)
{
    if (!claim->never_waits)
        report_edges(warden, run, claim);
    Step *step = trail_take_step(&warden->trail, claim->table, run->shape, run->serial, warden->memory.savepoint);
    if (!step) {
        warden->locks.is_full = true;
        return;
    }
    if (!step->label[0]) {
        step_set_label(step, claim->label);
        step->time = warden->now;
        step->rank = claim->rank;
        step->is_ours = claim->is_ours;
        step->is_timed =
            claim->is_ours || (claim->use && claim->use->target->policy.is_named && claim->mode <= LOCK_UPDATE);
        step->has_hidden_rows = claim->has_hidden_rows;
    }
    step->asked_at = run->serial;
    step_raise_highest(step, &claim->highest);
}
