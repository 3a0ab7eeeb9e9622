/* SPDX-License-Identifier: MIT */
/*
 * zcoll run has three processes besides the ranks:
 *
 *   launcher   what the user started; receives signals and gives the exit status
 *     monitor  tells a signal to the process group from one to the launcher
 *     reaper   parent of the ranks, and subreaper of all that they start
 *
 * The ranks stay in the launcher's process group, so the terminal and job
 * control treat them as they would a plain command. The reaper has a session of
 * its own, so it survives a SIGKILL to the launcher or to that group, and
 * cleans up.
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
	sigset_t handled; /* SIGCHLD and the signals that are passed on */
	sigset_t user_mask; /* the mask that the ranks start with */
};

/* A signal forwarded to the reaper. End of file means that the launcher is dead. */
struct signal_msg {
	int signal;
	int group_has_it;
};

/* Runs the job and returns its exit status. @job->handled must be blocked. */
int reaper_main(const struct job *job, int launcher_fd);

/*
 * Runs one command, with signals passed on as they are to ranks, and returns its
 * exit status. The command outlives us if we are killed.
 */
int run_one_command(char **argv);

int choose_cpus(int *cpus, int ranks);
int bind_to_cpu(int cpu);

void signal_descendants(int sig);
void kill_descendants(void);

#endif /* ZCOLL_TOOL_RUN_H */
