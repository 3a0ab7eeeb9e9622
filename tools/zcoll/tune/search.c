// SPDX-License-Identifier: MIT
/* zcoll tune: runs a trial for each threshold, and picks a value from the times. */
#include <math.h>
#include <stdio.h>

#include "tune.h"

/* A default stands unless another value gains this much. */
#define MARGIN 1.05
#define MAX_POINTS 32
#define ANY_SIZE ZCOLL_NEVER
#define CHOICE_BYTES (4 * MIB)

#define KEY(name) #name, offsetof(struct zcoll_tuning, name)

/**
 * struct trial - how one threshold is measured
 * @key: its name in a tuning file
 * @offset: its offset in &struct zcoll_tuning
 * @operation: the operation that is timed
 * @memory: the kind of memory that the buffers are in
 * @least: the first size or value to try; each next one is double
 * @most: the last one to try
 * @path: the path that must carry the data above the threshold for a valid result
 * @choice: the value is an amount to choose, not a crossover size
 * @sliced: it matters only on more than two ranks
 */
static const struct trial {
	const char *key;
	size_t offset;
	enum operation operation;
	enum memory memory;
	size_t least;
	size_t most;
	enum zcoll_path path;
	bool choice;
	bool sliced;
} trials[] = {
	/* clang-format off */
	{ KEY(lane), OP_ALLREDUCE, MEMORY_REUSED, 16 * KIB, 256 * KIB, ZCOLL_PATH_SHM, true, false },
	{ KEY(map_min), OP_ALLREDUCE, MEMORY_LIBRARY, 4 * KIB, 256 * KIB, ZCOLL_PATH_MAP, false, false },
	{ KEY(reduce_all), OP_ALLREDUCE, MEMORY_REUSED, 8 * KIB, 4 * MIB, ZCOLL_PATH_SHM, false, true },
	{ KEY(slice), OP_ALLREDUCE, MEMORY_LIBRARY, 32 * KIB, MIB, ZCOLL_PATH_MAP, true, true },
	{ KEY(stream_min), OP_ALLREDUCE, MEMORY_LIBRARY, 512 * KIB, ANY_SIZE, ZCOLL_PATH_MAP, false, false },
	{ KEY(broadcast_min), OP_BROADCAST, MEMORY_LIBRARY, 256 * KIB, ANY_SIZE, ZCOLL_PATH_MAP, false, false },
	{ KEY(cma_min), OP_ALLGATHER, MEMORY_REUSED, 64 * KIB, ANY_SIZE, ZCOLL_PATH_CMA, false, false },
	{ KEY(cma_send_min), OP_SEND, MEMORY_REUSED, 64 * KIB, 16 * MIB, ZCOLL_PATH_CMA, false, false },
	{ KEY(pin_min), OP_ALLREDUCE, MEMORY_REUSED, 4 * KIB, MIB, ZCOLL_PATH_PIN, false, false },
	{ KEY(pin_eager), OP_ALLREDUCE, MEMORY_RENEWED, 64 * KIB, ANY_SIZE, ZCOLL_PATH_PIN, false, false },
	/* clang-format on */
};

static size_t *value_in(struct zcoll_tuning *tuning, const struct trial *trial)
{
	return (size_t *)((char *)tuning + trial->offset);
}

static struct zcoll_comm *open_with(const struct tuner *tuner,
				    const struct trial *trial, size_t value)
{
	struct zcoll_tuning tuning = tuner->tuning;

	/* Keep other paths from being preferred to the one on trial. */
	if (trial->path != ZCOLL_PATH_SHM)
		tuning.map_min = 0;
	tuning.pin_min = trial->path == ZCOLL_PATH_PIN ? 0 : ZCOLL_NEVER;
	*value_in(&tuning, trial) = value;
	return side_open(&tuning);
}

static struct load load_at(const struct tuner *tuner, const struct trial *trial,
			   size_t size)
{
	/* reduce_all is a total over the ranks, and the largest size that is not sliced. */
	if (trial->sliced && !trial->choice)
		size = size / tuner->ranks + sizeof(float);
	return (struct load){ trial->operation, trial->memory, size };
}

/* Returns the value, or 0 if the path cannot be tried. */
static size_t choose(const struct tuner *tuner, const struct trial *trial,
		     size_t present)
{
	const struct load load =
		load_at(tuner, trial, min_size(CHOICE_BYTES, tuner->max_bytes));
	double best_gain = MARGIN;
	size_t best = present;

	for (size_t value = trial->least; value <= trial->most; value *= 2) {
		struct zcoll_comm *sides[2];
		struct outcome outcome;

		if (value == present)
			continue;
		sides[0] = open_with(tuner, trial, value);
		sides[1] = open_with(tuner, trial, present);
		outcome = measure_pair(tuner, sides, &load);
		sides_close(sides);
		if (!(outcome.paths[0] & BIT(trial->path)))
			return 0;
		if (outcome.pairing.ratio > best_gain) {
			best_gain = outcome.pairing.ratio;
			best = value;
		}
	}
	return best;
}

/* Fills @gains with the logarithm of what being above the threshold gains. */
static int measure_gains(const struct tuner *tuner, const struct trial *trial,
			 double *gains)
{
	struct zcoll_comm *sides[2];
	int points = 0;

	sides[0] = open_with(tuner, trial, 0);
	sides[1] = open_with(tuner, trial, ZCOLL_NEVER);
	for (size_t size = trial->least; size <= trial->most; size *= 2) {
		const struct load load = load_at(tuner, trial, size);
		struct outcome outcome;

		if (load_bytes(tuner, &load) > tuner->max_bytes)
			break;
		outcome = measure_pair(tuner, sides, &load);
		if (!(outcome.paths[0] & BIT(trial->path)))
			break;
		gains[points++] = log(outcome.pairing.ratio);
	}
	sides_close(sides);
	return points;
}

/*
 * Returns the threshold with the highest total gain over all sizes, so that one
 * noisy reading does not move it far.
 */
static size_t find_crossing(const struct tuner *tuner,
			    const struct trial *trial, size_t present)
{
	double gains[MAX_POINTS], above = 0, best_gain = 0, present_gain = 0;
	int points = measure_gains(tuner, trial, gains);
	size_t best = trial->least << points;

	for (int point = points - 1; point >= 0; point--) {
		size_t size = trial->least << point;

		above += gains[point];
		if (size >= present)
			present_gain = above;
		if (above > best_gain) {
			best_gain = above;
			best = size;
		}
	}
	if (!points)
		return 0;
	return best_gain - present_gain > log(MARGIN) ? best : present;
}

static void run_trial(struct tuner *tuner, const struct trial *trial)
{
	size_t *value = value_in(&tuner->tuning, trial), found = 0;
	char note[80] = "the default";

	if (trial->sliced && tuner->ranks < 3) {
		snprintf(note, sizeof(note), "not measured: it needs 3 ranks");
	} else if (!trial->choice && trial->least > tuner->max_bytes) {
		snprintf(note, sizeof(note),
			 "not measured: --max-bytes is too low");
	} else {
		found = (trial->choice ? choose : find_crossing)(tuner, trial,
								 *value);
		if (!found)
			snprintf(note, sizeof(note),
				 "not measured: path %s did not run",
				 zcoll_path_name(trial->path));
	}
	if (found && found != *value) {
		snprintf(note, sizeof(note), "in place of %s",
			 zcoll_size_text(*value).text);
		*value = found;
	}
	if (!tuner->rank)
		fprintf(stderr, "%-14s%6s  %s\n", trial->key,
			zcoll_size_text(*value).text, note);
}

void search_thresholds(struct tuner *tuner)
{
	for (size_t i = 0; i < ARRAY_SIZE(trials); i++)
		run_trial(tuner, &trials[i]);
}
