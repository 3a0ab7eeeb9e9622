/* SPDX-License-Identifier: MIT */
/* zcoll why: who waits for whom, worked out from a snapshot of the boards. */
#ifndef ZCOLL_TOOL_WHY_H
#define ZCOLL_TOOL_WHY_H

#include "../common/snapshot.h"

/* A rank that holds up a stall. @comm is NULL if it cannot be seen from here. */
struct suspect {
	int rank;
	const struct board_comm *comm;
	const struct zcoll_awaited *message;
};

/**
 * struct stall - a collective that ranks wait in, or one rank's messages
 * @comm: the lowest rank that waits
 * @wait: its wait
 * @waited_ns: the longest of any rank
 * @waiters: ranks, ascending
 * @nr_waiters: how many
 * @job_ranks: those of the waiters, ascending; see board_job_rank()
 * @suspects: for messages, one for each; its rank may be -1
 * @nr_suspects: how many
 */
struct stall {
	const struct board_comm *comm;
	const struct zcoll_wait_record *wait;
	uint64_t waited_ns;
	int *waiters;
	size_t nr_waiters;
	int *job_ranks;
	struct suspect *suspects;
	size_t nr_suspects;
};

/* @comm waits in @stall for @suspect. */
struct step {
	const struct board_comm *comm;
	const struct zcoll_wait_record *wait;
	const struct stall *stall;
	const struct suspect *suspect;
};

/**
 * struct actor - what is known of a process
 * @selected: it is in a job that was asked about
 * @busy: it has begun calls since an earlier snapshot
 * @outside: it has named its job, and has been in no call since that snapshot
 * @steps: its waits; those that block come first
 * @nr_steps: how many
 * @end: if it waits, the last step of a chain that leads out of all waits
 * @deadlock: if it is in a cycle of waits, its step in that
 * @heads_cycle: a report of that cycle starts here
 * @mark: for the search
 */
struct actor {
	bool selected;
	bool busy;
	bool outside;
	struct step *steps;
	size_t nr_steps;
	const struct step *end;
	const struct step *deadlock;
	bool heads_cycle;
	int mark;
};

/**
 * struct inquiry
 * @snapshot: what it is about
 * @after_ns: a shorter wait is no stall
 * @watched_ns: since the earlier snapshot
 * @actors: by process of @snapshot
 * @comms: and places, of all processes, by user, job, id and rank
 * @by_id: the same, with no regard to jobs: a communicator may span several
 * @nr_comms: how many
 * @stalls: in the same order
 * @nr_stalls: how many
 */
struct inquiry {
	struct board_snapshot snapshot;
	uint64_t after_ns;
	uint64_t watched_ns;
	struct actor *actors;
	const struct board_comm **comms;
	const struct board_comm **by_id;
	size_t nr_comms;
	struct stall *stalls;
	size_t nr_stalls;
};

/* A run of an inquiry's @comms. */
struct job {
	const struct board_comm **comms;
	size_t nr_comms;
};

enum verdict {
	HEALTHY,
	OUTSIDE, /* no trouble is seen, but some ranks are out of sight */
	STOPPED,
	FAILED,
	STUCK,
	DEADLOCKED
};

static inline struct actor *actor_of(const struct inquiry *inquiry,
				     const struct board_comm *comm)
{
	return &inquiry->actors[comm->process - inquiry->snapshot.processes];
}

static inline bool same_job(const struct board_comm *a,
			    const struct board_comm *b)
{
	return a->job == b->job && a->process->uid == b->process->uid;
}

static inline bool same_comm(const struct board_comm *a,
			     const struct board_comm *b)
{
	return same_job(a, b) && a->id == b->id && a->size == b->size;
}

/* Whether @job is the one that @process counts as a rank of. */
static inline bool is_in_job(const struct board_process *process,
			     const struct job *job)
{
	return board_identity(process) &&
	       same_job(board_identity(process), job->comms[0]);
}

/* graph.c. Those that return an int fail only for lack of memory. */

/* Sets @actors, @comms and @by_id. */
int why_index(struct inquiry *inquiry);

/* Sets the rest, once it is known who is busy. */
int why_find(struct inquiry *inquiry);
void why_free(struct inquiry *inquiry);

/* Rank @rank of @comm's communicator, or NULL if it cannot be seen. */
const struct board_comm *why_find_rank(const struct inquiry *inquiry,
				       const struct board_comm *comm, int rank);
bool why_is_in_call(const struct board_process *process);
void why_sort_ranks(int *ranks, size_t nr);

/* Moves @job, all zeroes at first, on to the next. False after the last. */
bool why_next_job(const struct inquiry *inquiry, struct job *job);
enum verdict why_verdict(const struct inquiry *inquiry, const struct job *job);

/* The next step round the cycle that @step is in. */
const struct step *why_next_step(const struct inquiry *inquiry,
				 const struct step *step);
uint64_t why_waited_ns(const struct inquiry *inquiry, uint64_t since_ns);

/* Whether @process has waited long in @activity, one of its own. */
bool why_is_held(const struct inquiry *inquiry,
		 const struct board_process *process,
		 const struct zcoll_activity *activity);

/* text.c */

extern const char *const verdict_names[];

void why_print(const struct inquiry *inquiry, const struct job *job,
	       bool history);

/* json.c */

void why_print_json(const struct inquiry *inquiry, const struct job *job);

#endif /* ZCOLL_TOOL_WHY_H */
