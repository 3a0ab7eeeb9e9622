// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "coll/multinode/agreement.h"
#include "p2p/transfer_set.h"
#include "p2p/peer_status.h"
#include "coll/node/round.h"
#include "trace/task.h"

/* The most that the inputs of all ranks may add up to, if they are to ride. */
#define CARGO_BYTES (64 * KIB)
/* A rank further from a late one waits a little longer, so the nearest names it. */
#define SLACK_NS (100 * NSEC_PER_MSEC)
#define NOBODY (-1)

struct voice {
	struct zcoll_signature signature;
	int64_t rank;
};

/**
 * struct tally - what is known of some ranks that are together in the topology
 * @first: the lowest of them
 * @other: the lowest that differs from it; its rank is NOBODY if none does
 * @balance: their sum
 * @start: where their part of the cargo, which follows, belongs
 * @end: and where it ends
 */
struct tally {
	struct voice first, other;
	uint64_t balance;
	uint32_t start, end;
};

/**
 * struct roll
 * @comm: ours
 * @call: likewise
 * @transfers: for the messages
 * @tally: so far
 * @stride: bytes of cargo for each rank, by position: its scale, then its input
 * @cargo: those
 * @incoming: the last message
 */
struct roll {
	struct zcoll_comm *comm;
	const struct zcoll_call *call;
	struct zcoll_transfer_set transfers;
	struct tally tally;
	size_t stride;
	char *cargo;
	struct tally *incoming;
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
	return stride_of(comm, call) <= CARGO_BYTES / comm->size;
}

static void post(struct roll *roll, struct zcoll_transfer_entry *entry,
		 enum zcoll_direction direction, int peer, struct zcoll_buf buf)
{
	entry->transfer = (struct zcoll_transfer){
		.direction = direction,
		.context = ZCOLL_CONTEXT_AGREEMENT,
		.type = ZCOLL_U8,
		.peer = peer,
		.buf = buf,
	};
	zcoll_transfer_set_post(&roll->transfers, entry, zcoll_current_task());
}

static bool differ(const struct voice *a, const struct voice *b)
{
	return memcmp(&a->signature, &b->signature, sizeof(a->signature)) != 0;
}

static void merge(struct tally *ours, const struct tally *theirs)
{
	const struct voice voices[] = { ours->first, ours->other, theirs->first,
					theirs->other };

	if (theirs->first.rank < ours->first.rank)
		ours->first = theirs->first;
	ours->other.rank = NOBODY;
	for (size_t i = 0; i < ARRAY_SIZE(voices); i++)
		if (voices[i].rank != NOBODY &&
		    differ(&voices[i], &ours->first) &&
		    (ours->other.rank == NOBODY ||
		     voices[i].rank < ours->other.rank))
			ours->other = voices[i];
	ours->balance += theirs->balance;
}

static bool is_voice(const struct roll *roll, const struct voice *voice)
{
	return voice->rank >= 0 && voice->rank < roll->comm->size &&
	       voice->signature.opcode < ZCOLL_NR_OPCODES &&
	       zcoll_type_name(voice->signature.type) &&
	       zcoll_reduction_name(voice->signature.reduction);
}

static bool is_sound(const struct roll *roll, size_t len)
{
	const struct tally *theirs = roll->incoming;

	return len >= sizeof(*theirs) && theirs->start <= theirs->end &&
	       theirs->end <= CARGO_BYTES &&
	       len - sizeof(*theirs) == theirs->end - theirs->start &&
	       is_voice(roll, &theirs->first) &&
	       (theirs->other.rank == NOBODY || is_voice(roll, &theirs->other));
}

/* A verdict replaces what we know; any other message adds to it. */
static void take_in(struct roll *roll, bool verdict)
{
	const struct tally *theirs = roll->incoming;
	struct tally *ours = &roll->tally;

	if (verdict)
		*ours = *theirs;
	else
		merge(ours, theirs);
	if (ours->other.rank != NOBODY) {
		ours->start = ours->end = 0;
		return;
	}
	memcpy(roll->cargo + theirs->start, theirs + 1,
	       theirs->end - theirs->start);
	ours->start = min_size(ours->start, theirs->start);
	ours->end = max_size(ours->end, theirs->end);
}

/* Either rank may be NOBODY. */
static int trade(struct roll *roll, int to, int from, bool verdict)
{
	const struct tally *ours = &roll->tally;
	struct zcoll_transfer_entry send, receive;
	struct zcoll_iov iovs[2];
	struct zcoll_buf buf = { 0 };
	int err;

	zcoll_buf_append(&buf, iovs, ours, sizeof(*ours));
	zcoll_buf_append(&buf, iovs, roll->cargo + ours->start,
			 ours->end - ours->start);
	if (to != NOBODY)
		post(roll, &send, ZCOLL_SEND, to, buf);
	if (from != NOBODY)
		post(roll, &receive, ZCOLL_RECV, from,
		     zcoll_flat(roll->incoming, sizeof(*ours) + CARGO_BYTES));
	err = zcoll_transfer_set_wait(&roll->transfers, 0);
	if (err || from == NOBODY)
		return err;
	if (!is_sound(roll, receive.transfer.len))
		return zcoll_node_fail_in(roll->comm->node,
					  &roll->transfers.op_name, -EPROTO,
					  "rank %d sent a malformed roll call",
					  from);
	take_in(roll, verdict);
	return 0;
}

static void add_slack(struct roll *roll, uint64_t rounds)
{
	roll->transfers.slack_ns += rounds * SLACK_NS;
}

static int leader_of(const struct zcoll_topology *topology, int node)
{
	return topology->order[topology->first[node]];
}

/* The first nodes fold in pairs, so that a power of two are left to double. */
static int among_leaders(struct roll *roll, int node)
{
	const struct zcoll_topology *topology =
		&roll->comm->multinode->topology;
	int power = 1 << (31 - __builtin_clz(topology->nr_nodes));
	int pairs = topology->nr_nodes - power;
	int mate = node < 2 * pairs ? leader_of(topology, node ^ 1) : NOBODY;
	int place = mate == NOBODY ? node - pairs : node / 2;
	int err = 0;

	add_slack(roll, topology->widest > 1);
	if (mate != NOBODY && node % 2) {
		add_slack(roll, 1 + __builtin_ctz(power));
		return trade(roll, mate, mate, true);
	}
	if (mate != NOBODY)
		err = trade(roll, NOBODY, mate, false);
	add_slack(roll, pairs > 0);
	for (int bit = 1; !err && bit < power; bit *= 2) {
		int other = place ^ bit;
		int partner = leader_of(
			topology, other < pairs ? 2 * other : other + pairs);

		err = trade(roll, partner, partner, false);
		add_slack(roll, 1);
	}
	return err || mate == NOBODY ? err : trade(roll, mate, NOBODY, false);
}

static int call_the_roll(struct roll *roll)
{
	const struct zcoll_topology *topology =
		&roll->comm->multinode->topology;
	int rank = roll->comm->rank, node = topology->node[rank];
	int first = topology->first[node], end = topology->first[node + 1];
	int leader = leader_of(topology, node), err = 0;

	if (rank != leader) {
		add_slack(roll, 2 + 32 - __builtin_clz(topology->nr_nodes));
		return trade(roll, leader, leader, true);
	}
	for (int i = first + 1; !err && i < end; i++)
		err = trade(roll, NOBODY, topology->order[i], false);
	if (!err)
		err = among_leaders(roll, node);
	for (int i = first + 1; !err && i < end; i++)
		err = trade(roll, topology->order[i], NOBODY, false);
	return err;
}

static const char *input_at(const struct roll *roll, int position)
{
	return roll->cargo + position * roll->stride +
	       sizeof(roll->call->scale) +
	       zcoll_in_offset(roll->call, roll->comm->rank);
}

/* The incoming message is done with, so its room holds the kernel's arrays. */
static void reduce_cargo(const struct roll *roll)
{
	const struct zcoll_call *call = roll->call;
	int size = roll->comm->size;
	union zcoll_scale *scales = (union zcoll_scale *)roll->incoming;
	const void **data = (const void **)(scales + size);
	const struct zcoll_inputs inputs = { .data = data,
					     .scales = scales,
					     .nr = size };

	for (int i = 0; i < size; i++)
		memcpy(&scales[i], roll->cargo + i * roll->stride,
		       sizeof(*scales));
	for (size_t done = 0, run; done < call->out.len; done += run) {
		char *out;

		run = zcoll_buf_run(&call->out, done, call->out.len - done,
				    &out);
		for (int i = 0; i < size; i++)
			data[i] = input_at(roll, i) + done;
		call->reduce(out, &inputs,
			     run >> zcoll_type_shift(call->signature.type));
	}
}

static void unload(const struct roll *roll)
{
	const struct zcoll_topology *topology =
		&roll->comm->multinode->topology;
	const struct zcoll_call *call = roll->call;

	if (call->shape & ZCOLL_REDUCES) {
		reduce_cargo(roll);
		return;
	}
	for (int rank = 0; rank < topology->size; rank++)
		if (zcoll_gives(call, rank))
			zcoll_buf_write(
				&call->out, zcoll_out_offset(call, rank),
				input_at(roll, topology->position[rank]),
				call->block, NULL);
}

static void load(struct roll *roll)
{
	const struct zcoll_call *call = roll->call;
	int position =
		roll->comm->multinode->topology.position[roll->comm->rank];
	char *ours = roll->cargo + position * roll->stride;
	size_t used = sizeof(call->scale) + call->in.len;

	roll->tally.start = position * roll->stride;
	roll->tally.end = roll->tally.start + roll->stride;
	memcpy(ours, &call->scale, sizeof(call->scale));
	zcoll_buf_read(&call->in, 0, ours + sizeof(call->scale), call->in.len);
	memset(ours + used, 0, roll->stride - used);
}

static int begin(struct roll *roll, struct zcoll_comm *comm,
		 const struct zcoll_call *call)
{
	const struct zcoll_op_name op_name = {
		.operation = zcoll_operations[call->signature.opcode].name,
		.sequence = comm->node->calls,
		.label = call->options.label,
	};
	struct zcoll_multinode *multinode = comm->multinode;

	roll->comm = comm;
	roll->call = call;
	if (!multinode->roll)
		multinode->roll =
			aligned_alloc(CACHE_LINE, 2 * CARGO_BYTES + CACHE_LINE);
	if (!multinode->roll)
		return zcoll_node_fail_in(comm->node, &op_name, -ENOMEM,
					  "rank %d is out of memory",
					  comm->rank);
	roll->cargo = multinode->roll;
	roll->incoming = (struct tally *)(multinode->roll + CARGO_BYTES);
	/* A rank that comes late must not succeed where others have given up. */
	return zcoll_adopt_failure(comm) ?:
		       zcoll_transfer_set_init(&roll->transfers, comm, &op_name,
					       call->options.timeout_ns);
}

_Static_assert(sizeof(struct tally) <= CACHE_LINE, "see begin()");

static int disagree(struct roll *roll)
{
	const struct voice *first = &roll->tally.first,
			   *other = &roll->tally.other;
	char ranks[2][ZCOLL_RANK_TEXT], text[ZCOLL_MESSAGE_SIZE];

	zcoll_format_difference(
		&first->signature,
		zcoll_format_rank(roll->comm, (int)first->rank, ranks[0]),
		&other->signature,
		zcoll_format_rank(roll->comm, (int)other->rank, ranks[1]), text,
		sizeof(text));
	return zcoll_node_fail_in(roll->comm->node, &roll->transfers.op_name,
				  -EPROTO, "%s", text);
}

int zcoll_agreement_run(struct zcoll_comm *comm, const struct zcoll_call *call,
			uint64_t *balance)
{
	struct roll roll;
	int err = begin(&roll, comm, call);

	if (err)
		return err;
	roll.tally = (struct tally){
		.first = { call->signature, comm->rank },
		.other.rank = NOBODY,
		.balance = balance ? *balance : 0,
	};
	roll.stride = zcoll_agreement_suffices(comm, call) ?
			      stride_of(comm, call) :
			      0;
	if (roll.stride)
		load(&roll);
	err = call_the_roll(&roll);
	if (err)
		return err;
	if (roll.tally.other.rank != NOBODY)
		return disagree(&roll);
	if (roll.stride && call->out.len)
		unload(&roll);
	if (balance)
		*balance = roll.tally.balance;
	return 0;
}

int zcoll_agreement_swap(struct zcoll_comm *comm, const struct zcoll_call *call,
			 const void *in, void *out, size_t bytes)
{
	struct zcoll_transfer_entry send, receive;
	struct roll roll;
	int err = begin(&roll, comm, call);

	for (int i = 0; !err && i < comm->size; i++) {
		int to = (comm->rank + i) % comm->size;
		int from = (comm->rank + comm->size - i) % comm->size;

		post(&roll, &send, ZCOLL_SEND, to,
		     zcoll_flat((const char *)in + to * bytes, bytes));
		post(&roll, &receive, ZCOLL_RECV_EXACT, from,
		     zcoll_flat((char *)out + from * bytes, bytes));
		err = zcoll_transfer_set_wait(&roll.transfers, 0);
	}
	return err;
}
