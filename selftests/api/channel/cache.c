// SPDX-License-Identifier: MIT
/* Lists of blobs arrive whole, and by the path that was asked for. */
#include "../../harness/each_path.h"
#include "../../harness/coll/ends.h"

#define BLOBS 4096
#define BLOB_BYTES (16 * KIB)
#define BLOB_WORDS (BLOB_BYTES / sizeof(uint64_t))
/* Prime, so that any stride visits each page once. */
#define POOL_PAGES 4513

static struct zcoll_span blobs[BLOBS];

/* Paths other than shm copy once: from the sender's blob to the receiver's. */
static void check_moved(const struct rank *r, struct zcoll_channel *channel,
			uint64_t calls_before, size_t bytes)
{
	struct zcoll_stats stats = { .size = sizeof(stats) };
	enum zcoll_path wanted = path_by_name(r->job->paths);

	CHECK_OK(zcoll_channel_get_stats(channel, &stats));
	CHECK_EQ(stats.calls - calls_before, 1);
	for (unsigned int path = 0; path < ZCOLL_MAX_PATHS; path++)
		CHECK_EQ(stats.bytes[path],
			 r->rank && path == wanted ? bytes : 0);
}

static struct buffer pool_page(const struct rank *r, const struct buffer *pool,
			       size_t index)
{
	size_t page = index * (r->rank ? 1777 : 389) % POOL_PAGES;

	return (struct buffer){ (char *)pool->data + page * BLOB_BYTES,
				BLOB_BYTES };
}

static void paged_cache(struct rank *r)
{
	struct zcoll_channel *channel = open_end(r);
	struct buffer pool = buffer_alloc(mem_for_path(r->job->paths),
					  POOL_PAGES * BLOB_BYTES, 0);
	struct zcoll_stats before = { .size = sizeof(before) };

	for (size_t i = 0; i < BLOBS; i++) {
		uint64_t *words = pool_page(r, &pool, i).data;

		blobs[i] = (struct zcoll_span){ words, BLOB_BYTES };
		for (size_t w = 0; !r->rank && w < BLOB_WORDS; w++)
			words[w] = i * BLOB_WORDS + w;
	}
	CHECK_OK(zcoll_channel_register(channel, pool.data, pool.bytes));
	CHECK_OK(zcoll_channel_warm_up(channel, NULL));
	CHECK_OK(zcoll_channel_get_stats(channel, &before));

	CHECK_OK(transfer(r, channel, blobs, BLOBS, NULL));

	check_moved(r, channel, before.calls, BLOBS * BLOB_BYTES);
	for (size_t i = 0; i < BLOBS; i++) {
		const uint64_t *words = blobs[i].ptr;

		for (size_t w = 0; w < BLOB_WORDS; w++)
			CHECK(words[w] == i * BLOB_WORDS + w);
	}
	for (size_t i = BLOBS; i < POOL_PAGES; i++) {
		struct buffer spare = pool_page(r, &pool, i);

		CHECK(buffer_untouched(&spare));
	}
	CHECK_OK(zcoll_channel_deregister(channel, pool.data));
	close_end(channel);
	buffer_free(&pool);
}

TEST_F(path, paged_cache_moves_in_one_call)
{
	struct job *job = ENDS(.paths = variant->name, .body = paged_cache,
			       .seconds = 120);

	ASSERT_EQ(0, job_run(job));
	EXPECT_EQ(0, job_notices(job, -1));
}

/* Blobs of any length, 0 too, with a byte between neighbours. */
static size_t cut(const struct buffer *pool, size_t total, uint64_t seed)
{
	char *at = pool->data;
	size_t nr = 0;

	for (; total; nr++) {
		size_t len = nr % 7 == 3 ? 0 : mix64(seed + nr) % 40000;

		if (len > total)
			len = total;
		blobs[nr] = (struct zcoll_span){ len ? at : NULL, len };
		at += len + 1;
		total -= len;
	}
	return nr;
}

static void different_cuts(struct rank *r)
{
	const size_t total = MIB + 13;
	struct zcoll_channel *channel = open_end(r);
	struct buffer pool =
		buffer_alloc(mem_for_path(r->job->paths), total + BLOBS, 1);
	size_t nr = cut(&pool, total, (uint64_t)r->rank << 32), at = 0;

	for (size_t i = 0; !r->rank && i < nr; i++)
		for (size_t b = 0; b < blobs[i].count; b++)
			((uint8_t *)blobs[i].ptr)[b] = mix64(at++);
	CHECK_OK(zcoll_channel_register(channel, pool.data, pool.bytes));
	CHECK_OK(transfer(r, channel, blobs, nr, NULL));
	check_moved(r, channel, 0, total);
	for (size_t i = 0; r->rank && i < nr; i++) {
		const uint8_t *bytes = blobs[i].ptr;

		for (size_t b = 0; b < blobs[i].count; b++)
			CHECK(bytes[b] == (uint8_t)mix64(at++));
		CHECK(!bytes || bytes[blobs[i].count] == BUFFER_POISON);
	}
	close_end(channel);
	buffer_free(&pool);
}

TEST_F(path, ends_cut_the_bytes_differently)
{
	ASSERT_EQ(0, job_run(ENDS(.paths = variant->name,
				  .body = different_cuts)));
}

TEST_HARNESS_MAIN
