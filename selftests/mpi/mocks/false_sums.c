// SPDX-License-Identifier: MIT
/* Preloaded, this makes the library's sums of floats wrong by one part in a thousand. */
#include <dlfcn.h>

#include <zcoll/zcoll.h>

int zcoll_allreduce(struct zcoll_comm *comm, const void *in, void *out,
		    size_t count, enum zcoll_type type,
		    enum zcoll_reduction reduction,
		    const struct zcoll_opts *opts)
{
	__typeof__(&zcoll_allreduce) next = dlsym(RTLD_NEXT, "zcoll_allreduce");
	int err = next(comm, in, out, count, type, reduction, opts);

	if (type == ZCOLL_F32)
		*(float *)out *= 1.001F;
	return err;
}
