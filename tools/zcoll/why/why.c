// SPDX-License-Identifier: MIT
/* zcoll why: takes snapshots, selects the jobs asked for, and reports on them. */
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "../common/cli.h"
#include "base/proc.h"
#include "why.h"

#define EXIT_NO_ANSWER 3
#define JOB_DIGITS 16
/* This is longer than any pid, so an argument is never ambiguous. */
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
	const struct cli_option options[] = {
		{ "after", 'a', .seconds = &query->after, .min = 0.1, 1e9,
		  "--after %s: expected seconds, from 0.1 to 1e9" },
		{ "last", 'l', .flag = &query->history },
		{ "json", .flag = &query->json },
		{ 0 },
	};
	int status = parse_options(argc, argv, help, options, ANY_OPERANDS);

	if (status >= 0)
		return status;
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

static bool has_job(const struct snapshot_comm *comm, const char *digits)
{
	char id[JOB_DIGITS + 1];

	snprintf(id, sizeof(id), "%016" PRIx64, comm->job);
	return comm->size && !strncasecmp(id, digits, strlen(digits));
}

static bool is_asked_for(const struct query *query,
			 const struct snapshot_process *process)
{
	if (query->pid && process->state == PROCESS_DEAD)
		return process->pid == (pid_t)query->pid;
	if (query->pid)
		return descends(process->pid, (pid_t)query->pid);
	for (size_t i = 0; query->job && i < process->nr_comms; i++)
		if (has_job(&process->comms[i], query->job))
			return true;
	return !query->job || has_job(&process->place, query->job);
}

static size_t count_selected(const struct wait_graph *graph,
			     const struct job *job)
{
	size_t nr = 0;

	for (size_t i = 0; i < job->nr_comms; i++)
		nr += vertex_of(graph, job->comms[i])->selected;
	return nr;
}

/* Jobs that share a process can block each other, so they are selected together. */
static void select_jobs(struct wait_graph *graph, const struct query *query)
{
	bool grown = true;

	for (size_t i = 0; i < graph->snapshot.nr; i++)
		graph->vertices[i].selected =
			is_asked_for(query, &graph->snapshot.processes[i]);
	while (grown) {
		grown = false;
		for (struct job job = { 0 }; why_next_job(graph, &job);) {
			size_t nr = count_selected(graph, &job);

			if (!nr || nr == job.nr_comms)
				continue;
			for (size_t i = 0; i < job.nr_comms; i++)
				vertex_of(graph, job.comms[i])->selected = true;
			grown = true;
		}
	}
}

static void compare(struct vertex *vertex, const struct snapshot_process *then,
		    const struct snapshot_process *now)
{
	vertex->busy = then->calls != now->calls;
	vertex->outside = now->place.size && now->state == PROCESS_RUNNING &&
			  !vertex->busy && !why_is_in_call(then) &&
			  !why_is_in_call(now);
}

/* A second snapshot tells a blocked process from one that keeps making calls. */
static int resample(struct wait_graph *graph, const struct query *query,
		    const struct snapshot *earlier)
{
	const struct snapshot *now = &graph->snapshot;
	int err;

	why_free(graph);
	err = snapshot_take(&graph->snapshot);
	if (err)
		return err;
	why_index(graph);
	graph->watched_ns = now->now_ns - earlier->now_ns;
	for (size_t i = 0; i < now->nr; i++)
		for (size_t j = 0; j < earlier->nr; j++)
			if (earlier->processes[j].inode ==
			    now->processes[i].inode)
				compare(&graph->vertices[i],
					&earlier->processes[j],
					&now->processes[i]);
	select_jobs(graph, query);
	why_find(graph);
	return 0;
}

static bool is_in_doubt(const struct wait_graph *graph)
{
	for (struct job job = { 0 }; why_next_job(graph, &job);)
		if (count_selected(graph, &job) &&
		    why_verdict(graph, &job) == OUTSIDE)
			return true;
	return false;
}

/* Calls read no clock, so only repeated snapshots show how long a rank stays outside. */
static int analyse(struct wait_graph *graph, const struct query *query)
{
	uint64_t longest = min_size(graph->after_ns, MAX_WATCH_NS);
	struct snapshot earlier;
	int err = snapshot_take(&earlier);
	uint64_t pause = earlier.nr ? SECOND_LOOK_NS : 0;

	while (!err) {
		const struct timespec nap = to_timespec(pause);

		nanosleep(&nap, NULL);
		err = resample(graph, query, &earlier);
		if (err || graph->watched_ns >= longest || !is_in_doubt(graph))
			break;
		pause = min_size(graph->watched_ns,
				 longest - graph->watched_ns);
	}
	snapshot_free(&earlier);
	return err;
}

/*
 * Reports the selected processes that are in no visible job, and counts them. They go into @list, unless it is NULL.
 */
static size_t report_jobless(const struct wait_graph *graph, json_object *list)
{
	size_t nr = 0;

	for (size_t i = 0; i < graph->snapshot.nr; i++) {
		const struct snapshot_process *process =
			&graph->snapshot.processes[i];
		const char *problem = process->problem;

		if (!graph->vertices[i].selected || process_identity(process) ||
		    process->state == PROCESS_DEAD)
			continue;
		if (!*problem)
			problem =
				"it has no communicator: it may be waiting for other ranks in zcoll_init";
		if (list) {
			json_object *to = json_add_object(list, NULL);

			json_add_int(to, "pid", process->pid);
			json_add_text(to, "problem", problem);
		} else {
			printf("pid %d (%s%s): %s\n", process->pid,
			       process->command,
			       process->state == PROCESS_STOPPED ? ", stopped" :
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

static int answer(const struct wait_graph *graph, const struct query *query)
{
	json_object *root = NULL, *jobs = NULL, *others = NULL;
	bool unhealthy = false;
	size_t nr = 0, nr_jobless;

	if (query->json) {
		root = json_add_object(NULL, NULL);
		jobs = json_add_array(root, "jobs");
		others = json_add_array(root, "others");
	}
	for (struct job job = { 0 }; why_next_job(graph, &job);) {
		if (!count_selected(graph, &job))
			continue;
		unhealthy |= why_verdict(graph, &job) > OUTSIDE;
		if (root)
			why_add_json(jobs, graph, &job);
		else
			why_print(graph, &job, query->history);
		nr++;
	}
	nr_jobless = report_jobless(graph, others);
	if (root) {
		json_print(stdout, root, JSON_SPACED);
		putchar('\n');
	} else if (!nr && !nr_jobless) {
		print_no_job(query);
	}
	if (!nr)
		return EXIT_NO_ANSWER;
	return unhealthy ? EXIT_FAILURE : EXIT_SUCCESS;
}

int cmd_why(int argc, char **argv)
{
	struct query query = { .after = 1 };
	struct wait_graph graph = { 0 };
	int status = parse(argc, argv, &query), err;

	if (status >= 0)
		return status;
	/* EXIT_FAILURE would say that a job is stuck. */
	no_memory_status = EXIT_NO_ANSWER;
	graph.after_ns = (uint64_t)(query.after * NSEC_PER_SEC);
	err = analyse(&graph, &query);
	if (err)
		print_error("cannot look at the processes in /proc: %s",
			    strerror(-err));
	status = err ? EXIT_NO_ANSWER : answer(&graph, &query);
	why_free(&graph);
	return status;
}
