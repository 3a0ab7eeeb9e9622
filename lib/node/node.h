/* SPDX-License-Identifier: MIT */
/* The ranks of a communicator that share memory, and their collectives. */
#ifndef ZCOLL_NODE_NODE_H
#define ZCOLL_NODE_NODE_H

#include <pthread.h>

#include "base/settings.h"
#include "boot/meet.h"
#include "mem/source.h"
#include "node/block.h"

#define ZCOLL_NAME_SIZE 64

/**
 * struct zcoll_member - another rank, or this one
 * @peer: its process
 * @view: its context in the domain, if path pin is usable
 * @tag: from its card
 * @sources: its buffers in the present call
 */
struct zcoll_member {
	struct zcoll_peer *peer;
	struct zcoll_view *view;
	uint64_t tag;
	struct zcoll_source sources[ZCOLL_NR_SIDES];
};

/**
 * struct zcoll_node
 * @rank: ours
 * @size: ranks
 * @step: the last round that we posted
 * @spins: polls of a slot before the slow wait takes over
 * @mine: our control block
 * @blocks: everyone's, by rank
 * @data: scratch, by rank: the inputs of a kernel
 * @scales: scratch, by rank: their factors
 * @calls: collectives begun
 * @bytes: payload taken from other ranks, by path
 * @call: the one that is running
 * @members: by rank
 * @offers: our buffers in the present call
 * @bounce: private room for inputs that cannot be read in place
 * @lane: bytes staged for one reader in one round; the same on all ranks
 * @stage_bytes: a lane for each rank, and one for a reduced slice
 * @stream_min: an output this long would not stay in the cache
 * @crowded: the ranks outnumber the CPUs that they may use
 * @rationed: and a cgroup quota is why
 * @paths: the direct paths that we may offer
 * @settings: ours
 * @kernels: arithmetic
 * @domain: NULL unless path pin is usable
 * @fail_lock: makes one failure the first
 * @link: in the list of nodes whose block outlives them
 * @name: for messages; may be empty
 */
struct zcoll_node {
	int rank;
	int size;
	uint32_t step;
	unsigned int spins;
	struct zcoll_block *mine;
	const struct zcoll_block **blocks;
	const void **data;
	union zcoll_scale *scales;
	uint64_t calls;
	uint64_t bytes[ZCOLL_MAX_PATHS];
	const struct zcoll_call *call;

	struct zcoll_member *members;
	struct zcoll_offer offers[ZCOLL_NR_SIDES];
	char *bounce;
	size_t lane;
	size_t stage_bytes;
	size_t stream_min;
	bool crowded;
	bool rationed;
	unsigned int paths;
	struct zcoll_settings settings;
	const struct zcoll_kernels *kernels;
	struct zcoll_domain *domain;

	pthread_mutex_t fail_lock;
	struct list link;
	char name[ZCOLL_NAME_SIZE];
};

#define for_each_peer(peer, node)                           \
	for (int peer = 0; (peer) < (node)->size; (peer)++) \
		if ((peer) != (node)->rank)

/* Where in a block the stage of round @step is. */
static inline size_t zcoll_stage_offset(const struct zcoll_node *node,
					uint32_t step)
{
	return ZCOLL_ANSWER_BYTES + (step & 1) * node->stage_bytes;
}

/* node.c */

/* Makes our control block, and the card that leads to it. */
int zcoll_node_create(int rank, int size, const struct zcoll_settings *settings,
		      const char *name, struct zcoll_node **node,
		      struct zcoll_card *card);

/* Finds a rank's block. @fd is as for zcoll_peer_get(). */
int zcoll_node_add_member(struct zcoll_node *node, int rank,
			  const struct zcoll_card *card, int fd);

/* Does not wait: the block is freed later, when no peer can be reading it. */
void zcoll_node_destroy(struct zcoll_node *node);

void zcoll_node_before_fork(void);
void zcoll_node_after_fork(bool in_child);

/* start.c */

/* Meets the other ranks, and agrees with them on the usable paths. */
int zcoll_node_start(const struct zcoll_identity *identity,
		     const struct zcoll_settings *settings, const char *name,
		     struct zcoll_node **node);

/* failure.c */

/* Fails the node unless it has failed already. Returns zcoll_node_error(). */
int zcoll_node_fail(struct zcoll_node *node, int err, const char *fmt, ...)
	PRINTF(3, 4);

/* The same, with the running call named at the start of the message. */
int zcoll_node_fail_call(struct zcoll_node *node, int err, const char *fmt, ...)
	PRINTF(3, 4);

/* How the node failed, with this thread's message set; or 0. */
int zcoll_node_error(const struct zcoll_node *node);

/* A rank that has failed or left, or if @probe died; else -1. */
int zcoll_node_find_trouble(const struct zcoll_node *node, bool probe);

/* Fails the node because of what has happened to @rank. */
int zcoll_node_blame(struct zcoll_node *node, int rank);

/* Whether @rank has destroyed its communicator. */
static inline bool zcoll_node_left(const struct zcoll_node *node, int rank)
{
	return load_acquire(&node->blocks[rank]->state.tag) !=
	       node->members[rank].tag;
}

/* large.c; small.h has the other half */

int zcoll_node_run_large(struct zcoll_node *node,
			 const struct zcoll_call *call);

#endif /* ZCOLL_NODE_NODE_H */
