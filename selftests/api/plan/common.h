/* SPDX-License-Identifier: MIT */
/* What the tests of the executor and the plan API share. */
#ifndef SELFTESTS_API_PLAN_COMMON_H
#define SELFTESTS_API_PLAN_COMMON_H

#include <errno.h>

#include <zcoll/plan.h>

#include "../../harness/selftest.h"

/* A test that runs @name in each of @ranks; the rest goes to struct job. */
#define JOB_TEST(name, ranks, ...)                                             \
	TEST(name##_on_##ranks)                                                \
	{                                                                      \
		struct job job = { .size = ranks, .body = name, __VA_ARGS__ }; \
                                                                               \
		ASSERT_EQ(0, job_run(&job));                                   \
	}

#define ADD(plan, ...) \
	CHECK_OK(zcoll_plan_add(plan, ZCOLL_PLAN_STEP(__VA_ARGS__)))

/* clang-format off */
#define IN(at) { .buffer = ZCOLL_PLAN_IN, .offset = (at) }
#define OUT(at) { .buffer = ZCOLL_PLAN_OUT, .offset = (at) }
#define ACC(at) { .buffer = ZCOLL_PLAN_ACC, .offset = (at) }
/* clang-format on */

/* An empty plan that sums i32. */
static inline struct zcoll_plan *new_plan(const struct rank *r)
{
	struct zcoll_plan *plan;

	CHECK_OK(zcoll_plan_create(
		ZCOLL_PLAN_SPEC(.comm = r->comm, .type = ZCOLL_I32), &plan));
	return plan;
}

/* Of u32 only. No other order of the operands, or tree, gives its result. */
static inline void entangle(void *out, const void *left, const void *right,
			    size_t count, enum zcoll_type type, void *arg)
{
	const uint32_t *a = left, *b = right;

	CHECK_EQ(type, ZCOLL_U32);
	for (size_t i = 0; i < count; i++)
		((uint32_t *)out)[i] =
			(uint32_t)mix64((uint64_t)a[i] << 32 | b[i]);
}

#endif /* SELFTESTS_API_PLAN_COMMON_H */
