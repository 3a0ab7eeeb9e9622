// SPDX-License-Identifier: MIT
/* The one place where a rank waits, and so where it notices trouble. */
#include "node/pace.h"
#include "node/plea.h"
#include "node/round.h"

/* How often a waiting rank asks the kernel whether its peers are alive. */
#define PROBE_NS (100 * NSEC_PER_MSEC)
#define MAX_NAMED 8
#define STILL_WAITING 1

/* Ranks below @next are ready. */
struct wait {
	struct zcoll_node *node;
	zcoll_ready_fn ready;
	int next;
	struct zcoll_pace pace;
	uint64_t deadline;
	uint64_t next_probe;
};

static struct zcoll_bell *bell_of(const struct zcoll_node *node, int rank)
{
	return &node->members[rank].peer->arena->head->bell;
}

static void ring_if_asleep(const struct zcoll_node *node, int rank)
{
	const struct zcoll_block *block = node->blocks[rank];

	if (block && load_relaxed(&block->state.sleepers))
		zcoll_bell_ring(bell_of(node, rank));
}

void zcoll_node_wake(const struct zcoll_node *node, int rank)
{
	fence_full();
	ring_if_asleep(node, rank);
}

void zcoll_node_wake_all(const struct zcoll_node *node)
{
	fence_full();
	for (int rank = 0; rank < node->size; rank++)
		ring_if_asleep(node, rank);
}

static bool all_ready(struct wait *wait)
{
	const struct zcoll_node *node = wait->node;

	while (wait->next < node->size &&
	       (wait->next == node->rank || wait->ready(node, wait->next)))
		wait->next++;
	return wait->next == node->size;
}

static int time_out(const struct wait *wait)
{
	struct zcoll_node *node = wait->node;
	char text[ZCOLL_MESSAGE_SIZE / 2] = "";
	int late = 0;

	for_each_peer(rank, node) {
		if ((rank == wait->next || !wait->ready(node, rank)) &&
		    late++ < MAX_NAMED)
			zcoll_append(text, sizeof(text), "%srank %d",
				     *text ? ", " : "", rank);
	}
	if (late > MAX_NAMED)
		zcoll_append(text, sizeof(text), " and %d more",
			     late - MAX_NAMED);
	return zcoll_node_fail_call(
		node, -ETIMEDOUT,
		"timed out waiting for %s: rank %d gave up after %g s", text,
		node->rank, (double)node->call->timeout_ns / NSEC_PER_SEC);
}

static int look(struct wait *wait)
{
	bool overdue = wait->pace.now >= wait->deadline;
	bool probe = overdue || wait->pace.now >= wait->next_probe;
	int culprit;

	if (all_ready(wait))
		return 0;
	if (probe)
		wait->next_probe = wait->pace.now + PROBE_NS;
	zcoll_plea_serve(wait->node);
	culprit = zcoll_node_find_trouble(wait->node, probe);
	/* A rank may finish this call and then leave, or fail in the next. */
	if (all_ready(wait))
		return 0;
	if (culprit >= 0)
		return zcoll_node_blame(wait->node, culprit);
	return overdue ? time_out(wait) : STILL_WAITING;
}

static int sleep_until_done(struct wait *wait)
{
	struct zcoll_node *node = wait->node;
	struct zcoll_bell *bell = bell_of(node, node->rank);
	uint32_t *sleepers = &node->mine->state.sleepers;
	int status;

	__atomic_add_fetch(sleepers, 1, __ATOMIC_RELAXED);
	for (;;) {
		uint32_t ticket = zcoll_bell_arm(bell);

		status = look(wait);
		if (status != STILL_WAITING)
			break;
		zcoll_bell_sleep(bell, ticket,
				 min_size(wait->deadline, wait->next_probe) -
					 wait->pace.now);
		wait->pace.now = now_ns();
	}
	__atomic_sub_fetch(sleepers, 1, __ATOMIC_RELAXED);
	return status;
}

int zcoll_node_wait(struct zcoll_node *node, zcoll_ready_fn ready)
{
	struct wait wait = { .node = node, .ready = ready };
	int status;

	zcoll_pace_begin(&wait.pace, node->crowded, node->rationed);
	wait.deadline = time_add(wait.pace.start, node->call->timeout_ns);
	wait.next_probe = wait.pace.start + PROBE_NS;
	while ((status = look(&wait)) == STILL_WAITING)
		if (!zcoll_pace_step(&wait.pace))
			return sleep_until_done(&wait);
	return status;
}
