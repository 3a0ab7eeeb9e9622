/* SPDX-License-Identifier: MIT */
/*
 * The processes that this one shares communicators with, itself included. All
 * communicators share one record, and so one descriptor, for each.
 */
#ifndef ZCOLL_MEM_PEER_H
#define ZCOLL_MEM_PEER_H

#include <sys/types.h>
#include <sys/uio.h>

#include "base/ds/list.h"
#include "mem/arena.h"

/**
 * struct zcoll_peer - a process on this node
 * @arena: @mapped, or this process's own arena
 * @pid: in our PID namespace; 0 if it has none there
 * @mapped: our read-only mapping of another process's arena
 * @refs: guarded, like @link and the mapping of segments, by the table's lock
 * @link: in the table
 */
struct zcoll_peer {
	struct zcoll_arena *arena;
	pid_t pid;
	struct zcoll_arena mapped;
	size_t refs;
	struct list link;
};

/*
 * Finds or adds the owner of arena @id. @fd is that arena, and stays the
 * caller's; or it is -1 for a process that is known already, or for this one.
 */
int zcoll_peer_get(uint64_t id, int fd, struct zcoll_peer **peer);
void zcoll_peer_put(struct zcoll_peer *peer);

/* A system call. False once the process has exited, or called exec. */
bool zcoll_peer_alive(const struct zcoll_peer *peer);

/* NULL, with errno set, if the segment cannot be mapped. */
const char *zcoll_peer_map_segment(struct zcoll_peer *peer, unsigned int index);

/* Maps, as far as it can, the segments that the peer has now. */
void zcoll_peer_map_all(struct zcoll_peer *peer);

/* A pointer to an address in the peer's arena, or NULL as above. */
static inline const void *zcoll_peer_at(struct zcoll_peer *peer,
					uint64_t address)
{
	unsigned int index = address >> ZCOLL_SEGMENT_SHIFT;
	uint64_t offset = address & ((UINT64_C(1) << ZCOLL_SEGMENT_SHIFT) - 1);
	const char *segment = load_acquire(&peer->arena->segments[index]);

	if (unlikely(!segment))
		segment = zcoll_peer_map_segment(peer, index);
	return segment ? segment + offset : NULL;
}

/*
 * Path cma: reads @nr ranges, of the same lengths on both sides and under 2 GiB
 * in all. A pid can be reused, so the data counts only if the peer is still
 * alive afterwards. Returns a negative errno, and sets no message.
 */
int zcoll_peer_read(const struct zcoll_peer *peer, const struct iovec *local,
		    const struct iovec *remote, size_t nr);

void zcoll_peer_before_fork(void);
void zcoll_peer_after_fork(bool in_child);

#endif /* ZCOLL_MEM_PEER_H */
