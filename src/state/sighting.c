#include "state/sighting.h"

#include <endian.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <sys/param.h>

/* Looking it up takes longer than a digest. */
static EVP_MD *sha256;

static void fetch_sha256(void)
{
    sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

static void digest_value(Text bytes, bool is_binary, unsigned char *digest)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fetch_sha256);
    uint32_t length = htobe32((uint32_t)bytes.length);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!context || !EVP_DigestInit_ex(context, sha256, NULL) ||
        !EVP_DigestUpdate(context, &length, is_binary ? sizeof length : 0) ||
        !EVP_DigestUpdate(context, bytes.data, bytes.length) || !EVP_DigestFinal_ex(context, digest, NULL))
        memset(digest, 0, SIGHTING_BYTES); /* matches no value, so the write is refused */
    EVP_MD_CTX_free(context);
}

void sighting_set_value(Sighting *sighting, Value field)
{
    static const SeenForm FORMS[] = {[VALUE_UNKNOWN] = SEEN_NO_VALUE,
                                     [VALUE_NULL] = SEEN_NULL,
                                     [VALUE_TEXT] = SEEN_TEXT,
                                     [VALUE_BINARY] = SEEN_BINARY};
    sighting->form = (uint8_t)FORMS[field.form];
    sighting->is_digest = field.bytes.length > SIGHTING_BYTES;
    sighting->length = (uint8_t)MIN(field.bytes.length, SIGHTING_BYTES);
    if (sighting->is_digest)
        digest_value(field.bytes, field.form == VALUE_BINARY, (unsigned char *)sighting->bytes);
    else if (field.bytes.length)
        memcpy(sighting->bytes, field.bytes.data, field.bytes.length);
}

void sighting_digest(const Sighting *sighting, unsigned char digest[SIGHTING_BYTES])
{
    if (sighting->is_digest)
        memcpy(digest, sighting->bytes, SIGHTING_BYTES);
    else
        digest_value((Text){sighting->bytes, sighting->length}, sighting->form == SEEN_BINARY, digest);
}
