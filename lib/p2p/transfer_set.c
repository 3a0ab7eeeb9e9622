// SPDX-License-Identifier: MIT
/*
 * Posts an operation's transfers, and waits for them, a failure or a timeout.
 * Static functions expect the communicator's lock to be held, except for the
 * waiter's callbacks and what only they use.
 */
#include <stdlib.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/tuning.h"
#include "p2p/transfer_set.h"
#include "p2p/peer_status.h"
#include "p2p/profile.h"
#include "transport/net/net.h"

/* With more pending entries than this, a probe does not walk the list. */
#define FEW_ENTRIES 64

/* A set that is checked only now and then is checked this often per timeout. */
#define CHECKS_PER_TIMEOUT 8

#define FIXES_A_PATH                                                        \
	(ZCOLL_INPUT_OPTIONS | ZCOLL_FIXED_LIBRARY | ZCOLL_FIXED_ORDINARY | \
	 ZCOLL_FIXED_SEND)

static void release_p2p(void *p2p, bool with_arena)
{
	zcoll_p2p_release(p2p, with_arena);
}

static unsigned int measured_paths(const struct zcoll_node *node)
{
	if (node->fixed & ZCOLL_INPUT_OPTIONS)
		return 0;
	return (node->fixed & ZCOLL_FIXED_LIBRARY ? 0 : BIT(ZCOLL_PATH_MAP)) |
	       (node->fixed & ZCOLL_FIXED_SEND ? 0 : BIT(ZCOLL_PATH_CMA));
}

static int create_p2p(struct zcoll_comm *comm)
{
	struct zcoll_node *node = comm->node;
	struct zcoll_transport_setup setup = {
		.rank = comm->rank,
		.size = comm->size,
		.net_context = node->net_context,
		.av = comm->multinode ? comm->multinode->av : NULL,
		.nr_rails = zcoll_nr_rails(comm),
		.rails = comm->multinode ? comm->multinode->rails : NULL,
		.bytes = node->mine->comm_record.link_bytes,
		.paths = node->paths,
		.listed = node->settings.paths,
		.domain = node->domain,
		.stream = node->kernels->stream,
		.fetch = node->kernels->fetch,
		.tuning = node->tuning,
		.measures = (node->fixed & ZCOLL_ALL_OPTIONS) !=
			    ZCOLL_ALL_OPTIONS,
		.measured_paths = measured_paths(node),
		.way_records = node->mine->comm_record.ways,
		.prefers_eager = !(node->fixed & FIXES_A_PATH),
	};
	struct zcoll_local_peer *local_peers;
	int *local, err;

	local_peers = calloc(node->size, sizeof(*local_peers));
	local = calloc(comm->size, sizeof(*local));
	if (!local_peers || !local) {
		free(local_peers);
		free(local);
		return zcoll_no_memory();
	}
	for (int rank = 0; rank < comm->size; rank++)
		local[rank] = zcoll_local_rank(comm, rank);
	for (int rank = 0; rank < node->size; rank++) {
		const struct zcoll_block *block = node->blocks[rank];

		local_peers[rank] = (struct zcoll_local_peer){
			.peer = node->members[rank].peer,
			.context = node->members[rank].peer_context,
			.iface_addr = (uint64_t *)&block->iface_addr,
			.sleepers = &block->state.sleepers,
		};
		setup.paths &= ~load_relaxed(&block->state.refused);
	}
	setup.local_peers = local_peers;
	setup.local = local;
	err = zcoll_p2p_create(&setup, &comm->p2p);
	free(local_peers);
	free(local);
	node->p2p_state = comm->p2p;
	node->release = release_p2p;
	return err;
}

static int open_p2p(struct zcoll_comm *comm)
{
	return likely(comm->p2p) ? 0 : create_p2p(comm);
}

static void count_remote(struct zcoll_comm *comm,
			 const struct zcoll_transfer *receive)
{
	int local = zcoll_local_rank(comm, receive->from);

	if (local >= 0 && comm->node->members[local].remote)
		zcoll_counter_add(&comm->remote_bytes, receive->len);
}

/* The waiter may return as soon as @pending drops, so that store comes last. */
static void entry_done(struct zcoll_transfer *transfer, int err)
{
	struct zcoll_transfer_entry *entry =
		container_of(transfer, struct zcoll_transfer_entry, transfer);
	struct zcoll_transfer_set *transfers = entry->transfers;

	zcoll_p2p_profile(end, transfer);
	if (err)
		store_relaxed(&transfers->cancelled, true);
	else if (transfer->direction != ZCOLL_SEND)
		count_remote(transfers->comm, transfer);
	if (unlikely(transfers->notify) && transfers->pending == 1)
		transfers->notify(transfers->op);
	list_del(&entry->link);
	store_release(&entry->done, true);
	store_release(&transfers->pending, transfers->pending - 1);
}

/* Returns a lost rank that makes a receive from any source fail, or -1. */
static int lost_to_anyone(const struct zcoll_comm *comm)
{
	int nr_left = 0, dead = zcoll_find_dead(comm, &nr_left);

	return dead < 0 && nr_left && nr_left == comm->size - 1 ? !comm->rank :
								  dead;
}

static bool any_peer_lost(const struct zcoll_comm *comm)
{
	for (int rank = 0; rank < comm->size; rank++)
		if (zcoll_p2p_awaits(comm->p2p, rank) &&
		    zcoll_peer_status(comm, rank))
			return true;
	return zcoll_p2p_awaits(comm->p2p, ZCOLL_ANY_SOURCE) &&
	       lost_to_anyone(comm) >= 0;
}

/*
 * Only the ranks that this set waits for count: others may leave at any time.
 */
static int find_lost_peer(const struct zcoll_transfer_set *transfers)
{
	uint64_t asked[ZCOLL_MAX_RANKS / 64] = { 0 };
	const struct zcoll_transfer_entry *entry;
	bool anyone = false;

	if (transfers->pending > FEW_ENTRIES && !any_peer_lost(transfers->comm))
		return -1;
	list_for_each(entry, &transfers->entries, link) {
		int rank = entry->transfer.peer;

		anyone |= rank == ZCOLL_ANY_SOURCE;
		if (rank == ZCOLL_ANY_SOURCE ||
		    (asked[rank / 64] >> rank % 64 & 1))
			continue;
		asked[rank / 64] |= UINT64_C(1) << rank % 64;
		if (zcoll_peer_status(transfers->comm, rank))
			return rank;
	}
	return anyone ? lost_to_anyone(transfers->comm) : -1;
}

static uint64_t total_timeout(const struct zcoll_transfer_set *transfers)
{
	return time_add(transfers->timeout_ns, transfers->slack_ns);
}

static uint64_t check_interval(const struct zcoll_transfer_set *transfers)
{
	return transfers->timeout_ns / CHECKS_PER_TIMEOUT;
}

static void check_deadline(struct zcoll_transfer_set *transfers)
{
	struct zcoll_waiter *waiter = &transfers->waiter;
	const struct zcoll_transfer_entry *entry;
	size_t moved = transfers->pending;
	char whom[ZCOLL_RANK_TEXT] = "any rank";
	char facts[ZCOLL_MESSAGE_SIZE / 2] = "";

	if (transfers->pending > FEW_ENTRIES &&
	    waiter->now < min_size(transfers->next_count, waiter->deadline))
		return;
	transfers->next_count =
		time_add(waiter->now, check_interval(transfers));
	list_for_each(entry, &transfers->entries, link)
		moved += entry->transfer.moved << 1;
	if (moved != transfers->moved) {
		waiter->since = waiter->now;
		waiter->deadline =
			time_add(waiter->now, total_timeout(transfers));
	}
	transfers->moved = moved;
	entry = list_first(&transfers->entries, struct zcoll_transfer_entry,
			   link);
	if (!entry || waiter->now < waiter->deadline)
		return;
	if (entry->transfer.peer != ZCOLL_ANY_SOURCE) {
		zcoll_format_rank_rail(transfers->comm, entry->transfer.peer,
				       entry->transfer.rail_index, whom);
		zcoll_format_lateness(transfers->comm, entry->transfer.peer,
				      transfers->op_name.sequence, facts,
				      sizeof(facts));
	}
	zcoll_node_fail_in(
		waiter->node, &transfers->op_name, -ETIMEDOUT,
		"timed out waiting for %s to %s: rank %d gave up after %g s%s",
		whom,
		entry->transfer.direction == ZCOLL_SEND ? "receive" : "send",
		transfers->comm->rank,
		(double)transfers->timeout_ns / NSEC_PER_SEC, facts);
}

/* Returns whether anything moved. */
static bool poll_p2p(struct zcoll_transfer_set *transfers)
{
	struct zcoll_comm *comm = transfers->comm;
	struct zcoll_node *node = comm->node;
	bool probe = zcoll_waiter_probes(&transfers->waiter);
	bool arrived = comm->multinode && zcoll_net_poll();
	bool failed = zcoll_any_failure(comm);
	int lost = !failed && probe ? find_lost_peer(transfers) : -1;
	int moved = 0, err;

	/*
	 * This follows the search for a lost rank, so that whatever the rank
	 * sent before it went is received first.
	 */
	if (!load_acquire(&node->mine->state.error))
		moved = zcoll_p2p_progress(comm->p2p);
	if (moved < 0)
		zcoll_node_fail_in(node, &transfers->op_name, moved, "%s",
				   zcoll_last_error());
	else if (lost >= 0 && moved)
		transfers->waiter.next_probe = 0;
	else if ((failed || lost >= 0) && !moved &&
		 transfers->pending > transfers->target)
		zcoll_fail_for_peer(comm, &transfers->op_name, lost);
	if (probe)
		check_deadline(transfers);

	err = load_acquire(&node->mine->state.error);
	if (err)
		moved |= zcoll_p2p_cancel(comm->p2p, err);
	return moved || arrived;
}

/*
 * Once any entry is cancelled, the wait is for all: the caller will free them.
 */
static int outcome(const struct zcoll_transfer_set *transfers)
{
	size_t pending = load_acquire(&transfers->pending);

	if (!load_relaxed(&transfers->cancelled))
		return pending <= transfers->target ? 0 : ZCOLL_WAITING;
	if (pending)
		return ZCOLL_WAITING;
	return zcoll_node_error(transfers->comm->node) ?:
		       zcoll_error(-ECANCELED, "%s: the request was cancelled",
				   transfers->op_name.operation);
}

static int look(struct zcoll_waiter *waiter)
{
	struct zcoll_transfer_set *transfers =
		container_of(waiter, struct zcoll_transfer_set, waiter);
	struct zcoll_comm *comm = transfers->comm;
	bool moved = false;
	int status;

	/* In one pass of the progress thread, one poll serves all sets. */
	if (outcome(transfers) == ZCOLL_WAITING &&
	    (!transfers->shares_polls || comm->polled_at != waiter->now ||
	     waiter->now >= zcoll_waiter_due(waiter))) {
		zcoll_lock(&comm->lock);
		moved = poll_p2p(transfers);
		zcoll_unlock(&comm->lock);
		if (transfers->shares_polls)
			comm->polled_at = waiter->now;
	}
	/* Another thread may be asleep, waiting for what we have just moved. */
	if (moved)
		zcoll_node_wake(comm->node, comm->node->rank);
	status = outcome(transfers);
	if (status <= 0 && comm->multinode && !transfers->target)
		zcoll_net_hand_over();
	return status == ZCOLL_WAITING && moved ? ZCOLL_MOVING : status;
}

static void describe(struct zcoll_waiter *waiter,
		     struct zcoll_wait_record *record)
{
	struct zcoll_transfer_set *transfers =
		container_of(waiter, struct zcoll_transfer_set, waiter);
	const struct zcoll_transfer_entry *entry;

	zcoll_wait_record_name(record, &transfers->op_name);
	zcoll_lock(&transfers->comm->lock);
	list_for_each(entry, &transfers->entries, link) {
		const struct zcoll_transfer *transfer = &entry->transfer;
		const struct zcoll_awaited awaited = {
			.rank = transfer->peer,
			.need = transfer->direction == ZCOLL_SEND ?
					ZCOLL_NEED_RECEIVE :
					ZCOLL_NEED_SEND,
			.tag = transfer->tag,
			.bytes = transfer->buf.len,
		};

		if (record->nr_awaited == ZCOLL_MAX_AWAITED)
			break;
		zcoll_wait_record_add(record, awaited);
	}
	record->nr_awaited = transfers->pending;
	zcoll_unlock(&transfers->comm->lock);
}

int zcoll_transfer_set_init(struct zcoll_transfer_set *transfers,
			    struct zcoll_comm *comm,
			    const struct zcoll_op_name *op_name,
			    uint64_t timeout_ns)
{
	int err;

	*transfers = (struct zcoll_transfer_set){
		.comm = comm,
		.op_name = *op_name,
		.timeout_ns = timeout_ns,
	};
	list_init(&transfers->entries);
	zcoll_lock(&comm->lock);
	err = open_p2p(comm);
	zcoll_unlock(&comm->lock);
	if (err)
		return zcoll_node_fail_in(comm->node, op_name, err,
					  "rank %d: %s", comm->rank,
					  zcoll_last_error());
	return zcoll_node_error(comm->node);
}

void zcoll_transfer_set_post(struct zcoll_transfer_set *transfers,
			     struct zcoll_transfer_entry *entry,
			     struct zcoll_task *task)
{
	struct zcoll_comm *comm = transfers->comm;

	entry->transfers = transfers;
	entry->done = false;
	entry->transfer.done = entry_done;
	entry->transfer.moved = 0;
	entry->transfer.profile =
		unlikely(task) ?
			zcoll_p2p_profile_create(task, &entry->transfer) :
			NULL;
	zcoll_lock(&comm->lock);
	list_add_tail(&transfers->entries, &entry->link);
	store_relaxed(&transfers->pending, transfers->pending + 1);
	zcoll_p2p_post(comm->p2p, &entry->transfer);
	zcoll_unlock(&comm->lock);
	/* This may have matched a transfer that a sleeping thread waits for. */
	if (entry->transfer.peer == comm->rank ||
	    entry->transfer.peer == ZCOLL_ANY_SOURCE)
		zcoll_node_wake(comm->node, comm->node->rank);
}

void zcoll_transfer_set_expect(struct zcoll_transfer_set *transfers,
			       size_t target)
{
	transfers->target = target;
	transfers->moved = load_relaxed(&transfers->pending);
	zcoll_waiter_init(&transfers->waiter, transfers->comm->node, look,
			  total_timeout(transfers));
	transfers->waiter.describe = describe;
}

int zcoll_transfer_set_wait(struct zcoll_transfer_set *transfers, size_t target)
{
	zcoll_transfer_set_expect(transfers, target);
	return zcoll_waiter_run(&transfers->waiter);
}

void zcoll_transfer_set_notify(struct zcoll_transfer_set *transfers,
			       void (*notify)(struct zcoll_op *op),
			       struct zcoll_op *op)
{
	zcoll_lock(&transfers->comm->lock);
	transfers->notify = notify;
	transfers->op = op;
	zcoll_unlock(&transfers->comm->lock);
}

/* Checks are as frequent as probes until one has found that nothing moves. */
uint64_t
zcoll_transfer_set_next_check(const struct zcoll_transfer_set *transfers)
{
	const struct zcoll_waiter *waiter = &transfers->waiter;
	bool idle = waiter->next_probe > waiter->since + ZCOLL_PROBE_NS;

	return min_size(waiter->deadline,
			time_add(waiter->next_probe,
				 idle ? check_interval(transfers) : 0));
}

bool zcoll_transfer_set_any_peer_lost(struct zcoll_comm *comm)
{
	bool lost;

	zcoll_lock(&comm->lock);
	lost = any_peer_lost(comm);
	zcoll_unlock(&comm->lock);
	return lost;
}

void zcoll_transfer_set_set_timeout(struct zcoll_transfer_set *transfers,
				    uint64_t timeout_ns)
{
	if (transfers->waiter.error)
		return;
	transfers->timeout_ns = timeout_ns;
	transfers->next_count = 0;
	transfers->waiter.deadline =
		time_add(awake_ns(), total_timeout(transfers));
}

void zcoll_transfer_set_cancel_receive(struct zcoll_transfer_set *transfers)
{
	struct zcoll_comm *comm = transfers->comm;
	struct zcoll_transfer_entry *entry;

	zcoll_lock(&comm->lock);
	entry = list_first(&transfers->entries, struct zcoll_transfer_entry,
			   link);
	if (entry)
		zcoll_p2p_cancel_receive(comm->p2p, &entry->transfer);
	zcoll_unlock(&comm->lock);
}

int zcoll_transfer_set_warm(struct zcoll_comm *comm,
			    int (*step)(struct zcoll_p2p *p2p))
{
	int err;

	zcoll_lock(&comm->lock);
	err = open_p2p(comm) ?: step(comm->p2p);
	zcoll_unlock(&comm->lock);
	return err;
}
