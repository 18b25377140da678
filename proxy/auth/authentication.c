#include "proxy/auth/authentication.h"

#include "base/hex.h"
#include "proxy/auth/secret.h"
#include "wire/message.h"

#include <openssl/evp.h>

enum {
    REQUEST_OK = 0,
    REQUEST_CLEARTEXT = 3,
    REQUEST_MD5 = 5,
    REQUEST_GSS_CONTINUE = 8,
    REQUEST_SASL = 10,
    REQUEST_SASL_CONTINUE = 11,
    REQUEST_SASL_FINAL = 12,
    MD5_SIZE = 16,
    MD5_HEX_LENGTH = 2 * MD5_SIZE,
};

static const char scram_plain[] = "SCRAM-SHA-256";
static const char scram_bound[] = "SCRAM-SHA-256-PLUS";

static const Refusal no_credentials = {
    RULE_LOGIN, "28000",
    "the server asks for no password (trust, peer or cert), so a client on another host is not let in; require a "
    "password for lockgate's address in pg_hba.conf, or start lockgate with --allow-remote-trust"};
/* 57P03, because after any other error libpq would try again without TLS. */
static const Refusal broken_binding = {
    RULE_LOGIN, "57P03",
    "SCRAM channel binding cannot pass a proxy that shows another certificate than the server; connect with "
    "channel_binding=disable, or start lockgate with --login password, or with the server's own --tls-cert and "
    "--tls-key"};
/* 57P03 for the same reason. */
const Refusal refusal_exposed_password = {
    RULE_LOGIN, "57P03",
    "the server asks for a clear password, and the way from lockgate to it has no TLS; switch on TLS or SCRAM in the "
    "server, or write sslmode=disable in --upstream"};
static const Refusal unknown_method = {
    RULE_LOGIN, "57P03", "the hosts of the upstream ask for different kinds of login; give them the same pg_hba.conf"};
static const Refusal password_needs_tls = {
    RULE_LOGIN, "28000",
    "with --login password, a password is asked for only inside TLS; connect with sslmode=require"};
static const Refusal bad_answer = {RULE_PROTOCOL, "08P01", "expected a password response"};
static const Refusal unproven_server = {RULE_LOGIN, "57P03",
                                        "the upstream server did not complete SCRAM as it must; check --upstream"};
static const Refusal failed_hash = {RULE_LOGIN, "57P03", "OpenSSL could not hash the password"};

static bool offers(Text mechanisms, const char *wanted)
{
    WireReader reader = wire_reader(mechanisms);
    for (Text name = wire_read_string(&reader); name.length; name = wire_read_string(&reader)) {
        if (text_is(name, wanted))
            return true;
    }
    return false;
}

static void put_request(Buffer *out, uint32_t code, Text details)
{
    size_t begun = wire_begin(out, 'R');
    wire_put_u32(out, code);
    buffer_append_text(out, details);
    wire_end(out, begun);
}

/* libpq takes an offer of binding outside TLS for an attack. */
static void put_offer_without_binding(Buffer *out, Text mechanisms)
{
    size_t begun = wire_begin(out, 'R');
    wire_put_u32(out, REQUEST_SASL);
    WireReader reader = wire_reader(mechanisms);
    for (Text name = wire_read_string(&reader); name.length; name = wire_read_string(&reader)) {
        if (!text_is(name, scram_bound))
            wire_put_string(out, name);
    }
    buffer_append_char(out, '\0');
    wire_end(out, begun);
}

static void relay_request(Authentication *authentication, uint32_t code, Text details)
{
    const AuthenticationTerms *terms = &authentication->terms;
    authentication->questions++;
    if (code == REQUEST_SASL && !terms->client_has_tls)
        put_offer_without_binding(&authentication->to_client, details);
    else
        put_request(&authentication->to_client, code, details);

    if (code == REQUEST_SASL && offers(details, scram_bound) && !terms->shares_certificate)
        authentication->state = AWAIT_BINDING;
    else if (code == REQUEST_SASL_FINAL)
        authentication->state = AWAIT_REQUEST;
    else if (code == REQUEST_CLEARTEXT)
        authentication->state = AWAIT_CLEARTEXT;
    else
        authentication->state = code == REQUEST_GSS_CONTINUE ? AWAIT_EITHER : AWAIT_ANSWER;
}

static void continue_scram(Authentication *authentication, uint32_t code, Text details)
{
    Scram *scram = authentication->scram;
    if (authentication->state == AWAIT_SCRAM_FIRST && code == REQUEST_SASL_CONTINUE &&
        scram_read_challenge(scram, details))
        authentication->state = AWAIT_KEY;
    else if (authentication->state == AWAIT_SCRAM_FINAL && code == REQUEST_SASL_FINAL &&
             scram_check_server(scram, details))
        authentication->state = AWAIT_REQUEST;
    else
        authentication->refusal = &unproven_server;
}

static bool md5_in_hex(Text first, Text second, char *hex)
{
    unsigned char digest[MD5_SIZE];
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool is_hashed = context && EVP_DigestInit_ex(context, EVP_md5(), NULL) &&
                     EVP_DigestUpdate(context, first.data, first.length) &&
                     EVP_DigestUpdate(context, second.data, second.length) && EVP_DigestFinal_ex(context, digest, NULL);
    EVP_MD_CTX_free(context);
    if (is_hashed)
        hex_write(hex, digest, sizeof digest);
    explicit_bzero(digest, sizeof digest);
    return is_hashed;
}

static void answer_md5(Authentication *authentication, Text password, Text salt)
{
    char stored[MD5_HEX_LENGTH];
    char answer[sizeof "md5" + MD5_HEX_LENGTH] = "md5";
    if (md5_in_hex(password, text_of(authentication->terms.user), stored) &&
        md5_in_hex((Text){stored, sizeof stored}, salt, answer + strlen(answer)))
        wire_put_message(&authentication->to_server, 'p', (Text){answer, sizeof answer});
    else
        authentication->refusal = &failed_hash;
    explicit_bzero(stored, sizeof stored);
    authentication->state = AWAIT_REQUEST;
}

static void start_scram(Authentication *authentication, const char *password, Text mechanisms)
{
    const AuthenticationTerms *terms = &authentication->terms;
    ScramStart start = {.user = "", .password = password};
    if (terms->server_has_tls && !offers(mechanisms, scram_bound))
        start.binding = SCRAM_NOT_OFFERED;
    else if (terms->binding.length)
        start = (ScramStart){"", password, NULL, SCRAM_BOUND, buffer_text(&terms->binding)};

    Buffer first = {0};
    authentication->scram = scram_start(&start, &first);
    if (!authentication->scram || first.failed)
        authentication->refusal = &failed_hash;
    size_t begun = wire_begin(&authentication->to_server, 'p');
    wire_put_string(&authentication->to_server, text_of(start.binding == SCRAM_BOUND ? scram_bound : scram_plain));
    wire_put_value(&authentication->to_server, buffer_text(&first));
    wire_end(&authentication->to_server, begun);
    buffer_free(&first);
    authentication->state = AWAIT_SCRAM_FIRST;
}

static bool asks_for_hash(uint32_t code, Text details)
{
    return code == REQUEST_MD5 || (code == REQUEST_SASL && offers(details, scram_plain));
}

/* An OAuth token is as good as a password to whoever reads it. */
static bool asks_for_clear_secret(uint32_t code, Text details)
{
    return code == REQUEST_CLEARTEXT || (code == REQUEST_SASL && offers(details, "OAUTHBEARER"));
}

static void pass_answer(Authentication *authentication, Text body)
{
    secret_reserve(&authentication->to_server, WIRE_HEADER_SIZE + body.length);
    wire_put_message(&authentication->to_server, 'p', body);
    authentication->state = AWAIT_REQUEST;
}

static void answer_with_password(Authentication *authentication, Text request_body)
{
    WireReader answer = wire_reader(buffer_text(&authentication->password));
    Text password = wire_read_string(&answer);
    WireReader request = wire_reader(request_body);
    uint32_t code = wire_read_u32(&request);
    if (request.failed || authentication->password.failed)
        authentication->refusal = &refusal_out_of_memory;
    else if (answer.failed || answer.rest.length)
        authentication->refusal = &bad_answer;
    else if (code == REQUEST_CLEARTEXT)
        pass_answer(authentication, buffer_text(&authentication->password));
    else if (!asks_for_hash(code, request.rest))
        authentication->refusal = &unknown_method;
    else if (code == REQUEST_MD5)
        answer_md5(authentication, password, request.rest);
    else
        start_scram(authentication, password.data, request.rest);
}

void authentication_from_server(Authentication *authentication, Text request)
{
    const AuthenticationTerms *terms = &authentication->terms;
    WireReader reader = wire_reader(request);
    uint32_t code = wire_read_u32(&reader);
    bool is_first = !authentication->was_challenged;
    authentication->was_challenged = true;

    if (reader.failed || authentication->state >= AWAIT_PASSWORD) {
        continue_scram(authentication, code, reader.rest);
    } else if (code == REQUEST_OK && is_first && terms->needs_credentials) {
        authentication->refusal = &no_credentials;
    } else if (code == REQUEST_OK) {
        put_request(&authentication->to_client, code, reader.rest);
        authentication->state = AWAIT_REQUEST;
        authentication->is_done = true;
    } else if (terms->exposes_password && asks_for_clear_secret(code, reader.rest)) {
        authentication->refusal = &refusal_exposed_password;
    } else if (is_first && authentication->questions) {
        answer_with_password(authentication, request);
    } else if (terms->asks_password && terms->client_has_tls && is_first && asks_for_hash(code, reader.rest)) {
        authentication->questions++;
        buffer_append_text(&authentication->request, request);
        put_request(&authentication->to_client, REQUEST_CLEARTEXT, (Text){0});
        authentication->state = AWAIT_PASSWORD;
    } else if (terms->asks_password && !terms->client_has_tls && code == REQUEST_CLEARTEXT) {
        authentication->refusal = &password_needs_tls;
    } else {
        relay_request(authentication, code, reader.rest);
    }
}

/* "p" binds, and "y" says that it would have: the server fails both. */
static bool wants_binding(Text initial_response)
{
    WireReader reader = wire_reader(initial_response);
    wire_read_string(&reader);
    Text first = wire_read_value(&reader);
    return first.length && (first.data[0] == 'p' || first.data[0] == 'y');
}

bool authentication_wants(const Authentication *authentication, char type)
{
    AuthenticationState state = authentication->state;
    if (state == AWAIT_EITHER)
        return type == 'p';
    return state == AWAIT_ANSWER || state == AWAIT_BINDING || state == AWAIT_CLEARTEXT || state == AWAIT_PASSWORD;
}

void authentication_from_client(Authentication *authentication, char type, Text body)
{
    AuthenticationState state = authentication->state;
    if ((state == AWAIT_CLEARTEXT || state == AWAIT_PASSWORD) && authentication->questions == 1)
        secret_append(&authentication->password, body);
    if (type != 'p')
        authentication->refusal = &bad_answer;
    else if (state == AWAIT_PASSWORD)
        answer_with_password(authentication, buffer_text(&authentication->request));
    else if (state == AWAIT_BINDING && wants_binding(body))
        authentication->refusal = &broken_binding;
    else
        pass_answer(authentication, body);
}

void authentication_key_derived(Authentication *authentication)
{
    size_t begun = wire_begin(&authentication->to_server, 'p');
    if (!scram_put_proof(authentication->scram, &authentication->to_server))
        authentication->refusal = &failed_hash;
    wire_end(&authentication->to_server, begun);
    authentication->state = AWAIT_SCRAM_FINAL;
}

bool authentication_can_restart(const Authentication *authentication)
{
    /* Another thread is at work on the Scram. */
    if (authentication->state == AWAIT_KEY)
        return false;
    return authentication->questions == 0 || (authentication->questions == 1 && authentication->password.length);
}

void authentication_restart(Authentication *authentication)
{
    Authentication kept = {.questions = authentication->questions, .password = authentication->password};
    authentication->password = (Buffer){0};
    authentication_free(authentication);
    *authentication = kept;
}

void authentication_free(Authentication *authentication)
{
    scram_free(authentication->scram);
    buffer_free(&authentication->terms.binding);
    buffer_free(&authentication->request);
    secret_free(&authentication->password);
    buffer_free(&authentication->to_client);
    secret_free(&authentication->to_server);
    *authentication = (Authentication){0};
}
