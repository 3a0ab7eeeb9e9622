// SPDX-License-Identifier: MIT
/* Matching InfiniBand and RoCE ports in sysfs to network interfaces. */
#include <glob.h>
#include <limits.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "boot/rails/rdma_ports.h"

#define MAX_GIDS 256
/* A GID table fills from the front, so this many unused entries end it. */
#define MAX_GAP 32
#define LINE_SIZE 64

/* Returns the first line of a file, or "". */
static const char *read_line(const char *dir, const char *name,
			     char line[LINE_SIZE])
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", dir, name);
	if (!zcoll_read_file(path, line, LINE_SIZE))
		*line = '\0';
	line[strcspn(line, "\n")] = '\0';
	return line;
}

/* In Mb/s, from a text such as "100 Gb/sec (4X EDR)"; at least 1. */
static uint32_t rate_of(const char *port)
{
	char line[LINE_SIZE];

	return 1000 * strtoul(read_line(port, "rate", line), NULL, 10) ?: 1;
}

/* Returns whether the interface called @name has an address. */
static bool mark(struct zcoll_interface *all, size_t nr, const char *name,
		 const char *port)
{
	bool found = false;

	for (size_t i = 0; i < nr; i++) {
		if (strcmp(all[i].name, name) != 0)
			continue;
		all[i].rdma_speed = all[i].speed ?: rate_of(port);
		found = true;
	}
	return found;
}

/* A RoCE port has a GID for each address of its interface, bond or VLANs. */
static void mark_roce(struct zcoll_interface *all, size_t nr, const char *port)
{
	char line[LINE_SIZE], name[LINE_SIZE];
	int end = MAX_GIDS;

	if (strcmp(read_line(port, "link_layer", line), "Ethernet") != 0 ||
	    !strstr(read_line(port, "state", line), "ACTIVE"))
		return;
	for (int gid = 0; gid < end; gid++) {
		snprintf(name, sizeof(name), "gid_attrs/ndevs/%d", gid);
		if (!*read_line(port, name, line))
			continue;
		if (mark(all, nr, line, port))
			return;
		end = (int)min_size(gid + MAX_GAP, MAX_GIDS);
	}
}

/* Older kernels give an IPoIB interface no speed. dev_port counts from 0. */
static uint32_t ipoib_rate(const char *name)
{
	char dir[LINE_SIZE], line[LINE_SIZE], pattern[2 * LINE_SIZE];
	uint32_t rate;
	glob_t ports;

	snprintf(dir, sizeof(dir), "/sys/class/net/%s", name);
	snprintf(pattern, sizeof(pattern), "%s/device/infiniband/*/ports/%lu",
		 dir, strtoul(read_line(dir, "dev_port", line), NULL, 10) + 1);
	if (glob(pattern, 0, NULL, &ports))
		return 1;
	rate = rate_of(ports.gl_pathv[0]);
	globfree(&ports);
	return rate;
}

void zcoll_rdma_ports_find(struct zcoll_interface *all, size_t nr)
{
	glob_t ports;

	for (size_t i = 0; i < nr; i++)
		if (all[i].medium == ARPHRD_INFINIBAND)
			all[i].rdma_speed = all[i].speed ?:
						    ipoib_rate(all[i].name);
	if (glob("/sys/class/infiniband/*/ports/*", 0, NULL, &ports))
		return;
	for (size_t i = 0; i < ports.gl_pathc; i++)
		mark_roce(all, nr, ports.gl_pathv[i]);
	globfree(&ports);
}
