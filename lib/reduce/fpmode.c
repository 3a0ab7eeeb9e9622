// SPDX-License-Identifier: MIT
/* The slow path for threads that changed their floating-point mode. */
#include "reduce/fpmode.h"

void zcoll_reduce_in_default_mode(void *out, const struct zcoll_inputs *in,
				  size_t count, zcoll_reduce_fn kernel)
{
	unsigned long mode = fp_mode_get();

	fp_mode_set(FP_MODE_DEFAULT);
	kernel(out, in, count);
	fp_mode_set(mode);
}
