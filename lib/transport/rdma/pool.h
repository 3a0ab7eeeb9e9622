/* SPDX-License-Identifier: MIT */
/*
 * The pinned memory that the connections of one device share: send slots, and a
 * small block of guard words for each connection. So a further peer pins little.
 *
 * A slot is in use until the peer's device has taken its message, and a peer that
 * is stopped may take none. Two rules keep such peers from holding up the others.
 * While connections outnumber what the pool could give each, none gets the last
 * slots if it has some already. And the pool grows to replace slots that are stuck.
 *
 * Taking and returning a slot needs no lock of the caller's. The other calls need
 * the domain's.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_POOL_H
#define ZCOLL_TRANSPORT_RDMA_POOL_H

#include "transport/rdma/provider.h"

/* The most slots of a pool while none is stuck. */
#define ZCOLL_POOL_SLOTS (4 * ZCOLL_NR_SLOTS)
/* A slot that stays in use for so long is stuck. */
#define ZCOLL_STUCK_NS (100 * NSEC_PER_MSEC)

/* A connection's guard words. Batch i reads one of the peer's into @copies[i]. */
struct zcoll_guards {
	uint64_t words[ZCOLL_NR_EXPORTS];
	uint64_t copies[ZCOLL_NR_BATCHES];
};

struct zcoll_pool;
struct zcoll_slab;

/* A piece of a pool, within registration @mr. @slab is NULL if there is none. */
struct zcoll_block {
	struct zcoll_slab *slab;
	void *mr;
	void *ptr;
};

/*
 * Makes @qp a user of its device's pool, and gives it zeroed @guards. Returns NULL
 * if there is no memory to pin.
 */
struct zcoll_pool *zcoll_pool_join(struct zcoll_qp *qp,
				   struct zcoll_block *guards);

/* The user has returned its slots. The last one frees the pool. */
void zcoll_pool_leave(struct zcoll_pool *pool, struct zcoll_block *guards);

/* Takes a slot for a user that has @held already, if it may have one now. */
bool zcoll_pool_take(struct zcoll_pool *pool, unsigned int held,
		     struct zcoll_block *slot);
void zcoll_pool_return(struct zcoll_pool *pool, struct zcoll_block *slot);

/*
 * For each tick, with any of its users as @qp. Returns whether a user that was
 * refused a slot should try again.
 */
bool zcoll_pool_tick(struct zcoll_pool *pool, struct zcoll_qp *qp,
		     uint64_t now);

/* For a forked child, which has none of the memory. */
void zcoll_pools_forget(void);

#endif /* ZCOLL_TRANSPORT_RDMA_POOL_H */
