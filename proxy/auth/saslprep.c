/* PostgreSQL departs from RFC 4013, and a login works only if lockgate departs in the same ways. It looks for
 * prohibited characters and checks right-to-left text before it normalizes, not after. And U+200B, which the RFC lists
 * both as a space and as nothing, is a space. */
#include "proxy/auth/saslprep.h"

#include "base/buffer.h"

#include <stdlib.h>
#include <stringprep.h>
#include <uninorm.h>

enum { MOST_STEPS = 32, ZERO_WIDTH_SPACE = 0x200B };

static bool is_ascii(const char *password)
{
    while (*password && (unsigned char)*password < 0x80)
        password++;
    return !*password;
}

/* Every step of SASLprep but NFKC, where libidn keeps to Unicode 3.2 and PostgreSQL has its later corrections. None of
 * these steps makes the text longer. */
static bool map_and_check(uint32_t *characters, size_t *count)
{
    Stringprep_profile steps[MOST_STEPS] = {0};
    size_t step_count = 0;
    for (const Stringprep_profile *step = stringprep_saslprep; step->operation && step_count + 1 < MOST_STEPS; step++) {
        if (step->operation != STRINGPREP_NFKC)
            steps[step_count++] = *step;
    }
    FOR_EACH (character, characters, *count) {
        if (*character == ZERO_WIDTH_SPACE)
            *character = ' ';
    }
    return stringprep_4i(characters, count, *count + 1, STRINGPREP_NO_UNASSIGNED, steps) == STRINGPREP_OK;
}

static void wipe_characters(uint32_t *characters, size_t count)
{
    if (characters)
        explicit_bzero(characters, count * sizeof *characters);
    free(characters);
}

char *saslprep(const char *password)
{
    size_t given_count = 0;
    uint32_t *given = is_ascii(password) ? NULL : stringprep_utf8_to_ucs4(password, -1, &given_count);
    size_t count = given_count;
    size_t normal_count = 0;
    uint32_t *normal = NULL;
    if (given && map_and_check(given, &count) && count)
        normal = u32_normalize(UNINORM_NFKC, given, count, NULL, &normal_count);
    char *prepared = normal ? stringprep_ucs4_to_utf8(normal, (ssize_t)normal_count, NULL, NULL) : NULL;
    wipe_characters(given, given_count);
    wipe_characters(normal, normal_count);
    return prepared;
}
