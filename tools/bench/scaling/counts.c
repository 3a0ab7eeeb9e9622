// SPDX-License-Identifier: MIT
/*
 * Counts what a call on ordinary memory costs two ranks together, by each path.
 * It needs root, tracefs and the module. Bytes are counted by interposing the
 * two functions that copy, so it selects the scalar kernels, which copy in no
 * other way.
 */
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../common/harness.h"
#include "job.h"

#define RANKS 2
#define KIB ((size_t)1024)
#define CALLS 32

enum count {
	COPIED,
	SYSTEM_CALLS,
	FAULTS,
	PINS,
	NR_COUNTS
};

enum use {
	FIRST, /* one call on a buffer that was never seen */
	REUSED,
	RENEWED, /* the same address, with new pages for each call */
	MOVED, /* a new address for each call */
	NR_USES
};

static const char *const use_names[NR_USES] = { "first use", "reused",
						"new pages", "new address" };
static const char *const paths[] = { "shm", "cma", "pin", NULL };
static const size_t sizes[] = { 64 * KIB, 2048 * KIB };

/* The job that runs next. */
static size_t bytes;
static bool reduces;
static long (*totals)[NR_COUNTS];

static long copied;
static int system_calls, pins;

void *memcpy(void *to, const void *from, size_t len)
{
	/* Hidden from the compiler, which would turn it into memcpy(). */
	static void *(*volatile move)(void *, const void *, size_t) = memmove;

	copied += (long)len;
	return move(to, from, len);
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local,
			 unsigned long nr_local, const struct iovec *remote,
			 unsigned long nr_remote, unsigned long flags)
{
	long got = syscall(SYS_process_vm_readv, pid, local, nr_local, remote,
			   nr_remote, flags);

	copied += got > 0 ? got : 0;
	return got;
}

static int open_counter(const char *event)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr) };
	char text[128];
	FILE *file;
	int fd;

	snprintf(text, sizeof(text), "/sys/kernel/tracing/events/%s/id", event);
	file = fopen(text, "re");
	if (!file || !fgets(text, sizeof(text), file))
		die("run this as root, with tracefs mounted and the module loaded");
	fclose(file);
	attr.config = strtoull(text, NULL, 10);
	fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	if (fd < 0)
		die("cannot count a tracepoint");
	return fd;
}

/* Leaves out the system calls of waiting, which depend on timing, and those of counting. */
static void open_counters(void)
{
	char filter[128];

	pins = open_counter("zcoll/zcoll_region_pin");
	system_calls = open_counter("raw_syscalls/sys_enter");
	snprintf(filter, sizeof(filter),
		 "id != %d && id != %d && id != %d && id != %d && id != %d",
		 SYS_sched_yield, SYS_futex, SYS_clock_gettime, SYS_read,
		 SYS_getrusage);
	if (ioctl(system_calls, PERF_EVENT_IOC_SET_FILTER, filter))
		die("cannot filter a tracepoint");
}

static void read_counts(long *counts)
{
	struct rusage usage;

	if (read(system_calls, &counts[SYSTEM_CALLS], sizeof(long)) < 0 ||
	    read(pins, &counts[PINS], sizeof(long)) < 0 ||
	    getrusage(RUSAGE_SELF, &usage))
		die("cannot read a counter");
	counts[FAULTS] = usage.ru_minflt + usage.ru_majflt;
	counts[COPIED] = copied;
}

/* Small pages, all present, so that every fault in a call is the library's. */
static char *renew(char *at)
{
	if (mmap(at, bytes, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != at ||
	    madvise(at, bytes, MADV_NOHUGEPAGE))
		die("out of memory");
	return memset(at, 0, bytes);
}

/* Adds what the call cost to @total, unless that is NULL. */
static void call(struct zcoll_comm *comm, char *in, char *out, long *total)
{
	long before[NR_COUNTS], after[NR_COUNTS];

	job_barrier();
	read_counts(before);
	check(reduces ?
		      zcoll_allreduce(comm, in, out, bytes / 8, ZCOLL_I64,
				      ZCOLL_SUM, NULL) :
		      zcoll_broadcast(comm, in, in, bytes, ZCOLL_U8, 0, NULL));
	read_counts(after);
	for (int i = 0; total && i < NR_COUNTS; i++)
		__atomic_add_fetch(&total[i], after[i] - before[i],
				   __ATOMIC_RELAXED);
}

static void count_costs(int rank)
{
	char *next = mmap(NULL, (CALLS + 4) * bytes, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct zcoll_comm *comm;
	char *in, *out;

	(void)rank;
	if (next == MAP_FAILED)
		die("out of memory");
	open_counters();
	check(zcoll_init(&comm, NULL));
	check(zcoll_warm_up(comm, NULL));
	out = renew(next);
	in = renew(next += bytes);
	for (int i = 0; i < 4; i++)
		call(comm, in, out, NULL);
	for (int i = 0; i < CALLS; i++)
		call(comm, in, out, totals[REUSED]);
	call(comm, renew(next += bytes), out, totals[FIRST]);
	in = next += bytes;
	for (int i = 0; i < CALLS; i++)
		call(comm, renew(in), out, totals[RENEWED]);
	for (int i = 0; i < CALLS; i++) {
		munmap(next, bytes);
		call(comm, renew(next += bytes), out, totals[MOVED]);
	}
	check(zcoll_destroy(comm));
}

static void print_costs(const char *path)
{
	if (path)
		setenv("ZCOLL_PATHS", path, 1);
	else
		unsetenv("ZCOLL_PATHS");
	memset(totals, 0, NR_USES * sizeof(*totals));
	job_start(RANKS, count_costs, NULL);
	job_wait(RANKS);
	printf("%-9s%6zu KiB  %-9s", reduces ? "allreduce" : "broadcast",
	       bytes / KIB, path ? path : "automatic");
	for (int use = 0; use < NR_USES; use++) {
		double calls = use == FIRST ? 1 : CALLS;

		printf(" |%5.2f",
		       (double)totals[use][COPIED] / calls / (double)bytes);
		for (int i = SYSTEM_CALLS; i < NR_COUNTS; i++)
			printf("%5.1f", (double)totals[use][i] / calls);
	}
	printf("\n");
}

int main(void)
{
	setenv("ZCOLL_SIMD", "scalar", 1);
	totals = job_share(NR_USES * sizeof(*totals));
	printf("A call of two ranks: bytes copied for each of the message, system calls, faults, pins\n%30s",
	       "");
	for (int use = 0; use < NR_USES; use++)
		printf(" | %-19s", use_names[use]);
	printf("\n");
	for (int operation = 0; operation < 2; operation++) {
		reduces = !operation;
		for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
			bytes = sizes[i];
			for (size_t j = 0; j < sizeof(paths) / sizeof(*paths);
			     j++)
				print_costs(paths[j]);
		}
	}
	return 0;
}
