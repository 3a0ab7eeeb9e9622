// SPDX-License-Identifier: MIT
/* Turns a transfer's progress into ProxyOp, ProxyStep and NetPlugin events. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "p2p/profile.h"
#include "p2p/peer.h"

/*
 * Limits of NCCL's example plugin, which does not check them. Its steps share
 * 16 records, each of which has room for 8 NetPlugins.
 */
#define OPS_PER_CHANNEL 16
#define MAX_CHANNELS 32
#define MAX_STEP_AGE (16 * 8)

/* rdma-core's opcodes for two kinds of work request, and for one completion. */
enum verb {
	VERB_SEND = 2,
	VERB_READ = 4,
	VERB_RECEIVE = 128,
};

/**
 * struct zcoll_p2p_profile - the open events of one transfer
 * @task: the collective or message that the transfer is part of
 * @transfer: what is being profiled
 * @peer: NULL unless there is a ProxyOp, which needs a peer on another node
 * @proxy: the ProxyOp: @own, or one that the task's transfers share
 * @own: a ProxyOp for this transfer alone
 * @step: the handle of the current ProxyStep
 * @request: the handle of that step's NetPlugin
 * @batch: the handle of the current CeBatch
 * @number: the number of the current step
 * @ready: the step has been reported as waiting for its receiver
 * @requested: the step has had its NetPlugin
 * @sent: the bytes in a send's steps so far
 */
struct zcoll_p2p_profile {
	struct zcoll_task *task;
	const struct zcoll_transfer *transfer;
	const struct zcoll_p2p_peer *peer;
	struct zcoll_proxy *proxy, own;
	void *step, *request, *batch;
	int number;
	bool ready, requested;
	size_t sent;
};

struct zcoll_p2p_profile *
zcoll_p2p_profile_create(struct zcoll_task *task,
			 const struct zcoll_transfer *transfer)
{
	struct zcoll_p2p_profile *profile = calloc(1, sizeof(*profile));

	if (!profile)
		return NULL;
	profile->task = task;
	profile->transfer = transfer;
	if (task->is_message)
		zcoll_task_begin(task);
	return profile;
}

static void end_step(struct zcoll_p2p_profile *profile)
{
	zcoll_plugin_stop(&profile->request);
	zcoll_plugin_stop(&profile->step);
}

void zcoll_p2p_profile_end(struct zcoll_p2p_profile *profile)
{
	end_step(profile);
	zcoll_plugin_stop(&profile->own.handle);
	zcoll_plugin_stop(&profile->batch);
	if (profile->task->is_message)
		zcoll_task_end(profile->task);
	free(profile);
}

static bool is_sending(const struct zcoll_p2p_profile *profile)
{
	return profile->transfer->direction == ZCOLL_SEND;
}

static void begin_step(struct zcoll_p2p_profile *profile)
{
	struct nccl_event event = {
		.type = NCCL_PROXY_STEP,
		.parent = profile->proxy->handle,
		.step.number = profile->proxy->nr_steps++,
	};

	profile->number = event.step.number;
	profile->ready = profile->requested = false;
	profile->step = zcoll_task_start(profile->task, &event);
	zcoll_plugin_record(
		profile->step,
		is_sending(profile) ? NCCL_SEND_GPU_WAIT : NCCL_RECV_WAIT, 0);
}

static void next_step(struct zcoll_p2p_profile *profile, bool more)
{
	end_step(profile);
	if (more)
		begin_step(profile);
}

static void note_progress(struct zcoll_p2p_profile *profile)
{
	struct zcoll_proxy *proxy = profile->proxy;

	if (!proxy->in_progress)
		zcoll_plugin_record(proxy->handle, NCCL_OP_IN_PROGRESS, 0);
	proxy->in_progress = true;
}

static bool has_proxy(const struct zcoll_task *task, const struct zcoll_ep *ep)
{
	return (task->mask & NCCL_PROXY_OP) && ep->transport->describe;
}

static size_t steps_for(const struct zcoll_ep *ep, size_t len)
{
	return len ? (len - 1) / ep->max_payload + 1 : 1;
}

static struct zcoll_proxy *find_proxy(const struct zcoll_task *task,
				      const struct zcoll_p2p_peer *peer,
				      bool sends)
{
	struct zcoll_proxy *proxy = task->proxies;

	while (proxy && (proxy->peer != peer || proxy->is_send != sends))
		proxy = proxy->next;
	return proxy;
}

void zcoll_p2p_profile_expect(struct zcoll_task *task, struct zcoll_p2p *p2p,
			      int rank, int rail_index, bool is_send,
			      size_t len)
{
	const struct zcoll_transfer coming = { .peer = rank,
					       .rail_index = rail_index };
	const struct zcoll_p2p_peer *peer;
	struct zcoll_proxy *proxy;

	/* If the peer cannot be made, the transfer will say so when it is posted. */
	if (zcoll_p2p_peers_add(p2p, &coming))
		return;
	peer = zcoll_p2p_peer_at(p2p, rank, rail_index);
	if (!has_proxy(task, peer->ep))
		return;
	proxy = find_proxy(task, peer, is_send);
	if (!proxy) {
		proxy = malloc(sizeof(*proxy));
		if (!proxy)
			return;
		*proxy = (struct zcoll_proxy){ .next = task->proxies,
					       .peer = peer,
					       .is_send = is_send };
		task->proxies = proxy;
	}
	proxy->expected += steps_for(peer->ep, len);
}

static void start_proxy(struct zcoll_task *task, struct zcoll_proxy *proxy,
			const struct zcoll_p2p_peer *peer)
{
	struct nccl_event event = {
		.type = NCCL_PROXY_OP,
		.parent = task->handle,
		.op = { .pid = getpid(),
			.channel = task->nr_ops++ / OPS_PER_CHANNEL,
			.peer = peer->rank,
			.nr_steps = (int)min_size(proxy->expected, INT_MAX),
			.chunk_bytes = (int)peer->ep->max_payload,
			.is_send = proxy->is_send },
	};

	proxy->started = true;
	proxy->handle = zcoll_task_start(task, &event);
}

void zcoll_p2p_profile_set_peer(struct zcoll_p2p_profile *profile,
				const struct zcoll_p2p_peer *peer)
{
	const struct zcoll_ep *ep = peer->ep;
	struct zcoll_task *task = profile->task;

	if (!has_proxy(task, ep))
		return;
	profile->own.is_send = is_sending(profile);
	profile->own.expected = steps_for(ep, profile->transfer->buf.len);
	profile->proxy = find_proxy(task, peer, is_sending(profile)) ?:
				 &profile->own;
	if (!profile->proxy->started) {
		if (task->nr_ops == OPS_PER_CHANNEL * MAX_CHANNELS)
			return;
		start_proxy(task, profile->proxy, peer);
	}
	profile->peer = peer;
	begin_step(profile);
}

/*
 * Starts the step's one NetPlugin, once the endpoint has a connection. A read
 * of 0 @bytes stands for the read that is in flight, if any.
 */
static void request(struct zcoll_p2p_profile *profile, enum verb verb,
		    size_t bytes)
{
	struct nccl_event event = { .type = NCCL_NET_PLUGIN,
				    .parent = profile->step };
	struct nccl_socket_data socket = { .type = NCCL_NET_DATA_TYPE };
	struct nccl_ib_data ib = { .type = NCCL_NET_DATA_TYPE };
	struct zcoll_ep *ep = profile->peer->ep;
	struct zcoll_ep_info info;

	if (profile->requested || !(profile->task->mask & NCCL_NET_PLUGIN) ||
	    profile->proxy->nr_steps - profile->number > MAX_STEP_AGE ||
	    !ep->transport->describe)
		return;
	info = ep->transport->describe(ep);
	if (verb == VERB_READ && !bytes)
		bytes = info.reading;
	if (info.number < 0 || (verb == VERB_READ && !bytes))
		return;
	if (info.is_socket) {
		socket.fd = info.number;
		socket.receives = verb != VERB_SEND;
		socket.len = bytes;
		event.net.id = NCCL_NET_SOCKET_V1;
		event.net.data = &socket;
	} else {
		ib.device = info.rail;
		ib.wr_id = profile->number;
		ib.opcode = verb;
		ib.qp = info.number;
		ib.len = bytes;
		event.net.id = NCCL_NET_IB_V1;
		event.net.data = &ib;
	}
	profile->requested = true;
	profile->request = zcoll_task_start(profile->task, &event);
}

void zcoll_p2p_profile_ready(struct zcoll_p2p_profile *profile)
{
	if (!profile->peer)
		return;
	note_progress(profile);
	if (!profile->ready)
		zcoll_plugin_record(profile->step, NCCL_SEND_PEER_WAIT, 0);
	profile->ready = true;
}

void zcoll_p2p_profile_send(struct zcoll_p2p_profile *profile, size_t bytes)
{
	if (!profile->peer)
		return;
	zcoll_p2p_profile_ready(profile);
	request(profile, VERB_SEND, bytes);
}

void zcoll_p2p_profile_sent(struct zcoll_p2p_profile *profile, size_t end)
{
	if (!profile->peer)
		return;
	zcoll_p2p_profile_ready(profile);
	zcoll_plugin_record(profile->step, NCCL_SEND_WAIT, end - profile->sent);
	profile->sent = end;
	next_step(profile, end < profile->transfer->buf.len);
}

static void note_received(struct zcoll_p2p_profile *profile, enum verb verb,
			  size_t bytes)
{
	note_progress(profile);
	request(profile, verb, bytes);
	zcoll_plugin_stop(&profile->request);
	zcoll_plugin_record(profile->step, NCCL_RECV_FLUSH_WAIT, bytes);
	zcoll_plugin_record(profile->step, NCCL_RECV_GPU_WAIT, bytes);
}

void zcoll_p2p_profile_arrived(struct zcoll_p2p_profile *profile, size_t bytes)
{
	if (profile->peer)
		note_received(profile, VERB_RECEIVE, bytes);
}

void zcoll_p2p_profile_taken(struct zcoll_p2p_profile *profile)
{
	if (profile->peer)
		next_step(profile,
			  profile->transfer->moved < profile->transfer->len);
}

void zcoll_p2p_profile_got(struct zcoll_p2p_profile *profile, size_t bytes)
{
	if (!profile->peer)
		return;
	note_progress(profile);
	if (bytes) {
		note_received(profile, VERB_READ, bytes);
		zcoll_p2p_profile_taken(profile);
	}
	if (profile->transfer->moved < profile->transfer->len)
		request(profile, VERB_READ, 0);
}

void zcoll_p2p_profile_dma_begin(struct zcoll_p2p_profile *profile, size_t nr,
				 size_t bytes)
{
	profile->batch = zcoll_task_dma_batch(profile->task, nr, bytes, false);
}

void zcoll_p2p_profile_dma_end(struct zcoll_p2p_profile *profile)
{
	zcoll_plugin_stop(&profile->batch);
}
