// SPDX-License-Identifier: MIT
/*
 * zcoll trace: aligns the ranks' clocks. No rank leaves a collective before all
 * have entered it, so each collective that two ranks share bounds the offset
 * between their clocks from both sides. A line is fitted between the bounds.
 * Where the drift changes so that no line fits, each half gets its own.
 */
#include <math.h>
#include <stdlib.h>

#include "trace.h"

#define NR_WINDOWS 1024
#define NR_SLOTS 4096
/* Two clocks that NTP slews as fast as it can, in opposite directions. */
#define MAX_DRIFT 1e-3

/* The tightest bounds in one interval, and an estimate from its shortest call. */
struct window {
	struct clock_sample low, high, guess;
	int64_t quickest;
	bool used;
};

/* One rank's record of a collective, kept until the other rank's is read. */
struct slot {
	uint64_t comm, sequence;
	int64_t begin, end;
	const struct part *part;
};

struct fit {
	int64_t first_ns, window_ns;
	int64_t inherited_ns; /* the error of the clocks that it is fitted to */
	struct window windows[NR_WINDOWS];
	struct slot slots[NR_SLOTS];
};

int64_t aligned(const struct clock *clock, int64_t ns)
{
	const struct clock_sample *a = clock->samples,
				  *b = a + clock->nr_samples - 1;

	while (b - a > 1) {
		const struct clock_sample *middle = a + (b - a) / 2;

		*(middle->at <= ns ? &a : &b) = middle;
	}
	if (ns <= a->at)
		return ns + a->offset;
	if (ns >= b->at)
		return ns + b->offset;
	return ns + a->offset +
	       llround((double)(b->offset - a->offset) * (double)(ns - a->at) /
		       (double)(b->at - a->at));
}

static void add_bounds(struct fit *fit, const struct slot *ours,
		       const struct slot *theirs)
{
	int64_t begin = aligned(theirs->part->clock, theirs->begin);
	int64_t end = aligned(theirs->part->clock, theirs->end);
	uint64_t index = (ours->end - fit->first_ns) / fit->window_ns;
	struct window new = {
		.low = { ours->end, begin - ours->end },
		.high = { ours->begin, end - ours->begin },
		.guess = { ours->end, end - ours->end },
		.quickest = end - begin + (ours->end - ours->begin),
		.used = true,
	};
	struct window *old;

	if (index >= NR_WINDOWS)
		return;
	old = &fit->windows[index];
	if (!old->used)
		*old = new;
	if (new.low.offset > old->low.offset)
		old->low = new.low;
	if (new.high.offset < old->high.offset)
		old->high = new.high;
	if (new.quickest < old->quickest) {
		old->quickest = new.quickest;
		old->guess = new.guess;
	}
}

/* Reads @part's next successful collective of those that @other takes part in. */
static bool step(struct fit *fit, struct part *part, const struct part *other)
{
	const struct zcoll_part_record *record = &part->record;
	struct slot new, *old;

	do {
		if (!part_next(part))
			return false;
	} while (!record->sequence || !record->outcome.end_ns ||
		 record->outcome.error || !part_has_comm(other, record->comm));

	new = (struct slot){ record->comm, record->sequence, record->begin_ns,
			     record->outcome.end_ns, part };
	old = &fit->slots[(new.comm + new.sequence) % NR_SLOTS];
	if (old->part != other || old->comm != new.comm ||
	    old->sequence != new.sequence)
		*old = new;
	else if (other->clock->method)
		add_bounds(fit, &new, old);
	else
		add_bounds(fit, old, &new);
	return true;
}

static int shared_comms(const struct part *a, const struct part *b)
{
	int nr = 0;

	for (size_t i = 0; i < COMM_WORDS; i++)
		nr += __builtin_popcountll(a->comms[i] & b->comms[i]);
	return nr;
}

/* Takes bounds from the aligned part that shares most communicators with @part. */
static void gather_bounds(struct fit *fit, struct parts *parts,
			  struct part *part)
{
	int most = 0, all = shared_comms(part, part);
	struct part *other = NULL;

	for (size_t i = 0; i < parts->nr && most < all; i++) {
		struct part *next = &parts->part[i];
		int nr = next->clock->method ? shared_comms(part, next) : 0;

		if (nr > most) {
			most = nr;
			other = next;
		}
	}
	if (!other)
		return;
	if (other->clock->error_ns < 0 ||
	    (fit->inherited_ns >= 0 &&
	     other->clock->error_ns > fit->inherited_ns))
		fit->inherited_ns = other->clock->error_ns;
	part_rewind(part);
	part_rewind(other);
	for (bool more = true; more;) {
		more = step(fit, part, other);
		more |= step(fit, other, part);
	}
}

/* How far @sample is above the line of slope @drift through @origin. */
static double above(struct clock_sample sample, struct clock_sample origin,
		    double drift)
{
	return (double)(sample.offset - origin.offset) -
	       drift * (double)(sample.at - origin.at);
}

/* The lines of one slope that keep all bounds, as heights above the first guess. */
struct band {
	double low, high;
};

static struct band band_of(const struct window *windows, size_t nr,
			   double drift)
{
	struct band band = { -INFINITY, INFINITY };

	for (size_t i = 0; i < nr; i++) {
		band.low = fmax(band.low,
				above(windows[i].low, windows->guess, drift));
		band.high = fmin(band.high,
				 above(windows[i].high, windows->guess, drift));
	}
	return band;
}

static double width_of(const struct window *windows, size_t nr, double drift)
{
	struct band band = band_of(windows, nr, drift);

	return band.high - band.low;
}

/*
 * Returns 0 if the bounds allow that, else the slope of the widest band. The
 * width is concave in the slope, so a ternary search finds it.
 */
static double find_drift(const struct window *windows, size_t nr)
{
	double least = -MAX_DRIFT, most = MAX_DRIFT;

	if (width_of(windows, nr, 0) >= 0)
		return 0;
	while (most - least > 1e-13) {
		double third = (most - least) / 3;

		if (width_of(windows, nr, least + third) <
		    width_of(windows, nr, most - third))
			least += third;
		else
			most -= third;
	}
	return least;
}

static int compare_doubles(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

/*
 * A rank that is always late makes the band lopsided, so its middle would hide
 * half of the delay. Ranks leave a collective together however they entered, so
 * the estimate uses the end times.
 */
static double median_guess(const struct window *windows, size_t nr,
			   double drift)
{
	double heights[NR_WINDOWS];

	for (size_t i = 0; i < nr; i++)
		heights[i] = above(windows[i].guess, windows->guess, drift);
	qsort(heights, nr, sizeof(*heights), compare_doubles);
	return heights[nr / 2];
}

static void add_sample(struct clock *clock, int64_t at, int64_t offset)
{
	clock->samples = resize(clock->samples, clock->nr_samples + 1,
				sizeof(struct clock_sample));
	clock->samples[clock->nr_samples++] =
		(struct clock_sample){ at, offset };
}

/* Adds samples at @from and @to, and between them if one line does not fit. */
static void fit_lines(struct clock *clock, const struct window *windows,
		      size_t nr, int64_t from, int64_t to)
{
	double drift = find_drift(windows, nr), height, error;
	struct band band = band_of(windows, nr, drift);
	struct clock_sample origin = windows->guess;
	size_t half = nr / 2;

	if (band.low > band.high && half) {
		fit_lines(clock, windows, half, from,
			  windows[half - 1].guess.at);
		fit_lines(clock, windows + half, nr - half,
			  windows[half].guess.at, to);
		return;
	}
	height = median_guess(windows, nr, drift);
	height = fmin(fmax(height, band.low), band.high);
	error = fmax(fabs(height - band.low), band.high - height);
	if (error > (double)clock->error_ns)
		clock->error_ns = llround(error);
	add_sample(clock, from,
		   origin.offset + llround(height +
					   drift * (double)(from - origin.at)));
	add_sample(clock, to,
		   origin.offset +
			   llround(height + drift * (double)(to - origin.at)));
}

static bool align_by_collectives(struct parts *parts, struct clock *clock)
{
	struct fit *fit = zeroed(1, sizeof(*fit));
	int64_t first = INT64_MAX, last = 0;
	size_t nr = 0;

	for (size_t i = 0; i < parts->nr; i++) {
		const struct part *part = &parts->part[i];

		if (part->clock == clock && part->first_ns < first)
			first = part->first_ns;
		if (part->clock == clock && part->last_ns > last)
			last = part->last_ns;
	}
	fit->first_ns = first;
	fit->window_ns = (last - first) / NR_WINDOWS + 1;
	for (size_t i = 0; i < parts->nr; i++)
		if (parts->part[i].clock == clock)
			gather_bounds(fit, parts, &parts->part[i]);

	for (size_t i = 0; i < NR_WINDOWS; i++)
		if (fit->windows[i].used)
			fit->windows[nr++] = fit->windows[i];
	if (nr) {
		fit_lines(clock, fit->windows, nr, first, last);
		clock->method = "collectives";
		clock->error_ns = fit->inherited_ns < 0 ?
					  -1 :
					  clock->error_ns + fit->inherited_ns;
	}
	free(fit);
	return nr;
}

static int64_t wall_offset(const struct part *part)
{
	return part->header.wall_ns - part->header.start_ns;
}

static void align_by_wall(const struct part *part, const struct part *first)
{
	add_sample(part->clock, 0, wall_offset(part) - wall_offset(first));
	part->clock->method = part == first ? "reference" : "wall";
	part->clock->error_ns = part == first ? 0 : -1;
}

void align_clocks(struct parts *parts)
{
	parts->clocks = zeroed(parts->nr, sizeof(*parts->clocks));
	for (size_t i = 0; i < parts->nr; i++) {
		size_t same = 0;

		while (parts->part[same].header.clock !=
		       parts->part[i].header.clock)
			same++;
		parts->part[i].clock = &parts->clocks[same];
	}

	/* Align one clock by wall time, then all that collectives link to it; repeat. */
	for (size_t seed = 0; seed < parts->nr; seed++) {
		bool progress = !parts->part[seed].clock->method;

		if (progress)
			align_by_wall(&parts->part[seed], parts->part);
		while (progress) {
			progress = false;
			for (size_t i = seed; i < parts->nr; i++) {
				struct clock *clock = &parts->clocks[i];

				if (parts->part[i].clock == clock &&
				    !clock->method)
					progress |= align_by_collectives(parts,
									 clock);
			}
		}
	}
}
