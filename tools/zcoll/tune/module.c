// SPDX-License-Identifier: MIT
/* zcoll tune --module: measures what the module gains on ordinary memory. */
#include <stdio.h>

#include "tune.h"

#define LEAST_BYTES (16 * KIB)
#define STEP 4

static void print_time(double seconds, unsigned int paths)
{
	char names[64] = "";

	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		if (paths & BIT(path))
			zcoll_append(names, sizeof(names), "%s%s",
				     *names ? "+" : "", zcoll_path_name(path));
	printf("%12.1f  %-8s", seconds * 1e6, names);
}

static void compare_sizes(const struct tuner *tuner,
			  struct zcoll_comm *sides[2], enum operation operation,
			  enum memory memory)
{
	for (size_t bytes = LEAST_BYTES; bytes <= tuner->max_bytes;
	     bytes *= STEP) {
		struct load load = { operation, memory, 1 };
		struct outcome outcome;

		load.block = bytes / load_bytes(tuner, &load);
		outcome = measure_pair(tuner, sides, &load);
		if (tuner->rank)
			continue;
		printf("%-15s%-8s%5s", shapes[operation].name,
		       memory == MEMORY_REUSED ? "reused" : "new",
		       zcoll_size_text(bytes).text);
		for (int i = 0; i < 2; i++)
			print_time(outcome.pairing.seconds[i],
				   outcome.paths[i]);
		printf("%6.2fx\n", outcome.pairing.ratio);
		fflush(stdout);
	}
}

void compare_module(struct tuner *tuner)
{
	static const enum operation operations[] = {
		OP_ALLREDUCE, OP_REDUCE_SCATTER, OP_ALLGATHER,
		OP_ALLTOALL,  OP_BROADCAST,
	};
	struct zcoll_tuning without = tuner->tuning;
	struct zcoll_comm *sides[2];

	/* Path dma needs pinned memory too. */
	without.pin_min = ZCOLL_NEVER;
	sides[0] = side_open(&tuner->tuning);
	sides[1] = side_open(&without);
	if (!tuner->rank)
		printf("%d ranks, ordinary memory. Microseconds for a call and a read of its output.\n"
		       "%-15s%-8s%5s%12s  %-8s%12s  %-8s%7s\n",
		       tuner->ranks, "operation", "buffer", "size", "module",
		       "path", "without", "path", "gain");
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++)
		compare_sizes(tuner, sides, operations[i], MEMORY_REUSED);
	compare_sizes(tuner, sides, OP_ALLREDUCE, MEMORY_RENEWED);
	sides_close(sides);
}
