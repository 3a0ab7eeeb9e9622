/* SPDX-License-Identifier: MIT */
/*
 * A reader's side of zero copy: following a peer's direct reference. Paths map
 * and pin differ only here, in how the pointer is obtained. Offsets are in the
 * owner's stream, and the caller knows them to lie within it.
 */
#ifndef ZCOLL_ZEROCOPY_IMPORT_H
#define ZCOLL_ZEROCOPY_IMPORT_H

#include "zerocopy/export.h"
#include "mem/peer.h"
#include "kdev/peer_context.h"

/**
 * struct zcoll_import - a peer's buffer, as a reader follows it
 * @peer: the owner; set by the caller, once
 * @context: its context, if there is a domain; set by the caller, once
 * @ref: its buffer
 * @mapping: the region last read
 * @path: of the last run that was found, or that could not be read
 * @used_cma: data was read by pid, which may have been reused
 * @revoked: data came from a region that has since been revoked
 */
struct zcoll_import {
	struct zcoll_peer *peer;
	struct zcoll_peer_context *context;
	struct zcoll_ref ref;
	struct zcoll_mapping *mapping;
	enum zcoll_path path;
	bool used_cma;
	bool revoked;
};

/* Adds to a count that one thread writes at a time, and that any may read. */
static inline void zcoll_counter_add(uint64_t *count, uint64_t more)
{
	store_relaxed(count, *count + more);
}

static inline void zcoll_import_open(struct zcoll_import *import,
				     const struct zcoll_ref *ref)
{
	import->ref = *ref;
}

/*
 * Returns how many of @len bytes at @offset are contiguous, and points @ptr at
 * them until the next call. @ptr is NULL if they cannot be read in place.
 */
size_t zcoll_import_peek(struct zcoll_import *import, size_t offset, size_t len,
			 const char **ptr);

/*
 * The same for a DMA engine: sets @where to their domain offset, or to 0 if
 * they are not pinned.
 */
size_t zcoll_import_domain_offset(struct zcoll_import *import, size_t offset,
				  size_t len, uint64_t *where);

/*
 * Copies, and adds to @bytes by path. On failure, which sets no message and
 * counts nothing, the owner must stage the whole range.
 */
int zcoll_import_read(struct zcoll_import *import, size_t offset,
		      const struct zcoll_buf *to, size_t to_offset, size_t len,
		      zcoll_copy_fn stream, uint64_t *bytes);

/*
 * Prints, once per process, that @rank gave up the path that failed with @err.
 */
void zcoll_import_notice(const struct zcoll_import *import, int rank, int err);

/* False if the owner has gone, so that what was read cannot be trusted. */
bool zcoll_import_close(struct zcoll_import *import);

#endif /* ZCOLL_ZEROCOPY_IMPORT_H */
