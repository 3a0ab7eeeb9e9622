// SPDX-License-Identifier: MIT
/* Reading the CPU affinity and the cgroup CPU quota. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "topo/cpus.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

void zcoll_cpus_allowed(cpu_set_t *cpus)
{
	if (sched_getaffinity(0, sizeof(*cpus), cpus))
		memset(cpus, 0xff, sizeof(*cpus));
}

/* Word @index of a file as a number; 0 for "max", or if it is not there. */
static long read_number(const char *dir, const char *file, int index)
{
	char path[PATH_MAX + 32], text[64];
	const char *word = text;

	snprintf(path, sizeof(path), "%s/%s", dir, file);
	if (!zcoll_read_file(path, text, sizeof(text)))
		return 0;
	while (index--)
		word += strcspn(word, " ");
	return strtol(word, NULL, 10);
}

static size_t quota_of(const char *dir, bool v1)
{
	long quota = read_number(dir, v1 ? "cpu.cfs_quota_us" : "cpu.max", 0);
	long period = v1 ? read_number(dir, "cpu.cfs_period_us", 0) :
			   read_number(dir, "cpu.max", 1);

	return quota > 0 && period > 0 ? quota / period : UINT_MAX;
}

/* The least quota of a group and its ancestors. */
static size_t quota_above(const char *group, bool v1)
{
	const char *root = v1 ? CGROUP_ROOT "/cpu" : CGROUP_ROOT;
	size_t least = UINT_MAX;
	char dir[PATH_MAX];

	snprintf(dir, sizeof(dir), "%s%s", root, group);
	while (strlen(dir) >= strlen(root)) {
		least = min_size(least, quota_of(dir, v1));
		*strrchr(dir, '/') = '\0';
	}
	return least;
}

unsigned int zcoll_cpus_quota(void)
{
	size_t least = UINT_MAX;
	char text[4096], *rest = text, *line;

	if (!zcoll_read_file("/proc/self/cgroup", text, sizeof(text)))
		return UINT_MAX;
	while ((line = strsep(&rest, "\n"))) {
		const char *group = strchr(line, '/');
		bool v1 = strstr(line, ":cpu:") || strstr(line, ":cpu,");

		if (group && (v1 || !strncmp(line, "0::", 3)))
			least = min_size(least, quota_above(group, v1));
	}
	return least;
}
