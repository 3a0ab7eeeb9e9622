/* SPDX-License-Identifier: MIT */
/*
 * Whatever waits for other ranks does so through a waiter. On a caller's thread
 * that spins, yields and then sleeps. On the progress thread it parks instead,
 * so the same straight-line code serves blocking and non-blocking calls.
 */
#ifndef ZCOLL_CORE_WAITER_H
#define ZCOLL_CORE_WAITER_H

#include "base/clock.h"
#include "core/recorder.h"
#include "trace/trace.h"

/* How often a waiting rank asks the kernel whether its peers are alive. */
#define ZCOLL_PROBE_NS ZCOLL_LONGEST_NAP_NS
/* The longest sleep between calls of an idle callback. */
#define ZCOLL_IDLE_NS (500 * NSEC_PER_USEC)

/* What a look returns if the wait is not over. */
enum {
	ZCOLL_WAITING = 1,
	ZCOLL_MOVING
};

/**
 * struct zcoll_waiter - its times are by awake_ns()
 * @node: whose ranks ring our bell when there may be news
 * @look: never blocks; 0 or a negative errno ends the wait
 * @describe: if set after init, fills in what a slow wait's notice says of it
 * @record_index: where that is; see zcoll_wait_record_post()
 * @since: when it began, or last got anywhere
 * @error: what @look has ended the wait with, while an engine prolongs it
 * @now: set before each look
 * @deadline: when to give up
 * @next_probe: when to look again, news or not
 * @event: of the operation that waits, or NULL
 * @idle_since: with an @event, when the looks that found nothing began; or 0
 */
struct zcoll_waiter {
	struct zcoll_node *node;
	int (*look)(struct zcoll_waiter *waiter);
	void (*describe)(struct zcoll_waiter *waiter,
			 struct zcoll_wait_record *record);
	int record_index;
	uint64_t since;
	int error;
	uint64_t now;
	uint64_t deadline;
	uint64_t next_probe;
	struct zcoll_trace_event *event;
	uint64_t idle_since;
};

/* Set while a thread runs code that must park instead of waiting. */
extern __thread int (*zcoll_park)(struct zcoll_waiter *waiter);

static inline void zcoll_waiter_init(struct zcoll_waiter *waiter,
				     struct zcoll_node *node,
				     int (*look)(struct zcoll_waiter *waiter),
				     uint64_t timeout_ns)
{
	waiter->node = node;
	waiter->look = look;
	waiter->describe = NULL;
	waiter->record_index = ZCOLL_NO_WAIT_RECORD;
	waiter->error = 0;
	waiter->event = ZCOLL_TRACING ? zcoll_trace_current : NULL;
	waiter->idle_since = 0;
	waiter->now = awake_ns();
	waiter->since = waiter->now;
	waiter->deadline = time_add(waiter->now, timeout_ns);
	waiter->next_probe = waiter->now + ZCOLL_PROBE_NS;
}

static inline uint64_t zcoll_waiter_due(const struct zcoll_waiter *waiter)
{
	return min_size(waiter->deadline, waiter->next_probe);
}

/* Whether it is time to ask after the peers again. */
static inline bool zcoll_waiter_probes(struct zcoll_waiter *waiter)
{
	if (waiter->now < zcoll_waiter_due(waiter))
		return false;
	waiter->next_probe = waiter->now + ZCOLL_PROBE_NS;
	return true;
}

/* While the count is up, peers ring our bell; arming it is the barrier. */
static inline void zcoll_waiter_listen(const struct zcoll_waiter *waiter,
				       int change)
{
	__atomic_add_fetch(&waiter->node->mine->state.sleepers, change,
			   __ATOMIC_RELAXED);
}

/* The owner of the hauls that a node or its mailbox abandons: both know our door. */
static inline const void *zcoll_dma_batch_owner(const struct zcoll_node *node)
{
	return &node->blocks[node->rank]->iface_addr;
}

/* Looks, but holds an error back until no engine writes for the node any more. */
int zcoll_waiter_look(struct zcoll_waiter *waiter);

/* Returns what the last look did. */
int zcoll_waiter_run(struct zcoll_waiter *waiter);

/* Calls the node's idle callback. False if it has none. */
bool zcoll_node_idle(struct zcoll_node *node);

#endif /* ZCOLL_CORE_WAITER_H */
