// SPDX-License-Identifier: MIT
/*
 * Who survives a communicator that spans nodes. A rank may die when it has sent
 * a note to only some of the others, so agreeing takes three stages. In each a
 * rank waits only for those that it still counts on, and that have not gone.
 *
 * PRESENT: each tells all how to reach its next communicator.
 * SEEN: each tells all whom it has heard from, and keeps the ranks that are on
 *   every list. So any rank's list now holds only ranks that all can reach.
 * DECIDED: each waits for the ranks below it, takes the list of the highest that
 *   has sent one, and sends that to those above. The lowest rank that lives
 *   reaches them all, so all end with its list.
 *
 * That list may hold a rank that has died: the new communicator then fails, and
 * is shrunk in turn. Only a deadline can make answers differ, and the new
 * communicator's first round compares them.
 */
#include <stdlib.h>

#include "comm/spread.h"
#include "node/waiter.h"

enum stage {
	PRESENT = 1,
	SEEN,
	DECIDED
};

/* After PRESENT it is followed by a byte for each rank: whether it survives. */
struct note {
	uint64_t stage;
	uint64_t dock;
	struct zcoll_card card;
};

/**
 * struct census - its arrays are by rank
 * @waiter: for the end of a stage
 * @deadline: of that stage
 * @comm: the old one
 * @note: ours, with the stage that we are in
 * @recruits: one with no dock has not been heard from
 * @survives: as far as we know
 * @reached: the last stage that we have a note of
 * @decision: the list of @decider
 * @decider: the highest rank that has sent us its decision, or -1
 */
struct census {
	struct zcoll_waiter waiter;
	uint64_t deadline;
	struct zcoll_comm *comm;
	struct note note;
	struct zcoll_recruit *recruits;
	char *survives;
	char *reached;
	char *decision;
	int decider;
};

static void tell(const struct census *census, int first)
{
	const struct zcoll_comm *comm = census->comm;
	struct zcoll_piece pieces[2];
	struct zcoll_buf buf = { 0 };

	zcoll_buf_append(&buf, pieces, &census->note, sizeof(census->note));
	zcoll_buf_append(&buf, pieces, census->survives,
			 census->note.stage == PRESENT ? 0 : comm->size);
	for (int rank = first; rank < comm->size; rank++) {
		struct zcoll_frame frame = { .kind = ZCOLL_FRAME_NOTE,
					     .bytes = buf.len };

		if (rank != comm->rank)
			zcoll_dock_send(comm->spread->dock, rank, 0, &frame,
					&buf, 0);
	}
}

static void enrol(struct census *census, int rank, const struct note *note)
{
	census->reached[rank] = (char)note->stage;
	census->recruits[rank] =
		(struct zcoll_recruit){ { rank, note->card }, note->dock };
}

static void take_note(struct census *census, int rank, const struct note *note,
		      size_t bytes)
{
	const char *list = (const char *)(note + 1);
	size_t size = census->comm->size;

	if (bytes < sizeof(*note) ||
	    bytes != sizeof(*note) + (note->stage == PRESENT ? 0 : size))
		return;
	enrol(census, rank, note);
	/* One that came too late for the others has no say. */
	if (!census->survives[rank])
		return;
	for (size_t i = 0; note->stage == SEEN && i < size; i++)
		if (!list[i])
			census->survives[i] = false;
	if (note->stage == DECIDED && rank > census->decider) {
		memcpy(census->decision, list, size);
		census->decider = rank;
	}
}

static bool read_notes(struct census *census, int rank)
{
	struct zcoll_dock *dock = census->comm->spread->dock;
	const struct zcoll_delivery *delivery;
	bool any = false;

	while ((delivery = zcoll_dock_peek(dock, rank, 0, ZCOLL_FRAME_NOTE))) {
		take_note(census, rank, (const void *)delivery->payload,
			  delivery->frame.bytes);
		zcoll_dock_drop(dock, rank, 0, ZCOLL_FRAME_NOTE);
		any = true;
	}
	return any;
}

static bool is_awaited(const struct census *census, int rank)
{
	return census->survives[rank] &&
	       census->reached[rank] < (char)census->note.stage &&
	       (census->note.stage != DECIDED || rank < census->comm->rank);
}

static int count_heads(struct zcoll_waiter *waiter)
{
	struct census *census = container_of(waiter, struct census, waiter);
	const struct zcoll_comm *comm = census->comm;
	bool moved = zcoll_net_poll(), complete = true;

	zcoll_waiter_probes(waiter);
	for (int rank = 0; rank < comm->size; rank++) {
		/* First, since a rank may leave straight after its notes. */
		bool gone = zcoll_dock_fate(comm->spread->dock, rank);

		if (rank == comm->rank)
			continue;
		moved |= read_notes(census, rank);
		if (gone)
			census->survives[rank] = false;
		if (is_awaited(census, rank))
			complete = false;
	}
	if (complete || !census->survives[comm->rank] ||
	    waiter->now >= waiter->deadline)
		return 0;
	return moved ? ZCOLL_MOVING : ZCOLL_WAITING;
}

/*
 * Each stage adds a timeout to the deadline, used or not: another rank may be
 * waiting out the stage before.
 */
static void run_stage(struct census *census, enum stage stage,
		      uint64_t timeout_ns)
{
	const struct zcoll_comm *comm = census->comm;

	census->note.stage = stage;
	enrol(census, comm->rank, &census->note);
	if (stage != DECIDED)
		tell(census, 0);
	zcoll_waiter_init(&census->waiter, comm->node, count_heads, timeout_ns);
	census->deadline = time_add(census->deadline, timeout_ns);
	census->waiter.deadline = census->deadline;
	zcoll_waiter_run(&census->waiter);
	for (int rank = 0; rank < comm->size; rank++)
		if (is_awaited(census, rank))
			census->survives[rank] = false;
}

static int take_census(struct census *census, struct zcoll_parts *parts,
		       struct zcoll_comm **result)
{
	struct zcoll_comm *old = census->comm;
	char *survives = census->survives;
	int size = 0, err;

	census->note.dock = zcoll_dock_id(parts->dock);
	census->note.card = parts->node->card;
	memset(survives, true, old->size);
	for (int stage = PRESENT; stage <= DECIDED && survives[old->rank];
	     stage++)
		run_stage(census, stage, parts->node->settings.timeout_ns);
	if (survives[old->rank] && census->decider >= 0)
		memcpy(survives, census->decision, old->size);
	if (!survives[old->rank])
		return zcoll_error(
			-ETIMEDOUT,
			"shrink: rank %d came too late, and the others went on without it",
			old->rank);
	tell(census, old->rank + 1);
	for (int rank = 0; rank < old->size; rank++)
		if (survives[rank] && census->recruits[rank].dock)
			census->recruits[size++] = census->recruits[rank];
	err = zcoll_spread_derive(parts, old, census->recruits, size, result);
	/* A rank that has the result already has aborted it, or is shrinking it. */
	return err == -ECANCELED && *result ? 0 : err;
}

int zcoll_spread_shrink(struct zcoll_parts *parts, struct zcoll_comm *old,
			struct zcoll_comm **comm)
{
	struct census census = {
		.deadline = now_ns(),
		.comm = old,
		.recruits = calloc(old->size, sizeof(*census.recruits)),
		.survives = calloc(old->size, 3),
		.decider = -1,
	};
	int err;

	if (old->spread->shrunk) {
		err = zcoll_error(
			-EINVAL,
			"shrink: the communicator has been shrunk already");
	} else if (!census.recruits || !census.survives) {
		err = zcoll_no_memory();
	} else {
		old->spread->shrunk = true;
		census.decision = census.survives + old->size;
		census.reached = census.decision + old->size;
		err = take_census(&census, parts, comm);
	}
	free(census.survives);
	free(census.recruits);
	return err;
}
