/* SPDX-License-Identifier: MIT */
/*
 * The TCP connections and the process's network state, for this folder and for
 * the transports that attach to it.
 *
 * The locks, outermost first:
 *
 *   a communicator's
 *   zcoll_net.start_lock  starting and stopping
 *   a transport's own, if it calls the functions here while it holds them
 *   zcoll_net.lock        set-up, teardown and control frames
 *   conn->lock            one connection's stream, packet queues and credits
 *   the one for sockets (boot/socket.c)
 *
 * A thread holds at most one conn->lock. That lock is enough to send and receive
 * packets and credits on an open connection. What else a reader finds there, such
 * as a control frame or the end of the stream, it defers until it has released
 * conn->lock and taken zcoll_net.lock.
 *
 * fork() does not take conn->lock, because the child never uses its parent's
 * connections. Nor does exit(), which may interrupt the holder.
 *
 * A function here needs zcoll_net.lock and no conn->lock, unless it says otherwise.
 */
#ifndef ZCOLL_TRANSPORT_NET_CONNECTION_H
#define ZCOLL_TRANSPORT_NET_CONNECTION_H

#include <pthread.h>

#include "base/ds/keyed_queue.h"
#include "mem/arena.h"
#include "mem/buf.h"
#include "transport/net/net.h"
#include "transport/net/wire.h"

#define ZCOLL_MAX_PENDING 64
#define ZCOLL_MAX_SPARES 8
#define ZCOLL_MAX_NET_OPS 4
/* The longest time between two rails showing that a process has gone. */
#define ZCOLL_SKEW_NS (250 * NSEC_PER_MSEC)
/* The kernel backs off exponentially, and would be slow to see a link return. */
#define ZCOLL_CONNECT_TIMEOUT_NS (2 * NSEC_PER_SEC)

struct zcoll_net_context;
struct zcoll_net_ops;

/*
 * The network thread's epoll events point to these. It calls @ready, if that is
 * set, with @lock held and no other.
 */
struct zcoll_handler {
	pthread_mutex_t *lock;
	void (*ready)(struct zcoll_handler *handler);
};

enum zcoll_net_conn_state {
	ZCOLL_NET_CONN_IDLE,
	ZCOLL_NET_CONN_CONNECTING,
	ZCOLL_NET_CONN_GREETED,
	ZCOLL_NET_CONN_OPEN,
	ZCOLL_NET_CONN_CLOSED,
};

/**
 * struct zcoll_net_conn - the TCP connection to a process on one rail
 * @handler: for the events of @sock, until it is open
 * @id: the process's
 * @tag: a hash of the two addresses, which names the rail. Jobs may number their
 *       rails differently, as after one has been lost.
 * @entry: in zcoll_net.conns_by_id
 * @link: in zcoll_net.conns or zcoll_net.retired
 * @retry_link: in zcoll_net.connecting, or empty
 * @known: a context has set the next four; until then we can only accept
 * @key: what the process asks of a caller
 * @source: our address on the rail
 * @address: the process's
 * @host: for messages
 * @state: how far it has got
 * @same_node: the process is on our node, so we connect by loopback
 * @nr_peers: how many peers of net contexts use it
 * @wanted: we have tried to connect, and try again whenever it is idle
 * @wanted_at: the time of the first attempt
 * @attempt_at: the time of the last
 * @connect_error: the errno of the last attempt that failed, until one succeeds
 * @sock: -1 while it is idle or closed
 * @losses: how often it has closed. Frames that were in flight may be lost.
 * @cause: the errno with which it last closed
 * @closed_at: when it last closed
 * @final: the process has left the network, or cannot be talked to
 * @marked: for sweep.c
 * @attachments: what other transports have for the same process and rail
 * @lock: guards the fields below it
 * @peer_rails: those of bound contexts that use it, most recently used first
 * @backlog: bytes that the socket has not yet taken
 * @sent: offset of the first of them
 * @queued: offset of their end
 * @room: the allocated size of @backlog
 * @blocked: it is open and has a backlog, so epoll watches it for room to write;
 *           also read without @lock
 * @head: the header of the frame that is arriving
 * @got: the bytes of @head so far, and then those of the payload
 * @incoming: the buffer for the payload, once @head is complete
 * @deferring: something waits for zcoll_net.lock, or is being dispatched under it.
 *             All later frames are deferred too, which keeps their order.
 * @deferred: receive buffers to dispatch under zcoll_net.lock
 * @error: the errno with which to close it after those, or 0. Once it is set,
 *         nothing more is read or written.
 * @error_is_final: abort it, rather than close it
 *
 * zcoll_net.lock guards the fields above @lock. @state and @losses change only
 * under both locks, as does @sock while it is open, so either is enough to read
 * them. The structure outlives its sockets, and is freed when networking stops.
 * A thread may still have an event for one that has been retired, or reused for
 * another process. It then polls in vain, which is harmless.
 */
struct zcoll_net_conn {
	struct zcoll_handler handler;
	uint64_t id;
	uint32_t tag;
	struct zcoll_entry entry;
	struct list link, retry_link;
	bool known;
	uint64_t key[2];
	struct zcoll_address source, address;
	char host[ZCOLL_HOST_NAME_SIZE];
	enum zcoll_net_conn_state state;
	bool same_node;
	size_t nr_peers;
	bool wanted;
	uint64_t wanted_at, attempt_at;
	int connect_error;
	int sock;
	unsigned int losses;
	int cause;
	uint64_t closed_at;
	bool final;
	bool marked;
	struct list attachments;

	pthread_mutex_t lock;
	struct list peer_rails;

	char *backlog;
	size_t sent, queued, room;
	bool blocked;

	struct zcoll_frame head;
	size_t got;
	struct zcoll_rx_buffer *incoming;

	bool deferring;
	struct list deferred;
	int error;
	bool error_is_final;
};

/* An accepted socket whose greeting has not yet arrived. */
struct zcoll_pending_conn {
	struct zcoll_handler handler;
	int sock;
	size_t got;
	struct zcoll_greeting greeting;
};

/**
 * struct zcoll_net - the process's network state
 * @start_lock: guards starting, stopping, and the fields down to @nr_ops
 * @users: the number of net contexts
 * @ops: those of the transports that are open
 * @nr_ops: how many; the store releases the new entry
 * @lock: guards the fields down to @contexts
 * @self: our address, without an IP address, which depends on who asks
 * @arena: holds the wakeup on which this process's threads sleep
 * @listener: the listening socket
 * @control_epoll: the network thread's set: all that is not an open connection,
 *                 and @data_epoll
 * @data_epoll: the set of open connections
 * @conns: all connections
 * @conns_by_id: the same, keyed by process
 * @nr_conns: their number
 * @nr_kept: what that was after the last sweep
 * @retired: structures for new connections to reuse
 * @connecting: those that may need another attempt
 * @exclusions: the recent ones; see exclusion.c
 * @accept_failed: a connection may be waiting with no event to show it
 * @pending: accepted sockets; a new one replaces the oldest
 * @next_pending: the index of the oldest
 * @contexts: all net contexts, most recently used first
 * @closed_at: when a connection last closed
 * @only_conn: the connection, while there is exactly one
 * @nr_tcp_contexts: how many contexts may receive packets by TCP
 * @nr_blocked: how many connections wait for room
 * @polled: a caller has polled them since the network thread last did
 * @armed: their next event wakes the network thread
 *
 * The fields from @self to @data_epoll are constant while there are @users.
 * @closed_at, @only_conn and @nr_tcp_contexts change under @lock. They, @users and @ops are
 * also read without a lock. The last three are atomic.
 */
struct zcoll_net {
	pthread_mutex_t start_lock;
	size_t users;
	const struct zcoll_net_ops *ops[ZCOLL_MAX_NET_OPS];
	int nr_ops;

	pthread_mutex_t lock;
	struct zcoll_net_addr self;
	struct zcoll_arena *arena;
	int listener, control_epoll, data_epoll;
	struct list conns;
	struct zcoll_queues conns_by_id;
	size_t nr_conns, nr_kept;
	struct list retired, connecting, exclusions;
	bool accept_failed;
	struct zcoll_pending_conn pending[ZCOLL_MAX_PENDING];
	size_t next_pending;
	struct list contexts;

	uint64_t closed_at;
	struct zcoll_net_conn *only_conn;
	size_t nr_tcp_contexts;

	size_t nr_blocked;
	bool polled, armed;
};

extern struct zcoll_net zcoll_net;

/* Needs only @conn->lock. The release pairs with zcoll_net_conn_has_unsent(). */
static inline void zcoll_net_conn_block(struct zcoll_net_conn *conn,
					bool blocked)
{
	__atomic_fetch_add(&zcoll_net.nr_blocked, blocked - conn->blocked,
			   __ATOMIC_RELAXED);
	store_release(&conn->blocked, blocked);
}

/* net.c. These two must be called without the lock. */
int zcoll_net_get(void);
void zcoll_net_put(void);

/* Wakes this process's sleeping threads. The lock may be held or not. */
void zcoll_net_wake(void);

/*
 * Sets the @events of @fd at which the network thread calls @handler and polls.
 * These two need no lock.
 */
int zcoll_net_add_fd(int fd, uint32_t events, struct zcoll_handler *handler);
void zcoll_net_del_fd(int fd);

/* Gives a ZCOLL_FRAME_TRANSPORT, and its buffer, to the transport that it names. */
void zcoll_net_on_control(struct zcoll_rx_buffer *rx);

/* connect.c */

/* Finds or adds the connection to process @id. Returns NULL without memory. */
struct zcoll_net_conn *zcoll_net_conn_get(uint64_t id, uint32_t tag);

/* Returns the oldest connection to process @id, or NULL. */
struct zcoll_net_conn *zcoll_net_conn_first(uint64_t id);

/* Forgets a connection that has no socket, and that nothing refers to. */
void zcoll_net_conn_retire(struct zcoll_net_conn *conn);

/* Returns whether there is a connection to process @id, in any state. */
bool zcoll_net_knows(uint64_t id);

/* Returns a new socket that is connecting to @conn's process, or an error. */
int zcoll_net_conn_socket(const struct zcoll_net_conn *conn);
struct zcoll_greeting
zcoll_net_conn_greeting(const struct zcoll_net_conn *conn);

/* Begins to connect, if that has not been done. */
void zcoll_net_conn_start(struct zcoll_net_conn *conn);

/* Repeats the attempts to connect that have failed or are stuck. For each tick. */
void zcoll_net_retry(uint64_t now);

/* Closes the connection, and allows no new one to that process. */
void zcoll_net_conn_abort(struct zcoll_net_conn *conn, int cause);

/* Closes the connection. The process may be alive, and connect again. */
void zcoll_net_conn_close(struct zcoll_net_conn *conn, int cause);

/* Makes a closed connection idle again, unless it is final. */
void zcoll_net_conn_reset(struct zcoll_net_conn *conn);

void zcoll_net_accept(struct zcoll_handler *unused);
void zcoll_pending_conn_close(struct zcoll_pending_conn *pending);

/* exclusion.c */

/* Makes one attempt to send an exclusion to @conn's process. */
void zcoll_net_send_exclusion(const struct zcoll_net_conn *conn,
			      uint64_t net_context, int nr_survivors);

/* Returns whether one is so recent that it is worth waiting for. */
bool zcoll_net_has_unsent_exclusion(void);

/* Frees the old ones, sent or not. For the network thread, or once it has ended. */
void zcoll_net_expire_exclusions(uint64_t now);

/* stream.c */

/* Always takes the frame: what the socket does not is copied to the backlog. */
void zcoll_net_conn_send(struct zcoll_net_conn *conn,
			 const struct zcoll_frame *frame,
			 const struct zcoll_buf *buf, size_t offset);

/*
 * The same, but it needs only @conn->lock, and does not begin to connect. If it
 * returns false, call zcoll_net_conn_run_deferred() after releasing that lock.
 */
bool zcoll_net_conn_write(struct zcoll_net_conn *conn,
			  const struct zcoll_frame *frame,
			  const struct zcoll_buf *buf, size_t offset);

/*
 * Takes ownership of a frame that has come from @rx->conn's process by another
 * transport. Takes only that connection's lock, and returns as the above does.
 */
bool zcoll_net_conn_deliver(struct zcoll_rx_buffer *rx);

/* Takes zcoll_net.lock, and does what has been deferred. Neither lock may be held. */
void zcoll_net_conn_run_deferred(struct zcoll_net_conn *conn);

/* Sends the backlog, and reads. Returns whether anything moved. */
bool zcoll_net_conn_progress(struct zcoll_net_conn *conn);

/* The same with neither lock held. Only deferred work takes zcoll_net.lock. */
bool zcoll_net_conn_poll(struct zcoll_net_conn *conn);

/* Drops all that is half sent, half received or deferred. Needs both locks. */
void zcoll_net_conn_discard(struct zcoll_net_conn *conn);

/* Returns whether it is open, and has input that we have not yet acted on. */
bool zcoll_net_conn_has_input(struct zcoll_net_conn *conn);

/* Returns whether it is open, and has bytes that are not yet acknowledged. */
bool zcoll_net_conn_has_unsent(const struct zcoll_net_conn *conn);

/* buffer.c needs no lock. */

/* Takes a buffer out of an array of ZCOLL_MAX_SPARES, or returns NULL. */
void *zcoll_spare_take(void **spares);

/* Returns false if the array is full. */
bool zcoll_spare_put(void **spares, void *buffer);

/* Memory for the data path, until networking stops. It may return NULL. */
void *zcoll_net_alloc(size_t bytes);
void zcoll_net_free(void *block, size_t bytes);

/* Allocates a buffer for @bytes of payload. Returns NULL without memory. */
struct zcoll_rx_buffer *zcoll_rx_buffer_new(size_t bytes);

/* For when networking stops. A forked child only forgets its parent's blocks. */
void zcoll_net_pool_reset(bool in_child);

/* Of net contexts */

/*
 * Acts on a packet or a credit for a bound context, and takes ownership of its
 * buffer. Returns false, having done nothing, for any other frame. Needs only
 * @rx->conn->lock.
 */
bool zcoll_net_context_take_data(struct zcoll_rx_buffer *rx);

/* Acts on a complete frame, and takes ownership of its buffer. */
void zcoll_net_context_dispatch(struct zcoll_rx_buffer *rx);

void zcoll_net_context_take_exclusion(const struct zcoll_greeting *exclusion);

/* The rest is for a rank that has been added. */

struct zcoll_net_conn *
zcoll_net_context_conn(const struct zcoll_net_context *net_context, int rank,
		       int rail);

/* Returns the connection for all frames but packets and credits. */
struct zcoll_net_conn *
zcoll_net_context_control(const struct zcoll_net_context *net_context,
			  int rank);

/* Returns when the context was bound, by awake_ns(). Needs no lock. */
uint64_t
zcoll_net_context_bound_at(const struct zcoll_net_context *net_context);

/* Addresses a frame about to be sent, and counts it if it is a packet. Needs no lock. */
void zcoll_net_context_address(struct zcoll_net_context *net_context, int rank,
			       struct zcoll_frame *frame);

#endif /* ZCOLL_TRANSPORT_NET_CONNECTION_H */
