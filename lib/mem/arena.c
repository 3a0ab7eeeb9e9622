// SPDX-License-Identifier: MIT
/* This process's arena: growing it, allocating from it, and forking with it. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "mem/arena.h"
#include "mem/heap.h"
#include "mem/numa.h"
#include "mem/snapshot.h"

#define FIRST_SEGMENT (16 * MIB)
/* A free range gives its pages back once it is this long. */
#define RELEASE_BYTES (256 * KIB)

enum pool_kind {
	POOL_LIBRARY, /* placed; see zcoll_arena_place() */
	POOL_SHARED,
	POOL_COPY_ON_FORK,
	NR_POOL_KINDS
};

/**
 * struct pool - the segments that have one placement and one fork semantics
 * @heap: their allocations
 * @bytes: their total length
 * @segments: each of them, at its index in the arena; the others are empty
 * @copy_on_fork: a child gets a snapshot of them, instead of sharing them
 * @next: in a child, the next pool that came from an ancestor
 */
struct pool {
	struct zcoll_heap heap;
	size_t bytes;
	struct zcoll_range segments[ZCOLL_MAX_SEGMENTS];
	bool copy_on_fork;
	struct pool *next;
};

/*
 * @lock guards the rest, but the segments and @generation are read without. @refs
 * is atomic, and needs the lock only to leave or reach 0. @numa_node is where the
 * library's pages belong, and @mixed says that some were made for elsewhere.
 */
static struct {
	pthread_mutex_t lock;
	size_t refs;
	struct zcoll_arena arena;
	size_t segment_len[ZCOLL_MAX_SEGMENTS];
	unsigned int nr_segments;
	size_t file_len;
	uint64_t generation;
	struct pool *pools[NR_POOL_KINDS]; /* NULL until first used */
	int numa_node;
	bool mixed;
	struct pool *inherited;
	struct zcoll_snapshot snapshots[ZCOLL_MAX_SEGMENTS]; /* during a fork */
} own = { .lock = PTHREAD_MUTEX_INITIALIZER, .numa_node = -1 };

/* Growing a file past RLIMIT_FSIZE would raise SIGXFSZ. */
static int grow_file(size_t len)
{
	struct rlimit limit;
	struct stat file;

	/* An earlier segment may have grown it, and then not been mapped. */
	if (!fstat(own.arena.fd, &file) && (size_t)file.st_size >= len)
		return 0;
	if (!getrlimit(RLIMIT_FSIZE, &limit) && len > limit.rlim_cur)
		return zcoll_error(
			-ENOMEM,
			"shared memory needs a file size limit of %zu bytes: raise ulimit -f",
			len);
	if (ftruncate(own.arena.fd, (off_t)len))
		return zcoll_errno("cannot grow shared memory to %zu bytes",
				   len);
	return 0;
}

static int create_arena(void)
{
	struct flock alive = { .l_type = F_WRLCK, .l_len = 1 };
	struct zcoll_arena *arena = &own.arena;
	int err;

	arena->fd =
		memfd_create(ZCOLL_ARENA_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (arena->fd < 0)
		return zcoll_errno("cannot make shared memory: memfd_create");
	/* The seal is why no access to the file can raise SIGBUS. */
	if (fcntl(arena->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) ||
	    fcntl(arena->fd, F_SETLK, &alive)) {
		err = zcoll_errno("cannot seal and lock shared memory");
		goto close_fd;
	}
	err = grow_file(ZCOLL_HUGE_PAGE);
	if (err)
		goto close_fd;
	arena->head = mmap(NULL, sizeof(*arena->head), PROT_READ | PROT_WRITE,
			   MAP_SHARED, arena->fd, 0);
	if (arena->head == MAP_FAILED) {
		err = zcoll_errno("cannot map shared memory");
		goto close_fd;
	}
	if (own.numa_node >= 0)
		zcoll_numa_prefer(arena->head, sizeof(*arena->head),
				  own.numa_node, false);
	arena->head->recorder.version = ZCOLL_RECORDER_VERSION;
	arena->head->recorder.pid = getpid();
	store_release(&arena->head->recorder.magic, ZCOLL_RECORDER_MAGIC);
	arena->id = zcoll_random();
	own.file_len = ZCOLL_HUGE_PAGE;
	return 0;

close_fd:
	close(arena->fd);
	return err;
}

void zcoll_arena_close(struct zcoll_arena *arena)
{
	for (unsigned int i = 0; i < ZCOLL_MAX_SEGMENTS; i++) {
		if (arena->segments[i])
			munmap(arena->segments[i],
			       arena->head->segments[i].len);
		arena->segments[i] = NULL;
	}
	munmap(arena->head, sizeof(*arena->head));
	close(arena->fd);
}

static void destroy_arena(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(own.pools); i++) {
		if (own.pools[i])
			zcoll_heap_destroy(&own.pools[i]->heap);
		free(own.pools[i]);
		own.pools[i] = NULL;
	}
	zcoll_arena_close(&own.arena);
	own.nr_segments = 0;
	own.mixed = false;
	store_release(&own.generation, own.generation + 1);
}

/* Adds @change to the references if there are at least @least. */
static bool change_refs(size_t least, int change)
{
	size_t refs = load_relaxed(&own.refs);

	while (refs >= least)
		if (__atomic_compare_exchange_n(&own.refs, &refs, refs + change,
						true, __ATOMIC_ACQ_REL,
						__ATOMIC_RELAXED))
			return true;
	return false;
}

int zcoll_arena_get(struct zcoll_arena **arena)
{
	int err = 0;

	*arena = &own.arena;
	if (change_refs(1, 1))
		return 0;
	zcoll_lock_sigsave(&own.lock);
	if (!load_relaxed(&own.refs))
		err = create_arena();
	if (!err)
		change_refs(0, 1);
	zcoll_unlock_sigrestore(&own.lock);
	return err;
}

void zcoll_arena_put(void)
{
	if (change_refs(2, -1))
		return;
	zcoll_lock_sigsave(&own.lock);
	if (!__atomic_sub_fetch(&own.refs, 1, __ATOMIC_ACQ_REL))
		destroy_arena();
	zcoll_unlock_sigrestore(&own.lock);
}

size_t zcoll_arena_refs(void)
{
	return load_relaxed(&own.refs);
}

static void place_pages(int node)
{
	const struct pool *pool = own.pools[POOL_LIBRARY];

	zcoll_numa_prefer(own.arena.head, sizeof(*own.arena.head), node, true);
	for (unsigned int i = 0; pool && i < own.nr_segments; i++)
		if (pool->segments[i].len)
			zcoll_numa_prefer(pool->segments[i].start,
					  pool->segments[i].len, node, false);
	own.mixed = pool;
}

void zcoll_arena_place(int node)
{
	zcoll_lock_sigsave(&own.lock);
	if (node != own.numa_node && load_relaxed(&own.refs))
		place_pages(node);
	own.numa_node = node;
	zcoll_unlock_sigrestore(&own.lock);
}

static int add_segment(struct pool *pool, size_t len)
{
	unsigned int index = own.nr_segments;
	char *start;
	int err;

	if (index == ZCOLL_MAX_SEGMENTS)
		return zcoll_error(-ENOMEM, "shared memory is too fragmented");
	err = grow_file(own.file_len + len);
	if (err)
		return err;
	start = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED,
		     own.arena.fd, (off_t)own.file_len);
	if (start == MAP_FAILED)
		return zcoll_errno("cannot map %zu bytes of shared memory",
				   len);
	pool->segments[index] = (struct zcoll_range){ start, len };
	if ((pool->copy_on_fork &&
	     zcoll_snapshot_guard(pool->segments[index])) ||
	    !zcoll_heap_add(&pool->heap, start, len)) {
		pool->segments[index] = (struct zcoll_range){ 0 };
		munmap(start, len);
		return zcoll_no_memory();
	}
	if (pool == own.pools[POOL_LIBRARY] && own.numa_node >= 0)
		zcoll_numa_prefer(start, len, own.numa_node, false);
	own.arena.head->segments[index].offset = own.file_len;
	store_release(&own.arena.head->segments[index].len, len);
	own.arena.segments[index] = start;
	own.segment_len[index] = len;
	own.file_len += len;
	pool->bytes += len;
	store_release(&own.nr_segments, index + 1);
	return 0;
}

/* The kernel would hand out any amount, and kill the caller on touching it. */
static bool exceeds_memory(size_t bytes)
{
	struct sysinfo info;

	return !sysinfo(&info) &&
	       bytes / info.mem_unit > info.totalram + info.totalswap;
}

static int grow_pool(struct pool *pool, size_t len)
{
	size_t needed = round_up(len, ZCOLL_HUGE_PAGE) + ZCOLL_HUGE_PAGE;
	size_t doubled = max_size(pool->bytes, FIRST_SEGMENT);

	/* Doubling keeps segments few; under ulimit -v it may be too much. */
	if (doubled > needed && !add_segment(pool, doubled))
		return 0;
	return add_segment(pool, needed);
}

static struct pool *find_pool(enum pool_kind kind)
{
	struct pool *pool = own.pools[kind];

	if (pool)
		return pool;
	pool = calloc(1, sizeof(*pool));
	if (!pool)
		return NULL;
	zcoll_heap_init(&pool->heap);
	pool->copy_on_fork = kind == POOL_COPY_ON_FORK;
	own.pools[kind] = pool;
	return pool;
}

/*
 * Pages left from an earlier allocation may be on the wrong node. They cannot be
 * moved while peers map them, so they are dropped.
 */
static void advise(void *ptr, size_t len)
{
	if (own.mixed && own.numa_node >= 0 && len >= (size_t)getpagesize()) {
		store_release(&own.generation, own.generation + 1);
		madvise(ptr, len, MADV_REMOVE);
	}
	if (len >= ZCOLL_HUGE_PAGE)
		madvise(ptr, round_down(len, ZCOLL_HUGE_PAGE), MADV_HUGEPAGE);
}

static int allocate(size_t bytes, enum pool_kind kind, void **ptr)
{
	size_t page = getpagesize();
	size_t align = bytes >= ZCOLL_HUGE_PAGE ? ZCOLL_HUGE_PAGE :
		       bytes >= page		? page :
						  2 * CACHE_LINE;
	size_t len = round_up(bytes, min_size(align, page));
	struct pool *pool;
	int err = 0;

	if (bytes >= ZCOLL_HUGE_PAGE && exceeds_memory(bytes))
		return zcoll_error(-ENOMEM,
				   "%zu bytes is more than this node's memory",
				   bytes);
	zcoll_lock_sigsave(&own.lock);
	pool = find_pool(kind);
	*ptr = pool ? zcoll_heap_alloc(&pool->heap, len, align) : NULL;
	if (pool && !*ptr) {
		err = grow_pool(pool, len);
		if (!err)
			*ptr = zcoll_heap_alloc(&pool->heap, len, align);
	}
	if (*ptr && kind == POOL_LIBRARY)
		advise(*ptr, len);
	zcoll_unlock_sigrestore(&own.lock);
	return *ptr || err ? err : zcoll_no_memory();
}

int zcoll_arena_alloc(size_t bytes, void **ptr)
{
	return allocate(bytes, POOL_LIBRARY, ptr);
}

int zcoll_arena_alloc_shared(size_t bytes, void **ptr)
{
	return allocate(bytes, POOL_SHARED, ptr);
}

int zcoll_arena_alloc_copy_on_fork(size_t bytes, void **ptr)
{
	return allocate(bytes, POOL_COPY_ON_FORK, ptr);
}

/*
 * Free neighbours that were long enough have no pages left, so only a short
 * way beyond the freed bytes needs releasing.
 */
static void release_pages(struct zcoll_range freed, struct zcoll_range merged,
			  int advice)
{
	size_t page = getpagesize();
	size_t before = freed.start - merged.start;
	size_t after = merged.len - before - freed.len;
	char *start = freed.start - min_size(before, RELEASE_BYTES);
	char *end = freed.start + freed.len + min_size(after, RELEASE_BYTES);

	if (merged.len < RELEASE_BYTES)
		return;
	store_release(&own.generation, own.generation + 1);
	start += -(uintptr_t)start & (page - 1);
	madvise(start, round_down(end - start, page), advice);
}

static bool free_in(struct pool *pool, void *ptr, int advice)
{
	struct zcoll_range freed, merged;

	if (!pool || !zcoll_heap_free(&pool->heap, ptr, &freed, &merged))
		return false;
	release_pages(freed, merged, advice);
	return true;
}

int zcoll_arena_free(void *ptr)
{
	bool found = false;

	zcoll_lock_sigsave(&own.lock);
	for (size_t i = 0; !found && i < ARRAY_SIZE(own.pools); i++)
		found = free_in(own.pools[i], ptr, MADV_REMOVE);
	zcoll_unlock_sigrestore(&own.lock);
	return found ? 0 : -EINVAL;
}

bool zcoll_arena_find(const void *ptr, size_t len, uint64_t *address)
{
	for (unsigned int i = load_acquire(&own.nr_segments); i--;) {
		size_t offset =
			(uintptr_t)ptr - (uintptr_t)own.arena.segments[i];

		if (offset < own.segment_len[i]) {
			*address = (uint64_t)i << ZCOLL_SEGMENT_SHIFT | offset;
			return len <= own.segment_len[i] - offset;
		}
	}
	return false;
}

uint64_t zcoll_arena_offset(const void *ptr)
{
	uint64_t address = 0;
	unsigned int index;

	zcoll_arena_find(ptr, 0, &address);
	index = address >> ZCOLL_SEGMENT_SHIFT;
	return own.arena.head->segments[index].offset +
	       ((const char *)ptr - own.arena.segments[index]);
}

uint64_t zcoll_arena_generation(void)
{
	return load_acquire(&own.generation);
}

/* The list changes only in a new child, which has one thread. */
static struct pool *inherited_pool(const void *ptr)
{
	for (struct pool *pool = own.inherited; pool; pool = pool->next)
		for (unsigned int i = 0; i < ZCOLL_MAX_SEGMENTS; i++)
			if ((uintptr_t)ptr -
				    (uintptr_t)pool->segments[i].start <
			    pool->segments[i].len)
				return pool;
	return NULL;
}

bool zcoll_arena_inherited(const void *ptr)
{
	return inherited_pool(ptr);
}

int zcoll_arena_free_inherited(void *ptr)
{
	struct pool *pool = inherited_pool(ptr);
	bool found;

	/* Shared memory is the parent's to free. */
	if (!pool->copy_on_fork)
		return 0;
	zcoll_lock_sigsave(&own.lock);
	found = free_in(pool, ptr, MADV_DONTNEED);
	zcoll_unlock_sigrestore(&own.lock);
	return found ? 0 : -EINVAL;
}

static bool is_copied(unsigned int index)
{
	return own.pools[POOL_COPY_ON_FORK] &&
	       own.pools[POOL_COPY_ON_FORK]->segments[index].len;
}

void zcoll_arena_before_fork(void)
{
	zcoll_lock_sigsave(&own.lock);
	for (unsigned int i = 0; i < own.nr_segments; i++)
		if (is_copied(i))
			zcoll_snapshot_take(
				&own.snapshots[i],
				own.pools[POOL_COPY_ON_FORK]->segments[i],
				own.arena.fd,
				own.arena.head->segments[i].offset);
}

/* The child keeps the parent's segments mapped, and starts afresh. */
static void abandon_arena(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(own.pools); i++) {
		if (!own.pools[i])
			continue;
		own.pools[i]->next = own.inherited;
		own.inherited = own.pools[i];
		own.pools[i] = NULL;
	}
	memset(own.arena.segments, 0, sizeof(own.arena.segments));
	destroy_arena();
	own.refs = 0;
}

void zcoll_arena_after_fork(bool in_child)
{
	for (unsigned int i = 0; i < own.nr_segments; i++)
		if (is_copied(i))
			zcoll_snapshot_finish(&own.snapshots[i], in_child);
	if (in_child && own.refs)
		abandon_arena();
	zcoll_unlock_sigrestore(&own.lock);
}
