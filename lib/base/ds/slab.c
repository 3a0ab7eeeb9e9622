// SPDX-License-Identifier: MIT
/* Free lists by size class, over private mappings. */
#include <stdlib.h>
#include <sys/mman.h>

#include "base/ds/slab.h"

#define FIRST_CHUNK_BYTES (2 * MIB)

/* AddressSanitizer checks only the blocks that come from malloc(). */
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define USE_MALLOC true
#else
#define USE_MALLOC false
#endif

/* In the first cache line of a mapping. */
struct zcoll_slab_chunk {
	struct zcoll_slab_chunk *older;
	size_t bytes;
};

static bool grow(struct zcoll_slab *slab, size_t least)
{
	size_t bytes = max_size(CACHE_LINE + least,
				slab->chunks ? 2 * slab->chunks->bytes :
					       FIRST_CHUNK_BYTES);
	struct zcoll_slab_chunk *chunk =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (chunk == MAP_FAILED)
		return false;
	/* A slab that serves a few small blocks should not take a huge page. */
	if (!slab->chunks)
		madvise(chunk, bytes, MADV_NOHUGEPAGE);
	*chunk = (struct zcoll_slab_chunk){ slab->chunks, bytes };
	slab->chunks = chunk;
	slab->next = (char *)chunk + CACHE_LINE;
	slab->left = bytes - CACHE_LINE;
	return true;
}

void *zcoll_slab_alloc(struct zcoll_slab *slab, unsigned int size_class)
{
	unsigned int shift = max_size(size_class / ZCOLL_SLAB_STEPS, 1) - 1;
	size_t bytes = (size_class - shift * ZCOLL_SLAB_STEPS + 1) * CACHE_LINE
		       << shift;
	void **block;

	if (size_class >= ZCOLL_SLAB_CLASSES)
		return NULL;
	if (USE_MALLOC)
		return aligned_alloc(CACHE_LINE, bytes);
	block = slab->free[size_class];
	if (block) {
		slab->free[size_class] = *block;
		return block;
	}
	if (slab->left < bytes && !grow(slab, bytes))
		return NULL;
	slab->left -= bytes;
	slab->next += bytes;
	return slab->next - bytes;
}

void zcoll_slab_free(struct zcoll_slab *slab, void *block,
		     unsigned int size_class)
{
	if (USE_MALLOC) {
		free(block);
		return;
	}
	*(void **)block = slab->free[size_class];
	slab->free[size_class] = block;
}

void zcoll_slab_destroy(struct zcoll_slab *slab)
{
	for (struct zcoll_slab_chunk *chunk = slab->chunks, *older; chunk;
	     chunk = older) {
		older = chunk->older;
		munmap(chunk, chunk->bytes);
	}
	*slab = (struct zcoll_slab){ 0 };
}
