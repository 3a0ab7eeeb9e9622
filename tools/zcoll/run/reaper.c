// SPDX-License-Identifier: MIT
/* zcoll run: the keeper starts the ranks and sees them all end. See run.h. */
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

struct keeper {
	const struct job *job;
	pid_t pids[MAX_RANKS]; /* by rank; 0 once reaped */
	int running;
	pid_t group; /* the front's, in which the ranks start */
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
static int exec_rank(const struct job *job, int rank, pid_t keeper, int gate)
{
	char byte;
	int err;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (read(gate, &byte, 1) || getppid() != keeper)
		return ESRCH;
	err = set_up_rank(job, rank);
	if (err)
		return -err;
	sigprocmask(SIG_SETMASK, &job->user_mask, NULL);
	execvp(job->argv[0], job->argv);
	return errno;
}

/*
 * No rank runs the command until all exist and the keeper has left their
 * group: the gate opens when its last writer closes it. On an error it stays
 * shut.
 */
static int start_ranks(struct keeper *k)
{
	pid_t self = getpid();
	int gate[2];

	if (pipe2(gate, O_CLOEXEC))
		return -errno;
	for (int rank = 0; rank < k->job->size; rank++) {
		pid_t pid = fork();

		if (pid < 0)
			return -errno;
		if (!pid) {
			int err;

			close(gate[1]);
			err = exec_rank(k->job, rank, self, gate[0]);
			if (write(k->exec_errors[1], &err, sizeof(err)) < 0)
				_exit(EXIT_LAUNCHER);
			_exit(err == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
		}
		k->pids[rank] = pid;
		k->running++;
	}
	setsid();
	close(gate[0]);
	close(gate[1]);
	return 0;
}

static void signal_ranks(struct keeper *k, int sig, bool group_has_it)
{
	sigaddset(&k->passed, sig);
	for (int rank = 0; rank < k->job->size; rank++) {
		pid_t pid = k->pids[rank];

		if (pid && !(group_has_it && getpgid(pid) == k->group))
			kill(pid, sig);
	}
}

static void end_within(struct keeper *k, double seconds)
{
	if (!k->terminated)
		k->deadline = fmin(k->deadline, now_seconds() + seconds);
}

static void first_failure(struct keeper *k, int rank, int status)
{
	int sig = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	int err;

	k->status = sig ? EXIT_SIGNAL_BASE + sig : WEXITSTATUS(status);
	end_within(k, k->job->grace);

	if (read(k->exec_errors[0], &err, sizeof(err)) == sizeof(err))
		complain("cannot run '%s': %s", k->job->argv[0], strerror(err));
	else if (!sig)
		complain("rank %d exited with status %d", rank, k->status);
	else if (!sigismember(&k->passed, sig))
		complain("rank %d was killed by signal %d (%s)", rank, sig,
			 strsignal(sig));
}

/* Returns what waitpid() does. */
static pid_t reap(struct keeper *k, pid_t which)
{
	int status;
	pid_t pid = waitpid(which, &status, WNOHANG);

	for (int rank = 0; pid > 0 && rank < k->job->size; rank++) {
		if (k->pids[rank] != pid)
			continue;
		k->pids[rank] = 0;
		if (status && !k->status)
			first_failure(k, rank, status);
		if (!--k->running)
			end_within(k, LINGER_SECONDS);
	}
	return pid;
}

/* Returns false once the keeper has no child left. */
static bool handle_signal(struct keeper *k)
{
	struct signalfd_siginfo info;
	pid_t pid;

	if (read(k->signal_fd, &info, sizeof(info)) != sizeof(info))
		return true;
	if (info.ssi_signo != SIGCHLD) {
		signal_ranks(k, (int)info.ssi_signo, false);
		return true;
	}
	/*
	 * Merged SIGCHLDs name the child that ended first. waitpid(-1) goes by
	 * age, and could blame a rank that only noticed the other's death.
	 */
	if (info.ssi_pid)
		reap(k, (pid_t)info.ssi_pid);
	do {
		pid = reap(k, -1);
	} while (pid > 0);
	return !pid;
}

/* Returns false if the front is dead. */
static bool handle_front(struct keeper *k, int fd)
{
	struct relay relay;

	if (read(fd, &relay, sizeof(relay)) != sizeof(relay))
		return false;
	signal_ranks(k, relay.signal, relay.group_has_it);
	return true;
}

/* Returns false when it is time for SIGKILL. */
static bool handle_deadline(struct keeper *k)
{
	if (k->terminated)
		return false;
	if (k->running)
		complain("terminating %d rank%s still running", k->running,
			 k->running == 1 ? "" : "s");
	signal_descendants(SIGTERM);
	signal_descendants(SIGCONT);
	k->terminated = true;
	k->deadline = now_seconds() + TERM_SECONDS;
	return true;
}

static void supervise(struct keeper *k, int front_fd)
{
	struct pollfd fds[] = {
		{ .fd = front_fd, .events = POLLIN },
		{ .fd = k->signal_fd, .events = POLLIN },
	};
	bool more = true;

	while (more) {
		double ms = ceil((k->deadline - now_seconds()) * 1e3);

		if (ms <= 0)
			more = handle_deadline(k);
		else if (poll(fds, ARRAY_SIZE(fds), isinf(ms) ? -1 : (int)ms) <=
			 0)
			continue;
		else if (fds[0].revents)
			more = handle_front(k, front_fd);
		else
			more = handle_signal(k);
	}
}

int keep_job(const struct job *job, int front_fd)
{
	struct keeper k = { .job = job,
			    .group = getpgrp(),
			    .deadline = INFINITY };
	sigset_t all;
	int err;

	/* Neither a closed stderr nor a Ctrl-Z during start-up may stop us. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	sigemptyset(&k.passed);

	k.signal_fd = signalfd(-1, &job->heard, SFD_CLOEXEC | SFD_NONBLOCK);
	if (k.signal_fd < 0 || pipe2(k.exec_errors, O_CLOEXEC | O_NONBLOCK) ||
	    prctl(PR_SET_CHILD_SUBREAPER, 1))
		err = -errno;
	else
		err = start_ranks(&k);

	if (err) {
		complain("cannot start rank %d: %s", k.running, strerror(-err));
		k.status = EXIT_LAUNCHER;
	} else {
		supervise(&k, front_fd);
	}
	/* The ranks by pid first: that works even with no /proc. */
	signal_ranks(&k, SIGKILL, false);
	kill_descendants();
	return k.status;
}
