// SPDX-License-Identifier: MIT
/*
 * usage: smoke [SYMBOL]
 *
 * One rank of a short job that uses each part of the API. It fails if SYMBOL is
 * not defined, which shows that an allocator or a sanitizer is really there.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "../harness/job.h"
#include "../harness/coll/trial.h"

static void *run_trials(void *comm)
{
	static const size_t counts[] = { 3, 100, 70001 };
	const char *path = getenv("ZCOLL_PATHS");

	CHECK(path);
	for (size_t i = 0; i < NR_DATA_OPS * ARRAY_SIZE(counts); i++) {
		struct trial trial = {
			.call = { i % NR_DATA_OPS, counts[i / NR_DATA_OPS],
				  ZCOLL_F32, ZCOLL_SUM, 1 },
			.seed = i,
			.placing = ANY_PLACING,
			.kind = mem_for_path(path),
			.paths = PATH_BIT(path_by_name(path)),
		};

		trial_run(comm, &trial);
	}
	CHECK_OK(zcoll_barrier(comm, NULL));
	return NULL;
}

static void *abort_soon(void *comm)
{
	sleep_ms(10);
	CHECK_OK(zcoll_abort(comm));
	return NULL;
}

int main(int argc, char **argv)
{
	struct zcoll_comm *first, *second;
	pthread_t thread;
	char buffer[64];

	if (argc > 1)
		CHECK(dlsym(RTLD_DEFAULT, argv[1]));
	CHECK_OK(zcoll_init(&first, NULL));
	CHECK_OK(zcoll_init(&second, NULL));
	CHECK_OK(zcoll_register(first, buffer, sizeof(buffer)));

	CHECK_OK(pthread_create(&thread, NULL, run_trials, second));
	run_trials(first);
	CHECK_OK(pthread_join(thread, NULL));
	CHECK_OK(zcoll_barrier(first, NULL));

	/* Rank 1 stays out of the barrier until rank 0 has aborted it. */
	if (zcoll_rank(second) == 0) {
		CHECK_OK(pthread_create(&thread, NULL, abort_soon, second));
		CHECK_EQ(zcoll_barrier(second, NULL), -ECANCELED);
		CHECK_OK(pthread_join(thread, NULL));
	}
	CHECK_OK(zcoll_barrier(first, NULL));
	CHECK_EQ(zcoll_barrier(second, NULL), -ECANCELED);

	CHECK_OK(zcoll_destroy(second));
	CHECK_OK(zcoll_destroy(first));
	return 0;
}
