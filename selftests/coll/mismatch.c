// SPDX-License-Identifier: MIT
/* Ranks that disagree about a call all get an error that says how. */
#include "../harness/coll/call.h"
#include "../harness/each_path.h"

#define GOOD_CALLS 4

/* Rank @odd_rank makes the call @odd, and the others @usual. */
struct quarrel {
	struct call usual, odd;
	int odd_rank;
	const char *field;
	char usual_value[32], odd_value[32];
};

static void check_report(struct rank *r, const struct quarrel *q,
			 const struct call *mine)
{
	CHECK_MESSAGE("%s #%d: ranks disagree on %s:", op_shapes[mine->op].name,
		      GOOD_CALLS + 1, q->field);
	CHECK_MESSAGE("rank %d has %s", q->odd_rank, q->odd_value);
	if (r->size == 2)
		CHECK_MESSAGE("rank %d has %s", !q->odd_rank, q->usual_value);
	else
		CHECK_MESSAGE(" has %s", q->usual_value);
}

static void disagree(struct rank *r)
{
	const struct quarrel *q = r->arg;
	const struct call *mine = r->rank == q->odd_rank ? &q->odd : &q->usual;
	const struct op_shape *shape = &op_shapes[mine->op];
	size_t in_count = mine->count * (shape->wide_in ? r->size : 1);
	size_t out_count = mine->count * (shape->wide_out ? r->size : 1);
	struct buffer in = floats_for(r, in_count);
	struct buffer out = floats_for(r, out_count);
	int64_t start;

	for (int i = 0; i < GOOD_CALLS; i++)
		CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 5, i);
	values_fill(in.data, in_count, r->rank, 0);
	check_context("%s of %zu", shape->name, mine->count);

	job_barrier(r);
	start = now_ms();
	CHECK_EQ(call_run(r->comm, mine, in.data, out.data, NULL), -EPROTO);
	CHECK_WITHIN(start, 1000);
	check_report(r, q, mine);
	memset(out.data, BUFFER_POISON, out.bytes);

	/* Alone, so that a call that waited for the others would hang. */
	if (r->rank == 0)
		CHECK_EQ(zcoll_barrier(r->comm, NULL), -EPROTO);
	job_barrier(r);
	CHECK_EQ(call_run(r->comm, mine, in.data, out.data, NULL), -EPROTO);
	job_barrier(r);

	CHECK(buffer_untouched(&out));
	CHECK_VALUES(in.data, in_count, r->rank, 0);
	buffer_free(&out);
	buffer_free(&in);
}

static int run_quarrel(const char *path, int size, const struct quarrel *q)
{
	struct job job = {
		.size = size, .paths = path, .body = disagree, .arg = q
	};
	int err = job_run(&job);

	job_release(&job);
	return err;
}

/* A quarrel that has yet to begin, with the last rank. */
static struct quarrel about(const char *field, enum op op, size_t count,
			    int size)
{
	struct call call = { .op = op, .count = count, .type = ZCOLL_F32 };

	return (struct quarrel){ call, call, size - 1, .field = field };
}

static void name_values(struct quarrel *q, const char *usual, const char *odd)
{
	strcpy(q->usual_value, usual);
	strcpy(q->odd_value, odd);
}

static int differ_in_count(const char *path, enum op op, size_t usual,
			   size_t odd, int size, int odd_rank)
{
	struct quarrel q = about("count", op, usual, size);

	q.odd.count = odd;
	q.odd_rank = odd_rank;
	sprintf(q.usual_value, "%zu", usual);
	sprintf(q.odd_value, "%zu", odd);
	return run_quarrel(path, size, &q);
}

TEST_F(path, counts_either_side_of_each_threshold)
{
	static const size_t pairs[][2] = {
		{ 8, 6 },	  { 0, 8 },	    { 8, 9 },
		{ 512, 513 },	  { 4096, 4097 },   { 8192, 8193 },
		{ 16384, 16385 }, { 32768, 32769 }, { 65536, 65537 },
		{ MIB, MIB - 2 }, { 0, MIB },	    { 1, MIB },
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(pairs); i++)
		ASSERT_EQ(0, differ_in_count(variant->name, OP_ALLREDUCE,
					     pairs[i / 2][0], pairs[i / 2][1],
					     2, i % 2));
}

/* A root that only sends, or a rank that has nothing to move, is told too. */
TEST_F(path, counts_of_every_operation)
{
	const char *path = variant->name;

	for (int op = 0; op < NR_DATA_OPS; op++) {
		ASSERT_EQ(0, differ_in_count(path, op, 4, 0, 3, op % 3));
		ASSERT_EQ(0, differ_in_count(path, op, 70000, 69998, 3, 2));
		ASSERT_EQ(0, differ_in_count(path, op, 70000, 4, 2, 0));
	}
}

TEST_F(path, any_one_rank_of_eight)
{
	for (int rank = 0; rank < 8; rank++)
		ASSERT_EQ(0, differ_in_count(variant->name, OP_ALLREDUCE, 9000,
					     9001, 8, rank));
}

/* Inline, small and large. */
static const size_t counts[] = { 4, 200, 100000 };

TEST_F(path, types_of_equal_size)
{
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		struct quarrel q = about("type", OP_ALLREDUCE, counts[i], 2);

		q.odd.type = ZCOLL_I32;
		name_values(&q, "f32", "i32");
		ASSERT_EQ(0, run_quarrel(variant->name, 2, &q));
		q.usual.op = OP_BROADCAST;
		q.odd.op = OP_BROADCAST;
		ASSERT_EQ(0, run_quarrel(variant->name, 3, &q));
	}
}

TEST_F(path, reductions)
{
	for (size_t i = 0; i < 3 * ARRAY_SIZE(counts); i++) {
		struct quarrel q = about("reduction", i % 3, counts[i / 3], 2);

		ASSERT_TRUE(op_shapes[q.odd.op].reduces);
		q.odd.reduction = ZCOLL_MAX;
		name_values(&q, "sum", "max");
		ASSERT_EQ(0, run_quarrel(variant->name, 2, &q));
	}
}

TEST_F(path, roots)
{
	static const enum op ops[] = { OP_BROADCAST, OP_REDUCE, OP_GATHER,
				       OP_SCATTER };

	for (size_t i = 0; i < 4 * ARRAY_SIZE(counts); i++) {
		struct quarrel q = about("root", ops[i % 4], counts[i / 4], 2);

		/* Each takes itself for the root, and then each the other. */
		q.odd.root = 1;
		name_values(&q, "0", "1");
		ASSERT_EQ(0, run_quarrel(variant->name, 2, &q));
		q.odd_rank = 0;
		ASSERT_EQ(0, run_quarrel(variant->name, 2, &q));
	}
}

TEST_F(path, operations)
{
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		for (int op = OP_ALLREDUCE + 1; op < NR_OPS; op++) {
			struct quarrel q =
				about("operation", OP_ALLREDUCE, counts[i], 2);

			q.odd.op = op;
			name_values(&q, "allreduce", op_shapes[op].name);
			ASSERT_EQ(0,
				  run_quarrel(variant->name, 2 + op % 2, &q));
		}
	}
}

static void disagree_by_name(struct rank *r)
{
	float data[8] = {};
	char name[] = "tensor-parallel";

	CHECK_OK(zcoll_init(&r->comm, ZCOLL_INIT_OPTS(.name = name)));
	memset(name, 'x', strlen(name));
	CHECK_EQ(zcoll_allreduce(r->comm, data, data, 8 - 2 * r->rank,
				 ZCOLL_F32, ZCOLL_SUM,
				 ZCOLL_OPTS(.label = "gradients")),
		 -EPROTO);
	CHECK_MESSAGE("ranks disagree on count: rank 0 has 8, rank 1 has 6");
	CHECK_MESSAGE("tensor-parallel");
	CHECK_MESSAGE("gradients");
}

TEST(message_has_the_name_and_the_label)
{
	struct job job = { .size = 2, .body = disagree_by_name, .no_init = 1 };

	ASSERT_EQ(0, job_run(&job));
}

static void disagree_and_leave(struct rank *r)
{
	float data[2] = {};

	if (r->rank == 2)
		sleep_ms(20);
	CHECK_EQ(zcoll_allreduce(r->comm, data, data, 1 + (r->rank == 1),
				 ZCOLL_F32, ZCOLL_SUM, NULL),
		 -EPROTO);
	CHECK_MESSAGE("rank 1 has 2");
}

TEST(first_rank_to_exit_does_not_hide_the_cause)
{
	struct job job = { .size = 3, .body = disagree_and_leave };

	for (int i = 0; i < 10; i++)
		ASSERT_EQ(0, job_run(&job));
}

TEST_HARNESS_MAIN
