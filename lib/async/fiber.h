/* SPDX-License-Identifier: MIT */
/* A stack of its own for code that waits, so that one thread can run many. */
#ifndef ZCOLL_ASYNC_FIBER_H
#define ZCOLL_ASYNC_FIBER_H

#include "base/util.h"

struct zcoll_fiber;

/* NULL if there is no memory. */
struct zcoll_fiber *zcoll_fiber_create(void);

/* Its job must have returned. */
void zcoll_fiber_destroy(struct zcoll_fiber *fiber);

/* Sets the job that the next zcoll_fiber_resume() begins. */
void zcoll_fiber_assign(struct zcoll_fiber *fiber, void (*job)(void *arg),
			void *arg);

/*
 * Runs the fiber. Returns true if it has paused, and false if its job is over.
 */
bool zcoll_fiber_resume(struct zcoll_fiber *fiber);

/* Called by the job, to return from zcoll_fiber_resume(). */
void zcoll_fiber_pause(struct zcoll_fiber *fiber);

#endif /* ZCOLL_ASYNC_FIBER_H */
