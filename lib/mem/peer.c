// SPDX-License-Identifier: MIT
/*
 * The table of peer processes: mapping their arenas and reading their memory.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "mem/peer.h"

/* Taken before the arena's lock. */
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list table = LIST_INIT(table);

static bool is_self(const struct zcoll_peer *peer)
{
	return peer->arena != &peer->mapped;
}

/* Whether the owner holds its lock on the arena, and if so the owner's pid. */
static bool find_owner(int fd, pid_t *pid)
{
	struct flock lock = { .l_type = F_WRLCK, .l_len = 1 };

	/* A failed query does not show that the owner has died. */
	if (fcntl(fd, F_GETLK, &lock))
		return true;
	*pid = lock.l_pid;
	return lock.l_type != F_UNLCK;
}

static void *map_for_us_alone(int fd, uint64_t offset, size_t len, int prot)
{
	void *start = mmap(NULL, len, prot, MAP_SHARED, fd, (off_t)offset);

	if (start == MAP_FAILED)
		return NULL;
	madvise(start, len, MADV_DONTFORK);
	madvise(start, len, MADV_DONTDUMP);
	return start;
}

static int attach(struct zcoll_peer *peer, uint64_t id, int fd)
{
	struct zcoll_arena *arena = &peer->mapped;

	arena->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (arena->fd < 0)
		return zcoll_errno(
			"cannot keep a peer's memory (see ulimit -n)");
	arena->head = map_for_us_alone(fd, 0, sizeof(*arena->head),
				       PROT_READ | PROT_WRITE);
	if (!arena->head) {
		int err = zcoll_errno("cannot map a peer's shared memory");

		close(arena->fd);
		return err;
	}
	arena->id = id;
	peer->arena = arena;
	find_owner(fd, &peer->pid);
	return 0;
}

static int attach_self(struct zcoll_peer *peer, uint64_t id)
{
	int err = zcoll_arena_get(&peer->arena);

	if (err)
		return err;
	if (peer->arena->id != id) {
		zcoll_arena_put();
		return zcoll_error(-EPROTO, "a peer sent no shared memory");
	}
	peer->pid = getpid();
	return 0;
}

static int add_peer(uint64_t id, int fd, struct zcoll_peer **result)
{
	struct zcoll_peer *peer = calloc(1, sizeof(*peer));
	int err;

	if (!peer)
		return zcoll_no_memory();
	err = fd < 0 ? attach_self(peer, id) : attach(peer, id, fd);
	if (err) {
		free(peer);
		return err;
	}
	peer->refs = 1;
	list_add(&table, &peer->link);
	*result = peer;
	return 0;
}

int zcoll_peer_get(uint64_t id, int fd, struct zcoll_peer **peer)
{
	struct zcoll_peer *known;
	int err = 0;

	zcoll_lock_sigsave(&table_lock);
	list_for_each(known, &table, link)
		if (known->arena->id == id)
			break;
	if (known) {
		known->refs++;
		*peer = known;
	} else {
		err = add_peer(id, fd, peer);
	}
	zcoll_unlock_sigrestore(&table_lock);
	return err;
}

void zcoll_peer_put(struct zcoll_peer *peer)
{
	zcoll_lock_sigsave(&table_lock);
	if (!--peer->refs) {
		list_del(&peer->link);
		if (is_self(peer))
			zcoll_arena_put();
		else
			zcoll_arena_close(peer->arena);
		free(peer);
	}
	zcoll_unlock_sigrestore(&table_lock);
}

bool zcoll_peer_alive(const struct zcoll_peer *peer)
{
	pid_t pid;

	return is_self(peer) || find_owner(peer->arena->fd, &pid);
}

const char *zcoll_peer_map_segment(struct zcoll_peer *peer, unsigned int index)
{
	struct zcoll_arena *arena = peer->arena;
	char *segment;

	zcoll_lock_sigsave(&table_lock);
	segment = arena->segments[index];
	if (!segment) {
		segment = map_for_us_alone(arena->fd,
					   arena->head->segments[index].offset,
					   arena->head->segments[index].len,
					   PROT_READ);
		store_release(&arena->segments[index], segment);
	}
	zcoll_unlock_sigrestore(&table_lock);
	return segment;
}

void zcoll_peer_map_all(struct zcoll_peer *peer)
{
	const struct zcoll_arena_head *head = peer->arena->head;

	for (unsigned int i = 0; !is_self(peer) && i < ZCOLL_MAX_SEGMENTS; i++)
		if (load_acquire(&head->segments[i].len))
			zcoll_peer_map_segment(peer, i);
}

int zcoll_peer_read(const struct zcoll_peer *peer, const struct iovec *local,
		    const struct iovec *remote, size_t nr)
{
	ssize_t got = process_vm_readv(peer->pid, local, nr, remote, nr, 0);
	size_t wanted = 0;

	if (got < 0)
		return last_errno();
	for (size_t i = 0; i < nr; i++)
		wanted += local[i].iov_len;
	return (size_t)got == wanted ? 0 : -EFAULT;
}

void zcoll_peer_before_fork(void)
{
	zcoll_lock_sigsave(&table_lock);
}

void zcoll_peer_after_fork(bool in_child)
{
	struct zcoll_peer *peer, *next;

	if (in_child) {
		/* The mappings were not inherited. */
		list_for_each_safe(peer, next, &table, link) {
			if (!is_self(peer))
				close(peer->arena->fd);
			free(peer);
		}
		list_init(&table);
	}
	zcoll_unlock_sigrestore(&table_lock);
}
