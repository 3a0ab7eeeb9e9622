/* SPDX-License-Identifier: MIT */
/* The ranks of a communicator that share memory, and their collectives. */
#ifndef ZCOLL_CORE_NODE_H
#define ZCOLL_CORE_NODE_H

#include <pthread.h>

#include "base/settings.h"
#include "boot/unix_bootstrap.h"
#include "zerocopy/dma_batch.h"
#include "core/block.h"
#include "core/staging.h"
#include "core/copy_mode.h"

struct zcoll_net_context;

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

#define ZCOLL_NAME_SIZE 64
/* Shared out among the ranks; small enough to stay in the cache. */
#define ZCOLL_BOUNCE_BYTES (512 * KIB)

/**
 * struct zcoll_member - another rank, or this one
 * @peer: its process
 * @peer_context: its context in the domain, if path pin is usable
 * @tag: from its card
 * @staging: its staging memory; see zcoll_staging_find()
 * @imports: its buffers in the present call
 */
struct zcoll_member {
	struct zcoll_peer *peer;
	struct zcoll_peer_context *peer_context;
	uint64_t tag;
	const char *staging;
	struct zcoll_import imports[ZCOLL_NR_SIDES];
};

/**
 * struct zcoll_slot_ring - the giver's private side
 * @done: every peer has finished this call, as far as we have looked
 * @occupants: by slot, the last call that had it
 * @chunks: of payloads, the oldest first
 * @nr_chunks: how many
 * @chunk_bytes: in them
 * @overflow: the overflow ring, or NULL
 * @overflow_first: the call for which it was made
 * @overflow_until: the last call that needed it, or the extra chunks
 * @awaited: the call that a wait for room needs the peers to finish
 * @overflow_at: when that wait gives way to the overflow ring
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
 * @rank: ours
 * @size: ranks
 * @step: the last round that we posted
 * @history: a hash of our calls that may have returned early; see early.h
 * @spins: polls of a slot before the slow wait takes over
 * @tree_mode: rounds go by a tree
 * @mine: our control block
 * @blocks: everyone's, by rank
 * @data: scratch, by rank: the inputs of a kernel
 * @scales: scratch, by rank: their factors
 * @calls: collectives begun
 * @bytes: payload taken from other ranks, by path; on our sheet
 * @call: the one that is running
 * @early_call: the last of @calls that began in the slot ring
 * @members: by rank
 * @exports: our buffers in the present call
 * @dma_batch: its copies by path dma
 * @staging: our answer buffer and stages
 * @copy_mode: how we write our stages
 * @bounce: private room for inputs that cannot be read in place
 * @lane: bytes staged for one reader in one round; the same on all ranks
 * @stage_bytes: a lane for each rank, and one for a reduced slice; for
 *               two ranks, all the room that zcoll_copy_mode_place() can have
 * @tuning: the same on all ranks
 * @oversubscribed: the ranks outnumber the CPUs that they may use
 * @throttled: and a cgroup quota is why
 * @paths: the direct paths that we may offer
 * @settings: ours
 * @kernels: arithmetic
 * @domain: NULL unless the module is usable
 * @outer_rank: ours in the communicator, if that spans nodes; else @rank
 * @net_context: where a failure is reported too, or NULL
 * @net_hooks: valid if @net_context is set
 * @idle: the caller's callback, or NULL
 * @idle_arg: for it
 * @wait_records_used: the places for them on our sheet that are taken, as bits; atomic
 * @stamps: notices written; atomic
 * @ring: our side of the slot ring
 * @shm_addr: leads to @mine
 * @p2p_state: what else of ours peers may read, or NULL
 * @release: frees that along with the block, or lets it go with the arena
 * @fail_lock: makes one failure the first
 * @link: in the list of nodes whose block outlives them
 * @name: for messages; may be empty
 */
struct zcoll_node {
	int rank;
	int size;
	uint32_t step;
	uint32_t history;
	unsigned short spins;
	bool tree_mode;
	struct zcoll_block *mine;
	const struct zcoll_block **blocks;
	const void **data;
	union zcoll_scale *scales;
	uint64_t calls;
	uint64_t *bytes;
	const struct zcoll_call *call;
	uint64_t early_call;

	struct zcoll_member *members;
	struct zcoll_export exports[ZCOLL_NR_SIDES];
	struct zcoll_dma_batch dma_batch;
	struct zcoll_staging staging;
	struct zcoll_copy_mode copy_mode;
	char *bounce;
	size_t lane;
	size_t stage_bytes;
	struct zcoll_tuning tuning;
	bool oversubscribed;
	bool throttled;
	unsigned int paths;
	struct zcoll_settings settings;
	const struct zcoll_kernels *kernels;
	struct zcoll_domain *domain;
	int outer_rank;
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

/* Where in staging memory the stage of round @step is. */
static inline size_t zcoll_stage_offset(const struct zcoll_node *node,
					uint32_t step)
{
	return ZCOLL_ANSWER_BYTES + (step & 1) * node->stage_bytes;
}

/* Of the running call. The tag makes it unlike whatever the memory held before. */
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

/* Makes our control block and its card, for a node of any size. */
int zcoll_node_create(const struct zcoll_settings *settings, const char *name,
		      struct zcoll_node **node);

/* Gives it its size, and adds ourselves as @rank. */
int zcoll_node_set_size(struct zcoll_node *node, int rank, int size);

/* Finds a rank's block. @fd is as for zcoll_peer_get(). */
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

/* zcoll_node_wake() after a full fence of the caller's. */
void zcoll_node_wake_fenced(const struct zcoll_node *node, int rank);

/* failure.c */

/* Names an operation in a message. @sequence may be 0, and @label NULL. */
struct zcoll_op_name {
	const char *operation;
	uint64_t sequence;
	const char *label;
};

/* That of the running collective. */
struct zcoll_op_name zcoll_node_op_name(const struct zcoll_node *node);

/* Fails the node unless it has failed already. Returns zcoll_node_error(). */
int zcoll_node_fail(struct zcoll_node *node, int err, const char *fmt, ...)
	PRINTF(3, 4);

/* The same, with an operation named at the start of the message. */
int zcoll_node_fail_in(struct zcoll_node *node,
		       const struct zcoll_op_name *op_name, int err,
		       const char *fmt, ...) PRINTF(4, 5);

/* The same, for the running collective. */
int zcoll_node_fail_call(struct zcoll_node *node, int err, const char *fmt, ...)
	PRINTF(3, 4);

/* The same, after zcoll_peer_at() has failed for @rank. */
int zcoll_node_fail_to_map(struct zcoll_node *node, int rank);

/* How the node failed, with this thread's message set; or 0. */
int zcoll_node_error(const struct zcoll_node *node);

/* A rank that has failed, perhaps this one; else -1. */
int zcoll_node_find_failure(const struct zcoll_node *node);

/* A rank that has failed or left, or if @probe died; else -1. */
int zcoll_node_find_lost_rank(const struct zcoll_node *node, bool probe);

/* Fails the node because of what has happened to @rank. */
int zcoll_node_fail_for_peer_in(struct zcoll_node *node,
				const struct zcoll_op_name *op_name, int rank);

/* The same, for the running collective. */
int zcoll_node_fail_for_peer(struct zcoll_node *node, int rank);

/* Whether @rank has destroyed its communicator. */
static inline bool zcoll_node_left(const struct zcoll_node *node, int rank)
{
	return load_acquire(&node->blocks[rank]->state.tag) !=
	       node->members[rank].tag;
}

/* The same; or, if we @probe, whether it has died. */
static inline bool zcoll_node_gone(const struct zcoll_node *node, int rank,
				   bool probe)
{
	return zcoll_node_left(node, rank) ||
	       (probe && !zcoll_peer_alive(node->members[rank].peer));
}

#endif /* ZCOLL_CORE_NODE_H */
