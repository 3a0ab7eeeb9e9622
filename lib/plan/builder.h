/* SPDX-License-Identifier: MIT */
/*
 * The plan builder, with which planners emit steps. A planner solves a task
 * among a group of ranks. It starts after a fence, and the code that follows it
 * must set another. Steps of no elements are left out, unless the message
 * itself matters.
 */
#ifndef ZCOLL_PLAN_BUILDER_H
#define ZCOLL_PLAN_BUILDER_H

#include "plan/problem.h"

struct part {
	struct zcoll_place at;
	size_t count;
};

/**
 * struct blocks - a part for each member of a group
 * @nr: number of blocks
 * @dense: each starts where the one before ends
 * @base: what offsets count from
 * @list: the blocks; or, if NULL:
 * @weights: block i has @count times (@weights[i + 1] - @weights[i]); or:
 * @count: elements in each
 * @extra: the first so many have one more
 * @stride: from one block to the next, not counting @extra
 */
struct blocks {
	int nr;
	bool dense;
	struct zcoll_place base;
	const struct part *list;
	const int *weights;
	size_t count;
	size_t extra;
	size_t stride;
};

/**
 * struct group - a set of ranks, whose members are numbered from 0
 * @size: number of members
 * @me: our number
 * @ranks: the rank of each member; or, if NULL:
 * @owners: member j is the rank of node j that owns @share; else rank j
 * @share: see @owners
 * @gap: if not 0, member @gap - 1 of the above is left out
 */
struct group {
	int size;
	int me;
	const int *ranks;
	bool owners;
	int share;
	int gap;
};

/*
 * An operation among @group. A reduction's @in or @ins may be partial, if so on
 * all members, and so may its @out. Every member has @outs of a gather and @ins
 * of a scatter, for their counts, unless those are private. With @by_nodes a
 * scan among all ranks follows the communicator's tree, not the group's.
 */
struct task {
	struct group group;
	int root;
	struct part in;
	struct part out;
	struct blocks ins;
	struct blocks outs;
	bool by_nodes;
};

/**
 * struct builder - a plan under construction
 * @plan: the steps so far
 * @problem: being solved
 * @topology: the problem's topology
 * @lane: of new steps, and their tag
 * @fence: the next step gets a fence
 * @keep_empty: empty messages are sent
 * @top: where free scratch starts, by buffer
 * @allocations: see zcoll_builder_alloc()
 */
struct builder {
	struct zcoll_steps *plan;
	const struct zcoll_problem *problem;
	const struct zcoll_topology *topology;
	uint32_t lane;
	bool fence;
	bool keep_empty;
	size_t top[ZCOLL_NR_BUFFERS];
	struct allocation *allocations;
};

typedef void planner_fn(struct builder *builder, const struct task *task);

/* Indexed by pattern; NULL if unsupported. Groups have at least two members. */
typedef planner_fn *const planner_table[ZCOLL_NR_PATTERNS];

extern planner_table zcoll_direct_planner, zcoll_tree_planner,
	zcoll_doubling_planner, zcoll_bruck_planner, zcoll_halving_planner,
	zcoll_ring_planner;

planner_fn *zcoll_planner_of(int algorithm, enum zcoll_pattern pattern);

/* Runs @planner between two fences; a group of one needs none. */
void zcoll_builder_solve(struct builder *builder, planner_fn *planner,
			 const struct task *task);

/* Solves the whole problem's @task with @planner between the nodes only. */
void zcoll_builder_by_nodes(struct builder *builder, planner_fn *planner,
			    const struct task *task);

/*
 * Returns zeroed memory that lasts until zcoll_builder_release(). On failure it
 * returns NULL and fails the plan.
 */
void *zcoll_builder_alloc(struct builder *builder, size_t nr, size_t size);
void zcoll_builder_release(struct builder *builder);

void zcoll_builder_send(struct builder *builder, const struct group *group,
			int peer, struct part from);
void zcoll_builder_recv(struct builder *builder, const struct group *group,
			int peer, struct part to);

/* to = own op message, or the reverse if the peer is the earlier member. */
void zcoll_builder_recv_reduce(struct builder *builder,
			       const struct group *group, int peer,
			       bool partial, struct part to, struct part own);
void zcoll_builder_copy(struct builder *builder, struct part to,
			struct part from);
void zcoll_builder_reduce(struct builder *builder, struct part to,
			  struct part left, struct part right);

/* Makes @to the reduction of @from alone. */
void zcoll_builder_reduce_one(struct builder *builder, struct part to,
			      struct part from);

/* An operand as it may be sent: scaled first, if the problem has a scale. */
struct part zcoll_builder_sendable(struct builder *builder,
				   struct part operand);

/* Combines @nr operands into @to, by the tree. */
void zcoll_builder_fold(struct builder *builder, struct part to,
			const struct part *operands, int nr);

/*
 * Starts to receive every other member's operand, which has the form of @own.
 * Returns them all by member, to be folded after a fence; or NULL, having
 * failed the plan.
 */
struct part *zcoll_builder_collect(struct builder *builder,
				   const struct group *group, struct part own);

/* Dense blocks with the counts of @blocks, at offset 0 of no buffer. */
struct blocks zcoll_blocks_shape(struct builder *builder,
				 const struct blocks *blocks);

/* The same in new scratch of @buffer's type. */
struct blocks zcoll_blocks_mirror(struct builder *builder,
				  const struct blocks *blocks,
				  enum zcoll_buffer buffer);

/* Copies @nr blocks, from block @first of @from to block @start of @to. */
void zcoll_blocks_copy(struct builder *builder, const struct blocks *to,
		       int start, const struct blocks *from, int first, int nr);

/* @blocks if they are dense, else a copy that is. */
struct blocks zcoll_blocks_pack(struct builder *builder,
				const struct blocks *blocks);

static inline void fence(struct builder *builder)
{
	builder->fence = true;
}

static inline bool is_partial(const struct builder *builder, struct part part)
{
	return zcoll_holds_partials(builder->plan, part.at.buffer);
}

/* Whether operands like @part have the accumulator's type in messages. */
static inline bool travels_partial(const struct builder *builder,
				   struct part part)
{
	return is_partial(builder, part) || builder->problem->scaled;
}

static inline struct part scratch(struct builder *builder, bool partial,
				  size_t count)
{
	enum zcoll_buffer buffer = partial ? ZCOLL_ACC : ZCOLL_TMP;
	struct part part = { { buffer, builder->top[buffer] }, count };

	builder->top[buffer] += count;
	return part;
}

static inline struct part subpart(struct part part, size_t offset, size_t count)
{
	part.at.offset += offset;
	part.count = count;
	return part;
}

static inline struct part block(const struct blocks *blocks, int i)
{
	struct part base = { blocks->base, 0 };
	const int *weights = blocks->weights;

	if (blocks->list)
		return subpart(base, blocks->list[i].at.offset,
			       blocks->list[i].count);
	if (weights)
		return subpart(base, weights[i] * blocks->count,
			       (weights[i + 1] - weights[i]) * blocks->count);
	return subpart(base, i * blocks->stride + min_size(i, blocks->extra),
		       blocks->count + ((size_t)i < blocks->extra));
}

/* Blocks @lo to @hi - 1, at least one, of dense @blocks. */
static inline struct part span(const struct blocks *blocks, int lo, int hi)
{
	struct part first = block(blocks, lo), last = block(blocks, hi - 1);

	first.count = last.at.offset + last.count - first.at.offset;
	return first;
}

static inline struct part whole(const struct blocks *blocks)
{
	return span(blocks, 0, blocks->nr);
}

/* @part in @nr blocks, as even as can be. */
static inline struct blocks cut(struct part part, int nr)
{
	return (struct blocks){
		.nr = nr,
		.dense = true,
		.base = part.at,
		.count = part.count / nr,
		.extra = part.count % nr,
		.stride = part.count / nr,
	};
}

/* The member @distance after us, round the ring; not below -@group->size. */
static inline int neighbour(const struct group *group, int distance)
{
	return (group->me + group->size + distance) % group->size;
}

#endif /* ZCOLL_PLAN_BUILDER_H */
