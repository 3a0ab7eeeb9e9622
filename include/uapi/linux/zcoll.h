/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
#ifndef _UAPI_LINUX_ZCOLL_H
#define _UAPI_LINUX_ZCOLL_H

#include <linux/ioctl.h>
#include <linux/types.h>

/**
 * DOC: General ioctl format
 *
 * Each open of /dev/zcoll is a context, bound to the opener's address space.
 * Every ioctl takes a structure that starts with its own size, and the size is
 * no part of the command number. Structures only grow at the end. The kernel
 * accepts a longer structure if the part it does not know is zero, and writes
 * back no more than the caller's size. Flags that the kernel does not know and
 * reserved fields must be zero. Layouts are the same for 32-bit callers.
 *
 * Errors mean the same for every command:
 *
 *  - ENOTTY: unknown command
 *  - E2BIG: the unknown tail of the structure is not zero
 *  - EOPNOTSUPP: unknown flag, non-zero reserved field, or a kind of memory
 *    that cannot be shared
 *  - EINVAL: a value is wrong, or the structure is too short
 *  - EBADF: a descriptor is not open
 *  - ENOENT: no such region
 *  - ESTALE: a region's pages are no longer those at its address
 *  - EPERM: the caller's address space is not the context's
 *  - ENOTCONN: the context has not joined a domain
 *  - EBUSY: the context has joined a domain already
 *  - ENOSPC: a limit is reached: one of &struct zcoll_query, or that on the
 *    contexts of one address space
 *  - ENOMEM: out of memory, or over RLIMIT_MEMLOCK
 *  - EFAULT: a bad pointer, or a range that is not mapped writable
 */
#define ZCOLL_IOC_TYPE 0xBC

/* Changes only if compatibility is ever broken. Additions are feature bits. */
#define ZCOLL_ABI_VERSION 1

#define ZCOLL_FEATURE_REGIONS (1ULL << 0)

/**
 * struct zcoll_query - ioctl(ZCOLL_IOC_QUERY)
 * @size: sizeof(struct zcoll_query)
 * @abi_version: Output, ZCOLL_ABI_VERSION of the module
 * @features: Output, ZCOLL_FEATURE_* bits
 * @max_contexts: Output, most contexts in one domain
 * @max_regions: Output, most regions of one context
 * @max_region_bytes: Output, most bytes in one region
 * @pinned_bytes: Output, bytes charged for this context's regions
 */
struct zcoll_query {
	__u32 size;
	__u32 abi_version;
	__aligned_u64 features;
	__u32 max_contexts;
	__u32 max_regions;
	__aligned_u64 max_region_bytes;
	__aligned_u64 pinned_bytes;
};

#define ZCOLL_IOC_QUERY _IO(ZCOLL_IOC_TYPE, 0x00)

/**
 * struct zcoll_domain_create - ioctl(ZCOLL_IOC_DOMAIN_CREATE)
 * @size: sizeof(struct zcoll_domain_create)
 * @flags: Must be 0
 * @domain_fd: Output, a close-on-exec descriptor for the new, empty domain
 * @__reserved: Must be 0
 *
 * Holding the descriptor is the only permission needed to join the domain.
 * Members mmap() it, shared and read-only, to see regions and status pages. A
 * mapping lies within one of them, and its context must not have ended.
 */
struct zcoll_domain_create {
	__u32 size;
	__u32 flags;
	__s32 domain_fd;
	__u32 __reserved;
};

#define ZCOLL_IOC_DOMAIN_CREATE _IO(ZCOLL_IOC_TYPE, 0x01)

/**
 * struct zcoll_domain_join - ioctl(ZCOLL_IOC_DOMAIN_JOIN)
 * @size: sizeof(struct zcoll_domain_join)
 * @flags: Must be 0
 * @domain_fd: The domain to join; a context joins one domain, once
 * @status_bytes: Output, length of this context's &struct zcoll_status
 * @status_offset: Output, where members map it in the domain descriptor
 */
struct zcoll_domain_join {
	__u32 size;
	__u32 flags;
	__s32 domain_fd;
	__u32 status_bytes;
	__aligned_u64 status_offset;
};

#define ZCOLL_IOC_DOMAIN_JOIN _IO(ZCOLL_IOC_TYPE, 0x02)

/**
 * struct zcoll_region_register - ioctl(ZCOLL_IOC_REGION_REGISTER)
 * @size: sizeof(struct zcoll_region_register)
 * @flags: Must be 0
 * @addr: Start of the range, page aligned
 * @length: Length of the range, a non-zero multiple of the page size
 * @id: Output, the region's id, which is also its offset in the domain
 *      descriptor: page aligned, never 0 and never reused in the domain
 * @slot: Output, the region's index in &zcoll_status.regions
 * @__reserved: Must be 0
 *
 * Pins writable anonymous, shmem or hugetlb memory and lets the members of the
 * domain map it read-only. Once the region is revoked, by deregistration or by
 * the end of its context, their mappings read as zeros.
 */
struct zcoll_region_register {
	__u32 size;
	__u32 flags;
	__aligned_u64 addr;
	__aligned_u64 length;
	__aligned_u64 id;
	__u32 slot;
	__u32 __reserved;
};

#define ZCOLL_IOC_REGION_REGISTER _IO(ZCOLL_IOC_TYPE, 0x03)

/**
 * struct zcoll_region_id - ioctl(ZCOLL_IOC_REGION_DEREGISTER),
 *                          ioctl(ZCOLL_IOC_REGION_CHECK)
 * @size: sizeof(struct zcoll_region_id)
 * @flags: Must be 0
 * @id: A region of this context
 *
 * DEREGISTER revokes the region and unpins its pages.
 *
 * CHECK compares the pinned pages with those now at the region's address. If
 * they are the same it clears ZCOLL_REGION_STALE and succeeds. If not it fails
 * with ESTALE, and the region keeps its old pages until it is deregistered.
 */
struct zcoll_region_id {
	__u32 size;
	__u32 flags;
	__aligned_u64 id;
};

#define ZCOLL_IOC_REGION_DEREGISTER _IO(ZCOLL_IOC_TYPE, 0x04)
#define ZCOLL_IOC_REGION_CHECK _IO(ZCOLL_IOC_TYPE, 0x05)

/**
 * struct zcoll_populate - ioctl(ZCOLL_IOC_POPULATE)
 * @size: sizeof(struct zcoll_populate)
 * @flags: Must be 0
 * @addr: Page-aligned address within one of the caller's region mappings
 * @length: A non-zero multiple of the page size, within the same mapping
 *
 * Fills in the page tables of the range, so that reading it takes no fault.
 */
struct zcoll_populate {
	__u32 size;
	__u32 flags;
	__aligned_u64 addr;
	__aligned_u64 length;
};

#define ZCOLL_IOC_POPULATE _IO(ZCOLL_IOC_TYPE, 0x06)

/* The owner's page tables changed: CHECK the region before offering it again. */
#define ZCOLL_REGION_STALE (1ULL << 0)
/* The bits of &zcoll_region_status.state that are not the id. */
#define ZCOLL_REGION_FLAGS 0xfffULL

/**
 * struct zcoll_region_status - the state of one region slot
 * @state: The region's id ORed with ZCOLL_REGION_* flags; 0 if the slot is free
 * @length: The region's length; written before @state, which is a release store
 *
 * Revocation clears @state before any mapping is changed. So a reader that
 * reads the data, issues a read barrier and then still finds the id here has
 * read the region's pages, and not zeros.
 */
struct zcoll_region_status {
	__aligned_u64 state;
	__aligned_u64 length;
};

/**
 * struct zcoll_status - what the kernel publishes about a context
 * @__reserved: Room for later features; ignore it
 * @regions: One entry for each of &zcoll_query.max_regions slots
 *
 * A mapping of it outlives the context, and then shows every slot as free.
 */
struct zcoll_status {
	__aligned_u64 __reserved[32];
	struct zcoll_region_status regions[];
};

#endif /* _UAPI_LINUX_ZCOLL_H */
