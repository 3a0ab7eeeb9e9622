// SPDX-License-Identifier: MIT
/*
 * A rank that does what each line of its input says, and answers with a line:
 * "ok", or the error's message. A line is
 *
 *	VERB [COMMUNICATOR [NUMBER [LABEL]]]
 *
 * where a verb that starts with '&' does not block, and one with '!' times out.
 */
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#define MAX_COMMS 8
#define TAG 7
#define IMPATIENT_MS 300

static struct zcoll_comm *comms[MAX_COMMS];
static char large[1 << 20];

static int sum(struct zcoll_comm *comm, long times,
	       const struct zcoll_opts *opts)
{
	static double in = 1, out;
	int err = 0;

	while (!err && times--)
		err = zcoll_allreduce(comm, &in, &out, 1, ZCOLL_F64, ZCOLL_SUM,
				      opts);
	return err;
}

/* Until any rank has more input. */
static int spin(struct zcoll_comm *comm)
{
	struct pollfd input = { .events = POLLIN };
	int stop = 0, err = 0;

	while (!err && !stop) {
		stop = poll(&input, 1, 1);
		err = zcoll_allreduce(comm, &stop, &stop, 1, ZCOLL_I32,
				      ZCOLL_MAX, NULL);
	}
	return err;
}

static int setting(const char *name)
{
	return (int)strtol(getenv(name) ?: "0", NULL, 10);
}

/* The job's ranks run the other way from the launcher's. 0 is no job. */
static int set_identity(int job)
{
	int size = setting("ZCOLL_SIZE");

	if (!job)
		return zcoll_set_identity(0, 0, 0);
	return zcoll_set_identity(job, size - 1 - setting("ZCOLL_RANK"), size);
}

/* The child is a job of one rank, which waits in an activity until we end. */
static int fork_and_init(int seconds)
{
	struct zcoll_comm *comm;

	if (fork())
		return 0;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setenv("ZCOLL_RANK", "0", 1);
	setenv("ZCOLL_SIZE", "1", 1);
	if (!zcoll_init(&comm, NULL))
		zcoll_set_activity("the child's wait");
	sleep(seconds);
	_exit(0);
}

static int act(const char *verb, struct zcoll_comm **comm, int number,
	       const char *label, const struct zcoll_opts *opts)
{
	const struct zcoll_init_opts making = {
		.size = sizeof(making),
		.name = label,
		.timeout_ms = opts ? opts->timeout_ms : 0,
	};

	if (!strcmp(verb, "init"))
		return zcoll_init(comm, &making);
	if (!strcmp(verb, "split"))
		return zcoll_split(comms[0], number, 0, comm, &making);
	if (!strcmp(verb, "dup"))
		return zcoll_dup(comms[0], comm, &making);
	if (!strcmp(verb, "name"))
		return zcoll_set_name(*comm, label);
	if (!strcmp(verb, "identity"))
		return set_identity(number);
	if (!strcmp(verb, "activity")) {
		zcoll_set_activity(label);
		return 0;
	}
	if (!strcmp(verb, "fork"))
		return fork_and_init(number);
	if (!strcmp(verb, "sum"))
		return sum(*comm, number, opts);
	if (!strcmp(verb, "spin"))
		return spin(*comm);
	if (!strcmp(verb, "barrier"))
		return zcoll_barrier(*comm, opts);
	if (!strcmp(verb, "send"))
		return zcoll_send(*comm, large, sizeof(large), ZCOLL_U8, number,
				  TAG, opts);
	if (!strcmp(verb, "recv"))
		return zcoll_recv(*comm, large, sizeof(large), ZCOLL_U8, number,
				  TAG, NULL, opts);
	if (strcmp(verb, "destroy") != 0)
		abort();
	zcoll_destroy(*comm);
	return 0;
}

static void ignore(int err, void *arg)
{
	(void)err;
	(void)arg;
}

static int obey(char *line)
{
	const char *verb = strsep(&line, " ");
	long comm = strtol(strsep(&line, " ") ?: "0", NULL, 10);
	long number = strtol(strsep(&line, " ") ?: "1", NULL, 10);
	const struct zcoll_opts opts = {
		.size = sizeof(opts),
		.label = line,
		.timeout_ms = *verb == '!' ? IMPATIENT_MS : 0,
		.done = *verb == '&' ? ignore : NULL,
	};
	bool marked = opts.timeout_ms || opts.done;

	return act(verb + marked, &comms[comm % MAX_COMMS], (int)number, line,
		   marked || line ? &opts : NULL);
}

int main(void)
{
	char line[256];

	setvbuf(stdin, NULL, _IONBF, 0);
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		puts(obey(line) ? zcoll_last_error() : "ok");
		fflush(stdout);
	}
	return 0;
}
