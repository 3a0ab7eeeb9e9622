// SPDX-License-Identifier: MIT
/* Start-up, buffers and validation for the benchmarks that need no MPI. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "pattern.h"

#define DEFAULT_SECONDS 1.0
#define STAMPS 1000
#define MAX_RANKS 1024 /* sums stay below 2^24 */
/* That of zcoll_alloc(); also the gap after each buffer. */
#define ALIGNMENT 64

const char *const memory_names[NR_MEMORIES] = {
	[LIBRARY_MEMORY] = "zcoll_alloc",
	[HEAP_MEMORY] = "malloc",
};

void die(const char *why)
{
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, why);
	exit(EXIT_FAILURE);
}

void check(int err)
{
	if (err)
		die(zcoll_last_error());
}

struct harness harness_start(int argc, char **argv)
{
	struct harness harness = { .seconds = DEFAULT_SECONDS };
	char *end = NULL;

	if (argc > 1)
		harness.seconds = strtod(argv[1], &end);
	if (argc > 2 || (end && (end == argv[1] || *end)))
		die("the only argument is the seconds to time in each pairing");
	check(zcoll_init(&harness.comm, NULL));
	harness.rank = zcoll_rank(harness.comm);
	harness.ranks = zcoll_size(harness.comm);
	if (harness.ranks < 2 || harness.ranks > MAX_RANKS)
		die("start from 2 to 1024 ranks");
	check(zcoll_warm_up(harness.comm, NULL));
	return harness;
}

double harness_max(const struct harness *harness, double value)
{
	check(zcoll_allreduce(harness->comm, &value, &value, 1, ZCOLL_F64,
			      ZCOLL_MAX, NULL));
	return value;
}

static void *allocate(enum memory memory, size_t count)
{
	size_t bytes = count * sizeof(float) + ALIGNMENT;
	void *buf;

	if (memory == LIBRARY_MEMORY)
		check(zcoll_alloc(&buf, bytes));
	else if (posix_memalign(&buf, ALIGNMENT, bytes))
		die("out of memory");
	return memset(buf, 0, bytes);
}

struct zcoll_item item_alloc(enum memory memory, size_t count)
{
	void *in = allocate(memory, count);

	return (struct zcoll_item){ in, allocate(memory, count), count };
}

void item_free(enum memory memory, const struct zcoll_item *item)
{
	if (memory == LIBRARY_MEMORY) {
		check(zcoll_free((void *)item->in));
		check(zcoll_free(item->out));
	} else {
		free((void *)item->in);
		free(item->out);
	}
}

void items_write(struct harness *harness, const struct zcoll_item *items,
		 size_t nr)
{
	harness->stamp = (harness->stamp + 1) % STAMPS;
	for (size_t i = 0; i < nr; i++)
		pattern_write((float *)items[i].in, items[i].count,
			      harness->stamp + (int)i + harness->rank);
}

bool items_summed(const struct harness *harness, const struct zcoll_item *items,
		  size_t nr)
{
	int ranks = harness->ranks, rank_sum = ranks * (ranks - 1) / 2;

	for (size_t i = 0; i < nr; i++)
		if (!pattern_equals(items[i].out, items[i].count, ranks,
				    ranks * (harness->stamp + (int)i) +
					    rank_sum))
			return false;
	return true;
}
