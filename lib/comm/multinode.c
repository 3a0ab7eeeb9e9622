// SPDX-License-Identifier: MIT
/*
 * Assembles a communicator from its parts: its topology, its rails, and the
 * first agreement.
 */
#include <stdlib.h>

#include "boot/rails/rails.h"
#include "comm/rail_check.h"
#include "coll/multinode/agreement.h"
#include "coll/multinode/chunked.h"
#include "coll/multinode/phase.h"
#include "comm/links.h"
#include "comm/multinode.h"
#include "plan/problem.h"

void zcoll_multinode_destroy(struct zcoll_multinode *multinode)
{
	zcoll_net_context_close(multinode->net_context);
	zcoll_topology_free(&multinode->topology);
	zcoll_av_free(multinode->av);
	free(multinode->rails);
	free(multinode->agreement_buf);
	zcoll_chunked_free(multinode->chunked);
	free(multinode);
}

void zcoll_parts_free(struct zcoll_parts *parts)
{
	if (parts->net_context)
		zcoll_net_context_close(parts->net_context);
	if (parts->node)
		zcoll_node_destroy(parts->node);
	zcoll_av_free(parts->av);
	*parts = (struct zcoll_parts){ 0 };
}

/* Labels each rank with the first one of its node. */
static int make_topology(const struct zcoll_parts *parts,
			 struct zcoll_topology *topology)
{
	int *labels = calloc(2 * (size_t)parts->size, sizeof(*labels));
	int *firsts = labels + parts->size;
	int nr_nodes = 0, err;

	if (!labels)
		return zcoll_no_memory();
	for (int rank = 0; rank < parts->size; rank++) {
		int node = nr_nodes - 1;

		while (node >= 0 &&
		       zcoll_av_record(parts->av, firsts[node])->node !=
			       zcoll_av_record(parts->av, rank)->node)
			node--;
		if (node < 0) {
			node = nr_nodes++;
			firsts[node] = rank;
		}
		labels[rank] = firsts[node];
	}
	err = zcoll_topology_init(
		topology, parts->size, labels,
		zcoll_av_record(parts->av, 0)->net_addr.nr_rails);
	free(labels);
	return err;
}

/* Copies what zcoll_rails_order() needs, for the @nr rails in @numbers only. */
static void narrow(struct zcoll_net_addr *narrowed,
		   const struct zcoll_net_addr *net_addr,
		   const uint8_t *numbers, int nr)
{
	narrowed->nr_rails = nr;
	for (int i = 0; i < nr; i++)
		narrowed->distances[i] = net_addr->distances[numbers[i]];
}

/* The p2p context copies the rail order, so this must precede any transfer. */
static void use_rails(struct zcoll_multinode *multinode, int rank,
		      unsigned int rails)
{
	struct zcoll_topology *topology = &multinode->topology;
	uint8_t numbers[ZCOLL_MAX_RAILS] = { 0 };
	struct zcoll_net_addr ours, theirs;
	int nr = 0;

	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++)
		if (rails & BIT(rail))
			numbers[nr++] = rail;
	multinode->rails_in_use = rails;
	topology->nr_rails = nr;
	topology->costs.network =
		zcoll_links_wire(multinode->av, topology->size, rails);
	zcoll_net_context_use_rails(multinode->net_context, rails);
	narrow(&ours, &zcoll_av_record(multinode->av, rank)->net_addr, numbers,
	       nr);
	for (int peer = 0; peer < topology->size; peer++) {
		uint8_t *order = &multinode->rails[(size_t)peer * nr];

		narrow(&theirs, &zcoll_av_record(multinode->av, peer)->net_addr,
		       numbers, nr);
		zcoll_rails_order(&ours, &theirs,
				  rail_between(topology, rank, peer),
				  multinode->rail_offset, order);
		for (int index = 0; index < nr; index++)
			order[index] = numbers[order[index]];
	}
}

static int make_multinode(struct zcoll_parts *parts,
			  struct zcoll_multinode **result)
{
	struct zcoll_multinode *multinode = calloc(1, sizeof(*multinode));
	int err = multinode ? make_topology(parts, &multinode->topology) :
			      zcoll_no_memory();

	if (err) {
		free(multinode);
		return err;
	}
	multinode->net_context = parts->net_context;
	multinode->av = parts->av;
	multinode->rail_offset = parts->rail_offset;
	parts->net_context = NULL;
	parts->av = NULL;
	multinode->rails = calloc(parts->size, multinode->topology.nr_rails);
	err = multinode->rails ?
		      zcoll_net_context_bind(multinode->net_context,
					     parts->rank, multinode->av) :
		      zcoll_no_memory();
	if (err) {
		zcoll_multinode_destroy(multinode);
		return err;
	}
	use_rails(multinode, parts->rank,
		  parts->rails ?: BIT(multinode->topology.nr_rails) - 1);
	*result = multinode;
	return 0;
}

/* Also checks that all ranks have the same members in mind. */
static int synchronize(struct zcoll_comm *comm)
{
	struct zcoll_node *node = comm->node;
	struct zcoll_call call = {
		.signature.opcode = ZCOLL_OP_INIT,
		.options.timeout_ns = node->settings.timeout_ns,
	};
	unsigned int rails = comm->multinode->rails_in_use;
	int err = zcoll_node_error(node);

	if (err) {
		zcoll_set_error("%s (ranks counted within the node of rank %d)",
				zcoll_last_error(), comm->rank);
		zcoll_net_context_fail(node->net_context, err,
				       zcoll_last_error());
		return err;
	}
	err = zcoll_check_rails(comm, &rails);
	if (err)
		return err;
	if (rails != comm->multinode->rails_in_use)
		use_rails(comm->multinode, comm->rank, rails);
	for (int rank = 0; rank < comm->size; rank++)
		call.signature.count = hash_mix(
			call.signature.count,
			comm->multinode->av->entries[rank].net_context);
	return zcoll_agreement_run(comm, &call, NULL);
}

int zcoll_multinode_adopt(struct zcoll_parts *parts, struct zcoll_comm **comm)
{
	struct zcoll_multinode *multinode = NULL;
	struct zcoll_node *node = parts->node;
	int err = node->size < parts->size ? make_multinode(parts, &multinode) :
					     0;

	if (!err) {
		node->outer_rank = parts->rank;
		parts->node = NULL;
		err = zcoll_comm_adopt(node, multinode, comm);
	}
	zcoll_parts_free(parts);
	if (err)
		return err;
	if (!multinode)
		return zcoll_node_error(node);
	zcoll_phases_init(*comm);
	return synchronize(*comm);
}

static int take_records(struct zcoll_parts *parts, const struct zcoll_comm *old,
			const struct zcoll_rank_addr *rank_addrs)
{
	if (!old->multinode)
		return 0;
	parts->av = zcoll_av_derive(old->multinode->av, parts->size);
	if (!parts->av)
		return zcoll_no_memory();
	for (int rank = 0; rank < parts->size; rank++)
		parts->av->entries[rank] = (struct zcoll_av_entry){
			zcoll_av_record(old->multinode->av,
					rank_addrs[rank].old_rank),
			rank_addrs[rank].net_context,
		};
	return 0;
}

/*
 * Successive copies of a communicator start on successive rails. All ranks have
 * the same count of copies only until a failure, so a shrink does not use it.
 */
static unsigned int next_rail_offset(const struct zcoll_comm *old, int size)
{
	struct zcoll_multinode *multinode = old->multinode;

	if (!multinode)
		return 0;
	if (size < old->size || multinode->shrunk)
		return multinode->rail_offset;
	return multinode->rail_offset + ++multinode->nr_copies;
}

int zcoll_multinode_derive(struct zcoll_parts *parts,
			   const struct zcoll_comm *old,
			   const struct zcoll_rank_addr *rank_addrs, int size,
			   struct zcoll_comm **comm)
{
	struct zcoll_rank_addr *locals =
		calloc(old->node->size, sizeof(*locals));
	int nr_local = 0, err;

	parts->size = size;
	parts->rail_offset = next_rail_offset(old, size);
	/* Only a shrink tries again the rails that have been lost. */
	if (old->multinode && !old->multinode->shrunk)
		parts->rails = old->multinode->rails_in_use;
	err = locals ? take_records(parts, old, rank_addrs) : zcoll_no_memory();
	for (int rank = 0; !err && rank < size; rank++) {
		struct zcoll_rank_addr local = rank_addrs[rank];

		if (local.old_rank == old->rank)
			parts->rank = rank;
		local.old_rank = zcoll_local_rank(old, local.old_rank);
		if (local.old_rank >= 0)
			locals[nr_local++] = local;
	}
	if (!err)
		err = zcoll_node_derive(parts->node, old->node, locals,
					nr_local);
	free(locals);
	/*
	 * After a death or a timeout the communicator is still made, though
	 * failed, so that it can be shrunk.
	 */
	if (!err || zcoll_is_absence(err))
		return zcoll_multinode_adopt(parts, comm);
	zcoll_parts_free(parts);
	return err;
}
