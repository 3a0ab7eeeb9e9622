// SPDX-License-Identifier: MIT
/* The thread that unpins freed and idle buffers; see sweep.h. */
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>

#include "base/error.h"
#include "kdev/region.h"
#include "kdev/sweep.h"

#define TICK_MS 1000
/*
 * The pause between sweeps, in case a program frees a buffer after every call.
 */
#define PAUSE_MS 10

static void *sweep(void *unused)
{
	struct pollfd stop = { .fd = zcoll_sweeper.stop_fd, .events = POLLIN };
	int nr_events;

	(void)unused;
	do {
		struct zcoll_domain *domain;
		struct epoll_event event;

		nr_events =
			epoll_wait(zcoll_sweeper.epoll_fd, &event, 1, TICK_MS);
		if (nr_events < 0 && errno != EINTR)
			break;
		if (nr_events > 0 && event.data.fd == stop.fd)
			break;
		zcoll_lock(&zcoll_sweeper.lock);
		list_for_each(domain, &zcoll_sweeper.entries, sweep_link)
			zcoll_regions_sweep(domain,
					    nr_events || !domain->helps_cache);
		zcoll_unlock(&zcoll_sweeper.lock);
	} while (!nr_events || poll(&stop, 1, PAUSE_MS) <= 0);
	return NULL;
}

struct zcoll_watcher zcoll_sweeper =
	ZCOLL_WATCHER_INIT(zcoll_sweeper, "zcoll-unpin", sweep);

void zcoll_sweep_add(struct zcoll_domain *domain)
{
	int err;

	if (load_relaxed(&domain->swept))
		return;
	zcoll_lock(&zcoll_sweeper.life_lock);
	err = zcoll_watcher_start(&zcoll_sweeper);
	if (!err && !domain->swept) {
		err = zcoll_watcher_add(&zcoll_sweeper, &domain->sweep_link,
					domain->context_fd,
					domain->helps_cache ? EPOLLPRI : 0);
		store_relaxed(&domain->swept, !err);
		zcoll_watcher_stop_if_idle(&zcoll_sweeper);
	}
	zcoll_unlock(&zcoll_sweeper.life_lock);
	if (err)
		zcoll_notice(
			"cannot start the thread that unpins freed buffers (%s), so they stay pinned until the next pin",
			strerror(-err));
}

void zcoll_sweep_remove(struct zcoll_domain *domain)
{
	if (domain->swept)
		zcoll_watcher_remove(&zcoll_sweeper, &domain->sweep_link,
				     domain->context_fd);
}
