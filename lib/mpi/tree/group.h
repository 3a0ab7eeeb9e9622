/* SPDX-License-Identifier: MIT */
/*
 * Collectives by messages, among one rank of each node or among all ranks of a
 * communicator. Each takes about log2(members) steps. Those that reduce follow zcoll's
 * tree: at each level, runs of @half members pair off from member 0 on.
 */
#ifndef ZCOLL_MPI_TREE_GROUP_H
#define ZCOLL_MPI_TREE_GROUP_H

#include "mpi/tree/batch.h"

/**
 * struct group
 * @zcoll: carries its messages; or NULL, and then the host does, on @links
 * @me: the caller's index among the @nr members
 * @ranks: of the members; NULL if those are their indices
 * @stand_in: the index of a member that @stand_in_rank replaces, or -1
 */
struct group {
	struct operation *op;
	struct zcoll_comm *zcoll;
	handle links;
	int nr;
	int me;
	const int *ranks;
	int stand_in;
	int stand_in_rank;
};

static inline struct group group_of_zcoll(struct operation *op,
					  struct zcoll_comm *zcoll)
{
	return (struct group){ .op = op,
			       .zcoll = zcoll,
			       .nr = zcoll_size(zcoll),
			       .me = zcoll_rank(zcoll),
			       .stand_in = -1 };
}

/* Member i has the bytes of @all from @offsets[i] to @offsets[i + 1]. NULL: a barrier. */
int group_allgather(const struct group *group, char *all,
		    const size_t *offsets);

/*
 * For a group of the host's. With no @segment, takers give their room in @bytes, and get
 * the root's length. With one, all know the length, and it moves in pieces of that size.
 */
int group_broadcast(const struct group *group, int root, char *buffer,
		    size_t *bytes, size_t segment);

/* To all members if @root is -1. Otherwise none waits for the root. @in may be @out. */
int group_reduce(const struct group *group, const void *in, void *out,
		 size_t count, int root);

/*
 * The subtrees to our left are the first operands of our prefix. Returns their totals,
 * the nearest first, in memory of the operation's: one for each bit that @me has. No
 * member waits for a later one.
 */
int group_gather_left(const struct group *group, const void *in, size_t count,
		      char **totals);

/* Combines @nr of those with @out, or into it if it is @empty. */
int group_apply_left(const struct operation *op, const char *totals, int nr,
		     void *out, size_t count, bool empty);

int group_scan(const struct group *group, const void *in, void *out,
	       size_t count, bool exclusive);

#endif /* ZCOLL_MPI_TREE_GROUP_H */
