// SPDX-License-Identifier: MIT
/* Paired timing, as timing.h describes it. */
#include <stdlib.h>
#include <time.h>

#include "timing.h"

#define BATCH_SECONDS 0.001
#define MIN_PAIRS 10
#define MAX_PAIRS 4096

double now_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int by_value(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

static double quantile(double *vals, int count, double fraction)
{
	double at = fraction * (count - 1);
	int below = (int)at;

	qsort(vals, count, sizeof(*vals), by_value);
	return vals[below] + (at - below) * (vals[below + 1] - vals[below]);
}

/* Two long batches in a row are needed: one may be a first touch, or a stall. */
static long calls_per_batch(const struct turns *turns)
{
	long calls = 1;

	for (int long_enough = 0; long_enough < 2;) {
		double round = 0;

		for (int i = 0; i < turns->count; i++)
			round += turns->batch(turns->sides[i], calls);
		if (round * (double)calls >= turns->count * BATCH_SECONDS) {
			long_enough++;
		} else {
			long_enough = 0;
			calls *= 2;
		}
	}
	return calls;
}

void take_turns(const struct turns *turns, struct pairing *pairings)
{
	static double times[MAX_SIDES][MAX_PAIRS + 1],
		ratios[MAX_SIDES][MAX_PAIRS + 1];
	long calls = calls_per_batch(turns);
	double left = turns->seconds;
	int n;

	for (n = 0; n < turns->min_rounds || (left > 0 && n < MAX_PAIRS); n++) {
		for (int turn = 0; turn < turns->count; turn++) {
			/* No side always follows the same other. */
			int i = n % 2 ? turns->count - 1 - turn : turn;

			times[i][n] = turns->batch(turns->sides[i], calls);
			left -= times[i][n] * (double)calls;
		}
		for (int i = 0; i < turns->count; i++)
			ratios[i][n] = times[turns->reference][n] / times[i][n];
	}
	for (int i = 0; i < turns->count; i++)
		pairings[i] = (struct pairing){
			.seconds = { quantile(times[i], n, 0.5),
				     quantile(times[turns->reference], n,
					      0.5) },
			.ratio = quantile(ratios[i], n, 0.5),
			.ratio_low = quantile(ratios[i], n, 0.25),
			.ratio_high = quantile(ratios[i], n, 0.75),
			.pairs = n,
		};
}

struct pairing pair_sides(batch_fn *batch, void *side0, void *side1,
			  double seconds)
{
	struct turns turns = {
		batch, { side0, side1 }, 2, 1, seconds, MIN_PAIRS
	};
	struct pairing pairings[2];

	take_turns(&turns, pairings);
	return pairings[0];
}
