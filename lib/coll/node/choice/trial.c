// SPDX-License-Identifier: MIT
/* The passes of a search, and their verdicts; see trial.h. */
#include "coll/node/choice/trial.h"

/* The first calls of a kind fault their pages in. */
#define COLD_CALLS 2
/* Costs in thousandths. A change stays below the first, and is hopeless above the second. */
#define GAIN 960
#define HOPELESS 1500
/* A rest is this many times as long as what its pass has lost. */
#define REST_FACTOR 200
#define MIN_REST 64
#define MAX_REST (1U << 20)
/* A gap of more than this many calls is the program's own work. */
#define MAX_GAP 4

void zcoll_trial_init(struct zcoll_trial *trial,
		      struct zcoll_choice_record *record)
{
	*trial = (struct zcoll_trial){ .record = record,
				       .calls_left = COLD_CALLS };
}

/* A verdict takes one more call, since the last gap ends only as that begins. */
static bool brings_verdict(const struct zcoll_trial *trial)
{
	return trial->stage >= ZCOLL_PROBING && trial->calls_left == 1;
}

static bool tries_change(const struct zcoll_trial *trial)
{
	return (trial->stage == ZCOLL_PROBING ||
		trial->stage == ZCOLL_TIMING_NEW) &&
	       !brings_verdict(trial);
}

static unsigned int changed(const struct zcoll_trial *trial)
{
	return (trial->chosen & ~zcoll_options_like(trial->option)) |
	       BIT(trial->option);
}

unsigned int zcoll_trial_options(const struct zcoll_trial *trial)
{
	return tries_change(trial) ? changed(trial) : trial->chosen;
}

struct zcoll_timing *zcoll_trial_timing(struct zcoll_trial *trial)
{
	if (trial->stage == ZCOLL_RESTING || brings_verdict(trial))
		return NULL;
	return tries_change(trial) ? &trial->new_timing : &trial->old_timing;
}

/* All but the first are kept in rising order. */
void zcoll_timing_add_call(struct zcoll_timing *timing, uint32_t ns)
{
	unsigned int at = timing->nr++;

	for (; at > 1 && timing->calls[at - 1] > ns; at--)
		timing->calls[at] = timing->calls[at - 1];
	timing->calls[at] = ns;
}

/*
 * The median, without the first call, which finds the caches as other options left them.
 * The least would favour a call for which the other ranks happened to be early.
 */
static uint32_t typical_call(const struct zcoll_timing *timing)
{
	return timing->nr > 1 ? timing->calls[timing->nr / 2] :
				timing->calls[0];
}

void zcoll_timing_add_gap(struct zcoll_timing *timing, uint32_t ns)
{
	timing->gaps[1] =
		min_size(timing->gaps[1], max_size(timing->gaps[0], ns));
	timing->gaps[0] = min_size(timing->gaps[0], ns);
}

static bool is_steady(const struct zcoll_timing *timing, uint64_t call)
{
	return timing->gaps[1] <= MAX_GAP * call &&
	       timing->gaps[1] - timing->gaps[0] <= call / 4;
}

struct zcoll_comparison zcoll_trial_report(const struct zcoll_trial *trial)
{
	const struct zcoll_timing *old = &trial->old_timing;
	const struct zcoll_timing *new = &trial->new_timing;
	struct zcoll_comparison costs;
	uint64_t longer;

	if (!brings_verdict(trial))
		return (struct zcoll_comparison){ 0 };
	costs = (struct zcoll_comparison){ typical_call(new),
					   typical_call(old) };
	longer = max_size(costs.with, costs.without);
	if (!is_steady(old, longer) ||
	    (trial->stage != ZCOLL_PROBING && !is_steady(new, longer)))
		return costs;
	/* The one gap of a probe may be long by chance, so it counts only if it gains. */
	if (new->gaps[0] < old->gaps[0])
		costs.without += old->gaps[0] - new->gaps[0];
	else if (trial->stage != ZCOLL_PROBING)
		costs.with += new->gaps[0] - old->gaps[0];
	return costs;
}

/* Short calls vary more, and cost less. */
static unsigned int timed_calls(const struct zcoll_trial *trial)
{
	size_t block = (size_t)1 << trial->record->size_log2;

	if (trial->stage != ZCOLL_PROBING)
		return block < 64 * KIB ? ZCOLL_MAX_TIMED : block < MIB ? 6 : 4;
	/* Calls overlap, so a new window shows only after the old one has drained. */
	if (BIT(trial->option) & ZCOLL_WINDOW_OPTIONS)
		return 3;
	/* The first call that reads a buffer in place has to map it. */
	return trial->option == ZCOLL_INPUT_DIRECT &&
			       trial->record->in_library ?
		       2 :
		       1;
}

static void enter(struct zcoll_trial *trial, enum zcoll_trial_stage stage)
{
	const struct zcoll_timing none = { .gaps = { UINT32_MAX, UINT32_MAX } };

	trial->stage = stage;
	trial->calls_left = timed_calls(trial) + (stage != ZCOLL_TIMING_OLD);
	if (tries_change(trial))
		trial->new_timing = none;
	else
		trial->old_timing = none;
}

/* Tries the first change on offer from @option on, or ends the pass. */
static void try_from(struct zcoll_trial *trial, unsigned int option)
{
	unsigned int left = trial->old.offered & ~trial->old.ran &
			    ~trial->record->fixed & ~(BIT(option) - 1);

	if (left) {
		trial->option = __builtin_ctz(left);
		enter(trial, ZCOLL_PROBING);
		return;
	}
	trial->stage = ZCOLL_RESTING;
	trial->calls_left = min_size(
		MIN_REST + (size_t)trial->lost * REST_FACTOR / 1000, MAX_REST);
	trial->lost = 0;
	store_relaxed(&trial->record->passes, trial->record->passes + 1);
}

static unsigned int thousandths(uint64_t part, uint64_t whole)
{
	return min_size(part * 1000 / max_size(whole, 1), UINT16_MAX) ?: 1;
}

static void adopt(struct zcoll_trial *trial, struct zcoll_comparison sums)
{
	unsigned int like = zcoll_options_like(trial->option);
	uint16_t *costs = trial->record->costs;

	for (unsigned int option = 0; option < ZCOLL_NR_OPTIONS; option++)
		if (like & BIT(option))
			store_relaxed(
				&costs[option],
				trial->old.ran & ~trial->new.ran &BIT(option) ?
					thousandths(sums.without, sums.with) :
					0);
	trial->chosen = changed(trial);
	trial->old = trial->new;
	trial->old_timing = trial->new_timing;
}

static void give_verdict(struct zcoll_trial *trial,
			 struct zcoll_comparison sums)
{
	unsigned int cost = thousandths(sums.with, sums.without);
	unsigned int limit = trial->stage == ZCOLL_PROBING ? HOPELESS : GAIN;

	if (trial->stage != ZCOLL_CONFIRMING)
		trial->lost +=
			timed_calls(trial) * (max_size(cost, 1000) - 1000);
	/* A buffer may not allow the path that was asked for. */
	if (trial->new.ran == trial->old.ran) {
		try_from(trial, trial->option + 1);
		return;
	}
	if (cost < limit && trial->stage != ZCOLL_CONFIRMING) {
		enter(trial, trial->stage + 1);
		return;
	}
	if (cost < limit)
		adopt(trial, sums);
	else
		store_relaxed(&trial->record->costs[trial->option], cost);
	try_from(trial, trial->option + 1);
}

void zcoll_trial_advance(struct zcoll_trial *trial,
			 struct zcoll_outcome outcome,
			 struct zcoll_comparison sums)
{
	struct zcoll_choice_record *record = trial->record;

	if (tries_change(trial))
		trial->new = outcome;
	else
		trial->old = outcome;
	if (!--trial->calls_left) {
		if (trial->stage == ZCOLL_RESTING)
			enter(trial, ZCOLL_TIMING_OLD);
		else if (trial->stage == ZCOLL_TIMING_OLD)
			try_from(trial, 0);
		else
			give_verdict(trial, sums);
	}
	store_relaxed(&record->calls, record->calls + 1);
	store_relaxed(&record->options, trial->old.ran);
}
