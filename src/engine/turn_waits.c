#include "engine/turn_waits.h"

#include "checks/turns.h"
#include "engine/judge.h"
#include "track/engine_state.h"

TurnWait engine_turn_wait(const Engine *engine)
{
    return engine->turns.wait;
}

void engine_leave_queue(Engine *engine)
{
    turns_withdraw(engine);
}

uint64_t engine_take_turn_wait_time(Engine *engine)
{
    uint64_t time = engine->turns.waited;
    engine->turns.waited = 0;
    return time;
}

const TurnCounts *engine_turn_counts(const EngineShared *shared)
{
    return &shared->turn_counts;
}

Execution *engine_refuse_cancelled(Engine *engine)
{
    turns_withdraw(engine);
    Execution *execution = engine_refuse_excess(engine, "canceling statement due to user request");
    execution->decision.preludes->verdict.rule = RULE_COUNT;
    execution->decision.preludes->verdict.sqlstate = "57014";
    return execution;
}
