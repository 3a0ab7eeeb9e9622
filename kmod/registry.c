// SPDX-License-Identifier: GPL-2.0-only
/*
 * The registry of all contexts that are members of a domain, indexed by id. Ids
 * only grow, so a walk can drop the lock and continue later.
 */
#include "registry.h"

/* registry.h gives the rules for this lock. */
DEFINE_MUTEX(zcoll_registry_lock);
static DEFINE_XARRAY_FLAGS(zcoll_registry, XA_FLAGS_ACCOUNT);
static atomic_long_t zcoll_last_context_id;

/* Gives @ctx its id. Published or not, undo this with zcoll_registry_remove(). */
int zcoll_registry_reserve(struct zcoll_context *ctx)
{
	ctx->id = atomic_long_inc_return(&zcoll_last_context_id);
	return xa_reserve(&zcoll_registry, ctx->id, GFP_KERNEL_ACCOUNT);
}

void zcoll_registry_publish(struct zcoll_context *ctx)
{
	mutex_lock(&zcoll_registry_lock);
	/* The entry is reserved, so this cannot fail. */
	xa_store(&zcoll_registry, ctx->id, ctx, GFP_NOWAIT);
	mutex_unlock(&zcoll_registry_lock);
}

/* On return no walk is looking at @ctx. */
void zcoll_registry_remove(struct zcoll_context *ctx)
{
	mutex_lock(&zcoll_registry_lock);
	xa_erase(&zcoll_registry, ctx->id);
	mutex_unlock(&zcoll_registry_lock);
}

/* Returns the member with the lowest id that is at least @first_id, or NULL. */
struct zcoll_context *zcoll_registry_find(unsigned long first_id)
{
	lockdep_assert_held(&zcoll_registry_lock);
	return xa_find(&zcoll_registry, &first_id, ULONG_MAX, XA_PRESENT);
}
