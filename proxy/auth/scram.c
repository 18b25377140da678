#include "proxy/auth/scram.h"

#include "proxy/auth/saslprep.h"
#include "proxy/auth/secret.h"

#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdlib.h>

enum { KEY_SIZE = SHA256_DIGEST_LENGTH, NONCE_SIZE = 18 };

struct Scram {
    char *password;
    Buffer nonce;      /* ours, and then the whole one */
    Buffer binding;    /* the header and the channel's data */
    Buffer transcript; /* the AuthMessage */
    Buffer salt;
    int iterations;
    bool has_key;
    unsigned char key[KEY_SIZE]; /* the SaltedPassword */
    Buffer expected;             /* the server-final-message */
};

static void append_base64(Buffer *out, const void *bytes, size_t size)
{
    unsigned char *place = buffer_extend(out, (size + 2) / 3 * 4 + 1);
    if (!place)
        return;
    EVP_EncodeBlock(place, bytes, (int)size);
    out->length--;
}

static bool decode_base64(Buffer *out, Text text)
{
    unsigned char *place = text.length && text.length % 4 == 0 ? buffer_extend(out, text.length / 4 * 3) : NULL;
    if (!place || EVP_DecodeBlock(place, (const unsigned char *)text.data, (int)text.length) != (int)out->length)
        return false;
    out->length -= (size_t)(text.data[text.length - 1] == '=') + (size_t)(text.data[text.length - 2] == '=');
    return true;
}

static void wipe_string(char *string)
{
    if (string)
        explicit_bzero(string, strlen(string));
    free(string);
}

Scram *scram_start(const ScramStart *start, Buffer *out)
{
    static const char *const headers[] = {
        [SCRAM_UNBOUND] = "n,,", [SCRAM_NOT_OFFERED] = "y,,", [SCRAM_BOUND] = "p=tls-server-end-point,,"};
    unsigned char random[NONCE_SIZE];
    if (RAND_bytes(random, sizeof random) != 1)
        return NULL;
    Scram *scram = ALLOC(Scram);
    scram->password = alloc_string(start->password);
    if (start->nonce)
        buffer_append_string(&scram->nonce, start->nonce);
    else
        append_base64(&scram->nonce, random, sizeof random);
    buffer_append_string(&scram->binding, headers[start->binding]);
    buffer_append_text(&scram->binding, start->binding_data);
    buffer_printf(&scram->transcript, "n=%s,r=%s", start->user, buffer_string(&scram->nonce));
    buffer_printf(out, "%s%s", headers[start->binding], buffer_string(&scram->transcript));
    return scram;
}

/* The value of the next attribute if it has this name; else empty. */
static Text read_attribute(Text *rest, char name)
{
    if (rest->length < 2 || rest->data[0] != name || rest->data[1] != '=')
        return (Text){0};
    const char *comma = memchr(rest->data, ',', rest->length);
    size_t end = comma ? (size_t)(comma - rest->data) : rest->length;
    Text value = text_slice(*rest, 2, end);
    *rest = text_from(*rest, comma ? end + 1 : end);
    return value;
}

/* 0 if it is no number, or too large. */
static int read_iterations(Text digits)
{
    int count = 0;
    FOR_EACH (digit, digits.data, digits.length) {
        if (*digit < '0' || *digit > '9' || count > SCRAM_MAX_ITERATIONS)
            return 0;
        count = count * 10 + (*digit - '0');
    }
    return count > SCRAM_MAX_ITERATIONS ? 0 : count;
}

bool scram_read_challenge(Scram *scram, Text server_first)
{
    Text rest = server_first;
    Text nonce = read_attribute(&rest, 'r');
    Text salt = read_attribute(&rest, 's');
    scram->iterations = read_iterations(read_attribute(&rest, 'i'));
    Text ours = buffer_text(&scram->nonce);
    if (nonce.length <= ours.length || !text_equals(text_slice(nonce, 0, ours.length), ours))
        return false;
    buffer_append_text(&scram->nonce, text_from(nonce, ours.length));
    buffer_append_char(&scram->transcript, ',');
    buffer_append_text(&scram->transcript, server_first);
    return scram->iterations && decode_base64(&scram->salt, salt);
}

void scram_derive_key(Scram *scram)
{
    char *normal = saslprep(scram->password);
    const char *password = normal ? normal : scram->password;
    scram->has_key = PKCS5_PBKDF2_HMAC(password, (int)strlen(password), (const unsigned char *)scram->salt.data,
                                       (int)scram->salt.length, scram->iterations, EVP_sha256(), KEY_SIZE, scram->key);
    wipe_string(normal);
    wipe_string(scram->password);
    scram->password = NULL;
}

static bool sign(const unsigned char *key, Text text, unsigned char *signature)
{
    return HMAC(EVP_sha256(), key, KEY_SIZE, (const unsigned char *)text.data, text.length, signature, NULL) != NULL;
}

bool scram_put_proof(Scram *scram, Buffer *out)
{
    buffer_append_char(&scram->transcript, ',');
    size_t final_start = scram->transcript.length;
    buffer_append_string(&scram->transcript, "c=");
    append_base64(&scram->transcript, scram->binding.data, scram->binding.length);
    buffer_printf(&scram->transcript, ",r=%s", buffer_string(&scram->nonce));
    Text transcript = buffer_text(&scram->transcript);

    struct {
        unsigned char client[KEY_SIZE], stored[KEY_SIZE], server[KEY_SIZE], proof[KEY_SIZE], verifier[KEY_SIZE];
    } keys;
    bool is_signed =
        scram->has_key && !scram->transcript.failed && sign(scram->key, text_of("Client Key"), keys.client) &&
        SHA256(keys.client, KEY_SIZE, keys.stored) && sign(keys.stored, transcript, keys.proof) &&
        sign(scram->key, text_of("Server Key"), keys.server) && sign(keys.server, transcript, keys.verifier);
    if (is_signed) {
        for (size_t i = 0; i < KEY_SIZE; i++)
            keys.proof[i] ^= keys.client[i];
        buffer_append_text(out, text_from(transcript, final_start));
        buffer_append_string(out, ",p=");
        append_base64(out, keys.proof, KEY_SIZE);
        append_base64(&scram->expected, keys.verifier, KEY_SIZE);
    }
    explicit_bzero(&keys, sizeof keys);
    explicit_bzero(scram->key, KEY_SIZE);
    return is_signed;
}

bool scram_check_server(const Scram *scram, Text server_final)
{
    Text verifier = read_attribute(&server_final, 'v');
    return verifier.length && verifier.length == scram->expected.length &&
           CRYPTO_memcmp(verifier.data, scram->expected.data, verifier.length) == 0;
}

void scram_free(Scram *scram)
{
    if (!scram)
        return;
    wipe_string(scram->password);
    buffer_free(&scram->nonce);
    buffer_free(&scram->binding);
    buffer_free(&scram->transcript);
    buffer_free(&scram->salt);
    secret_free(&scram->expected);
    explicit_bzero(scram, sizeof *scram);
    free(scram);
}
