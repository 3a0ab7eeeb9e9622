// SPDX-License-Identifier: MIT
/* How ranks find each other, and what they are told when they cannot. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "../harness/host.h"
#include "../harness/selftest.h"

enum event {
	GO
};

static void work(struct rank *r)
{
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 3, 0);
	CHECK_ALLREDUCE(r->comm, MEM_ZCOLL, 10000, 1);
}

static int failed_init(void)
{
	struct zcoll_comm *comm;
	int err = zcoll_init(&comm, NULL);

	CHECK(err);
	return err;
}

static void start_alone(struct rank *r)
{
	CHECK_OK(clearenv());
}

TEST(alone_is_rank_0_of_1)
{
	struct job job = { .size = 1,
			   .before_init = start_alone,
			   .body = work };

	ASSERT_EQ(0, job_run(&job));
}

/* The variables for rank, size and job, and one more that is set to 0. */
static const char *const launchers[][4] = {
	{ "RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT" },
	{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE" },
	{ "PMI_RANK", "PMI_SIZE", "ZCOLL_ROOT" },
	{ "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID",
	  "SLURM_STEP_ID" },
};

static void imitate_launcher(struct rank *r)
{
	const char *const *names = r->arg;
	char rank[] = { (char)('0' + r->rank), 0 };

	CHECK_OK(clearenv());
	/* An outer srun started the launcher itself, as its only task. */
	setenv("SLURM_PROCID", "0", 1);
	setenv("SLURM_STEP_NUM_TASKS", "1", 1);

	setenv(names[0], rank, 1);
	setenv(names[1], "3", 1);
	setenv(names[2], r->job->root, 1);
	if (names[3])
		setenv(names[3], "0", 1);
}

TEST(identity_comes_from_the_innermost_launcher)
{
	struct job job = { .size = 3,
			   .before_init = imitate_launcher,
			   .body = work };

	for (size_t i = 0; i < ARRAY_SIZE(launchers); i++) {
		job.arg = launchers[i];
		EXPECT_EQ(0, job_run(&job));
	}
}

static void come_in_reverse(struct rank *r)
{
	sleep_ms((r->size - 1 - r->rank) * 30);
}

TEST(rank_0_may_come_last_to_a_host_and_port)
{
	struct job job = { .size = 4,
			   .before_init = come_in_reverse,
			   .body = work };

	snprintf(job.root, sizeof(job.root), "127.0.0.1:%d",
		 1024 + getpid() % 60000);
	ASSERT_EQ(0, job_run(&job));
}

TEST(jobs_with_different_names_stay_apart)
{
	struct job jobs[3] = {};

	for (int i = 0; i < 3; i++) {
		jobs[i] = (struct job){ .size = 2 + i,
					.before_init = come_in_reverse,
					.body = work };
		job_start(&jobs[i]);
	}
	for (int i = 0; i < 3; i++)
		EXPECT_EQ(0, job_wait(&jobs[i]));
}

static void miss_a_rank(struct rank *r)
{
	int missing = *(const int *)r->arg;
	int descriptors = count_entries("/proc/self/fd");
	int64_t start;

	job_barrier(r);
	start = now_ms();
	if (r->rank != missing) {
		CHECK_EQ(failed_init(), -ETIMEDOUT);
		CHECK_WITHIN(start + 500, 1000);
		CHECK_MESSAGE("rank %d", missing);
		CHECK_EQ(count_entries("/proc/self/fd"), descriptors);
	}

	job_barrier(r);
	CHECK_OK(zcoll_init(&r->comm, ZCOLL_INIT_OPTS(.timeout_ms = 15000)));
	work(r);
}

TEST(missing_rank_is_named_and_a_second_try_works)
{
	int missing;
	struct job job = { .size = 3,
			   .timeout = "500ms",
			   .body = miss_a_rank,
			   .arg = &missing,
			   .no_init = true };

	for (missing = 0; missing < 3; missing += 2)
		ASSERT_EQ(0, job_run(&job));
}

/* The last rank never comes, so the others are sure to be in init. */
static void wait_in_init(struct rank *r)
{
	if (r->rank == r->size - 1)
		return;
	job_post(r->job, GO);
	CHECK_EQ(failed_init(), -ECONNRESET);
	CHECK_WITHIN(*(volatile int64_t *)r->shared, 1000);
	CHECK_MESSAGE("rank %d", *(const int *)r->arg);
}

TEST(rank_that_dies_in_init_is_named)
{
	int victim;
	struct job job = {
		.size = 4, .body = wait_in_init, .arg = &victim, .no_init = true
	};

	for (victim = 0; victim < 2; victim++) {
		job.killed = RANK_BIT(victim);
		job_start(&job);
		EXPECT_TRUE(job_await(&job, GO, 3));
		sleep_ms(400);
		*(volatile int64_t *)job.shared = now_ms();
		kill(job.pids[victim], SIGKILL);
		ASSERT_EQ(0, job_wait(&job));
	}
}

static void claim_rank_1_twice(struct rank *r)
{
	if (r->rank == 2)
		setenv("ZCOLL_RANK", "1", 1);
	CHECK_EQ(failed_init(), -EPROTO);
	CHECK_MESSAGE("rank 1");
}

TEST(duplicate_rank_fails_everyone)
{
	struct job job = { .size = 3,
			   .body = claim_rank_1_twice,
			   .no_init = 1 };

	ASSERT_EQ(0, job_run(&job));
}

/* Whichever is first waits for rank 1, which the other then becomes. */
static void claim_rank_0_twice(struct rank *r)
{
	int err;

	setenv("ZCOLL_RANK", "0", 1);
	err = zcoll_init(&r->comm, NULL);
	if (err) {
		CHECK_EQ(err, -EADDRINUSE);
		CHECK_MESSAGE("rank 0");
		setenv("ZCOLL_RANK", "1", 1);
		CHECK_OK(zcoll_init(&r->comm, NULL));
	}
	work(r);
}

TEST(second_rank_0_is_refused)
{
	struct job job = { .size = 2,
			   .body = claim_rank_0_twice,
			   .no_init = 1 };

	ASSERT_EQ(0, job_run(&job));
}

static void differ_in_size(struct rank *r)
{
	if (r->rank == *(const int *)r->arg)
		setenv("ZCOLL_SIZE", "5", 1);
	CHECK_EQ(failed_init(), -EPROTO);
	CHECK_MESSAGE("size");
	CHECK_MESSAGE("rank %d has 5", *(const int *)r->arg);
	CHECK_MESSAGE("has 2");
}

TEST(sizes_that_differ_fail_everyone)
{
	int odd;
	struct job job = {
		.size = 2, .body = differ_in_size, .arg = &odd, .no_init = true
	};

	for (odd = 0; odd < 2; odd++)
		ASSERT_EQ(0, job_run(&job));
}

/*
 * A size that is accepted shows by the wait for the ranks that never come. They
 * take no descriptors.
 */
static void try_sizes_around_the_limits(struct rank *r)
{
	const struct zcoll_init_opts *opts = ZCOLL_INIT_OPTS(.timeout_ms = 50);
	struct zcoll_id id;
	struct zcoll_init_opts by_id = *opts;

	CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }));
	setenv("ZCOLL_SIZE", "1024", 1);
	CHECK_EQ(zcoll_init(&r->comm, opts), -ETIMEDOUT);
	setenv("ZCOLL_SIZE", "1025", 1);
	CHECK_EQ(zcoll_init(&r->comm, opts), -EINVAL);
	CHECK_MESSAGE("at most 1024");

	CHECK_OK(zcoll_id_create(&id));
	by_id.id = &id;
	by_id.nr_ranks = 16384;
	CHECK_EQ(zcoll_init(&r->comm, &by_id), -ETIMEDOUT);
	by_id.nr_ranks++;
	CHECK_EQ(zcoll_init(&r->comm, &by_id), -EINVAL);
	CHECK_MESSAGE("to 16384");
}

TEST(sizes_around_the_limits)
{
	struct job job = { .size = 1,
			   .body = try_sizes_around_the_limits,
			   .no_init = true };

	ASSERT_EQ(0, job_run(&job));
}

/* One for each rank, and a few for any number, beyond those that are open. */
static void limit_descriptors(struct rank *r)
{
	rlim_t limit = 0;

	for (int spare = r->size + 10; spare; limit++)
		spare -= fcntl((int)limit, F_GETFD) < 0;
	CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, limit }));
}

static void sum_once(struct rank *r)
{
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 1000, 0);
}

TEST(a_peer_costs_one_descriptor)
{
	struct job job = { .size = 22,
			   .before_init = limit_descriptors,
			   .body = sum_once };

	ASSERT_EQ(0, job_run(&job));
}

/* clang-format off */
FIXTURE(socket_file) {
	char folder[32];
	char path[48];
};
/* clang-format on */

FIXTURE_SETUP(socket_file)
{
	snprintf(self->folder, sizeof(self->folder), "/tmp/selftest-XXXXXX");
	ASSERT_NE(NULL, mkdtemp(self->folder));
	snprintf(self->path, sizeof(self->path), "%s/root", self->folder);
}

FIXTURE_TEARDOWN(socket_file)
{
	unlink(self->path);
	rmdir(self->folder);
}

static void last_rank_waits(struct rank *r)
{
	if (r->rank == r->size - 1)
		CHECK(job_await(r->job, GO, 1));
}

/* Connects to the job's own socket, once rank 0 has opened it. */
static int connect_to(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int sock = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	int64_t start = now_ms();

	CHECK(sock >= 0);
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	while (connect(sock, (struct sockaddr *)&address, sizeof(address))) {
		CHECK(errno == ENOENT || errno == ECONNREFUSED);
		CHECK_WITHIN(start, 10000);
		sleep_ms(1);
	}
	return sock;
}

TEST_F(socket_file, stray_connections_do_not_disturb_init)
{
	static const char request[] = "GET / HTTP/1.1\r\n\r\n";
	static const char zeros[8 * KIB];
	struct job job = { .size = 3,
			   .before_init = last_rank_waits,
			   .body = work };
	const char *path = self->path;
	int64_t start;

	snprintf(job.root, sizeof(job.root), "%s", path);
	job_start(&job);
	close(connect_to(path));
	EXPECT_LT(0, send(connect_to(path), "abc", 3, 0));
	EXPECT_LT(0, send(connect_to(path), request, strlen(request), 0));
	EXPECT_LT(0, send(connect_to(path), zeros, sizeof(zeros), 0));
	for (int silent = 0; silent < 8; silent++)
		connect_to(path);

	start = now_ms();
	job_post(&job, GO);
	ASSERT_EQ(0, job_wait(&job));
	EXPECT_GT(2000 * test_slowdown(), now_ms() - start);
	EXPECT_EQ(0, count_entries(self->folder));
}

TEST_F(socket_file, left_by_a_killed_job_is_taken_over)
{
	struct job job = { .size = 2,
			   .before_init = last_rank_waits,
			   .body = work,
			   .killed = ALL_RANKS };

	snprintf(job.root, sizeof(job.root), "%s", self->path);
	job_start(&job);
	close(connect_to(self->path));
	for (int rank = 0; rank < job.size; rank++)
		kill(job.pids[rank], SIGKILL);
	ASSERT_EQ(0, job_wait(&job));

	job.before_init = NULL;
	job.killed = 0;
	ASSERT_EQ(0, job_run(&job));
	EXPECT_EQ(0, count_entries(self->folder));
}

static void cycle(struct rank *r)
{
	int descriptors = count_entries("/proc/self/fd"), mappings = 0;

	for (int i = 0; i < 50; i++) {
		CHECK_OK(zcoll_init(&r->comm, NULL));
		work(r);
		CHECK_OK(zcoll_destroy(r->comm));
		r->comm = NULL;
		CHECK_EQ(count_entries("/proc/self/fd"), descriptors);
		if (i == 9)
			mappings = count_lines("/proc/self/maps");
	}
	/* malloc() may take a few more, but not one a cycle. */
	CHECK_LE(count_lines("/proc/self/maps"), mappings + 10);
}

TEST(fifty_cycles_leak_no_descriptor_or_mapping)
{
	struct job job = { .size = 3, .body = cycle, .no_init = true };

	ASSERT_EQ(0, job_run(&job));
}

static void *work_on(void *comm)
{
	for (int iter = 0; iter < 40; iter++)
		CHECK_ALLREDUCE(comm, iter % 2, 1 << iter % 17, iter);
	return NULL;
}

static void use_several(struct rank *r)
{
	struct zcoll_comm *comms[3];
	pthread_t threads[3];

	for (int i = 0; i < 3; i++)
		CHECK_OK(zcoll_init(&comms[i], NULL));
	job_barrier(r);
	if (r->rank == 0)
		CHECK_OK(zcoll_abort(r->comm));
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECANCELED);

	for (int i = 0; i < 3; i++)
		CHECK_OK(pthread_create(&threads[i], NULL, work_on,
					comms[(i + r->rank) % 3]));
	for (int i = 0; i < 3; i++)
		CHECK_OK(pthread_join(threads[i], NULL));
	for (int i = 0; i < 3; i++)
		CHECK_OK(zcoll_destroy(comms[i]));
}

TEST(communicators_work_and_fail_independently)
{
	struct job job = { .size = 2, .body = use_several };

	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
