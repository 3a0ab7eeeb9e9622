// SPDX-License-Identifier: MIT
/* Choosing which of this node's addresses a rank proposes as rails. */
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "base/settings.h"
#include "boot/rails/netlink.h"
#include "boot/rails/rails.h"
#include "boot/rails/rdma_ports.h"

/**
 * struct selection - the candidates chosen so far
 * @all: the node's addresses
 * @end: the end of @all
 * @route: the address on the route to the root
 * @taken: the candidates, each on a different interface
 * @nr: entries in use in @taken
 */
struct selection {
	const struct zcoll_interface *all, *end;
	struct zcoll_address route;
	const struct zcoll_interface *taken[ZCOLL_MAX_RAILS];
	size_t nr;
};

#define for_each_address(one, sel)                           \
	for (const struct zcoll_interface *one = (sel)->all; \
	     (one) < (sel)->end; (one)++)

static bool is_taken(const struct selection *sel,
		     const struct zcoll_interface *one)
{
	for (size_t i = 0; i < sel->nr; i++)
		if (sel->taken[i]->index == one->index)
			return true;
	return false;
}

static void take(struct selection *sel, const struct zcoll_interface *one)
{
	if (sel->nr < ZCOLL_MAX_RAILS && !is_taken(sel, one))
		sel->taken[sel->nr++] = one;
}

static bool has_route_family(const struct zcoll_interface *one,
			     const struct selection *sel)
{
	return IN6_IS_ADDR_V4MAPPED(&one->address.ip) ==
	       IN6_IS_ADDR_V4MAPPED(&sel->route.ip);
}

/*
 * The best address of @one's interface: one of @route's family, if it has any.
 */
static const struct zcoll_interface *best_of(const struct selection *sel,
					     const struct zcoll_interface *one)
{
	for_each_address(other, sel)
		if (other->index == one->index && has_route_family(other, sel))
			return other;
	return one;
}

/* Other virtual devices have no physical link, or share another's. */
static bool has_own_link(const struct zcoll_interface *one)
{
	static const char *const kinds[] = { "", "bond", "ipoib", "team",
					     "veth" };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (!strcmp(one->kind, kinds[i]))
			return true;
	return false;
}

static bool is_alike(const struct zcoll_interface *one,
		     const struct zcoll_interface *first)
{
	return has_own_link(one) && !strcmp(one->kind, first->kind) &&
	       one->medium == first->medium && one->speed &&
	       one->speed == first->speed;
}

/* The kernel would route a second interface of a subnet through the first. */
static bool is_new_network(const struct selection *sel,
			   const struct zcoll_interface *one)
{
	for (size_t i = 0; i < sel->nr; i++)
		if (zcoll_address_within(&one->address, &sel->taken[i]->address,
					 min_size(one->prefix,
						  sel->taken[i]->prefix)))
			return false;
	return true;
}

static void take_alike(struct selection *sel)
{
	for_each_address(one, sel)
		if (!sel->nr &&
		    IN6_ARE_ADDR_EQUAL(&one->address.ip, &sel->route.ip))
			take(sel, one);
	for_each_address(one, sel) {
		const struct zcoll_interface *best = best_of(sel, one);

		if (sel->nr && is_alike(best, sel->taken[0]) &&
		    is_new_network(sel, best))
			take(sel, best);
	}
}

/* The fastest RDMA port that is on a new network, or NULL. */
static const struct zcoll_interface *next_rdma_port(const struct selection *sel)
{
	const struct zcoll_interface *fastest = NULL;

	for_each_address(one, sel) {
		if (one->rdma_speed > (fastest ? fastest->rdma_speed : 0) &&
		    one == best_of(sel, one) && !is_taken(sel, one) &&
		    is_new_network(sel, one))
			fastest = one;
	}
	return fastest;
}

static void take_rdma_ports(struct selection *sel,
			    struct zcoll_net_addr *net_addr)
{
	const struct zcoll_interface *one;

	for (sel->nr = 0;
	     sel->nr < ZCOLL_MAX_RAILS && (one = next_rdma_port(sel));) {
		net_addr->rdma_candidates[sel->nr] =
			(struct zcoll_rdma_candidate){
				.ip = one->address.ip,
				.speed = one->rdma_speed,
				.prefix = one->prefix,
			};
		take(sel, one);
	}
}

/* A whole name means that interface alone, so eth1 does not bring in eth10. */
static void take_word(struct selection *sel, const char *word)
{
	struct zcoll_address network;
	unsigned int prefix;
	bool is_network = zcoll_network_parse(word, &network, &prefix);
	size_t len = strlen(word) + !!if_nametoindex(word);

	for_each_address(one, sel) {
		if (is_network &&
		    zcoll_address_within(&one->address, &network, prefix))
			take(sel, one);
		else if (!is_network && !strncmp(one->name, word, len))
			take(sel, best_of(sel, one));
	}
}

static void take_listed(struct selection *sel, const char *list)
{
	while (*(list += strspn(list, ZCOLL_LIST_SEPARATORS))) {
		size_t len = strcspn(list, ZCOLL_LIST_SEPARATORS);
		char word[ZCOLL_ADDRESS_TEXT] = "";

		if (len < sizeof(word))
			take_word(sel, memcpy(word, list, len));
		list += len;
	}
}

static struct zcoll_link link_of(const struct zcoll_interface *one)
{
	struct zcoll_link link = { one->rdma_speed ?: one->speed,
				   !!one->rdma_speed };

	if (one->shaped_speed &&
	    (!link.speed || one->shaped_speed < link.speed))
		link.speed = one->shaped_speed;
	return link;
}

static void write_candidates(const struct selection *sel,
			     struct zcoll_net_addr *net_addr)
{
	for (size_t i = 0; i < sel->nr; i++) {
		const struct zcoll_interface *one = sel->taken[i];

		net_addr->addresses[i].ip = one->address.ip;
		net_addr->addresses[i].port = net_addr->addresses[0].port;
		net_addr->prefixes[i] = one->prefix;
		net_addr->links[i] = link_of(one);
	}
	net_addr->nr_rails = net_addr->chosen ? sel->nr : max_size(sel->nr, 1);
}

void zcoll_rails_find_candidates(struct zcoll_net_addr *net_addr,
				 struct zcoll_address route)
{
	const char *list = zcoll_getenv("ZCOLL_INTERFACES");
	struct selection sel = { .route = route };
	struct zcoll_interface *all;
	size_t nr;

	/*
	 * The server chooses again for ranks that connected by loopback, unless
	 * they had ZCOLL_INTERFACES.
	 */
	if (net_addr->chosen)
		return;
	net_addr->addresses[0].ip = route.ip;
	net_addr->nr_rails = 1;
	net_addr->chosen = !!list;
	if (!list && zcoll_address_is_loopback(&route))
		return;
	nr = zcoll_netlink_interfaces(&all);
	sel.all = all;
	sel.end = nr ? all + nr : all;
	if (list)
		take_listed(&sel, list);
	else
		take_alike(&sel);
	if (net_addr->uses_rdma_ports)
		zcoll_rdma_ports_find(all, nr);
	write_candidates(&sel, net_addr);
	if (!list && net_addr->uses_rdma_ports)
		take_rdma_ports(&sel, net_addr);
	free(all);
}
