/* SPDX-License-Identifier: MIT */
/*
 * All waits for other ranks go through a waiter. On a caller's thread the
 * waiter spins, yields and then sleeps. On the progress thread it parks its
 * fiber instead, so the same straight-line code serves blocking and
 * non-blocking calls.
 */
#ifndef ZCOLL_CORE_WAITER_H
#define ZCOLL_CORE_WAITER_H

#include "base/clock.h"
#include "core/recorder.h"
#include "trace/trace.h"

/* How often a waiting rank asks the kernel whether its peers are alive. */
#define ZCOLL_PROBE_NS ZCOLL_LONGEST_NAP_NS
/* Far longer than a store takes to reach another core; see zcoll_node_fence(). */
#define ZCOLL_RECHECK_NS (2 * NSEC_PER_MSEC)
/* The longest sleep between calls of an idle callback. */
#define ZCOLL_IDLE_NS (500 * NSEC_PER_USEC)

/* What @look returns while the wait goes on: without progress, or with some. */
enum {
	ZCOLL_WAITING = 1,
	ZCOLL_MOVING
};

/**
 * struct zcoll_waiter - one wait; all its times are from awake_ns()
 * @node: its ranks wake this process when the condition may have changed
 * @look: polls the condition, and never blocks; 0 or a negative errno ends the
 *        wait
 * @describe: fills in the wait record of a slow wait; may be set after init
 * @local: nothing on the network can end the wait before its next probe; may be
 *         set after init
 * @record_index: see zcoll_wait_record_post()
 * @since: when the wait began, or last made progress
 * @error: the error from @look, held back while a DMA engine may still write
 * @now: set before each call of @look
 * @deadline: when the wait times out
 * @next_probe: when to poll again even without a wakeup
 * @event: the trace event of the waiting operation, or NULL
 * @idle_since: with an @event, since when the polls have found nothing; or 0
 */
struct zcoll_waiter {
	struct zcoll_node *node;
	int (*look)(struct zcoll_waiter *waiter);
	void (*describe)(struct zcoll_waiter *waiter,
			 struct zcoll_wait_record *record);
	bool local;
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
/* Set while that code is a call of this thread's own, under ZCOLL_START_HERE. */
extern __thread bool zcoll_started_here;

static inline void zcoll_waiter_init(struct zcoll_waiter *waiter,
				     struct zcoll_node *node,
				     int (*look)(struct zcoll_waiter *waiter),
				     uint64_t timeout_ns)
{
	waiter->node = node;
	waiter->look = look;
	waiter->describe = NULL;
	waiter->local = false;
	waiter->record_index = ZCOLL_NO_WAIT_RECORD;
	waiter->error = 0;
	waiter->event = ZCOLL_TRACING ? zcoll_trace_current() : NULL;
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

/* Whether it is time to check that the peers are alive. Restarts the timer. */
static inline bool zcoll_waiter_probes(struct zcoll_waiter *waiter)
{
	if (waiter->now < zcoll_waiter_due(waiter))
		return false;
	waiter->next_probe = waiter->now + ZCOLL_PROBE_NS;
	return true;
}

/*
 * Adds @change to our count of sleepers. While that is not 0, peers wake this
 * process. zcoll_wakeup_arm() provides the barrier.
 */
static inline void zcoll_waiter_listen(const struct zcoll_waiter *waiter,
				       int change)
{
	__atomic_add_fetch(&waiter->node->mine->state.sleepers, change,
			   __ATOMIC_RELAXED);
}

/*
 * The key for cancelled DMA batches. Collectives and messages use the same
 * address, so one wait drains both.
 */
static inline const void *zcoll_dma_batch_owner(const struct zcoll_node *node)
{
	return &node->blocks[node->rank]->iface_addr;
}

/*
 * Polls once, but holds back an error until no DMA engine writes for the node.
 */
int zcoll_waiter_look(struct zcoll_waiter *waiter);

/* Waits until @look returns 0 or an error, and returns that. */
int zcoll_waiter_run(struct zcoll_waiter *waiter);

/* Calls the node's idle callback. False if it has none. */
bool zcoll_node_idle(struct zcoll_node *node);

#endif /* ZCOLL_CORE_WAITER_H */
