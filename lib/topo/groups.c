// SPDX-License-Identifier: MIT
/* Nests the ranks of a node by their places. */
#include <stdlib.h>

#include "topo/groups.h"

/* @next is where the next group's members go. */
struct builder {
	struct zcoll_groups *groups;
	const struct zcoll_cpu_place *places;
	int rank;
	uint16_t *next;
};

static int count_ids(const struct zcoll_cpu_place *places, int size,
		     enum zcoll_level level)
{
	int count = 0;

	for (int rank = 0; rank < size; rank++) {
		int other = rank - 1;

		while (other >= 0 &&
		       places[other].ids[level] != places[rank].ids[level])
			other--;
		count += other < 0;
	}
	return count;
}

/* Makes a group of the @size ranks at @builder->next. */
static void add_group(struct builder *builder, int parent, int size)
{
	struct zcoll_groups *groups = builder->groups;
	struct zcoll_group group = {
		.members = builder->next,
		.size = size,
		.parent = parent,
		.depth = groups->nr ? groups->list[parent].depth + 1 : 0,
		.me = -1,
	};

	for (int i = 0; i < size; i++) {
		groups->innermost[group.members[i]] = groups->nr;
		if (group.members[i] == builder->rank)
			group.me = i;
	}
	groups->in_runs &= group.members[size - 1] - group.members[0] < size;
	if (group.depth > groups->depth)
		groups->depth = group.depth;
	groups->list[groups->nr++] = group;
	builder->next += size;
}

/* Divides by @level those members of @parent that are in none of its children. */
static void divide(struct builder *builder, int parent, enum zcoll_level level)
{
	const struct zcoll_groups *groups = builder->groups;
	const struct zcoll_group *group = &groups->list[parent];
	const struct zcoll_cpu_place *places = builder->places;

	for (int i = 0; i < group->size; i++) {
		const struct zcoll_cpu_place *first =
			&places[group->members[i]];
		int size = 0;

		if (groups->innermost[group->members[i]] != parent)
			continue;
		for (int j = i; j < group->size; j++) {
			int rank = group->members[j];

			if (groups->innermost[rank] == parent &&
			    places[rank].ids[level] == first->ids[level] &&
			    places[rank].ids[ZCOLL_LEVEL_SOCKET] ==
				    first->ids[ZCOLL_LEVEL_SOCKET])
				builder->next[size++] = rank;
		}
		if (size == group->size)
			return;
		if (size > 1)
			add_group(builder, parent, size);
	}
}

struct zcoll_groups *zcoll_groups_create(const struct zcoll_cpu_place *places,
					 int size, int rank)
{
	/* A NUMA node holds several caches on some CPUs, and the reverse on others. */
	bool numa_first = count_ids(places, size, ZCOLL_LEVEL_NUMA) <=
			  count_ids(places, size, ZCOLL_LEVEL_CACHE);
	const enum zcoll_level levels[] = {
		ZCOLL_LEVEL_SOCKET,
		numa_first ? ZCOLL_LEVEL_NUMA : ZCOLL_LEVEL_CACHE,
		numa_first ? ZCOLL_LEVEL_CACHE : ZCOLL_LEVEL_NUMA,
	};
	/* Each rank is in @innermost, in group 0, and in one group for each level. */
	size_t per_rank = sizeof(struct zcoll_group) +
			  (ZCOLL_NR_LEVELS + 2) * sizeof(uint16_t);
	struct zcoll_groups *groups =
		calloc(1, sizeof(*groups) + size * per_rank);
	struct builder builder = { groups, places, rank, NULL };

	if (!groups)
		return NULL;
	groups->in_runs = true;
	groups->innermost = (uint16_t *)&groups->list[size];
	builder.next = groups->innermost + size;
	for (int i = 0; i < size; i++)
		builder.next[i] = i;
	add_group(&builder, 0, size);
	for (int i = 0; i < ZCOLL_NR_LEVELS; i++)
		for (int group = 0, nr = groups->nr; group < nr; group++)
			divide(&builder, group, levels[i]);
	return groups;
}

int zcoll_groups_common(const struct zcoll_groups *groups, int a, int b)
{
	while (a != b) {
		if (a > b)
			a = groups->list[a].parent;
		else
			b = groups->list[b].parent;
	}
	return a;
}

int zcoll_groups_child(const struct zcoll_groups *groups, int group, int inner)
{
	while (inner != group && groups->list[inner].parent != group)
		inner = groups->list[inner].parent;
	return inner;
}
