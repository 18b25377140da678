#include "checks/observed_writes.h"

#include "base/hash.h"
#include "state/key.h"
#include "track/engine_state.h"
#include "track/findings.h"

enum { MOST_CELLS = 256 }; /* of one transaction */

/* A write that has not committed yet. */
typedef struct {
    uint64_t cell, value; /* as in CellCommit */
    uint64_t serial;
    /* If a prelude found the value that it rests on still there: */
    Execution *execution; /* held */
    const ValueCheck *check;
} WrittenCell;

/* 0 if it is not known. */
static uint64_t hash_value(Engine *engine, Value value, const Column *column)
{
    arena_clear(&engine->host->arena);
    value = key_canonical(value, column, &engine->host->arena);
    return value.form == VALUE_TEXT ? hash_text(0, value.bytes) | 1U : value.form == VALUE_NULL ? 2 : 0;
}

static uint64_t hash_seen(Engine *engine, const ValueCheck *check)
{
    const Sighting *seen = &check->sighting;
    if (seen->is_digest || !sighting_has_value(seen))
        return 0;
    Text field = seen->form == SEEN_NULL ? (Text){0} : (Text){seen->bytes, seen->length};
    return hash_value(engine, value_of_field(field, seen->form == SEEN_BINARY, 0), check->change->column);
}

static const ValueCheck *find_passed_check(const Execution *execution, const Tracked *change, const RowKey *row)
{
    for (const Prelude *prelude = execution->decision.preludes; prelude; prelude = prelude->next) {
        if (prelude->kind != PRELUDE_COMPARE || prelude->has_differed)
            continue;
        FOR_EACH (check, prelude->checks, prelude->check_count) {
            if (check->change == change && check->kind == CHECK_VALUE && !check->spares_solvent && check->row &&
                check->row->id == row->id)
                return check;
        }
    }
    return NULL;
}

static void note_cell(Engine *engine, Execution *execution, const Tracked *change, const RowKey *row, NewValue value)
{
    bool is_known = value.kind == WRITE_OVERWRITE || value.value.form != VALUE_UNKNOWN;
    WrittenCell written = {.cell = hash_number(engine->transaction.locks.database + change->id, row->id),
                           .value = is_known ? hash_value(engine, value.value, change->column) : 0,
                           .serial = execution->moment,
                           .check = find_passed_check(execution, change, row)};
    /* Nothing shows that such a write changes the value. */
    bool is_in_doubt = value.kind == WRITE_UNCHANGED || (!written.value && value.kind != WRITE_ATOMIC);
    WrittenCell *place = is_in_doubt ? NULL : buffer_extend(&engine->transaction.cells, sizeof written);
    if (!place)
        return;
    written.execution = written.check ? execution_retain(execution) : NULL;
    *place = written;
}

static void note_cells(Engine *engine, Execution *execution, const TableUse *use)
{
    const Target *target = use->target;
    if (BUFFER_COUNT(&engine->transaction.cells, WrittenCell) + use->rows.count * target->change_count > MOST_CELLS)
        return;
    for (size_t i = 0; i < target->change_count; i++) {
        for (size_t row = 0; target->changes[i].assignment && row < use->rows.count; row++)
            note_cell(engine, execution, &target->changes[i], &use->rows.items[row],
                      use->written_by_row[i] ? use->written_by_row[i][row] : use->written[i]);
    }
}

static void note_writes(Engine *engine, Execution *execution, int64_t rows)
{
    if (!execution->plan->writes || (engine->policy->mode == MODE_ENFORCE && !engine->rules->has_table_modes))
        return;
    engine->transaction.commit_asked_at = execution->sent_at;
    FOR_EACH (use, execution->uses, execution->use_count) {
        int64_t count = use_row_count(execution, use, rows);
        if (use->written && count > 0 && count == (int64_t)use->rows.count &&
            !engine_enforces(engine, use->target->policy.mode))
            note_cells(engine, execution, use);
    }
}

static Need note_commit(Case *subject)
{
    subject->engine->transaction.commit_asked_at = subject->engine->now;
    return NEED_NOTHING;
}

/* A commit that was under way during the read may or may not have been seen by it. Then only the value tells. */
static bool was_missed(Engine *engine, const CellCommit *other, const ValueCheck *check)
{
    if (!other->session || other->session == engine->session)
        return false;
    if (!other->value)
        return other->asked_at > check->sighting.time;
    uint64_t seen = hash_seen(engine, check);
    return other->answered_at > check->sighting.time && seen && seen != other->value;
}

static void drop_cells(Engine *engine, uint64_t serial)
{
    Buffer *cells = &engine->transaction.cells;
    for (; cells->length; cells->length -= sizeof(WrittenCell)) {
        const WrittenCell *last = BUFFER_ITEMS(cells, WrittenCell) + BUFFER_COUNT(cells, WrittenCell) - 1;
        if (last->serial < serial)
            return;
        execution_release(engine, last->execution);
    }
    buffer_free(cells);
}

/* By its own commit, a writer has almost always seen the reply to the commit that it waited for. */
static void commit_cells(Engine *engine, bool has_committed)
{
    Buffer *cells = &engine->transaction.cells;
    if (!cells->length || !has_committed)
        return;
    const Execution *reported = NULL;
    FOR_EACH (written, BUFFER_ITEMS(cells, WrittenCell), BUFFER_COUNT(cells, WrittenCell)) {
        CellCommit own = {written->cell, engine->session, written->value, engine->transaction.commit_asked_at,
                          engine->now};
        CellCommit other = recent_commits_exchange(&engine->host->shared->recent_commits, own);
        if (!written->check || written->execution == reported || !was_missed(engine, &other, written->check))
            continue;
        reported = written->execution;
        Verdict verdict = written->check->verdict;
        verdict.holder = other.session;
        engine_report(engine, reported, &verdict, NULL);
    }
    drop_cells(engine, 0);
}

const Check observed_writes_check = {.cases = CASE_OF_COMMIT,
                                     .judge = note_commit,
                                     .on_result = note_writes,
                                     .on_undo = drop_cells,
                                     .on_end = commit_cells};
