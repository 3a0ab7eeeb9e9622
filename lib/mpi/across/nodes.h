/* SPDX-License-Identifier: MIT */
/* Which ranks of a communicator are on which node, and the host's links between them. */
#ifndef ZCOLL_MPI_ACROSS_NODES_H
#define ZCOLL_MPI_ACROSS_NODES_H

#include "mpi/setup/start.h"
#include "mpi/tree/group.h"

/**
 * struct nodes - they are numbered in the order of their lowest ranks
 * @refs: atomic; a communicator and its clones share them
 * @links: the host's communicator of the same ranks, for our messages
 * @last_tag: the highest that a clone has had
 * @ours: our node
 * @place: our index among its ranks
 * @least: the number of ranks on the smallest node; @most on the largest
 * @consecutive: the ranks of each node are
 * @node_of: by rank
 * @ranks: all of them, node by node
 * @starts: where each node's begin in @ranks, and then the end
 * @firsts: each node's first rank; @lasts its last
 * @alike: each node's rank of index @place, if that is below @least
 */
struct nodes {
	size_t refs;
	handle links;
	int last_tag;
	int nr;
	int ours;
	int place;
	int least, most;
	bool consecutive;
	int *node_of;
	int *ranks;
	int *starts;
	int *firsts, *lasts, *alike;
};

/* Collective. NULL on all ranks or on none. */
struct nodes *nodes_create(const struct comm *comm,
			   const struct rank_info *ranks);

struct nodes *nodes_get(struct nodes *nodes);

/* Accepts NULL. */
void nodes_put(struct nodes *nodes);

/* Once the host has ended, its communicators must not be freed. */
extern HIDDEN bool nodes_outlive_host;

/* The same on all ranks; -1 once they have run out. */
int nodes_new_tag(struct nodes *nodes);

static inline int nodes_size(const struct nodes *nodes, int node)
{
	return nodes->starts[node + 1] - nodes->starts[node];
}

static inline const int *nodes_ranks(const struct nodes *nodes, int node)
{
	return nodes->ranks + nodes->starts[node];
}

/* The index of @rank among those of our node; 0 if it is on another. */
int nodes_place_of(const struct nodes *nodes, int rank);

/*
 * To spread the traffic between nodes, each node divides all @size ranks into runs, and
 * each of its own ranks is the proxy for one run. This is where the run of @place starts.
 */
static inline int nodes_run_start(const struct nodes *nodes, int place,
				  int size)
{
	int nr = nodes_size(nodes, nodes->ours);

	return (int)(((int64_t)place * size + nr - 1) / nr);
}

/* The proxy for @rank on @node. */
static inline int nodes_proxy(const struct nodes *nodes, int node, int rank,
			      int size)
{
	return nodes_ranks(
		nodes, node)[(int64_t)rank * nodes_size(nodes, node) / size];
}

/* The group of one of @ranks a node. A @root that is not -1 stands in for its node's. */
struct group nodes_group(struct operation *op, const int *ranks, int root);

static inline void nodes_batch(struct batch *batch, struct operation *op,
			       size_t most)
{
	batch_init(batch, op, NULL, op->comm->nodes->links, most);
}

#endif /* ZCOLL_MPI_ACROSS_NODES_H */
