// SPDX-License-Identifier: MIT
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

struct rig rig_start(int argc, char **argv)
{
	struct rig rig = { .seconds = DEFAULT_SECONDS };
	char *end = NULL;

	if (argc > 1)
		rig.seconds = strtod(argv[1], &end);
	if (argc > 2 || (end && (end == argv[1] || *end)))
		die("the only argument is the seconds to time in each pairing");
	check(zcoll_init(&rig.comm, NULL));
	rig.rank = zcoll_rank(rig.comm);
	rig.ranks = zcoll_size(rig.comm);
	if (rig.ranks < 2 || rig.ranks > MAX_RANKS)
		die("start from 2 to 1024 ranks");
	check(zcoll_warm_up(rig.comm, NULL));
	return rig;
}

double rig_max(const struct rig *rig, double value)
{
	check(zcoll_allreduce(rig->comm, &value, &value, 1, ZCOLL_F64,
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

void items_write(struct rig *rig, const struct zcoll_item *items, size_t nr)
{
	rig->stamp = (rig->stamp + 1) % STAMPS;
	for (size_t i = 0; i < nr; i++)
		ramp_write((float *)items[i].in, items[i].count,
			   rig->stamp + (int)i + rig->rank);
}

bool items_summed(const struct rig *rig, const struct zcoll_item *items,
		  size_t nr)
{
	int ranks = rig->ranks, rank_sum = ranks * (ranks - 1) / 2;

	for (size_t i = 0; i < nr; i++)
		if (!ramp_equals(items[i].out, items[i].count, ranks,
				 ranks * (rig->stamp + (int)i) + rank_sum))
			return false;
	return true;
}
