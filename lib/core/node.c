// SPDX-License-Identifier: MIT
/* Creates and destroys a node and its control block. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/thread.h"
#include "core/node.h"

/* Lanes shrink as ranks grow, so that a stage stays about this long. */
#define STAGE_BYTES (256 * KIB)
/* reap() stops after finding this many nodes that still have readers. */
#define MAX_PASSED_OVER 8
#define REAP_INTERVAL_NS (250 * NSEC_PER_MSEC)

_Static_assert(ZCOLL_MAX_STAGE_BYTES >= 2 * STAGE_BYTES,
	       "room for a lone rank");

/*
 * @lingering holds the destroyed nodes whose block a peer may still read.
 * nodes_lock is taken before the locks of lib/mem.
 */
static pthread_mutex_t nodes_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list lingering = LIST_INIT(lingering);
static size_t nr_alive;

/*
 * A lingering node keeps the whole arena of every peer mapped, so this thread
 * frees it once its readers have left or died. The thread ends when the list is
 * empty. It then detaches itself, unless another thread has cleared @running
 * and will join it. Guarded by nodes_lock.
 */
static struct {
	bool running;
	pthread_t thread;
	struct zcoll_wakeup wakeup;
} reaper;

static void free_node(struct zcoll_node *node)
{
	for (int rank = 0; rank < node->size; rank++)
		if (node->members[rank].peer)
			zcoll_peer_put(node->members[rank].peer);
	pthread_mutex_destroy(&node->fail_lock);
	free(node->tree);
	free(node->levels);
	free(node->groups);
	free(node->members);
	free(node->scales);
	free(node->data);
	free(node->blocks);
	free(node);
}

static void free_block(struct zcoll_node *node)
{
	for (int side = 0; side < ZCOLL_NR_SIDES; side++)
		zcoll_export_destroy(&node->exports[side]);
	if (node->p2p_state)
		node->release(node->p2p_state, false);
	zcoll_staging_free(node);
	if (node->choices)
		zcoll_arena_free(node->choices);
	if (node->ring.release)
		node->ring.release(&node->ring, false);
	zcoll_arena_free(node->mine);
}

static bool has_readers(const struct zcoll_node *node, bool probe)
{
	for_each_peer(rank, node) {
		if (node->blocks[rank] && !zcoll_node_left(node, rank) &&
		    (!probe || zcoll_peer_alive(node->members[rank].peer)))
			return true;
	}
	return false;
}

static void free_lingering(struct zcoll_node *node)
{
	list_del(&node->link);
	free_block(node);
	free_node(node);
	zcoll_arena_put();
}

/*
 * Only the oldest node's readers are probed, which takes system calls. If that
 * node stays, it goes to the back of the list.
 */
static void reap(void)
{
	struct zcoll_node *node, *next;
	int passed_over = 0;

	list_for_each_safe(node, next, &lingering, link) {
		if (!has_readers(node, !passed_over))
			free_lingering(node);
		else if (++passed_over == MAX_PASSED_OVER)
			break;
	}
	node = list_first(&lingering, struct zcoll_node, link);
	if (node) {
		list_del(&node->link);
		list_add_tail(&lingering, &node->link);
	}
}

static bool is_reaper(void)
{
	return reaper.running && pthread_equal(reaper.thread, pthread_self());
}

static void *reap_in_background(void *unused)
{
	struct zcoll_node *node, *next;

	(void)unused;
	zcoll_lock(&nodes_lock);
	while (is_reaper() && !list_empty(&lingering)) {
		uint32_t seq = zcoll_wakeup_arm(&reaper.wakeup);

		zcoll_unlock(&nodes_lock);
		zcoll_wakeup_sleep(&reaper.wakeup, seq, REAP_INTERVAL_NS);
		zcoll_lock(&nodes_lock);
		list_for_each_safe(node, next, &lingering, link)
			if (!has_readers(node, true))
				free_lingering(node);
	}
	if (is_reaper()) {
		reaper.running = false;
		pthread_detach(pthread_self());
	}
	zcoll_unlock(&nodes_lock);
	return NULL;
}

/* If the thread cannot start, the next create or destroy does its work. */
static void start_reaper(void)
{
	char message[ZCOLL_MESSAGE_SIZE];

	/* A node is also destroyed after an error, whose message must stay. */
	snprintf(message, sizeof(message), "%s", zcoll_last_error());
	reaper.running = !zcoll_thread_start(&reaper.thread, reap_in_background,
					     "zcoll-reap");
	if (!reaper.running)
		zcoll_set_error("%s", message);
}

/*
 * If only lingering nodes hold the arena, it can be released with their blocks
 * untouched, since readers keep their own mapping of it.
 */
static void abandon_lingering(void)
{
	struct zcoll_node *node, *next;
	size_t refs = 0;

	/* Each holds the arena once, and so does our own peer record. */
	list_for_each(node, &lingering, link)
		refs++;
	if (zcoll_arena_refs() > refs + 1)
		return;
	list_for_each_safe(node, next, &lingering, link) {
		for (int side = 0; side < ZCOLL_NR_SIDES; side++)
			free(node->exports[side].regions);
		if (node->p2p_state)
			node->release(node->p2p_state, true);
		if (node->ring.release)
			node->ring.release(&node->ring, true);
		free_node(node);
		zcoll_arena_put();
	}
	list_init(&lingering);
}

static int pick_kernels(struct zcoll_node *node)
{
	char name[ZCOLL_SIMD_NAME_SIZE];

	node->kernels = zcoll_kernels_find(zcoll_getenv_simd(name));
	if (!node->kernels)
		return zcoll_error(
			-EINVAL,
			"ZCOLL_SIMD=%s: expected one of scalar, avx2, avx512 and neon that this CPU has",
			zcoll_getenv("ZCOLL_SIMD"));
	return 0;
}

static int create_block(struct zcoll_node *node)
{
	struct zcoll_shm_addr *shm_addr = &node->shm_addr;
	struct zcoll_block *block;
	struct zcoll_arena *arena;
	void *memory;
	int err = zcoll_arena_get(&arena);

	if (err)
		return err;
	err = zcoll_arena_alloc(sizeof(*block), &memory);
	if (err) {
		zcoll_arena_put();
		return err;
	}
	block = memset(memory, 0, offsetof(struct zcoll_block, table));
	block->profile.listed = node->settings.paths;
	block->profile.flags = node->settings.flags;
	block->profile.autotune = node->settings.autotune;
	block->profile.by_placement = node->settings.by_placement;
	block->profile.threads = node->settings.threads ?: 1;
	block->profile.threads_fixed = node->settings.threads_fixed;
	block->profile.probe = (uintptr_t)&block->state.tag;
	shm_addr->process = arena->id;
	shm_addr->tag = zcoll_random();
	zcoll_arena_find(block, 0, &shm_addr->block);
	store_release(&block->state.tag, shm_addr->tag);
	node->mine = block;
	node->bytes = block->comm_record.bytes;
	return 0;
}

int zcoll_node_create(const struct zcoll_settings *settings, const char *name,
		      struct zcoll_node **result)
{
	struct zcoll_node *node = calloc(1, sizeof(*node));
	int err;

	if (!node)
		return zcoll_no_memory();
	node->settings = *settings;
	snprintf(node->name, sizeof(node->name), "%s", name ? name : "");
	pthread_mutex_init(&node->fail_lock, NULL);
	list_init(&node->ring.chunks);

	zcoll_lock(&nodes_lock);
	reap();
	err = pick_kernels(node) ?: create_block(node);
	nr_alive += !err;
	zcoll_unlock(&nodes_lock);
	if (err)
		free_node(node);
	else
		*result = node;
	return err;
}

int zcoll_node_set_size(struct zcoll_node *node, int rank, int size)
{
	node->blocks = calloc(size, sizeof(void *));
	node->data = calloc(size, sizeof(*node->data));
	node->scales = calloc(size, sizeof(*node->scales));
	node->members = calloc(size, sizeof(*node->members));
	if (!node->blocks || !node->data || !node->scales || !node->members)
		return zcoll_no_memory();
	node->rank = rank;
	node->outer_rank = rank;
	node->size = size;
	node->lane = max_size(round_down(STAGE_BYTES / size, ZCOLL_MIN_LANE),
			      ZCOLL_MIN_LANE);
	return zcoll_node_add_member(node, rank, &node->shm_addr, -1);
}

int zcoll_node_add_member(struct zcoll_node *node, int rank,
			  const struct zcoll_shm_addr *shm_addr, int fd)
{
	struct zcoll_member *member = &node->members[rank];
	int err = zcoll_peer_get(shm_addr->process, fd, &member->peer);

	if (err)
		return err;
	member->tag = shm_addr->tag;
	for (int side = 0; side < ZCOLL_NR_SIDES; side++)
		member->imports[side].peer = member->peer;
	node->blocks[rank] = zcoll_peer_at(member->peer, shm_addr->block);
	if (!node->blocks[rank])
		return zcoll_errno("cannot map the shared memory of rank %d",
				   rank);
	return 0;
}

void zcoll_node_destroy(struct zcoll_node *node)
{
	pthread_t thread;
	bool join;

	zcoll_staging_leave_pool(node);
	/* From here on we read nothing of a peer's block but its tag. */
	store_release(&node->mine->state.tag, ~node->mine->state.tag);
	zcoll_node_wake_all(node);
	for (int rank = 0; rank < node->size; rank++)
		if (node->members[rank].peer_context)
			zcoll_peer_context_put(
				node->members[rank].peer_context);
	if (node->domain)
		zcoll_domain_put(node->domain);
	zcoll_dma_batch_destroy(&node->dma_batch);
	free(node->bounce);

	zcoll_lock(&nodes_lock);
	list_add_tail(&lingering, &node->link);
	reap();
	if (!--nr_alive)
		abandon_lingering();
	if (!reaper.running && !list_empty(&lingering))
		start_reaper();
	/* The last destroy leaves no thread behind, if it can. */
	join = reaper.running && !nr_alive && list_empty(&lingering);
	thread = reaper.thread;
	if (join) {
		reaper.running = false;
		zcoll_wakeup_wake(&reaper.wakeup);
	}
	zcoll_unlock(&nodes_lock);
	if (join)
		pthread_join(thread, NULL);
}

void zcoll_node_before_fork(void)
{
	zcoll_lock(&nodes_lock);
	zcoll_staging_before_fork();
}

void zcoll_node_after_fork(bool in_child)
{
	zcoll_staging_after_fork(in_child);
	if (in_child) {
		list_init(&lingering);
		nr_alive = 0;
		reaper.running = false;
	}
	zcoll_unlock(&nodes_lock);
}
