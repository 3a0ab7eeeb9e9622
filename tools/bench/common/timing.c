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
static long calls_per_batch(batch_fn *batch, void *sides[2])
{
	long calls = 1;

	for (int long_enough = 0; long_enough < 2;) {
		double both = batch(sides[0], calls);

		both += batch(sides[1], calls);
		if (both * (double)calls >= 2 * BATCH_SECONDS) {
			long_enough++;
		} else {
			long_enough = 0;
			calls *= 2;
		}
	}
	return calls;
}

/* Runs until about @seconds have been timed. */
struct pairing pair_sides(batch_fn *batch, void *side0, void *side1,
			  double seconds)
{
	static double times[2][MAX_PAIRS], ratios[MAX_PAIRS];
	void *sides[2] = { side0, side1 };
	long calls = calls_per_batch(batch, sides);
	int n;

	for (n = 0; n < MIN_PAIRS || (seconds > 0 && n < MAX_PAIRS); n++) {
		int first = n % 2; /* neither side always follows the other */

		times[first][n] = batch(sides[first], calls);
		times[!first][n] = batch(sides[!first], calls);
		ratios[n] = times[1][n] / times[0][n];
		seconds -= (times[0][n] + times[1][n]) * (double)calls;
	}
	return (struct pairing){
		.seconds = { quantile(times[0], n, 0.5),
			     quantile(times[1], n, 0.5) },
		.ratio = quantile(ratios, n, 0.5),
		.ratio_low = quantile(ratios, n, 0.25),
		.ratio_high = quantile(ratios, n, 0.75),
		.pairs = n,
	};
}
