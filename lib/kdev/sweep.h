/* SPDX-License-Identifier: MIT */
/*
 * The thread that unpins freed and idle buffers in the background. It runs from
 * a process's first pin until its last domain with pins has gone.
 */
#ifndef ZCOLL_KDEV_SWEEP_H
#define ZCOLL_KDEV_SWEEP_H

#include "kdev/domain.h"

/* Call after a pin, without the domain's lock. A failure is only a notice. */
void zcoll_sweep_add(struct zcoll_domain *domain);

/* Afterwards the thread does not touch @domain. */
void zcoll_sweep_remove(struct zcoll_domain *domain);

void zcoll_sweep_before_fork(void);
void zcoll_sweep_after_fork(bool in_child);

#endif /* ZCOLL_KDEV_SWEEP_H */
