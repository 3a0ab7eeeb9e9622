// SPDX-License-Identifier: MIT
/* The shared completion queue of a domain, and the thread that watches it. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/thread.h"
#include "mem/arena.h"
#include "kdev/cq.h"
#include "kdev/kring.h"

#define RING_ENTRIES 1024

/**
 * struct zcoll_cq - the completion queue of one domain
 * @link: in the watcher's list
 * @lock: guards what follows; taken after the watcher's locks
 * @ring: the ring of our context
 * @starved: a client waits for space in the ring
 */
struct zcoll_cq {
	struct list link;
	pthread_mutex_t lock;
	struct zcoll_kring ring;
	bool starved;
};

/**
 * struct watcher - the thread that reaps completions while any queue is open
 * @life_lock: guards starting and stopping; taken before @lock
 * @lock: held, along with @life_lock, to change @cqs
 * @cqs: all open queues
 * @thread: runs watch()
 * @arena: holds the wakeup of this process
 * @epoll_fd: the rings, and @stop_fd
 * @stop_fd: readable when the thread must exit
 */
static struct watcher {
	pthread_mutex_t life_lock;
	pthread_mutex_t lock;
	struct list cqs;
	pthread_t thread;
	struct zcoll_arena *arena;
	int epoll_fd;
	int stop_fd;
} watcher = {
	.life_lock = PTHREAD_MUTEX_INITIALIZER,
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.cqs = LIST_INIT(watcher.cqs),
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
	zcoll_wakeup_wake(&watcher.arena->head->wakeup);
}

/* An event may be for a ring that has since been closed, so walk the list. */
static void *watch(void *unused)
{
	struct zcoll_cq *cq;
	struct epoll_event event;

	(void)unused;
	while (epoll_wait(watcher.epoll_fd, &event, 1, -1) < 0 ?
		       errno == EINTR :
		       event.data.fd != watcher.stop_fd) {
		zcoll_lock(&watcher.lock);
		list_for_each(cq, &watcher.cqs, link)
			serve(cq);
		zcoll_unlock(&watcher.lock);
	}
	return NULL;
}

static int watch_fd(int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	if (fd < 0 || epoll_ctl(watcher.epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return zcoll_errno("cannot watch the module's ring");
	return 0;
}

static void close_descriptors(void)
{
	close(watcher.stop_fd);
	close(watcher.epoll_fd);
}

static int start_watcher(void)
{
	int err;

	watcher.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (watcher.epoll_fd < 0)
		return zcoll_errno("cannot watch the module's ring");
	watcher.stop_fd = eventfd(0, EFD_CLOEXEC);
	err = watch_fd(watcher.stop_fd) ?: zcoll_arena_get(&watcher.arena);
	if (err)
		goto close_fds;
	err = zcoll_thread_start(&watcher.thread, watch, "zcoll-ring");
	if (!err)
		return 0;
	zcoll_arena_put();
close_fds:
	close_descriptors();
	return err;
}

static void stop_watcher_if_idle(void)
{
	if (!list_empty(&watcher.cqs))
		return;
	eventfd_write(watcher.stop_fd, 1);
	pthread_join(watcher.thread, NULL);
	zcoll_arena_put();
	close_descriptors();
}

static int add_cq(struct zcoll_domain *domain)
{
	struct zcoll_cq *cq = calloc(1, sizeof(*cq));
	int err;

	if (!cq)
		return zcoll_no_memory();
	err = zcoll_kring_open(&cq->ring, domain->context_fd, RING_ENTRIES, RING_ENTRIES) ?:
		      watch_fd(domain->context_fd);
	if (err) {
		zcoll_kring_close(&cq->ring);
		free(cq);
		return err;
	}
	pthread_mutex_init(&cq->lock, NULL);
	zcoll_lock(&watcher.lock);
	list_add(&watcher.cqs, &cq->link);
	zcoll_unlock(&watcher.lock);
	store_release(&domain->cq, cq);
	return 0;
}

int zcoll_cq_open(struct zcoll_domain *domain)
{
	int err = 0;

	if (load_acquire(&domain->cq))
		return 0;
	zcoll_lock(&watcher.life_lock);
	if (list_empty(&watcher.cqs))
		err = start_watcher();
	if (!err && !domain->cq) {
		err = add_cq(domain);
		stop_watcher_if_idle();
	}
	zcoll_unlock(&watcher.life_lock);
	return err;
}

void zcoll_cq_close(struct zcoll_domain *domain)
{
	struct zcoll_cq *cq = domain->cq;

	if (!cq)
		return;
	zcoll_lock(&watcher.life_lock);
	epoll_ctl(watcher.epoll_fd, EPOLL_CTL_DEL, domain->context_fd, NULL);
	zcoll_lock(&watcher.lock);
	list_del(&cq->link);
	zcoll_unlock(&watcher.lock);
	stop_watcher_if_idle();
	zcoll_unlock(&watcher.life_lock);
	zcoll_kring_close(&cq->ring);
	pthread_mutex_destroy(&cq->lock);
	free(cq);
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

void zcoll_cq_before_fork(void)
{
	zcoll_lock(&watcher.life_lock);
	zcoll_lock(&watcher.lock);
}

/*
 * The child has neither the thread nor the rings, and must not change the epoll
 * set.
 */
void zcoll_cq_after_fork(bool in_child)
{
	if (in_child && !list_empty(&watcher.cqs)) {
		close_descriptors();
		list_init(&watcher.cqs);
	}
	zcoll_unlock(&watcher.lock);
	zcoll_unlock(&watcher.life_lock);
}
