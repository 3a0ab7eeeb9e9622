// SPDX-License-Identifier: MIT
/* Jobs to be traced. Usage: subject SCENE [ARGUMENT]... */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#define CHECK(call) check(call, #call)
#define OVERLAP 3

static struct zcoll_comm *comm;
static int rank;

static void check(int err, const char *what)
{
	if (err) {
		fprintf(stderr, "%s: %s\n", what, zcoll_last_error());
		exit(1);
	}
}

static void sum(const char *label)
{
	float one = 1, all;

	CHECK(zcoll_allreduce(comm, &one, &all, 1, ZCOLL_F32, ZCOLL_SUM,
			      ZCOLL_OPTS(.label = label)));
	CHECK(all != zcoll_size(comm));
}

/* TIMES [RANK]: that rank is 5 ms late each time. */
static void repeat(char **args)
{
	bool late = args[1] && atoi(args[1]) == rank;

	for (int i = atoi(args[0]); i > 0; i--) {
		if (late)
			usleep(5000);
		sum(getenv("LABEL"));
	}
}

/* LABEL... */
static void labels(char **args)
{
	while (*args)
		sum(*args++);
}

static void finish(struct zcoll_request *request)
{
	CHECK(zcoll_wait(request, UINT64_MAX));
	CHECK(zcoll_request_free(request));
}

/* Rank 1 sends only once rank 0 has all its receives under way. */
static void overlap(char **args)
{
	struct zcoll_request *requests[OVERLAP + 1];
	int values[OVERLAP] = { 0 };

	(void)args;
	for (int i = 0; !rank && i < OVERLAP; i++)
		CHECK(zcoll_recv(comm, &values[i], 1, ZCOLL_I32, 1, i, NULL,
				 ZCOLL_OPTS(.request = &requests[i])));
	CHECK(zcoll_barrier(comm, ZCOLL_OPTS(.request = &requests[OVERLAP])));
	finish(requests[OVERLAP]);
	for (int i = 0; rank && i < OVERLAP; i++)
		CHECK(zcoll_send(comm, &values[i], 1, ZCOLL_I32, 0, i, NULL));
	for (int i = 0; !rank && i < OVERLAP; i++)
		finish(requests[i]);
}

/* Rank 0 never enters the second call. */
static void stuck(char **args)
{
	(void)args;
	sum("first");
	while (!rank)
		pause();
	sum("stuck");
}

/* Parent and child each go on, the child with a communicator of its own. */
static void forked(char **args)
{
	int status;

	(void)args;
	sum("before");
	if (!fork()) {
		CHECK(zcoll_init(&comm, NULL));
		for (int i = 0; i < 5; i++)
			sum("child");
		exit(0);
	}
	CHECK(wait(&status) < 0 || status);
	sum("after");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*play)(char **args);
	} scenes[] = {
		{ "repeat", repeat },	{ "labels", labels },
		{ "overlap", overlap }, { "stuck", stuck },
		{ "fork", forked },
	};

	for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(*scenes);
	     i++) {
		if (strcmp(argv[1], scenes[i].name) != 0)
			continue;
		CHECK(zcoll_init(&comm,
				 ZCOLL_INIT_OPTS(.name = getenv("COMM_NAME"))));
		rank = zcoll_rank(comm);
		scenes[i].play(argv + 2);
		zcoll_destroy(comm);
		return 0;
	}
	return 2;
}
