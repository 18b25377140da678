/* Socket addresses: IPv4, IPv6 and Unix. */
#ifndef LOCKGATE_PROXY_NET_ADDRESS_H
#define LOCKGATE_PROXY_NET_ADDRESS_H

#include "base/buffer.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdint.h>
#include <sys/un.h>

typedef struct {
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
        struct sockaddr_un local;
    };
    socklen_t length;
} Address;

typedef struct {
    char text[sizeof(struct sockaddr_un) + 8];
} AddressText;

/* Numeric and without a port; "local" for a Unix socket. */
AddressText address_host(const Address *address);
/* "10.0.0.1:5432", "[::1]:5432", a socket's path, or "local" for a Unix socket that has none. */
AddressText address_text(const Address *address);
/* 0 for a Unix socket. */
uint16_t address_port(const Address *address);
void address_set_port(Address *address, uint16_t port);
/* Loopback, or a Unix socket. */
bool address_is_local(const Address *address);

MUST_CHECK bool address_parse_port(const char *text, uint16_t *port);
/* False if `host` is not an IP address. */
MUST_CHECK bool address_from_ip(Address *address, const char *host, uint16_t port);
/* False if the path is too long. */
MUST_CHECK bool address_from_path(Address *address, const char *path);
/* The socket that PostgreSQL would have in a folder. False if the path is too long. */
MUST_CHECK bool address_from_folder(Address *address, const char *folder, uint16_t port);
/* Appends an Address for each result. */
void address_append_resolved(Buffer *addresses, const struct addrinfo *results, uint16_t port);

/* Appends the Addresses that a place to listen on stands for: PORT, HOST:PORT, [IPV6]:PORT, *:PORT, the path of a
 * socket, or a folder for one. It may wait for the resolver. */
MUST_CHECK bool address_parse_listen(const char *place, uint16_t default_port, Buffer *addresses, Buffer *error);

#endif
