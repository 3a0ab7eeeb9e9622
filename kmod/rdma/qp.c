// SPDX-License-Identifier: GPL-2.0-only
/*
 * A connection's queue pair and completion queue.
 *
 * We poll the CQ ourselves instead of using ib_alloc_cq(). That drops the
 * status of an unsignalled work request, which is where a refused read shows,
 * and ib_drain_qp() waits forever for a broken device.
 */
#include <linux/delay.h>

#include "internal.h"

#define ZCOLL_SEND_SGES 8
#define ZCOLL_POLL_BATCH 8
#define ZCOLL_POLL_ROUNDS 16
#define ZCOLL_DRAIN_TIME (2 * HZ)
#define ZCOLL_CQ_ARM (IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS)

static void zcoll_cq_notify(struct ib_cq *cq, void *conn)
{
	zcoll_conn_kick(conn);
}

static void zcoll_qp_event(struct ib_event *event, void *conn)
{
	switch (event->event) {
	case IB_EVENT_COMM_EST:
		zcoll_conn_raise(conn, ZCOLL_EVENT_FIRST_PACKET);
		break;
	case IB_EVENT_CQ_ERR:
		zcoll_conn_fail(conn, -EIO);
		break;
	case IB_EVENT_QP_FATAL:
	case IB_EVENT_QP_REQ_ERR:
	case IB_EVENT_QP_ACCESS_ERR:
		/* A completion may yet tell the cause. */
		zcoll_conn_raise(conn, ZCOLL_EVENT_STOP);
		break;
	default:
		break;
	}
}

static struct ib_cq *zcoll_cq_create(struct zcoll_conn *conn)
{
	static atomic_t next_vector;
	struct ib_device *ib = conn->cm->device;
	/* A flush completes every work request, signalled or not. */
	struct ib_cq_init_attr attr = {
		.cqe = ZCOLL_SEND_DEPTH + ZCOLL_MAX_RECEIVES,
		.comp_vector = (unsigned int)atomic_inc_return(&next_vector) %
			       max(ib->num_comp_vectors, 1),
	};

	return ib_create_cq(ib, zcoll_cq_notify, zcoll_qp_event, conn,
			    &attr);
}

/* If it fails, zcoll_qp_destroy() releases what it has made. */
int zcoll_qp_create(struct zcoll_conn *conn)
{
	struct ib_cq *cq = zcoll_cq_create(conn);
	struct ib_qp_init_attr attr = {
		.event_handler = zcoll_qp_event,
		.qp_context = conn,
		.send_cq = cq,
		.recv_cq = cq,
		.cap.max_send_wr = ZCOLL_SEND_DEPTH,
		.cap.max_recv_wr = ZCOLL_MAX_RECEIVES,
		.cap.max_send_sge = min(conn->cm->device->attrs.max_send_sge,
					ZCOLL_SEND_SGES),
		.cap.max_recv_sge = ZCOLL_MESSAGE_PAGES,
		.cap.max_rdma_ctxs = ZCOLL_READ_DEPTH,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_port_attr port;
	int err;

	if (IS_ERR(cq))
		return PTR_ERR(cq);
	conn->cq = cq;
	err = ib_query_port(conn->cm->device, conn->cm->port_num, &port);
	if (err)
		return err;
	/* Some iWARP drivers report no limit. */
	conn->max_message = port.max_msg_sz ?: U32_MAX;
	err = rdma_create_qp(conn->cm, conn->pd->ib, &attr);
	if (err)
		return err;
	mutex_lock(&conn->rdma->lock);
	conn->qp = conn->cm->qp;
	conn->send_room = ZCOLL_SEND_DEPTH;
	/* Post the receives now, before the peer can send. */
	zcoll_entries_advance(conn);
	zcoll_rdma_unlock(conn->rdma);
	return 0;
}

/* The peer disconnects on the same fault, and its disconnect may arrive first. */
static void zcoll_wc_refused(struct zcoll_conn *conn, int err)
{
	cmpxchg(&conn->error, -ECONNRESET, err);
	zcoll_conn_fail(conn, err);
}

static struct zcoll_wr_chain *zcoll_wr_chain_of(const struct ib_wc *wc)
{
	return container_of(wc->wr_cqe, struct zcoll_wr_chain, cqe);
}

static void zcoll_wc_error(struct zcoll_conn *conn, const struct ib_wc *wc)
{
	enum ib_wc_status status = wc->status;

	/* This is how Soft-RoCE reports a receive buffer that is too short. */
	if (status == IB_WC_LOC_QP_OP_ERR && wc->wr_cqe &&
	    !zcoll_wr_chain_of(wc)->slots)
		status = IB_WC_LOC_LEN_ERR;
	switch (status) {
	case IB_WC_WR_FLUSH_ERR:
		zcoll_conn_raise(conn, ZCOLL_EVENT_STOP);
		break;
	case IB_WC_REM_ACCESS_ERR:
		zcoll_wc_refused(conn, -EACCES);
		break;
	case IB_WC_LOC_LEN_ERR:
	case IB_WC_REM_INV_REQ_ERR:
		zcoll_wc_refused(conn, -EMSGSIZE);
		break;
	case IB_WC_RETRY_EXC_ERR:
	case IB_WC_RNR_RETRY_EXC_ERR:
	case IB_WC_RESP_TIMEOUT_ERR:
		zcoll_conn_fail(conn, -ETIMEDOUT);
		break;
	default:
		zcoll_conn_fail(conn, -EIO);
	}
}

/* A failed chain stays in &zcoll_conn.posted until the queue pair is destroyed. */
static void zcoll_wc_process(struct zcoll_conn *conn,
			     const struct ib_wc *wc)
{
	if (wc->wr_cqe)
		conn->nr_awaited--;
	if (wc->status != IB_WC_SUCCESS)
		zcoll_wc_error(conn, wc);
	else if (wc->wr_cqe)
		zcoll_wr_chain_end(zcoll_wr_chain_of(wc), wc);
}

/* Handles a batch of completions. Returns true if there may be more. */
bool zcoll_cq_reap_locked(struct zcoll_conn *conn)
{
	struct ib_wc wcs[ZCOLL_POLL_BATCH];
	int i, n = ib_poll_cq(conn->cq, ARRAY_SIZE(wcs), wcs);

	lockdep_assert_held(&conn->rdma->lock);
	if (n < 0)
		zcoll_conn_fail(conn, -EIO);
	if (n <= 0)
		return false;
	for (i = 0; i < n; i++)
		zcoll_wc_process(conn, &wcs[i]);
	zcoll_entries_advance(conn);
	return n == ARRAY_SIZE(wcs);
}

static bool zcoll_cq_reap(struct zcoll_conn *conn)
{
	bool more;

	mutex_lock(&conn->rdma->lock);
	more = zcoll_cq_reap_locked(conn);
	zcoll_rdma_unlock(conn->rdma);
	return more;
}

/* Returns true if a completion may have come before the queue was armed. */
static bool zcoll_cq_arm(struct zcoll_conn *conn)
{
	bool polling;

	mutex_lock(&conn->rdma->lock);
	polling = conn->rdma->polling;
	conn->unarmed = polling;
	mutex_unlock(&conn->rdma->lock);
	return !polling && ib_req_notify_cq(conn->cq, ZCOLL_CQ_ARM) > 0;
}

/* Returns true if the worker must poll again without waiting for an interrupt. */
bool zcoll_cq_poll(struct zcoll_conn *conn)
{
	int round;

	for (round = 0; round < ZCOLL_POLL_ROUNDS; round++)
		if (!zcoll_cq_reap(conn))
			return zcoll_cq_arm(conn);
	return true;
}

/* Stops the queue pair, and reaps its successful completions and its errors. */
void zcoll_qp_drain(struct zcoll_conn *conn)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	unsigned long deadline;

	if (!conn->qp)
		return;
	/* Later holders of the lock see ZCOLL_EVENT_STOP, and neither post nor poll. */
	mutex_lock(&conn->rdma->lock);
	mutex_unlock(&conn->rdma->lock);
	if (ib_modify_qp(conn->qp, &attr, IB_QP_STATE))
		return;
	deadline = jiffies + ZCOLL_DRAIN_TIME;
	while (conn->nr_awaited && time_before(jiffies, deadline))
		if (!zcoll_cq_reap(conn) && conn->nr_awaited)
			usleep_range(500, 2000);
}

static void zcoll_qp_abandon(struct zcoll_conn *conn, bool only_reads)
{
	struct zcoll_wr_chain *chain, *next;

	mutex_lock(&conn->rdma->lock);
	list_for_each_entry_safe(chain, next, &conn->posted, node)
		if (!only_reads ||
		    chain->entry->req.sqe.opcode == ZCOLL_SQE_READ)
			zcoll_wr_chain_end(chain, NULL);
	mutex_unlock(&conn->rdma->lock);
}

/* The entries keep their pages pinned until after this. */
void zcoll_qp_destroy(struct zcoll_conn *conn)
{
	if (conn->qp) {
		/* Reads may have borrowed MRs from the queue pair. */
		zcoll_qp_abandon(conn, true);
		ib_destroy_qp(conn->qp);
		zcoll_qp_abandon(conn, false);
	}
	if (conn->cq)
		ib_destroy_cq(conn->cq);
}
