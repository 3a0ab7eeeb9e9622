// SPDX-License-Identifier: MIT
#include "mpi/mode.h"
#include "mpi/calls/take.h"

int take_alloc_mem(intptr_t bytes, handle info, void *result)
{
	enum verdict verdict;

	if (!host_usable())
		return PASS;
	verdict = mode_of_memory();
	/* Hints may ask for an alignment, or for another kind of memory. */
	if (!verdict && (bytes <= 0 || info != host.info_null || !result))
		verdict = PASS_ARGUMENT;
	if (!verdict &&
	    zcoll_alloc_flags(result, bytes, ZCOLL_ALLOC_COPY_ON_FORK))
		verdict = PASS_FAILED;
	return report(CALL_ALLOC_MEM, verdict);
}

int take_free_mem(void *ptr)
{
	return ptr && !zcoll_free(ptr) ? 0 : PASS;
}
