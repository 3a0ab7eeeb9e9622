// SPDX-License-Identifier: MIT
/*
 * zcoll check: known answers for the calls that zcoll bench lacks: messages, scans
 * and uneven blocks.
 *
 * Each element of a block is a factor times an odd word, which depends on the
 * iteration, the block's taker and the index. Rank r gives with factor r + 1, so a
 * sum over ranks has the sum of their factors, modulo 2^32.
 */
#include <string.h>

#include "worker.h"

/* The taker of a block that goes to every rank. */
#define ANYONE (-1)

static uint32_t word(uint64_t seed, size_t index)
{
	return (uint32_t)((seed + index * UINT64_C(0x9e3779b97f4a7c15)) >> 32) |
	       1;
}

/* The factor of a sum over the first @ranks. */
static uint32_t summed(int ranks)
{
	return (uint32_t)ranks * (ranks + 1) / 2;
}

/* Writes our block for @taker at @in, and returns its end. */
static uint32_t *give(const struct worker *worker, uint32_t *in, size_t count,
		      int taker)
{
	uint64_t seed = hash_mix(worker->iteration, taker);
	uint32_t factor = worker->place.rank + 1;

	for (size_t i = 0; i < count; i++)
		in[i] = factor * word(seed, i);
	return in + count;
}

/* Counts the wrong elements of the block at @out, and returns its end. */
static const uint32_t *expect(struct worker *worker, const uint32_t *out,
			      size_t count, int taker, uint32_t factor)
{
	uint64_t seed = hash_mix(worker->iteration, taker), wrong = 0;

	for (size_t i = 0; i < count; i++)
		wrong += out[i] != factor * word(seed, i);
	worker->reply.wrong += wrong;
	return out + count;
}

int send_and_receive(const struct worker *worker, size_t count)
{
	const struct zcoll_message messages[] = {
		{ ZCOLL_RECV_EXACT, worker->place.from, .type = ZCOLL_U32,
		  .ptr = worker->buffers.out, .count = count },
		{ ZCOLL_SEND, worker->place.to, .type = ZCOLL_U32,
		  .ptr = worker->buffers.in, .count = count },
	};

	return zcoll_batch(worker->comm, messages, ARRAY_SIZE(messages), NULL);
}

static int validate_message(struct worker *worker, size_t count)
{
	const struct place *place = &worker->place;
	int err;

	give(worker, worker->buffers.in, count, place->to);
	err = send_and_receive(worker, count);
	if (!err)
		expect(worker, worker->buffers.out, count, place->rank,
		       place->from + 1);
	return err;
}

static int validate_scan(struct worker *worker, size_t count, bool inclusive)
{
	int givers = worker->place.rank + inclusive, err;

	give(worker, worker->buffers.in, count, ANYONE);
	err = (inclusive ? zcoll_scan : zcoll_exscan)(
		worker->comm, worker->buffers.in, worker->buffers.out, count,
		ZCOLL_U32, ZCOLL_SUM, NULL);
	if (!err && givers)
		expect(worker, worker->buffers.out, count, ANYONE,
		       summed(givers));
	return err;
}

/* The elements that @giver gives @taker: all, most, a quarter or none of @block. */
static size_t uneven_count(int exercise, size_t block, int giver, int taker)
{
	static const size_t quarters[] = { 4, 3, 1, 0 };

	if ((exercise == EXERCISE_GATHERV && taker) ||
	    (exercise == EXERCISE_SCATTERV && giver))
		return 0;
	if (exercise == EXERCISE_ALLGATHERV)
		taker = 0;
	if (exercise == EXERCISE_REDUCE_SCATTERV)
		giver = 0;
	return (block * quarters[(giver + 2 * taker + taker / 2) % 4] + 3) / 4;
}

/* Rank 0 is the root. */
static int call_uneven(const struct worker *worker, int exercise,
		       const size_t *gives, const size_t *takes)
{
	void *in = worker->buffers.in, *out = worker->buffers.out;
	struct zcoll_comm *comm = worker->comm;

	switch (exercise) {
	case EXERCISE_ALLGATHERV:
		return zcoll_allgatherv(comm, in, *gives, out, takes, NULL,
					ZCOLL_U32, NULL);
	case EXERCISE_GATHERV:
		return zcoll_gatherv(comm, in, *gives, out, takes, NULL,
				     ZCOLL_U32, 0, NULL);
	case EXERCISE_SCATTERV:
		return zcoll_scatterv(comm, in, gives, NULL, out, *takes,
				      ZCOLL_U32, 0, NULL);
	case EXERCISE_ALLTOALLV:
		return zcoll_alltoallv(comm, in, gives, NULL, out, takes, NULL,
				       ZCOLL_U32, NULL);
	default:
		return zcoll_reduce_scatterv(comm, in, out, gives, ZCOLL_U32,
					     ZCOLL_SUM, NULL);
	}
}

static int validate_uneven(struct worker *worker, int exercise, size_t block)
{
	int rank = worker->place.rank, ranks = worker->place.ranks, err;
	size_t *gives = worker->counts, *takes = gives + ranks;
	bool to_all = exercise == EXERCISE_ALLGATHERV;
	const uint32_t *out = worker->buffers.out;
	uint32_t *in = worker->buffers.in;

	for (int peer = 0; peer < ranks; peer++) {
		gives[peer] = uneven_count(exercise, block, rank, peer);
		takes[peer] = uneven_count(exercise, block, peer, rank);
		if (!to_all || !peer)
			in = give(worker, in, gives[peer],
				  to_all ? ANYONE : peer);
	}
	err = call_uneven(worker, exercise, gives, takes);
	if (err)
		return err;
	if (exercise == EXERCISE_REDUCE_SCATTERV) {
		expect(worker, out, *takes, rank, summed(ranks));
		return 0;
	}
	for (int peer = 0; peer < ranks; peer++)
		out = expect(worker, out, takes[peer], to_all ? ANYONE : rank,
			     peer + 1);
	return 0;
}

int validate_form(struct worker *worker, const struct step *step)
{
	size_t count = step->bytes / sizeof(uint32_t);
	size_t block = max_size(count / worker->place.ranks, 1);

	memset(worker->buffers.out, 0,
	       max_size(count, worker->place.ranks) * sizeof(uint32_t));
	switch (step->exercise) {
	case EXERCISE_SENDRECV:
		return validate_message(worker, count);
	case EXERCISE_SCAN:
	case EXERCISE_EXSCAN:
		return validate_scan(worker, count,
				     step->exercise == EXERCISE_SCAN);
	default:
		return validate_uneven(worker, step->exercise, block);
	}
}
