// SPDX-License-Identifier: GPL-2.0-only
#include <net/genetlink.h>

static inline bool probe(const struct genl_multicast_group *group)
{
	return group->cap_sys_admin;
}
