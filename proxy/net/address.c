#include "proxy/net/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

AddressText address_host(const Address *address)
{
    AddressText host = {"local"};
    if (address->any.sa_family == AF_INET)
        inet_ntop(AF_INET, &address->ipv4.sin_addr, host.text, sizeof host.text);
    if (address->any.sa_family == AF_INET6)
        inet_ntop(AF_INET6, &address->ipv6.sin6_addr, host.text, sizeof host.text);
    return host;
}

AddressText address_text(const Address *address)
{
    AddressText host = address_host(address);
    AddressText whole = host;
    if (address->any.sa_family == AF_INET)
        snprintf(whole.text, sizeof whole.text, "%.64s:%u", host.text, address_port(address));
    else if (address->any.sa_family == AF_INET6)
        snprintf(whole.text, sizeof whole.text, "[%.64s]:%u", host.text, address_port(address));
    else if (address->local.sun_path[0])
        snprintf(whole.text, sizeof whole.text, "%.107s", address->local.sun_path);
    return whole;
}

uint16_t address_port(const Address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohs(address->ipv4.sin_port);
    return address->any.sa_family == AF_INET6 ? ntohs(address->ipv6.sin6_port) : 0;
}

void address_set_port(Address *address, uint16_t port)
{
    if (address->any.sa_family == AF_INET)
        address->ipv4.sin_port = htons(port);
    if (address->any.sa_family == AF_INET6)
        address->ipv6.sin6_port = htons(port);
}

bool address_is_local(const Address *address)
{
    if (address->any.sa_family == AF_INET)
        return ntohl(address->ipv4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->ipv6.sin6_addr);
    return address->any.sa_family == AF_UNIX;
}

bool address_parse_port(const char *text, uint16_t *port)
{
    char *end = NULL;
    unsigned long number = strtoul(text, &end, 10);
    if (text[0] < '0' || text[0] > '9' || *end || number > UINT16_MAX)
        return false;
    *port = (uint16_t)number;
    return true;
}

bool address_from_ip(Address *address, const char *host, uint16_t port)
{
    *address = (Address){.ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)}, .length = sizeof address->ipv4};
    if (inet_pton(AF_INET, host, &address->ipv4.sin_addr) == 1)
        return true;
    *address = (Address){.ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}, .length = sizeof address->ipv6};
    return inet_pton(AF_INET6, host, &address->ipv6.sin6_addr) == 1;
}

bool address_from_path(Address *address, const char *path)
{
    *address = (Address){.local = {.sun_family = AF_UNIX}, .length = sizeof address->local};
    size_t length = strlen(path);
    if (length >= sizeof address->local.sun_path)
        return false;
    memcpy(address->local.sun_path, path, length + 1);
    return true;
}

bool address_from_folder(Address *address, const char *folder, uint16_t port)
{
    Buffer path = {0};
    buffer_printf(&path, "%s/.s.PGSQL.%u", folder, port);
    bool fits = address_from_path(address, buffer_string(&path));
    buffer_free(&path);
    return fits;
}

void address_append_resolved(Buffer *addresses, const struct addrinfo *results, uint16_t port)
{
    for (const struct addrinfo *result = results; result; result = result->ai_next) {
        Address address = {.length = result->ai_addrlen};
        memcpy(&address.ipv6, result->ai_addr, result->ai_addrlen);
        address_set_port(&address, port);
        bool is_repeat = false;
        FOR_EACH (earlier, BUFFER_ITEMS(addresses, Address), BUFFER_COUNT(addresses, Address))
            is_repeat |= strcmp(address_text(earlier).text, address_text(&address).text) == 0;
        if (!is_repeat)
            BUFFER_PUSH(addresses, address);
    }
}

static bool parse_path(const char *path, uint16_t default_port, Buffer *addresses, Buffer *error)
{
    struct stat status;
    Address address;
    bool is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    if (is_folder ? !address_from_folder(&address, path, default_port) : !address_from_path(&address, path)) {
        buffer_printf(error, "%s is too long for a Unix socket; choose a shorter path", path);
        return false;
    }
    BUFFER_PUSH(addresses, address);
    return true;
}

static bool resolve_listen_host(Text host, uint16_t port, Buffer *addresses, Buffer *error)
{
    if (host.length > 2 && host.data[0] == '[' && host.data[host.length - 1] == ']')
        host = text_slice(host, 1, host.length - 1);
    char *name = host.length == 0 || text_is(host, "*") ? NULL : alloc_substring(host.data, host.length);
    struct addrinfo *results = NULL;
    int failure =
        getaddrinfo(name, "0", &(struct addrinfo){.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM}, &results);
    if (failure) {
        buffer_printf(error, "cannot listen on '%s': %s", name ? name : "*", gai_strerror(failure));
    } else {
        address_append_resolved(addresses, results, port);
        freeaddrinfo(results);
    }
    free(name);
    return !failure;
}

bool address_parse_listen(const char *place, uint16_t default_port, Buffer *addresses, Buffer *error)
{
    if (place[0] == '/')
        return parse_path(place, default_port, addresses, error);
    const char *colon = strrchr(place, ':');
    bool is_bare_ipv6 = place[0] != '[' && colon != strchr(place, ':');
    uint16_t port = 0;
    if (is_bare_ipv6 || !address_parse_port(colon ? colon + 1 : place, &port)) {
        buffer_printf(error, "cannot listen on '%s': write HOST:PORT, such as 127.0.0.1:%u or [::1]:%u", place,
                      default_port, default_port);
        return false;
    }
    Text host = colon ? (Text){place, (size_t)(colon - place)} : text_of("127.0.0.1");
    return resolve_listen_host(host, port, addresses, error);
}
