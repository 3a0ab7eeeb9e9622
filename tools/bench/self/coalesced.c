// SPDX-License-Identifier: MIT
/*
 * Pairs a coalesced allreduce of many separate buffers with a plain one of the
 * same bytes. Only the call is timed: work that both sides share would pull the
 * ratio towards 1.
 */
#include <stdio.h>

#include "../common/harness.h"
#include "../common/timing.h"

#define ITEMS 256
#define ITEM_COUNT (4096 / sizeof(float))
#define TARGET 1.3

struct side {
	struct harness *harness;
	size_t nr;
	struct zcoll_item items[ITEMS];
};

static double timed_call(const struct side *side)
{
	const struct zcoll_item *items = side->items;
	struct zcoll_comm *comm = side->harness->comm;
	double start, seconds;

	items_write(side->harness, items, side->nr);
	check(zcoll_barrier(comm, NULL));
	start = now_seconds();
	if (side->nr > 1)
		check(zcoll_allreduce_coalesced(comm, items, side->nr,
						ZCOLL_F32, ZCOLL_SUM, NULL));
	else
		check(zcoll_allreduce(comm, items->in, items->out, items->count,
				      ZCOLL_F32, ZCOLL_SUM, NULL));
	seconds = now_seconds() - start;
	if (!items_summed(side->harness, items, side->nr))
		die("wrong element in the result");
	return seconds;
}

static double run_batch(void *arg, long calls)
{
	const struct side *side = arg;
	double seconds = 0;

	/* This call is not counted: it refills the caches after the other side ran. */
	timed_call(side);
	for (long i = 0; i < calls; i++)
		seconds += timed_call(side);
	return harness_max(side->harness, seconds) / (double)calls;
}

static void compare(struct harness *harness, enum memory memory)
{
	struct side one = { .harness = harness, .nr = 1 };
	struct side many = { .harness = harness, .nr = ITEMS };
	struct pairing p;

	one.items[0] = item_alloc(memory, ITEMS * ITEM_COUNT);
	for (size_t i = 0; i < ITEMS; i++)
		many.items[i] = item_alloc(memory, ITEM_COUNT);
	p = pair_sides(run_batch, &one, &many, harness->seconds);
	if (!harness->rank)
		printf("%11s%12.1f%12.1f%7.2fx (%.2f to %.2f)  target at most %.1fx: %s\n",
		       memory_names[memory], p.seconds[0] * 1e6,
		       p.seconds[1] * 1e6, p.ratio, p.ratio_low, p.ratio_high,
		       TARGET, p.ratio <= TARGET ? "met" : "NOT MET");
	item_free(memory, &one.items[0]);
	for (size_t i = 0; i < ITEMS; i++)
		item_free(memory, &many.items[i]);
}

int main(int argc, char **argv)
{
	struct harness harness = harness_start(argc, argv);

	if (!harness.rank)
		printf("\ncoalesced fp32 allreduce, %d ranks, validated; median microseconds\n"
		       "     memory   1 x 1 MiB 256 x 4 KiB   ratio (quartiles)\n",
		       harness.ranks);
	for (int memory = 0; memory < NR_MEMORIES; memory++)
		compare(&harness, memory);
	check(zcoll_destroy(harness.comm));
	return 0;
}
