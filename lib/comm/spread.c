// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "boot/rails.h"
#include "comm/rail_check.h"
#include "comm/roll.h"
#include "comm/spread.h"
#include "plan/problem.h"

void zcoll_spread_destroy(struct zcoll_spread *spread)
{
	zcoll_dock_close(spread->dock);
	zcoll_topology_free(&spread->topology);
	free(spread->records);
	free(spread->rails);
	free(spread->roll);
	free(spread);
}

void zcoll_parts_free(struct zcoll_parts *parts)
{
	if (parts->dock)
		zcoll_dock_close(parts->dock);
	if (parts->node)
		zcoll_node_destroy(parts->node);
	free(parts->records);
	*parts = (struct zcoll_parts){ 0 };
}

/* Labels each rank with the first one of its node. */
static int make_topology(const struct zcoll_parts *parts,
			 struct zcoll_topology *topology)
{
	int *labels = calloc(2 * (size_t)parts->size, sizeof(*labels));
	int *firsts = labels + parts->size;
	int nr_nodes = 0, err;

	if (!labels)
		return zcoll_no_memory();
	for (int rank = 0; rank < parts->size; rank++) {
		int node = nr_nodes - 1;

		while (node >= 0 && parts->records[firsts[node]].node !=
					    parts->records[rank].node)
			node--;
		if (node < 0) {
			node = nr_nodes++;
			firsts[node] = rank;
		}
		labels[rank] = firsts[node];
	}
	err = zcoll_topology_init(topology, parts->size, labels,
				  parts->records->contact.nr_rails);
	free(labels);
	return err;
}

/* So it is if all nodes but the last are full, and hold a power of two. */
static bool has_flat_tree(const struct zcoll_topology *topology)
{
	int last = topology->nr_nodes - 1;

	return !(topology->widest & (topology->widest - 1)) &&
	       topology->first[last] == last * topology->widest;
}

/* As much of @contact as orders the @nr rails with these @numbers. */
static void narrow(struct zcoll_contact *narrowed,
		   const struct zcoll_contact *contact, const uint8_t *numbers,
		   int nr)
{
	narrowed->nr_rails = nr;
	for (int i = 0; i < nr; i++)
		narrowed->distances[i] = contact->distances[numbers[i]];
}

/* The mailbox copies the tracks, so this must come before any traffic. */
static void use_rails(struct zcoll_spread *spread, int rank, unsigned int rails)
{
	struct zcoll_topology *topology = &spread->topology;
	uint8_t numbers[ZCOLL_MAX_RAILS] = { 0 };
	struct zcoll_contact ours, theirs;
	int nr = 0;

	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++)
		if (rails & BIT(rail))
			numbers[nr++] = rail;
	spread->rails_in_use = rails;
	topology->nr_rails = nr;
	zcoll_dock_use_rails(spread->dock, rails);
	narrow(&ours, &spread->records[rank].contact, numbers, nr);
	for (int peer = 0; peer < topology->size; peer++) {
		uint8_t *tracks = &spread->rails[(size_t)peer * nr];

		narrow(&theirs, &spread->records[peer].contact, numbers, nr);
		zcoll_rails_order(&ours, &theirs,
				  rail_between(topology, rank, peer),
				  spread->home, tracks);
		for (int track = 0; track < nr; track++)
			tracks[track] = numbers[tracks[track]];
	}
}

/* The rail that planners give a pair's whole messages stands for its first track. */
int zcoll_spread_track(const struct zcoll_comm *comm, int peer, int rail)
{
	int nr = zcoll_nr_rails(comm);

	if (nr == 1 || zcoll_local_rank(comm, peer) >= 0)
		return 0;
	return (rail + nr -
		rail_between(&comm->spread->topology, comm->rank, peer)) %
	       nr;
}

static int make_spread(struct zcoll_parts *parts, struct zcoll_spread **result)
{
	struct zcoll_spread *spread = calloc(1, sizeof(*spread));
	int err = spread ? make_topology(parts, &spread->topology) :
			   zcoll_no_memory();

	if (err) {
		free(spread);
		return err;
	}
	spread->dock = parts->dock;
	spread->records = parts->records;
	spread->flat_tree = has_flat_tree(&spread->topology);
	spread->home = parts->home;
	parts->dock = NULL;
	parts->records = NULL;
	spread->rails = calloc(parts->size, spread->topology.nr_rails);
	err = spread->rails ? zcoll_dock_moor(spread->dock, parts->rank,
					      parts->size, spread->records) :
			      zcoll_no_memory();
	if (err) {
		zcoll_spread_destroy(spread);
		return err;
	}
	use_rails(spread, parts->rank,
		  parts->rails ?: BIT(spread->topology.nr_rails) - 1);
	*result = spread;
	return 0;
}

/* Also checks that all ranks have the same members in mind. */
static int synchronize(struct zcoll_comm *comm)
{
	struct zcoll_node *node = comm->node;
	struct zcoll_call call = {
		.signature.opcode = ZCOLL_OP_INIT,
		.terms.timeout_ns = node->settings.timeout_ns,
	};
	unsigned int rails = comm->spread->rails_in_use;
	int err = zcoll_node_error(node);

	if (err) {
		zcoll_set_error("%s (ranks counted within the node of rank %d)",
				zcoll_last_error(), comm->rank);
		zcoll_dock_fail(node->dock, err, zcoll_last_error());
		return err;
	}
	err = zcoll_check_rails(comm, &rails);
	if (err)
		return err;
	if (rails != comm->spread->rails_in_use)
		use_rails(comm->spread, comm->rank, rails);
	for (int rank = 0; rank < comm->size; rank++)
		call.signature.count = hash_mix(
			call.signature.count, comm->spread->records[rank].dock);
	return zcoll_roll_call(comm, &call, NULL);
}

int zcoll_spread_adopt(struct zcoll_parts *parts, struct zcoll_comm **comm)
{
	struct zcoll_spread *spread = NULL;
	struct zcoll_node *node = parts->node;
	int err = node->size < parts->size ? make_spread(parts, &spread) : 0;

	if (!err) {
		node->outer_rank = parts->rank;
		parts->node = NULL;
		err = zcoll_comm_adopt(node, spread, comm);
	}
	zcoll_parts_free(parts);
	if (err)
		return err;
	return spread ? synchronize(*comm) : zcoll_node_error(node);
}

static int take_records(struct zcoll_parts *parts, const struct zcoll_comm *old,
			const struct zcoll_recruit *recruits)
{
	if (!old->spread)
		return 0;
	parts->records = calloc(parts->size, sizeof(*parts->records));
	if (!parts->records)
		return zcoll_no_memory();
	for (int rank = 0; rank < parts->size; rank++) {
		parts->records[rank] =
			old->spread->records[recruits[rank].seat.old_rank];
		parts->records[rank].dock = recruits[rank].dock;
	}
	return 0;
}

/*
 * Copies take the rails in turn. All ranks count them alike until a failure, so
 * a shrink does not go by the count.
 */
static unsigned int next_home(const struct zcoll_comm *old, int size)
{
	struct zcoll_spread *spread = old->spread;

	if (!spread)
		return 0;
	if (size < old->size || spread->shrunk)
		return spread->home;
	return spread->home + ++spread->nr_copies;
}

int zcoll_spread_derive(struct zcoll_parts *parts, const struct zcoll_comm *old,
			const struct zcoll_recruit *recruits, int size,
			struct zcoll_comm **comm)
{
	struct zcoll_seat *seats = calloc(old->node->size, sizeof(*seats));
	int nr_seats = 0, err;

	parts->size = size;
	parts->home = next_home(old, size);
	/* Only a shrink tries again the rails that have been lost. */
	if (old->spread && !old->spread->shrunk)
		parts->rails = old->spread->rails_in_use;
	err = seats ? take_records(parts, old, recruits) : zcoll_no_memory();
	for (int rank = 0; !err && rank < size; rank++) {
		struct zcoll_seat seat = recruits[rank].seat;

		if (seat.old_rank == old->rank)
			parts->rank = rank;
		seat.old_rank = zcoll_local_rank(old, seat.old_rank);
		if (seat.old_rank >= 0)
			seats[nr_seats++] = seat;
	}
	if (!err)
		err = zcoll_node_derive(parts->node, old->node, seats,
					nr_seats);
	free(seats);
	/* An absence leaves a whole communicator, which can be shrunk in turn. */
	if (!err || zcoll_is_absence(err))
		return zcoll_spread_adopt(parts, comm);
	zcoll_parts_free(parts);
	return err;
}
