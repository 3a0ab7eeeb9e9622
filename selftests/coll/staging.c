// SPDX-License-Identifier: MIT
/* Many communicators of a process share a few megabytes of staging memory. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "../harness/buffer.h"
#include "../harness/job.h"
#include "../harness/selftest.h"

#define NR_COMMS 300
#define NR_THREADS 3
#define COUNT 50000

static struct zcoll_comm *comms[NR_COMMS];

/* Of our own arena, which is the only one that we map writable. */
static size_t arena_bytes(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	size_t total = 0;
	char line[512], *end;

	while (fgets(line, sizeof(line), maps)) {
		size_t start = strtoul(line, &end, 16);

		if (strstr(line, " rw-s ") && strstr(line, "memfd:zcoll"))
			total += strtoul(end + 1, NULL, 16) - start;
	}
	fclose(maps);
	return total;
}

static void *use_some(void *first)
{
	for (unsigned int round = 0; round < 2; round++)
		for (size_t i = (size_t)first; i < NR_COMMS; i += NR_THREADS)
			CHECK_ALLREDUCE(comms[i], MEM_MALLOC, COUNT, i + round);
	return NULL;
}

static void uses_many(struct rank *r)
{
	pthread_t threads[NR_THREADS];
	struct path_mark mark;

	for (int i = 0; i < NR_COMMS; i++)
		CHECK_OK(zcoll_dup(r->comm, &comms[i], NULL));
	mark = path_mark(comms[0]);
	for (size_t i = 0; i < NR_THREADS; i++)
		CHECK_OK(
			pthread_create(&threads[i], NULL, use_some, (void *)i));
	for (int i = 0; i < NR_THREADS; i++)
		CHECK_OK(pthread_join(threads[i], NULL));
	CHECK_PATH(&mark, ZCOLL_PATH_SHM);
	CHECK_LE(arena_bytes(), 80 * MIB);
	for (int i = 0; i < NR_COMMS; i++)
		CHECK_OK(zcoll_destroy(comms[i]));
}

TEST(memory_follows_use_and_not_number)
{
	struct job job = { .size = 3, .paths = "shm", .body = uses_many };

	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
