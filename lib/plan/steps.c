// SPDX-License-Identifier: MIT
/* Growing and freeing a plan's array of steps. */
#include <stdlib.h>

#include "base/error.h"
#include "plan/plan.h"

static void reach(struct zcoll_steps *plan, struct zcoll_place place,
		  size_t count)
{
	size_t end;

	if (!count || place.buffer == ZCOLL_NOWHERE ||
	    place.buffer >= ZCOLL_NR_BUFFERS)
		return;
	if (__builtin_add_overflow(place.offset, count, &end))
		end = SIZE_MAX;
	plan->extent[place.buffer] = max_size(plan->extent[place.buffer], end);
}

int zcoll_steps_add(struct zcoll_steps *plan, const struct zcoll_step *step)
{
	struct zcoll_step copy = *step;

	if (plan->err)
		return plan->err;
	if (plan->nr == plan->capacity) {
		size_t capacity = max_size(8, 2 * plan->capacity);
		void *array = reallocarray(plan->step, capacity, sizeof(copy));

		if (!array) {
			plan->err = zcoll_no_memory();
			return plan->err;
		}
		plan->step = array;
		plan->capacity = capacity;
	}
	if (copy.kind == ZCOLL_STEP_SEND)
		copy.partial = zcoll_holds_partials(plan, copy.left.buffer);
	else if (copy.kind == ZCOLL_STEP_RECV)
		copy.partial = copy.to.buffer == ZCOLL_ACC;
	reach(plan, copy.to, copy.count);
	reach(plan, copy.left, copy.count);
	reach(plan, copy.right, copy.count);
	plan->nr_lanes = copy.lane + 1;
	plan->step[plan->nr++] = copy;
	return 0;
}

void zcoll_steps_free(struct zcoll_steps *plan)
{
	free(plan->step);
	*plan = (struct zcoll_steps){};
}
