// SPDX-License-Identifier: MIT
/* zcoll run --bind: chooses a CPU for each rank. */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "run.h"

/* The kernel's largest NR_CPUS; one cpu_set_t holds only 1,024. */
#define MAX_CPUS 8192
#define CPU_SETS (MAX_CPUS / CPU_SETSIZE)

/* Names a core by its first hardware thread. */
static int core_of(int cpu)
{
	char path[96], line[32];
	long first;

	snprintf(path, sizeof(path),
		 "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list",
		 cpu);
	if (!zcoll_read_file(path, line, sizeof(line)) || !*line)
		return cpu;
	first = strtol(line, NULL, 10);
	return first >= 0 && first < MAX_CPUS ? (int)first : cpu;
}

/*
 * Assigns the allowed CPUs to ranks. Each pass takes one more hardware thread
 * of every core, and when all are taken they are reused in the same order.
 */
int choose_cpus(int *cpus, int ranks)
{
	cpu_set_t left[CPU_SETS] = { 0 };
	int rank = 0;

	while (rank < ranks) {
		bool taken[MAX_CPUS] = { false };

		if (!CPU_COUNT_S(sizeof(left), left) &&
		    sched_getaffinity(0, sizeof(left), left))
			return -errno;
		for (int cpu = 0; cpu < MAX_CPUS && rank < ranks; cpu++) {
			int core;

			if (!CPU_ISSET_S(cpu, sizeof(left), left))
				continue;
			core = core_of(cpu);
			if (taken[core])
				continue;
			taken[core] = true;
			CPU_CLR_S(cpu, sizeof(left), left);
			cpus[rank++] = cpu;
		}
	}
	return 0;
}

int bind_to_cpu(int cpu)
{
	cpu_set_t set[CPU_SETS] = { 0 };

	CPU_SET_S(cpu, sizeof(set), set);
	return sched_setaffinity(0, sizeof(set), set) ? -errno : 0;
}
