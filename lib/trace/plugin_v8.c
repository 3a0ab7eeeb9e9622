// SPDX-License-Identifier: MIT
/* The calls into a profiler plugin of version 8, each with its time. */
#include <string.h>
#include <time.h>

#include "trace/plugin_v8.h"

/**
 * struct adapter
 * @outer: the table that the rest of the library calls
 * @inner: the plugin's own
 * @asked: an init has succeeded; the sink calls one at a time
 * @clock: an enum nccl_clock; atomic
 */
static struct adapter {
	struct nccl_profiler outer;
	const struct nccl_profiler_v8 *inner;
	bool asked;
	uint32_t clock;
} adapter;

static struct nccl_time read_clock(void)
{
	struct timespec now = { 0 };

	switch (load_relaxed(&adapter.clock)) {
	case NCCL_CLOCK_MONOTONIC:
		clock_gettime(CLOCK_MONOTONIC, &now);
		break;
	case NCCL_CLOCK_REALTIME:
		clock_gettime(CLOCK_REALTIME, &now);
		break;
	default:
		break;
	}
	return (struct nccl_time){ .ns = now.tv_sec * NSEC_PER_SEC +
					 now.tv_nsec };
}

/*
 * A handle does not say whose it is, so one clock serves all communicators. If
 * they ask for different ones, none gets a time, which a plugin has to expect.
 */
static int init(void **context, uint64_t id, int *mask, const char *name,
		int nr_nodes, int size, int rank, nccl_log_fn log)
{
	struct nccl_config_v8 config = { 0 };
	int result = adapter.inner->init(context, id, mask, name, nr_nodes,
					 size, rank, log, &config);

	if (result)
		return result;
	if (adapter.asked && config.clock != load_relaxed(&adapter.clock))
		config.clock = NCCL_CLOCK_NONE;
	store_relaxed(&adapter.clock, config.clock);
	adapter.asked = true;
	return 0;
}

static int start(void *context, void **handle, struct nccl_event *event)
{
	struct nccl_event_v8 timed = {
		.type = event->type,
		.parent = event->parent,
		.rank = event->rank,
		.time = read_clock(),
	};

	memcpy(timed.fields, &event->coll, sizeof(timed.fields));
	return adapter.inner->start(context, handle, &timed);
}

static int stop(void *handle)
{
	struct nccl_event_v8 timed = { .time = read_clock() };

	return adapter.inner->stop(handle, &timed);
}

static int record(void *handle, int state, union nccl_state_args *args)
{
	struct nccl_state_args_v8 timed = { read_clock(), *args };

	return adapter.inner->record(handle, state, &timed);
}

const struct nccl_profiler *
zcoll_plugin_adapt_v8(const struct nccl_profiler_v8 *table)
{
	adapter.inner = table;
	adapter.outer = (struct nccl_profiler){
		.name = table->name,
		.init = table->init ? init : NULL,
		.start = table->start ? start : NULL,
		.stop = table->stop ? stop : NULL,
		.record = table->record ? record : NULL,
		.finalize = table->finalize,
	};
	return &adapter.outer;
}
