// SPDX-License-Identifier: MIT
/*
 * Deriving a job's rails from all ranks' candidates, and ordering them for a
 * pair of ranks.
 */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "boot/rails/rails.h"

/* An address, and the node that has it. */
struct node_ip {
	struct in6_addr ip;
	uint64_t node;
};

static int compare_ips(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct in6_addr));
}

/* False if two nodes have the same address, as they do on a private bridge. */
static bool are_distinct(struct node_ip *ips, int size)
{
	qsort(ips, size, sizeof(*ips), compare_ips);
	for (int i = 1; i < size; i++)
		if (!compare_ips(&ips[i - 1], &ips[i]) &&
		    ips[i - 1].node != ips[i].node)
			return false;
	return true;
}

static void swap_bytes(uint8_t *a, uint8_t *b)
{
	uint8_t kept = *a;

	*a = *b;
	*b = kept;
}

static void swap_candidates(struct zcoll_net_addr *net_addr, int i, int j)
{
	struct zcoll_address kept = net_addr->addresses[i];
	struct zcoll_link link = net_addr->links[i];

	net_addr->links[i] = net_addr->links[j];
	net_addr->links[j] = link;
	net_addr->addresses[i] = net_addr->addresses[j];
	net_addr->addresses[j] = kept;
	swap_bytes(&net_addr->prefixes[i], &net_addr->prefixes[j]);
	swap_bytes(&net_addr->distances[i], &net_addr->distances[j]);
}

/*
 * The first candidate of @net_addr from @from on that is in the network, or -1.
 */
static int find_candidate(const struct zcoll_net_addr *net_addr, int from,
			  const struct zcoll_address *network,
			  unsigned int prefix)
{
	for (int i = from; prefix && i < net_addr->nr_rails; i++)
		if (net_addr->prefixes[i] == prefix &&
		    zcoll_address_within(&net_addr->addresses[i], network,
					 prefix))
			return i;
	return -1;
}

/* Makes rank 0's @candidate the next @rail, if all nodes are on its network. */
static bool take_network(struct zcoll_record *records, int size, int candidate,
			 int rail, struct node_ip *ips)
{
	struct zcoll_address network = records->net_addr.addresses[candidate];
	unsigned int prefix = records->net_addr.prefixes[candidate];

	for (int rank = 0; rank < size; rank++) {
		const struct zcoll_net_addr *net_addr = &records[rank].net_addr;
		int i = find_candidate(net_addr, rail, &network, prefix);

		if (i < 0)
			return false;
		ips[rank] = (struct node_ip){ net_addr->addresses[i].ip,
					      records[rank].node };
	}
	if (!are_distinct(ips, size))
		return false;
	for (int rank = 0; rank < size; rank++) {
		struct zcoll_net_addr *net_addr = &records[rank].net_addr;

		swap_candidates(net_addr, rail,
				find_candidate(net_addr, rail, &network,
					       prefix));
	}
	return true;
}

/* @net_addr's RDMA port on the same network as @model, or NULL. */
static const struct zcoll_rdma_candidate *
find_rdma_candidate(const struct zcoll_net_addr *net_addr,
		    const struct zcoll_rdma_candidate *model)
{
	const struct zcoll_address network = { .ip = model->ip };

	for (int i = 0; model->prefix && i < ZCOLL_MAX_RAILS; i++) {
		const struct zcoll_rdma_candidate *candidate =
			&net_addr->rdma_candidates[i];
		const struct zcoll_address address = { .ip = candidate->ip };

		if (candidate->speed && candidate->prefix == model->prefix &&
		    zcoll_address_within(&address, &network, candidate->prefix))
			return candidate;
	}
	return NULL;
}

/* The speed of the slowest port on @model's network; 0 unless all have one. */
static uint32_t network_speed(const struct zcoll_record *records, int size,
			      const struct zcoll_rdma_candidate *model,
			      struct node_ip *ips)
{
	uint32_t speed = model->speed;

	for (int rank = 0; rank < size; rank++) {
		const struct zcoll_rdma_candidate *candidate =
			find_rdma_candidate(&records[rank].net_addr, model);

		if (!candidate)
			return 0;
		speed = min_size(speed, candidate->speed);
		ips[rank] =
			(struct node_ip){ candidate->ip, records[rank].node };
	}
	return are_distinct(ips, size) ? speed : 0;
}

/* With @spare, the route to the root follows as the last rail. */
static void set_rdma_rails(struct zcoll_net_addr *net_addr,
			   const struct zcoll_rdma_candidate *const *models,
			   int nr, bool spare)
{
	uint16_t port = net_addr->addresses[0].port;
	bool known = true;

	if (spare)
		swap_candidates(net_addr, 0, nr);
	net_addr->spare_rails = spare << nr;
	for (int rail = 0; rail < nr; rail++) {
		const struct zcoll_rdma_candidate *candidate =
			find_rdma_candidate(net_addr, models[rail]);

		net_addr->addresses[rail] =
			(struct zcoll_address){ candidate->ip, port };
		net_addr->prefixes[rail] = candidate->prefix;
		net_addr->distances[rail] = candidate->distance;
		net_addr->links[rail] =
			(struct zcoll_link){ candidate->speed, true };
		known &= !!candidate->distance;
	}
	/* Otherwise an unknown distance would count as the shortest. */
	if (!known)
		memset(net_addr->distances, 0, sizeof(net_addr->distances));
}

/* Makes rails of the fastest RDMA networks that all are on. Returns how many. */
static int take_rdma_networks(struct zcoll_record *records, int size,
			      struct node_ip *ips)
{
	const struct zcoll_rdma_candidate *models[ZCOLL_MAX_RAILS];
	uint32_t best = 1;
	int nr = 0;
	bool spare;

	for (int i = 0; i < ZCOLL_MAX_RAILS; i++) {
		const struct zcoll_rdma_candidate *model =
			&records->net_addr.rdma_candidates[i];
		uint32_t speed = network_speed(records, size, model, ips);

		if (speed > best) {
			best = speed;
			nr = 0;
		}
		if (speed == best)
			models[nr++] = model;
	}
	spare = nr && nr < ZCOLL_MAX_RAILS;
	for (int rail = 0; rail < nr; rail++)
		spare &= !IN6_ARE_ADDR_EQUAL(
			&models[rail]->ip, &records->net_addr.addresses[0].ip);
	for (int rank = 0; nr && rank < size; rank++)
		set_rdma_rails(&records[rank].net_addr, models, nr, spare);
	return nr + spare;
}

/*
 * For chosen interfaces with no network in common: assume that routers join the
 * first interfaces of all nodes, then the second ones, and so on. Returns how
 * many.
 */
static int count_routed(const struct zcoll_record *records, int size)
{
	const struct zcoll_net_addr *first = &records->net_addr;
	int nr = ZCOLL_MAX_RAILS;

	for (int rank = 0; rank < size; rank++) {
		const struct zcoll_net_addr *net_addr = &records[rank].net_addr;

		nr = net_addr->chosen ? (int)min_size(nr, net_addr->nr_rails) :
					0;
		for (int i = 0; i < nr; i++)
			if (records[rank].node != records->node &&
			    IN6_ARE_ADDR_EQUAL(&net_addr->addresses[i].ip,
					       &first->addresses[i].ip))
				nr = i;
	}
	return nr;
}

/* Returns how many rails there are, or an error. */
static int find_rails(struct zcoll_record *records, int size)
{
	struct node_ip *ips;
	int nr = 1, nr_rdma;

	for (int rank = 0; rank < size; rank++) {
		const struct zcoll_net_addr *net_addr = &records[rank].net_addr;

		if (net_addr->nr_rails > ZCOLL_MAX_RAILS)
			return zcoll_error(-EPROTO,
					   "rank %d on %s offers %u rails",
					   rank, net_addr->host,
					   net_addr->nr_rails);
		if (!net_addr->nr_rails)
			return zcoll_error(
				-ENODEV,
				"ZCOLL_INTERFACES of rank %d on %s matches no interface that is up and has an address, or that node lacks libnl-route-3",
				rank, net_addr->host);
		/* Otherwise the routes to the root make rail 0, wherever they lie. */
		if (net_addr->chosen)
			nr = 0;
	}
	ips = calloc(size, sizeof(*ips));
	if (!ips)
		return zcoll_no_memory();
	nr_rdma = take_rdma_networks(records, size, ips);
	for (int candidate = nr;
	     !nr_rdma && candidate < records->net_addr.nr_rails; candidate++)
		nr += take_network(records, size, candidate, nr, ips);
	free(ips);
	nr = nr_rdma ?: nr ?: count_routed(records, size);
	if (!nr)
		return zcoll_error(
			-ENETUNREACH,
			"ZCOLL_INTERFACES leaves no network that all nodes are on, each with an address of its own");
	return nr;
}

static bool spans_nodes(const struct zcoll_record *records, int size)
{
	for (int rank = 1; rank < size; rank++)
		if (records[rank].node != records->node)
			return true;
	return false;
}

int zcoll_rails_agree(struct zcoll_record *records, int size)
{
	int nr = spans_nodes(records, size) ? find_rails(records, size) : 1;

	if (nr < 0)
		return nr;
	for (int rank = 0; rank < size; rank++)
		records[rank].net_addr.nr_rails = nr;
	return 0;
}

void zcoll_rails_order(const struct zcoll_net_addr *a,
		       const struct zcoll_net_addr *b, unsigned int turn,
		       unsigned int home, uint8_t *rails)
{
	unsigned int nr = a->nr_rails, keys[ZCOLL_MAX_RAILS];

	for (unsigned int rail = 0; rail < nr; rail++)
		keys[rail] = (a->distances[rail] + b->distances[rail]) * nr +
			     (rail + nr - turn % nr) % nr;
	for (unsigned int rail = 0; rail < nr; rail++) {
		unsigned int place = 0;

		for (unsigned int other = 0; other < nr; other++)
			place += keys[other] < keys[rail];
		rails[(place + nr - home % nr) % nr] = rail;
	}
}
