// SPDX-License-Identifier: MIT
/* Which interfaces a job uses, by their byte counters. */
#include <glob.h>
#include <limits.h>
#include <sched.h>
#include <sys/mount.h>

#include "../harness/sum.h"
#include "../harness/selftest.h"
#include "../harness/net/cluster.h"

#define COUNT MIB
#define NR_ETH 3

enum event {
	READY,
	GO
};

/**
 * struct scene
 * @interfaces: ZCOLL_INTERFACES, or NULL
 * @used: a bit for each ethN that must carry an equal share; the rest carry none
 * @work: what the ranks do; a large allreduce if NULL
 * @prepare: runs in each rank before init, or NULL
 * @error: of init, if it must fail
 * @message: part of that
 */
struct scene {
	const char *interfaces;
	unsigned int used;
	void (*work)(struct rank *r);
	void (*prepare)(struct rank *r);
	int error;
	const char *message;
};

static void read_received(uint64_t bytes[NR_ETH])
{
	FILE *file = fopen("/proc/thread-self/net/dev", "r");
	char line[256];

	CHECK(file);
	while (fgets(line, sizeof(line), file)) {
		const char *name = strstr(line, " eth");

		if (name && name[4] - '0' < NR_ETH && name[5] == ':')
			bytes[name[4] - '0'] = strtoull(name + 6, NULL, 10);
	}
	fclose(file);
}

static void reduce_much(struct rank *r)
{
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, COUNT, 0);
}

static void measure(struct rank *r)
{
	const struct scene *scene = r->arg;
	uint64_t before[NR_ETH] = { 0 }, after[NR_ETH] = { 0 }, total = 0;
	unsigned int share = 100 / __builtin_popcount(scene->used);

	read_received(before);
	job_barrier(r);
	(scene->work ?: reduce_much)(r);
	job_barrier(r);
	read_received(after);
	for (int i = 0; i < NR_ETH; i++)
		total += after[i] - before[i];
	CHECK_GE(total, MIB);
	for (int i = 0; i < NR_ETH; i++) {
		uint64_t percent = 100 * (after[i] - before[i]) / (total ?: 1);

		if (scene->used >> i & 1 ? percent < share - 12 : percent > 2)
			FAIL_RANK("eth%d carried %d%%", i, (int)percent);
	}
}

static void prepare(struct rank *r)
{
	const struct scene *scene = r->arg;

	if (scene->interfaces)
		setenv("ZCOLL_INTERFACES", scene->interfaces, 1);
	if (scene->prepare)
		scene->prepare(r);
}

static void fail_init(struct rank *r)
{
	const struct scene *scene = r->arg;

	CHECK_EQ(zcoll_init(&r->comm, NULL), scene->error);
	CHECK_MESSAGE("%s", scene->message);
}

#define PLAY_AT(root_, layout, ...)                                   \
	do {                                                          \
		const struct scene scene = { __VA_ARGS__ };           \
                                                                      \
		RUN_ON(layout, .root = root_, .before_init = prepare, \
		       .body = scene.error ? fail_init : measure,     \
		       .no_init = scene.error, .arg = &scene);        \
	} while (0)
#define PLAY(layout, ...) PLAY_AT(CLUSTER_ROOT, layout, __VA_ARGS__)

/* Sums that round at every step. Leaves a hash of them for the test. */
static void compare_bits(struct rank *r)
{
	float *data = malloc(COUNT * sizeof(*data));
	uint64_t hash = 0;

	CHECK(data);
	for (size_t i = 0; i < COUNT; i++)
		data[i] = 1.0f /
			  (float)(1 + (i * 7 + (size_t)r->rank * 131) % 9973);
	CHECK_OK(zcoll_allreduce(r->comm, data, data, COUNT, ZCOLL_F32,
				 ZCOLL_SUM, NULL));
	for (size_t i = 0; i < COUNT * sizeof(*data); i++)
		hash = hash * 1099511628211 + ((const uint8_t *)data)[i];
	free(data);
	((uint64_t *)r->shared)[r->rank] = hash;
}

TEST(rails_share_an_allreduce_and_keep_its_bits)
{
	const struct scene scenes[] = {
		{ .interfaces = "eth0", .used = 1, .work = compare_bits },
		{ .used = 3, .work = compare_bits },
	};
	uint64_t first = 0;

	CLUSTER();
	cluster_add_rail(1, "012");
	PLAY("01", .used = 3);
	PLAY("0011", .used = 3);
	PLAY_AT("[fd77::1]:7700", "012", .used = 3);
	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
		struct job job = { .before_init = prepare,
				   .body = measure,
				   .arg = &scenes[i] };

		ASSERT_EQ(0, cluster_run(&job, "00112"));
		first = first ?: *(uint64_t *)job.shared;
		for (int rank = 0; rank < job.size; rank++)
			EXPECT_EQ(first, ((uint64_t *)job.shared)[rank]);
	}
	cluster_add_rail(2, "01");
	PLAY("01", .used = 7);
}

/* Calls too small to be striped. */
static void reduce_little(struct zcoll_comm *comm)
{
	for (unsigned int i = 0; i < 256; i++)
		CHECK_ALLREDUCE(comm, MEM_MALLOC, 2 * KIB, i);
}

static void work_alone(struct rank *r)
{
	reduce_little(r->comm);
}

static void work_in_turn(struct rank *r)
{
	struct zcoll_comm *members[2], *group;

	for (size_t i = 0; i < 2; i++)
		members[i] = dup_of(r->comm);
	CHECK_OK(zcoll_round_robin(members, 2, &group));
	reduce_little(group);
	CHECK_OK(zcoll_destroy(group));
	for (size_t i = 0; i < 2; i++)
		CHECK_OK(zcoll_destroy(members[i]));
}

TEST(duplicates_take_the_rails_in_turn)
{
	CLUSTER();
	cluster_add_rail(1, "01");
	PLAY("01", .used = 1, .work = work_alone);
	PLAY("01", .used = 3, .work = work_in_turn);
}

/* The root leaves while its data is still on the other rail. */
static void broadcast_and_leave(struct rank *r)
{
	static char data[512 * KIB];
	struct zcoll_comm *comm = dup_of(r->comm);

	memset(data, !r->rank, sizeof(data));
	CHECK_OK(zcoll_broadcast(comm, data, data, sizeof(data), ZCOLL_U8, 0,
				 NULL));
	CHECK_OK(zcoll_destroy(comm));
	CHECK(!memchr(data, 0, sizeof(data)));
}

TEST(a_farewell_does_not_overtake_data)
{
	CLUSTER();
	cluster_add_rail(1, "01");
	/* Without a kernel that can slow the rail down, it is a plain race. */
	cluster_shell(
		0,
		"tc qdisc add dev eth1 root tbf rate 8mbit burst 16k limit 4m || :");
	RUN_ON("01", .body = broadcast_and_leave);
}

/* All of these lead nowhere, so a job that took one would fail. */
TEST(decoys_are_no_rails)
{
	CLUSTER();
	for (int node = 0; node < 2; node++) {
		char command[640];

		snprintf(
			command, sizeof(command),
			"for name in same local; do ip link add $name up type veth peer name ${name}end; ip link set ${name}end up; done\n"
			"ip address add 172.17.0.1/16 dev same\n"
			"ip address add 169.254.0.%d/16 dev local\n"
			"ip link add private up type bridge\n"
			"ip link set sameend master private\n"
			"ip address add 172.18.0.%d/16 dev private\n"
			"for name in same local private; do until ip link show $name | grep -q 'state UP'; do sleep 0.02; done; done\n",
			node + 1, node + 1);
		cluster_shell(node, command);
	}
	PLAY("01", .used = 1);
	PLAY("01", .interfaces = "same", .error = -ENETUNREACH,
	     .message =
		     "ZCOLL_INTERFACES leaves no network that all nodes are on");
	cluster_add_rail(1, "01");
	PLAY("01", .used = 3);
}

static void hide(const char *path, const char *source, const char *type,
		 int flags)
{
	CHECK_OK(unshare(CLONE_NEWNS));
	CHECK_OK(mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL));
	CHECK_OK(mount(source, path, type, flags, NULL));
}

static void hide_libnl(struct rank *r)
{
	glob_t found;

	if (r->rank != 1)
		return;
	CHECK_OK(glob("/usr/lib/*/libnl-route-3.so.200", 0, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++)
		hide(found.gl_pathv[i], "/dev/null", "none", MS_BIND);
	globfree(&found);
}

TEST(a_rail_needs_every_node)
{
	CLUSTER();
	cluster_add_rail(1, "01");
	cluster_add_rail(2, "012");
	PLAY("012", .used = 5);
	PLAY("013", .used = 1);
	PLAY("01", .used = 1, .prepare = hide_libnl);
	PLAY("01", .interfaces = "eth1", .prepare = hide_libnl,
	     .error = -ENODEV, .message = "lacks libnl");
}

TEST(the_setting_chooses)
{
	CLUSTER();
	cluster_add_rail(1, "012");
	cluster_add_rail(2, "01");
	PLAY("01", .interfaces = "eth1", .used = 2);
	PLAY("01", .interfaces = "eth2,eth1", .used = 6);
	PLAY("01", .interfaces = "eth2,eth1", .used = 4, .work = work_alone);
	PLAY("012", .interfaces = "eth", .used = 3);
	PLAY("01", .interfaces = "fd79::/64, 10.77.0.0/16", .used = 5);
	PLAY("012", .interfaces = "eth2", .error = -ENODEV,
	     .message =
		     "ZCOLL_INTERFACES of rank 2 on node2 matches no interface");
	PLAY("01", .interfaces = "10.78.0.0/33,lo", .error = -ENODEV,
	     .message = "of rank 0 on node0");

	/* With no subnet in common, the order pairs them. */
	cluster_shell(
		0,
		"ip address flush eth2; ip address add 10.1.0.1/24 dev eth2; ip route add 10.2.0.0/24 dev eth2");
	cluster_shell(
		1,
		"ip address flush eth2; ip address add 10.2.0.1/24 dev eth2; ip route add 10.1.0.0/24 dev eth2");
	PLAY("01", .interfaces = "eth2", .used = 4);
}

/* In this machine, which hwloc takes for the real one, CPU i is nearest to ethi. */
static void be_near(int cpu)
{
	char path[PATH_MAX];
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	CHECK_OK(sched_setaffinity(0, sizeof(cpus), &cpus));
	CHECK(realpath("selftests/boot/two-nics.xml", path));
	CHECK_OK(setenv("HWLOC_XMLFILE", path, 1));
	CHECK_OK(setenv("HWLOC_THISSYSTEM", "1", 1));
}

static void be_near_eth0(struct rank *r)
{
	be_near(0);
}

static void be_near_eth1(struct rank *r)
{
	be_near(1);
}

TEST(ranks_prefer_the_nearest_rail)
{
	cpu_set_t cpus;

	ASSERT_EQ(0, sched_getaffinity(0, sizeof(cpus), &cpus));
	if (!CPU_ISSET(0, &cpus) || !CPU_ISSET(1, &cpus))
		SKIP(return, "needs CPUs 0 and 1");
	CLUSTER();
	cluster_add_rail(1, "01");
	PLAY("01", .used = 1, .work = work_alone, .prepare = be_near_eth0);
	PLAY("01", .used = 2, .work = work_alone, .prepare = be_near_eth1);
	PLAY("0011", .used = 2, .work = work_alone, .prepare = be_near_eth1);
	PLAY("01", .used = 3, .prepare = be_near_eth1);
}

static void lose_a_rail(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, COUNT, 0);

	if (*(const int *)r->arg)
		CHECK_OK(sum_call(&sum, NULL));
	job_post(r->job, READY);
	CHECK(job_await(r->job, GO, 1));
	CHECK_EQ(sum_call(&sum, ZCOLL_OPTS(.timeout_ms = 1000)), -ETIMEDOUT);
	CHECK(strstr(zcoll_last_error(), "node0 (10.78.0.1, rail 1)") ||
	      strstr(zcoll_last_error(), "node1 (10.78.0.2, rail 1)"));
	job_barrier(r);
	sum_free(&sum);
}

TEST(a_lost_rail_is_named)
{
	CLUSTER();
	cluster_add_rail(1, "01");
	for (int used = 1; used >= 0; used--) {
		struct job job = { .body = lose_a_rail, .arg = &used };

		cluster_start(&job, "01");
		EXPECT_TRUE(job_await(&job, READY, job.size));
		if (used)
			cluster_shell(-1, "ip link set port11 nomaster");
		else
			cluster_shell(1, "ip address flush eth1");
		job_post(&job, GO);
		ASSERT_EQ(0, job_wait(&job));
		cluster_shell(-1, "ip link set port11 master switch1");
	}
}

/**
 * struct outage
 * @node: where @command runs; -1 is the switch's side
 * @command: loses a rail
 * @mend: undoes that
 */
struct outage {
	int node;
	const char *command, *mend;
};

static void await_outage(struct rank *r)
{
	job_post(r->job, READY);
	CHECK(job_await(r->job, GO, 1));
}

static const struct zcoll_init_opts *briefly(void)
{
	static struct zcoll_init_opts opts = { .size = sizeof(opts) };

	opts.timeout_ms = 1200 * (uint64_t)test_slowdown();
	return &opts;
}

static void check_and_destroy(struct rank *r, struct zcoll_comm *comm)
{
	struct path_mark mark = path_mark(comm);
	struct zcoll_comm *copy;

	CHECK_EQ(zcoll_size(comm), r->size);
	CHECK_ALLREDUCE(comm, MEM_MALLOC, COUNT, 1);
	CHECK_TCP(&mark, COUNT);
	copy = dup_of(comm);
	CHECK_ALLREDUCE(copy, MEM_MALLOC, COUNT, 2);
	CHECK_OK(zcoll_destroy(copy));
	CHECK_OK(zcoll_destroy(comm));
}

/* Or each would linger over what the lost rail has not delivered. */
static void leave_at_once(struct rank *r)
{
	job_barrier(r);
	_exit(0);
}

static void shrink_round_the_rail(struct rank *r)
{
	struct sum sum = sum_make(r, r->comm, COUNT, 0);
	struct zcoll_comm *next;

	CHECK_OK(sum_call(&sum, NULL));
	await_outage(r);
	/* Only the first rank's failure can end the calls of the others. */
	CHECK(sum_call(&sum, ZCOLL_OPTS(.timeout_ms = r->rank ? ZCOLL_FOREVER :
								200)) < 0);
	CHECK_OK(zcoll_shrink(r->comm, &next, briefly()));
	check_and_destroy(r, next);
	leave_at_once(r);
}

static int run_outage(const char *layout, const struct outage *outage,
		      void (*body)(struct rank *r))
{
	struct job job = { .body = body };
	int err;

	cluster_start(&job, layout);
	job_await(&job, READY, job.size);
	cluster_shell(outage->node, outage->command);
	job_post(&job, GO);
	err = job_wait(&job);
	if (outage->mend)
		cluster_shell(outage->node, outage->mend);
	for (const char *digit = layout; *digit; digit++)
		cluster_shell(*digit - '0', "ip neighbour flush all");
	return err;
}

static const struct outage second_cut = { -1, "ip link set port11 nomaster",
					  "ip link set port11 master switch1" };
static const struct outage first_cut = { -1, "ip link set port1 nomaster",
					 "ip link set port1 master switch0" };
static const struct outage first_down = { 1, "ip link set eth0 down" };

/* Its refusals come over the second rail alone. */
static void lose_a_rank_too(struct rank *r)
{
	struct zcoll_comm *next;
	int64_t start;

	await_outage(r);
	if (r->rank == 1)
		_exit(0);
	start = now_ms();
	CHECK_OK(zcoll_shrink(r->comm, &next, NULL));
	CHECK_WITHIN(start, 5000);
	CHECK_EQ(zcoll_size(next), 2);
	CHECK_OK(zcoll_barrier(next, NULL));
}

TEST(a_shrink_goes_on_over_the_other_rail)
{
	CLUSTER();
	cluster_add_rail(1, "012");
	EXPECT_EQ(0, run_outage("012", &second_cut, shrink_round_the_rail));
	EXPECT_EQ(0, run_outage("00112", &first_cut, shrink_round_the_rail));
	EXPECT_EQ(0, run_outage("012", &first_cut, lose_a_rank_too));
}

static void copy_round_the_rail(struct rank *r)
{
	struct zcoll_comm *copy;

	await_outage(r);
	CHECK_OK(zcoll_dup(r->comm, &copy, briefly()));
	check_and_destroy(r, copy);
	CHECK_OK(zcoll_init(&copy, briefly()));
	check_and_destroy(r, copy);
	leave_at_once(r);
}

/* The first communicator stays, with its connection on what was rail 0. */
static void start_again_elsewhere(struct rank *r)
{
	struct zcoll_comm *next;

	await_outage(r);
	CHECK_OK(setenv("ZCOLL_ROOT", "10.78.0.1:7700", 1));
	CHECK_OK(zcoll_init(&next, briefly()));
	check_and_destroy(r, next);
	leave_at_once(r);
}

TEST(a_copy_and_a_new_init_leave_out_a_lost_rail)
{
	CLUSTER();
	cluster_add_rail(1, "01");
	EXPECT_EQ(0, run_outage("01", &second_cut, copy_round_the_rail));
	EXPECT_EQ(0, run_outage("01", &first_down, start_again_elsewhere));
}

TEST_HARNESS_MAIN
