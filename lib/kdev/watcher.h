/* SPDX-License-Identifier: MIT */
/* A thread that sleeps on the descriptors of a list, while that has entries. */
#ifndef ZCOLL_KDEV_WATCHER_H
#define ZCOLL_KDEV_WATCHER_H

#include "base/ds/list.h"
#include "base/lock.h"

/**
 * struct zcoll_watcher
 * @life_lock: guards starting and stopping; taken before @lock
 * @lock: held, along with @life_lock, to change @entries
 * @entries: an event may be for one that has since gone, so @run walks them all
 * @epoll_fd: their descriptors, and @stop_fd
 * @stop_fd: readable when @run must return
 */
struct zcoll_watcher {
	const char *name;
	void *(*run)(void *unused);
	pthread_mutex_t life_lock;
	pthread_mutex_t lock;
	struct list entries;
	pthread_t thread;
	int epoll_fd;
	int stop_fd;
};

#define ZCOLL_WATCHER_INIT(self, name, run)                  \
	{                                                    \
		name, run, PTHREAD_MUTEX_INITIALIZER,        \
			PTHREAD_MUTEX_INITIALIZER,           \
			.entries = LIST_INIT((self).entries) \
	}

/*
 * Call these three in turn, under @life_lock; the last two only if the first
 * succeeds. With no @events, @fd is not watched.
 */
int zcoll_watcher_start(struct zcoll_watcher *watcher);
int zcoll_watcher_add(struct zcoll_watcher *watcher, struct list *entry, int fd,
		      uint32_t events);
void zcoll_watcher_stop_if_idle(struct zcoll_watcher *watcher);

/* Afterwards the thread does not touch @entry. */
void zcoll_watcher_remove(struct zcoll_watcher *watcher, struct list *entry,
			  int fd);

void zcoll_watcher_before_fork(struct zcoll_watcher *watcher);
void zcoll_watcher_after_fork(struct zcoll_watcher *watcher, bool in_child);

#endif /* ZCOLL_KDEV_WATCHER_H */
