// SPDX-License-Identifier: MIT
/*
 * Each rank forks two workers, which share 100 items. Prints, on three ranks:
 *
 *	worker 0 of 6 reads 17 items from 0
 *	worker 1 of 6 reads 17 items from 17
 *	worker 2 of 6 reads 17 items from 34
 *	worker 3 of 6 reads 16 items from 51
 *	worker 4 of 6 reads 17 items from 67
 *	worker 5 of 6 reads 16 items from 84
 */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <zcoll/loader.h>

#define ITEMS 100
#define WORKERS 2

static int work(int worker)
{
	size_t first, count;

	if (zcoll_set_worker(worker, WORKERS) ||
	    zcoll_shard(ITEMS, &first, &count)) {
		fprintf(stderr, "%s\n", zcoll_last_error());
		return 1;
	}
	printf("worker %d of %d reads %zu items from %zu\n",
	       zcoll_global_rank(), zcoll_global_size(), count, first);
	return 0;
}

int main(void)
{
	int status, finished = 0;

	for (int worker = 0; worker < WORKERS; worker++)
		if (fork() == 0)
			return work(worker);
	while (wait(&status) > 0)
		finished += status == 0;
	return finished != WORKERS;
}
