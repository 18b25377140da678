#include "proxy/upstream/host_search.h"

#include "wire/message.h"

static _Atomic uint64_t *exception_of(const HostSearch *search)
{
    return &search->memory->exceptions[search->login_hash % FIRST_HOST_EXCEPTIONS];
}

HostSearch host_search_start(const Upstream *upstream, FirstHost *memory, uint64_t login_hash)
{
    /* Never 0, which is an empty slot. */
    HostSearch search = {.upstream = upstream, .memory = memory, .login_hash = (uint32_t)login_hash | 1U << 31};
    uint64_t exception = atomic_load(exception_of(&search));
    search.first = exception >> 32 == search.login_hash ? (uint32_t)exception : atomic_load(&memory->usual);
    return search;
}

static size_t current_index(const HostSearch *search)
{
    return (search->first + search->tried - 1) % search->upstream->host_count;
}

const UpstreamHost *host_search_next(HostSearch *search)
{
    const Upstream *upstream = search->upstream;
    size_t rounds = upstream->attrs == ATTRS_PREFER_STANDBY ? 2 : 1;
    if (search->tried == rounds * upstream->host_count)
        return NULL;
    search->tried++;
    search->is_standby = search->is_read_only = REPORTED_NOTHING;
    return &upstream->hosts[current_index(search)];
}

bool host_search_must_check(const HostSearch *search)
{
    return search->upstream->attrs != ATTRS_ANY && search->tried <= search->upstream->host_count;
}

void host_search_hear(HostSearch *search, Text status)
{
    WireReader reader = wire_reader(status);
    Text name = wire_read_string(&reader);
    ReportedFlag value = text_is(wire_read_string(&reader), "on") ? REPORTED_ON : REPORTED_OFF;
    if (text_is(name, "in_hot_standby"))
        search->is_standby = value;
    else if (text_is(name, "default_transaction_read_only"))
        search->is_read_only = value;
}

static const char *find_mismatch(const HostSearch *search)
{
    if (search->is_standby == REPORTED_NOTHING || search->is_read_only == REPORTED_NOTHING)
        return "it does not report whether it is a standby or read-only";
    bool is_standby = search->is_standby == REPORTED_ON;
    bool is_read_only = is_standby || search->is_read_only == REPORTED_ON;
    switch (search->upstream->attrs) {
    case ATTRS_READ_WRITE:
        return is_read_only ? "the session is read-only" : NULL;
    case ATTRS_READ_ONLY:
        return is_read_only ? NULL : "the session is not read-only";
    case ATTRS_PRIMARY:
        return is_standby ? "it is a standby" : NULL;
    default:
        return is_standby ? NULL : "it is not a standby";
    }
}

/* After `ALTER ROLE reporter SET default_transaction_read_only = on`, what that role finds is no guide for others. */
static bool may_turn_on_login(const HostSearch *search)
{
    SessionAttrs attrs = search->upstream->attrs;
    return (attrs == ATTRS_READ_WRITE || attrs == ATTRS_READ_ONLY) && search->is_standby == REPORTED_OFF &&
           search->is_read_only == REPORTED_ON;
}

const char *host_search_judge(HostSearch *search)
{
    const char *mismatch = find_mismatch(search);
    uint32_t first = (uint32_t)((current_index(search) + (mismatch != NULL)) % search->upstream->host_count);
    _Atomic uint64_t *exception = exception_of(search);
    if (may_turn_on_login(search)) {
        atomic_store(exception, (uint64_t)search->login_hash << 32 | first);
        return mismatch;
    }
    atomic_store(&search->memory->usual, first);
    if (atomic_load(exception) >> 32 == search->login_hash)
        atomic_store(exception, 0);
    return mismatch;
}
