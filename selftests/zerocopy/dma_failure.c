// SPDX-License-Identifier: MIT
/* Engines that are slow, odd, failing or stuck, as the test provider plays them. */
#include <glob.h>
#include <signal.h>

#include "../harness/selftest.h"
#include "../harness/coll/trial.h"
#include "../harness/coll/exchange.h"

#define SMALL_BLOCK (64 * KIB)
#define STUCK "DMA engine is stuck"

enum {
	RETURNED,
	SURVIVED
};

static void provider_set(const char *name, unsigned int value)
{
	char file[128];

	snprintf(file, sizeof(file), "/sys/module/zcoll_test_dma/parameters/%s",
		 name);
	write_text(file, "%u", value);
}

/* The descriptors that the engine has been given, and has not completed. */
static long provider_pending(void)
{
	FILE *file = fopen("/sys/kernel/debug/zcoll_test_dma/stats", "r");
	char text[1024] = "";
	const char *line;

	CHECK(file && fread(text, 1, sizeof(text) - 1, file));
	fclose(file);
	line = strstr(text, "pending ");
	CHECK(line);
	return strtol(line + strlen("pending "), NULL, 10);
}

/* clang-format off */
FIXTURE(provider) {};
/* clang-format on */

FIXTURE_SETUP(provider)
{
}

FIXTURE_TEARDOWN(provider)
{
	provider_set("hold", 0);
	provider_set("fail_nth", 0);
	provider_set("delay_us", 0);
	provider_set("reorder", 0);
	check_module_idle();
	provider_set("align", 1);
	provider_set("max_segment", MIB);
}

TEST_F(provider, slow_out_of_order_and_aligning)
{
	uint64_t seed = test_seed();
	struct job job = {
		.size = 3, .paths = "dma", .body = copy_every_way, .arg = &seed
	};
	long before = module_stat("dma_bytes");

	provider_set("delay_us", 200);
	provider_set("reorder", 1);
	provider_set("max_segment", 8 * KIB);
	provider_set("align", 4);
	run_job(&job, 0);
	EXPECT_GT(module_stat("dma_bytes"), before);
}

static struct exchange exchange_for(struct rank *r)
{
	return exchange_make(r->comm, *(const enum kind *)r->arg, MEM_MALLOC,
			     SMALL_BLOCK);
}

static void meet_errors(struct rank *r)
{
	struct exchange x = exchange_for(r);

	for (int round = 0; round < 3; round++) {
		bool fails = round < 2;

		provider_set("fail_nth", fails);
		job_barrier(r);
		CHECK_OK(exchange_run(&x, NULL));
		exchange_check(&x, fails || !r->rank ? ZCOLL_PATH_PIN :
						       ZCOLL_PATH_DMA);
		job_barrier(r);
	}
}

/* Then only rank 1 uses an engine, and so meets the errors. */
static void list_on_rank_1(struct rank *r)
{
	setenv("ZCOLL_PATHS", r->rank ? "dma" : "pin", 1);
}

TEST_F(provider, an_error_falls_back_with_one_notice)
{
	enum kind kind;
	struct job job = { .size = 2,
			   .before_init = list_on_rank_1,
			   .body = meet_errors,
			   .arg = &kind };

	for (kind = 0; kind < NR_KINDS; kind++) {
		run_job(&job, 1);
		EXPECT_TRUE(mentions(job_stderr(&job, 1), "path dma failed"));
	}
}

static void await_copies(void)
{
	int64_t start = now_ms();

	while (!provider_pending()) {
		CHECK_WITHIN(start, 4000);
		sleep_ms(2);
	}
}

/* Starts rank 1's copies on an engine that holds them. */
static void start_held(struct job *job)
{
	job->size = 2;
	job->before_init = list_on_rank_1;
	provider_set("hold", 1);
	job_start(job);
	await_copies();
}

/* Whether no thread of @pid runs or wants to. */
static bool is_asleep(pid_t pid)
{
	char pattern[64], state = 'S';
	glob_t tasks;

	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*/stat", pid);
	CHECK_OK(glob(pattern, 0, NULL, &tasks));
	for (size_t i = 0; state == 'S' && i < tasks.gl_pathc; i++) {
		FILE *file = fopen(tasks.gl_pathv[i], "r");

		CHECK(file);
		CHECK_EQ(fscanf(file, "%*s %*s %c", &state), 1);
		fclose(file);
	}
	globfree(&tasks);
	return state == 'S';
}

static void block_on_it(struct rank *r)
{
	struct exchange x = exchange_for(r);

	CHECK_OK(exchange_run(&x, NULL));
	exchange_check(&x, r->rank ? ZCOLL_PATH_DMA : ZCOLL_PATH_PIN);
}

static void reduce_in_background(struct zcoll_comm *comm)
{
	struct zcoll_request *request;
	int value = 1;

	CHECK_OK(zcoll_allreduce(comm, &value, &value, 1, ZCOLL_I32, ZCOLL_SUM,
				 ZCOLL_OPTS(.request = &request)));
	CHECK_OK(zcoll_wait(request, ZCOLL_FOREVER));
	CHECK_OK(zcoll_request_free(request));
	CHECK_EQ(value, zcoll_size(comm));
}

static void work_beside_it(struct rank *r)
{
	struct zcoll_comm *other;
	struct exchange x;

	CHECK_OK(zcoll_split(r->comm, 0, 0, &other, NULL));
	x = exchange_for(r);
	exchange_start(&x);
	await_copies();
	reduce_in_background(other);
	CHECK_EQ(zcoll_test(x.request), -EINPROGRESS);
	job_post(r->job, SURVIVED);
	CHECK_OK(exchange_wait(&x));
	exchange_check(&x, r->rank ? ZCOLL_PATH_DMA : ZCOLL_PATH_PIN);
	CHECK_OK(zcoll_destroy(other));
}

/* A thread that polls or yields is never seen asleep. */
TEST_F(provider, the_cpu_is_free_meanwhile)
{
	for (int i = 0; i < 2 * NR_KINDS; i++) {
		enum kind kind = i / 2;
		struct job job = { .body = i % 2 ? work_beside_it : block_on_it,
				   .arg = &kind };
		int64_t start;

		start_held(&job);
		ASSERT_TRUE(job_await(&job, SURVIVED, i % 2 * 2));
		start = now_ms();
		for (int asleep = 0; asleep < 5; sleep_ms(1)) {
			asleep = is_asleep(job.pids[1]) ? asleep + 1 : 0;
			CHECK_WITHIN(start, 2000);
		}
		provider_set("hold", 0);
		ASSERT_EQ(0, job_wait(&job));
		EXPECT_EQ(0, job_notices(&job, -1));
	}
}

/* How the calls of one job end. @stuck: until rank 1 has complained. */
struct ending {
	enum kind kind;
	int err;
	bool blocks;
	bool stuck;
};

static void await_failure(struct zcoll_comm *comm)
{
	while (!zcoll_async_error(comm))
		sleep_ms(2);
}

static int fail_in_background(struct rank *r, struct exchange *x,
			      const struct zcoll_opts *opts)
{
	const struct ending *ending = r->arg;
	struct zcoll_comm *alone;

	CHECK_OK(zcoll_split(r->comm, r->rank, 0, &alone, NULL));
	CHECK_OK(exchange_run(x, ZCOLL_OPTS(.timeout_ms = opts->timeout_ms,
					    .request = &x->request)));
	if (r->rank) {
		await_copies();
		if (ending->err == -ECANCELED)
			CHECK_OK(zcoll_abort(r->comm));
		await_failure(r->comm);
		reduce_in_background(alone);
		CHECK_EQ(zcoll_test(x->request), -EINPROGRESS);
		job_post(r->job, SURVIVED);
	}
	CHECK_OK(zcoll_destroy(alone));
	return exchange_wait(x);
}

static void fail_with_copies_held(struct rank *r)
{
	const struct ending *ending = r->arg;
	const struct zcoll_opts *opts =
		ZCOLL_OPTS(.timeout_ms = r->rank && ending->err == -ETIMEDOUT ?
						 300 * test_slowdown() :
						 0);
	struct exchange x = exchange_for(r);

	job_barrier(r);
	CHECK_EQ(ending->blocks ? exchange_run(&x, opts) :
				  fail_in_background(r, &x, opts),
		 ending->err);
	if (r->rank) {
		CHECK_EQ(provider_pending(), 0);
		CHECK_MESSAGE(ending->err == -ECONNRESET ? "rank 0" : "rank 1");
	}
	job_post(r->job, RETURNED);
}

static void end_with(const struct ending *ending)
{
	bool kills = ending->err == -ECONNRESET;
	struct job job = { .body = fail_with_copies_held,
			   .arg = ending,
			   .killed = kills ? RANK_BIT(0) : 0 };
	int64_t start = now_ms();

	check_context("kind %d, error %d", ending->kind, ending->err);
	start_held(&job);
	if (kills)
		CHECK_OK(kill(job.pids[0], SIGKILL));
	else /* The peer is not held up. */
		CHECK(job_await(&job, RETURNED, 1));
	CHECK(job_await(&job, SURVIVED, !ending->blocks));
	while (ending->stuck && !mentions(job_stderr(&job, 1), STUCK)) {
		CHECK_WITHIN(start, 10000);
		sleep_ms(20);
	}
	provider_set("hold", 0);
	CHECK_OK(job_wait(&job));
	CHECK_LE(job_notices(&job, -1), 1);
	check_module_idle();
}

TEST_F(provider, a_failed_call_waits_for_its_copies)
{
	static const struct ending endings[] = {
		{ ALLGATHER_CALL, -ETIMEDOUT, .blocks = true, .stuck = true },
		{ ALLGATHER_CALL, -ECANCELED },
		{ ALLGATHER_CALL, -ECONNRESET },
		{ MESSAGE, -ETIMEDOUT, .blocks = true },
		{ MESSAGE, -ECANCELED },
		{ MESSAGE, -ECONNRESET },
	};

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		end_with(&endings[i]);
}

static void lose_the_reader(struct rank *r)
{
	struct exchange x = exchange_for(r);

	CHECK_EQ(exchange_run(&x, NULL), -ECONNRESET);
	CHECK_MESSAGE("rank 1");
}

TEST_F(provider, a_killed_reader_keeps_its_pins)
{
	enum kind kind = ALLGATHER_CALL;
	struct job job = { .body = lose_the_reader,
			   .arg = &kind,
			   .killed = RANK_BIT(1) };

	start_held(&job);
	ASSERT_EQ(0, kill(job.pids[1], SIGKILL));
	ASSERT_EQ(0, job_wait(&job));
	EXPECT_GT(module_stat("pinned_bytes"), 0);
}

TEST_HARNESS_MAIN
