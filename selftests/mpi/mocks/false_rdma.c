// SPDX-License-Identifier: MIT
/* Preloaded, it makes each node claim an RDMA device that reaches no other. */
#include <zcoll/zcoll.h>

int zcoll_probe_path(enum zcoll_path path, struct zcoll_path_info *info)
{
	info->usable = path == ZCOLL_PATH_VERBS;
	return 0;
}
