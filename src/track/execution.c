#include "track/execution.h"

#include "track/engine_state.h"

#include <assert.h>
#include <stdlib.h>

enum { MOST_FREE_EXECUTIONS = 2048 };

static void execution_free(Execution *execution)
{
    arena_free(&execution->arena);
    free(execution);
}

void execution_free_spares(EngineHost *host)
{
    for (Execution *execution = host->free_executions, *next = NULL; execution; execution = next) {
        next = execution->next_free;
        execution_free(execution);
    }
}

Execution *execution_new(Engine *engine)
{
    EngineHost *host = engine->host;
    Execution *execution = host->free_executions;
    if (execution) {
        host->free_executions = execution->next_free;
        host->free_execution_count--;
    } else {
        execution = ALLOC(Execution);
    }
    *execution = (Execution){.references = 1, .arena = execution->arena};
    return execution;
}

Execution *execution_retain(Execution *execution)
{
    assert(execution->references > 0);
    execution->references++;
    return execution;
}

void execution_release(Engine *engine, Execution *execution)
{
    if (!execution || --execution->references)
        return;
    EngineHost *host = engine->host;
    FOR_EACH (use, execution->uses, execution->use_count) {
        buffer_free(&use->checks);
        if (use->owns_listing)
            buffer_free(&use->listing->rows);
    }
    execution_release(engine, execution->decision.probe);
    plan_release(execution->plan);
    if (execution->shape)
        shape_release(execution->shape);
    if (host->free_execution_count == MOST_FREE_EXECUTIONS) {
        execution_free(execution);
        return;
    }
    arena_clear(&execution->arena);
    execution->next_free = host->free_executions;
    host->free_executions = execution;
    host->free_execution_count++;
}

Prelude *execution_refusal(Execution *execution, Verdict verdict)
{
    Prelude *prelude = ARENA_NEW(&execution->arena, Prelude, 1);
    prelude->kind = PRELUDE_REFUSE;
    prelude->sql = text_of("SELECT '" MARKER_REFUSED "'::int");
    prelude->verdict = verdict;
    prelude->verdict.action = ACTION_REFUSED;
    return prelude;
}
