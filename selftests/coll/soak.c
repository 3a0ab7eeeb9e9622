// SPDX-License-Identifier: MIT
/*
 * Two lasting ranks make one job after another with ranks that they fork, and that
 * are killed at work. Each job runs random collectives, on random parts of itself
 * too, before and after it shrinks. It lasts TEST_SOAK_SECONDS.
 */
#include <dirent.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "../harness/selftest.h"
#include "../harness/coll/trial.h"

#define LASTING 2
#define MOST_VICTIMS 3
#define TRIALS 12
#define MOST_WORDS (64 * KIB)
/* What the first jobs leave is there to stay: thread stacks, a heap, a cache. */
#define WARM_UP_JOBS 3
/* What malloc() keeps for a thread counts as in use. */
#define HEAP_SLACK (320 * KIB)
#define MAPPINGS_SLACK 8

struct stock {
	long descriptors, mappings, heap;
};

static uint64_t seed;
static long seconds;

static void run_trials(struct zcoll_comm *comm, uint64_t dice)
{
	static const enum zcoll_type types[] = { ZCOLL_U8,  ZCOLL_I32,
						 ZCOLL_U64, ZCOLL_BF16,
						 ZCOLL_F32, ZCOLL_F64 };
	static const enum zcoll_reduction reductions[] = { ZCOLL_SUM, ZCOLL_MIN,
							   ZCOLL_MAX };

	for (int i = 0; i < TRIALS; i++) {
		struct trial trial = { .placing = ANY_PLACING,
				       .any_kind = true,
				       .paths = ANY_PATH };

		trial.call.op = random_below(&dice, NR_DATA_OPS);
		trial.call.count = random_below(
			&dice, UINT64_C(2) << random_below(&dice, 16));
		trial.call.type = types[random_below(&dice, ARRAY_SIZE(types))];
		trial.call.reduction =
			reductions[random_below(&dice, ARRAY_SIZE(reductions))];
		trial.call.root = (int)random_below(&dice, zcoll_size(comm));
		trial.seed = dice;
		trial_run(comm, &trial);
	}
}

static void run_parts(struct zcoll_comm *comm, uint64_t dice)
{
	uint64_t own = mix64(dice + zcoll_rank(comm));
	struct zcoll_comm *part;

	CHECK_OK(zcoll_split(comm, own % 2, (int)(own >> 40), &part, NULL));
	run_trials(part, dice);
	CHECK_OK(zcoll_destroy(part));
}

static void die_now(int number)
{
	raise(SIGKILL);
}

/* A call that succeeds is right, however close to it a rank dies. */
static void sum_until_a_death(struct zcoll_comm *comm, uint64_t dice)
{
	struct buffer buf = buffer_alloc(dice % 2 ? MEM_ZCOLL : MEM_MALLOC,
					 2 * MOST_WORDS * sizeof(uint64_t), 0);
	uint64_t *in = buf.data, *out = in + MOST_WORDS;
	uint64_t rank = zcoll_rank(comm), size = zcoll_size(comm);
	int err = 0;

	for (uint64_t round = 0; !err; round++) {
		size_t count = random_below(
			&dice, MOST_WORDS >> random_below(&dice, 16));

		for (size_t i = 0; i < count; i++)
			in[i] = (round + i) * (rank + 1);
		err = zcoll_allreduce(comm, in, out, count, ZCOLL_U64,
				      ZCOLL_SUM, NULL);
		for (size_t i = 0; !err && i < count; i++)
			CHECK(out[i] == (round + i) * (size * (size + 1) / 2));
		/* By now nobody is left in the trials. */
		if (!round && rank >= LASTING) {
			struct itimerval fuse = {
				.it_value.tv_usec =
					1 + mix64(dice + rank) % 20000
			};

			signal(SIGALRM, die_now);
			setitimer(ITIMER_REAL, &fuse, NULL);
		}
	}
	CHECK_EQ(err, -ECONNRESET);
	buffer_free(&buf);
}

static struct zcoll_comm *live_until_a_death(int rank, int size, uint64_t dice)
{
	struct zcoll_comm *comm;
	char text[16];

	snprintf(text, sizeof(text), "%d", rank);
	setenv("ZCOLL_RANK", text, 1);
	snprintf(text, sizeof(text), "%d", size);
	setenv("ZCOLL_SIZE", text, 1);
	CHECK_OK(zcoll_init(&comm, NULL));
	run_trials(comm, dice);
	run_parts(comm, dice + 1);
	sum_until_a_death(comm, dice);
	return comm;
}

/* Returns whether it is time to stop, by the clock of rank 0. */
static bool run_job(int rank, uint64_t dice, int64_t end_ms)
{
	int size = LASTING + 1 + (int)random_below(&dice, MOST_VICTIMS), status;
	struct zcoll_comm *comm, *rest;
	uint8_t stop;

	for (int victim = LASTING; !rank && victim < size; victim++) {
		pid_t pid = fork();

		CHECK(pid >= 0);
		if (pid)
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		live_until_a_death(victim, size, dice);
		for (;;)
			pause();
	}
	comm = live_until_a_death(rank, size, dice);
	CHECK_OK(zcoll_shrink(comm, &rest, NULL));
	CHECK_EQ(zcoll_size(rest), LASTING);
	CHECK_OK(zcoll_destroy(comm));
	run_trials(rest, dice + 2);
	stop = now_ms() >= end_ms;
	CHECK_OK(zcoll_broadcast(rest, &stop, &stop, 1, ZCOLL_U8, 0, NULL));
	CHECK_OK(zcoll_destroy(rest));
	while (wait(&status) > 0)
		CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	return stop;
}

static struct stock take_stock(void)
{
	struct stock stock = { .heap = (long)mallinfo2().uordblks };
	FILE *maps = fopen("/proc/self/maps", "re");
	DIR *dir = opendir("/proc/self/fd");

	CHECK(maps && dir);
	for (int c; (c = getc(maps)) != EOF;)
		stock.mappings += c == '\n';
	while (readdir(dir))
		stock.descriptors++;
	fclose(maps);
	closedir(dir);
	return stock;
}

static void soak(struct rank *r)
{
	int64_t end_ms = now_ms() + seconds * 1000;
	struct stock first = { 0 }, now = { 0 };
	bool stop = false;
	long jobs;

	for (jobs = 0; !stop || jobs <= WARM_UP_JOBS; jobs++) {
		stop = run_job(r->rank, mix64(seed + jobs), end_ms);
		/* Once nobody is left who could read our blocks. */
		job_barrier(r);
		now = take_stock();
		if (jobs < WARM_UP_JOBS)
			first = now;
		CHECK_LE(now.descriptors, first.descriptors + MOST_VICTIMS + 2);
		CHECK_LE(now.heap, first.heap + HEAP_SLACK);
		if (!SANITIZED)
			CHECK_LE(now.mappings,
				 first.mappings + MAPPINGS_SLACK +
					 2 * (LASTING + MOST_VICTIMS));
	}
	dprintf(STDOUT_FILENO,
		"# rank %d, %ld jobs: descriptors %ld to %ld, mappings %ld to %ld, heap %ld to %ld\n",
		r->rank, jobs, first.descriptors, now.descriptors,
		first.mappings, now.mappings, first.heap, now.heap);
}

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 86400

TEST(random_work_with_kills_and_shrinks)
{
	const char *given = getenv("TEST_SOAK_SECONDS");
	struct job job = { .size = LASTING, .body = soak, .no_init = true };

	seed = test_seed();
	seconds = given ? strtol(given, NULL, 10) : 2;
	job.seconds = seconds + 60;
	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
