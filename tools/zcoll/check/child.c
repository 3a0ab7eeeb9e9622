// SPDX-License-Identifier: MIT
/* zcoll check: starts, asks and ends a worker, and never waits for it without limit. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* A worker that is stuck in a driver may outlive SIGKILL. */
#define KILL_SECONDS 2.0
#define NAP_NS NSEC_PER_MSEC

static void fail(struct outcome *outcome, const char *what)
{
	outcome->verdict = VERDICT_ERROR;
	set_text(outcome->reason, "%s: %s", what, strerror(errno));
}

/* The supervisor has threads, so only system calls are safe until the exec. */
static _Noreturn void become_worker(pid_t parent, int socket, int log,
				    bool with_module)
{
	if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == parent &&
	    dup2(socket, STDIN_FILENO) >= 0 && dup2(log, STDOUT_FILENO) >= 0 &&
	    dup2(log, STDERR_FILENO) >= 0)
		execl("/proc/self/exe", "zcoll", "check", WORKER_ARGUMENT,
		      with_module ? "1" : "0", (char *)NULL);
	_exit(EXIT_FAILURE);
}

void child_start(struct child *child, bool with_module, struct outcome *outcome)
{
	int log = memfd_create("log", MFD_CLOEXEC), ends[2];
	pid_t parent = getpid(), pid;

	if (log < 0) {
		fail(outcome, "memfd_create");
		return;
	}
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) {
		fail(outcome, "socketpair");
		goto close_log;
	}
	pid = fork();
	if (!pid)
		become_worker(parent, ends[1], log, with_module);
	if (pid < 0)
		fail(outcome, "fork");
	close(ends[1]);
	if (pid > 0) {
		*child = (struct child){ pid, ends[0], log };
		return;
	}
	close(ends[0]);
close_log:
	close(log);
}

/* Whether the worker has ended within @seconds. It is not reaped, so its id stays ours. */
static bool wait_for_end(const struct child *child, double seconds,
			 siginfo_t *info)
{
	const struct timespec nap = to_timespec(NAP_NS);
	double deadline = now_seconds() + seconds;

	do {
		info->si_pid = 0;
		if (waitid(P_PID, child->pid, info,
			   WEXITED | WNOHANG | WNOWAIT) ||
		    info->si_pid)
			break;
		nanosleep(&nap, NULL);
	} while (now_seconds() < deadline);
	return info->si_pid;
}

static void note_crash(const siginfo_t *info, struct outcome *outcome)
{
	outcome->verdict = VERDICT_CRASHED;
	if (info->si_code == CLD_EXITED)
		set_text(outcome->reason, "the worker exited with status %d",
			 info->si_status);
	else
		set_text(outcome->reason, "the worker was killed: %s",
			 strsignal(info->si_status));
}

static void kill_hung(const struct child *child, double seconds,
		      struct outcome *outcome)
{
	kill(child->pid, SIGKILL);
	outcome->verdict = VERDICT_HUNG;
	set_text(outcome->reason, "the worker did not answer for %g s",
		 seconds);
}

static bool wait_for_reply(const struct child *child, double seconds)
{
	struct pollfd event = { child->socket, POLLIN, 0 };
	double deadline = now_seconds() + seconds;
	int ready;

	do {
		ready = poll(&event, 1, (int)(seconds * 1000));
		seconds = deadline - now_seconds();
	} while (ready < 0 && errno == EINTR && seconds > 0);
	return ready > 0;
}

static enum verdict verdict_of(int err)
{
	if (err == -ECANCELED || err == -ECONNRESET)
		return VERDICT_PEER_FAILED;
	return err == -ETIMEDOUT ? VERDICT_TIMED_OUT : VERDICT_ERROR;
}

void child_ask(struct child *child, const struct request *request,
	       struct reply *reply, double seconds, struct outcome *outcome)
{
	siginfo_t info;

	*reply = (struct reply){ 0 };
	if (!child->pid)
		return;
	/* If the worker is gone, this fails, and the end of file is seen below. */
	send(child->socket, request, sizeof(*request), MSG_NOSIGNAL);
	if (!wait_for_reply(child, seconds)) {
		kill_hung(child, seconds, outcome);
	} else if (recv(child->socket, reply, sizeof(*reply), MSG_DONTWAIT) !=
		   sizeof(*reply)) {
		if (wait_for_end(child, seconds, &info))
			note_crash(&info, outcome);
		else
			kill_hung(child, seconds, outcome);
	} else if (reply->err) {
		outcome->verdict = verdict_of(reply->err);
		set_text(outcome->reason, "%.*s", TEXT_SIZE - 1, reply->text);
	}
}

/* The start of what the worker has printed, as one line. */
static void read_log(const struct child *child, char notice[TEXT_SIZE])
{
	char text[2 * TEXT_SIZE];
	ssize_t len = pread(child->log, text, sizeof(text) - 1, 0);

	while (len > 0 && text[len - 1] == '\n')
		len--;
	text[len > 0 ? len : 0] = '\0';
	for (char *end = text; (end = strchr(end, '\n'));)
		*end = ' ';
	set_text(notice, "%s", text);
}

/* Gives the worker @seconds to exit by itself. */
void child_stop(struct child *child, double seconds, char notice[TEXT_SIZE],
		struct outcome *outcome)
{
	siginfo_t info;

	if (!child->pid)
		return;
	shutdown(child->socket, SHUT_WR);
	if (!wait_for_end(child, seconds, &info)) {
		kill_hung(child, seconds, outcome);
		wait_for_end(child, KILL_SECONDS, &info);
	} else if (info.si_code != CLD_EXITED || info.si_status) {
		note_crash(&info, outcome);
	}
	waitpid(child->pid, NULL, WNOHANG);
	read_log(child, notice);
	close(child->socket);
	close(child->log);
	child->pid = 0;
}
