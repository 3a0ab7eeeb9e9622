// SPDX-License-Identifier: MIT
/* The topology of a communicator: which ranks share a node. */
#include <stdlib.h>

#include "base/error.h"
#include "plan/plan.h"

/* Until the ranks are placed, @position maps a label to its node, plus 1. */
static void number_nodes(struct zcoll_topology *topology, const int *labels)
{
	for (int rank = 0; rank < topology->size; rank++) {
		int *known = &topology->position[labels ? labels[rank] : 0];

		if (!*known)
			*known = ++topology->nr_nodes;
		topology->node[rank] = *known - 1;
		topology->first[*known - 1]++;
	}
}

/* A counting sort: @first holds the nodes' sizes, then ends, then starts. */
static void place_ranks(struct zcoll_topology *topology)
{
	int end = 0;

	for (int node = 0; node <= topology->nr_nodes; node++) {
		if (topology->first[node] > topology->widest)
			topology->widest = topology->first[node];
		if (node < topology->nr_nodes &&
		    topology->first[node] < topology->narrowest)
			topology->narrowest = topology->first[node];
		end += topology->first[node];
		topology->first[node] = end;
	}
	for (int rank = topology->size - 1; rank >= 0; rank--) {
		int position = --topology->first[topology->node[rank]];

		topology->position[rank] = position;
		topology->order[position] = rank;
		topology->interleaved |= position != rank;
	}
}

int zcoll_topology_init(struct zcoll_topology *topology, int size,
			const int *labels, int nr_rails)
{
	int *tables;

	if (size < 1)
		return zcoll_error(-EINVAL, "a topology of %d ranks", size);
	if (nr_rails < 1 || nr_rails > ZCOLL_MAX_PLAN_RAILS)
		return zcoll_error(-EINVAL, "%d rails: there can be 1 to %d",
				   nr_rails, ZCOLL_MAX_PLAN_RAILS);
	for (int rank = 0; labels && rank < size; rank++)
		if (labels[rank] < 0 || labels[rank] >= size)
			return zcoll_error(-EINVAL,
					   "rank %d is on node %d, not 0 to %d",
					   rank, labels[rank], size - 1);
	tables = calloc(4 * (size_t)size + 1, sizeof(*tables));
	if (!tables)
		return zcoll_no_memory();
	*topology = (struct zcoll_topology){
		.size = size,
		.narrowest = size,
		.nr_rails = nr_rails,
		.node = tables,
		.position = tables + size,
		.order = tables + 2 * (size_t)size,
		.first = tables + 3 * (size_t)size,
		.costs = zcoll_default_costs,
	};
	number_nodes(topology, labels);
	place_ranks(topology);
	topology->most_shares =
		(topology->widest - 1) / topology->narrowest + 1;
	return 0;
}

void zcoll_topology_free(struct zcoll_topology *topology)
{
	free(topology->node);
	*topology = (struct zcoll_topology){};
}
