/* SPDX-License-Identifier: MIT */
/*
 * Paired timing. A machine's speed can drift severalfold within seconds, so two
 * separate runs cannot be compared. Short batches of the two sides alternate
 * instead, and the result is the median of the neighbours' ratios.
 */
#ifndef ZCOLL_BENCH_TIMING_H
#define ZCOLL_BENCH_TIMING_H

/*
 * Runs @calls calls of a side and returns the seconds for one. All ranks must
 * get the same answer, as they plan their next batches from it.
 */
typedef double batch_fn(void *side, long calls);

struct pairing {
	double seconds[2]; /* medians, for a call of each side */
	double ratio; /* side 1's time over side 0's: the median */
	double ratio_low; /* and the quartiles */
	double ratio_high;
	int pairs;
};

#define MAX_SIDES 9

/* Sides that run one after another, in rounds. */
struct turns {
	batch_fn *batch;
	void *sides[MAX_SIDES];
	int count;
	int reference; /* the side that is side 1 of every pairing */
	double seconds; /* to time, over all sides */
	int min_rounds;
};

/* Fills in a pairing for each side, in which it is side 0. */
void take_turns(const struct turns *turns, struct pairing *pairings);

/* Turns of two sides, until about @seconds have been timed. */
struct pairing pair_sides(batch_fn *batch, void *side0, void *side1,
			  double seconds);
double now_seconds(void);

#endif /* ZCOLL_BENCH_TIMING_H */
