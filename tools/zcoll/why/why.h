/* SPDX-License-Identifier: MIT */
/*
 * The wait graph of zcoll why, built from a snapshot of the flight recorders.
 * Each process is a vertex, and an edge leads from a waiting rank to a rank
 * that blocks it.
 */
#ifndef ZCOLL_TOOL_WHY_H
#define ZCOLL_TOOL_WHY_H

#include "../common/json.h"
#include "../common/snapshot.h"

/* A rank that a stall waits for. @comm is NULL if it cannot be seen from here. */
struct blocker {
	int rank;
	const struct snapshot_comm *comm;
	const struct zcoll_awaited *message;
};

/**
 * struct stall - a long wait of ranks in a collective, or of one rank for messages
 * @comm: the lowest rank that waits
 * @wait: that rank's wait record
 * @waited_ns: the longest that any rank has waited
 * @waiters: the waiting ranks, ascending
 * @nr_waiters: entries in @waiters and in @job_ranks
 * @job_ranks: the waiters' ranks in the job, ascending; see comm_job_rank()
 * @blockers: the ranks waited for; for messages, one each, with rank -1 for any
 */
struct stall {
	const struct snapshot_comm *comm;
	const struct zcoll_wait_record *wait;
	uint64_t waited_ns;
	int *waiters;
	size_t nr_waiters;
	int *job_ranks;
	struct blocker *blockers;
	size_t nr_blockers;
};

/* @comm waits in @stall for @blocker. */
struct edge {
	const struct snapshot_comm *comm;
	const struct zcoll_wait_record *wait;
	const struct stall *stall;
	const struct blocker *blocker;
};

/**
 * struct vertex - one process in the wait graph
 * @selected: it is in a job that the user asked about
 * @busy: it has begun calls since the earlier snapshot
 * @outside: it has declared its job, and has been in no call since that snapshot
 * @edges: its waits; blocking ones come before background ones
 * @end: if it waits, the last edge of a chain to a rank that does not wait
 * @deadlock: if it is in a cycle of waits, its edge in that cycle
 * @heads_cycle: the report of that cycle starts at this vertex
 * @mark: its state in the depth-first search
 */
struct vertex {
	bool selected;
	bool busy;
	bool outside;
	struct edge *edges;
	size_t nr_edges;
	const struct edge *end;
	const struct edge *deadlock;
	bool heads_cycle;
	int mark;
};

/**
 * struct wait_graph - who waits for whom
 * @snapshot: the processes that the graph describes
 * @after_ns: the shortest wait that counts as a stall
 * @watched_ns: the time since the earlier snapshot
 * @vertices: one for each process of @snapshot, in the same order
 * @comms: the communicators and places of all processes, sorted by user, job, id
 *         and rank
 * @by_id: the same, sorted without the job, since a communicator may span several
 * @nr_comms: entries in @comms and in @by_id
 * @stalls: the stalls, in the order of @comms
 */
struct wait_graph {
	struct snapshot snapshot;
	uint64_t after_ns;
	uint64_t watched_ns;
	struct vertex *vertices;
	const struct snapshot_comm **comms;
	const struct snapshot_comm **by_id;
	size_t nr_comms;
	struct stall *stalls;
	size_t nr_stalls;
};

/* The range of a graph's @comms that belongs to one job. */
struct job {
	const struct snapshot_comm **comms;
	size_t nr_comms;
};

enum verdict {
	HEALTHY,
	OUTSIDE, /* no fault is seen, but some ranks are outside the library */
	STOPPED,
	FAILED,
	STUCK,
	DEADLOCKED
};

static inline struct vertex *vertex_of(const struct wait_graph *graph,
				       const struct snapshot_comm *comm)
{
	return &graph->vertices[comm->process - graph->snapshot.processes];
}

static inline bool same_job(const struct snapshot_comm *a,
			    const struct snapshot_comm *b)
{
	return a->job == b->job && a->process->uid == b->process->uid;
}

static inline bool same_comm(const struct snapshot_comm *a,
			     const struct snapshot_comm *b)
{
	return same_job(a, b) && a->id == b->id && a->size == b->size;
}

/* Whether @job is the one that @process counts as a rank of. */
static inline bool is_in_job(const struct snapshot_process *process,
			     const struct job *job)
{
	return process_identity(process) &&
	       same_job(process_identity(process), job->comms[0]);
}

/* graph.c */

/* Sets up @vertices, @comms and @by_id. */
void why_index(struct wait_graph *graph);

/* Finds the stalls, edges and cycles. Each vertex's @busy must be set first. */
void why_find(struct wait_graph *graph);
void why_free(struct wait_graph *graph);

/* Rank @rank of @comm's communicator, or NULL if it cannot be seen. */
const struct snapshot_comm *why_find_rank(const struct wait_graph *graph,
					  const struct snapshot_comm *comm,
					  int rank);
bool why_is_in_call(const struct snapshot_process *process);
void why_sort_ranks(int *ranks, size_t nr);

/* Advances @job, which starts zeroed, to the next. Returns false after the last. */
bool why_next_job(const struct wait_graph *graph, struct job *job);
enum verdict why_verdict(const struct wait_graph *graph, const struct job *job);

/* Returns the edge after @edge in its cycle. */
const struct edge *why_next_edge(const struct wait_graph *graph,
				 const struct edge *edge);
uint64_t why_waited_ns(const struct wait_graph *graph, uint64_t since_ns);

/* Whether @process has waited in its @activity for long enough to be stuck. */
bool why_is_stuck(const struct wait_graph *graph,
		  const struct snapshot_process *process,
		  const struct zcoll_activity *activity);

/* text.c */

extern const char *const verdict_names[];

void why_print(const struct wait_graph *graph, const struct job *job,
	       bool history);

/* json.c */

/* Appends an object for @job to the array @jobs. */
void why_add_json(json_object *jobs, const struct wait_graph *graph,
		  const struct job *job);

#endif /* ZCOLL_TOOL_WHY_H */
