// SPDX-License-Identifier: MIT
/* The choice and the order of rails, on given interfaces and distances. */
#include <net/if_arp.h>

#include <kselftest_harness.h>

#undef ARRAY_SIZE
#include "boot/netlink.h"
#include "boot/rails.h"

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

static struct zcoll_contact offer_from(size_t met)
{
	struct zcoll_contact contact = { .numa_node = -1 };

	unsetenv("ZCOLL_INTERFACES");
	zcoll_rails_offer(&contact, given[met].address);
	return contact;
}

TEST(only_equals_are_offered)
{
	struct zcoll_contact contact;

	give("10.0.0.1/24", "", ARPHRD_ETHER, 100000);
	give("10.0.1.1/24", "", ARPHRD_ETHER, 1000);
	give("10.0.2.1/24", "", ARPHRD_INFINIBAND, 100000);
	give("10.0.3.1/24", "bond", ARPHRD_ETHER, 100000);
	give("10.0.0.2/24", "", ARPHRD_ETHER, 100000);
	give("10.0.5.1/24", "", ARPHRD_ETHER, 100000);
	give("10.0.6.1/24", "", ARPHRD_ETHER, 0);
	give("10.0.7.1/24", "", ARPHRD_ETHER, 0);
	contact = offer_from(0);
	ASSERT_EQ(2, contact.nr_rails);
	EXPECT_TRUE(zcoll_address_within(&contact.addresses[1],
					 &given[5].address, 128));
	EXPECT_EQ(1, offer_from(1).nr_rails);
	EXPECT_EQ(1, offer_from(6).nr_rails);
}

/* The order as a number, with a digit for each rail, counted from 1. */
static int order(const struct zcoll_contact *a, const struct zcoll_contact *b,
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
	const struct zcoll_contact unbound = { .nr_rails = 4 };
	const struct zcoll_contact left = { .nr_rails = 4,
					    .distances = { 10, 10, 21, 32 } };
	const struct zcoll_contact right = { .nr_rails = 4,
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
