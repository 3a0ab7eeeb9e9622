// SPDX-License-Identifier: MIT
/* A collective's wait for its peers, during which it detects failures. */
#include "base/proc.h"
#include "coll/node/early/early.h"
#include "coll/node/staging/fallback.h"
#include "coll/node/round.h"
#include "core/waiter.h"

#define MAX_NAMED 8
#define MAX_DESCRIBED 3
/*
 * For this long, a wait for one rank checks only that rank and us for failure.
 */
#define NARROW_NS (10 * NSEC_PER_MSEC)

/*
 * A wait for the ranks from @next to before @end. @late and @bypass may be
 * NULL. Once
 * @extended, the deadline includes &zcoll_outer.slack_ns.
 */
struct wait {
	struct zcoll_waiter waiter;
	zcoll_ready_fn ready;
	zcoll_ready_fn late;
	zcoll_ready_fn bypass;
	int next;
	int end;
	bool extended;
};

static bool all_ready(struct wait *wait)
{
	const struct zcoll_node *node = wait->waiter.node;

	while (wait->next < wait->end &&
	       (wait->next == node->rank || wait->ready(node, wait->next)))
		wait->next++;
	return wait->next == wait->end;
}

/* A rank that has just failed has withdrawn its step, but was not late. */
static bool is_late(const struct wait *wait, int rank)
{
	const struct zcoll_node *node = wait->waiter.node;
	bool absent = wait->late ?
			      wait->late(node, rank) :
			      rank == wait->next || !wait->ready(node, rank);

	return absent && !load_acquire(&node->blocks[rank]->state.error);
}

static void describe(struct zcoll_waiter *waiter,
		     struct zcoll_wait_record *record)
{
	const struct wait *wait = container_of(waiter, struct wait, waiter);
	const struct zcoll_op_name op_name = zcoll_node_op_name(waiter->node);

	zcoll_wait_record_name(record, &op_name);
	for_each_peer(rank, waiter->node) {
		if (is_late(wait, rank))
			zcoll_wait_record_add(
				record, (struct zcoll_awaited){
						.rank = zcoll_outer_rank(
							waiter->node, rank) });
	}
}

/* Whether @rank is probably late only because a rank on another node is. */
static bool is_excused(const struct zcoll_node *node, int rank)
{
	pid_t pid = node->members[rank].peer->pid;

	return load_relaxed(&node->blocks[rank]->progress.on_network) &&
	       !(pid > 0 && zcoll_process_stopped(pid));
}

/* Whether the wait gets more time, in which another rank can name the cause. */
static bool extend(struct wait *wait)
{
	const struct zcoll_node *node = wait->waiter.node;

	if (!node->outer.comm || wait->extended)
		return false;
	for_each_peer(rank, node) {
		if (is_late(wait, rank) && !is_excused(node, rank))
			return false;
	}
	wait->extended = true;
	wait->waiter.deadline =
		time_add(wait->waiter.now, node->outer.slack_ns);
	return true;
}

static int time_out(const struct wait *wait)
{
	struct zcoll_node *node = wait->waiter.node;
	char text[ZCOLL_MESSAGE_SIZE / 2] = "";
	char facts[ZCOLL_MESSAGE_SIZE] = "";
	int late = 0;

	for_each_peer(rank, node) {
		int outer = zcoll_outer_rank(node, rank);

		if (!is_late(wait, rank) ||
		    (!wait->extended && is_excused(node, rank)))
			continue;
		if (late < MAX_DESCRIBED && node->calls)
			zcoll_format_progress(node, rank, outer, node->calls,
					      facts, sizeof(facts));
		if (!late++)
			zcoll_node_format_rank(node, rank, text);
		else if (late <= MAX_NAMED)
			zcoll_append(text, sizeof(text), ", rank %d", outer);
	}
	if (!late)
		zcoll_node_format_rank(node, wait->next, text);
	if (late > MAX_NAMED)
		zcoll_append(text, sizeof(text), " and %d more",
			     late - MAX_NAMED);
	return zcoll_node_fail_call(
		node, -ETIMEDOUT,
		"timed out waiting for %s: rank %d gave up after %g s%s", text,
		node->outer_rank,
		(double)node->call->options.timeout_ns / NSEC_PER_SEC, facts);
}

/* A rank that has returned early from this call may leave, or even exit. */
static int find_missing(const struct zcoll_node *node, bool probe)
{
	int failed = zcoll_node_find_failure(node);

	for (int rank = 0; failed < 0 && rank < node->size; rank++)
		if (zcoll_node_gone(node, rank, probe) &&
		    !zcoll_early_finished(node, rank))
			return rank;
	return failed;
}

static int find_lost(struct wait *wait, bool probe)
{
	const struct zcoll_waiter *waiter = &wait->waiter;
	const struct zcoll_node *node = waiter->node;

	if (wait->late && !probe && waiter->now - waiter->since < NARROW_NS &&
	    !load_relaxed(&node->mine->state.error) &&
	    !load_relaxed(&node->blocks[wait->next]->state.error) &&
	    !zcoll_node_left(node, wait->next))
		return -1;
	return find_missing(node, probe);
}

static int look(struct zcoll_waiter *waiter)
{
	struct wait *wait = container_of(waiter, struct wait, waiter);
	struct zcoll_node *node = waiter->node;
	int lost, err = 0;
	bool probe;

	if (all_ready(wait))
		return 0;
	zcoll_fallback_serve(node);
	probe = zcoll_waiter_probes(waiter);
	lost = find_lost(wait, probe);
	/* A rank may finish this call and then leave, or fail in the next. */
	if (all_ready(wait))
		return 0;
	/* A rank that has used the bypass wakes us, and the awaited one may not. */
	if (wait->bypass &&
	    (probe || lost >= 0 || waiter->now >= waiter->deadline ||
	     zcoll_node_sleeps(node, node->rank)) &&
	    wait->bypass(node, wait->next))
		return 0;
	if ((probe || lost >= 0) && node->outer.comm)
		err = node->outer.adopt_failure(node->outer.comm);
	else if ((probe || lost >= 0) &&
		 (node->settings.flags & ZCOLL_RETURN_EARLY))
		err = zcoll_early_check_wait(node, wait->next, wait->ready);
	if (err)
		return err;
	if (lost >= 0)
		return zcoll_node_fail_for_peer(node, lost);
	if (waiter->now >= waiter->deadline && !extend(wait))
		return time_out(wait);
	if (node->outer.poll && node->outer.poll(node->outer.comm))
		return ZCOLL_MOVING;
	return ZCOLL_WAITING;
}

static int run(struct zcoll_node *node, struct wait *wait)
{
	zcoll_waiter_init(&wait->waiter, node, look,
			  node->call->options.timeout_ns);
	wait->waiter.describe = describe;
	wait->waiter.local = !node->outer.poll;
	return zcoll_waiter_run(&wait->waiter);
}

int zcoll_node_wait(struct zcoll_node *node, zcoll_ready_fn ready)
{
	return run(node, &(struct wait){ .ready = ready, .end = node->size });
}

int zcoll_node_wait_or_bypass(struct zcoll_node *node, int rank,
			      zcoll_ready_fn ready, zcoll_ready_fn late,
			      zcoll_ready_fn bypass)
{
	return run(node, &(struct wait){ .ready = ready,
					 .late = late,
					 .bypass = bypass,
					 .next = rank,
					 .end = rank + 1 });
}

int zcoll_node_wait_for(struct zcoll_node *node, int rank, zcoll_ready_fn ready,
			zcoll_ready_fn late)
{
	return zcoll_node_wait_or_bypass(node, rank, ready, late, NULL);
}
