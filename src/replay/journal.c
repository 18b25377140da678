#include "replay/journal.h"

#include "wire/message.h"

#include <sys/param.h>

/* Enough for the usual transaction, and little enough to keep for an idle connection. */
enum { FIRST_SIZE = 512, KEPT_SIZE = 2048 };

static void add(Journal *journal, Buffer *buffer, Text bytes, size_t limit)
{
    if (!journal->is_whole || !bytes.length)
        return;
    if (journal_size(journal) + bytes.length > limit ||
        (!buffer->data && !buffer_grow(buffer, MAX(bytes.length, FIRST_SIZE)))) {
        journal_drop(journal);
        return;
    }
    buffer_append_text(buffer, bytes);
    if (buffer->failed)
        journal_drop(journal);
}

void journal_add_sent(Journal *journal, Text bytes, size_t limit)
{
    add(journal, &journal->sent, bytes, limit);
}

void journal_add_replies(Journal *journal, Text bytes, size_t limit)
{
    add(journal, &journal->replies, bytes, limit);
}

void journal_drop(Journal *journal)
{
    buffer_free(&journal->sent);
    buffer_free(&journal->replies);
    *journal = (Journal){0};
}

static Buffer emptied(Buffer buffer)
{
    if (buffer.capacity > KEPT_SIZE)
        buffer_free(&buffer);
    buffer.length = 0;
    return buffer;
}

void journal_restart(Journal *journal, Text unread)
{
    *journal = (Journal){.sent = emptied(journal->sent), .replies = emptied(journal->replies), .is_whole = true};
    journal_add_replies(journal, unread, LARGEST_JOURNAL);
}

char journal_next_message(Text *messages, Text *body)
{
    WireReader reader = wire_reader(*messages);
    char type = wire_read_char(&reader);
    *body = wire_read_bytes(&reader, (size_t)wire_read_u32(&reader) - sizeof(uint32_t));
    if (reader.failed)
        return 0;
    *messages = reader.rest;
    return type;
}

JournalReader journal_reader(const Journal *journal, size_t unread)
{
    return (JournalReader){.sent = text_from(buffer_text(&journal->sent), journal->sent_start),
                           .replies = text_slice(buffer_text(&journal->replies), journal->replies_start,
                                                 journal->replies.length - unread)};
}

/* The types of reply that end the answer to a message; NULL if it gets none. */
static const char *last_replies(char type)
{
    switch (type) {
    case 'P':
        return "1E";
    case 'B':
        return "2E";
    case 'C':
        return "3E";
    case 'D':
        return "TnE";
    case 'E':
        return "CIsE";
    case 'S':
    case 'Q':
    case 'F':
        return "Z";
    default:
        return NULL;
    }
}

bool journal_next_exchange(JournalReader *reader, Exchange *exchange)
{
    JournalReader next = *reader;
    *exchange = (Exchange){0};
    exchange->type = journal_next_message(&next.sent, &exchange->body);
    if (!exchange->type)
        return false;
    exchange->message = text_slice(reader->sent, 0, reader->sent.length - next.sent.length);
    next.is_skipping &= exchange->type != 'S';
    const char *last = next.is_skipping ? NULL : last_replies(exchange->type);
    while (last) {
        Text body;
        char reply = journal_next_message(&next.replies, &body);
        exchange->replies = text_slice(reader->replies, 0, reader->replies.length - next.replies.length);
        if (!reply)
            return false;
        if (strchr(last, reply)) {
            next.is_skipping = reply == 'E';
            break;
        }
    }
    exchange->has_succeeded = !next.is_skipping;
    *reader = next;
    return true;
}

/* Moving the rest up for each transaction of a deep pipeline would take quadratic time. */
static void keep_last(Buffer *buffer, size_t *start, size_t kept)
{
    *start = buffer->length - kept;
    if (*start < kept)
        return;
    buffer_drop_front(buffer, *start);
    *start = 0;
}

void journal_drop_answered(Journal *journal, size_t unread)
{
    if (!journal->is_whole)
        return;
    JournalReader reader = journal_reader(journal, unread);
    for (Exchange exchange; reader.replies.length;) {
        if (!journal_next_exchange(&reader, &exchange)) {
            journal_drop(journal);
            return;
        }
    }
    keep_last(&journal->sent, &journal->sent_start, reader.sent.length);
    keep_last(&journal->replies, &journal->replies_start, unread);
}
