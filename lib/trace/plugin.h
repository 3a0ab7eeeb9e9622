/* SPDX-License-Identifier: MIT */
/*
 * The sink for an NCCL profiler plugin. It gets more events than other sinks
 * do: the layers above give it NCCL's events, defined in
 * Documentation/user/plugins.md.
 */
#ifndef ZCOLL_TRACE_PLUGIN_H
#define ZCOLL_TRACE_PLUGIN_H

#include "trace/nccl.h"
#include "trace/trace.h"

#define ZCOLL_PLUGIN_FUNCS 32

/**
 * struct zcoll_plugin_comm - a communicator that the plugin has accepted
 * @context: the plugin's; may be NULL
 * @calls: collectives so far, by function; atomic
 * @engine_calls: those that have used a copy engine, among those reported
 */
struct zcoll_plugin_comm {
	void *context;
	int rank;
	int size;
	uint64_t calls[ZCOLL_PLUGIN_FUNCS];
	uint32_t engine_calls;
};

/* NULL unless there is a plugin. */
static inline struct zcoll_plugin_comm *
zcoll_plugin_of(const struct zcoll_trace_comm *comm)
{
	return comm->state[ZCOLL_SINK_PLUGIN];
}

/* The types of event that the plugin asks for now, and their ancestors. */
unsigned int zcoll_plugin_mask(void);

/* Returns the handle: NULL if the plugin declines, or @mask lacks the type. */
void *zcoll_plugin_start(const struct zcoll_plugin_comm *comm,
			 unsigned int mask, struct nccl_event *event);

/* These do nothing with a NULL handle. The second sets the handle to NULL. */
void zcoll_plugin_record(void *handle, enum nccl_state state, uint64_t value);
void zcoll_plugin_stop(void **handle);

/* Returns @text in upper case, in memory that is never freed. */
const char *zcoll_plugin_intern(const char *text);

/*
 * The progress thread's events go to the communicator whose operation it took
 * last. That is NULL if there is none, or no plugin.
 */
extern struct zcoll_plugin_comm *zcoll_plugin_served;

void zcoll_plugin_append(struct zcoll_plugin_comm *comm);
void zcoll_plugin_report_progress(enum nccl_state state);

/* @state is idle, active, sleep or wakeup. Only changes are passed on. */
static inline void zcoll_plugin_progress(enum nccl_state state)
{
	if (unlikely(load_relaxed(&zcoll_plugin_served)))
		zcoll_plugin_report_progress(state);
}

#endif /* ZCOLL_TRACE_PLUGIN_H */
