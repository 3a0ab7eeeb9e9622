/* SPDX-License-Identifier: MIT */
/*
 * One rank's part of a collective, as data. Nothing in this folder does I/O.
 *
 * Order. A plan is an array of steps, sorted by lane. Lanes are independent,
 * and must all be kept going. The steps of a lane start in array order, and one
 * with @fence starts only when all before it in its lane have finished. A local
 * step finishes as it starts; a transfer finishes at some time after its
 * partner has started, so nothing relies on buffering.
 *
 * Pairing. The nth send from a to b with some tag meets b's nth receive from a
 * with that tag; those sends are all in one lane, and so are those receives.
 * They agree on @count, which may be 0, and on whether they carry partials.
 *
 * Arithmetic. ZCOLL_ACC holds partial results, in the accumulator's type; the
 * other buffers have the call's type. In a step that reduces, an operand of the
 * call's type is raw: it is widened, and for ZCOLL_PREMUL_SUM multiplied by this
 * rank's scale (such a plan never sends raw data). A result of the call's type
 * is final: divided by @divisor for ZCOLL_AVG, and rounded. The other steps move
 * bits. A result is exactly one of its operands, or overlaps none.
 *
 * In place. Plans hold where input and output are the same, and where one is
 * the rank's own block of the other; a copy onto itself is then to be skipped.
 * For any other overlap, and for alltoall, first copy the input aside.
 */
#ifndef ZCOLL_PLAN_PLAN_H
#define ZCOLL_PLAN_PLAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum zcoll_buffer {
	ZCOLL_NOWHERE,
	ZCOLL_IN, /* never written */
	ZCOLL_OUT,
	ZCOLL_TMP, /* scratch of the call's type */
	ZCOLL_ACC, /* scratch of the accumulator's type */
	ZCOLL_NR_BUFFERS,
};

/* With a step's count, a partition. @offset is in the buffer's own elements. */
struct zcoll_place {
	enum zcoll_buffer buffer;
	size_t offset;
};

enum zcoll_step_kind {
	ZCOLL_STEP_SEND, /* message = left */
	ZCOLL_STEP_RECV, /* to = message */
	ZCOLL_STEP_RECV_REDUCE, /* to = left op right; NOWHERE is the message */
	ZCOLL_STEP_COPY, /* to = left */
	ZCOLL_STEP_REDUCE, /* to = left op right, or left if right is NOWHERE */
};

/**
 * struct zcoll_step
 * @kind: see &enum zcoll_step_kind
 * @fence: wait for all earlier steps of the lane
 * @partial: the message has the accumulator's type; the builder sets it for a
 *           send or a plain receive
 * @rail: which of the topology's rails a transfer between nodes takes
 * @lane: never less than the previous step's
 * @peer: of a transfer
 * @tag: of a transfer
 * @meta: opaque, 0 from planners; transforms copy it to the steps they derive
 * @count: elements, in each place and in the message
 * @to: what is written
 * @left: what is read; stands for the earlier ranks
 * @right: the other operand
 */
struct zcoll_step {
	uint8_t kind;
	bool fence;
	bool partial;
	uint8_t rail;
	uint32_t lane;
	int peer;
	uint32_t tag;
	uint32_t meta;
	size_t count;
	struct zcoll_place to;
	struct zcoll_place left;
	struct zcoll_place right;
};

/**
 * struct zcoll_steps - a plan; all zeroes is an empty one
 * @step: the array
 * @nr: its length
 * @capacity: its capacity
 * @nr_lanes: one more than the last step's lane
 * @divisor: of ZCOLL_AVG
 * @extent: elements of each buffer that the steps reach; scratch needs so many
 * @algorithm: the one that made it, if a planner did
 * @partial_in: ZCOLL_IN holds partial results, as ZCOLL_ACC does
 * @err: the first failure to add a step
 */
struct zcoll_steps {
	struct zcoll_step *step;
	size_t nr;
	size_t capacity;
	uint32_t nr_lanes;
	unsigned int divisor;
	size_t extent[ZCOLL_NR_BUFFERS];
	int algorithm;
	bool partial_in;
	int err;
};

static inline bool zcoll_holds_partials(const struct zcoll_steps *plan,
					enum zcoll_buffer buffer)
{
	return buffer == ZCOLL_ACC || (buffer == ZCOLL_IN && plan->partial_in);
}

static inline bool zcoll_step_is_transfer(const struct zcoll_step *step)
{
	return step->kind <= ZCOLL_STEP_RECV_REDUCE;
}

/* Appends a copy of @step. Returns @plan->err: one test at the end will do. */
int zcoll_steps_add(struct zcoll_steps *plan, const struct zcoll_step *step);

/* Leaves an empty plan. */
void zcoll_steps_free(struct zcoll_steps *plan);

/* Seconds, and bytes a second. */
struct zcoll_wire {
	double latency;
	double bandwidth;
};

/**
 * struct zcoll_costs - the machine, for the cost model; the same on all ranks
 * @local: between two ranks of a node
 * @network: one rail, which a node's ranks share
 * @overhead: seconds that a rank spends on starting a message
 * @memory: bytes a second that a rank copies or combines
 */
struct zcoll_costs {
	struct zcoll_wire local;
	struct zcoll_wire network;
	double overhead;
	double memory;
};

extern const struct zcoll_costs zcoll_default_costs;

#define ZCOLL_MAX_PLAN_RAILS 16

/**
 * struct zcoll_topology - made once for a communicator; the same on all ranks
 * @size: ranks
 * @nr_nodes: numbered in the order of their lowest ranks
 * @widest: ranks on the fullest node
 * @narrowest: and on the emptiest
 * @most_shares: that one rank owns, when a node's data is cut into @widest. A
 *               topology whose ranks stand for nodes has that of the real one.
 * @nr_rails: 1 or more
 * @interleaved: some node's ranks are not consecutive
 * @node: by rank
 * @position: by rank, its index in @order
 * @order: the ranks by node, then by rank: the leaves of the reduction tree
 * @first: by node, where it starts in @order; then @size
 * @costs: the defaults, at first
 */
struct zcoll_topology {
	int size;
	int nr_nodes;
	int widest;
	int narrowest;
	int most_shares;
	int nr_rails;
	bool interleaved;
	int *node;
	int *position;
	int *order;
	int *first;
	struct zcoll_costs costs;
};

/* Ranks with equal @labels, each in [0, @size), share a node. NULL: all do. */
int zcoll_topology_init(struct zcoll_topology *topology, int size,
			const int *labels, int nr_rails);
void zcoll_topology_free(struct zcoll_topology *topology);

enum zcoll_pattern {
	ZCOLL_PATTERN_BARRIER,
	ZCOLL_PATTERN_ALLREDUCE,
	ZCOLL_PATTERN_REDUCE,
	ZCOLL_PATTERN_REDUCE_SCATTER,
	ZCOLL_PATTERN_BROADCAST,
	ZCOLL_PATTERN_ALLGATHER,
	ZCOLL_PATTERN_GATHER,
	ZCOLL_PATTERN_SCATTER,
	ZCOLL_PATTERN_ALLTOALL,
	ZCOLL_PATTERN_SCAN,
	ZCOLL_PATTERN_EXSCAN,
	ZCOLL_NR_PATTERNS,
};

/**
 * struct zcoll_problem - a call, as one rank sees it
 * @topology: the communicator's
 * @pattern: the operation
 * @rank: whose plan this is
 * @root: 0 if the operation has none
 * @count: elements in a block; if @uneven, in a buffer that has no bounds
 * @uneven: a v-form, on all ranks
 * @in_bounds: if @uneven and this rank's input has blocks: the byte at which
 *             each starts, and the end
 * @out_bounds: the same for the output
 * @size: bytes in an element
 * @acc_size: bytes in an element of ZCOLL_ACC
 * @scaled: ZCOLL_PREMUL_SUM
 * @ordered: the reduction does not commute, so operands stay in rank order even
 *           where the communicator's tree has them otherwise
 * @partial_in: the input of a reduction holds partial results, on all ranks
 * @sharers: if over 1, so many problems like it use each node's rails at once
 * @slice: elements of each block in a slice of a pipeline; 0: the default
 *
 * In uneven allgather and reduce_scatter the ranks must first have agreed on
 * the bounds. In uneven gather, scatter and alltoall each block is exactly one
 * message, even if empty, so a disagreement shows as a wrong length.
 */
struct zcoll_problem {
	const struct zcoll_topology *topology;
	enum zcoll_pattern pattern;
	int rank;
	int root;
	size_t count;
	bool uneven;
	const size_t *in_bounds;
	const size_t *out_bounds;
	size_t size;
	size_t acc_size;
	bool scaled;
	bool ordered;
	bool partial_in;
	int sharers;
	size_t slice;
};

/*
 * An algorithm is a planner and any transforms, in one byte that is never 0.
 * The numbers go into signatures: they never change. Its name is the planner's,
 * then the transforms': "ring", "halving+nodes+pipeline+stripe".
 */
enum {
	ZCOLL_DIRECT = 1,
	ZCOLL_TREE = 2,
	ZCOLL_DOUBLING = 3,
	ZCOLL_BRUCK = 4,
	ZCOLL_HALVING = 5,
	ZCOLL_RING = 6,
	ZCOLL_LAST_PLANNER = ZCOLL_RING,
	ZCOLL_PLANNER_MASK = 0x0f,

	ZCOLL_BY_NODES = 0x10,
	ZCOLL_PIPELINED = 0x20,
	ZCOLL_STRIPED = 0x40,
	ZCOLL_ALGORITHM_LIMIT = 0x80,
};

#define ZCOLL_ALGORITHM_NAME_SIZE 40

/* The algorithm, or -EINVAL with a message that lists the names. */
int zcoll_algorithm_parse(const char *name);

/* Returns @name. */
const char *zcoll_algorithm_name(int algorithm,
				 char name[ZCOLL_ALGORITHM_NAME_SIZE]);

/* NULL if @algorithm can solve @problem, else why not. Alike on all ranks. */
const char *zcoll_algorithm_refusal(int algorithm,
				    const struct zcoll_problem *problem);

/* Whether it gives the bits of the communicator's tree. */
bool zcoll_algorithm_follows_tree(int algorithm,
				  const struct zcoll_problem *problem);

/* Estimated seconds. Alike on all ranks. */
double zcoll_algorithm_cost(int algorithm, const struct zcoll_problem *problem);

/*
 * The cheapest that follows the tree, in bounded scratch and with few connections.
 * Alike on all ranks.
 */
int zcoll_algorithm_choose(const struct zcoll_problem *problem);

/* Fills @plan, which is empty, and is so again after an error. */
int zcoll_steps_make(struct zcoll_steps *plan, int algorithm,
		     const struct zcoll_problem *problem);

/* Spreads the transfers between nodes of any plan over the rails. */
int zcoll_steps_stripe(struct zcoll_steps *plan,
		       const struct zcoll_problem *problem);

/*
 * What one rank can check of any plan, given the elements in its input and its
 * output: steps are well formed and in bounds, and unordered ones do not race.
 * -EINVAL names the step.
 */
int zcoll_steps_validate(const struct zcoll_steps *plan, int nr_ranks,
			 size_t in_count, size_t out_count);

/* How a proof wants the operands of a reduction combined. */
enum zcoll_order {
	ZCOLL_ORDER_TREE, /* the communicator's tree */
	ZCOLL_ORDER_FLAT, /* the tree of a single node with all the ranks */
	ZCOLL_ORDER_ANY,
};

/*
 * Runs all ranks' @plans symbolically against their @problems, both by rank.
 * -EPROTO, with a message that names the flaw, the rank and the step, unless
 * they are right, in place and out of place.
 */
int zcoll_steps_prove(const struct zcoll_steps *plans,
		      const struct zcoll_problem *problems,
		      enum zcoll_order order);

#endif /* ZCOLL_PLAN_PLAN_H */
