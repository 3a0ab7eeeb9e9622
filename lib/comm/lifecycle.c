// SPDX-License-Identifier: MIT
/* The life of a communicator: creation, warm-up, shutdown and destruction. */
#include <stdlib.h>

#include "base/lock.h"
#include "async/pool.h"
#include "async/progress.h"
#include "async/scheduler.h"
#include "coll/exec/planning.h"
#include "coll/register.h"
#include "comm/submit.h"
#include "comm/multinode.h"
#include "p2p/peer_status.h"

static const struct zcoll_net_hooks net_hooks = {
	.fail = zcoll_net_context_fail,
	.watch = zcoll_net_arm,
};

static struct zcoll_comm *new_comm(struct zcoll_node *node,
				   struct zcoll_multinode *multinode)
{
	struct zcoll_comm *comm = calloc(1, sizeof(*comm));

	if (!comm)
		return NULL;
	comm->node = node;
	comm->multinode = multinode;
	comm->rank = node->outer_rank;
	comm->size = multinode ? multinode->topology.size : node->size;
	comm->self = comm;
	comm->members = &comm->self;
	comm->nr_members = 1;
	comm->handles = 1;
	comm->refs = 1;
	list_init(&comm->listing);
	list_init(&comm->queue);
	zcoll_plan_cache_init(&comm->plans);
	pthread_mutex_init(&comm->lock, NULL);
	return comm;
}

int zcoll_comm_adopt(struct zcoll_node *node, struct zcoll_multinode *multinode,
		     struct zcoll_comm **result)
{
	struct zcoll_comm *comm = new_comm(node, multinode);

	if (!comm) {
		if (multinode)
			zcoll_multinode_destroy(multinode);
		zcoll_node_destroy(node);
		return zcoll_no_memory();
	}
	node->net_context = multinode ? multinode->net_context : NULL;
	node->net_hooks = &net_hooks;
	zcoll_comm_update_plain(comm);
	zcoll_process_add(comm);
	*result = comm;
	return 0;
}

int zcoll_comm_group(struct zcoll_comm *const *members, size_t nr,
		     struct zcoll_comm **result)
{
	struct zcoll_comm **copy = calloc(nr, sizeof(void *));
	struct zcoll_comm *group =
		copy ? new_comm(members[0]->node, members[0]->multinode) : NULL;

	if (!group) {
		free(copy);
		return zcoll_no_memory();
	}
	group->members = memcpy(copy, members, nr * sizeof(void *));
	group->nr_members = nr;
	for_each_member(member, group)
		__atomic_add_fetch(&zcoll_comm_get(member)->handles, 1,
				   __ATOMIC_RELAXED);
	zcoll_process_add(group);
	*result = group;
	return 0;
}

static uint64_t id_of(const struct zcoll_comm *comm)
{
	uint64_t id = 0;

	for (int rank = 0; rank < comm->size; rank++)
		id = hash_mix(
			id,
			comm->multinode ?
				comm->multinode->av->entries[rank].net_context :
				comm->node->members[rank].tag);
	return id;
}

void zcoll_comm_publish(struct zcoll_comm *comm,
			const struct zcoll_comm *parent)
{
	uint64_t id = id_of(comm);

	comm->trace = (struct zcoll_trace_comm){
		.id = id,
		.job = parent ? parent->members[0]->trace.job : id,
		.job_rank = comm->rank,
		.job_size = comm->size,
		.name = comm->node->name,
		.domain = comm->node->domain,
		.rank = comm->rank,
		.size = comm->size,
		.nr_nodes = comm->multinode ?
				    comm->multinode->topology.nr_nodes :
				    1,
	};
	zcoll_process_list(comm);
	zcoll_trace_open(&comm->trace);
	zcoll_comm_update_plain(comm);
}

void zcoll_comm_rename(struct zcoll_comm *comm, const char *name)
{
	char kept[ZCOLL_NAME_SIZE];

	zcoll_record_text(kept, sizeof(kept), name);
	zcoll_record_name(comm->node, kept);
	zcoll_trace_rename(&comm->trace, kept);
}

static void abandon(struct zcoll_comm *comm)
{
	zcoll_node_fail(
		comm->node, -ECANCELED,
		"rank %d destroyed the communicator with operations unfinished",
		comm->rank);
}

/*
 * On return, no op of @comm, which may be a group, will touch anything again.
 */
static void quiesce(struct zcoll_comm *comm)
{
	bool busy = zcoll_scheduler_close(comm);

	for_each_member(member, comm)
		if (busy)
			abandon(member);
	zcoll_scheduler_evict(comm);
}

static void tear_down(struct zcoll_comm *comm)
{
	struct zcoll_node *node = comm->node;

	quiesce(comm);
	if (comm->trace.size)
		zcoll_trace_close(&comm->trace);
	zcoll_comm_deregister_all(comm);
	zcoll_process_remove(comm);
	if (comm->p2p)
		zcoll_p2p_close(comm->p2p);
	if (comm->multinode)
		zcoll_multinode_destroy(comm->multinode);
	store_relaxed(&comm->node, NULL);
	zcoll_planning_free(comm);
	zcoll_node_destroy(node);
}

static void drop_handle(struct zcoll_comm *comm)
{
	if (__atomic_sub_fetch(&comm->handles, 1, __ATOMIC_ACQ_REL))
		return;
	/* A successor has no handle but this one. */
	while (comm) {
		struct zcoll_comm *successor = comm->successor;

		if (comm->node)
			tear_down(comm);
		zcoll_comm_put(comm);
		comm = successor;
	}
}

void zcoll_comm_destroy(struct zcoll_comm *comm)
{
	if (!zcoll_is_group(comm)) {
		drop_handle(comm);
		return;
	}
	if (comm->node) {
		quiesce(comm);
		zcoll_process_remove(comm);
	}
	for_each_member(member, comm)
		drop_handle(member);
	comm->node = NULL;
	zcoll_comm_put(comm);
}

int zcoll_comm_async_error(struct zcoll_comm *comm)
{
	const struct zcoll_op_name op_name = { .operation = "async_error" };

	for_each_member(member, comm) {
		int err, dead;

		if (member->shut)
			continue;
		if (member->multinode)
			zcoll_net_poll();
		err = zcoll_adopt_failure(member);
		if (err)
			return err;
		dead = zcoll_find_dead(member, NULL);
		if (dead >= 0)
			return zcoll_fail_for_peer(member, &op_name, dead);
	}
	return 0;
}

static int barrier(struct zcoll_comm *comm, enum zcoll_opcode opcode,
		   const struct zcoll_op_options *options)
{
	const struct zcoll_call call = {
		.signature.opcode = opcode,
		.options = *options,
	};

	return zcoll_comm_submit(comm, &call, NULL);
}

static int warm_member(struct zcoll_comm *comm,
		       const struct zcoll_op_options *options)
{
	int err;

	/* The first barrier also lets the collectives before it finish. */
	err = barrier(comm, ZCOLL_OP_WARM_UP, options);
	if (err)
		return err;
	err = zcoll_pools_fill()		     ?:
		      zcoll_progress_prepare()	     ?:
		      zcoll_node_prepare(comm->node) ?:
		      zcoll_transfer_set_warm(comm, zcoll_p2p_prepare);
	if (!err)
		err = barrier(comm, ZCOLL_OP_WARM_UP, options);
	if (!err) {
		zcoll_node_connect(comm->node);
		err = zcoll_transfer_set_warm(comm, zcoll_p2p_connect);
	}
	return err ? zcoll_node_fail(comm->node, err, "warm_up: rank %d: %s",
				     comm->rank, zcoll_last_error()) :
		     0;
}

int zcoll_comm_warm_up(struct zcoll_comm *comm,
		       const struct zcoll_op_options *options)
{
	for_each_member(member, comm) {
		int err = warm_member(member, options);

		if (err)
			return err;
	}
	return 0;
}

int zcoll_comm_shutdown(struct zcoll_comm *comm,
			const struct zcoll_op_options *options)
{
	int err = 0;

	for_each_member(member, comm) {
		if (err || member->shut)
			continue;
		err = zcoll_scheduler_drain(member, options->timeout_ns) ?:
			      barrier(member, ZCOLL_OP_SHUTDOWN, options);
		member->shut = !err;
		zcoll_comm_update_plain(member);
	}
	return err;
}
