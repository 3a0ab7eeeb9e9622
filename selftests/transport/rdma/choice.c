// SPDX-License-Identifier: MIT
/* Two nodes on two rails: which path a pair takes when something is missing. */
#include <glob.h>
#include <link.h>
#include <sys/mount.h>

#include "../../harness/guest.h"
#include "../../harness/host.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"

#define PLUG_IN(n)                                            \
	"rdma link add rxe" #n " type rxe netdev eth" #n "; " \
	"until grep -q ACTIVE /sys/class/infiniband/rxe" #n   \
	"/ports/1/state; do sleep 0.1; done"

static enum zcoll_path expected[2];

static void hide(const char *pattern)
{
	glob_t found;

	CHECK(enter_namespaces());
	CHECK_OK(glob(pattern, 0, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++)
		CHECK_OK(mount("/dev/null", found.gl_pathv[i], NULL, MS_BIND,
			       NULL));
	globfree(&found);
}

/* These take things from node 1 alone. */

static void hide_module(struct rank *r)
{
	if (site_node)
		hide(DEVICE);
}

static void hide_libraries(struct rank *r)
{
	if (site_node)
		hide("/usr/lib/*/libibverbs.so.1");
}

static void hide_module_and_libraries(struct rank *r)
{
	hide_module(r);
	hide_libraries(r);
}

static int is_rdma_core(struct dl_phdr_info *info, size_t size, void *unused)
{
	return !!strstr(info->dlpi_name, "libibverbs");
}

static void take_the_expected_path(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);

	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, SUM_COUNT, 0);
	CHECK_PATH(&mark, expected[site_node]);
	if (expected[site_node] != ZCOLL_PATH_TCP)
		CHECK_EQ(dl_iterate_phdr(is_rdma_core, NULL),
			 expected[site_node] == ZCOLL_PATH_VERBS);
}

TEST(verbs_is_taken_with_the_module_or_without)
{
	expected[0] = expected[1] = ZCOLL_PATH_VERBS;
	RUN_SITE(.before_init = hide_module, .body = take_the_expected_path);
}

TEST(a_node_without_the_libraries_takes_rdma)
{
	expected[0] = ZCOLL_PATH_VERBS;
	expected[1] = ZCOLL_PATH_RDMA;
	RUN_SITE(.before_init = hide_libraries, .body = take_the_expected_path);
}

TEST(a_node_without_the_module_too_takes_tcp)
{
	expected[0] = expected[1] = ZCOLL_PATH_TCP;
	RUN_SITE(.before_init = hide_module_and_libraries,
		 .body = take_the_expected_path);
}

static const char *complaints[2];

static void fail_to_start(struct rank *r)
{
	CHECK(zcoll_init(&r->comm, NULL) < 0);
	CHECK_MESSAGE("%s", complaints[site_node]);
}

TEST(a_listed_path_that_is_missing_fails_init)
{
	complaints[0] = "rank 1 on node1 cannot use the RDMA path";
	complaints[1] = "lists verbs, which cannot be used: cannot load";
	RUN_SITE(.paths = { NULL, "verbs,tcp" }, .no_init = true,
		 .before_init = hide_module_and_libraries,
		 .body = fail_to_start);
	complaints[0] = complaints[1] = "rank 0 on node0 does not list tcp";
	RUN_SITE(.paths = { "rdma", "tcp" }, .no_init = true,
		 .body = fail_to_start);
}

static void stay_on_one_node(struct rank *r)
{
	int fds = count_entries("/proc/self/fd");

	CHECK_OK(setenv("ZCOLL_ROOT", "@alone", 1));
	CHECK_OK(setenv("ZCOLL_RANK", "0", 1));
	CHECK_OK(setenv("ZCOLL_SIZE", "1", 1));
	CHECK_OK(zcoll_init(&r->comm, NULL));
	CHECK_EQ(dl_iterate_phdr(is_rdma_core, NULL), 0);
	CHECK_EQ(count_entries("/proc/self/task"), 1);
	CHECK_OK(zcoll_destroy(r->comm));
	CHECK_EQ(count_entries("/proc/self/fd"), fds);

	open_build();
	check_info("verbs", "yes", "2 devices", NULL);
	hide_module_and_libraries(r);
	if (site_node) {
		check_info("verbs", "no", "cannot load", "install librdmacm");
		CHECK_EQ(zcoll_init(&r->comm, ZCOLL_INIT_OPTS(.paths = "rdma")),
			 -EOPNOTSUPP);
		CHECK_MESSAGE("lists rdma, which cannot be used: " DEVICE);
	} else {
		check_info("rdma", "yes", "2 devices", NULL);
	}
	r->comm = NULL;
}

TEST(one_node_loads_nothing_and_info_reports)
{
	RUN_SITE(.no_init = true, .body = stay_on_one_node);
}

static void use_second_rail(struct rank *r)
{
	CHECK_OK(setenv("ZCOLL_INTERFACES", "eth1", 1));
}

TEST(a_pair_that_cannot_connect_takes_tcp_unless_forbidden)
{
	struct site site = { .before_init = use_second_rail,
			     .body = take_the_expected_path };

	site_control("sync");
	site_shell("rdma link delete rxe1");
	expected[0] = expected[1] = ZCOLL_PATH_TCP;
	EXPECT_EQ(0, site_run(&site));
	EXPECT_EQ(1, job_notices(&site.job, 0));
	EXPECT_TRUE(strstr(job_stderr(&site.job, 0), "such pairs use tcp"));

	complaints[0] = complaints[1] = "no RDMA device has a route";
	site = (struct site){ .paths = { "rdma", "verbs" },
			      .no_init = true,
			      .before_init = use_second_rail,
			      .body = fail_to_start };
	EXPECT_EQ(0, site_run(&site));
	site_shell(PLUG_IN(1));
}

static void choose_nothing(struct rank *r)
{
	CHECK_OK(unsetenv("ZCOLL_INTERFACES"));
}

static void keep_off_the_first_rail(struct rank *r)
{
	uint64_t before = site_received(0);

	take_the_expected_path(r);
	CHECK_LE(site_received(0) - before, SUM_COUNT);
}

/* eth0 leads to the root, like a cluster's management network. */
TEST(data_takes_the_rdma_port_rather_than_the_route_to_the_root)
{
	struct site site = { .before_init = choose_nothing,
			     .body = keep_off_the_first_rail };

	site_control("sync");
	site_shell("rdma link delete rxe0");
	expected[0] = expected[1] = ZCOLL_PATH_VERBS;
	EXPECT_EQ(0, site_run(&site));
	EXPECT_EQ(0, job_notices(&site.job, 0));
	site_shell(PLUG_IN(0));
}

static void survive_removal(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, SUM_COUNT, 0);
	struct path_mark mark = path_mark(r->comm);
	struct zcoll_comm *next;
	int err;

	CHECK_OK(sum_call(&sum, NULL));
	CHECK_PATH(&mark, site_path());
	job_post(r->job, 0);
	while (!(err = sum_call(&sum, NULL)))
		CHECK_SUMS(sum.out.data, sum.count, r->size, 0);
	CHECK_EQ(err, -ECONNRESET);
	CHECK_MESSAGE("the RDMA connection of rank");
	CHECK(strstr(zcoll_last_error(), " on node"));
	CHECK_MESSAGE("an RDMA device has been removed");
	sum_free(&sum);

	CHECK_OK(zcoll_shrink(r->comm, &next, NULL));
	mark = path_mark(next);
	CHECK_ALLREDUCE(next, MEM_MALLOC, SUM_COUNT, 1);
	CHECK_EQ(zcoll_size(next), 2);
	CHECK_PATH(&mark, ZCOLL_PATH_TCP);
	CHECK_OK(zcoll_destroy(next));
}

/* Soft-RoCE cannot take a device from a verbs process: it waits for its end. */
TEST(a_removed_device_is_named_and_the_job_goes_on)
{
	struct site site = { .paths = { "rdma,tcp", "verbs,tcp" },
			     .before_init = use_second_rail,
			     .body = survive_removal };

	site_start(&site);
	EXPECT_TRUE(job_await(&site.job, 0, 1));
	if (!site_node)
		site_shell("rdma link delete rxe1");
	EXPECT_EQ(0, job_wait(&site.job));
	if (!site_node)
		site_shell(PLUG_IN(1));
}

static void shrink_round_the_rail(struct rank *r)
{
	const struct zcoll_opts *opts = ZCOLL_OPTS(.timeout_ms = 1000);
	struct sum sum = sum_make(r, r->comm, MIB / 4, 0);
	struct zcoll_comm *next;
	struct path_mark mark;

	CHECK_OK(sum_call(&sum, NULL));
	job_post(r->job, 0);
	CHECK(job_await(r->job, 1, 1));
	CHECK(sum_call(&sum, opts) < 0);
	CHECK_OK(zcoll_shrink(r->comm, &next, NULL));
	CHECK_EQ(zcoll_size(next), 2);
	mark = path_mark(next);
	CHECK_ALLREDUCE(next, MEM_MALLOC, MIB / 4, 1);
	CHECK_PATH(&mark, expected[site_node]);
	CHECK_OK(zcoll_destroy(next));
}

/* Node 0 runs @command in the midst of the job. */
static int lose_a_rail(struct site *site, const char *command)
{
	site->body = shrink_round_the_rail;
	site_start(site);
	job_await(&site->job, 0, 1);
	site_control("sync");
	if (!site_node)
		site_shell(command);
	site_control("sync");
	job_post(&site->job, 1);
	return job_wait(&site->job);
}

/* With its carrier up, like a port whose switch has failed. */
#define SILENCE(n) "tc qdisc add dev eth" #n " root pfifo limit 0"
/* Soft-RoCE's connection manager does not recover from a send that has failed. */
#define UNSILENCE(n)                                               \
	"tc qdisc del dev eth" #n " root; rdma link delete rxe" #n \
	"; " PLUG_IN(n)

TEST(a_shrink_goes_on_over_the_other_rail)
{
	struct site site = { .paths = { "rdma", "verbs" }, .all_rails = true };

	expected[0] = ZCOLL_PATH_RDMA;
	expected[1] = ZCOLL_PATH_VERBS;
	EXPECT_EQ(0, lose_a_rail(&site, SILENCE(0)));
	if (!site_node)
		site_shell(UNSILENCE(0));

	/* TCP still works there, and is allowed. */
	site = (struct site){ .paths = { "rdma,tcp", "verbs,tcp" },
			      .all_rails = true };
	EXPECT_EQ(0, lose_a_rail(&site, "rdma link delete rxe1"));
	if (!site_node)
		site_shell(PLUG_IN(1));
}

TEST(the_route_to_the_root_is_the_last_resort)
{
	struct site site = { .before_init = choose_nothing };

	site_control("sync");
	site_shell("rdma link delete rxe0");
	expected[0] = expected[1] = ZCOLL_PATH_TCP;
	EXPECT_EQ(0, lose_a_rail(&site, SILENCE(1)));
	if (!site_node)
		site_shell(UNSILENCE(1));
	site_shell(PLUG_IN(0));
}

TEST_HARNESS_MAIN
