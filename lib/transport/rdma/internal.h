/* SPDX-License-Identifier: MIT */
/*
 * The inside of the protocol in wire.h. Everything here needs zcoll_net.lock.
 *
 * A connection that fails is only marked. zcoll_pairs_settle() ends it before
 * the lock is released, but never from within a driver's call.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_INTERNAL_H
#define ZCOLL_TRANSPORT_RDMA_INTERNAL_H

#include "transport/rdma/provider.h"
#include "transport/rdma/route.h"

#define ZCOLL_FETCH_DEPTH 2

/* A connection's pinned memory. Batch i reads a guard word into @verdicts[i]. */
struct zcoll_area {
	uint64_t guards[ZCOLL_NR_LOANS];
	uint64_t verdicts[ZCOLL_NR_BATCHES];
	char inbox[ZCOLL_NR_SLOTS][ZCOLL_SLOT_BYTES] ALIGNED(CACHE_LINE);
	char outbox[ZCOLL_NR_SLOTS][ZCOLL_SLOT_BYTES];
};

/* The start of @buf, pinned: a driver's handle for each of @nr pieces. */
struct zcoll_grip {
	struct zcoll_buf buf;
	void **memories;
	size_t nr;
};

/**
 * struct zcoll_debt - a loan, as its reader knows it
 * @serial: 0 if there is none
 * @spans: from malloc()
 * @len: their sum
 * @nr_batches: in flight
 * @recalled: we owe a RELEASE
 */
struct zcoll_debt {
	uint64_t serial;
	struct zcoll_rdma_span *spans;
	size_t len;
	unsigned int nr_batches;
	bool recalled;
};

/*
 * What one batch reads. It is trusted only if it has landed @intact. It has been
 * waiting @since it was posted, or since the last batch before it landed.
 */
struct zcoll_part {
	size_t len;
	uint64_t since;
	uint32_t loan;
	bool flying, intact;
};

/**
 * struct zcoll_conn
 * @endpoint: the driver's view
 * @link: in the fabric's list of the living, or of the failed
 * @pair: NULL until a caller has greeted us
 * @caller: the id of the process that has called us; 0 if we call
 * @deadline: for it to open
 * @established: so says the driver
 * @greeted: we have sent our greeting
 * @heard: and have had the other's
 * @cause: the errno of its failure, or 0
 * @hopeless: the other side has given up on this pair
 * @area: NULL until receives are posted
 * @memory: the grip on that
 * @sending: a bit for each slot of the outbox that is in use
 * @arrived: for each slot of the inbox, its message's length plus one, or 0
 * @next_slot: of the inbox
 * @credits: that we may spend
 * @owed: credits to hand back
 * @guards: the other side's
 * @errands: a RECALL or a RELEASE may be due
 * @liens: our loans
 * @debts: the other side's
 * @batches: NULL where free
 */
struct zcoll_conn {
	struct zcoll_endpoint endpoint;
	struct list link;
	struct zcoll_pair *pair;
	uint64_t caller;
	uint64_t deadline;
	bool established, greeted, heard;
	int cause;
	bool hopeless;

	struct zcoll_area *area;
	void *memory;
	unsigned int sending;
	unsigned int arrived[ZCOLL_NR_SLOTS];
	unsigned int next_slot;
	unsigned int credits, owed;

	struct zcoll_rdma_span guards;
	bool errands;
	struct zcoll_lien *liens[ZCOLL_NR_LOANS];
	struct zcoll_debt debts[ZCOLL_NR_LOANS];
	struct zcoll_part *batches[ZCOLL_NR_BATCHES];
};

/**
 * struct zcoll_pair - us and a process, on a rail
 * @remote: that process, on that rail
 * @control: the same for advice, on a rail that its latest route knew to work
 * @port: its listener's; 0 until there has been a route
 * @conn: if there is one, in any state
 * @attempt: the number of the latest
 * @wanted: we are to call as soon as we can
 * @refusal: the errno of a last attempt that is not worth repeating, or 0
 * @routes: all
 */
struct zcoll_pair {
	struct zcoll_remote *remote, *control;
	uint16_t port;
	struct zcoll_conn *conn;
	uint64_t attempt;
	bool wanted;
	int refusal;
	struct list routes;
};

/**
 * struct zcoll_fetch - the loan that a route is reading
 * @active: there is one
 * @lost: the lender has withdrawn, so there will be no other
 * @loan: which
 * @grip: on where it goes
 * @scratch: has a chunk for each of @parts, if it goes to no buffer
 * @posted: bytes so far
 * @parts: a ring, from @taken up to @begun
 * @begun: see @parts
 * @taken: see @parts
 */
struct zcoll_fetch {
	bool active, lost;
	uint32_t loan;
	struct zcoll_grip grip;
	char *scratch;
	size_t posted;
	struct zcoll_part parts[ZCOLL_FETCH_DEPTH];
	size_t begun, taken;
};

/* @fell_back is also read without the lock. */
struct zcoll_route {
	struct list link;
	struct zcoll_pair *pair;
	struct zcoll_net_context *net_context;
	int rank;
	bool may_fall_back, fell_back, severed, withdrawn;
	struct zcoll_fetch fetch;
};

/**
 * struct zcoll_fabric
 * @driver: NULL unless the process has joined
 * @port: our listener's
 * @living: connections
 * @failed: connections
 * @unsubmitted: something is posted that must not wait for the next; also read
 *               without the lock
 * @serial: of the last loan
 */
struct zcoll_fabric {
	const struct zcoll_driver *driver;
	uint16_t port;
	struct list living, failed;
	bool unsubmitted;
	uint64_t serial;
};

extern struct zcoll_fabric zcoll_fabric;

static inline bool zcoll_conn_is_open(const struct zcoll_conn *conn)
{
	return conn->greeted && conn->heard;
}

/* The connection, if the route can use it now. */
static inline struct zcoll_conn *
zcoll_route_conn(const struct zcoll_route *route)
{
	struct zcoll_conn *conn = route->pair->conn;

	if (route->severed || route->fell_back || !conn || conn->cause)
		return NULL;
	return zcoll_conn_is_open(conn) ? conn : NULL;
}

static inline void zcoll_fabric_posted(void)
{
	store_relaxed(&zcoll_fabric.unsubmitted, true);
}

/* fabric.c */

/* Makes completions wake the watcher, for a while at least. */
void zcoll_fabric_alert(void);

/* Settles, submits, and releases the lock. */
void zcoll_fabric_unlock(void);

/* conn.c */

/* NULL if there is no memory. */
struct zcoll_conn *zcoll_conn_create(uint64_t caller);

/* Only the first @cause counts, unless a later one says more. */
void zcoll_conn_fail(struct zcoll_conn *conn, int cause);

/* Stops the device, takes what had arrived, and frees it. */
void zcoll_conn_destroy(struct zcoll_conn *conn);

/* When there is no connection, or in a forked child. */
void zcoll_conns_reset(void);

/* message.c */

/* Sends what is due, but for packets. */
void zcoll_conn_serve(struct zcoll_conn *conn);

/* Posts the receive for slot @index. */
void zcoll_conn_listen(struct zcoll_conn *conn, unsigned int index);

/* Takes the messages that have @arrived, in order. */
void zcoll_conn_receive(struct zcoll_conn *conn);

/* Sends a RECALL or a RELEASE. False if there is no room now. */
bool zcoll_conn_tell(struct zcoll_conn *conn, enum zcoll_message_kind kind,
		     unsigned int loan);

/* pair.c */

/* Finds a caller's connection its pair. Returns 0 or an errno. */
int zcoll_pair_adopt(struct zcoll_conn *conn,
		     const struct zcoll_rdma_greeting *greeting);
void zcoll_pair_hear(struct zcoll_remote *control,
		     const struct zcoll_frame *frame);

/* Ends the failed connections. Returns whether there were any. */
bool zcoll_pairs_settle(void);

/* lien.c */

/* Pins the first @len bytes. False if it cannot, or they are in too many pieces. */
bool zcoll_grip_take(struct zcoll_grip *grip, struct zcoll_conn *conn,
		     const struct zcoll_buf *buf, size_t len, bool writable);
void zcoll_grip_drop(struct zcoll_grip *grip);

/* As many of @len bytes at @offset as are in one piece. */
struct zcoll_local zcoll_grip_at(const struct zcoll_grip *grip, size_t offset,
				 size_t len);

/* Writes the loan's spans to @spans, and notes in @message that it is sent. */
void zcoll_lien_offer(struct zcoll_conn *conn, const struct zcoll_claim *claim,
		      struct zcoll_rdma_message *message, void *spans);

/* Returns 0 or an errno. */
int zcoll_lien_released(struct zcoll_conn *conn, unsigned int loan);

/* False if a RECALL is still due. */
bool zcoll_liens_recall(struct zcoll_conn *conn);
void zcoll_liens_end(struct zcoll_conn *conn);

/* fetch.c */

/* Returns 0 or an errno. */
int zcoll_debt_incur(struct zcoll_conn *conn,
		     const struct zcoll_rdma_message *message,
		     const void *spans);

/* False if a RELEASE is still due. */
bool zcoll_debts_release(struct zcoll_conn *conn);
void zcoll_batch_landed(struct zcoll_conn *conn, unsigned int index);

/* Also loses the fetches of the connection's routes. */
void zcoll_debts_end(struct zcoll_conn *conn);

/* Frees the spare scratch; a forked child only forgets it. */
void zcoll_scratch_forget(bool in_child);

#endif /* ZCOLL_TRANSPORT_RDMA_INTERNAL_H */
