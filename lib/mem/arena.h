/* SPDX-License-Identifier: MIT */
/*
 * The arena is the one memfd of a process. It holds the control blocks of all
 * its communicators and all zcoll_alloc() memory. Only the owner writes to it,
 * except for the wakeup. It grows by segments, which peers map when they first
 * need them.
 *
 * The owner holds a POSIX lock on the file. The kernel drops that lock when the
 * process exits or execs, and does not pass it to a child, so peers learn from
 * it both the owner's pid, as they see it, and its death. Closing any
 * descriptor of the file would drop it too: a process never receives its own.
 */
#ifndef ZCOLL_MEM_ARENA_H
#define ZCOLL_MEM_ARENA_H

#include "base/util.h"
#include "mem/wakeup.h"
#include "base/recorder_layout.h"

#define ZCOLL_HUGE_PAGE (2 * MIB)
#define ZCOLL_MAX_SEGMENTS 48
/* An address in an arena: the segment above this bit, the offset below. */
#define ZCOLL_SEGMENT_SHIFT 56

/**
 * struct zcoll_arena_head - the start of the file
 * @recorder: the flight recorder, for tools
 * @wakeup: where this process's threads sleep
 * @segments: place in the file; written before any address in it is published
 */
struct zcoll_arena_head {
	struct zcoll_recorder recorder;
	struct zcoll_wakeup wakeup ALIGNED(2 * CACHE_LINE);
	struct {
		uint64_t offset;
		uint64_t len;
	} segments[ZCOLL_MAX_SEGMENTS] ALIGNED(2 * CACHE_LINE);
};

/**
 * struct zcoll_arena - this process's mapping of its own arena or a peer's
 * @id: random; names the owning process
 * @fd: the memfd
 * @head: mapped writable
 * @segments: the mapped ones; set once, with a release store
 */
struct zcoll_arena {
	uint64_t id;
	int fd;
	struct zcoll_arena_head *head;
	char *segments[ZCOLL_MAX_SEGMENTS];
};

/* Takes a reference to this process's arena, making it if need be. */
int zcoll_arena_get(struct zcoll_arena **arena);

/* The last put destroys the arena, with whatever is still allocated in it. */
void zcoll_arena_put(void);

size_t zcoll_arena_refs(void);

/*
 * From now on, zcoll_arena_alloc() memory comes from NUMA node @node, whatever
 * the policy of the process. -1 leaves it to that policy. Needs no reference.
 */
void zcoll_arena_place(int node);

/*
 * For the library's own use. The caller holds a reference. The memory is aligned
 * to a pair of cache lines, and not cleared. Whole huge pages are advised as such.
 */
int zcoll_arena_alloc(size_t bytes, void **ptr);

/* For a user's buffer, whose pages are left to the user's policy. */
int zcoll_arena_alloc_shared(size_t bytes, void **ptr);

/* The same, but a forked child gets a snapshot instead of sharing it. */
int zcoll_arena_alloc_copy_on_fork(size_t bytes, void **ptr);

/* -EINVAL unless @ptr is an allocation. */
int zcoll_arena_free(void *ptr);

/* Whether the range is in this process's arena, and where. Needs a reference. */
bool zcoll_arena_find(const void *ptr, size_t len, uint64_t *address);

/* Where in the file an allocation is. Needs a reference. */
uint64_t zcoll_arena_offset(const void *ptr);

/* Changes whenever any address in the arena gives up its page. */
uint64_t zcoll_arena_generation(void);

/* Whether @ptr is in an arena of a process that this one was forked from. */
bool zcoll_arena_inherited(const void *ptr);

/* For such a @ptr. It frees a snapshot, and leaves shared memory alone. */
int zcoll_arena_free_inherited(void *ptr);

/* Unmaps and closes. */
void zcoll_arena_close(struct zcoll_arena *arena);

void zcoll_arena_before_fork(void);
void zcoll_arena_after_fork(bool in_child);

#endif /* ZCOLL_MEM_ARENA_H */
