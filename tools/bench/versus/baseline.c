// SPDX-License-Identifier: MIT
/* The bare loops of baseline.h, and the shared memory that they run on. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../common/vectors.h"
#include "baseline.h"

#define HUGE_PAGE ((size_t)2 << 20)
#define SLOTS 16
#define SLOT_COUNT ((size_t)8 << 10) /* elements, as are the next two */
#define INLINE_COUNT 14
#define CMA_COUNT ((size_t)64 << 10)
#define MIN_CMA_BYTES (16 << 10)
#define MIN_STREAMED_BYTES (1 << 20)
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/* A pair of lines, as a core may fetch both together. */
#define APART __attribute__((aligned(128)))

/*
 * Each counter has one writer, whose release in post() pairs with the acquire
 * in await().
 */
struct slot {
	uint64_t number; /* of the chunk in it, from 1 */
	float inlined[INLINE_COUNT];
	float data[SLOT_COUNT] APART;
};

/* The first huge page of a rank's shared memory. An input and an output follow. */
struct control {
	uint64_t step APART;
	uint64_t received APART; /* chunks */
	struct slot slots[SLOTS];
};

struct baseline {
	struct control *mine;
	struct control *theirs;
	size_t buffer_bytes;
	struct side heap;
	pid_t their_pid; /* or 0, if process_vm_readv() is forbidden */
	float *their_heap_input;
	uint64_t step;
	uint64_t sent;
	uint64_t received;
	uint64_t known_received; /* by the other rank */
};

/* A rank's part in a call. Each pointer is to a block, or is NULL. */
struct part {
	const float *give;
	float *take; /* where the other rank's block goes */
	size_t their_offset; /* of that block in its input */
	const float *addend;
	const float *own;
	float *own_out;
};

static inline struct part part_of(const struct side *side)
{
	const struct workload *w = side->workload;
	size_t me = (size_t)w->rank * w->count, other = w->count - me;
	float *in = side->in, *out = side->out;

	switch (w->operation) {
	case ALLREDUCE:
		return (struct part){ in, out, .addend = in };
	case BROADCAST:
		return w->rank ? (struct part){ .take = out } :
				 (struct part){ .give = in };
	case ALLGATHER:
		return (struct part){ in, out + other, 0, NULL, in, out + me };
	case REDUCE_SCATTER:
		return (struct part){ in + other, out, me, .addend = in + me };
	default:
		return (struct part){ in + other, out + other, me,
				      NULL,	  in + me,     out + me };
	}
}

#define post(counter, value) __atomic_store_n(counter, value, __ATOMIC_RELEASE)

static uint64_t await(const uint64_t *counter, uint64_t least)
{
	uint64_t seen;

	do
		seen = __atomic_load_n(counter, __ATOMIC_ACQUIRE);
	while (seen < least);
	return seen;
}

static void meet(struct baseline *b)
{
	post(&b->mine->step, ++b->step);
	await(&b->theirs->step, b->step);
}

/* A move writes @from to @out, plus @addend unless that is NULL. */
typedef void move_fn(float *out, const float *from, const float *addend,
		     size_t count);

WIDE_VECTORS static void add(float *out, const float *a, const float *b,
			     size_t count)
{
	for (size_t i = 0; i < count; i++)
		out[i] = a[i] + b[i];
}

static inline void move(float *out, const float *from, const float *addend,
			size_t count)
{
	if (addend)
		add(out, from, addend, count);
	else
		memcpy(out, from, count * sizeof(float));
}

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#include <immintrin.h>

#define HAS_STREAM __builtin_cpu_supports("avx")

__attribute__((target("avx"))) static void
stream(float *out, const float *from, const float *addend, size_t count)
{
	for (size_t i = 0; i < count; i += 8) {
		__m256 vector = _mm256_load_ps(from + i);

		if (addend)
			vector += _mm256_load_ps(addend + i);
		_mm256_stream_ps(out + i, vector);
	}
	_mm_sfence();
}
#else
#define HAS_STREAM false
#define stream move
#endif

static float *input_of(struct control *control)
{
	return (float *)((char *)control + HUGE_PAGE);
}

static void read_remote(const struct baseline *b, const struct part *p,
			size_t count)
{
	/* A sum is made while the chunk is still in the cache. */
	size_t chunk = p->addend ? CMA_COUNT : MIN(count, 1 << 28);

	for (size_t at = 0; at < count; at += chunk) {
		size_t n = MIN(chunk, count - at);
		struct iovec to = { p->take + at, n * sizeof(float) };
		struct iovec from = {
			b->their_heap_input + p->their_offset + at, to.iov_len
		};

		process_vm_readv(b->their_pid, &to, 1, &from, 1, 0);
		if (p->addend)
			add(p->take + at, p->take + at, p->addend + at, n);
	}
}

static inline void pull(struct side *side, move_fn *write, bool mapped)
{
	struct baseline *b = side->baseline;
	size_t count = side->workload->count;
	struct part p = part_of(side);

	post(&b->mine->step, ++b->step);
	if (p.own)
		write(p.own_out, p.own, NULL, count);
	if (p.take) {
		await(&b->theirs->step, b->step);
		if (mapped)
			write(p.take, input_of(b->theirs) + p.their_offset,
			      p.addend, count);
		else
			read_remote(b, &p, count);
	}
	post(&b->mine->step, ++b->step);
	if (p.give)
		await(&b->theirs->step, b->step);
}

static inline float *data_of(struct slot *slot, size_t count)
{
	return count <= INLINE_COUNT ? slot->inlined : slot->data;
}

/* A rank that also takes is never more than a few chunks ahead of the other. */
static inline void give_chunk(struct baseline *b, const struct part *p,
			      size_t at, size_t count)
{
	struct slot *slot = &b->mine->slots[++b->sent % SLOTS];
	size_t n = MIN(SLOT_COUNT, count - at);

	if (!p->take && b->sent > b->known_received + SLOTS)
		b->known_received =
			await(&b->theirs->received, b->sent - SLOTS);
	memcpy(data_of(slot, n), p->give + at, n * sizeof(float));
	post(&slot->number, b->sent);
}

static inline void stage(struct side *side, move_fn *write)
{
	struct baseline *b = side->baseline;
	size_t count = side->workload->count;
	struct part p = part_of(side);

	if (p.give)
		give_chunk(b, &p, 0, count);
	for (size_t at = 0; at < count; at += SLOT_COUNT) {
		size_t n = MIN(SLOT_COUNT, count - at);
		struct slot *slot;

		if (p.own)
			write(p.own_out + at, p.own + at, NULL, n);
		if (p.give && at + n < count)
			give_chunk(b, &p, at + n, count);
		if (!p.take)
			continue;
		slot = &b->theirs->slots[++b->received % SLOTS];
		await(&slot->number, b->received);
		write(p.take + at, data_of(slot, n),
		      p.addend ? p.addend + at : NULL, n);
		post(&b->mine->received, b->received);
	}
}

#define DEFINE_LOOP(name, loop)                                       \
	static void name(struct side *side, enum operation operation) \
	{                                                             \
		if (operation == BARRIER)                             \
			meet(side->baseline);                         \
		else                                                  \
			(loop);                                       \
	}

DEFINE_LOOP(call_mapped, pull(side, move, true))
DEFINE_LOOP(call_mapped_streaming, pull(side, stream, true))
DEFINE_LOOP(call_cma, pull(side, move, false))
DEFINE_LOOP(call_staged, stage(side, move))
DEFINE_LOOP(call_staged_streaming, stage(side, stream))

/* On huge pages where library memory could have them. */
static struct control *map(int fd, size_t bytes)
{
	char *room = mmap(NULL, bytes + HUGE_PAGE, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t skip = -(uintptr_t)room % HUGE_PAGE;

	if (room == MAP_FAILED ||
	    mmap(room + skip, bytes, PROT_READ | PROT_WRITE,
		 MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) == MAP_FAILED)
		die("baseline", "cannot map shared memory");
	munmap(room, skip);
	munmap(room + skip + bytes, HUGE_PAGE - skip);
	madvise(room + skip, bytes, MADV_COLLAPSE);
	return (struct control *)(room + skip);
}

static size_t mapping_bytes(const struct baseline *b)
{
	return HUGE_PAGE + 2 * b->buffer_bytes;
}

static bool can_read_remote(const struct baseline *b)
{
	float word;
	struct iovec to = { &word, sizeof(word) };
	struct iovec from = { b->their_heap_input, sizeof(word) };
	int can = process_vm_readv(b->their_pid, &to, 1, &from, 1, 0) > 0, both;

	PMPI_Allreduce(&can, &both, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
	return both;
}

struct baseline *baseline_open(const struct side *heap, size_t bytes)
{
	struct baseline *b = heap_alloc(sizeof(*b));
	struct {
		pid_t pid;
		int fd;
		float *input;
	} own = { getpid(), memfd_create("baseline", MFD_CLOEXEC), heap->in },
	  all[2], *other = &all[!heap->workload->rank];
	char path[64];
	int fd;

	b->heap = *heap;
	b->buffer_bytes = roundup(bytes, HUGE_PAGE);
	if (own.fd < 0 || ftruncate(own.fd, (off_t)mapping_bytes(b)))
		die("baseline", "cannot make shared memory");
	b->mine = map(own.fd, mapping_bytes(b));
	PMPI_Allgather(&own, sizeof(own), MPI_BYTE, all, sizeof(own), MPI_BYTE,
		       MPI_COMM_WORLD);
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", other->pid, other->fd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		die("baseline", "cannot open the other rank's memory");
	b->theirs = map(fd, mapping_bytes(b));
	b->their_pid = other->pid;
	b->their_heap_input = other->input;
	/* After this, both ranks have opened the other's descriptor. */
	if (!can_read_remote(b))
		b->their_pid = 0;
	close(fd);
	close(own.fd);
	return b;
}

void baseline_close(struct baseline *b)
{
	munmap(b->mine, mapping_bytes(b));
	munmap(b->theirs, mapping_bytes(b));
	free(b);
}

int baseline_sides(struct baseline *b, struct side *sides)
{
	const struct workload *w = b->heap.workload;
	bool streams = HAS_STREAM && w->bytes >= MIN_STREAMED_BYTES &&
		       w->count % 8 == 0;
	const struct {
		const char *name;
		void (*call)(struct side *side, enum operation operation);
		bool mapped;
		bool suits;
	} loops[MAX_BASELINES] = {
		{ "mapped", call_mapped, true, true },
		{ "mapped streaming", call_mapped_streaming, true, streams },
		{ "staged", call_staged, false, true },
		{ "staged streaming", call_staged_streaming, false, streams },
		{ "cma", call_cma, false,
		  b->their_pid && w->bytes >= MIN_CMA_BYTES },
	};
	int n = 0;

	for (int i = 0; i < MAX_BASELINES && w->operation <= ALLTOALL; i++) {
		struct side side = b->heap;

		side.name = loops[i].name;
		side.call = loops[i].call;
		side.baseline = b;
		if (loops[i].mapped) {
			side.in = input_of(b->mine);
			side.out = side.in + b->buffer_bytes / sizeof(float);
		}
		if (loops[i].suits)
			sides[n++] = side;
	}
	return n;
}
