// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

#define DEFAULT_SECONDS 20

/* Headers older than Linux 5.3 lack it. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

struct job_sync {
	_Alignas(64) char shared[JOB_SHARED_BYTES];
	atomic_uint events[JOB_EVENTS];
	atomic_uint arrivals;
	bool dying[JOB_CAPACITY];
};

unsigned int test_slowdown(void)
{
	const char *text = getenv("TEST_SLOWDOWN");
	int factor = text ? atoi(text) : 1;

	return factor > 1 ? factor : 1;
}

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int64_t now_ms(void)
{
	return now_ns() / 1000000;
}

void sleep_ms(unsigned int ms)
{
	struct timespec left = { ms / 1000, ms % 1000 * 1000000L };

	while (nanosleep(&left, &left) && errno == EINTR)
		;
}

static void wake(atomic_uint *counter)
{
	syscall(SYS_futex, counter, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static bool await(struct job *job, atomic_uint *counter, unsigned int count)
{
	const struct timespec nap = { .tv_sec = 1 };
	unsigned int seen;

	while ((seen = atomic_load(counter)) < count) {
		if (now_ms() > job->deadline)
			return false;
		syscall(SYS_futex, counter, FUTEX_WAIT, seen, &nap, NULL, 0);
	}
	return true;
}

void job_post(struct job *job, int event)
{
	atomic_fetch_add(&job->sync->events[event], 1);
	wake(&job->sync->events[event]);
}

bool job_await(struct job *job, int event, unsigned int count)
{
	return await(job, &job->sync->events[event], count);
}

void job_barrier(struct rank *r)
{
	atomic_uint *arrivals = &r->job->sync->arrivals;
	unsigned int before = atomic_fetch_add(arrivals, 1);
	unsigned int goal = (before / r->size + 1) * r->size;

	if (before + 1 == goal)
		wake(arrivals);
	CHECK(await(r->job, arrivals, goal));
}

void job_die(struct rank *r)
{
	r->job->sync->dying[r->rank] = true;
	raise(SIGKILL);
	abort();
}

static void forget_settings(void)
{
	for (size_t i = 0; environ[i];) {
		char *name;

		if (strncmp(environ[i], "ZCOLL_", 6)) {
			i++;
			continue;
		}
		name = strndup(environ[i], strcspn(environ[i], "="));
		CHECK_OK(unsetenv(name));
		free(name);
	}
}

/* selftests/run gives a copy that any user can read, whatever a test hides. */
static void fix_tuning(void)
{
	static const char fixed[] = "/proc/self/cwd/selftests/tuning/fixed";
	char path[PATH_MAX];

	CHECK_OK(setenv("ZCOLL_TUNING",
			getenv("TEST_TUNING")	      ?:
				realpath(fixed, path) ?:
							fixed,
			1));
}

static void set_number(const char *name, int value)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", value);
	CHECK_OK(setenv(name, text, 1));
}

static void __attribute__((noreturn)) run_rank(struct job *job, int rank)
{
	struct rank r = {
		.rank = rank,
		.size = job->size,
		.job = job,
		.arg = job->arg,
		.shared = job->shared,
	};

	CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	CHECK_EQ(dup2(job->logs[rank], STDERR_FILENO), STDERR_FILENO);
	for (int i = 0; i <= rank; i++)
		close(job->logs[i]);

	forget_settings();
	fix_tuning();
	set_number("ZCOLL_RANK", rank);
	set_number("ZCOLL_SIZE", job->size);
	CHECK_OK(setenv("ZCOLL_ROOT", job->root, 1));
	if (job->paths)
		CHECK_OK(setenv("ZCOLL_PATHS", job->paths, 1));
	if (job->timeout)
		CHECK_OK(setenv("ZCOLL_TIMEOUT", job->timeout, 1));

	if (job->before_init)
		job->before_init(&r);
	if (!job->no_init) {
		CHECK_OK(zcoll_init(&r.comm, NULL));
		CHECK_EQ(zcoll_rank(r.comm), rank);
		CHECK_EQ(zcoll_size(r.comm), job->size);
	}
	job->body(&r);
	CHECK_OK(zcoll_destroy(r.comm));
	exit(0);
}

void job_start(struct job *job)
{
	int64_t seconds = job->seconds ?: DEFAULT_SECONDS;

	CHECK(job->size > 0 && job->size <= JOB_CAPACITY);
	job_release(job);
	job->sync = mmap(NULL, sizeof(*job->sync), PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(job->sync != MAP_FAILED);
	job->shared = job->sync->shared;
	job->deadline = now_ms() + seconds * 1000 * test_slowdown();
	if (!job->root[0])
		snprintf(job->root, sizeof(job->root), "@selftest-%d-%lld",
			 getpid(), (long long)now_ns());

	fflush(NULL);
	for (int rank = 0; rank < job->size; rank++) {
		job->logs[rank] = memfd_create("stderr", MFD_CLOEXEC);
		CHECK(job->logs[rank] > 0);
		CHECK_OK(fcntl(job->logs[rank], F_SETFL, O_APPEND));
		job->pids[rank] = fork();
		CHECK(job->pids[rank] >= 0);
		if (!job->pids[rank])
			run_rank(job, rank);
	}
}

/* Waits for @rank, and tells whether it ended as it should. */
static bool reap(struct job *job, int rank)
{
	bool doomed = job->sync->dying[rank] ||
		      (rank < 64 && (job->killed & RANK_BIT(rank)));
	int status;

	CHECK_EQ(waitpid(job->pids[rank], &status, 0), job->pids[rank]);
	job->pids[rank] = 0;
	if (doomed ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL :
		     !status)
		return true;
	if (WIFSIGNALED(status))
		printf("# rank %d: %s\n", rank, strsignal(WTERMSIG(status)));
	else
		printf("# rank %d: exit status %d%s\n", rank,
		       WEXITSTATUS(status), doomed ? ", not killed" : "");
	return false;
}

static bool watch(struct job *job, struct pollfd *exits)
{
	for (int running = job->size; running;) {
		int64_t left = job->deadline - now_ms();
		int ready = poll(exits, job->size, left > 0 ? left : 0);
		bool right = true;

		CHECK(ready >= 0 || errno == EINTR);
		if (!ready) {
			printf("# watchdog: %d ranks still run\n", running);
			return false;
		}
		for (int rank = 0; ready > 0 && rank < job->size; rank++) {
			if (!exits[rank].revents)
				continue;
			close(exits[rank].fd);
			exits[rank].fd = -1;
			running--;
			right &= reap(job, rank);
		}
		if (!right)
			return false;
	}
	return true;
}

static void report(struct job *job)
{
	printf("# job of %d ranks failed; paths: %s\n", job->size,
	       job->paths ?: "automatic");
	for (int rank = 0; rank < job->size; rank++) {
		const char *line = job_stderr(job, rank);

		while (*line) {
			int length = strcspn(line, "\n");

			printf("# [%d] %.*s\n", rank, length, line);
			line += length + !!line[length];
		}
	}
	fflush(stdout);
}

int job_wait(struct job *job)
{
	struct pollfd exits[JOB_CAPACITY];

	for (int rank = 0; rank < job->size; rank++) {
		exits[rank].fd = syscall(SYS_pidfd_open, job->pids[rank], 0);
		exits[rank].events = POLLIN;
		CHECK(exits[rank].fd >= 0);
	}
	if (watch(job, exits))
		return 0;

	/* Stopped first, so that none reports the death of another. */
	for (int rank = 0; rank < job->size; rank++)
		if (job->pids[rank])
			kill(job->pids[rank], SIGSTOP);
	for (int rank = 0; rank < job->size; rank++) {
		if (!job->pids[rank])
			continue;
		kill(job->pids[rank], SIGKILL);
		waitpid(job->pids[rank], NULL, 0);
		job->pids[rank] = 0;
		close(exits[rank].fd);
	}
	report(job);
	return -1;
}

int job_run(struct job *job)
{
	job_start(job);
	return job_wait(job);
}

void job_release(struct job *job)
{
	if (!job->sync)
		return;
	for (int rank = 0; rank < JOB_CAPACITY; rank++) {
		if (job->logs[rank])
			close(job->logs[rank]);
		job->logs[rank] = 0;
		free(job->texts[rank]);
		job->texts[rank] = NULL;
	}
	munmap(job->sync, sizeof(*job->sync));
	job->sync = NULL;
	job->shared = NULL;
}

const char *job_stderr(struct job *job, int rank)
{
	struct stat log;
	char *text;

	CHECK_OK(fstat(job->logs[rank], &log));
	text = calloc(1, log.st_size + 1);
	CHECK(text);
	CHECK_EQ(pread(job->logs[rank], text, log.st_size, 0), log.st_size);
	free(job->texts[rank]);
	job->texts[rank] = text;
	return text;
}

int job_notices(struct job *job, int rank)
{
	int count = 0;

	for (int each = 0; each < job->size; each++) {
		const char *line;

		if (rank >= 0 && each != rank)
			continue;
		for (line = job_stderr(job, each); *line; line += !!*line) {
			count += !strncmp(line, "zcoll: ", 7);
			line = strchrnul(line, '\n');
		}
	}
	return count;
}
