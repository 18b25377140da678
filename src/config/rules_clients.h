/* The entries of `clients`, and which of them a connection gets. */
#ifndef LOCKGATE_CONFIG_RULES_CLIENTS_H
#define LOCKGATE_CONFIG_RULES_CLIENTS_H

#include "base/arena.h"
#include "config/rules.h"

#include <netinet/in.h>

/* IPv4 is held in its IPv6-mapped form. */
typedef struct {
    bool is_local;
    struct in6_addr address;
    unsigned prefix_bits;
} Network;

/* None stands for any. */
typedef struct {
    const char **patterns; /* for fnmatch() */
    size_t count;
} Patterns;

typedef struct {
    Network *networks;
    size_t count;
} Networks;

typedef struct {
    Patterns user, database, application;
    Networks address;
    ClientPolicy policy;
    Strategy strategy;
    const Rules *rules; /* NULL unless it has `tables` or `strategy` */
    int line;
} ClientRule;

/* An address, a CIDR range or "local". */
MUST_CHECK bool rules_read_network(const char *written, Network *network);
/* Where only * is special. */
const char *rules_read_pattern(Arena *arena, const char *written);
/* Letter case does not matter. */
bool rules_pattern_matches(const char *pattern, const char *name);
/* Whether any does, or there is none. */
bool rules_patterns_match(const Patterns *patterns, const char *name);
/* The first that matches, or NULL. */
const ClientRule *rules_match_client(const ClientRule *entries, size_t count, const ClientIdentity *client);

#endif
