// SPDX-License-Identifier: MIT
/*
 * Path verbs with many peers, under the usual memlock limit. The test plays the
 * peers with queue pairs of its own, in the process that they call. Soft-RoCE pins
 * no queue, so what mlx5 would pin for the same requests is added.
 */
#include <dlfcn.h>
#include <endian.h>
#include <sys/resource.h>

#include "../../harness/guest.h"
#include "../../harness/host.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"

#undef ARRAY_SIZE
#include "boot/inet.h"
#include "transport/rdma/domain.h"
#include "transport/rdma/internal.h"
#include "transport/rdma/verbs/verbs.h"

/* With TEST_PEERS=896, the other ranks of 8 nodes of 128. */
#define DEFAULT_PEERS 64
#define FULL_SIZE 896
#define LIMIT (8 * MIB)
/* So many peers have all that a device gives only to its first ones. */
#define FIRST_PEERS 33
#define SHARED_RECEIVES 128
#define BURST (ZCOLL_NR_SLOTS / 2)
#define RESOLVE_MS 30000

static int nr_peers = DEFAULT_PEERS;
static struct zcoll_verbs_calls real;
static size_t queue_bytes;

/* The harness clears the environment. */
static __attribute__((constructor)) void read_size(void)
{
	if (getenv("TEST_PEERS"))
		nr_peers = atoi(getenv("TEST_PEERS"));
}

static void count_queue(size_t nr_entries, size_t entry_bytes)
{
	queue_bytes +=
		max_size(round_up_pow2(nr_entries * entry_bytes), 4 * KIB);
}

/* An entry has 192 bytes for a memory window, and 4 before inline data. */
static int count_qp(struct rdma_cm_id *id, struct ibv_pd *pd,
		    struct ibv_qp_init_attr *attr)
{
	CHECK(attr->srq);
	count_queue(attr->cap.max_send_wr,
		    round_up(192 + 4 + attr->cap.max_inline_data, 64));
	return real.rdma_create_qp(id, pd, attr);
}

static struct ibv_cq *count_cq(struct ibv_context *context, int nr, void *arg,
			       struct ibv_comp_channel *channel, int vector)
{
	count_queue(nr + 1, 64);
	return real.ibv_create_cq(context, nr, arg, channel, vector);
}

static struct ibv_srq *count_srq(struct ibv_pd *pd,
				 struct ibv_srq_init_attr *attr)
{
	count_queue(attr->attr.max_wr + 1, 32);
	return real.ibv_create_srq(pd, attr);
}

static size_t pinned(void)
{
	size_t bytes;

	zcoll_rdma_lock();
	bytes = proc_bytes("/proc/self/status", "VmPin:") + queue_bytes;
	zcoll_rdma_unlock();
	return bytes;
}

/* All the peers share these, and receive into one buffer. */
static struct {
	struct zcoll_address address;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct rdma_cm_id **ids;
	int nr_sent, nr_received;
	char sink[256];
} peers;

static void send_message(struct rdma_cm_id *id, const void *message, size_t len)
{
	struct ibv_sge sge = { (uintptr_t)message, len };
	struct ibv_send_wr *bad,
		wr = { .sg_list = &sge,
		       .num_sge = 1,
		       .opcode = IBV_WR_SEND,
		       .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE };

	CHECK_OK(ibv_post_send(id->qp, &wr, &bad));
}

static void poll_peers(void)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(peers.cq, 1, &wc) == 1) {
		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
		peers.nr_received += wc.opcode == IBV_WC_RECV;
		peers.nr_sent += wc.opcode == IBV_WC_SEND;
	}
}

static void await(int nr_sent, int nr_received)
{
	int64_t start = now_ms();

	for (poll_peers();
	     peers.nr_sent < nr_sent || peers.nr_received < nr_received;
	     poll_peers()) {
		CHECK_WITHIN(start, 10000);
		sleep_ms(1);
	}
}

static void create_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .cap = { BURST, 2, 1, 1, 64 },
					 .qp_type = IBV_QPT_RC };
	struct ibv_sge sge = { (uintptr_t)peers.sink, sizeof(peers.sink) };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	if (!peers.cq) {
		peers.cq = real.ibv_create_cq(id->verbs, 1024, NULL, NULL, 0);
		peers.mr = real.ibv_reg_mr(id->pd, peers.sink,
					   sizeof(peers.sink),
					   IBV_ACCESS_LOCAL_WRITE);
		CHECK(peers.cq && peers.mr);
	}
	attr.send_cq = attr.recv_cq = peers.cq;
	CHECK_OK(real.rdma_create_qp(id, NULL, &attr));
	sge.lkey = peers.mr->lkey;
	for (int i = 0; i < 2; i++)
		CHECK_OK(ibv_post_recv(id->qp, &wr, &bad));
}

/* With no channel, the calls block. */
static void add_peer(int index)
{
	struct zcoll_hello hello = { .magic = htole32(ZCOLL_HELLO_MAGIC),
				     .version = htole32(ZCOLL_HELLO_VERSION),
				     .caller = htole64(index + 1) };
	struct rdma_conn_param param = { .private_data = &hello,
					 .private_data_len = sizeof(hello),
					 .retry_count = 6,
					 .rnr_retry_count = 7 };
	const struct {
		struct zcoll_rdma_message message;
		struct zcoll_rdma_greeting greeting;
	} greeting = { .greeting = { .version = ZCOLL_RDMA_VERSION,
				     .attempt = 1,
				     .guards.len = ZCOLL_NR_EXPORTS *
						   sizeof(uint64_t) } };
	union zcoll_sockaddr address;
	struct rdma_cm_id *id;

	memcpy(hello.secret, zcoll_net.self.key, sizeof(hello.secret));
	zcoll_address_to_socket(&peers.address, &address);
	CHECK_OK(real.rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	CHECK_OK(real.rdma_resolve_addr(id, NULL, &address.any, RESOLVE_MS));
	CHECK_OK(real.rdma_resolve_route(id, RESOLVE_MS));
	create_qp(id);
	CHECK_OK(real.rdma_connect(id, &param));
	send_message(id, &greeting, sizeof(greeting));
	peers.ids[index] = id;
	await(index + 1, index + 1);
}

/* Half of the burst finds no receive. Each peer gets its credits back afterwards. */
static void empty_the_shared_queue(void)
{
	const struct zcoll_rdma_message credit = {
		.kind = ZCOLL_MESSAGE_CREDIT
	};
	const int nr = 2 * SHARED_RECEIVES / BURST;

	peers.nr_sent = peers.nr_received = 0;
	zcoll_rdma_lock();
	for (int i = 0; i < nr * BURST; i++)
		send_message(peers.ids[nr_peers - 1 - i / BURST], &credit,
			     sizeof(credit));
	await(SHARED_RECEIVES / 2, 0);
	sleep_ms(100);
	poll_peers();
	CHECK_LE(peers.nr_sent, SHARED_RECEIVES);
	zcoll_rdma_unlock();
	await(nr * BURST, nr);
}

static void check_rnr_timers(void)
{
	int (*query)(struct ibv_qp * qp, struct ibv_qp_attr * attr, int mask,
		     struct ibv_qp_init_attr *init) =
		dlsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_query_qp");
	struct zcoll_rdma_conn *conn;
	int nr = 0;

	zcoll_rdma_lock();
	list_for_each(conn, &zcoll_rdma_domain.conns, link) {
		const struct zcoll_verbs_qp *vqp = conn->qp.state;
		struct ibv_qp_init_attr init;
		struct ibv_qp_attr attr;

		CHECK_OK(
			query(vqp->id->qp, &attr, IBV_QP_MIN_RNR_TIMER, &init));
		/* 0 stands for 655 ms, and 14 for 1.28. */
		CHECK(attr.min_rnr_timer && attr.min_rnr_timer <= 14);
		nr += zcoll_rdma_conn_is_open(conn);
	}
	zcoll_rdma_unlock();
	CHECK_EQ(nr, nr_peers);
}

static void serve_many(struct rank *r)
{
	struct zcoll_net_context *net_context;
	const struct rlimit files = { 2 * nr_peers + 64, 2 * nr_peers + 64 };
	size_t first = 0, all, each;

	if (site_node)
		return;
	CHECK_OK(setrlimit(RLIMIT_NOFILE, &files));
	limit_memlock(LIMIT);
	become_user(SOME_USER);
	CHECK_GE(zcoll_verbs_probe(), 1);
	real = zcoll_verbs;
	zcoll_verbs.rdma_create_qp = count_qp;
	zcoll_verbs.ibv_create_cq = count_cq;
	zcoll_verbs.ibv_create_srq = count_srq;
	CHECK_EQ(zcoll_inet_own(&peers.address, 1), 1);
	CHECK_OK(zcoll_net_context_open(&net_context));
	CHECK_OK(zcoll_rdma_domain_open(0, &peers.address.port));
	CHECK_EQ(zcoll_rdma_domain_path(), ZCOLL_PATH_VERBS);

	peers.ids = calloc(nr_peers, sizeof(void *));
	for (int i = 0; i < nr_peers; i++) {
		add_peer(i);
		if (i + 1 == FIRST_PEERS)
			first = pinned();
	}
	all = pinned();
	each = (all - first) / (nr_peers - FIRST_PEERS);
	printf("# %d peers pin %zu KiB, of which mlx5's queues %zu; %d pin %zu, and each further one %zu bytes\n",
	       nr_peers, all / KIB, queue_bytes / KIB, FIRST_PEERS, first / KIB,
	       each);
	fflush(stdout);
	CHECK_LE(first + each * (FULL_SIZE - FIRST_PEERS), LIMIT);
	empty_the_shared_queue();
	check_rnr_timers();
	zcoll_net_context_close(net_context);
	CHECK_LE(proc_bytes("/proc/self/status", "VmPin:"), 8 * KIB);
}

TEST(many_peers_fit_the_usual_limit_and_outlast_an_empty_queue)
{
	ASSERT_LT(FIRST_PEERS, nr_peers);
	RUN_SITE(.no_init = true, .body = serve_many);
}

TEST_HARNESS_MAIN
