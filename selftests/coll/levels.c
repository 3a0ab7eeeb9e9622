// SPDX-License-Identifier: MIT
/* Collectives on described machines: their bits, and what crosses the sockets. */
#include <signal.h>

#include "../harness/coll/scene.h"
#include "../harness/selftest.h"
#undef KIB
#undef MIB
#undef ARRAY_SIZE
#include "coll/node/tree/shape.h"
#include "core/comm.h"

#define SECONDS 120
/* From this size on, a call goes by levels. */
#define LARGE (64 * KIB)

#define TWO_SOCKETS "package:2 numa:1 l3:1 core:24 pu:1"
#define CHIPLETS "package:2 numa:2 l3:2 core:2 pu:1"
#define CLUSTERS "package:2 l3:1 group:3 numa:1 core:2 pu:1"
#define FOUR_SOCKETS "package:4 numa:1 l3:1 core:4 pu:1"

/* @placement and @order are values of settings, or NULL. */
struct machine {
	int ranks;
	const char *description, *placement, *order, *paths;
};

static uint64_t seed;

static void describe(struct rank *r)
{
	const struct machine *machine = r->arg;

	CHECK_OK(setenv("HWLOC_SYNTHETIC", machine->description, 1));
	CHECK_OK(setenv("ZCOLL_TEST_PLACEMENT", machine->placement ?: "", 1));
	CHECK_OK(setenv("ZCOLL_REDUCE_ORDER", machine->order ?: "", 1));
}

static struct job job_on(const struct machine *machine,
			 void (*body)(struct rank *r))
{
	return (struct job){ .size = machine->ranks,
			     .paths = machine->paths,
			     .before_init = describe,
			     .body = body,
			     .arg = machine,
			     .seconds = SECONDS };
}

static int run_on(const struct machine *machines, size_t nr,
		  void (*body)(struct rank *r))
{
	seed = test_seed();
	for (size_t i = 0; i < nr; i++) {
		struct job job = job_on(&machines[i], body);

		if (job_run(&job)) {
			printf("# on machine %zu\n", i);
			return -1;
		}
		job_release(&job);
	}
	return 0;
}

static void random_calls(struct rank *r)
{
	const char *path = r->job->paths;
	unsigned int paths = ACROSS_NODES | PATH_BIT(ZCOLL_PATH_SHM) |
			     (path ? PATH_BIT(path_by_name(path)) : ANY_PATH);
	uint64_t random = mix64(seed + r->size);

	CHECK(r->comm->node->groups);
	for (int i = 0; i < 15; i++) {
		struct trial trial = { .call.op = i % (OP_ALLGATHER + 1),
				       .kind = mem_for_path(path),
				       .any_kind = !path,
				       .paths = paths };
		const struct op_shape *shape = &op_shapes[trial.call.op];
		/* The first calls have several windows. */
		size_t bytes = LARGE + random_below(&random, 4 * KIB) +
			       (i <= OP_ALLGATHER ? 1100 * KIB : 0);
		struct call *call = &trial.call;

		do {
			call->type = bytes > MIB && shape->reduces ?
					     ZCOLL_F64 :
					     random_below(&random, NR_TYPES);
			call->reduction = random_below(&random, NR_REDUCTIONS);
		} while (!ref_suits(call->type, call->reduction));
		call->count = 1 + bytes / ref_size(call->type) /
					  (shape->wide_in || shape->wide_out ?
						   r->size :
						   1);
		call->root = (int)random_below(&random, r->size);
		trial.placing = random_below(&random, ANY_PLACING + 1);
		trial.seed = random_below(&random, UINT64_MAX);
		trial_run(r->comm, &trial);
	}
	/* Lists, coalesced items and a user's operation. */
	for (enum form form = ALLREDUCE_COALESCED; form < NR_FORMS; form++) {
		const struct script script = {
			.form = form,
			.type = random_below(&random, NR_TYPES),
			.reduction = form >= ALLREDUCE ? ZCOLL_USER : ZCOLL_SUM,
			.bytes = form == ALLREDUCE_COALESCED ||
						 form == ALLREDUCE ||
						 form == REDUCE ?
					 3 * LARGE :
					 3 * LARGE / r->size,
			.items = 7,
			.seed = random_below(&random, UINT64_MAX),
			.paths = paths,
			.kind = mem_for_path(path),
			.any_kind = !path,
		};

		if (form != SCAN && form != EXSCAN)
			script_run(r, &script);
	}
}

TEST(results_have_the_bits_of_the_reference_on_any_machine)
{
	static const struct machine machines[] = {
		{ 3, TWO_SOCKETS },
		{ 6, TWO_SOCKETS, .paths = "cma" },
		{ 5, TWO_SOCKETS, .paths = "map" },
		{ 7, TWO_SOCKETS, "cyclic", .paths = "shm" },
		{ 12, CLUSTERS },
		{ 9, FOUR_SOCKETS },
		{ 8, CHIPLETS, "0,1,any,8,2,any,0-3,9" },
		{ 18, CHIPLETS },
	};

	ASSERT_EQ(0, run_on(machines, ARRAY_SIZE(machines), random_calls));
}

/* The bytes that all ranks read from another socket, in units of the call's size. */
static double crossings(struct rank *r, const struct call *call,
			enum mem_kind kind)
{
	const struct op_shape *shape = &op_shapes[call->op];
	size_t bytes = call->count * ref_size(call->type) *
		       (shape->wide_in || shape->wide_out ? r->size : 1);
	struct buffer in = buffer_alloc(kind, bytes, 0);
	struct buffer out = buffer_alloc(kind, bytes, 0);
	uint64_t remote = r->comm->node->remote_bytes;

	CHECK_OK(call_run(r->comm, call, in.data, out.data, NULL));
	remote = r->comm->node->remote_bytes - remote;
	CHECK_OK(zcoll_allreduce(r->comm, &remote, &remote, 1, ZCOLL_U64,
				 ZCOLL_SUM, NULL));
	buffer_free(&in);
	buffer_free(&out);
	check_context("%s of %s crosses %g times", shape->name,
		      zcoll_type_name(call->type),
		      (double)remote / (double)bytes);
	return (double)remote / (double)bytes;
}

static void count_crossings(struct rank *r)
{
	const struct machine *machine = r->arg;
	bool in_subtrees = !machine->placement || machine->order;
	size_t count = MIB / sizeof(float), each = count / r->size;

	for (enum mem_kind kind = MEM_MALLOC; kind <= MEM_ZCOLL; kind++) {
		struct call call = { OP_ALLREDUCE, count, ZCOLL_F32, ZCOLL_SUM,
				     r->size - 1 };
		double sums = crossings(r, &call, kind);

		CHECK(sums >= 2 && (sums <= 4) == in_subtrees);
		call.reduction = ZCOLL_MAX;
		CHECK(crossings(r, &call, kind) == 2);
		call = (struct call){ OP_ALLREDUCE, count, ZCOLL_I32, ZCOLL_SUM,
				      1 };
		CHECK(crossings(r, &call, kind) == 2);
		call.op = OP_REDUCE;
		CHECK(crossings(r, &call, kind) < 1.6);
		call.op = OP_BROADCAST;
		CHECK(crossings(r, &call, kind) == 1);
		call.count = each;
		call.op = OP_ALLGATHER;
		CHECK(crossings(r, &call, kind) == 1);
		call.op = OP_REDUCE_SCATTER;
		CHECK(crossings(r, &call, kind) < 1.1);
	}
}

TEST(data_crosses_the_sockets_a_few_times_at_any_number_of_ranks)
{
	static const struct machine machines[] = {
		{ 4, TWO_SOCKETS },
		{ 7, TWO_SOCKETS },
		{ 12, TWO_SOCKETS },
		{ 14, CHIPLETS },
		/* Here the top of the tree is computed on one side at a time. */
		{ 78, CHIPLETS },
		{ 12, TWO_SOCKETS, "cyclic" },
		{ 12, TWO_SOCKETS, "cyclic", "placement" },
		{ 24, CHIPLETS, "cyclic", " Placement" },
	};

	ASSERT_EQ(0, run_on(machines, ARRAY_SIZE(machines), count_crossings));
}

static void small_sums(struct rank *r)
{
	static const size_t sizes[] = { 8, 16, 32, 200, SMALL_BYTES };
	uint64_t random = mix64(seed + r->size);

	for (int i = 0; i < 45; i++) {
		struct trial trial = { .call.op = i % (OP_REDUCE_SCATTER + 1),
				       .paths = PATH_BIT(ZCOLL_PATH_SHM) };
		struct call *call = &trial.call;

		do {
			call->type = random_below(&random, NR_TYPES);
			call->reduction = random_below(&random, NR_REDUCTIONS);
		} while (!ref_suits(call->type, call->reduction));
		call->count = sizes[i % ARRAY_SIZE(sizes)] /
			      ref_size(call->type) /
			      (op_shapes[call->op].wide_in ? r->size : 1);
		call->root = (int)random_below(&random, r->size);
		trial.placing = random_below(&random, ANY_PLACING + 1);
		trial.seed = random_below(&random, UINT64_MAX);
		trial_run(r->comm, &trial);
	}
}

TEST(small_sums_have_the_same_bits_on_a_tree_of_groups)
{
	static const struct machine machines[] = {
		{ 17, CHIPLETS },
		{ 22, TWO_SOCKETS },
		{ 21, CHIPLETS, "cyclic" },
		{ 43, CLUSTERS },
	};

	ASSERT_EQ(0, run_on(machines, ARRAY_SIZE(machines), small_sums));
}

/* Of 22 ranks, the second socket has rank 11, ranks 12 to 15, and the rest. */
static void small_crossings(struct rank *r)
{
	const struct zcoll_node *node = r->comm->node;
	const struct call call = { OP_ALLREDUCE, 64, ZCOLL_F32, ZCOLL_SUM, 0 };
	double least = r->size;

	CHECK_EQ(node->members[node->tree->parent].remote, r->rank == 11);
	/* A rank whose relay is slow may read rank 0 instead. */
	for (int i = 0; i < 50 && least > 4; i++)
		least = crossings(r, &call, MEM_MALLOC);
	CHECK(least == 3 + 1);
}

TEST(a_round_leaves_each_socket_once)
{
	ASSERT_EQ(0, run_on(&(struct machine){ 22, TWO_SOCKETS }, 1,
			    small_crossings));
}

/*
 * The relay reports, and is stopped before rank 0 comes. The others then leave, which
 * must not fail the ranks that wait for the relay.
 */
static void relay_stops(struct rank *r)
{
	const struct zcoll_node *node = r->comm->node;
	const struct zcoll_tree_slot *slot =
		&node->blocks[11]->tree_slots[(node->step + 1) & 1];
	pid_t relay = node->members[11].peer->pid;

	if (r->rank == 0) {
		while (load_acquire(&slot->step) != node->step + 1)
			sleep_ms(1);
		CHECK_OK(kill(relay, SIGSTOP));
	}
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = NULL;
	job_post(r->job, 0);
	if (r->rank == 0) {
		CHECK(job_await(r->job, 0, r->size - 1));
		CHECK_OK(kill(relay, SIGCONT));
	}
}

TEST(a_stopped_relay_holds_nobody_up)
{
	ASSERT_EQ(0,
		  run_on(&(struct machine){ 22, TWO_SOCKETS }, 1, relay_stops));
}

static void long_path(struct rank *r)
{
	struct trial trial = {
		.call = { OP_ALLREDUCE, 2 * KIB, ZCOLL_F64, ZCOLL_SUM, 0 },
		.seed = seed,
		.placing = ANY_PLACING,
		.any_kind = true,
		.paths = ANY_PATH | ACROSS_NODES,
	};

	trial_run(r->comm, &trial);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, MIB / 4, 0);
}

TEST(a_top_that_changes_sides_has_the_same_bits)
{
	ASSERT_EQ(0, run_on(&(struct machine){ 78, CHIPLETS }, 1, long_path));
}

/* Ranks 0 and 2 cancel out on their socket. In rank order, each absorbs a one first. */
static void order_shows(struct rank *r)
{
	static const float inputs[] = { 0x1p30F, 1, -0x1p30F, 1 };
	static float data[LARGE];
	const struct machine *machine = r->arg;

	for (size_t i = 0; i < ARRAY_SIZE(data); i++)
		data[i] = inputs[r->rank];
	CHECK_OK(zcoll_allreduce(r->comm, data, data, ARRAY_SIZE(data),
				 ZCOLL_F32, ZCOLL_SUM, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(data); i++)
		CHECK(data[i] ==
		      (machine->order && *machine->order == 'p' ? 2 : 0));
}

TEST(sums_follow_placement_only_under_the_setting)
{
	static const struct machine machines[] = {
		{ 4, TWO_SOCKETS, "cyclic" },
		{ 4, TWO_SOCKETS, "cyclic", "rank" },
		{ 4, TWO_SOCKETS, "cyclic", "placement" },
	};

	ASSERT_EQ(0, run_on(machines, ARRAY_SIZE(machines), order_shows));
}

static void bad_settings(struct rank *r)
{
	struct zcoll_comm *comm;

	CHECK_OK(setenv("ZCOLL_REDUCE_ORDER", "sockets", 1));
	CHECK_EQ(zcoll_init(&comm, NULL), -EINVAL);
	CHECK_MESSAGE("ZCOLL_REDUCE_ORDER=sockets: expected rank or placement");
	CHECK_OK(setenv("ZCOLL_REDUCE_ORDER", r->rank ? "placement" : "auto",
			1));
	CHECK_EQ(zcoll_init(&comm, NULL), -EPROTO);
	CHECK_MESSAGE("rank 1 has placement, rank 0 has rank");
}

TEST(a_wrong_or_uneven_setting_is_refused)
{
	struct job job = { .size = 2, .no_init = true, .body = bad_settings };

	ASSERT_EQ(0, job_run(&job));
}

static int sum(struct rank *r, size_t count, const struct zcoll_opts *opts)
{
	static float data[MIB];

	return zcoll_allreduce(r->comm, data, data, count, ZCOLL_F32,
			       opts ? ZCOLL_USER : ZCOLL_SUM, opts);
}

/* The last rank's call is too small for levels. */
static void one_disagrees(struct rank *r)
{
	CHECK_EQ(sum(r, r->rank == r->size - 1 ? KIB : MIB, NULL), -EPROTO);
	CHECK_MESSAGE("rank 5 has 1024");
}

TEST(a_rank_that_disagrees_is_named)
{
	ASSERT_EQ(0, run_on(&(struct machine){ 6, TWO_SOCKETS }, 1,
			    one_disagrees));
}

static void add_or_die(void *out, const void *left, const void *right,
		       size_t count, enum zcoll_type type, void *arg)
{
	static size_t done;

	(void)right;
	(void)type;
	memmove(out, left, count * sizeof(float));
	done += count;
	if (((struct rank *)arg)->rank == 4 && done > 64 * KIB)
		raise(SIGKILL);
}

static void one_dies(struct rank *r)
{
	CHECK_EQ(sum(r, MIB,
		     ZCOLL_OPTS(.combine = add_or_die, .combine_arg = r)),
		 -ECONNRESET);
	CHECK_MESSAGE("rank 4 (pid");
}

TEST(a_rank_that_dies_between_windows_is_named)
{
	static const struct machine machine = { 6, TWO_SOCKETS };
	struct job job = job_on(&machine, one_dies);

	job.killed = RANK_BIT(4);
	ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
