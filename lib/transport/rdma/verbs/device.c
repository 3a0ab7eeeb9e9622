// SPDX-License-Identifier: MIT
/*
 * Path verbs: devices, and their completion queues. An overrun would end every
 * connection of a queue, and not every device can resize one. So each queue pair
 * reserves all the entries that it could need, and a full queue is followed by
 * another.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "transport/rdma/verbs/verbs.h"

#ifdef ZCOLL_HAS_VERBS

/* Providers add one, and round up to a power of two. */
#define CQ_ENTRIES 4095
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
	struct zcoll_cq *cq;

	notify = on;
	if (!on)
		return;
	list_for_each(nic, &nics, link)
		list_for_each(cq, &nic->cqs, link)
			ibv_req_notify_cq(cq->ibv, 0);
}

static void close_nic(struct zcoll_nic *nic)
{
	struct zcoll_cq *cq, *next;

	list_del(&nic->link);
	zcoll_srq_close(&nic->srq);
	zcoll_verbs_forget(nic);
	list_for_each_safe(cq, next, &nic->cqs, link) {
		zcoll_verbs.ibv_destroy_cq(cq->ibv);
		free(cq);
	}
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
	struct rlimit memlock = { RLIM_INFINITY, RLIM_INFINITY };
	struct ibv_device_attr device;
	int err;

	list_init(&nic->cqs);
	for (size_t i = 0; i < ARRAY_SIZE(nic->qps); i++)
		list_init(&nic->qps[i]);
	getrlimit(RLIMIT_MEMLOCK, &memlock);
	nic->memlock = memlock.rlim_cur;
	if (!zcoll_verbs_can_use(nic->context->device))
		return -EOPNOTSUPP;
	err = zcoll_verbs.ibv_query_device(nic->context, &device);
	if (err)
		return -err;
	nic->cq_entries = min_size(CQ_ENTRIES, device.max_cqe);
	nic->pd = zcoll_verbs.ibv_alloc_pd(nic->context);
	if (!nic->pd)
		return last_errno();
	nic->channel = zcoll_verbs.ibv_create_comp_channel(nic->context);
	if (!nic->channel || fcntl(nic->channel->fd, F_SETFL, O_NONBLOCK) ||
	    zcoll_net_add_fd(nic->channel->fd, EPOLLIN, &on_event))
		return last_errno();
	if (device.max_srq)
		zcoll_srq_open(nic, min_size(device.max_srq_wr,
					     nic->cq_entries / 2));
	return 0;
}

int zcoll_nic_attach(struct zcoll_verbs_qp *vqp)
{
	struct zcoll_nic *nic;

	list_for_each(nic, &nics, link)
		if (nic->context == vqp->id->verbs)
			break;
	if (!nic) {
		int err;

		nic = calloc(1, sizeof(*nic));
		if (!nic)
			return -ENOMEM;
		nic->context = vqp->id->verbs;
		list_add(&nics, &nic->link);
		err = init_nic(nic);
		if (err) {
			close_nic(nic);
			return err;
		}
	}
	nic->nr_qps++;
	vqp->nic = nic;
	list_init(&vqp->link);
	return 0;
}

/* Any of the device's queues may get all the shared receives. */
static int add_cq(struct zcoll_nic *nic)
{
	struct zcoll_cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return -ENOMEM;
	while (!(cq->ibv = zcoll_verbs.ibv_create_cq(nic->context,
						     (int)nic->cq_entries, NULL,
						     nic->channel, 0))) {
		int err = last_errno();

		if (err != -ENOMEM || !zcoll_verbs_evict()) {
			free(cq);
			return err;
		}
	}
	cq->room = nic->cq_entries - nic->srq.depth;
	list_add_tail(&nic->cqs, &cq->link);
	return notify ? -ibv_req_notify_cq(cq->ibv, 0) : 0;
}

int zcoll_nic_reserve(struct zcoll_verbs_qp *vqp, unsigned int nr_entries)
{
	struct zcoll_nic *nic = vqp->nic;
	int err = 0;

	if (nr_entries > nic->cq_entries - nic->srq.depth)
		return -ENOSPC;
	while (!err) {
		struct zcoll_cq *cq;

		list_for_each(cq, &nic->cqs, link) {
			if (cq->room < nr_entries)
				continue;
			cq->room -= nr_entries;
			vqp->cq = cq;
			vqp->nr_entries = nr_entries;
			return 0;
		}
		err = add_cq(nic);
	}
	return err;
}

static struct list *bucket_of(struct zcoll_nic *nic, uint32_t qp_num)
{
	return &nic->qps[qp_num % ARRAY_SIZE(nic->qps)];
}

void zcoll_nic_enter(struct zcoll_verbs_qp *vqp)
{
	vqp->qp_num = vqp->id->qp->qp_num;
	list_add(bucket_of(vqp->nic, vqp->qp_num), &vqp->link);
}

static struct zcoll_verbs_qp *find_qp(struct zcoll_nic *nic, uint32_t qp_num)
{
	struct list *bucket = bucket_of(nic, qp_num);
	struct zcoll_verbs_qp *vqp;

	list_for_each(vqp, bucket, link)
		if (vqp->qp_num == qp_num)
			break;
	return vqp;
}

void zcoll_nic_detach(struct zcoll_verbs_qp *vqp)
{
	struct zcoll_nic *nic = vqp->nic;

	if (!nic)
		return;
	list_del(&vqp->link);
	if (vqp->cq)
		vqp->cq->room += vqp->nr_entries;
	nic->nr_long -= vqp->is_long;
	if (!--nic->nr_qps)
		close_nic(nic);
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

static void complete(struct zcoll_nic *nic, const struct ibv_wc *wc)
{
	struct zcoll_verbs_qp *vqp;

	if (wc->wr_id > ZCOLL_FLUSH_WR_ID) {
		zcoll_qp_report(wc->wr_id, result_of(wc));
		return;
	}
	vqp = find_qp(nic, wc->qp_num);
	if (wc->wr_id < ZCOLL_FLUSH_WR_ID)
		zcoll_srq_complete(&nic->srq, wc->wr_id,
				   vqp ? vqp->id->context : NULL,
				   result_of(wc));
	else if (vqp)
		vqp->flushed = true;
}

/*
 * Shared receives are posted again as they are polled, so busy peers could keep a
 * queue from ever being empty. One pass takes all that it can have held.
 */
static int poll_cq(struct zcoll_nic *nic, struct ibv_cq *cq)
{
	struct ibv_wc wcs[POLL_BURST];
	int total = 0, nr;

	do {
		nr = ibv_poll_cq(cq, POLL_BURST, wcs);
		for (int i = 0; i < nr; i++, total++)
			complete(nic, &wcs[i]);
	} while (nr == POLL_BURST && total < CQ_ENTRIES);
	return total;
}

int zcoll_nics_poll(void)
{
	struct zcoll_nic *nic;
	struct zcoll_cq *cq;
	int total = 0;

	list_for_each(nic, &nics, link)
		list_for_each(cq, &nic->cqs, link)
			total += poll_cq(nic, cq->ibv);
	return total;
}

#endif /* ZCOLL_HAS_VERBS */
