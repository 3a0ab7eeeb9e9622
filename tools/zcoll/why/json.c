// SPDX-License-Identifier: MIT
/* The answer of zcoll why as JSON; Documentation/user/hangs.md lists the members. */
#include "why.h"

static const char *const state_names[] = {
	[PROCESS_RUNNING] = "running",
	[PROCESS_STOPPED] = "stopped",
	[PROCESS_DEAD] = "dead",
};

static void add_seconds(json_object *to, const char *key, uint64_t ns)
{
	json_add_number(to, key, "%.3f", (double)ns / NSEC_PER_SEC);
}

/* Appends an object that names @comm to @list, and returns it. */
static json_object *add_comm(json_object *list,
			     const struct snapshot_comm *comm)
{
	json_object *to = json_add_object(list, NULL);

	json_add_id(to, "communicator", comm->id);
	json_add_text(to, "name", comm->name);
	return to;
}

static json_object *add_wait(json_object *list,
			     const struct snapshot_comm *comm,
			     const struct zcoll_wait_record *wait)
{
	json_object *to = add_comm(list, comm);

	json_add_text(to, "operation", wait->operation);
	json_add_text(to, "label", wait->label);
	json_add_uint(to, "sequence", wait->sequence);
	json_add_bool(to, "background", wait->background);
	return to;
}

static void add_progress(json_object *to, const struct snapshot_comm *comm)
{
	json_add_int(to, "pid", comm->process->pid);
	json_add_uint(to, "entered", comm->begun);
	json_add_uint(to, "finished", comm->finished);
	json_add_uint(to, "queued", comm->queued);
	json_add_text(to, "state", state_names[comm->process->state]);
	if (comm_has_job_rank(comm))
		json_add_int(to, "job_rank", comm_job_rank(comm));
}

static void add_blocker(json_object *list, const struct stall *stall,
			const struct blocker *blocker)
{
	const struct zcoll_awaited *message = blocker->message;
	json_object *to = json_add_object(list, NULL);
	int rank = blocker->rank;

	json_add_int(to, "rank", rank);
	json_add_text(to, "host",
		      rank < 0 ? NULL : comm_host(stall->comm, rank));
	if (blocker->comm)
		add_progress(to, blocker->comm);
	else
		json_add_text(to, "state", "unseen");
	if (!message)
		return;
	json_add_text(to, "must",
		      message->need == ZCOLL_NEED_SEND ? "send" : "receive");
	json_add_int(to, "tag", message->tag);
	json_add_uint(to, "bytes", message->bytes);
}

static void add_stall(json_object *list, const struct stall *stall)
{
	json_object *to = add_wait(list, stall->comm, stall->wait);

	add_seconds(to, "seconds", stall->waited_ns);
	list = json_add_array(to, "waiting");
	for (size_t i = 0; i < stall->nr_waiters; i++)
		json_add_int(list, NULL, stall->waiters[i]);
	list = json_add_array(to, "awaited");
	for (size_t i = 0; i < stall->nr_blockers; i++)
		add_blocker(list, stall, &stall->blockers[i]);
}

static void add_cycle(json_object *list, const struct wait_graph *graph,
		      const struct edge *first)
{
	json_object *cycle = json_add_array(list, NULL);
	const struct edge *edge = first;

	do {
		json_object *to = add_wait(cycle, edge->comm, edge->wait);

		json_add_int(to, "rank", edge->comm->rank);
		json_add_int(to, "pid", edge->comm->process->pid);
		json_add_int(to, "awaits", edge->blocker->rank);
		edge = why_next_edge(graph, edge);
	} while (edge != first);
}

static void add_operation(json_object *list, const struct snapshot_op *op)
{
	json_object *to = json_add_object(list, NULL);

	json_add_uint(to, "sequence", op->sequence);
	json_add_text(to, "operation", op->name);
	json_add_text(to, "label", op->label);
	json_add_uint(to, "bytes", op->bytes);
	json_add_int(to, "peer", op->peer);
	json_add_bool(to, "finished", op->finished);
}

static void add_rank(json_object *list, const struct snapshot_comm *comm)
{
	json_object *to = add_comm(list, comm);

	json_add_int(to, "rank", comm->rank);
	json_add_int(to, "size", comm->size);
	json_add_uint(to, "calls", comm->calls);
	add_progress(to, comm);
	json_add_text(to, "failure", comm->error ? comm->message : NULL);
	list = json_add_array(to, "history");
	for (size_t i = 0; i < comm->nr_history; i++)
		add_operation(list, &comm->history[i]);
}

static void add_process(json_object *list, const struct wait_graph *graph,
			const struct snapshot_comm *identity)
{
	const struct snapshot_process *process = identity->process;
	json_object *to = json_add_object(list, NULL);

	json_add_int(to, "rank", identity->rank);
	json_add_int(to, "size", identity->size);
	json_add_int(to, "pid", process->pid);
	json_add_text(to, "state", state_names[process->state]);
	if (vertex_of(graph, identity)->outside)
		add_seconds(to, "outside_seconds", graph->watched_ns);
	list = json_add_array(to, "activities");
	for (size_t i = 0; i < process->nr_activities; i++) {
		const struct zcoll_activity *activity = &process->activities[i];

		to = json_add_object(list, NULL);
		add_seconds(to, "seconds",
			    why_waited_ns(graph, activity->since_ns));
		json_add_text(to, "activity", activity->text);
	}
}

void why_add_json(json_object *jobs, const struct wait_graph *graph,
		  const struct job *job)
{
	const struct snapshot_comm *first = job->comms[0];
	json_object *to = json_add_object(jobs, NULL), *list;

	json_add_id(to, "job", first->job);
	json_add_text(to, "verdict", verdict_names[why_verdict(graph, job)]);
	list = json_add_array(to, "stalls");
	for (size_t i = 0; i < graph->nr_stalls; i++)
		if (same_job(graph->stalls[i].comm, first))
			add_stall(list, &graph->stalls[i]);
	list = json_add_array(to, "deadlocks");
	for (size_t i = 0; i < graph->snapshot.nr; i++) {
		const struct vertex *vertex = &graph->vertices[i];

		if (vertex->heads_cycle &&
		    same_job(vertex->deadlock->comm, first))
			add_cycle(list, graph, vertex->deadlock);
	}
	list = json_add_array(to, "ranks");
	for (size_t i = 0; i < job->nr_comms; i++)
		if (!comm_is_place(job->comms[i]))
			add_rank(list, job->comms[i]);
	list = json_add_array(to, "processes");
	for (size_t i = 0; i < job->nr_comms; i++)
		if (job->comms[i] == process_identity(job->comms[i]->process))
			add_process(list, graph, job->comms[i]);
}
