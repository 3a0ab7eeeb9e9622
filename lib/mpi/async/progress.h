/* SPDX-License-Identifier: MIT */
/*
 * Running non-blocking operations. Those of a communicator run in turn, each on a
 * coroutine, so no thread waits in one. They advance:
 * - in the call that starts one, in every wait and test, and in our blocking calls;
 * - under Open MPI, whenever the host makes progress;
 * - on a helper thread, which sleeps and only sees to those that the program has left
 *   alone. Otherwise a rank that blocks in the host could hold its peers up for ever.
 *
 * The helper may run an operation that needs the host only under MPI_THREAD_MULTIPLE.
 */
#ifndef ZCOLL_MPI_ASYNC_PROGRESS_H
#define ZCOLL_MPI_ASYNC_PROGRESS_H

#include "mpi/async/request.h"

/* The number of operations in all queues. */
extern HIDDEN size_t progress_pending;

/* Whether even an operation that needs the host advances, whatever the program does. */
bool progress_is_driven(void);

/* Queues a request that is loaded, or whose run has begun, and runs it as far as it goes. */
void progress_post(struct request *request);

/* For a run that begins before it is posted. */
int progress_get_coroutine(struct zcoll_coroutine **coroutine);

/* On its coroutine, after a run has failed. */
void progress_note_failure(struct request *request);

void progress_advance(unsigned int flags);

/* Advances all queues once, unless another call is doing that. */
static inline void progress_poll(void)
{
	if (unlikely(load_relaxed(&progress_pending)))
		progress_advance(0);
}

/* Makes the host advance its own work, by testing the handle of @request. */
void progress_drive_host(const struct request *request);

/* Step @nr of a wait for @request. With NULL, the caller polls the host itself. */
void progress_idle(unsigned int nr, const struct request *request);

/* After MPI_Init; before the host ends; and after it has. */
void progress_note_init(void);
void progress_stop(void);
void progress_reset(void);

#endif /* ZCOLL_MPI_ASYNC_PROGRESS_H */
