// SPDX-License-Identifier: MIT
/* What a rank costs as a node's ranks grow: start-up, memory and descriptors. */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

#include "../common/harness.h"
#include "job.h"

#define STARTS 5
#define LARGE_COUNT ((size_t)256 << 10)

enum stage {
	AFTER_INIT,
	AFTER_SMALL,
	AFTER_LARGE,
	NR_STAGES
};

enum resource {
	PSS,
	PAGE_TABLES,
	MAPPINGS,
	DESCRIPTORS,
	NR_RESOURCES
};

/* Indexed by rank. Times are in microseconds; resources are the growth since before init. */
static struct {
	long began[JOB_MAX_RANKS];
	long ended[JOB_MAX_RANKS];
	long cpu[JOB_MAX_RANKS];
	long used[NR_STAGES][NR_RESOURCES][JOB_MAX_RANKS];
} * results;

static long microseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void time_init(int rank)
{
	struct zcoll_comm *comm;
	long cpu;

	job_barrier();
	results->began[rank] = microseconds(CLOCK_MONOTONIC);
	cpu = microseconds(CLOCK_PROCESS_CPUTIME_ID);
	check(zcoll_init(&comm, NULL));
	results->cpu[rank] = microseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	results->ended[rank] = microseconds(CLOCK_MONOTONIC);
	job_barrier();
	check(zcoll_destroy(comm));
}

/* The tracer counts between the two stops. */
static void init_under_trace(int rank)
{
	struct zcoll_comm *comm;

	job_barrier();
	if (rank < 2 && ptrace(PTRACE_TRACEME, 0, NULL, NULL))
		die("ptrace is not allowed here");
	if (rank < 2)
		raise(SIGSTOP);
	check(zcoll_init(&comm, NULL));
	if (rank < 2)
		raise(SIGSTOP);
	job_barrier();
	check(zcoll_destroy(comm));
}

/* Counts the system calls of ranks 0 and 1. Each call stops its rank twice. */
static void count_system_calls(int ranks, long *calls)
{
	pid_t pids[JOB_MAX_RANKS];
	int marks[2] = { 0 };
	long stops[2] = { 0 };

	job_start(ranks, init_under_trace, pids);
	while (marks[0] < 2 || marks[1] < 2) {
		int status = 0;
		pid_t pid = wait(&status);
		int rank = pid == pids[1];

		if (!WIFSTOPPED(status))
			die("a rank failed");
		marks[rank] += WSTOPSIG(status) == SIGSTOP;
		stops[rank] += WSTOPSIG(status) == SIGTRAP;
		ptrace(marks[rank] < 2 ? PTRACE_SYSCALL : PTRACE_DETACH, pid,
		       NULL, NULL);
	}
	job_wait(ranks);
	calls[0] = stops[0] / 2;
	calls[1] = stops[1] / 2;
}

static void print_start_up(int ranks)
{
	long wall[STARTS], root_cpu[STARTS], other_cpu[STARTS], calls[2];

	for (int i = 0; i < STARTS; i++) {
		job_start(ranks, time_init, NULL);
		job_wait(ranks);
		median_of(results->began, ranks);
		median_of(results->ended, ranks);
		wall[i] = results->ended[ranks - 1] - results->began[0];
		root_cpu[i] = results->cpu[0];
		other_cpu[i] = median_of(results->cpu + 1, ranks - 1);
	}
	count_system_calls(ranks, calls);
	printf("%5d%10.1f%17.2f%8.2f%23ld%8ld\n", ranks,
	       (double)median_of(wall, STARTS) / 1000,
	       (double)median_of(root_cpu, STARTS) / 1000,
	       (double)median_of(other_cpu, STARTS) / 1000, calls[0], calls[1]);
}

/* The sum of the numbers after @key; with no @key, the lines. */
static long read_proc(const char *path, const char *key)
{
	FILE *file = fopen(path, "re");
	char text[512];
	long sum = 0;

	if (!file)
		die("cannot read /proc/self");
	while (fgets(text, sizeof(text), file)) {
		if (!key)
			sum++;
		else if (!strncmp(text, key, strlen(key)))
			sum += strtol(text + strlen(key), NULL, 10);
	}
	fclose(file);
	return sum;
}

static long count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	long count = 0;

	if (!dir)
		die("cannot read /proc/self");
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

/* All ranks pause meanwhile, since each one's PSS depends on the others' mappings. */
static void measure_usage(long *used)
{
	job_barrier();
	used[PSS] = read_proc("/proc/self/smaps_rollup", "Pss:");
	used[PAGE_TABLES] = read_proc("/proc/self/status", "VmPTE:");
	used[MAPPINGS] = read_proc("/proc/self/maps", NULL);
	used[DESCRIPTORS] = count_descriptors();
	job_barrier();
}

static void use_resources(int rank)
{
	struct zcoll_item item = item_alloc(HEAP_MEMORY, LARGE_COUNT);
	long before[NR_RESOURCES], now[NR_RESOURCES];
	struct zcoll_comm *comm;

	measure_usage(before);
	check(zcoll_init(&comm, NULL));
	for (int stage = 0; stage < NR_STAGES; stage++) {
		size_t count = stage == AFTER_LARGE ? LARGE_COUNT : 2;

		for (int i = 0; stage != AFTER_INIT && i < 2; i++)
			check(zcoll_allreduce(comm, item.in, item.out, count,
					      ZCOLL_F32, ZCOLL_SUM, NULL));
		measure_usage(now);
		for (int i = 0; i < NR_RESOURCES; i++)
			results->used[stage][i][rank] = now[i] - before[i];
	}
	check(zcoll_destroy(comm));
}

static void print_resources(int ranks)
{
	static const char *const names[NR_STAGES] = { "init", "8 B calls",
						      "1 MiB calls" };

	job_start(ranks, use_resources, NULL);
	job_wait(ranks);
	for (int stage = 0; stage < NR_STAGES; stage++) {
		printf("%5d  %-11s", ranks, names[stage]);
		for (int i = 0; i < NR_RESOURCES; i++)
			printf("%13ld",
			       median_of(results->used[stage][i], ranks));
		printf("\n");
	}
}

int main(int argc, char **argv)
{
	static const int usual[] = { 2, 16, 128, 0 };
	const int *sizes = job_sizes(argc, argv, usual);

	results = job_share(sizeof(*results));
	printf("Start-up\n"
	       "ranks  wall, ms  CPU, ms: rank 0  others   system calls: rank 0  rank 1\n");
	for (const int *ranks = sizes; *ranks; ranks++)
		print_start_up(*ranks);
	printf("\nWhat the median rank has gained since before init\n"
	       "ranks  after           PSS, KiB  tables, KiB     mappings  descriptors\n");
	for (const int *ranks = sizes; *ranks; ranks++)
		print_resources(*ranks);
	return 0;
}
