// SPDX-License-Identifier: MIT
/* zcoll why: says what a job is waiting for. */
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "../common/cli.h"
#include "base/proc.h"
#include "why.h"

#define EXIT_NO_ANSWER 3
#define JOB_DIGITS 16
/* Longer than any pid. */
#define MIN_JOB_DIGITS 8
#define MAX_ANCESTORS 64
#define SECOND_LOOK_NS (200 * NSEC_PER_MSEC)
#define MAX_WATCH_NS (10 * NSEC_PER_SEC)

static const char help[] =
	"Usage: zcoll why [OPTION]... [PID|JOB]\n"
	"Say what the jobs on this node are waiting for, and which rank holds them up.\n\n"
	"PID is a rank, or a process that started ranks. JOB is a job's id, or at\n"
	"least its first 8 digits. With neither, look at all of your jobs.\n\n"
	"  -a, --after SECONDS  a wait this long counts as stuck (default 1)\n"
	"  -l, --last           list each rank's last operations\n"
	"      --json           print JSON, which always has those\n"
	"  -h, --help           show this help\n\n"
	"Exit status: 0 if nothing is amiss; 1 if a job is stuck, stopped or has failed;\n"
	"2 for a bad option; 3 if there is no such job, or it cannot be read.\n";

struct query {
	uint64_t pid;
	const char *job;
	double after;
	bool history;
	bool json;
};

static bool parse_target(const char *text, struct query *query)
{
	size_t len = strlen(text);

	if (len < MIN_JOB_DIGITS)
		return parse_number(text, 1, INT32_MAX, &query->pid);
	query->job = text;
	return len <= JOB_DIGITS &&
	       strspn(text, "0123456789abcdefABCDEF") == len;
}

/* Returns an exit status, or -1 to go on. */
static int parse(int argc, char **argv, struct query *query)
{
	static const struct option options[] = {
		{ "after", required_argument, NULL, 'a' },
		{ "last", no_argument, NULL, 'l' },
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int opt;

	while ((opt = getopt_long(argc, argv, ":a:lh", options, NULL)) != -1) {
		switch (opt) {
		case 'a':
			if (!parse_seconds(optarg, 0.1, 1e9, &query->after))
				return usage_error(
					"--after %s: expected seconds, from 0.1 to 1e9",
					optarg);
			break;
		case 'l':
			query->history = true;
			break;
		case 'j':
			query->json = true;
			break;
		case 'h':
			fputs(help, stdout);
			return EXIT_SUCCESS;
		default:
			return usage_error("%s", option_problem(opt, argv));
		}
	}
	if (argc - optind > 1)
		return usage_error("expected one pid or job at most");
	if (optind < argc && !parse_target(argv[optind], query))
		return usage_error(
			"'%s' is neither a pid nor 8 to 16 digits of a job's id",
			argv[optind]);
	return -1;
}

static bool descends(pid_t pid, pid_t ancestor)
{
	for (int i = 0; pid > 0 && pid != ancestor && i < MAX_ANCESTORS; i++)
		pid = zcoll_process_parent(pid);
	return pid == ancestor;
}

static bool has_job(const struct board_comm *comm, const char *digits)
{
	char id[JOB_DIGITS + 1];

	snprintf(id, sizeof(id), "%016" PRIx64, comm->job);
	return comm->size && !strncasecmp(id, digits, strlen(digits));
}

static bool is_asked_for(const struct query *query,
			 const struct board_process *process)
{
	if (query->pid && process->state == BOARD_DEAD)
		return process->pid == (pid_t)query->pid;
	if (query->pid)
		return descends(process->pid, (pid_t)query->pid);
	for (size_t i = 0; query->job && i < process->nr_comms; i++)
		if (has_job(&process->comms[i], query->job))
			return true;
	return !query->job || has_job(&process->place, query->job);
}

static size_t count_selected(const struct inquiry *inquiry,
			     const struct job *job)
{
	size_t nr = 0;

	for (size_t i = 0; i < job->nr_comms; i++)
		nr += actor_of(inquiry, job->comms[i])->selected;
	return nr;
}

/* Jobs that share a process can hold each other up, so they go together. */
static void select_jobs(struct inquiry *inquiry, const struct query *query)
{
	bool grown = true;

	for (size_t i = 0; i < inquiry->snapshot.nr; i++)
		inquiry->actors[i].selected =
			is_asked_for(query, &inquiry->snapshot.processes[i]);
	while (grown) {
		grown = false;
		for (struct job job = { 0 }; why_next_job(inquiry, &job);) {
			size_t nr = count_selected(inquiry, &job);

			if (!nr || nr == job.nr_comms)
				continue;
			for (size_t i = 0; i < job.nr_comms; i++)
				actor_of(inquiry, job.comms[i])->selected =
					true;
			grown = true;
		}
	}
}

static void compare(struct actor *actor, const struct board_process *then,
		    const struct board_process *now)
{
	actor->busy = then->calls != now->calls;
	actor->outside = now->place.size && now->state == BOARD_RUNNING &&
			 !actor->busy && !why_is_in_call(then) &&
			 !why_is_in_call(now);
}

/* Two snapshots tell a process that is held up from one that goes on calling. */
static int look_again(struct inquiry *inquiry, const struct query *query,
		      const struct board_snapshot *earlier)
{
	const struct board_snapshot *now = &inquiry->snapshot;
	int err;

	why_free(inquiry);
	err = board_snapshot(&inquiry->snapshot) ?: why_index(inquiry);
	if (err)
		return err;
	inquiry->watched_ns = now->now_ns - earlier->now_ns;
	for (size_t i = 0; i < now->nr; i++)
		for (size_t j = 0; j < earlier->nr; j++)
			if (earlier->processes[j].inode ==
			    now->processes[i].inode)
				compare(&inquiry->actors[i],
					&earlier->processes[j],
					&now->processes[i]);
	select_jobs(inquiry, query);
	return why_find(inquiry);
}

static bool is_in_doubt(const struct inquiry *inquiry)
{
	for (struct job job = { 0 }; why_next_job(inquiry, &job);)
		if (count_selected(inquiry, &job) &&
		    why_verdict(inquiry, &job) == OUTSIDE)
			return true;
	return false;
}

/* Calls read no clock, so only watching tells how long a rank stays outside. */
static int inquire(struct inquiry *inquiry, const struct query *query)
{
	uint64_t longest = min_size(inquiry->after_ns, MAX_WATCH_NS);
	struct board_snapshot earlier;
	int err = board_snapshot(&earlier);
	uint64_t pause = earlier.nr ? SECOND_LOOK_NS : 0;

	while (!err) {
		const struct timespec nap = to_timespec(pause);

		nanosleep(&nap, NULL);
		err = look_again(inquiry, query, &earlier);
		if (err || inquiry->watched_ns >= longest ||
		    !is_in_doubt(inquiry))
			break;
		pause = min_size(inquiry->watched_ns,
				 longest - inquiry->watched_ns);
	}
	board_snapshot_free(&earlier);
	return err;
}

/* The processes that are in no job that we can see. */
static size_t print_strays(const struct inquiry *inquiry, bool json)
{
	size_t nr = 0;

	for (size_t i = 0; i < inquiry->snapshot.nr; i++) {
		const struct board_process *process =
			&inquiry->snapshot.processes[i];
		const char *problem = process->problem;

		if (!inquiry->actors[i].selected || board_identity(process) ||
		    process->state == BOARD_DEAD)
			continue;
		if (!*problem)
			problem =
				"it has no communicator: it may be waiting for other ranks in zcoll_init";
		if (json) {
			printf("%s{\"pid\": %d, \"problem\": ", nr ? ", " : "",
			       process->pid);
			print_json_string(problem);
			putchar('}');
		} else {
			printf("pid %d (%s%s): %s\n", process->pid,
			       process->command,
			       process->state == BOARD_STOPPED ? ", stopped" :
								 "",
			       problem);
		}
		nr++;
	}
	return nr;
}

static void print_no_job(const struct query *query)
{
	if (query->pid)
		printf("pid %" PRIu64
		       " is not in a zcoll job that you may look into\n",
		       query->pid);
	else if (query->job)
		printf("no job %s is running on this node, of those that you may look into\n",
		       query->job);
	else
		puts("no zcoll job is running on this node, of those that you may look into");
}

static int answer(const struct inquiry *inquiry, const struct query *query)
{
	bool trouble = false;
	size_t nr = 0, nr_strays;

	if (query->json)
		fputs("{\"jobs\": [", stdout);
	for (struct job job = { 0 }; why_next_job(inquiry, &job);) {
		if (!count_selected(inquiry, &job))
			continue;
		trouble |= why_verdict(inquiry, &job) > OUTSIDE;
		if (query->json) {
			fputs(nr ? ",\n" : "", stdout);
			why_print_json(inquiry, &job);
		} else {
			why_print(inquiry, &job, query->history);
		}
		nr++;
	}
	if (query->json)
		fputs("], \"others\": [", stdout);
	nr_strays = print_strays(inquiry, query->json);
	if (query->json)
		puts("]}");
	else if (!nr && !nr_strays)
		print_no_job(query);
	if (!nr)
		return EXIT_NO_ANSWER;
	return trouble ? EXIT_FAILURE : EXIT_SUCCESS;
}

int cmd_why(int argc, char **argv)
{
	struct query query = { .after = 1 };
	struct inquiry inquiry = { 0 };
	int status = parse(argc, argv, &query), err;

	if (status >= 0)
		return status;
	inquiry.after_ns = (uint64_t)(query.after * NSEC_PER_SEC);
	err = inquire(&inquiry, &query);
	if (err)
		complain("cannot look at the processes in /proc: %s",
			 strerror(-err));
	status = err ? EXIT_NO_ANSWER : answer(&inquiry, &query);
	why_free(&inquiry);
	return status;
}
