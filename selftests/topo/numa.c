// SPDX-License-Identifier: MIT
/*
 * Where the library's pages are. This runs in a guest in which CPU i is alone on
 * socket and NUMA node i.
 */
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include "../harness/host.h"
#include "../harness/selftest.h"
#undef KIB
#undef MIB
#undef ARRAY_SIZE
#include "core/comm.h"

#define PAGE 4096
#define COUNT (256 * KIB)
#define SHMEM_ENABLED "/sys/kernel/mm/transparent_hugepage/shmem_enabled"

/* The pages that we map, by the node that they are on. */
struct pages {
	int on[2];
};

static struct pages find_pages(const void *start, size_t len)
{
	struct pages pages = { 0 };

	for (size_t at = 0; at < len; at += PAGE) {
		const void *page = (const char *)start + at;
		int node;

		CHECK_OK(syscall(SYS_move_pages, 0, 1, &page, NULL, &node, 0));
		if (node >= 0)
			pages.on[node]++;
	}
	return pages;
}

static void check_on(int node, const void *start, size_t len, int least)
{
	struct pages pages = find_pages(start, len);

	CHECK_GE(pages.on[node], least);
	CHECK_EQ(pages.on[!node], 0);
}

static void check_spread(const void *start, size_t len)
{
	struct pages pages = find_pages(start, len);

	CHECK(pages.on[0] && pages.on[1]);
}

static void bind_to(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	CHECK_OK(sched_setaffinity(0, sizeof(cpus), &cpus));
}

static void interleave(struct rank *r)
{
	unsigned long both = 3;

	CHECK_OK(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &both, 3));
}

static void bind_and_interleave(struct rank *r)
{
	bind_to(r->rank);
	interleave(r);
	if (r->arg)
		CHECK_OK(setenv("HWLOC_SYNTHETIC", r->arg, 1));
}

static void use_stages_and_rings(struct rank *r, struct zcoll_comm *comm)
{
	static char out[64 * KIB], in[sizeof(out)];
	const struct zcoll_message both[] = {
		{ ZCOLL_SEND, !r->rank, 0, ZCOLL_U8, out, sizeof(out) },
		{ ZCOLL_RECV, !r->rank, 0, ZCOLL_U8, in, sizeof(in) },
	};

	CHECK_ALLREDUCE(comm, MEM_MALLOC, COUNT, 0);
	CHECK_OK(zcoll_batch(comm, both, ARRAY_SIZE(both), NULL));
}

/* The first segment has the control block, the stages and the rings. */
static void check_placed(struct rank *r)
{
	const struct zcoll_node *node = r->comm->node;
	const struct zcoll_arena *own = node->members[r->rank].peer->arena;
	const struct zcoll_arena *theirs = node->members[!r->rank].peer->arena;
	size_t len = own->head->segments[0].len;
	struct buffer buf = buffer_alloc(MEM_ZCOLL, COUNT, 0);

	use_stages_and_rings(r, r->comm);
	/* A page that a peer is the first to touch belongs to us all the same. */
	(void)load_relaxed(theirs->segments[0] + len - PAGE);
	check_on(!r->rank, theirs->segments[0] + len - PAGE, PAGE, 1);
	check_on(r->rank, own->head, sizeof(*own->head), 1);
	check_on(r->rank, node->mine, sizeof(*node->mine), 3);
	check_on(r->rank, node->staging.memory, node->staging.bytes, 16);
	check_on(r->rank, own->segments[0], len, 32);
	check_spread(buf.data, buf.bytes);
	CHECK_GE(path_mark(r->comm).stats.remote, COUNT * sizeof(float));
	job_barrier(r);
	buffer_free(&buf);
}

static int run(void (*before_init)(struct rank *), void (*body)(struct rank *),
	       const void *arg)
{
	struct job job = { .size = 2,
			   .paths = "shm",
			   .before_init = before_init,
			   .body = body,
			   .arg = arg,
			   .seconds = 60 };

	return job_run(&job);
}

TEST(a_bound_rank_has_its_pages_on_its_node)
{
	ASSERT_EQ(0, run(bind_and_interleave, check_placed, NULL));
}

TEST(a_described_machine_moves_no_memory)
{
	ASSERT_EQ(0, run(bind_and_interleave, check_placed,
			 "package:4 numa:2 core:2 pu:1"));
}

static void check_unplaced(struct rank *r)
{
	const struct zcoll_node *node = r->comm->node;

	use_stages_and_rings(r, r->comm);
	check_spread(node->staging.memory, node->staging.bytes);
	CHECK_EQ(path_mark(r->comm).stats.remote, 0);
}

TEST(an_unbound_rank_follows_its_policy)
{
	ASSERT_EQ(0, run(interleave, check_unplaced, NULL));
}

/* A block between two others keeps its pages when it is freed. */
static void move_and_reuse(struct rank *r)
{
	struct zcoll_comm *first, *second, *moved;
	const struct zcoll_block *old;

	CHECK_OK(zcoll_dup(r->comm, &first, NULL));
	CHECK_OK(zcoll_dup(r->comm, &second, NULL));
	old = first->node->mine;
	CHECK_OK(zcoll_destroy(first));
	job_barrier(r);
	bind_to(!r->rank);
	CHECK_OK(zcoll_init(&moved, NULL));
	CHECK(moved->node->mine == old);
	use_stages_and_rings(r, moved);
	check_on(!r->rank, old, sizeof(*old), 3);
	check_on(!r->rank, moved->node->staging.memory,
		 moved->node->staging.bytes, 16);
	CHECK_OK(zcoll_destroy(moved));
	CHECK_OK(zcoll_destroy(second));
}

TEST(reused_memory_follows_a_rank_that_has_moved)
{
	ASSERT_EQ(0, run(bind_and_interleave, move_and_reuse, NULL));
}

static int64_t huge_bytes(void)
{
	return proc_bytes("/proc/self/smaps_rollup", "ShmemPmdMapped:");
}

/* We map our own huge pages and our peer's. */
static void count_huge_pages(struct rank *r)
{
	struct zcoll_comm *more[6];

	CHECK_EQ(huge_bytes(), 0);
	job_barrier(r);
	check_placed(r);
	CHECK_EQ(huge_bytes(), 2 * ZCOLL_HUGE_PAGE);
	for (size_t i = 0; i < ARRAY_SIZE(more); i++) {
		CHECK_OK(zcoll_dup(r->comm, &more[i], NULL));
		CHECK_ALLREDUCE(more[i], MEM_MALLOC, COUNT / 8, 0);
	}
	CHECK_EQ(huge_bytes(), 4 * ZCOLL_HUGE_PAGE);
	job_barrier(r);
	for (size_t i = 0; i < ARRAY_SIZE(more); i++)
		CHECK_OK(zcoll_destroy(more[i]));
}

TEST(the_first_stages_are_on_huge_pages)
{
	ASSERT_EQ(0, system("echo advise >" SHMEM_ENABLED));
	EXPECT_EQ(0, run(bind_and_interleave, count_huge_pages, NULL));
	ASSERT_EQ(0, system("echo never >" SHMEM_ENABLED));
}

TEST_HARNESS_MAIN
