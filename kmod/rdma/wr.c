// SPDX-License-Identifier: GPL-2.0-only
/* Posting chains of work requests, and tracking them until they complete. */
#include "internal.h"

/* Tracks @chain even if posting failed, since the device may have a part of it. */
static void zcoll_wr_chain_begin(struct zcoll_wr_chain *chain, int err)
{
	struct zcoll_conn *conn = chain->entry->conn;

	lockdep_assert_held(&conn->rdma->lock);
	list_add_tail(&chain->node, &conn->posted);
	chain->entry->nr_chains++;
	conn->send_room -= chain->slots;
	zcoll_stat_add(ZCOLL_STAT_WORK_REQUESTS, chain->slots ?: 1);
	zcoll_trace_rdma_post(&chain->entry->req, chain->slots ?: 1, err);
	if (err)
		zcoll_conn_fail(conn, -EIO);
	else
		conn->nr_awaited++;
}

void zcoll_wr_chain_end(struct zcoll_wr_chain *chain, const struct ib_wc *wc)
{
	struct zcoll_conn *conn = chain->entry->conn;

	lockdep_assert_held(&conn->rdma->lock);
	list_del(&chain->node);
	chain->entry->nr_chains--;
	conn->send_room += chain->slots;
	zcoll_trace_rdma_complete(&chain->entry->req, chain->slots ?: 1,
				  wc ? 0 : READ_ONCE(conn->error) ?: -ECONNRESET);
	chain->end(chain, wc);
}

void zcoll_wr_chain_send(struct zcoll_wr_chain *chain,
			 const struct ib_send_wr *wr)
{
	zcoll_wr_chain_begin(chain, ib_post_send(chain->entry->conn->qp, wr, NULL));
}

void zcoll_wr_chain_recv(struct zcoll_wr_chain *chain,
			 const struct ib_recv_wr *wr)
{
	zcoll_wr_chain_begin(chain, ib_post_recv(chain->entry->conn->qp, wr, NULL));
}
