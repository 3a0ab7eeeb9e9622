// SPDX-License-Identifier: MIT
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
 * struct zcoll_cq
 * @link: among those that the watcher serves
 * @lock: guards what follows; taken after the watcher's locks
 * @ring: the context's
 * @starved: a client waits for room
 */
struct zcoll_cq {
	struct list link;
	pthread_mutex_t lock;
	struct zcoll_kring ring;
	bool starved;
};

/**
 * struct watcher - it runs while there is a dispatcher
 * @life_lock: guards starting and stopping; taken before @lock
 * @lock: held, along with @life_lock, to change @dispatchers
 * @dispatchers: all
 * @thread: it
 * @arena: whose bell to ring
 * @epoll_fd: the rings, and @stop_fd
 * @stop_fd: readable when it is to end
 */
static struct watcher {
	pthread_mutex_t life_lock;
	pthread_mutex_t lock;
	struct list dispatchers;
	pthread_t thread;
	struct zcoll_arena *arena;
	int epoll_fd;
	int stop_fd;
} watcher = {
	.life_lock = PTHREAD_MUTEX_INITIALIZER,
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.dispatchers = LIST_INIT(watcher.dispatchers),
};

static void serve(struct zcoll_cq *dispatcher)
{
	struct zcoll_cqe cqe;
	bool news = false;

	zcoll_lock(&dispatcher->lock);
	while (zcoll_kring_reap(&dispatcher->ring, &cqe)) {
		struct zcoll_client *client = (void *)(uintptr_t)cqe.user_data;

		news |= client->complete(client, &cqe) || dispatcher->starved;
		dispatcher->starved = false;
	}
	zcoll_unlock(&dispatcher->lock);
	if (!news)
		return;
	/* Pairs with zcoll_wakeup_arm(). */
	fence_full();
	zcoll_wakeup_ring(&watcher.arena->head->wakeup);
}

/* An event may be of a ring that has gone since, so it goes by the list. */
static void *watch(void *unused)
{
	struct zcoll_cq *dispatcher;
	struct epoll_event event;

	(void)unused;
	while (epoll_wait(watcher.epoll_fd, &event, 1, -1) < 0 ?
		       errno == EINTR :
		       event.data.fd != watcher.stop_fd) {
		zcoll_lock(&watcher.lock);
		list_for_each(dispatcher, &watcher.dispatchers, link)
			serve(dispatcher);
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
	if (!list_empty(&watcher.dispatchers))
		return;
	eventfd_write(watcher.stop_fd, 1);
	pthread_join(watcher.thread, NULL);
	zcoll_arena_put();
	close_descriptors();
}

static int add_dispatcher(struct zcoll_domain *domain)
{
	struct zcoll_cq *dispatcher = calloc(1, sizeof(*dispatcher));
	int err;

	if (!dispatcher)
		return zcoll_no_memory();
	err = zcoll_kring_open(&dispatcher->ring, domain->context_fd, RING_ENTRIES, RING_ENTRIES) ?:
		      watch_fd(domain->context_fd);
	if (err) {
		zcoll_kring_close(&dispatcher->ring);
		free(dispatcher);
		return err;
	}
	pthread_mutex_init(&dispatcher->lock, NULL);
	zcoll_lock(&watcher.lock);
	list_add(&watcher.dispatchers, &dispatcher->link);
	zcoll_unlock(&watcher.lock);
	store_release(&domain->dispatcher, dispatcher);
	return 0;
}

int zcoll_cq_open(struct zcoll_domain *domain)
{
	int err = 0;

	if (load_acquire(&domain->dispatcher))
		return 0;
	zcoll_lock(&watcher.life_lock);
	if (list_empty(&watcher.dispatchers))
		err = start_watcher();
	if (!err && !domain->dispatcher) {
		err = add_dispatcher(domain);
		stop_watcher_if_idle();
	}
	zcoll_unlock(&watcher.life_lock);
	return err;
}

void zcoll_cq_close(struct zcoll_domain *domain)
{
	struct zcoll_cq *dispatcher = domain->dispatcher;

	if (!dispatcher)
		return;
	zcoll_lock(&watcher.life_lock);
	epoll_ctl(watcher.epoll_fd, EPOLL_CTL_DEL, domain->context_fd, NULL);
	zcoll_lock(&watcher.lock);
	list_del(&dispatcher->link);
	zcoll_unlock(&watcher.lock);
	stop_watcher_if_idle();
	zcoll_unlock(&watcher.life_lock);
	zcoll_kring_close(&dispatcher->ring);
	pthread_mutex_destroy(&dispatcher->lock);
	free(dispatcher);
}

size_t zcoll_cq_submit(struct zcoll_domain *domain, struct zcoll_client *client,
		       const struct zcoll_sqe *sqes, size_t nr, int *err)
{
	struct zcoll_cq *dispatcher = domain->dispatcher;
	struct zcoll_kring *ring = &dispatcher->ring;
	size_t taken;

	zcoll_lock(&dispatcher->lock);
	taken = min_size(nr, zcoll_kring_room(ring));
	dispatcher->starved |= taken < nr;
	for (size_t i = 0; i < taken; i++) {
		struct zcoll_sqe sqe = sqes[i];

		sqe.user_data = (uintptr_t)client;
		zcoll_kring_add(ring, &sqe);
	}
	*err = zcoll_kring_submit(ring);
	/* Or another client's doorbell would start them. */
	taken -= zcoll_kring_retract(ring);
	zcoll_unlock(&dispatcher->lock);
	return taken;
}

void zcoll_cq_poll(struct zcoll_domain *domain)
{
	serve(domain->dispatcher);
}

void zcoll_cq_cancel(struct zcoll_domain *domain, struct zcoll_client *client)
{
	struct zcoll_cq *dispatcher = domain->dispatcher;

	zcoll_lock(&dispatcher->lock);
	zcoll_kring_cancel(&dispatcher->ring, (uintptr_t)client);
	zcoll_unlock(&dispatcher->lock);
}

void zcoll_cq_before_fork(void)
{
	zcoll_lock(&watcher.life_lock);
	zcoll_lock(&watcher.lock);
}

/* The child has neither the thread nor the rings, and must not edit the set. */
void zcoll_cq_after_fork(bool in_child)
{
	if (in_child && !list_empty(&watcher.dispatchers)) {
		close_descriptors();
		list_init(&watcher.dispatchers);
	}
	zcoll_unlock(&watcher.lock);
	zcoll_unlock(&watcher.life_lock);
}
