// SPDX-License-Identifier: MIT
/* Rings, with the entries that need no device. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include <kselftest_harness.h>

#include "../harness/kmod/queue.h"

#define SQ 8
#define CQ 16

_Static_assert(sizeof(struct zcoll_ring_indices) == 256, "ABI");
_Static_assert(sizeof(struct zcoll_sqe) == 64, "ABI");
_Static_assert(sizeof(struct zcoll_cqe) == 32, "ABI");

/* clang-format off */
FIXTURE(ring) {
	struct rank rank;
	struct queue queue;
	uint64_t *words;
	struct region region;
};
/* clang-format on */

FIXTURE_SETUP(ring)
{
	self->rank = rank_join(domain_create());
	self->queue = queue_open(self->rank.fd, SQ, CQ);
	self->words = (uint64_t *)pages_alloc(PAGE);
	self->region = region_register(self->rank.fd, self->words, PAGE);
}

FIXTURE_TEARDOWN(ring)
{
	EXPECT_EQ(0, counter("requests"));
}

static struct zcoll_sqe nop(uint64_t user_data, uint16_t flags)
{
	return (struct zcoll_sqe){ .opcode = ZCOLL_SQE_NOP,
				   .flags = flags,
				   .user_data = user_data };
}

static struct zcoll_sqe store(uint64_t place, uint64_t value, uint16_t flags)
{
	return (struct zcoll_sqe){ .opcode = ZCOLL_SQE_SIGNAL,
				   .flags = flags,
				   .local = place,
				   .value = value };
}

static int events(int fd, int timeout_ms)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };

	must(poll(&readable, 1, timeout_ms) >= 0);
	return readable.revents;
}

TEST(setup)
{
	int fd = context_open();
	uint32_t max = query(fd).max_ring_entries;
	struct queue none = { .fd = fd };

	ASSERT_EQ(0, try_join(fd, domain_create()));
	EXPECT_EQ(-ENXIO, queue_ring(&none));
	EXPECT_EQ(-ENXIO, queue_cancel(&none, 0, 0));
	EXPECT_EQ(-ENXIO, try_map(fd, 0, PAGE, PROT_RW, MAP_SHARED));
	EXPECT_EQ(POLLERR, events(fd, 0));
	EXPECT_EQ(-EINVAL, try_ring_setup(fd, 0, 8));
	EXPECT_EQ(-EINVAL, try_ring_setup(fd, 3, 8));
	EXPECT_EQ(-EINVAL, try_ring_setup(fd, 4, 12));
	EXPECT_EQ(-EINVAL, try_ring_setup(fd, 16, 8));
	EXPECT_EQ(-ENOSPC, try_ring_setup(fd, 8, 2 * max));
	EXPECT_EQ(0, try_ring_setup(fd, max, max));
	EXPECT_EQ(-EBUSY, try_ring_setup(fd, 8, 8));
}

TEST_F(ring, mapping)
{
	size_t bytes = self->queue.setup.bytes;
	int fd = self->rank.fd;
	pid_t child;

	EXPECT_EQ(-EINVAL, try_map(fd, 0, bytes + PAGE, PROT_RW, MAP_SHARED));
	EXPECT_EQ(-EINVAL, try_map(fd, PAGE, bytes, PROT_RW, MAP_SHARED));
	EXPECT_EQ(-EINVAL, try_map(fd, 0, bytes, PROT_RW, MAP_PRIVATE));
	EXPECT_EQ(MAP_FAILED, mremap(self->queue.indices, bytes, 2 * bytes,
				     MREMAP_MAYMOVE));
	EXPECT_EQ(-EOPNOTSUPP, try_register(fd, self->queue.indices, PAGE));

	child = spawn();
	if (!child) {
		must(try_map(fd, 0, bytes, PROT_RW, MAP_SHARED) == -EPERM);
		must(queue_ring(&self->queue) == -EPERM);
		must(msync(self->queue.indices, bytes, MS_ASYNC));
		_exit(0);
	}
	EXPECT_EQ(0, reap(child));
}

TEST_F(ring, one_system_call_a_batch)
{
	long long ioctls = counter("ioctls");

	for (int round = 0; round < 5; round++) {
		for (int i = 0; i < SQ; i++)
			queue_add(&self->queue, nop(round * SQ + i, 0));
		ASSERT_EQ(0, queue_ring(&self->queue));
		ASSERT_EQ(SQ, queue_unread(&self->queue));
		for (int i = 0; i < SQ; i++) {
			struct zcoll_cqe cqe = queue_wait(&self->queue);

			EXPECT_EQ(round * SQ + i, cqe.user_data);
			EXPECT_EQ(0, cqe.result);
		}
	}
	EXPECT_EQ(ioctls + 5, counter("ioctls"));
}

TEST_F(ring, a_full_queue_loses_nothing)
{
	const struct queue *queue = &self->queue;
	uint64_t added = 0, read = 0;

	while (added < CQ)
		queue_submit(queue, nop(added++, 0));
	queue_add(queue, nop(added++, 0));
	queue_add(queue, nop(added++, ZCOLL_SQE_LINK));
	queue_add(queue, nop(added++, 0));
	EXPECT_EQ(-EBUSY, queue_ring(queue));
	EXPECT_EQ(CQ, queue->indices->sq_head);

	/* Room for two: the chain is not taken by halves. */
	EXPECT_EQ(read++, queue_wait(queue).user_data);
	EXPECT_EQ(read++, queue_wait(queue).user_data);
	EXPECT_EQ(-EBUSY, queue_ring(queue));
	EXPECT_EQ(CQ + 1, queue->indices->sq_head);

	EXPECT_EQ(read++, queue_wait(queue).user_data);
	EXPECT_EQ(0, queue_ring(queue));
	while (read < added)
		EXPECT_EQ(read++, queue_wait(queue).user_data);
	EXPECT_EQ(0, queue_unread(queue));
}

TEST_F(ring, a_failure_ends_its_chain_alone)
{
	const int expected[] = { 0, -EINVAL, -ECANCELED, -ECANCELED, 0 };
	const struct queue *queue = &self->queue;
	uint64_t id = self->region.id;

	queue_add(queue, store(id, 1, ZCOLL_SQE_LINK));
	queue_add(queue, store(id + 9, 2, ZCOLL_SQE_LINK));
	queue_add(queue, store(id + 16, 3, ZCOLL_SQE_LINK));
	queue_add(queue, store(id + 24, 4, 0));
	queue_submit(queue, store(id + 32, 5, 0));
	for (int i = 0; i < 5; i++) {
		EXPECT_EQ(expected[i], queue_wait(queue).result);
		EXPECT_EQ(expected[i] ? 0 : i + 1, self->words[i]);
	}
}

TEST_F(ring, a_chain_without_an_end_does_not_start)
{
	queue_add(&self->queue, store(self->region.id, 1, ZCOLL_SQE_LINK));
	queue_submit(&self->queue, nop(0, ZCOLL_SQE_LINK));
	EXPECT_EQ(-EINVAL, queue_wait(&self->queue).result);
	EXPECT_EQ(-EINVAL, queue_wait(&self->queue).result);
	EXPECT_EQ(0, self->words[0]);
}

TEST_F(ring, signals_reach_only_our_own_regions)
{
	struct rank peer = rank_join(self->rank.domain);
	char *theirs = pages_alloc(PAGE);
	struct region region = region_register(peer.fd, theirs, PAGE);
	const uint64_t *view = map(peer.domain, self->region.id, PAGE);
	const uint64_t refused[] = { 0, region.id, peer.join.status_offset,
				     self->rank.join.status_offset,
				     -(uint64_t)8 };
	uint64_t last = self->region.id + PAGE - 8;

	EXPECT_EQ(0, queue_run(&self->queue, store(last, 7, 0)).result);
	EXPECT_EQ(7, view[PAGE / 8 - 1]);
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		EXPECT_EQ(
			-ENOENT,
			queue_run(&self->queue, store(refused[i], 7, 0)).result);
	EXPECT_TRUE(zeroed(theirs, PAGE));

	ASSERT_EQ(0, region_deregister(self->rank.fd, self->region.id));
	EXPECT_EQ(-ENOENT, queue_run(&self->queue, store(last, 8, 0)).result);
	EXPECT_EQ(0, query(self->rank.fd).pinned_bytes);
}

TEST_F(ring, every_stray_bit_is_refused)
{
	const size_t user_data = offsetof(struct zcoll_sqe, user_data);

	for (size_t bit = 0; bit < 8 * sizeof(struct zcoll_sqe); bit++) {
		struct zcoll_sqe sqe = nop(0, 0);
		bool harmless = bit / 8 - user_data < sizeof(sqe.user_data);
		int result;

		((unsigned char *)&sqe)[bit / 8] ^= 1 << bit % 8;
		result = queue_run(&self->queue, sqe).result;
		EXPECT_GE(0, result);
		EXPECT_EQ(harmless, !result);
	}
}

TEST_F(ring, impossible_indices_are_refused)
{
	struct zcoll_ring_indices *indices = self->queue.indices;

	indices->sq_tail = SQ + 1;
	EXPECT_EQ(-EINVAL, queue_ring(&self->queue));
	indices->sq_tail = -1U;
	EXPECT_EQ(-EINVAL, queue_ring(&self->queue));
	indices->sq_tail = 0;
	indices->cq_head = 1;
	EXPECT_EQ(-EINVAL, queue_ring(&self->queue));
	indices->cq_head = -(CQ + 1);
	EXPECT_EQ(-EINVAL, queue_ring(&self->queue));
	indices->cq_head = 0;

	/* The kernel does not read back its own. */
	queue_add(&self->queue, nop(3, 0));
	indices->sq_head = 77;
	indices->cq_tail = 99;
	EXPECT_EQ(0, queue_ring(&self->queue));
	EXPECT_EQ(1, indices->sq_head);
	EXPECT_EQ(1, queue_unread(&self->queue));
	EXPECT_EQ(3, queue_wait(&self->queue).user_data);
}

static void *submit_soon(void *queue)
{
	usleep(50000);
	queue_submit(queue, nop(1, 0));
	return NULL;
}

TEST_F(ring, poll_wakes_for_a_completion)
{
	pthread_t thread;

	EXPECT_EQ(0, events(self->rank.fd, 0));
	ASSERT_EQ(0, pthread_create(&thread, NULL, submit_soon, &self->queue));
	EXPECT_EQ(POLLIN, events(self->rank.fd, -1));
	pthread_join(thread, NULL);
	EXPECT_EQ(POLLIN, events(self->rank.fd, 0));
	queue_wait(&self->queue);
	EXPECT_EQ(0, events(self->rank.fd, 0));
}

struct scribbler {
	const struct queue *queue;
	uint64_t places[2];
	bool stop;
};

/* Mostly plausible values, so that entries get past the first check. */
static void *scribble(void *arg)
{
	struct scribbler *scribbler = arg;
	const struct queue *queue = scribbler->queue;
	unsigned int seed = 1;

	while (!__atomic_load_n(&scribbler->stop, __ATOMIC_RELAXED)) {
		volatile struct zcoll_sqe *sqe =
			&queue->sqes[rand_r(&seed) % SQ];
		unsigned int r = rand_r(&seed);
		bool copy = r & 1;

		sqe->opcode = copy ? ZCOLL_SQE_COPY : ZCOLL_SQE_SIGNAL;
		sqe->__reserved[0] = r % 32 < 2;
		sqe->flags = r >> 5 & ZCOLL_SQE_LINK;
		sqe->local = scribbler->places[r >> 6 & 1] + (r >> 7 & 0x1ff8);
		sqe->remote = copy ? scribbler->places[0] : 0;
		sqe->length = copy ? r >> 18 : 0;
		sqe->value = copy ? 0 : r;
	}
	return NULL;
}

TEST_F(ring, entries_may_change_at_any_moment)
{
	struct zcoll_ring_indices *indices = self->queue.indices;
	struct rank peer = rank_join(self->rank.domain);
	char *theirs = pages_alloc(2 * PAGE);
	struct scribbler scribbler = {
		.queue = &self->queue,
		.places = { self->region.id,
			    region_register(peer.fd, theirs, 2 * PAGE).id },
	};
	long succeeded = 0, failed = 0;
	pthread_t thread;

	ASSERT_EQ(0, pthread_create(&thread, NULL, scribble, &scribbler));
	while (succeeded < 200 || failed < 2000) {
		indices->sq_tail += SQ;
		ASSERT_EQ(0, queue_ring(&self->queue));
		for (int i = 0; i < SQ; i++)
			++*(queue_wait(&self->queue).result < 0 ? &failed :
								  &succeeded);
	}
	__atomic_store_n(&scribbler.stop, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	EXPECT_EQ(0, queue_unread(&self->queue));
	EXPECT_TRUE(zeroed(theirs, 2 * PAGE));
	EXPECT_TRUE(counter_reaches("requests", 0));
}

TEST(a_mapping_keeps_the_context)
{
	struct rank rank;
	struct queue queue;

	ASSERT_TRUE(counter_reaches("contexts", 0));
	rank = rank_join(domain_create());
	queue = queue_open(rank.fd, SQ, CQ);
	queue_submit(&queue, nop(5, 0));
	rank_close(&rank);
	EXPECT_EQ(1, counter("contexts"));
	EXPECT_EQ(5, queue_wait(&queue).user_data);
	queue_close(&queue);
	EXPECT_TRUE(counter_reaches("contexts", 0));
}

TEST_HARNESS_MAIN
