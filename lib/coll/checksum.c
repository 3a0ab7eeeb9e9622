// SPDX-License-Identifier: MIT
/* Computes a rank's checksum, and finds the ranks to blame for a mismatch. */
#include <inttypes.h>
#include <stdlib.h>

#include "coll/checksum.h"
#include "coll/multinode/agreement.h"
#include "coll/node/round.h"
#include "coll/node/small.h"

/*
 * The digest is a sum, since lanes leave messages with different tags
 * unordered.
 */
static void add(struct zcoll_pair_sum *sum, uint64_t kind, size_t count)
{
	sum->digest += hash_mix(hash_mix(0, kind), count);
	sum->messages++;
	sum->elements += count;
}

static void add_blocks(struct zcoll_checksum *checksum,
		       const struct zcoll_comm *comm,
		       const struct zcoll_call *call)
{
	unsigned int shift = zcoll_type_shift(call->signature.type);

	for (int rank = 0; rank < comm->size; rank++) {
		if (zcoll_gives(call, comm->rank) && zcoll_takes(call, rank))
			add(&checksum->sent[rank], 0,
			    zcoll_in_length(call, rank) >> shift);
		if (zcoll_gives(call, rank) && zcoll_takes(call, comm->rank))
			add(&checksum->expected[rank], 0,
			    zcoll_out_length(call, rank) >> shift);
	}
}

static void add_steps(struct zcoll_checksum *checksum,
		      const struct zcoll_steps *steps)
{
	for (size_t i = 0; i < steps->nr; i++) {
		const struct zcoll_step *step = &steps->step[i];
		struct zcoll_pair_sum *sums = step->kind == ZCOLL_STEP_SEND ?
						      checksum->sent :
						      checksum->expected;

		if (zcoll_step_is_transfer(step))
			add(&sums[step->peer],
			    (uint64_t)step->tag << 1 | step->partial,
			    step->count);
	}
}

static uint64_t hash_pair(const struct zcoll_pair_sum *sum, int from, int to)
{
	if (!sum->messages)
		return 0;
	return hash_mix(hash_mix(sum->digest, from), to);
}

int zcoll_checksum_init(struct zcoll_checksum *checksum,
			const struct zcoll_comm *comm,
			const struct zcoll_call *call,
			const struct zcoll_steps *steps)
{
	checksum->sent =
		calloc(3 * (size_t)comm->size, sizeof(*checksum->sent));
	if (!checksum->sent)
		return zcoll_no_memory();
	checksum->expected = checksum->sent + comm->size;
	checksum->claimed = checksum->expected + comm->size;
	if (call->shape & ZCOLL_UNEVEN)
		add_blocks(checksum, comm, call);
	else
		add_steps(checksum, steps);
	for (int rank = 0; rank < comm->size; rank++)
		checksum->value +=
			hash_pair(&checksum->sent[rank], comm->rank, rank) -
			hash_pair(&checksum->expected[rank], rank, comm->rank);
	return 0;
}

static int fail_for_mismatch(const struct zcoll_checksum *checksum,
			     struct zcoll_node *node,
			     const struct zcoll_call *call, int giver)
{
	const struct zcoll_pair_sum *theirs = &checksum->claimed[giver];
	const struct zcoll_pair_sum *ours = &checksum->expected[giver];

	if (call->shape & ZCOLL_UNEVEN)
		return zcoll_node_fail_call(
			node, -EPROTO,
			"ranks disagree on a block: rank %d gives %" PRIu64
			" elements, rank %d expects %" PRIu64,
			giver, theirs->elements, node->outer_rank,
			ours->elements);
	if (theirs->messages != ours->messages)
		return zcoll_node_fail_call(
			node, -EPROTO,
			"steps are unpaired: rank %d has %" PRIu64
			" sends to rank %d, which has %" PRIu64
			" receives from it",
			giver, theirs->messages, node->outer_rank,
			ours->messages);
	if (theirs->elements != ours->elements)
		return zcoll_node_fail_call(
			node, -EPROTO,
			"steps differ in count: rank %d sends %" PRIu64
			" elements to rank %d, which expects %" PRIu64,
			giver, theirs->elements, node->outer_rank,
			ours->elements);
	return zcoll_node_fail_call(
		node, -EPROTO,
		"steps differ in tag, count or partialness: the sends of rank %d and the receives of rank %d",
		giver, node->outer_rank);
}

static int swap_on_node(const struct zcoll_checksum *checksum,
			struct zcoll_node *node, const struct zcoll_call *call)
{
	size_t block = sizeof(struct zcoll_pair_sum);
	const struct zcoll_call exchange = {
		.signature = { .count = block, .opcode = ZCOLL_OP_ALLTOALL },
		.shape = zcoll_operations[ZCOLL_OP_ALLTOALL].shape,
		.block = block,
		.in = zcoll_flat(checksum->sent, node->size * block),
		.out = zcoll_flat(checksum->claimed, node->size * block),
		.options = call->options,
	};
	uint64_t calls = node->calls;
	int err = zcoll_node_run(node, &exchange);

	node->calls = calls;
	return err;
}

int zcoll_checksum_diagnose(const struct zcoll_checksum *checksum,
			    struct zcoll_comm *comm,
			    const struct zcoll_call *call)
{
	size_t block = sizeof(struct zcoll_pair_sum);
	struct zcoll_node *node = comm->node;
	int err = comm->multinode ?
			  zcoll_agreement_swap(comm, call, checksum->sent,
					       checksum->claimed, block) :
			  swap_on_node(checksum, node, call);

	node->call = call;
	if (err)
		return err;
	for (int rank = 0; rank < comm->size; rank++)
		if (memcmp(&checksum->claimed[rank], &checksum->expected[rank],
			   block) != 0)
			return fail_for_mismatch(checksum, node, call, rank);
	/* The rank that has found the difference never joins this round. */
	err = comm->multinode ? zcoll_agreement_run(comm, call, NULL) :
				zcoll_round(node);
	return err ?: zcoll_node_fail_call(node, -EPROTO, "ranks disagree");
}

void zcoll_checksum_free(struct zcoll_checksum *checksum)
{
	free(checksum->sent);
}
