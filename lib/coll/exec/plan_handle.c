// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "coll/exec/plan_handle.h"

int zcoll_note_init(struct zcoll_note *note, const struct zcoll_meta *meta,
		    size_t nr)
{
	size_t bytes = nr * sizeof(*meta);
	char *text;

	*note = (struct zcoll_note){ 0 };
	if (!nr)
		return 0;
	for (size_t i = 0; i < nr; i++)
		bytes += strlen(meta[i].key) + strlen(meta[i].value) + 2;
	note->meta = malloc(bytes);
	if (!note->meta)
		return zcoll_no_memory();
	note->nr_meta = nr;
	text = (char *)(note->meta + nr);
	for (size_t i = 0; i < nr; i++) {
		note->meta[i].key = text;
		text = stpcpy(text, meta[i].key) + 1;
		note->meta[i].value = text;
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
	for (size_t i = 0; i < plan->nr_notes; i++)
		free(plan->notes[i].meta);
	free(plan->notes);
	free(plan->note.meta);
	free(plan->draft.step);
	free(plan->draft.message);
	zcoll_steps_free(&plan->steps);
	zcoll_topology_free(&plan->topology);
	free(plan);
}
