// SPDX-License-Identifier: MIT
/* MPI_Alloc_mem and MPI_Free_mem, served from zcoll's shared memory. */
#include <zcoll/zcoll.h>

#include "mpi/mode.h"
#include "mpi/calls/take.h"
#include "mpi/report/stats.h"

int take_alloc_mem(intptr_t bytes, handle info, void *result)
{
	uint64_t began = stats_clock();
	enum decision decision;

	if (!host_usable())
		return PASS;
	decision = mode_of_job();
	/* Hints may ask for an alignment, or for another kind of memory. */
	if (!decision && (bytes <= 0 || info != host.info_null || !result))
		decision = PASS_ARGUMENT;
	if (!decision &&
	    zcoll_alloc_flags(result, bytes, ZCOLL_ALLOC_COPY_ON_FORK))
		decision = PASS_FAILED;
	if (began)
		stats_add(CALL_ALLOC_MEM, BLOCKING, decision, 1, began);
	return decision ? PASS : 0;
}

int take_free_mem(void *ptr)
{
	return ptr && !zcoll_free(ptr) ? 0 : PASS;
}
