/* SPDX-License-Identifier: MIT */
/* zcoll info: the machine's sockets, NUMA nodes and caches, and the ranks in them. */
#ifndef ZCOLL_TOOL_TOPOLOGY_H
#define ZCOLL_TOOL_TOPOLOGY_H

#include "../common/json.h"

/**
 * struct rank_choice - which ranks to show
 * @count: so many, as zcoll run would start them from here; or 0
 * @bind: as with zcoll run --bind
 * @job: join the launcher's job, and show the ranks on the node of its rank 0
 */
struct rank_choice {
	int count;
	bool bind;
	bool job;
};

struct topology;

/*
 * Returns 0 and what is to be freed, or -1 after printing why not. In a job,
 * @result is NULL on all ranks but 0.
 */
int topology_find(const struct rank_choice *choice, struct topology **result);

void topology_print(const struct topology *topology);
void topology_add_json(json_object *root, const struct topology *topology);

#endif /* ZCOLL_TOOL_TOPOLOGY_H */
