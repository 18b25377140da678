/* Records the dialogues between the session core and a real server, and plays them to the core again. */
#include "tests/integration/dialogue.h"
#include "tests/unit/session_kit.h"

#include <stdlib.h>

typedef struct {
    bool is_from_client;
    Text bytes;
} Event;

typedef struct {
    const char *name;
    Buffer events;
    Text to_client, to_server;
} Recording;

typedef struct {
    Rig rig;
    RawClient upstream;
    Recording *recording;
    size_t sent, read; /* of the rig's output to the server, and to the client */
} Recorder;

static const Rules *rules;
static Recording *recordings;
static size_t recording_count;

static Text kept_text(Text text)
{
    return (Text){kept(text), text.length};
}

static void play(Rig *rig, const Event *event, size_t step)
{
    (event->is_from_client ? rig_from_client : rig_from_server)(rig, event->bytes, step);
}

static void record_event(Recorder *recorder, bool is_from_client, Buffer *bytes)
{
    Event event = {is_from_client, kept_text(buffer_text(bytes))};
    buffer_free(bytes);
    BUFFER_PUSH(&recorder->recording->events, event);
    play(&recorder->rig, &event, SIZE_MAX);
    buffer_append_text(&recorder->upstream.out, text_from(buffer_text(&recorder->rig.to_server), recorder->sent));
    recorder->sent = recorder->rig.to_server.length;
}

static void record_until(Recorder *recorder, char type)
{
    for (;;) {
        WireReader reader = wire_reader(text_from(buffer_text(&recorder->rig.to_client), recorder->read));
        char found = wire_read_char(&reader);
        recorder->read += found ? 1 + wire_read_u32(&reader) : 0;
        if (found == type)
            return;
        if (found)
            continue;
        assert_false(rig_is_over(&recorder->rig));
        RawMessage message = raw_read(&recorder->upstream);
        Buffer bytes = {0};
        wire_put_message(&bytes, message.type, message.body);
        record_event(recorder, false, &bytes);
    }
}

static Recording record(int port, const Dialogue *dialogue)
{
    Recording recording = {.name = dialogue->name};
    Recorder recorder = {.rig = rig_open(rules), .upstream = raw_open(port), .recording = &recording};
    raw_put_startup(&recorder.upstream, "postgres", "postgres");
    raw_read_until(&recorder.upstream, 'R');
    record_until(&recorder, 'Z');
    RawClient client = {0};
    for (Text rest = text_of(dialogue->text); rest.length;) {
        Text line = dialogue_next_line(&rest);
        if (line.data[0] != '<') {
            dialogue_put(&client, line);
            continue;
        }
        record_event(&recorder, true, &client.out);
        for (size_t i = 1; i < line.length; i++)
            record_until(&recorder, line.data[i]);
    }
    recording.to_client = kept_text(buffer_text(&recorder.rig.to_client));
    recording.to_server = kept_text(buffer_text(&recorder.rig.to_server));
    buffer_free(&client.out);
    raw_close(&recorder.upstream);
    rig_close(&recorder.rig);
    return recording;
}

static int record_all(void **state)
{
    Postgres server = postgres_start((PostgresOptions){0});
    PGconn *direct = db_connect(server.port);
    rules = rig_rules(dialogue_rules());
    Buffer dialogues = {0};
    dialogue_read_file("correct.txt", &dialogues);
    dialogue_read_file("refused.txt", &dialogues);
    recording_count = BUFFER_COUNT(&dialogues, Dialogue);
    recordings = alloc_zeroed(recording_count * sizeof *recordings);
    for (size_t i = 0; i < recording_count; i++) {
        db_run(direct, "%s", dialogue_schema());
        recordings[i] = record(server.port, BUFFER_ITEMS(&dialogues, Dialogue) + i);
    }
    buffer_free(&dialogues);
    PQfinish(direct);
    return 0;
}

static int forget_all(void **state)
{
    FOR_EACH (recording, recordings, recording_count)
        buffer_free(&recording->events);
    free(recordings);
    rules_release(rules);
    return 0;
}

static void play_all(Rig *rig, const Recording *recording, size_t step)
{
    FOR_EACH (event, BUFFER_ITEMS(&recording->events, Event), BUFFER_COUNT(&recording->events, Event))
        play(rig, event, step);
}

static bool has_sent_the_same(const Rig *rig, const Recording *recording)
{
    return text_equals(buffer_text(&rig->to_client), recording->to_client) &&
           text_equals(buffer_text(&rig->to_server), recording->to_server);
}

/* Step 1 cuts at every byte; the others mix cuts with whole messages. */
static void the_output_is_the_same_however_the_input_is_cut(void **state)
{
    enum { LONGEST_STEP = 48 };
    FOR_EACH (recording, recordings, recording_count) {
        for (size_t step = 1; step <= LONGEST_STEP; step++) {
            Rig rig = rig_open(rules);
            play_all(&rig, recording, step);
            if (!has_sent_the_same(&rig, recording))
                FAIL("%s: the output differs in pieces of %zu bytes", recording->name, step);
            rig_close(&rig);
        }
    }
}

static bool is_start_of(const Buffer *part, Text whole)
{
    return part->length <= whole.length && text_equals(buffer_text(part), text_slice(whole, 0, part->length));
}

/* False if the replay made fewer allocations than that. */
static bool survives_failure(const Recording *recording, unsigned long nth)
{
    enum { ROOM_FOR_AN_ERROR = 1024, STEP = 100 };
    Rig rig = rig_open(rules);
    assert_true(buffer_grow(&rig.to_client, recording->to_client.length + ROOM_FOR_AN_ERROR));
    assert_true(buffer_grow(&rig.to_server, recording->to_server.length + ROOM_FOR_AN_ERROR));
    alloc_fail_nth(nth);
    play_all(&rig, recording, STEP);
    alloc_fail_nth(0);
    bool has_failed = rig_is_over(&rig);
    if (has_failed ? !is_start_of(&rig.to_server, recording->to_server) : !has_sent_the_same(&rig, recording))
        FAIL("%s: the output differs after allocation %lu failed", recording->name, nth);
    assert_false(alloc_was_starved());
    rig_close(&rig);
    return has_failed;
}

static void a_failed_allocation_ends_the_session_and_lets_nothing_unjudged_through(void **state)
{
    FOR_EACH (recording, recordings, recording_count) {
        unsigned long nth = 1;
        while (survives_failure(recording, nth))
            nth++;
        assert_true(nth > 10);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_output_is_the_same_however_the_input_is_cut),
        cmocka_unit_test(a_failed_allocation_ends_the_session_and_lets_nothing_unjudged_through),
    };
    return cmocka_run_group_tests(tests, record_all, forget_all);
}
