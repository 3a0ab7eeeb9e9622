/* SPDX-License-Identifier: MIT */
/* A stack of its own for code that waits, so that one thread can run many. */
#ifndef ZCOLL_ASYNC_FIBER_H
#define ZCOLL_ASYNC_FIBER_H

#include "base/util.h"

struct zcoll_fiber;

/* NULL if there is no memory. */
struct zcoll_fiber *zcoll_fiber_create(void);

/* Only when its job has returned. */
void zcoll_fiber_destroy(struct zcoll_fiber *fiber);

/* Gives it a job, for the next resume to begin. */
void zcoll_fiber_assign(struct zcoll_fiber *fiber, void (*job)(void *arg),
			void *arg);

/* Runs it until it pauses, or its job returns: which is what false means. */
bool zcoll_fiber_resume(struct zcoll_fiber *fiber);

/* From within its job. */
void zcoll_fiber_pause(struct zcoll_fiber *fiber);

#endif /* ZCOLL_ASYNC_FIBER_H */
