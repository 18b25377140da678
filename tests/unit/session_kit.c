#include "tests/unit/session_kit.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

static bool is_repeat(FindingSink *sink, uint64_t key)
{
    return false;
}

static void record(FindingSink *sink, uint64_t key, const Finding *finding)
{
    assert(finding->rule < RULE_COUNT);
}

static bool is_failing(FindingSink *sink)
{
    return false;
}

const Rules *rig_rules(const char *yaml)
{
    Buffer faults = {0};
    const Rules *rules = rules_parse(text_of(yaml), "rules", &faults);
    assert(rules);
    buffer_free(&faults);
    return rules;
}

Rig rig_open(const Rules *rules)
{
    static FindingSink sink = {is_repeat, record, is_failing};
    return rig_open_with_sink(rules, &sink);
}

Rig rig_open_with_sink(const Rules *rules, FindingSink *sink)
{
    static const char STARTUP[] = "user\0postgres\0";
    Rig rig = {.shared = session_shared_new(&(SessionOptions){0}), .io.now = 1};
    rig.host = session_host_new(rig.shared, rules, sink);
    rig.session =
        session_new(rig.host, &(SessionStart){{STARTUP, sizeof STARTUP}, "127.0.0.1", "127.0.0.1:1", .wake = NULL});
    return rig;
}

void rig_close(Rig *rig)
{
    session_free(rig->session);
    session_host_free(rig->host);
    session_shared_free(rig->shared);
    Buffer *buffers[] = {&rig->io.to_client.made, &rig->io.to_server.made, &rig->to_client, &rig->to_server};
    FOR_EACH (buffer, buffers, COUNT_OF(buffers))
        buffer_free(*buffer);
}

static void drain(Outlet *outlet, Buffer *sent)
{
    buffer_append_text(sent, buffer_text(&outlet->made));
    buffer_append_text(sent, outlet->passed);
    outlet_clear(outlet);
}

static void settle(Rig *rig)
{
    for (;;) {
        drain(&rig->io.to_client, &rig->to_client);
        drain(&rig->io.to_server, &rig->to_server);
        if (!session_status(rig->session).has_job)
            return;
        SessionJob *job = session_take_job(rig->session);
        session_job_run(job);
        session_job_done(rig->session, job, &rig->io);
    }
}

static void feed(Rig *rig, void (*take)(Session *, Text, SessionIo *), Text input, size_t step)
{
    while (input.length) {
        size_t size = MIN(step, input.length);
        char *piece = malloc(size);
        assert(piece);
        memcpy(piece, input.data, size);
        take(rig->session, (Text){piece, size}, &rig->io);
        settle(rig);
        free(piece);
        input = text_from(input, size);
    }
}

void rig_from_client(Rig *rig, Text input, size_t step)
{
    feed(rig, session_from_client, input, step);
}

void rig_from_server(Rig *rig, Text input, size_t step)
{
    feed(rig, session_from_server, input, step);
}

void rig_wait(Rig *rig, uint64_t microseconds)
{
    rig->io.now += microseconds;
    session_tick(rig->session, &rig->io);
    settle(rig);
}

bool rig_is_over(const Rig *rig)
{
    return session_status(rig->session).is_over;
}
