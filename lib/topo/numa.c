// SPDX-License-Identifier: MIT
/* Reading NUMA nodes and distances from sysfs. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "topo/cpus.h"
#include "topo/numa.h"

#define NODE_DIR "/sys/devices/system/node/node%d"
#define MAX_PATH 96
#define MAX_NODES 1024

int zcoll_numa_node(void)
{
	char path[MAX_PATH];
	unsigned int node;
	cpu_set_t cpus;

	if (getcpu(NULL, &node))
		return -1;
	zcoll_cpus_allowed(&cpus);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &cpus))
			continue;
		snprintf(path, sizeof(path), NODE_DIR "/cpu%d", (int)node, cpu);
		if (access(path, F_OK))
			return -1;
	}
	return (int)node;
}

static long read_attribute(const char *interface, const char *name)
{
	char path[MAX_PATH], text[32];

	snprintf(path, sizeof(path), "/sys/class/net/%s/%s", interface, name);
	return zcoll_read_file(path, text, sizeof(text)) ?
		       strtol(text, NULL, 10) :
		       -1;
}

unsigned int zcoll_numa_distance(int from, const char *interface, int index)
{
	long to = read_attribute(interface, "device/numa_node");
	char path[MAX_PATH], row[4 * MAX_NODES + 1], *rest = row;
	unsigned int distance = 0;

	/* sysfs may be that of another network namespace. */
	if (from < 0 || to < 0 || to >= MAX_NODES ||
	    read_attribute(interface, "ifindex") != index)
		return 0;
	snprintf(path, sizeof(path), NODE_DIR "/distance", from);
	if (!zcoll_read_file(path, row, sizeof(row)))
		return 0;
	/* The row has a number for each node that exists. */
	for (int node = 0; node <= to; node++) {
		snprintf(path, sizeof(path), NODE_DIR, node);
		distance = access(path, F_OK) ? 0 : strtoul(rest, &rest, 10);
	}
	return distance;
}
