// SPDX-License-Identifier: MIT
/* Requests and derived communicators through the module. */
#include "../harness/host.h"
#include "../harness/selftest.h"
#include "../harness/sum.h"

/* The module's counters have no unit, but proc_bytes() takes them for kB. */
static int64_t module_count(struct rank *r, const char *name)
{
	int64_t count;

	job_barrier(r);
	count = proc_bytes("/sys/kernel/debug/zcoll/stats", name) / 1024;
	job_barrier(r);
	return count;
}

static void register_once(struct rank *r)
{
	struct sum sum = sum_make(r, dup_of(r->comm), SUM_COUNT, 0);
	struct path_mark mark = path_mark(sum.comm);
	int64_t ioctls = 0;

	CHECK_EQ(module_count(r, "contexts"), r->size);
	CHECK_OK(sum_call(&sum, ZCOLL_OPTS(.flags = ZCOLL_PERSISTENT,
					   .request = &sum.request)));
	CHECK_EQ(module_count(r, "regions"), 2L * r->size);
	for (sum.iter = 0; sum.iter < 5; sum.iter++) {
		values_fill(sum.in.data, sum.count, r->rank, sum.iter);
		CHECK_OK(zcoll_start(sum.request));
		CHECK_OK(zcoll_wait(sum.request, ZCOLL_FOREVER));
		CHECK_SUMS(sum.out.data, sum.count, r->size, sum.iter);
		if (!sum.iter)
			ioctls = module_count(r, "ioctls");
	}
	CHECK_EQ(module_count(r, "ioctls"), ioctls);
	CHECK_PATH(&mark, ZCOLL_PATH_PIN);
	sum_free(&sum);
	CHECK_OK(zcoll_destroy(sum.comm));
	CHECK_EQ(module_count(r, "regions"), 0);
}

TEST(a_persistent_request_registers_once)
{
	RUN(.size = 3, .paths = "pin", .body = register_once, .seconds = 100);
}

static void shrink_on_pin(struct rank *r)
{
	struct zcoll_comm *smaller;
	struct path_mark mark;

	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, SUM_COUNT, 0);
	job_barrier(r);
	/* It made the domain. */
	if (!r->rank)
		raise(SIGKILL);
	CHECK_OK(zcoll_shrink(r->comm, &smaller, NULL));
	mark = path_mark(smaller);
	CHECK_ALLREDUCE(smaller, MEM_MALLOC, SUM_COUNT, 1);
	CHECK_PATH(&mark, ZCOLL_PATH_PIN);
	CHECK_OK(zcoll_destroy(smaller));
}

TEST(survivors_keep_the_path)
{
	RUN(.size = 3, .paths = "pin", .body = shrink_on_pin, .seconds = 100,
	    .killed = RANK_BIT(0));
}

TEST_HARNESS_MAIN
