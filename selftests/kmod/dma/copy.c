// SPDX-License-Identifier: MIT
/* Copies, with any engine that asks for no more than 8-byte alignment. */
#include <string.h>

#include <kselftest_harness.h>

#include "../../harness/kmod/scene.h"

#define LENGTH (16 * PAGE)
/* No cache line is longer. */
#define LINE ((size_t)128)

FIXTURE(copy)
{
	struct scene scene;
	bool engine;
};

FIXTURE_VARIANT(copy)
{
	const char *channels;
	bool scattered;
};

FIXTURE_VARIANT_ADD(copy, engine){ "4", false };
FIXTURE_VARIANT_ADD(copy, scattered){ "4", true };
FIXTURE_VARIANT_ADD(copy, cpu){ "0", true };

FIXTURE_SETUP(copy)
{
	char *(*alloc)(size_t length) = variant->scattered ? scattered_alloc :
							     pages_alloc;
	struct zcoll_query info;

	if (*variant->channels != '0' && access("/sys/class/dma", F_OK))
		SKIP(return, "this kernel has no dmaengine");
	ASSERT_EQ(0, file_write(CHANNEL_LIMIT, variant->channels));
	self->scene = scene_over(alloc(LENGTH), alloc(LENGTH), LENGTH);
	self->engine = strcmp(variant->channels, "0") != 0;
	info = query(self->scene.reader.fd);
	ASSERT_TRUE(info.features & ZCOLL_FEATURE_COPY);
	ASSERT_EQ(self->engine, info.dma_channels > 0);
}

FIXTURE_TEARDOWN(copy)
{
	scene_close(&self->scene);
	EXPECT_EQ(0, file_write(CHANNEL_LIMIT, "4"));
	EXPECT_TRUE(module_idle());
}

TEST_F(copy, offsets_and_lengths)
{
	static const size_t offsets[] = { 0, 1, 8, LINE, PAGE - 1 };
	static const size_t lengths[] = { 1, 63, LINE, PAGE + 1, 9 * PAGE };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		for (size_t j = 0; j < 25; j++) {
			size_t to = offsets[j / 5], from = offsets[j % 5];
			size_t length = lengths[i], moved;

			moved = scene_copy(&self->scene, to, from, length);
			if (!self->engine || length < 64) {
				ASSERT_EQ(0, moved);
			} else if ((to | from | length) % LINE == 0) {
				ASSERT_EQ(length, moved);
			} else if ((to - from) % 8 == 0 && length > PAGE) {
				/* The ends, and a line for each seam. */
				ASSERT_GE((length / PAGE + 3) * LINE,
					  length - moved);
			}
		}
	}
}

/* The entries of one doorbell are in flight together. */
TEST_F(copy, batch)
{
	const struct scene *scene = &self->scene;
	size_t part = LENGTH / 64;

	for (size_t at = 0; at < LENGTH; at += part)
		queue_add(&scene->queue, copy_entry(scene->to.id + at,
						    scene->from.id + at, part));
	ASSERT_EQ(0, queue_ring(&scene->queue));
	for (int i = 0; i < 64; i++) {
		struct zcoll_cqe cqe = queue_wait(&scene->queue);

		ASSERT_EQ(part, cqe.result);
		ASSERT_EQ(self->engine ? part : 0, cqe.value);
	}
	EXPECT_TRUE(filled(scene->target, LENGTH, 1));
}

/* Each reads what the one before has written. */
TEST_F(copy, chain_within_a_region)
{
	const struct scene *scene = &self->scene;
	uint64_t from = scene->from.id;

	for (size_t at = 0; at < LENGTH; at += PAGE) {
		struct zcoll_sqe sqe =
			copy_entry(scene->to.id + at, from, PAGE);

		sqe.flags = at + PAGE < LENGTH ? ZCOLL_SQE_LINK : 0;
		queue_add(&scene->queue, sqe);
		from = sqe.local;
	}
	ASSERT_EQ(0, queue_ring(&scene->queue));
	for (size_t at = 0; at < LENGTH; at += PAGE) {
		ASSERT_EQ(self->engine ? PAGE : 0,
			  queue_wait(&scene->queue).value);
		ASSERT_TRUE(filled(scene->target + at, PAGE, 1));
	}
}

static int try_copy(const struct scene *scene, uint64_t to, uint64_t from,
		    size_t length)
{
	return queue_run(&scene->queue, copy_entry(to, from, length)).result;
}

TEST_F(copy, bad_entries)
{
	const struct scene *scene = &self->scene;
	uint64_t to = scene->to.id, from = scene->from.id;
	struct zcoll_sqe sqe = scene_entry(scene);

	EXPECT_EQ(-EINVAL, try_copy(scene, to, from, 0));
	EXPECT_EQ(-EINVAL,
		  try_copy(scene, to, from, ZCOLL_MAX_ENTRY_BYTES + 1));
	EXPECT_EQ(-EINVAL, try_copy(scene, to + 1, from, LENGTH));
	EXPECT_EQ(-EINVAL, try_copy(scene, to, from + 1, LENGTH));
	EXPECT_EQ(-EINVAL, try_copy(scene, to, to, 1));
	EXPECT_EQ(-EINVAL, try_copy(scene, to, to + PAGE - 1, PAGE));
	EXPECT_EQ(-EINVAL, try_copy(scene, to + PAGE - 1, to, PAGE));
	EXPECT_EQ(-ENOENT, try_copy(scene, to, 0, 1));
	EXPECT_EQ(-ENOENT, try_copy(scene, UINT64_MAX, from, 2));
	sqe.value = 1;
	EXPECT_EQ(-EOPNOTSUPP, queue_run(&scene->queue, sqe).result);
	ASSERT_EQ(0, region_deregister(scene->owner.fd, from));
	EXPECT_EQ(-ENOENT, try_copy(scene, to, from, PAGE));
	EXPECT_TRUE(untouched(scene->target, LENGTH));
}

TEST_F(copy, regions_that_overlap)
{
	const struct scene *scene = &self->scene;
	char *buf = pages_alloc(3 * PAGE);
	int fd = scene->reader.fd;
	uint64_t all = region_register(fd, buf, 3 * PAGE).id;
	uint64_t part = region_register(fd, buf + PAGE, 2 * PAGE).id;

	EXPECT_EQ(-EINVAL, try_copy(scene, part, all + 1, PAGE));
	EXPECT_EQ(-EINVAL, try_copy(scene, all + 1, part, PAGE));
	EXPECT_EQ(PAGE, try_copy(scene, part, all, PAGE));

	/* The same addresses, but other pages. */
	fill(buf, 3 * PAGE, 2);
	ASSERT_EQ(0, madvise(buf, 3 * PAGE, MADV_DONTNEED));
	EXPECT_EQ(PAGE, try_copy(scene, region_register(fd, buf, PAGE).id, all,
				 PAGE));
	EXPECT_TRUE(filled(buf, PAGE, 2));
}

/* Registers these pages of a file, in this order. */
static uint64_t file_region(int fd, int file, const char *pages)
{
	size_t length = strlen(pages) * PAGE;
	char *buf = pages_alloc(length);

	for (size_t i = 0; pages[i]; i++)
		must(mmap(buf + i * PAGE, PAGE, PROT_RW, MAP_SHARED | MAP_FIXED,
			  file,
			  (off_t)((pages[i] - '0') * PAGE)) != MAP_FAILED);
	return region_register(fd, buf, length).id;
}

TEST_F(copy, the_same_memory_at_other_addresses)
{
	const struct scene *scene = &self->scene;
	int file = memfd_create("test", 0), fd = scene->reader.fd;
	char *buf = pages_alloc(2 * PAGE), *moved = pages_alloc(2 * PAGE);
	uint64_t to, from, mixed;

	ASSERT_EQ(0, ftruncate(file, 4 * PAGE));
	to = file_region(fd, file, "123");
	from = file_region(scene->owner.fd, file, "012");
	mixed = file_region(scene->owner.fd, file, "310");
	EXPECT_EQ(PAGE, try_copy(scene, to, from, PAGE));
	EXPECT_EQ(-EINVAL, try_copy(scene, to, from, PAGE + 1));
	EXPECT_EQ(PAGE, try_copy(scene, to, mixed, PAGE));
	EXPECT_EQ(-EINVAL, try_copy(scene, to, mixed, PAGE + 1));
	EXPECT_EQ(8, try_copy(scene, to + 8, mixed + PAGE, 8));
	EXPECT_EQ(-EINVAL, try_copy(scene, to + 8, mixed + PAGE, 9));

	from = region_register(fd, buf, 2 * PAGE).id;
	ASSERT_EQ(moved, mremap(buf, 2 * PAGE, 2 * PAGE,
				MREMAP_MAYMOVE | MREMAP_FIXED, moved));
	to = region_register(fd, moved, 2 * PAGE).id;
	EXPECT_EQ(PAGE, try_copy(scene, to + PAGE, from, PAGE));
	EXPECT_EQ(-EINVAL, try_copy(scene, to + 1, from, PAGE));
}

TEST_F(copy, other_pages_at_the_same_offset_of_a_file)
{
	const struct scene *scene = &self->scene;
	int file = memfd_create("test", 0), fd = scene->reader.fd;
	uint64_t before, after;

	ASSERT_EQ(0, ftruncate(file, 2 * PAGE));
	before = file_region(fd, file, "01");
	/* The first copy notes where in the file the pages lie. */
	EXPECT_EQ(PAGE, try_copy(scene, before + PAGE, before, PAGE));
	ASSERT_EQ(0, ftruncate(file, 0));
	ASSERT_EQ(0, ftruncate(file, 2 * PAGE));
	after = file_region(fd, file, "01");
	EXPECT_EQ(2 * PAGE, try_copy(scene, after, before, 2 * PAGE));
}

TEST_F(copy, isolation)
{
	const struct scene *scene = &self->scene;
	uint64_t to = scene->to.id, from = scene->from.id;
	struct scene other = scene_open(PAGE);
	struct region secret;

	EXPECT_EQ(-ENOENT, try_copy(scene, from, to, PAGE));
	EXPECT_TRUE(filled(scene->source, LENGTH, 1));
	EXPECT_EQ(-ENOENT,
		  try_copy(scene, to, scene->owner.join.status_offset, PAGE));
	/* Domains count their places apart: take one that ours has not reached. */
	do
		secret = region_register(other.owner.fd, other.source, PAGE);
	while (secret.id < to + LENGTH);
	EXPECT_EQ(-ENOENT, try_copy(scene, to, secret.id, PAGE));
	EXPECT_TRUE(untouched(scene->target, LENGTH));
	scene_close(&other);
}

TEST_HARNESS_MAIN
