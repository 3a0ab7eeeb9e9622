/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The module's main objects, and the calls between their files.
 *
 *   .       the device, contexts, domains, the ring, netlink and tracepoints
 *   mem/    regions: pinning, accounting, and mapping them into other members
 *   dma/    the COPY opcode, on dmaengine channels or the CPU
 *   rdmaif/ loading zcoll_rdma.ko, and all that is exported to it
 *   rdma/   zcoll_rdma.ko: connections, keys and the opcodes that use them
 *
 * No two files call each other, even through others. A lower file reaches a
 * higher one only by a callback, such as those in &struct zcoll_request_ops.
 *
 * A "place" is a byte offset in the domain file. Each region and each status area
 * has an extent of that file, so a place names one byte of one member's memory.
 *
 * References:
 *
 *   context file -> context -> domain, regions, mm notifier, mm_struct (not its
 *                              memory)
 *   mapping -> domain file -> domain
 *   mapping -> extent (not its pages)
 *   request -> context, the regions that it uses -> their contexts
 *   chunk -> copy -> zcoll_dma -> channels -> this module and the driver's
 *   RDMA key -> its region
 *   context that has used RDMA -> zcoll_rdma.ko -> this module
 *
 * A context drops its own regions when it leaves, which breaks the one cycle.
 *
 * Lock order for both modules. A lock may be taken inside those that it is
 * indented under.
 *
 *   zcoll_mm_notifier.release_lock
 *     zcoll_context.lock
 *       zcoll_mm_notifier.lock, zcoll_registry_lock
 *       zcoll_ring.start_lock
 *         zcoll_ring.lock
 *           zcoll_rdma.lock
 *             zcoll_rdma_charges_lock
 *             xa_lock of zcoll_rdma.ids
 *         zcoll_ring.cq_lock
 *         mmap_lock
 *         zcoll_charge.lock, zcoll_domain.lock
 *       rdma_cm's handler mutex
 *         zcoll_ring.lock, zcoll_rdma.lock
 *       zcoll_rdmas_lock
 *         zcoll_rdma.lock
 *       mmap_lock
 *         zcoll_domain.lock
 *         zcoll_extent.lock
 *           i_mmap_rwsem, reclaim, invalidation of a range
 *             zcoll_region.lock
 *               zcoll_context.unmapped_wait
 *
 *   any lock of a context or a ring; the lock of a device that is being unbound
 *     zcoll_channels_lock
 *       zcoll_channel.lock
 *         zcoll_dma.lock
 *       dmaengine's list, and the locks of drivers
 *         zcoll_channel.done_lock
 *
 *   zcoll_context.lock, zcoll_ring.start_lock
 *     zcoll_rdma_load_lock
 *       zcoll_rdma_ops_lock
 *
 *   tracepoints_mutex
 *     zcoll_registry_lock
 *       xa_lock of zcoll_rdma.ids
 *
 * Nothing is taken inside zcoll_charges_lock, zcoll_dests_lock or the xa_lock of
 * zcoll_nics.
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
 * @id: Identifies the domain to monitors, and grants no access; constant
 * @inode: Its address_space lists the mappings of this domain, and of no other
 * @lock: Guards the fields below
 * @members: Contexts, hashed by their mm
 * @nr_members: Entries in @members
 * @extents: Extents that can be mapped, indexed by their last page offset
 * @next_pgoff: The next free page offset. It only grows, so no offset is reused.
 */
struct zcoll_domain {
	struct kref ref;
	u64 id;
	struct inode *inode;
	struct mutex lock; /* see above */
	DECLARE_HASHTABLE(members, 6);
	unsigned int nr_members;
	struct xarray extents;
	pgoff_t next_pgoff;
};

/**
 * struct zcoll_extent - a range of the domain file that members may map
 * @ref: Held by the owner (a region or a status area) and by each mapping
 * @pgoff: Offset in the domain file; constant
 * @nr_pages: Length; constant
 * @lock: Guards @pages. Held to add page table entries, and held for writing
 *        to revoke them.
 * @pages: The owner's array; NULL until published and once revoked
 * @region: The owner, if it is a region; valid while the domain lists the extent
 */
struct zcoll_extent {
	struct kref ref;
	pgoff_t pgoff;
	unsigned long nr_pages;
	struct rw_semaphore lock;
	struct page **pages;
	struct zcoll_region *region;
};

/**
 * struct zcoll_pin - pages that were pinned at a range of addresses
 * @node: The range, in page numbers; in &zcoll_charge.pins, under that lock
 * @nr_counted: How many of @pages have been charged; under the same lock
 * @pages: One for each page of the range
 */
struct zcoll_pin {
	struct interval_tree_node node;
	unsigned long nr_counted;
	struct page **pages;
};

/**
 * struct zcoll_backing - the file range behind a region's shared pages
 * @file: The file of those pages, only for comparing; NULL if there are none
 * @first: Their lowest page index in @file
 * @last: Their highest page index
 * @linear: Every page of the region is shared, in file order and with no gap
 */
struct zcoll_backing {
	const struct address_space *file;
	pgoff_t first;
	pgoff_t last;
	bool linear;
};

/**
 * struct zcoll_region - a pinned range, or a watched one
 * @ref: Held by @ctx until it is revoked, and by each request that uses it.
 *       The pages stay pinned and charged until the last is dropped.
 * @ctx: The owner; holds a reference
 * @id: The place of its first byte
 * @nr_pages: Length of the range
 * @pages: The pinned pages; NULL in a watch
 * @revoked: Requests must stop using it; read it with READ_ONCE()
 * @written: A request may have written to @pages
 * @watch: It pins nothing, and only its owner can find it; constant
 * @pin: Owns @pages
 * @notifier: Reports changes to the range in the owner's address space
 * @addr: Start of the range
 * @extent: Where members map it, until it is revoked
 * @slot: Index in the context's status area
 * @lock: Guards the notifier's sequence number and the fields below
 * @stale: @pages may no longer be the pages at @addr
 * @unmapped: It is stale by a change that may have unmapped @pages
 * @reported: It is counted in &zcoll_context.nr_unmapped
 * @backing_known: Set once, by the first copy that uses the region
 * @backing: Constant once @backing_known is set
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

	/* private: to mem/region.c and mem/overlap.c */
	bool watch;
	struct zcoll_pin pin;
	struct mmu_interval_notifier notifier;
	unsigned long addr;
	struct zcoll_extent *extent;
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
 * @cred: Credentials of the task that opened the device
 * @charge: Shared with the other contexts of that user and address space. Its
 *          lock guards the fields below.
 * @nr_pages: Pages that this context holds, counting whole folios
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
 * @nr_unmapped: Number of published regions whose pages may have been unmapped
 * @unmapped_wait: Woken when that count rises
 * @member: Entry in &zcoll_domain.members, under that domain's lock
 * @mm_node: Entry in the list of @mm_notifier, under its lock
 * @lock: Guards the fields below. Held while leaving, and across each ioctl
 *        except RING_SUBMIT and RING_CANCEL.
 * @mm_notifier: Reports the exit of @mm; set from joining until the file is
 *               closed
 * @mm_release: Called by @mm_notifier when @mm exits
 * @domain: NULL before joining and after leaving
 * @status: The status area, while @domain is set
 * @status_pages: The pages of @status
 * @status_extent: Where members map @status
 * @regions: Regions, by the page offset of their id
 * @slots: Used entries of @status->regions
 * @nr_pinned: Published regions that are not watches; monitors read it unlocked
 * @account: The charge for its regions
 * @ring: The submission and completion queues; set once
 * @dma: Its DMA channels, if it has used any
 * @rdma_ops: Set once, without @lock, by its first RDMA command or entry. Holds
 *            zcoll_rdma.ko until the context is freed.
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
	struct list_head mm_node;
	struct mutex lock; /* see above */
	struct zcoll_mm_notifier *mm_notifier;
	void (*mm_release)(struct zcoll_context *ctx);
	struct zcoll_domain *domain;
	struct zcoll_status *status;
	struct page **status_pages;
	struct zcoll_extent *status_extent;
	struct xarray regions;
	DECLARE_BITMAP(slots, ZCOLL_MAX_REGIONS);
	unsigned int nr_pinned;
	struct zcoll_account account;
	struct zcoll_ring *ring;
	struct zcoll_dma *dma;
	const struct zcoll_rdma_ops *rdma_ops;
	struct zcoll_rdma *rdma;
	void (*revoke_keys)(struct zcoll_region *region);
};

/**
 * struct zcoll_cmd - an ioctl in progress
 * @ctx: The context. It belongs to the caller's address space.
 * @user: The caller's structure
 * @reply_size: How many bytes of @arg to copy back to @user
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

/* A valid range is one or more whole pages, and does not wrap around. */
static inline bool zcoll_range_valid(u64 addr, u64 length)
{
	return PAGE_ALIGNED(addr | length) && length &&
	       length <= U64_MAX - addr;
}

/*
 * Copies the result to user space. Handlers call this before they publish an
 * object, so that a failure here can be undone.
 */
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
int zcoll_cmd_query_core(struct zcoll_cmd *cmd);
int zcoll_cmd_join(struct zcoll_cmd *cmd);

/* domain.c */
int zcoll_domain_init(void);
void zcoll_domain_exit(void);
int zcoll_cmd_domain_create(struct zcoll_cmd *cmd);
struct zcoll_domain *zcoll_domain_enter(struct zcoll_context *ctx, int fd);
void zcoll_domain_leave(struct zcoll_domain *domain, struct zcoll_context *ctx);
struct zcoll_extent *zcoll_domain_reserve(struct zcoll_domain *domain,
					  unsigned long addr,
					  unsigned long nr_pages);
void zcoll_domain_publish(struct zcoll_domain *domain,
			  struct zcoll_extent *extent, struct page **pages);
void zcoll_domain_revoke(struct zcoll_domain *domain,
			 struct zcoll_extent *extent);
struct zcoll_region *zcoll_domain_region(struct zcoll_domain *domain,
					 u64 place);

/* mem/mapping.c */
struct zcoll_extent *zcoll_extent_create(unsigned long nr_pages);
void zcoll_extent_put(struct zcoll_extent *extent);
int zcoll_extent_mmap(struct zcoll_extent *extent, struct vm_area_struct *vma);
void zcoll_extent_revoke(struct zcoll_extent *extent,
			 struct address_space *mapping);
int zcoll_cmd_populate(struct zcoll_cmd *cmd);

static inline u64 zcoll_extent_offset(const struct zcoll_extent *extent)
{
	return (u64)extent->pgoff << PAGE_SHIFT;
}

/* mem/account.c */

/* Pages to handle between checks for rescheduling, signals and the limit. */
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
int zcoll_fault_in(struct page **pages, unsigned long addr,
		   unsigned long nr_pages);

/* mem/region.c */
int zcoll_cmd_register(struct zcoll_cmd *cmd);
int zcoll_cmd_deregister(struct zcoll_cmd *cmd);
int zcoll_cmd_check(struct zcoll_cmd *cmd);
void zcoll_region_destroy_all(struct zcoll_context *ctx);
__poll_t zcoll_region_poll(struct file *file, struct poll_table_struct *table);

enum zcoll_region_use {
	ZCOLL_REGION_READ, /* read a region of this context */
	ZCOLL_REGION_WRITE, /* write a region of this context */
	ZCOLL_REGION_READ_ANY, /* read a region of any member */
};

struct zcoll_region *zcoll_region_find(struct zcoll_context *ctx, u64 place,
				       u64 length, enum zcoll_region_use use);
void zcoll_region_put(struct zcoll_region *region);

/* Returns the page array of @region, starting at the page that holds @place. */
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
	ZCOLL_STAT_WATCHES,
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
int zcoll_mm_notifier_add(struct zcoll_context *ctx,
			  void (*release)(struct zcoll_context *ctx));
void zcoll_mm_notifier_cancel(struct zcoll_context *ctx);
void zcoll_mm_notifier_remove(struct zcoll_context *ctx);
void zcoll_mm_notifier_exit(void);

#endif /* ZCOLL_CORE_H */
