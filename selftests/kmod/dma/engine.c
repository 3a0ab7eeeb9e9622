// SPDX-License-Identifier: MIT
/* How the module drives channels, against each mode of the test provider. */
#include <kselftest_harness.h>

#include "../../harness/kmod/provider.h"

FIXTURE(engine)
{
	struct scene scene;
	long long descriptors;
};

FIXTURE_SETUP(engine)
{
	provider_reset();
	self->scene = scene_open(LONG_COPY);
	self->descriptors = counter("dma_descriptors");
}

FIXTURE_TEARDOWN(engine)
{
	scene_close(&self->scene);
	EXPECT_TRUE(provider_idle());
}

/* Lets the engine go, and expects it to finish the copy of the whole scene. */
static bool finishes(const struct scene *scene)
{
	struct zcoll_cqe cqe;

	provider_set("hold", 0);
	cqe = queue_wait(&scene->queue);
	return cqe.result == (int)scene->length && cqe.value == scene->length &&
	       filled(scene->target, scene->length, 1);
}

static long long descriptors_for_huge_page(size_t max_segment)
{
	long long before = counter("dma_descriptors");
	struct scene scene;

	provider_set("max_segment", max_segment);
	scene = scene_over(thp_alloc(HUGE_PAGE), thp_alloc(HUGE_PAGE),
			   HUGE_PAGE);
	must(scene_copy(&scene, 0, 0, HUGE_PAGE) == HUGE_PAGE);
	scene_close(&scene);
	must(provider_reaches("taken", 0));
	return counter("dma_descriptors") - before;
}

TEST_F(engine, merges_up_to_the_segment_size)
{
	EXPECT_EQ(2, descriptors_for_huge_page(16 * MIB));
	EXPECT_EQ(32, descriptors_for_huge_page(65536));
	EXPECT_EQ(33, descriptors_for_huge_page(65535));
}

static long long channel_bytes(int channel)
{
	char name[32];

	snprintf(name, sizeof(name), "bytes%d", channel);
	return provider_counter(name);
}

TEST_F(engine, spreads)
{
	long long before[CHANNELS], sum = 0;

	for (int i = 0; i < CHANNELS; i++)
		before[i] = channel_bytes(i);
	provider_hold(&self->scene.queue, scene_entry(&self->scene));
	ASSERT_TRUE(finishes(&self->scene));
	for (int i = 0; i < CHANNELS; i++) {
		EXPECT_LE(CONTEXT_DEPTH * PAGE, channel_bytes(i) - before[i]);
		sum += channel_bytes(i) - before[i];
	}
	EXPECT_EQ(LONG_COPY, sum);
}

TEST_F(engine, takes_channels_at_the_first_copy_and_within_the_limit)
{
	int fd = self->scene.reader.fd;

	EXPECT_EQ(CHANNELS, query(fd).dma_channels);
	ASSERT_EQ(0, file_write(CHANNEL_LIMIT, "2"));
	EXPECT_EQ(2, query(fd).dma_channels);
	EXPECT_EQ(0, provider_counter("taken"));
	EXPECT_EQ(PAGE, scene_copy(&self->scene, 0, 0, PAGE));
	EXPECT_EQ(2, provider_counter("taken"));
	ASSERT_EQ(0, file_write(CHANNEL_LIMIT, "1000"));
	EXPECT_EQ(2, query(fd).dma_channels);
	EXPECT_EQ(CHANNELS, query(self->scene.owner.fd).dma_channels);
}

TEST_F(engine, leaves_slave_channels_alone)
{
	provider_set("slave", 1);
	EXPECT_EQ(0, query(self->scene.reader.fd).dma_channels);
	EXPECT_EQ(0, scene_copy(&self->scene, 0, 0, PAGE));
	EXPECT_EQ(0, provider_counter("taken"));
}

/* Four contexts get their shares and fill the channels; a fifth waits. */
TEST_F(engine, shares_and_bounds_channels)
{
	struct scene others[CHANNEL_DEPTH / CONTEXT_DEPTH];
	long long full = (long long)CHANNELS * CHANNEL_DEPTH;

	provider_hold(&self->scene.queue, scene_entry(&self->scene));
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		long long share = (long long)(i + 2) * HELD;

		others[i] = scene_open(LONG_COPY);
		queue_submit(&others[i].queue, scene_entry(&others[i]));
		ASSERT_TRUE(provider_reaches("pending",
					     share < full ? share : full));
	}
	EXPECT_EQ(CHANNELS, provider_counter("taken"));
	EXPECT_TRUE(finishes(&self->scene));
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		EXPECT_TRUE(finishes(&others[i]));
		scene_close(&others[i]);
	}
}

TEST_F(engine, slow_and_out_of_order)
{
	provider_set("reorder", 1);
	provider_set("delay_us", 500);
	provider_hold(&self->scene.queue, scene_entry(&self->scene));
	EXPECT_TRUE(finishes(&self->scene));
}

TEST_F(engine, strict_alignment)
{
	const struct scene *scene = &self->scene;

	provider_set("align", 256);
	EXPECT_EQ(4 * PAGE, scene_copy(scene, 256, 1024, 4 * PAGE));
	EXPECT_EQ(4 * PAGE - 256, scene_copy(scene, 1, 257, 4 * PAGE));
	EXPECT_EQ(256, scene_copy(scene, 0, 0, 511));
	EXPECT_EQ(0, scene_copy(scene, 0, 0, 255));
	EXPECT_EQ(0, scene_copy(scene, 0, 128, 4 * PAGE));
}

/* Even an engine that takes any address is given only whole cache lines. */
TEST_F(engine, whole_lines)
{
	struct scene scene = scene_over(scattered_alloc(4 * PAGE),
					pages_alloc(4 * PAGE), 4 * PAGE);

	EXPECT_EQ(PAGE - 128, scene_copy(&scene, 1, 1, PAGE - 2));
	/* Each of the source's two seams falls within a line. */
	EXPECT_EQ(2 * PAGE - 128, scene_copy(&scene, 0, 1, 2 * PAGE));
	scene_close(&scene);
}

TEST_F(engine, waits_for_descriptors)
{
	long long refused = provider_counter("refused");

	provider_set("pool", 2);
	provider_set("hold", 1);
	queue_submit(&self->scene.queue, scene_entry(&self->scene));
	while (provider_counter("refused") < refused + CHANNELS)
		usleep(1000);
	ASSERT_TRUE(provider_reaches("pending", 2LL * CHANNELS));
	EXPECT_TRUE(finishes(&self->scene));
}

TEST_F(engine, channel_that_is_down)
{
	provider_set("pool", 0);
	EXPECT_EQ(0, scene_copy(&self->scene, 0, 0, LONG_COPY));
	EXPECT_EQ(CHANNELS, provider_counter("taken"));
}

TEST_F(engine, later_contexts_avoid_stalled_channels)
{
	struct scene later = scene_open(PAGE);

	provider_hold(&self->scene.queue, scene_entry(&self->scene));
	ASSERT_EQ(0, file_write(STALL_LIMIT, "1"));
	while (query(later.reader.fd).dma_channels)
		usleep(10000);
	EXPECT_EQ(0, scene_copy(&later, 0, 0, PAGE));
	EXPECT_TRUE(finishes(&self->scene));
	EXPECT_EQ(PAGE, scene_copy(&later, 0, 0, PAGE));
	scene_close(&later);
}

TEST_F(engine, one_mapping_of_a_destination)
{
	const struct scene *scene = &self->scene;
	struct zcoll_sqe sqe = copy_entry(scene->to.id, scene->from.id, PAGE);
	struct zcoll_cqe cqe;

	provider_set("hold", 1);
	queue_submit(&scene->queue, sqe);
	ASSERT_TRUE(provider_reaches("pending", 1));
	cqe = queue_run(&scene->queue, sqe);
	EXPECT_EQ(PAGE, cqe.result);
	EXPECT_EQ(0, cqe.value);
	provider_set("hold", 0);
	EXPECT_EQ(PAGE, queue_wait(&scene->queue).value);
}

TEST_F(engine, failure)
{
	static const char *const modes[] = { "fail_nth", "reject_nth" };
	const struct scene *scene = &self->scene;

	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		provider_set(modes[i], 5);
		ASSERT_EQ(-EIO,
			  queue_run(&scene->queue, scene_entry(scene)).result);
		EXPECT_EQ(0, provider_counter("pending"));
		EXPECT_EQ(LONG_COPY, scene_copy(scene, 0, 0, LONG_COPY));
	}
}

/* A held copy of the scene, and a signal of 7 behind it. Returns the word. */
static const volatile uint64_t *copy_then_signal(const struct scene *scene)
{
	struct zcoll_sqe copy = scene_entry(scene);
	char *page = pages_alloc(PAGE);

	copy.flags = ZCOLL_SQE_LINK;
	copy.user_data = 1;
	queue_add(&scene->queue, copy);
	provider_hold(
		&scene->queue,
		(struct zcoll_sqe){
			.opcode = ZCOLL_SQE_SIGNAL,
			.local =
				region_register(scene->reader.fd, page, PAGE).id,
			.value = 7,
		});
	return (uint64_t *)page;
}

TEST_F(engine, signal_follows_the_data)
{
	const struct scene *scene = &self->scene;
	const volatile uint64_t *word = copy_then_signal(scene);

	EXPECT_EQ(0, *word);
	provider_set("reorder", 1);
	provider_set("hold", 0);
	while (__atomic_load_n(word, __ATOMIC_ACQUIRE) != 7)
		usleep(100);
	EXPECT_TRUE(filled(scene->target, LONG_COPY, 1));
	EXPECT_EQ(LONG_COPY, queue_wait(&scene->queue).value);
	EXPECT_EQ(0, queue_wait(&scene->queue).result);
}

/* The engine finishes while doorbells copy by CPU; none comes afterwards. */
TEST_F(engine, chain_goes_on_after_a_long_doorbell)
{
	const struct scene *scene = &self->scene;
	struct zcoll_sqe by_cpu =
		copy_entry(scene->to.id, scene->from.id + 1, LONG_COPY - 1);
	const volatile uint64_t *word;
	int linked = 0;

	provider_set("align", 256);
	word = copy_then_signal(scene);
	by_cpu.user_data = 2;
	provider_set("delay_us", 200);
	provider_set("hold", 0);
	while (!linked) {
		for (int i = 0; i < 62; i++)
			queue_add(&scene->queue, by_cpu);
		ASSERT_EQ(0, queue_ring(&scene->queue));
		while (queue_unread(&scene->queue))
			linked += queue_wait(&scene->queue).user_data != 2;
	}
	for (; linked < 2; linked++)
		EXPECT_EQ(0, queue_wait(&scene->queue).result);
	EXPECT_EQ(7, *word);
}

/* Of several turns, and misaligned for the engine. */
static struct zcoll_sqe link_copy_by_cpu(const struct scene *first,
					 struct scene *big)
{
	struct zcoll_sqe sqe = scene_entry(first);

	big->length = 3 * MIB;
	big->source = pages_alloc(big->length);
	big->target = pages_alloc(big->length);
	fill(big->source, big->length, 3);
	big->from = region_register(first->owner.fd, big->source, big->length);
	big->to = region_register(first->reader.fd, big->target, big->length);
	provider_set("align", 256);
	provider_set("hold", 1);
	sqe.flags = ZCOLL_SQE_LINK;
	queue_add(&first->queue, sqe);
	sqe = copy_entry(big->to.id + 4, big->from.id, big->length - 4);
	queue_submit(&first->queue, sqe);
	return sqe;
}

TEST_F(engine, linked_copy_by_the_cpu_runs_in_the_one_shared_worker)
{
	const struct scene *scene = &self->scene;
	struct scene big;
	struct zcoll_sqe sqe = link_copy_by_cpu(scene, &big);
	long long turns = counter("copy_turns");

	EXPECT_TRUE(finishes(scene));
	EXPECT_EQ(sqe.length, queue_wait(&scene->queue).result);
	EXPECT_TRUE(filled(big.target + 4, sqe.length, 3));
	EXPECT_EQ(turns + 3, counter("copy_turns"));
}

TEST_F(engine, only_drivers_that_report_errors)
{
	const char *path = "/sys/module/zcoll/parameters/dma_drivers";
	const struct scene *scene = &self->scene;
	char usual[256] = "";
	int fd = open(path, O_RDONLY);

	ASSERT_LT(0, read(fd, usual, sizeof(usual) - 1));
	close(fd);
	usual[strcspn(usual, "\n")] = 0;
	EXPECT_STREQ("idxd,ioatdma,plx_dma,zcoll_test_dma", usual);

	ASSERT_EQ(0, file_write(path, "idxd,zcoll_test,zcoll_test_dma2"));
	EXPECT_EQ(0, query(scene->reader.fd).dma_channels);
	EXPECT_EQ(0, scene_copy(scene, 0, 0, PAGE));
	ASSERT_EQ(0, file_write(path, "zcoll_test_dma, idxd\n"));
	EXPECT_EQ(CHANNELS, query(scene->reader.fd).dma_channels);
	EXPECT_EQ(PAGE, scene_copy(scene, 0, 0, PAGE));
	EXPECT_EQ(0, file_write(path, usual));
}

TEST_F(engine, no_signal_after_a_failure)
{
	const volatile uint64_t *word = copy_then_signal(&self->scene);

	provider_set("fail_nth", 1);
	provider_set("hold", 0);
	EXPECT_EQ(-EIO, queue_wait(&self->scene.queue).result);
	EXPECT_EQ(-ECANCELED, queue_wait(&self->scene.queue).result);
	EXPECT_EQ(0, *word);
}

TEST_F(engine, cancel_waits_for_the_engine_and_submits_no_more)
{
	const struct scene *scene = &self->scene;
	const volatile uint64_t *word = copy_then_signal(scene);
	struct zcoll_sqe behind = scene_entry(scene);
	struct zcoll_cqe cqe;

	/* The engine has nothing of this one, so it ends at once. */
	behind.user_data = 2;
	queue_submit(&scene->queue, behind);
	ASSERT_EQ(0, queue_cancel(&scene->queue, 0, 1));
	ASSERT_EQ(0, queue_cancel(&scene->queue, 0, 2));
	cqe = queue_wait(&scene->queue);
	EXPECT_EQ(2, cqe.user_data);
	EXPECT_EQ(-ECANCELED, cqe.result);
	EXPECT_EQ(0, queue_unread(&scene->queue));

	provider_set("hold", 0);
	EXPECT_EQ(-ECANCELED, queue_wait(&scene->queue).result);
	EXPECT_EQ(0, provider_counter("pending"));
	EXPECT_EQ(-ECANCELED, queue_wait(&scene->queue).result);
	EXPECT_EQ(HELD, counter("dma_descriptors") - self->descriptors);
	EXPECT_TRUE(untouched(scene->target + HELD * PAGE, HELD * PAGE));
	EXPECT_EQ(0, *word);
}

TEST_F(engine, cancel_too_late)
{
	const struct scene *scene = &self->scene;

	provider_set("hold", 1);
	queue_submit(&scene->queue,
		     copy_entry(scene->to.id, scene->from.id, PAGE));
	ASSERT_TRUE(provider_reaches("pending", 1));
	ASSERT_EQ(0, queue_cancel(&scene->queue, ZCOLL_CANCEL_ALL, 0));
	provider_set("hold", 0);
	EXPECT_EQ(PAGE, queue_wait(&scene->queue).result);
	EXPECT_TRUE(filled(scene->target, PAGE, 1));
}

TEST_HARNESS_MAIN
