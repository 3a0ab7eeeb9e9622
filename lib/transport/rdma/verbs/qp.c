// SPDX-License-Identifier: MIT
/* Path verbs: a queue pair, and the work that is posted to it. */
#include <sched.h>

#include "transport/rdma/verbs/verbs.h"

#ifdef ZCOLL_HAS_VERBS

/*
 * Some providers pin a send queue, in a power of two of bytes. On mlx5 an entry
 * with so much inline data has 384, so a long queue takes 16 KiB and a short one 4.
 */
#define INLINE_BYTES 188
#define LONG_QUEUE_BYTES (16 * KIB)
static const struct depth {
	unsigned int sends, reads;
} long_queue = { ZCOLL_NR_SLOTS, 26 }, short_queue = { 4, 6 };

/* A device's first queue pairs are long, up to this share of the memlock limit. */
#define MEMLOCK_SHARE 16
#define MAX_LONG_QUEUES 256

/* 0.64 ms. rdma_cm would make a sender that finds no receive pause for 655 ms. */
#define RNR_TIMER 12
#define FLUSH_NS (20 * NSEC_PER_MSEC)

/* A device that refuses an inline size does not say which it would take. */
static int create(struct zcoll_qp *qp, unsigned int max_inline)
{
	struct zcoll_verbs_qp *vqp = qp->state;
	struct ibv_srq *srq = vqp->nic->srq.ibv;
	struct ibv_qp_init_attr attributes = {
		.send_cq = vqp->cq->ibv,
		.recv_cq = vqp->cq->ibv,
		.srq = srq,
		.cap = { .max_send_wr = qp->max_sends + qp->max_reads,
			 .max_recv_wr = srq ? 0 : ZCOLL_NR_SLOTS,
			 .max_send_sge = 1,
			 .max_recv_sge = !srq,
			 .max_inline_data = max_inline },
		.qp_type = IBV_QPT_RC,
	};

	if (zcoll_verbs.rdma_create_qp(vqp->id, vqp->nic->pd, &attributes))
		return last_errno();
	qp->max_inline =
		min_size(attributes.cap.max_inline_data, ZCOLL_MAX_INLINE);
	return 0;
}

static int create_with_most_inline(struct zcoll_qp *qp)
{
	static const unsigned int sizes[] = { INLINE_BYTES, 96, 48, 0 };
	int err = 0;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		do
			err = create(qp, sizes[i]);
		while (err == -ENOMEM && zcoll_verbs_evict());
		if (!err)
			break;
	}
	return err;
}

int zcoll_verbs_qp_create(struct zcoll_qp *qp)
{
	struct zcoll_verbs_qp *vqp = qp->state;
	int err = zcoll_nic_attach(vqp);
	struct zcoll_nic *nic = vqp->nic;
	const struct depth *depth;

	if (err)
		return err;
	vqp->is_long = nic->nr_long <
		       min_size(MAX_LONG_QUEUES, nic->memlock / MEMLOCK_SHARE /
							 LONG_QUEUE_BYTES);
	nic->nr_long += vqp->is_long;
	depth = vqp->is_long ? &long_queue : &short_queue;
	qp->device = nic;
	qp->max_sends = depth->sends;
	qp->max_reads = depth->reads;
	qp->shares_receives = nic->srq.ibv;
	/* A flush completes every request, and zcoll_verbs_qp_halt() adds one. */
	err = zcoll_nic_reserve(vqp, depth->sends + depth->reads + 1 + (nic->srq.ibv ? 0 : ZCOLL_NR_SLOTS)) ?:
		      zcoll_srq_fill(&nic->srq, qp, nic->nr_qps) ?:
		      create_with_most_inline(qp);
	if (!err)
		zcoll_nic_enter(vqp);
	return err;
}

static struct ibv_qp *qp_of(const struct zcoll_qp *qp)
{
	return ((const struct zcoll_verbs_qp *)qp->state)->id->qp;
}

/* If it fails, a burst that empties the shared queue only takes longer. */
void zcoll_verbs_qp_set_rnr_timer(struct zcoll_qp *qp)
{
	struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_RTS,
					  .min_rnr_timer = RNR_TIMER };

	if (qp->shares_receives)
		zcoll_verbs.ibv_modify_qp(qp_of(qp), &attributes,
					  IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER);
}

/*
 * Destroying a queue pair may discard its completions, and with them the shared
 * receives that it has taken. So flush it first. The event that says when that is
 * done belongs to whoever else uses librdmacm's context, so wait for a last send.
 */
static void flush(struct zcoll_verbs_qp *vqp)
{
	struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_ERR };
	struct ibv_send_wr *bad, last = { .wr_id = ZCOLL_FLUSH_WR_ID,
					  .opcode = IBV_WR_SEND,
					  .send_flags = IBV_SEND_SIGNALED };
	uint64_t deadline;
	bool posted = false;

	if (zcoll_verbs.ibv_modify_qp(vqp->id->qp, &attributes, IBV_QP_STATE))
		return;
	deadline = now_ns() + FLUSH_NS;
	/* The last poll begins after the deadline, however long a yield takes. */
	for (bool late = false; !vqp->flushed && !late;) {
		late = now_ns() >= deadline;
		posted = posted || !ibv_post_send(vqp->id->qp, &last, &bad);
		if (!zcoll_nics_poll())
			sched_yield();
	}
}

void zcoll_verbs_qp_halt(struct zcoll_qp *qp)
{
	struct zcoll_verbs_qp *vqp = qp->state;

	if (!vqp->id->qp)
		return;
	if (qp->shares_receives)
		flush(vqp);
	zcoll_verbs.rdma_destroy_qp(vqp->id);
}

static struct ibv_sge sge_of(const struct zcoll_local *local)
{
	return (struct ibv_sge){ (uintptr_t)local->ptr, local->len,
				 local->mr ? zcoll_verbs_local_key(local->mr) :
					     0 };
}

int zcoll_verbs_receive(struct zcoll_qp *qp, unsigned int index,
			const struct zcoll_local *local)
{
	struct ibv_sge sge = sge_of(local);
	struct ibv_recv_wr *bad;
	struct ibv_recv_wr wr = {
		.wr_id = zcoll_wr_id(qp, ZCOLL_DONE_RECEIVED, index),
		.sg_list = &sge,
		.num_sge = 1,
	};

	return ibv_post_recv(qp_of(qp), &wr, &bad) ? -EIO : 0;
}

int zcoll_verbs_send(struct zcoll_qp *qp, unsigned int index,
		     const struct zcoll_local *local)
{
	struct ibv_sge sge = sge_of(local);
	struct ibv_send_wr *bad;
	struct ibv_send_wr wr = {
		.wr_id = zcoll_wr_id(qp, ZCOLL_DONE_SENT, index),
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED |
			      (local->mr ? 0 : IBV_SEND_INLINE),
	};

	return ibv_post_send(qp_of(qp), &wr, &bad) ? -EIO : 0;
}

int zcoll_verbs_read(struct zcoll_qp *qp, unsigned int index,
		     const struct zcoll_read *reads, size_t nr)
{
	struct ibv_send_wr wrs[ZCOLL_BATCH_READS], *last = &wrs[nr - 1], *bad;
	struct ibv_sge sges[ZCOLL_BATCH_READS];

	for (size_t i = 0; i < nr; i++) {
		sges[i] = sge_of(&reads[i].to);
		wrs[i] = (struct ibv_send_wr){
			.wr_id = zcoll_wr_id(qp, ZCOLL_DONE_OTHER, 0),
			.next = &wrs[i + 1],
			.sg_list = &sges[i],
			.num_sge = 1,
			.opcode = IBV_WR_RDMA_READ,
			.wr.rdma = { reads[i].address, reads[i].key },
		};
	}
	last->wr_id = zcoll_wr_id(qp, ZCOLL_DONE_READ, index);
	last->next = NULL;
	last->send_flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE;
	return ibv_post_send(qp_of(qp), wrs, &bad) ? -EIO : 0;
}

#endif /* ZCOLL_HAS_VERBS */
