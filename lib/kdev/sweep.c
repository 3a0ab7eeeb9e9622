// SPDX-License-Identifier: MIT
/* The thread that unpins freed and idle buffers; see sweep.h. */
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/thread.h"
#include "kdev/region.h"
#include "kdev/sweep.h"

#define TICK_MS 1000
/*
 * The pause between sweeps, in case a program frees a buffer after every call.
 */
#define PAUSE_MS 10

/**
 * struct sweeper - the thread, which runs while @domains has an entry
 * @life_lock: guards starting and stopping; taken before @lock
 * @lock: held, along with @life_lock, to change @domains; taken before the
 *        domains' locks
 * @domains: those that have pinned anything
 * @thread: runs sweep()
 * @epoll_fd: their contexts, and @stop_fd
 * @stop_fd: readable when the thread must exit
 */
static struct sweeper {
	pthread_mutex_t life_lock;
	pthread_mutex_t lock;
	struct list domains;
	pthread_t thread;
	int epoll_fd;
	int stop_fd;
} sweeper = {
	.life_lock = PTHREAD_MUTEX_INITIALIZER,
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.domains = LIST_INIT(sweeper.domains),
};

/* An event may be for a domain that has since been closed, so walk the list. */
static void *sweep(void *unused)
{
	struct pollfd stop = { .fd = sweeper.stop_fd, .events = POLLIN };
	int nr_events;

	(void)unused;
	do {
		struct zcoll_domain *domain;
		struct epoll_event event;

		nr_events = epoll_wait(sweeper.epoll_fd, &event, 1, TICK_MS);
		if (nr_events < 0 && errno != EINTR)
			break;
		if (nr_events > 0 && event.data.fd == stop.fd)
			break;
		zcoll_lock(&sweeper.lock);
		list_for_each(domain, &sweeper.domains, sweep_link)
			zcoll_regions_sweep(domain,
					    nr_events || !domain->helps_cache);
		zcoll_unlock(&sweeper.lock);
	} while (!nr_events || poll(&stop, 1, PAUSE_MS) <= 0);
	return NULL;
}

static int watch_fd(int fd, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.fd = fd };

	if (fd < 0 || epoll_ctl(sweeper.epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return last_errno();
	return 0;
}

static void close_descriptors(void)
{
	close(sweeper.stop_fd);
	close(sweeper.epoll_fd);
}

static int start(void)
{
	int err;

	sweeper.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (sweeper.epoll_fd < 0)
		return last_errno();
	sweeper.stop_fd = eventfd(0, EFD_CLOEXEC);
	err = watch_fd(sweeper.stop_fd, EPOLLIN) ?:
		      zcoll_thread_start(&sweeper.thread, sweep, "zcoll-unpin");
	if (err)
		close_descriptors();
	return err;
}

static void stop_if_idle(void)
{
	if (!list_empty(&sweeper.domains))
		return;
	eventfd_write(sweeper.stop_fd, 1);
	pthread_join(sweeper.thread, NULL);
	close_descriptors();
}

static int add_domain(struct zcoll_domain *domain)
{
	int err = list_empty(&sweeper.domains) ? start() : 0;

	if (err)
		return err;
	if (domain->helps_cache)
		err = watch_fd(domain->context_fd, EPOLLPRI);
	if (err) {
		stop_if_idle();
		return err;
	}
	zcoll_lock(&sweeper.lock);
	list_add(&sweeper.domains, &domain->sweep_link);
	zcoll_unlock(&sweeper.lock);
	store_relaxed(&domain->swept, true);
	return 0;
}

void zcoll_sweep_add(struct zcoll_domain *domain)
{
	int err;

	if (load_relaxed(&domain->swept))
		return;
	zcoll_lock(&sweeper.life_lock);
	err = domain->swept ? 0 : add_domain(domain);
	zcoll_unlock(&sweeper.life_lock);
	if (err)
		zcoll_notice(
			"cannot start the thread that unpins freed buffers (%s), so they stay pinned until the next pin",
			strerror(-err));
}

void zcoll_sweep_remove(struct zcoll_domain *domain)
{
	if (!domain->swept)
		return;
	zcoll_lock(&sweeper.life_lock);
	epoll_ctl(sweeper.epoll_fd, EPOLL_CTL_DEL, domain->context_fd, NULL);
	zcoll_lock(&sweeper.lock);
	list_del(&domain->sweep_link);
	zcoll_unlock(&sweeper.lock);
	stop_if_idle();
	zcoll_unlock(&sweeper.life_lock);
}

void zcoll_sweep_before_fork(void)
{
	zcoll_lock(&sweeper.life_lock);
	zcoll_lock(&sweeper.lock);
}

/* The child has no such thread, and must not edit the parent's epoll set. */
void zcoll_sweep_after_fork(bool in_child)
{
	if (in_child && !list_empty(&sweeper.domains)) {
		close_descriptors();
		list_init(&sweeper.domains);
	}
	zcoll_unlock(&sweeper.lock);
	zcoll_unlock(&sweeper.life_lock);
}
