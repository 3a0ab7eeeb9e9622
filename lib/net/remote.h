/* SPDX-License-Identifier: MIT */
/* The inside of this folder. Everything here needs zcoll_net.lock. */
#ifndef ZCOLL_NET_REMOTE_H
#define ZCOLL_NET_REMOTE_H

#include <pthread.h>

#include "mem/arena.h"
#include "mem/buf.h"
#include "net/net.h"
#include "net/wire.h"

#define ZCOLL_MAX_CALLERS 64
#define ZCOLL_MAX_SPARES 8
#define ZCOLL_SCRATCH_BYTES (64 * KIB)

/* What the watcher's events point to. */
struct zcoll_handler {
	void (*ready)(struct zcoll_handler *handler);
};

enum zcoll_remote_state {
	ZCOLL_REMOTE_IDLE,
	ZCOLL_REMOTE_DIALLING,
	ZCOLL_REMOTE_GREETED,
	ZCOLL_REMOTE_OPEN,
	ZCOLL_REMOTE_GONE,
};

/**
 * struct zcoll_remote - a process on one rail; kept while we are on the network
 * @handler: for @sock, until it is open
 * @contact: only the id, if it has called us before we heard of it
 * @rail: which of its addresses
 * @source: ours on that rail
 * @link: in the list of all
 * @state: of the connection
 * @wanted: we have dialled, and do so again whenever it is idle
 * @sock: -1 while idle, and once gone
 * @cause: why it has gone: an errno
 * @gone_at: and when
 * @backlog: bytes that the socket has yet to take, from @sent up to @queued
 * @sent: see @backlog
 * @queued: see @backlog
 * @room: of @backlog
 * @blocked: the socket is watched for room
 * @head: the frame that is coming
 * @got: its bytes so far; then those of the payload
 * @incoming: set once @head is complete
 */
struct zcoll_remote {
	struct zcoll_handler handler;
	struct zcoll_contact contact;
	int rail;
	struct zcoll_address source;
	struct list link;
	enum zcoll_remote_state state;
	bool wanted;
	int sock;
	int cause;
	uint64_t gone_at;

	char *backlog;
	size_t sent, queued, room;
	bool blocked;

	struct zcoll_frame head;
	size_t got;
	struct zcoll_delivery *incoming;
};

/* A connection that has not yet said who it is. */
struct zcoll_caller {
	struct zcoll_handler handler;
	int sock;
	size_t got;
	struct zcoll_greeting greeting;
};

/**
 * struct zcoll_net
 * @lock: taken after a communicator's, and before the one for sockets
 * @users: docks; changes under an outer lock too
 * @self: without an IP address, which depends on who asks
 * @arena: whose bell tells of news
 * @listener: for callers
 * @calls: the watcher's epoll set: all that is not yet open, and @open
 * @open: the epoll set of open connections
 * @remotes: all
 * @nr_blocked: how many of them wait for room; also read without the lock
 * @polled: a caller has polled since the watcher last did
 * @callers: the oldest makes way
 * @next_caller: that one
 * @docks: all, most recently used first
 * @spares: deliveries of the largest size
 * @nr_spares: how many
 * @scratch: for reading several frames at once
 */
struct zcoll_net {
	pthread_mutex_t lock;
	size_t users;
	struct zcoll_contact self;
	struct zcoll_arena *arena;
	int listener, calls, open;
	struct list remotes;
	size_t nr_blocked;
	bool polled;
	struct zcoll_caller callers[ZCOLL_MAX_CALLERS];
	size_t next_caller;
	struct list docks;
	struct zcoll_delivery *spares[ZCOLL_MAX_SPARES];
	size_t nr_spares;
	char *scratch;
};

extern struct zcoll_net zcoll_net;

static inline void zcoll_remote_block(struct zcoll_remote *remote, bool blocked)
{
	store_relaxed(&zcoll_net.nr_blocked,
		      zcoll_net.nr_blocked + blocked - remote->blocked);
	remote->blocked = blocked;
}

/* net.c; these two need the lock not to be held. */
int zcoll_net_get(void);
void zcoll_net_put(void);

/* dial.c */

/* Finds or adds it. NULL if there is no memory. */
struct zcoll_remote *zcoll_remote_get(uint64_t id, int rail);

/* Begins to connect, if that has not been done. */
void zcoll_remote_dial(struct zcoll_remote *remote);

void zcoll_remote_lose(struct zcoll_remote *remote, int cause);
void zcoll_accept_callers(struct zcoll_handler *unused);
void zcoll_caller_drop(struct zcoll_caller *caller);

/* stream.c */

/* Always takes the frame: what the socket does not is copied to the backlog. */
void zcoll_remote_send(struct zcoll_remote *remote,
		       const struct zcoll_frame *frame,
		       const struct zcoll_buf *buf, size_t offset);

/* Works off the backlog, and reads. Returns whether anything moved. */
bool zcoll_remote_serve(struct zcoll_remote *remote);

/* Whether it is open, and has bytes that we have yet to read. */
bool zcoll_remote_has_input(const struct zcoll_remote *remote);

void zcoll_delivery_free(struct zcoll_delivery *delivery);

/* dock.c: takes over a complete delivery. */
void zcoll_dock_dispatch(struct zcoll_delivery *delivery);

#endif /* ZCOLL_NET_REMOTE_H */
