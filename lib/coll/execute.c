// SPDX-License-Identifier: MIT
/* Runs one collective or one batch, between its begin and end events. */
#include "coll/execute.h"
#include "coll/instrument.h"

struct collective {
	struct zcoll_op_event event;
	const struct zcoll_call *call;
	const struct zcoll_schedule *schedule;
	struct zcoll_task *task;
};

static void describe_collective(struct zcoll_op_event *event)
{
	const struct collective *op =
		container_of(event, struct collective, event);
	struct zcoll_trace_event *trace = &event->trace;
	const struct zcoll_call *call = op->call;

	trace->kind = ZCOLL_TRACE_COLLECTIVE;
	trace->algorithm = zcoll_schedule_name(op->schedule, event->comm, call);
	trace->count = call->plan ? 0 : call->signature.count;
	trace->type = call->signature.type;
	if (call->shape & (ZCOLL_ROOT_GIVES | ZCOLL_ROOT_TAKES))
		trace->peer = call->signature.root;
	trace->in = call->in.iovs ? NULL : call->in.ptr;
	trace->out = call->out.iovs ? NULL : call->out.ptr;
	trace->task = op->task;
}

int zcoll_comm_execute(struct zcoll_comm *comm, const struct zcoll_call *call,
		       const struct zcoll_schedule *schedule,
		       struct zcoll_task *task)
{
	const struct zcoll_op_name op_name = {
		.operation = zcoll_operations[call->signature.opcode].name,
		.sequence = comm->node->calls + 1,
		.label = call->options.label,
	};
	struct zcoll_trace_event *outer = zcoll_trace_current();
	struct collective op;
	int err;

	op.call = call;
	op.schedule = schedule;
	op.task = task;
	zcoll_record_label(comm->node, call->options.label);
	zcoll_record_begin(comm->node, call);
	zcoll_instrument_begin(&op.event, comm, &op_name, &call->options,
			       max_size(call->in.len, call->out.len),
			       describe_collective);
	zcoll_trace_set_current(zcoll_instrument_trace(&op.event));
	err = zcoll_schedule_run(schedule, comm, call);
	zcoll_record_end(comm->node, err);
	zcoll_trace_set_current(outer);
	zcoll_instrument_end(&op.event, err);
	return err;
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

static void describe_batch(struct zcoll_op_event *event)
{
	const struct zcoll_batch *batch =
		container_of(event, struct zcoll_batch, event);

	event->trace.kind = ZCOLL_TRACE_MESSAGES;
	event->trace.algorithm = "message";
	if (batch->nr == 1)
		describe_message(&event->trace,
				 &batch->items[0].entry.transfer);
}

int zcoll_batch_begin(struct zcoll_batch *batch, struct zcoll_comm *comm)
{
	const struct zcoll_op_name op_name = {
		.operation = batch->operation,
		.label = batch->options.label,
	};
	struct zcoll_trace_event *outer = zcoll_trace_current();
	size_t bytes = zcoll_batch_bytes(batch);
	int err;

	zcoll_instrument_begin(&batch->event, comm, &op_name, &batch->options,
			       bytes, describe_batch);
	zcoll_trace_set_current(zcoll_instrument_trace(&batch->event));
	err = zcoll_batch_post(batch, comm, &op_name, bytes);
	zcoll_trace_set_current(outer);
	return err;
}

int zcoll_batch_end(struct zcoll_batch *batch, int err)
{
	if (!err)
		zcoll_batch_complete(batch);
	zcoll_instrument_end(&batch->event, err);
	return err;
}
