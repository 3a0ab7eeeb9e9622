// SPDX-License-Identifier: MIT
/* The extremes of size, and what the library itself needs for them. */
#include <sys/mman.h>

#include "../harness/coll/call.h"
#include "../harness/each_path.h"
#include "../harness/host.h"

static void nothing_to_move(struct rank *r)
{
	struct call call = { .type = ZCOLL_F64, .root = r->size - 1 };

	for (call.op = 0; call.op < NR_DATA_OPS; call.op++) {
		struct path_mark mark = path_mark(r->comm);

		check_context("%s", op_shapes[call.op].name);
		CHECK_OK(call_run(r->comm, &call, NULL, NULL, NULL));
		CHECK_EQ(path_delta(&mark).calls, 1);
		for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
			CHECK_EQ(path_delta(&mark).bytes[path], 0);
		CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 2, call.op);
		if (r->size > 1)
			allreduce_on_path(r, call.op);
	}
}

TEST_F(path, zero_count_with_null_buffers)
{
	struct job job = { .paths = variant->name, .body = nothing_to_move };

	for (job.size = 1; job.size <= 3; job.size++)
		ASSERT_EQ(0, job_run(&job));
}

#define HUGE_BYTES (2048 * MIB + 100)

/* The most that one read() or process_vm_readv() moves. */
#define SYSCALL_LIMIT 0x7ffff000

static const size_t markers[] = {
	0,
	1024 * MIB,
	SYSCALL_LIMIT - 1,
	SYSCALL_LIMIT,
	SYSCALL_LIMIT + 1,
	2048 * MIB - 1,
	2048 * MIB,
	HUGE_BYTES - 1,
};

static unsigned char *huge_untouched(struct rank *r)
{
	void *data;

	if (mem_for_path(r->job->paths) == MEM_ZCOLL && r->rank == 0) {
		CHECK_OK(zcoll_alloc(&data, HUGE_BYTES + 1));
		return data;
	}
	data = mmap(NULL, HUGE_BYTES + 1, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	CHECK(data != MAP_FAILED);
	madvise(data, HUGE_BYTES, MADV_HUGEPAGE);
	return data;
}

static void huge_broadcast(struct rank *r)
{
	unsigned char *data = huge_untouched(r);
	struct path_mark mark = path_mark(r->comm);
	enum zcoll_path path = path_by_name(r->job->paths);

	/* Samples all along show a part that was skipped or misplaced. */
	for (size_t at = 64; at < HUGE_BYTES; at += 16 * MIB)
		data[at] = r->rank ? 0xff : at / (16 * MIB) + 1;
	for (size_t i = 0; i < ARRAY_SIZE(markers); i++)
		data[markers[i]] = r->rank ? 0xff : 0xc0 + i;
	data[HUGE_BYTES] = r->rank;

	CHECK_OK(zcoll_broadcast(r->comm, data, data, HUGE_BYTES, ZCOLL_U8, 0,
				 NULL));

	for (size_t at = 64; at < HUGE_BYTES; at += 16 * MIB)
		CHECK_EQ(data[at], at / (16 * MIB) + 1);
	for (size_t i = 0; i < ARRAY_SIZE(markers); i++)
		CHECK_EQ(data[markers[i]], 0xc0 + i);
	CHECK_EQ(data[HUGE_BYTES], r->rank);
	CHECK_EQ(path_delta(&mark).bytes[path], r->rank ? HUGE_BYTES : 0);
}

TEST_F(path, broadcast_of_over_two_gibibytes)
{
	struct job job = { .size = 2,
			   .paths = variant->name,
			   .body = huge_broadcast,
			   .seconds = 90 };

	ASSERT_EQ(0, job_run(&job));
}

/* A sanitizer's shadow memory would count as the library's. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#define OWN_LIMIT (8 * MIB)

/* Summed over the ranks, this counts a page once however many map it. */
static int64_t share_of_memory(void)
{
	return proc_bytes("/proc/self/smaps_rollup", "Pss:");
}

static void move_much(struct rank *r)
{
	size_t count = 32 * MIB / sizeof(float);
	struct buffer in = floats_for(r, count), out = floats_for(r, count);
	int64_t *growth = r->shared, total = 0, resident, share;
	struct call call = { .type = ZCOLL_I32 };

	job_barrier(r);
	resident = proc_bytes("/proc/self/status", "VmRSS:");
	share = share_of_memory();
	job_barrier(r);

	CHECK_OK(zcoll_init(&r->comm, NULL));
	for (call.op = 0; call.op < NR_DATA_OPS; call.op++) {
		const struct op_shape *shape = &op_shapes[call.op];
		bool wide = shape->wide_in || shape->wide_out;

		call.count = wide ? count / r->size : count;
		CHECK_OK(call_run(r->comm, &call, in.data, out.data, NULL));
		CHECK_OK(call_run(r->comm, &call, out.data, out.data, NULL));
	}
	allreduce_on_path(r, 0);

	job_barrier(r);
	growth[r->rank] = share_of_memory() - share;
	job_barrier(r);
	for (int rank = 0; rank < r->size; rank++)
		total += growth[rank];
	CHECK_LE(total / r->size, OWN_LIMIT);

	/* On path map the peers' buffers are resident here too. */
	if (in.kind == MEM_MALLOC)
		CHECK_LE(proc_bytes("/proc/self/status", "VmHWM:") - resident,
			 OWN_LIMIT);
	buffer_free(&out);
	buffer_free(&in);
}

TEST_F(path, own_memory_stays_under_eight_mebibytes)
{
	struct job job = { .paths = variant->name,
			   .body = move_much,
			   .no_init = true,
			   .seconds = 60 };

	for (job.size = 2; job.size <= 8; job.size += 6)
		ASSERT_EQ(0, job_run(&job));
}

#endif

TEST_HARNESS_MAIN
