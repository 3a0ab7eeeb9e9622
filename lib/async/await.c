// SPDX-License-Identifier: MIT
/* Waits for an op, on a caller's thread. */
#include "base/clock.h"
#include "async/progress.h"
#include "async/scheduler.h"

int zcoll_scheduler_may_wait(const char *what)
{
	if (zcoll_progress_is_caller())
		return zcoll_error(-EDEADLK,
				   "%s cannot wait in a completion callback",
				   what);
	return 0;
}

static bool is_pending(const struct zcoll_op *op)
{
	return load_acquire(&op->result) == -EINPROGRESS;
}

/* It sleeps at once, since the progress thread may need this CPU. */
static void sleep_on(struct zcoll_op *op, uint64_t deadline)
{
	for (uint64_t now = awake_ns(); now < deadline; now = awake_ns()) {
		uint64_t most = zcoll_scheduler_idle(op) ? ZCOLL_IDLE_NS :
							   UINT64_MAX;
		uint32_t seq = zcoll_wakeup_arm(&op->wakeup);

		if (!is_pending(op))
			break;
		zcoll_wakeup_sleep(&op->wakeup, seq,
				   min_size(most, zcoll_nap_ns(now, deadline)));
	}
}

int zcoll_op_wait(struct zcoll_op *const *place, uint64_t timeout_ns)
{
	struct zcoll_op *op = zcoll_scheduler_peek(place);
	int err = 0;

	if (!op)
		return 0;
	if (timeout_ns && is_pending(op)) {
		err = zcoll_scheduler_may_wait("a call");
		if (!err)
			sleep_on(op, time_add(awake_ns(), timeout_ns));
	}
	if (!err) {
		err = load_acquire(&op->result);
		if (err == -EINPROGRESS)
			zcoll_set_error("the operation has not finished");
		else if (err)
			zcoll_set_error("%s", op->message ?: "out of memory");
	}
	zcoll_op_put(op);
	return err;
}

int zcoll_request_wait(struct zcoll_request *request, uint64_t timeout_ns)
{
	return zcoll_op_wait(&request->op, timeout_ns);
}

int zcoll_scheduler_drain(struct zcoll_comm *comm, uint64_t timeout_ns)
{
	int err = zcoll_scheduler_may_wait("shutdown");
	struct zcoll_op *op;

	while (!err && (op = zcoll_scheduler_any(comm))) {
		sleep_on(op, time_add(awake_ns(), timeout_ns));
		if (is_pending(op))
			err = zcoll_node_fail(
				comm->node, -ETIMEDOUT,
				"shutdown: rank %d timed out waiting for its own operations to finish",
				comm->rank);
		zcoll_op_put(op);
	}
	return err;
}
