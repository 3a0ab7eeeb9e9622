/* SPDX-License-Identifier: MIT */
/* The harness of the benchmarks that need no MPI. Any failure ends the rank. */
#ifndef ZCOLL_BENCH_HARNESS_H
#define ZCOLL_BENCH_HARNESS_H

#include <stdbool.h>

#include <zcoll/zcoll.h>

enum memory {
	LIBRARY_MEMORY,
	HEAP_MEMORY,
	NR_MEMORIES
};

extern const char *const memory_names[NR_MEMORIES];

/* @stamp makes each call's data differ from the last one's. */
struct harness {
	struct zcoll_comm *comm;
	int rank;
	int ranks;
	double seconds; /* for each pairing */
	int stamp;
};

/* Joins the job. The only argument, if any, is @seconds. */
struct harness harness_start(int argc, char **argv);

_Noreturn void die(const char *why);
void check(int err);

/* The largest @value of all ranks. */
double harness_max(const struct harness *harness, double value);

/* Floats for an allreduce. No two buffers are adjacent. */
struct zcoll_item item_alloc(enum memory memory, size_t count);
void item_free(enum memory memory, const struct zcoll_item *item);

/* Takes a new stamp, and writes the inputs. */
void items_write(struct harness *harness, const struct zcoll_item *items,
		 size_t nr);

/* Whether every output element is the sum of the latest inputs. */
bool items_summed(const struct harness *harness, const struct zcoll_item *items,
		  size_t nr);

#endif /* ZCOLL_BENCH_HARNESS_H */
