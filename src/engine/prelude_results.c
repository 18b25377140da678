#include "engine/prelude_results.h"

#include "inject/listing.h"
#include "inject/verify.h"
#include "track/engine_state.h"
#include "track/findings.h"
#include "track/learn_locks.h"

#include <stdlib.h>

static void keep_row(Arena *arena, Prelude *prelude, const Text *fields, size_t count)
{
    Text *kept = ARENA_NEW(arena, Text, count);
    for (size_t i = 0; i < count; i++)
        kept[i] = value_keep(value_of_field(fields[i], false, 0), arena).bytes;
    AnswerRow row = {prelude->answer, kept, count};
    prelude->answer = arena_copy(arena, &row, sizeof row);
}

void engine_prelude_row(Engine *engine, Execution *execution, Prelude *prelude, const Text *fields, size_t count)
{
    prelude->rows++;
    const ValueCheck *check = prelude->kind == PRELUDE_COMPARE && count ? verify_find_check(prelude, fields[0]) : NULL;
    if (check && !prelude->has_differed) {
        prelude->has_differed = true;
        engine_report(engine, execution, &check->verdict, prelude);
    }
    if (prelude->kind == PRELUDE_LIST)
        listing_add_row(execution, prelude->use, fields, count);
    if (prelude->kind == PRELUDE_ANSWER)
        keep_row(&execution->arena, prelude, fields, count);
    if (prelude->kind == PRELUDE_XID && count && fields[0].data)
        engine->read_set.effects.first_xid = (uint32_t)strtoul(arena_text(&execution->arena, fields[0]), NULL, 10);
    if (prelude->kind == PRELUDE_LOCK)
        learn_read_lock_row(engine, execution, prelude, fields, count);
}

void engine_prelude_done(Engine *engine, Execution *execution, Prelude *prelude)
{
    prelude_cache_confirm(&engine->prelude_cache, prelude);
    if (prelude->kind == PRELUDE_LIST)
        listing_finish(prelude->use);
    if (execution == engine->probe) {
        execution->has_finished = true;
        return;
    }
    transaction_start(&engine->pipeline.confirmed);
    if (prelude->kind == PRELUDE_LOCK)
        learn_read_lock_done(engine, execution, prelude);
    if (prelude->verdict.target && prelude->rows && !prelude->has_differed)
        engine_report(engine, execution, &prelude->verdict, prelude);
}
