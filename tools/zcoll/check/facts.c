// SPDX-License-Identifier: MIT
/* zcoll check: reads a node's hardware and software. No serial number, name or address. */
#include <glob.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "../common/util.h"
#include "facts.h"
#include "topo/cpus.h"
#include "topo/place.h"

#define GIB (KIB * MIB)

const char *const text_fact_names[NR_TEXT_FACTS] = {
	[FACT_CPU] = "cpu",
	[FACT_ARCHITECTURE] = "architecture",
	[FACT_SIMD] = "simd",
	[FACT_GOVERNOR] = "governor",
	[FACT_SYSTEM] = "system",
	[FACT_KERNEL] = "kernel",
	[FACT_LIBC] = "glibc",
	[FACT_HUGE_PAGES] = "transparent_huge_pages",
	[FACT_IOMMU] = "iommu",
	[FACT_MODULE] = "module",
	[FACT_ADAPTERS] = "rdma_ports",
	[FACT_INTERFACES] = "interfaces",
};

const char *const number_fact_names[NR_NUMBER_FACTS] = {
	[FACT_RANKS] = "ranks",
	[FACT_BOUND_CPUS] = "cpus_of_first_rank",
	[FACT_CPUS] = "cpus",
	[FACT_SOCKETS] = "sockets",
	[FACT_NUMA_NODES] = "numa_nodes",
	[FACT_CACHES] = "last_level_caches",
	[FACT_MEMORY] = "memory_gib",
	[FACT_PAGE] = "page_bytes",
	[FACT_MEMLOCK] = "memlock_bytes",
	[FACT_VIRTUAL] = "hypervisor",
};

struct line {
	char text[FACT_SIZE];
};

/* The first line of a file, or an empty one. */
static struct line read_line(const char *folder, const char *name)
{
	struct line line = { "" };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	if (!zcoll_read_file(path, line.text, sizeof(line.text)))
		*line.text = '\0';
	line.text[strcspn(line.text, "\n")] = '\0';
	return line;
}

/* The last part of a symbolic link's target. */
static struct line read_link(const char *folder, const char *name)
{
	char path[PATH_MAX], target[PATH_MAX] = "";
	struct line line = { "" };

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	if (readlink(path, target, sizeof(target) - 1) > 0)
		zcoll_append(line.text, FACT_SIZE, "%s", basename(target));
	return line;
}

/* What follows @key on the first line that starts with it. The caller frees it. */
static char *find_value(const char *path, const char *key)
{
	FILE *file = fopen(path, "re");
	char *line = NULL, *value = NULL;
	size_t size = 0;

	while (file && !value && getline(&line, &size, file) > 0) {
		const char *rest = line + strlen(key);

		if (strncmp(line, key, strlen(key)) != 0)
			continue;
		rest += strspn(rest, " \t:=\"");
		value = strndup(rest, strcspn(rest, "\"\n"));
	}
	free(line);
	if (file)
		fclose(file);
	return value;
}

static void add_value(char *fact, const char *label, const char *path,
		      const char *key)
{
	char *value = find_value(path, key);

	if (value)
		zcoll_append(fact, FACT_SIZE, "%s%s", label, value);
	free(value);
}

/* Ranks are on one node if they share what the library asks them to. */
void read_identity(struct identity *identity)
{
	struct line boot = read_line("/proc/sys/kernel/random", "boot_id");
	const struct passwd *user = geteuid() ? getpwuid(geteuid()) : NULL;
	const char *machine = *boot.text ? boot.text : identity->host;
	struct stat network = { 0 };

	*identity = (struct identity){ 0 };
	gethostname(identity->host, NAME_SIZE - 1);
	if (user)
		zcoll_append(identity->user, NAME_SIZE, "%s", user->pw_name);
	stat("/proc/self/ns/net", &network);
	identity->node = hash_mix(hash_mix(hash_text(machine, strlen(machine)),
					   network.st_ino),
				  geteuid());
}

static void add_part(struct line *to, const char *label, struct line part)
{
	if (*part.text)
		zcoll_append(to->text, FACT_SIZE, "%s%s%s",
			     *to->text ? " " : "", label, part.text);
}

static struct line describe_port(const char *port)
{
	struct line line = read_link(port, "../../device/driver");

	if (!strstr(read_line(port, "state").text, "ACTIVE"))
		return (struct line){ "" };
	add_part(&line, "", read_line(port, "../../hca_type"));
	add_part(&line, "firmware ", read_line(port, "../../fw_ver"));
	add_part(&line, "", read_line(port, "link_layer"));
	add_part(&line, "", read_line(port, "rate"));
	return line;
}

/* Only those that are up, and have a device. */
static struct line describe_interface(const char *interface)
{
	struct line line = read_link(interface, "device/driver");
	struct line speed = read_line(interface, "speed");

	if (!*line.text ||
	    strcmp(read_line(interface, "operstate").text, "up") != 0)
		return (struct line){ "" };
	if (*speed.text && *speed.text != '-')
		zcoll_append(line.text, FACT_SIZE, " %s Mb/s", speed.text);
	add_part(&line, "mtu ", read_line(interface, "mtu"));
	return line;
}

static struct line describe_iommu_group(const char *group)
{
	return read_line(group, "type");
}

static int by_text(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* Describes each folder that matches @pattern, and counts those that are alike. */
static void list_devices(char *fact, const char *pattern,
			 struct line (*describe)(const char *folder))
{
	struct line *lines;
	glob_t found;

	if (glob(pattern, GLOB_NOSORT, NULL, &found))
		return;
	lines = zeroed(found.gl_pathc, sizeof(*lines));
	for (size_t i = 0; i < found.gl_pathc; i++)
		lines[i] = describe(found.gl_pathv[i]);
	qsort(lines, found.gl_pathc, sizeof(*lines), by_text);
	for (size_t start = 0, end = 0; start < found.gl_pathc; start = end) {
		while (end < found.gl_pathc &&
		       !by_text(&lines[start], &lines[end]))
			end++;
		if (*lines[start].text)
			zcoll_append(fact, FACT_SIZE, "%s%zu x %s",
				     *fact ? "; " : "", end - start,
				     lines[start].text);
	}
	free(lines);
	globfree(&found);
}

static void set_fact(struct facts *facts, enum text_fact fact, const char *text)
{
	zcoll_append(facts->texts[fact], FACT_SIZE, "%s", text);
}

static void read_software(struct facts *facts)
{
	struct line modes =
		read_line("/sys/kernel/mm/transparent_hugepage", "enabled");
	const char *mode = strchr(modes.text, '[');
	struct utsname system;

	if (!uname(&system)) {
		set_fact(facts, FACT_ARCHITECTURE, system.machine);
		set_fact(facts, FACT_KERNEL, system.release);
	}
	add_value(facts->texts[FACT_SYSTEM], "", "/etc/os-release",
		  "PRETTY_NAME");
	set_fact(facts, FACT_LIBC, gnu_get_libc_version());
	set_fact(facts, FACT_SIMD, zcoll_simd_name());
	set_fact(facts, FACT_GOVERNOR,
		 read_line("/sys/devices/system/cpu/cpu0/cpufreq",
			   "scaling_governor")
			 .text);
	if (mode)
		zcoll_append(facts->texts[FACT_HUGE_PAGES], FACT_SIZE, "%.*s",
			     (int)strcspn(mode + 1, "]"), mode + 1);
	if (!access("/sys/module/zcoll", F_OK)) {
		struct line version = read_line("/sys/module/zcoll", "version");

		set_fact(facts, FACT_MODULE,
			 *version.text ? version.text : "loaded");
	}
}

static void read_hardware(struct facts *facts)
{
	struct zcoll_place_map *map = zeroed(1, sizeof(*map));
	char *flags = find_value("/proc/cpuinfo", "flags");
	char *cpu = facts->texts[FACT_CPU];
	uint64_t *numbers = facts->numbers;

	add_value(cpu, "", "/proc/cpuinfo", "model name");
	add_value(cpu, "implementer ", "/proc/cpuinfo", "CPU implementer");
	add_value(cpu, " part ", "/proc/cpuinfo", "CPU part");
	list_devices(facts->texts[FACT_IOMMU], "/sys/kernel/iommu_groups/*",
		     describe_iommu_group);
	list_devices(facts->texts[FACT_ADAPTERS],
		     "/sys/class/infiniband/*/ports/*", describe_port);
	list_devices(facts->texts[FACT_INTERFACES], "/sys/class/net/*",
		     describe_interface);
	if (!zcoll_place_map_make(map, 1)) {
		numbers[FACT_SOCKETS] = map->counts[ZCOLL_LEVEL_SOCKET];
		numbers[FACT_NUMA_NODES] = map->counts[ZCOLL_LEVEL_NUMA];
		numbers[FACT_CACHES] = map->counts[ZCOLL_LEVEL_CACHE];
	}
	numbers[FACT_CPUS] = sysconf(_SC_NPROCESSORS_ONLN);
	numbers[FACT_PAGE] = getpagesize();
	numbers[FACT_MEMORY] =
		(sysconf(_SC_PHYS_PAGES) * numbers[FACT_PAGE] + GIB / 2) / GIB;
	numbers[FACT_VIRTUAL] = flags && strstr(flags, "hypervisor");
	free(flags);
	free(map);
}

void read_facts(struct facts *facts, int ranks)
{
	struct rlimit memlock = { RLIM_INFINITY, RLIM_INFINITY };
	cpu_set_t cpus;

	*facts = (struct facts){ 0 };
	read_software(facts);
	read_hardware(facts);
	zcoll_cpus_allowed(&cpus);
	getrlimit(RLIMIT_MEMLOCK, &memlock);
	facts->numbers[FACT_RANKS] = ranks;
	facts->numbers[FACT_BOUND_CPUS] = CPU_COUNT(&cpus);
	facts->numbers[FACT_MEMLOCK] = memlock.rlim_cur == RLIM_INFINITY ?
					       UINT64_MAX :
					       memlock.rlim_cur;
}

void group_nodes(struct survey *survey, const struct facts *nodes, int nr)
{
	survey->kinds = zeroed(nr, sizeof(*survey->kinds));
	for (int node = 0; node < nr; node++) {
		struct node_kind *kind = survey->kinds;

		while (kind->nodes &&
		       memcmp(&kind->facts, &nodes[node], sizeof(*nodes)) != 0)
			kind++;
		kind->facts = nodes[node];
		survey->nr_kinds += !kind->nodes++;
	}
}
