// SPDX-License-Identifier: MIT
/* Which of this node's addresses a rank offers as rails. */
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "base/settings.h"
#include "boot/rails/netlink.h"
#include "topo/numa.h"
#include "boot/rails/rails.h"
#include "boot/rails/rdma_ports.h"

/**
 * struct offer
 * @all: the node's addresses
 * @end: of those
 * @met: the one on the route to the root
 * @taken: so far, each of another interface
 * @nr: how many
 */
struct offer {
	const struct zcoll_interface *all, *end;
	struct zcoll_address met;
	const struct zcoll_interface *taken[ZCOLL_MAX_RAILS];
	size_t nr;
};

#define for_each_address(one, offer)                           \
	for (const struct zcoll_interface *one = (offer)->all; \
	     (one) < (offer)->end; (one)++)

static bool is_taken(const struct offer *offer,
		     const struct zcoll_interface *one)
{
	for (size_t i = 0; i < offer->nr; i++)
		if (offer->taken[i]->index == one->index)
			return true;
	return false;
}

static void take(struct offer *offer, const struct zcoll_interface *one)
{
	if (offer->nr < ZCOLL_MAX_RAILS && !is_taken(offer, one))
		offer->taken[offer->nr++] = one;
}

static bool is_of_family(const struct zcoll_interface *one,
			 const struct offer *offer)
{
	return IN6_IS_ADDR_V4MAPPED(&one->address.ip) ==
	       IN6_IS_ADDR_V4MAPPED(&offer->met.ip);
}

/* The address that stands for @one's interface: of the meeting's family, if any. */
static const struct zcoll_interface *best_of(const struct offer *offer,
					     const struct zcoll_interface *one)
{
	for_each_address(other,
			 offer) if (other->index == one->index &&
				    is_of_family(other, offer)) return other;
	return one;
}

/* Other virtual devices lead nowhere, or share another's wire. */
static bool has_own_wire(const struct zcoll_interface *one)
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
	return has_own_wire(one) && !strcmp(one->kind, first->kind) &&
	       one->medium == first->medium && one->speed &&
	       one->speed == first->speed;
}

/* The kernel would route a second interface of a subnet through the first. */
static bool is_new_network(const struct offer *offer,
			   const struct zcoll_interface *one)
{
	for (size_t i = 0; i < offer->nr; i++)
		if (zcoll_address_within(
			    &one->address, &offer->taken[i]->address,
			    min_size(one->prefix, offer->taken[i]->prefix)))
			return false;
	return true;
}

static void take_alike(struct offer *offer)
{
	for_each_address(one, offer) if (!offer->nr &&
					 IN6_ARE_ADDR_EQUAL(&one->address.ip,
							    &offer->met.ip))
		take(offer, one);
	for_each_address(one, offer)
	{
		const struct zcoll_interface *best = best_of(offer, one);

		if (offer->nr && is_alike(best, offer->taken[0]) &&
		    is_new_network(offer, best))
			take(offer, best);
	}
}

/* The fastest RDMA port that is on a new network, or NULL. */
static const struct zcoll_interface *next_rdma_port(const struct offer *offer)
{
	const struct zcoll_interface *fastest = NULL;

	for_each_address(one, offer)
	{
		if (one->rdma_speed > (fastest ? fastest->rdma_speed : 0) &&
		    one == best_of(offer, one) && !is_taken(offer, one) &&
		    is_new_network(offer, one))
			fastest = one;
	}
	return fastest;
}

static void offer_rdma_ports(struct offer *offer,
			     struct zcoll_net_addr *net_addr)
{
	const struct zcoll_interface *one;

	for (offer->nr = 0;
	     offer->nr < ZCOLL_MAX_RAILS && (one = next_rdma_port(offer));) {
		net_addr->rdma_offers[offer->nr] = (struct zcoll_rdma_offer){
			.ip = one->address.ip,
			.speed = one->rdma_speed,
			.prefix = one->prefix,
			.distance = zcoll_numa_distance(net_addr->numa_node,
							one->name, one->index),
		};
		take(offer, one);
	}
}

/* A whole name means that interface alone, so eth1 does not bring in eth10. */
static void take_word(struct offer *offer, const char *word)
{
	struct zcoll_address network;
	unsigned int prefix;
	bool is_network = zcoll_network_parse(word, &network, &prefix);
	size_t len = strlen(word) + !!if_nametoindex(word);

	for_each_address(one, offer)
	{
		if (is_network &&
		    zcoll_address_within(&one->address, &network, prefix))
			take(offer, one);
		else if (!is_network && !strncmp(one->name, word, len))
			take(offer, best_of(offer, one));
	}
}

static void take_listed(struct offer *offer, const char *list)
{
	while (*(list += strspn(list, ZCOLL_LIST_SEPARATORS))) {
		size_t len = strcspn(list, ZCOLL_LIST_SEPARATORS);
		char word[ZCOLL_ADDRESS_TEXT] = "";

		if (len < sizeof(word))
			take_word(offer, memcpy(word, list, len));
		list += len;
	}
}

static void write_offer(const struct offer *offer,
			struct zcoll_net_addr *net_addr)
{
	bool known = true;

	for (size_t i = 0; i < offer->nr; i++) {
		const struct zcoll_interface *one = offer->taken[i];

		net_addr->addresses[i].ip = one->address.ip;
		net_addr->addresses[i].port = net_addr->addresses[0].port;
		net_addr->prefixes[i] = one->prefix;
		net_addr->distances[i] = zcoll_numa_distance(
			net_addr->numa_node, one->name, one->index);
		known &= !!net_addr->distances[i];
	}
	/* Or an unknown distance would count as the shortest. */
	if (!known)
		memset(net_addr->distances, 0, sizeof(net_addr->distances));
	net_addr->nr_rails = net_addr->chosen ? offer->nr :
						max_size(offer->nr, 1);
}

void zcoll_rails_find_candidates(struct zcoll_net_addr *net_addr,
				 struct zcoll_address met)
{
	const char *list = zcoll_getenv("ZCOLL_INTERFACES");
	struct offer offer = { .met = met };
	struct zcoll_interface *all;
	size_t nr;

	/* The host offers again for those who came by loopback, unless they chose. */
	if (net_addr->chosen)
		return;
	net_addr->addresses[0].ip = met.ip;
	net_addr->nr_rails = 1;
	net_addr->chosen = !!list;
	if (!list && zcoll_address_is_loopback(&met))
		return;
	nr = zcoll_netlink_interfaces(&all);
	offer.all = all;
	offer.end = nr ? all + nr : all;
	if (list)
		take_listed(&offer, list);
	else
		take_alike(&offer);
	write_offer(&offer, net_addr);
	if (!list && net_addr->rdma_port) {
		zcoll_rdma_ports_find(all, nr);
		offer_rdma_ports(&offer, net_addr);
	}
	free(all);
}
