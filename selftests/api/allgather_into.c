// SPDX-License-Identifier: MIT
/* zcoll_allgather_into(), against ranks that call zcoll_allgather(). */
#include "../harness/each_path.h"
#include "../harness/message.h"

#define RANKS 3

static void gather_once(struct rank *r, size_t bytes, bool in_place,
			const struct zcoll_opts *opts)
{
	struct buffer in = letter_write(r, bytes, r->rank), blocks[RANKS];
	void *outs[RANKS];

	if (r->rank == 1) {
		struct buffer all = letter_blank(r, RANKS * bytes);

		CHECK_OK(zcoll_allgather(r->comm, in.data, all.data, bytes,
					 ZCOLL_U8, opts));
		for (size_t i = 0; i < RANKS * bytes; i++)
			CHECK_EQ(((uint8_t *)all.data)[i],
				 letter_byte(i / bytes, i % bytes));
		buffer_free(&all);
		buffer_free(&in);
		return;
	}
	for (int i = 0; i < RANKS; i++) {
		blocks[i] = in_place && i == r->rank ? in :
						       letter_blank(r, bytes);
		outs[i] = blocks[i].data;
	}
	CHECK_OK(zcoll_allgather_into(r->comm, in.data, outs, bytes, ZCOLL_U8,
				      opts));
	for (int i = 0; i < RANKS; i++)
		letter_read(&blocks[i], bytes, i);
	if (!in_place)
		letter_read(&in, bytes, r->rank);
}

static void gather_all_ways(struct rank *r)
{
	static const size_t sizes[] = { 0, 7, 1000, 300 * KIB + 1 };
	struct path_mark mark;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		gather_once(r, sizes[i], false, NULL);
		gather_once(r, sizes[i], true, NULL);
		gather_once(r, sizes[i], i % 2,
			    ZCOLL_OPTS(.algorithm = "bruck"));
	}
	mark = path_mark(r->comm);
	gather_once(r, 300 * KIB, false, NULL);
	CHECK_PATH(&mark, path_by_name(r->job->paths));
}

TEST_F(path, separate_blocks_match_a_flat_output)
{
	ASSERT_EQ(0, run_ranks(RANKS, variant->name, gather_all_ways));
}

static void refuse(struct rank *r, const void *in, void *const *outs,
		   size_t count, const char *why)
{
	CHECK_EQ(zcoll_allgather_into(r->comm, in, outs, count, ZCOLL_U8, NULL),
		 -EINVAL);
	CHECK_MESSAGE("%s", why);
}

static void bad_arguments(struct rank *r)
{
	char a[4] = "", b[4], c[4];

	refuse(r, a, NULL, 4, "the array of outputs");
	refuse(r, NULL, (void *[]){ b, c }, 4, "input buffer is NULL");
	refuse(r, a, (void *[]){ b, NULL }, 4, "is NULL (block 1)");
	refuse(r, a, (void *[]){ b, b + 1 }, 2, "overlap");
	refuse(r, r->rank ? b : c, (void *[]){ b, c }, 4, "overlap");
	refuse(r, a, (void *[]){ b, c }, SIZE_MAX / 2, "more than any buffer");
	CHECK_OK(zcoll_barrier(r->comm, NULL));
}

TEST(bad_arguments_are_refused)
{
	ASSERT_EQ(0, run_ranks(2, NULL, bad_arguments));
}

TEST_HARNESS_MAIN
