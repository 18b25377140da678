#include "audit/chain.h"

#include "base/hex.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

enum { KEY_ID_LENGTH = 16, SHORTEST_KEY = 16, LONGEST_KEY = 4096, LONGEST_NUMBER = 19 };

static const char opening[] = "{\"v\":";

struct Signer {
    EVP_MD_CTX *plain;
    EVP_MAC_CTX *keyed; /* NULL without a key */
    char key_id[KEY_ID_LENGTH + 1];
};

ChainHead chain_origin(void)
{
    ChainHead head = {0};
    memset(head.hash, '0', AUDIT_HASH_LENGTH);
    return head;
}

/* `previous` and `hex` may be the same. */
static bool sign(Signer *signer, const char *previous, Text text, char *hex)
{
    unsigned char digest[AUDIT_HASH_LENGTH / 2] = {0};
    bool is_done;
    if (signer->keyed)
        is_done = EVP_MAC_init(signer->keyed, NULL, 0, NULL) &&
                  EVP_MAC_update(signer->keyed, (const unsigned char *)previous, AUDIT_HASH_LENGTH) &&
                  EVP_MAC_update(signer->keyed, (const unsigned char *)text.data, text.length) &&
                  EVP_MAC_final(signer->keyed, digest, NULL, sizeof digest);
    else
        is_done = EVP_DigestInit_ex2(signer->plain, NULL, NULL) &&
                  EVP_DigestUpdate(signer->plain, previous, AUDIT_HASH_LENGTH) &&
                  EVP_DigestUpdate(signer->plain, text.data, text.length) &&
                  EVP_DigestFinal_ex(signer->plain, digest, NULL);
    hex_write(hex, digest, sizeof digest);
    return is_done;
}

static bool set_key(Signer *signer, const unsigned char *key, size_t length)
{
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    signer->keyed = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    const OSSL_PARAM choices[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0), OSSL_PARAM_END};
    ChainHead name = chain_origin();
    if (!signer->keyed || !EVP_MAC_init(signer->keyed, key, length, choices) ||
        !sign(signer, name.hash, text_of("key_id"), name.hash))
        return false;
    memcpy(signer->key_id, name.hash, KEY_ID_LENGTH);
    return true;
}

/* Gives what is wrong, or NULL. */
static const char *load_key(Signer *signer, const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return strerror(errno);
    unsigned char key[LONGEST_KEY + 1];
    size_t length = fread(key, 1, sizeof key, file);
    const char *fault = ferror(file) ? strerror(errno) : NULL;
    (void)fclose(file);
    while (length > 0 && length <= LONGEST_KEY && (key[length - 1] == '\n' || key[length - 1] == '\r'))
        length--;
    if (!fault && (length < SHORTEST_KEY || length > LONGEST_KEY))
        fault = "a key has 16 to 4096 bytes; make one with `openssl rand -hex 32`";
    if (!fault && !set_key(signer, key, length))
        fault = "OpenSSL offers no HMAC-SHA-256";
    OPENSSL_cleanse(key, sizeof key);
    return fault;
}

Signer *signer_new(const char *key_path, Buffer *error)
{
    Signer *signer = ALLOC(Signer);
    signer->plain = EVP_MD_CTX_new();
    const char *fault = key_path ? load_key(signer, key_path) : NULL;
    if (fault)
        buffer_printf(error, "cannot use the audit key %s: %s", key_path, fault);
    else if (!signer->plain || !EVP_DigestInit_ex2(signer->plain, EVP_sha256(), NULL))
        buffer_append_string(error, "OpenSSL offers no SHA-256");
    else
        return signer;
    signer_free(signer);
    return NULL;
}

void signer_free(Signer *signer)
{
    if (!signer)
        return;
    EVP_MD_CTX_free(signer->plain);
    EVP_MAC_CTX_free(signer->keyed);
    free(signer);
}

const char *signer_key_id(const Signer *signer)
{
    return signer->keyed ? signer->key_id : AUDIT_NO_KEY;
}

void chain_seal(Signer *signer, ChainHead *head, Text body, Seal seal, Buffer *out)
{
    size_t start = out->length;
    buffer_printf(out, "%s%d,\"seq\":%" PRIu64 ",", opening, AUDIT_FORMAT_VERSION, ++head->seq);
    buffer_append_text(out, body);
    if (seal != SEAL_PLAIN)
        buffer_printf(out, ",\"key_id\":\"%s\"", signer_key_id(signer));
    if (seal == SEAL_OPENS_FILE || head->seq == 1)
        buffer_printf(out, ",\"prev\":\"%s\"", head->hash);
    if (out->failed || !sign(signer, head->hash, text_from(buffer_text(out), start), head->hash))
        out->failed = true;
    buffer_printf(out, ",\"hash\":\"%s\"}\n", head->hash);
}

static bool take_number(Text *rest, const char *label, uint64_t *number)
{
    size_t start = strlen(label), end = start;
    if (rest->length < start || memcmp(rest->data, label, start) != 0)
        return false;
    for (*number = 0; end < rest->length && end - start < LONGEST_NUMBER && isdigit((unsigned char)rest->data[end]);)
        *number = *number * 10 + (uint64_t)(rest->data[end++] - '0');
    *rest = text_from(*rest, end);
    return end > start;
}

/* Takes `label`, so many hex digits and a quote off the end. Gives the digits, or nothing. */
static Text take_last_digits(Text *rest, const char *label, size_t count)
{
    size_t size = strlen(label) + count + 1;
    if (!rest->data || rest->length < size || rest->data[rest->length - 1] != '"' ||
        memcmp(rest->data + rest->length - size, label, strlen(label)) != 0)
        return (Text){0};
    Text digits = text_slice(*rest, rest->length - count - 1, rest->length - 1);
    if (strspn(digits.data, "0123456789abcdef") != count)
        return (Text){0};
    rest->length -= size;
    return digits;
}

bool frame_parse(Text line, RecordFrame *frame)
{
    if (!line.length || line.data[line.length - 1] != '}')
        return false;
    Text rest = text_slice(line, 0, line.length - 1);
    frame->hash = take_last_digits(&rest, ",\"hash\":\"", AUDIT_HASH_LENGTH);
    frame->signed_part = rest;
    frame->prev = take_last_digits(&rest, ",\"prev\":\"", AUDIT_HASH_LENGTH);
    frame->key_id = take_last_digits(&rest, ",\"key_id\":\"", KEY_ID_LENGTH);
    if (take_last_digits(&rest, ",\"key_id\":\"" AUDIT_NO_KEY, 0).data)
        frame->key_id = text_of(AUDIT_NO_KEY);
    return frame->hash.length && take_number(&rest, opening, &frame->version) &&
           take_number(&rest, ",\"seq\":", &frame->seq);
}

bool frame_take_last(Text *lines, RecordFrame *frame)
{
    while (lines->length) {
        Text line = text_last_line(*lines);
        lines->length -= line.length + (line.length < lines->length);
        if (frame_parse(line, frame))
            return true;
    }
    return false;
}

bool frame_could_begin(Text text)
{
    return !text.length ||
           memcmp(text.data, opening, text.length < strlen(opening) ? text.length : strlen(opening)) == 0;
}

ChainHead frame_head(const RecordFrame *frame)
{
    ChainHead head = {.seq = frame->seq};
    memcpy(head.hash, frame->hash.data, AUDIT_HASH_LENGTH);
    return head;
}

bool frame_follows(Signer *signer, const RecordFrame *frame, const char *previous)
{
    char expected[AUDIT_HASH_LENGTH];
    return sign(signer, previous, frame->signed_part, expected) &&
           memcmp(expected, frame->hash.data, AUDIT_HASH_LENGTH) == 0;
}
