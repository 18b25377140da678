/* The bytes that went to the server and came back since it was last outside a transaction. All zeroes keeps nothing
 * until it is restarted. An empty one holds no memory. */
#ifndef LOCKGATE_REPLAY_JOURNAL_H
#define LOCKGATE_REPLAY_JOURNAL_H

#include "base/buffer.h"

enum { LARGEST_JOURNAL = 1 << 20 };

typedef struct {
    Buffer sent, replies;
    size_t sent_start, replies_start; /* what lies before belongs to transactions that have ended */
    bool is_whole;
} Journal;

/* A message and the replies that it got. The texts are borrowed from the journal, and have their headers. */
typedef struct {
    char type;
    Text message, body, replies;
    bool has_succeeded; /* false also if the server skipped it */
} Exchange;

/* What is still to be paired. */
typedef struct {
    Text sent, replies;
    bool is_skipping;
} JournalReader;

/* Past `limit` bytes in all, the journal is dropped. */
void journal_add_sent(Journal *journal, Text bytes, size_t limit);
void journal_add_replies(Journal *journal, Text bytes, size_t limit);
void journal_drop(Journal *journal);
/* Nothing is under way. `unread` has come from the server, and is not yet handled. */
void journal_restart(Journal *journal, Text unread);
/* A transaction has ended, with more sent behind it. All but the last `unread` bytes of the replies were its own. */
void journal_drop_answered(Journal *journal, size_t unread);

static inline size_t journal_size(const Journal *journal)
{
    return journal->sent.length - journal->sent_start + journal->replies.length - journal->replies_start;
}

JournalReader journal_reader(const Journal *journal, size_t unread);
/* False, with the reader unchanged, if the next message lacks some of its replies. `exchange` then has those that came;
 * its type is 0 if there is no whole message. */
bool journal_next_exchange(JournalReader *reader, Exchange *exchange);
/* Takes a message off the front. Gives its type, or 0 if it is not whole. */
char journal_next_message(Text *messages, Text *body);
/* Notices, notifications and ParameterStatus. */
static inline bool reply_is_asynchronous(char type)
{
    return type == 'N' || type == 'A' || type == 'S';
}

#endif
