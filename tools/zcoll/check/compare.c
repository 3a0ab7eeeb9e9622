// SPDX-License-Identifier: MIT
/* zcoll check: times two trials in alternate batches, by the method of timing.h. */
#include <sys/param.h>

#include "check.h"

#define MIN_ROUNDS 7
#define MIDDLE_BYTES (64 * KIB)
/* Writing inputs and taking turns take about twice as long as what is timed. */
#define WALL_PER_TIMED 3
/* What a batch gives once its cell is given up: enough to end the turns at once. */
#define NO_TIME 1e9

/* In order of importance. 0 bytes stands for the largest size. */
static const struct step cells[] = {
	{ EXERCISE_SENDRECV, 0, false, CHURN_NONE },
	{ OP_ALLREDUCE, 0, false, CHURN_NONE },
	{ EXERCISE_SENDRECV, 8, false, CHURN_NONE },
	{ OP_ALLREDUCE, 8, false, CHURN_NONE },
	{ EXERCISE_SENDRECV, MIDDLE_BYTES, false, CHURN_NONE },
	{ OP_ALLREDUCE, MIDDLE_BYTES, false, CHURN_NONE },
	{ OP_ALLGATHER, 0, false, CHURN_NONE },
	{ OP_ALLTOALL, 0, false, CHURN_NONE },
	{ OP_BROADCAST, 0, false, CHURN_NONE },
	{ OP_ALLREDUCE, 0, false, CHURN_DONTNEED },
	{ OP_ALLREDUCE, 0, true, CHURN_NONE },
};

_Static_assert(ARRAY_SIZE(cells) <= MAX_CELLS, "raise MAX_CELLS");

/* @given_up is shared by both sides. */
struct side {
	struct check *check;
	struct trial *trial;
	struct cell *cell;
	unsigned int *paths;
	double until;
	bool *given_up;
};

static double run_batch(void *arg, long calls)
{
	const struct side *side = arg;
	struct reply most;

	if (*side->given_up || time_used(side->check) > side->until ||
	    !trial_time(side->check, side->trial, &side->cell->step, calls,
			&most)) {
		*side->given_up = true;
		return NO_TIME;
	}
	/* The last batch is the warmest. A few bytes are those of its barriers. */
	*side->paths = 0;
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		if (most.bytes[path] > calls * side->cell->step.bytes / 64 /
					       side->check->layout.in_job.ranks)
			*side->paths |= BIT(path);
	return most.seconds;
}

static bool time_cell(struct check *check, const struct comparison *comparison,
		      struct cell *cell, double seconds, double until)
{
	struct pairing pairings[2];
	bool given_up = false;
	struct side sides[2];
	struct turns turns = {
		.batch = run_batch,
		.sides = { &sides[0], &sides[1] },
		.count = comparison->sides[1] ? 2 : 1,
		.reference = comparison->sides[1] ? 1 : 0,
		.seconds = seconds,
		.min_rounds = MIN_ROUNDS,
	};

	for (int i = 0; i < 2; i++)
		sides[i] = (struct side){ .check = check,
					  .trial = comparison->sides[i],
					  .cell = cell,
					  .paths = &cell->paths[i],
					  .until = until,
					  .given_up = &given_up };
	take_turns(&turns, pairings);
	cell->pairing = pairings[0];
	return !given_up;
}

/* Leaves out what a path within a node never carries, as shm would be timed instead. */
static bool suit_step(const struct check *check, int path, struct step *step)
{
	step->bytes = step->bytes ?: check->layout.max_bytes;
	if (path == DEFAULT_PATHS || path == ZCOLL_PATH_SHM ||
	    is_between_nodes(path))
		return true;
	if (step->bytes < MIDDLE_BYTES || step->library ||
	    (path == ZCOLL_PATH_DMA && step->exercise == OP_ALLREDUCE))
		return false;
	step->library = path == ZCOLL_PATH_MAP;
	return !step->library || !step->churn;
}

/* Cells that are not over by @until are left out. A failure goes to its trial. */
void compare_trials(struct check *check, struct trial *trial,
		    struct trial *baseline, double until)
{
	struct comparison *comparison =
		&check->comparisons[check->nr_comparisons++];

	comparison->sides[0] = trial;
	comparison->sides[1] = baseline;
	for (size_t i = 0; i < ARRAY_SIZE(cells); i++) {
		struct cell *cell = &comparison->cells[comparison->nr_cells];
		size_t left = ARRAY_SIZE(cells) - i;
		double share = (until - time_used(check)) / (double)left /
			       WALL_PER_TIMED;

		cell->step = cells[i];
		if (!suit_step(check, trial->path, &cell->step))
			continue;
		if (has_passed(trial) && (!baseline || has_passed(baseline)) &&
		    time_cell(check, comparison, cell,
			      MIN(check->options.seconds, share), until))
			comparison->nr_cells++;
		else
			comparison->nr_left_out++;
	}
}
