// SPDX-License-Identifier: MIT
/* Builds the wait graph: finds stalls, the ranks that block them, chains and cycles. */
#include <stdlib.h>
#include <string.h>

#include "why.h"

enum {
	UNSEEN,
	ON_PATH,
	SEARCHED
};

/* Appends @value to @array, which has @nr elements. */
#define push(array, nr, value)                                \
	((array) = resize(array, (nr) + 1, sizeof(*(array))), \
	 (array)[(nr)++] = (value))

static int by_id(const void *one, const void *other)
{
	const struct snapshot_comm *a =
		*(const struct snapshot_comm *const *)one;
	const struct snapshot_comm *b =
		*(const struct snapshot_comm *const *)other;
	int order = COMPARE(a->process->uid, b->process->uid) ?:
			    COMPARE(a->id, b->id);

	return order ?: COMPARE(a->size, b->size) ?: COMPARE(a->rank, b->rank);
}

static int by_place(const void *one, const void *other)
{
	const struct snapshot_comm *a =
		*(const struct snapshot_comm *const *)one;
	const struct snapshot_comm *b =
		*(const struct snapshot_comm *const *)other;
	int order = COMPARE(a->process->uid, b->process->uid) ?:
			    COMPARE(a->job, b->job);

	/* Sort first the entries whose id is the job's: places, or its root communicator. */
	order = order ?: COMPARE(a->id ^ a->job, b->id ^ b->job);
	return order ?: by_id(one, other);
}

static int by_value(const void *one, const void *other)
{
	return COMPARE(*(const int *)one, *(const int *)other);
}

void why_sort_ranks(int *ranks, size_t nr)
{
	qsort(ranks, nr, sizeof(*ranks), by_value);
}

void why_index(struct wait_graph *graph)
{
	const struct snapshot *snapshot = &graph->snapshot;
	size_t nr = 0;

	for (size_t i = 0; i < snapshot->nr; i++)
		nr += snapshot->processes[i].nr_comms + 1;
	graph->vertices = zeroed(snapshot->nr, sizeof(*graph->vertices));
	graph->comms = zeroed(nr, sizeof(void *));
	graph->by_id = zeroed(nr, sizeof(void *));
	nr = 0;
	for (size_t i = 0; i < snapshot->nr; i++) {
		const struct snapshot_process *process =
			&snapshot->processes[i];

		if (process->place.size)
			graph->comms[nr++] = &process->place;
		for (size_t j = 0; j < process->nr_comms; j++)
			graph->comms[nr++] = &process->comms[j];
	}
	graph->nr_comms = nr;
	memcpy(graph->by_id, graph->comms, nr * sizeof(void *));
	qsort(graph->comms, nr, sizeof(void *), by_place);
	qsort(graph->by_id, nr, sizeof(void *), by_id);
}

const struct snapshot_comm *why_find_rank(const struct wait_graph *graph,
					  const struct snapshot_comm *comm,
					  int rank)
{
	static struct snapshot_comm wanted;
	const struct snapshot_comm *key = &wanted, **found;

	wanted.process = comm->process;
	wanted.id = comm->id;
	wanted.size = comm->size;
	wanted.rank = rank;
	found = bsearch(&key, graph->by_id, graph->nr_comms, sizeof(void *),
			by_id);
	return found ? *found : NULL;
}

uint64_t why_waited_ns(const struct wait_graph *graph, uint64_t since_ns)
{
	uint64_t now = graph->snapshot.now_ns;

	return now > since_ns ? now - since_ns : 0;
}

bool why_is_stuck(const struct wait_graph *graph,
		  const struct snapshot_process *process,
		  const struct zcoll_activity *activity)
{
	return process->state != PROCESS_DEAD &&
	       why_waited_ns(graph, activity->since_ns) >= graph->after_ns;
}

bool why_is_in_call(const struct snapshot_process *process)
{
	for (size_t i = 0; i < process->nr_comms; i++) {
		const struct snapshot_comm *comm = &process->comms[i];

		if (!comm->error &&
		    (comm->nr_waits || comm->begun > comm->finished))
			return true;
	}
	return process->nr_activities;
}

/* A receive that was posted early is no stall while its process keeps making calls. */
static bool is_stalled(const struct wait_graph *graph,
		       const struct snapshot_comm *comm,
		       const struct zcoll_wait_record *wait)
{
	return comm->process->state != PROCESS_DEAD &&
	       why_waited_ns(graph, wait->since_ns) >= graph->after_ns &&
	       !(wait->background && !wait->sequence &&
		 vertex_of(graph, comm)->busy);
}

static const struct zcoll_wait_record *wait_in(const struct snapshot_comm *comm,
					       uint64_t sequence)
{
	for (size_t i = 0; comm && i < comm->nr_waits; i++)
		if (comm->waits[i].sequence == sequence)
			return &comm->waits[i];
	return NULL;
}

static bool awaits(const struct zcoll_wait_record *wait, int rank)
{
	for (size_t i = 0; wait && i < wait_nr_awaited(wait); i++)
		if (wait->awaited[i].rank == rank)
			return true;
	return false;
}

static bool is_awaited(const struct wait_graph *graph,
		       const struct stall *stall, int rank)
{
	for (size_t i = 0; i < stall->nr_waiters; i++)
		if (awaits(wait_in(why_find_rank(graph, stall->comm,
						 stall->waiters[i]),
				   stall->wait->sequence),
			   rank))
			return true;
	return false;
}

/* With @anyone, a rank that itself waits in the collective may count too. */
static bool is_blocker(const struct wait_graph *graph,
		       const struct stall *stall, const struct blocker *blocker,
		       bool anyone)
{
	const struct snapshot_comm *comm = blocker->comm;
	uint64_t sequence = stall->wait->sequence;

	if (comm && comm->finished < sequence &&
	    (comm->begun < sequence || comm->process->state != PROCESS_RUNNING))
		return true;
	return (anyone || !wait_in(comm, sequence)) &&
	       is_awaited(graph, stall, blocker->rank);
}

static void add_late_ranks(const struct wait_graph *graph, struct stall *stall,
			   bool anyone)
{
	for (int rank = 0; rank < stall->comm->size; rank++) {
		const struct blocker blocker = {
			.rank = rank,
			.comm = why_find_rank(graph, stall->comm, rank),
		};

		if (is_blocker(graph, stall, &blocker, anyone))
			push(stall->blockers, stall->nr_blockers, blocker);
	}
}

static void add_collective(const struct wait_graph *graph, struct stall *stall)
{
	for (int rank = 0; rank < stall->comm->size; rank++) {
		const struct snapshot_comm *comm =
			why_find_rank(graph, stall->comm, rank);
		const struct zcoll_wait_record *wait =
			wait_in(comm, stall->wait->sequence);

		if (!wait || comm->process->state == PROCESS_DEAD)
			continue;
		push(stall->waiters, stall->nr_waiters, rank);
		stall->waited_ns = max_size(
			stall->waited_ns, why_waited_ns(graph, wait->since_ns));
	}
	add_late_ranks(graph, stall, false);
	if (!stall->nr_blockers)
		add_late_ranks(graph, stall, true);
}

static void add_messages(const struct wait_graph *graph, struct stall *stall)
{
	for (size_t i = 0; i < wait_nr_awaited(stall->wait); i++) {
		const struct zcoll_awaited *message = &stall->wait->awaited[i];
		const struct blocker blocker = {
			.rank = message->rank,
			.comm = why_find_rank(graph, stall->comm,
					      message->rank),
			.message = message,
		};

		push(stall->blockers, stall->nr_blockers, blocker);
	}
	push(stall->waiters, stall->nr_waiters, stall->comm->rank);
}

static void add_job_ranks(const struct wait_graph *graph, struct stall *stall)
{
	stall->job_ranks = zeroed(stall->nr_waiters, sizeof(int));
	for (size_t i = 0; i < stall->nr_waiters; i++)
		stall->job_ranks[i] = comm_job_rank(
			why_find_rank(graph, stall->comm, stall->waiters[i]));
	why_sort_ranks(stall->job_ranks, stall->nr_waiters);
}

static bool has_stall(const struct wait_graph *graph,
		      const struct snapshot_comm *comm, uint64_t sequence)
{
	for (size_t i = graph->nr_stalls;
	     i-- && same_comm(graph->stalls[i].comm, comm);)
		if (graph->stalls[i].wait->sequence == sequence)
			return true;
	return false;
}

static void add_stalls(struct wait_graph *graph,
		       const struct snapshot_comm *comm)
{
	for (size_t i = 0; i < comm->nr_waits; i++) {
		const struct zcoll_wait_record *wait = &comm->waits[i];
		const struct stall fresh = {
			.comm = comm,
			.wait = wait,
			.waited_ns = why_waited_ns(graph, wait->since_ns),
		};
		struct stall *stall;

		if (!is_stalled(graph, comm, wait) ||
		    (wait->sequence && has_stall(graph, comm, wait->sequence)))
			continue;
		push(graph->stalls, graph->nr_stalls, fresh);
		stall = &graph->stalls[graph->nr_stalls - 1];
		if (wait->sequence)
			add_collective(graph, stall);
		else
			add_messages(graph, stall);
		add_job_ranks(graph, stall);
	}
}

/* Another rank of the same process runs in its own thread, so it makes no edge. */
static bool is_edge(const struct edge *edge)
{
	const struct snapshot_comm *other = edge->blocker->comm;

	if (other && other != edge->comm &&
	    other->process == edge->comm->process)
		return false;
	return (other && other->begun < edge->wait->sequence) ||
	       awaits(edge->wait, edge->blocker->rank);
}

static void add_edges(const struct wait_graph *graph, const struct stall *stall,
		      bool background)
{
	for (size_t i = 0; i < stall->nr_waiters; i++) {
		const struct snapshot_comm *comm =
			why_find_rank(graph, stall->comm, stall->waiters[i]);
		struct edge edge = { comm, stall->wait, stall, NULL };
		struct vertex *vertex = vertex_of(graph, comm);

		if (stall->wait->sequence)
			edge.wait = wait_in(comm, stall->wait->sequence);
		if (vertex->busy || !!edge.wait->background != background ||
		    comm->process->state != PROCESS_RUNNING)
			continue;
		for (size_t j = 0; j < stall->nr_blockers; j++) {
			edge.blocker = &stall->blockers[j];
			if (is_edge(&edge))
				push(vertex->edges, vertex->nr_edges, edge);
		}
	}
}

const struct edge *why_next_edge(const struct wait_graph *graph,
				 const struct edge *edge)
{
	return vertex_of(graph, edge->blocker->comm)->deadlock;
}

/* A depth-first search. @taken holds the edge by which each vertex on the path was left. */
struct search {
	const struct wait_graph *graph;
	const struct edge **taken;
	bool background;
};

static const struct edge **taken_by(const struct search *search,
				    const struct vertex *vertex)
{
	return &search->taken[vertex - search->graph->vertices];
}

static struct vertex *next_on_path(const struct search *search,
				   const struct vertex *vertex)
{
	return vertex_of(search->graph,
			 (*taken_by(search, vertex))->blocker->comm);
}

/* A process is reported in one cycle at most. */
static void close_cycle(const struct search *search, struct vertex *head)
{
	struct vertex *vertex = head;

	do {
		if (vertex->deadlock)
			return;
		vertex = next_on_path(search, vertex);
	} while (vertex != head);
	for (; !vertex->deadlock; vertex = next_on_path(search, vertex))
		vertex->deadlock = *taken_by(search, vertex);
	head->heads_cycle = true;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are processes */
static void visit(const struct search *search, struct vertex *vertex)
{
	vertex->mark = ON_PATH;
	for (size_t i = 0; i < vertex->nr_edges; i++) {
		const struct edge *edge = &vertex->edges[i];
		struct vertex *next = NULL;

		if (edge->wait->background && !search->background)
			break;
		*taken_by(search, vertex) = edge;
		if (edge->blocker->comm)
			next = vertex_of(search->graph, edge->blocker->comm);
		if (next && next->mark == ON_PATH)
			close_cycle(search, next);
		else if (next && next->mark == UNSEEN)
			visit(search, next);
		if (!vertex->end)
			vertex->end = next && next->nr_edges ? next->end : edge;
	}
	vertex->mark = SEARCHED;
}

/* Blocking waits are stronger evidence, so the first pass leaves out background waits. */
static void follow_chains(const struct wait_graph *graph)
{
	size_t nr = graph->snapshot.nr;
	struct search search = { graph, zeroed(nr, sizeof(void *)), false };

	for (int pass = 0; pass < 2; pass++) {
		search.background = pass;
		for (size_t i = 0; i < nr; i++)
			graph->vertices[i].mark = UNSEEN;
		for (size_t i = 0; i < nr; i++)
			if (graph->vertices[i].mark == UNSEEN)
				visit(&search, &graph->vertices[i]);
	}
	free(search.taken);
}

void why_find(struct wait_graph *graph)
{
	for (size_t i = 0; i < graph->nr_comms; i++)
		if (vertex_of(graph, graph->comms[i])->selected)
			add_stalls(graph, graph->comms[i]);
	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < graph->nr_stalls; i++)
			add_edges(graph, &graph->stalls[i], pass);
	follow_chains(graph);
}

void why_free(struct wait_graph *graph)
{
	for (size_t i = 0; i < graph->nr_stalls; i++) {
		free(graph->stalls[i].waiters);
		free(graph->stalls[i].job_ranks);
		free(graph->stalls[i].blockers);
	}
	for (size_t i = 0; graph->vertices && i < graph->snapshot.nr; i++)
		free(graph->vertices[i].edges);
	free(graph->stalls);
	free(graph->vertices);
	free(graph->comms);
	free(graph->by_id);
	snapshot_free(&graph->snapshot);
	*graph = (struct wait_graph){ .after_ns = graph->after_ns };
}

bool why_next_job(const struct wait_graph *graph, struct job *job)
{
	const struct snapshot_comm **end = graph->comms + graph->nr_comms;

	job->comms = job->comms ? job->comms + job->nr_comms : graph->comms;
	job->nr_comms = 0;
	while (job->comms + job->nr_comms < end &&
	       same_job(job->comms[0], job->comms[job->nr_comms]))
		job->nr_comms++;
	return job->nr_comms;
}

/* A job that has shrunk a failed communicator may keep it, and go on. */
static bool is_superseded(const struct job *job,
			  const struct snapshot_comm *comm)
{
	const struct snapshot_process *process = comm->process;

	for (const struct snapshot_comm *later = comm + 1;
	     later < process->comms + process->nr_comms; later++)
		if (same_job(later, job->comms[0]) && !later->error)
			return true;
	return false;
}

/* Judges a process by its activities, without regard to its communicators. */
static enum verdict process_verdict(const struct wait_graph *graph,
				    const struct snapshot_process *process)
{
	for (size_t i = 0; i < process->nr_activities; i++)
		if (why_is_stuck(graph, process, &process->activities[i]))
			return STUCK;
	return vertex_of(graph, process_identity(process))->outside ? OUTSIDE :
								      HEALTHY;
}

enum verdict why_verdict(const struct wait_graph *graph, const struct job *job)
{
	enum verdict verdict = HEALTHY;

	for (size_t i = 0; i < graph->nr_stalls; i++)
		if (same_job(graph->stalls[i].comm, job->comms[0]))
			verdict = STUCK;
	for (size_t i = 0; i < job->nr_comms; i++) {
		const struct snapshot_comm *comm = job->comms[i];
		const struct edge *edge = vertex_of(graph, comm)->deadlock;

		if (edge && edge->comm == comm)
			return DEADLOCKED;
		if (comm->process->state == PROCESS_DEAD)
			continue;
		if (comm == process_identity(comm->process))
			verdict = max_size(
				verdict, process_verdict(graph, comm->process));
		if (comm->error && !is_superseded(job, comm))
			verdict = max_size(verdict, FAILED);
		if (comm->process->state == PROCESS_STOPPED)
			verdict = max_size(verdict, STOPPED);
	}
	return verdict;
}
