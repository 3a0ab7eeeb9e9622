// SPDX-License-Identifier: MIT
/*
 * Path verbs: the receive queue that a device's queue pairs share. It grows with
 * them, so that every credit has a receive, up to a share of the memlock limit.
 * Beyond that a burst may empty it, and the senders' devices then retry. Each
 * receive is posted again as soon as it is polled, so that always ends.
 */
#include "transport/rdma/verbs/verbs.h"

#ifdef ZCOLL_HAS_VERBS

#define AREA_BYTES (ZCOLL_NR_SLOTS * ZCOLL_SLOT_BYTES)
#define MEMLOCK_SHARE 8

void zcoll_srq_open(struct zcoll_nic *nic, unsigned int max_receives)
{
	struct zcoll_srq *srq = &nic->srq;
	size_t affordable = nic->memlock / MEMLOCK_SHARE /
			    (ZCOLL_NR_SLOTS * ZCOLL_SLOT_PAYLOAD);
	size_t nr_areas = min_size(min_size(ZCOLL_SRQ_AREAS, affordable ?: 1),
				   max_receives / ZCOLL_NR_SLOTS);
	struct ibv_srq_init_attr attributes = {
		.attr = { .max_wr = nr_areas * ZCOLL_NR_SLOTS, .max_sge = 1 }
	};

	if (nr_areas)
		srq->ibv = zcoll_verbs.ibv_create_srq(nic->pd, &attributes);
	if (srq->ibv)
		srq->depth = nr_areas * ZCOLL_NR_SLOTS;
}

void zcoll_srq_close(struct zcoll_srq *srq)
{
	if (srq->ibv)
		zcoll_verbs.ibv_destroy_srq(srq->ibv);
	for (size_t i = 0; i < ZCOLL_SRQ_AREAS; i++)
		zcoll_area_close(&srq->areas[i]);
}

static char *slot_of(const struct zcoll_srq *srq, unsigned int index)
{
	return srq->areas[index / ZCOLL_NR_SLOTS].ptr +
	       index % ZCOLL_NR_SLOTS * ZCOLL_SLOT_BYTES;
}

static int post(struct zcoll_srq *srq, unsigned int index)
{
	struct ibv_sge sge = { (uintptr_t)slot_of(srq, index), ZCOLL_SLOT_BYTES,
			       zcoll_verbs_local_key(
				       srq->areas[index / ZCOLL_NR_SLOTS].mr) };
	struct ibv_recv_wr wr = { .wr_id = index,
				  .sg_list = &sge,
				  .num_sge = 1 };
	struct ibv_recv_wr *bad;

	return ibv_post_srq_recv(srq->ibv, &wr, &bad) ? -EIO : 0;
}

static int grow(struct zcoll_srq *srq, struct zcoll_qp *qp)
{
	int err = 0;

	if (!zcoll_area_open(&srq->areas[srq->nr_slots / ZCOLL_NR_SLOTS], qp,
			     AREA_BYTES))
		return -ENOMEM;
	for (int i = 0; i < ZCOLL_NR_SLOTS; i++)
		err = post(srq, srq->nr_slots++) ?: err;
	return err;
}

/*
 * The further area is for credits that leave before their receives have been posted
 * again. Only the first is indispensable.
 */
int zcoll_srq_fill(struct zcoll_srq *srq, struct zcoll_qp *qp, size_t nr_qps)
{
	size_t wanted = min_size(srq->depth, (nr_qps + 1) * ZCOLL_NR_SLOTS);
	int err = 0;

	while (!err && srq->nr_slots < wanted)
		err = grow(srq, qp);
	return err == -ENOMEM && srq->nr_slots ? 0 : err;
}

void zcoll_srq_complete(struct zcoll_srq *srq, unsigned int index,
			struct zcoll_qp *qp, int result)
{
	int err;

	if (qp && result >= 0)
		zcoll_qp_deliver(qp, slot_of(srq, index), result);
	err = post(srq, index);
	if (qp && (result < 0 || err))
		zcoll_qp_report(qp->id, result < 0 ? result : err);
}

#endif /* ZCOLL_HAS_VERBS */
