// SPDX-License-Identifier: MIT
/*
 * Listing interfaces and their addresses with libnl, which is loaded by
 * dlopen().
 */
#include "boot/rails/netlink.h"

#ifndef ZCOLL_NO_LIBNL

#include <dlfcn.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/qdisc.h>
#include <netlink/route/qdisc/tbf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>

#define UNUSABLE (IFA_F_TENTATIVE | IFA_F_DADFAILED | IFA_F_DEPRECATED)

#define FOR_EACH_FUNCTION(DO)        \
	DO(nl_addr_get_binary_addr)  \
	DO(nl_cache_free)            \
	DO(nl_cache_get_first)       \
	DO(nl_cache_get_next)        \
	DO(nl_cache_nitems)          \
	DO(nl_connect)               \
	DO(nl_socket_alloc)          \
	DO(nl_socket_free)           \
	DO(nl_socket_get_fd)         \
	DO(rtnl_addr_alloc_cache)    \
	DO(rtnl_addr_get_family)     \
	DO(rtnl_addr_get_flags)      \
	DO(rtnl_addr_get_ifindex)    \
	DO(rtnl_addr_get_local)      \
	DO(rtnl_addr_get_prefixlen)  \
	DO(rtnl_addr_get_scope)      \
	DO(rtnl_link_alloc_cache)    \
	DO(rtnl_link_get)            \
	DO(rtnl_link_get_arptype)    \
	DO(rtnl_link_get_flags)      \
	DO(rtnl_link_get_name)       \
	DO(rtnl_link_get_qdisc)      \
	DO(rtnl_link_get_type)       \
	DO(rtnl_link_put)            \
	DO(rtnl_qdisc_alloc_cache)   \
	DO(rtnl_qdisc_get_by_parent) \
	DO(rtnl_qdisc_put)           \
	DO(rtnl_qdisc_tbf_get_rate)  \
	DO(rtnl_tc_get_kind)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name */
#define DECLARE(name) typeof(name) *name;
#define RESOLVE(name) &&(nl.name = dlsym(library, #name))

static struct {
	FOR_EACH_FUNCTION(DECLARE)
} nl;
static bool loaded;

static void load(void)
{
	void *library;

	/* A static program would get a second C library with it. */
	if (!getauxval(AT_BASE))
		return;
	library = dlopen("libnl-route-3.so.200", RTLD_NOW | RTLD_LOCAL);
	loaded = library FOR_EACH_FUNCTION(RESOLVE);
}

/* Not from sysfs, which may be that of another network namespace. */
static uint32_t speed_of(int sock, const char name[IF_NAMESIZE])
{
	struct ethtool_cmd settings = { .cmd = ETHTOOL_GSET };
	struct ifreq request = { .ifr_data = (void *)&settings };
	uint32_t speed;

	memcpy(request.ifr_name, name, IF_NAMESIZE);
	if (ioctl(sock, SIOCETHTOOL, &request))
		return 0;
	speed = (uint32_t)settings.speed_hi << 16 | settings.speed;
	return speed == (uint32_t)SPEED_UNKNOWN ? 0 : speed;
}

/* libnl gives bytes a second in an int, so a rate over 17 Gb/s counts as none. */
static uint32_t shaped_speed_of(struct nl_sock *sock, int index)
{
	struct rtnl_qdisc *qdisc;
	struct nl_cache *qdiscs;
	int rate = 0;

	if (nl.rtnl_qdisc_alloc_cache(sock, &qdiscs))
		return 0;
	qdisc = nl.rtnl_qdisc_get_by_parent(qdiscs, index, TC_H_ROOT);
	if (qdisc && !strcmp(nl.rtnl_tc_get_kind(TC_CAST(qdisc)) ?: "", "tbf"))
		rate = nl.rtnl_qdisc_tbf_get_rate(qdisc);
	nl.rtnl_qdisc_put(qdisc);
	nl.nl_cache_free(qdiscs);
	return rate > 0 ? (rate - 1) / (1000000 / 8) + 1 : 0;
}

static bool read_address(struct rtnl_addr *addr, struct zcoll_interface *entry)
{
	struct nl_addr *local = nl.rtnl_addr_get_local(addr);
	unsigned int flags = nl.rtnl_addr_get_flags(addr);
	int family = nl.rtnl_addr_get_family(addr);

	if (!local || (family != AF_INET && family != AF_INET6) ||
	    flags & UNUSABLE ||
	    (family == AF_INET6 && flags & IFA_F_TEMPORARY) ||
	    nl.rtnl_addr_get_scope(addr) >= RT_SCOPE_LINK)
		return false;
	entry->address =
		zcoll_address_of(family, nl.nl_addr_get_binary_addr(local));
	entry->prefix = nl.rtnl_addr_get_prefixlen(addr) +
			(family == AF_INET ? ZCOLL_MAPPED_BITS : 0);
	entry->index = nl.rtnl_addr_get_ifindex(addr);
	return !zcoll_address_is_link_local(&entry->address);
}

static bool read_link(struct nl_sock *sock, struct nl_cache *links,
		      struct zcoll_interface *entry)
{
	struct rtnl_link *link = nl.rtnl_link_get(links, entry->index);
	bool running;

	if (!link)
		return false;
	snprintf(entry->name, sizeof(entry->name), "%s",
		 nl.rtnl_link_get_name(link) ?: "");
	snprintf(entry->kind, sizeof(entry->kind), "%s",
		 nl.rtnl_link_get_type(link) ?: "");
	entry->medium = nl.rtnl_link_get_arptype(link);
	entry->speed = speed_of(nl.nl_socket_get_fd(sock), entry->name);
	entry->shaped_speed =
		strcmp(nl.rtnl_link_get_qdisc(link) ?: "", "tbf") ?
			0 :
			shaped_speed_of(sock, entry->index);
	running = nl.rtnl_link_get_flags(link) & IFF_RUNNING;
	nl.rtnl_link_put(link);
	return running;
}

static int compare_interfaces(const void *a, const void *b)
{
	const struct zcoll_interface *left = a, *right = b;

	return strverscmp(left->name, right->name) ?:
		       memcmp(&left->address.ip, &right->address.ip,
			      sizeof(left->address.ip));
}

static size_t read_all(struct nl_sock *sock, struct nl_cache *links,
		       struct nl_cache *addrs, struct zcoll_interface **result)
{
	struct zcoll_interface *all =
		calloc(nl.nl_cache_nitems(addrs) + 1, sizeof(*all));
	size_t nr = 0;

	if (!all)
		return 0;
	for (struct nl_object *addr = nl.nl_cache_get_first(addrs); addr;
	     addr = nl.nl_cache_get_next(addr))
		nr += read_address((struct rtnl_addr *)addr, &all[nr]) &&
		      read_link(sock, links, &all[nr]);
	qsort(all, nr, sizeof(*all), compare_interfaces);
	*result = all;
	return nr;
}

size_t zcoll_netlink_interfaces(struct zcoll_interface **interfaces)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct nl_cache *links = NULL, *addrs = NULL;
	struct nl_sock *sock;
	size_t nr = 0;

	*interfaces = NULL;
	pthread_once(&once, load);
	sock = loaded ? nl.nl_socket_alloc() : NULL;
	if (!sock)
		return 0;
	if (!nl.nl_connect(sock, NETLINK_ROUTE) &&
	    !nl.rtnl_link_alloc_cache(sock, AF_UNSPEC, &links) &&
	    !nl.rtnl_addr_alloc_cache(sock, &addrs))
		nr = read_all(sock, links, addrs, interfaces);
	nl.nl_cache_free(addrs);
	nl.nl_cache_free(links);
	nl.nl_socket_free(sock);
	return nr;
}

#else /* built without libnl's headers */

size_t zcoll_netlink_interfaces(struct zcoll_interface **interfaces)
{
	*interfaces = NULL;
	return 0;
}

#endif
