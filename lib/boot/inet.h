/* SPDX-License-Identifier: MIT */
/* TCP sockets over IPv4 and IPv6. All non-blocking; see socket.h for closing. */
#ifndef ZCOLL_BOOT_INET_H
#define ZCOLL_BOOT_INET_H

#include <netinet/in.h>

#include "base/util.h"

/* Enough for an address in brackets, and a port. */
#define ZCOLL_ADDRESS_TEXT (INET6_ADDRSTRLEN + 8)

/* An IPv4 address is kept in its mapped form, after this many bits. */
#define ZCOLL_MAPPED_BITS 96

struct zcoll_address {
	struct in6_addr ip;
	uint16_t port;
};

union zcoll_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Returns the length of @name. */
socklen_t zcoll_address_to_socket(const struct zcoll_address *address,
				  union zcoll_sockaddr *name);

/* These return a socket, or a negative errno with no message. */

/* Listens on all addresses of both families. Port 0 picks a free one. */
int zcoll_inet_listen(uint16_t port);
int zcoll_inet_accept(int listener);
/* The socket becomes writable when zcoll_inet_connected() has the answer. */
int zcoll_inet_connect(const struct zcoll_address *address);
/* The same from our address @source, unless that is NULL or cannot reach it. */
int zcoll_inet_connect_from(const struct zcoll_address *source,
			    const struct zcoll_address *address);
int zcoll_inet_connected(int sock);

/* Returns the local address of @sock. */
struct zcoll_address zcoll_inet_local(int sock);

/* The shortest that the kernel has timed on a connection, or 0. */
uint32_t zcoll_inet_round_trip_us(int sock);

/* A port that is free now, or 0. Nothing listens on it. */
uint16_t zcoll_inet_free_port(void);

/* These fill in at most @max addresses, and return how many. */
size_t zcoll_inet_resolve(const char *host, uint16_t port,
			  struct zcoll_address *addresses, size_t max);
/* This node's addresses, without loopback and link-local ones. */
size_t zcoll_inet_own(struct zcoll_address *addresses, size_t max);

/* @bytes are a struct in_addr or in6_addr. */
struct zcoll_address zcoll_address_of(int family, const void *bytes);

/* Whether @text is an address, with or without a slash and a prefix length. */
bool zcoll_network_parse(const char *text, struct zcoll_address *network,
			 unsigned int *bits);

bool zcoll_address_is_loopback(const struct zcoll_address *address);
bool zcoll_address_is_link_local(const struct zcoll_address *address);

/* Whether the first @bits of the two are equal. */
bool zcoll_address_within(const struct zcoll_address *address,
			  const struct zcoll_address *network,
			  unsigned int bits);

/* Formats the address alone, without brackets. Returns @text. */
const char *zcoll_address_format_ip(const struct zcoll_address *address,
				    char text[ZCOLL_ADDRESS_TEXT]);
/* Formats the address with its port. */
const char *zcoll_address_format(const struct zcoll_address *address,
				 char text[ZCOLL_ADDRESS_TEXT]);

/* These two wait for all @len bytes. The other end closing is -ECONNRESET. */
int zcoll_inet_write(int sock, const void *data, size_t len, uint64_t deadline);
int zcoll_inet_read(int sock, void *data, size_t len, uint64_t deadline);

/* Receives more after the @got bytes so far. -EAGAIN until there are @len. */
int zcoll_inet_fill(int sock, void *data, size_t len, size_t *got);

#endif /* ZCOLL_BOOT_INET_H */
