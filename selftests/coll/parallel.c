// SPDX-License-Identifier: MIT
/* A caller's parallel-for does the work of large calls, and changes no bit. */
#include <pthread.h>
#include <sched.h>

#include "../harness/each_path.h"
#include "../harness/coll/fp_mode.h"
#include "../harness/host.h"

#define NR_THREADS 3
#define BYTES (1500 * KIB + 24)

enum operation {
	ALLREDUCE,
	IN_PLACE,
	REDUCE_SCATTER,
	REDUCE,
	SCAN,
	BROADCAST,
	ALLGATHER,
	ALLTOALL,
	NR_OPERATIONS
};

/**
 * struct team - a parallel-for that runs no task on the calling thread
 * @caller: the only thread that may use it
 * @tasks: how many it has run
 * @widest: the most in one call
 * @skips: it runs none, so that results show what was left to it
 * @cpus: if not empty, where its threads run
 */
static struct team {
	pthread_t caller;
	size_t tasks, widest;
	bool skips;
	cpu_set_t cpus;
} team;

struct task {
	pthread_t thread;
	zcoll_task_fn run;
	size_t index;
	void *data;
};

/* Rounding upwards and flushing to zero would change most sums. */
static void *run_task(void *arg)
{
	const struct task *task = arg;
	unsigned long mode = fp_mode_get() | FP_MODE_ODD;

	if (CPU_COUNT(&team.cpus))
		CHECK_OK(sched_setaffinity(0, sizeof(team.cpus), &team.cpus));
	fp_mode_set(mode);
	task->run(task->index, task->data);
	CHECK_EQ(fp_mode_get() & FP_MODE_ODD, FP_MODE_ODD);
	return NULL;
}

static void parallel_for(size_t nr, zcoll_task_fn run, void *data, void *arg)
{
	struct task tasks[NR_THREADS];

	CHECK(arg == &team && pthread_equal(pthread_self(), team.caller));
	CHECK(nr > 1 && nr <= NR_THREADS);
	team.tasks += nr;
	team.widest = nr > team.widest ? nr : team.widest;
	for (size_t i = 0; i < nr && !team.skips; i++) {
		tasks[i] = (struct task){ 0, run, nr - 1 - i, data };
		CHECK_OK(pthread_create(&tasks[i].thread, NULL, run_task,
					&tasks[i]));
	}
	for (size_t i = 0; i < nr && !team.skips; i++)
		CHECK_OK(pthread_join(tasks[i].thread, NULL));
}

static struct zcoll_comm *init_with(int threads)
{
	struct zcoll_comm *comm;

	team.caller = pthread_self();
	CHECK_OK(zcoll_init(&comm, ZCOLL_INIT_OPTS(.parallel_for = parallel_for,
						   .parallel_arg = &team,
						   .nr_threads = threads)));
	team.tasks = 0;
	team.widest = 0;
	return comm;
}

/* This machine may have too few CPUs for them. */
static struct zcoll_comm *insist_on_threads(void)
{
	CHECK_OK(setenv("ZCOLL_THREADS", "3", 1));
	return init_with(NR_THREADS);
}

/* As f32 and as bf16, these are finite and of like size, so sums are rounded. */
static void fill(struct buffer *buf, int rank)
{
	uint32_t *words = buf->data;

	for (size_t i = 0; i < buf->bytes / sizeof(*words); i++)
		words[i] = (mix64(i * 64 + rank) & 0x81ff81ff) | 0x3e003e00;
}

static int call(struct zcoll_comm *comm, enum operation operation,
		enum zcoll_type type, const struct buffer *in, void *out)
{
	size_t count = BYTES / zcoll_type_size(type);

	switch (operation) {
	case IN_PLACE:
		memcpy(out, in->data, BYTES);
		/* fall through */
	case ALLREDUCE:
		return zcoll_allreduce(comm,
				       operation == IN_PLACE ? out : in->data,
				       out, count, type, ZCOLL_AVG, NULL);
	case REDUCE_SCATTER:
		return zcoll_reduce_scatter(comm, in->data, out, count, type,
					    ZCOLL_SUM, NULL);
	case REDUCE:
		return zcoll_reduce(comm, in->data, out, count, type, ZCOLL_SUM,
				    1, NULL);
	case SCAN:
		return zcoll_scan(comm, in->data, out, count, type, ZCOLL_SUM,
				  NULL);
	case BROADCAST:
		return zcoll_broadcast(comm, in->data, out, count, type, 0,
				       NULL);
	case ALLGATHER:
		return zcoll_allgather(comm, in->data, out, count, type, NULL);
	default:
		return zcoll_alltoall(comm, in->data, out, count, type, NULL);
	}
}

/* Rank 1 takes a result from every operation. Rank 2 has no threads in @mixed. */
static void compare(struct rank *r, struct zcoll_comm *comm, bool mixed)
{
	size_t count = r->size * BYTES / sizeof(float);
	struct buffer in = floats_for(r, count), want = floats_for(r, count);
	struct buffer got = floats_for(r, count);
	bool by_kernel = !strcmp(r->job->paths, "cma");

	fill(&in, r->rank);
	for (int i = 0; i < 2 * NR_OPERATIONS; i++) {
		enum zcoll_type type = i % 2 ? ZCOLL_BF16 : ZCOLL_F32;
		struct path_mark mark = path_mark(comm);

		check_context("operation %d of %s", i / 2,
			      zcoll_type_name(type));
		team.tasks = 0;
		CHECK_OK(call(r->comm, i / 2, type, &in, want.data));
		CHECK_EQ(team.tasks, 0);
		CHECK_OK(call(comm, i / 2, type, &in, got.data));
		CHECK(!memcmp(got.data, want.data, got.bytes));
		if (r->rank != 1 || mixed)
			continue;
		CHECK(team.tasks || by_kernel);
		CHECK(path_delta(&mark).bytes[path_by_name(r->job->paths)]);
	}
	buffer_free(&in);
	buffer_free(&want);
	buffer_free(&got);
}

static void compare_with_threads(struct rank *r)
{
	struct zcoll_comm *comm = insist_on_threads(), *copy;

	CHECK_OK(zcoll_dup(comm, &copy, NULL));
	compare(r, copy, false);
	CHECK_EQ(team.widest, NR_THREADS);
	CHECK_OK(zcoll_destroy(copy));
	CHECK_OK(zcoll_destroy(comm));
}

static void describe(struct rank *r)
{
	if (r->size == 4)
		CHECK_OK(setenv("HWLOC_SYNTHETIC", "package:2 core:2 pu:1", 1));
}

/* Two ranks reduce whole inputs, three reduce slices, and four go by levels. */
TEST_F(path, threads_give_the_same_bits)
{
	for (int size = 2; size <= 4; size++) {
		struct job job = { .size = size,
				   .paths = variant->name,
				   .before_init = describe,
				   .body = compare_with_threads,
				   .seconds = 60 };

		ASSERT_EQ(0, job_run(&job));
	}
}

static void compare_with_some(struct rank *r)
{
	struct zcoll_comm *comm;

	if (r->rank == 2)
		CHECK_OK(zcoll_init(&comm, NULL));
	else
		comm = insist_on_threads();
	compare(r, comm, true);
	CHECK_EQ(team.widest, r->rank == 2 ? 0 : NR_THREADS);
	CHECK_OK(zcoll_destroy(comm));
}

TEST(only_some_ranks_may_have_threads)
{
	struct job job = { .size = 3,
			   .paths = "shm",
			   .body = compare_with_some };

	ASSERT_EQ(0, job_run(&job));
}

static void skip_tasks(struct rank *r)
{
	struct zcoll_comm *comm = insist_on_threads();
	struct buffer in = floats_for(r, 768 * KIB);
	struct buffer out = floats_for(r, 768 * KIB);

	team.skips = true;
	CHECK_OK(zcoll_allreduce(comm, in.data, out.data, 768 * KIB, ZCOLL_I32,
				 ZCOLL_SUM, NULL));
	CHECK(buffer_untouched(&out));
	buffer_free(&in);
	buffer_free(&out);
	CHECK_OK(zcoll_destroy(comm));
}

TEST(the_threads_write_all_of_a_result)
{
	struct job job = { .size = 2, .paths = "shm", .body = skip_tasks };

	ASSERT_EQ(0, job_run(&job));
}

static void add(void *out, const void *left, const void *right, size_t count,
		enum zcoll_type type, void *arg)
{
	CHECK(pthread_equal(pthread_self(), team.caller));
	for (size_t i = 0; i < count; i++)
		((float *)out)[i] =
			((const float *)left)[i] + ((const float *)right)[i];
}

static void make_serial_calls(struct rank *r)
{
	struct zcoll_comm *comm = insist_on_threads();
	size_t count = BYTES / sizeof(float);
	struct buffer in = floats_for(r, count), out = floats_for(r, count);
	struct zcoll_request *request;

	values_fill(in.data, count, r->rank, 0);
	CHECK_ALLREDUCE(comm, MEM_MALLOC, 1000, 0);
	CHECK_OK(zcoll_allreduce(comm, in.data, out.data, count, ZCOLL_F32,
				 ZCOLL_SUM, ZCOLL_OPTS(.request = &request)));
	CHECK_OK(zcoll_wait(request, 10000));
	CHECK_OK(zcoll_request_free(request));
	CHECK_SUMS(out.data, count, r->size, 0);
	CHECK_EQ(team.tasks, 0);
	values_fill(in.data, count, r->rank, 1);
	CHECK_OK(zcoll_allreduce(comm, in.data, out.data, count, ZCOLL_F32,
				 ZCOLL_USER, ZCOLL_OPTS(.combine = add)));
	CHECK_SUMS(out.data, count, r->size, 1);
	buffer_free(&in);
	buffer_free(&out);
	CHECK_OK(zcoll_destroy(comm));
}

TEST(small_and_background_calls_and_user_functions_are_not_split)
{
	for (int size = 2; size <= 4; size += 2) {
		struct job job = { .size = size,
				   .paths = "shm",
				   .before_init = describe,
				   .body = make_serial_calls };

		ASSERT_EQ(0, job_run(&job));
	}
}

/* As under OMP_PROC_BIND, the caller has one CPU, and the team has another. */
static void share_two_cpus(struct rank *r)
{
	struct zcoll_comm *comm;

	use_cpus(2);
	CHECK_OK(sched_getaffinity(0, sizeof(team.cpus), &team.cpus));
	use_cpus(1);
	comm = init_with(2);
	CHECK_ALLREDUCE(comm, MEM_MALLOC, MIB, 0);
	CHECK_EQ(!!team.tasks, r->size == 1 && CPU_COUNT(&team.cpus) == 2);
	CHECK_OK(zcoll_destroy(comm));
}

TEST(threads_are_used_only_if_each_has_a_cpu)
{
	for (int size = 1; size <= 2; size++) {
		struct job job = { .size = size,
				   .body = share_two_cpus,
				   .no_init = true };

		ASSERT_EQ(0, job_run(&job));
	}
}

static void give_bad_options(struct rank *r)
{
	struct zcoll_comm *comm;

	CHECK_EQ(zcoll_init(&comm, ZCOLL_INIT_OPTS(.nr_threads = 2)), -EINVAL);
	CHECK_MESSAGE("parallel_for");
	CHECK_EQ(zcoll_init(&comm,
			    ZCOLL_INIT_OPTS(.parallel_for = parallel_for)),
		 -EINVAL);
	CHECK_MESSAGE("nr_threads");
	CHECK_EQ(zcoll_dup(r->comm, &comm,
			   ZCOLL_INIT_OPTS(.parallel_for = parallel_for,
					   .nr_threads = 2)),
		 -EINVAL);
	CHECK_OK(setenv("ZCOLL_THREADS", "many", 1));
	CHECK_EQ(zcoll_init(&comm, NULL), -EINVAL);
	CHECK_MESSAGE("ZCOLL_THREADS=many");
}

TEST(bad_options_are_named)
{
	struct job job = { .size = 1, .body = give_bad_options };

	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
