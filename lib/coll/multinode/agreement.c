// SPDX-License-Identifier: MIT
/*
 * The exchange by which ranks on several nodes agree on a call; see
 * agreement.h.
 */
#include <stdlib.h>

#include "coll/multinode/agreement.h"
#include "p2p/transfer_set.h"
#include "p2p/peer_status.h"
#include "coll/node/round.h"
#include "trace/task.h"

/*
 * Inputs travel in the agreement if those of all ranks add up to at most this.
 */
#define PAYLOAD_BYTES (64 * KIB)
/*
 * A rank's timeout grows by this much for each hop from a possible late rank,
 * so that the nearest rank times out first and names it.
 */
#define SLACK_NS (100 * NSEC_PER_MSEC)
#define NOBODY (-1)

struct rank_signature {
	struct zcoll_signature signature;
	int64_t rank;
};

/**
 * struct summary - what is known of a range of ranks, in topology order
 * @first: the lowest of these ranks
 * @other: the lowest whose signature differs from @first; its rank is NOBODY if
 *         none does
 * @checksum: the sum of their checksum values
 * @start: the offset of their part of the payload, which follows in a message
 * @end: the end of that part
 */
struct summary {
	struct rank_signature first, other;
	uint64_t checksum;
	uint32_t start, end;
};

/**
 * struct agreement - one rank's state during the exchange
 * @summary: what we know so far
 * @stride: the bytes of payload for each rank: its scale, then its input
 * @payload: that of all ranks, by position in the topology
 * @incoming: the last message received
 */
struct agreement {
	struct zcoll_comm *comm;
	const struct zcoll_call *call;
	struct zcoll_transfer_set transfers;
	struct summary summary;
	size_t stride;
	char *payload;
	struct summary *incoming;
};

static size_t stride_of(const struct zcoll_comm *comm,
			const struct zcoll_call *call)
{
	size_t blocks = call->shape & ZCOLL_IN_BLOCKS ? comm->size : 1;

	if (!call->block)
		return 0;
	return sizeof(call->scale) +
	       round_up(blocks * call->block, sizeof(call->scale));
}

bool zcoll_agreement_suffices(const struct zcoll_comm *comm,
			      const struct zcoll_call *call)
{
	if (call->plan || call->signature.algorithm ||
	    (call->shape & ZCOLL_UNEVEN))
		return false;
	if (call->block && (call->shape & ZCOLL_REDUCES) &&
	    (!comm->multinode->flat_tree || call->combine ||
	     (call->shape & ZCOLL_PREFIX)))
		return false;
	return stride_of(comm, call) <= PAYLOAD_BYTES / comm->size;
}

static void post(struct agreement *agreement,
		 struct zcoll_transfer_entry *entry,
		 enum zcoll_direction direction, int peer, struct zcoll_buf buf)
{
	entry->transfer = (struct zcoll_transfer){
		.direction = direction,
		.context = ZCOLL_CONTEXT_AGREEMENT,
		.type = ZCOLL_U8,
		.peer = peer,
		.buf = buf,
	};
	zcoll_transfer_set_post(&agreement->transfers, entry,
				zcoll_current_task());
}

static bool differ(const struct rank_signature *a,
		   const struct rank_signature *b)
{
	return memcmp(&a->signature, &b->signature, sizeof(a->signature)) != 0;
}

static void merge(struct summary *ours, const struct summary *theirs)
{
	const struct rank_signature signatures[] = { ours->first, ours->other,
						     theirs->first,
						     theirs->other };

	if (theirs->first.rank < ours->first.rank)
		ours->first = theirs->first;
	ours->other.rank = NOBODY;
	for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
		if (signatures[i].rank != NOBODY &&
		    differ(&signatures[i], &ours->first) &&
		    (ours->other.rank == NOBODY ||
		     signatures[i].rank < ours->other.rank))
			ours->other = signatures[i];
	ours->checksum += theirs->checksum;
}

static bool is_valid_signature(const struct agreement *agreement,
			       const struct rank_signature *sig)
{
	return sig->rank >= 0 && sig->rank < agreement->comm->size &&
	       sig->signature.opcode < ZCOLL_NR_OPCODES &&
	       zcoll_type_name(sig->signature.type) &&
	       zcoll_reduction_name(sig->signature.reduction);
}

static bool is_valid_message(const struct agreement *agreement, size_t len)
{
	const struct summary *theirs = agreement->incoming;

	return len >= sizeof(*theirs) && theirs->start <= theirs->end &&
	       theirs->end <= PAYLOAD_BYTES &&
	       len - sizeof(*theirs) == theirs->end - theirs->start &&
	       is_valid_signature(agreement, &theirs->first) &&
	       (theirs->other.rank == NOBODY ||
		is_valid_signature(agreement, &theirs->other));
}

/* The final result replaces what we know; any other message adds to it. */
static void take_in(struct agreement *agreement, bool is_result)
{
	const struct summary *theirs = agreement->incoming;
	struct summary *ours = &agreement->summary;

	if (is_result)
		*ours = *theirs;
	else
		merge(ours, theirs);
	if (ours->other.rank != NOBODY) {
		ours->start = ours->end = 0;
		return;
	}
	memcpy(agreement->payload + theirs->start, theirs + 1,
	       theirs->end - theirs->start);
	ours->start = min_size(ours->start, theirs->start);
	ours->end = max_size(ours->end, theirs->end);
}

/* Either rank may be NOBODY. */
static int exchange(struct agreement *agreement, int to, int from,
		    bool is_result)
{
	const struct summary *ours = &agreement->summary;
	struct zcoll_transfer_entry send, receive;
	struct zcoll_iov iovs[2];
	struct zcoll_buf buf = { 0 };
	int err;

	zcoll_buf_append(&buf, iovs, ours, sizeof(*ours));
	zcoll_buf_append(&buf, iovs, agreement->payload + ours->start,
			 ours->end - ours->start);
	if (to != NOBODY)
		post(agreement, &send, ZCOLL_SEND, to, buf);
	if (from != NOBODY)
		post(agreement, &receive, ZCOLL_RECV, from,
		     zcoll_flat(agreement->incoming,
				sizeof(*ours) + PAYLOAD_BYTES));
	err = zcoll_transfer_set_wait(&agreement->transfers, 0);
	if (err || from == NOBODY)
		return err;
	if (!is_valid_message(agreement, receive.transfer.len))
		return zcoll_node_fail_in(
			agreement->comm->node, &agreement->transfers.op_name,
			-EPROTO, "rank %d sent a malformed agreement message",
			from);
	take_in(agreement, is_result);
	return 0;
}

static void add_slack(struct agreement *agreement, uint64_t rounds)
{
	agreement->transfers.slack_ns += rounds * SLACK_NS;
}

static int leader_of(const struct zcoll_topology *topology, int node)
{
	return topology->order[topology->first[node]];
}

/*
 * The first nodes combine in pairs, so that a power of two remain for recursive
 * doubling.
 */
static int among_leaders(struct agreement *agreement, int node)
{
	const struct zcoll_topology *topology =
		&agreement->comm->multinode->topology;
	int power = 1 << (31 - __builtin_clz(topology->nr_nodes));
	int pairs = topology->nr_nodes - power;
	int pair_rank = node < 2 * pairs ? leader_of(topology, node ^ 1) :
					   NOBODY;
	int place = pair_rank == NOBODY ? node - pairs : node / 2;
	int err = 0;

	add_slack(agreement, topology->widest > 1);
	if (pair_rank != NOBODY && node % 2) {
		add_slack(agreement, 1 + __builtin_ctz(power));
		return exchange(agreement, pair_rank, pair_rank, true);
	}
	if (pair_rank != NOBODY)
		err = exchange(agreement, NOBODY, pair_rank, false);
	add_slack(agreement, pairs > 0);
	for (int bit = 1; !err && bit < power; bit *= 2) {
		int other = place ^ bit;
		int peer = leader_of(topology,
				     other < pairs ? 2 * other : other + pairs);

		err = exchange(agreement, peer, peer, false);
		add_slack(agreement, 1);
	}
	return err || pair_rank == NOBODY ?
		       err :
		       exchange(agreement, pair_rank, NOBODY, false);
}

static int exchange_all(struct agreement *agreement)
{
	const struct zcoll_topology *topology =
		&agreement->comm->multinode->topology;
	int rank = agreement->comm->rank, node = topology->node[rank];
	int first = topology->first[node], end = topology->first[node + 1];
	int leader = leader_of(topology, node), err = 0;

	if (rank != leader) {
		add_slack(agreement,
			  2 + 32 - __builtin_clz(topology->nr_nodes));
		return exchange(agreement, leader, leader, true);
	}
	for (int i = first + 1; !err && i < end; i++)
		err = exchange(agreement, NOBODY, topology->order[i], false);
	if (!err)
		err = among_leaders(agreement, node);
	for (int i = first + 1; !err && i < end; i++)
		err = exchange(agreement, topology->order[i], NOBODY, false);
	return err;
}

static const char *input_at(const struct agreement *agreement, int position)
{
	return agreement->payload + position * agreement->stride +
	       sizeof(agreement->call->scale) +
	       zcoll_in_offset(agreement->call, agreement->comm->rank);
}

/* The incoming message is no longer needed, so the kernel's arrays go there. */
static void reduce_payload(const struct agreement *agreement)
{
	const struct zcoll_call *call = agreement->call;
	int size = agreement->comm->size;
	union zcoll_scale *scales = (union zcoll_scale *)agreement->incoming;
	const void **data = (const void **)(scales + size);
	const struct zcoll_inputs inputs = { .data = data,
					     .scales = scales,
					     .nr = size };

	for (int i = 0; i < size; i++)
		memcpy(&scales[i], agreement->payload + i * agreement->stride,
		       sizeof(*scales));
	for (size_t done = 0, run; done < call->out.len; done += run) {
		char *out;

		run = zcoll_buf_run(&call->out, done, call->out.len - done,
				    &out);
		for (int i = 0; i < size; i++)
			data[i] = input_at(agreement, i) + done;
		call->reduce(out, &inputs,
			     run >> zcoll_type_shift(call->signature.type));
	}
}

static void unpack(const struct agreement *agreement)
{
	const struct zcoll_topology *topology =
		&agreement->comm->multinode->topology;
	const struct zcoll_call *call = agreement->call;

	if (call->shape & ZCOLL_REDUCES) {
		reduce_payload(agreement);
		return;
	}
	for (int rank = 0; rank < topology->size; rank++)
		if (zcoll_gives(call, rank))
			zcoll_buf_write(
				&call->out, zcoll_out_offset(call, rank),
				input_at(agreement, topology->position[rank]),
				call->block, NULL);
}

static void pack(struct agreement *agreement)
{
	const struct zcoll_call *call = agreement->call;
	int position = agreement->comm->multinode->topology
			       .position[agreement->comm->rank];
	char *ours = agreement->payload + position * agreement->stride;
	size_t used = sizeof(call->scale) + call->in.len;

	agreement->summary.start = position * agreement->stride;
	agreement->summary.end = agreement->summary.start + agreement->stride;
	memcpy(ours, &call->scale, sizeof(call->scale));
	zcoll_buf_read(&call->in, 0, ours + sizeof(call->scale), call->in.len);
	memset(ours + used, 0, agreement->stride - used);
}

static int begin(struct agreement *agreement, struct zcoll_comm *comm,
		 const struct zcoll_call *call)
{
	const struct zcoll_op_name op_name = {
		.operation = zcoll_operations[call->signature.opcode].name,
		.sequence = comm->node->calls,
		.label = call->options.label,
	};
	struct zcoll_multinode *multinode = comm->multinode;

	agreement->comm = comm;
	agreement->call = call;
	if (!multinode->agreement_buf)
		multinode->agreement_buf = aligned_alloc(
			CACHE_LINE, 2 * PAYLOAD_BYTES + CACHE_LINE);
	if (!multinode->agreement_buf)
		return zcoll_node_fail_in(comm->node, &op_name, -ENOMEM,
					  "rank %d is out of memory",
					  comm->rank);
	agreement->payload = multinode->agreement_buf;
	agreement->incoming =
		(struct summary *)(multinode->agreement_buf + PAYLOAD_BYTES);
	/* A rank that comes late must not succeed where others have given up. */
	return zcoll_adopt_failure(comm) ?:
		       zcoll_transfer_set_init(&agreement->transfers, comm,
					       &op_name,
					       call->options.timeout_ns);
}

_Static_assert(sizeof(struct summary) <= CACHE_LINE, "see begin()");

static int disagree(struct agreement *agreement)
{
	const struct rank_signature *first = &agreement->summary.first,
				    *other = &agreement->summary.other;
	char ranks[2][ZCOLL_RANK_TEXT], text[ZCOLL_MESSAGE_SIZE];

	zcoll_format_difference(
		&first->signature,
		zcoll_format_rank(agreement->comm, (int)first->rank, ranks[0]),
		&other->signature,
		zcoll_format_rank(agreement->comm, (int)other->rank, ranks[1]),
		text, sizeof(text));
	return zcoll_node_fail_in(agreement->comm->node,
				  &agreement->transfers.op_name, -EPROTO, "%s",
				  text);
}

int zcoll_agreement_run(struct zcoll_comm *comm, const struct zcoll_call *call,
			uint64_t *checksum)
{
	struct agreement agreement;
	int err = begin(&agreement, comm, call);

	if (err)
		return err;
	agreement.summary = (struct summary){
		.first = { call->signature, comm->rank },
		.other.rank = NOBODY,
		.checksum = checksum ? *checksum : 0,
	};
	agreement.stride = zcoll_agreement_suffices(comm, call) ?
				   stride_of(comm, call) :
				   0;
	if (agreement.stride)
		pack(&agreement);
	err = exchange_all(&agreement);
	if (err)
		return err;
	if (agreement.summary.other.rank != NOBODY)
		return disagree(&agreement);
	if (agreement.stride && call->out.len)
		unpack(&agreement);
	if (checksum)
		*checksum = agreement.summary.checksum;
	return 0;
}

int zcoll_agreement_swap(struct zcoll_comm *comm, const struct zcoll_call *call,
			 const void *in, void *out, size_t bytes)
{
	struct zcoll_transfer_entry send, receive;
	struct agreement agreement;
	int err = begin(&agreement, comm, call);

	for (int i = 0; !err && i < comm->size; i++) {
		int to = (comm->rank + i) % comm->size;
		int from = (comm->rank + comm->size - i) % comm->size;

		post(&agreement, &send, ZCOLL_SEND, to,
		     zcoll_flat((const char *)in + to * bytes, bytes));
		post(&agreement, &receive, ZCOLL_RECV_EXACT, from,
		     zcoll_flat((char *)out + from * bytes, bytes));
		err = zcoll_transfer_set_wait(&agreement.transfers, 0);
	}
	return err;
}
