// SPDX-License-Identifier: MIT
/* Writing, reading, transforming and running plans. */
#include "common.h"

#define COUNT 3000

/* Each rank folds its input into what the one before it has, and passes it on. */
static struct zcoll_plan *chain(const struct rank *r, enum zcoll_type type,
				enum zcoll_reduction reduction)
{
	const struct zcoll_meta name = { "plan", "chain" };
	char hop[16];
	const struct zcoll_meta meta = { "hop", hop };
	struct zcoll_plan *plan;

	snprintf(hop, sizeof(hop), "%d", r->rank);
	CHECK_OK(
		zcoll_plan_create(ZCOLL_PLAN_SPEC(.comm = r->comm, .type = type,
						  .reduction = reduction,
						  .meta = &name, .nr_meta = 1),
				  &plan));
	if (r->rank)
		ADD(plan, .action = ZCOLL_PLAN_RECV_REDUCE,
		    .flags = ZCOLL_PLAN_PARTIAL, .peer = r->rank - 1,
		    .count = COUNT, .to = ACC(0), .right = IN(0), .meta = &meta,
		    .nr_meta = 1);
	else
		ADD(plan, .action = ZCOLL_PLAN_REDUCE, .count = COUNT,
		    .to = ACC(0), .left = IN(0), .meta = &meta, .nr_meta = 1);
	if (r->rank + 1 < r->size)
		ADD(plan, .action = ZCOLL_PLAN_SEND, .flags = ZCOLL_PLAN_FENCE,
		    .peer = r->rank + 1, .count = COUNT, .left = ACC(0));
	ADD(plan, .action = ZCOLL_PLAN_REDUCE, .flags = ZCOLL_PLAN_FENCE,
	    .count = COUNT, .to = OUT(0), .left = ACC(0));
	memset(hop, 0, sizeof(hop));
	CHECK_OK(zcoll_plan_commit(plan));
	return plan;
}

static void user_reduction(struct rank *r)
{
	struct zcoll_plan *plan = chain(r, ZCOLL_U32, ZCOLL_USER);
	uint32_t data[COUNT];

	for (uint32_t i = 0; i < COUNT; i++)
		data[i] = i + r->rank;
	CHECK_EQ(zcoll_plan_run(r->comm, plan, data, COUNT, data, COUNT, NULL),
		 -EINVAL);
	CHECK_OK(zcoll_plan_run(r->comm, plan, data, COUNT, data, COUNT,
				ZCOLL_OPTS(.combine = entangle)));
	for (uint32_t i = 0; i < COUNT; i++) {
		uint32_t want = i;

		for (uint32_t next = i + 1; next <= i + r->rank; next++)
			entangle(&want, &want, &next, 1, ZCOLL_U32, NULL);
		CHECK_EQ(data[i], want);
	}
	zcoll_plan_destroy(plan);
}
JOB_TEST(user_reduction, 4)

static void scaled(struct rank *r)
{
	struct zcoll_plan *plan = chain(r, ZCOLL_I32, ZCOLL_PREMUL_SUM);
	int32_t in[COUNT] = { 7 }, out[COUNT], scale = 1 << r->rank;

	CHECK_OK(zcoll_plan_run(r->comm, plan, in, COUNT, out, COUNT,
				ZCOLL_OPTS(.scale = &scale)));
	CHECK_EQ(out[0], 7L * (2 * scale - 1));
	zcoll_plan_destroy(plan);

	CHECK_OK(zcoll_plan_create(
		ZCOLL_PLAN_SPEC(.comm = r->comm, .reduction = ZCOLL_PREMUL_SUM),
		&plan));
	ADD(plan, .action = ZCOLL_PLAN_RECV_REDUCE, .count = 1, .to = OUT(0),
	    .left = IN(0));
	CHECK_EQ(zcoll_plan_commit(plan), -EINVAL);
	CHECK_MESSAGE("sender's scale");
	zcoll_plan_destroy(plan);
}
JOB_TEST(scaled, 3)

#define LOG_SIZE 256

static void write_log(const struct zcoll_observation *seen, void *arg)
{
	char *end = strchr(arg, 0);

	if (!seen->nr_meta || seen->moment == ZCOLL_END)
		return;
	end += sprintf(
		end, "%s %s %d:", seen->moment == ZCOLL_STEP ? "step" : "begin",
		seen->label, (int)seen->bytes);
	for (size_t i = 0; i < seen->nr_meta; i++)
		end += sprintf(end, " %s=%s;", seen->meta[i].key,
			       seen->meta[i].value);
}

static void metadata(struct rank *r)
{
	struct zcoll_plan *first = chain(r, ZCOLL_BF16, ZCOLL_SUM), *plan;
	const struct zcoll_meta meta = { "epoch", "3" };
	char log[LOG_SIZE] = "", want[LOG_SIZE];
	uint16_t in[COUNT] = { 0 }, out[COUNT];

	CHECK_OK(zcoll_plan_transform(first, "stripe", &plan));
	zcoll_plan_destroy(first);
	CHECK_OK(zcoll_set_observer(r->comm, write_log, log));
	CHECK_OK(zcoll_plan_run(r->comm, plan, in, COUNT, out, COUNT,
				ZCOLL_OPTS(.label = "x", .meta = &meta,
					   .nr_meta = 1)));
	sprintf(want, "begin x %d: plan=chain; epoch=3;step x %d: hop=%d;",
		2 * COUNT, 4 * COUNT, r->rank);
	check_context("%s", log);
	CHECK(!strcmp(log, want));
	zcoll_plan_destroy(plan);
}
JOB_TEST(metadata, 2)

/* A user's plan and a planner's, both in flight, over the same scratch. */
static void persistent(struct rank *r)
{
	struct zcoll_plan *plan = chain(r, ZCOLL_F32, ZCOLL_SUM);
	float in[COUNT], prefix[COUNT], sum[COUNT];
	struct zcoll_request *requests[2];

	CHECK_OK(zcoll_plan_run(r->comm, plan, in, COUNT, prefix, COUNT,
				ZCOLL_OPTS(.flags = ZCOLL_PERSISTENT,
					   .request = &requests[0])));
	zcoll_plan_destroy(plan);
	CHECK_OK(zcoll_allreduce(r->comm, in, sum, COUNT, ZCOLL_F32, ZCOLL_SUM,
				 ZCOLL_OPTS(.flags = ZCOLL_PERSISTENT,
					    .request = &requests[1],
					    .algorithm = "halving")));
	for (unsigned int iter = 0; iter < 20; iter++) {
		values_fill(in, COUNT, r->rank, iter);
		for (int i = 0; i < 2; i++)
			CHECK_OK(zcoll_start(requests[i]));
		for (int i = 0; i < 2; i++)
			CHECK_OK(zcoll_wait(requests[i], ZCOLL_FOREVER));
		CHECK_SUMS(prefix, COUNT, r->rank + 1, iter);
		CHECK_SUMS(sum, COUNT, r->size, iter);
	}
	for (int i = 0; i < 2; i++)
		zcoll_request_free(requests[i]);
}
JOB_TEST(persistent, 3)

/* It would deadlock in one lane, and lose data if it read the input in place. */
static void lanes(struct rank *r)
{
	struct zcoll_plan *plan = new_plan(r);
	int32_t data[2] = { r->rank, 10 + r->rank };
	int other = !r->rank;

	ADD(plan, .action = ZCOLL_PLAN_RECV, .lane = 7, .peer = other,
	    .count = 1, .to = OUT(1));
	ADD(plan, .action = ZCOLL_PLAN_SEND, .peer = other, .count = 1,
	    .left = IN(0));
	ADD(plan, .action = ZCOLL_PLAN_COPY, .flags = ZCOLL_PLAN_FENCE,
	    .lane = 7, .count = 1, .to = OUT(0), .left = IN(1));
	CHECK_OK(zcoll_plan_commit(plan));
	CHECK_EQ(zcoll_plan_add(plan, ZCOLL_PLAN_STEP(.left = IN(0))), -EINVAL);
	CHECK_OK(zcoll_plan_run(r->comm, plan, data, 2, data, 2, NULL));
	CHECK(data[0] == 10 + r->rank && data[1] == other);
	zcoll_plan_destroy(plan);
}
JOB_TEST(lanes, 2)

static int halve(struct zcoll_plan *result, const struct zcoll_plan_step *step,
		 size_t index, void *arg)
{
	struct zcoll_plan_step half = *step;

	half.count /= 2;
	zcoll_plan_add(result, &half);
	half.flags &= ~ZCOLL_PLAN_FENCE;
	half.to.offset += half.count;
	half.left.offset += half.count;
	half.right.offset += half.count;
	half.count = step->count - half.count;
	return zcoll_plan_add(result, &half);
}

static int refuse(struct zcoll_plan *result, const struct zcoll_plan_step *step,
		  size_t index, void *arg)
{
	return index ? -EDOM : 0;
}

static struct zcoll_plan_info info_of(const struct zcoll_plan *plan)
{
	struct zcoll_plan_info info = { .size = sizeof(info) };

	CHECK_OK(zcoll_plan_get_info(plan, &info));
	return info;
}

static void transforms(struct rank *r)
{
	struct zcoll_plan_step step = { .size = sizeof(step) };
	struct zcoll_plan *plans[3], *none;
	float in[COUNT], out[COUNT];

	CHECK_OK(zcoll_plan_builtin(ZCOLL_PLAN_SPEC(.comm = r->comm,
						    .type = ZCOLL_F32,
						    .slice = COUNT / 20),
				    "allreduce", "halving", COUNT, 0, plans));
	CHECK_OK(zcoll_plan_transform(plans[0], "pipeline", &plans[1]));
	CHECK_OK(zcoll_plan_rewrite(plans[1], halve, NULL, &plans[2]));
	CHECK(!strcmp(info_of(plans[1]).algorithm, "halving+pipeline"));
	CHECK(!*info_of(plans[2]).algorithm);
	CHECK_EQ(info_of(plans[0]).in_count, COUNT);
	CHECK_LE(info_of(plans[1]).scratch_bytes,
		 info_of(plans[0]).scratch_bytes / 2);
	CHECK_EQ(info_of(plans[2]).nr_steps, 2 * info_of(plans[1]).nr_steps);

	CHECK_EQ(zcoll_plan_get_step(plans[0], info_of(plans[0]).nr_steps,
				     &step),
		 -EINVAL);
	CHECK_EQ(zcoll_plan_transform(plans[0], "fold", &none), -EINVAL);
	CHECK_EQ(zcoll_plan_transform(plans[2], "nodes", &none), -EOPNOTSUPP);
	CHECK_EQ(zcoll_plan_rewrite(plans[0], refuse, NULL, &none), -EDOM);
	CHECK_MESSAGE("for step 1");
	CHECK(!none);
	for (unsigned int i = 0; i < ARRAY_SIZE(plans); i++) {
		values_fill(in, COUNT, r->rank, i);
		CHECK_OK(zcoll_plan_run(r->comm, plans[i], in, COUNT, out,
					COUNT, NULL));
		CHECK_SUMS(out, COUNT, r->size, i);
		zcoll_plan_destroy(plans[i]);
	}
}
JOB_TEST(transforms, 5)

static void arguments(struct rank *r)
{
	const struct zcoll_plan_spec *good = ZCOLL_PLAN_SPEC(.nr_ranks = 3);
	const struct zcoll_plan_spec *bad[] = {
		NULL,
		ZCOLL_PLAN_SPEC(.nr_ranks = 0),
		ZCOLL_PLAN_SPEC(.rank = 2, .nr_ranks = 2),
		ZCOLL_PLAN_SPEC(.comm = r->comm, .nr_ranks = 1),
		ZCOLL_PLAN_SPEC(.nr_ranks = 1, .nodes = (int[]){ 1 }),
		ZCOLL_PLAN_SPEC(.nr_ranks = 1, .nr_rails = 99),
		ZCOLL_PLAN_SPEC(.nr_ranks = 1, .type = 99),
		ZCOLL_PLAN_SPEC(.nr_ranks = 1, .type = ZCOLL_F32,
				.reduction = ZCOLL_XOR),
	};
	struct zcoll_plan *plan;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		CHECK_EQ(zcoll_plan_create(bad[i], &plan), -EINVAL);
	CHECK_EQ(zcoll_plan_builtin(good, "gatherv", NULL, 1, 0, &plan),
		 -EINVAL);
	CHECK_EQ(zcoll_plan_builtin(good, "gather", NULL, 1, 3, &plan),
		 -EINVAL);
	CHECK_EQ(zcoll_plan_builtin(good, "allreduce", "bruck", 1, 0, &plan),
		 -EOPNOTSUPP);
	CHECK_OK(zcoll_plan_builtin(good, "barrier", NULL, 0, 0, &plan));
	CHECK_EQ(zcoll_plan_run(r->comm, plan, NULL, 0, NULL, 0, NULL),
		 -EINVAL);
	CHECK_MESSAGE("for rank 0 of 3, not 0 of 1");
	zcoll_plan_destroy(plan);
}
JOB_TEST(arguments, 1)

TEST_HARNESS_MAIN
