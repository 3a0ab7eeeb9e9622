// SPDX-License-Identifier: MIT
/* The helpers of job.h. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "job.h"

#define ALIGNMENT 64

static struct zcoll_comm *last_barriers_comm;

_Noreturn void die(const char *who, const char *why)
{
	int unread;

	fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, who,
		why);
	/* On an abort, Hydra drops what it has not yet read from the pipe. */
	for (int ms = 0; ms < 1000; ms++) {
		if (ioctl(STDERR_FILENO, FIONREAD, &unread) || !unread)
			break;
		usleep(1000);
	}
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	exit(EXIT_FAILURE);
}

/* Interposes the library's function, to learn the MPI adapter's communicators. */
int zcoll_barrier(struct zcoll_comm *comm, const struct zcoll_opts *opts)
{
	static typeof(zcoll_barrier) *barrier;

	if (!barrier)
		barrier = dlsym(RTLD_NEXT, "zcoll_barrier");
	last_barriers_comm = comm;
	return barrier(comm, opts);
}

struct zcoll_comm *adapters_comm(MPI_Comm comm)
{
	last_barriers_comm = NULL;
	MPI_Barrier(comm);
	if (!last_barriers_comm)
		die("MPI", "the adapter has not taken a barrier");
	return last_barriers_comm;
}

struct zcoll_stats stats_of(const struct zcoll_comm *comm)
{
	struct zcoll_stats stats = { .size = sizeof(stats) };

	check(zcoll_get_stats(comm, &stats));
	return stats;
}

void *heap_alloc(size_t bytes)
{
	void *buf;

	if (posix_memalign(&buf, ALIGNMENT, bytes))
		die("malloc", "out of memory");
	return memset(buf, 0, bytes);
}

bool listed(const char *list, const char *word)
{
	for (;;) {
		size_t len = strcspn(list, ",");

		if (len == strlen(word) && !strncmp(list, word, len))
			return true;
		if (!list[len])
			return false;
		list += len + 1;
	}
}
