// SPDX-License-Identifier: MIT
/* zcoll run --bind: chooses a CPU for each rank. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#include "topo/hardware.h"
#include "run.h"

/* The kernel's largest NR_CPUS; one cpu_set_t holds only 1,024. */
#define MAX_CPUS 8192
#define CPU_SETS (MAX_CPUS / CPU_SETSIZE)

/* A CPU that hwloc does not know counts as a core, after all those that it does. */
static int core_of(const struct zcoll_hardware *hardware, int cpu)
{
	int core = cpu < CPU_SETSIZE ? hardware->cores[cpu] : -1;

	return core >= 0 ? core : MAX_CPUS + cpu;
}

/* @pass is how many allowed hardware threads of @core come before @cpu. */
struct choice {
	int pass, core, cpu;
};

static int compare_choices(const void *a, const void *b)
{
	const struct choice *left = a, *right = b;

	return COMPARE(left->pass, right->pass) ?:
		       COMPARE(left->core, right->core);
}

/*
 * Assigns the allowed CPUs to ranks. Each pass takes one more hardware thread of
 * every core, and when all are taken they are reused in the same order. Cores come
 * in hwloc's order, so a socket's ranks are consecutive however CPUs are numbered.
 */
int choose_cpus(int *cpus, int ranks)
{
	static struct choice choices[MAX_CPUS];
	const struct zcoll_hardware *hardware = zcoll_hardware();
	cpu_set_t allowed[CPU_SETS] = { 0 };
	uint8_t passes[2 * MAX_CPUS] = { 0 };
	int nr = 0;

	if (sched_getaffinity(0, sizeof(allowed), allowed))
		return -errno;
	for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
		int core = core_of(hardware, cpu);

		if (CPU_ISSET_S(cpu, sizeof(allowed), allowed))
			choices[nr++] =
				(struct choice){ passes[core]++, core, cpu };
	}
	qsort(choices, nr, sizeof(*choices), compare_choices);
	for (int rank = 0; nr && rank < ranks; rank++)
		cpus[rank] = choices[rank % nr].cpu;
	return 0;
}

int bind_to_cpu(int cpu)
{
	cpu_set_t set[CPU_SETS] = { 0 };

	CPU_SET_S(cpu, sizeof(set), set);
	return sched_setaffinity(0, sizeof(set), set) ? -errno : 0;
}
