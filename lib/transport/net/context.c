// SPDX-License-Identifier: MIT
/*
 * Net contexts: their life cycle, the frames that they exchange, and peer
 * status.
 */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/lock.h"
#include "transport/net/context_internal.h"

/* Takes the lock that guards a queue of receive buffers, and returns the queue. */
static struct list *lock_queue(struct net_peer *peer, int rail,
			       enum zcoll_frame_kind kind,
			       pthread_mutex_t **lock)
{
	bool packets = kind == ZCOLL_FRAME_PACKET;

	*lock = packets ? &peer->rails[rail].conn->lock : &zcoll_net.lock;
	zcoll_lock(*lock);
	return packets ? &peer->rails[rail].packets : &peer->shrink_msgs;
}

struct zcoll_net_conn *
zcoll_net_context_conn(const struct zcoll_net_context *net_context, int rank,
		       int rail)
{
	return net_context->peers[rank].rails[rail].conn;
}

void zcoll_net_context_address(struct zcoll_net_context *net_context, int rank,
			       struct zcoll_frame *frame)
{
	struct net_peer *peer = &net_context->peers[rank];

	frame->net_context = peer->net_context;
	frame->from = net_context->rank;
	frame->to = rank;
	if (frame->kind == ZCOLL_FRAME_PACKET)
		__atomic_fetch_add(&peer->sent, 1, __ATOMIC_RELAXED);
}

struct zcoll_net_conn *
zcoll_net_context_control(const struct zcoll_net_context *net_context, int rank)
{
	return zcoll_net_context_conn(net_context, rank, net_context->control);
}

void zcoll_net_peer_send(struct zcoll_net_context *net_context, int rank,
			 unsigned int rails, struct zcoll_frame *frame,
			 const struct zcoll_buf *buf, size_t offset)
{
	zcoll_net_context_address(net_context, rank, frame);
	for (int rail = -1; next_rail(rails, &rail);)
		zcoll_net_conn_send(zcoll_net_context_conn(net_context, rank,
							   rail),
				    frame, buf, offset);
}

/*
 * Returns the rails on which to tell @rank that we fail or leave. A subscriber
 * has an open connection. Using every open one costs little, and gets round a
 * lost rail.
 */
static unsigned int
subscriber_rails(const struct zcoll_net_context *net_context, int rank)
{
	const struct net_peer *peer = &net_context->peers[rank];
	unsigned int rails =
		peer->subscribed ? control_rails(net_context, rank) : 0;

	if (rank == net_context->rank || peer->left)
		return 0;
	for (int rail = -1; next_rail(net_context->rails, &rail);)
		if (peer->rails[rail].conn->state == ZCOLL_NET_CONN_OPEN)
			rails |= BIT(rail);
	return rails;
}

void zcoll_net_peer_send_failure(struct zcoll_net_context *net_context,
				 int rank, unsigned int rails)
{
	const struct zcoll_buf text = zcoll_flat(
		net_context->ours.message, strlen(net_context->ours.message));
	struct zcoll_frame frame = {
		.kind = ZCOLL_FRAME_FAILED,
		.word = -net_context->ours.error,
		.bytes = text.len,
	};

	if (net_context->ours.error)
		zcoll_net_peer_send(net_context, rank, rails, &frame, &text, 0);
}

static void record(struct failure *failure, int err, const char *text,
		   size_t len)
{
	if (failure->error)
		return;
	memcpy(failure->message, text,
	       min_size(len, sizeof(failure->message) - 1));
	store_release(&failure->error, err);
}

static struct zcoll_net_context *find_context(uint64_t id)
{
	struct zcoll_net_context *net_context;

	list_for_each(net_context, &zcoll_net.contexts, link) {
		if (net_context->id == id) {
			list_del(&net_context->link);
			list_add(&zcoll_net.contexts, &net_context->link);
			break;
		}
	}
	return net_context;
}

static void answer_for_closed_context(const struct zcoll_rx_buffer *rx)
{
	const struct zcoll_frame left = {
		.net_context = rx->frame.word,
		.kind = ZCOLL_FRAME_LEFT,
		.from = rx->frame.to,
		.to = rx->frame.from,
	};

	if (rx->frame.kind == ZCOLL_FRAME_SUBSCRIBE)
		zcoll_net_conn_send(rx->conn, &left, NULL, 0);
}

/* Takes ownership of a packet or a credit. Needs the connection's lock. */
static void take_data(struct peer_rail *peer_rail, struct zcoll_rx_buffer *rx)
{
	struct net_peer *peer = &peer_rail->net_context->peers[peer_rail->rank];

	/* A credit that comes by TCP may overtake a packet that comes by RDMA. */
	if (rx->frame.word > peer_rail->credit)
		peer_rail->credit = rx->frame.word;
	if (rx->frame.kind == ZCOLL_FRAME_CREDIT) {
		zcoll_rx_buffer_free(rx);
		return;
	}
	list_add_tail(&peer_rail->packets, &rx->link);
	__atomic_fetch_add(&peer->received, 1, __ATOMIC_RELAXED);
}

bool zcoll_net_context_take_data(struct zcoll_rx_buffer *rx)
{
	struct list *peer_rails = &rx->conn->peer_rails;
	struct peer_rail *peer_rail;

	if (rx->frame.kind != ZCOLL_FRAME_PACKET &&
	    rx->frame.kind != ZCOLL_FRAME_CREDIT)
		return false;
	list_for_each(peer_rail, peer_rails, link) {
		if (peer_rail->net_context->id == rx->frame.net_context &&
		    peer_rail->rank == rx->frame.from) {
			list_del(&peer_rail->link);
			list_add(peer_rails, &peer_rail->link);
			take_data(peer_rail, rx);
			return true;
		}
	}
	return false;
}

/* Sets whether the readers of its connections can find the context. */
static void set_visible(struct zcoll_net_context *net_context, bool visible)
{
	for (int rank = 0; rank < net_context->size; rank++) {
		for (int rail = 0; rail < net_context->nr_rails; rail++) {
			struct peer_rail *peer_rail =
				&net_context->peers[rank].rails[rail];
			struct zcoll_net_conn *conn = peer_rail->conn;

			if (!conn)
				continue;
			zcoll_lock(&conn->lock);
			if (visible)
				list_add(&conn->peer_rails, &peer_rail->link);
			else
				list_del(&peer_rail->link);
			zcoll_unlock(&conn->lock);
		}
	}
}

/* Returns the rail on which @peer uses @conn, or -1. */
static int rail_of(const struct net_peer *peer,
		   const struct zcoll_net_conn *conn)
{
	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++)
		if (peer->rails[rail].conn == conn)
			return rail;
	return -1;
}

/* Returns whether it has taken ownership of the buffer. */
static bool deliver(struct zcoll_net_context *net_context,
		    struct zcoll_rx_buffer *rx)
{
	const struct zcoll_frame *frame = &rx->frame;
	struct zcoll_net_conn *conn = rx->conn;
	struct net_peer *peer = NULL;
	int rail = -1;

	if (frame->from < (uint32_t)net_context->size) {
		peer = &net_context->peers[frame->from];
		rail = rail_of(peer, conn);
	}
	if (rail < 0 || (frame->kind == ZCOLL_FRAME_FAILED &&
			 frame->word - 1 >= ZCOLL_MAX_ERRNO)) {
		zcoll_net_conn_abort(conn, EPROTO);
		return false;
	}
	switch (frame->kind) {
	case ZCOLL_FRAME_SUBSCRIBE:
		zcoll_net_peer_send_failure(net_context, (int)frame->from,
					    BIT(rail));
		return false;
	case ZCOLL_FRAME_PROBE:
		peer->status.probed |= BIT(rail);
		zcoll_net_peer_send_failure(net_context, (int)frame->from,
					    BIT(rail));
		return false;
	case ZCOLL_FRAME_REPORT:
		peer->status.reported = true;
		peer->status.report = (uint32_t)frame->word;
		return false;
	case ZCOLL_FRAME_SHRINK:
		if (frame->word <= peer->shrink_received)
			return false;
		peer->shrink_received = frame->word;
		list_add_tail(&peer->shrink_msgs, &rx->link);
		return true;
	case ZCOLL_FRAME_FAILED:
		record(&net_context->theirs, -(int)frame->word, rx->payload,
		       frame->bytes);
		return false;
	case ZCOLL_FRAME_LEFT:
		/* A closed context answers too, and no longer knows the count. */
		if (!peer->left)
			peer->due = frame->word;
		store_relaxed(&peer->left, true);
		return false;
	default:
		zcoll_lock(&conn->lock);
		take_data(&peer->rails[rail], rx);
		zcoll_unlock(&conn->lock);
		return true;
	}
}

void zcoll_net_context_dispatch(struct zcoll_rx_buffer *rx)
{
	struct zcoll_net_context *net_context =
		find_context(rx->frame.net_context);

	if (rx->frame.kind == ZCOLL_FRAME_RDMA_CONTROL) {
		if (zcoll_net.hooks)
			zcoll_net.hooks->on_control(rx->conn, &rx->frame);
		zcoll_rx_buffer_free(rx);
	} else if (net_context && !net_context->peers) {
		list_add_tail(&net_context->early, &rx->link);
	} else if (!net_context || !deliver(net_context, rx)) {
		if (!net_context)
			answer_for_closed_context(rx);
		zcoll_rx_buffer_free(rx);
	}
}

static void dispatch_early(struct zcoll_net_context *net_context)
{
	struct zcoll_rx_buffer *rx, *next;

	list_for_each_safe(rx, next, &net_context->early, link)
		zcoll_net_context_dispatch(rx);
	list_init(&net_context->early);
}

int zcoll_net_context_open(struct zcoll_net_context **result)
{
	struct zcoll_net_context *net_context = calloc(1, sizeof(*net_context));
	int err = net_context ? zcoll_net_get() : zcoll_no_memory();

	if (err) {
		free(net_context);
		return err;
	}
	net_context->id = zcoll_random();
	list_init(&net_context->early);
	zcoll_lock(&zcoll_net.lock);
	list_add(&zcoll_net.contexts, &net_context->link);
	zcoll_unlock(&zcoll_net.lock);
	*result = net_context;
	return 0;
}

static void empty(struct list *buffers)
{
	struct zcoll_rx_buffer *rx, *next;

	list_for_each_safe(rx, next, buffers, link)
		zcoll_rx_buffer_free(rx);
}

void zcoll_net_peer_ref_rails(struct net_peer *peer, unsigned int rails)
{
	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++) {
		struct zcoll_net_conn *conn = peer->rails[rail].conn;

		if (!conn)
			continue;
		conn->nr_peers += rails >> rail & 1;
		conn->nr_peers -= peer->ref_rails >> rail & 1;
	}
	peer->ref_rails = rails;
}

void zcoll_net_context_close(struct zcoll_net_context *net_context)
{
	zcoll_lock(&zcoll_net.lock);
	list_del(&net_context->link);
	set_visible(net_context, false);
	store_relaxed(&zcoll_net.nr_tcp_contexts,
		      zcoll_net.nr_tcp_contexts - net_context->by_tcp);
	dispatch_early(net_context);
	for (int rank = 0; rank < net_context->size; rank++) {
		struct net_peer *peer = &net_context->peers[rank];
		struct zcoll_frame left = { .kind = ZCOLL_FRAME_LEFT,
					    .word = load_relaxed(&peer->sent) };

		zcoll_net_peer_send(net_context, rank,
				    subscriber_rails(net_context, rank), &left,
				    NULL, 0);
		for (int rail = 0; rail < net_context->nr_rails; rail++)
			empty(&peer->rails[rail].packets);
		empty(&peer->shrink_msgs);
		zcoll_net_peer_ref_rails(peer, 0);
	}
	zcoll_unlock(&zcoll_net.lock);
	free(net_context->peers);
	free(net_context);
	zcoll_net_put();
}

uint64_t zcoll_net_context_id(const struct zcoll_net_context *net_context)
{
	return net_context->id;
}

void zcoll_net_context_describe(const struct zcoll_net_context *net_context,
				struct zcoll_record *record)
{
	record->net_addr = zcoll_net.self;
	record->net_context = net_context->id;
}

static bool has_addresses(const struct zcoll_net_conn *conn,
			  const struct zcoll_address *ours,
			  const struct zcoll_address *theirs)
{
	return conn->net_addr.nr_rails &&
	       IN6_ARE_ADDR_EQUAL(&conn->source.ip, &ours->ip) &&
	       IN6_ARE_ADDR_EQUAL(&conn->net_addr.addresses[conn->rail].ip,
				  &theirs->ip);
}

/*
 * Another zcoll_init() may number the rails differently, as after one has been
 * lost. So a connection is known by its addresses, and a new one takes the first
 * number that is free. Both processes have seen the same ones, and choose alike.
 */
static struct zcoll_net_conn *find_conn(const struct net_peer *peer,
					const struct zcoll_record *ours,
					const struct zcoll_record *theirs,
					int rail)
{
	const struct zcoll_address *source = &ours->net_addr.addresses[rail];
	const struct zcoll_address *address = &theirs->net_addr.addresses[rail];
	bool same_node = ours->node == theirs->node;
	struct zcoll_net_conn *unused = NULL;

	for (int number = 0; number < ZCOLL_MAX_RAILS; number++) {
		struct zcoll_net_conn *conn =
			zcoll_net_conn_get(theirs->net_addr.id, number);

		if (!conn)
			return NULL;
		if (rail_of(peer, conn) >= 0)
			continue;
		if (!conn->net_addr.nr_rails) {
			conn->net_addr = theirs->net_addr;
			conn->net_addr.addresses[number] = *address;
			conn->source = *source;
			conn->same_node = same_node;
		}
		if (same_node || has_addresses(conn, source, address))
			return conn;
		unused = unused ?: conn;
	}
	/* With no number free, the rail shares another network's connection. */
	return unused;
}

static int bind_peer(struct net_peer *peer, const struct zcoll_record *ours,
		     const struct zcoll_record *theirs)
{
	for (int rail = 0; rail < ours->net_addr.nr_rails; rail++) {
		struct zcoll_net_conn *conn =
			find_conn(peer, ours, theirs, rail);

		if (!conn)
			return zcoll_no_memory();
		zcoll_net_conn_reset(conn);
		peer->rails[rail].conn = conn;
		peer->rails[rail].losses = conn->losses;
	}
	zcoll_net_peer_ref_rails(peer, BIT(ours->net_addr.nr_rails) - 1);
	return 0;
}

int zcoll_net_context_bind(struct zcoll_net_context *net_context, int rank,
			   int size, const struct zcoll_record *records)
{
	struct net_peer *peers = calloc(size, sizeof(*peers));
	int err = peers ? 0 : zcoll_no_memory();

	zcoll_lock(&zcoll_net.lock);
	for (int i = 0; !err && i < size; i++) {
		const struct zcoll_net_addr *net_addr = &records[i].net_addr;

		peers[i].net_context = records[i].net_context;
		for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++) {
			peers[i].rails[rail].net_context = net_context;
			peers[i].rails[rail].rank = i;
			list_init(&peers[i].rails[rail].packets);
		}
		list_init(&peers[i].shrink_msgs);
		if (i == rank)
			continue;
		if (net_addr->id == zcoll_net.self.id)
			err = zcoll_error(
				-EOPNOTSUPP,
				"rank %d and rank %d are one process, which a job across nodes cannot have",
				rank, i);
		else
			err = bind_peer(&peers[i], &records[rank], &records[i]);
	}
	if (err) {
		for (int i = 0; peers && i < size; i++)
			zcoll_net_peer_ref_rails(&peers[i], 0);
		free(peers);
	} else {
		net_context->rank = rank;
		net_context->size = size;
		net_context->nr_rails = records[rank].net_addr.nr_rails;
		net_context->rails = BIT(net_context->nr_rails) - 1;
		net_context->peers = peers;
		/* In this order, or a new packet could overtake an early one. */
		dispatch_early(net_context);
		set_visible(net_context, true);
	}
	zcoll_unlock(&zcoll_net.lock);
	return err;
}

void zcoll_net_context_fail(struct zcoll_net_context *net_context, int err,
			    const char *message)
{
	zcoll_lock(&zcoll_net.lock);
	if (!net_context->ours.error) {
		record(&net_context->ours, err, message, strlen(message));
		for (int rank = 0; rank < net_context->size; rank++)
			zcoll_net_peer_send_failure(
				net_context, rank,
				subscriber_rails(net_context, rank));
	}
	zcoll_unlock(&zcoll_net.lock);
}

int zcoll_net_context_peer_failure(struct zcoll_net_context *net_context,
				   const char **message)
{
	*message = net_context->theirs.message;
	return load_acquire(&net_context->theirs.error);
}

/* Returns the lowest rail in use whose connection has been lost, or -1. */
static int find_lost_rail(const struct zcoll_net_context *net_context,
			  const struct net_peer *peer)
{
	for (int rail = -1; next_rail(net_context->rails, &rail);)
		if (peer->rails[rail].conn && is_lost(&peer->rails[rail]))
			return rail;
	return -1;
}

static bool has_open_rail(const struct zcoll_net_context *net_context,
			  const struct net_peer *peer)
{
	for (int rail = -1; next_rail(net_context->rails, &rail);) {
		const struct peer_rail *peer_rail = &peer->rails[rail];

		if (!is_lost(peer_rail) &&
		    peer_rail->conn->state == ZCOLL_NET_CONN_OPEN)
			return true;
	}
	return false;
}

/* Returns whether other rails may still bring what was sent before @lost closed. */
static bool is_draining(const struct zcoll_net_context *net_context,
			const struct net_peer *peer,
			const struct zcoll_net_conn *lost)
{
	bool open = false;

	for (int rail = -1; next_rail(net_context->rails, &rail);) {
		struct zcoll_net_conn *conn = peer->rails[rail].conn;

		open |= conn->rdma_open;
		if (is_lost(&peer->rails[rail]))
			continue;
		if (zcoll_net_conn_has_input(conn))
			return true;
		open |= conn->state == ZCOLL_NET_CONN_OPEN;
	}
	return open && awake_ns() - lost->closed_at < ZCOLL_SKEW_NS;
}

/* Finds the usual answer without zcoll_net.lock. */
static bool is_healthy(const struct zcoll_net_context *net_context,
		       const struct net_peer *peer)
{
	unsigned int rails = load_relaxed(&net_context->rails);
	bool healthy = !load_relaxed(&peer->left);

	for (int rail = -1; healthy && next_rail(rails, &rail);) {
		struct zcoll_net_conn *conn = peer->rails[rail].conn;

		if (!conn)
			continue;
		zcoll_lock(&conn->lock);
		healthy = !is_lost(&peer->rails[rail]);
		zcoll_unlock(&conn->lock);
	}
	return healthy;
}

int zcoll_net_context_peer_status(struct zcoll_net_context *net_context,
				  int rank)
{
	const struct net_peer *peer = &net_context->peers[rank];
	int status = 0, rail;

	if (is_healthy(net_context, peer))
		return 0;
	zcoll_lock(&zcoll_net.lock);
	rail = find_lost_rail(net_context, peer);
	if (rail >= 0 &&
	    !is_draining(net_context, peer, peer->rails[rail].conn))
		status = -peer->rails[rail].conn->cause;
	/* Last, since another thread may have been taking the final packet. */
	if (peer->left && load_relaxed(&peer->received) >= peer->due)
		status = -ESHUTDOWN;
	zcoll_unlock(&zcoll_net.lock);
	return status;
}

int zcoll_net_context_lost_rail(struct zcoll_net_context *net_context, int rank)
{
	const struct net_peer *peer = &net_context->peers[rank];
	int rail;

	zcoll_lock(&zcoll_net.lock);
	rail = find_lost_rail(net_context, peer);
	if (rail >= 0 && !has_open_rail(net_context, peer))
		rail = -1;
	zcoll_unlock(&zcoll_net.lock);
	return rail;
}

int zcoll_net_context_connect_error(struct zcoll_net_context *net_context,
				    int rank)
{
	const struct peer_rail *rails = net_context->peers[rank].rails;
	int cause = 0;

	zcoll_lock(&zcoll_net.lock);
	for (int rail = -1; next_rail(net_context->rails, &rail);)
		if (!cause && rails[rail].conn && rails[rail].conn->wanted)
			cause = rails[rail].conn->connect_error;
	zcoll_unlock(&zcoll_net.lock);
	return cause;
}

void zcoll_net_context_set_rdma_error(struct zcoll_net_context *net_context,
				      int rank,
				      const struct zcoll_net_conn *conn,
				      int cause)
{
	struct net_peer *peer = &net_context->peers[rank];
	int rail = rail_of(peer, conn);

	if (peer->rdma_error &&
	    (!peer->rdma_error_at || rail != peer->rdma_error_rail))
		return;
	peer->rdma_error_at = !peer->rdma_error && cause == ECONNRESET ?
				      awake_ns() + GRACE_NS :
				      0;
	peer->rdma_error_rail = rail;
	store_relaxed(&peer->rdma_error, cause);
}

int zcoll_net_context_rdma_error(const struct zcoll_net_context *net_context,
				 int rank, int *rail)
{
	const struct net_peer *peer = &net_context->peers[rank];
	int cause;

	if (!load_relaxed(&peer->rdma_error))
		return 0;
	zcoll_lock(&zcoll_net.lock);
	cause = peer->rdma_error && awake_ns() >= peer->rdma_error_at ?
			peer->rdma_error :
			0;
	if (cause && rail)
		*rail = peer->rdma_error_rail;
	zcoll_unlock(&zcoll_net.lock);
	return cause;
}

void zcoll_net_peer_subscribe(struct zcoll_net_context *net_context, int rank)
{
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_SUBSCRIBE,
				     .word = net_context->id };

	if (net_context->peers[rank].subscribed)
		return;
	store_relaxed(&net_context->peers[rank].subscribed, true);
	zcoll_net_peer_send(net_context, rank, control_rails(net_context, rank),
			    &frame, NULL, 0);
}

void zcoll_net_context_subscribe(struct zcoll_net_context *net_context,
				 int rank)
{
	if (load_relaxed(&net_context->peers[rank].subscribed))
		return;
	zcoll_lock(&zcoll_net.lock);
	zcoll_net_peer_subscribe(net_context, rank);
	zcoll_unlock(&zcoll_net.lock);
}

void zcoll_net_context_connect(struct zcoll_net_context *net_context, int rank,
			       int rail)
{
	zcoll_lock(&zcoll_net.lock);
	store_relaxed(&zcoll_net.nr_tcp_contexts,
		      zcoll_net.nr_tcp_contexts + !net_context->by_tcp);
	net_context->by_tcp = true;
	zcoll_net_peer_subscribe(net_context, rank);
	zcoll_net_conn_start(net_context->peers[rank].rails[rail].conn);
	zcoll_unlock(&zcoll_net.lock);
}

int zcoll_net_context_send(struct zcoll_net_context *net_context, int rank,
			   int rail, struct zcoll_frame *frame,
			   const struct zcoll_buf *buf, size_t offset)
{
	struct peer_rail *peer_rail = &net_context->peers[rank].rails[rail];
	struct zcoll_net_conn *conn = peer_rail->conn;
	bool open, written = true;
	int err = 0;

	zcoll_net_context_subscribe(net_context, rank);
	zcoll_lock(&conn->lock);
	open = conn->state == ZCOLL_NET_CONN_OPEN;
	if (frame->kind == ZCOLL_FRAME_PACKET &&
	    (!open || conn->error || conn->queued || is_lost(peer_rail))) {
		err = -EAGAIN;
	} else {
		zcoll_net_context_address(net_context, rank, frame);
		written = zcoll_net_conn_write(conn, frame, buf, offset);
	}
	zcoll_unlock(&conn->lock);
	if (!written)
		zcoll_net_conn_run_deferred(conn);
	if (!open) {
		zcoll_lock(&zcoll_net.lock);
		zcoll_net_conn_start(conn);
		zcoll_unlock(&zcoll_net.lock);
	}
	return err;
}

const struct zcoll_rx_buffer *
zcoll_net_context_peek(struct zcoll_net_context *net_context, int rank,
		       int rail, enum zcoll_frame_kind kind)
{
	pthread_mutex_t *lock;
	struct list *queue =
		lock_queue(&net_context->peers[rank], rail, kind, &lock);
	const struct zcoll_rx_buffer *rx =
		list_first(queue, struct zcoll_rx_buffer, link);

	zcoll_unlock(lock);
	return rx;
}

void zcoll_net_context_pop(struct zcoll_net_context *net_context, int rank,
			   int rail, enum zcoll_frame_kind kind)
{
	pthread_mutex_t *lock;
	struct list *oldest =
		lock_queue(&net_context->peers[rank], rail, kind, &lock)->next;

	list_del(oldest);
	zcoll_unlock(lock);
	zcoll_rx_buffer_free(
		container_of(oldest, struct zcoll_rx_buffer, link));
}

uint64_t zcoll_net_context_credit(struct zcoll_net_context *net_context,
				  int rank, int rail)
{
	const struct peer_rail *peer_rail =
		&net_context->peers[rank].rails[rail];
	uint64_t credit;

	zcoll_lock(&peer_rail->conn->lock);
	credit = peer_rail->credit;
	zcoll_unlock(&peer_rail->conn->lock);
	return credit;
}
