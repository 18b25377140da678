#include "replay/rerun.h"

#include "replay/own_messages.h"
#include "replay/statement_names.h"
#include "wire/message.h"

static RerunStep last_step(const Rerun *rerun)
{
    size_t count = BUFFER_COUNT(&rerun->steps, RerunStep);
    return count ? BUFFER_ITEMS(&rerun->steps, RerunStep)[count - 1] : (RerunStep){0};
}

static void end_step(Rerun *rerun, bool is_synced)
{
    RerunStep step = {rerun->messages.length, rerun->replies.length, is_synced};
    BUFFER_PUSH(&rerun->steps, step);
}

static bool has_open_step(const Rerun *rerun)
{
    return rerun->replies.length > last_step(rerun).replies_end;
}

/* COPY, a commit, and the commands whose facts do not tell that they outlast a rollback. */
static bool is_final(char type, Text body)
{
    if (type == 'C')
        return !strncmp(body.data, "COMMIT", strlen("COMMIT")) || !strncmp(body.data, "MOVE", strlen("MOVE")) ||
               !strncmp(body.data, "DISCARD", strlen("DISCARD"));
    return type == 'G' || type == 'H' || type == 'V' || (type == 'Z' && text_is(body, "I"));
}

static bool expect(Rerun *rerun, Text replies)
{
    Text body;
    for (char type; (type = journal_next_message(&replies, &body));) {
        if (is_final(type, body))
            return false;
        if (!reply_is_asynchronous(type))
            wire_put_message(&rerun->replies, type, body);
    }
    return true;
}

static bool add_answered(Rerun *rerun, const Exchange *exchange)
{
    /* If an Execute ahead of it failed this time, the server would skip the Query and never answer. */
    if (exchange->type == 'Q' && has_open_step(rerun))
        return false;
    buffer_append_text(&rerun->messages, exchange->message);
    if (!expect(rerun, exchange->replies))
        return false;
    if (exchange->type == 'Q' || exchange->type == 'S')
        end_step(rerun, true);
    return true;
}

/* The replies of the failed message, parted at the last CommandComplete. */
typedef struct {
    Text completed, partial;
    bool has_partial_rows;
} Answer;

static Answer read_answer(Text replies)
{
    Answer answer = {.partial = replies};
    Text rest = replies;
    Text body;
    for (char type; (type = journal_next_message(&rest, &body));) {
        answer.has_partial_rows |= type == 'D';
        if (type == 'C')
            answer = (Answer){text_slice(replies, 0, replies.length - rest.length), rest, false};
    }
    return answer;
}

/* "BEGIN; a; b; COMMIT" goes as "BEGIN; a;" and "b; COMMIT". Blanks keep the position that an error gives. */
static bool cut_query(Rerun *rerun, const Exchange *query, const Answer *answer, const Failure *failure)
{
    if (has_open_step(rerun) || !failure->offset || failure->offset >= query->body.length ||
        !expect(rerun, answer->completed))
        return false;
    Text start = text_slice(query->body, 0, failure->offset);
    size_t begun = wire_begin(&rerun->messages, 'Q');
    buffer_append_text(&rerun->messages, start);
    buffer_printf(&rerun->messages, "\n;%s%c", failure->setting ? failure->setting : "", '\0');
    wire_end(&rerun->messages, begun);
    if (failure->setting)
        wire_put_message(&rerun->replies, 'C', (Text){"SET", sizeof "SET"});
    wire_put_message(&rerun->replies, 'Z', text_of("T"));
    end_step(rerun, true);

    begun = wire_begin(&rerun->messages, 'Q');
    buffer_printf(&rerun->messages, "%*s", (int)encoding_count_characters(failure->encoding, start), "");
    buffer_append_text(&rerun->messages, text_from(query->body, failure->offset));
    wire_end(&rerun->messages, begun);
    return expect(rerun, answer->partial);
}

static bool add_whole(Rerun *rerun, const Exchange *failed, const Failure *failure)
{
    /* Outside a block, "a; b" commits before the result of `a` could be compared. */
    if (failed->type == 'Q' && failure->follows_result && !failure->is_in_block)
        return false;
    if (failure->setting && failure->is_in_block) {
        own_put_statement(&rerun->messages, failure->setting, NULL, 0);
        own_put_replies(&rerun->replies, "SET");
    }
    if (has_open_step(rerun)) {
        /* From PostgreSQL 18 on, a Query must not follow an Execute with no Sync between. */
        bool is_synced = failed->type == 'Q' && failure->is_in_block;
        wire_put_message(&rerun->messages, is_synced ? 'S' : 'H', (Text){0});
        if (is_synced)
            wire_put_message(&rerun->replies, 'Z', text_of("T"));
        end_step(rerun, is_synced);
    }
    buffer_append_text(&rerun->messages, failed->message);
    return expect(rerun, failed->replies);
}

/* The server has skipped these, up to a Sync. A request behind that has run, and may have committed. */
static bool add_skipped(Rerun *rerun, Text messages, bool is_synced)
{
    buffer_append_text(&rerun->messages, messages);
    for (Text body; messages.length;) {
        char type = journal_next_message(&messages, &body);
        if (!type || !strchr(is_synced ? "H" : "PBDECHS", type))
            return false;
        is_synced |= type == 'S';
    }
    end_step(rerun, is_synced);
    return true;
}

static bool add_failed(Rerun *rerun, const JournalReader *reader, const Exchange *failed, const Failure *failure)
{
    Answer answer = read_answer(failed->replies);
    if (!failed->type || failed->type == 'F' || answer.has_partial_rows)
        return false;
    bool is_cut = failed->type == 'Q' && failure->is_in_block && answer.completed.length;
    return (is_cut ? cut_query(rerun, failed, &answer, failure) : add_whole(rerun, failed, failure)) &&
           add_skipped(rerun, text_from(reader->sent, failed->message.length),
                       failed->type == 'Q' || failed->type == 'S');
}

/* What comes next may be a Query, which destroys the unnamed statement. */
static bool note_names(StatementNames *names, JournalReader reader, bool is_open_ended)
{
    Exchange exchange;
    while (journal_next_exchange(&reader, &exchange)) {
        if (!statement_names_note(names, &exchange))
            return false;
    }
    if (is_open_ended)
        exchange = (Exchange){.type = 'Q'};
    return exchange.type != 'Q' || statement_names_note(names, &exchange);
}

/* Leaves the reader at the first message that lacks replies, and that message in `exchange`. */
static bool add_all_answered(Rerun *rerun, JournalReader *reader, bool is_open_ended, Exchange *exchange)
{
    StatementNames names = {0};
    bool is_possible = note_names(&names, *reader, is_open_ended);
    while (is_possible && journal_next_exchange(reader, exchange))
        is_possible = !statement_names_repeat(&names, exchange) || add_answered(rerun, exchange);
    statement_names_put_closes(&names, &rerun->closes);
    statement_names_free(&names);
    return is_possible;
}

bool rerun_is_possible(const Journal *journal, size_t unread)
{
    Rerun rerun = {0};
    Exchange unanswered;
    JournalReader reader = journal_reader(journal, unread);
    bool is_possible = add_all_answered(&rerun, &reader, true, &unanswered);
    rerun_free(&rerun);
    return is_possible;
}

bool rerun_build(Rerun *rerun, const Journal *journal, const Failure *failure)
{
    Exchange failed;
    JournalReader reader = journal_reader(journal, failure->unread);
    return add_all_answered(rerun, &reader, false, &failed) && add_failed(rerun, &reader, &failed, failure) &&
           !rerun->messages.failed && !rerun->replies.failed && !rerun->steps.failed && !rerun->closes.failed;
}

void rerun_free(Rerun *rerun)
{
    buffer_free(&rerun->messages);
    buffer_free(&rerun->replies);
    buffer_free(&rerun->steps);
    buffer_free(&rerun->closes);
}
