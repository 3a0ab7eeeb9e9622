// SPDX-License-Identifier: MIT
/*
 * Preloaded to make zcoll_allreduce() give wrong results. CORRUPT says how:
 *
 *   flip   the last rank gets one wrong bit in its last element
 *   stale  every out-of-place call leaves the output as it was
 *   fail   the last rank aborts the communicator
 *
 * Calls of under MIN_COUNT elements are spared, as benchmarks add up their
 * figures with those.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include <zcoll/zcoll.h>

#define MIN_COUNT 32

/* The launcher loads this too, and may have no libzcoll to link against. */
#define REAL(name) ((typeof(&(name)))dlsym(RTLD_NEXT, #name))

int zcoll_allreduce(struct zcoll_comm *comm, const void *in, void *out,
		    size_t count, enum zcoll_type type,
		    enum zcoll_reduction reduction,
		    const struct zcoll_opts *opts)
{
	const char *how = getenv("CORRUPT");
	int last = REAL(zcoll_rank)(comm) == REAL(zcoll_size)(comm) - 1;
	int err;

	if (!how || count < MIN_COUNT)
		how = "";
	if (!strcmp(how, "stale") && in != out)
		return 0;
	if (!strcmp(how, "fail") && last)
		REAL(zcoll_abort)(comm);
	err = REAL(zcoll_allreduce)(comm, in, out, count, type, reduction,
				    opts);
	if (!strcmp(how, "flip") && last)
		((char *)out)[(count - 1) * REAL(zcoll_type_size)(type)] ^= 1;
	return err;
}
