// SPDX-License-Identifier: MIT
/* Entry points: coroutines, which are fibers that the program resumes. */
#include <stdlib.h>

#include <zcoll/coroutine.h>

#include "api/check.h"
#include "async/fiber.h"
#include "core/backoff.h"
#include "core/waiter.h"

#define NAP_NS (50 * NSEC_PER_USEC)

/**
 * struct zcoll_coroutine
 * @busy: its function has not returned
 * @running: a thread is inside that function
 * @moved: a wait has begun or ended since it was resumed
 * @oversubscribed: as the node of its last wait
 * @waiter: the wait that has suspended it; NULL after a yield
 * @status: how that wait has ended
 * @backoff: since it last moved
 */
struct zcoll_coroutine {
	struct zcoll_fiber *fiber;
	bool busy;
	bool running;
	bool moved;
	bool oversubscribed;
	struct zcoll_waiter *waiter;
	int status;
	struct zcoll_backoff backoff;
};

static __thread struct zcoll_coroutine *current;

static void suspend(struct zcoll_coroutine *coroutine,
		    struct zcoll_waiter *waiter)
{
	struct zcoll_trace_event *event = zcoll_trace_current();

	coroutine->waiter = waiter;
	zcoll_fiber_pause(coroutine->fiber);
	zcoll_trace_set_current(event);
}

static int park(struct zcoll_waiter *waiter)
{
	struct zcoll_coroutine *coroutine = current;
	int status = zcoll_waiter_look(waiter);

	coroutine->moved = true;
	if (status <= 0)
		return status;
	coroutine->oversubscribed = waiter->node->oversubscribed;
	zcoll_backoff_begin(&coroutine->backoff, waiter->now,
			    coroutine->oversubscribed, false);
	coroutine->backoff.yield_until = UINT64_MAX;
	suspend(coroutine, waiter);
	return coroutine->status;
}

/* The caller may itself be inside a call, in an idle callback. */
static int enter(struct zcoll_coroutine *coroutine)
{
	struct zcoll_trace_event *event = zcoll_trace_current();
	int (*outer_park)(struct zcoll_waiter *) = zcoll_park;
	struct zcoll_coroutine *outer = current;

	zcoll_trace_set_current(NULL);
	zcoll_park = park;
	current = coroutine;
	coroutine->running = true;
	coroutine->busy = zcoll_fiber_resume(coroutine->fiber);
	coroutine->running = false;
	current = outer;
	zcoll_park = outer_park;
	zcoll_trace_set_current(event);
	if (!coroutine->busy)
		return ZCOLL_COROUTINE_DONE;
	return coroutine->moved ? ZCOLL_COROUTINE_MOVED :
				  ZCOLL_COROUTINE_STALLED;
}

/* As a blocking wait does under ZCOLL_NEVER_SLEEP, but no peer can end the nap. */
static void back_off(struct zcoll_coroutine *coroutine)
{
	const struct timespec nap = to_timespec(NAP_NS);

	if (!zcoll_backoff_step(&coroutine->backoff) &&
	    coroutine->oversubscribed)
		nanosleep(&nap, NULL);
}

int zcoll_coroutine_create(struct zcoll_coroutine **coroutine)
{
	int err = zcoll_check_pointer("coroutine_create", "the result",
				      coroutine);
	struct zcoll_coroutine *made;

	if (err)
		return err;
	made = calloc(1, sizeof(*made));
	if (made)
		made->fiber = zcoll_fiber_create();
	if (!made || !made->fiber) {
		free(made);
		return zcoll_no_memory();
	}
	*coroutine = made;
	return 0;
}

static int check_done(const char *call, const struct zcoll_coroutine *coroutine)
{
	if (coroutine->busy)
		return zcoll_error(-EBUSY, "%s: its function has not returned",
				   call);
	return 0;
}

int zcoll_coroutine_destroy(struct zcoll_coroutine *coroutine)
{
	int err = coroutine ? check_done("coroutine_destroy", coroutine) : 0;

	if (coroutine && !err) {
		zcoll_fiber_destroy(coroutine->fiber);
		free(coroutine);
	}
	return err;
}

int zcoll_coroutine_start(struct zcoll_coroutine *coroutine,
			  void (*function)(void *arg), void *arg)
{
	const char *call = "coroutine_start";
	int err = zcoll_check_pointer(call, "the coroutine", coroutine)	      ?:
			  zcoll_check_pointer(call, "the function", function) ?:
			  check_done(call, coroutine);

	if (err)
		return err;
	zcoll_fiber_assign(coroutine->fiber, function, arg);
	coroutine->busy = true;
	coroutine->moved = true;
	return enter(coroutine);
}

int zcoll_coroutine_resume(struct zcoll_coroutine *coroutine,
			   unsigned int flags)
{
	const char *call = "coroutine_resume";
	int state = zcoll_check_pointer(call, "the coroutine", coroutine);
	struct zcoll_waiter *waiter;

	if (state || !coroutine->busy)
		return state;
	if (coroutine->running)
		return zcoll_error(-EDEADLK, "%s: it is running", call);
	if (flags & ~ZCOLL_COROUTINE_IDLE)
		return zcoll_error(-EINVAL, "%s: unknown flags %#x", call,
				   flags);
	waiter = coroutine->waiter;
	coroutine->moved = waiter;
	if (waiter) {
		waiter->now = awake_ns();
		coroutine->status = zcoll_waiter_look(waiter);
	}
	if (!waiter || coroutine->status <= 0)
		state = enter(coroutine);
	else
		state = coroutine->status == ZCOLL_MOVING ?
				ZCOLL_COROUTINE_MOVED :
				ZCOLL_COROUTINE_STALLED;
	if (state == ZCOLL_COROUTINE_STALLED && waiter && flags)
		back_off(coroutine);
	return state;
}

int zcoll_coroutine_yield(void)
{
	if (!current)
		return zcoll_error(-EINVAL,
				   "coroutine_yield: the caller is in none");
	suspend(current, NULL);
	return 0;
}
