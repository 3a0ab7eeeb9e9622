// SPDX-License-Identifier: MIT
/* The profiler plugin sink: its life cycle, and the calls into the plugin. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/lock.h"
#include "trace/plugin_load.h"
#include "trace/sinks.h"
#include "trace/task.h"

/**
 * struct plugin - fork() waits for neither lock, since a plugin may itself fork
 * @lock: serializes loading, init and finalize
 * @tried: loading has been attempted
 * @table: NULL unless that succeeded
 * @types: the event types that its version knows
 * @mask: the activation mask, which the plugin may write, at any time
 * @users: communicators that it has, or is being given; atomic
 * @inherited: it was in use when this process was forked
 * @control_lock: guards what follows, and writes to zcoll_plugin_served
 * @sleep: the handle of the progress thread's sleep
 * @last_state: whether that thread was last idle or active
 */
static struct plugin {
	pthread_mutex_t lock;
	bool tried;
	const struct nccl_profiler *table;
	unsigned int types;
	int mask;
	size_t users;
	bool inherited;

	pthread_mutex_t control_lock;
	void *sleep;
	enum nccl_state last_state;
} plugin = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.control_lock = PTHREAD_MUTEX_INITIALIZER,
};

struct zcoll_plugin_comm *zcoll_plugin_served;

unsigned int zcoll_plugin_mask(void)
{
	/* Children come before their parents. */
	static const struct {
		unsigned int children, parents;
	} hierarchy[] = {
		{ NCCL_NET_PLUGIN, NCCL_PROXY_STEP },
		{ NCCL_PROXY_STEP, NCCL_PROXY_OP },
		{ NCCL_PROXY_OP | NCCL_KERNEL_CH, NCCL_COLL | NCCL_P2P },
		{ NCCL_CE_SYNC | NCCL_CE_BATCH, NCCL_CE_COLL },
		{ NCCL_COLL | NCCL_P2P, NCCL_GROUP },
		{ NCCL_COLL | NCCL_CE_COLL, NCCL_COLL_API },
		{ NCCL_P2P, NCCL_P2P_API },
		{ NCCL_COLL_API | NCCL_P2P_API | NCCL_KERNEL_LAUNCH,
		  NCCL_GROUP_API },
	};
	unsigned int mask = load_relaxed(&plugin.mask) & plugin.types;

	for (size_t i = 0; mask && i < ARRAY_SIZE(hierarchy); i++)
		if (mask & hierarchy[i].children)
			mask |= hierarchy[i].parents;
	return mask;
}

void *zcoll_plugin_start(const struct zcoll_plugin_comm *comm,
			 unsigned int mask, struct nccl_event *event)
{
	void *handle = NULL;

	event->rank = comm->rank;
	if (mask & event->type)
		plugin.table->start(comm->context, &handle, event);
	return handle;
}

void zcoll_plugin_record(void *handle, enum nccl_state state, uint64_t value)
{
	union nccl_state_args args = { .timer = value };

	if (state == NCCL_CTRL_APPEND_END)
		args.appended = (int)value;
	if (handle)
		plugin.table->record(handle, state, &args);
}

void zcoll_plugin_stop(void **handle)
{
	if (*handle)
		plugin.table->stop(*handle);
	*handle = NULL;
}

/* Threads that race may add a string twice, which does no harm. */
const char *zcoll_plugin_intern(const char *text)
{
	static struct word {
		struct word *next;
		char text[];
	} * words;
	size_t size = strlen(text) + 1;
	struct word *word;

	for (word = load_acquire(&words); word; word = word->next)
		if (!strcmp(word->text, text))
			return word->text + size;
	word = malloc(sizeof(*word) + 2 * size);
	if (!word)
		return "Unknown";
	/* Store the text as it was given, and then in upper case. */
	for (size_t i = 0; i < size; i++) {
		bool small = text[i] >= 'a' && text[i] <= 'z';

		word->text[i] = text[i];
		word->text[size + i] = (char)(text[i] - small * ('a' - 'A'));
	}
	word->next = load_relaxed(&words);
	while (!__atomic_compare_exchange_n(&words, &word->next, word, true,
					    __ATOMIC_RELEASE, __ATOMIC_RELAXED))
		;
	return word->text + size;
}

/* Needs the control lock. */
static void *start_control(enum nccl_state state)
{
	struct nccl_event event = { .type = NCCL_PROXY_CTRL };
	void *handle;

	if (!zcoll_plugin_served)
		return NULL;
	handle = zcoll_plugin_start(zcoll_plugin_served, zcoll_plugin_mask(),
				    &event);
	zcoll_plugin_record(handle, state, 0);
	return handle;
}

void zcoll_plugin_append(struct zcoll_plugin_comm *comm)
{
	void *handle;

	zcoll_lock(&plugin.control_lock);
	store_relaxed(&zcoll_plugin_served, comm);
	handle = start_control(NCCL_CTRL_APPEND);
	zcoll_plugin_record(handle, NCCL_CTRL_APPEND_END, 1);
	zcoll_plugin_stop(&handle);
	zcoll_unlock(&plugin.control_lock);
}

void zcoll_plugin_report_progress(enum nccl_state state)
{
	zcoll_lock(&plugin.control_lock);
	if (state == NCCL_CTRL_SLEEP) {
		plugin.sleep = start_control(state);
	} else if (state == NCCL_CTRL_WAKEUP) {
		zcoll_plugin_record(plugin.sleep, state, 0);
		zcoll_plugin_stop(&plugin.sleep);
	} else if (state != plugin.last_state) {
		void *handle = start_control(state);

		zcoll_plugin_stop(&handle);
		plugin.last_state = state;
	}
	zcoll_unlock(&plugin.control_lock);
}

static PRINTF(5, 6) void log_for_plugin(int level, unsigned long flags,
					const char *file, int line,
					const char *fmt, ...)
{
	char text[ZCOLL_MESSAGE_SIZE];
	va_list args;

	(void)flags;
	(void)file;
	(void)line;
	if (level != NCCL_LOG_WARN && level != NCCL_LOG_ABORT)
		return;
	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	zcoll_print("profiler plugin: %s", text);
}

static struct zcoll_plugin_comm *init_comm(const struct zcoll_trace_comm *trace)
{
	struct zcoll_plugin_comm *comm = calloc(1, sizeof(*comm));
	int result;

	if (!comm) {
		zcoll_notice(
			"going on without the profiler plugin: out of memory");
		return NULL;
	}
	comm->rank = trace->rank;
	comm->size = trace->size;
	result = plugin.table->init(&comm->context, trace->id, &plugin.mask,
				    trace->name, trace->nr_nodes, trace->size,
				    trace->rank, log_for_plugin);
	if (!result)
		return comm;
	zcoll_notice(
		"going on without the profiler plugin %s: its init returned %d",
		plugin.table->name ?: "", result);
	free(comm);
	return NULL;
}

static bool plugin_open(struct zcoll_trace_comm *trace)
{
	struct zcoll_plugin_comm *comm = NULL;

	if (plugin.inherited) {
		zcoll_notice(
			"going on without the profiler plugin: it belongs to the process that this one was forked from");
		return false;
	}
	zcoll_lock(&plugin.lock);
	if (!plugin.tried)
		plugin.table = zcoll_plugin_load(&plugin.types);
	plugin.tried = true;
	if (plugin.table) {
		__atomic_add_fetch(&plugin.users, 1, __ATOMIC_SEQ_CST);
		comm = init_comm(trace);
		__atomic_sub_fetch(&plugin.users, !comm, __ATOMIC_SEQ_CST);
	}
	zcoll_unlock(&plugin.lock);
	trace->state[ZCOLL_SINK_PLUGIN] = comm;
	return comm;
}

static void plugin_close(struct zcoll_trace_comm *trace)
{
	struct zcoll_plugin_comm *comm = zcoll_plugin_of(trace);

	if (!comm)
		return;
	zcoll_lock(&plugin.control_lock);
	if (zcoll_plugin_served == comm) {
		zcoll_plugin_stop(&plugin.sleep);
		store_relaxed(&zcoll_plugin_served, NULL);
	}
	zcoll_unlock(&plugin.control_lock);

	zcoll_lock(&plugin.lock);
	if (comm->context)
		plugin.table->finalize(comm->context);
	__atomic_sub_fetch(&plugin.users, 1, __ATOMIC_SEQ_CST);
	zcoll_unlock(&plugin.lock);
	trace->state[ZCOLL_SINK_PLUGIN] = NULL;
	free(comm);
}

/* The messages of a batch begin and end one by one: see p2p/profile.c. */
static void plugin_begin(struct zcoll_trace_event *event)
{
	if (event->task)
		zcoll_task_begin(event->task);
}

static void plugin_end(struct zcoll_trace_event *event)
{
	if (event->task)
		zcoll_task_end(event->task);
}

/* A plugin that was in use may have lost its threads, and left its locks held. */
static void plugin_after_fork(bool in_child)
{
	if (!in_child)
		return;
	pthread_mutex_init(&plugin.lock, NULL);
	pthread_mutex_init(&plugin.control_lock, NULL);
	plugin.inherited = plugin.users;
	zcoll_plugin_served = NULL;
}

const struct zcoll_sink zcoll_plugin_sink = {
	.open = plugin_open,
	.close = plugin_close,
	.begin = plugin_begin,
	.end = plugin_end,
	.after_fork = plugin_after_fork,
};
