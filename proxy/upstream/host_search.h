/* The order in which one login tries the upstream's hosts, and whether a host suits target_session_attrs.
 *
 * libpq starts at the first host every time, and logs in to one after the other. A relayed SCRAM or md5 login cannot be
 * repeated, so a host that does not suit can cost a client its login. Each verdict is therefore remembered, and later
 * searches start at the host that suited, or behind the one that did not. */
#ifndef LOCKGATE_PROXY_UPSTREAM_HOST_SEARCH_H
#define LOCKGATE_PROXY_UPSTREAM_HOST_SEARCH_H

#include "proxy/upstream/upstream.h"

#include <stdatomic.h>

enum { FIRST_HOST_EXCEPTIONS = 256 };

/* Where searches start. All zeroes is the first host. Safe on any thread. */
typedef struct {
    _Atomic uint32_t usual;
    /* For a role, say, that is read-only where the others are not: its hash in the upper half, and its first host. */
    _Atomic uint64_t exceptions[FIRST_HOST_EXCEPTIONS];
} FirstHost;

typedef enum { REPORTED_NOTHING, REPORTED_OFF, REPORTED_ON } ReportedFlag;

typedef struct {
    const Upstream *upstream;
    FirstHost *memory;
    uint32_t login_hash;
    size_t first, tried;
    ReportedFlag is_standby, is_read_only; /* by the current host */
} HostSearch;

/* It borrows both. `login_hash` stands for the startup parameters that can decide whether a session is read-only. */
HostSearch host_search_start(const Upstream *upstream, FirstHost *memory, uint64_t login_hash);
/* NULL when none is left. For prefer-standby it goes round twice, and the second time any host will do. */
const UpstreamHost *host_search_next(HostSearch *search);
/* Whether the current host may not suit, so that it has to be heard up to its ReadyForQuery. */
bool host_search_must_check(const HostSearch *search);
/* The body of a ParameterStatus. */
void host_search_hear(HostSearch *search, Text status);
/* NULL if the current host suits; else why not. */
const char *host_search_judge(HostSearch *search);

#endif
