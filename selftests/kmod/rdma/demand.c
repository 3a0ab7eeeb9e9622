// SPDX-License-Identifier: MIT
/* zcoll_rdma.ko is loaded when it is needed and no sooner, and can go when idle. */
#include <signal.h>
#include <sys/stat.h>

#include "../../harness/kmod/pair.h"

/* See tools/vm/modprobe. */
#define MODPROBE "/run/modprobe"
#define RUNS "/run/modprobe.runs"
#define INFO "\"$BUILD_DIR/bin/zcoll\" info | grep -A1 '^rdma ' | "

static bool loaded(void)
{
	return !access("/sys/module/zcoll_rdma", F_OK);
}

/* A worker may drop the last reference. */
static void unload(void)
{
	for (int i = 0; loaded() && module_unload("zcoll_rdma"); i++) {
		must(i < 1000);
		usleep(10000);
	}
}

/* Each run for zcoll_rdma adds a byte to RUNS, and then does @action. */
static void set_modprobe(const char *action)
{
	FILE *file = fopen(MODPROBE, "w");

	must(file);
	fprintf(file,
		"#!/bin/sh\n[ \"$3\" = zcoll_rdma ] || exit 1\necho >>" RUNS
		"\n%s\n",
		action);
	must(!fclose(file) && !chmod(MODPROBE, 0755));
	close(creat(RUNS, 0644));
}

static off_t modprobe_runs(void)
{
	struct stat status;

	must(!stat(RUNS, &status));
	return status.st_size;
}

static int try_listen(const struct end *end)
{
	struct zcoll_rdma_listen arg = { .size = sizeof(arg) };

	return command(end->rank.fd, ZCOLL_IOC_RDMA_LISTEN, &arg);
}

/* clang-format off */
FIXTURE(demand) {
	struct end end;
};
/* clang-format on */

FIXTURE_SETUP(demand)
{
	unload();
	self->end = end_open();
}

/* Loading by hand also ends the pause that follows a failure. */
FIXTURE_TEARDOWN(demand)
{
	if (!unlink(MODPROBE) && !loaded())
		shell("insmod /run/zcoll_rdma.ko");
}

TEST_F(demand, regions_rings_and_info_load_nothing)
{
	struct zcoll_query arg = { .size = sizeof(arg) };

	ASSERT_EQ(0, command(self->end.rank.fd, ZCOLL_IOC_QUERY_CORE, &arg));
	EXPECT_TRUE(arg.features & ZCOLL_FEATURE_RING);
	EXPECT_FALSE(arg.features & ZCOLL_FEATURE_RDMA);
	EXPECT_EQ(-EOPNOTSUPP,
		  end_run(&self->end, (struct zcoll_sqe){ .opcode = 99 }));
	shell(INFO "grep -q 'yes.*1 device'");
	EXPECT_EQ(0,
		  access("/sys/module/zcoll/parameters/test_key_pages", F_OK));
	EXPECT_FALSE(loaded());
}

TEST_F(demand, a_query_loads_it_and_does_not_hold_it)
{
	EXPECT_EQ(1, query(self->end.rank.fd).rdma_devices);
	ASSERT_EQ(0, module_unload("zcoll_rdma"));
	EXPECT_EQ(0, try_listen(&self->end));
}

TEST_F(demand, an_entry_loads_it)
{
	struct zcoll_sqe sqe = { .opcode = ZCOLL_SQE_ESTABLISH,
				 .connection = 1 };

	EXPECT_EQ(-ENOENT, end_run(&self->end, sqe));
	EXPECT_EQ(-EWOULDBLOCK, module_unload("zcoll_rdma"));
}

TEST_F(demand, contexts_hold_it_until_they_end)
{
	struct end other = end_open();

	ends_connect(&self->end, &other);
	EXPECT_EQ(-EWOULDBLOCK, module_unload("zcoll_rdma"));
	EXPECT_TRUE(ends_talk(&self->end, &other));
	end_close(&self->end);
	EXPECT_EQ(-EWOULDBLOCK, module_unload("zcoll_rdma"));
	end_close(&other);
	unload();
}

TEST_F(demand, users_that_start_together_run_modprobe_once)
{
	pid_t pids[4];

	set_modprobe("insmod /run/zcoll_rdma.ko");
	for (int i = 0; i < 4; i++) {
		pids[i] = spawn();
		if (!pids[i]) {
			become_user(TEST_UID, MIB);
			_exit(!query(context_open()).max_connections);
		}
	}
	for (int i = 0; i < 4; i++)
		EXPECT_EQ(0, reap(pids[i]));
	EXPECT_EQ(1, modprobe_runs());
}

TEST_F(demand, a_failure_looks_like_a_kernel_without_rdma)
{
	struct zcoll_sqe sqe = { .opcode = ZCOLL_SQE_ACCEPT };
	struct end *end = &self->end;
	off_t runs;

	set_modprobe("exit 1");
	EXPECT_EQ(-EOPNOTSUPP, try_listen(end));
	runs = modprobe_runs();
	EXPECT_EQ(-EOPNOTSUPP, end_call(end, call_to(HERE, 1)));
	EXPECT_EQ(-EOPNOTSUPP, end_destroy(end));
	EXPECT_EQ(-EOPNOTSUPP, end_run(end, sqe));
	EXPECT_FALSE(query(end->rank.fd).features & ZCOLL_FEATURE_RDMA);
	EXPECT_LT(0, runs);
	EXPECT_EQ(runs, modprobe_runs());
	shell(INFO
	      "tr -d '\\n' | grep -q ' no .*zcoll_rdma.ko.*modprobe zcoll_rdma'");

	shell("insmod /run/zcoll_rdma.ko");
	EXPECT_EQ(0, try_listen(end));
}

TEST_F(demand, commands_race_with_unloading)
{
	int rounds = 0;
	pid_t pid = spawn();

	if (!pid) {
		for (;;) {
			struct zcoll_rdma_listen arg = { .size = sizeof(arg) };
			struct rank rank = rank_join(domain_create());

			must(!command(rank.fd, ZCOLL_IOC_RDMA_LISTEN, &arg));
			rank_close(&rank);
			close(rank.domain);
			usleep(2000);
		}
	}
	for (int i = 0; rounds < 5 && i < 30000; i++) {
		rounds += !module_unload("zcoll_rdma");
		usleep(1000);
	}
	kill(pid, SIGKILL);
	EXPECT_EQ(-SIGKILL, reap(pid));
	EXPECT_EQ(5, rounds);
}

TEST_HARNESS_MAIN
