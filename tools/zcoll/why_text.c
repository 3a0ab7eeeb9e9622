// SPDX-License-Identifier: MIT
/* The answer of zcoll why, in sentences. */
#include <inttypes.h>
#include <stdio.h>

#include "why.h"

#define MAX_SUSPECTS 8

const char *const verdict_names[] = {
	[HEALTHY] = "healthy", [STOPPED] = "stopped",	    [FAILED] = "failed",
	[STUCK] = "stuck",     [DEADLOCKED] = "deadlocked",
};

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

/* A job's first communicator needs no name. */
static void print_place(const struct board_comm *comm)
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

static void print_wait(const struct board_comm *comm,
		       const struct zcoll_notice *wait)
{
	print_operation(wait->operation, wait->sequence, wait->label);
	print_place(comm);
}

static void print_rank(int rank, const struct board_comm *comm)
{
	if (rank < 0)
		fputs("any rank", stdout);
	else if (comm && comm->process->pid)
		printf("rank %d (pid %d)", rank, comm->process->pid);
	else
		printf("rank %d", rank);
}

static void print_waiters(const struct stall *stall)
{
	const int *ranks = stall->waiters;
	double seconds = (double)stall->waited_ns / NSEC_PER_SEC;

	printf("rank%s ", plural(stall->nr_waiters));
	for (size_t i = 0, last; i < stall->nr_waiters; i = last + 1) {
		last = i;
		while (last + 1 < stall->nr_waiters &&
		       ranks[last + 1] == ranks[last] + 1)
			last++;
		printf("%s%d", i ? ", " : "", ranks[i]);
		if (last > i)
			printf("-%d", ranks[last]);
	}
	printf(" %s waited %.*f s", stall->nr_waiters == 1 ? "has" : "have",
	       seconds < 10, seconds);
	if (stall->wait->background)
		fputs(" in the background", stdout);
}

static void print_unseen(const struct board_comm *from, int rank)
{
	if (from->nodes && from->nodes[rank] != from->nodes[from->rank])
		printf("is on %s: run 'zcoll why' there too",
		       board_host(from, rank));
	else
		fputs("cannot be seen: it has left, or is in another container or user's process",
		      stdout);
}

/* What a process that is in no stall is doing. */
static const char *activity(const struct inquiry *inquiry,
			    const struct board_comm *comm)
{
	const struct board_process *process = comm->process;

	if (process->state != BOARD_RUNNING)
		return process->state == BOARD_DEAD ? "is dead" : "is stopped";
	if (actor_of(inquiry, comm)->busy)
		return "is making other calls";
	for (size_t i = 0; i < process->nr_comms; i++) {
		const struct board_comm *any = &process->comms[i];

		if (!any->error &&
		    (any->nr_waits || any->begun > any->finished))
			return "is in a call";
	}
	return "is running outside zcoll";
}

static void print_step(const struct step *step)
{
	printf("waits %sin ",
	       step->wait->background ? "in the background " : "");
	print_wait(step->comm, step->wait);
	fputs(" for ", stdout);
	print_rank(step->suspect->rank, step->suspect->comm);
}

static void print_state(const struct inquiry *inquiry,
			const struct board_comm *comm)
{
	const struct actor *actor = actor_of(inquiry, comm);

	if (comm->finished)
		printf("last finished #%" PRIu64, comm->finished);
	else
		fputs("has finished no collective", stdout);
	if (comm->queued)
		printf(", has %u operation%s queued", comm->queued,
		       plural(comm->queued));
	fputs(", and ", stdout);
	if (actor->nr_steps)
		print_step(actor->deadlock ?: actor->steps);
	else
		fputs(activity(inquiry, comm), stdout);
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

static void print_suspect(const struct inquiry *inquiry,
			  const struct stall *stall,
			  const struct suspect *suspect)
{
	const struct board_comm *comm = suspect->comm;

	fputs("; ", stdout);
	print_rank(suspect->rank, comm);
	putchar(' ');
	if (suspect->message)
		print_message(suspect->message);
	else if (comm)
		printf("has %sentered",
		       comm->begun < stall->wait->sequence ? "not " : "");
	if (comm) {
		fputs(", ", stdout);
		print_state(inquiry, comm);
	} else if (suspect->rank >= 0) {
		fputs(suspect->message ? ", and " : "", stdout);
		print_unseen(stall->comm, suspect->rank);
	}
}

/* If the first suspect that waits itself leads to one that does not. */
static void print_chain_end(const struct inquiry *inquiry,
			    const struct stall *stall)
{
	const struct step *end = NULL;

	for (size_t i = 0; !end && i < stall->nr_suspects; i++)
		if (stall->suspects[i].comm)
			end = actor_of(inquiry, stall->suspects[i].comm)->end;
	if (!end || end->stall == stall || end->suspect->rank < 0)
		return;
	fputs("    the chain ends at ", stdout);
	print_rank(end->suspect->rank, end->suspect->comm);
	print_place(end->comm);
	fputs(", which ", stdout);
	if (end->suspect->comm)
		fputs(activity(inquiry, end->suspect->comm), stdout);
	else
		print_unseen(end->comm, end->suspect->rank);
	putchar('\n');
}

static void print_stall(const struct inquiry *inquiry,
			const struct stall *stall)
{
	size_t shown = min_size(stall->nr_suspects, MAX_SUSPECTS);
	size_t all = stall->wait->sequence ? stall->nr_suspects :
					     stall->wait->nr_awaited;

	fputs("  ", stdout);
	print_wait(stall->comm, stall->wait);
	fputs(": ", stdout);
	print_waiters(stall);
	for (size_t i = 0; i < shown; i++)
		print_suspect(inquiry, stall, &stall->suspects[i]);
	if (all > shown)
		printf("; and %zu more", all - shown);
	if (!stall->wait->nr_awaited)
		fputs(" for a DMA engine, or for the survivors in a shrink",
		      stdout);
	putchar('\n');
	print_chain_end(inquiry, stall);
}

static void print_cycle(const struct inquiry *inquiry, const struct step *first)
{
	const struct step *step = first;
	bool background = false;

	fputs("  deadlock: ", stdout);
	print_rank(first->comm->rank, first->comm);
	do {
		fputs(step == first ? " " : ", which ", stdout);
		print_step(step);
		background |= step->wait->background;
		step = why_next_step(inquiry, step);
	} while (step != first);
	puts(background ?
		     "; unless a rank whose call did not block goes on to make the missing one" :
		     "");
}

static bool has_same_failure(const struct board_comm *a,
			     const struct board_comm *b)
{
	return b && same_comm(a, b) && a->error == b->error;
}

/* What is worth saying though nobody may be waiting for it. */
static void print_troubles(const struct job *job, const struct job *ranks)
{
	const struct board_comm *failed = NULL;

	for (size_t i = 0; i < job->nr_comms; i++) {
		const struct board_comm *comm = job->comms[i];

		if (comm->error && !has_same_failure(comm, failed)) {
			printf("  rank %d has failed", comm->rank);
			print_place(comm);
			printf(": %s\n", comm->message);
			failed = comm;
		}
		if (comm->unlisted) {
			printf("  rank %d has %u more slow waits", comm->rank,
			       comm->unlisted);
			print_place(comm);
			putchar('\n');
		}
	}
	for (size_t i = 0; i < ranks->nr_comms; i++) {
		const struct board_comm *comm = ranks->comms[i];

		if (comm->process->state == BOARD_RUNNING)
			continue;
		fputs("  ", stdout);
		print_rank(comm->rank, comm);
		puts(comm->process->state == BOARD_DEAD ? " is dead" :
							  " is stopped");
	}
}

static void print_history(const struct board_comm *comm)
{
	fputs("  ", stdout);
	print_rank(comm->rank, comm);
	print_place(comm);
	printf(", %" PRIu64 " call%s, %u queued:\n", comm->calls,
	       plural(comm->calls), comm->queued);
	for (size_t i = 0; i < comm->nr_history; i++) {
		const struct board_operation *operation = &comm->history[i];

		fputs("    ", stdout);
		print_operation(operation->name, operation->sequence,
				operation->label);
		if (operation->peer >= 0)
			printf(" with rank %d", operation->peer);
		printf(", %" PRIu64 " B%s\n", operation->bytes,
		       operation->finished ? "" : ", not finished");
	}
}

void why_print(const struct inquiry *inquiry, const struct job *job,
	       bool history)
{
	enum verdict verdict = why_verdict(inquiry, job);
	const struct board_comm *first = job->comms[0];
	struct job ranks = { job->comms, 0 };

	while (ranks.nr_comms < job->nr_comms &&
	       same_comm(first, job->comms[ranks.nr_comms]))
		ranks.nr_comms++;
	printf("job %016" PRIx64 " (%s, %zu of %d rank%s seen) %s %s",
	       first->job,
	       *first->process->command ? first->process->command : "?",
	       ranks.nr_comms, first->size, plural(first->size),
	       verdict == FAILED ? "has" : "is", verdict_names[verdict]);
	if (verdict == HEALTHY)
		printf(": no rank has waited %g s",
		       (double)inquiry->after_ns / NSEC_PER_SEC);
	putchar('\n');
	for (size_t i = 0; i < inquiry->nr_stalls; i++)
		if (same_job(inquiry->stalls[i].comm, first))
			print_stall(inquiry, &inquiry->stalls[i]);
	for (size_t i = 0; i < inquiry->snapshot.nr; i++) {
		const struct actor *actor = &inquiry->actors[i];

		if (actor->heads_cycle &&
		    same_job(actor->deadlock->comm, first))
			print_cycle(inquiry, actor->deadlock);
	}
	print_troubles(job, &ranks);
	for (size_t i = 0; history && i < job->nr_comms; i++)
		print_history(job->comms[i]);
}
