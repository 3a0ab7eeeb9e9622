// SPDX-License-Identifier: MIT
/*
 * Agreement on the survivors of a communicator that spans nodes.
 *
 * Each rank tells all others how to reach its next communicator. Once it has
 * heard from all that have not gone, or its time is up, it proposes a list: the
 * ranks that it has heard from. It proposes again whenever that list changes.
 * It decides when everyone on its list has proposed the same, or when one of
 * them has decided, and announces that. Each message holds all of a rank's
 * state, so it can be repeated after a connection has been lost.
 *
 * Deaths only shorten lists, and a rank that has decided proposes nothing more.
 * So ranks that live cannot decide differently, whenever another dies. The list
 * may hold a rank that has died or stopped since. The new communicator then
 * fails, and is shrunk in turn.
 *
 * Time is counted in epochs. A rank whose timeout passes starts the next epoch,
 * and all that hear of it follow at once. A rank that is two epochs behind is
 * left off the list until it is heard again. So silence alone expels nobody
 * before the rest have agreed, and a network outage that ends in time costs no
 * rank. Only epochs can make decisions differ, and the new communicator's first
 * round compares them.
 */
#include <stdlib.h>

#include "comm/multinode.h"
#include "core/waiter.h"

/*
 * Lists that still differ by this epoch come from ranks that reach some others but
 * not all. From then on a rank drops for good whomever a proposal lacks.
 */
#define STRICT_EPOCH 3

enum stage {
	ABSENT,
	PRESENT,
	PROPOSED,
	DECIDED
};

/**
 * struct msg - a rank's state
 * @too_late: others have gone on, so the ranks on the list will all fail
 * @net_context: the net context id of the sender's next communicator
 * @shm_addr: the shm address of that communicator
 *
 * The rank's list follows: a byte for each rank, 1 if that rank is on the list.
 */
struct msg {
	uint16_t stage;
	uint16_t too_late;
	uint32_t epoch;
	uint64_t net_context;
	struct zcoll_shm_addr shm_addr;
};

/**
 * struct peer - what we know of a rank
 * @msg: its latest message
 * @proposal: a digest of that message's list and @too_late
 * @losses: grows when a message may have been lost; see
 *          zcoll_net_context_reconnect()
 * @gone: that function has returned false
 * @dropped: it is left off our list permanently
 * @up_to_date: it has been sent our latest message
 */
struct peer {
	struct msg msg;
	uint64_t proposal;
	unsigned int losses;
	bool gone;
	bool dropped;
	bool up_to_date;
};

/**
 * struct shrink - our state in the protocol
 * @waiter: its deadline ends the epoch
 * @timeout_ns: the length of an epoch
 * @comm: the old communicator
 * @msg: our state, which may be ahead of what we have sent
 * @peers: by rank; our own holds what we last sent
 * @list: the ranks that we propose
 * @nr_without_us: the size of the largest list that was decided without us
 */
struct shrink {
	struct zcoll_waiter waiter;
	uint64_t timeout_ns;
	struct zcoll_comm *comm;
	struct msg msg;
	struct peer *peers;
	char *list;
	int nr_without_us;
};

static uint64_t digest(const struct shrink *shrink, const struct msg *msg,
		       const char *list)
{
	return hash_mix(hash_text(list, shrink->comm->size), msg->too_late);
}

static void enter_epoch(struct shrink *shrink, uint32_t epoch)
{
	shrink->msg.epoch = epoch;
	shrink->waiter.deadline =
		time_add(shrink->waiter.now, shrink->timeout_ns);
}

/*
 * We can adopt a decided list only if we have the addresses of all its ranks.
 * That always holds for a list that we have proposed.
 */
static bool can_adopt(const struct shrink *shrink, int rank, const char *list)
{
	if (!shrink->list[rank] || !list[shrink->comm->rank])
		return false;
	for (int i = 0; i < shrink->comm->size; i++)
		if (list[i] && i != shrink->comm->rank &&
		    shrink->peers[i].msg.stage == ABSENT)
			return false;
	return true;
}

static void take_decision(struct shrink *shrink, int rank,
			  const struct msg *msg, const char *list)
{
	int size = 0;

	if (can_adopt(shrink, rank, list)) {
		memcpy(shrink->list, list, shrink->comm->size);
		shrink->msg.too_late = msg->too_late;
		shrink->msg.stage = DECIDED;
		return;
	}
	shrink->peers[rank].dropped = true;
	if (list[shrink->comm->rank])
		return;
	for (int i = 0; i < shrink->comm->size; i++) {
		shrink->peers[i].dropped |= list[i];
		size += !!list[i];
	}
	if (size > shrink->nr_without_us)
		shrink->nr_without_us = size;
}

static void drop_missing(struct shrink *shrink, int rank, const char *list)
{
	if (!list[shrink->comm->rank]) {
		shrink->peers[rank].dropped = true;
		return;
	}
	for (int i = 0; i < shrink->comm->size; i++)
		shrink->peers[i].dropped |= !list[i];
}

static void take_msg(struct shrink *shrink, int rank, const struct msg *msg)
{
	const char *list = (const char *)(msg + 1);
	struct peer *peer = &shrink->peers[rank];

	peer->msg = *msg;
	peer->proposal = digest(shrink, msg, list);
	if (msg->stage == DECIDED)
		take_decision(shrink, rank, msg, list);
	if (msg->stage == DECIDED || peer->dropped)
		return;
	shrink->msg.too_late |= msg->too_late;
	if (msg->epoch > shrink->msg.epoch)
		enter_epoch(shrink, msg->epoch);
	if (msg->epoch >= STRICT_EPOCH)
		drop_missing(shrink, rank, list);
}

static bool receive_msgs(struct shrink *shrink, int rank)
{
	struct zcoll_net_context *net_context =
		shrink->comm->multinode->net_context;
	size_t bytes = sizeof(struct msg) + shrink->comm->size;
	struct peer *peer = &shrink->peers[rank];
	const struct zcoll_rx_buffer *rx;
	unsigned int losses = peer->losses;
	bool any = false;

	/* Check this first, since a rank may leave right after its messages. */
	peer->gone =
		!zcoll_net_context_reconnect(net_context, rank, &peer->losses);
	peer->up_to_date &= peer->losses == losses;
	while (shrink->msg.stage != DECIDED &&
	       (rx = zcoll_net_context_peek(net_context, rank, 0,
					    ZCOLL_FRAME_SHRINK))) {
		if (rx->frame.bytes == bytes)
			take_msg(shrink, rank, (const void *)rx->payload);
		zcoll_net_context_pop(net_context, rank, 0, ZCOLL_FRAME_SHRINK);
		any = true;
	}
	return any;
}

static void make_list(struct shrink *shrink)
{
	const struct zcoll_comm *comm = shrink->comm;
	struct msg *ours = &shrink->msg;
	bool complete = true;
	int size = 0;

	for (int rank = 0; rank < comm->size; rank++) {
		const struct peer *peer = &shrink->peers[rank];
		bool out = peer->gone || peer->dropped;

		shrink->list[rank] =
			(char)(rank == comm->rank ||
			       (!out && peer->msg.stage != ABSENT &&
				peer->msg.epoch + 1 >= ours->epoch));
		complete &= shrink->list[rank] || out;
		size += shrink->list[rank];
	}
	/*
	 * A few ranks that were cut off while we waited must not end the job.
	 */
	if (shrink->nr_without_us >= (ours->stage == ABSENT ? 1 : size))
		ours->too_late = true;
	if (complete || ours->epoch || ours->too_late)
		ours->stage = PROPOSED;
	else if (ours->stage == ABSENT)
		ours->stage = PRESENT;
}

static bool is_agreed(const struct shrink *shrink)
{
	uint64_t ours = digest(shrink, &shrink->msg, shrink->list);

	for (int rank = 0; rank < shrink->comm->size; rank++)
		if (shrink->list[rank] && rank != shrink->comm->rank &&
		    (shrink->peers[rank].msg.stage != PROPOSED ||
		     shrink->peers[rank].proposal != ours))
			return false;
	return true;
}

/*
 * Ranks that are not on the list get the message too, as they may still come.
 */
static void send_msgs(struct shrink *shrink)
{
	const struct zcoll_comm *comm = shrink->comm;
	struct peer *self = &shrink->peers[comm->rank];
	uint64_t proposal = 0;
	struct zcoll_iov iovs[2];
	struct zcoll_buf buf = { 0 };
	bool changed;

	if (shrink->msg.stage != PRESENT)
		proposal = digest(shrink, &shrink->msg, shrink->list);
	changed = proposal != self->proposal ||
		  memcmp(&self->msg, &shrink->msg, sizeof(self->msg)) != 0;
	self->msg = shrink->msg;
	self->proposal = proposal;
	zcoll_buf_append(&buf, iovs, &shrink->msg, sizeof(shrink->msg));
	zcoll_buf_append(&buf, iovs, shrink->list, comm->size);
	for (int rank = 0; rank < comm->size; rank++) {
		if (rank != comm->rank &&
		    (changed || !shrink->peers[rank].up_to_date))
			zcoll_net_context_send_shrink(
				comm->multinode->net_context, rank, &buf);
		shrink->peers[rank].up_to_date = true;
	}
}

static int look(struct zcoll_waiter *waiter)
{
	struct shrink *shrink = container_of(waiter, struct shrink, waiter);
	struct msg *ours = &shrink->msg;
	bool moved = zcoll_net_poll();

	zcoll_waiter_probes(waiter);
	for (int rank = 0; rank < shrink->comm->size; rank++)
		if (rank != shrink->comm->rank)
			moved |= receive_msgs(shrink, rank);
	if (ours->stage != DECIDED) {
		if (waiter->now >= waiter->deadline)
			enter_epoch(shrink, ours->epoch + 1);
		make_list(shrink);
	}
	/* Send our proposal even if we can decide: others need it to decide. */
	send_msgs(shrink);
	if (ours->stage == PROPOSED && is_agreed(shrink)) {
		ours->stage = DECIDED;
		send_msgs(shrink);
	}
	if (ours->stage == DECIDED)
		return 0;
	return moved ? ZCOLL_MOVING : ZCOLL_WAITING;
}

static int agree(struct shrink *shrink, struct zcoll_rank_addr *survivors)
{
	struct zcoll_comm *old = shrink->comm;
	int size = 0;

	old->multinode->shrunk = true;
	zcoll_waiter_init(&shrink->waiter, old->node, look, shrink->timeout_ns);
	zcoll_waiter_run(&shrink->waiter);
	if (shrink->msg.too_late)
		return 0;
	for (int rank = 0; rank < old->size; rank++) {
		const struct msg *msg = &shrink->peers[rank].msg;

		if (shrink->list[rank])
			survivors[size++] =
				(struct zcoll_rank_addr){ rank, msg->shm_addr,
							  msg->net_context };
	}
	return size;
}

int zcoll_multinode_survivors(struct zcoll_comm *old,
			      const struct zcoll_parts *parts,
			      struct zcoll_rank_addr *survivors)
{
	struct shrink shrink = {
		.timeout_ns = parts->node->settings.timeout_ns,
		.comm = old,
		.msg.net_context = zcoll_net_context_id(parts->net_context),
		.msg.shm_addr = parts->node->shm_addr,
	};
	int size;

	if (old->multinode->shrunk)
		return 0;
	shrink.peers = calloc(old->size, sizeof(*shrink.peers));
	shrink.list = calloc(old->size, 1);
	size = shrink.peers && shrink.list ? agree(&shrink, survivors) :
					     zcoll_no_memory();
	free(shrink.list);
	free(shrink.peers);
	return size;
}
