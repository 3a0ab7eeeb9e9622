// SPDX-License-Identifier: MIT
/* The answer of zcoll why as JSON; Documentation/user/hangs.md lists the members. */
#include <inttypes.h>
#include <stdio.h>

#include "../common/cli.h"
#include "why.h"

static const char *const state_names[] = {
	[PROCESS_RUNNING] = "running",
	[PROCESS_STOPPED] = "stopped",
	[PROCESS_DEAD] = "dead",
};

static const char *comma(size_t index)
{
	return index ? ", " : "";
}

static const char *boolean(bool value)
{
	return value ? "true" : "false";
}

static void put_text(const char *name, const char *text)
{
	printf(", \"%s\": ", name);
	if (text)
		print_json_string(text);
	else
		fputs("null", stdout);
}

/* These two open an object. */
static void put_comm(const struct snapshot_comm *comm)
{
	printf("{\"communicator\": \"%016" PRIx64 "\"", comm->id);
	put_text("name", comm->name);
}

static void put_wait(const struct snapshot_comm *comm,
		     const struct zcoll_wait_record *wait)
{
	put_comm(comm);
	put_text("operation", wait->operation);
	put_text("label", wait->label);
	printf(", \"sequence\": %" PRIu64 ", \"background\": %s",
	       wait->sequence, boolean(wait->background));
}

static void put_progress(const struct snapshot_comm *comm)
{
	printf(", \"pid\": %d, \"entered\": %" PRIu64 ", \"finished\": %" PRIu64
	       ", \"queued\": %u",
	       comm->process->pid, comm->begun, comm->finished, comm->queued);
	put_text("state", state_names[comm->process->state]);
	if (comm_has_job_rank(comm))
		printf(", \"job_rank\": %d", comm_job_rank(comm));
}

static void put_blocker(const struct stall *stall,
			const struct blocker *blocker)
{
	const struct zcoll_awaited *message = blocker->message;

	printf("{\"rank\": %d", blocker->rank);
	put_text("host", blocker->rank < 0 ?
				 NULL :
				 comm_host(stall->comm, blocker->rank));
	if (blocker->comm)
		put_progress(blocker->comm);
	else
		put_text("state", "unseen");
	if (message) {
		put_text("must",
			 message->need == ZCOLL_NEED_SEND ? "send" : "receive");
		printf(", \"tag\": %" PRId64 ", \"bytes\": %" PRIu64,
		       message->tag, message->bytes);
	}
	putchar('}');
}

static void put_stall(const struct stall *stall)
{
	put_wait(stall->comm, stall->wait);
	printf(", \"seconds\": %.3f, \"waiting\": [",
	       (double)stall->waited_ns / NSEC_PER_SEC);
	for (size_t i = 0; i < stall->nr_waiters; i++)
		printf("%s%d", comma(i), stall->waiters[i]);
	fputs("], \"awaited\": [", stdout);
	for (size_t i = 0; i < stall->nr_blockers; i++) {
		fputs(comma(i), stdout);
		put_blocker(stall, &stall->blockers[i]);
	}
	fputs("]}", stdout);
}

static void put_cycle(const struct wait_graph *graph, const struct edge *first)
{
	const struct edge *edge = first;

	putchar('[');
	do {
		fputs(comma(edge != first), stdout);
		put_wait(edge->comm, edge->wait);
		printf(", \"rank\": %d, \"pid\": %d, \"awaits\": %d}",
		       edge->comm->rank, edge->comm->process->pid,
		       edge->blocker->rank);
		edge = why_next_edge(graph, edge);
	} while (edge != first);
	putchar(']');
}

static void put_rank(const struct snapshot_comm *comm)
{
	put_comm(comm);
	printf(", \"rank\": %d, \"size\": %d, \"calls\": %" PRIu64, comm->rank,
	       comm->size, comm->calls);
	put_progress(comm);
	put_text("failure", comm->error ? comm->message : NULL);
	fputs(", \"history\": [", stdout);
	for (size_t i = 0; i < comm->nr_history; i++) {
		const struct snapshot_op *operation = &comm->history[i];

		printf("%s{\"sequence\": %" PRIu64, comma(i),
		       operation->sequence);
		put_text("operation", operation->name);
		put_text("label", operation->label);
		printf(", \"bytes\": %" PRIu64
		       ", \"peer\": %d, \"finished\": %s}",
		       operation->bytes, operation->peer,
		       boolean(operation->finished));
	}
	fputs("]}", stdout);
}

static void put_process(const struct wait_graph *graph,
			const struct snapshot_comm *identity)
{
	const struct snapshot_process *process = identity->process;

	printf("{\"rank\": %d, \"size\": %d, \"pid\": %d", identity->rank,
	       identity->size, process->pid);
	put_text("state", state_names[process->state]);
	if (vertex_of(graph, identity)->outside)
		printf(", \"outside_seconds\": %.3f",
		       (double)graph->watched_ns / NSEC_PER_SEC);
	fputs(", \"activities\": [", stdout);
	for (size_t i = 0; i < process->nr_activities; i++) {
		const struct zcoll_activity *activity = &process->activities[i];

		printf("%s{\"seconds\": %.3f", comma(i),
		       (double)why_waited_ns(graph, activity->since_ns) /
			       NSEC_PER_SEC);
		put_text("activity", activity->text);
		putchar('}');
	}
	fputs("]}", stdout);
}

void why_print_json(const struct wait_graph *graph, const struct job *job)
{
	const struct snapshot_comm *first = job->comms[0];
	size_t nr = 0;

	printf("{\"job\": \"%016" PRIx64 "\"", first->job);
	put_text("verdict", verdict_names[why_verdict(graph, job)]);
	fputs(", \"stalls\": [", stdout);
	for (size_t i = 0; i < graph->nr_stalls; i++) {
		if (!same_job(graph->stalls[i].comm, first))
			continue;
		fputs(comma(nr++), stdout);
		put_stall(&graph->stalls[i]);
	}
	fputs("], \"deadlocks\": [", stdout);
	nr = 0;
	for (size_t i = 0; i < graph->snapshot.nr; i++) {
		const struct vertex *vertex = &graph->vertices[i];

		if (!vertex->heads_cycle ||
		    !same_job(vertex->deadlock->comm, first))
			continue;
		fputs(comma(nr++), stdout);
		put_cycle(graph, vertex->deadlock);
	}
	fputs("], \"ranks\": [", stdout);
	nr = 0;
	for (size_t i = 0; i < job->nr_comms; i++) {
		if (comm_is_place(job->comms[i]))
			continue;
		fputs(comma(nr++), stdout);
		put_rank(job->comms[i]);
	}
	fputs("], \"processes\": [", stdout);
	nr = 0;
	for (size_t i = 0; i < job->nr_comms; i++) {
		if (job->comms[i] != process_identity(job->comms[i]->process))
			continue;
		fputs(comma(nr++), stdout);
		put_process(graph, job->comms[i]);
	}
	fputs("]}", stdout);
}
