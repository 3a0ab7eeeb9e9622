/* SPDX-License-Identifier: MIT */
/*
 * The thread that unpins freed and idle buffers in the background. It runs from
 * a process's first pin until its last domain with pins has gone.
 */
#ifndef ZCOLL_KDEV_SWEEP_H
#define ZCOLL_KDEV_SWEEP_H

#include "kdev/domain.h"
#include "kdev/watcher.h"

/* Call after a pin, without the domain's lock. A failure is only a notice. */
void zcoll_sweep_add(struct zcoll_domain *domain);

/* Afterwards the thread does not touch @domain. */
void zcoll_sweep_remove(struct zcoll_domain *domain);

/* Its entries are the domains that have pinned anything. Their locks come later. */
extern struct zcoll_watcher zcoll_sweeper;

#endif /* ZCOLL_KDEV_SWEEP_H */
