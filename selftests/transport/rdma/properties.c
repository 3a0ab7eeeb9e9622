// SPDX-License-Identifier: MIT
/*
 * The whole API over RDMA, on two nodes of two ranks or three of one. Results
 * are held to the reference that those of path tcp are held to.
 */
#include <zcoll/channel.h>

#include "../../harness/selftest.h"
#include "../../harness/coll/medley.h"
#include "../../harness/net/site.h"

static uint64_t seed;

/* Each is either side of a limit: of a packet, and of being lent. */
static void pass_round(struct rank *r)
{
	static const size_t counts[] = { 0,	      1,	   2 * KIB,
					 2 * KIB + 1, 8 * KIB - 1, 8 * KIB,
					 33 * KIB };
	int step = r->size / site_nodes;
	int next = (r->rank + step) % r->size;
	int before = (r->rank + r->size - step) % r->size;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		struct sum sum = sum_make(r, r->comm, counts[i], i);
		struct zcoll_envelope envelope;
		const struct zcoll_message both[] = {
			{ ZCOLL_SEND, next, (int)i, ZCOLL_F32, sum.in.data,
			  sum.count },
			{ ZCOLL_RECV, ZCOLL_ANY_SOURCE, (int)i, ZCOLL_F32,
			  sum.out.data, sum.count, .envelope = &envelope },
		};

		CHECK_OK(zcoll_batch(r->comm, both, 2, NULL));
		CHECK_EQ(envelope.rank, before);
		CHECK_VALUES(sum.out.data, sum.count, before, i);
		sum_free(&sum);
	}
}

/* They start in opposite orders, and share the connections. */
static void run_at_once(struct rank *r)
{
	struct zcoll_comm *comms[3];
	struct sum sums[ARRAY_SIZE(comms)];

	comms[0] = dup_of(r->comm);
	comms[1] = dup_of(r->comm);
	CHECK_OK(zcoll_split(r->comm, r->rank % 2, -r->rank, &comms[2], NULL));
	for (size_t n = 0; n < ARRAY_SIZE(comms); n++) {
		size_t i = site_node % 2 ? n : ARRAY_SIZE(comms) - 1 - n;

		sums[i] = sum_make(r, comms[i], 1 + i * SUM_COUNT, i);
		sum_start(&sums[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(comms); i++) {
		sum_finish(&sums[i]);
		CHECK_OK(zcoll_destroy(comms[i]));
	}
}

/* From the first rank to the last, which cut their buffers differently. */
static void use_a_channel(struct rank *r)
{
	struct buffer data = buffer_alloc(MEM_MALLOC, 512 * KIB, 0);
	struct zcoll_stats stats = { .size = sizeof(stats) };
	size_t cut = r->rank ? 1000 : 300 * KIB;
	const struct zcoll_span blobs[] = { { data.data, cut },
					    { (char *)data.data + cut,
					      data.bytes - cut } };
	struct zcoll_channel *channel = NULL;
	struct zcoll_id id;

	if (!r->rank)
		CHECK_OK(zcoll_id_create(&id));
	CHECK_OK(zcoll_broadcast(r->comm, &id, &id, sizeof(id), ZCOLL_U8, 0,
				 NULL));
	if (!r->rank) {
		CHECK_OK(zcoll_channel_open(&channel, &id, ZCOLL_SENDER, NULL));
		values_fill(data.data, data.bytes / sizeof(float), 0, 1);
		CHECK_OK(zcoll_channel_send(channel, blobs, 2, NULL));
	} else if (r->rank == r->size - 1) {
		CHECK_OK(zcoll_channel_open(&channel, &id, ZCOLL_RECEIVER,
					    NULL));
		CHECK_OK(zcoll_channel_recv(channel, blobs, 2, NULL));
		CHECK_VALUES(data.data, data.bytes / sizeof(float), 0, 1);
		CHECK_OK(zcoll_channel_get_stats(channel, &stats));
		CHECK_GE(stats.bytes[site_path()] - stats.staged, data.bytes);
	}
	if (channel)
		CHECK_OK(zcoll_channel_destroy(channel));
	buffer_free(&data);
}

static void everything(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	struct medley medley = {
		.rounds = 1,
		.bytes = 256 * KIB,
		.halvings = 7,
		.paths = ACROSS_NODES | PATH_BIT(ZCOLL_PATH_SHM) |
			 PATH_BIT(site_path()),
	};
	struct zcoll_stats delta;

	CHECK_OK(zcoll_broadcast(r->comm, &seed, &medley.seed, 1, ZCOLL_U64, 0,
				 NULL));
	medley_run(r, &medley);
	pass_round(r);
	run_at_once(r);
	use_a_channel(r);
	delta = path_delta(&mark);
	CHECK_EQ(delta.bytes[ZCOLL_PATH_TCP], 0);
	CHECK(delta.staged && delta.staged < delta.bytes[site_path()]);
	CHECK_OK(zcoll_shutdown(r->comm, NULL));
}

#define TEST_PATHS(name, ...)                                    \
	TEST(name)                                               \
	{                                                        \
		seed = site_node ? 0 : test_seed();              \
		RUN_SITE(.paths = { __VA_ARGS__ },               \
			 .ranks_each = site_nodes == 2 ? 2 : 1,  \
			 .all_rails = true, .body = everything); \
	}

TEST_PATHS(on_rdma, "rdma", "rdma", "rdma")
TEST_PATHS(on_verbs, "verbs", "verbs", "verbs")
TEST_PATHS(mixed, "rdma", "verbs", "rdma")

TEST_HARNESS_MAIN
