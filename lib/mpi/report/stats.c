// SPDX-License-Identifier: MIT
/* The counts and times of the calls that were taken, and of those that were not. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/parse.h"
#include "mpi/mode.h"
#include "mpi/report/notice.h"
#include "mpi/report/stats.h"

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
	[PASS_TOPOLOGY] = ".topology",
};

#define NR_KEYS (NR_CALLS * NR_FORMS * NR_DECISIONS)

/* Only words that add up over ranks. A key is a call, a form and a decision. */
struct totals {
	uint64_t calls[NR_KEYS];
	uint64_t ns[NR_KEYS];
	uint64_t verdicts[NR_VERDICTS];
	uint64_t run_ns;
};

#define NR_WORDS (sizeof(struct totals) / sizeof(uint64_t))

bool stats_wanted;
static bool summary_printed;
static struct totals totals;
static uint64_t since;
static pid_t reporter;
static int own_rank;

void stats_add(enum call call, enum form form, enum decision decision,
	       unsigned int nr, uint64_t began)
{
	size_t key = (call * NR_FORMS + form) * NR_DECISIONS + decision;

	__atomic_fetch_add(&totals.calls[key], nr, __ATOMIC_RELAXED);
	if (began)
		__atomic_fetch_add(&totals.ns[key], now_ns() - began,
				   __ATOMIC_RELAXED);
}

void stats_add_verdict(enum verdict verdict)
{
	__atomic_fetch_add(&totals.verdicts[verdict], 1, __ATOMIC_RELAXED);
}

const char *stats_name(enum call call, enum form form,
		       char name[CALL_NAME_SIZE])
{
	snprintf(name, CALL_NAME_SIZE, "%s%s%s", form == NONBLOCKING ? "i" : "",
		 calls[call].lower, form == PERSISTENT ? "_init" : "");
	return name;
}

/* The library has the notice for a mistyped ZCOLL_STATS. */
void stats_start(void)
{
	bool wanted = false;

	reporter = getpid();
	store_relaxed(&since, now_ns());
	zcoll_parse_bool(setting("ZCOLL_STATS"), &wanted);
	store_relaxed(&stats_wanted, wanted || mode_of_process()->sums_up);
}

void stats_set_rank(int rank)
{
	store_relaxed(&own_rank, rank);
	store_relaxed(&since, now_ns());
}

static PRINTF(2, 3) void append(char text[NOTICE_SIZE], const char *fmt, ...)
{
	size_t len = strlen(text);
	va_list args;

	va_start(args, fmt);
	vsnprintf(text + len, NOTICE_SIZE - len, fmt, args);
	va_end(args);
}

static double seconds(uint64_t ns, int ranks)
{
	return (double)ns / NSEC_PER_SEC / ranks;
}

/* Counts are the sums over @ranks, and times their means. */
static void print(const char *who, const struct totals *sums, int ranks)
{
	char counts[NOTICE_SIZE] = "", times[NOTICE_SIZE] = "";
	uint64_t nr[2] = { 0 }, ns[2] = { 0 };
	const uint64_t *verdicts = sums->verdicts;

	for (int key = 0; key < NR_KEYS; key++) {
		enum decision decision = key % NR_DECISIONS;
		char name[CALL_NAME_SIZE];

		if (!sums->calls[key])
			continue;
		nr[decision != TAKEN] += sums->calls[key];
		ns[decision != TAKEN] += sums->ns[key];
		stats_name(key / NR_DECISIONS / NR_FORMS,
			   key / NR_DECISIONS % NR_FORMS, name);
		append(counts, " %s%s=%" PRIu64, name, suffixes[decision],
		       sums->calls[key]);
		append(times, "%s %s%s %.6f", *times ? "," : "", name,
		       suffixes[decision], seconds(sums->ns[key], ranks));
	}
	if (nr[0] || nr[1]) {
		notice("%s: mpi: taken=%" PRIu64 " passed=%" PRIu64 "%s", who,
		       nr[0], nr[1], counts);
		notice("%s: mpi time: of %.6f s, %.1f%% in zcoll and %.1f%% in the host's collectives:%s",
		       who, seconds(sums->run_ns, ranks),
		       100.0 * (double)ns[0] / (double)sums->run_ns,
		       100.0 * (double)ns[1] / (double)sums->run_ns, times);
	}
	if (verdicts[VERDICT_SAME] || verdicts[VERDICT_UNSURE] ||
	    verdicts[VERDICT_WRONG])
		notice("%s: mpi verify: same=%" PRIu64 " unsure=%" PRIu64
		       " wrong=%" PRIu64,
		       who, verdicts[VERDICT_SAME], verdicts[VERDICT_UNSURE],
		       verdicts[VERDICT_WRONG]);
}

/* Returns the totals, which start again from 0. Only the thread that ends MPI calls it. */
static struct totals *take_totals(void)
{
	static struct totals taken;
	uint64_t now = now_ns();

	for (size_t i = 0; i < NR_WORDS; i++)
		((uint64_t *)&taken)[i] = __atomic_exchange_n(
			&((uint64_t *)&totals)[i], 0, __ATOMIC_RELAXED);
	taken.run_ns =
		now - __atomic_exchange_n(&since, now, __ATOMIC_RELAXED) ?: 1;
	return &taken;
}

void stats_print_summary(void)
{
	struct totals *sums = take_totals();
	char who[32];
	int size;

	host.Comm_size(host.world, &size);
	snprintf(who, sizeof(who), "job of %d ranks", size);
	summary_printed = true;
	if (!host.Reduce(own_rank ? sums : ABI_IN_PLACE, own_rank ? NULL : sums,
			 NR_WORDS, host.uint64, host.sum, 0, host.world) &&
	    !own_rank)
		print(who, sums, size);
}

__attribute__((destructor)) void stats_print(void)
{
	char who[32];

	if (reporter != getpid() || summary_printed)
		return;
	snprintf(who, sizeof(who), "rank %d", own_rank);
	print(who, take_totals(), 1);
}
