// SPDX-License-Identifier: MIT
/* The leaders' exchange of signatures and small payloads; see exchange.h. */
#include <stdlib.h>

#include "coll/exec/executor.h"
#include "coll/multinode/exchange.h"
#include "coll/multinode/phase.h"
#include "coll/node/round.h"
#include "p2p/peer_status.h"
#include "p2p/transfer_set.h"
#include "plan/problem.h"
#include "trace/task.h"

/* The directions of a hop that this leader takes part in. */
enum {
	SEND = BIT(0),
	RECEIVE = BIT(1),
};

/**
 * struct exchange - one leader's state
 * @node: the number of our node
 * @base: the number of base nodes
 * @summary: what we know so far
 * @payload: NULL if the call has none, or once ranks are known to disagree
 * @incoming: the last message received
 */
struct exchange {
	struct zcoll_comm *comm;
	struct zcoll_transfer_set transfers;
	int node;
	int base;
	struct zcoll_summary *summary;
	struct zcoll_payload *payload;
	struct zcoll_summary *incoming;
};

_Static_assert(sizeof(struct zcoll_summary) == CACHE_LINE,
	       "the data that follows a summary is aligned");

static size_t max_message(const struct zcoll_comm *comm)
{
	return sizeof(struct zcoll_summary) + zcoll_payload_max_message(comm);
}

int zcoll_exchange_prepare(struct zcoll_comm *comm,
			   const struct zcoll_call *call)
{
	struct zcoll_multinode *multinode = comm->multinode;

	if (!multinode->agreement_buf)
		multinode->agreement_buf = aligned_alloc(
			CACHE_LINE,
			max_message(comm) + zcoll_payload_max_scratch(comm));
	return multinode->agreement_buf ?
		       0 :
		       zcoll_fail_for_memory(comm, call, zcoll_no_memory());
}

char *zcoll_exchange_scratch(const struct zcoll_comm *comm)
{
	return comm->multinode->agreement_buf + max_message(comm);
}

static void post(struct zcoll_transfer_set *transfers,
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
	zcoll_transfer_set_post(transfers, entry, zcoll_current_task());
}

static bool differ(const struct zcoll_rank_signature *a,
		   const struct zcoll_rank_signature *b)
{
	return memcmp(&a->signature, &b->signature, sizeof(a->signature)) != 0;
}

static void merge(struct zcoll_summary *ours,
		  const struct zcoll_summary *theirs)
{
	const struct zcoll_rank_signature signatures[] = {
		ours->first, ours->other, theirs->first, theirs->other
	};

	if (theirs->first.rank < ours->first.rank)
		ours->first = theirs->first;
	ours->other.rank = ZCOLL_NOBODY;
	for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
		if (signatures[i].rank != ZCOLL_NOBODY &&
		    differ(&signatures[i], &ours->first) &&
		    (ours->other.rank == ZCOLL_NOBODY ||
		     signatures[i].rank < ours->other.rank))
			ours->other = signatures[i];
	ours->checksum += theirs->checksum;
}

static bool is_valid_signature(const struct exchange *exchange,
			       const struct zcoll_rank_signature *sig)
{
	return sig->rank >= 0 && sig->rank < exchange->comm->size &&
	       sig->signature.opcode < ZCOLL_NR_OPCODES &&
	       zcoll_type_name(sig->signature.type) &&
	       zcoll_reduction_name(sig->signature.reduction);
}

/* Returns false if the incoming message, of @len bytes, is malformed. */
static bool take_in(struct exchange *exchange, struct zcoll_hop hop, size_t len)
{
	const struct zcoll_summary *theirs = exchange->incoming;
	struct zcoll_summary *ours = exchange->summary;

	if (len < sizeof(*theirs) ||
	    !is_valid_signature(exchange, &theirs->first) ||
	    (theirs->other.rank != ZCOLL_NOBODY &&
	     !is_valid_signature(exchange, &theirs->other)))
		return false;
	/* The answer to an extra node already counts that node's checksum. */
	if (hop.to >= exchange->base)
		*ours = *theirs;
	else
		merge(ours, theirs);
	if (ours->other.rank != ZCOLL_NOBODY)
		exchange->payload = NULL;
	return !exchange->payload ||
	       zcoll_payload_receive(exchange->payload, hop,
				     (const char *)(theirs + 1),
				     len - sizeof(*theirs), theirs->scales);
}

/* Talks to the node whose number differs from ours in @bit. */
static int talk(struct exchange *exchange, int bit, unsigned int directions)
{
	struct zcoll_comm *comm = exchange->comm;
	const struct zcoll_topology *topology = &comm->multinode->topology;
	int node = exchange->node, other = node ^ bit;
	int peer = topology->order[topology->first[other]];
	struct zcoll_transfer_entry send, receive;
	struct zcoll_iov iovs[1 + ZCOLL_NR_PARTS];
	struct zcoll_buf buf = { 0 };
	int err;

	if (directions & SEND) {
		zcoll_buf_append(&buf, iovs, exchange->summary,
				 sizeof(*exchange->summary));
		if (exchange->payload)
			zcoll_payload_send(
				exchange->payload,
				(struct zcoll_hop){ node, other, bit }, &buf,
				iovs, exchange->summary->scales);
		post(&exchange->transfers, &send, ZCOLL_SEND, peer, buf);
	}
	if (directions & RECEIVE)
		post(&exchange->transfers, &receive, ZCOLL_RECV, peer,
		     zcoll_flat(exchange->incoming, max_message(comm)));
	err = zcoll_transfer_set_wait(&exchange->transfers, 0);
	if (err || !(directions & RECEIVE) ||
	    take_in(exchange, (struct zcoll_hop){ other, node, bit },
		    receive.transfer.len))
		return err;
	return zcoll_node_fail_in(comm->node, &exchange->transfers.op_name,
				  -EPROTO,
				  "rank %d sent a malformed agreement message",
				  peer);
}

static void add_slack(struct exchange *exchange, uint64_t hops)
{
	exchange->transfers.slack_ns += hops * ZCOLL_SLACK_NS;
}

static int talk_to_all(struct exchange *exchange)
{
	const struct zcoll_topology *topology =
		&exchange->comm->multinode->topology;
	int base = exchange->base;
	bool has_extra = exchange->node + base < topology->nr_nodes;
	int err = 0;

	add_slack(exchange, topology->widest > 1);
	if (exchange->node >= base) {
		add_slack(exchange, 1 + floor_log2(base));
		return talk(exchange, base, SEND | RECEIVE);
	}
	if (has_extra)
		err = talk(exchange, base, RECEIVE);
	add_slack(exchange, base < topology->nr_nodes);
	for (int bit = 1; !err && bit < base; bit *= 2) {
		err = talk(exchange, bit, SEND | RECEIVE);
		add_slack(exchange, 1);
	}
	return err || !has_extra ? err : talk(exchange, base, SEND);
}

static int disagree(struct exchange *exchange)
{
	const struct zcoll_rank_signature *first = &exchange->summary->first;
	const struct zcoll_rank_signature *other = &exchange->summary->other;
	char ranks[2][ZCOLL_RANK_TEXT], text[ZCOLL_MESSAGE_SIZE];

	zcoll_format_difference(
		&first->signature,
		zcoll_format_rank(exchange->comm, (int)first->rank, ranks[0]),
		&other->signature,
		zcoll_format_rank(exchange->comm, (int)other->rank, ranks[1]),
		text, sizeof(text));
	return zcoll_node_fail_in(exchange->comm->node,
				  &exchange->transfers.op_name, -EPROTO, "%s",
				  text);
}

int zcoll_exchange_run(struct zcoll_comm *comm, const struct zcoll_call *call,
		       struct zcoll_summary *summary,
		       struct zcoll_payload *payload)
{
	const struct zcoll_op_name op_name = zcoll_running_name(comm, call);
	struct exchange exchange;
	int err;

	/* A rank that comes late must not succeed where others have given up. */
	err = zcoll_adopt_failure(comm) ?:
		      zcoll_transfer_set_init(&exchange.transfers, comm,
					      &op_name,
					      call->options.timeout_ns);
	if (err)
		return err;
	exchange.comm = comm;
	exchange.node = comm->multinode->topology.node[comm->rank];
	exchange.base = 1 << floor_log2(comm->multinode->topology.nr_nodes);
	exchange.summary = summary;
	exchange.payload = payload;
	exchange.incoming =
		(struct zcoll_summary *)comm->multinode->agreement_buf;
	zcoll_network_phase_begin(comm);
	err = talk_to_all(&exchange);
	zcoll_network_phase_end(comm);
	return err || summary->other.rank == ZCOLL_NOBODY ? err :
							    disagree(&exchange);
}
