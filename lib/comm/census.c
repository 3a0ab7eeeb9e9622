// SPDX-License-Identifier: MIT
/*
 * Who survives a communicator that spans nodes. It is node/shrink.c's census,
 * with notes in place of shared memory: each survivor tells all others that it
 * is present, and then what it has decided. A rank that dies while it is telling
 * them can make answers differ; the new communicator's first round says so.
 */
#include <stdlib.h>

#include "comm/spread.h"
#include "node/waiter.h"

/* A decision is followed by a byte for each rank: whether it survives. */
struct note {
	uint64_t decided;
	uint64_t dock;
	struct zcoll_card card;
};

/* @recruits is by rank; one with no dock is absent. */
struct census {
	struct zcoll_waiter waiter;
	struct zcoll_comm *comm;
	struct zcoll_recruit *recruits;
	char *survives;
	bool adopted;
};

static void tell_all(const struct census *census, const struct note *note)
{
	const struct zcoll_comm *comm = census->comm;
	struct zcoll_piece pieces[2];
	struct zcoll_buf buf = { 0 };

	zcoll_buf_append(&buf, pieces, note, sizeof(*note));
	zcoll_buf_append(&buf, pieces, census->survives,
			 note->decided ? comm->size : 0);
	for (int rank = 0; rank < comm->size; rank++) {
		struct zcoll_frame frame = { .kind = ZCOLL_FRAME_NOTE,
					     .bytes = buf.len };

		if (rank != comm->rank)
			zcoll_dock_send(comm->spread->dock, rank, 0, &frame,
					&buf, 0);
	}
}

static void enrol(struct census *census, int rank, const struct note *note)
{
	census->recruits[rank] =
		(struct zcoll_recruit){ { rank, note->card }, note->dock };
}

static void read_notes(struct census *census, int rank)
{
	struct zcoll_dock *dock = census->comm->spread->dock;
	size_t size = census->comm->size;
	const struct zcoll_delivery *delivery;

	while ((delivery = zcoll_dock_peek(dock, rank, 0, ZCOLL_FRAME_NOTE))) {
		const struct note *note = (const void *)delivery->payload;

		if (delivery->frame.bytes >= sizeof(*note))
			enrol(census, rank, note);
		if (delivery->frame.bytes == sizeof(*note) + size &&
		    !census->adopted) {
			memcpy(census->survives, note + 1, size);
			census->adopted = true;
		}
		zcoll_dock_drop(dock, rank, 0, ZCOLL_FRAME_NOTE);
	}
}

static int count_heads(struct zcoll_waiter *waiter)
{
	struct census *census = container_of(waiter, struct census, waiter);
	const struct zcoll_comm *comm = census->comm;
	bool moved = zcoll_net_poll(), adopted = census->adopted;
	bool complete = true;

	zcoll_waiter_probes(waiter);
	for (int rank = 0; rank < comm->size; rank++) {
		/* First, since a rank may leave straight after its notes. */
		bool gone = zcoll_dock_fate(comm->spread->dock, rank);

		read_notes(census, rank);
		if (!census->recruits[rank].dock && !gone &&
		    (!adopted || census->survives[rank]))
			complete = false;
	}
	if (complete || waiter->now >= waiter->deadline)
		return 0;
	return moved || adopted != census->adopted ? ZCOLL_MOVING :
						     ZCOLL_WAITING;
}

static int take_census(struct census *census, struct zcoll_parts *parts,
		       struct zcoll_comm **result)
{
	struct zcoll_comm *old = census->comm;
	struct note note = { .dock = zcoll_dock_id(parts->dock),
			     .card = parts->node->card };
	int size = 0;

	enrol(census, old->rank, &note);
	tell_all(census, &note);
	zcoll_waiter_init(&census->waiter, old->node, count_heads,
			  parts->node->settings.timeout_ns);
	zcoll_waiter_run(&census->waiter);

	for (int rank = 0; rank < old->size; rank++) {
		bool present = census->recruits[rank].dock;

		if (present && (!census->adopted || census->survives[rank]))
			census->recruits[size++] = census->recruits[rank];
		else
			present = false;
		census->survives[rank] = (char)present;
	}
	if (!census->survives[old->rank])
		return zcoll_error(
			-ETIMEDOUT,
			"shrink: rank %d came too late, and the others went on without it",
			old->rank);
	note.decided = true;
	tell_all(census, &note);
	return zcoll_spread_derive(parts, old, census->recruits, size, result);
}

int zcoll_spread_shrink(struct zcoll_parts *parts, struct zcoll_comm *old,
			struct zcoll_comm **comm)
{
	struct census census = {
		.comm = old,
		.recruits = calloc(old->size, sizeof(*census.recruits)),
		.survives = calloc(old->size, 1),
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
		err = take_census(&census, parts, comm);
	}
	free(census.survives);
	free(census.recruits);
	return err;
}
