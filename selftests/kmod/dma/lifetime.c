// SPDX-License-Identifier: MIT
/*
 * Regions, processes and modules that go while an engine is at work.
 * MODULE_PATH and PROVIDER_PATH name the two modules.
 */
#include <kselftest_harness.h>
#include <signal.h>

#include "../../harness/kmod/provider.h"

FIXTURE(lifetime)
{
	long long pins;
	long long descriptors;
};

FIXTURE_SETUP(lifetime)
{
	provider_reset();
	self->pins = kernel_pins();
	self->descriptors = counter("dma_descriptors");
}

FIXTURE_TEARDOWN(lifetime)
{
	EXPECT_TRUE(provider_idle());
	EXPECT_EQ(self->pins, kernel_pins());
}

/* By the module's count and by the kernel's. */
static bool pinned(long long pins_before, size_t bytes)
{
	return counter("pinned_bytes") == (long long)bytes &&
	       kernel_pins() - pins_before == (long long)(bytes / PAGE);
}

TEST_F(lifetime, deregistration)
{
	for (int source = 0; source < 2; source++) {
		long long before = counter("dma_descriptors");
		struct scene scene = scene_open(LONG_COPY);

		provider_hold(&scene.queue, scene_entry(&scene));
		ASSERT_EQ(0, source ? region_deregister(scene.owner.fd,
							scene.from.id) :
				      region_deregister(scene.reader.fd,
							scene.to.id));
		EXPECT_TRUE(pinned(self->pins, 2 * LONG_COPY));
		EXPECT_EQ(0, queue_unread(&scene.queue));

		provider_set("hold", 0);
		EXPECT_EQ(-ENOENT, queue_wait(&scene.queue).result);
		EXPECT_EQ(HELD, counter("dma_descriptors") - before);
		EXPECT_TRUE(pinned(self->pins, LONG_COPY));
		scene_close(&scene);
		ASSERT_TRUE(module_idle());
	}
}

TEST_F(lifetime, deregistration_after_the_last_submission)
{
	struct scene scene = scene_open(PAGE);

	provider_set("hold", 1);
	queue_submit(&scene.queue, scene_entry(&scene));
	ASSERT_TRUE(provider_reaches("pending", 1));
	ASSERT_EQ(0, region_deregister(scene.owner.fd, scene.from.id));
	provider_set("hold", 0);
	EXPECT_EQ(-ENOENT, queue_wait(&scene.queue).result);
	scene_close(&scene);
}

static bool kill_and_reap(pid_t pid)
{
	return !kill(pid, SIGKILL) && reap(pid) == -SIGKILL;
}

static uint64_t new_region(const struct rank *rank)
{
	return region_register(rank->fd, pages_alloc(LONG_COPY), LONG_COPY).id;
}

TEST_F(lifetime, owner_killed)
{
	int domain = domain_create(), ends[2];
	struct queue queue;
	struct rank rank;
	pid_t owner;

	ASSERT_EQ(0, pipe(ends));
	owner = spawn();
	if (!owner) {
		rank = rank_join(domain);
		send_value(ends[1], new_region(&rank));
		pause();
	}
	rank = rank_join(domain);
	queue = queue_open(rank.fd, 1, 1);
	provider_hold(&queue, copy_entry(new_region(&rank),
					 receive_value(ends[0]), LONG_COPY));
	ASSERT_TRUE(kill_and_reap(owner));
	ASSERT_TRUE(counter_reaches("address_spaces", 1));
	EXPECT_TRUE(pinned(self->pins, 2 * LONG_COPY));

	provider_set("hold", 0);
	EXPECT_EQ(-ENOENT, queue_wait(&queue).result);
	EXPECT_EQ(HELD, counter("dma_descriptors") - self->descriptors);
	EXPECT_TRUE(pinned(self->pins, LONG_COPY));
	queue_close(&queue);
	rank_close(&rank);
	close(domain);
}

/* Copies the scene without end, in parts that are in flight together. */
static pid_t spawn_reader(int parts)
{
	size_t part = LONG_COPY / parts;
	pid_t pid = spawn();
	struct scene scene;

	if (pid)
		return pid;
	scene = scene_open(LONG_COPY);
	for (;;) {
		for (size_t at = 0; at < LONG_COPY; at += part)
			queue_add(&scene.queue,
				  copy_entry(scene.to.id + at,
					     scene.from.id + at, part));
		must(!queue_ring(&scene.queue));
		for (int i = 0; i < parts; i++)
			must(queue_wait(&scene.queue).value == part);
	}
}

TEST_F(lifetime, reader_killed_and_module_unloaded)
{
	pid_t reader;

	provider_set("hold", 1);
	reader = spawn_reader(1);
	ASSERT_TRUE(provider_reaches("pending", HELD));
	ASSERT_TRUE(kill_and_reap(reader));
	ASSERT_TRUE(counter_reaches("domains", 0));
	ASSERT_TRUE(counter_reaches("address_spaces", 0));
	EXPECT_TRUE(pinned(self->pins, 2 * LONG_COPY));
	ASSERT_EQ(-EWOULDBLOCK, module_unload("zcoll"));
	ASSERT_EQ(-EWOULDBLOCK, module_unload("zcoll_test_dma"));

	provider_set("hold", 0);
	ASSERT_TRUE(module_idle());
	EXPECT_EQ(HELD, counter("dma_descriptors") - self->descriptors);
	ASSERT_EQ(0, module_unload("zcoll"));
	ASSERT_EQ(0, module_load("MODULE_PATH"));
}

/* Each kill finds the engine running, and the channels shared. */
TEST_F(lifetime, readers_killed_at_work)
{
	pid_t old = spawn_reader(1);

	provider_set("reorder", 1);
	provider_set("delay_us", 100);
	for (int parts = 2; parts <= 32; parts *= 2) {
		pid_t young = spawn_reader(parts);
		long long start;

		while (counter("pinned_bytes") < (long long)(4 * LONG_COPY))
			usleep(1000);
		start = counter("dma_descriptors");
		while (counter("dma_descriptors") < start + HELD)
			usleep(1000);
		ASSERT_TRUE(kill_and_reap(old));
		ASSERT_TRUE(counter_reaches("contexts", 2));
		old = young;
	}
	ASSERT_TRUE(kill_and_reap(old));
}

TEST_F(lifetime, provider_comes_and_goes)
{
	struct scene scene = scene_open(PAGE);

	EXPECT_EQ(CHANNELS, query(scene.reader.fd).dma_channels);
	ASSERT_EQ(0, module_unload("zcoll_test_dma"));
	EXPECT_EQ(0, query(scene.reader.fd).dma_channels);
	EXPECT_EQ(0, scene_copy(&scene, 0, 0, PAGE));

	ASSERT_EQ(0, module_load("PROVIDER_PATH"));
	EXPECT_EQ(CHANNELS, query(scene.reader.fd).dma_channels);
	EXPECT_EQ(PAGE, scene_copy(&scene, 0, 0, PAGE));
	EXPECT_EQ(-EWOULDBLOCK, module_unload("zcoll_test_dma"));
	scene_close(&scene);
}

#define DRIVER "/sys/bus/platform/drivers/zcoll_test_dma/"

/* dmaengine warns if a device goes while a client has one of its channels. */
TEST_F(lifetime, driver_unbound_at_work)
{
	struct scene scene = scene_open(LONG_COPY), later;
	struct zcoll_cqe cqe;
	pid_t unbinder;

	provider_hold(&scene.queue, scene_entry(&scene));
	unbinder = spawn();
	if (!unbinder)
		_exit(!!file_write(DRIVER "unbind", "zcoll_test_dma"));
	later = scene_open(PAGE);
	while (query(later.reader.fd).dma_channels)
		usleep(1000);
	provider_set("hold", 0);
	EXPECT_EQ(0, reap(unbinder));
	EXPECT_EQ(0, provider_counter("taken"));

	cqe = queue_wait(&scene.queue);
	EXPECT_EQ(LONG_COPY, cqe.result);
	EXPECT_LE(HELD * PAGE, cqe.value);
	EXPECT_TRUE(filled(scene.target, LONG_COPY, 1));
	memset(scene.target, CANARY, LONG_COPY);
	EXPECT_EQ(0, scene_copy(&scene, 0, 0, LONG_COPY));

	ASSERT_EQ(0, file_write(DRIVER "bind", "zcoll_test_dma"));
	EXPECT_EQ(PAGE, scene_copy(&later, 0, 0, PAGE));
	scene_close(&later);
	scene_close(&scene);
}

TEST_HARNESS_MAIN
