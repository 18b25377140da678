#include "base/hash.h"

/* xxHash has a branch for each length, and none should count as rare because the training run had no such text. */
#define FOR_ANY_LENGTH __attribute__((flatten, noinline, hot, no_profile_instrument_function))

FOR_ANY_LENGTH uint64_t hash_text(uint64_t seed, Text text)
{
    return XXH3_64bits_withSeed(text.data, text.length, seed);
}

FOR_ANY_LENGTH XXH128_hash_t hash_text_widely(Text text)
{
    return XXH3_128bits(text.data, text.length);
}
