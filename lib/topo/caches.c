// SPDX-License-Identifier: MIT
/*
 * Cache sizes, read from sysfs. sysconf() gives nothing on arm64, and a whole
 * socket's level 3 on CPUs that have several; hwloc would read every CPU's
 * files in every rank.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "topo/caches.h"
#include "topo/cpus.h"

static const char *attribute(const char *dir, int index, const char *name,
			     char *text, size_t size)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/cache/index%d/%s", dir, index, name);
	return zcoll_read_file(path, text, size) ? text : "";
}

/* Counts the CPUs in a list like "0-7,64-71". */
static size_t count_cpus(const char *list)
{
	size_t count = 0;
	char *end;

	do {
		size_t first = strtoul(list, &end, 10);

		count += *end == '-' ? strtoul(end + 1, &end, 10) - first + 1 :
				       1;
		list = end + 1;
	} while (*end == ',');
	return max_size(count, 1);
}

struct zcoll_caches zcoll_caches_read(const char *dir)
{
	struct zcoll_caches caches = { 32 * KIB, 512 * KIB, 16 * MIB, 8 };
	char text[1024];

	for (int i = 0;; i++) {
		long level =
			strtol(attribute(dir, i, "level", text, sizeof(text)),
			       NULL, 10);
		size_t bytes =
			strtoul(attribute(dir, i, "size", text, sizeof(text)),
				NULL, 10) *
			KIB;

		if (!level)
			return caches;
		if (!bytes ||
		    *attribute(dir, i, "type", text, sizeof(text)) == 'I')
			continue;
		if (level == 1) {
			caches.level1 = bytes;
			continue;
		}
		if (level == 2)
			caches.level2 = bytes;
		caches.last = bytes;
		caches.sharers = count_cpus(attribute(dir, i, "shared_cpu_list",
						      text, sizeof(text)));
	}
}

struct zcoll_caches zcoll_caches(void)
{
	cpu_set_t cpus;
	char dir[64];
	int cpu = 0;

	zcoll_cpus_allowed(&cpus);
	while (cpu < CPU_SETSIZE - 1 && !CPU_ISSET(cpu, &cpus))
		cpu++;
	snprintf(dir, sizeof(dir), "/sys/devices/system/cpu/cpu%d", cpu);
	return zcoll_caches_read(dir);
}

static size_t in_lanes(size_t bytes)
{
	return max_size(round_down(bytes, ZCOLL_MIN_LANE), ZCOLL_MIN_LANE);
}

struct zcoll_tuning zcoll_caches_tuning(const struct zcoll_caches *caches,
					int ranks)
{
	size_t share = caches->last / min_size(ranks, caches->sharers);

	return (struct zcoll_tuning){
		.map_min = caches->level1 / 8,
		.pin_min = caches->level1 / 2,
		.pin_eager = 2 * caches->level2,
		.cma_min = 4 * caches->last,
		.cma_send_min = caches->level2,
		.broadcast_min = caches->last,
		.stream_min = max_size(share / 2, caches->level2),
		.lane = in_lanes(caches->level2 / 8),
		.slice = in_lanes(caches->level2 / 4),
		.reduce_all = caches->level1,
	};
}
