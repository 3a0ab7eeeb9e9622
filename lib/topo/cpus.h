/* SPDX-License-Identifier: MIT */
/* The CPUs that this process may use. */
#ifndef ZCOLL_TOPO_CPUS_H
#define ZCOLL_TOPO_CPUS_H

#include <sched.h>

#include "base/util.h"

/* The calling thread's affinity; every CPU if it cannot be had. */
void zcoll_cpus_allowed(cpu_set_t *cpus);

/* The whole CPUs that cgroup quotas allow; UINT_MAX if there is no quota. */
unsigned int zcoll_cpus_quota(void);

#endif /* ZCOLL_TOPO_CPUS_H */
