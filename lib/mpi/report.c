// SPDX-License-Identifier: MIT
/* Printing notices and the ZCOLL_STATS counts, and reading settings. */
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "mpi/report.h"

/* The most that a pipe writes atomically, so that ranks' lines do not mix. */
#define LINE_SIZE 4096

static const char *const call_names[NR_CALLS] = {
	[CALL_BARRIER] = "barrier",
	[CALL_BCAST] = "bcast",
	[CALL_GATHER] = "gather",
	[CALL_GATHERV] = "gatherv",
	[CALL_SCATTER] = "scatter",
	[CALL_SCATTERV] = "scatterv",
	[CALL_ALLGATHER] = "allgather",
	[CALL_ALLGATHERV] = "allgatherv",
	[CALL_ALLTOALL] = "alltoall",
	[CALL_ALLTOALLV] = "alltoallv",
	[CALL_ALLTOALLW] = "alltoallw",
	[CALL_REDUCE] = "reduce",
	[CALL_ALLREDUCE] = "allreduce",
	[CALL_REDUCE_SCATTER] = "reduce_scatter",
	[CALL_REDUCE_SCATTER_BLOCK] = "reduce_scatter_block",
	[CALL_SCAN] = "scan",
	[CALL_EXSCAN] = "exscan",
	[CALL_ALLOC_MEM] = "alloc_mem",
};

static const char *const suffixes[NR_DECISIONS] = {
	[TAKEN] = "",
	[PASS_OP] = ".op",
	[PASS_TYPE] = ".type",
	[PASS_ARGUMENT] = ".argument",
	[PASS_INTERCOMM] = ".intercomm",
	[PASS_ALONE] = ".alone",
	[PASS_NETWORK] = ".network",
	[PASS_FAILED] = ".failed",
	[PASS_GPU] = ".gpu",
	[PASS_OFF] = ".off",
	[PASS_ABSENT] = ".absent",
	[PASS_ULFM] = ".ulfm",
	[PASS_LATE] = ".late",
	[PASS_LENGTH] = ".length",
};

bool report_wanted;
uint64_t report_counts[NR_CALLS][NR_DECISIONS];
static pid_t reporter;
static int own_rank;

const char *setting(const char *name)
{
	return getenv(name) ?: "";
}

int setting_number(const char *name)
{
	uint64_t value;

	return zcoll_parse_number(setting(name), &value) && value <= INT_MAX ?
		       (int)value :
		       -1;
}

const char *report_name(enum call call)
{
	return call_names[call];
}

void notice(const char *fmt, ...)
{
	char text[LINE_SIZE - sizeof("zcoll: \n")];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	dprintf(STDERR_FILENO, "zcoll: %s\n", text);
}

void report_start(void)
{
	bool wanted;

	reporter = getpid();
	store_relaxed(&report_wanted,
		      zcoll_parse_bool(setting("ZCOLL_STATS"), &wanted) &&
			      wanted);
}

void report_set_rank(int rank)
{
	store_relaxed(&own_rank, rank);
}

__attribute__((destructor)) void report_print(void)
{
	uint64_t taken = 0, passed = 0;
	char text[LINE_SIZE] = "";

	if (!report_wanted || reporter != getpid())
		return;
	for (int call = 0; call < NR_CALLS; call++) {
		for (int decision = 0; decision < NR_DECISIONS; decision++) {
			uint64_t nr = __atomic_exchange_n(
				&report_counts[call][decision], 0,
				__ATOMIC_RELAXED);
			size_t len = strlen(text);

			*(decision == TAKEN ? &taken : &passed) += nr;
			if (nr)
				snprintf(text + len, sizeof(text) - len,
					 " %s%s=%" PRIu64, call_names[call],
					 suffixes[decision], nr);
		}
	}
	if (taken || passed)
		notice("rank %d: mpi: taken=%" PRIu64 " passed=%" PRIu64 "%s",
		       own_rank, taken, passed, text);
}
