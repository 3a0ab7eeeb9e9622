// SPDX-License-Identifier: MIT
/* Static functions here expect the communicator's lock, but for a waiter's. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/lock.h"
#include "comm/progress.h"
#include "comm/spread.h"
#include "comm/traffic.h"
#include "comm/trouble.h"
#include "link/flow.h"
#include "node/round.h"

/* With more parcels than this, a probe does not visit each. */
#define FEW_PARCELS 64

/* What is seldom checked is checked this many times within its timeout. */
#define CHECKS_PER_TIMEOUT 8

static void release_mailbox(void *mailbox, bool with_arena)
{
	zcoll_mailbox_release(mailbox, with_arena);
}

static int open_mailbox(struct zcoll_comm *comm)
{
	struct zcoll_node *node = comm->node;
	struct zcoll_mailbox_setup setup = {
		.rank = comm->rank,
		.size = comm->size,
		.dock = node->dock,
		.records = comm->spread ? comm->spread->records : NULL,
		.nr_rails = zcoll_nr_rails(comm),
		.rails = comm->spread ? comm->spread->rails : NULL,
		.bytes = node->mine->sheet.link_bytes,
		.paths = node->paths,
		.listed = node->settings.paths,
		.domain = node->domain,
		.stream = node->kernels->stream,
		.tuning = node->tuning,
	};
	struct zcoll_neighbour *neighbours;
	int *local, err;

	if (comm->mailbox)
		return 0;
	neighbours = calloc(node->size, sizeof(*neighbours));
	local = calloc(comm->size, sizeof(*local));
	if (!neighbours || !local) {
		free(neighbours);
		free(local);
		return zcoll_no_memory();
	}
	for (int rank = 0; rank < comm->size; rank++)
		local[rank] = zcoll_local_rank(comm, rank);
	for (int rank = 0; rank < node->size; rank++) {
		const struct zcoll_block *block = node->blocks[rank];

		neighbours[rank] = (struct zcoll_neighbour){
			.peer = node->members[rank].peer,
			.view = node->members[rank].view,
			.door = (uint64_t *)&block->door,
			.sleepers = &block->state.sleepers,
		};
		setup.paths &= ~load_relaxed(&block->state.refused);
	}
	setup.neighbours = neighbours;
	setup.local = local;
	err = zcoll_mailbox_create(&setup, &comm->mailbox);
	free(neighbours);
	free(local);
	node->annex = comm->mailbox;
	node->release = release_mailbox;
	return err;
}

/* The waiter may return as soon as @pending drops: that comes last. */
static void parcel_done(struct zcoll_transfer *transfer, int err)
{
	struct zcoll_parcel *parcel =
		container_of(transfer, struct zcoll_parcel, transfer);
	struct zcoll_traffic *traffic = parcel->traffic;

	zcoll_flow(end, transfer);
	if (err)
		store_relaxed(&traffic->cancelled, true);
	if (unlikely(traffic->run) && traffic->pending == 1)
		zcoll_progress_notify(traffic->run);
	list_del(&parcel->link);
	store_release(&parcel->done, true);
	store_release(&traffic->pending, traffic->pending - 1);
}

/* The rank whose going leaves a receive from any source without hope, or -1. */
static int lost_to_anyone(const struct zcoll_comm *comm)
{
	int nr_left = 0, dead = zcoll_find_dead(comm, &nr_left);

	return dead < 0 && nr_left && nr_left == comm->size - 1 ? !comm->rank :
								  dead;
}

static bool any_partner_lost(const struct zcoll_comm *comm)
{
	for (int rank = 0; rank < comm->size; rank++)
		if (zcoll_mailbox_awaits(comm->mailbox, rank) &&
		    zcoll_fate(comm, rank))
			return true;
	return zcoll_mailbox_awaits(comm->mailbox, ZCOLL_ANY_SOURCE) &&
	       lost_to_anyone(comm) >= 0;
}

/* A rank that is not a partner may come and go. */
static int find_lost_partner(const struct zcoll_traffic *traffic)
{
	uint64_t asked[ZCOLL_MAX_RANKS / 64] = { 0 };
	const struct zcoll_parcel *parcel;
	bool anyone = false;

	if (traffic->pending > FEW_PARCELS && !any_partner_lost(traffic->comm))
		return -1;
	list_for_each(parcel, &traffic->parcels, link) {
		int rank = parcel->transfer.peer;

		anyone |= rank == ZCOLL_ANY_SOURCE;
		if (rank == ZCOLL_ANY_SOURCE ||
		    (asked[rank / 64] >> rank % 64 & 1))
			continue;
		asked[rank / 64] |= UINT64_C(1) << rank % 64;
		if (zcoll_fate(traffic->comm, rank))
			return rank;
	}
	return anyone ? lost_to_anyone(traffic->comm) : -1;
}

static uint64_t patience(const struct zcoll_traffic *traffic)
{
	return time_add(traffic->timeout_ns, traffic->slack_ns);
}

static uint64_t check_interval(const struct zcoll_traffic *traffic)
{
	return traffic->timeout_ns / CHECKS_PER_TIMEOUT;
}

static void check_deadline(struct zcoll_traffic *traffic)
{
	struct zcoll_waiter *waiter = &traffic->waiter;
	const struct zcoll_parcel *parcel;
	size_t moved = traffic->pending;
	char whom[ZCOLL_RANK_TEXT] = "any rank";
	char facts[ZCOLL_MESSAGE_SIZE / 2] = "";

	if (traffic->pending > FEW_PARCELS &&
	    waiter->now < min_size(traffic->next_count, waiter->deadline))
		return;
	traffic->next_count = time_add(waiter->now, check_interval(traffic));
	list_for_each(parcel, &traffic->parcels, link)
		moved += parcel->transfer.moved << 1;
	if (moved != traffic->moved) {
		waiter->since = waiter->now;
		waiter->deadline = time_add(waiter->now, patience(traffic));
	}
	traffic->moved = moved;
	parcel = list_first(&traffic->parcels, struct zcoll_parcel, link);
	if (!parcel || waiter->now < waiter->deadline)
		return;
	if (parcel->transfer.peer != ZCOLL_ANY_SOURCE) {
		zcoll_spell_partner(traffic->comm, parcel->transfer.peer,
				    parcel->transfer.track, whom);
		zcoll_spell_lateness(traffic->comm, parcel->transfer.peer,
				     traffic->caption.sequence, facts,
				     sizeof(facts));
	}
	zcoll_node_fail_in(
		waiter->node, &traffic->caption, -ETIMEDOUT,
		"timed out waiting for %s to %s: rank %d gave up after %g s%s",
		whom,
		parcel->transfer.direction == ZCOLL_SEND ? "receive" : "send",
		traffic->comm->rank, (double)traffic->timeout_ns / NSEC_PER_SEC,
		facts);
}

/* Returns whether anything moved. */
static bool poll_mailbox(struct zcoll_traffic *traffic)
{
	struct zcoll_comm *comm = traffic->comm;
	struct zcoll_node *node = comm->node;
	bool probe = zcoll_waiter_probes(&traffic->waiter);
	bool arrived = comm->spread && zcoll_net_poll();
	bool failed = zcoll_any_failure(comm);
	int lost = !failed && probe ? find_lost_partner(traffic) : -1;
	int moved = 0, err;

	/* After the search: what a rank sent before it went must be taken. */
	if (!load_acquire(&node->mine->state.error))
		moved = zcoll_mailbox_progress(comm->mailbox);
	if (moved < 0)
		zcoll_node_fail_in(node, &traffic->caption, moved, "%s",
				   zcoll_last_error());
	else if (lost >= 0 && moved)
		traffic->waiter.next_probe = 0;
	else if ((failed || lost >= 0) && !moved &&
		 traffic->pending > traffic->target)
		zcoll_blame(comm, &traffic->caption, lost);
	if (probe)
		check_deadline(traffic);

	err = load_acquire(&node->mine->state.error);
	if (err)
		moved |= zcoll_mailbox_cancel(comm->mailbox, err);
	return moved || arrived;
}

/* Once any parcel is cancelled, the wait is for all: the caller frees them. */
static int outcome(const struct zcoll_traffic *traffic)
{
	size_t pending = load_acquire(&traffic->pending);

	if (!load_relaxed(&traffic->cancelled))
		return pending <= traffic->target ? 0 : ZCOLL_WAITING;
	if (pending)
		return ZCOLL_WAITING;
	return zcoll_node_error(traffic->comm->node) ?:
		       zcoll_error(-ECANCELED, "%s: the request was cancelled",
				   traffic->caption.operation);
}

static int look(struct zcoll_waiter *waiter)
{
	struct zcoll_traffic *traffic =
		container_of(waiter, struct zcoll_traffic, waiter);
	struct zcoll_comm *comm = traffic->comm;
	bool moved = false;
	int status;

	/* In one pass of the progress thread, one poll serves all traffic. */
	if (outcome(traffic) == ZCOLL_WAITING &&
	    (!traffic->shares_polls || comm->polled_at != waiter->now ||
	     waiter->now >= zcoll_waiter_due(waiter))) {
		zcoll_lock(&comm->lock);
		moved = poll_mailbox(traffic);
		zcoll_unlock(&comm->lock);
		if (traffic->shares_polls)
			comm->polled_at = waiter->now;
	}
	/* Another thread may be asleep over what we have just moved. */
	if (moved)
		zcoll_node_wake(comm->node, comm->node->rank);
	status = outcome(traffic);
	if (status <= 0 && comm->spread && !traffic->target)
		zcoll_net_hand_over();
	return status == ZCOLL_WAITING && moved ? ZCOLL_MOVING : status;
}

static void describe(struct zcoll_waiter *waiter, struct zcoll_notice *notice)
{
	struct zcoll_traffic *traffic =
		container_of(waiter, struct zcoll_traffic, waiter);
	const struct zcoll_parcel *parcel;

	zcoll_notice_name(notice, &traffic->caption);
	zcoll_lock(&traffic->comm->lock);
	list_for_each(parcel, &traffic->parcels, link) {
		const struct zcoll_transfer *transfer = &parcel->transfer;
		const struct zcoll_awaited awaited = {
			.rank = transfer->peer,
			.need = transfer->direction == ZCOLL_SEND ?
					ZCOLL_NEED_RECEIVE :
					ZCOLL_NEED_SEND,
			.tag = transfer->tag,
			.bytes = transfer->buf.len,
		};

		if (notice->nr_awaited == ZCOLL_MAX_AWAITED)
			break;
		zcoll_notice_add(notice, awaited);
	}
	notice->nr_awaited = traffic->pending;
	zcoll_unlock(&traffic->comm->lock);
}

int zcoll_traffic_init(struct zcoll_traffic *traffic, struct zcoll_comm *comm,
		       const struct zcoll_caption *caption, uint64_t timeout_ns)
{
	int err;

	*traffic = (struct zcoll_traffic){
		.comm = comm,
		.caption = *caption,
		.timeout_ns = timeout_ns,
	};
	list_init(&traffic->parcels);
	zcoll_lock(&comm->lock);
	err = open_mailbox(comm);
	zcoll_unlock(&comm->lock);
	if (err)
		return zcoll_node_fail_in(comm->node, caption, err,
					  "rank %d: %s", comm->rank,
					  zcoll_last_error());
	return zcoll_node_error(comm->node);
}

void zcoll_traffic_post(struct zcoll_traffic *traffic,
			struct zcoll_parcel *parcel, struct zcoll_task *task)
{
	struct zcoll_comm *comm = traffic->comm;

	parcel->traffic = traffic;
	parcel->done = false;
	parcel->transfer.done = parcel_done;
	parcel->transfer.moved = 0;
	parcel->transfer.flow =
		unlikely(task) ? zcoll_flow_create(task, &parcel->transfer) :
				 NULL;
	zcoll_lock(&comm->lock);
	list_add_tail(&traffic->parcels, &parcel->link);
	store_relaxed(&traffic->pending, traffic->pending + 1);
	zcoll_mailbox_post(comm->mailbox, &parcel->transfer);
	zcoll_unlock(&comm->lock);
	/* It may have been the other half of a sleeping thread's transfer. */
	if (parcel->transfer.peer == comm->rank ||
	    parcel->transfer.peer == ZCOLL_ANY_SOURCE)
		zcoll_node_wake(comm->node, comm->node->rank);
}

void zcoll_traffic_expect(struct zcoll_traffic *traffic, size_t target)
{
	traffic->target = target;
	traffic->moved = load_relaxed(&traffic->pending);
	zcoll_waiter_init(&traffic->waiter, traffic->comm->node, look,
			  patience(traffic));
	traffic->waiter.describe = describe;
}

int zcoll_traffic_wait(struct zcoll_traffic *traffic, size_t target)
{
	zcoll_traffic_expect(traffic, target);
	return zcoll_waiter_run(&traffic->waiter);
}

void zcoll_traffic_notify(struct zcoll_traffic *traffic, struct zcoll_run *run)
{
	zcoll_lock(&traffic->comm->lock);
	traffic->run = run;
	zcoll_unlock(&traffic->comm->lock);
}

/* Probes go on as usual until one has found that nothing moves. */
uint64_t zcoll_traffic_next_check(const struct zcoll_traffic *traffic)
{
	const struct zcoll_waiter *waiter = &traffic->waiter;
	bool idle = waiter->next_probe > waiter->since + ZCOLL_PROBE_NS;

	return min_size(waiter->deadline,
			time_add(waiter->next_probe,
				 idle ? check_interval(traffic) : 0));
}

bool zcoll_traffic_any_partner_lost(struct zcoll_comm *comm)
{
	bool lost;

	zcoll_lock(&comm->lock);
	lost = any_partner_lost(comm);
	zcoll_unlock(&comm->lock);
	return lost;
}

void zcoll_traffic_set_timeout(struct zcoll_traffic *traffic,
			       uint64_t timeout_ns)
{
	if (traffic->waiter.error)
		return;
	traffic->timeout_ns = timeout_ns;
	traffic->next_count = 0;
	traffic->waiter.deadline = time_add(awake_ns(), patience(traffic));
}

void zcoll_traffic_cancel_receive(struct zcoll_traffic *traffic)
{
	struct zcoll_comm *comm = traffic->comm;
	struct zcoll_parcel *parcel;

	zcoll_lock(&comm->lock);
	parcel = list_first(&traffic->parcels, struct zcoll_parcel, link);
	if (parcel)
		zcoll_mailbox_cancel_receive(comm->mailbox, &parcel->transfer);
	zcoll_unlock(&comm->lock);
}

int zcoll_traffic_warm(struct zcoll_comm *comm,
		       int (*step)(struct zcoll_mailbox *mailbox))
{
	int err;

	zcoll_lock(&comm->lock);
	err = open_mailbox(comm) ?: step(comm->mailbox);
	zcoll_unlock(&comm->lock);
	return err;
}
