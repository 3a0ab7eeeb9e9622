// SPDX-License-Identifier: MIT
/* Path verbs: memory registrations, which transport/mr_cache.h keeps. */
#include <stdlib.h>

#include "transport/mr_cache.h"
#include "transport/rdma/verbs/verbs.h"

#ifdef ZCOLL_HAS_VERBS

#define MAX_SPAN_BYTES (1U << 30)

/* Set while the provider is open. */
static struct zcoll_mr_cache *cache;

static int reg(struct zcoll_mr *mr, bool writable)
{
	const struct zcoll_nic *nic = mr->device;
	int access = IBV_ACCESS_REMOTE_READ |
		     (writable ? IBV_ACCESS_LOCAL_WRITE : 0);

	mr->handle = zcoll_verbs_reg_mr(nic->pd, mr->ptr, mr->len, access);
	return mr->handle ? 0 : last_errno();
}

static void dereg(struct zcoll_mr *mr)
{
	zcoll_verbs.ibv_dereg_mr(mr->handle);
}

int zcoll_verbs_mrs_open(void)
{
	static const struct zcoll_mr_ops ops = { reg, dereg };

	cache = zcoll_mr_cache_create(&ops);
	return cache ? 0 : -1;
}

void zcoll_verbs_mrs_close(void)
{
	if (cache)
		zcoll_mr_cache_destroy(cache);
	cache = NULL;
}

void zcoll_verbs_expire(uint64_t now)
{
	zcoll_mr_expire(cache, now);
}

bool zcoll_verbs_evict(void)
{
	return zcoll_mr_evict(cache);
}

bool zcoll_verbs_is_cheap(const void *ptr, size_t len)
{
	return zcoll_mr_is_cheap(cache, ptr, len);
}

/*
 * Unless the kernel copies pinned pages in fork(), or libibverbs hides them from
 * the child, a write by the parent moves it to a new page and leaves the device
 * with the child's. Library memory is shared, so its pages never move.
 */
bool zcoll_verbs_may_register(const void *ptr, size_t len)
{
	if (zcoll_verbs_survives_fork ||
	    zcoll_mr_survives_fork(cache, ptr, len))
		return true;
	zcoll_notice(
		"this kernel or rdma-core cannot keep registered memory right across fork(), so path verbs copies ordinary buffers; use zcoll_alloc, or load the module");
	return false;
}

/* The cache does not keep these, and gives way to them. */
void *zcoll_verbs_area_get(struct zcoll_qp *qp, void *ptr, size_t len)
{
	const struct zcoll_verbs_qp *vqp = qp->state;
	struct zcoll_mr *mr = malloc(sizeof(*mr));
	int err;

	if (!mr)
		return NULL;
	*mr = (struct zcoll_mr){ .device = vqp->nic, .ptr = ptr, .len = len };
	do
		err = reg(mr, true);
	while (err == -ENOMEM && zcoll_verbs_evict());
	if (!err)
		return mr;
	free(mr);
	return NULL;
}

void zcoll_verbs_area_put(void *mr)
{
	dereg(mr);
	free(mr);
}

void *zcoll_verbs_mr_get(struct zcoll_qp *qp, void *ptr, size_t len,
			 bool writable)
{
	const struct zcoll_verbs_qp *vqp = qp->state;

	return zcoll_mr_get(cache, vqp->nic, ptr, len, writable);
}

void zcoll_verbs_mr_put(void *mr)
{
	zcoll_mr_put(cache, mr);
}

/* An empty range marks a buffer that the cache does not hold. */
void zcoll_verbs_pin(struct zcoll_registration *pin, const void *ptr,
		     size_t len)
{
	if (!zcoll_mr_hold(cache, pin, ptr, len))
		pin->range.end = 0;
}

void zcoll_verbs_unpin(struct zcoll_registration *pin)
{
	if (pin->range.end)
		zcoll_mr_release(cache, pin);
}

void zcoll_verbs_forget(const struct zcoll_nic *nic)
{
	zcoll_mr_forget(cache, nic);
}

static const struct ibv_mr *handle_of(const struct zcoll_mr *mr)
{
	return mr->handle;
}

int zcoll_verbs_expose(struct zcoll_qp *qp, const struct zcoll_local *local,
		       struct zcoll_rdma_span *span)
{
	(void)qp;
	*span = (struct zcoll_rdma_span){
		(uintptr_t)local->ptr, handle_of(local->mr)->rkey,
		min_size(local->len, MAX_SPAN_BYTES)
	};
	return 0;
}

uint32_t zcoll_verbs_local_key(const void *mr)
{
	return handle_of(mr)->lkey;
}

#endif /* ZCOLL_HAS_VERBS */
