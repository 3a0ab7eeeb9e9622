/* SPDX-License-Identifier: MIT */
/* This node's network interfaces, through libnl, which is loaded on first use. */
#ifndef ZCOLL_BOOT_RAILS_NETLINK_H
#define ZCOLL_BOOT_RAILS_NETLINK_H

#include <net/if.h>

#include "boot/inet.h"

/**
 * struct zcoll_interface - one address of an interface
 * @name: the interface's name
 * @index: the interface's index
 * @kind: of a virtual device, such as "bridge"; empty for hardware
 * @medium: an ARPHRD_* number
 * @speed: in Mb/s; 0 if unknown
 * @shaped_speed: in Mb/s, the rate of its root qdisc if that is tbf; else 0
 * @rdma_speed: in Mb/s, of its RDMA port; 0 if it has none: see rdma_ports.h
 * @address: with no port
 * @prefix: the bits of it that name the network; IPv4 has 96 before its own
 */
struct zcoll_interface {
	char name[IF_NAMESIZE];
	int index;
	char kind[16];
	unsigned int medium;
	uint32_t speed;
	uint32_t shaped_speed;
	uint32_t rdma_speed;
	struct zcoll_address address;
	unsigned int prefix;
};

/*
 * Lists the permanent addresses of the interfaces that are up, except loopback
 * and link-local ones, sorted by interface name. Returns how many, which is 0
 * without libnl. The caller frees @interfaces.
 */
size_t zcoll_netlink_interfaces(struct zcoll_interface **interfaces);

#endif /* ZCOLL_BOOT_RAILS_NETLINK_H */
