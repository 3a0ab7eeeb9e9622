/* SPDX-License-Identifier: GPL-2.0-only */
/* Events for netlink monitors. All of these functions may sleep. */
#ifndef ZCOLL_NETLINK_H
#define ZCOLL_NETLINK_H

#include <linux/zcoll_netlink.h>

#include "core.h"

#ifdef CONFIG_NET

void zcoll_netlink_member(const struct zcoll_context *ctx,
			  enum zcoll_nl_cmd cmd);
/* Reports that a connection is up if @err is 0, and down otherwise. */
void zcoll_netlink_connection(unsigned long context, u32 id, int err);
int zcoll_netlink_init(void);
void zcoll_netlink_exit(void);

#else

static inline void zcoll_netlink_member(const struct zcoll_context *ctx,
					enum zcoll_nl_cmd cmd)
{
}

static inline int zcoll_netlink_init(void)
{
	return 0;
}

static inline void zcoll_netlink_exit(void)
{
}

#endif /* CONFIG_NET */
#endif /* ZCOLL_NETLINK_H */
