// SPDX-License-Identifier: MIT
/* Forks the ranks of a job, and lets them share results with their parent. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/harness.h"
#include "job.h"

static pthread_barrier_t *barrier;

void *job_share(size_t bytes)
{
	void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED)
		die("out of memory");
	return start;
}

static void set_number(const char *name, const char *prefix, int value)
{
	char text[64];

	snprintf(text, sizeof(text), "%s%d", prefix, value);
	setenv(name, text, 1);
}

static void make_barrier(int ranks)
{
	pthread_barrierattr_t shared;

	barrier = job_share(sizeof(*barrier));
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(barrier, &shared, ranks);
}

void job_start(int ranks, void (*body)(int rank), pid_t *pids)
{
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	make_barrier(ranks);
	set_number("ZCOLL_ROOT", "@bench-", getpid());
	set_number("ZCOLL_SIZE", "", ranks);
	fflush(stdout);
	for (int rank = 0; rank < ranks; rank++) {
		pid_t pid = fork();

		if (pid < 0)
			die("cannot start a rank");
		if (pids)
			pids[rank] = pid;
		if (pid)
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		set_number("ZCOLL_RANK", "", rank);
		body(rank);
		exit(EXIT_SUCCESS);
	}
}

void job_wait(int ranks)
{
	int status;

	while (ranks--)
		if (wait(&status) < 0 || status)
			die("a rank failed");
	munmap(barrier, sizeof(*barrier));
}

void job_barrier(void)
{
	pthread_barrier_wait(barrier);
}

const int *job_sizes(int argc, char **argv, const int *usual)
{
	static int sizes[16];

	if (argc > (int)(sizeof(sizes) / sizeof(*sizes)))
		die("too many arguments");
	for (int i = 1; i < argc; i++) {
		char *end;
		long size = strtol(argv[i], &end, 10);

		if (*end || size < 2 || size > JOB_MAX_RANKS)
			die("each argument is a number of ranks, from 2 to 1024");
		sizes[i - 1] = (int)size;
	}
	return argc > 1 ? sizes : usual;
}

static int compare(const void *a, const void *b)
{
	long one = *(const long *)a, other = *(const long *)b;

	return (one > other) - (one < other);
}

long median_of(long *values, size_t nr)
{
	qsort(values, nr, sizeof(*values), compare);
	return values[nr / 2];
}
