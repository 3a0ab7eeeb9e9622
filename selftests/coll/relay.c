// SPDX-License-Identifier: MIT
/* Blocks between nodes arrive whole, and small ones need few connections. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "../harness/selftest.h"
#include "../harness/net/cluster.h"

#define SMALL (16 * KIB)
#define GAP 5
#define FOUR_OF_SIX "000000111111222222333333"

/* The length of a block, the same in both directions. */
typedef size_t length_fn(int a, int b);

/* Blocks lie in reverse order, with gaps. */
struct side {
	struct buffer buf;
	size_t counts[JOB_MAX_RANKS], offsets[JOB_MAX_RANKS];
};

static int connections(void)
{
	int nr = 0;

	for (int fd = 0; fd < 1024; fd++) {
		struct sockaddr_storage peer = { 0 };
		socklen_t len = sizeof(peer);

		nr += !getpeername(fd, (struct sockaddr *)&peer, &len) &&
		      peer.ss_family != AF_UNIX;
	}
	return nr;
}

/* No rank is in a call meanwhile. */
static int settled_connections(struct rank *r)
{
	int nr;

	job_barrier(r);
	nr = connections();
	job_barrier(r);
	return nr;
}

static int nr_nodes(const struct rank *r)
{
	int last = 0;

	for (const char *digit = r->arg; *digit; digit++)
		last = *digit - '0' > last ? *digit - '0' : last;
	return last + 1;
}

static uint8_t byte_of(int giver, int taker, size_t at)
{
	return (giver * 131 + taker * 29 + at + (at >> 8) * 7 + (at >> 16)) %
	       251;
}

static struct side side_make(const struct rank *r, length_fn *length,
			     bool dense)
{
	struct side side;
	size_t total = 0;

	for (int i = 0; i < r->size; i++) {
		int peer = dense ? i : r->size - 1 - i;

		side.counts[peer] = length(r->rank, peer);
		side.offsets[peer] = total;
		total += side.counts[peer] + (dense ? 0 : GAP);
	}
	side.buf = buffer_alloc(r->rank % 2 ? MEM_ZCOLL : MEM_MALLOC, total, 1);
	return side;
}

static uint8_t *block_of(const struct side *side, int peer)
{
	return (uint8_t *)side->buf.data + side->offsets[peer];
}

static void fill(const struct rank *r, const struct side *side)
{
	for (int peer = 0; peer < r->size; peer++)
		for (size_t at = 0; at < side->counts[peer]; at++)
			block_of(side, peer)[at] = byte_of(r->rank, peer, at);
}

/* Checks and wipes the block from @peer. */
static void take(const struct rank *r, const struct side *side, int peer)
{
	for (size_t at = 0; at < side->counts[peer]; at++)
		if (block_of(side, peer)[at] != byte_of(peer, r->rank, at))
			FAIL_RANK("byte %zu of %zu from rank %d is wrong", at,
				  side->counts[peer], peer);
	memset(block_of(side, peer), BUFFER_POISON, side->counts[peer]);
}

static void take_all(const struct rank *r, const struct side *side)
{
	for (int peer = 0; peer < r->size; peer++)
		take(r, side, peer);
	CHECK(buffer_untouched(&side->buf));
}

static int swap(struct rank *r, const struct side *in, const struct side *out,
		bool even)
{
	if (even)
		return zcoll_alltoall(r->comm, in->buf.data, out->buf.data,
				      in->counts[0], ZCOLL_U8, NULL);
	return zcoll_alltoallv(r->comm, in->buf.data, in->counts, in->offsets,
			       out->buf.data, out->counts, out->offsets,
			       ZCOLL_U8, NULL);
}

/* Out of place, and then in place. */
static void alltoall(struct rank *r, length_fn *length, bool even)
{
	struct side in = side_make(r, length, even),
		    out = side_make(r, length, even);

	fill(r, &in);
	CHECK_OK(swap(r, &in, &out, even));
	take_all(r, &out);
	CHECK_OK(swap(r, &in, &in, even));
	take_all(r, &in);
	buffer_free(&in.buf);
	buffer_free(&out.buf);
}

static int root;

static void gather_and_scatter(struct rank *r, length_fn *length)
{
	struct side in = side_make(r, length, false),
		    out = side_make(r, length, false);

	fill(r, &in);
	CHECK_OK(zcoll_scatterv(r->comm, in.buf.data, in.counts, in.offsets,
				block_of(&out, root), out.counts[root],
				ZCOLL_U8, root, NULL));
	take(r, &out, root);
	CHECK(buffer_untouched(&out.buf));
	CHECK_OK(zcoll_gatherv(r->comm, block_of(&in, root), in.counts[root],
			       out.buf.data, out.counts, out.offsets, ZCOLL_U8,
			       root, NULL));
	if (r->rank == root)
		take_all(r, &out);
	buffer_free(&in.buf);
	buffer_free(&out.buf);
}

static uint64_t dice(int a, int b)
{
	return mix64((uint64_t)(a + b) << 32 | (a * b));
}

static size_t some_bytes(int a, int b)
{
	return 1001;
}

static size_t just_small(int a, int b)
{
	return SMALL;
}

static size_t small_or_empty(int a, int b)
{
	return dice(a, b) % 3 ? dice(a, b) % 3000 : 0;
}

static size_t any_size(int a, int b)
{
	const size_t sizes[] = { 0, 1, 700, SMALL, SMALL + 1, 3 * SMALL };

	return sizes[dice(a, b) % ARRAY_SIZE(sizes)];
}

/* Up to several windows. */
static size_t with_root(int a, int b)
{
	if (a != root && b != root)
		return 0;
	return dice(a, b) % (700 * KIB) >> (a + b) % 3 * 5;
}

static size_t only_one_and_last(int a, int b)
{
	return a * b == sizeof(FOUR_OF_SIX) - 2 ? 2 * SMALL : 0;
}

static void every_size(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	int before = settled_connections(r);

	alltoall(r, some_bytes, true);
	alltoall(r, just_small, true);
	alltoall(r, small_or_empty, false);
	CHECK_LE(settled_connections(r) - before, nr_nodes(r) - 1);
	CHECK_GE(path_delta(&mark).bytes[ZCOLL_PATH_TCP] +
			 path_delta(&mark).bytes[ZCOLL_PATH_SHM] +
			 path_delta(&mark).bytes[ZCOLL_PATH_MAP],
		 SMALL);
	for (root = 0; root < r->size; root += r->size / 2 - 1)
		gather_and_scatter(r, with_root);
	if (r->size > 12)
		CHECK_LE(settled_connections(r) - before, nr_nodes(r) - 1);
	alltoall(r, any_size, false);
}

#define TEST_LAYOUT(name, layout)                                   \
	TEST(name)                                                  \
	{                                                           \
		CLUSTER();                                          \
		RUN_ON(layout, .body = every_size, .arg = (layout), \
		       .seconds = 60);                              \
	}

TEST_LAYOUT(four_nodes_of_six, FOUR_OF_SIX)
TEST_LAYOUT(uneven_mixed_nodes, "010231011301131413013")
TEST_LAYOUT(two_nodes, "011011")
TEST_LAYOUT(nodes_of_one, "0123")

static void sparse(struct rank *r)
{
	int before = settled_connections(r);

	alltoall(r, only_one_and_last, false);
	CHECK_EQ(settled_connections(r) - before,
		 r->rank == 1 || r->rank == r->size - 1);
}

TEST(empty_blocks_open_no_connection)
{
	CLUSTER();
	RUN_ON(FOUR_OF_SIX, .body = sparse);
}

/* The giver takes the block for small, and the taker for large. */
static void disagree(struct rank *r)
{
	struct side in = side_make(r, just_small, false);
	struct side out = side_make(r, just_small, false);
	int before = settled_connections(r);

	if (r->rank == 20)
		out.counts[9]++;
	CHECK_EQ(swap(r, &in, &out, false), -EPROTO);
	CHECK_MESSAGE("rank 9 gives %zu elements, rank 20 expects %zu", SMALL,
		      SMALL + 1);
	CHECK(buffer_untouched(&out.buf));
	CHECK_LE(settled_connections(r), before);
	buffer_free(&in.buf);
	buffer_free(&out.buf);
}

TEST(a_wrong_count_names_both_ranks)
{
	CLUSTER();
	RUN_ON(FOUR_OF_SIX, .body = disagree);
}

static void die(int number)
{
	raise(SIGKILL);
}

/* The death comes in any hop. A call that succeeds until then has every byte. */
static void lose_a_rank(struct rank *r)
{
	struct side in = side_make(r, any_size, false);
	struct side out = side_make(r, any_size, false);
	const struct itimerval soon = { .it_value.tv_usec = 50000 };
	int err;

	fill(r, &in);
	if (r->rank == 5) {
		signal(SIGALRM, die);
		CHECK_OK(setitimer(ITIMER_REAL, &soon, NULL));
	}
	while (!(err = swap(r, &in, &out, false)))
		take_all(r, &out);
	CHECK_EQ(err, -ECONNRESET);
	CHECK_MESSAGE("rank 5");
	buffer_free(&in.buf);
	buffer_free(&out.buf);
}

TEST(a_death_fails_all_ranks)
{
	CLUSTER();
	RUN_ON("00111112", .body = lose_a_rank, .killed = RANK_BIT(5));
}

enum other {
	GATHER,
	SCATTER,
	ALLGATHERV,
	REDUCE_SCATTERV,
	SCAN,
	SPLIT,
	NR_OTHERS
};

static int run_other(struct rank *r, enum other other, size_t count)
{
	static float in[24 * 16 * KIB], out[ARRAY_SIZE(in)];
	size_t counts[JOB_MAX_RANKS];
	struct zcoll_comm *comm = r->comm, *half;

	for (int rank = 0; rank < r->size; rank++)
		counts[rank] = count - rank % 2;
	switch (other) {
	case GATHER:
		return zcoll_gather(comm, in, out, count, ZCOLL_F32, 7, NULL);
	case SCATTER:
		return zcoll_scatter(comm, in, out, count, ZCOLL_F32, 7, NULL);
	case ALLGATHERV:
		return zcoll_allgatherv(comm, in, counts[r->rank], out, counts,
					NULL, ZCOLL_F32, NULL);
	case REDUCE_SCATTERV:
		return zcoll_reduce_scatterv(comm, in, out, counts, ZCOLL_F32,
					     ZCOLL_SUM, NULL);
	case SCAN:
		return zcoll_scan(comm, in, out, count, ZCOLL_F32, ZCOLL_SUM,
				  NULL);
	default:
		return zcoll_split(comm, r->rank % 2, 0, &half, NULL) ?:
			       zcoll_barrier(half, NULL)	      ?:
			       zcoll_destroy(half);
	}
}

/* Of the 18 ranks on other nodes, at most 6 + 4. */
static void other_call(struct rank *r)
{
	CHECK_OK(run_other(r, *(const enum other *)r->arg, 16 * KIB));
	CHECK_LE(settled_connections(r), 10);
}

TEST(other_calls_need_few_connections)
{
	CLUSTER();
	for (enum other other = 0; other < NR_OTHERS; other++)
		RUN_ON(other % 2 ? FOUR_OF_SIX : "012301230123012301230123",
		       .body = other_call, .arg = &other);
}

TEST_HARNESS_MAIN
