// SPDX-License-Identifier: MIT
/* Which ranks of a communicator are on which node, and the host's links between them. */
#include "mpi/across/nodes.h"

/* Each uses up one of the host's communicators; MPICH has 2,048. */
#define MAX_LINKS 128

bool nodes_outlive_host;
static unsigned int nr_links;

/* Sets @node_of, and returns the number of nodes. @table has @slots zeroes, a power of two. */
static int number_nodes(const struct rank_info *ranks, int size, int *node_of,
			int *table, size_t slots)
{
	int nr = 0;

	for (int rank = 0; rank < size; rank++) {
		size_t slot = ranks[rank].node & (slots - 1);

		while (table[slot] &&
		       ranks[table[slot] - 1].node != ranks[rank].node)
			slot = (slot + 1) & (slots - 1);
		node_of[rank] = table[slot] ? node_of[table[slot] - 1] : nr++;
		table[slot] = rank + 1;
	}
	return nr;
}

static void sort_ranks(struct nodes *nodes, const struct comm *comm)
{
	int *filled = nodes->alike;

	for (int rank = 0; rank < comm->size; rank++)
		nodes->starts[nodes->node_of[rank] + 1]++;
	nodes->least = comm->size;
	for (int node = 0; node < nodes->nr; node++) {
		nodes->least =
			(int)min_size(nodes->least, nodes->starts[node + 1]);
		nodes->most =
			(int)max_size(nodes->most, nodes->starts[node + 1]);
		nodes->starts[node + 1] += nodes->starts[node];
	}
	nodes->consecutive = true;
	for (int rank = 0; rank < comm->size; rank++) {
		int node = nodes->node_of[rank];
		int index = nodes->starts[node] + filled[node]++;

		nodes->ranks[index] = rank;
		nodes->consecutive &= index == rank;
	}
	nodes->ours = nodes->node_of[comm->rank];
	nodes->place = nodes_place_of(nodes, comm->rank);
	for (int node = 0; node < nodes->nr; node++) {
		const int *ranks = nodes_ranks(nodes, node);

		nodes->firsts[node] = ranks[0];
		nodes->lasts[node] = ranks[nodes_size(nodes, node) - 1];
		nodes->alike[node] =
			nodes->place < nodes->least ? ranks[nodes->place] : -1;
	}
}

struct nodes *nodes_create(const struct comm *comm,
			   const struct rank_info *ranks)
{
	size_t size = comm->size, slots = round_up_pow2(2 * size);
	struct nodes *nodes;
	handle links;
	int *table;

	/* A duplicate would copy the program's attributes. */
	if (!all_agree(comm, load_relaxed(&nr_links) < MAX_LINKS) ||
	    host.Comm_split(comm->handle, 0, comm->rank, &links))
		return NULL;
	host.Comm_set_errhandler(links, host.errors_return);
	__atomic_fetch_add(&nr_links, 1, __ATOMIC_RELAXED);
	nodes = host_must_alloc(comm->handle,
				sizeof(*nodes) + 2 * size * sizeof(int));
	nodes->refs = 1;
	nodes->links = links;
	nodes->node_of = (int *)(nodes + 1);
	nodes->ranks = nodes->node_of + size;
	table = host_must_alloc(comm->handle, slots * sizeof(*table));
	nodes->nr =
		number_nodes(ranks, comm->size, nodes->node_of, table, slots);
	free(table);
	nodes->starts = host_must_alloc(comm->handle,
					(4 * nodes->nr + 1) * sizeof(int));
	nodes->firsts = nodes->starts + nodes->nr + 1;
	nodes->lasts = nodes->firsts + nodes->nr;
	nodes->alike = nodes->lasts + nodes->nr;
	sort_ranks(nodes, comm);
	return nodes;
}

struct nodes *nodes_get(struct nodes *nodes)
{
	__atomic_fetch_add(&nodes->refs, 1, __ATOMIC_RELAXED);
	return nodes;
}

void nodes_put(struct nodes *nodes)
{
	if (!nodes || __atomic_sub_fetch(&nodes->refs, 1, __ATOMIC_ACQ_REL))
		return;
	if (!nodes_outlive_host)
		host.Comm_free(&nodes->links);
	__atomic_fetch_sub(&nr_links, 1, __ATOMIC_RELAXED);
	free(nodes->starts);
	free(nodes);
}

int nodes_new_tag(struct nodes *nodes)
{
	return nodes->last_tag < ABI_MAX_TAG ? ++nodes->last_tag : -1;
}

int nodes_place_of(const struct nodes *nodes, int rank)
{
	const int *ranks = nodes_ranks(nodes, nodes->ours);
	int place = 0;

	while (nodes->node_of[rank] == nodes->ours && ranks[place] != rank)
		place++;
	return place;
}

struct group nodes_group(struct operation *op, const int *ranks, int root)
{
	const struct nodes *nodes = op->comm->nodes;

	return (struct group){
		.op = op,
		.links = nodes->links,
		.nr = nodes->nr,
		.me = nodes->ours,
		.ranks = ranks,
		.stand_in = root < 0 ? -1 : nodes->node_of[root],
		.stand_in_rank = root,
	};
}
