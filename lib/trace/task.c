// SPDX-License-Identifier: MIT
/* Reporting the work of a collective or a message to the profiler plugin. */
#include <stdlib.h>

#include "trace/task.h"

void zcoll_task_begin(struct zcoll_task *task)
{
	struct nccl_event event = {
		.type = NCCL_KERNEL_CH,
		.parent = task->handle,
		.kernel.timer = now_ns(),
	};

	task->began = event.kernel.timer;
	task->channel = zcoll_task_start(task, &event);
}

void zcoll_task_end(struct zcoll_task *task)
{
	uint64_t now = now_ns();

	while (task->proxies) {
		struct zcoll_proxy *proxy = task->proxies;

		task->proxies = proxy->next;
		zcoll_plugin_stop(&proxy->handle);
		free(proxy);
	}
	zcoll_plugin_stop(&task->engine_stage);
	zcoll_plugin_stop(&task->engine);
	/* Plugins divide by the time, and a clock may be coarse. */
	zcoll_plugin_record(task->channel, NCCL_KERNEL_CH_STOP,
			    now > task->began ? now : task->began + 1);
	zcoll_plugin_stop(&task->channel);
}

/* A communicator runs one collective at a time, so the count needs no lock. */
static void start_engine(struct zcoll_task *task, size_t nr, bool only)
{
	struct nccl_event event = {
		.type = NCCL_CE_COLL,
		.parent = task->api,
		.ce_coll = { .call = task->call,
			     .sync_strategy = "UC",
			     .batch_size = (uint32_t)nr,
			     .nr_batches = only,
			     .sequence = task->comm->engine_calls++ },
	};

	task->dma_batches = true;
	task->engine = zcoll_task_start(task, &event);
}

void *zcoll_task_dma_batch(struct zcoll_task *task, size_t nr, size_t bytes,
			   bool only)
{
	struct nccl_event event = {
		.type = NCCL_CE_BATCH,
		.ce_batch = { .nr_copies = (int)nr, .bytes = bytes },
	};

	/* Plugins take the parent of a CeColl for a CollApi. */
	if (task->is_message)
		return NULL;
	if (!task->dma_batches)
		start_engine(task, nr, only);
	event.parent = task->engine;
	return zcoll_task_start(task, &event);
}

void zcoll_task_by_dma(struct zcoll_task *task, bool succeeded)
{
	struct nccl_event event = {
		.type = NCCL_CE_SYNC,
		.parent = task->engine,
		.ce_sync = { .closing = true, .nr_ranks = task->comm->size },
	};

	zcoll_plugin_stop(&task->engine_stage);
	if (succeeded)
		task->engine_stage = zcoll_task_start(task, &event);
}
