// SPDX-License-Identifier: MIT
/*
 * zcoll ps --follow. An administrator receives the module's events by netlink
 * as they happen. All other events are derived from the differences between one
 * sample and the next.
 */
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "ps.h"

struct follower {
	const struct ps_options *options;
	struct nl_sock *listener;
	struct sample before;
	struct sample now;
	uint64_t nr_events;
};

static bool has_enough(const struct follower *self)
{
	return self->options->count && self->nr_events >= self->options->count;
}

static void report(struct follower *self, struct event event)
{
	if (has_enough(self))
		return;
	self->nr_events++;
	if (self->options->format == FORMAT_JSON)
		print_event_json(&event);
	else
		print_event_text(&event);
}

static const struct snapshot_comm *find_comm(const struct sample *sample,
					     const struct snapshot_comm *like)
{
	const struct snapshot_process *process =
		sample_process(sample, like->process->inode);

	for (size_t i = 0; process && i < process->nr_comms; i++)
		if (process->comms[i].id == like->id &&
		    process->comms[i].rank == like->rank)
			return &process->comms[i];
	return NULL;
}

static void report_comm(struct follower *self, const char *name,
			const struct snapshot_comm *comm, const char *error)
{
	report(self, (struct event){ .name = name,
				     .pid = comm->process->pid,
				     .comm = comm,
				     .error = error });
}

static void note_changes(struct follower *self,
			 const struct snapshot_comm *comm)
{
	const struct snapshot_comm *old = find_comm(&self->before, comm);

	if (!old)
		report_comm(self, "open", comm, NULL);
	if (comm->error && !(old && old->error))
		report_comm(self, "fail", comm, comm->message);
}

static void note_end(struct follower *self, const struct snapshot_comm *comm)
{
	if (!find_comm(&self->now, comm))
		report_comm(self, "close", comm, NULL);
}

static void visit_comms(struct follower *self, const struct sample *sample,
			void (*visit)(struct follower *self,
				      const struct snapshot_comm *comm))
{
	for (size_t i = 0; i < sample->nr_rows; i++) {
		const struct snapshot_process *process =
			sample->rows[i].process;

		for (size_t j = 0; process && j < process->nr_comms; j++)
			visit(self, &process->comms[j]);
	}
}

static int by_connection(const void *a, const void *b)
{
	const struct record *one = a, *other = b;

	return COMPARE(one->context, other->context) ?:
		       COMPARE(one->connection, other->connection);
}

static const struct record *find_connection(const struct sample *sample,
					    const struct record *like)
{
	const struct records *all = &sample->module.connections;

	if (!all->nr)
		return NULL;
	return bsearch(like, all->at, all->nr, sizeof(*like), by_connection);
}

/* A netlink event carries only ids, so look for details in the samples before and after it. */
static void report_record(struct follower *self, enum zcoll_nl_cmd cmd,
			  const struct record *record)
{
	static const char *const names[] = {
		[ZCOLL_NL_CMD_JOIN] = "join",
		[ZCOLL_NL_CMD_LEAVE] = "leave",
		[ZCOLL_NL_CMD_CONNECTION_UP] = "connection-up",
		[ZCOLL_NL_CMD_CONNECTION_DOWN] = "connection-down",
	};
	const struct record *context, *conn;
	struct event event = { .record = record };

	if (cmd >= ARRAY_SIZE(names) || !names[cmd])
		return;
	context = sample_context(&self->now, record->context) ?:
			  sample_context(&self->before, record->context);
	conn = find_connection(&self->now, record) ?:
		       find_connection(&self->before, record);
	event.name = names[cmd];
	event.pid = context ? (pid_t)context->pid : 0;
	event.peer = conn ? conn->peer : NULL;
	event.error = record->error ? strerror((int)record->error) : NULL;
	report(self, event);
}

static void compare_module(struct follower *self)
{
	const struct sample *before = &self->before, *now = &self->now;

	for_each_record(context, &now->module.contexts)
		if (!sample_context(before, context->context))
			report_record(self, ZCOLL_NL_CMD_JOIN, context);
	for_each_record(conn, &now->module.connections) {
		const struct record *old = find_connection(before, conn);

		if (old && old->state == conn->state)
			continue;
		if (conn->state == ZCOLL_NL_STATE_UP)
			report_record(self, ZCOLL_NL_CMD_CONNECTION_UP, conn);
		else if (conn->state == ZCOLL_NL_STATE_DOWN)
			report_record(self, ZCOLL_NL_CMD_CONNECTION_DOWN, conn);
	}
	for_each_record(conn, &before->module.connections)
		if (conn->state != ZCOLL_NL_STATE_DOWN &&
		    !find_connection(now, conn))
			report_record(self, ZCOLL_NL_CMD_CONNECTION_DOWN, conn);
	for_each_record(context, &before->module.contexts)
		if (!sample_context(now, context->context))
			report_record(self, ZCOLL_NL_CMD_LEAVE, context);
}

static bool resample(struct follower *self)
{
	return sample_check(&self->now, sample_take(&self->now, &self->before));
}

static bool poll_once(struct follower *self)
{
	struct records received = { 0 };
	bool complete = module_receive(self->listener, &received);
	bool ok;

	sample_free(&self->before);
	self->before = self->now;
	ok = resample(self);
	for_each_record(event, &received)
		report_record(self, event->cmd, event);
	free(received.at);
	if (!complete)
		report(self, (struct event){ .name = "lost" });

	/* The module was loaded anew. Subscribe before listing, so that no event is missed. */
	if (ok && self->now.module.family != self->before.module.family) {
		module_unlisten(self->listener);
		self->listener = module_listen();
		sample_free(&self->now);
		ok = resample(self);
		if (ok)
			compare_module(self);
	} else if (ok && !self->listener) {
		compare_module(self);
	}
	if (ok) {
		visit_comms(self, &self->now, note_changes);
		visit_comms(self, &self->before, note_end);
	}
	return ok;
}

int ps_follow(const struct ps_options *options)
{
	struct follower self = { .options = options };
	bool ok;

	while ((ok = poll_once(&self)) && !fflush(stdout) &&
	       !has_enough(&self)) {
		struct pollfd events = { .fd = module_listener_fd(
						 self.listener),
					 .events = POLLIN };

		poll(&events, 1, (int)(options->interval * 1000));
	}
	module_unlisten(self.listener);
	sample_free(&self.before);
	sample_free(&self.now);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
