// SPDX-License-Identifier: MIT
/* Prints the findings of zcoll why as sentences. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../common/util.h"
#include "why.h"

#define MAX_BLOCKERS 8

const char *const verdict_names[] = {
	[HEALTHY] = "healthy", [OUTSIDE] = "outside",
	[STOPPED] = "stopped", [FAILED] = "failed",
	[STUCK] = "stuck",     [DEADLOCKED] = "deadlocked",
};

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

/* A job's first communicator needs no name. */
static void print_place(const struct snapshot_comm *comm)
{
	if (*comm->name)
		printf(" on '%s'", comm->name);
	else if (comm->id != comm->job)
		printf(" on communicator %016" PRIx64, comm->id);
}

static void print_operation(const char *name, uint64_t sequence,
			    const char *label)
{
	fputs(*name ? name : "an operation", stdout);
	if (sequence)
		printf(" #%" PRIu64, sequence);
	if (*label)
		printf(" (%s)", label);
}

static void print_wait(const struct snapshot_comm *comm,
		       const struct zcoll_wait_record *wait)
{
	print_operation(wait->operation, wait->sequence, wait->label);
	print_place(comm);
}

static void print_rank(const struct snapshot_comm *comm)
{
	printf("rank %d", comm_job_rank(comm));
	if (comm->process->pid)
		printf(" (pid %d)", comm->process->pid);
}

/* An unseen rank's number in the job is unknown: only its own recorder has it. */
static void print_unseen_rank(const struct snapshot_comm *from, int rank)
{
	printf("%srank %d",
	       comm_has_job_rank(from) ? "the communicator's " : "", rank);
}

static void print_awaited(const struct snapshot_comm *from,
			  const struct blocker *blocker)
{
	if (blocker->rank < 0)
		fputs("any rank", stdout);
	else if (blocker->comm)
		print_rank(blocker->comm);
	else
		print_unseen_rank(from, blocker->rank);
}

/* "ranks 0-2, 5 have". @ranks ascend. */
static void print_ranks_have(const int *ranks, size_t nr)
{
	printf("rank%s ", plural(nr));
	for (size_t i = 0, last; i < nr; i = last + 1) {
		last = i;
		while (last + 1 < nr && ranks[last + 1] == ranks[last] + 1)
			last++;
		printf("%s%d", i ? ", " : "", ranks[i]);
		if (last > i)
			printf("-%d", ranks[last]);
	}
	fputs(nr == 1 ? " has" : " have", stdout);
}

static void print_time(uint64_t ns)
{
	double seconds = (double)ns / NSEC_PER_SEC;

	printf("%.*f s", seconds < 10, seconds);
}

static void print_waiters(const struct stall *stall)
{
	print_ranks_have(stall->job_ranks, stall->nr_waiters);
	fputs(" waited ", stdout);
	print_time(stall->waited_ns);
	if (stall->wait->background)
		fputs(" in the background", stdout);
}

static void print_unseen(const struct snapshot_comm *from, int rank)
{
	if (from->nodes && from->nodes[rank] != from->nodes[from->rank])
		printf("is on %s: run 'zcoll why' there too",
		       comm_host(from, rank));
	else
		fputs("cannot be seen: it has left, or is in another container or user's process",
		      stdout);
}

/* Prints what a process that is in no stall is doing. */
static void print_doing(const struct wait_graph *graph,
			const struct snapshot_comm *comm)
{
	const struct snapshot_process *process = comm->process;

	if (process->state != PROCESS_RUNNING)
		fputs(process->state == PROCESS_DEAD ? "is dead" : "is stopped",
		      stdout);
	else if (process->nr_activities)
		printf("waits in %s", process->activities[0].text);
	else if (vertex_of(graph, comm)->busy)
		fputs("is making other calls", stdout);
	else if (why_is_in_call(process))
		fputs("is in a call", stdout);
	else
		fputs("is running outside zcoll", stdout);
}

static void print_edge(const struct edge *edge)
{
	printf("waits %sin ",
	       edge->wait->background ? "in the background " : "");
	print_wait(edge->comm, edge->wait);
	fputs(" for ", stdout);
	print_awaited(edge->comm, edge->blocker);
}

static void print_state(const struct wait_graph *graph,
			const struct snapshot_comm *comm)
{
	const struct vertex *vertex = vertex_of(graph, comm);

	if (comm->finished)
		printf("last finished #%" PRIu64, comm->finished);
	else
		fputs("has finished no collective", stdout);
	if (comm->queued)
		printf(", has %u operation%s queued", comm->queued,
		       plural(comm->queued));
	fputs(", and ", stdout);
	if (vertex->nr_edges)
		print_edge(vertex->deadlock ?: vertex->edges);
	else
		print_doing(graph, comm);
}

static void print_message(const struct zcoll_awaited *message)
{
	if (message->need == ZCOLL_NEED_SEND)
		printf("has not sent (up to %" PRIu64 " B", message->bytes);
	else
		printf("has not received (%" PRIu64 " B", message->bytes);
	if (message->tag < 0)
		fputs(", any tag)", stdout);
	else
		printf(", tag %" PRId64 ")", message->tag);
}

static void print_blocker(const struct wait_graph *graph,
			  const struct stall *stall,
			  const struct blocker *blocker)
{
	const struct snapshot_comm *comm = blocker->comm;

	fputs("; ", stdout);
	print_awaited(stall->comm, blocker);
	putchar(' ');
	if (blocker->message)
		print_message(blocker->message);
	else if (comm)
		printf("has %sentered",
		       comm->begun < stall->wait->sequence ? "not " : "");
	if (comm) {
		fputs(", ", stdout);
		print_state(graph, comm);
	} else if (blocker->rank >= 0) {
		fputs(blocker->message ? ", and " : "", stdout);
		print_unseen(stall->comm, blocker->rank);
	}
}

/* If a blocker is itself waiting, prints the rank at the end of its chain of waits. */
static void print_chain_end(const struct wait_graph *graph,
			    const struct stall *stall)
{
	const struct edge *end = NULL;

	for (size_t i = 0; !end && i < stall->nr_blockers; i++)
		if (stall->blockers[i].comm)
			end = vertex_of(graph, stall->blockers[i].comm)->end;
	if (!end || end->stall == stall || end->blocker->rank < 0)
		return;
	fputs("    the chain ends at ", stdout);
	print_awaited(end->comm, end->blocker);
	print_place(end->comm);
	fputs(", which ", stdout);
	if (end->blocker->comm)
		print_doing(graph, end->blocker->comm);
	else
		print_unseen(end->comm, end->blocker->rank);
	putchar('\n');
}

static void print_stall(const struct wait_graph *graph,
			const struct stall *stall)
{
	size_t shown = min_size(stall->nr_blockers, MAX_BLOCKERS);
	size_t all = stall->wait->sequence ? stall->nr_blockers :
					     stall->wait->nr_awaited;

	fputs("  ", stdout);
	print_wait(stall->comm, stall->wait);
	fputs(": ", stdout);
	print_waiters(stall);
	for (size_t i = 0; i < shown; i++)
		print_blocker(graph, stall, &stall->blockers[i]);
	if (all > shown)
		printf("; and %zu more", all - shown);
	if (!stall->wait->nr_awaited)
		fputs(" for a DMA engine, or for the survivors in a shrink",
		      stdout);
	putchar('\n');
	print_chain_end(graph, stall);
}

static void print_cycle(const struct wait_graph *graph,
			const struct edge *first)
{
	const struct edge *edge = first;
	bool background = false;

	fputs("  deadlock: ", stdout);
	print_rank(first->comm);
	do {
		fputs(edge == first ? " " : ", which ", stdout);
		print_edge(edge);
		background |= edge->wait->background;
		edge = why_next_edge(graph, edge);
	} while (edge != first);
	puts(background ?
		     "; unless a rank whose call did not block goes on to make the missing one" :
		     "");
}

/* Returns how long @process has been stuck in an activity named @text, or 0. */
static uint64_t stuck_ns(const struct wait_graph *graph,
			 const struct snapshot_process *process,
			 const char *text)
{
	for (size_t i = 0; i < process->nr_activities; i++) {
		const struct zcoll_activity *activity = &process->activities[i];

		if (why_is_stuck(graph, process, activity) &&
		    !strcmp(activity->text, text))
			return why_waited_ns(graph, activity->since_ns);
	}
	return 0;
}

/*
 * Prints one line for all the ranks of @job that are stuck in the activity
 * @text, if @first is the first of them. @ranks has room for every process.
 */
static void print_activity(const struct wait_graph *graph,
			   const struct job *job,
			   const struct snapshot_process *first,
			   const char *text, int *ranks)
{
	uint64_t longest = 0;
	size_t nr = 0;

	for (size_t i = 0; i < graph->snapshot.nr; i++) {
		const struct snapshot_process *process =
			&graph->snapshot.processes[i];
		uint64_t ns = stuck_ns(graph, process, text);

		if (!ns || !is_in_job(process, job))
			continue;
		if (!nr && process != first)
			return;
		ranks[nr++] = process_identity(process)->rank;
		longest = max_size(longest, ns);
	}
	if (!nr)
		return;
	why_sort_ranks(ranks, nr);
	printf("  %s: ", text);
	print_ranks_have(ranks, nr);
	fputs(" waited ", stdout);
	print_time(longest);
	putchar('\n');
}

/* Prints the ranks that wait outside any communicator, and those in no call. */
static void print_processes(const struct wait_graph *graph,
			    const struct job *job)
{
	const struct snapshot *snapshot = &graph->snapshot;
	int *ranks = zeroed(snapshot->nr, sizeof(*ranks));
	size_t nr = 0;

	for (size_t i = 0; i < snapshot->nr; i++) {
		const struct snapshot_process *process =
			&snapshot->processes[i];

		for (size_t j = 0; j < process->nr_activities; j++)
			print_activity(graph, job, process,
				       process->activities[j].text, ranks);
	}
	for (size_t i = 0; i < job->nr_comms; i++)
		if (comm_is_place(job->comms[i]) &&
		    vertex_of(graph, job->comms[i])->outside)
			ranks[nr++] = job->comms[i]->rank;
	if (nr) {
		fputs("  ", stdout);
		print_ranks_have(ranks, nr);
		fputs(" been outside zcoll for ", stdout);
		print_time(graph->watched_ns);
		puts(" or more: at work, or waiting in another library, such as MPI");
	}
	free(ranks);
}

static bool has_same_failure(const struct snapshot_comm *a,
			     const struct snapshot_comm *b)
{
	return b && same_comm(a, b) && a->error == b->error;
}

/* Prints failures and dead or stopped ranks, even if no rank waits for them. */
static void print_faults(const struct job *job, const struct job *ranks)
{
	const struct snapshot_comm *failed = NULL;

	for (size_t i = 0; i < job->nr_comms; i++) {
		const struct snapshot_comm *comm = job->comms[i];

		if (comm->error && !has_same_failure(comm, failed)) {
			printf("  rank %d has failed", comm_job_rank(comm));
			print_place(comm);
			printf(": %s\n", comm->message);
			failed = comm;
		}
		if (comm->unlisted) {
			printf("  rank %d has %u more slow waits",
			       comm_job_rank(comm), comm->unlisted);
			print_place(comm);
			putchar('\n');
		}
	}
	for (size_t i = 0; i < ranks->nr_comms; i++) {
		const struct snapshot_comm *comm = ranks->comms[i];

		if (comm->process->state == PROCESS_RUNNING)
			continue;
		fputs("  ", stdout);
		print_rank(comm);
		puts(comm->process->state == PROCESS_DEAD ? " is dead" :
							    " is stopped");
	}
}

static void print_peer(const struct wait_graph *graph,
		       const struct snapshot_comm *from, int rank)
{
	const struct snapshot_comm *peer = why_find_rank(graph, from, rank);

	fputs(" with ", stdout);
	if (peer)
		printf("rank %d", comm_job_rank(peer));
	else
		print_unseen_rank(from, rank);
}

static void print_history(const struct wait_graph *graph,
			  const struct snapshot_comm *comm)
{
	fputs("  ", stdout);
	print_rank(comm);
	print_place(comm);
	printf(", %" PRIu64 " call%s, %u queued:\n", comm->calls,
	       plural(comm->calls), comm->queued);
	for (size_t i = 0; i < comm->nr_history; i++) {
		const struct snapshot_op *operation = &comm->history[i];

		fputs("    ", stdout);
		print_operation(operation->name, operation->sequence,
				operation->label);
		if (operation->peer >= 0)
			print_peer(graph, comm, operation->peer);
		printf(", %" PRIu64 " B%s\n", operation->bytes,
		       operation->finished ? "" : ", not finished");
	}
}

void why_print(const struct wait_graph *graph, const struct job *job,
	       bool history)
{
	enum verdict verdict = why_verdict(graph, job);
	const struct snapshot_comm *first = job->comms[0];
	struct job ranks = { job->comms, 0 };

	while (ranks.nr_comms < job->nr_comms &&
	       same_comm(first, job->comms[ranks.nr_comms]))
		ranks.nr_comms++;
	printf("job %016" PRIx64 " (%s, %zu of %d rank%s seen) %s %s%s",
	       first->job,
	       *first->process->command ? first->process->command : "?",
	       ranks.nr_comms, first->size, plural(first->size),
	       verdict == FAILED  ? "has" :
	       verdict == OUTSIDE ? "has ranks" :
				    "is",
	       verdict_names[verdict], verdict == OUTSIDE ? " zcoll" : "");
	if (verdict == HEALTHY)
		printf(": no rank has waited %g s",
		       (double)graph->after_ns / NSEC_PER_SEC);
	putchar('\n');
	for (size_t i = 0; i < graph->nr_stalls; i++)
		if (same_job(graph->stalls[i].comm, first))
			print_stall(graph, &graph->stalls[i]);
	for (size_t i = 0; i < graph->snapshot.nr; i++) {
		const struct vertex *vertex = &graph->vertices[i];

		if (vertex->heads_cycle &&
		    same_job(vertex->deadlock->comm, first))
			print_cycle(graph, vertex->deadlock);
	}
	print_processes(graph, job);
	print_faults(job, &ranks);
	for (size_t i = 0; history && i < job->nr_comms; i++)
		if (!comm_is_place(job->comms[i]))
			print_history(graph, job->comms[i]);
}
