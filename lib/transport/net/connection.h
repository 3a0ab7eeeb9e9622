/* SPDX-License-Identifier: MIT */
/* The inside of this folder, and its carrier. All here needs zcoll_net.lock. */
#ifndef ZCOLL_TRANSPORT_NET_CONNECTION_H
#define ZCOLL_TRANSPORT_NET_CONNECTION_H

#include <pthread.h>

#include "mem/arena.h"
#include "mem/buf.h"
#include "transport/net/net.h"
#include "transport/net/wire.h"

#define ZCOLL_MAX_CALLERS 64
#define ZCOLL_MAX_SPARES 8
#define ZCOLL_SCRATCH_BYTES (64 * KIB)
/* How far apart the rails may bring the news that a process has gone. */
#define ZCOLL_SKEW_NS (250 * NSEC_PER_MSEC)

struct zcoll_net_context;
struct zcoll_pair;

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
 * @net_addr: only the id, if it has called us before we heard of it
 * @rail: which of @net_addr's addresses; a dock may number its rails otherwise
 * @source: ours on that rail
 * @link: in the list of all
 * @state: of the connection
 * @nearby: it is on our node, so we dial it by loopback
 * @nr_lines: of docks, that lead to it
 * @wanted: we have dialled, and do so again whenever it is idle
 * @wanted_at: when we first did
 * @dialled_at: and last
 * @dial_error: the errno of the last call that failed, until one gets through
 * @sock: -1 while idle, and once gone
 * @losses: how often it has gone. Whatever was on its way then may be lost.
 * @cause: why it last did: an errno
 * @gone_at: and when
 * @final: the process has left the network, or cannot be talked to
 * @backlog: bytes that the socket has yet to take, from @sent up to @queued
 * @sent: see @backlog
 * @queued: see @backlog
 * @room: of @backlog
 * @blocked: the socket is watched for room
 * @head: the frame that is coming
 * @got: its bytes so far; then those of the payload
 * @incoming: set once @head is complete
 * @pair: the carrier's
 * @carried: the carrier is connected to it too
 * @carrier_refused: the carrier has given up connecting
 */
struct zcoll_remote {
	struct zcoll_handler handler;
	struct zcoll_net_addr net_addr;
	int rail;
	struct zcoll_address source;
	struct list link;
	enum zcoll_remote_state state;
	bool nearby;
	size_t nr_lines;
	bool wanted;
	uint64_t wanted_at, dialled_at;
	int dial_error;
	int sock;
	unsigned int losses;
	int cause;
	uint64_t gone_at;
	bool final;

	char *backlog;
	size_t sent, queued, room;
	bool blocked;

	struct zcoll_frame head;
	size_t got;
	struct zcoll_rx_buffer *incoming;

	struct zcoll_pair *pair;
	bool carried;
	bool carrier_refused;
};

/**
 * struct zcoll_carrier - another way for packets to travel, beside the sockets
 * @poll: as zcoll_net_poll(), with no system call unless there is work
 * @watch: as zcoll_net_watch(); returns whether there is news already
 * @tick: comes every so often, before a poll; @now is by awake_ns()
 * @hear: takes a ZCOLL_FRAME_ADVICE; a poll follows
 * @has_unsent: whether leaving now could lose a packet
 * @leave: we are going off the network, or are a forked child
 */
struct zcoll_carrier {
	bool (*poll)(bool by_caller);
	bool (*watch)(void);
	void (*tick)(uint64_t now);
	void (*hear)(struct zcoll_remote *remote,
		     const struct zcoll_frame *frame);
	bool (*has_unsent)(void);
	void (*leave)(bool in_child);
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
 * @polled: a caller has polled them since the watcher last did
 * @armed: their next event wakes the watcher
 * @carrier: or NULL
 * @nr_tcp_docks: those whose packets may come by TCP
 * @accept_failed: a caller may be waiting with no event to show it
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
	struct zcoll_net_addr self;
	struct zcoll_arena *arena;
	int listener, calls, open;
	struct list remotes;
	size_t nr_blocked;
	bool polled, armed;
	const struct zcoll_carrier *carrier;
	size_t nr_tcp_docks;
	bool accept_failed;
	struct zcoll_caller callers[ZCOLL_MAX_CALLERS];
	size_t next_caller;
	struct list docks;
	struct zcoll_rx_buffer *spares[ZCOLL_MAX_SPARES];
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

/* Wakes this process's sleepers, with or without the lock. */
void zcoll_net_announce(void);

/* Sets the epoll @events of @fd for which the watcher calls @handler, and polls. */
int zcoll_net_heed(int fd, uint32_t events, struct zcoll_handler *handler);
void zcoll_net_unheed(int fd);
void zcoll_handle_nothing(struct zcoll_handler *handler);

/* dial.c */

/* Finds or adds it. NULL if there is no memory. */
struct zcoll_remote *zcoll_remote_get(uint64_t id, int rail);

/* Begins to connect, if that has not been done. */
void zcoll_remote_dial(struct zcoll_remote *remote);

/* For each tick of the watcher: repeats a call that has failed or is stuck. */
void zcoll_remote_redial(struct zcoll_remote *remote, uint64_t now);

/* Gives the process up for good. */
void zcoll_remote_lose(struct zcoll_remote *remote, int cause);

/* The connection has ended, but the process may live. */
void zcoll_remote_disconnect(struct zcoll_remote *remote, int cause);

/* Allows a new connection in place of one that has ended, if there can be any. */
void zcoll_remote_revive(struct zcoll_remote *remote);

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

/* Whether it is open, and has bytes that the other end has yet to acknowledge. */
bool zcoll_remote_has_unsent(const struct zcoll_remote *remote);

/* For @bytes of payload. NULL if there is no memory. */
struct zcoll_rx_buffer *zcoll_rx_buffer_new(size_t bytes);
void zcoll_rx_buffer_free(struct zcoll_rx_buffer *delivery);

/* dock.c */

/* Takes over a complete delivery. */
void zcoll_net_context_dispatch(struct zcoll_rx_buffer *delivery);

struct zcoll_remote *
zcoll_net_context_remote(const struct zcoll_net_context *net_context, int rank,
			 int rail);

/* The connection for all but a link's frames. */
struct zcoll_remote *
zcoll_net_context_control(const struct zcoll_net_context *net_context,
			  int rank);

/* Addresses a frame that is about to be sent, and counts it if it is a packet. */
void zcoll_net_context_consign(struct zcoll_net_context *net_context, int rank,
			       struct zcoll_frame *frame);

/* The carrier cannot reach @rank at @remote. A second call may explain a reset. */
void zcoll_net_context_sever(struct zcoll_net_context *net_context, int rank,
			     const struct zcoll_remote *remote, int cause);

#endif /* ZCOLL_TRANSPORT_NET_CONNECTION_H */
