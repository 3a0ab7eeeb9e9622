// SPDX-License-Identifier: MIT
/* Measures how far a process is from the interface of each of its addresses. */
#include <string.h>

#include "topo/nics.h"
#include "boot/rails/distance.h"

static unsigned int distance_to(const struct zcoll_net_addr *net_addr,
				const struct zcoll_interface_list *interfaces,
				const struct in6_addr *ip)
{
	for (size_t i = 0; i < interfaces->nr; i++)
		if (IN6_ARE_ADDR_EQUAL(&interfaces->all[i].address.ip, ip))
			return zcoll_nic_distance(net_addr->cpus,
						  interfaces->all[i].name);
	return 0;
}

void zcoll_rails_measure(struct zcoll_net_addr *net_addr,
			 struct zcoll_interface_list *interfaces)
{
	struct zcoll_rdma_candidate *ports = net_addr->rdma_candidates;
	bool known = true;

	if (net_addr->nr_rails < 2 && !ports[1].speed)
		return;
	if (!interfaces->all)
		interfaces->nr = zcoll_netlink_interfaces(&interfaces->all);
	for (int i = 0; i < ZCOLL_MAX_RAILS; i++) {
		if (ports[i].speed)
			ports[i].distance =
				distance_to(net_addr, interfaces, &ports[i].ip);
		if (i >= net_addr->nr_rails)
			continue;
		net_addr->distances[i] = distance_to(
			net_addr, interfaces, &net_addr->addresses[i].ip);
		known &= !!net_addr->distances[i];
	}
	/* Otherwise an unknown distance would count as the shortest. */
	if (!known)
		memset(net_addr->distances, 0, sizeof(net_addr->distances));
}
