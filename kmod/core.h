/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The module's objects, and the calls between their files.
 *
 * References:
 *
 *   context file -> context -> domain, regions, watch, mm_struct (not its memory)
 *   mapping -> domain file -> domain
 *   mapping -> window (not its pages)
 *   request -> context, the regions that it uses -> their contexts
 *   RDMA key -> its region
 *
 * A context drops its own regions when it leaves, which breaks the one cycle.
 *
 * Lock order:
 *
 *   zcoll_watch.release_lock
 *     zcoll_context.lock
 *       zcoll_watch.lock, zcoll_registry_lock
 *       zcoll_ring.start_lock
 *         zcoll_ring.lock
 *           zcoll_rdma.lock
 *             zcoll_rdma_charges_lock
 *         zcoll_ring.cq_lock
 *         mmap_lock
 *         zcoll_charge.lock, zcoll_domain.lock
 *       rdma_cm's handler mutex
 *         zcoll_ring.lock, zcoll_rdma.lock
 *       zcoll_nics_lock
 *         zcoll_rdma.lock
 *       mmap_lock
 *         zcoll_domain.lock
 *         zcoll_window.lock
 *           i_mmap_rwsem, reclaim, invalidation of a range
 *             zcoll_region.lock
 *               zcoll_context.unmapped_wait
 *
 *   tracepoints_mutex
 *     zcoll_registry_lock
 */
#ifndef ZCOLL_CORE_H
#define ZCOLL_CORE_H

#include <linux/cred.h>
#include <linux/fs.h>
#include <linux/hashtable.h>
#include <linux/interval_tree.h>
#include <linux/kref.h>
#include <linux/mm.h>
#include <linux/mmu_notifier.h>
#include <linux/mutex.h>
#include <linux/rwsem.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>
#include <linux/wait.h>
#include <linux/xarray.h>
#include <linux/zcoll.h>

#include "compat.h"

#define ZCOLL_MAX_CONTEXTS 1024
#define ZCOLL_MAX_MM_CONTEXTS 256
#define ZCOLL_MAX_REGIONS 1024
#define ZCOLL_MAX_REGION_BYTES (256ULL * SZ_1G)

/**
 * struct zcoll_domain - one job on one node
 * @ref: Held by the domain file and by each member
 * @id: Names it to monitors, and grants nothing; constant
 * @inode: Its address space lists all the mappings of this domain, and no other
 * @lock: Guards the fields below
 * @members: Contexts, by their mm
 * @nr_members: Entries in @members
 * @windows: Windows that can be mapped, by their last page offset
 * @next_pgoff: Only grows, so no offset is used twice
 */
struct zcoll_domain {
	struct kref ref;
	u64 id;
	struct inode *inode;
	struct mutex lock; /* see above */
	DECLARE_HASHTABLE(members, 6);
	unsigned int nr_members;
	struct xarray windows;
	pgoff_t next_pgoff;
};

/**
 * struct zcoll_window - pages that members may map: a region or a status area
 * @ref: Held by the owner and by each mapping
 * @pgoff: Place in the domain file; constant
 * @nr_pages: Length; constant
 * @lock: Guards @pages. Held to add page table entries, and held for writing
 *        to revoke them.
 * @pages: The owner's array; NULL until published and once revoked
 * @region: The owner, if it is a region; valid while the domain lists the window
 */
struct zcoll_window {
	struct kref ref;
	pgoff_t pgoff;
	unsigned long nr_pages;
	struct rw_semaphore lock;
	struct page **pages;
	struct zcoll_region *region;
};

/**
 * struct zcoll_pin - pages that were pinned at a range of addresses
 * @node: The range, in page numbers; listed in the charge, under its lock
 * @nr_counted: How many of @pages the charge covers; under the same lock
 * @pages: One for each page of the range
 */
struct zcoll_pin {
	struct interval_tree_node node;
	unsigned long nr_counted;
	struct page **pages;
};

/**
 * struct zcoll_backing - where a region's pages of shared memory lie
 * @file: Theirs, only for comparing; NULL if there are none
 * @first: The least of their indices in it
 * @last: The greatest
 * @linear: They are all of the region, and in the file's order with no gap
 */
struct zcoll_backing {
	const struct address_space *file;
	pgoff_t first;
	pgoff_t last;
	bool linear;
};

/**
 * struct zcoll_region - a pinned range
 * @ref: Held by @ctx until it is revoked, and by each request that uses it.
 *       The pages stay pinned and charged until the last is dropped.
 * @ctx: The owner; holds a reference
 * @id: Its first place
 * @nr_pages: Its length
 * @pages: The pinned pages
 * @revoked: Requests must stop using it; read it with READ_ONCE()
 * @written: A request may have written to @pages
 * @pin: Owns @pages
 * @notifier: Watches the range in the owner's address space
 * @addr: Start of the range
 * @window: Where members map it, until it is revoked
 * @slot: Index in the context's status area
 * @lock: Guards the notifier's sequence number and the fields below
 * @stale: @pages may no longer be the pages at @addr
 * @unmapped: It is stale by a change that may have unmapped @pages
 * @reported: It is counted in &zcoll_context.nr_unmapped
 * @backing_known: Set once, by the first copy that uses the region
 * @backing: Constant from then on
 * @status: The slot, while the region is published. Never read back.
 */
struct zcoll_region {
	struct kref ref;
	struct zcoll_context *ctx;
	u64 id;
	unsigned long nr_pages;
	struct page **pages;
	bool revoked;
	bool written;

	/* private: to region.c and overlap.c */
	struct zcoll_pin pin;
	struct mmu_interval_notifier notifier;
	unsigned long addr;
	struct zcoll_window *window;
	unsigned int slot;
	spinlock_t lock; /* see above */
	bool stale;
	bool unmapped;
	bool reported;
	bool backing_known;
	struct zcoll_backing backing;
	struct zcoll_region_status *status;
};

/**
 * struct zcoll_account - what one context has pinned
 * @cred: The opener's
 * @charge: Shared with the other contexts of that user and address space. Its
 *          lock guards the fields below.
 * @nr_pages: The total
 * @folios: For each large folio, by its PFN, the number of our pins on it
 */
struct zcoll_account {
	const struct cred *cred;
	struct zcoll_charge *charge;
	unsigned long nr_pages;
	struct xarray folios;
};

/**
 * struct zcoll_context - one open of the device
 * @ref: Held by the file, and by each region and request
 * @mm: The opener's address space; constant
 * @pid: The opener's process; constant
 * @id: Its key in the registry; constant while it is a member
 * @nr_unmapped: Published regions whose pages may have been unmapped
 * @unmapped_wait: Woken when that count rises
 * @member: Entry in &zcoll_domain.members, under that domain's lock
 * @watched: Entry in the list of @watch, under its lock
 * @lock: Held to leave, and across each command but the ring's doorbell and
 *        cancellation; guards the fields below
 * @watch: Reports the end of @mm; set from joining until the file is closed
 * @mm_release: Called by @watch when @mm ends
 * @domain: NULL before joining and after leaving
 * @status: The status area, while @domain is set
 * @status_pages: Its pages
 * @status_window: Its window
 * @regions: Regions, by the page offset of their id
 * @slots: Used entries of @status->regions
 * @account: The charge for its regions
 * @ring: Set once
 * @dma: Its share of the copy engines, if it has used them
 * @rdma: Its connections and keys, if it has any
 * @revoke_keys: Set with @rdma. Called for each region that is being destroyed,
 *               after it has been marked revoked and can no longer be found.
 */
struct zcoll_context {
	struct kref ref;
	struct mm_struct *mm;
	struct pid *pid;
	unsigned long id;
	atomic_t nr_unmapped;
	wait_queue_head_t unmapped_wait;
	struct hlist_node member;
	struct list_head watched;
	struct mutex lock; /* see above */
	struct zcoll_watch *watch;
	void (*mm_release)(struct zcoll_context *ctx);
	struct zcoll_domain *domain;
	struct zcoll_status *status;
	struct page **status_pages;
	struct zcoll_window *status_window;
	struct xarray regions;
	DECLARE_BITMAP(slots, ZCOLL_MAX_REGIONS);
	struct zcoll_account account;
	struct zcoll_ring *ring;
	struct zcoll_dma *dma;
	struct zcoll_rdma *rdma;
	void (*revoke_keys)(struct zcoll_region *region);
};

/**
 * struct zcoll_cmd - an ioctl in progress
 * @ctx: Bound to the caller's address space
 * @user: The caller's structure
 * @reply_size: How much of it to write back
 * @arg: The kernel's copy
 */
struct zcoll_cmd {
	struct zcoll_context *ctx;
	void __user *user;
	size_t reply_size;
	union {
		struct zcoll_query query;
		struct zcoll_domain_create create;
		struct zcoll_domain_join join;
		struct zcoll_region_register reg;
		struct zcoll_region_id region;
		struct zcoll_populate populate;
		struct zcoll_ring_setup ring_setup;
		struct zcoll_ring_submit ring_submit;
		struct zcoll_ring_cancel ring_cancel;
		struct zcoll_rdma_listen listen;
		struct zcoll_rdma_connect connect;
		struct zcoll_rdma_destroy destroy;
	} arg;
};

/* Whole pages, at least one, and no wrap-around. */
static inline bool zcoll_range_valid(u64 addr, u64 length)
{
	return PAGE_ALIGNED(addr | length) && length &&
	       length <= U64_MAX - addr;
}

/* Handlers reply before they publish, so that a failure here can be undone. */
static inline int zcoll_cmd_reply(struct zcoll_cmd *cmd)
{
	if (copy_to_user(cmd->user, &cmd->arg, cmd->reply_size))
		return -EFAULT;
	return 0;
}

/* context.c */
struct zcoll_context *zcoll_context_create(void);
struct zcoll_context *zcoll_context_get(struct zcoll_context *ctx);
void zcoll_context_put(struct zcoll_context *ctx);

/* member.c */
void zcoll_context_close(struct zcoll_context *ctx);
int zcoll_cmd_query(struct zcoll_cmd *cmd);
int zcoll_cmd_join(struct zcoll_cmd *cmd);

/* domain.c */
int zcoll_domain_init(void);
void zcoll_domain_exit(void);
int zcoll_cmd_domain_create(struct zcoll_cmd *cmd);
struct zcoll_domain *zcoll_domain_enter(struct zcoll_context *ctx, int fd);
void zcoll_domain_leave(struct zcoll_domain *domain, struct zcoll_context *ctx);
struct zcoll_window *zcoll_domain_reserve(struct zcoll_domain *domain,
					  unsigned long addr,
					  unsigned long nr_pages);
void zcoll_domain_publish(struct zcoll_domain *domain, struct zcoll_window *win,
			  struct page **pages);
void zcoll_domain_withdraw(struct zcoll_domain *domain,
			   struct zcoll_window *win);
struct zcoll_region *zcoll_domain_region(struct zcoll_domain *domain,
					 u64 place);

/* mem/mapping.c */
struct zcoll_window *zcoll_window_create(unsigned long nr_pages);
void zcoll_window_put(struct zcoll_window *win);
int zcoll_window_mmap(struct zcoll_window *win, struct vm_area_struct *vma);
void zcoll_window_revoke(struct zcoll_window *win,
			 struct address_space *mapping);
int zcoll_cmd_populate(struct zcoll_cmd *cmd);

static inline u64 zcoll_window_offset(const struct zcoll_window *win)
{
	return (u64)win->pgoff << PAGE_SHIFT;
}

/* mem/account.c */

/* Pages between two chances to reschedule, to be killed or to hit the limit. */
#define ZCOLL_PIN_BATCH 512UL

int zcoll_account_init(struct zcoll_account *account, struct mm_struct *mm);
void zcoll_account_destroy(struct zcoll_account *account);
bool zcoll_may_lock(unsigned long nr_pages);
int zcoll_account_add(struct zcoll_account *account, struct zcoll_pin *pin,
		      unsigned long nr_pages, bool cached);
void zcoll_account_remove(struct zcoll_account *account, struct zcoll_pin *pin,
			  unsigned long nr_pages);

/* mem/pin.c */
int zcoll_pin(struct zcoll_account *account, struct zcoll_pin *pin,
	      unsigned long addr, unsigned long nr_pages, bool cached);
void zcoll_unpin(struct zcoll_account *account, struct zcoll_pin *pin,
		 bool dirty);
int zcoll_pin_compare(struct page **pages, unsigned long addr,
		      unsigned long nr_pages);

/* mem/region.c */
int zcoll_cmd_register(struct zcoll_cmd *cmd);
int zcoll_cmd_deregister(struct zcoll_cmd *cmd);
int zcoll_cmd_check(struct zcoll_cmd *cmd);
void zcoll_region_destroy_all(struct zcoll_context *ctx);
__poll_t zcoll_region_poll(struct file *file, struct poll_table_struct *table);

enum zcoll_region_use {
	ZCOLL_REGION_READ, /* one of the context's own */
	ZCOLL_REGION_WRITE, /* likewise */
	ZCOLL_REGION_READ_ANY, /* any member's */
};

struct zcoll_region *zcoll_region_find(struct zcoll_context *ctx, u64 place,
				       u64 length, enum zcoll_region_use use);
void zcoll_region_put(struct zcoll_region *region);

/* Its pages, from the one that holds @place on. */
static inline struct page **zcoll_region_pages(struct zcoll_region *region,
					       u64 place)
{
	return region->pages + ((place - region->id) >> PAGE_SHIFT);
}

/* mem/overlap.c */
int zcoll_check_overlap(struct zcoll_region *a, u64 place_a,
			struct zcoll_region *b, u64 place_b, u64 length);

/* stats.c */
enum zcoll_stat {
	ZCOLL_STAT_DOMAINS,
	ZCOLL_STAT_CONTEXTS,
	ZCOLL_STAT_ADDRESS_SPACES,
	ZCOLL_STAT_REGIONS,
	ZCOLL_STAT_PINNED_BYTES,
	ZCOLL_STAT_IOCTLS,
	ZCOLL_STAT_MMAPS,
	ZCOLL_STAT_FAULTS,
	ZCOLL_STAT_DOORBELLS,
	ZCOLL_STAT_RING_ENTRIES,
	ZCOLL_STAT_REQUESTS,
	ZCOLL_STAT_DMA_BYTES,
	ZCOLL_STAT_DMA_DESCRIPTORS,
	ZCOLL_STAT_CPU_COPY_BYTES,
	ZCOLL_STAT_COPY_TURNS,
	ZCOLL_STAT_CONNECTIONS,
	ZCOLL_STAT_KEYS,
	ZCOLL_STAT_RDMA_SENT_BYTES,
	ZCOLL_STAT_RDMA_READ_BYTES,
	ZCOLL_STAT_WORK_REQUESTS,
	ZCOLL_NR_STATS
};

void zcoll_stats_init(void);
void zcoll_stats_exit(void);
void zcoll_stat_add(enum zcoll_stat stat, long delta);

/* mm_notifier.c */
int zcoll_watch_add(struct zcoll_context *ctx,
		    void (*release)(struct zcoll_context *ctx));
void zcoll_watch_cancel(struct zcoll_context *ctx);
void zcoll_watch_remove(struct zcoll_context *ctx);
void zcoll_watch_exit(void);

#endif /* ZCOLL_CORE_H */
