// SPDX-License-Identifier: MIT
/* Two nodes: what RDMA asks of an adapter, and how verbs does with less. */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "../../harness/guest.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"

#undef ARRAY_SIZE
#include "transport/rdma/verbs/verbs.h"

#define EACH 2
#define POOR_INLINE 60
/* Too few for two queue pairs that have long send queues and their own receives. */
#define POOR_CQ_ENTRIES 100

static struct zcoll_verbs_calls real;
static int (*real_post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr,
			     struct ibv_send_wr **bad);
static __typeof__(ibv_reg_mr_iova2) *real_reg_mr_iova2;
static bool is_poor;
static int nr_cqs, nr_qps, nr_sharing, nr_timers, nr_relaxed, nr_strict;
static size_t longest_inline;

static struct ibv_mr *reg_mr_iova2(struct ibv_pd *pd, void *ptr, size_t len,
				   uint64_t iova, unsigned int access)
{
	CHECK(access & IBV_ACCESS_RELAXED_ORDERING);
	if (is_poor) {
		errno = EINVAL;
		return NULL;
	}
	nr_relaxed++;
	return real_reg_mr_iova2(pd, ptr, len, iova, access);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *ptr, size_t len,
			     int access)
{
	nr_strict++;
	return real.ibv_reg_mr(pd, ptr, len, access);
}

/* The library looks for this one apart, since older releases lack it. */
void *dlsym(void *handle, const char *name)
{
	__typeof__(dlsym) *real_dlsym =
		dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");

	if (strcmp(name, "ibv_reg_mr_iova2") != 0)
		return real_dlsym(handle, name);
	real_reg_mr_iova2 = real_dlsym(handle, name);
	return reg_mr_iova2;
}

static int query_device(struct ibv_context *context,
			struct ibv_device_attr *attr)
{
	int err = real.ibv_query_device(context, attr);

	if (is_poor) {
		attr->max_srq = 0;
		attr->max_cqe = POOR_CQ_ENTRIES;
	}
	return err;
}

static struct ibv_cq *create_cq(struct ibv_context *context, int nr, void *arg,
				struct ibv_comp_channel *channel, int vector)
{
	CHECK(!is_poor || nr <= POOR_CQ_ENTRIES);
	nr_cqs++;
	return real.ibv_create_cq(context, nr, arg, channel, vector);
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int err = real.ibv_modify_qp(qp, attr, mask);

	nr_timers += !err && mask & IBV_QP_MIN_RNR_TIMER;
	return err;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
		     struct ibv_send_wr **bad)
{
	if (wr->send_flags & IBV_SEND_INLINE)
		longest_inline = max_size(longest_inline, wr->sg_list->length);
	return real_post_send(qp, wr, bad);
}

static int create_qp(struct rdma_cm_id *id, struct ibv_pd *pd,
		     struct ibv_qp_init_attr *attr)
{
	if (is_poor && attr->cap.max_inline_data > POOR_INLINE) {
		errno = EINVAL;
		return -1;
	}
	if (!real_post_send) {
		real_post_send = id->verbs->ops.post_send;
		id->verbs->ops.post_send = post_send;
	}
	nr_qps++;
	nr_sharing += !!attr->srq;
	return real.rdma_create_qp(id, pd, attr);
}

/* Node 0 has an adapter with no shared queue. Node 1 can afford only short queues. */
static void interpose(struct rank *r)
{
	is_poor = !site_node;
	if (site_node)
		limit_memlock(128 * KIB);
	CHECK_GE(zcoll_verbs_probe(), 1);
	real = zcoll_verbs;
	zcoll_verbs.ibv_query_device = query_device;
	zcoll_verbs.ibv_create_cq = create_cq;
	zcoll_verbs.ibv_modify_qp = modify_qp;
	zcoll_verbs.ibv_reg_mr = reg_mr;
	zcoll_verbs.rdma_create_qp = create_qp;
}

/* Inline, a packet, a stream, and reads into pieces. */
static void exchange(struct rank *r, int peer)
{
	static const size_t counts[] = { 1, KIB, 7 * KIB, 64 * KIB };
	struct zcoll_span spans[8];

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		struct sum sum = sum_make(r, r->comm, counts[i], i);
		size_t nr = sum.count > 1 ? ARRAY_SIZE(spans) : 1;
		const struct zcoll_message both[] = {
			{ ZCOLL_SEND, peer, 0, ZCOLL_F32, sum.in.data,
			  sum.count },
			{ ZCOLL_RECV, peer, 0, ZCOLL_F32, .spans = spans,
			  .nr_spans = nr },
		};

		for (size_t n = 0; n < nr; n++)
			spans[n] =
				(struct zcoll_span){ (float *)sum.out.data +
							     n * sum.count / nr,
						     sum.count / nr };
		CHECK_OK(zcoll_batch(r->comm, both, 2, NULL));
		CHECK_VALUES(sum.out.data, sum.count, peer, i);
		sum_free(&sum);
	}
}

static void meet_the_other_node(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	struct zcoll_stats delta;

	for (int i = 0; i < EACH; i++)
		exchange(r, r->rank ^ (EACH + i));
	delta = path_delta(&mark);
	CHECK_GE(delta.bytes[ZCOLL_PATH_VERBS] - delta.staged,
		 EACH * 256 * KIB);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	CHECK_GE(nr_qps, EACH);
	CHECK(is_poor ? nr_strict : nr_relaxed && !nr_strict);
	if (is_poor) {
		CHECK_EQ(nr_sharing, 0);
		CHECK_GE(nr_cqs, EACH);
		CHECK(longest_inline && longest_inline <= POOR_INLINE);
	} else {
		CHECK_EQ(nr_sharing, nr_qps);
		CHECK_GE(nr_timers, EACH);
		CHECK_EQ(nr_cqs, 1);
		/* A frame, and not only a credit. */
		CHECK_GE(longest_inline, sizeof(struct zcoll_frame));
	}
}

TEST(a_poor_adapter_talks_to_short_queues)
{
	RUN_SITE(.ranks_each = EACH, .before_init = interpose,
		 .body = meet_the_other_node);
}

#define TRAFFIC_CLASS 104
#define ROCE_PORT 4791
/* The opcodes of reliable connections. Others are the connection manager's. */
#define RC_OPCODES 0x20

static int sniffer;

static void set_class(struct rank *r)
{
	CHECK_OK(setenv("ZCOLL_TRAFFIC_CLASS", "256", 1));
	CHECK_EQ(zcoll_init(&r->comm, NULL), -EINVAL);
	CHECK_MESSAGE(
		"ZCOLL_TRAFFIC_CLASS=256: expected a number from 0 to 255");
	CHECK_OK(setenv("ZCOLL_TRAFFIC_CLASS", "104", 1));
	sniffer = socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_IP));
	CHECK(sniffer >= 0);
}

/* Each node looks at what the other has sent, so both ends of the connection count. */
static void look_at_packets(struct rank *r)
{
	struct path_mark mark = path_mark(r->comm);
	struct {
		struct iphdr ip;
		struct udphdr udp;
		uint8_t opcode;
	} packet;
	int nr = 0;

	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 100, 0);
	CHECK_PATH(&mark, site_path());
	while (recv(sniffer, &packet, sizeof(packet), MSG_DONTWAIT) > 0) {
		if (packet.ip.protocol != IPPROTO_UDP ||
		    ntohs(packet.udp.dest) != ROCE_PORT ||
		    packet.opcode >= RC_OPCODES)
			continue;
		CHECK_EQ(packet.ip.tos, TRAFFIC_CLASS);
		nr++;
	}
	CHECK_GE(nr, 2);
}

TEST(packets_carry_the_traffic_class)
{
	RUN_SITE(.paths = { "verbs", "verbs" }, .before_init = set_class,
		 .body = look_at_packets);
	RUN_SITE(.paths = { "rdma", "rdma" }, .before_init = set_class,
		 .body = look_at_packets);
}

TEST_HARNESS_MAIN
