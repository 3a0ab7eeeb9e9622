// SPDX-License-Identifier: MIT
/* The choice of an instruction set. */
#include <string.h>

#include "reduce/table.h"

const struct zcoll_kernels *zcoll_kernels_find(const char *name)
{
	return !name || !strcmp(name, "scalar") ? &zcoll_kernels_scalar : NULL;
}
