// SPDX-License-Identifier: MIT
#include "net/net.h"
#include "node/pace.h"
#include "node/waiter.h"

__thread int (*zcoll_park)(struct zcoll_waiter *waiter);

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

static int sleep_until_news(struct zcoll_waiter *waiter)
{
	struct zcoll_node *node = waiter->node;
	struct zcoll_bell *bell = zcoll_node_bell(node, node->rank);
	int status;

	zcoll_waiter_listen(waiter, 1);
	for (;;) {
		uint64_t most = zcoll_node_idle(node) ? ZCOLL_IDLE_NS :
							UINT64_MAX;
		uint32_t ticket = zcoll_bell_arm(bell);

		waiter->now = now_ns();
		status = waiter->look(waiter);
		if (status != ZCOLL_WAITING)
			break;
		if (node->dock)
			zcoll_net_watch();
		zcoll_bell_sleep(
			bell, ticket,
			min_size(most, zcoll_waiter_due(waiter) - waiter->now));
	}
	zcoll_waiter_listen(waiter, -1);
	return status;
}

static int wait_for_news(struct zcoll_waiter *waiter)
{
	struct zcoll_node *node = waiter->node;
	struct zcoll_pace pace;
	int status;

	zcoll_pace_begin(&pace, waiter->now, node->crowded, node->rationed);
	while ((status = waiter->look(waiter)) == ZCOLL_WAITING) {
		if (!zcoll_pace_step(&pace))
			return sleep_until_news(waiter);
		zcoll_node_idle(node);
		waiter->now = pace.now;
	}
	return status;
}

int zcoll_waiter_run(struct zcoll_waiter *waiter)
{
	int status;

	if (zcoll_park)
		return zcoll_park(waiter);
	while ((status = wait_for_news(waiter)) == ZCOLL_MOVING)
		waiter->now = now_ns();
	return status;
}
