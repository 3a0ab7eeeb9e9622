// SPDX-License-Identifier: MIT
/* Warm-up and shutdown: local work on either side of a barrier. */
#include "comm/collective.h"
#include "async/pool.h"
#include "async/progress.h"
#include "async/scheduler.h"
#include "p2p/transfer_set.h"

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
		zcoll_comm_review(member);
	}
	return err;
}
