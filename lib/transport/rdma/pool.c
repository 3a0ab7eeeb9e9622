// SPDX-License-Identifier: MIT
/* Pinning the transport's own memory, and sharing it among connections. */
#include <stdlib.h>
#include <sys/mman.h>

#include "transport/rdma/internal.h"

/* As many as fit 32 KiB. */
#define GUARDS_PER_SLAB (32 * KIB / sizeof(struct zcoll_guards))
#define ALL_SLOTS (BIT(ZCOLL_NR_SLOTS) - 1)

_Static_assert(GUARDS_PER_SLAB < 32, "a mask has a bit for each block");

/**
 * struct zcoll_slab - an area that is cut into equal blocks
 * @link: in a list of its pool
 * @area: the memory
 * @block_bytes: the size of a block
 * @free: a bit for each block that is not in use
 * @aged: a bit for each that has been in use since the pool's last review
 */
struct zcoll_slab {
	struct list link;
	struct zcoll_area area;
	size_t block_bytes;
	unsigned int free, aged;
};

/**
 * struct zcoll_pool - see pool.h
 * @link: in the list of all pools
 * @device: as in &struct zcoll_qp
 * @guards: the slabs of guard words
 * @review_at: when to look for stuck slots next
 * @lock: guards the rest. Nothing is pinned or locked under it.
 * @slots: the slabs of send slots, oldest first
 * @nr_users: connections
 * @nr_slots: in @slots
 * @nr_free: how many of those are not in use
 * @scarce: so many are stuck that a user may have only one
 * @refused: a user has been refused a slot since the last review
 */
struct zcoll_pool {
	struct list link;
	const void *device;
	struct list guards;
	uint64_t review_at;
	pthread_mutex_t lock;
	struct list slots;
	unsigned int nr_users, nr_slots, nr_free;
	bool scarce, refused;
};

static struct list pools = LIST_INIT(pools);

bool zcoll_area_open(struct zcoll_area *area, struct zcoll_qp *qp, size_t len)
{
	char *ptr = mmap(NULL, len, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *mr;

	if (ptr == MAP_FAILED)
		return false;
	madvise(ptr, len, MADV_DONTFORK);
	mr = zcoll_rdma_domain.provider->area_get(qp, ptr, len);
	if (mr)
		*area = (struct zcoll_area){ mr, ptr, len };
	else
		munmap(ptr, len);
	return mr;
}

void zcoll_area_close(struct zcoll_area *area)
{
	if (!area->mr)
		return;
	zcoll_rdma_domain.provider->area_put(area->mr);
	munmap(area->ptr, area->len);
	area->mr = NULL;
}

static struct zcoll_slab *slab_create(struct zcoll_qp *qp, unsigned int nr,
				      size_t block_bytes)
{
	struct zcoll_slab *slab = calloc(1, sizeof(*slab));

	if (!slab || !zcoll_area_open(&slab->area, qp, nr * block_bytes)) {
		free(slab);
		return NULL;
	}
	list_init(&slab->link);
	slab->block_bytes = block_bytes;
	slab->free = BIT(nr) - 1;
	return slab;
}

static void slab_destroy(struct zcoll_slab *slab)
{
	list_del(&slab->link);
	zcoll_area_close(&slab->area);
	free(slab);
}

/* Takes from the oldest slab that can give, so that the newest falls idle. */
static bool block_take(struct list *slabs, struct zcoll_block *block)
{
	struct zcoll_slab *slab;

	list_for_each(slab, slabs, link)
		if (slab->free)
			break;
	if (!slab)
		return false;
	block->slab = slab;
	block->mr = slab->area.mr;
	block->ptr =
		slab->area.ptr + __builtin_ctz(slab->free) * slab->block_bytes;
	slab->free &= slab->free - 1;
	return true;
}

static void block_return(struct zcoll_block *block)
{
	struct zcoll_slab *slab = block->slab;
	unsigned int bit =
		BIT(((char *)block->ptr - slab->area.ptr) / slab->block_bytes);

	slab->free |= bit;
	slab->aged &= ~bit;
	block->slab = NULL;
}

static void grow(struct zcoll_pool *pool, struct zcoll_qp *qp)
{
	struct zcoll_slab *slab =
		slab_create(qp, ZCOLL_NR_SLOTS, ZCOLL_SLOT_BYTES);

	if (!slab)
		return;
	zcoll_lock(&pool->lock);
	list_add_tail(&pool->slots, &slab->link);
	pool->nr_slots += ZCOLL_NR_SLOTS;
	pool->nr_free += ZCOLL_NR_SLOTS;
	zcoll_unlock(&pool->lock);
}

static struct zcoll_pool *find_or_create(const void *device)
{
	struct zcoll_pool *pool;

	list_for_each(pool, &pools, link)
		if (pool->device == device)
			return pool;
	pool = calloc(1, sizeof(*pool));
	if (!pool)
		return NULL;
	pool->device = device;
	pthread_mutex_init(&pool->lock, NULL);
	list_init(&pool->guards);
	list_init(&pool->slots);
	list_add(&pools, &pool->link);
	return pool;
}

static void destroy_if_unused(struct zcoll_pool *pool)
{
	struct zcoll_slab *slab, *next;

	if (pool->nr_users)
		return;
	list_for_each_safe(slab, next, &pool->guards, link)
		slab_destroy(slab);
	list_for_each_safe(slab, next, &pool->slots, link)
		slab_destroy(slab);
	list_del(&pool->link);
	free(pool);
}

static bool take_guards(struct zcoll_pool *pool, struct zcoll_qp *qp,
			struct zcoll_block *guards)
{
	while (!block_take(&pool->guards, guards)) {
		struct zcoll_slab *slab = slab_create(
			qp, GUARDS_PER_SLAB, sizeof(struct zcoll_guards));

		if (!slab)
			return false;
		list_add_tail(&pool->guards, &slab->link);
	}
	memset(guards->ptr, 0, sizeof(struct zcoll_guards));
	return true;
}

static void add_users(struct zcoll_pool *pool, int nr)
{
	zcoll_lock(&pool->lock);
	pool->nr_users += nr;
	zcoll_unlock(&pool->lock);
}

/* Only the first slab of slots is indispensable. */
struct zcoll_pool *zcoll_pool_join(struct zcoll_qp *qp,
				   struct zcoll_block *guards)
{
	struct zcoll_pool *pool = find_or_create(qp->device);

	if (!pool)
		return NULL;
	if (pool->nr_slots < ZCOLL_POOL_SLOTS &&
	    pool->nr_slots <= pool->nr_users * ZCOLL_NR_SLOTS)
		grow(pool, qp);
	if (!pool->nr_slots || !take_guards(pool, qp, guards)) {
		destroy_if_unused(pool);
		return NULL;
	}
	add_users(pool, 1);
	return pool;
}

void zcoll_pool_leave(struct zcoll_pool *pool, struct zcoll_block *guards)
{
	block_return(guards);
	add_users(pool, -1);
	destroy_if_unused(pool);
}

static bool is_oversubscribed(const struct zcoll_pool *pool)
{
	return pool->nr_users * ZCOLL_NR_SLOTS > pool->nr_slots;
}

bool zcoll_pool_take(struct zcoll_pool *pool, unsigned int held,
		     struct zcoll_block *slot)
{
	bool taken;

	zcoll_lock(&pool->lock);
	taken = !(held && is_oversubscribed(pool) &&
		  (pool->scarce || pool->nr_free <= held)) &&
		block_take(&pool->slots, slot);
	pool->nr_free -= taken;
	pool->refused |= !taken;
	zcoll_unlock(&pool->lock);
	return taken;
}

void zcoll_pool_return(struct zcoll_pool *pool, struct zcoll_block *slot)
{
	zcoll_lock(&pool->lock);
	block_return(slot);
	pool->nr_free++;
	zcoll_unlock(&pool->lock);
}

/* Returns how many slots are not stuck, and begins the next period. */
static unsigned int review(struct zcoll_pool *pool)
{
	unsigned int nr_moving = pool->nr_slots;
	struct zcoll_slab *slab;

	list_for_each(slab, &pool->slots, link) {
		nr_moving -= __builtin_popcount(slab->aged);
		slab->aged = ALL_SLOTS & ~slab->free;
	}
	pool->scarce = nr_moving < pool->nr_slots &&
		       nr_moving < 2 * ZCOLL_NR_SLOTS;
	return nr_moving;
}

/* Takes a slab that replaced stuck slots out of the pool, if one is idle. */
static struct zcoll_slab *take_spare(struct zcoll_pool *pool,
				     unsigned int nr_moving)
{
	struct zcoll_slab *slab;

	if (nr_moving <= ZCOLL_POOL_SLOTS)
		return NULL;
	list_for_each(slab, &pool->slots, link)
		if (slab->free == ALL_SLOTS)
			break;
	if (!slab)
		return NULL;
	list_del(&slab->link);
	pool->nr_slots -= ZCOLL_NR_SLOTS;
	pool->nr_free -= ZCOLL_NR_SLOTS;
	return slab;
}

bool zcoll_pool_tick(struct zcoll_pool *pool, struct zcoll_qp *qp, uint64_t now)
{
	struct zcoll_slab *spare;
	unsigned int nr_moving;
	bool refused;

	if (now < pool->review_at)
		return false;
	pool->review_at = now + ZCOLL_STUCK_NS;
	zcoll_lock(&pool->lock);
	nr_moving = review(pool);
	spare = take_spare(pool, nr_moving);
	refused = pool->refused;
	pool->refused = false;
	zcoll_unlock(&pool->lock);
	if (spare)
		slab_destroy(spare);
	if (refused && nr_moving < ZCOLL_NR_SLOTS)
		grow(pool, qp);
	return refused;
}

void zcoll_pools_forget(void)
{
	list_init(&pools);
}
