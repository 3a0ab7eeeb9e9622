// SPDX-License-Identifier: MIT
/*
 * Who survives a communicator that spans nodes.
 *
 * Each rank tells all others how to reach its next communicator. Once it has
 * heard from all that have not gone, or its time is up, it proposes a list: those
 * that it has heard from. It proposes again whenever that list changes. It
 * decides when everyone on its list has proposed the same, or when one of them
 * has decided, and says so. A note holds all of a rank's state, so it can be
 * repeated after a connection has been lost.
 *
 * Deaths only shorten lists, and a rank that has decided proposes nothing more.
 * So ranks that live cannot decide differently, wherever another dies. The list
 * may hold a rank that has died or stopped since: the new communicator then fails,
 * and is shrunk in turn.
 *
 * Time is counted in epochs. A rank whose timeout passes starts the next one, and
 * all that hear of it follow at once. A rank that is two epochs behind is left off
 * the list until it is heard again. So silence alone expels nobody before the rest
 * have agreed, and a link that comes back in time costs no rank. Only epochs can
 * make decisions differ, and the new communicator's first round compares them.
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
 * struct note - followed by the list: a byte for each rank, 1 if it is on it
 * @stage: the sender's
 * @epoch: likewise
 * @too_late: others have gone on, so the ranks on the list will all fail
 * @net_context: of the sender's next communicator
 * @shm_addr: likewise
 */
struct note {
	uint16_t stage;
	uint16_t too_late;
	uint32_t epoch;
	uint64_t net_context;
	struct zcoll_shm_addr shm_addr;
};

/**
 * struct voter - what we know of a rank
 * @note: its latest
 * @proposal: a digest of that note's list and @too_late
 * @losses: see zcoll_net_context_reconnect()
 * @gone: likewise
 * @dropped: it is left out for good
 * @told: it has been sent our latest note
 */
struct voter {
	struct note note;
	uint64_t proposal;
	unsigned int losses;
	bool gone;
	bool dropped;
	bool told;
};

/**
 * struct census
 * @waiter: its deadline ends the epoch
 * @timeout_ns: the length of an epoch
 * @comm: the old one
 * @note: our state, which may be ahead of what we have sent
 * @voters: by rank; our own holds what we last sent
 * @list: ours
 * @rivals: the most ranks that have decided to go on without us
 */
struct census {
	struct zcoll_waiter waiter;
	uint64_t timeout_ns;
	struct zcoll_comm *comm;
	struct note note;
	struct voter *voters;
	char *list;
	int rivals;
};

static uint64_t digest(const struct census *census, const struct note *note,
		       const char *list)
{
	return hash_mix(hash_text(list, census->comm->size), note->too_late);
}

static void enter_epoch(struct census *census, uint32_t epoch)
{
	census->note.epoch = epoch;
	census->waiter.deadline =
		time_add(census->waiter.now, census->timeout_ns);
}

/* We have the cards of all ranks on a list that we have proposed. */
static bool can_adopt(const struct census *census, int rank, const char *list)
{
	if (!census->list[rank] || !list[census->comm->rank])
		return false;
	for (int i = 0; i < census->comm->size; i++)
		if (list[i] && i != census->comm->rank &&
		    census->voters[i].note.stage == ABSENT)
			return false;
	return true;
}

static void take_decision(struct census *census, int rank,
			  const struct note *note, const char *list)
{
	int size = 0;

	if (can_adopt(census, rank, list)) {
		memcpy(census->list, list, census->comm->size);
		census->note.too_late = note->too_late;
		census->note.stage = DECIDED;
		return;
	}
	census->voters[rank].dropped = true;
	if (list[census->comm->rank])
		return;
	for (int i = 0; i < census->comm->size; i++) {
		census->voters[i].dropped |= list[i];
		size += !!list[i];
	}
	if (size > census->rivals)
		census->rivals = size;
}

static void drop_missing(struct census *census, int rank, const char *list)
{
	if (!list[census->comm->rank]) {
		census->voters[rank].dropped = true;
		return;
	}
	for (int i = 0; i < census->comm->size; i++)
		census->voters[i].dropped |= !list[i];
}

static void take_note(struct census *census, int rank, const struct note *note)
{
	const char *list = (const char *)(note + 1);
	struct voter *voter = &census->voters[rank];

	voter->note = *note;
	voter->proposal = digest(census, note, list);
	if (note->stage == DECIDED)
		take_decision(census, rank, note, list);
	if (note->stage == DECIDED || voter->dropped)
		return;
	census->note.too_late |= note->too_late;
	if (note->epoch > census->note.epoch)
		enter_epoch(census, note->epoch);
	if (note->epoch >= STRICT_EPOCH)
		drop_missing(census, rank, list);
}

static bool hear(struct census *census, int rank)
{
	struct zcoll_net_context *net_context =
		census->comm->multinode->net_context;
	size_t bytes = sizeof(struct note) + census->comm->size;
	struct voter *voter = &census->voters[rank];
	const struct zcoll_rx_buffer *delivery;
	unsigned int losses = voter->losses;
	bool any = false;

	/* First, since a rank may leave straight after its notes. */
	voter->gone =
		!zcoll_net_context_reconnect(net_context, rank, &voter->losses);
	voter->told &= voter->losses == losses;
	while (census->note.stage != DECIDED &&
	       (delivery = zcoll_net_context_peek(net_context, rank, 0,
						  ZCOLL_FRAME_NOTE))) {
		if (delivery->frame.bytes == bytes)
			take_note(census, rank,
				  (const void *)delivery->payload);
		zcoll_net_context_drop(net_context, rank, 0, ZCOLL_FRAME_NOTE);
		any = true;
	}
	return any;
}

static void make_list(struct census *census)
{
	const struct zcoll_comm *comm = census->comm;
	struct note *ours = &census->note;
	bool complete = true;
	int size = 0;

	for (int rank = 0; rank < comm->size; rank++) {
		const struct voter *voter = &census->voters[rank];
		bool out = voter->gone || voter->dropped;

		census->list[rank] =
			(char)(rank == comm->rank ||
			       (!out && voter->note.stage != ABSENT &&
				voter->note.epoch + 1 >= ours->epoch));
		complete &= census->list[rank] || out;
		size += census->list[rank];
	}
	/* A few that were cut off while we waited must not end the job. */
	if (census->rivals >= (ours->stage == ABSENT ? 1 : size))
		ours->too_late = true;
	if (complete || ours->epoch || ours->too_late)
		ours->stage = PROPOSED;
	else if (ours->stage == ABSENT)
		ours->stage = PRESENT;
}

static bool is_agreed(const struct census *census)
{
	uint64_t ours = digest(census, &census->note, census->list);

	for (int rank = 0; rank < census->comm->size; rank++)
		if (census->list[rank] && rank != census->comm->rank &&
		    (census->voters[rank].note.stage != PROPOSED ||
		     census->voters[rank].proposal != ours))
			return false;
	return true;
}

/* Ranks that are not on the list are told too: they may yet come. */
static void tell(struct census *census)
{
	const struct zcoll_comm *comm = census->comm;
	struct voter *self = &census->voters[comm->rank];
	uint64_t proposal = 0;
	struct zcoll_iov iovs[2];
	struct zcoll_buf buf = { 0 };
	bool changed;

	if (census->note.stage != PRESENT)
		proposal = digest(census, &census->note, census->list);
	changed = proposal != self->proposal ||
		  memcmp(&self->note, &census->note, sizeof(self->note)) != 0;
	self->note = census->note;
	self->proposal = proposal;
	zcoll_buf_append(&buf, iovs, &census->note, sizeof(census->note));
	zcoll_buf_append(&buf, iovs, census->list, comm->size);
	for (int rank = 0; rank < comm->size; rank++) {
		if (rank != comm->rank &&
		    (changed || !census->voters[rank].told))
			zcoll_net_context_send_note(
				comm->multinode->net_context, rank, &buf);
		census->voters[rank].told = true;
	}
}

static int count_heads(struct zcoll_waiter *waiter)
{
	struct census *census = container_of(waiter, struct census, waiter);
	struct note *ours = &census->note;
	bool moved = zcoll_net_poll();

	zcoll_waiter_probes(waiter);
	for (int rank = 0; rank < census->comm->size; rank++)
		if (rank != census->comm->rank)
			moved |= hear(census, rank);
	if (ours->stage != DECIDED) {
		if (waiter->now >= waiter->deadline)
			enter_epoch(census, ours->epoch + 1);
		make_list(census);
	}
	/* Even the last to propose does so first: others decide on proposals. */
	tell(census);
	if (ours->stage == PROPOSED && is_agreed(census)) {
		ours->stage = DECIDED;
		tell(census);
	}
	if (ours->stage == DECIDED)
		return 0;
	return moved ? ZCOLL_MOVING : ZCOLL_WAITING;
}

static int take_census(struct census *census,
		       struct zcoll_rank_addr *rank_addrs,
		       struct zcoll_parts *parts, struct zcoll_comm **result)
{
	struct zcoll_comm *old = census->comm;
	int size = 0, err;

	census->note.net_context = zcoll_net_context_id(parts->net_context);
	census->note.shm_addr = parts->node->shm_addr;
	zcoll_waiter_init(&census->waiter, old->node, count_heads,
			  census->timeout_ns);
	zcoll_waiter_run(&census->waiter);
	if (census->note.too_late)
		return zcoll_too_late(old->rank);
	for (int rank = 0; rank < old->size; rank++) {
		const struct note *note = &census->voters[rank].note;

		if (census->list[rank])
			rank_addrs[size++] = (struct zcoll_rank_addr){
				{ rank, note->shm_addr }, note->net_context
			};
	}
	err = zcoll_multinode_derive(parts, old, rank_addrs, size, result);
	/* A rank that has the result already has aborted it, or is shrinking it. */
	return err == -ECANCELED && *result ? 0 : err;
}

int zcoll_multinode_shrink(struct zcoll_parts *parts, struct zcoll_comm *old,
			   struct zcoll_comm **comm)
{
	struct zcoll_rank_addr *rank_addrs =
		calloc(old->size, sizeof(*rank_addrs));
	struct census census = {
		.timeout_ns = parts->node->settings.timeout_ns,
		.comm = old,
		.voters = calloc(old->size, sizeof(*census.voters)),
		.list = calloc(old->size, 1),
	};
	int err;

	if (old->multinode->shrunk) {
		err = zcoll_too_late(old->rank);
	} else if (!rank_addrs || !census.voters || !census.list) {
		err = zcoll_no_memory();
	} else {
		old->multinode->shrunk = true;
		err = take_census(&census, rank_addrs, parts, comm);
	}
	free(census.list);
	free(census.voters);
	free(rank_addrs);
	return err;
}
