// SPDX-License-Identifier: MIT
/* MPI_Alloc_mem and MPI_Free_mem, served from zcoll's shared memory. */
#include "mpi/mode.h"
#include "mpi/calls/take.h"

int take_alloc_mem(intptr_t bytes, handle info, void *result)
{
	enum decision decision;

	if (!host_usable())
		return PASS;
	decision = mode_of_memory();
	/* Hints may ask for an alignment, or for another kind of memory. */
	if (!decision && (bytes <= 0 || info != host.info_null || !result))
		decision = PASS_ARGUMENT;
	if (!decision &&
	    zcoll_alloc_flags(result, bytes, ZCOLL_ALLOC_COPY_ON_FORK))
		decision = PASS_FAILED;
	return report(CALL_ALLOC_MEM, decision);
}

int take_free_mem(void *ptr)
{
	return ptr && !zcoll_free(ptr) ? 0 : PASS;
}
