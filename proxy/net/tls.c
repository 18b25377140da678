#include "proxy/net/tls.h"

#include "proxy/net/address.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdlib.h>

static const unsigned char alpn[] = "\x0apostgresql";

/* The first cause in this thread's queue of OpenSSL errors, which it empties. */
static const char *take_error(const char *otherwise)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return code && reason ? reason : otherwise;
}

static SSL_CTX *reject_file(SSL_CTX *context, const char *role, const char *path, const char *advice, Buffer *error)
{
    buffer_printf(error, "cannot use %s as %s: %s; %s", path, role, take_error("unknown cause"), advice);
    SSL_CTX_free(context);
    return NULL;
}

static SSL_CTX *new_context(const SSL_METHOD *method, Buffer *error)
{
    static char no_passphrase[] = "";
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context) {
        buffer_printf(error, "cannot set up TLS: %s", take_error("out of memory"));
        return NULL;
    }
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_default_passwd_cb_userdata(context, no_passphrase);
    return context;
}

static SSL_CTX *with_identity(SSL_CTX *context, const char *certificate_path, const char *key_path, Buffer *error)
{
    if (SSL_CTX_use_certificate_chain_file(context, certificate_path) != 1)
        return reject_file(context, "a certificate", certificate_path, "it must be a PEM file", error);
    if (SSL_CTX_use_PrivateKey_file(context, key_path, SSL_FILETYPE_PEM) != 1 || !SSL_CTX_check_private_key(context))
        return reject_file(context, "a key", key_path, "it must be the certificate's, in PEM, with no passphrase",
                           error);
    return context;
}

static int select_alpn(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_length,
                       const unsigned char *offered, unsigned offered_length, void *context)
{
    (void)ssl, (void)context;
    int outcome =
        SSL_select_next_proto((unsigned char **)chosen, chosen_length, alpn, sizeof alpn - 1, offered, offered_length);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

SSL_CTX *tls_context_for_clients(const char *certificate_path, const char *key_path, Buffer *error)
{
    SSL_CTX *context = new_context(TLS_server_method(), error);
    if (!context)
        return NULL;
    SSL_CTX_set_alpn_select_cb(context, select_alpn, NULL);
    return with_identity(context, certificate_path, key_path, error);
}

SSL_CTX *tls_context_for_upstream(const TlsFiles *files, Buffer *error)
{
    SSL_CTX *context = new_context(TLS_client_method(), error);
    if (!context)
        return NULL;
    const char *roots = files->roots;
    if (roots) {
        bool is_system = strcmp(roots, "system") == 0;
        if ((is_system ? SSL_CTX_set_default_verify_paths(context) : SSL_CTX_load_verify_file(context, roots)) != 1)
            return reject_file(context, "sslrootcert", roots, "name the PEM file of the server's authority", error);
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    }
    if (roots && files->revocations) {
        if (SSL_CTX_load_verify_file(context, files->revocations) != 1)
            return reject_file(context, "sslcrl", files->revocations, "it must be a PEM file", error);
        X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
    }
    return files->certificate ? with_identity(context, files->certificate, files->key, error) : context;
}

static int filter_read(BIO *bio, char *into, size_t room, size_t *length)
{
    Tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *length = room < tls->input.length ? room : tls->input.length;
    if (*length == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(into, tls->input.data, *length);
    tls->input = text_from(tls->input, *length);
    return 1;
}

static int filter_write(BIO *bio, const char *records, size_t size, size_t *length)
{
    Tls *tls = BIO_get_data(bio);
    buffer_append(tls->output, records, size);
    *length = size;
    return !tls->output->failed;
}

static long filter_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *filter_method;

static void make_filter_method(void)
{
    filter_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "lockgate");
    if (!filter_method)
        return;
    BIO_meth_set_read_ex(filter_method, filter_read);
    BIO_meth_set_write_ex(filter_method, filter_write);
    BIO_meth_set_ctrl(filter_method, filter_control);
}

static Tls *tls_new(SSL_CTX *context, void (*set_role)(SSL *))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_filter_method);
    SSL *ssl = filter_method ? SSL_new(context) : NULL;
    BIO *bio = ssl ? BIO_new(filter_method) : NULL;
    if (!bio) {
        SSL_free(ssl);
        ERR_clear_error();
        return NULL;
    }
    Tls *tls = ALLOC(Tls);
    tls->ssl = ssl;
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    set_role(ssl);
    return tls;
}

Tls *tls_accept(SSL_CTX *context)
{
    return tls_new(context, SSL_set_accept_state);
}

/* As in libpq, an IP address may also stand in a DNS name or the common name, if the certificate lists no addresses. */
static int forgive_address_as_name(int is_verified, X509_STORE_CTX *store)
{
    if (is_verified || X509_STORE_CTX_get_error(store) != X509_V_ERR_IP_ADDRESS_MISMATCH)
        return is_verified;
    X509 *certificate = X509_STORE_CTX_get0_cert(store);
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool lists_addresses = false;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++)
        lists_addresses |= sk_GENERAL_NAME_value(names, i)->type == GEN_IPADD;
    GENERAL_NAMES_free(names);

    const char *host = SSL_get_app_data(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
    unsigned flags = X509_CHECK_FLAG_ALWAYS_CHECK_SUBJECT | X509_CHECK_FLAG_NO_WILDCARDS;
    if (lists_addresses || X509_check_host(certificate, host, 0, flags, NULL) != 1)
        return 0;
    X509_STORE_CTX_set_error(store, X509_V_OK);
    return 1;
}

Tls *tls_connect(SSL_CTX *context, const char *host, bool checks_host)
{
    Tls *tls = tls_new(context, SSL_set_connect_state);
    if (!tls)
        return NULL;
    bool is_set = SSL_set_alpn_protos(tls->ssl, alpn, sizeof alpn - 1) == 0;
    if (!address_from_ip(&(Address){0}, host, 0))
        is_set &= SSL_set_tlsext_host_name(tls->ssl, host) == 1;
    if (checks_host) {
        SSL_set_hostflags(tls->ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
        SSL_set_verify(tls->ssl, SSL_VERIFY_PEER, forgive_address_as_name);
        is_set &= SSL_set_app_data(tls->ssl, host) == 1 && SSL_set1_host(tls->ssl, host) == 1;
    }
    ERR_clear_error();
    if (is_set)
        return tls;
    tls_free(tls);
    return NULL;
}

void tls_free(Tls *tls)
{
    if (tls)
        SSL_free(tls->ssl);
    free(tls);
}

TlsProgress tls_handshake(Tls *tls)
{
    ERR_clear_error();
    int result = SSL_do_handshake(tls->ssl);
    if (result == 1)
        return TLS_DONE;
    return SSL_get_error(tls->ssl, result) == SSL_ERROR_WANT_READ ? TLS_WAITING : TLS_ENDED;
}

TlsProgress tls_read(Tls *tls, char *plain, size_t room, size_t *length)
{
    *length = 0;
    while (tls->input.length) {
        size_t size = 0;
        if (SSL_read_ex(tls->ssl, plain + *length, room - *length, &size) != 1)
            return SSL_want_read(tls->ssl) && !tls->input.length ? TLS_WAITING : TLS_ENDED;
        *length += size;
    }
    return TLS_WAITING;
}

bool tls_write(Tls *tls, Text plain)
{
    size_t written = 0;
    return SSL_write_ex(tls->ssl, plain.data, plain.length, &written) == 1;
}

void tls_say_goodbye(Tls *tls)
{
    if (SSL_shutdown(tls->ssl) < 0)
        ERR_clear_error();
}

bool tls_has_heard_goodbye(const Tls *tls)
{
    return SSL_get_error(tls->ssl, 0) == SSL_ERROR_ZERO_RETURN;
}

const char *tls_take_failure(const Tls *tls)
{
    const char *cause = take_error("the connection was closed");
    long verdict = SSL_get_verify_result(tls->ssl);
    bool is_verifying = SSL_get_verify_mode(tls->ssl) != SSL_VERIFY_NONE;
    return is_verifying && verdict != X509_V_OK ? X509_verify_cert_error_string(verdict) : cause;
}

void tls_set_wiping(Tls *tls, bool wipes)
{
    if (wipes)
        SSL_set_options(tls->ssl, SSL_OP_CLEANSE_PLAINTEXT);
    else
        SSL_clear_options(tls->ssl, SSL_OP_CLEANSE_PLAINTEXT);
}

bool tls_has_alpn(const Tls *tls)
{
    const unsigned char *protocol = NULL;
    unsigned length = 0;
    SSL_get0_alpn_selected(tls->ssl, &protocol, &length);
    return length != 0;
}

bool tls_shares_certificate(const Tls *client, const Tls *upstream)
{
    const X509 *ours = client ? SSL_get_certificate(client->ssl) : NULL;
    const X509 *theirs = upstream ? SSL_get0_peer_certificate(upstream->ssl) : NULL;
    return ours && theirs && X509_cmp(ours, theirs) == 0;
}

bool tls_append_binding(const Tls *upstream, Buffer *binding)
{
    X509 *certificate = SSL_get0_peer_certificate(upstream->ssl);
    int algorithm = NID_undef;
    if (!certificate || !X509_get_signature_info(certificate, &algorithm, NULL, NULL, NULL))
        return false;
    /* RFC 5929, section 4.1: the signature's own hash, unless that is a weak one. */
    const EVP_MD *hash = algorithm == NID_md5 || algorithm == NID_sha1 ? EVP_sha256() : EVP_get_digestbynid(algorithm);
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    if (!hash || !X509_digest(certificate, hash, digest, &length))
        return false;
    buffer_append(binding, digest, length);
    return !binding->failed;
}
