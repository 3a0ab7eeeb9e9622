/* SPDX-License-Identifier: MIT */
/*
 * A task is one collective or one message, as a plugin knows it: the parent of
 * the events of its work. Only its own thread, or one that holds its
 * communicator's lock while that thread waits for a transfer, may use it.
 */
#ifndef ZCOLL_TRACE_TASK_H
#define ZCOLL_TRACE_TASK_H

#include "trace/plugin.h"

/**
 * struct zcoll_proxy - a ProxyOp: messages in one direction over one endpoint
 * @next: in the task's list
 * @peer: the p2p layer's state for the rank and rail; only compared
 * @nr_steps: steps begun
 * @in_progress: it has been reported as in progress
 * @handle: the plugin's handle
 */
struct zcoll_proxy {
	struct zcoll_proxy *next;
	const void *peer;
	bool is_send;
	size_t expected;
	int nr_steps;
	bool started, in_progress;
	void *handle;
};

/**
 * struct zcoll_task - the plugin's events for one collective or message
 * @comm: where it runs
 * @mask: as it was at the call, so that no child lacks its ancestors
 * @is_message: else a collective
 * @call: its description; a message has no sequence or root
 * @api: the handle of its CollApi or P2pApi, which has been stopped
 * @handle: the handle of its Coll or P2p, which has been stopped
 * @channel: the handle of its KernelCh
 * @began: when the KernelCh began
 * @nr_ops: its ProxyOps so far
 * @proxies: those of its plan, from malloc(), which last until its end
 * @dma_batches: a copy engine has been given some of it
 * @engine: the handle of its CeColl
 * @engine_stage: of the CeBatch or CeSync of a collective on one node
 */
struct zcoll_task {
	struct zcoll_plugin_comm *comm;
	unsigned int mask;
	bool is_message;
	struct nccl_call call;
	void *api;
	void *handle;
	void *channel;
	uint64_t began;
	unsigned int nr_ops;
	struct zcoll_proxy *proxies;
	bool dma_batches;
	void *engine;
	void *engine_stage;
};

/* NULL unless this thread is running an operation that the plugin follows. */
static inline struct zcoll_task *zcoll_current_task(void)
{
	const struct zcoll_trace_event *event = zcoll_trace_current();

	return unlikely(event) ? event->task : NULL;
}

static inline void *zcoll_task_start(const struct zcoll_task *task,
				     struct nccl_event *event)
{
	return zcoll_plugin_start(task->comm, task->mask, event);
}

/* Bracket the task's work. The end stops whatever events are still open. */
void zcoll_task_begin(struct zcoll_task *task);
void zcoll_task_end(struct zcoll_task *task);

/*
 * A copy engine is given @nr copies for it. @only says that no others will
 * follow. Returns the handle of the batch, for the caller to stop.
 */
void *zcoll_task_dma_batch(struct zcoll_task *task, size_t nr, size_t bytes,
			   bool only);

/* The only batch is over. If it @succeeded, the closing round follows. */
void zcoll_task_by_dma(struct zcoll_task *task, bool succeeded);

#endif /* ZCOLL_TRACE_TASK_H */
