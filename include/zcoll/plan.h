/* SPDX-License-Identifier: MIT */
/*
 * Plans: collectives as data, to write, read, transform and run. Partitions:
 * ways to cut a buffer among ranks. Errors and structures follow zcoll.h.
 *
 * Only zcoll_plan_run(), zcoll_scatter_parts() and zcoll_gather_parts() are
 * collective. Partitions and committed plans never change, so any number of
 * threads and operations may use one at once.
 */
#ifndef ZCOLL_PLAN_H
#define ZCOLL_PLAN_H

#include <zcoll/zcoll.h>

#ifdef __cplusplus
extern "C" {
#endif

struct zcoll_partition;
struct zcoll_plan;

/* @count elements, from element @offset of a buffer. */
struct zcoll_interval {
	size_t offset;
	size_t count;
};

/*
 * A user's partition. Called with @index 0, 1, 2 and so on for each part: fills
 * in that interval of @part and returns 1, or returns 0 if it has no more. A
 * negative errno is passed on to the caller.
 */
typedef int (*zcoll_partition_fn)(int part, size_t index,
				  struct zcoll_interval *interval, void *arg);

/**
 * zcoll_partition_create() - cut a buffer as a function says
 * @count: elements in the buffer
 * @nr_parts: 1 or more
 * @fn: gives each part's intervals, which may overlap and leave gaps
 * @arg: passed to @fn; neither is used once this returns
 * @partition: receives it
 */
ZCOLL_API int zcoll_partition_create(size_t count, int nr_parts,
				     zcoll_partition_fn fn, void *arg,
				     struct zcoll_partition **partition);

/**
 * zcoll_partition_axis() - cut a dense, row-major array along one axis
 * @shape: its length along each axis
 * @nr_axes: 1 or more
 * @axis: the one to cut
 * @nr_parts: 1 or more
 * @lengths: of each part along @axis, which they add up to; NULL: even, the
 *           first parts being one longer where it does not divide
 * @partition: receives it
 *
 * A part, packed, is a row-major array of that length along @axis.
 */
ZCOLL_API int zcoll_partition_axis(const size_t *shape, size_t nr_axes,
				   size_t axis, int nr_parts,
				   const size_t *lengths,
				   struct zcoll_partition **partition);

/** zcoll_partition_count() - set @count to the elements in @part */
ZCOLL_API int zcoll_partition_count(const struct zcoll_partition *partition,
				    int part, size_t *count);

/** zcoll_partition_destroy() - free it, even with operations under way; or NULL */
ZCOLL_API int zcoll_partition_destroy(struct zcoll_partition *partition);

/**
 * zcoll_scatter_parts() - copy part r of @root's @in, packed, to rank r's @out
 *
 * It is zcoll_scatterv(), which other ranks may call instead. Only @root needs
 * @in and @partition. @count is the elements of @out, which @in must not overlap.
 */
ZCOLL_API int zcoll_scatter_parts(struct zcoll_comm *comm, const void *in,
				  const struct zcoll_partition *partition,
				  void *out, size_t count, enum zcoll_type type,
				  int root, const struct zcoll_opts *opts);

/**
 * zcoll_gather_parts() - copy rank r's @in to part r of @root's @out
 *
 * The reverse, and zcoll_gatherv(). No intervals of @partition may overlap.
 */
ZCOLL_API int zcoll_gather_parts(struct zcoll_comm *comm, const void *in,
				 size_t count, void *out,
				 const struct zcoll_partition *partition,
				 enum zcoll_type type, int root,
				 const struct zcoll_opts *opts);

/* The library provides the scratch. Steps must write it before they read it. */
enum zcoll_plan_buffer {
	ZCOLL_PLAN_NONE,
	ZCOLL_PLAN_IN, /* never written */
	ZCOLL_PLAN_OUT,
	ZCOLL_PLAN_TMP, /* scratch, of the plan's type */
	ZCOLL_PLAN_ACC, /* scratch, of partial results */
};

/* @offset is in elements. Only zcoll_plan_add_part() reads @packed. */
struct zcoll_plan_place {
	enum zcoll_plan_buffer buffer;
	int packed;
	size_t offset;
};

/*
 * A result in ZCOLL_PLAN_ACC is partial: for 8- and 16-bit floats it is f32. Any
 * other is final: divided for ZCOLL_AVG, and rounded. An operand that is not
 * partial is first multiplied by this rank's scale, for ZCOLL_PREMUL_SUM.
 */
enum zcoll_plan_action {
	ZCOLL_PLAN_SEND, /* message = left */
	ZCOLL_PLAN_RECV, /* to = message */
	ZCOLL_PLAN_RECV_REDUCE, /* to = left op right; NONE is the message */
	ZCOLL_PLAN_COPY, /* to = left */
	ZCOLL_PLAN_REDUCE, /* to = left op right, or left if right is NONE */
};

/* Start only when all earlier steps of the lane have finished. */
#define ZCOLL_PLAN_FENCE (1U << 0)
/* The message is partial. Only ZCOLL_PLAN_RECV_REDUCE needs to be told. */
#define ZCOLL_PLAN_PARTIAL (1U << 1)

/**
 * struct zcoll_plan_step - one step of a plan
 * @size: sizeof(struct zcoll_plan_step)
 * @action: what it does
 * @flags: ZCOLL_PLAN_FENCE and ZCOLL_PLAN_PARTIAL
 * @lane: steps of one lane start in order; lanes are independent
 * @peer: the other rank of a send or a receive
 * @tag: the nth send to a rank with one tag matches its nth receive with that
 *       tag; those sends must share a lane, and so must those receives
 * @rail: which rail a transfer between nodes takes
 * @count: elements, in each place and in the message
 * @to: what is written; it is exactly an operand, or overlaps none
 * @left: what is read; stands for the earlier ranks
 * @right: the other operand
 * @meta: for observers; copied
 * @nr_meta: its length
 *
 * A send may wait for its receive. Start both directions of an exchange before
 * a fence.
 */
struct zcoll_plan_step {
	size_t size;
	enum zcoll_plan_action action;
	uint32_t flags;
	uint32_t lane;
	int peer;
	uint32_t tag;
	uint32_t rail;
	size_t count;
	struct zcoll_plan_place to;
	struct zcoll_plan_place left;
	struct zcoll_plan_place right;
	const struct zcoll_meta *meta;
	size_t nr_meta;
};

/**
 * struct zcoll_plan_spec - what a plan is for; all of it is copied
 * @size: sizeof(struct zcoll_plan_spec)
 * @comm: gives @rank, @nr_ranks, @nodes and @nr_rails; or NULL
 * @rank: whose part of the collective the plan is
 * @nr_ranks: in the communicator that will run it
 * @nodes: by rank, a number below @nr_ranks that the ranks of a node share;
 *         NULL: one node
 * @nr_rails: between nodes; 0 means 1
 * @type: of the elements
 * @reduction: of the steps that reduce
 * @divisor: of ZCOLL_AVG; 0: @nr_ranks, or what a built-in planner needs
 * @slice: elements of each block in a slice of a pipeline; 0: the default
 * @meta: for observers, who get it before that of each run's options
 * @nr_meta: its length
 */
struct zcoll_plan_spec {
	size_t size;
	const struct zcoll_comm *comm;
	int rank;
	int nr_ranks;
	const int *nodes;
	int nr_rails;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	unsigned int divisor;
	size_t slice;
	const struct zcoll_meta *meta;
	size_t nr_meta;
};

/* For C callers, like ZCOLL_OPTS(). */
#define ZCOLL_PLAN_SPEC(...)                                                \
	(&(struct zcoll_plan_spec){ .size = sizeof(struct zcoll_plan_spec), \
				    __VA_ARGS__ })
#define ZCOLL_PLAN_STEP(...)                                                \
	(&(struct zcoll_plan_step){ .size = sizeof(struct zcoll_plan_step), \
				    __VA_ARGS__ })

/** zcoll_plan_create() - an empty plan, to add steps to and then commit */
ZCOLL_API int zcoll_plan_create(const struct zcoll_plan_spec *spec,
				struct zcoll_plan **plan);

/**
 * zcoll_plan_add() - append @step to its lane of an uncommitted plan
 *
 * After an error the plan cannot be committed, so one test at the end will do.
 */
ZCOLL_API int zcoll_plan_add(struct zcoll_plan *plan,
			     const struct zcoll_plan_step *step);

/**
 * zcoll_plan_add_part() - the same, once for each interval of @part
 *
 * The interval gives the count, and moves each place on by its offset; a packed
 * place moves on by the counts so far. Only the first step keeps the fence. The
 * peer must cut its side into the same counts.
 */
ZCOLL_API int zcoll_plan_add_part(struct zcoll_plan *plan,
				  const struct zcoll_plan_step *step,
				  const struct zcoll_partition *partition,
				  int part);

/**
 * zcoll_plan_commit() - check a plan, and make it ready to read and run
 *
 * -EINVAL names a step that is malformed, or that races with another. Steps are
 * numbered from 0, by lane and then in the order in which they were added.
 */
ZCOLL_API int zcoll_plan_commit(struct zcoll_plan *plan);

/**
 * zcoll_plan_builtin() - a planner's plan, committed
 * @spec: what it is for
 * @operation: "barrier", "allreduce", "reduce", "reduce_scatter", "broadcast",
 *             "allgather", "gather", "scatter", "alltoall", "scan" or "exscan"
 * @algorithm: as in &struct zcoll_opts; NULL: the cheapest by the cost model
 * @count: as in the operation's own call
 * @root: as in the operation's own call, or 0
 * @plan: receives it
 *
 * -EOPNOTSUPP if the algorithm cannot do this.
 */
ZCOLL_API int zcoll_plan_builtin(const struct zcoll_plan_spec *spec,
				 const char *operation, const char *algorithm,
				 size_t count, int root,
				 struct zcoll_plan **plan);

/**
 * zcoll_plan_transform() - a committed plan made from another
 * @plan: a committed one
 * @name: "stripe"; or, if a planner made @plan, "pipeline" or "nodes"
 * @result: receives the new one
 *
 * -EOPNOTSUPP if the transform does not suit the plan.
 */
ZCOLL_API int zcoll_plan_transform(const struct zcoll_plan *plan,
				   const char *name,
				   struct zcoll_plan **result);

/*
 * A user's transform: adds to @result whatever is to stand for step @index.
 * Returns 0, or a negative errno that is passed on to the caller.
 */
typedef int (*zcoll_rewrite_fn)(struct zcoll_plan *result,
				const struct zcoll_plan_step *step,
				size_t index, void *arg);

/** zcoll_plan_rewrite() - the same, by calling @fn for each step in turn */
ZCOLL_API int zcoll_plan_rewrite(const struct zcoll_plan *plan,
				 zcoll_rewrite_fn fn, void *arg,
				 struct zcoll_plan **result);

/**
 * struct zcoll_plan_info - a summary of a committed plan
 * @size: sizeof(struct zcoll_plan_info), set by the caller
 * @nr_steps: in the plan
 * @in_count: elements of the input that they reach
 * @out_count: elements of the output that they reach
 * @scratch_bytes: that a run needs, unless it is in place
 * @algorithm: that made exactly these steps, or empty
 * @meta: the plan's own, valid for as long as it is
 * @nr_meta: its length
 */
struct zcoll_plan_info {
	size_t size;
	size_t nr_steps;
	size_t in_count;
	size_t out_count;
	size_t scratch_bytes;
	char algorithm[64];
	const struct zcoll_meta *meta;
	size_t nr_meta;
};

/** zcoll_plan_get_info() - fill @info for a committed plan */
ZCOLL_API int zcoll_plan_get_info(const struct zcoll_plan *plan,
				  struct zcoll_plan_info *info);

/** zcoll_plan_get_step() - fill @step, whose size is set, for a committed plan */
ZCOLL_API int zcoll_plan_get_step(const struct zcoll_plan *plan, size_t index,
				  struct zcoll_plan_step *step);

/**
 * zcoll_plan_run() - collective: each rank runs its own committed plan
 * @comm: has the plan's rank and size
 * @plan: the operation keeps it alive
 * @in: the input; if @out overlaps it, the steps read a copy
 * @in_count: its elements
 * @out: the output
 * @out_count: its elements
 * @opts: options, or NULL; they have no algorithm
 *
 * Steps that leave their buffers are -EINVAL. Sends and receives that do not
 * pair up are -EPROTO, and plans that wait for each other are -ETIMEDOUT.
 */
ZCOLL_API int zcoll_plan_run(struct zcoll_comm *comm, struct zcoll_plan *plan,
			     const void *in, size_t in_count, void *out,
			     size_t out_count, const struct zcoll_opts *opts);

/** zcoll_plan_destroy() - give up the handle, which may be NULL */
ZCOLL_API int zcoll_plan_destroy(struct zcoll_plan *plan);

#ifdef __cplusplus
}
#endif

#endif /* ZCOLL_PLAN_H */
