// SPDX-License-Identifier: MIT
/* The polling, backoff and sleeping of a wait, and the waking of peers. */
#include "core/backoff.h"
#include "core/waiter.h"

/*
 * Under ZCOLL_NEVER_SLEEP on shared CPUs, the idle callback may be an MPI's progress,
 * which yields too. That would double the cost of a wait that needs only a few turns.
 */
#define SHORT_WAIT_NS (50 * NSEC_PER_USEC)

__thread int (*zcoll_park)(struct zcoll_waiter *waiter);
__thread bool zcoll_started_here;

void zcoll_node_wake_fenced(const struct zcoll_node *node, int rank)
{
	const struct zcoll_block *block = node->blocks[rank];

	if (block && load_relaxed(&block->state.sleepers))
		zcoll_wakeup_wake(zcoll_node_wakeup(node, rank));
}

void zcoll_node_wake(const struct zcoll_node *node, int rank)
{
	fence_full();
	zcoll_node_wake_fenced(node, rank);
}

void zcoll_node_wake_all(const struct zcoll_node *node)
{
	fence_full();
	for (int rank = 0; rank < node->size; rank++)
		zcoll_node_wake_fenced(node, rank);
}

bool zcoll_node_idle(struct zcoll_node *node)
{
	if (!node->idle)
		return false;
	if (node->idle(node->idle_arg))
		zcoll_node_fail(
			node, -ECANCELED,
			"the idle callback of rank %d aborted the communicator",
			node->outer_rank);
	return true;
}

static bool has_settled(const struct zcoll_node *node)
{
	return !node->domain ||
	       zcoll_dma_batches_drain(node->domain,
				       zcoll_dma_batch_owner(node));
}

static int look_after_error(struct zcoll_waiter *waiter)
{
	zcoll_waiter_probes(waiter);
	if (!has_settled(waiter->node))
		return ZCOLL_WAITING;
	/* Sets the message again: this thread may have had others meanwhile. */
	zcoll_node_error(waiter->node);
	return waiter->error;
}

static void count_idle_time(struct zcoll_waiter *waiter, int status)
{
	if (waiter->idle_since && waiter->now > waiter->idle_since)
		waiter->event->waited_ns += waiter->now - waiter->idle_since;
	waiter->idle_since = status == ZCOLL_WAITING ? waiter->now : 0;
}

static int look_and_settle(struct zcoll_waiter *waiter)
{
	int status;

	if (unlikely(waiter->error))
		return look_after_error(waiter);
	status = waiter->look(waiter);
	if (ZCOLL_TRACING && unlikely(waiter->event))
		count_idle_time(waiter, status);
	if (likely(status >= 0) || has_settled(waiter->node))
		return status;
	waiter->error = status;
	waiter->deadline = UINT64_MAX;
	return ZCOLL_WAITING;
}

static void post_wait_record(struct zcoll_waiter *waiter)
{
	struct zcoll_wait_record record = {
		.since_ns = zcoll_awake_to_monotonic(waiter->since),
		.background = zcoll_in_background,
	};

	if (waiter->describe)
		waiter->describe(waiter, &record);
	zcoll_wait_record_post(waiter->node, &waiter->record_index, &record);
}

/* A wait gets a wait record at its first probe, so a short one writes none. */
int zcoll_waiter_look(struct zcoll_waiter *waiter)
{
	uint64_t next_probe = waiter->next_probe;
	int status = look_and_settle(waiter);

	if (!ZCOLL_TRACING)
		return status;
	if (status > 0 && unlikely(waiter->next_probe != next_probe))
		post_wait_record(waiter);
	else if (status <= 0 &&
		 unlikely(waiter->record_index != ZCOLL_NO_WAIT_RECORD))
		zcoll_wait_record_remove(waiter->node, &waiter->record_index);
	return status;
}

static int sleep_until_progress(struct zcoll_waiter *waiter, bool once)
{
	struct zcoll_node *node = waiter->node;
	struct zcoll_wakeup *wakeup = zcoll_node_wakeup(node, node->rank);
	int status;

	zcoll_waiter_listen(waiter, 1);
	for (;;) {
		uint64_t most = zcoll_node_idle(node) ? ZCOLL_IDLE_NS :
							UINT64_MAX;
		uint32_t seq = zcoll_wakeup_arm(wakeup);

		waiter->now = awake_ns();
		status = zcoll_waiter_look(waiter);
		if (status != ZCOLL_WAITING)
			break;
		if (node->net_context && !waiter->local)
			node->net_hooks->watch();
		zcoll_wakeup_sleep(
			wakeup, seq,
			min_size(most, zcoll_waiter_due(waiter) - waiter->now));
		if (once)
			break;
	}
	zcoll_waiter_listen(waiter, -1);
	return status;
}

/*
 * Under ZCOLL_NEVER_SLEEP we yield for as long as it takes. Where a yield would lose
 * the CPU to a busy process we spin, as an MPI does. Only oversubscribed ranks take a
 * short sleep then.
 */
static int wait_for_progress(struct zcoll_waiter *waiter)
{
	struct zcoll_node *node = waiter->node;
	bool polls = node->settings.flags & ZCOLL_NEVER_SLEEP;
	struct zcoll_backoff backoff;
	int status;

	zcoll_backoff_begin(&backoff, waiter->now, node->oversubscribed,
			    node->throttled);
	if (polls)
		backoff.yield_until = UINT64_MAX;
	while ((status = zcoll_waiter_look(waiter)) == ZCOLL_WAITING) {
		bool should_sleep;

		if (!polls || !node->oversubscribed ||
		    waiter->now - waiter->since >= SHORT_WAIT_NS)
			zcoll_node_idle(node);
		should_sleep = !zcoll_backoff_step(&backoff);
		if (should_sleep && (!polls || node->oversubscribed)) {
			status = sleep_until_progress(waiter, polls);
			if (status != ZCOLL_WAITING)
				break;
		} else if (should_sleep) {
			cpu_relax();
		}
		waiter->now = backoff.now;
	}
	return status;
}

NEVER_INLINE int zcoll_waiter_run(struct zcoll_waiter *waiter)
{
	int status;

	if (zcoll_park)
		return zcoll_park(waiter);
	while ((status = wait_for_progress(waiter)) == ZCOLL_MOVING)
		waiter->now = awake_ns();
	return status;
}
