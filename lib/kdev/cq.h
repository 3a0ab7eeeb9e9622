/* SPDX-License-Identifier: MIT */
/*
 * The ring of our context in a domain, shared by all communicators and threads.
 * It knows no opcode: a completion goes to the client that submitted its entry.
 *
 * Threads sleep on the process's bell, which a ring cannot ring. So while any
 * ring is open, one watcher thread sleeps on them all, and passes the news on.
 */
#ifndef ZCOLL_KDEV_CQ_H
#define ZCOLL_KDEV_CQ_H

#include "kdev/domain.h"

/*
 * @complete is called once for each entry, on any thread and under the ring's
 * lock. It returns whether to ring the bell. The client must last until then.
 */
struct zcoll_client {
	bool (*complete)(struct zcoll_client *client,
			 const struct zcoll_cqe *cqe);
};

/* Makes the domain's ring, unless it has one. The calls that follow need it. */
int zcoll_cq_open(struct zcoll_domain *domain);

/*
 * Submits as many of @nr unlinked entries as have room, with one doorbell, and
 * returns how many. If that is not all, the bell rings when there is more room.
 * Sets @err, with no message, if the module would not take the next.
 */
size_t zcoll_cq_submit(struct zcoll_domain *domain, struct zcoll_client *client,
		       const struct zcoll_sqe *sqes, size_t nr, int *err);

/* Hands out the completions that have come. */
void zcoll_cq_poll(struct zcoll_domain *domain);

/* Asks the client's entries to complete soon. */
void zcoll_cq_cancel(struct zcoll_domain *domain, struct zcoll_client *client);

/* For the domain's last put, when nothing is in flight. */
void zcoll_cq_close(struct zcoll_domain *domain);

void zcoll_cq_before_fork(void);
void zcoll_cq_after_fork(bool in_child);

#endif /* ZCOLL_KDEV_CQ_H */
