// SPDX-License-Identifier: MIT
/* The bare loops of baseline.h, and the shared memory that they run on. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include <mpi.h>

#include "baseline.h"

#define EXCHANGE_BYTES 8
#define STREAMED_BYTES (4 << 20)
#define HUGE_PAGE ((size_t)2 << 20)
/* Where lines lie in the cache matters, so each batch takes other ones. */
#define PLACES 64
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

struct line {
	uint32_t step;
	float data[EXCHANGE_BYTES / sizeof(float)];
} __attribute__((aligned(128)));

/* A mapping holds lines in its first huge page, then the input and the output. */
struct baseline {
	struct line *mine;
	struct line *theirs;
	size_t bytes;
	uint32_t step;
};

static const struct line *exchange(struct baseline *baseline, const float *data)
{
	uint32_t step = ++baseline->step;
	size_t at = step / 1024 % PLACES * 2 + step % 2;

	memcpy(baseline->mine[at].data, data, EXCHANGE_BYTES);
	__atomic_store_n(&baseline->mine[at].step, step, __ATOMIC_RELEASE);
	while (__atomic_load_n(&baseline->theirs[at].step, __ATOMIC_ACQUIRE) !=
	       step)
		;
	return &baseline->theirs[at];
}

static void call_exchange(struct side *side)
{
	const struct line *line = exchange(side->state, side->in);

	side->out[0] = side->in[0] + line->data[0];
	side->out[1] = side->in[1] + line->data[1];
}

static const float *their_input(const struct side *side)
{
	const struct baseline *baseline = side->state;

	return (const float *)((const char *)baseline->theirs + HUGE_PAGE);
}

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#include <immintrin.h>

#define HAS_STREAM __builtin_cpu_supports("avx")
#define WIDE_VECTORS __attribute__((target_clones("avx2", "default")))

__attribute__((target("avx"))) static void
add_streaming(float *out, const float *a, const float *b, size_t count)
{
	for (size_t i = 0; i < count; i += 8)
		_mm256_stream_ps(out + i,
				 _mm256_load_ps(a + i) + _mm256_load_ps(b + i));
	_mm_sfence();
}
#else
#define HAS_STREAM false
#define WIDE_VECTORS
#define add_streaming add
#endif

WIDE_VECTORS static void add(float *restrict out, const float *a,
			     const float *b, size_t count)
{
	for (size_t i = 0; i < count; i++)
		out[i] = a[i] + b[i];
}

static void call_loop(struct side *side)
{
	exchange(side->state, side->in);
	add(side->out, side->in, their_input(side), side->workload->in_count);
	exchange(side->state, side->in);
}

static void call_stream(struct side *side)
{
	exchange(side->state, side->in);
	add_streaming(side->out, side->in, their_input(side),
		      side->workload->in_count);
	exchange(side->state, side->in);
}

/* On huge pages where library memory could have them. */
static struct line *map(int fd, size_t bytes)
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
	return (struct line *)(room + skip);
}

static void share(struct baseline *baseline, int rank)
{
	int fd = memfd_create("baseline", MFD_CLOEXEC), other;
	char path[64] = "", paths[2][sizeof(path)];

	if (fd < 0 || ftruncate(fd, (off_t)baseline->bytes))
		die("baseline", "cannot make shared memory");
	baseline->mine = map(fd, baseline->bytes);
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), fd);
	PMPI_Allgather(path, sizeof(path), MPI_CHAR, paths, sizeof(path),
		       MPI_CHAR, MPI_COMM_WORLD);
	other = open(paths[!rank], O_RDWR | O_CLOEXEC);
	if (other < 0)
		die("baseline", "cannot open the other rank's memory");
	baseline->theirs = map(other, baseline->bytes);
	PMPI_Barrier(MPI_COMM_WORLD);
	close(other);
	close(fd);
}

static bool suits(const struct workload *w, enum baseline_kind kind)
{
	if (w->operation != ALLREDUCE || w->ranks != 2)
		return false;
	if (kind == BASELINE_EXCHANGE)
		return w->bytes == EXCHANGE_BYTES;
	return w->bytes >= STREAMED_BYTES && w->bytes % 32 == 0 &&
	       (kind == BASELINE_LOOP || HAS_STREAM);
}

bool baseline_open(struct side *side, enum baseline_kind kind)
{
	static const struct side kinds[NR_BASELINES] = {
		[BASELINE_EXCHANGE] = { "exchange", .call = call_exchange },
		[BASELINE_LOOP] = { "loop", .call = call_loop },
		[BASELINE_STREAM] = { "streaming loop", .call = call_stream },
	};
	size_t buffer = roundup(side->workload->bytes, HUGE_PAGE);
	struct baseline *baseline;

	if (!suits(side->workload, kind))
		return false;
	baseline = calloc(1, sizeof(*baseline));
	if (!baseline)
		die("baseline", "out of memory");
	baseline->bytes = HUGE_PAGE + 2 * buffer;
	share(baseline, side->workload->rank);
	side->name = kinds[kind].name;
	side->call = kinds[kind].call;
	side->state = baseline;
	side->in = (float *)((char *)baseline->mine + HUGE_PAGE);
	side->out = side->in + buffer / sizeof(float);
	return true;
}

void baseline_close(struct side *side)
{
	struct baseline *baseline = side->state;

	munmap(baseline->mine, baseline->bytes);
	munmap(baseline->theirs, baseline->bytes);
	free(baseline);
}
