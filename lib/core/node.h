/* SPDX-License-Identifier: MIT */
/*
 * A node is the set of a communicator's ranks that share memory. This is its
 * state and its failure handling; lib/coll/node runs collectives on it.
 */
#ifndef ZCOLL_CORE_NODE_H
#define ZCOLL_CORE_NODE_H

#include <pthread.h>

#include "base/settings.h"
#include "boot/unix_bootstrap.h"
#include "zerocopy/dma_batch.h"
#include "core/block.h"
#include "core/staging.h"

struct zcoll_choices;
struct zcoll_groups;
struct zcoll_levels;
struct zcoll_comm;
struct zcoll_net_context;
struct zcoll_tree;

/**
 * struct zcoll_net_hooks - what a node needs of the network, which lies above it
 * @fail: reports the node's failure to the ranks on other nodes
 * @watch: has network events wake this process; called just before a sleep
 */
struct zcoll_net_hooks {
	void (*fail)(struct zcoll_net_context *net_context, int err,
		     const char *message);
	void (*watch)(void);
};

#define ZCOLL_RANK_TEXT 144

/**
 * struct zcoll_outer - the communicator that a node is a part of, if that spans
 * nodes; else all zeroes. See coll/multinode/phase.h.
 * @ranks: each member's rank in @comm
 * @call: the caller's collective while one of its local phases runs, or NULL
 * @slack_ns: how much longer we wait for a member that waits on the network
 * @poll: set while this rank has transfers under way during a local phase. It moves
 *        them without waiting, and returns whether any has moved.
 * @format_rank: zcoll_format_rank()
 * @adopt_failure: zcoll_adopt_failure()
 */
struct zcoll_outer {
	struct zcoll_comm *comm;
	const int *ranks;
	const struct zcoll_call *call;
	uint64_t slack_ns;
	bool (*poll)(struct zcoll_comm *comm);
	const char *(*format_rank)(const struct zcoll_comm *comm, int rank,
				   char text[ZCOLL_RANK_TEXT]);
	int (*adopt_failure)(struct zcoll_comm *comm);
};

#define ZCOLL_NAME_SIZE 64
/* The bounce buffer is divided among the ranks, and fits in the cache. */
#define ZCOLL_BOUNCE_BYTES (512 * KIB)

/**
 * struct zcoll_member - a rank of the node, which may be this one
 * @peer: its process
 * @peer_context: its context in the domain, if path pin is usable
 * @tag: from its shm address
 * @staging: its staging memory; see zcoll_staging_find()
 * @place: where it runs; all ranks have the same record of it
 * @remote: it is on another socket than we are
 * @imports: its buffers in the running call
 */
struct zcoll_member {
	struct zcoll_peer *peer;
	struct zcoll_peer_context *peer_context;
	uint64_t tag;
	const char *staging;
	struct zcoll_cpu_place place;
	bool remote;
	struct zcoll_import imports[ZCOLL_NR_SIDES];
};

/**
 * struct zcoll_slot_ring - a giver's private state; see slot_ring.h
 * @done: the last call that every peer was seen to have finished
 * @occupants: for each slot, the last call that used it
 * @chunks: the memory for payloads, oldest first
 * @chunk_bytes: the total length of @chunks
 * @overflow: the overflow ring, or NULL
 * @overflow_first: the call for which the overflow ring was made
 * @overflow_until: the last call that needed it, or the extra chunks
 * @awaited: the call that a wait for room needs the peers to finish
 * @overflow_at: when that wait ends and the overflow ring is made instead
 * @release: frees the chunks and the overflow ring; NULL until there are any
 */
struct zcoll_slot_ring {
	uint64_t done;
	uint64_t occupants[ZCOLL_RING_SLOTS];
	struct list chunks;
	size_t nr_chunks;
	size_t chunk_bytes;
	struct zcoll_ring_slot *overflow;
	uint64_t overflow_first;
	uint64_t overflow_until;
	uint64_t awaited;
	uint64_t overflow_at;
	void (*release)(struct zcoll_slot_ring *ring, bool with_arena);
};

/**
 * struct zcoll_node
 * @rank: our rank within the node
 * @step: the last round that we posted
 * @history: a hash of our calls that may have returned early; see early.h
 * @spins: how often a slot is polled before the slow wait takes over
 * @tree_mode: rounds use a tree; see coll/node/tree/tree.h
 * @polls: no rank's blocking call ever sleeps
 * @mine: our control block
 * @blocks: the control blocks, by rank
 * @data: scratch, by rank, for the inputs of a reduction kernel
 * @scales: scratch, by rank, for the factors of those inputs
 * @calls: the number of collectives begun
 * @bytes: the payload taken from other ranks, by path; points into our
 *         communicator record
 * @remote_bytes: the part of @bytes that came from another socket
 * @call: the running collective
 * @early_call: the last of @calls that began in the slot ring
 * @members: the ranks, in order
 * @exports: our buffers in the running call
 * @dma_batch: the running call's copies by path dma
 * @staging: our answer buffer and stages
 * @next_place: for each stage, where its last short input ended
 * @stages_touched: the pages of all stages have been faulted in
 * @choices: what has been measured; in the arena, and NULL until a large call
 * @fixed: the options that are not tried; see base/tuning.h
 * @bounce: private memory for inputs that cannot be read in place
 * @lane: bytes staged for one reader in one round; the same on all ranks
 * @stage_bytes: the length of a stage: a lane for each rank, and one for a
 *             reduced slice. Two ranks get the maximum, for @next_place.
 * @groups: the ranks that are close to each other; NULL if all are one group
 * @levels: set if there are @groups; see coll/node/levels/layout.h
 * @tree: the shape of rounds that go up a tree
 * @nr_sockets: of the machine, whether or not ranks run on them; 0 if unknown
 * @memory_node: the kernel's number for the NUMA node that we are bound to, or
 *               -1 if there is no choice to make
 * @tuning: thresholds; the same on all ranks
 * @oversubscribed: the ranks outnumber the CPUs that they may use
 * @throttled: a cgroup quota is what makes it oversubscribed
 * @paths: the direct paths by which we may export
 * @kernels: the reduction kernels for this CPU
 * @domain: NULL unless the module is usable
 * @outer_rank: our rank in the communicator, if that spans nodes; else @rank
 * @outer: that communicator
 * @net_context: where a failure is also reported, or NULL
 * @net_hooks: valid if @net_context is set
 * @idle: the caller's callback, or NULL
 * @wait_records_used: a bit for each wait record that is taken; atomic
 * @stamps: counts the writes of wait records; atomic
 * @ring: our side of the slot ring
 * @shm_addr: tells peers where @mine is
 * @p2p_state: the p2p context, which peers may also read; or NULL
 * @release: frees @p2p_state when the block is freed. With @with_arena the
 *           whole arena is going, and its contents must be left untouched.
 * @fail_lock: serialises failures, so that only the first is recorded
 * @link: in the list of destroyed nodes whose block may still be read
 * @name: for messages; may be empty
 */
struct zcoll_node {
	int rank;
	int size;
	uint32_t step;
	uint32_t history;
	unsigned short spins;
	bool tree_mode;
	bool polls;
	struct zcoll_block *mine;
	const struct zcoll_block **blocks;
	const void **data;
	union zcoll_scale *scales;
	uint64_t calls;
	uint64_t *bytes;
	uint64_t remote_bytes;
	const struct zcoll_call *call;
	uint64_t early_call;

	struct zcoll_member *members;
	struct zcoll_export exports[ZCOLL_NR_SIDES];
	struct zcoll_dma_batch dma_batch;
	struct zcoll_staging staging;
	size_t next_place[2];
	bool stages_touched;
	struct zcoll_choices *choices;
	unsigned int fixed;
	char *bounce;
	size_t lane;
	size_t stage_bytes;
	struct zcoll_groups *groups;
	struct zcoll_levels *levels;
	struct zcoll_tree *tree;
	int nr_sockets;
	int memory_node;
	struct zcoll_tuning tuning;
	bool oversubscribed;
	bool throttled;
	unsigned int paths;
	struct zcoll_settings settings;
	const struct zcoll_kernels *kernels;
	struct zcoll_domain *domain;
	int outer_rank;
	struct zcoll_outer outer;
	struct zcoll_net_context *net_context;
	const struct zcoll_net_hooks *net_hooks;
	zcoll_idle_fn idle;
	void *idle_arg;
	unsigned int wait_records_used;
	uint64_t stamps;
	struct zcoll_slot_ring ring;

	struct zcoll_shm_addr shm_addr;
	void *p2p_state;
	void (*release)(void *p2p_state, bool with_arena);
	pthread_mutex_t fail_lock;
	struct list link;
	char name[ZCOLL_NAME_SIZE];
};

#define for_each_peer(peer, node)                           \
	for (int peer = 0; (peer) < (node)->size; (peer)++) \
		if ((peer) != (node)->rank)

/* Counts @bytes of payload that we have read from @rank by @path. */
static inline void zcoll_node_count(struct zcoll_node *node, int rank,
				    enum zcoll_path path, size_t bytes)
{
	zcoll_counter_add(&node->bytes[path], bytes);
	if (node->members[rank].remote)
		zcoll_counter_add(&node->remote_bytes, bytes);
}

/* The rank of member @rank in the communicator, which is what messages name. */
static inline int zcoll_outer_rank(const struct zcoll_node *node, int rank)
{
	return node->outer.ranks ? node->outer.ranks[rank] : rank;
}

/* The offset in staging memory of the stage for round @step. */
static inline size_t zcoll_stage_offset(const struct zcoll_node *node,
					uint32_t step)
{
	return ZCOLL_ANSWER_BYTES + (step & 1) * node->stage_bytes;
}

/*
 * The stamp of @rank's ring slot in the running call. The tag makes it differ
 * from whatever the memory held before.
 */
static inline uint64_t zcoll_ring_stamp(const struct zcoll_node *node, int rank)
{
	return node->members[rank].tag + node->calls;
}

static inline struct zcoll_wakeup *
zcoll_node_wakeup(const struct zcoll_node *node, int rank)
{
	return &node->members[rank].peer->arena->head->wakeup;
}

/* node.c */

/* Creates our control block and its shm address. The size is set later. */
int zcoll_node_create(const struct zcoll_settings *settings, const char *name,
		      struct zcoll_node **node);

/* Sets the number of ranks, and adds this process as @rank. */
int zcoll_node_set_size(struct zcoll_node *node, int rank, int size);

/* Maps the control block of @rank. @fd is as for zcoll_peer_get(). */
int zcoll_node_add_member(struct zcoll_node *node, int rank,
			  const struct zcoll_shm_addr *shm_addr, int fd);

/* Does not wait: the block is freed later, when no peer can be reading it. */
void zcoll_node_destroy(struct zcoll_node *node);

void zcoll_node_before_fork(void);
void zcoll_node_after_fork(bool in_child);

/* waiter.c */

/* Wakes @rank if it sleeps, after a store that it may be waiting for. */
void zcoll_node_wake(const struct zcoll_node *node, int rank);
void zcoll_node_wake_all(const struct zcoll_node *node);

/* As zcoll_node_wake(), for a caller that has already made a full fence. */
void zcoll_node_wake_fenced(const struct zcoll_node *node, int rank);

/*
 * Separates a store that ranks may await from zcoll_node_sleeps(), and pairs with
 * zcoll_wakeup_arm(). The fence would wait for that store's cache line. So it is left
 * out where callers poll, and only a progress thread can sleep. That thread looks again
 * ZCOLL_RECHECK_NS after it has begun to listen, in case it was missed.
 */
static ALWAYS_INLINE void zcoll_node_fence(const struct zcoll_node *node)
{
	if (!node->polls)
		fence_full();
}

static ALWAYS_INLINE bool zcoll_node_sleeps(const struct zcoll_node *node,
					    int rank)
{
	return load_relaxed(&node->blocks[rank]->state.sleepers);
}

/* failure.c */

/* Names an operation in a message. @sequence may be 0, and @label NULL. */
struct zcoll_op_name {
	const char *operation;
	uint64_t sequence;
	const char *label;
};

/* The name of the running collective. */
struct zcoll_op_name zcoll_node_op_name(const struct zcoll_node *node);

/* Writes "rank 3" for member @rank, and across nodes its host. Returns @text. */
const char *zcoll_node_format_rank(const struct zcoll_node *node, int rank,
				   char text[ZCOLL_RANK_TEXT]);

/* Fails the node unless it has failed already. Returns zcoll_node_error(). */
int zcoll_node_fail(struct zcoll_node *node, int err, const char *fmt, ...)
	PRINTF(3, 4);

/*
 * As zcoll_node_fail(), with the operation named at the start of the message.
 */
int zcoll_node_fail_in(struct zcoll_node *node,
		       const struct zcoll_op_name *op_name, int err,
		       const char *fmt, ...) PRINTF(4, 5);

/* As zcoll_node_fail_in(), naming the running collective. */
int zcoll_node_fail_call(struct zcoll_node *node, int err, const char *fmt, ...)
	PRINTF(3, 4);

/* Fails the running collective after zcoll_peer_at() has failed for @rank. */
int zcoll_node_fail_to_map(struct zcoll_node *node, int rank);

/* Returns the node's error and sets this thread's message; 0 if it has none. */
int zcoll_node_error(const struct zcoll_node *node);

/* Returns a rank that has failed, which may be this one; or -1. */
int zcoll_node_find_failure(const struct zcoll_node *node);

/*
 * Returns a rank that has failed or left, or with @probe one that died; or -1.
 */
int zcoll_node_find_lost_rank(const struct zcoll_node *node, bool probe);

/*
 * Fails the node because @rank has failed, left or died. The second form names
 * the running collective.
 */
int zcoll_node_fail_for_peer_in(struct zcoll_node *node,
				const struct zcoll_op_name *op_name, int rank);
int zcoll_node_fail_for_peer(struct zcoll_node *node, int rank);

/* Whether @rank has destroyed its communicator. */
static inline bool zcoll_node_left(const struct zcoll_node *node, int rank)
{
	return load_acquire(&node->blocks[rank]->state.tag) !=
	       node->members[rank].tag;
}

/* Whether @rank has left or, if @probe is set, has died. */
static inline bool zcoll_node_gone(const struct zcoll_node *node, int rank,
				   bool probe)
{
	return zcoll_node_left(node, rank) ||
	       (probe && !zcoll_peer_alive(node->members[rank].peer));
}

#endif /* ZCOLL_CORE_NODE_H */
