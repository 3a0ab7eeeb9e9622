// SPDX-License-Identifier: MIT
/* Gathers waits into stalls, finds who holds each up, and follows the chains. */
#include <stdlib.h>
#include <string.h>

#include "why.h"

enum {
	UNSEEN,
	ON_PATH,
	SEARCHED
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Adds an element to @array, which has @nr. False if there is no memory. */
#define push(array, nr, ...)                                                   \
	({                                                                     \
		void *more_ = reallocarray(array, (nr) + 1, sizeof(*(array))); \
                                                                               \
		if (more_) {                                                   \
			(array) = more_;                                       \
			(array)[(nr)++] = (__VA_ARGS__);                       \
		}                                                              \
		more_ != NULL;                                                 \
	})

static int by_id(const void *one, const void *other)
{
	const struct board_comm *a = *(const struct board_comm *const *)one;
	const struct board_comm *b = *(const struct board_comm *const *)other;
	int order = ORDER(a->process->uid, b->process->uid) ?:
							      ORDER(a->id, b->id);

	return order ?: ORDER(a->size, b->size) ?: ORDER(a->rank, b->rank);
}

static int by_place(const void *one, const void *other)
{
	const struct board_comm *a = *(const struct board_comm *const *)one;
	const struct board_comm *b = *(const struct board_comm *const *)other;
	int order = ORDER(a->process->uid, b->process->uid) ?:
			    ORDER(a->job, b->job);

	/* The places come first, or the communicator that the others descend from. */
	order = order ?: ORDER(a->id ^ a->job, b->id ^ b->job);
	return order ?: by_id(one, other);
}

static int by_value(const void *one, const void *other)
{
	return ORDER(*(const int *)one, *(const int *)other);
}

void why_sort_ranks(int *ranks, size_t nr)
{
	qsort(ranks, nr, sizeof(*ranks), by_value);
}

int why_index(struct inquiry *inquiry)
{
	const struct board_snapshot *snapshot = &inquiry->snapshot;
	size_t nr = 0;

	for (size_t i = 0; i < snapshot->nr; i++)
		nr += snapshot->processes[i].nr_comms + 1;
	inquiry->actors = calloc(snapshot->nr + 1, sizeof(*inquiry->actors));
	inquiry->comms = calloc(nr + 1, sizeof(void *));
	inquiry->by_id = calloc(nr + 1, sizeof(void *));
	if (!inquiry->actors || !inquiry->comms || !inquiry->by_id)
		return -ENOMEM;
	nr = 0;
	for (size_t i = 0; i < snapshot->nr; i++) {
		const struct board_process *process = &snapshot->processes[i];

		if (process->place.size)
			inquiry->comms[nr++] = &process->place;
		for (size_t j = 0; j < process->nr_comms; j++)
			inquiry->comms[nr++] = &process->comms[j];
	}
	inquiry->nr_comms = nr;
	memcpy(inquiry->by_id, inquiry->comms, nr * sizeof(void *));
	qsort(inquiry->comms, nr, sizeof(void *), by_place);
	qsort(inquiry->by_id, nr, sizeof(void *), by_id);
	return 0;
}

const struct board_comm *why_find_rank(const struct inquiry *inquiry,
				       const struct board_comm *comm, int rank)
{
	static struct board_comm wanted;
	const struct board_comm *key = &wanted, **found;

	wanted.process = comm->process;
	wanted.id = comm->id;
	wanted.size = comm->size;
	wanted.rank = rank;
	found = bsearch(&key, inquiry->by_id, inquiry->nr_comms, sizeof(void *),
			by_id);
	return found ? *found : NULL;
}

uint64_t why_waited_ns(const struct inquiry *inquiry, uint64_t since_ns)
{
	uint64_t now = inquiry->snapshot.now_ns;

	return now > since_ns ? now - since_ns : 0;
}

bool why_is_held(const struct inquiry *inquiry,
		 const struct board_process *process,
		 const struct zcoll_activity *activity)
{
	return process->state != BOARD_DEAD &&
	       why_waited_ns(inquiry, activity->since_ns) >= inquiry->after_ns;
}

bool why_is_in_call(const struct board_process *process)
{
	for (size_t i = 0; i < process->nr_comms; i++) {
		const struct board_comm *comm = &process->comms[i];

		if (!comm->error &&
		    (comm->nr_waits || comm->begun > comm->finished))
			return true;
	}
	return process->nr_activities;
}

/* A receive that is posted far ahead holds up no process that goes on calling. */
static bool is_stalled(const struct inquiry *inquiry,
		       const struct board_comm *comm,
		       const struct zcoll_wait_record *wait)
{
	return comm->process->state != BOARD_DEAD &&
	       why_waited_ns(inquiry, wait->since_ns) >= inquiry->after_ns &&
	       !(wait->background && !wait->sequence &&
		 actor_of(inquiry, comm)->busy);
}

static const struct zcoll_wait_record *wait_in(const struct board_comm *comm,
					       uint64_t sequence)
{
	for (size_t i = 0; comm && i < comm->nr_waits; i++)
		if (comm->waits[i].sequence == sequence)
			return &comm->waits[i];
	return NULL;
}

static bool awaits(const struct zcoll_wait_record *wait, int rank)
{
	for (size_t i = 0; wait && i < board_nr_awaited(wait); i++)
		if (wait->awaited[i].rank == rank)
			return true;
	return false;
}

static bool is_awaited(const struct inquiry *inquiry, const struct stall *stall,
		       int rank)
{
	for (size_t i = 0; i < stall->nr_waiters; i++)
		if (awaits(wait_in(why_find_rank(inquiry, stall->comm,
						 stall->waiters[i]),
				   stall->wait->sequence),
			   rank))
			return true;
	return false;
}

/* With @anyone, also a rank that waits in the collective itself. */
static bool holds_up(const struct inquiry *inquiry, const struct stall *stall,
		     const struct suspect *suspect, bool anyone)
{
	const struct board_comm *comm = suspect->comm;
	uint64_t sequence = stall->wait->sequence;

	if (comm && comm->finished < sequence &&
	    (comm->begun < sequence || comm->process->state != BOARD_RUNNING))
		return true;
	return (anyone || !wait_in(comm, sequence)) &&
	       is_awaited(inquiry, stall, suspect->rank);
}

static bool add_late_ranks(const struct inquiry *inquiry, struct stall *stall,
			   bool anyone)
{
	for (int rank = 0; rank < stall->comm->size; rank++) {
		const struct suspect suspect = {
			.rank = rank,
			.comm = why_find_rank(inquiry, stall->comm, rank),
		};

		if (holds_up(inquiry, stall, &suspect, anyone) &&
		    !push(stall->suspects, stall->nr_suspects, suspect))
			return false;
	}
	return true;
}

static bool add_collective(const struct inquiry *inquiry, struct stall *stall)
{
	for (int rank = 0; rank < stall->comm->size; rank++) {
		const struct board_comm *comm =
			why_find_rank(inquiry, stall->comm, rank);
		const struct zcoll_wait_record *wait =
			wait_in(comm, stall->wait->sequence);

		if (!wait || comm->process->state == BOARD_DEAD)
			continue;
		if (!push(stall->waiters, stall->nr_waiters, rank))
			return false;
		stall->waited_ns =
			max_size(stall->waited_ns,
				 why_waited_ns(inquiry, wait->since_ns));
	}
	return add_late_ranks(inquiry, stall, false) &&
	       (stall->nr_suspects || add_late_ranks(inquiry, stall, true));
}

static bool add_messages(const struct inquiry *inquiry, struct stall *stall)
{
	for (size_t i = 0; i < board_nr_awaited(stall->wait); i++) {
		const struct zcoll_awaited *message = &stall->wait->awaited[i];
		const struct suspect suspect = {
			.rank = message->rank,
			.comm = why_find_rank(inquiry, stall->comm,
					      message->rank),
			.message = message,
		};

		if (!push(stall->suspects, stall->nr_suspects, suspect))
			return false;
	}
	return push(stall->waiters, stall->nr_waiters, stall->comm->rank);
}

static bool add_job_ranks(const struct inquiry *inquiry, struct stall *stall)
{
	stall->job_ranks = calloc(stall->nr_waiters + 1, sizeof(int));
	if (!stall->job_ranks)
		return false;
	for (size_t i = 0; i < stall->nr_waiters; i++)
		stall->job_ranks[i] = board_job_rank(
			why_find_rank(inquiry, stall->comm, stall->waiters[i]));
	why_sort_ranks(stall->job_ranks, stall->nr_waiters);
	return true;
}

static bool has_stall(const struct inquiry *inquiry,
		      const struct board_comm *comm, uint64_t sequence)
{
	for (size_t i = inquiry->nr_stalls;
	     i-- && same_comm(inquiry->stalls[i].comm, comm);)
		if (inquiry->stalls[i].wait->sequence == sequence)
			return true;
	return false;
}

static bool add_stalls(struct inquiry *inquiry, const struct board_comm *comm)
{
	for (size_t i = 0; i < comm->nr_waits; i++) {
		const struct zcoll_wait_record *wait = &comm->waits[i];
		const struct stall fresh = {
			.comm = comm,
			.wait = wait,
			.waited_ns = why_waited_ns(inquiry, wait->since_ns),
		};
		struct stall *stall;

		if (!is_stalled(inquiry, comm, wait) ||
		    (wait->sequence &&
		     has_stall(inquiry, comm, wait->sequence)))
			continue;
		if (!push(inquiry->stalls, inquiry->nr_stalls, fresh))
			return false;
		stall = &inquiry->stalls[inquiry->nr_stalls - 1];
		if (!(wait->sequence ? add_collective(inquiry, stall) :
				       add_messages(inquiry, stall)) ||
		    !add_job_ranks(inquiry, stall))
			return false;
	}
	return true;
}

/* Another rank of the same process has a thread of its own. */
static bool is_step(const struct step *step)
{
	const struct board_comm *other = step->suspect->comm;

	if (other && other != step->comm &&
	    other->process == step->comm->process)
		return false;
	return (other && other->begun < step->wait->sequence) ||
	       awaits(step->wait, step->suspect->rank);
}

static bool add_steps(const struct inquiry *inquiry, const struct stall *stall,
		      bool background)
{
	for (size_t i = 0; i < stall->nr_waiters; i++) {
		const struct board_comm *comm =
			why_find_rank(inquiry, stall->comm, stall->waiters[i]);
		struct step step = { comm, stall->wait, stall, NULL };
		struct actor *actor = actor_of(inquiry, comm);

		if (stall->wait->sequence)
			step.wait = wait_in(comm, stall->wait->sequence);
		if (actor->busy || !!step.wait->background != background ||
		    comm->process->state != BOARD_RUNNING)
			continue;
		for (size_t j = 0; j < stall->nr_suspects; j++) {
			step.suspect = &stall->suspects[j];
			if (is_step(&step) &&
			    !push(actor->steps, actor->nr_steps, step))
				return false;
		}
	}
	return true;
}

const struct step *why_next_step(const struct inquiry *inquiry,
				 const struct step *step)
{
	return actor_of(inquiry, step->suspect->comm)->deadlock;
}

/* Depth first. @taken is the step that each actor on the path has left by. */
struct search {
	const struct inquiry *inquiry;
	const struct step **taken;
	bool background;
};

static const struct step **taken_by(const struct search *search,
				    const struct actor *actor)
{
	return &search->taken[actor - search->inquiry->actors];
}

static struct actor *next_on_path(const struct search *search,
				  const struct actor *actor)
{
	return actor_of(search->inquiry,
			(*taken_by(search, actor))->suspect->comm);
}

/* A process is reported in one cycle at most. */
static void close_cycle(const struct search *search, struct actor *head)
{
	struct actor *actor = head;

	do {
		if (actor->deadlock)
			return;
		actor = next_on_path(search, actor);
	} while (actor != head);
	for (; !actor->deadlock; actor = next_on_path(search, actor))
		actor->deadlock = *taken_by(search, actor);
	head->heads_cycle = true;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are processes */
static void visit(const struct search *search, struct actor *actor)
{
	actor->mark = ON_PATH;
	for (size_t i = 0; i < actor->nr_steps; i++) {
		const struct step *step = &actor->steps[i];
		struct actor *next = NULL;

		if (step->wait->background && !search->background)
			break;
		*taken_by(search, actor) = step;
		if (step->suspect->comm)
			next = actor_of(search->inquiry, step->suspect->comm);
		if (next && next->mark == ON_PATH)
			close_cycle(search, next);
		else if (next && next->mark == UNSEEN)
			visit(search, next);
		if (!actor->end)
			actor->end = next && next->nr_steps ? next->end : step;
	}
	actor->mark = SEARCHED;
}

/* Waits that block are the surer evidence, so they are searched on their own first. */
static int follow_chains(const struct inquiry *inquiry)
{
	size_t nr = inquiry->snapshot.nr;
	struct search search = { inquiry, calloc(nr + 1, sizeof(void *)),
				 false };

	if (!search.taken)
		return -ENOMEM;
	for (int pass = 0; pass < 2; pass++) {
		search.background = pass;
		for (size_t i = 0; i < nr; i++)
			inquiry->actors[i].mark = UNSEEN;
		for (size_t i = 0; i < nr; i++)
			if (inquiry->actors[i].mark == UNSEEN)
				visit(&search, &inquiry->actors[i]);
	}
	free(search.taken);
	return 0;
}

int why_find(struct inquiry *inquiry)
{
	for (size_t i = 0; i < inquiry->nr_comms; i++)
		if (actor_of(inquiry, inquiry->comms[i])->selected &&
		    !add_stalls(inquiry, inquiry->comms[i]))
			return -ENOMEM;
	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < inquiry->nr_stalls; i++)
			if (!add_steps(inquiry, &inquiry->stalls[i], pass))
				return -ENOMEM;
	return follow_chains(inquiry);
}

void why_free(struct inquiry *inquiry)
{
	for (size_t i = 0; i < inquiry->nr_stalls; i++) {
		free(inquiry->stalls[i].waiters);
		free(inquiry->stalls[i].job_ranks);
		free(inquiry->stalls[i].suspects);
	}
	for (size_t i = 0; inquiry->actors && i < inquiry->snapshot.nr; i++)
		free(inquiry->actors[i].steps);
	free(inquiry->stalls);
	free(inquiry->actors);
	free(inquiry->comms);
	free(inquiry->by_id);
	board_snapshot_free(&inquiry->snapshot);
	*inquiry = (struct inquiry){ .after_ns = inquiry->after_ns };
}

bool why_next_job(const struct inquiry *inquiry, struct job *job)
{
	const struct board_comm **end = inquiry->comms + inquiry->nr_comms;

	job->comms = job->comms ? job->comms + job->nr_comms : inquiry->comms;
	job->nr_comms = 0;
	while (job->comms + job->nr_comms < end &&
	       same_job(job->comms[0], job->comms[job->nr_comms]))
		job->nr_comms++;
	return job->nr_comms;
}

/* A job that has shrunk a failed communicator may keep it, and go on. */
static bool is_superseded(const struct job *job, const struct board_comm *comm)
{
	const struct board_process *process = comm->process;

	for (const struct board_comm *later = comm + 1;
	     later < process->comms + process->nr_comms; later++)
		if (same_job(later, job->comms[0]) && !later->error)
			return true;
	return false;
}

/* By what a process says beside its communicators. */
static enum verdict judge_process(const struct inquiry *inquiry,
				  const struct board_process *process)
{
	for (size_t i = 0; i < process->nr_activities; i++)
		if (why_is_held(inquiry, process, &process->activities[i]))
			return STUCK;
	return actor_of(inquiry, board_identity(process))->outside ? OUTSIDE :
								     HEALTHY;
}

enum verdict why_verdict(const struct inquiry *inquiry, const struct job *job)
{
	enum verdict verdict = HEALTHY;

	for (size_t i = 0; i < inquiry->nr_stalls; i++)
		if (same_job(inquiry->stalls[i].comm, job->comms[0]))
			verdict = STUCK;
	for (size_t i = 0; i < job->nr_comms; i++) {
		const struct board_comm *comm = job->comms[i];
		const struct step *step = actor_of(inquiry, comm)->deadlock;

		if (step && step->comm == comm)
			return DEADLOCKED;
		if (comm->process->state == BOARD_DEAD)
			continue;
		if (comm == board_identity(comm->process))
			verdict = max_size(
				verdict, judge_process(inquiry, comm->process));
		if (comm->error && !is_superseded(job, comm))
			verdict = max_size(verdict, FAILED);
		if (comm->process->state == BOARD_STOPPED)
			verdict = max_size(verdict, STOPPED);
	}
	return verdict;
}
