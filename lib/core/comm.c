// SPDX-License-Identifier: MIT
/* References to a communicator, and the checks that every layer makes on it. */
#include <stdlib.h>

#include "core/comm.h"
#include "plan/problem.h"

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

void zcoll_comm_update_plain(struct zcoll_comm *comm)
{
	comm->serialized = comm->node->settings.flags & ZCOLL_SERIALIZED;
	comm->plain = !zcoll_is_group(comm) && !comm->multinode &&
		      !comm->shut && !comm->observer &&
		      !comm->trace.subscribed &&
		      !*comm->node->settings.algorithm;
}

int zcoll_comm_share_failure(const struct zcoll_comm *comm, int err)
{
	if (!err || !zcoll_is_group(comm))
		return err;
	for_each_member(failed, comm) {
		int cause = load_acquire(&failed->node->mine->state.error);

		for (size_t i = 0; cause && i < comm->nr_members; i++)
			zcoll_node_fail(
				comm->members[i]->node, cause, "%s",
				failed->node->mine->comm_record.message);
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

/* Index 0 is the rail that planners choose for the pair's unsplit messages. */
int zcoll_multinode_rail_index(const struct zcoll_comm *comm, int peer,
			       int rail)
{
	int nr = zcoll_nr_rails(comm);

	if (nr == 1 || zcoll_local_rank(comm, peer) >= 0)
		return 0;
	return (rail + nr -
		rail_between(&comm->multinode->topology, comm->rank, peer)) %
	       nr;
}

void zcoll_comm_observe(const struct zcoll_comm *comm,
			struct zcoll_observation *observation)
{
	observation->size = sizeof(*observation);
	if (comm->observer)
		comm->observer(observation, comm->observer_arg);
}
