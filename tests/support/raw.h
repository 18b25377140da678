/* A client that speaks the protocol message by message. Build messages in `out`, with the functions here or those of
 * wire/message.h; a read sends them first, as one packet. */
#ifndef LOCKGATE_TESTS_RAW_H
#define LOCKGATE_TESTS_RAW_H

#include "tests/support/basics.h"
#include "wire/message.h"

typedef struct {
    int socket;
    Buffer out;
    Buffer in;
    uint32_t backend_pid;
    const char *sqlstate; /* of the latest ErrorResponse */
} RawClient;

typedef struct {
    char type; /* 0 when the other side has closed */
    Text body; /* valid until the next read */
} RawMessage;

/* Connects to 127.0.0.1 and sends nothing. */
RawClient raw_open(int port);
/* Connects, and logs in as postgres where that is trusted. */
RawClient raw_login(int port);
void raw_close(RawClient *client);

/* These add one message to `out`. Values are text; the list ends in NULL, or is NULL. */
void raw_put_startup(RawClient *client, const char *user, const char *database);
void raw_put_query(RawClient *client, const char *sql);
void raw_put_parse(RawClient *client, const char *statement, const char *sql);
void raw_put_bind(RawClient *client, const char *portal, const char *statement, const char *const *values);
void raw_put_describe(RawClient *client, char kind, const char *name);
void raw_put_execute(RawClient *client, const char *portal, uint32_t row_limit);
void raw_put_sync(RawClient *client);

/* False if the other side has closed. */
bool raw_send(RawClient *client);
/* Shorter than `size` only if the other side has closed. Valid until the next read. */
Text raw_read_bytes(RawClient *client, size_t size);
RawMessage raw_read(RawClient *client);
/* The types of the messages up to and with the first of this type, or up to the close: "12DCZ". */
const char *raw_read_until(RawClient *client, char type);

#endif
