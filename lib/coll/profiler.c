// SPDX-License-Identifier: MIT
/* Translates calls into the event hierarchy of NCCL's profiler interface. */
#include <stdlib.h>

#include "coll/profiler.h"
#include "coll/execute.h"

/* NCCL's names, and names in the same style for operations that it lacks. */
static const char *const funcs[ZCOLL_NR_OPCODES] = {
	[ZCOLL_OP_INIT] = "Init",
	[ZCOLL_OP_BARRIER] = "Barrier",
	[ZCOLL_OP_ALLREDUCE] = "AllReduce",
	[ZCOLL_OP_REDUCE] = "Reduce",
	[ZCOLL_OP_REDUCE_SCATTER] = "ReduceScatter",
	[ZCOLL_OP_BROADCAST] = "Broadcast",
	[ZCOLL_OP_ALLGATHER] = "AllGather",
	[ZCOLL_OP_GATHER] = "Gather",
	[ZCOLL_OP_SCATTER] = "Scatter",
	[ZCOLL_OP_ALLTOALL] = "AlltoAll",
	[ZCOLL_OP_SCAN] = "Scan",
	[ZCOLL_OP_EXSCAN] = "ExScan",
	[ZCOLL_OP_ALLGATHERV] = "AllGatherV",
	[ZCOLL_OP_GATHERV] = "GatherV",
	[ZCOLL_OP_SCATTERV] = "ScatterV",
	[ZCOLL_OP_ALLTOALLV] = "AlltoAllV",
	[ZCOLL_OP_REDUCE_SCATTERV] = "ReduceScatterV",
	[ZCOLL_OP_ALLREDUCE_COALESCED] = "AllReduceCoalesced",
	[ZCOLL_OP_ALLGATHER_COALESCED] = "AllGatherCoalesced",
	[ZCOLL_OP_REDUCE_SCATTER_COALESCED] = "ReduceScatterCoalesced",
	[ZCOLL_OP_SPLIT] = "Split",
	[ZCOLL_OP_WARM_UP] = "WarmUp",
	[ZCOLL_OP_SHUTDOWN] = "Shutdown",
	[ZCOLL_OP_PLAN] = "Plan",
};

_Static_assert(ZCOLL_NR_OPCODES <= ZCOLL_PLUGIN_FUNCS, "each has a counter");

/*
 * NCCL names only these types, and its plugins give any other a size of -1. So
 * the integer types that it lacks are reported as bytes.
 */
static const char *const datatypes[ZCOLL_NR_TYPES] = {
	[ZCOLL_I8] = "ncclInt8",
	[ZCOLL_I32] = "ncclInt32",
	[ZCOLL_U32] = "ncclUint32",
	[ZCOLL_I64] = "ncclInt64",
	[ZCOLL_U64] = "ncclUint64",
	[ZCOLL_F64] = "ncclFloat64",
	[ZCOLL_F32] = "ncclFloat32",
	[ZCOLL_F16] = "ncclFloat16",
	[ZCOLL_BF16] = "ncclBfloat16",
	[ZCOLL_F8_E4M3] = "ncclFloat8e4m3",
	[ZCOLL_F8_E5M2] = "ncclFloat8e5m2",
};

static void set_elements(struct nccl_call *call, size_t count,
			 enum zcoll_type type)
{
	call->datatype = datatypes[type] ?: datatypes[ZCOLL_I8];
	call->count = datatypes[type] ? count : count << zcoll_type_shift(type);
}

/*
 * The report of one call. @api and @group are its GroupApi and Group handles.
 */
struct report {
	struct zcoll_plugin_comm *comm;
	unsigned int mask;
	struct zcoll_task *tasks;
	size_t nr;
	void *api, *group;
};

static void *start(const struct report *report, struct nccl_event *event)
{
	return zcoll_plugin_start(report->comm, report->mask, event);
}

/* Starts and stops an event. Its handle stays valid as a parent of others. */
static void *mark(const struct report *report, struct nccl_event *event)
{
	void *handle = start(report, event), *stopped = handle;

	zcoll_plugin_stop(&stopped);
	return handle;
}

/*
 * Returns false if there is nothing to report. Several tasks are reported as a
 * group that the caller has made.
 */
static bool open_call(struct report *report, const struct zcoll_comm *comm,
		      size_t nr)
{
	struct nccl_event event = { .type = NCCL_GROUP_API,
				    .group_api.depth = nr > 1 ? 2 : 1 };

	*report = (struct report){
		.comm = zcoll_plugin_of(&comm->trace),
		.mask = zcoll_plugin_mask() & ~NCCL_PROXY_CTRL,
		.nr = nr,
	};
	if (report->mask && nr)
		report->tasks = calloc(nr, sizeof(*report->tasks));
	if (!report->tasks)
		return false;
	for (size_t i = 0; i < nr; i++) {
		report->tasks[i].comm = report->comm;
		report->tasks[i].mask = report->mask;
	}
	report->api = start(report, &event);
	if (nr > 1)
		zcoll_plugin_record(report->api, NCCL_GROUP_START_API_STOP, 0);
	return true;
}

static void open_group(struct report *report)
{
	struct nccl_event event = { .type = NCCL_GROUP };

	if (report->nr > 1)
		zcoll_plugin_record(report->api, NCCL_GROUP_END_API_START, 0);
	report->group = start(report, &event);
}

static struct zcoll_task *launch(struct report *report)
{
	struct nccl_event event = { .type = NCCL_KERNEL_LAUNCH,
				    .parent = report->api };

	mark(report, &event);
	for (size_t i = 0; i < report->nr; i++) {
		void *handle = report->tasks[i].handle;

		zcoll_plugin_stop(&handle);
	}
	zcoll_plugin_stop(&report->group);
	zcoll_plugin_stop(&report->api);
	return report->tasks;
}

static void *address_of(const struct zcoll_buf *buf)
{
	return buf->iovs || !buf->len ? NULL : buf->ptr;
}

static struct nccl_call describe(const struct zcoll_call *call,
				 uint64_t sequence)
{
	const struct zcoll_signature *signature = &call->signature;
	bool rooted = call->shape & (ZCOLL_ROOT_GIVES | ZCOLL_ROOT_TAKES);
	size_t count = signature->count;
	struct nccl_call described = {
		.sequence = sequence,
		.func = funcs[signature->opcode],
		.in = address_of(&call->in),
		.out = address_of(&call->out),
		.root = rooted ? signature->root : 0,
	};

	if (call->plan || (call->shape & ZCOLL_UNEVEN))
		count = max_size(call->in.len, call->out.len) >>
			zcoll_type_shift(signature->type);
	set_elements(&described, count, signature->type);
	return described;
}

struct zcoll_task *
zcoll_profiler_collective(const struct zcoll_comm *comm,
			  const struct zcoll_call *call,
			  const struct zcoll_schedule *schedule)
{
	uint64_t *calls = zcoll_plugin_of(&comm->trace)->calls;
	uint64_t sequence = __atomic_fetch_add(&calls[call->signature.opcode],
					       1, __ATOMIC_RELAXED);
	struct nccl_event event;
	struct zcoll_task *task;
	struct report report;

	if (!open_call(&report, comm, 1))
		return NULL;
	task = report.tasks;
	task->call = describe(call, sequence);
	event = (struct nccl_event){
		.type = NCCL_COLL_API,
		.parent = report.api,
		.coll_api = { .func = task->call.func,
			      .count = task->call.count,
			      .datatype = task->call.datatype,
			      .root = task->call.root },
	};
	task->api = mark(&report, &event);
	open_group(&report);
	event = (struct nccl_event){
		.type = NCCL_COLL,
		.parent = task->api,
		.coll = { .call = task->call,
			  .nr_channels = 1,
			  .nr_warps = 1,
			  .algorithm = zcoll_plugin_intern(
				  zcoll_schedule_name(schedule, comm, call)),
			  .protocol = "SIMPLE",
			  .group = report.group },
	};
	task->handle = start(&report, &event);
	return launch(&report);
}

static void call_message(const struct report *report, struct zcoll_task *task,
			 const struct zcoll_transfer *transfer)
{
	struct nccl_event event = { .type = NCCL_P2P_API,
				    .parent = report->api };

	task->is_message = true;
	task->call = (struct nccl_call){
		.func = transfer->direction == ZCOLL_SEND ? "Send" : "Recv",
	};
	set_elements(&task->call,
		     transfer->buf.len >> zcoll_type_shift(transfer->type),
		     transfer->type);
	event.p2p_api.func = task->call.func;
	event.p2p_api.count = task->call.count;
	event.p2p_api.datatype = task->call.datatype;
	task->api = mark(report, &event);
}

static void enqueue_message(const struct report *report,
			    struct zcoll_task *task,
			    const struct zcoll_transfer *transfer)
{
	struct nccl_event event = {
		.type = NCCL_P2P,
		.parent = task->api,
		.p2p = { .func = task->call.func,
			 .buf = address_of(&transfer->buf),
			 .datatype = task->call.datatype,
			 .count = task->call.count,
			 .peer = transfer->peer,
			 .nr_channels = 1,
			 .group = report->group },
	};

	task->handle = start(report, &event);
}

struct zcoll_task *zcoll_profiler_batch(const struct zcoll_comm *comm,
					const struct zcoll_batch *batch)
{
	struct report report;

	if (!open_call(&report, comm, batch->nr))
		return NULL;
	for (size_t i = 0; i < batch->nr; i++)
		call_message(&report, &report.tasks[i],
			     &batch->items[i].entry.transfer);
	open_group(&report);
	for (size_t i = 0; i < batch->nr; i++)
		enqueue_message(&report, &report.tasks[i],
				&batch->items[i].entry.transfer);
	return launch(&report);
}
