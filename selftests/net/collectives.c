// SPDX-License-Identifier: MIT
/* Every collective across nodes, bit for bit; TEST_SEED repeats a run. */
#include "../forms/scene.h"
#include "../lib/selftest.h"
#include "cluster.h"

static uint64_t seed;

/* Either side of what rides on the roll call, of a frame, and of a pipeline. */
static size_t draw_bytes(uint64_t *random, int ranks)
{
	size_t most = ((size_t)(ranks > 5 ? 32 : 1024) * KIB) >>
		      random_below(random, 16);

	return random_below(random, most + 1);
}

static enum zcoll_reduction draw_reduction(uint64_t *random,
					   enum zcoll_type type)
{
	enum zcoll_reduction reduction;

	do
		reduction = random_below(random, NR_REDUCTIONS);
	while (!ref_suits(type, reduction));
	return reduction;
}

static unsigned int paths_of(const struct rank *r)
{
	return ACROSS_NODES | PATH_BIT(ZCOLL_PATH_SHM) |
	       (r->job->paths ? 0 : ANY_PATH);
}

static void run_plain(struct rank *r, uint64_t *random, enum op op)
{
	struct trial trial = {
		.call = { .op = op, .type = random_below(random, NR_TYPES) },
		.placing = ANY_PLACING,
		.any_kind = true,
		.paths = paths_of(r),
	};

	trial.call.count =
		draw_bytes(random, r->size) / ref_size(trial.call.type);
	trial.call.reduction = draw_reduction(random, trial.call.type);
	trial.call.root = (int)random_below(random, r->size);
	trial.seed = random_below(random, UINT64_MAX);
	trial_run(r->comm, &trial);
}

static void run_form(struct rank *r, uint64_t *random, enum form form)
{
	struct script script = {
		.form = form,
		.type = random_below(random, NR_TYPES),
		.any_kind = true,
		.paths = paths_of(r),
	};

	script.reduction = form >= ALLREDUCE ?
				   ZCOLL_USER :
				   draw_reduction(random, script.type);
	script.bytes = 1 + draw_bytes(random, r->size) / 2;
	script.items = random_below(random, 9);
	script.seed = random_below(random, UINT64_MAX);
	script_run(r, &script);
}

static void everything(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	/* The reference for a user's function knows only one node's tree. */
	enum form nr_forms = r->arg ? ALLREDUCE : NR_FORMS;
	uint64_t random = mix64(seed + r->size);

	for (int round = 0; round < (r->size > 5 ? 3 : 5); round++) {
		for (enum op op = 0; op < NR_DATA_OPS; op++)
			run_plain(r, &random, op);
		for (enum form form = 0; form < nr_forms; form++)
			run_form(r, &random, form);
		CHECK_OK(zcoll_barrier(r->comm, NULL));
	}
	CHECK_TCP(&mark, 1);
}

#define TEST_LAYOUT(name, layout, ...)                             \
	TEST(name)                                                 \
	{                                                          \
		CLUSTER();                                         \
		seed = test_seed();                                \
		RUN_ON(layout, .body = everything, .seconds = 120, \
		       __VA_ARGS__);                               \
	}

TEST_LAYOUT(two_nodes_of_one, "01", .paths = "tcp")
TEST_LAYOUT(three_nodes_of_one, "012", .paths = "tcp", .root = "[fd77::1]:7700")
TEST_LAYOUT(two_nodes_of_two, "0011", .paths = NULL)
TEST_LAYOUT(uneven_nodes, "00012", .arg = "another tree")
TEST_LAYOUT(five_interleaved_nodes, "01234012", .paths = NULL)
TEST_LAYOUT(sixteen_ranks_on_four_nodes, "0000111122223333", .paths = "tcp")

/* In a node, peers' memory is read in place; each rank carries a share between. */
static void share_the_load(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	const size_t bytes = 8 * MIB;
	struct zcoll_stats delta;

	CHECK_ALLREDUCE(r->comm, MEM_ZCOLL, bytes / sizeof(float), 1);
	delta = path_delta(&mark);
	CHECK_GE(delta.bytes[ZCOLL_PATH_TCP], bytes / 2);
	CHECK_LE(delta.bytes[ZCOLL_PATH_TCP], bytes / 2 + KIB);
	CHECK_GE(delta.bytes[ZCOLL_PATH_MAP], bytes);
	CHECK_LE(delta.bytes[ZCOLL_PATH_SHM], KIB);
}

TEST(every_rank_carries_its_share)
{
	CLUSTER();
	RUN_ON("0011", .body = share_the_load);
}

TEST_HARNESS_MAIN
