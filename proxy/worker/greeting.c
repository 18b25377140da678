#include "proxy/worker/greeting.h"

#include "base/boolean.h"
#include "base/hash.h"
#include "proxy/net/notice.h"
#include "proxy/upstream/startup.h"
#include "proxy/worker/cancel.h"
#include "proxy/worker/login.h"

#include <stdlib.h>

enum { TLS_HANDSHAKE_RECORD = 0x16, PROTOCOL_MAJOR = 3 };

static const Refusal bad_length = {RULE_LIMIT, "08P01",
                                   "invalid length of startup packet; at most 10000 bytes, from a PostgreSQL client"};
static const Refusal bad_layout = {RULE_PROTOCOL, "08P01", "invalid startup packet layout"};
static const Refusal bad_version = {RULE_PROTOCOL, "0A000", "unsupported frontend protocol; use version 3"};
static const Refusal early_plaintext = {RULE_PROTOCOL, "08P01", "unencrypted data came with an encryption request"};
static const Refusal lacks_alpn = {RULE_PROTOCOL, "08P01", "direct TLS needs the ALPN protocol \"postgresql\""};
static const Refusal lacks_tls = {RULE_LOGIN, "28000",
                                  "a client on another host must use TLS; connect with sslmode=require, or start "
                                  "lockgate with --allow-remote-plaintext"};

static const Refusal cannot_have_tls = {
    RULE_LOGIN, "28000",
    "the upstream requires TLS, so a client on another host must use it too; start lockgate with --tls-cert and "
    "--tls-key, or with --allow-remote-plaintext"};

static bool offers_tls(const Connection *connection)
{
    return connection->worker->settings.client_tls && connection->peer.any.sa_family != AF_UNIX;
}

static void start_tls(Connection *connection, Text early)
{
    Tls *tls = tls_accept(connection->worker->settings.client_tls);
    if (!tls) {
        connection_record(connection, &refusal_out_of_memory);
        connection_close(connection);
        return;
    }
    connection->login->has_asked_ssl = connection->login->has_asked_gss = true;
    tls_set_wiping(tls, true);
    channel_start_tls(connection->client, tls, early);
}

static void answer_encryption_request(Connection *connection, bool *has_asked, bool is_offered)
{
    if (*has_asked || connection->login->from_client.length) {
        login_refuse(connection, *has_asked ? &bad_version : &early_plaintext);
        return;
    }
    *has_asked = true;
    channel_send(connection->client, text_of(is_offered ? "S" : "N"));
    if (is_offered)
        start_tls(connection, (Text){0});
}

/* As the server reads it. What is neither true nor false, the server refuses. */
static bool asks_for_replication(Text value)
{
    bool is_on = false;
    return boolean_parse(value, &is_on) ? is_on : text_is(value, "database");
}

static void keep_name(char **place, Text value)
{
    free(*place);
    *place = alloc_substring(value.data, value.length);
}

static bool read_parameters(Connection *connection, Text parameters)
{
    WireReader reader = wire_reader(parameters);
    for (Text name = wire_read_string(&reader); name.length; name = wire_read_string(&reader)) {
        Text value = wire_read_string(&reader);
        if (!text_is(name, "application_name"))
            connection->login->hash = hash_text(hash_text(connection->login->hash, name), value);
        if (text_is(name, "user"))
            keep_name(&connection->user, value);
        else if (text_is(name, "database"))
            keep_name(&connection->database, value);
        else if (text_is(name, "application_name"))
            keep_name(&connection->application, value);
        else if (text_is(name, "replication"))
            connection->login->is_replication = asks_for_replication(value);
    }
    return !reader.failed && !reader.rest.length;
}

static const Refusal *admit(Connection *connection, uint32_t version, Text parameters)
{
    WorkerShared *shared = connection->worker->shared;
    if (version >> 16 != PROTOCOL_MAJOR)
        return &bad_version;
    if (!read_parameters(connection, parameters))
        return &bad_layout;
    bool lacks_protection = connection_is_remote_and_plain(connection) && !shared->options.allows_remote_plaintext;
    if (lacks_protection && offers_tls(connection))
        return &lacks_tls;
    if (lacks_protection && shared->options.upstream->ssl_mode >= SSLMODE_REQUIRE)
        return &cannot_have_tls;
    connection->is_admitted = true;
    bool has_room = atomic_fetch_add(&shared->admitted, 1) < shared->options.max_connections;
    return has_room ? NULL : &refusal_too_many_connections;
}

static void on_packet(Connection *connection)
{
    Login *login = connection->login;
    WireReader reader = wire_reader(buffer_text(&login->startup));
    uint32_t length = wire_read_u32(&reader);
    uint32_t code = wire_read_u32(&reader);
    if (code == STARTUP_SSL && length == STARTUP_HEADER_SIZE) {
        answer_encryption_request(connection, &login->has_asked_ssl, offers_tls(connection));
    } else if (code == STARTUP_GSS && length == STARTUP_HEADER_SIZE) {
        answer_encryption_request(connection, &login->has_asked_gss, false);
    } else if (code == STARTUP_CANCEL) {
        cancel_relay(connection->worker, reader.rest, connection->client);
        connection->client = NULL;
        connection_close(connection);
    } else {
        const Refusal *refusal = admit(connection, code, reader.rest);
        if (refusal)
            login_refuse(connection, refusal);
        else
            login_start(connection);
    }
}

static void on_input(void *owner, Text input)
{
    Connection *connection = owner;
    Login *login = connection->login;
    if (input.data[0] == TLS_HANDSHAKE_RECORD && !login->from_client.length && !login->has_asked_ssl) {
        login->is_direct_tls = true;
        if (offers_tls(connection))
            start_tls(connection, input);
        else
            connection_close(connection);
        return;
    }
    if (!login_collect(connection, input))
        return;
    WireReader reader = wire_reader(buffer_text(&login->from_client));
    uint32_t length = wire_read_u32(&reader);
    if (!reader.failed && (length < STARTUP_HEADER_SIZE || length > STARTUP_MAX_SIZE)) {
        login_refuse(connection, &bad_length);
        return;
    }
    if (reader.failed || login->from_client.length < length)
        return;
    buffer_clear(&login->startup);
    buffer_append(&login->startup, login->from_client.data, length);
    buffer_drop_front(&login->from_client, length);
    if (login->startup.failed)
        login_refuse(connection, &refusal_out_of_memory);
    else
        on_packet(connection);
}

static void on_secured(void *owner)
{
    Connection *connection = owner;
    if (connection->login->is_direct_tls && !tls_has_alpn(connection->client->tls))
        login_refuse(connection, &lacks_alpn);
}

static void on_gone(void *owner, const char *cause)
{
    Connection *connection = owner;
    if (connection->client->is_shaking_hands && notice_is_due(&connection->worker->shared->last_handshake_notice))
        notice("the TLS handshake with %s failed: %s", address_text(&connection->peer).text, cause);
    connection_close(connection);
}

void greeting_start(Connection *connection, int fd)
{
    static const ChannelEvents events = {.on_input = on_input, .on_gone = on_gone, .on_secured = on_secured};
    uint64_t timeout_ms = connection->worker->shared->options.login_timeout_ms;
    connection->login = ALLOC(Login);
    connection->login->deadline = timeout_ms ? worker_now() + timeout_ms * 1000 : 0;
    connection->client = channel_adopt(&connection->worker->channels, fd, &events, connection);
    if (!connection->client) {
        connection_close(connection);
        return;
    }
    channel_set_secret(connection->client, true);
    connection_wake_at(connection, connection->login->deadline);
}
