// SPDX-License-Identifier: MIT
/* zcoll run: the options, the launcher and the group monitor. See run.h. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

#define DEFAULT_GRACE 3.0

static const char help[] =
	"Usage: zcoll run -n N [OPTION]... [--] COMMAND [ARGUMENT]...\n"
	"Start N ranks of COMMAND on this node.\n\n"
	"  -n, --ranks N        the number of ranks, 1 to 1024\n"
	"      --bind           bind each rank to one CPU, separate cores first\n"
	"      --grace SECONDS  when a rank fails, how long the others get to end\n"
	"                       before they are terminated (default 3)\n"
	"  -h, --help           show this help\n\n"
	"Each rank gets ZCOLL_RANK, ZCOLL_SIZE and ZCOLL_ROOT; rank 0 gets standard\n"
	"input. Signals are passed on. Nothing that the ranks start outlives the job.\n\n"
	"The exit status is that of the first rank to fail, or 128 plus the signal that\n"
	"killed it; 127 if COMMAND is not found, 126 if it cannot run, 125 if zcoll run\n"
	"itself fails, and 2 for a bad option.\n";

static const int passed_on[] = { SIGHUP,  SIGINT,  SIGQUIT,
				 SIGTERM, SIGUSR1, SIGUSR2 };

/* A child of the launcher, and the socket to it. */
struct child {
	pid_t pid;
	int fd;
};

/* Like fork(); on each side, @child->fd leads to the other. */
static pid_t fork_child(struct child *child)
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return -1;
	child->pid = fork();
	child->fd = fds[!child->pid];
	close(fds[!!child->pid]);
	return child->pid;
}

/*
 * The monitor is in the launcher's process group and blocks the same signals,
 * so a signal that is pending there too was sent to the whole group. The kernel
 * signals a group's newest members first, so the monitor has it before the
 * launcher can ask.
 */
static void monitor_group(int fd)
{
	static const struct timespec at_once;
	int sig;

	while (recv(fd, &sig, sizeof(sig), 0) == sizeof(sig)) {
		sigset_t set;
		int pending;

		sigemptyset(&set);
		sigaddset(&set, sig);
		pending = sigtimedwait(&set, NULL, &at_once) == sig;
		send(fd, &pending, sizeof(pending), MSG_NOSIGNAL);
	}
}

static bool group_has(int sig, int monitor_fd)
{
	int pending = 0;

	/* Without a monitor, deliver the signal twice rather than lose it. */
	if (send(monitor_fd, &sig, sizeof(sig), MSG_NOSIGNAL) > 0)
		recv(monitor_fd, &pending, sizeof(pending), 0);
	return pending;
}

static void stop_monitor(const struct child *monitor)
{
	if (monitor->pid > 0) {
		kill(monitor->pid, SIGKILL);
		waitpid(monitor->pid, NULL, 0);
	}
}

static void forward_signal(int sig, int reaper_fd, int monitor_fd)
{
	struct signal_msg msg = { sig, group_has(sig, monitor_fd) };

	send(reaper_fd, &msg, sizeof(msg), MSG_NOSIGNAL);
}

static bool has_children(void)
{
	siginfo_t info;

	return !waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT);
}

static int launch(const struct job *job)
{
	struct child reaper, monitor = { .pid = -1, .fd = -1 };
	bool adopts;
	int status;

	/* Do not adopt orphans if children predate our exec: those must not be killed. */
	adopts = !has_children() && !prctl(PR_SET_CHILD_SUBREAPER, 1);

	if (fork_child(&reaper) < 0) {
		print_error("cannot start the job: %s", strerror(errno));
		return EXIT_LAUNCHER;
	}
	if (!reaper.pid)
		_exit(reaper_main(job, reaper.fd));
	if (!fork_child(&monitor)) {
		close(reaper.fd);
		monitor_group(monitor.fd);
		_exit(EXIT_SUCCESS);
	}

	while (waitpid(reaper.pid, &status, WNOHANG) != reaper.pid) {
		int sig = sigwaitinfo(&job->handled, NULL);

		if (sig > 0 && sig != SIGCHLD)
			forward_signal(sig, reaper.fd, monitor.fd);
	}
	stop_monitor(&monitor);
	if (WIFEXITED(status))
		return WEXITSTATUS(status);

	if (adopts)
		kill_descendants();
	print_error("the ranks' parent process was killed by signal %d",
		    WTERMSIG(status));
	return EXIT_SIGNAL_BASE + WTERMSIG(status);
}

/* A closed standard descriptor must not become one of our sockets. */
static int fill_standard_fds(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return -errno;
	return 0;
}

static void block_signals(sigset_t *handled, sigset_t *user_mask)
{
	/* An inherited SIG_IGN would throw exit statuses away. */
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(handled);
	sigaddset(handled, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(passed_on); i++)
		sigaddset(handled, passed_on[i]);
	sigprocmask(SIG_BLOCK, handled, user_mask);
}

static int prepare(struct job *job)
{
	int err = fill_standard_fds();

	if (!err)
		err = make_root_name(job->root);
	if (!err && job->bind)
		err = choose_cpus(job->cpus, job->size);
	if (err)
		return err;

	block_signals(&job->handled, &job->user_mask);
	return 0;
}

static int exec_command(char **argv, const sigset_t *mask)
{
	int err;

	sigprocmask(SIG_SETMASK, mask, NULL);
	execvp(argv[0], argv);
	err = errno;
	print_error("cannot run %s: %s", argv[0], strerror(err));
	return err == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int run_one_command(char **argv)
{
	static const struct timespec at_once;
	struct child monitor = { .pid = -1, .fd = -1 };
	sigset_t handled, user_mask;
	int status;
	pid_t pid;

	block_signals(&handled, &user_mask);
	pid = fill_standard_fds() ? -1 : fork();
	if (pid < 0) {
		print_error("cannot start the job: %s", strerror(errno));
		return EXIT_LAUNCHER;
	}
	if (!pid)
		_exit(exec_command(argv, &user_mask));
	if (!fork_child(&monitor)) {
		monitor_group(monitor.fd);
		_exit(EXIT_SUCCESS);
	}

	while (waitpid(pid, &status, WNOHANG) != pid) {
		int sig = sigwaitinfo(&handled, NULL);

		if (sig > 0 && sig != SIGCHLD &&
		    !(group_has(sig, monitor.fd) && getpgid(pid) == getpgrp()))
			kill(pid, sig);
	}
	stop_monitor(&monitor);
	close(monitor.fd);

	/* Discard pending signals: one that ended the command must not end the tool. */
	while (sigtimedwait(&handled, NULL, &at_once) > 0)
		;
	sigprocmask(SIG_SETMASK, &user_mask, NULL);
	return WIFEXITED(status) ? WEXITSTATUS(status) :
				   EXIT_SIGNAL_BASE + WTERMSIG(status);
}

int cmd_run(int argc, char **argv)
{
	struct job job = { .grace = DEFAULT_GRACE };
	uint64_t ranks = 0;
	const struct cli_option options[] = {
		{ "ranks", 'n', .number = &ranks, .min = 1, MAX_RANKS,
		  "-n takes a number from 1 to 1024, not '%s'" },
		{ "bind", .flag = &job.bind },
		{ "grace", .seconds = &job.grace, .max = 86400,
		  "--grace takes seconds from 0 to 86400, not '%s'" },
		{ 0 },
	};
	int status = parse_options(argc, argv, help, options, COMMAND_OPERANDS);
	int err;

	if (status >= 0)
		return status;
	if (!ranks)
		return usage_error("give the number of ranks with -n");
	if (optind == argc)
		return usage_error("give a command to run");
	job.size = (int)ranks;
	job.argv = argv + optind;

	err = prepare(&job);
	if (err) {
		print_error("cannot start the job: %s", strerror(-err));
		return EXIT_LAUNCHER;
	}
	return launch(&job);
}
