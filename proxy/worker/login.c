/* From the StartupMessage to AuthenticationOk. */
#include "proxy/worker/login.h"

#include "proxy/auth/secret.h"
#include "proxy/net/notice.h"
#include "proxy/upstream/startup.h"
#include "proxy/worker/relay.h"
#include "wire/framer.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_BODY_SIZE = 65535,         /* PostgreSQL's limit on a token */
    DRAIN_GRACE = 2 * 1000 * 1000, /* for a login that is under way when the worker begins to drain */
};

static const Refusal too_slow = {RULE_LIMIT, "57014", "the login took too long; see --login-timeout"};
static const Refusal too_long = {RULE_LIMIT, "08P01", "invalid length of a password message; at most 65535 bytes"};

void login_free(Login *login)
{
    if (!login)
        return;
    secret_free(&login->from_client);
    buffer_free(&login->from_server);
    buffer_free(&login->startup);
    authentication_free(&login->authentication);
    free(login);
}

static void close_with(Connection *connection, Buffer *error)
{
    if (!connection->client->is_shaking_hands)
        channel_send_buffer(connection->client, error);
    buffer_free(error);
    connection_close(connection);
}

void login_refuse(Connection *connection, const Refusal *refusal)
{
    Buffer error = {0};
    refusal_put_error(refusal, &error);
    connection_record(connection, refusal);
    close_with(connection, &error);
}

/* 57P03 is what makes pg_isready report a failure, and libpq go on to its next host. */
static void turn_away(Connection *connection, const char *message)
{
    Buffer error = {0};
    wire_put_error(&error, &(WireError){.is_fatal = true, .sqlstate = "57P03", .message = message});
    close_with(connection, &error);
}

static void on_upstream_failure(void *owner, const char *cause)
{
    Connection *connection = owner;
    WorkerShared *shared = connection->worker->shared;
    worker_count(&connection->worker->counters.upstream_failures);
    if (notice_is_due(&shared->last_upstream_notice))
        notice("cannot connect to the upstream server at %s: %s", shared->options.upstream->label, cause);
    char message[256];
    snprintf(message, sizeof message, "lockgate: cannot connect to the upstream server: %s", cause);
    turn_away(connection, message);
}

void login_review(Connection *connection)
{
    const Worker *worker = connection->worker;
    uint64_t now = worker_now();
    uint64_t deadline = connection->login->deadline;
    uint64_t grace_end = worker->drain_start + DRAIN_GRACE;
    uint64_t stop_time = grace_end < worker->drain_deadline ? grace_end : worker->drain_deadline;
    if (stop_time && now >= stop_time) {
        turn_away(connection, "lockgate: the proxy is shutting down");
    } else if (deadline && now >= deadline) {
        login_refuse(connection, &too_slow);
    } else {
        connection_wake_at(connection, deadline);
        connection_wake_at(connection, stop_time);
    }
}

bool login_collect(Connection *connection, Text input)
{
    secret_append(&connection->login->from_client, input);
    if (connection->login->from_client.failed)
        login_refuse(connection, &refusal_out_of_memory);
    return !connection->is_closed;
}

/* The framer only borrows the input: what it held itself would be freed without being wiped. The type is known from the
 * first byte on. */
static FrameResult first_message(const Buffer *input, Message *message)
{
    Framer framer = {0};
    framer_feed(&framer, buffer_text(input));
    *message = (Message){0};
    if (input->length)
        message->type = input->data[0];
    FrameResult result = framer_next(&framer, NULL, message);
    if (result != FRAME_READY)
        return result;
    if (message->size > MAX_BODY_SIZE)
        return FRAME_MALFORMED;
    return framer_collect(&framer, message, MAX_BODY_SIZE) ? FRAME_READY : FRAME_INCOMPLETE;
}

static void begin_relay(Connection *connection)
{
    Login *login = connection->login;
    connection->login = NULL;
    worker_count(&connection->worker->counters.logins);
    channel_set_secret(connection->client, false);
    channel_set_secret(connection->server, false);
    relay_start(connection, &(RelayStart){.parameters = text_from(buffer_text(&login->startup), STARTUP_HEADER_SIZE),
                                          .is_replication = login->is_replication,
                                          .from_server = buffer_text(&login->from_server),
                                          .from_client = buffer_text(&login->from_client)});
    login_free(login);
}

/* Follows every call on the authentication. False once the login is over, either way. */
static bool settle(Connection *connection)
{
    Authentication *authentication = &connection->login->authentication;
    if (authentication->to_client.failed || authentication->to_server.failed)
        authentication->refusal = &refusal_out_of_memory;
    if (authentication->refusal) {
        login_refuse(connection, authentication->refusal);
        return false;
    }
    channel_send_buffer(connection->client, &authentication->to_client);
    channel_send_buffer(connection->server, &authentication->to_server);
    if (!authentication->is_done)
        return true;
    begin_relay(connection);
    return false;
}

/* Gives the server the client's next message if it is waiting for one. False once the login is over. */
static bool pass_answer(Connection *connection)
{
    Login *login = connection->login;
    Message message;
    FrameResult result = first_message(&login->from_client, &message);
    bool is_wanted = authentication_wants(&login->authentication, message.type);
    /* What comes early stays in the socket, so that a client costs little until it has logged in. */
    channel_pause(connection->client, login->from_client.length && !is_wanted);
    if (!is_wanted || result == FRAME_INCOMPLETE)
        return true;
    if (message.type == 'X') {
        connection_close(connection);
        return false;
    }
    if (result == FRAME_MALFORMED)
        login->authentication.refusal = &too_long;
    else
        authentication_from_client(&login->authentication, message.type, message.body);
    if (!settle(connection))
        return false;
    buffer_drop_front(&login->from_client, WIRE_HEADER_SIZE + message.body.length);
    return true;
}

static void on_client_input(void *owner, Text input)
{
    if (login_collect(owner, input))
        pass_answer(owner);
}

static void on_client_gone(void *owner, const char *cause)
{
    (void)cause;
    connection_close(owner);
}

static void derive_key(void *scram)
{
    scram_derive_key(scram);
}

static void on_key_derived(void *owner, void *scram, bool was_starved)
{
    (void)scram, (void)was_starved;
    Connection *connection = owner;
    if (!connection->is_closed) {
        authentication_key_derived(&connection->login->authentication);
        settle(connection);
    }
    connection_release(connection);
}

static void dial(Connection *connection, bool needs_tls);

/* False once the login is over, or starts again. */
static bool on_server_message(Connection *connection, const Message *message)
{
    Login *login = connection->login;
    Authentication *authentication = &login->authentication;
    bool may_retry = login->may_retry_with_tls;
    login->may_retry_with_tls = false;
    if (message->type == 'E' && may_retry && text_is(wire_error_field(message->body, 'C'), "28000")) {
        channel_close(connection->server);
        connection->server = NULL;
        buffer_clear(&login->from_server);
        authentication_free(authentication);
        dial(connection, true);
        return false;
    }
    if (message->type == 'R')
        authentication_from_server(authentication, message->body);
    else
        wire_put_message(&authentication->to_client, message->type, message->body);
    buffer_drop_front(&login->from_server, WIRE_HEADER_SIZE + message->body.length);
    if (!settle(connection))
        return false;
    if (message->type == 'E') {
        connection_close(connection);
        return false;
    }
    if (message->type == 'R' && authentication->state == AWAIT_KEY) {
        connection_hold(connection);
        jobs_submit(&connection->worker->login_jobs,
                    &(Job){derive_key, on_key_derived, connection, authentication->scram});
    }
    return pass_answer(connection);
}

static void on_server_input(void *owner, Text input)
{
    Connection *connection = owner;
    Buffer *pending = &connection->login->from_server;
    buffer_append_text(pending, input);
    if (pending->failed) {
        login_refuse(connection, &refusal_out_of_memory);
        return;
    }
    Message message;
    for (FrameResult result; (result = first_message(pending, &message)) != FRAME_INCOMPLETE;) {
        if (result == FRAME_MALFORMED || !message.type || !strchr("RENv", message.type)) {
            on_upstream_failure(connection, "it does not answer as PostgreSQL");
            return;
        }
        if (!on_server_message(connection, &message))
            return;
    }
}

static void set_terms(const Connection *connection, AuthenticationTerms *terms)
{
    const ServerOptions *options = &connection->worker->shared->options;
    const Tls *client = connection->client->tls;
    const Tls *server = connection->server->tls;
    *terms = (AuthenticationTerms){
        .user = connection->user,
        .asks_password = options->login == LOGIN_PASSWORD,
        .needs_credentials = !address_is_local(&connection->peer) && !options->allows_remote_trust,
        .client_has_tls = client != NULL,
        .server_has_tls = server != NULL,
        .shares_certificate = tls_shares_certificate(client, server),
    };
    if (terms->asks_password && server && !tls_append_binding(server, &terms->binding))
        buffer_free(&terms->binding);
}

static void on_dialed(void *owner, const DialResult *result)
{
    static const ChannelEvents events = {.on_input = on_server_input, .on_gone = on_upstream_failure};
    Connection *connection = owner;
    Login *login = connection->login;
    login->dial = NULL;
    if (result->lacks_descriptor) {
        login_refuse(connection, &refusal_out_of_descriptors);
        return;
    }
    if (!result->channel) {
        on_upstream_failure(connection, result->failure);
        return;
    }
    connection->server = result->channel;
    connection->upstream = result->address;
    channel_set_owner(connection->server, &events, connection);
    channel_set_secret(connection->server, true);
    set_terms(connection, &login->authentication.terms);
    channel_send(connection->server, buffer_text(&login->startup));
}

static void dial(Connection *connection, bool needs_tls)
{
    DialRequest request = worker_dial_request(connection->worker, on_dialed, connection);
    request.needs_tls = needs_tls;
    request.address = needs_tls ? &connection->upstream : NULL;
    connection->login->may_retry_with_tls = request.upstream->ssl_mode == SSLMODE_ALLOW && !needs_tls;
    connection->login->dial = dial_start(&request);
}

void login_start(Connection *connection)
{
    static const ChannelEvents events = {.on_input = on_client_input, .on_gone = on_client_gone};
    channel_set_owner(connection->client, &events, connection);
    dial(connection, false);
    pass_answer(connection);
}
