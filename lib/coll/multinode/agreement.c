// SPDX-License-Identifier: MIT
/*
 * A node's part in an agreement; see agreement.h. Each rank leaves its input in
 * its slot, or in its stage if that is too short. The leader leaves the result in
 * its own slot or stage before it releases the others.
 */
#include "coll/multinode/agreement.h"
#include "coll/multinode/exchange.h"
#include "coll/node/round.h"
#include "coll/node/small.h"

/* A node with more ranks has no input that travels and is too long for a slot. */
#define MAX_STAGING_RANKS (ZCOLL_PAYLOAD_BYTES / ZCOLL_SMALL_BYTES)

/**
 * struct agreement - one rank's state
 * @top: what the leader does in the middle of the round
 * @input_bytes: the length of a giver's input, or 0 if none travels
 * @result_bytes: the room for the result, or 0 likewise
 * @has_checksum: a checksum takes the place of both
 */
struct agreement {
	struct zcoll_tree_top top;
	struct zcoll_comm *comm;
	struct zcoll_node *node;
	const struct zcoll_call *call;
	size_t input_bytes;
	size_t result_bytes;
	bool has_checksum;
};

bool zcoll_agreement_suffices(const struct zcoll_comm *comm,
			      const struct zcoll_call *call)
{
	size_t input_bytes = zcoll_payload_input_bytes(comm, call);

	if (call->plan || call->signature.algorithm ||
	    (call->shape & ZCOLL_UNEVEN))
		return false;
	if (!input_bytes)
		return true;
	/* A user's operands must stay in rank order. */
	if ((call->shape & ZCOLL_PREFIX) ||
	    (call->combine && comm->multinode->topology.interleaved))
		return false;
	/* Each node gets a broadcast once, so the job's size does not matter. */
	if (call->shape == ZCOLL_ROOT_GIVES)
		return input_bytes <= ZCOLL_PAYLOAD_BYTES / 2;
	if (call->shape & (ZCOLL_REDUCES | ZCOLL_ROOT_GIVES))
		return input_bytes <= zcoll_payload_limit(comm);
	return input_bytes <= ZCOLL_PAYLOAD_BYTES / comm->size;
}

/* Where we leave @bytes in round @step. */
static char *our_place(struct zcoll_node *node, uint32_t step, size_t bytes)
{
	if (bytes > ZCOLL_SMALL_BYTES)
		return node->staging.memory + zcoll_stage_offset(node, step);
	return (char *)&node->mine->slots[step & 1] + zcoll_small_offset(bytes);
}

/* Where @rank has left @bytes in this round. NULL if the node has failed. */
static const char *place_of(struct zcoll_node *node, int rank, size_t bytes)
{
	if (bytes <= ZCOLL_SMALL_BYTES)
		return (const char *)zcoll_slot_of(node, rank) +
		       zcoll_small_offset(bytes);
	if (zcoll_staging_find(node, rank))
		return NULL;
	return node->members[rank].staging +
	       zcoll_stage_offset(node, node->step);
}

/* Whether the round reduces the inputs on its way up. */
static bool folds(const struct agreement *agreement)
{
	return (agreement->call->shape & ZCOLL_REDUCES) &&
	       agreement->input_bytes <= ZCOLL_SMALL_BYTES &&
	       agreement->node->size > 1;
}

static struct zcoll_term own_term(const struct agreement *agreement, char *room)
{
	const struct zcoll_call *call = agreement->call;

	if (call->in.iovs)
		zcoll_buf_read(&call->in, 0, room, call->in.len);
	return (struct zcoll_term){ .data = call->in.iovs ? room : call->in.ptr,
				    .scale = call->scale };
}

/* Reduces the inputs that are in stages. Ours may use the result's place. */
static int sum_stages(const struct agreement *agreement,
		      const struct zcoll_payload *payload)
{
	struct zcoll_node *node = agreement->node;
	struct zcoll_term terms[MAX_STAGING_RANKS];

	terms[0] = own_term(agreement, payload->result);
	for_each_peer(rank, node) {
		terms[rank] = (struct zcoll_term){
			.data = place_of(node, rank, agreement->input_bytes),
			.scale = zcoll_slot_of(node, rank)->scale,
		};
		if (!terms[rank].data)
			return zcoll_node_error(node);
		zcoll_node_count(node, rank, ZCOLL_PATH_SHM,
				 agreement->input_bytes);
	}
	zcoll_join(&payload->arithmetic, zcoll_payload_room(payload), false,
		   terms, node->size,
		   agreement->input_bytes >>
			   zcoll_type_shift(agreement->call->signature.type));
	return 0;
}

/* @folded is the node's partial result, if the round has made it. */
static int collect_sum(const struct agreement *agreement,
		       struct zcoll_payload *payload, const void *folded)
{
	struct zcoll_node *node = agreement->node;
	char *room = zcoll_payload_room(payload);
	struct zcoll_term sum = { .data = folded ?: room, .partial = true };
	int err = 0;

	if (node->size == 1)
		sum = own_term(agreement, room);
	else if (!folded)
		err = sum_stages(agreement, payload);
	else
		zcoll_counter_add(&node->bytes[ZCOLL_PATH_SHM],
				  (node->size - 1) * agreement->input_bytes);
	if (err)
		return err;
	zcoll_payload_set_sum(
		payload, payload->topology->node[agreement->comm->rank], sum);
	return 0;
}

static int collect_inputs(const struct agreement *agreement,
			  const struct zcoll_payload *payload)
{
	const struct zcoll_call *call = agreement->call;
	struct zcoll_node *node = agreement->node;
	size_t bytes = agreement->input_bytes;
	char *to = payload->result;

	if (!(call->shape & ZCOLL_ROOT_GIVES))
		to += payload->topology->position[agreement->comm->rank] *
		      bytes;
	for (int rank = 0; rank < node->size; rank++) {
		const char *from;

		if (!zcoll_gives(call, zcoll_outer_rank(node, rank)))
			continue;
		if (rank) {
			from = place_of(node, rank, bytes);
			if (!from)
				return zcoll_node_error(node);
			memcpy(to, from, bytes);
			zcoll_node_count(node, rank, ZCOLL_PATH_SHM, bytes);
		} else {
			zcoll_buf_read(&call->in, 0, to, bytes);
		}
		to += bytes;
	}
	return 0;
}

static struct zcoll_rank_signature find_other(const struct zcoll_node *node)
{
	for_each_peer(rank, node) {
		const struct zcoll_slot *slot = zcoll_slot_of(node, rank);

		if (zcoll_call_differs(node, &slot->signature, slot->history))
			return (struct zcoll_rank_signature){
				slot->signature, zcoll_outer_rank(node, rank)
			};
	}
	return (struct zcoll_rank_signature){ .rank = ZCOLL_NOBODY };
}

static uint64_t checksum_of(const struct zcoll_node *node, int rank)
{
	uint64_t checksum;

	memcpy(&checksum, zcoll_slot_of(node, rank)->tiny, sizeof(checksum));
	return checksum;
}

static int lead(struct zcoll_tree_top *top, const void *folded, bool differs)
{
	const struct agreement *agreement =
		container_of(top, struct agreement, top);
	const struct zcoll_call *call = agreement->call;
	struct zcoll_comm *comm = agreement->comm;
	struct zcoll_node *node = agreement->node;
	char *result = our_place(node, node->step, agreement->result_bytes);
	struct zcoll_summary summary = {
		.first = { call->signature, comm->rank },
		.other.rank = ZCOLL_NOBODY,
	};
	struct zcoll_payload payload;
	int err = zcoll_exchange_prepare(comm, call);

	if (err)
		return err;
	if (differs)
		summary.other = find_other(node);
	if (differs || !agreement->input_bytes) {
		for (int rank = 0; agreement->has_checksum && rank < node->size;
		     rank++)
			summary.checksum += checksum_of(node, rank);
		err = zcoll_exchange_run(comm, call, &summary, NULL);
		if (agreement->has_checksum)
			memcpy(result, &summary.checksum, sizeof(uint64_t));
		return err;
	}
	zcoll_payload_init(&payload, comm, call, zcoll_exchange_scratch(comm),
			   result);
	err = call->shape & ZCOLL_REDUCES ?
		      collect_sum(agreement, &payload, folded) :
		      collect_inputs(agreement, &payload);
	return err ?: zcoll_exchange_run(comm, call, &summary, &payload);
}

static int run_round(struct agreement *agreement, const uint64_t *checksum)
{
	const struct zcoll_call *call = agreement->call;
	struct zcoll_node *node = agreement->node;
	size_t bytes = agreement->input_bytes;
	const char *result;
	int err;

	if (agreement->has_checksum)
		memcpy(zcoll_next_slot(node)->tiny, checksum,
		       sizeof(*checksum));
	else if (bytes && (node->rank || folds(agreement)))
		zcoll_buf_read(&call->in, 0,
			       our_place(node, node->step + 1, bytes),
			       call->in.len);
	zcoll_round_propose(node, call);
	err = node->size == 1 ? lead(&agreement->top, NULL, false) :
				zcoll_tree_nest(node, zcoll_small_offset(bytes),
						folds(agreement) ? bytes : 0,
						&agreement->top);
	if (err || !bytes || !call->out.len)
		return err;
	result = place_of(node, 0, agreement->result_bytes);
	if (!result)
		return zcoll_node_error(node);
	zcoll_payload_unpack(agreement->comm, call, result);
	if (node->rank)
		zcoll_node_count(node, 0, ZCOLL_PATH_SHM, call->out.len);
	return 0;
}

int zcoll_agreement_run(struct zcoll_comm *comm, const struct zcoll_call *call,
			uint64_t *checksum)
{
	struct zcoll_node *node = comm->node;
	struct agreement agreement = {
		.top.run = lead,
		.comm = comm,
		.node = node,
		.call = call,
		.has_checksum = checksum &&
				(call->plan || (call->shape & ZCOLL_UNEVEN)),
	};
	bool stages;
	int err;

	if (zcoll_agreement_suffices(comm, call)) {
		agreement.input_bytes = zcoll_payload_input_bytes(comm, call);
		agreement.result_bytes = zcoll_payload_result_bytes(comm, call);
	}
	stages = (node->rank ? agreement.input_bytes : agreement.result_bytes) >
		 ZCOLL_SMALL_BYTES;
	node->call = call;
	err = stages ? zcoll_staging_begin(node) : 0;
	if (err)
		return err;
	err = run_round(&agreement, checksum);
	if (stages)
		zcoll_staging_end(node);
	if (!err && checksum && agreement.has_checksum)
		*checksum = checksum_of(node, 0);
	return err;
}
