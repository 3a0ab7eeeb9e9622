// SPDX-License-Identifier: MIT
/* Runs the same-node engine within a call across nodes; see phase.h. */
#include "coll/multinode/phase.h"
#include "coll/node/small.h"
#include "p2p/peer_status.h"
#include "plan/problem.h"

/* Holds any payload of an agreement, and the partial results of a tree round. */
#define MIN_STAGE_BYTES (128 * KIB)

_Static_assert(MIN_STAGE_BYTES <= ZCOLL_MAX_STAGE_BYTES, "a stage's room");

void zcoll_phases_init(struct zcoll_comm *comm)
{
	const struct zcoll_topology *topology = &comm->multinode->topology;
	struct zcoll_node *node = comm->node;
	/* One more than a leader gets in the last hop of an agreement. */
	uint64_t hops = 3 + floor_log2(topology->nr_nodes);

	node->outer = (struct zcoll_outer){
		.comm = comm,
		.ranks = topology->order +
			 topology->first[topology->node[comm->rank]],
		.slack_ns = hops * ZCOLL_SLACK_NS,
		.format_rank = zcoll_format_rank,
		.adopt_failure = zcoll_adopt_failure,
	};
	node->stage_bytes = max_size(node->stage_bytes, MIN_STAGE_BYTES);
}

int zcoll_local_phase(struct zcoll_comm *comm, const struct zcoll_call *call,
		      struct zcoll_call *phase)
{
	struct zcoll_node *node = comm->node;
	int err;

	phase->shape = zcoll_operations[phase->signature.opcode].shape;
	phase->options = call->options;
	node->outer.call = call;
	err = zcoll_node_error(node) ?: zcoll_node_run_rounds(node, phase);
	node->outer.call = NULL;
	node->call = call;
	return err;
}
