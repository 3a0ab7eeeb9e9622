// SPDX-License-Identifier: MIT
/*
 * Finds out which rails work for a new communicator.
 *
 * The first ranks of the nodes form a ring, and each probes the next on every
 * rail. That finds a node that has lost a rail, and a rail that has split in
 * two. Every rank also knows where its own transports have been refused.
 *
 * A node's first rank collects those findings in shared memory, and hands back the
 * result, so no other rank needs a socket. The first ranks combine them by
 * dissemination: in round k, each reports all that it knows to the one 2^k nodes
 * after it. Reports go over every rail, so any one that works will do.
 */
#include "comm/rail_check.h"
#include "coll/multinode/phase.h"
#include "comm/multinode.h"
#include "p2p/peer_status.h"
#include "core/waiter.h"

/* How far a probe may lag behind another rail's. It covers a lost SYN. */
#define PROBE_LAG_NS (3 * NSEC_PER_SEC)

/*
 * A report has a bit for each lost rail, and from this bit on, one for each
 * rail that refuses a transport.
 */
#define REFUSED_SHIFT ZCOLL_MAX_RAILS

/**
 * struct check - a wait for one rank's probes or report
 * @from: the rank that we wait for
 * @probes: the rails on which we want its probe; 0 if we want its report
 * @lag_until: once a probe has come, when the rest count as lost
 * @status: what has arrived from that rank
 */
struct check {
	struct zcoll_waiter waiter;
	struct zcoll_comm *comm;
	int from;
	unsigned int probes;
	uint64_t lag_until;
	struct zcoll_rail_status status;
};

static const struct zcoll_op_name op_name = { .operation = "init" };

static bool is_complete(struct check *check)
{
	uint64_t timeout_ns = check->comm->node->settings.timeout_ns;

	if (!check->probes)
		return check->status.reported;
	if (!check->status.probed)
		return false;
	if (!check->lag_until)
		check->lag_until = check->waiter.now +
				   min_size(PROBE_LAG_NS, timeout_ns / 2);
	return !(check->probes & ~check->status.probed) ||
	       check->waiter.now >= check->lag_until;
}

static int look(struct zcoll_waiter *waiter)
{
	struct check *check = container_of(waiter, struct check, waiter);
	struct zcoll_comm *comm = check->comm;
	bool moved = zcoll_net_poll();
	char whom[ZCOLL_RANK_TEXT];

	zcoll_waiter_probes(waiter);
	check->status = zcoll_net_context_rail_status(
		comm->multinode->net_context, check->from);
	if (is_complete(check))
		return 0;
	if (zcoll_any_failure(comm) ||
	    (check->status.gone && zcoll_peer_status(comm, check->from)))
		return zcoll_fail_for_peer(comm, &op_name, check->from);
	if (waiter->now < waiter->deadline)
		return moved ? ZCOLL_MOVING : ZCOLL_WAITING;
	if (check->lag_until)
		return 0;
	return zcoll_node_fail_in(
		comm->node, &op_name, -ETIMEDOUT,
		"timed out waiting for %s on any rail: rank %d gave up after %g s",
		zcoll_format_rank(comm, check->from, whom), comm->rank,
		(double)comm->node->settings.timeout_ns / NSEC_PER_SEC);
}

/* We probe @from too, since only a connection to it would show its death. */
static int await_rank(struct check *check, int from, unsigned int probes)
{
	struct zcoll_comm *comm = check->comm;

	check->from = from;
	check->probes = probes;
	check->lag_until = 0;
	zcoll_net_context_subscribe(comm->multinode->net_context, from);
	zcoll_net_context_probe(comm->multinode->net_context, from);
	zcoll_waiter_init(&check->waiter, comm->node, look,
			  comm->node->settings.timeout_ns);
	return zcoll_waiter_run(&check->waiter);
}

/* The first rank of the node that is @step after ours in the ring. */
static int ring_leader(const struct zcoll_comm *comm, int step)
{
	const struct zcoll_topology *topology = &comm->multinode->topology;
	int node = (topology->node[comm->rank] + step + topology->nr_nodes) %
		   topology->nr_nodes;

	return topology->order[topology->first[node]];
}

static int probe_ring(struct check *check, unsigned int rails, uint32_t *lost)
{
	struct zcoll_comm *comm = check->comm;
	int from = ring_leader(comm, -1), err;
	const struct zcoll_net_addr *net_addr =
		&zcoll_av_record(comm->multinode->av, from)->net_addr;
	char ip[ZCOLL_ADDRESS_TEXT];

	zcoll_net_context_probe(comm->multinode->net_context,
				ring_leader(comm, 1));
	err = await_rank(check, from, rails);
	*lost = rails & ~check->status.probed;
	if (!err && *lost)
		zcoll_notice(
			"rail %d does not reach %s (%s); new communicators go on without it",
			__builtin_ctz(*lost), net_addr->host,
			zcoll_address_format_ip(
				&net_addr->addresses[__builtin_ctz(*lost)],
				ip));
	return err;
}

static int check_among_nodes(struct zcoll_comm *comm, unsigned int rails,
			     uint32_t *report)
{
	int nr_nodes = comm->multinode->topology.nr_nodes;
	struct check check = { .comm = comm };
	uint32_t lost;
	int err = probe_ring(&check, rails, &lost);

	*report |= lost;
	for (int step = 1; !err && step < nr_nodes; step *= 2) {
		zcoll_net_context_report(comm->multinode->net_context,
					 ring_leader(comm, step), *report);
		err = await_rank(&check, ring_leader(comm, -step), 0);
		*report |= check.status.report;
	}
	return err;
}

static int copy_in_node(struct zcoll_comm *comm, enum zcoll_opcode opcode,
			struct zcoll_buf in, struct zcoll_buf out)
{
	const struct zcoll_call call = {
		.signature.opcode = ZCOLL_OP_INIT,
		.options.timeout_ns = comm->node->settings.timeout_ns,
	};
	struct zcoll_call phase = {
		.signature = { .opcode = opcode,
			       .count = in.len,
			       .type = ZCOLL_U8 },
		.block = in.len,
		.in = in,
		.out = out,
	};
	int err = zcoll_local_phase(comm, &call, &phase);

	comm->node->call = NULL;
	return err;
}

static int collect_refusals(struct zcoll_comm *comm, uint32_t *report)
{
	uint8_t ours =
		zcoll_net_context_refused_rails(comm->multinode->net_context);
	uint8_t all[ZCOLL_MAX_LOCAL_RANKS] = { 0 };
	int err = copy_in_node(comm, ZCOLL_OP_ALLGATHER, zcoll_flat(&ours, 1),
			       zcoll_flat(all, comm->node->size));

	for (int rank = 0; rank < comm->node->size; rank++)
		*report |= (uint32_t)all[rank] << REFUSED_SHIFT;
	return err;
}

int zcoll_check_rails(struct zcoll_comm *comm, unsigned int *rails)
{
	unsigned int spare =
		*rails &
		zcoll_av_record(comm->multinode->av, 0)->net_addr.spare_rails;
	unsigned int wanted = *rails & ~spare, working;
	uint32_t report = 0;
	int err;

	if (__builtin_popcount(*rails) == 1)
		return 0;
	err = collect_refusals(comm, &report);
	if (!err && !comm->node->rank) {
		zcoll_network_phase_begin(comm);
		err = check_among_nodes(comm, wanted, &report);
		zcoll_network_phase_end(comm);
	}
	if (!err)
		err = copy_in_node(comm, ZCOLL_OP_BROADCAST,
				   zcoll_flat(&report, sizeof(report)),
				   zcoll_flat(&report, sizeof(report)));
	if (err)
		return err;
	/* If no rail joins all nodes, the first call that needs one will name it. */
	working = wanted & ~report;
	*rails = (working & ~(report >> REFUSED_SHIFT)) ?:
			 working			?:
			 spare				?:
							  wanted;
	return 0;
}
