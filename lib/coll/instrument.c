// SPDX-License-Identifier: MIT
#include "comm/multinode.h"
#include "coll/instrument.h"
#include "core/recorder.h"
#include "coll/node/small.h"

static uint64_t id_of(const struct zcoll_comm *comm)
{
	uint64_t id = 0;

	for (int rank = 0; rank < comm->size; rank++)
		id = hash_mix(
			id, comm->multinode ?
				    comm->multinode->records[rank].net_context :
				    comm->node->members[rank].tag);
	return id;
}

void zcoll_instrument_open(struct zcoll_comm *comm,
			   const struct zcoll_comm *parent)
{
	uint64_t id = id_of(comm);

	comm->trace = (struct zcoll_trace_comm){
		.id = id,
		.job = parent ? parent->members[0]->trace.job : id,
		.job_rank = comm->rank,
		.job_size = comm->size,
		.name = comm->node->name,
		.rank = comm->rank,
		.size = comm->size,
		.nr_nodes = comm->multinode ?
				    comm->multinode->topology.nr_nodes :
				    1,
	};
	zcoll_process_list(comm);
	zcoll_trace_open(&comm->trace);
	zcoll_comm_review(comm);
}

void zcoll_instrument_close(struct zcoll_comm *comm)
{
	if (comm->trace.size)
		zcoll_trace_close(&comm->trace);
}

void zcoll_instrument_rename(struct zcoll_comm *comm, const char *name)
{
	char kept[ZCOLL_NAME_SIZE];

	zcoll_record_text(kept, sizeof(kept), name);
	zcoll_record_name(comm->node, kept);
	zcoll_trace_rename(&comm->trace, kept);
}

/* Turns the totals from before an event into what it moved, and 0 into those. */
static void count_since(struct zcoll_trace_event *event)
{
	struct zcoll_stats now = { 0 };

	zcoll_comm_count(container_of(event->comm, struct zcoll_comm, trace),
			 &now);
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		event->moved[path] = now.bytes[path] - event->moved[path];
}

/* A communicator that is still being made has no events. */
static unsigned int sinks_of(const struct zcoll_comm *comm)
{
	return comm->trace.size ? zcoll_trace_sinks(&comm->trace) : 0;
}

const char *zcoll_instrument_algorithm(const struct zcoll_comm *comm,
				       const struct zcoll_call *call,
				       struct zcoll_schedule *schedule)
{
	if (schedule)
		return zcoll_schedule_name(schedule);
	if (!(call->shape & ZCOLL_UNEVEN) &&
	    zcoll_input_bytes(comm->node, call) <= ZCOLL_SMALL_BYTES)
		return "inline";
	return "pull";
}

void zcoll_instrument_collective(struct zcoll_trace_event *event,
				 struct zcoll_comm *comm,
				 const struct zcoll_call *call,
				 struct zcoll_schedule *schedule,
				 struct zcoll_task *task)
{
	bool rooted = call->shape & (ZCOLL_ROOT_GIVES | ZCOLL_ROOT_TAKES);
	unsigned int sinks = sinks_of(comm);

	event->sinks = 0;
	if (likely(!sinks))
		return;
	*event = (struct zcoll_trace_event){
		.kind = ZCOLL_TRACE_COLLECTIVE,
		.comm = &comm->trace,
		.operation = zcoll_operations[call->signature.opcode].name,
		.algorithm = zcoll_instrument_algorithm(comm, call, schedule),
		.label = call->options.label,
		.sequence = comm->node->calls + 1,
		.bytes = max_size(call->in.len, call->out.len),
		.count = call->plan ? 0 : call->signature.count,
		.type = call->signature.type,
		.peer = rooted ? call->signature.root : -1,
		.in = call->in.iovs ? NULL : call->in.ptr,
		.out = call->out.iovs ? NULL : call->out.ptr,
		.sinks = sinks,
		.task = task,
	};
	count_since(event);
	zcoll_trace_begin(event);
}

static void describe_message(struct zcoll_trace_event *event,
			     const struct zcoll_transfer *transfer)
{
	void *ptr = transfer->buf.iovs ? NULL : transfer->buf.ptr;

	event->count = transfer->buf.len >> zcoll_type_shift(transfer->type);
	event->type = transfer->type;
	event->peer = transfer->peer;
	if (transfer->direction == ZCOLL_SEND)
		event->in = ptr;
	else
		event->out = ptr;
}

void zcoll_instrument_batch(struct zcoll_trace_event *event,
			    struct zcoll_comm *comm,
			    const struct zcoll_batch *batch)
{
	unsigned int sinks = sinks_of(comm);

	event->sinks = 0;
	if (likely(!sinks))
		return;
	*event = (struct zcoll_trace_event){
		.kind = ZCOLL_TRACE_MESSAGES,
		.comm = &comm->trace,
		.operation = batch->operation,
		.algorithm = "message",
		.label = batch->options.label,
		.bytes = zcoll_batch_bytes(batch),
		.peer = -1,
		.sinks = sinks,
	};
	if (batch->nr == 1)
		describe_message(event, &batch->items[0].entry.transfer);
	count_since(event);
	zcoll_trace_begin(event);
}

void zcoll_instrument_end(struct zcoll_trace_event *event, int err)
{
	if (likely(!event->sinks))
		return;
	count_since(event);
	zcoll_trace_end(event, err);
}
