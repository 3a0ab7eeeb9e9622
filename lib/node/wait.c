// SPDX-License-Identifier: MIT
/* A collective's wait for its peers, which is where it notices trouble. */
#include "node/plea.h"
#include "node/round.h"
#include "node/waiter.h"

#define MAX_NAMED 8
#define MAX_DESCRIBED 3

/* Ranks below @next are ready. */
struct wait {
	struct zcoll_waiter waiter;
	zcoll_ready_fn ready;
	int next;
};

static void ring_if_asleep(const struct zcoll_node *node, int rank)
{
	const struct zcoll_block *block = node->blocks[rank];

	if (block && load_relaxed(&block->state.sleepers))
		zcoll_bell_ring(zcoll_node_bell(node, rank));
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
	const struct zcoll_node *node = wait->waiter.node;

	while (wait->next < node->size &&
	       (wait->next == node->rank || wait->ready(node, wait->next)))
		wait->next++;
	return wait->next == node->size;
}

static bool is_late(const struct wait *wait, int rank)
{
	return rank == wait->next || !wait->ready(wait->waiter.node, rank);
}

static void describe(struct zcoll_waiter *waiter, struct zcoll_notice *notice)
{
	const struct wait *wait = container_of(waiter, struct wait, waiter);
	const struct zcoll_caption caption = zcoll_node_caption(waiter->node);

	zcoll_notice_name(notice, &caption);
	for_each_peer(rank, waiter->node) {
		if (is_late(wait, rank))
			zcoll_notice_add(
				notice, (struct zcoll_awaited){ .rank = rank });
	}
}

static int time_out(const struct wait *wait)
{
	struct zcoll_node *node = wait->waiter.node;
	char text[ZCOLL_MESSAGE_SIZE / 2] = "";
	char facts[ZCOLL_MESSAGE_SIZE] = "";
	int late = 0;

	for_each_peer(rank, node) {
		if (!is_late(wait, rank))
			continue;
		if (late < MAX_DESCRIBED && node->calls)
			zcoll_spell_progress(node, rank, rank, node->calls,
					     facts, sizeof(facts));
		if (late++ < MAX_NAMED)
			zcoll_append(text, sizeof(text), "%srank %d",
				     *text ? ", " : "", rank);
	}
	if (late > MAX_NAMED)
		zcoll_append(text, sizeof(text), " and %d more",
			     late - MAX_NAMED);
	return zcoll_node_fail_call(
		node, -ETIMEDOUT,
		"timed out waiting for %s: rank %d gave up after %g s%s", text,
		node->rank, (double)node->call->terms.timeout_ns / NSEC_PER_SEC,
		facts);
}

static int look(struct zcoll_waiter *waiter)
{
	struct wait *wait = container_of(waiter, struct wait, waiter);
	int culprit;

	if (all_ready(wait))
		return 0;
	zcoll_plea_serve(waiter->node);
	culprit = zcoll_node_find_trouble(waiter->node,
					  zcoll_waiter_probes(waiter));
	/* A rank may finish this call and then leave, or fail in the next. */
	if (all_ready(wait))
		return 0;
	if (culprit >= 0)
		return zcoll_node_blame(waiter->node, culprit);
	return waiter->now < waiter->deadline ? ZCOLL_WAITING : time_out(wait);
}

int zcoll_node_wait(struct zcoll_node *node, zcoll_ready_fn ready)
{
	struct wait wait = { .ready = ready };

	zcoll_waiter_init(&wait.waiter, node, look,
			  node->call->terms.timeout_ns);
	wait.waiter.describe = describe;
	return zcoll_waiter_run(&wait.waiter);
}
