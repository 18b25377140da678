/* A stand-in for PostgreSQL behind a Rig, for the fuzzers and the training run. It keeps to the protocol and follows
 * the transaction; dice decide which statements fail and what rows they give. Every table is (id int PRIMARY KEY, n
 * int, version int). */
#ifndef LOCKGATE_TESTS_MOCK_SERVER_H
#define LOCKGATE_TESTS_MOCK_SERVER_H

#include "base/arena.h"
#include "tests/unit/session_kit.h"
#include "wire/message.h"

enum { MOCK_NAMES = 128 };

typedef struct {
    Rig *rig;
    WireReader dice; /* when they run out, all goes well */
    size_t read;     /* of the rig's output */
    Buffer out;
    Arena arena;
    const char *names[MOCK_NAMES];
    const char *statements[MOCK_NAMES], *portals[MOCK_NAMES]; /* by the place of their name; the unnamed is first */
    Text parameter;                                           /* the first of the latest Bind */
    char status;
    bool is_skipping;
    unsigned failures;
} MockServer;

/* With guards, lock order and every other rule on the tables t, u and v; `choice` picks strategy and mode. */
const Rules *mock_rules(uint8_t choice);
/* Logs the rig's session in. */
MockServer mock_start(Rig *rig, Text dice);
/* Answers one message, in pieces of `step` bytes. False if there is none. */
bool mock_answer(MockServer *mock, size_t step);
void mock_answer_all(MockServer *mock, size_t step);
/* Answers all that has come in one piece, as a real server would. False if nothing has. */
bool mock_answer_at_once(MockServer *mock);
void mock_free(MockServer *mock);
/* Mutations seldom keep a length word right, so this makes messages out of a type, a size byte and a body each. The
 * body of type 0 goes out as it is. */
void mock_frame(Text bytes, Buffer *out);

#endif
