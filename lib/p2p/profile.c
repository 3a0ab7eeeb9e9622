// SPDX-License-Identifier: MIT
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "p2p/profile.h"
#include "p2p/peer.h"

/*
 * NCCL's example plugin has room for no more, and no check. Its steps share 16
 * records, each of which has room for 8 NetPlugins.
 */
#define OPS_PER_CHANNEL 16
#define MAX_CHANNELS 32
#define MAX_STEP_AGE (16 * 8)

/* By the numbers of rdma-core: two work requests, and a completion. */
enum verb {
	VERB_SEND = 2,
	VERB_READ = 4,
	VERB_RECEIVE = 128,
};

/**
 * struct zcoll_flow
 * @task: that the transfer is part of
 * @transfer: it
 * @link: NULL unless it has a ProxyOp, which takes a partner on another node
 * @proxy: that: @own, or one of its task's
 * @own: see @proxy
 * @step: the handle of its ProxyStep
 * @request: of that step's NetPlugin
 * @batch: of its CeBatch
 * @number: of the step
 * @ready: the step has been said to wait for its receiver
 * @requested: the step has had its NetPlugin
 * @sent: bytes in the steps of a send so far
 */
struct zcoll_flow {
	struct zcoll_task *task;
	const struct zcoll_transfer *transfer;
	struct zcoll_link *link;
	struct zcoll_proxy *proxy, own;
	void *step, *request, *batch;
	int number;
	bool ready, requested;
	size_t sent;
};

struct zcoll_flow *zcoll_flow_create(struct zcoll_task *task,
				     const struct zcoll_transfer *transfer)
{
	struct zcoll_flow *flow = calloc(1, sizeof(*flow));

	if (!flow)
		return NULL;
	flow->task = task;
	flow->transfer = transfer;
	if (task->is_message)
		zcoll_task_begin(task);
	return flow;
}

static void end_step(struct zcoll_flow *flow)
{
	zcoll_plugin_stop(&flow->request);
	zcoll_plugin_stop(&flow->step);
}

void zcoll_flow_end(struct zcoll_flow *flow)
{
	end_step(flow);
	zcoll_plugin_stop(&flow->own.handle);
	zcoll_plugin_stop(&flow->batch);
	if (flow->task->is_message)
		zcoll_task_end(flow->task);
	free(flow);
}

static bool is_sending(const struct zcoll_flow *flow)
{
	return flow->transfer->direction == ZCOLL_SEND;
}

static void begin_step(struct zcoll_flow *flow)
{
	struct nccl_event event = {
		.type = NCCL_PROXY_STEP,
		.parent = flow->proxy->handle,
		.step.number = flow->proxy->nr_steps++,
	};

	flow->number = event.step.number;
	flow->ready = flow->requested = false;
	flow->step = zcoll_task_start(flow->task, &event);
	zcoll_plugin_record(
		flow->step,
		is_sending(flow) ? NCCL_SEND_GPU_WAIT : NCCL_RECV_WAIT, 0);
}

static void next_step(struct zcoll_flow *flow, bool more)
{
	end_step(flow);
	if (more)
		begin_step(flow);
}

static void note_progress(struct zcoll_flow *flow)
{
	struct zcoll_proxy *proxy = flow->proxy;

	if (!proxy->in_progress)
		zcoll_plugin_record(proxy->handle, NCCL_OP_IN_PROGRESS, 0);
	proxy->in_progress = true;
}

static bool has_proxy(const struct zcoll_task *task,
		      const struct zcoll_link *link)
{
	if (!(task->mask & NCCL_PROXY_OP))
		return false;
	return link->path == ZCOLL_PATH_TCP || link->path == ZCOLL_PATH_RDMA ||
	       link->path == ZCOLL_PATH_VERBS;
}

static size_t steps_for(const struct zcoll_link *link, size_t len)
{
	return len ? (len - 1) / link->max_payload + 1 : 1;
}

static struct zcoll_proxy *find_proxy(const struct zcoll_task *task,
				      const struct zcoll_link *link, bool sends)
{
	struct zcoll_proxy *proxy = task->proxies;

	while (proxy && (proxy->link != link || proxy->is_send != sends))
		proxy = proxy->next;
	return proxy;
}

void zcoll_flow_expect(struct zcoll_task *task, const struct zcoll_p2p *p2p,
		       int peer, int track, bool is_send, size_t len)
{
	const struct zcoll_link *link =
		zcoll_partner_at(p2p, peer, track)->link;
	struct zcoll_proxy *proxy;

	if (!has_proxy(task, link))
		return;
	proxy = find_proxy(task, link, is_send);
	if (!proxy) {
		proxy = malloc(sizeof(*proxy));
		if (!proxy)
			return;
		*proxy = (struct zcoll_proxy){ .next = task->proxies,
					       .link = link,
					       .is_send = is_send };
		task->proxies = proxy;
	}
	proxy->expected += steps_for(link, len);
}

static void start_proxy(struct zcoll_task *task, struct zcoll_proxy *proxy,
			const struct zcoll_link *link, int peer)
{
	struct nccl_event event = {
		.type = NCCL_PROXY_OP,
		.parent = task->handle,
		.op = { .pid = getpid(),
			.channel = task->nr_ops++ / OPS_PER_CHANNEL,
			.peer = peer,
			.nr_steps = (int)min_size(proxy->expected, INT_MAX),
			.chunk_bytes = (int)link->max_payload,
			.is_send = proxy->is_send },
	};

	proxy->started = true;
	proxy->handle = zcoll_task_start(task, &event);
}

void zcoll_flow_meet(struct zcoll_flow *flow, struct zcoll_link *link, int peer)
{
	struct zcoll_task *task = flow->task;

	if (!has_proxy(task, link))
		return;
	flow->own.is_send = is_sending(flow);
	flow->own.expected = steps_for(link, flow->transfer->buf.len);
	flow->proxy = find_proxy(task, link, is_sending(flow)) ?: &flow->own;
	if (!flow->proxy->started) {
		if (task->nr_ops == OPS_PER_CHANNEL * MAX_CHANNELS)
			return;
		start_proxy(task, flow->proxy, link, peer);
	}
	flow->link = link;
	begin_step(flow);
}

/*
 * Starts the step's one NetPlugin, once the link has a connection. A read of 0
 * @bytes is the one that is in flight, if any.
 */
static void request(struct zcoll_flow *flow, enum verb verb, size_t bytes)
{
	struct nccl_event event = { .type = NCCL_NET_PLUGIN,
				    .parent = flow->step };
	struct nccl_socket_data socket = { .type = NCCL_NET_DATA_TYPE };
	struct nccl_ib_data ib = { .type = NCCL_NET_DATA_TYPE };
	struct zcoll_link *link = flow->link;
	struct zcoll_conduit conduit;

	if (flow->requested || !(flow->task->mask & NCCL_NET_PLUGIN) ||
	    flow->proxy->nr_steps - flow->number > MAX_STEP_AGE)
		return;
	conduit = link->ops->conduit(link);
	if (verb == VERB_READ && !bytes)
		bytes = conduit.reading;
	if (conduit.number < 0 || (verb == VERB_READ && !bytes))
		return;
	if (link->path == ZCOLL_PATH_TCP) {
		socket.fd = conduit.number;
		socket.receives = verb != VERB_SEND;
		socket.len = bytes;
		event.net.id = NCCL_NET_SOCKET_V1;
		event.net.data = &socket;
	} else {
		ib.device = conduit.rail;
		ib.wr_id = flow->number;
		ib.opcode = verb;
		ib.qp = conduit.number;
		ib.len = bytes;
		event.net.id = NCCL_NET_IB_V1;
		event.net.data = &ib;
	}
	flow->requested = true;
	flow->request = zcoll_task_start(flow->task, &event);
}

void zcoll_flow_ready(struct zcoll_flow *flow)
{
	if (!flow->link)
		return;
	note_progress(flow);
	if (!flow->ready)
		zcoll_plugin_record(flow->step, NCCL_SEND_PEER_WAIT, 0);
	flow->ready = true;
}

void zcoll_flow_put(struct zcoll_flow *flow, size_t bytes)
{
	if (!flow->link)
		return;
	zcoll_flow_ready(flow);
	request(flow, VERB_SEND, bytes);
}

void zcoll_flow_sent(struct zcoll_flow *flow, size_t end)
{
	if (!flow->link)
		return;
	zcoll_flow_ready(flow);
	zcoll_plugin_record(flow->step, NCCL_SEND_WAIT, end - flow->sent);
	flow->sent = end;
	next_step(flow, end < flow->transfer->buf.len);
}

static void land(struct zcoll_flow *flow, enum verb verb, size_t bytes)
{
	note_progress(flow);
	request(flow, verb, bytes);
	zcoll_plugin_stop(&flow->request);
	zcoll_plugin_record(flow->step, NCCL_RECV_FLUSH_WAIT, bytes);
	zcoll_plugin_record(flow->step, NCCL_RECV_GPU_WAIT, bytes);
}

void zcoll_flow_arrived(struct zcoll_flow *flow, size_t bytes)
{
	if (flow->link)
		land(flow, VERB_RECEIVE, bytes);
}

void zcoll_flow_taken(struct zcoll_flow *flow)
{
	if (flow->link)
		next_step(flow, flow->transfer->moved < flow->transfer->len);
}

void zcoll_flow_fetched(struct zcoll_flow *flow, size_t bytes)
{
	if (!flow->link)
		return;
	note_progress(flow);
	if (bytes) {
		land(flow, VERB_READ, bytes);
		zcoll_flow_taken(flow);
	}
	if (flow->transfer->moved < flow->transfer->len)
		request(flow, VERB_READ, 0);
}

void zcoll_flow_dma_batch(struct zcoll_flow *flow, size_t nr, size_t bytes)
{
	flow->batch = zcoll_task_dma_batch(flow->task, nr, bytes, false);
}

void zcoll_flow_by_dma(struct zcoll_flow *flow)
{
	zcoll_plugin_stop(&flow->batch);
}
