// SPDX-License-Identifier: MIT
/*
 * Runs all ranks' plans on symbols, with no buffering. One schedule stands for
 * all: pairing is fixed, a step that can start stays able to, and unordered steps
 * have been shown not to touch each other's data.
 */
#include <stdlib.h>

#include <zcoll/zcoll.h>

#include "base/error.h"
#include "plan/verify/proof.h"

/**
 * struct lane - the progress of one lane
 * @rank: whose lane it is
 * @next: the first step that has not started
 * @end: of its steps
 * @pending: transfers that wait for their partners
 * @ready: the next lane that can go on
 * @arrived: in a barrier, the ranks that must have arrived before @next starts;
 *           then, a second set, those that its next fence will add
 */
struct lane {
	int rank;
	size_t next;
	size_t end;
	size_t pending;
	struct lane *ready;
	uint64_t *arrived;
};

struct rank_state {
	struct zcoll_symbol *buffer[ZCOLL_NR_BUFFERS];
	struct lane *lanes;
	uint64_t *arrived;
};

struct run {
	const struct zcoll_steps *plans;
	const struct zcoll_problem *problems;
	int size;
	size_t words; /* in a set of ranks; 0 but in a barrier */
	struct rank_state *states;
	uint32_t **partners;
	struct lane *ready;
};

static int check_alone(const struct zcoll_steps *plan,
		       const struct zcoll_problem *problem)
{
	const struct zcoll_traits *traits = traits_of(problem);
	size_t in = zcoll_problem_in_count(problem);
	size_t out = zcoll_problem_out_count(problem);
	struct zcoll_overlay overlay = {};
	const char *how = "";
	int rank = problem->rank, err;

	err = zcoll_steps_validate(plan, problem->topology->size, in, out);
	if (!err && in && out && problem->pattern != ZCOLL_PATTERN_ALLTOALL) {
		if (traits->in_blocks)
			overlay.out =
				block_start(problem, problem->in_bounds, rank);
		if (traits->out_blocks)
			overlay.in =
				block_start(problem, problem->out_bounds, rank);
		how = ", in place";
		err = zcoll_steps_check_overlay(plan, &overlay);
	}
	if (err != -EINVAL)
		return err;
	return zcoll_error(-EPROTO, "rank %d%s: %s", rank, how,
			   zcoll_last_error());
}

static void make_ready(struct run *run, struct lane *lane)
{
	lane->ready = run->ready;
	run->ready = lane;
}

static void start_lanes(struct run *run, int rank)
{
	const struct zcoll_steps *plan = &run->plans[rank];
	struct rank_state *state = &run->states[rank];

	for (size_t i = 0; i < plan->nr; i++) {
		struct lane *lane = &state->lanes[plan->step[i].lane];

		if (!lane->end) {
			lane->rank = rank;
			lane->next = i;
			lane->arrived = state->arrived +
					2 * run->words * plan->step[i].lane;
			if (run->words)
				lane->arrived[rank / 64] = UINT64_C(1)
							   << rank % 64;
			make_ready(run, lane);
		}
		lane->end = i + 1;
	}
}

static int init_rank(struct run *run, int rank)
{
	const struct zcoll_steps *plan = &run->plans[rank];
	struct rank_state *state = &run->states[rank];
	const size_t lengths[ZCOLL_NR_BUFFERS] = {
		[ZCOLL_IN] = zcoll_problem_in_count(&run->problems[rank]),
		[ZCOLL_OUT] = zcoll_problem_out_count(&run->problems[rank]),
		[ZCOLL_TMP] = plan->extent[ZCOLL_TMP],
		[ZCOLL_ACC] = plan->extent[ZCOLL_ACC],
	};

	for (int i = ZCOLL_IN; i < ZCOLL_NR_BUFFERS; i++) {
		if (lengths[i] >> ZCOLL_COLUMN_BITS)
			return zcoll_error(
				-E2BIG, "%zu elements are too many for a proof",
				lengths[i]);
		state->buffer[i] =
			calloc(lengths[i] + 1, sizeof(*state->buffer[i]));
		if (!state->buffer[i])
			return zcoll_no_memory();
	}
	state->lanes = calloc(plan->nr_lanes + 1, sizeof(*state->lanes));
	state->arrived =
		calloc(2 * run->words * plan->nr_lanes + 1, sizeof(uint64_t));
	run->partners[rank] = calloc(plan->nr + 1, sizeof(uint32_t));
	if (!state->lanes || !state->arrived || !run->partners[rank])
		return zcoll_no_memory();
	for (size_t i = 0; i < lengths[ZCOLL_IN]; i++)
		state->buffer[ZCOLL_IN][i] = input_symbol(rank, i);
	start_lanes(run, rank);
	return 0;
}

static struct zcoll_symbol *symbols(const struct run *run, int rank,
				    struct zcoll_place place)
{
	if (!place.buffer)
		return NULL;
	return run->states[rank].buffer[place.buffer] + place.offset;
}

static const char *bad_operand(const struct zcoll_symbol *operand)
{
	if (!operand->form)
		return "reads what was never written";
	if (operand->form == ZCOLL_FINAL)
		return "reduces a result that has been rounded already";
	return NULL;
}

/* @message is what a receive gets. Returns what is wrong, if anything. */
static const char *compute(const struct run *run, int rank,
			   const struct zcoll_step *step,
			   const struct zcoll_symbol *message)
{
	const struct zcoll_symbol *left = symbols(run, rank, step->left);
	const struct zcoll_symbol *right = symbols(run, rank, step->right);
	struct zcoll_symbol *to = symbols(run, rank, step->to);
	bool moves = step->kind == ZCOLL_STEP_COPY ||
		     step->kind == ZCOLL_STEP_RECV;

	if (!left)
		left = message;
	else if (!right)
		right = message;
	for (size_t i = 0; left && to && i < step->count; i++) {
		struct zcoll_symbol result = left[i];
		const char *flaw = bad_operand(&left[i]);

		if (moves && result.form) {
			to[i] = result;
			continue;
		}
		if (!flaw && right)
			flaw = bad_operand(&right[i]);
		if (flaw)
			return flaw;
		if (right && right[i].column != result.column)
			return "combines different elements of the inputs";
		if (right)
			result = join_symbols(result, right[i]);
		result.form = step->to.buffer == ZCOLL_ACC ? ZCOLL_PARTIAL :
							     ZCOLL_FINAL;
		to[i] = result;
	}
	return NULL;
}

static int data_error(int rank, size_t index, const char *flaw)
{
	if (!flaw)
		return 0;
	return zcoll_error(-EPROTO, "wrong data: rank %d step %zu %s", rank,
			   index, flaw);
}

static int deliver(struct run *run, struct lane *from, size_t i,
		   struct lane *to, size_t j)
{
	const struct zcoll_step *send = &run->plans[from->rank].step[i];
	const struct zcoll_symbol *message =
		symbols(run, from->rank, send->left);

	for (size_t k = 0; k < run->words; k++)
		to->arrived[run->words + k] |= from->arrived[k];
	for (size_t k = 0; k < send->count; k++) {
		if (!message[k].form)
			return data_error(from->rank, i,
					  "sends what was never written");
		if (message[k].form == ZCOLL_RAW && run->problems->scaled)
			return data_error(from->rank, i,
					  "sends input that is not yet scaled");
	}
	return data_error(to->rank, j,
			  compute(run, to->rank, &run->plans[to->rank].step[j],
				  message));
}

static int start_transfer(struct run *run, struct lane *lane, size_t index)
{
	const struct zcoll_step *step = &run->plans[lane->rank].step[index];
	size_t partner = run->partners[lane->rank][index];
	struct lane *other =
		&run->states[step->peer]
			 .lanes[run->plans[step->peer].step[partner].lane];

	if (partner >= other->next) {
		lane->pending++;
		return 0;
	}
	if (!--other->pending && other != lane)
		make_ready(run, other);
	if (step->kind == ZCOLL_STEP_SEND)
		return deliver(run, lane, index, other, partner);
	return deliver(run, other, partner, lane, index);
}

static int advance(struct run *run, struct lane *lane)
{
	int err = 0;

	for (; lane->next < lane->end && !err; lane->next++) {
		const struct zcoll_step *step =
			&run->plans[lane->rank].step[lane->next];

		if (step->fence && lane->pending)
			break;
		for (size_t k = 0; step->fence && k < run->words; k++)
			lane->arrived[k] |= lane->arrived[run->words + k];
		if (zcoll_step_is_transfer(step))
			err = start_transfer(run, lane, lane->next);
		else
			err = data_error(lane->rank, lane->next,
					 compute(run, lane->rank, step, NULL));
	}
	return err;
}

static int check_finished(const struct run *run, int rank)
{
	const struct zcoll_steps *plan = &run->plans[rank];

	for (uint32_t i = 0; i < plan->nr_lanes; i++) {
		const struct lane *lane = &run->states[rank].lanes[i];

		if (lane->next < lane->end)
			return zcoll_error(
				-EPROTO,
				"deadlock: rank %d waits for ever at the fence of step %zu",
				rank, lane->next);
	}
	return 0;
}

static int check_all_arrived(const struct run *run, int rank)
{
	size_t nr_sets = 2 * (size_t)run->plans[rank].nr_lanes;
	const uint64_t *sets = run->states[rank].arrived;

	for (int other = 0; other < run->size; other++) {
		bool arrived = other == rank;

		for (size_t i = 0; i < nr_sets; i++)
			arrived |= sets[i * run->words + other / 64] >>
					   other % 64 &
				   1;
		if (!arrived)
			return zcoll_error(
				-EPROTO,
				"wrong result: rank %d may leave the barrier before rank %d has come",
				rank, other);
	}
	return 0;
}

static int prove(struct run *run, enum zcoll_order order)
{
	int err = 0;

	for (int rank = 0; rank < run->size && !err; rank++) {
		err = check_alone(&run->plans[rank], &run->problems[rank]);
		if (!err)
			err = init_rank(run, rank);
	}
	if (!err)
		err = zcoll_steps_pair(run->plans, run->size, run->partners);
	while (run->ready && !err) {
		struct lane *lane = run->ready;

		run->ready = lane->ready;
		err = advance(run, lane);
	}
	for (int rank = 0; rank < run->size && !err; rank++)
		err = check_finished(run, rank);
	for (int rank = 0; rank < run->size && !err; rank++) {
		if (run->words)
			err = check_all_arrived(run, rank);
		else
			err = zcoll_verify_output(
				run->problems, rank, order,
				run->plans[rank].divisor,
				run->states[rank].buffer[ZCOLL_OUT]);
	}
	return err;
}

int zcoll_steps_prove(const struct zcoll_steps *plans,
		      const struct zcoll_problem *problems,
		      enum zcoll_order order)
{
	struct run run = { .plans = plans,
			   .problems = problems,
			   .size = problems->topology->size };
	int err;

	if (problems->pattern == ZCOLL_PATTERN_BARRIER)
		run.words = (run.size + 63) / 64;
	run.states = calloc(run.size, sizeof(*run.states));
	run.partners = calloc(run.size, sizeof(*run.partners));
	err = run.states && run.partners ? prove(&run, order) :
					   zcoll_no_memory();
	for (int rank = 0; run.states && run.partners && rank < run.size;
	     rank++) {
		for (int i = 0; i < ZCOLL_NR_BUFFERS; i++)
			free(run.states[rank].buffer[i]);
		free(run.states[rank].lanes);
		free(run.states[rank].arrived);
		free(run.partners[rank]);
	}
	free(run.states);
	free(run.partners);
	return err;
}
