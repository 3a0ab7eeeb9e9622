// SPDX-License-Identifier: MIT
/* How much of a core a rank uses while it waits for another that sleeps. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "../common/harness.h"
#include "../common/timing.h"

#define TARGET_PERCENT 5

static double cpu_seconds(void)
{
	return (double)clock() / CLOCKS_PER_SEC;
}

int main(int argc, char **argv)
{
	struct harness harness = harness_start(argc, argv);
	double start = now_seconds(), used = cpu_seconds(), waited, percent;

	if (harness.rank)
		usleep((useconds_t)(harness.seconds * 1e6));
	check(zcoll_barrier(harness.comm, NULL));
	waited = now_seconds() - start;
	percent = 100 * (cpu_seconds() - used) / waited;
	if (!harness.rank)
		printf("\nA rank that waits for %.2f s uses %.2f%% of a core; target under %d%%: %s\n",
		       waited, percent, TARGET_PERCENT,
		       percent < TARGET_PERCENT ? "met" : "NOT MET");
	check(zcoll_destroy(harness.comm));
	return 0;
}
