/* SPDX-License-Identifier: MIT */
/*
 * The owner's side of zero copy: exporting a buffer so that peers can read it.
 */
#ifndef ZCOLL_ZEROCOPY_EXPORT_H
#define ZCOLL_ZEROCOPY_EXPORT_H

#include <zcoll/zcoll.h>

#include "base/tuning.h"
#include "mem/buf.h"
#include "kdev/region.h"

#define ZCOLL_MODULE_PATHS (BIT(ZCOLL_PATH_PIN) | BIT(ZCOLL_PATH_DMA))
#define ZCOLL_DIRECT_PATHS \
	(BIT(ZCOLL_PATH_CMA) | BIT(ZCOLL_PATH_MAP) | ZCOLL_MODULE_PATHS)

/* Values of &zcoll_ref.path beside enum zcoll_path. */
enum {
	ZCOLL_REF_LIST = ZCOLL_MAX_PATHS,
	ZCOLL_REF_NONE,
};

/**
 * struct zcoll_ref - where a buffer is, in terms that a peer can follow
 * @where: for map an arena address, for cma a virtual address, for pin a domain
 *	offset; for a list, the arena address of its remote iovs; for shm, how
 *	far into its stage the owner starts
 * @index: for pin the region's slot; for a list, the number of remote iovs
 * @path: shm says that the owner stages the buffer
 */
struct zcoll_ref {
	uint64_t where;
	uint32_t index;
	uint32_t path;
};

struct zcoll_remote_iov {
	size_t end;
	struct zcoll_ref ref;
};

/**
 * struct zcoll_policy - how one buffer may be exported
 * @paths: which of ZCOLL_DIRECT_PATHS; dma means pin, at once and before map
 * @domain: for paths pin and dma
 * @pin_min: a shorter iov entry is not worth pinning
 * @pin_eager: a shorter iov entry is pinned only when it is used again
 */
struct zcoll_policy {
	unsigned int paths;
	struct zcoll_domain *domain;
	size_t pin_min;
	size_t pin_eager;
};

/**
 * struct zcoll_policy_args - what a policy depends on, apart from the buffer
 * @paths: the direct paths that the owner can use
 * @refused: those that must not be used, as when a reader cannot
 * @listed: the user has listed the paths, so no threshold applies
 * @domain: for paths pin and dma
 * @tuning: the thresholds for paths map and pin
 * @cma_min: the least length for path cma
 * @cma_iov_min: the least average length of an iov entry for path cma
 */
struct zcoll_policy_args {
	unsigned int paths;
	unsigned int refused;
	bool listed;
	struct zcoll_domain *domain;
	const struct zcoll_tuning *tuning;
	size_t cma_min;
	size_t cma_iov_min;
};

/**
 * struct zcoll_export - an exported buffer; starts zeroed, and is reusable
 * @ref: what to publish
 * @buf: what it describes; NULL between exports
 * @domain: of @regions
 * @regions: the regions in use
 * @region: used instead while @regions is NULL, as for a flat buffer
 * @remote_iovs: in the arena; late readers of a failed call may still read them
 * @capacity: of @remote_iovs and @regions
 */
struct zcoll_export {
	struct zcoll_ref ref;
	const struct zcoll_buf *buf;
	struct zcoll_domain *domain;
	struct zcoll_region **regions;
	struct zcoll_region *region;
	size_t nr_regions;
	struct zcoll_remote_iov *remote_iovs;
	size_t capacity;
};

/* The policy for @buf, of which no reader takes more than @len bytes. */
struct zcoll_policy zcoll_policy_choose(const struct zcoll_policy_args *args,
					const struct zcoll_buf *buf,
					size_t len);

/* Cannot fail: if any iov entry has no direct path, the buffer is staged. */
void zcoll_export_begin(struct zcoll_export *export,
			const struct zcoll_buf *buf,
			const struct zcoll_policy *policy);
void zcoll_export_end(struct zcoll_export *export);

/* Call only when no peer can be reading the remote iovs. */
void zcoll_export_destroy(struct zcoll_export *export);

static inline bool zcoll_ref_staged(const struct zcoll_ref *ref)
{
	return ref->path == ZCOLL_PATH_SHM;
}

static inline bool zcoll_ref_direct(const struct zcoll_ref *ref)
{
	return ref->path != ZCOLL_PATH_SHM && ref->path != ZCOLL_REF_NONE;
}

#endif /* ZCOLL_ZEROCOPY_EXPORT_H */
