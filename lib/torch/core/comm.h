/* SPDX-License-Identifier: MIT */
/* A communicator's life, and the waits inside it. */
#ifndef ZCOLL_PYTHON_COMM_H
#define ZCOLL_PYTHON_COMM_H

#include "module.h"

#include <sys/queue.h>

/* Python's signal handlers run this often in a wait. */
#define SIGNAL_PERIOD_MS 50

/**
 * struct comm - the type Handle
 * @object: its header
 * @link: among the open ones
 * @comm: NULL once it is destroyed
 * @dropped: unfinished calls whose Request has gone, for their buffers' sake
 * @generation: of the process that made it
 * @users: calls that need @comm now. Once @closed, the last one destroys it.
 * @rank: the caller's
 * @size: its ranks
 * @closed: it takes no more calls
 * @main_waits: the main thread is inside the library, in a blocking call on it
 */
struct comm {
	PyObject object;
	LIST_ENTRY(comm) link;
	struct zcoll_comm *comm;
	STAILQ_HEAD(, call) dropped;
	unsigned int generation;
	unsigned int users;
	int rank;
	int size;
	bool closed;
	bool main_waits;
};

/* Whether the caller is a forked child of the process that made it. */
bool comm_is_inherited(const struct comm *comm);

/* These two enclose each use, with its argument conversions, which may run Python. */
int comm_enter(struct comm *comm, const char *op);
void comm_leave(struct comm *comm);

/* A call into the library, without the GIL. A signal handler that raises aborts it. */
struct wait {
	struct comm *comm;
	struct wait *outer;
	PyThreadState *thread;
	uint64_t due_ms;
	bool on_main;
	bool raised;
};

void wait_begin(struct wait *wait, struct comm *comm);

/* Takes the library's result. */
int wait_end(struct wait *wait, int result);

#endif /* ZCOLL_PYTHON_COMM_H */
