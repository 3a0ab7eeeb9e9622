// SPDX-License-Identifier: MIT
/* Passing events to the sinks that want them. */
#include "trace/sinks.h"
#include "trace/switch.h"

static const struct zcoll_sink *const zcoll_sinks[ZCOLL_NR_SINKS] = {
	[ZCOLL_SINK_PROBES] = &zcoll_probes_sink,
	[ZCOLL_SINK_KERNEL] = &zcoll_tracepoints_sink,
	[ZCOLL_SINK_PLUGIN] = &zcoll_plugin_sink,
	[ZCOLL_SINK_FILE] = &zcoll_file_sink,
};

#define for_each_sink(id, op)                           \
	for (int id = 0; (id) < ZCOLL_NR_SINKS; (id)++) \
		if (zcoll_sinks[id]->op)

/* A fiber may move to another thread, so no caller may keep this one's address. */
static __thread struct zcoll_trace_event *current;

NEVER_INLINE struct zcoll_trace_event *zcoll_trace_current(void)
{
	return current;
}

NEVER_INLINE void zcoll_trace_set_current(struct zcoll_trace_event *event)
{
	current = event;
}

void zcoll_trace_open(struct zcoll_trace_comm *comm)
{
	for_each_sink(id, open) {
		if (zcoll_sinks[id]->open(comm))
			comm->subscribed |= BIT(id);
	}
}

void zcoll_trace_close(struct zcoll_trace_comm *comm)
{
	for_each_sink(id, close)
		zcoll_sinks[id]->close(comm);
}

void zcoll_trace_rename(struct zcoll_trace_comm *comm, const char *name)
{
	for_each_sink(id, rename)
		zcoll_sinks[id]->rename(comm, name);
}

unsigned int zcoll_trace_sinks(const struct zcoll_trace_comm *comm)
{
	unsigned int sinks = comm->subscribed;

	if (likely(!zcoll_trace_switched_on(comm)))
		return sinks;
	for_each_sink(id, switched_on) {
		if (zcoll_sinks[id]->switched_on(comm))
			sinks |= BIT(id);
	}
	return sinks;
}

void zcoll_trace_begin(struct zcoll_trace_event *event)
{
	event->begin_ns = now_ns();
	for_each_sink(id, begin) {
		if (event->sinks & BIT(id))
			zcoll_sinks[id]->begin(event);
	}
}

static const char *busiest_path(const uint64_t *moved)
{
	int most = 0;

	for (int path = 1; path < ZCOLL_MAX_PATHS; path++)
		if (moved[path] > moved[most])
			most = path;
	return moved[most] ? zcoll_path_name(most) : "none";
}

void zcoll_trace_end(struct zcoll_trace_event *event, int err)
{
	event->end_ns = now_ns();
	event->error = err;
	event->path = busiest_path(event->moved);
	for_each_sink(id, end) {
		if (event->sinks & BIT(id))
			zcoll_sinks[id]->end(event);
	}
}

void zcoll_trace_before_fork(void)
{
	for_each_sink(id, before_fork)
		zcoll_sinks[id]->before_fork();
}

void zcoll_trace_after_fork(bool in_child)
{
	for_each_sink(id, after_fork)
		zcoll_sinks[id]->after_fork(in_child);
}

void zcoll_trace_at_exit(void)
{
	for_each_sink(id, at_exit)
		zcoll_sinks[id]->at_exit();
}
