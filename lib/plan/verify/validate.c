// SPDX-License-Identifier: MIT
/* Checking one rank's plan on its own, for malformed steps and for races. */
#include <stdlib.h>

#include "base/error.h"
#include "plan/verify/proof.h"

static const char *malformation(const struct zcoll_step *step, int nr_ranks)
{
	bool to = step->to.buffer, left = step->left.buffer;
	bool right = step->right.buffer;
	const bool fits[] = {
		[ZCOLL_STEP_SEND] = !to && left && !right,
		[ZCOLL_STEP_RECV] = to && !left && !right,
		[ZCOLL_STEP_RECV_REDUCE] = to && left != right,
		[ZCOLL_STEP_COPY] = to && left && !right,
		[ZCOLL_STEP_REDUCE] = to && left,
	};

	if (step->kind >= ARRAY_SIZE(fits))
		return "is of no known kind";
	if (!fits[step->kind])
		return "has the wrong operands for its kind";
	if (step->to.buffer == ZCOLL_IN)
		return "writes to the input";
	if (zcoll_step_is_transfer(step) &&
	    (step->peer < 0 || step->peer >= nr_ranks))
		return "has a peer that is not a rank";
	if (step->kind == ZCOLL_STEP_COPY &&
	    (step->to.buffer == ZCOLL_ACC) != (step->left.buffer == ZCOLL_ACC))
		return "copies between partial results and the call's type";
	return NULL;
}

static int check_bounds(const struct zcoll_step *step, size_t index,
			const size_t *lengths)
{
	static const char *const names[ZCOLL_NR_BUFFERS] = {
		[ZCOLL_IN] = "input",
		[ZCOLL_OUT] = "output",
		[ZCOLL_TMP] = "scratch",
		[ZCOLL_ACC] = "accumulator",
	};
	const struct zcoll_place *places[] = { &step->to, &step->left,
					       &step->right };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		enum zcoll_buffer buffer = places[i]->buffer;

		if (buffer >= ZCOLL_NR_BUFFERS)
			return zcoll_error(-EINVAL,
					   "step %zu names no known buffer",
					   index);
		if (buffer && step->count &&
		    (step->count > lengths[buffer] ||
		     places[i]->offset > lengths[buffer] - step->count))
			return zcoll_error(
				-EINVAL,
				"step %zu is out of bounds: %zu elements at %zu, but the %s has %zu",
				index, step->count, places[i]->offset,
				names[buffer], lengths[buffer]);
	}
	return 0;
}

/*
 * The accesses to a range, as step numbers plus 1. If these are ordered with a
 * later step, all others are too.
 */
struct history {
	uint32_t writer; /* the last */
	uint32_t first_reader;
	uint32_t last_transfer; /* that reads */
};

/**
 * struct sweep - a pass over a plan, with all buffers laid end to end
 * @base: where each buffer starts
 * @edges: where partitions start and end, sorted; NULL: at every element
 * @history: from each edge to the next
 * @lane_start: the first step of this lane
 * @fence: the latest step with one
 */
struct sweep {
	const struct zcoll_steps *plan;
	size_t base[ZCOLL_NR_BUFFERS];
	size_t *edges;
	size_t nr_edges;
	struct history *history;
	size_t lane_start;
	size_t fence;
};

static size_t address(const struct sweep *sweep, struct zcoll_place place)
{
	return sweep->base[place.buffer] + place.offset;
}

static int compare_sizes(const void *a, const void *b)
{
	size_t x = *(const size_t *)a, y = *(const size_t *)b;

	return (x > y) - (x < y);
}

static int find_edges(struct sweep *sweep)
{
	const struct zcoll_steps *plan = sweep->plan;
	size_t *edges = calloc(6 * plan->nr, sizeof(*edges));
	size_t nr = 0;

	if (!edges)
		return zcoll_no_memory();
	for (size_t i = 0; i < plan->nr; i++) {
		const struct zcoll_step *step = &plan->step[i];
		struct zcoll_place places[] = { step->to, step->left,
						step->right };

		for (size_t j = 0; j < ARRAY_SIZE(places); j++) {
			if (!places[j].buffer)
				continue;
			edges[nr++] = address(sweep, places[j]);
			edges[nr++] = address(sweep, places[j]) + step->count;
		}
	}
	qsort(edges, nr, sizeof(*edges), compare_sizes);
	sweep->edges = edges;
	sweep->nr_edges = 0;
	for (size_t i = 0; i < nr; i++)
		if (!i || edges[i] != edges[sweep->nr_edges - 1])
			edges[sweep->nr_edges++] = edges[i];
	return 0;
}

static struct history *history_at(const struct sweep *sweep, size_t at)
{
	const size_t *edge;

	if (!sweep->edges)
		return sweep->history + at;
	edge = bsearch(&at, sweep->edges, sweep->nr_edges, sizeof(at),
		       compare_sizes);
	return sweep->history + (edge - sweep->edges);
}

/* Whether @earlier, a step plus 1, may still be running. */
static bool unordered(const struct sweep *sweep, uint32_t earlier)
{
	return earlier &&
	       (earlier <= sweep->lane_start ||
		(earlier > sweep->fence &&
		 zcoll_step_is_transfer(&sweep->plan->step[earlier - 1])));
}

static int race(uint32_t earlier, size_t index)
{
	return zcoll_error(
		-EINVAL,
		"steps %u and %zu race: one writes what the other uses, and no fence orders them",
		earlier - 1, index);
}

static int note_read(struct sweep *sweep, size_t index, struct zcoll_place from)
{
	const struct zcoll_step *step = &sweep->plan->step[index];
	size_t at = address(sweep, from), to = address(sweep, step->to);
	struct history *cell, *end;

	if (!from.buffer)
		return 0;
	if (step->to.buffer && to != at && to < at + step->count &&
	    at < to + step->count)
		return zcoll_error(-EINVAL,
				   "step %zu's result overlaps an operand",
				   index);
	end = history_at(sweep, at + step->count);
	for (cell = history_at(sweep, at); cell < end; cell++) {
		if (unordered(sweep, cell->writer))
			return race(cell->writer, index);
		if (cell->writer && from.buffer == ZCOLL_IN)
			return zcoll_error(
				-EINVAL,
				"step %zu reads input that step %u has overwritten",
				index, cell->writer - 1);
		if (!cell->writer && from.buffer >= ZCOLL_TMP)
			return zcoll_error(-EINVAL,
					   "step %zu %s what was never written",
					   index,
					   step->to.buffer ? "reads" : "sends");
		if (!cell->first_reader)
			cell->first_reader = index + 1;
	}
	return 0;
}

static int note_write(struct sweep *sweep, size_t index)
{
	const struct zcoll_step *step = &sweep->plan->step[index];
	size_t at = address(sweep, step->to);
	struct history *cell, *end;

	if (!step->to.buffer ||
	    (step->kind == ZCOLL_STEP_COPY && at == address(sweep, step->left)))
		return 0;
	end = history_at(sweep, at + step->count);
	for (cell = history_at(sweep, at); cell < end; cell++) {
		if (unordered(sweep, cell->writer))
			return race(cell->writer, index);
		if (unordered(sweep, cell->last_transfer))
			return race(cell->last_transfer, index);
		if (cell->first_reader &&
		    cell->first_reader <= sweep->lane_start)
			return race(cell->first_reader, index);
		cell->writer = index + 1;
	}
	return 0;
}

/* After its write is noted, or a step would race with itself. */
static void note_transfer(struct sweep *sweep, size_t index)
{
	const struct zcoll_step *step = &sweep->plan->step[index];
	struct zcoll_place from = step->left.buffer ? step->left : step->right;
	struct history *cell, *end;

	if (!zcoll_step_is_transfer(step) || !from.buffer)
		return;
	end = history_at(sweep, address(sweep, from) + step->count);
	for (cell = history_at(sweep, address(sweep, from)); cell < end; cell++)
		cell->last_transfer = index + 1;
}

static int visit(struct sweep *sweep, size_t index)
{
	const struct zcoll_step *step = &sweep->plan->step[index];
	int err;

	if (index && step->lane != step[-1].lane)
		sweep->lane_start = index;
	if (step->fence)
		sweep->fence = index;
	if (!step->count)
		return 0;
	err = note_read(sweep, index, step->left);
	if (!err)
		err = note_read(sweep, index, step->right);
	if (!err)
		err = note_write(sweep, index);
	if (!err)
		note_transfer(sweep, index);
	return err;
}

static int find_races(const struct zcoll_steps *plan,
		      const struct zcoll_overlay *overlay)
{
	struct sweep sweep = { .plan = plan };
	size_t end = 0;
	int err = 0;

	if (!plan->nr)
		return 0;
	for (int buffer = ZCOLL_IN; buffer < ZCOLL_NR_BUFFERS; buffer++) {
		if (plan->extent[buffer] > SIZE_MAX / 8)
			return zcoll_error(
				-EINVAL, "the plan reaches beyond any buffer");
		sweep.base[buffer] = end;
		if (overlay && buffer <= ZCOLL_OUT)
			sweep.base[buffer] = buffer == ZCOLL_IN ? overlay->in :
								  overlay->out;
		end = max_size(end, sweep.base[buffer] + plan->extent[buffer]);
	}
	sweep.nr_edges = end;
	/* With few elements to a step, sorting costs more than it saves. */
	if (end > 16 * plan->nr)
		err = find_edges(&sweep);
	if (err)
		return err;
	sweep.history = calloc(sweep.nr_edges + 1, sizeof(*sweep.history));
	if (!sweep.history)
		err = zcoll_no_memory();
	for (size_t i = 0; i < plan->nr && !err; i++)
		err = visit(&sweep, i);
	free(sweep.history);
	free(sweep.edges);
	return err;
}

int zcoll_steps_check_overlay(const struct zcoll_steps *plan,
			      const struct zcoll_overlay *overlay)
{
	return find_races(plan, overlay);
}

int zcoll_steps_validate(const struct zcoll_steps *plan, int nr_ranks,
			 size_t in_count, size_t out_count)
{
	const size_t lengths[ZCOLL_NR_BUFFERS] = {
		[ZCOLL_IN] = in_count,
		[ZCOLL_OUT] = out_count,
		[ZCOLL_TMP] = plan->extent[ZCOLL_TMP],
		[ZCOLL_ACC] = plan->extent[ZCOLL_ACC],
	};

	if (plan->nr >= UINT32_MAX)
		return zcoll_error(-EINVAL, "the plan has too many steps");
	for (size_t i = 0; i < plan->nr; i++) {
		const struct zcoll_step *step = &plan->step[i];
		const char *flaw = malformation(step, nr_ranks);
		int err;

		if (step->lane >= plan->nr_lanes ||
		    (i && step->lane < step[-1].lane))
			flaw = "is not in the order of lanes";
		if (flaw)
			return zcoll_error(-EINVAL, "step %zu %s", i, flaw);
		err = check_bounds(step, i, lengths);
		if (err)
			return err;
	}
	return find_races(plan, NULL);
}
