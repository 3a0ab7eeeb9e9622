// SPDX-License-Identifier: MIT
/* Choosing the instruction set of the kernels. */
#include <string.h>

#include "reduce/partial.h"
#include "reduce/table.h"

#ifdef __x86_64__
/* These builtins also check that the kernel saves the registers. */
static bool has_avx2(void)
{
	__builtin_cpu_init();
#if defined(__clang__) || __GNUC__ < 11
	/* Older compilers do not know the name; no CPU with AVX2 lacks F16C. */
	return __builtin_cpu_supports("avx2");
#else
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c");
#endif
}

static bool has_avx512(void)
{
	return has_avx2() && __builtin_cpu_supports("avx512f") &&
	       __builtin_cpu_supports("avx512bw") &&
	       __builtin_cpu_supports("avx512dq") &&
	       __builtin_cpu_supports("avx512vl");
}
#endif

/* Best first. */
static const struct {
	const struct zcoll_kernels *kernels;
	const struct zcoll_stages *stages;
	bool (*usable)(void); /* NULL: always */
} sets[] = {
#ifdef __x86_64__
	{ &zcoll_kernels_avx512, &zcoll_stages_avx512, has_avx512 },
	{ &zcoll_kernels_avx2, &zcoll_stages_avx2, has_avx2 },
#else
	{ &zcoll_kernels_neon, &zcoll_stages_neon, NULL },
#endif
	{ &zcoll_kernels_scalar, &zcoll_stages_scalar, NULL },
};

const struct zcoll_kernels *zcoll_kernels_find(const char *name)
{
	for (size_t i = 0; i < sizeof(sets) / sizeof(sets[0]); i++) {
		if (name && strcmp(name, sets[i].kernels->name) != 0)
			continue;
		if (!sets[i].usable || sets[i].usable())
			return sets[i].kernels;
	}
	return NULL;
}

const struct zcoll_stages *zcoll_stages_of(const struct zcoll_kernels *kernels)
{
	size_t i = 0;

	while (sets[i].kernels != kernels)
		i++;
	return sets[i].stages;
}
