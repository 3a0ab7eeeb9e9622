// SPDX-License-Identifier: MIT
/* The choice and the order of rails, on given interfaces and distances. */
#include <net/if_arp.h>

#include <kselftest_harness.h>

#undef ARRAY_SIZE
#include "boot/rails/netlink.h"
#include "boot/rails/rails.h"

static struct zcoll_interface given[8];
static size_t nr_given;

/* Takes the place of the library's. */
size_t zcoll_netlink_interfaces(struct zcoll_interface **interfaces)
{
	*interfaces = malloc(sizeof(given));
	if (!*interfaces)
		return 0;
	memcpy(*interfaces, given, sizeof(given));
	return nr_given;
}

static void give(const char *network, const char *kind, unsigned int medium,
		 uint32_t speed)
{
	struct zcoll_interface *one = &given[nr_given++];

	*one = (struct zcoll_interface){ .index = (int)nr_given,
					 .medium = medium,
					 .speed = speed };
	snprintf(one->kind, sizeof(one->kind), "%s", kind);
	zcoll_network_parse(network, &one->address, &one->prefix);
}

static struct zcoll_net_addr offer_from(size_t met)
{
	struct zcoll_net_addr net_addr = { 0 };

	unsetenv("ZCOLL_INTERFACES");
	zcoll_rails_find_candidates(&net_addr, given[met].address);
	return net_addr;
}

TEST(only_equals_are_offered)
{
	struct zcoll_net_addr net_addr;

	give("10.0.0.1/24", "", ARPHRD_ETHER, 100000);
	give("10.0.1.1/24", "", ARPHRD_ETHER, 1000);
	give("10.0.2.1/24", "", ARPHRD_INFINIBAND, 100000);
	give("10.0.3.1/24", "bond", ARPHRD_ETHER, 100000);
	give("10.0.0.2/24", "", ARPHRD_ETHER, 100000);
	give("10.0.5.1/24", "", ARPHRD_ETHER, 100000);
	give("10.0.6.1/24", "", ARPHRD_ETHER, 0);
	give("10.0.7.1/24", "", ARPHRD_ETHER, 0);
	net_addr = offer_from(0);
	ASSERT_EQ(2, net_addr.nr_rails);
	EXPECT_TRUE(zcoll_address_within(&net_addr.addresses[1],
					 &given[5].address, 128));
	EXPECT_EQ(1, offer_from(1).nr_rails);
	EXPECT_EQ(1, offer_from(6).nr_rails);
}

/* Node @node has a slow route to the root, and RDMA ports of these @speeds. */
static struct zcoll_record node_with(int node, const uint32_t speeds[3])
{
	struct zcoll_record record = {
		.net_addr = { .uses_rdma_ports = 1 },
		.node = node,
	};

	nr_given = 0;
	for (int i = 0; i < 4; i++) {
		char network[32];

		snprintf(network, sizeof(network), "10.0.%d.%d/24", i,
			 node + 1);
		if (!i)
			give(network, "", ARPHRD_ETHER, 1000);
		else if (speeds[i - 1])
			give(network, "ipoib", ARPHRD_INFINIBAND,
			     speeds[i - 1]);
	}
	unsetenv("ZCOLL_INTERFACES");
	zcoll_rails_find_candidates(&record.net_addr, given[0].address);
	return record;
}

/*
 * The rails of two such nodes, with a digit for each network, counted from 1.
 * A 0 comes before the spare.
 */
static int rails_of(const uint32_t first[3], const uint32_t second[3])
{
	struct zcoll_record records[] = { node_with(0, first),
					  node_with(1, second) };
	int digits = 0;

	if (zcoll_rails_agree(records, 2))
		return -1;
	for (int i = 0; i < records->net_addr.nr_rails; i++) {
		const uint8_t *ours =
			records[0].net_addr.addresses[i].ip.s6_addr;
		const uint8_t *theirs =
			records[1].net_addr.addresses[i].ip.s6_addr;

		if (ours[14] != theirs[14] || theirs[15] != 2)
			return -1;
		if (records->net_addr.spare_rails & BIT(i))
			digits *= 10;
		digits = 10 * digits + ours[14] + 1;
	}
	return digits;
}

TEST(the_fastest_rdma_ports_that_all_have_are_the_rails)
{
	const uint32_t mixed[] = { 100000, 400000, 400000 };
	const uint32_t lacking[] = { 100000, 0, 0 };
	const uint32_t degraded[] = { 100000, 200000, 400000 };
	const uint32_t none[] = { 0, 0, 0 };

	EXPECT_EQ(3401, rails_of(mixed, mixed));
	EXPECT_EQ(201, rails_of(mixed, lacking));
	EXPECT_EQ(401, rails_of(mixed, degraded));
	EXPECT_EQ(1, rails_of(mixed, none));
}

/* The order as a number, with a digit for each rail, counted from 1. */
static int order(const struct zcoll_net_addr *a, const struct zcoll_net_addr *b,
		 unsigned int turn, unsigned int home)
{
	uint8_t rails[ZCOLL_MAX_RAILS];
	int digits = 0;

	zcoll_rails_order(a, b, turn, home, rails);
	for (int i = 0; i < a->nr_rails; i++)
		digits = 10 * digits + rails[i] + 1;
	return digits;
}

TEST(rails_go_by_distance_and_then_in_turn)
{
	const struct zcoll_net_addr unbound = { .nr_rails = 4 };
	const struct zcoll_net_addr left = { .nr_rails = 4,
					     .distances = { 10, 10, 21, 32 } };
	const struct zcoll_net_addr right = { .nr_rails = 4,
					      .distances = { 32, 21, 10, 12 } };

	EXPECT_EQ(1234, order(&unbound, &unbound, 0, 0));
	EXPECT_EQ(4123, order(&unbound, &unbound, 1, 6));
	EXPECT_EQ(1234, order(&left, &left, 0, 0));
	EXPECT_EQ(2134, order(&left, &left, 1, 0));
	EXPECT_EQ(2341, order(&left, &left, 0, 1));
	EXPECT_EQ(3421, order(&right, &unbound, 0, 0));
	EXPECT_EQ(2314, order(&left, &right, 0, 0));
	EXPECT_EQ(2314, order(&right, &left, 0, 0));
}

TEST_HARNESS_MAIN
