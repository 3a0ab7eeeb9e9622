// SPDX-License-Identifier: MIT
/* Path verbs: devices, their queue pairs, and the work that is posted there. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "transport/rdma/verbs/verbs.h"

#ifdef ZCOLL_HAS_VERBS

#define ENTRIES_EACH (ZCOLL_SEND_DEPTH + ZCOLL_NR_SLOTS)
#define FIRST_CQ_ENTRIES (64 * ENTRIES_EACH)
#define POLL_BURST 32

static struct list nics = LIST_INIT(nics);
static bool notify;

/* The network thread polls after this, which covers what came in between. */
static void take_events(struct zcoll_handler *handler)
{
	struct zcoll_nic *nic;
	struct ibv_cq *cq;
	void *unused;

	(void)handler;
	list_for_each(nic, &nics, link) {
		if (zcoll_verbs.ibv_get_cq_event(nic->channel, &cq, &unused)) {
			/* The device has gone, and it would be ready for good. */
			if (errno == EIO)
				zcoll_net_del_fd(nic->channel->fd);
			continue;
		}
		zcoll_verbs.ibv_ack_cq_events(cq, 1);
		if (notify)
			ibv_req_notify_cq(cq, 0);
	}
}

static struct zcoll_handler on_event = { &zcoll_rdma_domain_lock, take_events };

void zcoll_nics_notify(bool on)
{
	struct zcoll_nic *nic;

	notify = on;
	list_for_each(nic, &nics, link)
		if (on)
			ibv_req_notify_cq(nic->cq, 0);
}

static void close_nic(struct zcoll_nic *nic)
{
	list_del(&nic->link);
	zcoll_verbs_forget(nic);
	if (nic->cq)
		zcoll_verbs.ibv_destroy_cq(nic->cq);
	if (nic->channel) {
		zcoll_net_del_fd(nic->channel->fd);
		zcoll_verbs.ibv_destroy_comp_channel(nic->channel);
	}
	if (nic->pd)
		zcoll_verbs.ibv_dealloc_pd(nic->pd);
	free(nic);
}

static int init_nic(struct zcoll_nic *nic)
{
	if (!zcoll_verbs_can_use(nic->context->device))
		return -EOPNOTSUPP;
	nic->pd = zcoll_verbs.ibv_alloc_pd(nic->context);
	if (!nic->pd)
		return last_errno();
	nic->channel = zcoll_verbs.ibv_create_comp_channel(nic->context);
	if (!nic->channel)
		return last_errno();
	nic->cq = zcoll_verbs.ibv_create_cq(nic->context, FIRST_CQ_ENTRIES,
					    NULL, nic->channel, 0);
	if (!nic->cq || fcntl(nic->channel->fd, F_SETFL, O_NONBLOCK) ||
	    zcoll_net_add_fd(nic->channel->fd, EPOLLIN, &on_event))
		return last_errno();
	return notify ? -ibv_req_notify_cq(nic->cq, 0) : 0;
}

static int create_qp(struct zcoll_nic *nic, struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attributes = {
		.send_cq = nic->cq,
		.recv_cq = nic->cq,
		.cap = { .max_send_wr = ZCOLL_SEND_DEPTH,
			 .max_recv_wr = ZCOLL_NR_SLOTS,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};

	/* An overrun would end every connection of the device. */
	if ((nic->nr_qps + 1) * ENTRIES_EACH > (size_t)nic->cq->cqe &&
	    zcoll_verbs.ibv_resize_cq(nic->cq, 2 * nic->cq->cqe))
		return -ENOSPC;
	if (zcoll_verbs.rdma_create_qp(id, nic->pd, &attributes))
		return last_errno();
	return 0;
}

int zcoll_nic_attach(struct zcoll_verbs_qp *vqp)
{
	struct zcoll_nic *nic;
	int err = 0;

	list_for_each(nic, &nics, link)
		if (nic->context == vqp->id->verbs)
			break;
	if (!nic) {
		nic = calloc(1, sizeof(*nic));
		if (!nic)
			return -ENOMEM;
		nic->context = vqp->id->verbs;
		list_add(&nics, &nic->link);
		err = init_nic(nic);
	}
	if (!err)
		err = create_qp(nic, vqp->id);
	if (!err) {
		nic->nr_qps++;
		vqp->nic = nic;
	} else if (!nic->nr_qps) {
		close_nic(nic);
	}
	return err;
}

void zcoll_nic_detach(struct zcoll_verbs_qp *vqp)
{
	if (vqp->nic && !--vqp->nic->nr_qps)
		close_nic(vqp->nic);
}

void zcoll_nics_after_fork(void)
{
	struct zcoll_nic *nic;

	list_for_each(nic, &nics, link)
		close(nic->channel->fd);
	list_init(&nics);
}

static int result_of(const struct ibv_wc *wc)
{
	switch (wc->status) {
	case IBV_WC_SUCCESS:
		return wc->opcode == IBV_WC_RECV ? (int)wc->byte_len : 0;
	case IBV_WC_WR_FLUSH_ERR:
		return -ECONNRESET;
	case IBV_WC_RETRY_EXC_ERR:
		return -ETIMEDOUT;
	case IBV_WC_REM_ACCESS_ERR:
		return -EACCES;
	case IBV_WC_LOC_LEN_ERR:
		return -EMSGSIZE;
	default:
		return -EIO;
	}
}

int zcoll_nics_poll(void)
{
	struct ibv_wc wcs[POLL_BURST];
	struct zcoll_nic *nic;
	int total = 0, nr;

	list_for_each(nic, &nics, link) {
		do {
			nr = ibv_poll_cq(nic->cq, POLL_BURST, wcs);
			for (int i = 0; i < nr; i++, total++)
				zcoll_qp_report(wcs[i].wr_id,
						result_of(&wcs[i]));
		} while (nr == POLL_BURST);
	}
	return total;
}

static struct ibv_qp *qp_of(const struct zcoll_qp *qp)
{
	return ((const struct zcoll_verbs_qp *)qp->state)->id->qp;
}

static struct ibv_sge sge_of(const struct zcoll_local *local)
{
	return (struct ibv_sge){ (uintptr_t)local->ptr, local->len,
				 zcoll_verbs_local_key(local->mr) };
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
		.send_flags = IBV_SEND_SIGNALED,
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
