// SPDX-License-Identifier: GPL-2.0-only
/* Posting chains of work requests, and tracking them until they complete. */
#include "internal.h"
#include "trace.h"

/* Even after an error the device may have part of it, so it is kept. */
static void zcoll_post_begin(struct zcoll_post *post, int err)
{
	struct zcoll_conn *conn = post->entry->conn;

	lockdep_assert_held(&conn->rdma->lock);
	list_add_tail(&post->node, &conn->posted);
	post->entry->nr_posts++;
	conn->send_room -= post->slots;
	zcoll_stat_add(ZCOLL_STAT_WORK_REQUESTS, post->slots ?: 1);
	trace_zcoll_rdma_post(&post->entry->req, post->slots ?: 1, err);
	if (err)
		zcoll_conn_fail(conn, -EIO);
	else
		conn->nr_awaited++;
}

void zcoll_post_end(struct zcoll_post *post, const struct ib_wc *wc)
{
	struct zcoll_conn *conn = post->entry->conn;

	lockdep_assert_held(&conn->rdma->lock);
	list_del(&post->node);
	post->entry->nr_posts--;
	conn->send_room += post->slots;
	trace_zcoll_rdma_complete(&post->entry->req, post->slots ?: 1,
				  wc ? 0 : READ_ONCE(conn->error) ?: -ECONNRESET);
	post->end(post, wc);
}

void zcoll_queue_send(struct zcoll_post *post, const struct ib_send_wr *wr)
{
	zcoll_post_begin(post, ib_post_send(post->entry->conn->qp, wr, NULL));
}

void zcoll_queue_receive(struct zcoll_post *post, const struct ib_recv_wr *wr)
{
	zcoll_post_begin(post, ib_post_recv(post->entry->conn->qp, wr, NULL));
}
