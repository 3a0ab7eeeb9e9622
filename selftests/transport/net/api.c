// SPDX-License-Identifier: MIT
/* Messages, requests, communicators and channels across nodes. */
#include <time.h>

#include <zcoll/channel.h>

#include "../../harness/sum.h"
#include "../../harness/host.h"
#include "../../harness/selftest.h"
#include "../../harness/net/cluster.h"

static void pass_round(struct rank *r)
{
	static const size_t counts[] = {
		0, 1, 1000, 64 * KIB, 64 * KIB + 1, 3 * MIB
	};
	int next = (r->rank + 1) % r->size,
	    before = (r->rank + r->size - 1) % r->size;
	struct path_mark mark = path_mark(r->comm);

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
	if (r->rank != 1)
		CHECK_TCP(&mark, 12 * MIB);
	CHECK_OK(zcoll_shutdown(r->comm, NULL));
}

TEST(messages_of_all_sizes)
{
	CLUSTER();
	RUN_ON("0012", .body = pass_round);
}

/* Far more than the window, before the first receive; then the sender exits. */
static void flood(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, 4 * KIB, 0);

	if (!r->rank)
		sleep_ms(200);
	for (int i = 0; i < 1000; i++) {
		if (r->rank) {
			values_fill(sum.in.data, sum.count, 1, i);
			CHECK_OK(zcoll_send(r->comm, sum.in.data, sum.count,
					    ZCOLL_F32, 0, i, NULL));
			continue;
		}
		if (i == 990)
			sleep_ms(200);
		CHECK_OK(zcoll_recv(r->comm, sum.out.data, sum.count, ZCOLL_F32,
				    1, i, NULL, NULL));
		CHECK_VALUES(sum.out.data, sum.count, 1, i);
	}
	if (r->rank)
		exit(0);
	sum_free(&sum);
}

TEST(a_flood_arrives_whole_after_its_sender_has_exited)
{
	CLUSTER();
	RUN_ON("01", .body = flood);
}

/* A provider of libfabric connects to a peer for reads only at the first. */
static void read_from_all(struct rank *r)
{
	size_t block = MIB;
	char *data = calloc(2 * (size_t)r->size, block);

	CHECK_OK(zcoll_alltoall(r->comm, data, data + r->size * block, block,
				ZCOLL_U8, ZCOLL_OPTS(.algorithm = "direct")));
	free(data);
}

static void many_communicators(struct rank *r)
{
	static struct sum sums[100];
	struct zcoll_comm *comms[ARRAY_SIZE(sums)];
	int fds, threads;

	CHECK_OK(zcoll_warm_up(r->comm, NULL));
	if (cluster_path() == ZCOLL_PATH_OFI)
		read_from_all(r);
	/* Until crossed calls have been sorted out, there are more. */
	fds = count_entries("/proc/self/fd");
	threads = count_entries("/proc/self/task");
	for (size_t i = 0; i < ARRAY_SIZE(sums); i++)
		comms[i] = dup_of(r->comm);
	for (size_t n = 0; n < ARRAY_SIZE(sums); n++) {
		size_t i = r->rank % 2 ? n : ARRAY_SIZE(sums) - 1 - n;

		sums[i] = sum_make(r, comms[i], 1 + i * 1000, i);
		sum_start(&sums[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(sums); i++)
		sum_finish(&sums[i]);
	CHECK_LE(count_entries("/proc/self/fd"), fds);
	CHECK_EQ(count_entries("/proc/self/task"), threads);
	for (size_t i = 0; i < ARRAY_SIZE(sums); i++)
		CHECK_OK(zcoll_destroy(comms[i]));
}

TEST(communicators_share_connections_and_run_at_once)
{
	CLUSTER();
	RUN_ON("0012", .body = many_communicators);
}

static void split_both_ways(struct rank *r)
{
	struct zcoll_comm *members[2], *group, *local;
	struct path_mark mark;

	CHECK_OK(zcoll_split(r->comm, r->rank / 2, 0, &local, NULL));
	mark = path_mark(local);
	CHECK_ALLREDUCE(local, MEM_ZCOLL, SUM_COUNT, 1);
	CHECK_PATH(&mark, ZCOLL_PATH_MAP);

	CHECK_OK(
		zcoll_split(r->comm, r->rank % 2, -r->rank, &members[0], NULL));
	CHECK_EQ(zcoll_rank(members[0]), 2 - r->rank / 2);
	members[1] = dup_of(members[0]);
	CHECK_OK(zcoll_round_robin(members, 2, &group));
	for (int i = 0; i < 2; i++) {
		mark = path_mark(members[i]);
		CHECK_ALLREDUCE(group, MEM_ZCOLL, SUM_COUNT, i);
		CHECK_PATH(&mark, cluster_path());
		CHECK_OK(zcoll_destroy(members[i]));
	}
	CHECK_OK(zcoll_destroy(group));
	CHECK_OK(zcoll_destroy(local));
}

TEST(split_within_and_across_nodes)
{
	CLUSTER();
	RUN_ON("001122", .body = split_both_ways);
}

static void by_algorithm(struct rank *r)
{
	static const char *const names[] = { "direct", "tree", "doubling",
					     "halving", "ring" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct sum sum = sum_make(r, r->comm, 5 * SUM_COUNT, i);

		CHECK_OK(sum_call(&sum, ZCOLL_OPTS(.algorithm = names[i])));
		sum_finish(&sum);
	}
}

TEST(named_algorithms)
{
	CLUSTER();
	RUN_ON("00112", .body = by_algorithm);
}

static void use_a_channel(struct rank *r)
{
	struct buffer data = buffer_alloc(MEM_MALLOC, 4 * MIB, 0);
	struct zcoll_stats stats = { .size = sizeof(stats) };
	size_t cut = r->rank ? 1000 : 3 * MIB;
	const struct zcoll_span blobs[] = { { data.data, cut },
					    { (char *)data.data + cut,
					      data.bytes - cut } };
	struct zcoll_channel *channel;

	if (r->rank == *(const int *)r->arg)
		CHECK_OK(zcoll_id_create(r->shared));
	job_barrier(r);
	CHECK_OK(zcoll_channel_open(&channel, r->shared,
				    r->rank ? ZCOLL_RECEIVER : ZCOLL_SENDER,
				    NULL));
	if (r->rank) {
		CHECK_OK(zcoll_channel_recv(channel, blobs, 2, NULL));
		CHECK_VALUES(data.data, MIB, 0, 1);
		CHECK_OK(zcoll_channel_get_stats(channel, &stats));
		CHECK_GE(stats.bytes[cluster_path()], data.bytes);
	} else {
		values_fill(data.data, MIB, 0, 1);
		CHECK_OK(zcoll_channel_send(channel, blobs, 2, NULL));
	}
	CHECK_OK(zcoll_channel_shutdown(channel, NULL));
	CHECK_OK(zcoll_channel_destroy(channel));
	buffer_free(&data);
}

TEST(a_channel_finds_that_its_ends_are_apart)
{
	CLUSTER();
	for (int creator = 0; creator < 2; creator++)
		RUN_ON("12", .no_init = true, .body = use_a_channel,
		       .arg = &creator);
}

static void wait_cheaply(struct rank *r)
{
	/* A provider with no wait object is polled each millisecond. */
	long most_ms = cluster_path() == ZCOLL_PATH_OFI ? 150 : 50;
	struct timespec start, end;

	if (r->rank)
		sleep_ms(1000);
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &start);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &end);
	CHECK_LE((end.tv_sec - start.tv_sec) * 1000 +
			 (end.tv_nsec - start.tv_nsec) / 1000000,
		 most_ms);
}

TEST(a_waiting_rank_uses_little_cpu)
{
	CLUSTER();
	RUN_ON("01", .body = wait_cheaply);
}

TEST_HARNESS_MAIN
