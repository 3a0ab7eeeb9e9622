// SPDX-License-Identifier: MIT
/* Starts a watcher's thread with its first entry, and stops it after its last. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "base/thread.h"
#include "kdev/watcher.h"

#define CANNOT_WATCH "cannot watch the module's ring"

static int watch_fd(struct zcoll_watcher *watcher, int fd, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.fd = fd };

	if (fd < 0 || epoll_ctl(watcher->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return zcoll_errno(CANNOT_WATCH);
	return 0;
}

static void close_descriptors(struct zcoll_watcher *watcher)
{
	close(watcher->stop_fd);
	close(watcher->epoll_fd);
}

int zcoll_watcher_start(struct zcoll_watcher *watcher)
{
	int err;

	if (!list_empty(&watcher->entries))
		return 0;
	watcher->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (watcher->epoll_fd < 0)
		return zcoll_errno(CANNOT_WATCH);
	watcher->stop_fd = eventfd(0, EFD_CLOEXEC);
	err = watch_fd(watcher, watcher->stop_fd, EPOLLIN);
	if (!err)
		err = zcoll_thread_start(&watcher->thread, watcher->run,
					 watcher->name);
	if (err)
		close_descriptors(watcher);
	return err;
}

void zcoll_watcher_stop_if_idle(struct zcoll_watcher *watcher)
{
	if (!list_empty(&watcher->entries))
		return;
	eventfd_write(watcher->stop_fd, 1);
	pthread_join(watcher->thread, NULL);
	close_descriptors(watcher);
}

int zcoll_watcher_add(struct zcoll_watcher *watcher, struct list *entry, int fd,
		      uint32_t events)
{
	int err = events ? watch_fd(watcher, fd, events) : 0;

	if (err)
		return err;
	zcoll_lock(&watcher->lock);
	list_add(&watcher->entries, entry);
	zcoll_unlock(&watcher->lock);
	return 0;
}

void zcoll_watcher_remove(struct zcoll_watcher *watcher, struct list *entry,
			  int fd)
{
	zcoll_lock(&watcher->life_lock);
	epoll_ctl(watcher->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	zcoll_lock(&watcher->lock);
	list_del(entry);
	zcoll_unlock(&watcher->lock);
	zcoll_watcher_stop_if_idle(watcher);
	zcoll_unlock(&watcher->life_lock);
}

void zcoll_watcher_before_fork(struct zcoll_watcher *watcher)
{
	zcoll_lock(&watcher->life_lock);
	zcoll_lock(&watcher->lock);
}

/* The child has no such thread, and must not edit the parent's epoll set. */
void zcoll_watcher_after_fork(struct zcoll_watcher *watcher, bool in_child)
{
	if (in_child && !list_empty(&watcher->entries)) {
		close_descriptors(watcher);
		list_init(&watcher->entries);
	}
	zcoll_unlock(&watcher->lock);
	zcoll_unlock(&watcher->life_lock);
}
