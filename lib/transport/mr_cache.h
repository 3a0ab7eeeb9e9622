/* SPDX-License-Identifier: MIT */
/*
 * A cache of memory registrations, for transports that register with a device
 * themselves. A registration is kept only while we would learn that its address
 * has got other pages: from the arena for library memory, and from a watch of the
 * module for ordinary memory. Any other lasts for one use.
 *
 * A registration covers the bytes of one buffer, or of one zcoll_register() call.
 * It is never rounded up or merged, since its key lets the job read all of it.
 */
#ifndef ZCOLL_TRANSPORT_MR_CACHE_H
#define ZCOLL_TRANSPORT_MR_CACHE_H

#include "kdev/region.h"

struct zcoll_mr_cache;

/**
 * struct zcoll_mr - a registration, which may be larger than what was asked for
 * @device: what it is for, such as a protection domain; only compared
 * @ptr: its first byte
 * @len: its length
 * @handle: the transport's, such as a struct ibv_mr
 */
struct zcoll_mr {
	void *device;
	char *ptr;
	size_t len;
	void *handle;
};

/**
 * struct zcoll_mr_ops - how a transport registers memory
 * @reg: registers @mr and sets its handle. If @writable, the device may write to
 *       it, and its pages must be pinned for writing. Returns 0 or a negative
 *       errno; after -ENOMEM the cache evicts, and tries again.
 * @dereg: undoes @reg; may run under the cache's lock
 *
 * They run only within the transport's own calls to its cache, and in fork()
 * under the lock of its struct zcoll_net_ops. Neither may call the cache.
 */
struct zcoll_mr_ops {
	int (*reg)(struct zcoll_mr *mr, bool writable);
	void (*dereg)(struct zcoll_mr *mr);
};

/* Returns NULL without memory. It needs no module, and has a lock of its own. */
struct zcoll_mr_cache *zcoll_mr_cache_create(const struct zcoll_mr_ops *ops);

/* No registration is in use or held. A forked child just drops the pointer. */
void zcoll_mr_cache_destroy(struct zcoll_mr_cache *cache);

/*
 * Returns a registration of the current pages of a buffer, or NULL. One that was
 * kept is found with no system call.
 */
struct zcoll_mr *zcoll_mr_get(struct zcoll_mr_cache *cache, void *device,
			      void *ptr, size_t len, bool writable);
void zcoll_mr_put(struct zcoll_mr_cache *cache, struct zcoll_mr *mr);

/* Whether a registration of the buffer is likely to be kept, and used again. */
bool zcoll_mr_is_cheap(struct zcoll_mr_cache *cache, const void *ptr,
		       size_t len);

/*
 * Whether the buffer is known to keep its pinned pages across fork(): it is
 * library memory, or of a kind that the module watches.
 */
bool zcoll_mr_survives_fork(struct zcoll_mr_cache *cache, const void *ptr,
			    size_t len);

/*
 * For a transport's mem_register and mem_deregister. A held range is registered
 * as a whole at its first use on each device, and does not expire. Returns false,
 * and holds nothing, if its registration could not be kept.
 */
bool zcoll_mr_hold(struct zcoll_mr_cache *cache,
		   struct zcoll_registration *hold, const void *ptr,
		   size_t len);
void zcoll_mr_release(struct zcoll_mr_cache *cache,
		      struct zcoll_registration *hold);

/* Deregisters what has been unmapped, or has long been idle. Call at each tick. */
void zcoll_mr_expire(struct zcoll_mr_cache *cache, uint64_t now);

/*
 * Deregisters the oldest unused registration, and returns whether there was one.
 * For a transport that meets the memlock limit elsewhere, as in making a queue.
 */
bool zcoll_mr_evict(struct zcoll_mr_cache *cache);

/* Drops the registrations of a device that is going. None is in use. */
void zcoll_mr_forget(struct zcoll_mr_cache *cache, const void *device);

void zcoll_mr_caches_before_fork(void);
void zcoll_mr_caches_after_fork(bool in_child);

#endif /* ZCOLL_TRANSPORT_MR_CACHE_H */
