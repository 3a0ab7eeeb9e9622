// SPDX-License-Identifier: MIT
/* Entry points: what this library is, and what it could use here. */
#include "api/check.h"
#include "transport/transport.h"

#define STRINGIFY_TOKEN(x) #x
#define STRINGIFY(x) STRINGIFY_TOKEN(x)

const char *zcoll_version(void)
{
	return STRINGIFY(ZCOLL_VERSION_MAJOR) "." STRINGIFY(
		ZCOLL_VERSION_MINOR) "." STRINGIFY(ZCOLL_VERSION_PATCH);
}

const char *zcoll_simd_name(void)
{
	char name[ZCOLL_SIMD_NAME_SIZE];
	const struct zcoll_kernels *kernels =
		zcoll_kernels_find(zcoll_getenv_simd(name));

	return (kernels ? kernels : zcoll_kernels_find(NULL))->name;
}

size_t zcoll_type_size(enum zcoll_type type)
{
	return zcoll_type_name(type) ? (size_t)1 << zcoll_type_shift(type) : 0;
}

int zcoll_probe_path(enum zcoll_path path, struct zcoll_path_info *user)
{
	struct zcoll_path_info info = { 0 };

	if (!zcoll_path_name(path))
		return zcoll_error(-EINVAL, "probe_path: %d is not a path",
				   path);
	/* A probe may create the arena, which needs the fork handlers. */
	zcoll_process_init();
	zcoll_transports_probe(path, &info);
	return zcoll_copy_out("probe_path", user, &info, sizeof(info));
}
