// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/lock.h"
#include "comm/comm.h"
#include "async/scheduler.h"
#include "comm/multinode.h"
#include "p2p/peer_status.h"
#include "coll/instrument.h"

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
	zcoll_comm_review(comm);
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

struct zcoll_comm *zcoll_comm_get(struct zcoll_comm *comm)
{
	__atomic_add_fetch(&comm->refs, 1, __ATOMIC_RELAXED);
	return comm;
}

static bool last_ref(struct zcoll_comm *comm)
{
	return !__atomic_sub_fetch(&comm->refs, 1, __ATOMIC_ACQ_REL);
}

void zcoll_comm_put(struct zcoll_comm *comm)
{
	if (!last_ref(comm))
		return;
	if (zcoll_is_group(comm)) {
		for_each_member(member, comm)
			if (last_ref(member))
				free(member);
		free(comm->members);
	}
	free(comm);
}

static void abandon(struct zcoll_comm *comm)
{
	zcoll_node_fail(
		comm->node, -ECANCELED,
		"rank %d destroyed the communicator with operations unfinished",
		comm->rank);
}

/* Returns when no run of @comm, a group or not, will touch anything again. */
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
	zcoll_instrument_close(comm);
	zcoll_comm_deregister_all(comm);
	zcoll_process_remove(comm);
	if (comm->p2p)
		zcoll_p2p_close(comm->p2p);
	if (comm->multinode)
		zcoll_multinode_destroy(comm->multinode);
	store_relaxed(&comm->node, NULL);
	zcoll_scratch_free(&comm->scratch);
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

void zcoll_comm_review(struct zcoll_comm *comm)
{
	comm->plain = !zcoll_is_group(comm) && !comm->multinode &&
		      !comm->shut && !comm->observer && !comm->trace.heard &&
		      !*comm->node->settings.algorithm;
}

int zcoll_comm_share_failure(const struct zcoll_comm *comm, int err)
{
	if (!err || !zcoll_is_group(comm))
		return err;
	for_each_member(failed, comm) {
		int cause = load_acquire(&failed->node->mine->state.error);

		for (size_t i = 0; cause && i < comm->nr_members; i++)
			zcoll_node_fail(comm->members[i]->node, cause, "%s",
					failed->node->mine->message);
		if (cause)
			return zcoll_node_error(failed->node);
	}
	return err;
}

int zcoll_comm_refusal(const struct zcoll_comm *comm, const char *operation)
{
	for_each_member(member, comm) {
		int err = zcoll_node_error(member->node);

		if (err)
			return zcoll_comm_share_failure(comm, err);
		if (member->shut)
			return zcoll_error(
				-ESHUTDOWN,
				"%s: the communicator has been shut down",
				operation);
	}
	return 0;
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

void zcoll_comm_count_unlocked(const struct zcoll_comm *comm,
			       struct zcoll_stats *stats)
{
	const struct zcoll_p2p *p2p = load_acquire(&comm->p2p);

	stats->calls += load_relaxed(&comm->node->calls) +
			load_relaxed(&comm->messages);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		stats->bytes[path] += load_relaxed(&comm->node->bytes[path]);
	if (p2p)
		zcoll_p2p_count(p2p, stats);
}

void zcoll_comm_count(struct zcoll_comm *comm, struct zcoll_stats *stats)
{
	zcoll_lock(&comm->lock);
	zcoll_comm_count_unlocked(comm, stats);
	zcoll_unlock(&comm->lock);
}

void zcoll_comm_observe(const struct zcoll_comm *comm,
			struct zcoll_observation *observation)
{
	observation->size = sizeof(*observation);
	if (comm->observer)
		comm->observer(observation, comm->observer_arg);
}
