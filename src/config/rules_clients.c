#include "config/rules_clients.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <stdlib.h>

enum { ADDRESS_BITS = 128, MAPPED_PREFIX_BITS = 96 };

const char *rules_read_pattern(Arena *arena, const char *written)
{
    char *pattern = ARENA_NEW(arena, char, strlen(written) * 2 + 1);
    for (char *out = pattern; *written; written++) {
        if (strchr("?[\\", *written))
            *out++ = '\\';
        *out++ = *written;
    }
    return pattern;
}

bool rules_pattern_matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

bool rules_read_network(const char *written, Network *network)
{
    *network = (Network){.is_local = strcasecmp(written, "local") == 0, .prefix_bits = ADDRESS_BITS};
    if (network->is_local)
        return true;
    char host[INET6_ADDRSTRLEN] = "";
    size_t length = strcspn(written, "/%"); /* an IPv6 zone is ignored */
    if (length >= sizeof host)
        return false;
    memcpy(host, written, length);
    uint8_t *bytes = network->address.s6_addr;
    bool is_short = inet_pton(AF_INET, host, bytes + MAPPED_PREFIX_BITS / 8) == 1;
    if (is_short)
        bytes[10] = bytes[11] = 0xFF;
    else if (inet_pton(AF_INET6, host, bytes) != 1)
        return false;
    const char *slash = strchr(written, '/');
    if (!slash)
        return true;
    size_t digits = strspn(slash + 1, "0123456789");
    network->prefix_bits = (unsigned)strtoul(slash + 1, NULL, 10) + (is_short ? MAPPED_PREFIX_BITS : 0);
    return digits >= 1 && digits <= 3 && !slash[1 + digits] && network->prefix_bits <= ADDRESS_BITS;
}

static bool is_within(const Network *client, const Network *range)
{
    if (client->is_local || range->is_local)
        return client->is_local == range->is_local;
    size_t whole = range->prefix_bits / 8;
    unsigned rest = range->prefix_bits % 8;
    const uint8_t *left = client->address.s6_addr;
    const uint8_t *right = range->address.s6_addr;
    return memcmp(left, right, whole) == 0 && (rest == 0 || (left[whole] ^ right[whole]) >> (8 - rest) == 0);
}

static bool address_matches(const Networks *networks, const Network *client)
{
    FOR_EACH (network, networks->networks, networks->count)
        if (client && is_within(client, network))
            return true;
    return networks->count == 0;
}

bool rules_patterns_match(const Patterns *patterns, const char *name)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (rules_pattern_matches(patterns->patterns[i], name ? name : ""))
            return true;
    return patterns->count == 0;
}

const ClientRule *rules_match_client(const ClientRule *entries, size_t count, const ClientIdentity *client)
{
    Network address;
    bool has_address = client->address && rules_read_network(client->address, &address);
    FOR_EACH (rule, entries, count)
        if (rules_patterns_match(&rule->user, client->user) &&
            rules_patterns_match(&rule->database, client->database) &&
            rules_patterns_match(&rule->application, client->application) &&
            address_matches(&rule->address, has_address ? &address : NULL))
            return rule;
    return NULL;
}
