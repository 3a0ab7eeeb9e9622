// SPDX-License-Identifier: MIT
/* Entry point: the arithmetic of a reduction, with no communicator. */
#include "api/check.h"

int zcoll_reduce_local(const void *const *ins, size_t nr, void *out,
		       size_t count, enum zcoll_type type,
		       enum zcoll_reduction reduction)
{
	const char *op = "reduce_local";
	const struct zcoll_inputs inputs = { .data = ins, .nr = nr };
	zcoll_reduce_fn reduce = NULL;
	int err = zcoll_check_type(op, type) ?:
			  zcoll_check_buffer(op, "output", out, count, type);

	if (err)
		return err;
	if (!ins || !nr || nr > ZCOLL_MAX_LOCAL_RANKS)
		return zcoll_error(-EINVAL, "%s: it takes 1 to %d inputs", op,
				   ZCOLL_MAX_LOCAL_RANKS);
	if ((unsigned int)reduction < ZCOLL_NR_REDUCTIONS &&
	    reduction != ZCOLL_PREMUL_SUM)
		reduce = zcoll_kernels_find(zcoll_simd_name())
				 ->reduce[type][reduction];
	if (!reduce)
		return zcoll_error(-EINVAL, "%s: cannot do reduction %d on %s",
				   op, reduction, zcoll_type_name(type));
	for (size_t i = 0; !err && i < nr; i++)
		err = zcoll_check_buffer(op, "input", ins[i], count, type);
	if (!err && count)
		reduce(out, &inputs, count);
	return err;
}
