// SPDX-License-Identifier: MIT
/* zcoll check: a worker's batch of timed calls. */
#include "../../../bench/common/pattern.h"
#include "worker.h"

/* As in an application, the input is new each time and the output is read. */
static int timed_call(struct worker *worker, const struct step *step,
		      double *seconds)
{
	int err = buffers_churn(worker, step->churn);
	struct call call = make_call(worker, step, ZCOLL_F32);
	const struct operation_shape *shape = &shapes[call.operation];
	size_t wide = call.count * call.ranks;
	double start;

	if (err)
		return err;
	if (call.in)
		pattern_write((float *)call.in,
			      shape->wide_in ? wide : call.count,
			      (int)(++worker->iteration % PATTERN_ROW));
	start = now_seconds();
	err = step->exercise == EXERCISE_SENDRECV ?
		      send_and_receive(worker, call.count) :
		      repeat_call(&call, 1);
	if (call.out)
		pattern_sum((const float *)call.out,
			    shape->wide_out ? wide : call.count);
	*seconds += now_seconds() - start;
	return err;
}

int time_step(struct worker *worker, const struct step *step, long calls)
{
	double seconds = 0, uncounted = 0;
	/* The first call refills the caches after the other side's batch. */
	int err = timed_call(worker, step, &uncounted) ?:
			  zcoll_barrier(worker->comm, NULL);

	for (long i = 0; !err && i < calls; i++)
		err = timed_call(worker, step, &seconds);
	worker->reply.seconds = seconds / (double)calls;
	/* A supervisor that has its reply polls, which would slow other ranks. */
	return err ?: zcoll_barrier(worker->comm, NULL);
}
