/* What a session has to know of a statement that waits for its turn. */
#ifndef LOCKGATE_ENGINE_TURN_WAITS_H
#define LOCKGATE_ENGINE_TURN_WAITS_H

#include "track/execution.h"
#include "track/request.h"
#include "turns/turn_table.h"

/* `since` is 0 unless the last verdict was NEED_TURN. Judge the statement again when woken, or at `ask_again_at`. */
TurnWait engine_turn_wait(const Engine *engine);
/* The statement is not going to be sent. Harmless if it was not waiting. */
void engine_leave_queue(Engine *engine);
/* How long statements have waited since this was last asked. */
uint64_t engine_take_turn_wait_time(Engine *engine);
const TurnCounts *engine_turn_counts(const EngineShared *shared);
/* An execution that only fails, as the server fails a statement that is cancelled. */
Execution *engine_refuse_cancelled(Engine *engine);

#endif
