// SPDX-License-Identifier: MIT
/* TCP sockets, and parsing, comparing and formatting IP addresses. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "boot/inet.h"
#include "boot/socket.h"

/* Where an IPv4 address sits in its mapped form. */
#define MAPPED_AT (ZCOLL_MAPPED_BITS / 8)

/* A peer that does not answer a minute of probes is taken to be dead. */
#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_INTERVAL_S 10
#define KEEPALIVE_PROBES 6

struct zcoll_address zcoll_address_of(int family, const void *bytes)
{
	struct zcoll_address address;

	memset(&address, 0, sizeof(address));
	if (family == AF_INET6) {
		memcpy(&address.ip, bytes, sizeof(address.ip));
	} else {
		memset(&address.ip.s6_addr[MAPPED_AT - 2], 0xff, 2);
		memcpy(&address.ip.s6_addr[MAPPED_AT], bytes,
		       sizeof(struct in_addr));
	}
	return address;
}

static struct zcoll_address from_sockaddr(const struct sockaddr *given)
{
	const union zcoll_sockaddr *name = (const void *)given;
	struct zcoll_address address;

	if (given->sa_family == AF_INET6) {
		address = zcoll_address_of(AF_INET6, &name->v6.sin6_addr);
		address.port = ntohs(name->v6.sin6_port);
	} else {
		address = zcoll_address_of(AF_INET, &name->v4.sin_addr);
		address.port = ntohs(name->v4.sin_port);
	}
	return address;
}

socklen_t zcoll_address_to_socket(const struct zcoll_address *address,
				  union zcoll_sockaddr *name)
{
	memset(name, 0, sizeof(*name));
	if (!IN6_IS_ADDR_V4MAPPED(&address->ip)) {
		name->v6.sin6_family = AF_INET6;
		name->v6.sin6_addr = address->ip;
		name->v6.sin6_port = htons(address->port);
		return sizeof(name->v6);
	}
	name->v4.sin_family = AF_INET;
	memcpy(&name->v4.sin_addr, &address->ip.s6_addr[MAPPED_AT],
	       sizeof(name->v4.sin_addr));
	name->v4.sin_port = htons(address->port);
	return sizeof(name->v4);
}

static void set_option(int sock, int level, int option, int value)
{
	setsockopt(sock, level, option, &value, sizeof(value));
}

static int tune(int sock)
{
	if (sock < 0)
		return last_errno();
	set_option(sock, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(sock, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(sock, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
	set_option(sock, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
	set_option(sock, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
	return sock;
}

static int give_up(int sock)
{
	int err = last_errno();

	zcoll_socket_close(sock);
	return err;
}

static int bind_all(uint16_t port)
{
	union zcoll_sockaddr name = {
		.v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) },
	};
	int sock = zcoll_socket_open(AF_INET6, SOCK_STREAM);

	if (sock >= 0) {
		set_option(sock, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	} else {
		name.v4.sin_family = AF_INET;
		sock = zcoll_socket_open(AF_INET, SOCK_STREAM);
	}
	if (sock < 0)
		return last_errno();
	/* So that the next job can start while old connections linger. */
	set_option(sock, SOL_SOCKET, SO_REUSEADDR, 1);
	return bind(sock, &name.any, sizeof(name)) ? give_up(sock) : sock;
}

int zcoll_inet_listen(uint16_t port)
{
	int sock = bind_all(port);

	return sock >= 0 && listen(sock, SOMAXCONN) ? give_up(sock) : sock;
}

int zcoll_inet_accept(int listener)
{
	return tune(zcoll_socket_accept(listener));
}

static int bind_source(int sock, int family, struct zcoll_address source)
{
	union zcoll_sockaddr name;
	socklen_t len;

	source.port = 0;
	len = zcoll_address_to_socket(&source, &name);
	if (name.any.sa_family != family || zcoll_address_is_loopback(&source))
		return 0;
	/*
	 * Otherwise each connection would use up a port, whatever its
	 * destination.
	 */
	set_option(sock, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
	return bind(sock, &name.any, len);
}

int zcoll_inet_connect(const struct zcoll_address *address)
{
	return zcoll_inet_connect_from(NULL, address);
}

int zcoll_inet_connect_from(const struct zcoll_address *source,
			    const struct zcoll_address *address)
{
	union zcoll_sockaddr name;
	socklen_t len = zcoll_address_to_socket(address, &name);
	int sock = tune(zcoll_socket_open(name.any.sa_family, SOCK_STREAM));

	if (sock >= 0 && source &&
	    bind_source(sock, name.any.sa_family, *source))
		return give_up(sock);
	if (sock >= 0 && connect(sock, &name.any, len) && errno != EINPROGRESS)
		return give_up(sock);
	return sock;
}

int zcoll_inet_connected(int sock)
{
	union zcoll_sockaddr ours = { 0 }, theirs = { 0 };
	socklen_t len = sizeof(int);
	int err = 0;

	getsockopt(sock, SOL_SOCKET, SO_ERROR, &err, &len);
	if (err)
		return -err;
	len = sizeof(theirs);
	if (getpeername(sock, &theirs.any, &len))
		return -EAGAIN;
	/*
	 * With no listener, a socket can be given its target's port and reach
	 * itself.
	 */
	getsockname(sock, &ours.any, &len);
	return memcmp(&ours, &theirs, len) ? 0 : -ECONNREFUSED;
}

struct zcoll_address zcoll_inet_local(int sock)
{
	union zcoll_sockaddr name = { 0 };
	socklen_t len = sizeof(name);

	getsockname(sock, &name.any, &len);
	return from_sockaddr(&name.any);
}

uint32_t zcoll_inet_round_trip_us(int sock)
{
	struct tcp_info info = { 0 };
	socklen_t len = sizeof(info);

	getsockopt(sock, IPPROTO_TCP, TCP_INFO, &info, &len);
	return info.tcpi_min_rtt == UINT32_MAX ? 0 : info.tcpi_min_rtt;
}

uint16_t zcoll_inet_free_port(void)
{
	int sock = bind_all(0);
	uint16_t port;

	if (sock < 0)
		return 0;
	port = zcoll_inet_local(sock).port;
	zcoll_socket_close(sock);
	return port;
}

size_t zcoll_inet_resolve(const char *host, uint16_t port,
			  struct zcoll_address *addresses, size_t max)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *all;
	size_t nr = 0;

	if (getaddrinfo(host, NULL, &hints, &all))
		return 0;
	for (const struct addrinfo *one = all; one && nr < max;
	     one = one->ai_next) {
		addresses[nr] = from_sockaddr(one->ai_addr);
		addresses[nr++].port = port;
	}
	freeaddrinfo(all);
	return nr;
}

size_t zcoll_inet_own(struct zcoll_address *addresses, size_t max)
{
	struct ifaddrs *all;
	size_t nr = 0;

	if (getifaddrs(&all))
		return 0;
	for (const struct ifaddrs *one = all; one && nr < max;
	     one = one->ifa_next) {
		int family = one->ifa_addr ? one->ifa_addr->sa_family : 0;

		if ((family != AF_INET && family != AF_INET6) ||
		    !(one->ifa_flags & IFF_RUNNING) ||
		    (one->ifa_flags & IFF_LOOPBACK))
			continue;
		addresses[nr] = from_sockaddr(one->ifa_addr);
		nr += !IN6_IS_ADDR_LINKLOCAL(&addresses[nr].ip);
	}
	freeifaddrs(all);
	return nr;
}

bool zcoll_address_is_loopback(const struct zcoll_address *address)
{
	if (IN6_IS_ADDR_V4MAPPED(&address->ip))
		return address->ip.s6_addr[MAPPED_AT] == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&address->ip);
}

bool zcoll_address_is_link_local(const struct zcoll_address *address)
{
	const uint8_t *v4 = &address->ip.s6_addr[MAPPED_AT];

	if (IN6_IS_ADDR_V4MAPPED(&address->ip))
		return v4[0] == 169 && v4[1] == 254;
	return IN6_IS_ADDR_LINKLOCAL(&address->ip);
}

bool zcoll_network_parse(const char *text, struct zcoll_address *network,
			 unsigned int *bits)
{
	int family = strchr(text, ':') ? AF_INET6 : AF_INET;
	unsigned long most = family == AF_INET6 ? 128 : 32, given = most;
	const char *slash = strchrnul(text, '/');
	char ip[ZCOLL_ADDRESS_TEXT], *end;
	struct in6_addr bytes;

	snprintf(ip, sizeof(ip), "%.*s", (int)(slash - text), text);
	if (inet_pton(family, ip, &bytes) != 1)
		return false;
	if (*slash) {
		given = strtoul(slash + 1, &end, 10);
		if (end == slash + 1 || *end || given > most)
			return false;
	}
	*network = zcoll_address_of(family, &bytes);
	*bits = 128 - most + given;
	return true;
}

bool zcoll_address_within(const struct zcoll_address *address,
			  const struct zcoll_address *network,
			  unsigned int bits)
{
	const uint8_t *a = address->ip.s6_addr, *b = network->ip.s6_addr;
	unsigned int whole = bits / 8, rest = bits % 8;

	return bits <= 8 * sizeof(address->ip) && !memcmp(a, b, whole) &&
	       (!rest || !((a[whole] ^ b[whole]) >> (8 - rest)));
}

const char *zcoll_address_format_ip(const struct zcoll_address *address,
				    char text[ZCOLL_ADDRESS_TEXT])
{
	if (IN6_IS_ADDR_V4MAPPED(&address->ip))
		return inet_ntop(AF_INET, &address->ip.s6_addr[MAPPED_AT], text,
				 ZCOLL_ADDRESS_TEXT);
	return inet_ntop(AF_INET6, &address->ip, text, ZCOLL_ADDRESS_TEXT);
}

const char *zcoll_address_format(const struct zcoll_address *address,
				 char text[ZCOLL_ADDRESS_TEXT])
{
	bool v4 = IN6_IS_ADDR_V4MAPPED(&address->ip);
	char ip[ZCOLL_ADDRESS_TEXT];

	*text = '\0';
	zcoll_append(text, ZCOLL_ADDRESS_TEXT, "%s%s%s:%u", v4 ? "" : "[",
		     zcoll_address_format_ip(address, ip), v4 ? "" : "]",
		     address->port);
	return text;
}

static int await(int sock, short events, uint64_t deadline)
{
	struct pollfd ready = { .fd = sock, .events = events };

	if (awake_ns() >= deadline)
		return -ETIMEDOUT;
	poll(&ready, 1, zcoll_poll_timeout(deadline));
	return 0;
}

int zcoll_inet_write(int sock, const void *data, size_t len, uint64_t deadline)
{
	int err = 0;

	for (size_t done = 0; !err && done < len;) {
		ssize_t sent = send(sock, (const char *)data + done, len - done,
				    MSG_NOSIGNAL);

		if (sent >= 0)
			done += sent;
		else if (errno == EAGAIN)
			err = await(sock, POLLOUT, deadline);
		else
			err = errno == EPIPE ? -ECONNRESET : last_errno();
	}
	return err;
}

int zcoll_inet_fill(int sock, void *data, size_t len, size_t *got)
{
	ssize_t more = recv(sock, (char *)data + *got, len - *got, 0);

	if (more <= 0)
		return more ? last_errno() : -ECONNRESET;
	*got += more;
	return *got == len ? 0 : -EAGAIN;
}

int zcoll_inet_read(int sock, void *data, size_t len, uint64_t deadline)
{
	size_t got = 0;
	int err;

	while ((err = zcoll_inet_fill(sock, data, len, &got)) == -EAGAIN) {
		err = await(sock, POLLIN, deadline);
		if (err)
			break;
	}
	return err;
}
