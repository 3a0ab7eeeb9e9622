// SPDX-License-Identifier: MIT
/*
 * zcoll check: a worker's buffers, and the ways to put new pages behind them. A
 * path that goes on using the old pages gives a wrong answer to the next call.
 */
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "worker.h"

static int fail(struct worker *worker, const char *what)
{
	int err = errno;

	set_text(worker->reply.text, "%s: %s", what, strerror(err));
	return -err;
}

static void *map(void *address, size_t bytes, int flags)
{
	void *start = mmap(address, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	return start == MAP_FAILED ? NULL : start;
}

/* A mapping goes at @hint, unless another thread has taken that address. */
static int allocate(struct worker *worker, void **buf, void *hint)
{
	size_t bytes = worker->buffers.bytes;

	if (worker->buffers.kind == MEMORY_ZCOLL)
		return zcoll_alloc(buf, bytes);
	*buf = worker->buffers.kind == MEMORY_MALLOC ? malloc(bytes) :
						       map(hint, bytes, 0);
	return *buf ? 0 : fail(worker, "cannot allocate a buffer");
}

static void release(const struct buffers *buffers, void **buf)
{
	if (buffers->kind == MEMORY_ZCOLL) {
		zcoll_free(*buf);
	} else if (buffers->kind == MEMORY_MALLOC) {
		free(*buf);
		malloc_trim(0);
	} else if (*buf) {
		munmap(*buf, buffers->bytes);
	}
	*buf = NULL;
}

static void end_child(struct buffers *buffers)
{
	if (buffers->child > 0 && !kill(buffers->child, SIGKILL))
		waitpid(buffers->child, NULL, 0);
	buffers->child = 0;
}

void buffers_release(struct buffers *buffers)
{
	end_child(buffers);
	release(buffers, &buffers->in);
	release(buffers, &buffers->out);
	buffers->kind = MEMORY_NONE;
}

/* Keeps the last step's buffers if they are of the right kind. */
int buffers_prepare(struct worker *worker, const struct step *step)
{
	struct buffers *buffers = &worker->buffers;
	enum memory_kind kind = step->library		    ? MEMORY_ZCOLL :
				step->churn == CHURN_MALLOC ? MEMORY_MALLOC :
							      MEMORY_MMAP;

	end_child(buffers);
	if (buffers->kind == kind)
		return 0;
	buffers_release(buffers);
	buffers->kind = kind;
	return allocate(worker, &buffers->in, NULL) ?:
		       allocate(worker, &buffers->out, NULL);
}

/* While the child lives, the worker's next write to a page copies it. */
static int share_with_child(struct worker *worker)
{
	pid_t parent = getpid();

	end_child(&worker->buffers);
	worker->buffers.child = fork();
	if (worker->buffers.child)
		return worker->buffers.child < 0 ? fail(worker, "fork") : 0;
	if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == parent)
		pause();
	_exit(EXIT_SUCCESS);
}

static int move_pages_over(struct worker *worker, void *buf, size_t bytes)
{
	void *pages = map(NULL, bytes, MAP_POPULATE);

	if (!pages || mremap(pages, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
			     buf) == MAP_FAILED)
		return fail(worker, "mremap");
	return 0;
}

static int churn_buffer(struct worker *worker, enum churn churn, void **buf)
{
	size_t bytes = worker->buffers.bytes;
	size_t quarter = round_down(bytes / 4, getpagesize());
	char *old = *buf;

	switch (churn) {
	case CHURN_MAP_FIXED:
		/* Only the middle changes, so the ends of a registration stay right. */
		return map(old + quarter, bytes - 2 * quarter, MAP_FIXED) ?
			       0 :
			       fail(worker, "mmap");
	case CHURN_MREMAP:
		return move_pages_over(worker, old, bytes);
	case CHURN_DONTNEED:
		return madvise(old, bytes, MADV_DONTNEED) ?
			       fail(worker, "madvise") :
			       0;
	case CHURN_MUNMAP:
		munmap(old, bytes);
		return allocate(worker, buf, old);
	default:
		release(&worker->buffers, buf);
		return allocate(worker, buf, NULL);
	}
}

int buffers_churn(struct worker *worker, enum churn churn)
{
	if (churn == CHURN_NONE)
		return 0;
	if (churn == CHURN_FORK)
		return share_with_child(worker);
	return churn_buffer(worker, churn, &worker->buffers.in) ?:
		       churn_buffer(worker, churn, &worker->buffers.out);
}
