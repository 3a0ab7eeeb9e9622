// SPDX-License-Identifier: MIT
/* The names of the public enums, as settings and messages write them. */
#include <zcoll/zcoll.h>

#include "base/util.h"

#define NAME_OF(names, value) \
	((size_t)(value) < ARRAY_SIZE(names) ? (names)[value] : NULL)

const char *zcoll_path_name(enum zcoll_path path)
{
	static const char *const names[] = {
		[ZCOLL_PATH_SHM] = "shm",     [ZCOLL_PATH_CMA] = "cma",
		[ZCOLL_PATH_MAP] = "map",     [ZCOLL_PATH_PIN] = "pin",
		[ZCOLL_PATH_DMA] = "dma",     [ZCOLL_PATH_RDMA] = "rdma",
		[ZCOLL_PATH_VERBS] = "verbs", [ZCOLL_PATH_TCP] = "tcp",
		[ZCOLL_PATH_OFI] = "ofi",
	};

	return NAME_OF(names, path);
}

const char *zcoll_type_name(enum zcoll_type type)
{
	static const char *const names[] = {
		[ZCOLL_I8] = "i8",	    [ZCOLL_U8] = "u8",
		[ZCOLL_I16] = "i16",	    [ZCOLL_U16] = "u16",
		[ZCOLL_I32] = "i32",	    [ZCOLL_U32] = "u32",
		[ZCOLL_I64] = "i64",	    [ZCOLL_U64] = "u64",
		[ZCOLL_F64] = "f64",	    [ZCOLL_F32] = "f32",
		[ZCOLL_F16] = "f16",	    [ZCOLL_BF16] = "bf16",
		[ZCOLL_F8_E4M3] = "f8e4m3", [ZCOLL_F8_E5M2] = "f8e5m2",
	};

	return NAME_OF(names, type);
}

const char *zcoll_reduction_name(enum zcoll_reduction reduction)
{
	static const char *const names[] = {
		[ZCOLL_SUM] = "sum", [ZCOLL_PROD] = "prod",
		[ZCOLL_MIN] = "min", [ZCOLL_MAX] = "max",
		[ZCOLL_AVG] = "avg", [ZCOLL_PREMUL_SUM] = "premul_sum",
		[ZCOLL_AND] = "and", [ZCOLL_OR] = "or",
		[ZCOLL_XOR] = "xor", [ZCOLL_USER] = "user",
	};

	return NAME_OF(names, reduction);
}
