/* SPDX-License-Identifier: MIT */
/* The inside of a rendezvous: its messages, and what host and guests share. */
#ifndef ZCOLL_BOOT_TCP_BOOTSTRAP_WIRE_H
#define ZCOLL_BOOT_TCP_BOOTSTRAP_WIRE_H

#include <poll.h>
#include <stdio.h>

#include "base/error.h"
#include "boot/unix_bootstrap.h"
#include "boot/tcp_bootstrap.h"
#include "boot/socket.h"

#define MAGIC UINT64_C(0x7465656d6c6f637a)
#define MAX_ADDRESSES 8

/*
 * The host speaks first, so that a guest says nothing to whatever else may have
 * the port. @job is part of a hash of the secret. @multinode: a rank has come from
 * another node.
 */
struct banner {
	uint64_t magic;
	uint64_t node;
	uint32_t job;
	uint32_t multinode;
};

/* Like the banner and the start of the verdict, the same in every version. */
struct hello {
	uint64_t magic;
	uint64_t secret;
	uint32_t version;
	int32_t rank;
	int32_t size;
	uint32_t mark;
};

/* The records follow, unless there is an @error. -EAGAIN: call again. */
struct verdict {
	uint64_t magic;
	int64_t error;
	char text[ZCOLL_MESSAGE_SIZE];
};

struct application {
	struct hello hello;
	struct zcoll_record record;
};

/* What has come over a connection: to the host, or to a guest. */
struct caller {
	size_t got;
	union {
		struct application application;
		struct banner banner;
	};
};

/**
 * struct zcoll_tcp_bootstrap
 * @identity: ours
 * @deadline: for all of it
 * @next_try: no listening or calling before this
 * @committed: the job is known to meet here
 * @trouble: why the last try failed, or empty
 * @polls: a guest's call to each address. For the host: the listener, a rank
 *         each, and then callers that have not been admitted.
 * @nr_polls: how many
 * @addresses: a guest's candidates
 * @nr_addresses: how many
 * @sock: a guest's connection, once one of its calls has got through
 * @callers: like @polls
 * @next_caller: which of the callers makes way for a new one
 * @nr_joined: ranks, with the host
 * @objected: the host has asked who has its port
 * @error: what the host has found wrong; @trouble says it
 */
struct zcoll_tcp_bootstrap {
	const struct zcoll_identity *identity;
	uint64_t deadline;
	uint64_t next_try;
	bool committed;
	char trouble[ZCOLL_MESSAGE_SIZE / 2];
	struct pollfd *polls;
	size_t nr_polls;

	struct zcoll_address addresses[MAX_ADDRESSES];
	size_t nr_addresses;
	int sock;

	struct caller *callers;
	size_t next_caller;
	int nr_joined;
	bool objected;
	int error;
};

#define note(meeting, ...) \
	snprintf((meeting)->trouble, sizeof((meeting)->trouble), __VA_ARGS__)

static inline void hang_up(struct pollfd *entry)
{
	if (entry->fd >= 0)
		zcoll_socket_close(entry->fd);
	entry->fd = -1;
	entry->revents = 0;
}

static inline uint32_t job_of(const struct zcoll_tcp_bootstrap *meeting)
{
	return (uint32_t)hash_mix(0, meeting->identity->secret);
}

static inline struct hello hello_of(const struct zcoll_identity *identity)
{
	return (struct hello){
		.magic = MAGIC,
		.secret = identity->secret,
		.version = ZCOLL_PROTOCOL_VERSION,
		.rank = identity->rank,
		.size = identity->size,
		.mark = identity->mark,
	};
}

/* hall_host.c: one pass, which waits at most @until; and all that remains. */
void zcoll_hall_serve(struct zcoll_tcp_bootstrap *meeting, uint64_t until);
int zcoll_hall_host(struct zcoll_tcp_bootstrap *meeting,
		    struct zcoll_record *records);

/* hall_guest.c: one try, which does not wait; and all that remains. */
void zcoll_hall_call(struct zcoll_tcp_bootstrap *meeting);
int zcoll_hall_visit(struct zcoll_tcp_bootstrap *meeting,
		     struct zcoll_record *records);

#endif /* ZCOLL_BOOT_TCP_BOOTSTRAP_WIRE_H */
