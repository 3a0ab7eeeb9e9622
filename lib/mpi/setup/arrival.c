// SPDX-License-Identifier: MIT
/*
 * Finding out whether all ranks have arrived. Each starts a barrier, waits a
 * while for it, and then tells the others whether it saw it complete. A rank
 * that did not goes on at once, since its own answer decides the result. One
 * that did knows that all have arrived, so their answers are on the way.
 */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/setup/arrival.h"

#define FIRST_TIMEOUT_NS NSEC_PER_SEC
#define HURRIED_TIMEOUT_NS (100 * NSEC_PER_MSEC)
#define LEAST_TIMEOUT_NS NSEC_PER_MSEC

/* The host may write to @answers until both requests are complete. */
struct attempt {
	struct attempt *next;
	handle requests[2];
	char answer;
	char answers[];
};

/*
 * It shrinks after each timeout, so that timeouts cost a process little in all.
 */
static uint64_t timeout_ns = FIRST_TIMEOUT_NS;

/* Guards @unfinished. Not held across calls to the host. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct attempt *unfinished;

static void keep(struct attempt *attempt)
{
	pthread_mutex_lock(&lock);
	attempt->next = unfinished;
	unfinished = attempt;
	pthread_mutex_unlock(&lock);
}

static void finish_attempts(bool wait)
{
	struct attempt *attempt, *next;

	pthread_mutex_lock(&lock);
	attempt = unfinished;
	unfinished = NULL;
	pthread_mutex_unlock(&lock);
	for (; attempt; attempt = next) {
		int done = 1;

		next = attempt->next;
		if (wait)
			host.Waitall(2, attempt->requests, ABI_STATUS_IGNORE);
		else
			host.Testall(2, attempt->requests, &done,
				     ABI_STATUS_IGNORE);
		if (done)
			free(attempt);
		else
			keep(attempt);
	}
}

static bool completes_soon(handle *request, bool hurries)
{
	uint64_t timeout = load_relaxed(&timeout_ns);
	uint64_t deadline =
		now_ns() +
		min_size(timeout, hurries ? HURRIED_TIMEOUT_NS : timeout);
	int done = 0;

	while (!host.Testall(1, request, &done, ABI_STATUS_IGNORE) && !done &&
	       now_ns() < deadline)
		sched_yield();
	if (!done)
		store_relaxed(&timeout_ns,
			      max_size(timeout / 4, LEAST_TIMEOUT_NS));
	return done;
}

bool all_arrive(const struct comm *comm, bool waits, bool hurries)
{
	struct attempt *attempt;
	bool arrived;

	finish_attempts(false);
	if (waits)
		return true;
	attempt = host_must_alloc(comm->handle, sizeof(*attempt) + comm->size);
	if (host.Ibarrier(comm->handle, &attempt->requests[0])) {
		free(attempt);
		return false;
	}
	attempt->answer = completes_soon(&attempt->requests[0], hurries);
	if (host.Iallgather(&attempt->answer, 1, host.byte, attempt->answers, 1,
			    host.byte, comm->handle, &attempt->requests[1])) {
		free(attempt);
		return false;
	}
	if (!attempt->answer) {
		keep(attempt);
		return false;
	}
	arrived = !host.Waitall(2, attempt->requests, ABI_STATUS_IGNORE) &&
		  !memchr(attempt->answers, 0, comm->size);
	free(attempt);
	return arrived;
}

void arrival_finish(void)
{
	finish_attempts(true);
}
