// SPDX-License-Identifier: MIT
/* Bad arguments are refused locally, and leave the communicator working. */
#include <limits.h>
#include <pthread.h>

#include "../harness/coll/call.h"
#include "../harness/coll/reference.h"
#include "../harness/selftest.h"

#define RANKS 3
#define COUNT 16

/* Rank 0 is the root, so every buffer matters to it. */
static const struct call good = { .count = COUNT, .type = ZCOLL_F32 };
static _Alignas(8) float in[4 * RANKS * COUNT], out[RANKS * COUNT];

#define REFUSED(r, call, from, to) \
	CHECK_EQ(call_run((r)->comm, call, from, to, NULL), -EINVAL)

/* Only rank 0 makes the bad calls: had it sent anything, ranks would differ. */
static void misuse_each_op(struct rank *r)
{
	void (*misuse)(struct rank * r, struct call call) = r->arg;
	struct path_mark mark = path_mark(r->comm);
	struct call call = good;

	for (call.op = 0; call.op < NR_DATA_OPS; call.op++) {
		check_context("%s", op_shapes[call.op].name);
		if (r->rank == 0)
			misuse(r, call);
		CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 100, call.op);
	}
	CHECK_EQ(path_delta(&mark).calls, NR_DATA_OPS);
	for (size_t i = 0; i < ARRAY_SIZE(out); i++)
		CHECK(out[i] == 0);
}

static int run_misuse(void (*misuse)(struct rank *r, struct call call))
{
	struct job job = { .size = RANKS,
			   .body = misuse_each_op,
			   .arg = misuse };

	in[0] = 1;
	return job_run(&job);
}

static void null_pointers(struct rank *r, struct call call)
{
	REFUSED(r, &call, NULL, out);
	CHECK_MESSAGE("%s", op_shapes[call.op].name);
	REFUSED(r, &call, in, NULL);
	REFUSED(r, &call, NULL, NULL);
	CHECK_EQ(call_run(NULL, &call, in, out, NULL), -EINVAL);

	call.root = 1;
	if (op_shapes[call.op].root_in)
		REFUSED(r, &call, in, NULL);
	if (op_shapes[call.op].root_out)
		REFUSED(r, &call, NULL, out);
}

TEST(null_pointer)
{
	ASSERT_EQ(0, run_misuse(null_pointers));
}

static void misaligned_pointers(struct rank *r, struct call call)
{
	static uint64_t from[RANKS + 1], to[RANKS + 1];

	call.count = 1;
	for (call.type = 0; call.type < NR_TYPES; call.type++) {
		for (size_t by = 1; by < ref_size(call.type); by++) {
			REFUSED(r, &call, (char *)from + by, to);
			REFUSED(r, &call, from, (char *)to + by);
		}
	}
}

TEST(misaligned_pointer)
{
	ASSERT_EQ(0, run_misuse(misaligned_pointers));
}

static void overlaps(struct rank *r, struct call call)
{
	const struct op_shape *shape = &op_shapes[call.op];
	int in_count = COUNT * (shape->wide_in ? RANKS : 1);
	int out_count = COUNT * (shape->wide_out ? RANKS : 1);
	float *from = in + RANKS * COUNT;

	/* Every overlap but equality; another rank's block is one of them. */
	for (int shift = 1 - out_count; shift < in_count; shift++)
		if (shift)
			REFUSED(r, &call, from, from + shift);
}

TEST(partial_overlap)
{
	ASSERT_EQ(0, run_misuse(overlaps));
}

static void touching_buffers(struct rank *r)
{
	struct call call = good;

	for (call.op = 0; call.op < NR_DATA_OPS; call.op++) {
		const struct op_shape *shape = &op_shapes[call.op];
		int in_count = COUNT * (shape->wide_in ? RANKS : 1);
		int out_count = COUNT * (shape->wide_out ? RANKS : 1);

		CHECK_OK(call_run(r->comm, &call, in, in + in_count, NULL));
		CHECK_OK(call_run(r->comm, &call, in + out_count, in, NULL));
	}
}

TEST(buffers_that_only_touch_are_fine)
{
	struct job job = { .size = RANKS, .body = touching_buffers };

	ASSERT_EQ(0, job_run(&job));
}

static void absurd_counts(struct rank *r, struct call call)
{
	const struct op_shape *shape = &op_shapes[call.op];
	const size_t counts[] = { SIZE_MAX, SIZE_MAX / 4, SIZE_MAX / 4 + 1,
				  SIZE_MAX / 4 + 2 };

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		call.count = counts[i];
		REFUSED(r, &call, in, out);
		REFUSED(r, &call, in, in);
	}

	/* One block fits in a size_t, but a block for each rank does not. */
	call.count = SIZE_MAX / 4 / RANKS + 1;
	if (shape->wide_in || shape->wide_out)
		REFUSED(r, &call, in, in);
}

TEST(count_that_overflows)
{
	ASSERT_EQ(0, run_misuse(absurd_counts));
}

static void unknown_values(struct rank *r, struct call call)
{
	const struct op_shape *shape = &op_shapes[call.op];
	const int beyond[] = { 0, 256, 65536, INT_MAX - 100, -100 };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(beyond); i++) {
		struct call bad[3];

		call.count = i % 2 ? COUNT : 0;
		for (int field = 0; field < 3; field++)
			bad[field] = call;
		bad[0].type = beyond[i / 2] ?: NR_TYPES;
		bad[1].reduction = beyond[i / 2] ?: NR_REDUCTIONS;
		bad[2].root = beyond[i / 2] ?: RANKS;

		REFUSED(r, &bad[0], in, out);
		CHECK_MESSAGE("type");
		if (shape->reduces) {
			REFUSED(r, &bad[1], in, out);
			CHECK_MESSAGE("reduction");
		}
		if (shape->root_in || shape->root_out) {
			REFUSED(r, &bad[2], in, out);
			CHECK_MESSAGE("root");
		}
	}
}

TEST(unknown_type_reduction_or_root)
{
	ASSERT_EQ(0, run_misuse(unknown_values));
}

static void unsuitable_reductions(struct rank *r, struct call call)
{
	if (!op_shapes[call.op].reduces)
		return;
	call.reduction = ZCOLL_PREMUL_SUM;
	REFUSED(r, &call, in, out);
	CHECK_EQ(call_run(r->comm, &call, in, out, ZCOLL_OPTS()), -EINVAL);
	CHECK_MESSAGE("scale");

	call.count = 1;
	for (call.type = ZCOLL_F64; call.type < NR_TYPES; call.type++) {
		for (int bitwise = ZCOLL_AND; bitwise <= ZCOLL_XOR; bitwise++) {
			call.reduction = bitwise;
			REFUSED(r, &call, in, out);
			CHECK_MESSAGE("%s", zcoll_type_name(call.type));
		}
	}
}

TEST(bitwise_on_floats_or_premul_without_a_scale)
{
	ASSERT_EQ(0, run_misuse(unsuitable_reductions));
}

TEST(null_communicator)
{
	struct zcoll_stats stats = { .size = sizeof(stats) };

	EXPECT_EQ(-EINVAL, zcoll_init(NULL, NULL));
	EXPECT_EQ(-EINVAL, zcoll_rank(NULL));
	EXPECT_EQ(-EINVAL, zcoll_size(NULL));
	EXPECT_EQ(-EINVAL, zcoll_abort(NULL));
	EXPECT_EQ(-EINVAL, zcoll_barrier(NULL, NULL));
	EXPECT_EQ(-EINVAL, zcoll_get_stats(NULL, &stats));
	EXPECT_EQ(-EINVAL, zcoll_register(NULL, in, sizeof(in)));
	EXPECT_EQ(-EINVAL, zcoll_deregister(NULL, in));
	EXPECT_EQ(0, zcoll_destroy(NULL));
}

/* Room for any sized structure, as a later version might have grown it. */
union sized {
	size_t size;
	struct zcoll_opts opts;
	struct zcoll_init_opts init;
	struct zcoll_stats stats;
	struct zcoll_path_info info;
	unsigned char bytes[1024];
};

static int pass_opts(struct rank *r, union sized *s)
{
	return zcoll_barrier(r->comm, &s->opts);
}

static int pass_init_opts(struct rank *r, union sized *s)
{
	struct zcoll_comm *comm;

	return zcoll_init(&comm, &s->init) ?: zcoll_destroy(comm);
}

static int pass_stats(struct rank *r, union sized *s)
{
	return zcoll_get_stats(r->comm, &s->stats);
}

static int pass_info(struct rank *r, union sized *s)
{
	return zcoll_probe_path(ZCOLL_PATH_SHM, &s->info);
}

static void try_sizes(struct rank *r,
		      int (*pass)(struct rank *r, union sized *s), size_t exact)
{
	const size_t too_short[] = { 0, 1, sizeof(size_t), exact - 1 };
	union sized s;

	for (size_t i = 0; i < ARRAY_SIZE(too_short); i++) {
		memset(&s, 0, sizeof(s));
		s.size = too_short[i];
		CHECK_EQ(pass(r, &s), -EINVAL);
	}

	/* What lies past @size is neither read nor written. */
	for (size_t size = exact; size <= exact + 128; size += 64) {
		memset(&s, 0xee, sizeof(s));
		memset(&s, 0, size);
		s.size = size;
		CHECK_OK(pass(r, &s));
		CHECK_EQ(s.size, size);
		for (size_t i = exact; i < sizeof(s); i++)
			CHECK_EQ(s.bytes[i], i < size ? 0 : 0xee);
	}
}

static void try_junk(struct rank *r,
		     int (*pass)(struct rank *r, union sized *s), size_t exact)
{
	for (size_t at = exact; at < exact + 24; at++) {
		union sized s = { .bytes = {} };

		s.size = exact + 24;
		s.bytes[at] = 1;
		CHECK_EQ(pass(r, &s), -E2BIG);
	}
}

static void other_sizes(struct rank *r)
{
	try_sizes(r, pass_opts, sizeof(struct zcoll_opts));
	try_junk(r, pass_opts, sizeof(struct zcoll_opts));
	try_sizes(r, pass_init_opts, sizeof(struct zcoll_init_opts));
	try_junk(r, pass_init_opts, sizeof(struct zcoll_init_opts));
	try_sizes(r, pass_stats, sizeof(struct zcoll_stats));
	try_sizes(r, pass_info, sizeof(struct zcoll_path_info));
	CHECK_EQ(zcoll_get_stats(r->comm, NULL), -EINVAL);
	CHECK_EQ(zcoll_probe_path(ZCOLL_PATH_SHM, NULL), -EINVAL);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 100, 0);
}

TEST(structures_of_other_sizes)
{
	struct job job = { .size = 2, .body = other_sizes };

	ASSERT_EQ(0, job_run(&job));
}

static void *fail_in_thread(void *unused)
{
	CHECK(zcoll_last_error());
	CHECK(!strstr(zcoll_last_error(), "barrier"));
	CHECK_EQ(zcoll_free(in), -EINVAL);
	return NULL;
}

TEST(each_thread_has_its_own_last_error)
{
	pthread_t thread;
	char before[512];

	ASSERT_EQ(-EINVAL, zcoll_barrier(NULL, NULL));
	snprintf(before, sizeof(before), "%s", zcoll_last_error());
	ASSERT_STRNE("", before);
	ASSERT_EQ(0, pthread_create(&thread, NULL, fail_in_thread, NULL));
	ASSERT_EQ(0, pthread_join(thread, NULL));
	EXPECT_STREQ(before, zcoll_last_error());
}

TEST(names_and_sizes)
{
	static const char *const types[NR_TYPES] = {
		"i8",  "u8",  "i16", "u16", "i32",  "u32",    "i64",
		"u64", "f64", "f32", "f16", "bf16", "f8e4m3", "f8e5m2",
	};
	static const char *const reductions[NR_REDUCTIONS] = {
		"sum",	      "prod", "min", "max", "avg",
		"premul_sum", "and",  "or",  "xor",
	};
	static const char *const paths[] = {
		"shm",	"cma",	 "map", "pin", "dma",
		"rdma", "verbs", "tcp", "ofi",
	};
	char version[32];

	for (int i = 0; i < NR_TYPES; i++) {
		EXPECT_STREQ(types[i], zcoll_type_name(i));
		EXPECT_EQ(ref_size(i), zcoll_type_size(i));
	}
	for (int i = 0; i < NR_REDUCTIONS; i++)
		EXPECT_STREQ(reductions[i], zcoll_reduction_name(i));
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		EXPECT_STREQ(paths[i], zcoll_path_name(i));

	EXPECT_EQ(NULL, zcoll_type_name(NR_TYPES));
	EXPECT_EQ(NULL, zcoll_type_name(-1));
	EXPECT_EQ(0, zcoll_type_size(NR_TYPES));
	EXPECT_EQ(0, zcoll_type_size(-1));
	EXPECT_STREQ("user", zcoll_reduction_name(ZCOLL_USER));
	EXPECT_EQ(NULL, zcoll_reduction_name(ZCOLL_USER + 1));
	EXPECT_EQ(NULL, zcoll_reduction_name(-1));
	EXPECT_EQ(NULL, zcoll_path_name(ARRAY_SIZE(paths)));
	EXPECT_EQ(NULL, zcoll_path_name(-1));

	sprintf(version, "%d.%d.%d", ZCOLL_VERSION_MAJOR, ZCOLL_VERSION_MINOR,
		ZCOLL_VERSION_PATCH);
	EXPECT_STREQ(version, zcoll_version());
}

TEST_HARNESS_MAIN
