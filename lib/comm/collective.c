// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "comm/collective.h"
#include "coll/profiler.h"
#include "async/request.h"
#include "coll/instrument.h"

int zcoll_comm_execute(struct zcoll_comm *comm, const struct zcoll_call *call,
		       struct zcoll_schedule *schedule, struct zcoll_task *task)
{
	struct zcoll_observation observation = {
		.moment = ZCOLL_BEGIN,
		.operation = zcoll_operations[call->signature.opcode].name,
		.label = call->options.label,
		.sequence = comm->node->calls + 1,
		.bytes = max_size(call->in.len, call->out.len),
		.meta = call->options.meta,
		.nr_meta = call->options.nr_meta,
	};
	struct zcoll_trace_event event, *outer = zcoll_trace_current;
	int err;

	zcoll_record_label(comm->node, call->options.label);
	zcoll_record_begin(comm->node, call);
	zcoll_comm_observe(comm, &observation);
	zcoll_instrument_collective(&event, comm, call, schedule, task);
	zcoll_trace_current = event.sinks ? &event : NULL;
	err = schedule ? zcoll_schedule_run(schedule, comm) :
			 zcoll_node_run(comm->node, call);
	observation.moment = ZCOLL_END;
	observation.error = err;
	zcoll_record_end(comm->node, err);
	zcoll_trace_current = outer;
	zcoll_instrument_end(&event, err);
	zcoll_comm_observe(comm, &observation);
	return err;
}

static int run_here(struct zcoll_comm *comm, struct zcoll_comm *member,
		    const struct zcoll_call *given, const char *algorithm)
{
	struct zcoll_call call = *given;
	struct zcoll_task *task = NULL;
	struct zcoll_schedule *schedule;
	int err = zcoll_schedule_create(member, &call, algorithm, &schedule);

	if (err)
		return err;
	__atomic_add_fetch(&comm->rotation, 1, __ATOMIC_RELAXED);
	if (zcoll_has_plugin(member))
		task = zcoll_profiler_collective(member, &call, schedule);
	err = zcoll_comm_execute(member, &call, schedule, task);
	if (task)
		free(task);
	if (schedule)
		zcoll_schedule_destroy(schedule);
	return err;
}

int zcoll_comm_submit(struct zcoll_comm *comm, const struct zcoll_call *call,
		      const struct zcoll_opts *opts)
{
	struct zcoll_comm *member =
		comm->members[load_relaxed(&comm->rotation) % comm->nr_members];
	int err = zcoll_comm_refusal(
		comm, zcoll_operations[call->signature.opcode].name);

	if (err)
		return err;
	if (!zcoll_opts_block(opts) || !zcoll_turn_take(member))
		return zcoll_request_collective(comm, call, opts);
	err = run_here(comm, member, call, opts ? opts->algorithm : NULL);
	zcoll_turn_end(member);
	return zcoll_comm_share_failure(comm, err);
}
