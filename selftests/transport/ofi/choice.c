// SPDX-License-Identifier: MIT
/* When libfabric is loaded, and that it leaves the process as it was. */
#include <dlfcn.h>
#include <signal.h>

#include "../../harness/net/cluster.h"
#include "../../harness/selftest.h"
#include "../../harness/sum.h"

static bool is_loaded(void)
{
	return dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD);
}

static void load_nothing(struct rank *r)
{
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, SUM_COUNT, 0);
	CHECK(!is_loaded());
}

TEST(a_job_on_one_node_loads_nothing)
{
	RUN(.size = 2, .paths = "ofi", .body = load_nothing);
}

TEST(nor_does_one_on_an_ordinary_network)
{
	CLUSTER();
	RUN_ON("01", .body = load_nothing);
}

static void on_signal(int number)
{
}

static void keep_manners(struct rank *r)
{
	struct sigaction before[NSIG] = { 0 }, after;
	struct path_mark mark;
	size_t nr_variables = 0;

	signal(SIGSEGV, on_signal);
	for (int number = 1; number <= SIGSYS; number++)
		sigaction(number, NULL, &before[number]);
	while (environ[nr_variables])
		nr_variables++;
	CHECK_OK(zcoll_init(&r->comm, NULL));
	mark = path_mark(r->comm);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, MIB, 0);
	CHECK_PATH(&mark, ZCOLL_PATH_OFI);
	CHECK(is_loaded());
	for (int number = 1; number <= SIGSYS; number++) {
		check_context("signal %d", number);
		sigaction(number, NULL, &after);
		CHECK(after.sa_handler == before[number].sa_handler);
	}
	CHECK(environ[nr_variables - 1] && !environ[nr_variables]);
}

TEST(handlers_and_the_environment_stay_as_they_were)
{
	struct job job = { .paths = "ofi",
			   .no_init = true,
			   .body = keep_manners };

	CLUSTER();
	ASSERT_EQ(0, cluster_run(&job, "01"));
	EXPECT_EQ(0, job_notices(&job, -1));
}

static void name_providers(struct rank *r)
{
	const char *const *names = r->arg;

	CHECK_OK(setenv("FI_PROVIDER", names[r->rank], 1));
}

static void fail_init(struct rank *r)
{
	const char *const *names = r->arg;

	CHECK_EQ(zcoll_init(&r->comm, NULL), -EOPNOTSUPP);
	CHECK_MESSAGE("%s", names[2 + r->rank]);
}

TEST(a_rank_without_a_provider_is_named)
{
	static const char *const names[] = {
		"tcp", "none", "rank 1 on node1 cannot use the ofi path",
		"no provider for this node's network within FI_PROVIDER=none"
	};

	CLUSTER();
	RUN_ON("01", .paths = "ofi", .before_init = name_providers,
	       .arg = names, .no_init = true, .body = fail_init);
}

static void take_tcp(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);

	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, SUM_COUNT, 0);
	CHECK_PATH(&mark, ZCOLL_PATH_TCP);
}

TEST(ranks_whose_providers_differ_fall_back_or_say_so)
{
	static const char *const names[] = { "tcp", "udp",
					     "has another provider",
					     "has another provider" };

	CLUSTER();
	RUN_ON("01", .paths = "ofi,tcp", .before_init = name_providers,
	       .arg = names, .body = take_tcp);
	RUN_ON("01", .paths = "ofi", .before_init = name_providers,
	       .arg = names, .no_init = true, .body = fail_init);
}

TEST_HARNESS_MAIN
