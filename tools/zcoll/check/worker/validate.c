// SPDX-License-Identifier: MIT
/* zcoll check: a worker's calls in one step of validation. */
#include <string.h>

#include "worker.h"

/* A cache may keep a buffer only once it has seen it twice. */
#define WARM_CALLS 2
#define CHURNED_CALLS 2

struct call make_call(const struct worker *worker, const struct step *step,
		      enum zcoll_type type)
{
	struct call call = {
		.comm = worker->comm,
		.rank = worker->place.rank,
		.ranks = worker->place.ranks,
		.operation = step->exercise < NR_OPERATIONS ? step->exercise :
							      OP_ALLREDUCE,
		.type = type,
		.reduction = ZCOLL_SUM,
		.iteration = worker->iteration,
	};

	call.count = max_size(
		step->bytes / call_blocks(&call) / zcoll_type_size(type), 1);
	place_buffers(&call, worker->buffers.in, worker->buffers.out, false);
	return call;
}

/* The @other call is in place, with the last rank as root, and of another type. */
static int validate_operation(struct worker *worker, const struct step *step,
			      bool other)
{
	static const enum zcoll_type types[] = { ZCOLL_F64, ZCOLL_BF16,
						 ZCOLL_I32, ZCOLL_U8,
						 ZCOLL_F16 };
	size_t turn = step->exercise + step->library + step->bytes;
	struct call call =
		make_call(worker, step,
			  other ? types[turn % ARRAY_SIZE(types)] : ZCOLL_F32);
	int err;

	if (call.operation == OP_BARRIER)
		return zcoll_barrier(call.comm, NULL);
	call.root = other ? call.ranks - 1 : 0;
	place_buffers(&call, worker->buffers.in, worker->buffers.out, other);
	prepare_data(&call);
	err = repeat_call(&call, 1);
	if (!err)
		worker->reply.wrong += count_wrong(&call);
	return err;
}

/* The masks leave a random sign, fraction and three bits of exponent in each element. */
static const struct rounding {
	enum operation operation;
	enum zcoll_type type;
	uint64_t random, fixed;
} roundings[] = {
	{ OP_ALLREDUCE, ZCOLL_F32, 0x83ffffff83ffffff, 0x3c0000003c000000 },
	{ OP_REDUCE_SCATTER, ZCOLL_BF16, 0x83ff83ff83ff83ff,
	  0x3c003c003c003c00 },
	{ OP_REDUCE, ZCOLL_F64, 0x807fffffffffffff, 0x3f80000000000000 },
};

/* The input depends only on the step and the rank, so every path gets the same. */
static int digest_rounding(struct worker *worker, struct step step,
			   const struct rounding *rounding)
{
	uint64_t *in = worker->buffers.in, *out = worker->buffers.out;
	uint64_t seed = hash_mix(step.bytes, worker->place.rank);
	size_t in_words, out_words;
	struct call call;
	int err;

	step.exercise = rounding->operation;
	call = make_call(worker, &step, rounding->type);
	in_words = round_up(call_bytes(&call), sizeof(*in)) / sizeof(*in);
	out_words = round_up(call.count * zcoll_type_size(call.type),
			     sizeof(*out)) /
		    sizeof(*out);
	for (size_t i = 0; i < in_words; i++)
		in[i] = (hash_mix(seed, i) & rounding->random) |
			rounding->fixed;
	memset(out, 0, out_words * sizeof(*out));
	err = repeat_call(&call, 1);
	for (size_t i = 0; i < out_words; i++)
		worker->reply.digest = hash_mix(worker->reply.digest, out[i]);
	return err;
}

int validate_step(struct worker *worker, const struct step *step)
{
	int calls = WARM_CALLS + (step->churn ? CHURNED_CALLS : 0), err = 0;

	if (step->exercise == EXERCISE_ROUNDING) {
		for (size_t i = 0; !err && i < ARRAY_SIZE(roundings); i++)
			err = digest_rounding(worker, *step, &roundings[i]);
		return err;
	}
	for (int i = 0; !err && i < calls; i++) {
		worker->iteration++;
		worker->reply.calls++;
		if (i >= WARM_CALLS)
			err = buffers_churn(worker, step->churn);
		if (!err && step->exercise < NR_OPERATIONS)
			err = validate_operation(worker, step,
						 i && !step->churn);
		else if (!err)
			err = validate_form(worker, step);
	}
	return err;
}
