// SPDX-License-Identifier: MIT
/* zcoll run: the reaper starts the ranks and waits until all end. See run.h. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

/* Lets a filter such as tee, left by a rank, write out what it has read. */
#define LINGER_SECONDS 0.25
/* From SIGTERM to SIGKILL. */
#define TERM_SECONDS 2.0

struct reaper {
	const struct job *job;
	pid_t pids[MAX_RANKS]; /* by rank; 0 once reaped */
	int running;
	pid_t group; /* the launcher's, in which the ranks start */
	int signal_fd;
	int exec_errors[2]; /* a pipe: an errno from each rank that cannot run */
	sigset_t passed; /* signals that the user has sent */
	int status; /* of the first failure */
	double deadline; /* of the next step towards the end, or INFINITY */
	bool terminated; /* SIGTERM has gone out */
};

static int set_up_rank(const struct job *job, int rank)
{
	int err = set_identity(rank, job->size, job->root);

	if (!err && job->bind)
		err = bind_to_cpu(job->cpus[rank]);
	if (!err && rank) {
		close(STDIN_FILENO);
		if (open("/dev/null", O_RDONLY) < 0)
			return -errno;
	}
	return err;
}

/* Returns only if the command cannot run, with an errno. */
static int exec_rank(const struct job *job, int rank, pid_t reaper, int gate)
{
	char byte;
	int err;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (read(gate, &byte, 1) || getppid() != reaper)
		return ESRCH;
	err = set_up_rank(job, rank);
	if (err)
		return -err;
	sigprocmask(SIG_SETMASK, &job->user_mask, NULL);
	execvp(job->argv[0], job->argv);
	return errno;
}

/*
 * No rank runs the command until all exist and the reaper has left their group.
 * Each blocks reading the pipe @gate until its last writer closes it. On an
 * error the reaper keeps it open, so no rank proceeds.
 */
static int start_ranks(struct reaper *r)
{
	pid_t self = getpid();
	int gate[2];

	if (pipe2(gate, O_CLOEXEC))
		return -errno;
	for (int rank = 0; rank < r->job->size; rank++) {
		pid_t pid = fork();

		if (pid < 0)
			return -errno;
		if (!pid) {
			int err;

			close(gate[1]);
			err = exec_rank(r->job, rank, self, gate[0]);
			if (write(r->exec_errors[1], &err, sizeof(err)) < 0)
				_exit(EXIT_LAUNCHER);
			_exit(err == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
		}
		r->pids[rank] = pid;
		r->running++;
	}
	setsid();
	close(gate[0]);
	close(gate[1]);
	return 0;
}

static void signal_ranks(struct reaper *r, int sig, bool group_has_it)
{
	sigaddset(&r->passed, sig);
	for (int rank = 0; rank < r->job->size; rank++) {
		pid_t pid = r->pids[rank];

		if (pid && !(group_has_it && getpgid(pid) == r->group))
			kill(pid, sig);
	}
}

static void end_within(struct reaper *r, double seconds)
{
	if (!r->terminated)
		r->deadline = fmin(r->deadline, now_seconds() + seconds);
}

static void first_failure(struct reaper *r, int rank, int status)
{
	int sig = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	int err;

	r->status = sig ? EXIT_SIGNAL_BASE + sig : WEXITSTATUS(status);
	end_within(r, r->job->grace);

	if (read(r->exec_errors[0], &err, sizeof(err)) == sizeof(err))
		print_error("cannot run '%s': %s", r->job->argv[0],
			    strerror(err));
	else if (!sig)
		print_error("rank %d exited with status %d", rank, r->status);
	else if (!sigismember(&r->passed, sig))
		print_error("rank %d was killed by signal %d (%s)", rank, sig,
			    strsignal(sig));
}

/* Returns what waitpid() does. */
static pid_t reap(struct reaper *r, pid_t which)
{
	int status;
	pid_t pid = waitpid(which, &status, WNOHANG);

	for (int rank = 0; pid > 0 && rank < r->job->size; rank++) {
		if (r->pids[rank] != pid)
			continue;
		r->pids[rank] = 0;
		if (status && !r->status)
			first_failure(r, rank, status);
		if (!--r->running)
			end_within(r, LINGER_SECONDS);
	}
	return pid;
}

/* Returns false once the reaper has no child left. */
static bool handle_signal(struct reaper *r)
{
	struct signalfd_siginfo info;
	pid_t pid;

	if (read(r->signal_fd, &info, sizeof(info)) != sizeof(info))
		return true;
	if (info.ssi_signo != SIGCHLD) {
		signal_ranks(r, (int)info.ssi_signo, false);
		return true;
	}
	/*
	 * Merged SIGCHLDs name the child that ended first. waitpid(-1) goes by
	 * age, and could blame a rank that only noticed the other's death.
	 */
	if (info.ssi_pid)
		reap(r, (pid_t)info.ssi_pid);
	do {
		pid = reap(r, -1);
	} while (pid > 0);
	return !pid;
}

/* Returns false if the launcher is dead. */
static bool handle_launcher(struct reaper *r, int fd)
{
	struct signal_msg msg;

	if (read(fd, &msg, sizeof(msg)) != sizeof(msg))
		return false;
	signal_ranks(r, msg.signal, msg.group_has_it);
	return true;
}

/* Returns false when it is time for SIGKILL. */
static bool handle_deadline(struct reaper *r)
{
	if (r->terminated)
		return false;
	if (r->running)
		print_error("terminating %d rank%s still running", r->running,
			    r->running == 1 ? "" : "s");
	signal_descendants(SIGTERM);
	signal_descendants(SIGCONT);
	r->terminated = true;
	r->deadline = now_seconds() + TERM_SECONDS;
	return true;
}

static void supervise(struct reaper *r, int launcher_fd)
{
	struct pollfd fds[] = {
		{ .fd = launcher_fd, .events = POLLIN },
		{ .fd = r->signal_fd, .events = POLLIN },
	};
	bool more = true;

	while (more) {
		double ms = ceil((r->deadline - now_seconds()) * 1e3);

		if (ms <= 0)
			more = handle_deadline(r);
		else if (poll(fds, ARRAY_SIZE(fds), isinf(ms) ? -1 : (int)ms) <=
			 0)
			continue;
		else if (fds[0].revents)
			more = handle_launcher(r, launcher_fd);
		else
			more = handle_signal(r);
	}
}

int reaper_main(const struct job *job, int launcher_fd)
{
	struct reaper r = { .job = job,
			    .group = getpgrp(),
			    .deadline = INFINITY };
	sigset_t all;
	int err;

	/* Neither a closed stderr nor a Ctrl-Z during start-up may stop us. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	sigemptyset(&r.passed);

	r.signal_fd = signalfd(-1, &job->handled, SFD_CLOEXEC | SFD_NONBLOCK);
	if (r.signal_fd < 0 || pipe2(r.exec_errors, O_CLOEXEC | O_NONBLOCK) ||
	    prctl(PR_SET_CHILD_SUBREAPER, 1))
		err = -errno;
	else
		err = start_ranks(&r);

	if (err) {
		print_error("cannot start rank %d: %s", r.running,
			    strerror(-err));
		r.status = EXIT_LAUNCHER;
	} else {
		supervise(&r, launcher_fd);
	}
	/* Kill the ranks by pid first, which works even without /proc. */
	signal_ranks(&r, SIGKILL, false);
	kill_descendants();
	return r.status;
}
