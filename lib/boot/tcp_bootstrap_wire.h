/* SPDX-License-Identifier: MIT */
/*
 * The messages of the TCP bootstrap, and the state of its server and clients.
 */
#ifndef ZCOLL_BOOT_TCP_BOOTSTRAP_WIRE_H
#define ZCOLL_BOOT_TCP_BOOTSTRAP_WIRE_H

#include <poll.h>
#include <stdio.h>

#include "base/error.h"
#include "boot/av.h"
#include "boot/bootstrap.h"
#include "boot/tcp_bootstrap.h"
#include "boot/socket.h"

#define MAGIC UINT64_C(0x7465656d6c6f637a)
#define MAX_ADDRESSES 8

/*
 * The server sends this first, so that a client sends nothing to another
 * program that may have the port. @job is part of a hash of the secret.
 * @multinode is set once a rank has connected from another node.
 */
struct greeting {
	uint64_t magic;
	uint64_t node;
	uint32_t job;
	uint32_t multinode;
};

/* Like the greeting and the start of the reply, the same in every version. */
struct hello {
	uint64_t magic;
	uint64_t secret;
	uint32_t version;
	int32_t rank;
	int32_t size;
	uint32_t fingerprint;
};

/*
 * The records follow, unless there is an @error. -EAGAIN means connect again.
 */
struct reply {
	uint64_t magic;
	int64_t error;
	char text[ZCOLL_MESSAGE_SIZE];
};

enum join_event {
	JOINED,
	TIMED_OUT,
	DIED
};

/*
 * A proxy sends its own first, and then any number for the ranks of its node. Unless
 * @event is JOINED, only the rank is set.
 */
struct join_request {
	struct hello hello;
	uint64_t event;
	struct zcoll_record record;
};

/*
 * A proxy sends this first to each rank of its node. @rank is its own, and @route its
 * address towards the server. Until it has reached that, @rank is -1 and @text says
 * why. The reply has the records in a descriptor.
 */
struct welcome {
	int32_t rank;
	struct zcoll_address route;
	char text[ZCOLL_MESSAGE_SIZE / 2];
};

/* The @got bytes received on a connection: by the server, or by a client. */
struct input {
	size_t got;
	union {
		struct join_request request;
		struct greeting greeting;
	};
};

/**
 * struct zcoll_tcp_bootstrap - the state of a server or a client
 * @identity: this process's identity
 * @deadline: for the whole bootstrap
 * @next_try: do not listen or connect before this time
 * @committed: the job is known to need this bootstrap
 * @reason: why the last attempt failed, or empty
 * @polls: on a client, a connection to each address. On the server: the
 *         listener, an entry for each rank that may be a proxy, and then the
 *         pending connections.
 * @nr_polls: length of @polls and @inputs
 * @records: a mapping, by rank; on a client, NULL until they have come
 * @is_direct: this client connects to the server itself
 * @server_is_local: and the server is on its node
 * @listener: on a proxy, for the ranks of its node; otherwise negative
 * @proxy: on another client, its socket to the proxy, or negative
 * @welcome: what came from there; its rank is -1 until the proxy is ready
 * @addresses: on a client, the addresses that the server may have
 * @nr_addresses: entries in use in @addresses
 * @sock: on a client, the connection that has reached the server
 * @inputs: indexed like @polls
 * @proxies: by rank, one more than the proxy by which it has joined, or 0
 * @next_pending: the pending connection that a new one replaces
 * @nr_joined: ranks that have joined, including the server
 * @probed_port: the server has checked for another server on its port
 * @error: the server's failure, which @reason describes
 */
struct zcoll_tcp_bootstrap {
	const struct zcoll_identity *identity;
	uint64_t deadline;
	uint64_t next_try;
	bool committed;
	char reason[ZCOLL_MESSAGE_SIZE / 2];
	struct pollfd *polls;
	size_t nr_polls;
	struct zcoll_record *records;

	bool is_direct;
	bool server_is_local;
	int listener, proxy;
	struct welcome welcome;
	struct zcoll_address addresses[MAX_ADDRESSES];
	size_t nr_addresses;
	int sock;

	struct input *inputs;
	int *proxies;
	size_t next_pending;
	int nr_joined;
	bool probed_port;
	int error;
};

#define set_reason(bootstrap, ...) \
	snprintf((bootstrap)->reason, sizeof((bootstrap)->reason), __VA_ARGS__)

static inline uint32_t job_of(const struct zcoll_tcp_bootstrap *bootstrap)
{
	return (uint32_t)hash_mix(0, bootstrap->identity->secret);
}

static inline struct hello hello_of(const struct zcoll_identity *identity)
{
	return (struct hello){
		.magic = MAGIC,
		.secret = identity->secret,
		.version = ZCOLL_PROTOCOL_VERSION,
		.rank = identity->rank,
		.size = identity->size,
		.fingerprint = identity->fingerprint,
	};
}

static inline struct reply reply_of(int err, const char *text)
{
	struct reply reply = { .magic = MAGIC, .error = err };

	snprintf(reply.text, sizeof(reply.text), "%s", text);
	return reply;
}

static inline int error_of(const struct reply *reply)
{
	return reply->error ?
		       zcoll_error((int)reply->error, "%.*s",
				   (int)sizeof(reply->text) - 1, reply->text) :
		       0;
}

static inline void close_if_open(int *sock)
{
	if (*sock >= 0)
		zcoll_socket_close(*sock);
	*sock = -1;
}

/*
 * The server: one pass that waits at most until @until, and the whole exchange.
 */
void zcoll_tcp_server_poll(struct zcoll_tcp_bootstrap *bootstrap,
			   uint64_t until);
int zcoll_tcp_server_run(struct zcoll_tcp_bootstrap *bootstrap,
			 const struct zcoll_record *ours);

/* The client: one attempt that does not wait, and the whole exchange. */
void zcoll_tcp_client_connect(struct zcoll_tcp_bootstrap *bootstrap);
int zcoll_tcp_client_run(struct zcoll_tcp_bootstrap *bootstrap,
			 const struct zcoll_record *ours);

/* On a proxy, drops the connection to the server and waits for another. */
int zcoll_tcp_client_reconnect(struct zcoll_tcp_bootstrap *bootstrap);

/* The proxy: telling ranks to ask again later, and the whole exchange. */
void zcoll_tcp_proxy_put_off(const struct zcoll_tcp_bootstrap *bootstrap);
int zcoll_tcp_proxy_run(struct zcoll_tcp_bootstrap *bootstrap,
			const struct join_request *request);

#endif /* ZCOLL_BOOT_TCP_BOOTSTRAP_WIRE_H */
