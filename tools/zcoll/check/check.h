/* SPDX-License-Identifier: MIT */
/*
 * zcoll check: the state of a supervisor. See protocol.h for its workers.
 *
 * The supervisors have a communicator of their own, which uses only shm and tcp and
 * not the module. After each request they agree on its outcome and on the time.
 * Every decision follows from what was agreed, so all make the same calls.
 */
#ifndef ZCOLL_TOOL_CHECK_H
#define ZCOLL_TOOL_CHECK_H

#include <stdio.h>
#include <sys/types.h>

#include "facts.h"
#include "protocol.h"

#define REPORT_VERSION 1
#define EXIT_UNFINISHED 3

#define LEAST_MAX_BYTES (128 * KIB)
/* In place of an &enum zcoll_path: whichever the library chooses. */
#define DEFAULT_PATHS (-1)

#define MAX_STEPS 192
#define MAX_CELLS 12
/* Each path and the two defaults, with the module and without. */
#define MAX_TRIALS (2 * (ZCOLL_MAX_PATHS + 2))

/**
 * struct check_options
 * @paths: a bit for each path that was asked for; 0 for all, and the defaults
 * @max_bytes: 0 for what fits
 * @seconds: to time in each cell
 * @time_limit: for the whole run, less the requests that fail
 * @timeout: for a worker's wait for another rank
 */
struct check_options {
	unsigned int paths;
	uint64_t max_bytes;
	double seconds;
	double time_limit;
	double timeout;
	const char *output;
	bool no_timing;
	bool json;
	bool verbose;
};

/* If ranks differ, the latest of these is reported: it is the likeliest cause. */
enum verdict {
	VERDICT_PASSED,
	VERDICT_SKIPPED, /* the job has no ranks that the path would join */
	VERDICT_UNFINISHED, /* the time ran out */
	VERDICT_BYPASSED, /* the data went another way; this and the rest are failures */
	VERDICT_PEER_FAILED,
	VERDICT_TIMED_OUT,
	VERDICT_ERROR,
	VERDICT_ABSENT, /* a failure only if the path was asked for */
	VERDICT_HUNG,
	VERDICT_DIFFERENT,
	VERDICT_WRONG,
	VERDICT_CRASHED,
	NR_VERDICTS,
};

/* One rank's outcome of a request, or that of the job once it has been agreed. */
struct outcome {
	enum verdict verdict;
	int rank;
	char reason[TEXT_SIZE];
	char remedy[TEXT_SIZE];
};

/* @pid is 0 while there is no worker. @log is a file that has its output. */
struct child {
	pid_t pid;
	int socket;
	int log;
};

/**
 * struct trial - one path, as it is tried
 * @between_nodes: its workers make one communicator, and not one for each node
 * @detail: what the library says of the path on rank 0
 * @ranks_without: how many ranks lack it
 * @step: the last one, in words
 * @steps_passed: from the first
 * @digests: this rank's, by step
 * @same_bits_as: the trial whose digests it has matched, or NULL
 * @notice: what one of its workers printed
 * @bytes: moved in validation, by path; summed over the ranks at its end
 * @staged: likewise
 */
struct trial {
	char name[40];
	int path;
	bool between_nodes;
	bool without_module;
	struct child child;
	struct outcome outcome;
	char detail[TEXT_SIZE];
	uint64_t ranks_without;
	char step[TEXT_SIZE];
	int steps_passed;
	uint64_t digests[MAX_STEPS];
	const struct trial *same_bits_as;
	char notice[TEXT_SIZE];
	uint64_t bytes[ZCOLL_MAX_PATHS];
	uint64_t staged;
};

/* @paths has, for each side, a bit for each path that carried its data. */
struct cell {
	struct step step;
	struct pairing pairing;
	unsigned int paths[2];
};

/* @sides[1], the baseline, is NULL if it has failed. */
struct comparison {
	struct trial *sides[2];
	struct cell cells[MAX_CELLS];
	int nr_cells;
	int nr_left_out;
};

/**
 * struct layout - where a rank is in the job
 * @in_job: its messages cross between nodes, as far as the nodes' sizes allow
 * @from_other_node: those that it takes do
 * @first: the first rank of its node
 * @most_ranks: on any node
 * @max_bytes: of the largest step
 */
struct layout {
	struct place in_job;
	struct place in_node;
	bool from_other_node;
	int first;
	int nodes;
	int most_ranks;
	size_t max_bytes;
};

/**
 * struct check - one supervisor
 * @node: the supervisors of this node
 * @module_allowed: the user has not turned ZCOLL_MODULE off
 * @error: why @comm has failed, which ends the run; or empty
 * @started: by this rank's clock
 * @elapsed: since then, as last agreed
 * @excused: how much of that went on requests that failed
 * @survey: only rank 0 has it
 */
struct check {
	struct check_options options;
	struct zcoll_comm *comm;
	struct zcoll_comm *node;
	bool module_allowed;
	char error[TEXT_SIZE];
	double started;
	double elapsed;
	double excused;
	struct layout layout;
	struct survey survey;
	struct step steps[MAX_STEPS];
	int nr_steps;
	struct trial trials[MAX_TRIALS];
	int nr_trials;
	struct comparison comparisons[MAX_TRIALS];
	int nr_comparisons;
};

static inline bool has_passed(const struct trial *trial)
{
	return trial && trial->outcome.verdict == VERDICT_PASSED;
}

static inline bool is_between_nodes(int path)
{
	return path > ZCOLL_PATH_DMA;
}

/* The clock that the time limit applies to. */
static inline double time_used(const struct check *check)
{
	return check->elapsed - check->excused;
}

/* child.c: none of these is collective. Each leaves @outcome alone unless it fails. */
void child_start(struct child *child, bool with_module,
		 struct outcome *outcome);
void child_ask(struct child *child, const struct request *request,
	       struct reply *reply, double seconds, struct outcome *outcome);
void child_stop(struct child *child, double seconds, char notice[TEXT_SIZE],
		struct outcome *outcome);

/* job.c: all are collective. After a failure they do nothing; see &check.error. */
bool job_ok(struct check *check, int err);
bool job_lay_out(struct check *check);
bool job_agree(struct check *check, struct outcome *outcome,
	       struct reply *most);
void job_pick_text(struct check *check, char text[TEXT_SIZE]);
void job_sum(struct check *check, uint64_t *values, size_t count);

/* steps.c */
const char *exercise_name(int exercise);
const char *memory_name(const struct step *step);
void describe_step(const struct step *step, char text[TEXT_SIZE]);
void list_steps(struct check *check);

/* trial.c: all are collective. */
void trial_probe(struct check *check, struct trial *trial, struct child *child);
void trial_start(struct check *check, struct trial *trial);
void trial_validate(struct check *check, struct trial *trial,
		    const struct trial *reference, double until);
bool trial_time(struct check *check, struct trial *trial,
		const struct step *step, long calls, struct reply *most);
void trial_stop(struct check *check, struct trial *trial);

/* compare.c */
void compare_trials(struct check *check, struct trial *trial,
		    struct trial *baseline, double until);

/* schedule.c */
void run_trials(struct check *check);

/* report.c, text.c and json.c: for rank 0. */
const char *verdict_name(enum verdict verdict);
const char *scope_name(const struct trial *trial);
bool has_failed(const struct check *check, const struct trial *trial);
int exit_status(const struct check *check);
void redact_report(struct check *check);
void print_text_report(const struct check *check);
void print_json_report(FILE *to, const struct check *check);

#endif /* ZCOLL_TOOL_CHECK_H */
