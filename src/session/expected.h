/* The replies that the server owes, oldest first. Every message sent to it that has an answer adds an entry, whoever
 * wrote the message, and every reply is the business of the entry at the head. All zeroes is an empty queue. */
#ifndef LOCKGATE_SESSION_EXPECTED_H
#define LOCKGATE_SESSION_EXPECTED_H

#include "track/execution.h"

typedef enum {
    DUE_PARSE,
    DUE_BIND,
    DUE_CLOSE,
    DUE_STATEMENT_DESCRIPTION,
    DUE_PORTAL_DESCRIPTION,
    DUE_RESULT, /* of an Execute, of one statement of a Query, or of all the messages of one hidden statement */
    DUE_READY,
} Due;

/* Only the client's replies are passed on. */
typedef enum {
    FOR_CLIENT,
    FOR_PRELUDE,
    FOR_TIMEOUT,
    FOR_LOOKUP,
    FOR_LOOKUP_TIMEOUT,
    FOR_SETTINGS,
    FOR_RULES_CHECK,
    FOR_NOBODY
} Purpose;

typedef struct {
    Due due;
    Purpose purpose;
    bool is_in_query;    /* it answers a Query or FunctionCall, not an extended-protocol message */
    bool is_own_round;   /* it is in a transaction of lockgate's own, whose failure is nothing to the client */
    bool adds_statement; /* the prepared statement `name`, if it succeeds */
    bool closes_portal;
    bool awaits_copy;
    bool hides_warning;
    bool defers_tag;      /* its CommandComplete must not come before the COMMIT that follows it has succeeded */
    uint8_t closes_left;  /* a hidden statement ends with the last CloseComplete */
    Execution *execution; /* held */
    Execution *cursor;    /* held: whose rows a FETCH brings */
    Prelude *prelude;
    SettingUpdate timeout;
    uint64_t name;   /* of the prepared statement or portal that it makes, describes or closes */
    uint64_t serial; /* of that prepared statement; for DUE_READY, of the last statement before it */
    /* In a Query whose text was changed: from this character on, it is `shift` further than in the client's text. */
    long start, shift;
    size_t offset; /* of its statement in the text of the Query that was sent */
} Expected;

typedef struct {
    Buffer entries;
    size_t head;
} ExpectedQueue;

static inline size_t expected_count(const ExpectedQueue *queue)
{
    return BUFFER_COUNT(&queue->entries, Expected) - queue->head;
}

/* NULL past the end. It is valid until the next push or pop. */
static inline Expected *expected_at(const ExpectedQueue *queue, size_t index)
{
    return index < expected_count(queue) ? BUFFER_ITEMS(&queue->entries, Expected) + queue->head + index : NULL;
}

MUST_CHECK static inline bool expected_push(ExpectedQueue *queue, const Expected *entry)
{
    BUFFER_PUSH(&queue->entries, *entry);
    return !queue->entries.failed;
}

static inline void expected_pop(ExpectedQueue *queue)
{
    enum { KEPT_SIZE = 2048, WORTH_MOVING = 8192 };
    queue->head++;
    if (expected_count(queue) && (queue->head < WORTH_MOVING || queue->head < expected_count(queue)))
        return;
    buffer_drop_front(&queue->entries, queue->head * sizeof(Expected));
    queue->head = 0;
    if (!queue->entries.length && queue->entries.capacity > KEPT_SIZE)
        buffer_free(&queue->entries);
}

#endif
