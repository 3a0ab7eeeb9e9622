// SPDX-License-Identifier: MIT
/* The pool from which the nodes of a process get their staging memory. */
#include <unistd.h>

#include "base/lock.h"
#include "core/node.h"

/* Up to this many nodes keep their memory, and so never take the lock again. */
#define POOL_SIZE 16
/*
 * Only so many get whole huge pages, each of which takes memory however little of
 * it is used. Programs make most large calls on their first communicators.
 */
#define NR_ROUNDED_UP 2

/*
 * pool_lock is taken after nodes_lock of node.c, and before the arena's lock.
 */
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list pool = LIST_INIT(pool);
static size_t nr_pooled;

/* The acquire pairs with the release in zcoll_staging_end(). */
static bool take_if_idle(struct zcoll_staging *staging, unsigned int state)
{
	unsigned int idle = ZCOLL_STAGING_IDLE;

	return __atomic_compare_exchange_n(&staging->state, &idle, state, false,
					   __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

/* The acquire pairs with the release in zcoll_record_end(). */
static bool has_readers(const struct zcoll_node *node)
{
	for_each_peer(rank, node) {
		if (!zcoll_node_left(node, rank) &&
		    load_acquire(&node->blocks[rank]->comm_record.finished) <
			    node->staging.last_call)
			return true;
	}
	return false;
}

/*
 * A node that cannot give up its memory goes to the back of the pool, so that
 * the next search, which is bounded, starts elsewhere.
 */
static char *take_from_another(size_t bytes)
{
	for (int tries = 0; tries < POOL_SIZE; tries++) {
		struct zcoll_node *node =
			list_first(&pool, struct zcoll_node, staging.link);
		struct zcoll_staging *staging = &node->staging;

		list_del(&staging->link);
		if (staging->bytes >= bytes &&
		    take_if_idle(staging, ZCOLL_STAGING_NONE)) {
			char *memory = staging->memory;

			if (!has_readers(node)) {
				staging->memory = NULL;
				nr_pooled--;
				return memory;
			}
			store_release(&staging->state, ZCOLL_STAGING_IDLE);
		}
		list_add_tail(&pool, &staging->link);
	}
	return NULL;
}

static int get_memory(struct zcoll_node *node)
{
	struct zcoll_staging *staging = &node->staging;
	void *memory = nr_pooled < POOL_SIZE ?
			       NULL :
			       take_from_another(staging->bytes);
	size_t len = nr_pooled < NR_ROUNDED_UP ?
			     round_up(staging->bytes, ZCOLL_HUGE_PAGE) :
			     staging->bytes;
	int err = memory ? 0 : zcoll_arena_alloc(len, &memory);
	uint64_t address;

	if (err)
		return err;
	zcoll_arena_find(memory, 0, &address);
	store_release(&node->mine->state.staging, address);
	staging->memory = memory;
	store_relaxed(&staging->state, ZCOLL_STAGING_BUSY);
	list_add_tail(&pool, &staging->link);
	nr_pooled++;
	return 0;
}

static int acquire(struct zcoll_node *node)
{
	struct zcoll_staging *staging = &node->staging;
	int err = 0;

	if (staging->reserved || take_if_idle(staging, ZCOLL_STAGING_BUSY))
		return 0;
	/*
	 * Another node may have taken it only to check for readers: try again.
	 */
	zcoll_lock(&pool_lock);
	if (!take_if_idle(staging, ZCOLL_STAGING_BUSY))
		err = get_memory(node);
	zcoll_unlock(&pool_lock);
	return err;
}

int zcoll_staging_begin(struct zcoll_node *node)
{
	int err = acquire(node);

	return err ? zcoll_node_fail_call(node, err, "rank %d: %s",
					  node->outer_rank,
					  zcoll_last_error()) :
		     0;
}

void zcoll_staging_end(struct zcoll_node *node)
{
	node->staging.last_call = node->calls;
	if (!node->staging.reserved)
		store_release(&node->staging.state, ZCOLL_STAGING_IDLE);
}

int zcoll_staging_reserve(struct zcoll_node *node)
{
	int err = acquire(node);

	node->staging.reserved = !err;
	return err;
}

int zcoll_staging_find(struct zcoll_node *node, int rank)
{
	struct zcoll_member *member = &node->members[rank];

	member->staging = zcoll_peer_at(
		member->peer, load_acquire(&node->blocks[rank]->state.staging));
	return member->staging ? 0 : zcoll_node_fail_to_map(node, rank);
}

void zcoll_staging_touch(const struct zcoll_node *node, const char *staging)
{
	for (size_t offset = 0; offset < 2 * node->stage_bytes;
	     offset += getpagesize())
		(void)load_relaxed(staging + zcoll_stage_offset(node, 0) +
				   offset);
}

void zcoll_staging_leave_pool(struct zcoll_node *node)
{
	zcoll_lock(&pool_lock);
	if (node->staging.memory) {
		list_del(&node->staging.link);
		nr_pooled--;
	}
	zcoll_unlock(&pool_lock);
}

void zcoll_staging_free(struct zcoll_node *node)
{
	if (node->staging.memory)
		zcoll_arena_free(node->staging.memory);
}

void zcoll_staging_before_fork(void)
{
	zcoll_lock(&pool_lock);
}

void zcoll_staging_after_fork(bool in_child)
{
	if (in_child) {
		list_init(&pool);
		nr_pooled = 0;
	}
	zcoll_unlock(&pool_lock);
}
