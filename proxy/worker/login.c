/* From the StartupMessage to AuthenticationOk. */
#include "proxy/worker/login.h"

#include "base/hash.h"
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
    buffer_free(&login->negotiation);
    buffer_free(&login->welcome);
    buffer_free(&login->error);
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
static void put_unavailable(Buffer *error, const char *what, const char *cause)
{
    char message[256];
    snprintf(message, sizeof message, "lockgate: %s%s", what, cause);
    wire_put_error(error, &(WireError){.is_fatal = true, .sqlstate = "57P03", .message = message});
}

static void turn_away(Connection *connection, const char *why)
{
    Buffer error = {0};
    put_unavailable(&error, why, "");
    close_with(connection, &error);
}

void login_review(Connection *connection)
{
    const Worker *worker = connection->worker;
    uint64_t now = worker_now();
    uint64_t deadline = connection->login->deadline;
    uint64_t grace_end = worker->drain_start + DRAIN_GRACE;
    uint64_t stop_time = grace_end < worker->drain_deadline ? grace_end : worker->drain_deadline;
    if (stop_time && now >= stop_time) {
        turn_away(connection, "the proxy is shutting down");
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

/* Moving on to another server */

static void dial(Connection *connection, const Endpoint *server, SslMode ssl_mode);

static void leave_server(Connection *connection)
{
    Login *login = connection->login;
    if (login->authentication.is_done)
        channel_send(connection->server, (Text){"X\0\0\0\4", WIRE_HEADER_SIZE});
    channel_close(connection->server);
    connection->server = NULL;
    buffer_clear(&login->from_server);
    buffer_clear(&login->negotiation);
    buffer_clear(&login->welcome);
    authentication_restart(&login->authentication);
}

/* The server must see a plain client on another host as plain, or a `hostssl` line would let it in. */
static SslMode ssl_mode_for(const Connection *connection)
{
    SslMode mode = connection->worker->shared->options.upstream->ssl_mode;
    return mode < SSLMODE_REQUIRE && connection_is_remote_and_plain(connection) ? SSLMODE_DISABLE : mode;
}

/* False if there is none, or the login cannot be repeated. */
static bool try_next_host(Connection *connection)
{
    Login *login = connection->login;
    const UpstreamHost *host =
        authentication_can_restart(&login->authentication) ? host_search_next(&login->search) : NULL;
    if (!host)
        return false;
    leave_server(connection);
    dial(connection, &(Endpoint){.host = host}, ssl_mode_for(connection));
    return true;
}

/* For sslmode=allow. */
static bool try_with_tls(Connection *connection)
{
    Login *login = connection->login;
    if (!login->may_retry_with_tls || !authentication_can_restart(&login->authentication))
        return false;
    leave_server(connection);
    dial(connection, &connection->upstream, SSLMODE_REQUIRE);
    return true;
}

static void on_upstream_failure(void *owner, const char *cause)
{
    Connection *connection = owner;
    Login *login = connection->login;
    if (notice_is_due(&connection->worker->shared->last_upstream_notice))
        notice("cannot connect to the upstream server at %s: %s", connection->upstream.host->label, cause);
    if (try_next_host(connection))
        return;
    worker_count(&connection->worker->counters.upstream_failures);
    if (!login->error.length)
        put_unavailable(&login->error, "cannot connect to the upstream server: ", cause);
    close_with(connection, &login->error);
}

/* As in libpq, only a server that is starting up or shutting down is passed over. */
static void on_server_error(Connection *connection, Text body)
{
    Buffer *error = &connection->login->error;
    buffer_clear(error);
    wire_put_message(error, 'E', body);
    Text sqlstate = wire_error_field(body, 'C');
    if (text_is(sqlstate, "28000") && try_with_tls(connection))
        return;
    if (text_is(sqlstate, "57P03") && try_next_host(connection))
        return;
    close_with(connection, error);
}

/* The exchange with one server */

/* False if the login is over. */
static bool tell_client(Connection *connection)
{
    Login *login = connection->login;
    if (!login->authentication.to_client.length)
        return true;
    uint64_t negotiation = hash_text(0, buffer_text(&login->negotiation)) | 1;
    if (!login->told_negotiation) {
        login->told_negotiation = negotiation;
        channel_send(connection->client, buffer_text(&login->negotiation));
    } else if (negotiation != login->told_negotiation) {
        turn_away(connection, "the hosts of the upstream speak different versions of the protocol; connect again");
        return false;
    }
    channel_send_buffer(connection->client, &login->authentication.to_client);
    return true;
}

static void begin_relay(Connection *connection)
{
    Login *login = connection->login;
    buffer_append_text(&login->welcome, buffer_text(&login->from_server));
    if (login->welcome.failed) {
        login_refuse(connection, &refusal_out_of_memory);
        return;
    }
    if (!tell_client(connection))
        return;
    connection->login = NULL;
    worker_count(&connection->worker->counters.logins);
    channel_set_secret(connection->client, false);
    channel_set_secret(connection->server, false);
    relay_start(connection, &(RelayStart){.parameters = text_from(buffer_text(&login->startup), STARTUP_HEADER_SIZE),
                                          .is_replication = login->is_replication,
                                          .from_server = buffer_text(&login->welcome),
                                          .from_client = buffer_text(&login->from_client)});
    login_free(login);
}

static void check_server_suits(Connection *connection)
{
    Login *login = connection->login;
    const char *mismatch = host_search_judge(&login->search);
    bool can_restart = authentication_can_restart(&login->authentication);
    if (!mismatch || (login->search.upstream->attrs == ATTRS_PREFER_STANDBY && !can_restart)) {
        begin_relay(connection);
        return;
    }
    buffer_clear(&login->error);
    put_unavailable(&login->error, "the upstream server does not suit target_session_attrs: ", mismatch);
    on_upstream_failure(connection, mismatch);
}

static void refuse_or_move_to_tls(Connection *connection, const Refusal *refusal)
{
    buffer_clear(&connection->login->error);
    refusal_put_error(refusal, &connection->login->error);
    if (refusal != &refusal_exposed_password || !try_with_tls(connection))
        login_refuse(connection, refusal);
}

/* Follows every call on the authentication. False once the login is over, or starts again. */
static bool settle(Connection *connection)
{
    Login *login = connection->login;
    Authentication *authentication = &login->authentication;
    if (authentication->to_client.failed || authentication->to_server.failed || login->negotiation.failed)
        authentication->refusal = &refusal_out_of_memory;
    if (authentication->refusal) {
        refuse_or_move_to_tls(connection, authentication->refusal);
        return false;
    }
    channel_send_buffer(connection->server, &authentication->to_server);
    if (!authentication->is_done)
        return tell_client(connection);
    /* AuthenticationOk waits: until a client has that, 57P03 sends it on to its own next host. */
    if (host_search_must_check(&login->search))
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
    bool is_stuck = !login->from_client.length || (is_wanted && result == FRAME_INCOMPLETE);
    if ((connection->client->has_input_ended && is_stuck) || (is_wanted && message.type == 'X')) {
        connection_close(connection);
        return false;
    }
    if (!is_wanted || result == FRAME_INCOMPLETE)
        return true;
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

/* What it has sent ahead may be all that the login needs, and statements too. */
static void on_client_input_end(void *owner)
{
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

/* A message behind AuthenticationOk. False once the login is over, or starts again. */
static bool on_welcome_message(Connection *connection, const Message *message)
{
    Login *login = connection->login;
    if (message->type == 'Z') {
        check_server_suits(connection);
        return false;
    }
    if (message->type == 'E') {
        begin_relay(connection);
        return false;
    }
    if (message->type == 'S')
        host_search_hear(&login->search, message->body);
    wire_put_message(&login->welcome, message->type, message->body);
    buffer_drop_front(&login->from_server, WIRE_HEADER_SIZE + message->body.length);
    return true;
}

/* False once the login is over, or starts again. */
static bool on_server_message(Connection *connection, const Message *message)
{
    Login *login = connection->login;
    Authentication *authentication = &login->authentication;
    if (authentication->is_done)
        return on_welcome_message(connection, message);
    if (message->type == 'E') {
        on_server_error(connection, message->body);
        return false;
    }
    if (message->type == 'R')
        authentication_from_server(authentication, message->body);
    else if (message->type == 'v')
        wire_put_message(&login->negotiation, message->type, message->body);
    else
        wire_put_message(&authentication->to_client, message->type, message->body);
    buffer_drop_front(&login->from_server, WIRE_HEADER_SIZE + message->body.length);
    if (!settle(connection))
        return false;
    if (message->type == 'R' && authentication->state == AWAIT_KEY) {
        connection_hold(connection);
        jobs_submit(&connection->worker->login_jobs,
                    &(Job){derive_key, on_key_derived, connection, authentication->scram});
    }
    return authentication->is_done || pass_answer(connection);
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
        const char *possible = connection->login->authentication.is_done ? "SKNEZ" : "RENv";
        if (result == FRAME_MALFORMED || !message.type || !strchr(possible, message.type)) {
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
        .exposes_password = client && !server && !address_is_local(&connection->upstream.address) &&
                            !options->upstream->url_disables_tls,
        .client_has_tls = client != NULL,
        .server_has_tls = server != NULL,
        .shares_certificate = tls_shares_certificate(client, server),
    };
    if ((terms->asks_password || connection->login->authentication.password.length) && server &&
        !tls_append_binding(server, &terms->binding))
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
    connection->upstream = result->endpoint;
    channel_set_owner(connection->server, &events, connection);
    channel_set_secret(connection->server, true);
    login->may_retry_with_tls &= connection->upstream.address.any.sa_family != AF_UNIX;
    set_terms(connection, &login->authentication.terms);
    channel_send(connection->server, buffer_text(&login->startup));
}

static void dial(Connection *connection, const Endpoint *server, SslMode ssl_mode)
{
    DialRequest request = worker_dial_request(connection->worker, server, on_dialed, connection);
    request.ssl_mode = ssl_mode;
    connection->upstream = request.endpoint;
    connection->login->may_retry_with_tls = ssl_mode == SSLMODE_ALLOW;
    connection->login->dial = dial_start(&request);
}

void login_start(Connection *connection)
{
    static const ChannelEvents events = {
        .on_input = on_client_input, .on_gone = on_client_gone, .on_input_end = on_client_input_end};
    channel_set_owner(connection->client, &events, connection);
    WorkerShared *shared = connection->worker->shared;
    connection->login->search =
        host_search_start(shared->options.upstream, &shared->first_host, connection->login->hash);
    try_next_host(connection);
    pass_answer(connection);
}
