/* SPDX-License-Identifier: MIT */
/*
 * Coroutines, for a runtime that makes progress on its program's own threads. A
 * blocking call that would have to wait suspends its coroutine instead. So a sequence
 * of calls becomes one non-blocking operation, with no progress thread.
 *
 * Only one thread at a time may use a coroutine, but it need not be the same one. So
 * its function must not hold a mutex, or the address of a thread-local variable,
 * across a call that may wait.
 */
#ifndef ZCOLL_COROUTINE_H
#define ZCOLL_COROUTINE_H

#include <zcoll/zcoll.h>

#ifdef __cplusplus
extern "C" {
#endif

struct zcoll_coroutine;

enum zcoll_coroutine_state {
	ZCOLL_COROUTINE_DONE, /* its function has returned */
	ZCOLL_COROUTINE_STALLED, /* it is where it was */
	ZCOLL_COROUTINE_MOVED, /* it has got further */
};

/* The caller has nothing else to do, so a stalled coroutine may give up the CPU. */
#define ZCOLL_COROUTINE_IDLE (1U << 0)

/** zcoll_coroutine_create() - a coroutine, with a stack of 512 KiB */
ZCOLL_API int zcoll_coroutine_create(struct zcoll_coroutine **coroutine);

/** zcoll_coroutine_destroy() - free one, or NULL; -EBUSY unless it is done */
ZCOLL_API int zcoll_coroutine_destroy(struct zcoll_coroutine *coroutine);

/**
 * zcoll_coroutine_start() - run @function until it returns or has to wait
 *
 * Returns the coroutine's state, or -EBUSY if its last function has not returned.
 */
ZCOLL_API int zcoll_coroutine_start(struct zcoll_coroutine *coroutine,
				    void (*function)(void *arg), void *arg);

/**
 * zcoll_coroutine_resume() - poll its wait, and go on if that is over
 * @flags: 0 or ZCOLL_COROUTINE_IDLE
 *
 * Returns its state. Timeouts and failures are noticed only here, and no idle
 * callback runs.
 */
ZCOLL_API int zcoll_coroutine_resume(struct zcoll_coroutine *coroutine,
				     unsigned int flags);

/** zcoll_coroutine_yield() - suspend the caller's coroutine; -EINVAL outside one */
ZCOLL_API int zcoll_coroutine_yield(void);

#ifdef __cplusplus
}
#endif

#endif /* ZCOLL_COROUTINE_H */
