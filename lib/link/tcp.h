/* SPDX-License-Identifier: MIT */
/* A link to a rank on another node. The kernel copies, so nothing is lent. */
#ifndef ZCOLL_LINK_TCP_H
#define ZCOLL_LINK_TCP_H

#include "link/link.h"
#include "net/dock.h"

/* NULL if there is no memory. */
struct zcoll_link *zcoll_tcp_link(struct zcoll_dock *dock, int rank, int rail,
				  uint64_t *bytes);

#endif /* ZCOLL_LINK_TCP_H */
