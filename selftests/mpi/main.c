// SPDX-License-Identifier: MIT
/* usage: cases CASE... The first decides how MPI is started. */
#include <pthread.h>
#include <unistd.h>

#include "cases.h"

int rank, size;
char *program;
char context[128];

static struct {
	char key[64];
	int nr;
} expected[128];

void fail(const char *file, int line, const char *what)
{
	fprintf(stderr, "%s:%d: rank %d: not true: %s (%s)\n", file, line, rank,
		what, context);
	_exit(1);
}

void expect(const char *key)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int i = 0;

	pthread_mutex_lock(&lock);
	while (*expected[i].key && strcmp(expected[i].key, key))
		i++;
	snprintf(expected[i].key, sizeof(expected[i].key), "%s", key);
	expected[i].nr++;
	pthread_mutex_unlock(&lock);
}

void check_sum(MPI_Comm comm, const char *key)
{
	int one = 1, sum = 0, ranks;

	MPI_Comm_size(comm, &ranks);
	CHECK(!MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm));
	CHECK(sum == ranks);
	expect(key);
}

static void case_sum(void)
{
	check_sum(WORLD, "allreduce");
}

#define CASE(name)                 \
	{                          \
#name, case_##name \
	}

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	CASE(abi),
	CASE(movement),
	CASE(absolute),
	CASE(aliases),
	CASE(huge),
	CASE(reductions),
	CASE(forms),
	CASE(others),
	CASE(communicators),
	CASE(callbacks),
	CASE(threads),
	CASE(sessions),
	CASE(progress),
	CASE(memory),
	CASE(errors),
	CASE(late),
	CASE(nodes),
	CASE(sum),
	CASE(crossed),
	CASE(early),
	CASE(early_first),
	CASE(late_root),
	CASE(longer),
	CASE(recover),
	CASE(forked),
	CASE(small_stack),
	CASE(awake),
	CASE(spawn),
	CASE(absent),
	CASE(revoked),
	CASE(killed),
	CASE(at_the_end),
	CASE(many_requests),
	CASE(gatherv_in_turn),
	CASE(each_form),
	CASE(slow_peer),
	CASE(sweep),
	CASE(shuffled),
	CASE(traffic),
	CASE(mixed),
	CASE(unattended),
	CASE(orders),
	CASE(first_request),
	CASE(request_errors),
	CASE(neighbours),
	CASE(devices),
	CASE(late_driver),
	CASE(pairs),
	CASE(halves),
	CASE(miscounted),
	CASE(behind_request),
};

static void run_case(const char *name)
{
	int i = 0;

	snprintf(context, sizeof(context), "%s", name);
	while (i < LENGTH(cases) && strcmp(cases[i].name, name))
		i++;
	CHECK(i < LENGTH(cases));
	cases[i].run();
}

int main(int argc, char **argv)
{
	static char line[BUFSIZ];
	bool world = argc > 1 && strcmp(argv[1], "sessions");
	int level = MPI_THREAD_SINGLE, given;

	program = argv[0];
	if (world) {
		if (!strcmp(argv[1], "threads") ||
		    !strcmp(argv[1], "small_stack") || getenv("TEST_THREADED"))
			level = MPI_THREAD_MULTIPLE;
		MPI_Init_thread(&argc, &argv, level, &given);
		MPI_Comm_rank(WORLD, &rank);
		MPI_Comm_size(WORLD, &size);
		CHECK(given >= level && size <= MAX_RANKS);
	}
	for (int i = 1; i < argc; i++)
		run_case(argv[i]);
	if (world)
		MPI_Finalize();
	/* One write. MPICH has left the stream with a buffer of one byte. */
	setvbuf(stdout, line, _IOLBF, sizeof(line));
	printf("expect %d:", rank);
	for (int i = 0; *expected[i].key; i++)
		printf(" %s=%d", expected[i].key, expected[i].nr);
	printf("\n");
	return 0;
}
