// SPDX-License-Identifier: MIT
/* The cost model's figures follow the links, and its choice the figures. */
#include "comm/links.h"
#include "core/comm.h"

#undef KIB
#undef MIB
#include "../harness/selftest.h"
#include "../harness/net/cluster.h"

#define VETH_MBPS 10000

static long mbps(struct zcoll_wire wire)
{
	return (long)(wire.bandwidth * 8e-6 + 0.5);
}

static long ns(struct zcoll_wire wire)
{
	return (long)(wire.latency * 1e9 + 0.5);
}

TEST(figures_come_from_the_records)
{
	static const uint32_t trips[] = { 0, 0, 90000, 60, 40, 70 };
	const int size = ARRAY_SIZE(trips);
	struct zcoll_record *records = zcoll_records_map(-1, size, true);
	struct zcoll_av *av = zcoll_av_create(records, size);

	for (int rank = 0; rank < size; rank++) {
		records[rank].round_trip_us = trips[rank];
		records[rank].net_addr.links[0].speed = 25000;
		records[rank].net_addr.links[1] =
			(struct zcoll_link){ rank == 4 ? 200000 : 400000,
					     true };
	}
	EXPECT_EQ(30000, ns(zcoll_links_wire(av, size, 1)));
	EXPECT_EQ(25000, mbps(zcoll_links_wire(av, size, 3)));
	EXPECT_EQ(30000, ns(zcoll_links_wire(av, size, 3)));
	EXPECT_EQ(200000, mbps(zcoll_links_wire(av, size, 2)));
	EXPECT_EQ(400000, mbps(zcoll_links_wire(av, 4, 2)));
	EXPECT_EQ(2500, ns(zcoll_links_wire(av, size, 2)));
	/* Nothing is known of rail 2, and of the round trips of two ranks. */
	EXPECT_EQ(10000, mbps(zcoll_links_wire(av, size, 4)));
	EXPECT_EQ(4000, ns(zcoll_links_wire(av, 2, 1)));
	zcoll_av_free(av);
}

static struct zcoll_wire wire_of(const struct zcoll_comm *comm)
{
	return comm->multinode->topology.costs.network;
}

/* What rank 0 has seen. */
struct seen {
	struct zcoll_wire wire;
	int algorithm;
};

static void want_stats(struct rank *r)
{
	setenv("ZCOLL_STATS", "1", 1);
}

/* The algorithm by which a small scan runs. */
static int choice(struct zcoll_comm *comm)
{
	float data[256] = { 0 };

	CHECK_OK(zcoll_scan(comm, data, data, ARRAY_SIZE(data), ZCOLL_F32,
			    ZCOLL_SUM, NULL));
	CHECK_EQ(comm->plans.nr, 1);
	return list_first(&comm->plans.plans, struct zcoll_cached_plan, link)
		->steps.algorithm;
}

static void look(struct rank *r)
{
	struct seen *seen = r->shared;
	struct zcoll_comm *copy, *part;
	int algorithm = choice(r->comm);

	if (!r->rank)
		*seen = (struct seen){ wire_of(r->comm), algorithm };
	job_barrier(r);
	CHECK_EQ(ns(wire_of(r->comm)), ns(seen->wire));
	CHECK_EQ(mbps(wire_of(r->comm)), mbps(seen->wire));
	CHECK_OK(zcoll_dup(r->comm, &copy, NULL));
	CHECK_EQ(ns(wire_of(copy)), ns(seen->wire));
	CHECK_EQ(mbps(wire_of(copy)), mbps(seen->wire));
	CHECK_ALLREDUCE(copy, MEM_MALLOC, KIB, 1);
	CHECK_OK(zcoll_split(r->comm, r->rank / 2, 0, &part, NULL));
	CHECK_EQ(mbps(wire_of(part)),
		 r->rank < 2 ? VETH_MBPS : mbps(seen->wire));
	CHECK_OK(zcoll_destroy(part));
	CHECK_OK(zcoll_destroy(copy));
}

/* Few rounds are best on a fast link, and few bytes on a slow one. */
TEST(the_choice_follows_a_shaped_link)
{
	struct job job = { .body = look, .before_init = want_stats };
	struct seen fast, slow;

	CLUSTER();
	ASSERT_EQ(0, cluster_run(&job, "0123"));
	fast = *(struct seen *)job.shared;
	cluster_shell(
		3,
		"tc qdisc add dev eth0 root tbf rate 2mbit burst 64k latency 1s");
	ASSERT_EQ(0, cluster_run(&job, "0123"));
	slow = *(struct seen *)job.shared;
	EXPECT_EQ(VETH_MBPS, mbps(fast.wire));
	EXPECT_EQ(2, mbps(slow.wire));
	EXPECT_TRUE(mentions(job_stderr(&job, 0), " link_mbps=2"));
	EXPECT_EQ(ZCOLL_DIRECT, fast.algorithm);
	EXPECT_EQ(ZCOLL_DOUBLING, slow.algorithm);
}

static void note_wire(struct rank *r)
{
	((struct seen *)r->shared)->wire = wire_of(r->comm);
}

/* A refused call would settle ARP, and the bucket be full again by the next. */
static void wait_for_root(struct rank *r)
{
	if (r->rank)
		cluster_shell(
			0,
			"until ss -Hltn | grep -q :7700; do sleep 0.01; done");
}

/* A bucket that holds under two packets delays each one that follows another. */
TEST(latency_follows_a_shaped_link)
{
	struct job job = { .body = note_wire, .before_init = wait_for_root };

	CLUSTER();
	cluster_shell(
		0,
		"tc qdisc add dev eth0 root tbf rate 150kbit burst 1600 mpu 1500 latency 5s");
	ASSERT_EQ(0, cluster_run(&job, "01"));
	EXPECT_GE(ns(((struct seen *)job.shared)->wire), 1000000);
}

TEST_HARNESS_MAIN
