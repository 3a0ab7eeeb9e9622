// SPDX-License-Identifier: MIT
/* Moves batches between the polled and the dormant state; see backlog.h. */
#include "async/progress.h"
#include "async/scheduler.h"

/* One for each wait record, so that the records stay up to date. */
#define MAX_POLLED ZCOLL_MAX_WAIT_RECORDS

/* The dormant ops, ordered by when each must be checked. */
static struct pqueue timers;

static struct zcoll_transfer_set *transfers_of(const struct zcoll_op *op)
{
	return &op->request->batch.transfers;
}

void zcoll_backlog_add(struct zcoll_op *op)
{
	struct zcoll_backlog *backlog = &op->comm->backlog;

	if (!backlog->nr_polled)
		list_init(&backlog->unpolled);
	if (backlog->nr_polled < MAX_POLLED) {
		backlog->nr_polled++;
		op->state = ZCOLL_BACKLOG_POLLED;
		return;
	}
	/* Its first poll sees any transfer that ended before this call. */
	zcoll_transfer_set_notify(transfers_of(op), zcoll_progress_notify, op);
	list_add_tail(&backlog->unpolled, &op->backlog_link);
	op->state = ZCOLL_BACKLOG_WOKEN;
}

void zcoll_backlog_wake(struct zcoll_op *op, struct list *tasks)
{
	if (op->state != ZCOLL_BACKLOG_DORMANT)
		return;
	zcoll_pqueue_remove(&timers, &op->timer);
	list_add_tail(tasks, &op->task_link);
	op->state = ZCOLL_BACKLOG_WOKEN;
}

void zcoll_backlog_remove(struct zcoll_op *op, struct list *tasks)
{
	struct zcoll_backlog *backlog = &op->comm->backlog;
	bool was_polled = op->state == ZCOLL_BACKLOG_POLLED;
	struct zcoll_op *next;

	op->state = ZCOLL_BACKLOG_NONE;
	if (!was_polled) {
		list_del(&op->backlog_link);
		return;
	}
	next = list_first(&backlog->unpolled, struct zcoll_op, backlog_link);
	if (!next) {
		backlog->nr_polled--;
		return;
	}
	zcoll_backlog_wake(next, tasks);
	list_del(&next->backlog_link);
	next->state = ZCOLL_BACKLOG_POLLED;
}

/*
 * Wakes all ops to probe for themselves, so that the error names the right one.
 */
static bool wake_if_peer_lost(struct zcoll_comm *comm, uint64_t now,
			      struct list *tasks)
{
	struct zcoll_backlog *backlog = &comm->backlog;
	struct zcoll_op *op;

	if (list_empty(&backlog->unpolled) || now < backlog->next_probe)
		return false;
	backlog->next_probe = now + ZCOLL_PROBE_NS;
	if (!zcoll_transfer_set_any_peer_lost(comm))
		return false;
	list_for_each(op, &backlog->unpolled, backlog_link) {
		op->waiter->next_probe = 0;
		zcoll_backlog_wake(op, tasks);
	}
	return true;
}

bool zcoll_backlog_review(struct zcoll_op *op, struct list *tasks)
{
	if (op->state == ZCOLL_BACKLOG_POLLED)
		return wake_if_peer_lost(op->comm, op->waiter->now, tasks);
	/*
	 * After an error it waits for a DMA engine, which would not notify it.
	 */
	if (op->state == ZCOLL_BACKLOG_WOKEN && !op->waiter->error) {
		list_del(&op->task_link);
		zcoll_pqueue_add(
			&timers, &op->timer,
			zcoll_transfer_set_next_check(transfers_of(op)));
		op->state = ZCOLL_BACKLOG_DORMANT;
	}
	return false;
}

uint64_t zcoll_backlog_due(void)
{
	return timers.least ? timers.least->key : UINT64_MAX;
}

void zcoll_backlog_wake_due(uint64_t now, struct list *tasks)
{
	while (zcoll_backlog_due() <= now)
		zcoll_backlog_wake(container_of(timers.least, struct zcoll_op,
						timer),
				   tasks);
}

void zcoll_backlog_reset(void)
{
	timers.least = NULL;
}
