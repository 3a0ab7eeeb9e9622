// SPDX-License-Identifier: MIT
/* Every planner's plans, executed, give the bits that the node gives. */
#include <sys/resource.h>

#include "common.h"

#define MAX_RANKS 8
/* Cut in eight, a block is still too long to travel in a link's ring. */
#define BLOCK_BYTES (17 * KIB + 8)
#define LARGE_BYTES (1500 * KIB + 8)

enum op {
	ALLREDUCE,
	REDUCE,
	REDUCE_SCATTER,
	SCAN,
	EXSCAN,
	REDUCE_SCATTERV,
	ALLREDUCE_COALESCED,
	REDUCE_SCATTER_COALESCED,
	BROADCAST, /* the first that does not reduce */
	ALLGATHER,
	GATHER,
	SCATTER,
	ALLTOALL,
	ALLGATHER_LIST,
	GATHERV,
	SCATTERV,
	ALLTOALLV,
	ALLGATHER_COALESCED,
	BARRIER,
	NR_OPS
};

#define OP(name) (1U << (name))

/* Ranks meet in another order round a ring, so only integers come out alike. */
static const struct planner {
	const char *name;
	unsigned int must;
	bool reorders;
} planners[] = {
	{ "direct", OP(NR_OPS) - 1 },
	{ "tree", OP(ALLREDUCE) | OP(REDUCE) | OP(BROADCAST) | OP(GATHER) |
			  OP(SCATTER) },
	{ "doubling", OP(ALLREDUCE) | OP(ALLGATHER) | OP(SCAN) | OP(EXSCAN) },
	{ "bruck", OP(ALLGATHER) | OP(ALLTOALL) },
	{ "halving",
	  OP(ALLREDUCE) | OP(REDUCE_SCATTER) | OP(REDUCE) | OP(BROADCAST) },
	{ "ring",
	  OP(ALLREDUCE) | OP(ALLGATHER) | OP(REDUCE_SCATTER) | OP(ALLTOALLV),
	  true },
};

static const struct arithmetic {
	enum zcoll_type type;
	enum zcoll_reduction reduction;
} arithmetics[] = {
	{ ZCOLL_I16, ZCOLL_AVG },	 { ZCOLL_F32, ZCOLL_SUM },
	{ ZCOLL_BF16, ZCOLL_AVG },	 { ZCOLL_F8_E4M3, ZCOLL_SUM },
	{ ZCOLL_F16, ZCOLL_PREMUL_SUM }, { ZCOLL_F64, ZCOLL_MAX },
	{ ZCOLL_U32, ZCOLL_USER },
};

struct trial {
	struct rank *r;
	enum op op;
	struct arithmetic a;
	size_t count;
	bool in_place;
	struct buffer source, in, out, expected;
};

/* Uneven, sometimes empty, and symmetric so that alltoallv works in place. */
static size_t share(const struct trial *t, int a, int b)
{
	return (a + b) % 3 == 2 ? 0 : t->count - (a + b);
}

static int call_uneven(const struct trial *t, char *in, char *out, int root,
		       const struct zcoll_opts *opts)
{
	size_t counts[MAX_RANKS], offsets[MAX_RANKS], pairs[MAX_RANKS];
	struct zcoll_span spans[MAX_RANKS];
	struct zcoll_comm *comm = t->r->comm;
	enum zcoll_type type = t->a.type;
	int me = t->r->rank;

	for (int rank = 0; rank < t->r->size; rank++) {
		counts[rank] = share(t, rank, 0);
		pairs[rank] = share(t, rank, me);
		offsets[rank] = (t->r->size - 1 - rank) * t->count;
		spans[rank].ptr = out + offsets[rank] * zcoll_type_size(type);
		spans[rank].count = counts[rank];
	}
	switch (t->op) {
	case REDUCE_SCATTERV:
		return zcoll_reduce_scatterv(comm, in, out, counts, type,
					     t->a.reduction, opts);
	case ALLGATHER_LIST:
		return zcoll_allgather_list(comm,
					    in == out ? spans[me].ptr : in,
					    counts[me], spans, type, opts);
	case GATHERV:
		return zcoll_gatherv(comm, in, counts[me], out, counts, offsets,
				     type, root, opts);
	case SCATTERV:
		return zcoll_scatterv(comm, in, counts, offsets, out,
				      counts[me], type, root, opts);
	default:
		return zcoll_alltoallv(comm, in, pairs, offsets, out, pairs,
				       offsets, type, opts);
	}
}

static int call(const struct trial *t, char *in, char *out,
		const char *algorithm)
{
	struct zcoll_comm *comm = t->r->comm;
	enum zcoll_reduction how = t->a.reduction;
	enum zcoll_type type = t->a.type;
	size_t n = t->count, third = n / 3;
	size_t skip = third * zcoll_type_size(type) *
		      (t->op == ALLREDUCE_COALESCED ? 1 : t->r->size);
	const struct zcoll_item items[] = {
		{ in + skip, out + skip, n - third }, { in, out, third }
	};
	float scale = 0.3F * (float)(t->r->rank + 1);
	const struct zcoll_opts *opts =
		ZCOLL_OPTS(.algorithm = algorithm, .scale = &scale,
			   .combine = how == ZCOLL_USER ? entangle : NULL);
	int root = t->r->size * 2 / 3;

	switch (t->op) {
	case ALLREDUCE:
		return zcoll_allreduce(comm, in, out, n, type, how, opts);
	case REDUCE:
		return zcoll_reduce(comm, in, out, n, type, how, root, opts);
	case REDUCE_SCATTER:
		return zcoll_reduce_scatter(comm, in, out, n, type, how, opts);
	case SCAN:
		return zcoll_scan(comm, in, out, n, type, how, opts);
	case EXSCAN:
		return zcoll_exscan(comm, in, out, n, type, how, opts);
	case ALLREDUCE_COALESCED:
		return zcoll_allreduce_coalesced(comm, items, 2, type, how,
						 opts);
	case REDUCE_SCATTER_COALESCED:
		return zcoll_reduce_scatter_coalesced(comm, items, 2, type, how,
						      opts);
	case BROADCAST:
		return zcoll_broadcast(comm, in, out, n, type, root, opts);
	case ALLGATHER:
		return zcoll_allgather(comm, in, out, n, type, opts);
	case GATHER:
		return zcoll_gather(comm, in, out, n, type, root, opts);
	case SCATTER:
		return zcoll_scatter(comm, in, out, n, type, root, opts);
	case ALLTOALL:
		return zcoll_alltoall(comm, in, out, n, type, opts);
	case ALLGATHER_COALESCED:
		return zcoll_allgather_coalesced(comm, items, 2, type, opts);
	case BARRIER:
		return zcoll_barrier(comm, opts);
	default:
		return call_uneven(t, in, out, root, opts);
	}
}

/* What any operation can touch, and a little more. */
static size_t reach(const struct trial *t)
{
	return t->count * zcoll_type_size(t->a.type) * t->r->size + 64;
}

static int attempt(const struct trial *t, void *out, const char *algorithm)
{
	if (t->in_place)
		memcpy(out, t->in.data, reach(t));
	else
		memset(out, BUFFER_POISON, reach(t));
	return call(t, t->in_place ? out : t->in.data, out, algorithm);
}

static void count_steps(const struct zcoll_observation *seen, void *arg)
{
	*(size_t *)arg += seen->moment == ZCOLL_STEP;
}

static void check_route(const struct trial *t, const struct path_mark *mark)
{
	enum zcoll_path path = path_by_name(t->r->job->paths);
	struct zcoll_stats delta = path_delta(mark);
	bool takes = t->op == ALLREDUCE || t->op == ALLGATHER ||
		     t->op == ALLTOALL || t->op == REDUCE_SCATTER;

	CHECK_EQ(delta.calls, 1);
	if (t->r->size > 1 && t->count > 100 && takes)
		CHECK_PATH(mark, path);
}

static void compare(struct trial *t)
{
	size_t steps;

	CHECK_OK(attempt(t, t->expected.data, NULL));
	CHECK_OK(zcoll_set_observer(t->r->comm, count_steps, &steps));
	for (const struct planner *p = planners;
	     p < planners + ARRAY_SIZE(planners); p++) {
		struct path_mark mark = path_mark(t->r->comm);
		int err;

		if (p->reorders && t->op < BROADCAST && t->a.type != ZCOLL_I16)
			continue;
		check_context("%s, operation %d, %zu x %s, %s, in place: %d",
			      p->name, t->op, t->count,
			      zcoll_type_name(t->a.type),
			      zcoll_reduction_name(t->a.reduction),
			      t->in_place);
		steps = 0;
		err = attempt(t, t->out.data, p->name);
		if (err == -EINVAL && !(p->must & OP(t->op))) {
			CHECK_MESSAGE("cannot use %s", p->name);
			continue;
		}
		CHECK_OK(err);
		check_route(t, &mark);
		CHECK(steps || t->op != ALLREDUCE || !t->count ||
		      t->r->size == 1);
		CHECK(!memcmp(t->out.data, t->expected.data, reach(t)));
	}
	CHECK_OK(zcoll_set_observer(t->r->comm, NULL, NULL));
	CHECK(!memcmp(t->in.data, t->source.data, reach(t)));
}

/* With one exponent bit clear, most floats are finite, and sums round. */
static struct trial begin(struct rank *r, size_t bytes)
{
	enum mem_kind kind = mem_for_path(r->job->paths);
	size_t room = bytes * r->size + 64;
	struct trial t = {
		.r = r,
		.source = buffer_alloc(MEM_MALLOC, room, 0),
		.in = buffer_alloc(kind, room, 8),
		.out = buffer_alloc(kind, room, 24),
		.expected = buffer_alloc(kind, room, 0),
	};

	for (size_t i = 0; i < room / 8; i++)
		((uint64_t *)t.source.data)[i] =
			(mix64(i * MAX_RANKS + r->rank) & ~0x4040404040404040) |
			0x3800380038003800;
	memcpy(t.in.data, t.source.data, room);
	return t;
}

static void end(struct trial *t)
{
	buffer_free(&t->source);
	buffer_free(&t->in);
	buffer_free(&t->out);
	buffer_free(&t->expected);
}

static void all_operations(struct rank *r)
{
	struct trial t = begin(r, BLOCK_BYTES);
	enum zcoll_path path = path_by_name(r->job->paths);
	size_t turn = r->size + path;

	for (t.op = 0; t.op < NR_OPS; t.op++) {
		size_t nr = t.op < BROADCAST ? ARRAY_SIZE(arithmetics) : 2;

		for (size_t i = 0; i < nr; i++) {
			/* With many ranks, the three paths share these out. */
			if (r->size > 4 && t.op != ALLREDUCE &&
			    (i + t.op + path) % 3)
				continue;
			t.a = arithmetics[i];
			t.count = BLOCK_BYTES / zcoll_type_size(t.a.type);
			t.in_place = ++turn % 2;
			compare(&t);
		}
		/* Fewer elements than ranks, or none; but see share(). */
		t.a = arithmetics[0];
		t.count = turn % 3;
		if (t.op == REDUCE_SCATTERV || t.op >= ALLGATHER_LIST)
			t.count += (size_t)2 * MAX_RANKS;
		compare(&t);
	}
	end(&t);
}

FIXTURE(on){};

FIXTURE_VARIANT(on)
{
	const char *path;
};

FIXTURE_VARIANT_ADD(on, shm){ "shm" };
FIXTURE_VARIANT_ADD(on, cma){ "cma" };
FIXTURE_VARIANT_ADD(on, map){ "map" };

FIXTURE_SETUP(on)
{
	struct zcoll_path_info info = { .size = sizeof(info) };

	ASSERT_EQ(0, zcoll_probe_path(path_by_name(variant->path), &info));
	if (!info.usable)
		SKIP(return, "%s", info.detail);
}

FIXTURE_TEARDOWN(on)
{
}

TEST_F(on, all_operations)
{
	for (int size = 1; size <= MAX_RANKS; size++) {
		struct job job = { .size = size,
				   .paths = variant->path,
				   .body = all_operations };

		ASSERT_EQ(0, job_run(&job));
	}
}

static void pipelines(struct rank *r)
{
	struct trial t = begin(r, LARGE_BYTES);

	t.a = (struct arithmetic){ ZCOLL_BF16, ZCOLL_AVG };
	t.count = LARGE_BYTES / 2;
	for (t.op = 0; t.op < BARRIER; t.op++) {
		t.in_place = (t.op + path_by_name(r->job->paths)) % 2;
		compare(&t);
	}
	end(&t);
}

TEST_F(on, pipelines)
{
	struct job job = { .size = 3,
			   .paths = variant->path,
			   .body = pipelines };

	ASSERT_EQ(0, job_run(&job));
}

static long peak_kib(void)
{
	struct rusage usage;

	CHECK_OK(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_maxrss;
}

/* In one piece, the partial results would be twice the size of the data. */
static void bounded_scratch(struct rank *r)
{
	struct buffer buf = buffer_alloc(MEM_MALLOC, 24 * MIB, 0);
	long before = peak_kib();

	CHECK_OK(zcoll_allreduce(r->comm, buf.data, buf.data, 12 * MIB,
				 ZCOLL_BF16, ZCOLL_SUM,
				 ZCOLL_OPTS(.algorithm = "tree")));
	if (!SANITIZED)
		CHECK_LE(peak_kib() - before, 16 * KIB);
	buffer_free(&buf);
}

JOB_TEST(bounded_scratch, 3, .paths = "shm")

/* Runs what a planner makes for @nodes and two rails. */
static void compare_transformed(struct trial *t, const int *nodes,
				const char *operation, const char *algorithm)
{
	const struct rank *r = t->r;
	size_t all = t->count * r->size;
	struct zcoll_plan *plan;

	check_context("%s by %s, %s", operation, algorithm,
		      zcoll_type_name(t->a.type));
	CHECK_OK(attempt(t, t->expected.data, NULL));
	CHECK_OK(zcoll_plan_builtin(
		ZCOLL_PLAN_SPEC(.rank = r->rank, .nr_ranks = r->size,
				.nodes = nodes, .nr_rails = 2, .slice = 20000,
				.type = t->a.type, .reduction = t->a.reduction),
		operation, algorithm, t->count, r->size * 2 / 3, &plan));
	memset(t->out.data, BUFFER_POISON, reach(t));
	CHECK_OK(zcoll_plan_run(r->comm, plan, t->in.data, all, t->out.data,
				all, NULL));
	CHECK(!memcmp(t->out.data, t->expected.data, reach(t)));
	zcoll_plan_destroy(plan);
}

static void hierarchies(struct rank *r)
{
	/* The first has the tree of one node; the other needs exact sums. */
	static const int nodes[][7] = { { 0, 0, 1, 1, 2, 2, 3 },
					{ 0, 1, 0, 2, 1, 0, 0 } };
	static const struct {
		enum op op;
		const char *operation, *algorithm;
	} cases[] = {
		{ ALLREDUCE, "allreduce", NULL },
		{ ALLREDUCE, "allreduce", "direct+stripe" },
		{ ALLREDUCE, "allreduce", "tree+nodes" },
		{ ALLREDUCE, "allreduce", "halving+nodes+pipeline+stripe" },
		{ REDUCE_SCATTER, "reduce_scatter", "direct+nodes+pipeline" },
		{ BROADCAST, "broadcast", "tree+nodes+pipeline+stripe" },
		{ ALLGATHER, "allgather", "ring+nodes+stripe" },
		{ ALLTOALL, "alltoall", "direct+stripe" },
	};
	struct trial t = begin(r, 150 * KIB);

	t.count = 75 * KIB - 1;
	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		t.a = (struct arithmetic){ i % 2 ? ZCOLL_I16 : ZCOLL_BF16,
					   ZCOLL_AVG };
		t.op = cases[i / 2].op;
		compare_transformed(&t, nodes[i % 2], cases[i / 2].operation,
				    cases[i / 2].algorithm);
	}
	end(&t);
}

JOB_TEST(hierarchies, 7, .paths = "map")

TEST_HARNESS_MAIN
