/* SPDX-License-Identifier: MIT */
/* Which network interfaces belong to RDMA ports, from sysfs. */
#ifndef ZCOLL_BOOT_RAILS_RDMA_PORTS_H
#define ZCOLL_BOOT_RAILS_RDMA_PORTS_H

#include "boot/rails/netlink.h"

/* Sets @rdma_speed in the addresses of one interface of each active port. */
void zcoll_rdma_ports_find(struct zcoll_interface *all, size_t nr);

#endif /* ZCOLL_BOOT_RAILS_RDMA_PORTS_H */
