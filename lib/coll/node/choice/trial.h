/* SPDX-License-Identifier: MIT */
/*
 * The search for the fastest options for one kind of call.
 *
 * A pass times a few calls with the options in force, and then tries each single
 * change that is on offer. One call shows whether the change is hopeless; if not, a few
 * more are timed. A change that gains is confirmed against a second timing of the old
 * options, and then stays.
 * Between passes the search rests, for so
 * long that the time lost to bad changes is a small share of these calls' time.
 *
 * A call's cost includes its effect on the program: the gap before the next large
 * call, in which the program reads the output and rewrites the input. That can double
 * the cost of letting peers read an input in place. The gap counts only where it is
 * short and steady enough to be compared.
 *
 * Timings are a rank's own. All else is the same on all ranks, since it follows from
 * the calls that they have agreed on and from the sums of their reports.
 */
#ifndef ZCOLL_COLL_NODE_CHOICE_TRIAL_H
#define ZCOLL_COLL_NODE_CHOICE_TRIAL_H

#include "base/tuning.h"
#include "base/recorder_layout.h"

#define ZCOLL_MAX_TIMED 8

/* The times of @nr calls, and the two least gaps after them, in nanoseconds. */
struct zcoll_timing {
	unsigned int nr;
	uint32_t calls[ZCOLL_MAX_TIMED];
	uint32_t gaps[2];
};

/* The options that a call @ran with, and all that were @offered to it. */
struct zcoll_outcome {
	unsigned int ran;
	unsigned int offered;
};

/* The cost of a call with the change that is on trial, and without it. */
struct zcoll_comparison {
	uint64_t with;
	uint64_t without;
};

enum zcoll_trial_stage {
	ZCOLL_RESTING,
	ZCOLL_TIMING_OLD,
	ZCOLL_PROBING,
	ZCOLL_TIMING_NEW,
	ZCOLL_CONFIRMING,
};

/**
 * struct zcoll_trial - the state of the search
 * @record: what tools see of it
 * @stage: what the next calls are for
 * @calls_left: in this stage
 * @chosen: the changes that have stayed; thresholds decide the rest
 * @option: the change on trial
 * @lost: the time that this pass has lost, in thousandths of a call
 * @old: the last call with the @chosen options
 * @new: the last call with the change
 * @old_timing: of calls with the @chosen options
 * @new_timing: of calls with the change
 */
struct zcoll_trial {
	struct zcoll_choice_record *record;
	enum zcoll_trial_stage stage;
	unsigned int calls_left;
	unsigned int chosen;
	enum zcoll_option option;
	unsigned int lost;
	struct zcoll_outcome old, new;
	struct zcoll_timing old_timing, new_timing;
};

void zcoll_trial_init(struct zcoll_trial *trial,
		      struct zcoll_choice_record *record);

/* The options for the next call. */
unsigned int zcoll_trial_options(const struct zcoll_trial *trial);

/* Where the next call's time and gap go, or NULL if it is not to be timed. */
struct zcoll_timing *zcoll_trial_timing(struct zcoll_trial *trial);

void zcoll_timing_add_call(struct zcoll_timing *timing, uint32_t ns);
void zcoll_timing_add_gap(struct zcoll_timing *timing, uint32_t ns);

/* Our report for the next call: zeroes, unless that call brings a verdict. */
struct zcoll_comparison zcoll_trial_report(const struct zcoll_trial *trial);

/* After each call. @sums are those of all ranks' reports. */
void zcoll_trial_advance(struct zcoll_trial *trial,
			 struct zcoll_outcome outcome,
			 struct zcoll_comparison sums);

#endif /* ZCOLL_COLL_NODE_CHOICE_TRIAL_H */
