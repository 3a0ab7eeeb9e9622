// SPDX-License-Identifier: MIT
/* When path dma is taken, and what it costs those who do not take it. */
#include <sys/wait.h>

#include "../harness/host.h"
#include "../harness/selftest.h"
#include "../harness/coll/trial.h"
#include "../harness/coll/exchange.h"

#define CHANNELS "/sys/module/zcoll/parameters/dma_channels"

static void by_default(struct rank *r)
{
	for (int i = 0; i < 2 * NR_KINDS; i++) {
		enum mem_kind memory = i % 2 ? MEM_ZCOLL : MEM_MALLOC;
		enum zcoll_path by_cpu = i % 2 ? ZCOLL_PATH_MAP :
						 ZCOLL_PATH_PIN;
		struct exchange x =
			exchange_make(r->comm, i / 2, memory, BLOCK);

		check_context("kind %d, memory %d", x.kind, memory);
		exchange_start(&x);
		CHECK_OK(exchange_wait(&x));
		exchange_check(&x, ZCOLL_PATH_DMA);
		CHECK_OK(exchange_run(&x, NULL));
		exchange_check(&x, by_cpu);

		x.block /= 2;
		x.out_bytes /= 2;
		exchange_start(&x);
		CHECK_OK(exchange_wait(&x));
		exchange_check(&x, by_cpu);
	}
}

TEST(only_large_calls_that_do_not_block)
{
	long before = module_stat("dma_bytes");

	run_job(&(struct job){ .size = 2, .body = by_default }, 0);
	EXPECT_EQ(BLOCK * 2 * (4 + 1), module_stat("dma_bytes") - before);
}

static void reduce_by(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);

	CHECK_ALLREDUCE(r->comm, MEM_ZCOLL, 16 * KIB, 0);
	CHECK_PATH(&mark, path_by_name(r->arg));
}

TEST(reductions_use_what_else_is_listed)
{
	struct job job = { .size = 2, .body = reduce_by };

	job.paths = "dma";
	job.arg = "shm";
	run_job(&job, 0);
	job.paths = "dma,map";
	job.arg = "map";
	run_job(&job, 0);
}

static void list_differently(struct rank *r)
{
	static const char *const lists[] = { "dma", "pin", "shm" };

	setenv("ZCOLL_PATHS", lists[r->rank], 1);
}

static void mix(struct rank *r)
{
	const size_t block = 200 * KIB;
	const struct trial trial = {
		.call = { OP_ALLTOALL, block, ZCOLL_U8 },
		.paths = ANY_PATH,
	};
	struct path_mark mark = path_mark(r->comm);
	struct zcoll_stats delta;

	trial_run(r->comm, &trial);
	delta = path_delta(&mark);
	CHECK_EQ(delta.bytes[ZCOLL_PATH_DMA], r->rank ? 0 : block);
	CHECK_EQ(delta.bytes[ZCOLL_PATH_PIN], r->rank * block);
	CHECK_EQ(delta.bytes[ZCOLL_PATH_SHM], r->rank == 2 ? 0 : block);
}

TEST(ranks_differ)
{
	run_job(&(struct job){ .size = 3,
			       .before_init = list_differently,
			       .body = mix },
		0);
}

static void gather_by(struct zcoll_comm *comm, enum zcoll_path path)
{
	struct exchange x =
		exchange_make(comm, ALLGATHER_CALL, MEM_MALLOC, BLOCK);

	exchange_start(&x);
	CHECK_OK(exchange_wait(&x));
	exchange_check(&x, path);
}

static void count_threads(struct rank *r)
{
	int threads, fds;
	struct zcoll_comm *other;

	CHECK_EQ(count_entries("/proc/self/task"), 1);
	CHECK_OK(zcoll_warm_up(r->comm, NULL));
	CHECK_OK(zcoll_split(r->comm, 0, 0, &other, NULL));
	/* The first pin starts the thread that unpins. */
	CHECK_OK(zcoll_register(r->comm, &fds, sizeof(fds)));
	threads = count_entries("/proc/self/task");
	fds = count_entries("/proc/self/fd");
	gather_by(r->comm, ZCOLL_PATH_DMA);
	gather_by(other, ZCOLL_PATH_DMA);
	CHECK_EQ(count_entries("/proc/self/task"), threads + 1);
	CHECK_EQ(count_entries("/proc/self/fd"), fds + 2);
	CHECK_OK(zcoll_destroy(other));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	/* A thread that has been joined stays listed for a moment. */
	while (count_entries("/proc/self/task") > 1)
		sleep_ms(1);
}

TEST(one_thread_from_first_use)
{
	run_job(&(struct job){ .size = 2, .body = count_threads }, 0);
}

static void be_a_job_alone(void)
{
	struct zcoll_comm *comm;

	setenv("ZCOLL_RANK", "0", 1);
	setenv("ZCOLL_SIZE", "1", 1);
	unsetenv("ZCOLL_ROOT");
	CHECK_OK(zcoll_init(&comm, NULL));
	gather_by(comm, ZCOLL_PATH_DMA);
	CHECK_OK(zcoll_destroy(comm));
}

static void fork_in_mid_call(struct rank *r)
{
	struct exchange x =
		exchange_make(r->comm, ALLGATHER_CALL, MEM_MALLOC, BLOCK);
	int status;
	pid_t child;

	exchange_start(&x);
	child = fork();
	if (!child) {
		be_a_job_alone();
		_exit(0);
	}
	CHECK_OK(exchange_wait(&x));
	exchange_check(&x, ZCOLL_PATH_DMA);
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
	CHECK_OK(exchange_run(&x, NULL));
	exchange_check(&x, ZCOLL_PATH_DMA);
}

TEST(parent_and_child_of_a_fork)
{
	struct job job = { .size = 2,
			   .paths = "dma",
			   .body = fork_in_mid_call };
	long before = module_stat("dma_bytes");

	run_job(&job, 0);
	EXPECT_EQ(BLOCK * 2 * (2 + 1 + 2), module_stat("dma_bytes") - before);
}

/* Room for the input, but not for the output. */
static void be_limited(struct rank *r)
{
	become_user(SOME_USER);
	limit_memlock(r->rank ? 3 * BLOCK / 2 : 16 * BLOCK);
}

static void outgrow_the_limit(struct rank *r)
{
	struct exchange x =
		exchange_make(r->comm, ALLGATHER_CALL, MEM_MALLOC, BLOCK);

	/* The limit is on the sum of both ranks, so rank 1 pins first. */
	if (r->rank)
		CHECK_OK(zcoll_register(r->comm, x.in, BLOCK));
	job_barrier(r);
	for (int i = 0; i < 2; i++) {
		CHECK_OK(exchange_run(&x, NULL));
		exchange_check(&x, r->rank ? ZCOLL_PATH_PIN : ZCOLL_PATH_DMA);
	}
}

TEST(an_output_over_the_memlock_limit)
{
	struct job job = { .size = 2,
			   .paths = "dma,pin",
			   .before_init = be_limited,
			   .body = outgrow_the_limit };

	run_job(&job, 1);
	EXPECT_TRUE(mentions(job_stderr(&job, 1), "memlock limit"));
}

static void want_stats(struct rank *r)
{
	setenv("ZCOLL_STATS", "1", 1);
}

static void gather_by_arg(struct rank *r)
{
	gather_by(r->comm, path_by_name(r->arg));
}

TEST(stats_and_info_show_it)
{
	struct job job = { .size = 2,
			   .before_init = want_stats,
			   .body = gather_by_arg,
			   .arg = "dma" };

	run_job(&job, 2);
	EXPECT_TRUE(mentions(job_stderr(&job, 0), " pin=0 dma=1048576"));
	check_info("dma", "yes", "channels", NULL);
}

static void be_refused(struct rank *r)
{
	if (r->rank)
		setenv("ZCOLL_PATHS", "dma", 1);
	CHECK_EQ(zcoll_init(&r->comm, NULL), -EOPNOTSUPP);
	CHECK_MESSAGE("lists dma");
	CHECK_MESSAGE("no DMA engine");
}

/* clang-format off */
FIXTURE(no_engine) {};
/* clang-format on */

FIXTURE_SETUP(no_engine)
{
	write_text(CHANNELS, "0");
}

FIXTURE_TEARDOWN(no_engine)
{
	write_text(CHANNELS, "4");
}

TEST_F(no_engine, costs_nothing_unless_required)
{
	run_job(&(struct job){ .size = 2, .body = gather_by_arg, .arg = "pin" },
		0);
	run_job(&(struct job){ .size = 2, .body = be_refused, .no_init = true },
		0);
	check_info("dma", "no", "no DMA engine", "driver");
}

TEST_HARNESS_MAIN
