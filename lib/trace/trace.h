/* SPDX-License-Identifier: MIT */
/*
 * The one source of events. An operation that begins while anything listens makes
 * an event, which goes to every sink as it begins and as it ends, on the thread
 * that runs it.
 */
#ifndef ZCOLL_TRACE_TRACE_H
#define ZCOLL_TRACE_TRACE_H

#include <zcoll/zcoll.h>

#include "base/util.h"

struct zcoll_domain;
struct zcoll_task;

enum zcoll_sink_id {
	ZCOLL_SINK_PROBES,
	ZCOLL_SINK_KERNEL,
	ZCOLL_SINK_PLUGIN,
	ZCOLL_SINK_FILE,
	ZCOLL_NR_SINKS
};

/**
 * struct zcoll_trace_comm - a communicator, as sinks see it
 * @id: the same on all its ranks
 * @job: the one that the process has named; else the id of the communicator
 *       that this one descends from, or its own
 * @job_rank: ours in the job that the process has named; else @rank
 * @job_size: that job's size; else @size
 * @name: the caller's; may be empty. It changes later: read it only in open().
 * @subscribed: the sinks that want all its events, as BIT(sink)
 * @state: private to each sink
 * @domain: its domain of the kernel module, or NULL
 */
struct zcoll_trace_comm {
	uint64_t id;
	uint64_t job;
	int job_rank;
	int job_size;
	const char *name;
	int rank;
	int size;
	int nr_nodes;
	unsigned int subscribed;
	void *state[ZCOLL_NR_SINKS];
	struct zcoll_domain *domain;
};

enum zcoll_trace_kind {
	ZCOLL_TRACE_COLLECTIVE,
	ZCOLL_TRACE_MESSAGES, /* a send, a receive or a batch */
};

/**
 * struct zcoll_trace_event - its strings last until it has ended
 * @comm: where it happens
 * @operation: "allreduce", "send" and so on; a static string
 * @algorithm: a planner's name, or one of those in
 *             Documentation/user/tracing.md
 * @label: the caller's, or NULL
 * @sequence: a collective's number in @comm, from 1; else 0
 * @bytes: in its larger buffer, or in its messages
 * @count: elements, as the caller gave them; 0 if there is no one count
 * @type: of those
 * @peer: the root, or the peer of a single message; else -1
 * @in: the input, if it is one flat buffer
 * @out: the output, if it is one flat buffer
 * @begin_ns: by now_ns()
 * @end_ns: by now_ns(); this and what follows are set when it ends
 * @waited_ns: of that time, what it spent with nothing to do
 * @moved: payload that this rank took from others meanwhile, by path
 * @path: the name of the path that moved most, or "none"
 * @error: its result
 * @sinks: those that saw it begin, and so see it end
 * @task: the plugin sink's; see trace/task.h. May be NULL.
 */
struct zcoll_trace_event {
	enum zcoll_trace_kind kind;
	struct zcoll_trace_comm *comm;
	const char *operation;
	const char *algorithm;
	const char *label;
	uint64_t sequence;
	uint64_t bytes;
	uint64_t count;
	enum zcoll_type type;
	int peer;
	const void *in;
	void *out;
	uint64_t begin_ns;

	uint64_t end_ns;
	uint64_t waited_ns;
	uint64_t moved[ZCOLL_MAX_PATHS];
	const char *path;
	int error;

	unsigned int sinks;
	struct zcoll_task *task;
};

/**
 * struct zcoll_sink - its callbacks may be NULL, and none can fail the job
 * @open: a communicator is ready. Returns whether it wants all its events.
 * @close: it is being destroyed, and has no events left
 * @rename: it has a new name; its events may be under way on other threads
 * @switched_on: for a sink that is turned on from outside: whether it is now
 * @before_fork: takes the sink's locks, which are innermost
 * @after_fork: drops them; in the child, forgets the parent's communicators
 * @at_exit: the process is ending with communicators still open
 */
struct zcoll_sink {
	bool (*open)(struct zcoll_trace_comm *comm);
	void (*close)(struct zcoll_trace_comm *comm);
	void (*rename)(struct zcoll_trace_comm *comm, const char *name);
	bool (*switched_on)(const struct zcoll_trace_comm *comm);
	void (*begin)(struct zcoll_trace_event *event);
	void (*end)(struct zcoll_trace_event *event);
	void (*before_fork)(void);
	void (*after_fork)(bool in_child);
	void (*at_exit)(void);
};

/* The operation that this thread is running, if it has an event. */
struct zcoll_trace_event *zcoll_trace_current(void);
void zcoll_trace_set_current(struct zcoll_trace_event *event);

void zcoll_trace_open(struct zcoll_trace_comm *comm);
void zcoll_trace_close(struct zcoll_trace_comm *comm);
void zcoll_trace_rename(struct zcoll_trace_comm *comm, const char *name);

/* The sinks that want an event of @comm now. */
unsigned int zcoll_trace_sinks(const struct zcoll_trace_comm *comm);

/* @event->sinks is what zcoll_trace_sinks() gave, and not 0. */
void zcoll_trace_begin(struct zcoll_trace_event *event);
void zcoll_trace_end(struct zcoll_trace_event *event, int err);

void zcoll_trace_before_fork(void);
void zcoll_trace_after_fork(bool in_child);
void zcoll_trace_at_exit(void);

#endif /* ZCOLL_TRACE_TRACE_H */
