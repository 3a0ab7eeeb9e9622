// SPDX-License-Identifier: MIT
/*
 * What tracing costs while nothing listens: an 8-byte allreduce by the library,
 * against the same by a build of it with no switches, hooks or flight recorder.
 */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "../common/harness.h"
#include "../common/timing.h"

#define TARGET_PERCENT 5
/* Where a block's lines lie in the cache matters more than what is measured. */
#define NR_COMMS 31

struct side {
	const struct harness *harness;
	typeof(zcoll_allreduce) *allreduce;
	typeof(zcoll_destroy) *destroy;
	typeof(zcoll_last_error) *last_error;
	struct zcoll_comm *comms[NR_COMMS];
	unsigned int turn;
};

static void *find(void *library, const char *name)
{
	void *symbol = dlsym(library, name);

	if (!symbol)
		die(dlerror());
	return symbol;
}

/* Both sides are loaded alike, from beside this program. */
static void load(struct side *side, const char *file)
{
	char self[PATH_MAX] = "", path[2 * PATH_MAX];
	typeof(zcoll_init) *init;
	void *library;

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		die("cannot read /proc/self/exe");
	snprintf(path, sizeof(path), "%s/%s", dirname(self), file);
	library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		die(dlerror());
	init = find(library, "zcoll_init");
	side->allreduce = find(library, "zcoll_allreduce");
	side->destroy = find(library, "zcoll_destroy");
	side->last_error = find(library, "zcoll_last_error");
	for (int i = 0; i < NR_COMMS; i++)
		if (init(&side->comms[i], NULL))
			die(side->last_error());
}

static void sum(const struct side *side, struct zcoll_comm *comm, int64_t value)
{
	int64_t total;

	if (side->allreduce(comm, &value, &total, 1, ZCOLL_I64, ZCOLL_SUM,
			    NULL))
		die(side->last_error());
	if (total != value * side->harness->ranks)
		die("wrong element");
}

static double batch(void *arg, long calls)
{
	struct side *side = arg;
	struct zcoll_comm *comm = side->comms[side->turn++ % NR_COMMS];
	double start;

	sum(side, comm, -1);
	start = now_seconds();
	for (long call = 0; call < calls; call++)
		sum(side, comm, call);
	return harness_max(side->harness,
			   (now_seconds() - start) / (double)calls);
}

static double percent(double ratio)
{
	return 100 * (ratio - 1);
}

int main(int argc, char **argv)
{
	struct harness harness = harness_start(argc, argv);
	struct side bare = { .harness = &harness },
		    whole = { .harness = &harness };
	struct pairing result;

	load(&bare, "libzcoll-bare.so");
	load(&whole, "libzcoll-whole.so");
	result = pair_sides(batch, &bare, &whole, harness.seconds);
	if (!harness.rank)
		printf("\nTracing and the flight recorder, with nothing listening: 8-byte allreduce, %d ranks\n"
		       "  without %.1f ns, with %.1f ns: %+.1f%% (quartiles %+.1f%% and %+.1f%%, %d pairs); target under %d%%: %s\n",
		       harness.ranks, result.seconds[0] * 1e9,
		       result.seconds[1] * 1e9, percent(result.ratio),
		       percent(result.ratio_low), percent(result.ratio_high),
		       result.pairs, TARGET_PERCENT,
		       percent(result.ratio) < TARGET_PERCENT ? "met" :
								"NOT MET");
	for (int i = 0; i < NR_COMMS; i++) {
		bare.destroy(bare.comms[i]);
		whole.destroy(whole.comms[i]);
	}
	zcoll_destroy(harness.comm);
	return 0;
}
