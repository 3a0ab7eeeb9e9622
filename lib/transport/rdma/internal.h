/* SPDX-License-Identifier: MIT */
/*
 * The state of the protocol in wire.h. It has two kinds of lock:
 *
 *   zcoll_rdma_domain_lock  the completion queue, and making and ending connections
 *   zcoll_net.lock
 *   peer->lock              one connection's messages and rendezvous
 *   a TCP connection's, a pool's, and the provider's
 *
 * Sending, exposing and getting need only the peer's. A poll holds the domain's,
 * and takes the peer's for each completion.
 *
 * A connection that fails is only marked. It is ended under the domain's lock,
 * before the call that found the failure returns, but never from within a
 * provider's call.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_INTERNAL_H
#define ZCOLL_TRANSPORT_RDMA_INTERNAL_H

#include "base/lock.h"
#include "transport/net/attachment.h"
#include "transport/rdma/pool.h"
#include "transport/rdma/vc.h"

#define ZCOLL_GET_DEPTH 2

/*
 * The start of @buf, pinned: a provider's registration for each of @nr iov
 * entries, in an array for @room.
 */
struct zcoll_mr_set {
	struct zcoll_buf buf;
	void **handles;
	size_t nr, room;
};

/**
 * struct zcoll_rndv_import - the peer's export, as the receiver knows it
 * @serial: 0 if there is none
 * @spans: from zcoll_net_alloc()
 * @nr_spans: how many
 * @len: the total length of @spans
 * @nr_batches: how many are in flight
 * @recalled: a RECALL has arrived, and we have not sent the RELEASE
 */
struct zcoll_rndv_import {
	uint64_t serial;
	struct zcoll_rdma_span *spans;
	size_t nr_spans, len;
	unsigned int nr_batches;
	bool recalled;
};

/*
 * One batch of reads. Its bytes are trusted only if it has completed @intact. It
 * has been waiting @since it was posted, or since an earlier batch last
 * completed. @nr_reads includes the guard's.
 */
struct zcoll_read_batch {
	size_t len;
	uint64_t since;
	uint32_t rndv_id, nr_reads;
	bool in_flight, intact;
};

/**
 * struct zcoll_rdma_conn - an RDMA connection
 * @qp: the provider's view
 * @link: in the domain's list
 * @peer: NULL until the greeting of an accepted connection has arrived
 * @caller: the id of the process that connected to us; 0 if we connect
 * @deadline: by when it must be open
 * @established: the provider has reported that it is
 * @greeting_sent: we have sent our greeting
 * @greeting_received: the other side's has arrived
 * @cause: the errno of its failure, or 0; atomic
 * @refused: the other side has given up connecting on this rail
 * @deferred: a frame that it has delivered waits for zcoll_net.lock
 * @pool: NULL until it has its pinned memory
 * @own_guards: a &struct zcoll_guards
 * @receives: ZCOLL_NR_SLOTS slots, unless @qp shares receives
 * @arrived: for each of those, its message's length plus one, or 0
 * @next_slot: the one to take next
 * @gap: a message could not be taken, so no later one is
 * @sending: a bit for each send that is in flight
 * @slots: the slots of those that are not inline
 * @nr_slots: how many
 * @inlined: where an inline message is written
 * @credits: how many we may spend
 * @owed: how many credits we have to return
 * @keepalive_at: when to send a message only to check the link; 0 if one has just
 *                been sent
 * @guards: the other side's guard words
 * @rndv_due: a RECALL or a RELEASE may be due
 * @exports: ours, by id
 * @imports: the other side's exports, by id
 * @batches: those in flight; NULL where an index is free
 * @nr_reads: of all @batches
 *
 * The domain's lock guards the fields above @pool, and the peer's lock the rest.
 * The two for the greetings change under both.
 */
struct zcoll_rdma_conn {
	struct zcoll_qp qp;
	struct list link;
	struct zcoll_rdma_peer *peer;
	uint64_t caller;
	uint64_t deadline;
	bool established, greeting_sent, greeting_received;
	int cause;
	bool refused, deferred;

	struct zcoll_pool *pool;
	struct zcoll_block own_guards;
	struct zcoll_area receives;
	unsigned int arrived[ZCOLL_NR_SLOTS];
	unsigned int next_slot;
	bool gap;
	unsigned int sending;
	struct zcoll_block slots[ZCOLL_NR_SLOTS];
	unsigned int nr_slots;
	uint64_t inlined[ZCOLL_MAX_INLINE / sizeof(uint64_t)];
	unsigned int credits, owed;
	uint64_t keepalive_at;

	struct zcoll_rdma_span guards;
	bool rndv_due;
	struct zcoll_rndv_export *exports[ZCOLL_NR_EXPORTS];
	struct zcoll_rndv_import imports[ZCOLL_NR_EXPORTS];
	struct zcoll_read_batch *batches[ZCOLL_NR_BATCHES];
	unsigned int nr_reads;
};

/**
 * struct zcoll_rdma_peer - another process, on one rail
 * @attachment: leads to the TCP connection to that process on that rail
 * @lock: see above
 * @control: the TCP connection for control messages, on a rail that its latest VC knew to
 *           work
 * @port: of its listener; 0 until there has been a VC
 * @conn: the RDMA connection, in any state, or NULL
 * @attempt: the number of the latest connection
 * @told: the last @attempt whose end we have told it of
 * @refusal: the errno of a last attempt that is not worth repeating, or 0
 * @confirmed: it has told us of that refusal too, so it is alive
 * @lost_at: when an open connection last ended
 * @loss: the errno with which it did
 * @vcs: all its virtual connections
 * @wait_link: in the domain's list while we have yet to connect, or empty
 * @connect_at: when to do so
 * @unsent: frames of zcoll_rdma_send_status(), in receive buffers, oldest first
 * @unsent_since: since when there have been any, or 0; also read without a lock
 *
 * @lock guards the last two, and the domain's lock the rest. @conn changes under
 * both.
 */
struct zcoll_rdma_peer {
	struct zcoll_attachment attachment;
	pthread_mutex_t lock;
	struct zcoll_net_conn *control;
	uint16_t port;
	struct zcoll_rdma_conn *conn;
	uint64_t attempt, told;
	int refusal;
	bool confirmed;
	uint64_t lost_at;
	int loss;
	struct list vcs;
	struct list wait_link;
	uint64_t connect_at;
	struct list unsent;
	uint64_t unsent_since;
};

/**
 * struct zcoll_get - the state of a VC's reading of an export
 * @active: an export is being read
 * @lost: the sender has cancelled, so no further export will be read
 * @rndv_id: the export's id
 * @mrs: the registrations of the destination
 * @scratch: has a chunk for each of @batches, if there is no destination buffer
 * @posted: the bytes for which reads have been posted
 * @batches: a ring, from @taken up to @begun
 * @begun: counts the batches that have been posted
 * @taken: counts those that have been handed to the caller
 */
struct zcoll_get {
	bool active, lost;
	uint32_t rndv_id;
	struct zcoll_mr_set mrs;
	char *scratch;
	size_t posted;
	struct zcoll_read_batch batches[ZCOLL_GET_DEPTH];
	size_t begun, taken;
};

/*
 * @fell_back and @failed change under the domain's lock, and are also read without
 * it. The peer's lock guards @cancelled and @get.
 */
struct zcoll_rdma_vc {
	struct list link;
	struct zcoll_rdma_peer *peer;
	struct zcoll_net_context *net_context;
	int rank;
	bool may_fall_back, fell_back, failed, cancelled;
	struct zcoll_get get;
};

/**
 * struct zcoll_rdma_domain - the process's RDMA state
 * @provider: NULL unless the domain is open
 * @port: of our listener
 * @conns: all connections
 * @waiting: the peers that we have yet to connect to
 * @controls: control messages that have yet to be acted on, under zcoll_net.lock
 * @must_reap: a connection has failed, or a control message has come
 * @must_retry: a message that no caller will send again has found no slot
 * @unsubmitted: posted work must not wait for later work to be submitted
 * @serial: of the last export
 *
 * The last four are atomic.
 */
struct zcoll_rdma_domain {
	const struct zcoll_provider *provider;
	uint16_t port;
	struct list conns, waiting, controls;
	bool must_reap, must_retry, unsubmitted;
	uint64_t serial;
};

extern struct zcoll_rdma_domain zcoll_rdma_domain;
extern const struct zcoll_net_ops zcoll_rdma_net_ops;

static inline bool zcoll_rdma_conn_is_open(const struct zcoll_rdma_conn *conn)
{
	return conn->greeting_sent && conn->greeting_received;
}

static inline int zcoll_rdma_conn_failed(const struct zcoll_rdma_conn *conn)
{
	return load_relaxed(&conn->cause);
}

/* Returns the connection if the VC can use it now, or else NULL. */
static inline struct zcoll_rdma_conn *
zcoll_rdma_vc_conn(const struct zcoll_rdma_vc *vc)
{
	struct zcoll_rdma_conn *conn = vc->peer->conn;

	if (load_relaxed(&vc->failed) || load_relaxed(&vc->fell_back) ||
	    !conn || zcoll_rdma_conn_failed(conn))
		return NULL;
	return zcoll_rdma_conn_is_open(conn) ? conn : NULL;
}

static inline struct zcoll_guards *
zcoll_rdma_conn_guards(const struct zcoll_rdma_conn *conn)
{
	return conn->own_guards.ptr;
}

static inline void zcoll_rdma_posted(void)
{
	store_release(&zcoll_rdma_domain.unsubmitted, true);
}

/* domain.c */

/* Makes completions wake the network thread, for a while at least. */
void zcoll_rdma_notify(void);

static inline void zcoll_rdma_lock(void)
{
	zcoll_lock(&zcoll_rdma_domain_lock);
}

/* Submits posted work, with any lock held or none. */
void zcoll_rdma_submit(void);

/* Each ends with what zcoll_rdma_flush() does: reaping, and submitting posted work. */
void zcoll_rdma_unlock(void);
void zcoll_rdma_peer_unlock(struct zcoll_rdma_peer *peer);

/* connection.c, under the domain's lock */

/* Returns NULL without memory. */
struct zcoll_rdma_conn *zcoll_rdma_conn_create(uint64_t caller);

/* Only the first @cause counts, unless a later one says more. Either lock will do. */
void zcoll_rdma_conn_fail(struct zcoll_rdma_conn *conn, int cause);

/* Stops the device, takes what had arrived, and frees it. */
void zcoll_rdma_conn_destroy(struct zcoll_rdma_conn *conn);

/* Sends what is due on each connection, now that there may be slots. */
void zcoll_rdma_conns_retry(void);

/* Frees the table of connections. There must be none, except in a forked child. */
void zcoll_rdma_conns_reset(void);

/* message.c, under the peer's lock */

/* Sends the messages that are due, other than packets. */
void zcoll_rdma_conn_progress(struct zcoll_rdma_conn *conn);

/* As &zcoll_net_ops.send_status, or for a subscription. Takes the lock itself. */
bool zcoll_rdma_send_status(struct zcoll_attachment *attachment,
			    const struct zcoll_frame *frame,
			    const struct zcoll_buf *buf);

/* Takes the lock itself. */
void zcoll_rdma_drop_status(struct zcoll_rdma_peer *peer);

/* For each tick while it is open. Needs zcoll_net.lock too. */
void zcoll_rdma_conn_tick(struct zcoll_rdma_conn *conn, uint64_t now);

/* Posts the receive for slot @index. */
void zcoll_rdma_conn_post_recv(struct zcoll_rdma_conn *conn,
			       unsigned int index);

/* Send @index has completed, or never will. */
void zcoll_rdma_conn_sent(struct zcoll_rdma_conn *conn, unsigned int index);

/* Takes the next message. It may give the connection its peer: see below. */
void zcoll_rdma_conn_take(struct zcoll_rdma_conn *conn, const void *message,
			  size_t len);

/* Takes the messages that have @arrived, in order. */
void zcoll_rdma_conn_receive(struct zcoll_rdma_conn *conn);

/* Sends a message with no body. Returns false if there is no room now. */
bool zcoll_rdma_conn_send_short(struct zcoll_rdma_conn *conn,
				enum zcoll_message_kind kind,
				unsigned int rndv_id);

/* connect.c, under the domain's lock */

/*
 * Gives an accepted connection to its peer, and then holds the peer's lock. One that
 * has crossed ours may get no peer. Returns 0 or an errno.
 */
int zcoll_rdma_peer_attach(struct zcoll_rdma_conn *conn,
			   const struct zcoll_rdma_greeting *greeting);

/* Queues a control message. Needs zcoll_net.lock instead. */
void zcoll_rdma_on_control(struct zcoll_rx_buffer *rx);

/*
 * Acts on control messages, and ends the failed connections. Returns whether there
 * were any.
 */
bool zcoll_rdma_reap(void);

/* Connects to the peers that have been waited for long enough. */
void zcoll_rdma_connect_due(uint64_t now);

/* Frees all peers. There must be no connection. */
void zcoll_rdma_peers_free(void);

/* rndv_expose.c, under the peer's lock */

/* Pins the first @len bytes. Fails if it cannot, or if they are too fragmented. */
bool zcoll_mr_set_get(struct zcoll_mr_set *mrs, struct zcoll_rdma_conn *conn,
		      const struct zcoll_buf *buf, size_t len, bool writable);
void zcoll_mr_set_put(struct zcoll_mr_set *mrs);

/* Returns as many of @len bytes at @offset as are in one iov entry. */
struct zcoll_local zcoll_mr_set_at(const struct zcoll_mr_set *mrs,
				   size_t offset, size_t len);

size_t zcoll_rndv_export_nr_spans(const struct zcoll_rdma_conn *conn,
				  const struct zcoll_rndv_handle *handle);

/* Arms the export's guard, writes its spans to @spans, and names it in @message. */
void zcoll_rndv_export_publish(struct zcoll_rdma_conn *conn,
			       const struct zcoll_rndv_handle *handle,
			       struct zcoll_rdma_message *message, void *spans);

/* Returns 0 or an errno. */
int zcoll_rndv_export_released(struct zcoll_rdma_conn *conn,
			       unsigned int rndv_id);

/* Sends the RECALLs that are due. Returns false if one is left. */
bool zcoll_rndv_exports_recall(struct zcoll_rdma_conn *conn);
void zcoll_rndv_exports_end(struct zcoll_rdma_conn *conn);

/* rndv_get.c, under the peer's lock */

/* Returns 0 or an errno. */
int zcoll_rndv_import_add(struct zcoll_rdma_conn *conn,
			  const struct zcoll_rdma_message *message,
			  const void *spans);

/* Sends the RELEASEs that are due. Returns false if one is left. */
bool zcoll_rndv_imports_release(struct zcoll_rdma_conn *conn);
void zcoll_read_batch_done(struct zcoll_rdma_conn *conn, unsigned int index);

/* Also unpins the destinations of the reads of the connection's VCs. */
void zcoll_rndv_imports_end(struct zcoll_rdma_conn *conn);

/* Frees the spare scratch; a forked child only forgets it. */
void zcoll_scratch_forget(bool in_child);

#endif /* ZCOLL_TRANSPORT_RDMA_INTERNAL_H */
