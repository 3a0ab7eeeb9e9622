// SPDX-License-Identifier: MIT
/*
 * The distinct cache lines that a rank touches in one small call. counts.mk
 * builds the code of such a call so that each load and store calls a hook here.
 */
#include <stdio.h>
#include <stdlib.h>

#include "../common/harness.h"
#include "core/waiter.h"
#include "job.h"

#define SAMPLES 9
#define TABLE_SIZE 16384

enum operation {
	BARRIER,
	ALLREDUCE,
	BROADCAST,
	REDUCE,
	NR_OPERATIONS
};

enum scope {
	SHARED,
	ALL,
	NR_SCOPES
};

static const char *const names[NR_OPERATIONS] = { "barrier", "allreduce",
						  "broadcast", "reduce" };

static long (*results)[NR_SCOPES][JOB_MAX_RANKS];

/* The lines of the present call: a hash set. */
static uintptr_t table[TABLE_SIZE];
static size_t nr_lines;
static bool counting;

static struct {
	uintptr_t start, end;
} shared[4 * JOB_MAX_RANKS];
static size_t nr_shared;

static void touch(const void *ptr, size_t len)
{
	uintptr_t last = ((uintptr_t)ptr + len - 1) / CACHE_LINE;

	if (!counting || !len)
		return;
	for (uintptr_t line = (uintptr_t)ptr / CACHE_LINE; line <= last;
	     line++) {
		size_t at = hash_mix(0, line) % TABLE_SIZE;

		while (table[at] && table[at] != line)
			at = (at + 1) % TABLE_SIZE;
		if (!table[at] && ++nr_lines == TABLE_SIZE)
			die("a call touches too many lines to count");
		table[at] = line;
	}
}

/* The compiler and the linker choose these names. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define HOOK(access, bytes)                              \
	void __asan_##access##bytes##_noabort(void *ptr) \
	{                                                \
		touch(ptr, bytes);                       \
	}
#define HOOKS(access)                                          \
	HOOK(access, 1)                                        \
	HOOK(access, 2)                                        \
	HOOK(access, 4)                                        \
	HOOK(access, 8)                                        \
	HOOK(access, 16)                                       \
	void __asan_##access##N_noabort(void *ptr, size_t len) \
	{                                                      \
		touch(ptr, len);                               \
	}

HOOKS(load)
HOOKS(store)

void __asan_handle_no_return(void)
{
}

void *__real_memcpy(void *to, const void *from, size_t len);
int __real_memcmp(const void *one, const void *other, size_t len);

void *__wrap_memcpy(void *to, const void *from, size_t len)
{
	touch(to, len);
	touch(from, len);
	return __real_memcpy(to, from, len);
}

int __wrap_memcmp(const void *one, const void *other, size_t len)
{
	touch(one, len);
	touch(other, len);
	return __real_memcmp(one, other, len);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void find_shared_memory(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char text[512], *rest;

	if (!maps)
		die("cannot read /proc/self/maps");
	while (fgets(text, sizeof(text), maps)) {
		if (!strstr(text, "/memfd:"))
			continue;
		if (nr_shared == ARRAY_SIZE(shared))
			die("too many shared mappings");
		shared[nr_shared].start = strtoul(text, &rest, 16);
		shared[nr_shared++].end = strtoul(rest + 1, NULL, 16);
	}
	fclose(maps);
}

static long count_shared_lines(void)
{
	long count = 0;

	for (size_t at = 0; at < TABLE_SIZE; at++) {
		uintptr_t address = table[at] * CACHE_LINE;

		for (size_t i = 0; address && i < nr_shared; i++)
			count += shared[i].start <= address &&
				 address < shared[i].end;
	}
	return count;
}

static int call(struct zcoll_comm *comm, enum operation operation)
{
	double in = 1, out;

	if (operation == BARRIER)
		return zcoll_barrier(comm, NULL);
	if (operation == ALLREDUCE)
		return zcoll_allreduce(comm, &in, &out, 1, ZCOLL_F64, ZCOLL_SUM,
				       NULL);
	if (operation == BROADCAST)
		return zcoll_broadcast(comm, &in, &out, 1, ZCOLL_F64, 0, NULL);
	return zcoll_reduce(comm, &in, &out, 1, ZCOLL_F64, ZCOLL_SUM, 0, NULL);
}

/* Returns false if any rank waited for so long that it probed its peers. */
static bool sample(const struct harness *harness, enum operation operation)
{
	uint64_t start = now_ns();

	memset(table, 0, sizeof(table));
	nr_lines = 0;
	counting = true;
	check(call(harness->comm, operation));
	counting = false;
	return harness_max(harness, (double)(now_ns() - start)) <
	       ZCOLL_PROBE_NS;
}

static void count_lines(int rank)
{
	struct harness harness = { 0 };

	check(zcoll_init(&harness.comm, NULL));
	find_shared_memory();
	for (int operation = 0; operation < NR_OPERATIONS; operation++) {
		long counts[NR_SCOPES][SAMPLES];

		for (int i = 0; i < SAMPLES; i++) {
			for (int tries = 1; !sample(&harness, operation);
			     tries++)
				if (tries == 100)
					die("every call takes over 100 ms: the machine is too busy");
			counts[SHARED][i] = count_shared_lines();
			counts[ALL][i] = (long)nr_lines;
		}
		for (int scope = 0; scope < NR_SCOPES; scope++)
			results[operation][scope][rank] =
				median_of(counts[scope], SAMPLES);
	}
	check(zcoll_destroy(harness.comm));
}

int main(int argc, char **argv)
{
	static const int usual[] = { 2, 16, 32, 64, 128, 0 };
	const int *ranks = job_sizes(argc, argv, usual);

	results = job_share(NR_OPERATIONS * sizeof(*results));
	printf("Cache lines that a rank touches in a call of 8 B\n"
	       "ranks  operation  shared: median   worst     all: median   worst\n");
	for (; *ranks; ranks++) {
		job_start(*ranks, count_lines, NULL);
		job_wait(*ranks);
		for (int i = 0; i < NR_OPERATIONS; i++) {
			printf("%5d  %-9s", *ranks, names[i]);
			for (int scope = 0; scope < NR_SCOPES; scope++) {
				long *counts = results[i][scope];
				long median = median_of(counts, *ranks);

				printf("%16ld%8ld", median, counts[*ranks - 1]);
			}
			printf("\n");
		}
	}
	return 0;
}
