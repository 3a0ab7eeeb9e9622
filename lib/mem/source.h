/* SPDX-License-Identifier: MIT */
/*
 * A reader's side of zero copy: following a peer's direct reference. Paths map
 * and pin differ only here, in how the pointer is obtained. Offsets are in the
 * owner's stream, and the caller knows them to lie within it.
 */
#ifndef ZCOLL_MEM_SOURCE_H
#define ZCOLL_MEM_SOURCE_H

#include "mem/offer.h"
#include "mem/peer.h"
#include "mem/view.h"

/**
 * struct zcoll_source
 * @peer: the owner; set by the caller, once
 * @view: its context, if there is a domain; likewise
 * @ref: its buffer
 * @mapping: the region last read
 * @path: of the last run that was found, or that could not be read
 * @used_cma: data came by pid
 * @revoked: data came from a region that has gone
 */
struct zcoll_source {
	struct zcoll_peer *peer;
	struct zcoll_view *view;
	struct zcoll_ref ref;
	struct zcoll_mapping *mapping;
	enum zcoll_path path;
	bool used_cma;
	bool revoked;
};

/* Adds to a count that one thread writes at a time, and that any may read. */
static inline void zcoll_tally(uint64_t *count, uint64_t more)
{
	store_relaxed(count, *count + more);
}

static inline void zcoll_source_open(struct zcoll_source *source,
				     const struct zcoll_ref *ref)
{
	source->ref = *ref;
}

/*
 * Returns how many of @len bytes at @offset lie together, and points @ptr at
 * them until the next call. @ptr is NULL if they cannot be read in place.
 */
size_t zcoll_source_peek(struct zcoll_source *source, size_t offset, size_t len,
			 const char **ptr);

/* The same for an engine: @place is their domain offset, or 0 if not pinned. */
size_t zcoll_source_place(struct zcoll_source *source, size_t offset,
			  size_t len, uint64_t *place);

/*
 * Copies, and adds to @bytes by path. On failure, which sets no message and
 * counts nothing, the owner must stage the whole range.
 */
int zcoll_source_read(struct zcoll_source *source, size_t offset,
		      const struct zcoll_buf *to, size_t to_offset, size_t len,
		      zcoll_copy_fn stream, uint64_t *bytes);

/* Says, once a process, that @rank has given up the path that failed with @err. */
void zcoll_source_notice(const struct zcoll_source *source, int rank, int err);

/* False if the owner has gone, so that what was read cannot be trusted. */
bool zcoll_source_close(struct zcoll_source *source);

#endif /* ZCOLL_MEM_SOURCE_H */
