/* SPDX-License-Identifier: MIT */
/*
 * The messages of the TCP bootstrap, and the state of its server and clients.
 */
#ifndef ZCOLL_BOOT_TCP_BOOTSTRAP_WIRE_H
#define ZCOLL_BOOT_TCP_BOOTSTRAP_WIRE_H

#include <poll.h>
#include <stdio.h>

#include "base/error.h"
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

struct join_request {
	struct hello hello;
	struct zcoll_record record;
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
 *         listener, one entry for each rank, and then the pending connections.
 * @nr_polls: length of @polls and @inputs
 * @addresses: on a client, the addresses that the server may have
 * @nr_addresses: entries in use in @addresses
 * @sock: on a client, the connection that has reached the server
 * @inputs: indexed like @polls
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

	struct zcoll_address addresses[MAX_ADDRESSES];
	size_t nr_addresses;
	int sock;

	struct input *inputs;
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

/*
 * The server: one pass that waits at most until @until, and the whole exchange.
 */
void zcoll_tcp_server_poll(struct zcoll_tcp_bootstrap *bootstrap,
			   uint64_t until);
int zcoll_tcp_server_run(struct zcoll_tcp_bootstrap *bootstrap,
			 struct zcoll_record *records);

/* The client: one attempt that does not wait, and the whole exchange. */
void zcoll_tcp_client_connect(struct zcoll_tcp_bootstrap *bootstrap);
int zcoll_tcp_client_run(struct zcoll_tcp_bootstrap *bootstrap,
			 struct zcoll_record *records);

#endif /* ZCOLL_BOOT_TCP_BOOTSTRAP_WIRE_H */
