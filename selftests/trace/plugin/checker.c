// SPDX-License-Identifier: MIT
/* Built for each version of the interface, which is VERSION. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "checker.h"

#ifndef VERSION
#define VERSION 8
#endif

#define REQUIRE(cond) ((cond) ? (void)0 : violation(__LINE__, #cond))

struct checker checker;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/**
 * struct rule
 * @type: of event
 * @parents: the types that its parent may have
 * @within: it lies within its parent; else it follows the parent's stop
 */
static const struct rule {
	unsigned int type, parents;
	bool within;
} rules[] = {
	{ NCCL_GROUP_API, 0, false },
	{ NCCL_GROUP, 0, false },
	{ NCCL_PROXY_CTRL, 0, false },
	{ NCCL_COLL_API, NCCL_GROUP_API, true },
	{ NCCL_P2P_API, NCCL_GROUP_API, true },
	{ NCCL_KERNEL_LAUNCH, NCCL_GROUP_API, true },
	{ NCCL_COLL, NCCL_COLL_API, false },
	{ NCCL_P2P, NCCL_P2P_API, false },
	{ NCCL_KERNEL_CH, NCCL_COLL | NCCL_P2P, false },
	{ NCCL_PROXY_OP, NCCL_COLL | NCCL_P2P, false },
	{ NCCL_PROXY_STEP, NCCL_PROXY_OP, true },
	{ NCCL_NET_PLUGIN, NCCL_PROXY_STEP, true },
#if VERSION >= 6
	{ NCCL_CE_COLL, NCCL_COLL_API, false },
	{ NCCL_CE_SYNC, NCCL_CE_COLL, true },
	{ NCCL_CE_BATCH, NCCL_CE_COLL, true },
#endif
};

/* An event's states are the beginning of one of these, which end with a 0. */
static const struct {
	unsigned int type;
	int states[MAX_STATES];
} courses[] = {
	{ NCCL_GROUP_API,
	  { NCCL_GROUP_START_API_STOP, NCCL_GROUP_END_API_START } },
	{ NCCL_KERNEL_CH, { NCCL_KERNEL_CH_STOP } },
	{ NCCL_PROXY_OP, { NCCL_OP_IN_PROGRESS } },
	{ NCCL_PROXY_STEP,
	  { NCCL_SEND_GPU_WAIT, NCCL_SEND_PEER_WAIT, NCCL_SEND_WAIT } },
	{ NCCL_PROXY_STEP,
	  { NCCL_RECV_WAIT, NCCL_RECV_FLUSH_WAIT, NCCL_RECV_GPU_WAIT } },
	{ NCCL_PROXY_CTRL, { NCCL_CTRL_IDLE } },
	{ NCCL_PROXY_CTRL, { NCCL_CTRL_ACTIVE } },
	{ NCCL_PROXY_CTRL, { NCCL_CTRL_SLEEP, NCCL_CTRL_WAKEUP } },
	{ NCCL_PROXY_CTRL, { NCCL_CTRL_APPEND, NCCL_CTRL_APPEND_END } },
};

static __attribute__((noreturn)) void violation(int line, const char *what)
{
	fprintf(stderr, "%s:%d: %s is false\n", __FILE__, line, what);
	abort();
}

static const struct rule *rule_of(uint64_t type)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (rules[i].type == type)
			return &rules[i];
	violation(__LINE__, "the type is known");
}

static struct record *record_of(void *handle)
{
	struct record *record = handle;

	REQUIRE(record >= checker.records &&
		record < checker.records + checker.nr_records);
	REQUIRE(!record->context->finalized);
	return record;
}

static int init(void **result, uint64_t id, int *mask, const char *name,
		int nr_nodes, int size, int rank, nccl_log_fn log)
{
	struct context *context;

	REQUIRE(checker.nr_inits < MAX_COMMS);
	REQUIRE(!checker.mask || checker.mask == mask);
	context = &checker.contexts[checker.nr_inits++];
	*context = (struct context){ id, "", nr_nodes, size, rank, false };
	snprintf(context->name, sizeof(context->name), "%s", name);
	checker.mask = mask;
	store_relaxed(mask, checker.first_mask);
	log(NCCL_LOG_INFO, 1, __FILE__, __LINE__, "not for printing");
	if (checker.warns)
		log(NCCL_LOG_WARN, ~0UL, __FILE__, __LINE__, "%s %d", "odd", 7);
	*result = context;
	return checker.init_result;
}

static void check_group(void *handle)
{
	const struct record *group;

	if (checker.declined & NCCL_GROUP)
		return;
	group = record_of(handle);
	REQUIRE(group->event.type == NCCL_GROUP && !group->stopped);
}

static void check_call(const struct nccl_call *call, const struct record *api)
{
	REQUIRE(call->func == api->event.coll_api.func);
	REQUIRE(call->count == api->event.coll_api.count);
	REQUIRE(call->datatype == api->event.coll_api.datatype);
	REQUIRE(call->root == api->event.coll_api.root);
}

static void check_request(struct record *record, const struct record *step)
{
	const struct record *op = step->event.parent;
	const struct nccl_event *event = &record->event;

	REQUIRE(!step->nr_children);
	if (event->net.id == NCCL_NET_SOCKET_V1) {
		record->socket = *(struct nccl_socket_data *)event->net.data;
		REQUIRE(record->socket.type == 1);
		REQUIRE(fcntl(record->socket.fd, F_GETFD) >= 0);
		REQUIRE(record->socket.receives == !op->event.op.is_send);
	} else {
		REQUIRE(event->net.id == NCCL_NET_IB_V1);
		record->ib = *(struct nccl_ib_data *)event->net.data;
		REQUIRE(record->ib.type == 1 && record->ib.qp >= 0);
		REQUIRE(record->ib.wr_id == (uint64_t)step->event.step.number);
		REQUIRE((record->ib.opcode == 2) == op->event.op.is_send);
	}
}

/* NCCL's example plugin has room for 16 on each of 32 channels. */
static void check_op(const struct nccl_event *event, struct record *parent)
{
	const struct context *context = parent->context;
	int siblings = 0;

	REQUIRE(event->op.pid == getpid() && event->op.channel < 32);
	REQUIRE(event->op.peer >= 0 && event->op.peer < context->size &&
		event->op.peer != context->rank);
	REQUIRE(event->op.nr_steps > 0 && event->op.chunk_bytes > 0);
	for (struct record *other = parent;
	     other < checker.records + checker.nr_records; other++)
		siblings += other->event.type == NCCL_PROXY_OP &&
			    other->event.parent == parent &&
			    other->event.op.channel == event->op.channel;
	REQUIRE(siblings < 16);
}

static void check_fields(struct record *record, struct record *parent)
{
	const struct nccl_event *event = &record->event;

	switch (event->type) {
	case NCCL_COLL_API:
		REQUIRE(!event->coll_api.stream && !event->coll_api.captured);
		break;
	case NCCL_P2P_API:
		REQUIRE(!event->p2p_api.stream && !event->p2p_api.captured);
		break;
	case NCCL_KERNEL_LAUNCH:
		REQUIRE(!event->launch.stream);
		break;
	case NCCL_COLL:
		check_call(&event->coll.call, parent);
		check_group(event->coll.group);
		REQUIRE(event->coll.nr_channels == 1);
		REQUIRE(*event->coll.algorithm && *event->coll.protocol);
		break;
	case NCCL_P2P:
		REQUIRE(event->p2p.func == parent->event.p2p_api.func);
		REQUIRE(event->p2p.count == parent->event.p2p_api.count);
		REQUIRE(event->p2p.datatype == parent->event.p2p_api.datatype);
		REQUIRE(event->p2p.nr_channels == 1);
		check_group(event->p2p.group);
		break;
	case NCCL_KERNEL_CH:
		REQUIRE(!event->kernel.channel && !parent->nr_children);
		REQUIRE(event->kernel.timer && event->kernel.timer <= now_ns());
		break;
	case NCCL_PROXY_OP:
		check_op(event, parent);
		break;
	case NCCL_PROXY_STEP:
		REQUIRE(event->step.number == parent->nr_children);
		REQUIRE(event->step.number < parent->event.op.nr_steps);
		break;
	case NCCL_NET_PLUGIN:
		check_request(record, parent);
		break;
	case NCCL_CE_COLL:
		check_call(&event->ce_coll.call, parent);
		REQUIRE(*event->ce_coll.sync_strategy &&
			!event->ce_coll.stream);
		break;
	case NCCL_CE_SYNC:
		REQUIRE(event->ce_sync.nr_ranks == record->context->size);
		REQUIRE(parent->nr_children && !parent->nr_open);
		break;
	default:
		break;
	}
}

/* Version 7 has appended these. */
static bool has_gpu_fields(const struct nccl_event *event)
{
	switch (event->type) {
	case NCCL_COLL_API:
		return event->coll_api.tag;
	case NCCL_P2P_API:
		return event->p2p_api.tag;
	case NCCL_COLL:
		return event->coll.kernel_variant || event->coll.symmetric ||
		       event->coll.tag;
	case NCCL_P2P:
		return event->p2p.tag;
	case NCCL_CE_COLL:
		return event->ce_coll.tag;
	default:
		return false;
	}
}

static void check_start(struct record *record)
{
	const struct rule *rule = rule_of(record->event.type);
	struct record *parent = record->event.parent;

	REQUIRE(!record->context->finalized);
	REQUIRE(record->event.rank == record->context->rank);
	REQUIRE(VERSION < 7 || !has_gpu_fields(&record->event));
	if (!parent) {
		REQUIRE(!rule->parents || (rule->parents & checker.declined));
		return;
	}
	REQUIRE(record_of(parent)->event.type & rule->parents);
	REQUIRE(parent->context == record->context);
	REQUIRE(parent->stopped != rule->within);
	check_fields(record, parent);
	parent->nr_children++;
	parent->nr_open += rule->within;
}

static int start(void *context, void **handle, struct nccl_event *event)
{
	struct record *record;

	pthread_mutex_lock(&lock);
	if (event->type & checker.declined) {
		checker.nr_declined++;
		*handle = NULL;
	} else {
		REQUIRE(checker.nr_records < MAX_RECORDS);
		record = &checker.records[checker.nr_records];
		record->event = *event;
		record->context = context;
		record->thread = pthread_self();
		check_start(record);
		store_release(&checker.nr_records, checker.nr_records + 1);
		*handle = record;
	}
	pthread_mutex_unlock(&lock);
	return 0;
}

static bool on_course(const struct record *record)
{
	for (size_t i = 0; i < ARRAY_SIZE(courses); i++)
		if (courses[i].type == record->event.type &&
		    !memcmp(courses[i].states, record->states,
			    record->nr_states * sizeof(int)))
			return true;
	return false;
}

static int note(void *handle, int state, union nccl_state_args *args)
{
	struct record *record, *parent;

	pthread_mutex_lock(&lock);
	record = record_of(handle);
	parent = record->event.parent;
	REQUIRE(state && !record->stopped && record->nr_states < MAX_STATES);
	record->states[record->nr_states] = state;
	record->values[record->nr_states] = args->timer;
	store_release(&record->nr_states, record->nr_states + 1);
	REQUIRE(on_course(record));
	if (state == NCCL_KERNEL_CH_STOP)
		REQUIRE(args->timer > record->event.kernel.timer);
	if (state == NCCL_CTRL_APPEND_END)
		REQUIRE(args->appended == 1);
	if (parent &&
	    (state == NCCL_SEND_WAIT || state == NCCL_RECV_FLUSH_WAIT)) {
		REQUIRE(parent->event.op.is_send == (state == NCCL_SEND_WAIT));
		REQUIRE(parent->nr_states == 1);
		parent->bytes += args->bytes;
	}
	pthread_mutex_unlock(&lock);
	return 0;
}

static int stop(void *handle)
{
	struct record *record, *parent;

	pthread_mutex_lock(&lock);
	record = record_of(handle);
	parent = record->event.parent;
	REQUIRE(!record->stopped && !record->nr_open);
	if (record->event.type == NCCL_KERNEL_CH)
		REQUIRE(record->nr_states == 1);
	if (record->event.type == NCCL_GROUP_API)
		REQUIRE(record->nr_states ==
			(record->event.group_api.depth > 1 ? 2 : 0));
	store_release(&record->stopped, true);
	if (parent)
		parent->nr_open -= rule_of(record->event.type)->within;
	pthread_mutex_unlock(&lock);
	return 0;
}

static int finalize(void *arg)
{
	struct context *context = arg;

	pthread_mutex_lock(&lock);
	REQUIRE(!context->finalized && !checker.init_result);
	for (size_t i = 0; i < checker.nr_records; i++)
		REQUIRE(checker.records[i].stopped ||
			checker.records[i].context != context);
	context->finalized = true;
	pthread_mutex_unlock(&lock);
	return 0;
}

struct nccl_profiler ncclProfiler_v5 = {
	"checker", init, start, stop, note, finalize,
};

#if VERSION >= 6
struct nccl_profiler ncclProfiler_v6 = {
	"checker", init, start, stop, note, finalize,
};
#endif

#if VERSION >= 7
struct nccl_profiler ncclProfiler_v7 = {
	"checker", init, start, stop, note, finalize,
};
#endif

#if VERSION >= 8
/* Version 8 is read by offsets in words, and not by the library's structures. */
enum {
	EVENT_TIME = 3,
	EVENT_FIELDS = 5,
	EVENT_WORDS = 19,
	STATE_FIELDS = 2
};

static int init_v8(void **result, uint64_t id, int *mask, const char *name,
		   int nr_nodes, int size, int rank, nccl_log_fn log,
		   uint32_t config[2])
{
	REQUIRE(!config[0] && !config[1]);
	config[0] = checker.clock;
	return init(result, id, mask, name, nr_nodes, size, rank, log);
}

static int start_v8(void *context, void **handle, const void *argument)
{
	uint64_t words[EVENT_WORDS];
	struct nccl_event event;

	memcpy(words, argument, sizeof(words));
	memcpy(&event, words, EVENT_TIME * sizeof(*words));
	memcpy(&event.coll, words + EVENT_FIELDS,
	       (EVENT_WORDS - EVENT_FIELDS) * sizeof(*words));
	REQUIRE(!words[EVENT_TIME + 1]);
	start(context, handle, &event);
	if (*handle)
		((struct record *)*handle)->start_time = words[EVENT_TIME];
	return 0;
}

static int stop_v8(void *handle, const void *argument)
{
	uint64_t words[EVENT_WORDS];

	memcpy(words, argument, sizeof(words));
	REQUIRE(!words[0] && !words[1] && !words[EVENT_TIME + 1]);
	((struct record *)handle)->stop_time = words[EVENT_TIME];
	return stop(handle);
}

static int note_v8(void *handle, int state, const void *argument)
{
	uint64_t words[STATE_FIELDS + 1];

	memcpy(words, argument, sizeof(words));
	REQUIRE(!words[1]);
	((struct record *)handle)->state_time = words[0];
	return note(handle, state,
		    &(union nccl_state_args){ .timer = words[STATE_FIELDS] });
}

void *ncclProfiler_v8[] = {
	"checker", init_v8, start_v8, stop_v8, note_v8, finalize,
};
#endif
