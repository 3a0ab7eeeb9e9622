// SPDX-License-Identifier: MIT
/* zcoll info: places ranks as the library would, and prints the groups. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <zcoll/loader.h>
#include <zcoll/zcoll.h>

#include "topo/cpus.h"
#include "topo/groups.h"
#include "topo/hardware.h"
#include "../run/run.h"
#include "topology.h"

#define BIND_ADVICE \
	"bind ranks with zcoll run --bind, mpirun --bind-to or srun --cpu-bind"
#define CPUS_COLUMN 20

/* @numbers rise. Only some CPUs exist, and only some ranks are on this node. */
struct placed {
	int nr;
	int numbers[CPU_SETSIZE];
	struct zcoll_cpu_place places[CPU_SETSIZE];
	bool unbound[CPU_SETSIZE];
};

/**
 * struct topology
 * @cpus: of a described machine, its cores
 * @ranks: none, unless they were asked for or the launcher's are described
 * @unbound: some rank is; or this process, if there are no @ranks
 * @cyclic: the ranks' groups are not runs
 * @launched: a launcher has started us as one of several ranks
 */
struct topology {
	struct zcoll_place_map map;
	struct placed cpus;
	struct placed ranks;
	bool unbound;
	bool cyclic;
	bool launched;
};

struct binding {
	cpu_set_t cpus;
	char host[HOST_NAME_MAX + 1];
};

static const struct {
	const char *word, *key, *noun;
} levels[ZCOLL_NR_LEVELS] = {
	[ZCOLL_LEVEL_CACHE] = { "cache", "caches", "last-level cache" },
	[ZCOLL_LEVEL_NUMA] = { "numa", "numa_nodes", "NUMA node" },
	[ZCOLL_LEVEL_SOCKET] = { "socket", "sockets", "socket" },
};

static void add(struct placed *set, int number, struct zcoll_cpu_place place)
{
	set->numbers[set->nr] = number;
	set->places[set->nr++] = place;
}

static void list_cpus(struct topology *topology)
{
	struct zcoll_description *machine = zcoll_description_read();

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (machine && cpu < machine->nr_cores)
			add(&topology->cpus, cpu, machine->cores[cpu]);
		else if (!machine && zcoll_hardware()->cores[cpu] >= 0)
			add(&topology->cpus, cpu, topology->map.places[cpu]);
	}
	free(machine);
}

/* A binding counts if it is within one of several groups, or is narrow at all. */
static bool is_unbound(const struct topology *topology,
		       struct zcoll_cpu_place place, const cpu_set_t *cpus)
{
	bool divided = false;

	for (int level = 0; level < ZCOLL_NR_LEVELS; level++) {
		if (topology->map.counts[level] > 1 && place.ids[level] >= 0)
			return false;
		divided |= topology->map.counts[level] > 1;
	}
	return divided || (!topology->map.described && topology->cpus.nr > 1 &&
			   CPU_COUNT(cpus) >= topology->cpus.nr);
}

static void add_rank(struct topology *topology, int rank, const cpu_set_t *cpus)
{
	struct placed *ranks = &topology->ranks;
	struct zcoll_cpu_place place =
		zcoll_place_of(&topology->map, ranks->nr, cpus);

	ranks->unbound[ranks->nr] = is_unbound(topology, place, cpus);
	topology->unbound |= ranks->unbound[ranks->nr];
	add(ranks, rank, place);
}

static int make_map(struct topology *topology, int ranks)
{
	if (zcoll_place_map_make(&topology->map, ranks)) {
		print_error("%s", inner_error());
		return -1;
	}
	list_cpus(topology);
	return 0;
}

static int place_planned(struct topology *topology, int count, bool bind)
{
	int chosen[MAX_RANKS];
	int err = bind ? choose_cpus(chosen, count) : 0;
	cpu_set_t cpus;

	if (err) {
		print_error("cannot choose CPUs: %s", strerror(-err));
		return -1;
	}
	if (make_map(topology, count ?: 1))
		return -1;
	zcoll_cpus_allowed(&cpus);
	if (!count)
		topology->unbound = is_unbound(
			topology, zcoll_place_of(&topology->map, 0, &cpus),
			&cpus);
	for (int rank = 0; rank < count; rank++) {
		if (bind) {
			CPU_ZERO(&cpus);
			CPU_SET(chosen[rank], &cpus);
		}
		add_rank(topology, rank, &cpus);
	}
	return 0;
}

static int place_gathered(struct topology *topology, const struct binding *all,
			  int size)
{
	int count = 0;

	for (int rank = 0; rank < size; rank++)
		count += count < MAX_RANKS &&
			 !strcmp(all[rank].host, all->host);
	if (make_map(topology, count))
		return -1;
	for (int rank = 0; topology->ranks.nr < count; rank++)
		if (!strcmp(all[rank].host, all->host))
			add_rank(topology, rank, &all[rank].cpus);
	return 0;
}

/* Places no ranks, except on rank 0. */
static int place_job(struct topology *topology)
{
	struct binding mine = { 0 }, *all = NULL;
	struct zcoll_comm *comm = NULL;
	int err = zcoll_init(&comm, NULL);

	zcoll_cpus_allowed(&mine.cpus);
	gethostname(mine.host, sizeof(mine.host) - 1);
	if (!err) {
		all = calloc(zcoll_size(comm), sizeof(*all));
		err = zcoll_gather(comm, &mine, all, sizeof(mine), ZCOLL_U8, 0,
				   NULL);
	}
	if (err)
		print_error("%s", zcoll_last_error());
	else if (all && !zcoll_rank(comm))
		err = place_gathered(topology, all, zcoll_size(comm));
	zcoll_destroy(comm);
	free(all);
	return err ? -1 : 0;
}

static bool is_cyclic(const struct placed *ranks)
{
	struct zcoll_groups *groups =
		ranks->nr ? zcoll_groups_create(ranks->places, ranks->nr, 0) :
			    NULL;
	bool cyclic = groups && !groups->in_runs;

	free(groups);
	return cyclic;
}

/* On a described machine, the size of a job says where its ranks are. */
static int described_ranks(void)
{
	struct zcoll_description *machine = zcoll_description_read();
	int size = machine ? zcoll_job_size() : 0;

	free(machine);
	return size > 1 && size <= MAX_RANKS ? size : 0;
}

int topology_find(const struct rank_choice *choice, struct topology **result)
{
	struct topology *topology = calloc(1, sizeof(*topology));
	int err;

	*result = NULL;
	if (!topology) {
		print_error("out of memory");
		return -1;
	}
	err = choice->job ? place_job(topology) :
			    place_planned(topology,
					  choice->count ?: described_ranks(),
					  choice->bind);
	if (err || (choice->job && !topology->ranks.nr)) {
		free(topology);
		return err;
	}
	topology->cyclic = is_cyclic(&topology->ranks);
	topology->launched = zcoll_job_size() > 1;
	*result = topology;
	return 0;
}

/* A @level of -1 selects those that are unbound. */
static bool is_in(const struct placed *set, int i, int level, int id)
{
	return level < 0 ? set->unbound[i] : set->places[i].ids[level] == id;
}

/* Prints a list like 0-3,8, and returns its length. */
static int print_members(const struct placed *set, int level, int id)
{
	int len = 0;

	for (int i = 0; i < set->nr; i++) {
		int first = set->numbers[i];

		if (!is_in(set, i, level, id))
			continue;
		while (i + 1 < set->nr && is_in(set, i + 1, level, id) &&
		       set->numbers[i + 1] == set->numbers[i] + 1)
			i++;
		len += printf("%s%d", len ? "," : "", first);
		if (set->numbers[i] > first)
			len += printf("-%d", set->numbers[i]);
	}
	return len ?: printf("none");
}

static void print_groups(const struct topology *topology)
{
	const char *unit = topology->map.described ? "cores" : "CPUs";
	bool ranks = topology->ranks.nr;

	printf("\n%-11s%-*s%s\n", "group", ranks ? CPUS_COLUMN : 0, unit,
	       ranks ? " ranks" : "");
	for (int level = ZCOLL_NR_LEVELS; level--;) {
		for (int id = 0; id < topology->map.counts[level]; id++) {
			int len;

			printf("%-7s%-4d", levels[level].word, id);
			len = print_members(&topology->cpus, level, id);
			if (ranks) {
				printf("%*s ",
				       len < CPUS_COLUMN ? CPUS_COLUMN - len :
							   0,
				       "");
				print_members(&topology->ranks, level, id);
			}
			putchar('\n');
		}
	}
}

static void print_advice(const struct topology *topology)
{
	if (topology->unbound && topology->ranks.nr) {
		printf("unbound ranks, which form one group: ");
		print_members(&topology->ranks, -1, 0);
		printf("; %s\n", BIND_ADVICE);
	} else if (topology->unbound) {
		printf("this process is unbound, as are ranks that inherit its CPUs; %s\n",
		       BIND_ADVICE);
	}
	if (topology->cyclic)
		printf("%s\n", ZCOLL_CYCLIC_ADVICE);
	if (topology->launched && !topology->ranks.nr)
		printf("run 'zcoll info --job' on all ranks to see their groups\n");
}

void topology_print(const struct topology *topology)
{
	const struct zcoll_place_map *map = &topology->map;

	if (!topology->cpus.nr) {
		printf("\nmachine  unknown, so all ranks form one group: %s\n",
		       ZCOLL_HWLOC_MISSING);
		return;
	}
	printf("\nmachine  ");
	for (int level = ZCOLL_NR_LEVELS; level--;)
		printf("%d %s%s%s", map->counts[level], levels[level].noun,
		       map->counts[level] == 1 ? "" : "s", level ? ", " : "");
	printf("%s\n", map->described ? " (as described to hwloc)" : "");
	print_groups(topology);
	print_advice(topology);
}

static void add_members(json_object *to, const char *key,
			const struct placed *set, int level, int id)
{
	json_object *list = json_add_array(to, key);

	for (int i = 0; i < set->nr; i++)
		if (is_in(set, i, level, id))
			json_add_int(list, NULL, set->numbers[i]);
}

void topology_add_json(json_object *root, const struct topology *topology)
{
	json_object *to = json_add_object(root, "topology");

	json_add_bool(to, "described", topology->map.described);
	for (int level = ZCOLL_NR_LEVELS; level--;) {
		json_object *list = json_add_array(to, levels[level].key);

		for (int id = 0; id < topology->map.counts[level]; id++) {
			json_object *group = json_add_object(list, NULL);

			add_members(group, "cpus", &topology->cpus, level, id);
			add_members(group, "ranks", &topology->ranks, level,
				    id);
		}
	}
	json_add_bool(to, "unbound", topology->unbound);
	add_members(to, "unbound_ranks", &topology->ranks, -1, 0);
	json_add_bool(to, "cyclic", topology->cyclic);
	json_add_text(to, "advice",
		      topology->cyclic	? ZCOLL_CYCLIC_ADVICE :
		      topology->unbound ? BIND_ADVICE :
					  "");
}
