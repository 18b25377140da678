#include "checks/own_writes.h"

#include "inject/prelude.h"
#include "track/engine_state.h"

static void add_xid_bound(Case *subject)
{
    Engine *engine = subject->engine;
    Execution *execution = subject->execution;
    bool is_known = engine->transaction.has_asked_xid && !engine_awaits_boundary(engine);
    if (!execution->plan->has_effects || execution->facts->kind != STATEMENT_QUERY || is_known ||
        engine->client.is_standby || !read_set_has_rows(&engine->read_set))
        return;
    PreludeWriter writer = prelude_begin(subject, NULL);
    prelude_put(&writer, "SELECT COALESCE(pg_catalog.pg_current_xact_id_if_assigned(), "
                         "pg_catalog.pg_snapshot_xmax(pg_catalog.pg_current_snapshot()))::pg_catalog.xid");
    engine->transaction.has_asked_xid = prelude_finish(&writer, PRELUDE_XID, NULL) != NULL;
}

const Check own_writes_check = {.cases = CASE_OF_CHANGE, .inject = add_xid_bound};
