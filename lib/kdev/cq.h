/* SPDX-License-Identifier: MIT */
/*
 * The completion queue: the ring of our context in a domain, shared by all
 * communicators and threads. It does not interpret opcodes, and passes each
 * completion to the client that submitted the entry.
 *
 * Threads sleep on the process's wakeup, which the module cannot wake. So while
 * any ring is open, one watcher thread sleeps on all rings and wakes them.
 */
#ifndef ZCOLL_KDEV_CQ_H
#define ZCOLL_KDEV_CQ_H

#include "kdev/domain.h"
#include "kdev/watcher.h"

/*
 * @complete is called once for each entry, on any thread and under the ring's
 * lock. It returns whether to wake the process's sleepers. The client must stay
 * allocated until then.
 */
struct zcoll_client {
	bool (*complete)(struct zcoll_client *client,
			 const struct zcoll_cqe *cqe);
};

/* Makes the domain's ring, unless it has one. The calls that follow need it. */
int zcoll_cq_open(struct zcoll_domain *domain);

/*
 * Submits as many of @nr unlinked entries as fit, with one doorbell, and
 * returns how many. If that is not all, the process is woken when there is more
 * space. Sets @err, with no message, if the module refused the next entry.
 */
size_t zcoll_cq_submit(struct zcoll_domain *domain, struct zcoll_client *client,
		       const struct zcoll_sqe *sqes, size_t nr, int *err);

/* Passes the completions that have arrived to their clients. */
void zcoll_cq_poll(struct zcoll_domain *domain);

/* Asks the client's entries to complete soon. */
void zcoll_cq_cancel(struct zcoll_domain *domain, struct zcoll_client *client);

/* For the domain's last put, when nothing is in flight. */
void zcoll_cq_close(struct zcoll_domain *domain);

/* Its entries are the open queues. */
extern struct zcoll_watcher zcoll_cq_watcher;

#endif /* ZCOLL_KDEV_CQ_H */
