// SPDX-License-Identifier: MIT
/* The shared completion queue of a domain, and the thread that watches it. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "mem/arena.h"
#include "kdev/cq.h"
#include "kdev/kring.h"

#define RING_ENTRIES 1024

/**
 * struct zcoll_cq - the completion queue of one domain
 * @link: in the watcher's list
 * @arena: holds the wakeup of this process; we have a reference
 * @lock: guards what follows; taken after the watcher's locks
 * @ring: the ring of our context
 * @starved: a client waits for space in the ring
 */
struct zcoll_cq {
	struct list link;
	struct zcoll_arena *arena;
	pthread_mutex_t lock;
	struct zcoll_kring ring;
	bool starved;
};

static void serve(struct zcoll_cq *cq)
{
	struct zcoll_cqe cqe;
	bool wake = false;

	zcoll_lock(&cq->lock);
	while (zcoll_kring_reap(&cq->ring, &cqe)) {
		struct zcoll_client *client = (void *)(uintptr_t)cqe.user_data;

		wake |= client->complete(client, &cqe) || cq->starved;
		cq->starved = false;
	}
	zcoll_unlock(&cq->lock);
	if (!wake)
		return;
	/* Pairs with zcoll_wakeup_arm(). */
	fence_full();
	zcoll_wakeup_wake(&cq->arena->head->wakeup);
}

static void *watch(void *unused)
{
	struct zcoll_cq *cq;
	struct epoll_event event;

	(void)unused;
	while (epoll_wait(zcoll_cq_watcher.epoll_fd, &event, 1, -1) < 0 ?
		       errno == EINTR :
		       event.data.fd != zcoll_cq_watcher.stop_fd) {
		zcoll_lock(&zcoll_cq_watcher.lock);
		list_for_each(cq, &zcoll_cq_watcher.entries, link)
			serve(cq);
		zcoll_unlock(&zcoll_cq_watcher.lock);
	}
	return NULL;
}

struct zcoll_watcher zcoll_cq_watcher =
	ZCOLL_WATCHER_INIT(zcoll_cq_watcher, "zcoll-ring", watch);

static void free_cq(struct zcoll_cq *cq)
{
	zcoll_kring_close(&cq->ring);
	pthread_mutex_destroy(&cq->lock);
	zcoll_arena_put();
	free(cq);
}

static int add_cq(struct zcoll_domain *domain)
{
	struct zcoll_cq *cq = calloc(1, sizeof(*cq));
	int err;

	if (!cq)
		return zcoll_no_memory();
	err = zcoll_arena_get(&cq->arena);
	if (err) {
		free(cq);
		return err;
	}
	pthread_mutex_init(&cq->lock, NULL);
	err = zcoll_kring_open(&cq->ring, domain->context_fd, RING_ENTRIES,
			       RING_ENTRIES);
	if (!err)
		err = zcoll_watcher_add(&zcoll_cq_watcher, &cq->link,
					domain->context_fd, EPOLLIN);
	if (err)
		free_cq(cq);
	else
		store_release(&domain->cq, cq);
	return err;
}

int zcoll_cq_open(struct zcoll_domain *domain)
{
	int err;

	if (load_acquire(&domain->cq))
		return 0;
	zcoll_lock(&zcoll_cq_watcher.life_lock);
	err = zcoll_watcher_start(&zcoll_cq_watcher);
	if (!err && !domain->cq) {
		err = add_cq(domain);
		zcoll_watcher_stop_if_idle(&zcoll_cq_watcher);
	}
	zcoll_unlock(&zcoll_cq_watcher.life_lock);
	return err;
}

void zcoll_cq_close(struct zcoll_domain *domain)
{
	struct zcoll_cq *cq = domain->cq;

	if (!cq)
		return;
	zcoll_watcher_remove(&zcoll_cq_watcher, &cq->link, domain->context_fd);
	free_cq(cq);
}

size_t zcoll_cq_submit(struct zcoll_domain *domain, struct zcoll_client *client,
		       const struct zcoll_sqe *sqes, size_t nr, int *err)
{
	struct zcoll_cq *cq = domain->cq;
	struct zcoll_kring *ring = &cq->ring;
	size_t taken;

	zcoll_lock(&cq->lock);
	taken = min_size(nr, zcoll_kring_room(ring));
	cq->starved |= taken < nr;
	for (size_t i = 0; i < taken; i++) {
		struct zcoll_sqe sqe = sqes[i];

		sqe.user_data = (uintptr_t)client;
		zcoll_kring_add(ring, &sqe);
	}
	*err = zcoll_kring_submit(ring);
	/* Otherwise another client's doorbell would start them. */
	taken -= zcoll_kring_retract(ring);
	zcoll_unlock(&cq->lock);
	return taken;
}

void zcoll_cq_poll(struct zcoll_domain *domain)
{
	serve(domain->cq);
}

void zcoll_cq_cancel(struct zcoll_domain *domain, struct zcoll_client *client)
{
	struct zcoll_cq *cq = domain->cq;

	zcoll_lock(&cq->lock);
	zcoll_kring_cancel(&cq->ring, (uintptr_t)client);
	zcoll_unlock(&cq->lock);
}
