/* A session core with a host of its own, and all that it has sent either way. Its clock stands still. */
#ifndef LOCKGATE_TESTS_SESSION_KIT_H
#define LOCKGATE_TESTS_SESSION_KIT_H

#include "session/session.h"

typedef struct {
    SessionShared *shared;
    SessionHost *host;
    Session *session;
    SessionIo io;
    Buffer to_client, to_server;
} Rig;

/* The caller releases the result. */
const Rules *rig_rules(const char *yaml);
Rig rig_open(const Rules *rules);
Rig rig_open_with_sink(const Rules *rules, FindingSink *sink);
void rig_close(Rig *rig);
/* Each piece of at most `step` bytes is in a block of its own, which is gone afterwards. Jobs run at once. */
void rig_from_client(Rig *rig, Text input, size_t step);
void rig_from_server(Rig *rig, Text input, size_t step);
void rig_wait(Rig *rig, uint64_t microseconds);
bool rig_is_over(const Rig *rig);

#endif
