// SPDX-License-Identifier: MIT
/* The library leaves its process, its CPUs and its machine as it found them. */
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>

#include "../harness/each_path.h"
#include "../harness/coll/fp_mode.h"
#include "../harness/host.h"

struct process_state {
	sighandler_t handlers[NSIG];
	int flags[NSIG];
	bool blocked[NSIG];
	cpu_set_t cpus;
	unsigned long fp_mode;
	struct rlimit limits[RLIM_NLIMITS];
	int threads, dumpable, variables, inheritable_fds;
};

static void read_state(struct process_state *state)
{
	sigset_t mask;

	memset(state, 0, sizeof(*state));
	CHECK_OK(sigprocmask(SIG_BLOCK, NULL, &mask));
	for (int sig = 1; sig < NSIG; sig++) {
		struct sigaction action = {};

		sigaction(sig, NULL, &action);
		state->handlers[sig] = action.sa_handler;
		state->flags[sig] = action.sa_flags;
		state->blocked[sig] = sigismember(&mask, sig) == 1;
	}
	CHECK_OK(sched_getaffinity(0, sizeof(state->cpus), &state->cpus));
	state->fp_mode = fp_mode_get();
	for (int limit = 0; limit < RLIM_NLIMITS; limit++)
		CHECK_OK(getrlimit(limit, &state->limits[limit]));
	state->threads = count_entries("/proc/self/task");
	state->dumpable = prctl(PR_GET_DUMPABLE);
	while (environ[state->variables])
		state->variables++;
	for (int fd = 0; fd < 256; fd++)
		state->inheritable_fds += fcntl(fd, F_GETFD) == 0;
}

#define CHECK_KEPT(field) \
	CHECK(!memcmp(&now.field, &before->field, sizeof(now.field)))

static void check_state(const struct process_state *before, const char *when)
{
	struct process_state now;

	check_context("%s", when);
	read_state(&now);
	CHECK_KEPT(handlers);
	CHECK_KEPT(flags);
	CHECK_KEPT(blocked);
	CHECK_KEPT(cpus);
	CHECK_KEPT(fp_mode);
	CHECK_KEPT(limits);
	CHECK_KEPT(threads);
	CHECK_KEPT(dumpable);
	CHECK_KEPT(variables);
	CHECK_KEPT(inheritable_fds);
}

static void compare_states(struct rank *r)
{
	struct process_state before;

	if (r->rank)
		fp_mode_set(fp_mode_get() | FP_MODE_ODD);
	read_state(&before);
	CHECK_OK(zcoll_init(&r->comm, NULL));
	check_state(&before, "after init");
	allreduce_on_path(r, 0);
	check_state(&before, "after a call");
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	check_state(&before, "after destroy");
}

TEST_F(path, process_state_is_unchanged_and_nothing_is_printed)
{
	struct job job = { .size = 2,
			   .paths = variant->name,
			   .body = compare_states,
			   .no_init = true };

	ASSERT_EQ(0, job_run(&job));
	EXPECT_STREQ("", job_stderr(&job, 0));
	EXPECT_STREQ("", job_stderr(&job, 1));
}

static volatile sig_atomic_t ticks;

static void tick(int sig)
{
	ticks++;
}

/* As a profiler does, and with no SA_RESTART. */
static void start_ticking(struct rank *r)
{
	const struct itimerval often = { { 0, 500 }, { 0, 500 } };
	struct sigaction action = { .sa_handler = tick };

	CHECK_OK(sigaction(SIGALRM, &action, NULL));
	CHECK_OK(setitimer(ITIMER_REAL, &often, NULL));
	sleep_ms(r->rank == 1 ? 50 : 0);
}

static void call_while_ticking(struct rank *r)
{
	for (int iter = 0; iter < 12; iter++) {
		sleep_ms(iter % r->size == r->rank ? 10 : 0);
		allreduce_on_path(r, iter);
	}
	CHECK(ticks);
}

TEST_F(path, signals_do_not_interrupt_init_or_calls)
{
	struct job job = { .size = 3,
			   .paths = variant->name,
			   .before_init = start_ticking,
			   .body = call_while_ticking };

	ASSERT_EQ(0, job_run(&job));
}

static void crowd(struct rank *r)
{
	use_cpus(*(const int *)r->arg);
}

static void many_small_calls(struct rank *r)
{
	float in[16], out[16];
	int64_t start;

	job_barrier(r);
	start = now_ms();
	for (int iter = 0; iter < 1000; iter++) {
		values_fill(in, 16, r->rank, iter);
		CHECK_OK(zcoll_allreduce(r->comm, in, out, 16, ZCOLL_F32,
					 ZCOLL_SUM, NULL));
		CHECK_SUMS(out, 16, r->size, iter);
	}
	CHECK_WITHIN(start, 2000);
}

static int run_crowded(int ranks, int cpus)
{
	struct job job = { .size = ranks,
			   .before_init = crowd,
			   .body = many_small_calls,
			   .arg = &cpus };

	return job_run(&job);
}

TEST(eight_ranks_on_two_cpus_keep_moving)
{
	ASSERT_EQ(0, run_crowded(8, 2));
}

TEST(two_ranks_on_one_cpu_keep_moving)
{
	ASSERT_EQ(0, run_crowded(2, 1));
}

static void wait_five_seconds(struct rank *r)
{
	clock_t start = clock();

	if (r->rank == 1)
		sleep_ms(5000);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 16, 0);
	CHECK_LE((clock() - start) * 1000 / CLOCKS_PER_SEC, 5000 / 20);
}

TEST(waiting_rank_uses_under_a_twentieth_of_a_cpu)
{
	struct job job = { .size = 2, .body = wait_five_seconds };

	ASSERT_EQ(0, job_run(&job));
}

static void work_until_killed(struct rank *r)
{
	if (!zcoll_init(&r->comm, NULL)) {
		struct buffer buf = floats_for(r, 64 * KIB);

		job_post(r->job, 0);
		while (!zcoll_allreduce(r->comm, buf.data, buf.data, 64 * KIB,
					ZCOLL_I32, ZCOLL_SUM, NULL))
			;
	}
	for (;;)
		pause();
}

static void one_call(struct rank *r)
{
	allreduce_on_path(r, 0);
}

static const char *const public_folders[] = { "/dev/shm", "/tmp" };

/* Among other programs' files, only those that have the library's name. */
static int count_leftovers(bool alone)
{
	int count = alone ? count_lines("/proc/sysvipc/shm") +
				    count_lines("/proc/sysvipc/sem") +
				    count_lines("/proc/sysvipc/msg") :
			    0;

	for (size_t i = 0; i < ARRAY_SIZE(public_folders); i++) {
		DIR *dir = opendir(public_folders[i]);
		struct dirent *entry;

		CHECK(dir);
		while ((entry = readdir(dir)))
			count += alone || strstr(entry->d_name, "zcoll");
		closedir(dir);
	}
	return count;
}

static bool empty_public_folders(void)
{
	if (!enter_namespaces())
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(public_folders); i++)
		if (mount("none", public_folders[i], "tmpfs", 0, NULL))
			return false;
	return true;
}

TEST(killed_jobs_leave_nothing_behind)
{
	static const char *const paths[] = { "shm", "cma", "map" };
	struct job job = { .size = 3,
			   .body = work_until_killed,
			   .no_init = true,
			   .killed = ALL_RANKS };
	bool alone = empty_public_folders();
	int before = count_leftovers(alone);

	/* Half die during init, or soon after; the others are sure to work. */
	for (int i = 0; i < 50; i++) {
		job.paths = paths[i % ARRAY_SIZE(paths)];
		job_start(&job);
		EXPECT_TRUE(job_await(&job, 0, i % 2 * job.size));
		usleep(mix64(now_ms() + i) % (16 << i % 9));
		for (int rank = 0; rank < job.size; rank++)
			kill(job.pids[(rank + i) % job.size], SIGKILL);
		ASSERT_EQ(0, job_wait(&job));
	}
	EXPECT_GE(before, count_leftovers(alone));

	/* The job's name is free again. */
	job.body = one_call;
	job.no_init = false;
	job.killed = 0;
	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
