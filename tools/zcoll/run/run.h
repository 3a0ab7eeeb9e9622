/* SPDX-License-Identifier: MIT */
/*
 * zcoll run is three processes besides the ranks:
 *
 *   front      what the user started; hears signals and gives the exit status
 *     witness  tells a signal sent to the process group from one to the front
 *     keeper   parent of the ranks, and subreaper of all that they start
 *
 * The ranks stay in the front's process group, so the terminal and job control
 * treat them as they would a plain command. The keeper has a session of its
 * own, so it survives a SIGKILL to the front or to that group, and clears up.
 */
#ifndef ZCOLL_TOOL_RUN_H
#define ZCOLL_TOOL_RUN_H

#include <signal.h>
#include <stdbool.h>

#include "../common/cli.h"

#define MAX_RANKS 1024

/* Exit statuses, as env(1) and timeout(1) have them. */
#define EXIT_LAUNCHER 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128

struct job {
	char **argv;
	int size;
	double grace; /* seconds from the first failure to SIGTERM */
	bool bind;
	int cpus[MAX_RANKS]; /* by rank, if @bind */
	char root[ROOT_NAME_SIZE];
	sigset_t heard; /* SIGCHLD and the signals that are passed on */
	sigset_t user_mask; /* the mask that the ranks start with */
};

/* From the front to the keeper. End of file means that the front is dead. */
struct relay {
	int signal;
	int group_has_it;
};

/* Runs the job and returns its exit status. @job->heard must be blocked. */
int keep_job(const struct job *job, int front_fd);

/*
 * Runs one command, with signals passed on as they are to ranks, and returns its
 * exit status. The command outlives us if we are killed.
 */
int run_plainly(char **argv);

int choose_cpus(int *cpus, int ranks);
int bind_to_cpu(int cpu);

void signal_descendants(int sig);
void kill_descendants(void);

#endif /* ZCOLL_TOOL_RUN_H */
