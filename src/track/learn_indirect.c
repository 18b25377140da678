#include "track/learn_indirect.h"

#include "plan/target.h"
#include "track/engine_state.h"
#include "track/sharing.h"

static void note_any_column(Engine *engine, const Execution *execution, uint64_t table)
{
    read_set_note_unlisted(&engine->read_set, table, EVERY_COLUMN, 0, COVER_NONE, execution->serial);
    sharing_note_gap(engine, execution, NULL);
}

/* `SELECT available ...`, or `INSERT INTO ledger SELECT balance ... FOR UPDATE`, which hands the value on. */
static bool shows_values_indirectly(const Target *target)
{
    const Access *access = target->access;
    if (target->sees_watched || !target->has_watched)
        return false;
    FOR_EACH (column, target->table->columns, target->table->column_count) {
        if (column->is_generated && key_is_number(column) && column_set_has(&access->returned, column->name))
            return true;
    }
    return lock_mode_stops_writers(target->row_lock) && (access->moved.count || access->moved.has_all);
}

void learn_indirect_reads(Engine *engine, const Execution *execution)
{
    if (!read_set_has_rows(&engine->read_set) && !(execution->request && engine->host->shared->has_merging_requests))
        return;
    /* In a statement that cannot be read, JSON_OBJECT(...) looks like a call too. */
    bool calls_function = execution->facts->kind == STATEMENT_UNREADABLE
                              ? execution->plan && execution->plan->calls_writer
                              : execution->facts->function_count > 0;
    if (calls_function && !execution->facts->access_count)
        note_any_column(engine, execution, EVERY_TABLE);
    FOR_EACH (use, execution->uses, execution->use_count) {
        const Target *target = use->target;
        if (!target->table || target_writes(target))
            continue;
        /* The catalog does not say which tables lie under a join view. */
        if (target->table->is_view && !target->table->has_rows)
            note_any_column(engine, execution, EVERY_TABLE);
        else if (shows_values_indirectly(target))
            note_any_column(engine, execution, target->id);
    }
}
