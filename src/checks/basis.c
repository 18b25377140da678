#include "checks/basis.h"

#include "base/hash.h"
#include "plan/clock.h"
#include "track/engine_state.h"

#include <sys/param.h>

static bool is_in_transaction(const ReadSet *read_set, const Sighting *sighting)
{
    return sighting->serial >= read_set->transaction_start;
}

static bool has_expired(const Engine *engine, const Sighting *sighting)
{
    return !is_in_transaction(&engine->read_set, sighting) &&
           engine->now - sighting->time >= engine->policy->read_window * UINT64_C(1000);
}

static bool is_comparable(const Engine *engine, const Column *column, const Sighting *sighting)
{
    static const Style STYLES[] = {
        [TYPE_OPAQUE] = STYLE_OF_OTHERS, [TYPE_INEXACT] = STYLE_OF_NUMBERS, [TYPE_DATE] = STYLE_OF_OTHERS};
    TypeClass type_class = column->type_class;
    bool has_fixed_style = type_class == TYPE_INTEGER || type_class == TYPE_DECIMAL || sighting->form != SEEN_TEXT;
    if (sighting->novelty == NOVELTY_MISSED)
        return true;
    return sighting_has_value(sighting) && column->is_readable &&
           (has_fixed_style || sighting->serial > engine->restyled_at[STYLES[type_class]]);
}

/* Under several keys: the first read since the client's last lock or error, or else the latest. */
static bool is_better_basis(const ReadSet *read_set, const Sighting *next, const Sighting *best)
{
    bool are_current = MIN(next->serial, best->serial) > read_set->rebased_at && is_in_transaction(read_set, next) &&
                       is_in_transaction(read_set, best);
    bool are_reads = next->is_selected && best->is_selected && sighting_has_value(next) && sighting_has_value(best) &&
                     !next->is_superseded && !best->is_superseded;
    return are_current && are_reads ? next->serial < best->serial : next->serial > best->serial;
}

static const Sighting *find_read(const Write *write, uint64_t column)
{
    Engine *engine = write->subject->engine;
    const Sighting *best = NULL;
    FOR_EACH (id, write->ids, write->id_count) {
        const Sighting *next = *id ? read_set_find(&engine->read_set, *id, column) : NULL;
        if (next && !has_expired(engine, next) && (!best || is_better_basis(&engine->read_set, next, best)))
            best = next;
    }
    return best;
}

/* The lock that the transaction has held longest, under any key of the row. */
static LockState find_lock(const Write *write)
{
    LockState found = {0};
    FOR_EACH (id, write->ids, write->id_count) {
        LockState next = locks_find(&write->subject->engine->transaction.locks, *id);
        LockModes held = found.held | next.held;
        if (lock_stops_writers(next.held) && (!lock_stops_writers(found.held) || next.held_at < found.held_at))
            found = next;
        found.held = held;
    }
    return found;
}

static Basis start_basis(const Write *write)
{
    const Sighting *read = find_read(write, write->change->id);
    Basis basis = {FINDING_SAFE, {write->row, .change = write->change}, read, .place = READ_NONE};
    if (read)
        basis.place = is_in_transaction(&write->subject->engine->read_set, read) ? READ_IN_TRANSACTION : READ_EARLIER;
    return basis;
}

static Basis with_finding(Basis basis, BasisFinding finding)
{
    basis.finding = finding;
    return basis;
}

static Basis with_check(Basis basis, CheckKind kind)
{
    basis.check.kind = kind;
    if (kind == CHECK_VALUE && basis.read)
        basis.check.sighting = *basis.read;
    return with_finding(basis, FINDING_CHECK);
}

/* The serial of the latest statement of this transaction that did so to rows which are not known one by one, or 0. */
static uint64_t unlisted_at(const Write *write, uint64_t column, Cover cover)
{
    const ReadSet *read_set = &write->subject->engine->read_set;
    uint64_t serial = read_set_unlisted_reads(read_set, write->use->target->id, column, 0).at[cover];
    return read_set_is_in_force(read_set, serial) ? serial : 0;
}

/* A plain read of rows that are not known, as under LIMIT, need not have shown this row. So it does not replace a read
 * of the row in this transaction, which can be verified. */
static uint64_t plain_read_at(const Write *write, uint64_t since)
{
    bool has_basis = since && since >= write->subject->engine->read_set.transaction_start;
    return has_basis ? 0 : unlisted_at(write, write->change->id, COVER_NONE);
}

/* Whether holding the row shows that its column was read under the lock. It does if no lock that left the column unread
 * came after the last read of unknown rows. Past the list of locks, that cannot be told any more. */
static bool is_seen_if_held(const Write *write, LockState lock, uint64_t since)
{
    const Target *target = write->use->target;
    uint64_t column = write->change->id;
    uint64_t locked_read_at = unlisted_at(write, column, COVER_ROW_LOCKS);
    uint64_t read_at = MAX(locked_read_at, plain_read_at(write, since));
    uint64_t blind_lock_at = unlisted_at(write, column + LOCKED_ROWS, COVER_ROW_LOCKS);
    if (read_at <= since || !target->table->shows_system_columns || target->locked_accesses ||
        lock.held == LOCK_BIT(LOCK_KEY_SHARE))
        return false;
    if (locked_read_at && write->subject->engine->transaction.locks.is_full)
        return true;
    return !lock_stops_writers(lock.held) && (locked_read_at || blind_lock_at) && blind_lock_at < read_at;
}

/* The client locked the row first, and then read the column in some form. */
static bool was_read_under_lock(const Write *write, LockState lock, uint64_t since)
{
    uint64_t column = write->change->id;
    uint64_t read_at = MAX(unlisted_at(write, column, COVER_ROW_LOCKS), plain_read_at(write, since));
    if (write->use->target->access->is_at_cursor && unlisted_at(write, column, COVER_CURSOR))
        return true;
    return unlisted_at(write, column, COVER_TABLE) > since || (read_at > since && lock_was_held_by(lock, read_at));
}

bool basis_may_be_elsewhere(const Write *write)
{
    uint64_t column = write->change->id + write->kind;
    return write->kind && (unlisted_at(write, column, COVER_NONE) || unlisted_at(write, column, COVER_ROW_LOCKS) ||
                           unlisted_at(write, column, COVER_TABLE));
}

/* A recount sees every earlier writer of the row once the row is locked. */
static bool recount_is_safe(const Write *write, LockState lock)
{
    const Engine *engine = write->subject->engine;
    return lock_stops_writers(lock.held) || engine_holds_table(engine, write->use->target) ||
           transaction_has_snapshot(&engine->pipeline.predicted);
}

Basis basis_of_guarded(const Write *write)
{
    const Engine *engine = write->subject->engine;
    const Target *target = write->use->target;
    Basis basis = start_basis(write);
    const Sighting *read = basis.read;
    LockState lock = find_lock(write);
    bool is_recount = write->value.kind == WRITE_RECOUNT;
    uint64_t since = read && sighting_has_value(read) ? read->serial : 0;
    if ((lock.held & LOCK_BIT(LOCK_INSERTED)) || (read && read_set_is_protected(&engine->read_set, read)) ||
        was_read_under_lock(write, lock, since) || (is_recount && recount_is_safe(write, lock)))
        return basis;
    /* The statement's own lock would come after its snapshot; the prelude's comes before. */
    basis.check.locks = is_recount && target->locked_accesses;
    if (basis.check.locks)
        return with_check(basis, CHECK_CLEARED);

    bool may_verify = basis.place == READ_IN_TRANSACTION || engine->policy->outside_transaction == OUTSIDE_VERIFY;
    bool verifies = read && may_verify && is_comparable(engine, write->change->column, read);
    basis.check.spares_held = is_seen_if_held(write, lock, since);
    if (is_recount && target->table->shows_system_columns)
        basis.check.spares_held |= unlisted_at(write, write->change->id + LOCKED_ROWS, COVER_ROW_LOCKS) != 0;
    /* A row that this transaction wrote is one that it inserted, unless it has also updated rows that are not known. */
    bool may_be_inserted = !verifies && !lock_stops_writers(lock.held) && target->table->shows_system_columns &&
                           unlisted_at(write, INSERTED_ROWS, COVER_ROW_LOCKS) &&
                           !unlisted_at(write, write->change->id + LOCKED_ROWS, COVER_ROW_LOCKS);
    basis.check.spares_own = basis.check.spares_held || may_be_inserted;
    return with_check(basis, verifies ? CHECK_VALUE : CHECK_UNSEEN);
}

static Value number_seen(const Write *write, const Sighting *read)
{
    const Column *column = write->change->column;
    if (!read || read->is_digest || !sighting_has_value(read))
        return (Value){0};
    Text bytes = {read->form == SEEN_NULL ? NULL : read->bytes, read->length};
    return key_canonical_number(value_of_field(bytes, read->form == SEEN_BINARY, column->type),
                                write->subject->arguments.arena);
}

static Value number_written(const Write *write)
{
    Value value = write->value.value;
    value.type = value.type ? value.type : write->change->column->type;
    return key_canonical_number(value, write->subject->arguments.arena);
}

static uint64_t hash_number_value(Value number)
{
    return number.form == VALUE_UNKNOWN ? 0 : hash_text(number.form, number.bytes) | 1U;
}

WrittenValue basis_written_value(const Write *write, const Sighting *read)
{
    Value written = number_written(write);
    return (WrittenValue){hash_number_value(written), hash_number_value(number_seen(write, read)),
                          .is_zero = written.form == VALUE_NULL || text_is(written.bytes, "0")};
}

bool basis_is_amount(const Write *write, const Sighting *read)
{
    const Column *column = write->change->column;
    if (strncmp(column->type_name, "timestamp", strlen("timestamp")) == 0)
        return write->value.value.form == VALUE_NULL;
    Arena *arena = write->subject->arguments.arena;
    Value written = number_written(write), sample = write->value.sample;
    sample.type = sample.type ? sample.type : column->type;
    return !key_is_number(column) ||
           !(clock_is_reading(key_canonical_number(sample, arena), arena) || clock_is_reading(written, arena) ||
             clock_is_reading(number_seen(write, read), arena));
}

/* What the connection wrote is a basis only for saving the same copy again. */
static bool can_be_basis(const Write *write, const Sighting *read, ReadPlace place)
{
    if (read->is_selected || place == READ_IN_TRANSACTION)
        return true;
    WrittenValue written = basis_written_value(write, read);
    return read->form == SEEN_WRITTEN && written.value && written.value == written.basis;
}

/* The latest read that may have shown any value of the table, as through a function. */
static uint64_t indirect_read_at(const ReadSet *read_set, uint64_t table)
{
    return MAX(read_set_unlisted_reads(read_set, table, EVERY_COLUMN, 0).at[COVER_NONE],
               read_set_unlisted_reads(read_set, EVERY_TABLE, EVERY_COLUMN, 0).at[COVER_NONE]);
}

/* A read of rows that could not be told apart may have shown a newer value. If it locked them, the server knows. */
static bool weigh_later_reads(const Write *write, const Sighting *read, ValueCheck *check)
{
    const ReadSet *read_set = &write->subject->engine->read_set;
    UnlistedReads reads = read_set_unlisted_reads(read_set, write->use->target->id, write->change->id, write->kind);
    check->spares_held = reads.at[COVER_ROW_LOCKS] > read->serial;
    return MAX(reads.at[COVER_NONE], reads.at[COVER_TABLE]) <= read->serial &&
           indirect_read_at(read_set, write->use->target->id) <= read->serial &&
           (!check->spares_held || read_set_is_in_force(read_set, reads.at[COVER_ROW_LOCKS]));
}

/* `SET version = version + 1 WHERE version = 4`, where no read of the row showed the version: the client has another
 * source than that read. */
static bool checks_unread_version(const Write *write)
{
    const Target *target = write->use->target;
    for (size_t i = 0; target->checked && i < target->change_count; i++) {
        if (target->changes[i].column == target->checked)
            return target->changes[i].assignment->value.kind == FORMULA_ADD && !find_read(write, target->changes[i].id);
    }
    return false;
}

static void add_witnesses(const Write *write, ValueCheck *check)
{
    const Target *target = write->use->target;
    Witness *witnesses = ARENA_NEW(write->subject->arguments.arena, Witness, target->witness_count);
    check->witnesses = witnesses;
    FOR_EACH (tracked, target->witnesses, target->witness_count) {
        const Sighting *read = tracked->id == write->change->id ? NULL : find_read(write, tracked->id);
        if (read && is_comparable(write->subject->engine, tracked->column, read))
            witnesses[check->witness_count++] = (Witness){tracked->column, *read};
    }
}

Basis basis_of_watched(const Write *write)
{
    const Engine *engine = write->subject->engine;
    const Target *target = write->use->target;
    Basis basis = start_basis(write);
    const Sighting *read = basis.read;
    if (read && read_set_is_protected(&engine->read_set, read))
        return basis;
    if (!read || !sighting_has_value(read) || !can_be_basis(write, read, basis.place))
        return with_finding(basis, FINDING_NO_READ);

    OwnDoing own = read_set_own_doing(&engine->read_set, target->id, write->kind, read);
    own.in_transaction |= engine_awaits(engine, engine->pipeline.effects_at);
    bool is_latest = weigh_later_reads(write, read, &basis.check);
    basis.check.spares_own = own.in_transaction || basis.check.spares_held;
    basis.check.spares_from_xid = own.from_xid;
    bool needs_xmin = basis.check.spares_own || own.from_xid;
    if (!is_latest || own.is_unknown || (needs_xmin && !target->table->shows_system_columns) ||
        !is_comparable(engine, write->change->column, read) || target->is_last_write_wins ||
        checks_unread_version(write))
        return with_finding(basis, FINDING_UNPROVEN);
    if (target->witness_count)
        add_witnesses(write, &basis.check);
    return with_check(basis, CHECK_VALUE);
}
