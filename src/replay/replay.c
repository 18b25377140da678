#include "replay/replay.h"

#include "replay/own_messages.h"
#include "wire/message.h"

#include <stdlib.h>

/* A cancel that comes late can fail ROLLBACK or BEGIN. */
enum { MOST_FAILED_COMMANDS = 3 };

/* What it is waiting for while it is busy. */
typedef enum { TASK_DRAIN, TASK_ROLL_BACK, TASK_RELEASE, TASK_STEP, TASK_ASK, TASK_BEGIN, TASK_FAIL } Task;

struct Replay {
    Rerun rerun;
    ReplayState state;
    Task task;
    size_t step;
    Text due; /* of the step's replies */
    Buffer answer;
    unsigned failed_commands;
    char failed_status; /* of the transaction after the error */
    ReplayOrigin origin;
    bool has_differed;
};

static const RerunStep *step_at(const Replay *replay, size_t index)
{
    return BUFFER_ITEMS(&replay->rerun.steps, RerunStep) + index;
}

static size_t last_step(const Replay *replay)
{
    return BUFFER_COUNT(&replay->rerun.steps, RerunStep) - 1;
}

static void start_task(Replay *replay, Task task)
{
    replay->state = REPLAY_BUSY;
    replay->task = task;
}

static void sync_for(Replay *replay, Task task, Buffer *out)
{
    wire_put_message(out, 'S', (Text){0});
    start_task(replay, task);
}

static void run_command(Replay *replay, Task task, const char *sql, Buffer *out)
{
    own_put_statement(out, sql, NULL, 0);
    sync_for(replay, task, out);
}

Replay *replay_start(const Journal *journal, const Failure *failure, ReplayOrigin origin, Buffer *out)
{
    Replay *replay = ALLOC(Replay);
    replay->origin = origin;
    if (!rerun_build(&replay->rerun, journal, failure)) {
        replay_free(replay);
        return NULL;
    }
    start_task(replay, TASK_DRAIN);
    if (!step_at(replay, last_step(replay))->is_synced)
        sync_for(replay, TASK_DRAIN, out);
    return replay;
}

void replay_free(Replay *replay)
{
    if (!replay)
        return;
    rerun_free(&replay->rerun);
    buffer_free(&replay->answer);
    free(replay);
}

ReplayState replay_state(const Replay *replay)
{
    return replay->state;
}

bool replay_has_differed(const Replay *replay)
{
    return replay->has_differed;
}

Text replay_answer(const Replay *replay)
{
    return buffer_text(&replay->answer);
}

static void roll_back(Replay *replay, char status, Buffer *out)
{
    if (status != 'I')
        own_put_statement(out, replay->origin != REPLAY_FROM_BEGIN ? "ROLLBACK TO " REPLAY_SAVEPOINT : "ROLLBACK", NULL,
                          0);
    buffer_append_text(out, buffer_text(&replay->rerun.closes));
    sync_for(replay, TASK_ROLL_BACK, out);
}

static void send_step(Replay *replay, Buffer *out)
{
    RerunStep before = replay->step ? *step_at(replay, replay->step - 1) : (RerunStep){0};
    const RerunStep *step = step_at(replay, replay->step);
    buffer_append_text(out, text_slice(buffer_text(&replay->rerun.messages), before.messages_end, step->messages_end));
    replay->due = text_slice(buffer_text(&replay->rerun.replies), before.replies_end, step->replies_end);
    start_task(replay, TASK_STEP);
}

static void go_to_step(Replay *replay, size_t step, Buffer *out)
{
    replay->step = step;
    if (step == last_step(replay))
        replay->state = REPLAY_CAUGHT_UP;
    else
        send_step(replay, out);
}

void replay_repeat(Replay *replay, Buffer *out)
{
    if (replay->origin == REPLAY_FROM_SAVEPOINT)
        run_command(replay, TASK_RELEASE, "RELEASE " REPLAY_SAVEPOINT, out);
    else
        go_to_step(replay, 0, out);
}

void replay_resume(Replay *replay, Buffer *out)
{
    send_step(replay, out);
    if (!replay->due.length)
        replay->state = REPLAY_RESUMED;
}

/* Outside a block, a Sync alone would commit what the step has done. */
static void stop_step(Replay *replay, Buffer *out)
{
    own_put_failure(out);
    sync_for(replay, TASK_DRAIN, out);
}

void replay_undo(Replay *replay, Buffer *out)
{
    if (replay->step && !step_at(replay, replay->step - 1)->is_synced)
        stop_step(replay, out);
    else
        roll_back(replay, replay->step ? 'T' : 'I', out);
}

static void fail(Replay *replay, Buffer *out)
{
    own_put_failure(out);
    start_task(replay, TASK_FAIL);
    if (step_at(replay, last_step(replay))->is_synced)
        sync_for(replay, TASK_FAIL, out);
}

void replay_abandon(Replay *replay, Buffer *out)
{
    if (replay->failed_status == 'E' && replay->origin == REPLAY_FROM_BEGIN)
        run_command(replay, TASK_BEGIN, "BEGIN", out);
    else
        fail(replay, out);
}

void replay_ask(Replay *replay, const char *sql, const Text *parameters, size_t count, Buffer *out)
{
    own_put_statement(out, sql, parameters, count);
    buffer_clear(&replay->answer);
    sync_for(replay, TASK_ASK, out);
}

static void take_ready(Replay *replay, char status, Buffer *out)
{
    if (!replay->failed_status)
        replay->failed_status = status;
    if (replay->task == TASK_ROLL_BACK && status == (replay->origin != REPLAY_FROM_BEGIN ? 'T' : 'I')) {
        replay->state = REPLAY_UNDONE;
    } else if (replay->task == TASK_RELEASE && status == 'T') {
        go_to_step(replay, 0, out);
    } else if (replay->task == TASK_BEGIN && status == 'T') {
        fail(replay, out);
    } else {
        bool has_failed = replay->task != TASK_DRAIN && replay->task != TASK_ASK && replay->task != TASK_STEP;
        if (has_failed && ++replay->failed_commands > MOST_FAILED_COMMANDS)
            replay->state = REPLAY_LOST;
        else
            roll_back(replay, status, out);
    }
}

static bool is_lock_failure(char type, Text body)
{
    Text sqlstate = type == 'E' ? wire_error_field(body, 'C') : text_of("");
    return text_is(sqlstate, "40P01") || text_is(sqlstate, "55P03");
}

static bool take_step_reply(Replay *replay, char type, Text body, Buffer *out)
{
    bool is_last = replay->step == last_step(replay);
    Text expected;
    if (journal_next_message(&replay->due, &expected) == type && text_equals(body, expected)) {
        if (!replay->due.length && is_last)
            replay->state = REPLAY_RESUMED;
        else if (!replay->due.length)
            go_to_step(replay, replay->step + 1, out);
        return true;
    }
    /* A RowDescription, after a change of the schema. The statement may have committed, so no error would be true. */
    if (is_last) {
        replay->state = type == 'E' ? REPLAY_RESUMED : REPLAY_LOST;
        return type != 'E';
    }
    replay->has_differed |= !is_lock_failure(type, body);
    if (type == 'Z')
        take_ready(replay, wire_read_char(&(WireReader){.rest = body}), out);
    else if (step_at(replay, replay->step)->is_synced)
        start_task(replay, TASK_DRAIN);
    else
        stop_step(replay, out);
    return true;
}

bool replay_take(Replay *replay, char type, Text body, Buffer *out)
{
    if (replay->state != REPLAY_BUSY)
        replay->state = REPLAY_LOST;
    else if (replay->task == TASK_STEP)
        return take_step_reply(replay, type, body, out);
    else if (replay->task == TASK_FAIL)
        replay->state = type == 'E' ? REPLAY_ABANDONED : REPLAY_LOST;
    else if (type == 'Z')
        take_ready(replay, wire_read_char(&(WireReader){.rest = body}), out);
    else if (replay->task == TASK_ASK && type == 'D' && !replay->answer.length)
        buffer_append_text(&replay->answer, body);
    return true;
}
