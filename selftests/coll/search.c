// SPDX-License-Identifier: MIT
/* The search for options, on a simulated machine whose costs the test sets. */
#include <kselftest_harness.h>

#include "../harness/buffer.h"
#undef KIB
#undef MIB
#undef ARRAY_SIZE
#include "coll/node/choice/trial.h"

#define DEFAULTS                                              \
	(BIT(ZCOLL_INPUT_DIRECT) | BIT(ZCOLL_OUTPUT_CACHED) | \
	 BIT(ZCOLL_REDUCE_WHOLE))
#define CALL_NS 100000

/**
 * struct machine - all but @noise is in percent of CALL_NS
 * @call: what each option adds to a call
 * @gap: and to the gap after it
 * @base_gap: the gap without that
 * @noise: the most by which a gap varies, in nanoseconds
 */
struct machine {
	int call[ZCOLL_NR_OPTIONS];
	int gap[ZCOLL_NR_OPTIONS];
	int base_gap;
	unsigned int noise;
};

static struct zcoll_choice_record record;
static struct zcoll_trial trial;
static uint64_t random_state;

static void begin(unsigned int size_log2, unsigned int fixed)
{
	record = (struct zcoll_choice_record){ .size_log2 = size_log2,
					       .fixed = fixed };
	zcoll_trial_init(&trial, &record);
}

/* The ways to write a stage matter, and are on offer, only to a staged input. */
static struct zcoll_outcome outcome_of(unsigned int options)
{
	struct zcoll_outcome outcome = { DEFAULTS,
					 ZCOLL_INPUT_OPTIONS |
						 ZCOLL_OUTPUT_OPTIONS |
						 ZCOLL_REDUCE_OPTIONS };

	if (options & BIT(ZCOLL_INPUT_STAGED)) {
		outcome.ran |= BIT(ZCOLL_STAGE_MEMCPY);
		outcome.offered |= ZCOLL_STAGE_OPTIONS;
	}
	for (int option = 0; option < ZCOLL_NR_OPTIONS; option++)
		if (options & outcome.offered & BIT(option))
			outcome.ran =
				(outcome.ran & ~zcoll_options_like(option)) |
				BIT(option);
	return outcome;
}

/* Returns the mean time of @calls calls, without their gaps, in percent. */
static double run(const struct machine *machine, int calls)
{
	double total = 0;

	for (int i = 0; i < calls; i++) {
		const struct zcoll_comparison report =
			zcoll_trial_report(&trial);
		const struct zcoll_outcome outcome =
			outcome_of(zcoll_trial_options(&trial));
		struct zcoll_timing *timing = zcoll_trial_timing(&trial);
		int call = 100, gap = machine->base_gap;

		for (int option = 0; option < ZCOLL_NR_OPTIONS; option++) {
			if (!(outcome.ran & BIT(option)))
				continue;
			call += machine->call[option];
			gap += machine->gap[option];
		}
		random_state = mix64(random_state);
		if (timing) {
			zcoll_timing_add_call(timing, CALL_NS / 100 * call);
			zcoll_timing_add_gap(
				timing,
				CALL_NS / 100 * gap +
					random_state % (machine->noise + 1));
		}
		zcoll_trial_advance(&trial, outcome, report);
		total += call;
	}
	return total / calls;
}

static const struct machine staging_wins = {
	.call = { [ZCOLL_INPUT_STAGED] = -20,
		  [ZCOLL_STAGE_STREAM] = -20,
		  [ZCOLL_STAGE_STRING] = 20,
		  [ZCOLL_OUTPUT_STREAM] = 300,
		  [ZCOLL_REDUCE_SLICED] = -1 },
};

TEST(one_pass_finds_the_best_and_says_why)
{
	begin(20, 0);
	run(&staging_wins, 64);
	EXPECT_EQ(1, record.passes);
	EXPECT_EQ(BIT(ZCOLL_INPUT_STAGED) | BIT(ZCOLL_STAGE_STREAM) |
			  BIT(ZCOLL_OUTPUT_CACHED) | BIT(ZCOLL_REDUCE_WHOLE),
		  record.options);
	EXPECT_EQ(1250, record.costs[ZCOLL_INPUT_DIRECT]);
	EXPECT_EQ(6000, record.costs[ZCOLL_OUTPUT_STREAM]);
	/* Too small a gain to be told from noise. */
	EXPECT_EQ(983, record.costs[ZCOLL_REDUCE_SLICED]);
}

TEST(looking_again_costs_under_one_percent)
{
	for (unsigned int size_log2 = 12; size_log2 <= 24; size_log2 += 6) {
		begin(size_log2, 0);
		run(&staging_wins, 100);
		EXPECT_TRUE(run(&staging_wins, 100000) < 60 * 1.01);
		EXPECT_LT(20, record.passes);
	}
}

TEST(a_change_of_the_machine_is_followed)
{
	const struct machine later = { .call[ZCOLL_INPUT_STAGED] = 50 };

	begin(20, 0);
	run(&staging_wins, 100);
	run(&later, 3000);
	EXPECT_EQ(DEFAULTS, record.options);
}

TEST(a_steady_gap_counts)
{
	const struct machine machine = { .call[ZCOLL_INPUT_STAGED] = 20,
					 .gap[ZCOLL_INPUT_DIRECT] = 100,
					 .base_gap = 10 };

	begin(20, 0);
	run(&machine, 64);
	EXPECT_TRUE(record.options & BIT(ZCOLL_INPUT_STAGED));
}

/* The program's own work between calls must not make a slow option win. */
TEST(a_gap_that_varies_seldom_misleads)
{
	struct machine machine = { .call = { [ZCOLL_INPUT_STAGED] = 40,
					     [ZCOLL_OUTPUT_STREAM] = 40,
					     [ZCOLL_REDUCE_SLICED] = 40 } };

	for (machine.noise = CALL_NS / 4; machine.noise < 300 * CALL_NS;
	     machine.noise *= 2) {
		begin(20, 0);
		EXPECT_TRUE(run(&machine, 400000) < 104)
		TH_LOG("with a noise of %u ns", machine.noise);
	}
}

TEST(what_is_fixed_is_not_tried)
{
	begin(20, ZCOLL_INPUT_OPTIONS | ZCOLL_OUTPUT_OPTIONS);
	EXPECT_TRUE(run(&staging_wins, 1000) > 99);
	EXPECT_EQ(DEFAULTS, record.options);
	EXPECT_EQ(0, record.costs[ZCOLL_OUTPUT_STREAM]);
}

TEST_HARNESS_MAIN
