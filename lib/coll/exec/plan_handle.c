// SPDX-License-Identifier: MIT
/* Reference counting of a user's plan, and copies of its metadata. */
#include <stdlib.h>

#include "coll/exec/plan_handle.h"

int zcoll_annotation_init(struct zcoll_annotation *annotation,
			  const struct zcoll_meta *meta, size_t nr)
{
	size_t bytes = nr * sizeof(*meta);
	char *text;

	*annotation = (struct zcoll_annotation){ 0 };
	if (!nr)
		return 0;
	for (size_t i = 0; i < nr; i++)
		bytes += strlen(meta[i].key) + strlen(meta[i].value) + 2;
	annotation->meta = malloc(bytes);
	if (!annotation->meta)
		return zcoll_no_memory();
	annotation->nr_meta = nr;
	text = (char *)(annotation->meta + nr);
	for (size_t i = 0; i < nr; i++) {
		annotation->meta[i].key = text;
		text = stpcpy(text, meta[i].key) + 1;
		annotation->meta[i].value = text;
		text = stpcpy(text, meta[i].value) + 1;
	}
	return 0;
}

struct zcoll_plan *zcoll_plan_get(struct zcoll_plan *plan)
{
	__atomic_add_fetch(&plan->refs, 1, __ATOMIC_RELAXED);
	return plan;
}

void zcoll_plan_put(struct zcoll_plan *plan)
{
	if (!plan || __atomic_sub_fetch(&plan->refs, 1, __ATOMIC_ACQ_REL))
		return;
	for (size_t i = 0; i < plan->nr_annotations; i++)
		free(plan->annotations[i].meta);
	free(plan->annotations);
	free(plan->annotation.meta);
	free(plan->builder.step);
	free(plan->builder.message);
	zcoll_steps_free(&plan->steps);
	zcoll_topology_free(&plan->topology);
	free(plan);
}
