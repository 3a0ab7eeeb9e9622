// SPDX-License-Identifier: MIT
/*
 * Computes a rank's checksum, and finds the ranks to blame for a mismatch. That
 * search only repeats the agreement, on ever fewer pairs of ranks, so it needs
 * no memory and no further connection.
 */
#include <inttypes.h>

#include "coll/checksum.h"
#include "coll/exec/plan_handle.h"
#include "coll/multinode/agreement.h"
#include "coll/node/round.h"

/* Ranks @first to @end - 1. */
struct rank_range {
	int first, end;
};

/* The messages from any of @givers to any of @takers. */
struct pairs {
	struct rank_range givers, takers;
};

/* The digest is a sum, since lanes leave messages with different tags unordered. */
struct summary {
	uint64_t digest;
	uint64_t messages;
	uint64_t elements;
};

/* One rank's view of some pairs. */
struct tally {
	struct pairs pairs;
	struct summary sent, expected;
};

static bool contains(struct rank_range range, int rank)
{
	return rank >= range.first && rank < range.end;
}

static void add(const struct pairs *pairs, struct summary *summary, int giver,
		int taker, uint64_t kind, size_t count)
{
	uint64_t pair = (uint64_t)giver << 32 | taker;

	if (!contains(pairs->givers, giver) || !contains(pairs->takers, taker))
		return;
	summary->digest += hash_mix(hash_mix(hash_mix(0, pair), kind), count);
	summary->messages++;
	summary->elements += count;
}

/* An empty block adds nothing, at either end. */
static void add_blocks(struct tally *tally, const struct zcoll_comm *comm,
		       const struct zcoll_call *call)
{
	unsigned int shift = zcoll_type_shift(call->signature.type);

	for (int rank = 0; rank < comm->size; rank++) {
		size_t given = zcoll_in_length(call, rank) >> shift;
		size_t taken = zcoll_out_length(call, rank) >> shift;

		if (given && zcoll_takes(call, rank))
			add(&tally->pairs, &tally->sent, comm->rank, rank, 0,
			    given);
		if (taken && zcoll_gives(call, rank))
			add(&tally->pairs, &tally->expected, rank, comm->rank,
			    0, taken);
	}
}

static void add_steps(struct tally *tally, int rank,
		      const struct zcoll_steps *steps)
{
	for (size_t i = 0; i < steps->nr; i++) {
		const struct zcoll_step *step = &steps->step[i];
		uint64_t kind = (uint64_t)step->tag << 1 | step->partial;

		if (step->kind == ZCOLL_STEP_SEND)
			add(&tally->pairs, &tally->sent, rank, step->peer, kind,
			    step->count);
		else if (zcoll_step_is_transfer(step))
			add(&tally->pairs, &tally->expected, step->peer, rank,
			    kind, step->count);
	}
}

static struct tally tally_of(const struct zcoll_comm *comm,
			     const struct zcoll_call *call, struct pairs pairs)
{
	struct tally tally = { .pairs = pairs };

	if (call->shape & ZCOLL_UNEVEN)
		add_blocks(&tally, comm, call);
	else if (call->plan)
		add_steps(&tally, comm->rank, &call->plan->steps);
	return tally;
}

static int sum_on_node(struct zcoll_node *node, const struct zcoll_call *call,
		       uint64_t *total)
{
	int err;

	memcpy(zcoll_next_slot(node)->tiny, total, sizeof(*total));
	err = zcoll_round_agree(node, call);
	if (err)
		return err;
	for_each_peer(rank, node) {
		uint64_t value;

		memcpy(&value, zcoll_slot_of(node, rank)->tiny, sizeof(value));
		*total += value;
	}
	zcoll_round_wake(node);
	return 0;
}

/* Compares the signatures, and replaces @total with its sum over all ranks. */
static int sum(struct zcoll_comm *comm, const struct zcoll_call *call,
	       uint64_t *total)
{
	return comm->multinode ? zcoll_agreement_run(comm, call, total) :
				 sum_on_node(comm->node, call, total);
}

/* Sets @difference to 0 if the ranks agree on all of @pairs. */
static int compare(struct zcoll_comm *comm, const struct zcoll_call *call,
		   struct pairs pairs, uint64_t *difference)
{
	struct tally tally = tally_of(comm, call, pairs);

	*difference = tally.sent.digest - tally.expected.digest;
	return sum(comm, call, difference);
}

/* Narrows @range, a side of @pairs, to its first rank that has a difference. */
static int bisect(struct zcoll_comm *comm, const struct zcoll_call *call,
		  const struct pairs *pairs, struct rank_range *range)
{
	while (range->end - range->first > 1) {
		int end = range->end;
		uint64_t difference;
		int err;

		range->end = (range->first + end) / 2;
		err = compare(comm, call, *pairs, &difference);
		if (err)
			return err;
		if (!difference)
			*range = (struct rank_range){ range->end, end };
	}
	return 0;
}

/* @tally is that of one pair, summed over all ranks. */
static int fail_for_mismatch(struct zcoll_node *node,
			     const struct zcoll_call *call,
			     const struct tally *tally)
{
	const struct summary *sent = &tally->sent, *expected = &tally->expected;
	int giver = tally->pairs.givers.first;
	int taker = tally->pairs.takers.first;

	node->call = call;
	if (call->shape & ZCOLL_UNEVEN)
		return zcoll_node_fail_call(
			node, -EPROTO,
			"ranks disagree on a block: rank %d gives %" PRIu64
			" elements, rank %d expects %" PRIu64,
			giver, sent->elements, taker, expected->elements);
	if (sent->messages != expected->messages)
		return zcoll_node_fail_call(
			node, -EPROTO,
			"steps are unpaired: rank %d has %" PRIu64
			" sends to rank %d, which has %" PRIu64
			" receives from it",
			giver, sent->messages, taker, expected->messages);
	if (sent->elements != expected->elements)
		return zcoll_node_fail_call(
			node, -EPROTO,
			"steps differ in count: rank %d sends %" PRIu64
			" elements to rank %d, which expects %" PRIu64,
			giver, sent->elements, taker, expected->elements);
	return zcoll_node_fail_call(
		node, -EPROTO,
		"steps differ in tag, count or partialness: the sends of rank %d and the receives of rank %d",
		giver, taker);
}

static int diagnose(struct zcoll_comm *comm, const struct zcoll_call *call,
		    struct pairs pairs)
{
	int err = bisect(comm, call, &pairs, &pairs.givers) ?:
			  bisect(comm, call, &pairs, &pairs.takers);
	struct tally tally = tally_of(comm, call, pairs);
	uint64_t *figures[] = { &tally.sent.messages, &tally.sent.elements,
				&tally.expected.messages,
				&tally.expected.elements };

	for (size_t i = 0; !err && i < ARRAY_SIZE(figures); i++)
		err = sum(comm, call, figures[i]);
	return err ?: fail_for_mismatch(comm->node, call, &tally);
}

int zcoll_checksum_agree(struct zcoll_comm *comm, const struct zcoll_call *call)
{
	const struct pairs all = { { 0, comm->size }, { 0, comm->size } };
	uint64_t difference;
	int err = compare(comm, call, all, &difference);

	return err || !difference ? err : diagnose(comm, call, all);
}
