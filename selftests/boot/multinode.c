// SPDX-License-Identifier: MIT
/* How ranks on several nodes find each other, or say why they cannot. */
#include <arpa/inet.h>
#include <sys/socket.h>

#include "../harness/sum.h"
#include "../harness/host.h"
#include "../harness/selftest.h"
#include "../harness/net/cluster.h"

static void work(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);

	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, SUM_COUNT, 1);
	CHECK_TCP(&mark, 1);
}

static void claim_one_node(struct rank *r)
{
	CHECK_OK(sethostname("same", 4));
	setenv("RANK", r->rank ? "1" : "0", 1);
	unsetenv("ZCOLL_RANK");
	unsetenv("ZCOLL_SIZE");
	if (!strcmp(r->arg, "1"))
		unsetenv("ZCOLL_ROOT");
	setenv("WORLD_SIZE", "2", 1);
	setenv("LOCAL_WORLD_SIZE", r->arg, 1);
	setenv("MASTER_ADDR", "10.77.0.1", 1);
	setenv("MASTER_PORT", "29500", 1);
}

TEST(torchrun_with_its_own_root_or_wrong_about_the_nodes)
{
	CLUSTER();
	RUN_ON("01", .before_init = claim_one_node, .body = work, .arg = "1");
	RUN_ON("01", .before_init = claim_one_node, .body = work, .arg = "2");
}

/* The launcher speaks of four ranks a node; there are three, and they come apart. */
static void announce_too_many(struct rank *r)
{
	cluster_say_spread(r);
	setenv("LOCAL_WORLD_SIZE", "4", 1);
	sleep_ms(r->rank % 3 * 100);
}

TEST(a_node_with_fewer_ranks_than_announced)
{
	CLUSTER();
	RUN_ON("000111", .before_init = announce_too_many, .body = work,
	       .seconds = 5);
}

static void rename_host(struct rank *r)
{
	CHECK_OK(sethostname(r->rank ? "left" : "rite", 4));
	/* Long enough for rank 0 to look to the network as well. */
	sleep_ms(r->rank * 400);
}

static void work_locally(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);

	CHECK_ALLREDUCE(r->comm, MEM_ZCOLL, SUM_COUNT, 1);
	CHECK_PATH(&mark, ZCOLL_PATH_MAP);
	if (!SANITIZED)
		CHECK_EQ(count_entries("/proc/self/task"), 1);
}

TEST(different_host_names_on_one_node)
{
	CLUSTER();
	RUN_ON("00", .before_init = rename_host, .body = work_locally);
}

/* Rank 1 waits long enough to call the port, which is another program's. */
static void occupy_the_port(struct rank *r)
{
	struct sockaddr_in port = { .sin_family = AF_INET,
				    .sin_port = htons(CLUSTER_PORT) };
	int sock = socket(AF_INET, SOCK_STREAM, 0);

	if (!r->rank) {
		CHECK_OK(bind(sock, (struct sockaddr *)&port, sizeof(port)));
		CHECK_OK(listen(sock, 8));
		sleep_ms(400);
	}
}

TEST(one_node_needs_no_port)
{
	CLUSTER();
	RUN_ON("00", .before_init = occupy_the_port, .body = work_locally);
}

TEST(one_family_only)
{
	CLUSTER();
	for (int node = 0; node < 2; node++)
		cluster_shell(node, "ip -4 address flush dev eth0");
	RUN_ON("01", .body = work, .root = "[fd77::1]:7700");
	for (int node = 2; node < 4; node++)
		cluster_shell(
			node,
			"echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6");
	RUN_ON("23", .body = work, .root = "10.77.0.3:7700");
}

/* As Debian has it, the root's own name leads it to loopback. */
static void name_the_root(struct rank *r)
{
	CHECK(enter_namespaces());
	cluster_shell(
		-1,
		r->rank < 2 ?
			"mount -t tmpfs none /mnt; echo 127.0.1.1 head >/mnt/hosts; mount --bind /mnt/hosts /etc/hosts" :
			"mount -t tmpfs none /mnt; printf 'fd77::1 head\\n10.77.0.1 head\\n' >/mnt/hosts; mount --bind /mnt/hosts /etc/hosts");
}

TEST(a_name_that_resolves_differently_on_each_node)
{
	CLUSTER();
	RUN_ON("0011", .before_init = name_the_root, .body = work,
	       .root = "head:7700");
}

static void from_an_id(struct rank *r)
{
	if (r->rank == *(const int *)r->arg)
		CHECK_OK(zcoll_id_create(r->shared));
	job_barrier(r);
	CHECK_OK(zcoll_init(&r->comm,
			    ZCOLL_INIT_OPTS(.id = r->shared, .rank = r->rank,
					    .nr_ranks = r->size)));
	work(r);
}

TEST(a_root_id_from_any_rank)
{
	CLUSTER();
	for (int creator = 0; creator < 4; creator++)
		RUN_ON("0011", .no_init = true, .body = from_an_id,
		       .arg = &creator);
}

static void again_and_again(struct rank *r)
{
	int fds = count_entries("/proc/self/fd");

	/* The launcher's word that the job is spread saves the wait. */
	setenv("RANK", getenv("ZCOLL_RANK") ?: "", 1);
	setenv("WORLD_SIZE", "3", 1);
	setenv("LOCAL_WORLD_SIZE", "1", 1);
	unsetenv("ZCOLL_RANK");
	unsetenv("ZCOLL_SIZE");
	for (int i = 0; i < 50; i++) {
		CHECK_OK(zcoll_init(&r->comm, NULL));
		CHECK_OK(zcoll_destroy(dup_of(r->comm)));
		CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 8, i);
		CHECK_OK(zcoll_destroy(r->comm));
	}
	r->comm = NULL;
	CHECK_EQ(count_entries("/proc/self/fd"), fds);
}

TEST(fifty_jobs_on_one_port)
{
	CLUSTER();
	RUN_ON("012", .no_init = true, .body = again_and_again, .seconds = 60);
}

static int call_the_root(void)
{
	struct sockaddr_in root = { .sin_family = AF_INET,
				    .sin_port = htons(CLUSTER_PORT) };

	inet_pton(AF_INET, "10.77.0.1", &root.sin_addr);
	for (;;) {
		int sock = socket(AF_INET, SOCK_STREAM, 0);

		if (!connect(sock, (struct sockaddr *)&root, sizeof(root)))
			return sock;
		close(sock);
		sleep_ms(10);
	}
}

static void send_strays(struct rank *r)
{
	static const char *const words[] = {
		"", "abc",
		"GET / HTTP/1.1\r\nHost: the root of this job\r\n\r\n"
	};

	if (r->rank < r->size - 1)
		return;
	close(call_the_root());
	for (size_t i = 0; i < 30 * ARRAY_SIZE(words); i++) {
		const char *word = words[i % ARRAY_SIZE(words)];

		CHECK_EQ(send(call_the_root(), word, strlen(word),
			      MSG_NOSIGNAL),
			 strlen(word));
	}
}

TEST(strays_at_the_root_do_no_harm)
{
	CLUSTER();
	RUN_ON("012", .before_init = send_strays, .body = work);
}

struct refusal {
	int err;
	const char *name, *value; /* set on the last rank */
	const char *says[2]; /* on the others, and on it */
};

static void be_refused(struct rank *r)
{
	const struct refusal *refusal = r->arg;
	bool last = r->rank == r->size - 1;

	if (last)
		setenv(refusal->name, refusal->value, 1);
	CHECK_EQ(zcoll_init(&r->comm, NULL), refusal->err);
	CHECK_MESSAGE("%s", refusal->says[last] ?: refusal->says[0]);
}

TEST(a_failed_start_says_why_on_every_node)
{
	static const struct refusal refusals[] = {
		{ -ETIMEDOUT,
		  "ZCOLL_ROOT",
		  "10.77.0.1:7701",
		  { "waiting for rank 1",
		    "tried 10.77.0.1:7701 (Connection refused)" } },
		{ -EPROTO, "ZCOLL_SIZE", "3", { "rank 0 has 2, rank 1 has 3" } },
		{ -EOPNOTSUPP,
		  "ZCOLL_PATHS",
		  "map",
		  { "rank 1 on node1 does not list tcp" } },
	};

	CLUSTER();
	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++)
		RUN_ON("01", .no_init = true, .body = be_refused,
		       .arg = &refusals[i], .timeout = i ? "10" : "1");
}

static void refuse_a_path(struct rank *r)
{
	if (r->rank == 2)
		setenv("ZCOLL_PATHS", "tcp,dma", 1);
	CHECK_EQ(zcoll_init(&r->comm, NULL), -EOPNOTSUPP);
	CHECK_MESSAGE("lists dma");
}

TEST(one_nodes_refusal_reaches_the_others)
{
	CLUSTER();
	RUN_ON("001", .no_init = true, .body = refuse_a_path);
}

TEST_HARNESS_MAIN
