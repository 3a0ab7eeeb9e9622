// SPDX-License-Identifier: MIT
/* The life cycle of an RDMA connection, and its provider's completions. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "transport/rdma/internal.h"

/* The connection manager's own retries would take over a minute. */
#define OPEN_NS (10 * NSEC_PER_SEC)

/* A queue pair's id is a serial number, its index in the table, and 16 zeros. */
#define PLACE_SHIFT 16
#define SERIAL_SHIFT 36
#define MAX_PLACES ((size_t)1 << (SERIAL_SHIFT - PLACE_SHIFT))

static struct {
	struct zcoll_qp **places;
	size_t nr;
	uint64_t serial;
} table;

static size_t place_of(uint64_t wr_id)
{
	return (wr_id >> PLACE_SHIFT) % MAX_PLACES;
}

static bool enter(struct zcoll_qp *qp)
{
	size_t place = 0;

	while (place < table.nr && table.places[place])
		place++;
	if (place == table.nr) {
		void *places = place == MAX_PLACES ?
				       NULL :
				       reallocarray(table.places, place + 1,
						    sizeof(void *));

		if (!places)
			return false;
		table.places = places;
		table.nr++;
	}
	table.places[place] = qp;
	qp->id = ++table.serial << SERIAL_SHIFT | place << PLACE_SHIFT;
	return true;
}

void zcoll_rdma_conns_reset(void)
{
	free(table.places);
	memset(&table, 0, sizeof(table));
}

struct zcoll_qp *zcoll_qp_find(uint64_t wr_id)
{
	size_t place = place_of(wr_id);
	struct zcoll_qp *qp = place < table.nr ? table.places[place] : NULL;

	return qp && !((qp->id ^ wr_id) >> PLACE_SHIFT) ? qp : NULL;
}

struct zcoll_rdma_conn *zcoll_rdma_conn_create(uint64_t caller)
{
	struct zcoll_rdma_conn *conn = calloc(1, sizeof(*conn));

	if (!conn || !enter(&conn->qp)) {
		free(conn);
		return NULL;
	}
	conn->qp.max_sends = ZCOLL_NR_SLOTS;
	conn->qp.max_reads = ZCOLL_SEND_DEPTH - ZCOLL_NR_SLOTS;
	conn->caller = caller;
	conn->deadline = awake_ns() + OPEN_NS;
	conn->credits = ZCOLL_NR_SLOTS;
	list_add_tail(&zcoll_rdma_domain.conns, &conn->link);
	zcoll_rdma_notify();
	return conn;
}

struct zcoll_qp *zcoll_qp_accept(uint64_t caller)
{
	struct zcoll_rdma_conn *conn = caller ? zcoll_rdma_conn_create(caller) :
						NULL;

	return conn ? &conn->qp : NULL;
}

/* A flushed queue always shows as ECONNRESET, so a later cause says more. */
void zcoll_rdma_conn_fail(struct zcoll_rdma_conn *conn, int cause)
{
	int old = zcoll_rdma_conn_failed(conn);

	while ((!old || (old == ECONNRESET && cause != ECANCELED)) &&
	       !__atomic_compare_exchange_n(&conn->cause, &old, cause, false,
					    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		continue;
	if (!old)
		store_release(&zcoll_rdma_domain.must_reap, true);
}

/* A connection that has no peer yet is known only to the domain. */
static void lock_conn(const struct zcoll_rdma_conn *conn)
{
	if (conn->peer)
		zcoll_lock(&conn->peer->lock);
}

static void unlock_conn(const struct zcoll_rdma_conn *conn)
{
	if (conn->peer)
		zcoll_unlock(&conn->peer->lock);
}

void zcoll_rdma_conn_destroy(struct zcoll_rdma_conn *conn)
{
	const struct zcoll_provider *provider = zcoll_rdma_domain.provider;

	/* After this no other thread posts work. */
	lock_conn(conn);
	zcoll_rdma_conn_fail(conn, ECANCELED);
	unlock_conn(conn);
	if (conn->qp.state) {
		provider->halt(&conn->qp);
		provider->poll();
	}
	lock_conn(conn);
	for (unsigned int i = 0; i < ZCOLL_NR_SLOTS; i++)
		zcoll_rdma_conn_sent(conn, i);
	zcoll_rndv_exports_end(conn);
	zcoll_rndv_imports_end(conn);
	if (conn->peer) {
		conn->peer->conn = NULL;
		__atomic_fetch_and(&conn->peer->attachment.flags,
				   ~ZCOLL_ATTACHMENT_OPEN, __ATOMIC_RELEASE);
	}
	unlock_conn(conn);
	zcoll_area_close(&conn->receives);
	if (conn->pool)
		zcoll_pool_leave(conn->pool, &conn->own_guards);
	if (conn->qp.state)
		provider->destroy(&conn->qp);
	table.places[place_of(conn->qp.id)] = NULL;
	list_del(&conn->link);
	free(conn);
}

static void init_memory(struct zcoll_rdma_conn *conn)
{
	struct zcoll_qp *qp = &conn->qp;

	if (conn->pool || zcoll_rdma_conn_failed(conn))
		return;
	if (qp->shares_receives ||
	    zcoll_area_open(&conn->receives, qp,
			    ZCOLL_NR_SLOTS * ZCOLL_SLOT_BYTES))
		conn->pool = zcoll_pool_join(qp, &conn->own_guards);
	if (!conn->pool)
		zcoll_rdma_conn_fail(conn, ENOMEM);
	if (qp->shares_receives)
		return;
	for (unsigned int i = 0; i < ZCOLL_NR_SLOTS; i++)
		zcoll_rdma_conn_post_recv(conn, i);
	zcoll_rdma_posted();
}

/* Follows each event, and undoes lock_conn(). */
static void progress_and_unlock(struct zcoll_rdma_conn *conn)
{
	zcoll_rdma_conn_progress(conn);
	unlock_conn(conn);
	if (zcoll_rdma_conn_is_open(conn) && !zcoll_rdma_conn_failed(conn))
		conn->peer->refusal = conn->peer->confirmed = 0;
	if (conn->deferred) {
		conn->deferred = false;
		zcoll_net_conn_run_deferred(conn->peer->attachment.conn);
	}
}

void zcoll_rdma_conns_retry(void)
{
	struct zcoll_rdma_conn *conn;

	list_for_each(conn, &zcoll_rdma_domain.conns, link) {
		lock_conn(conn);
		progress_and_unlock(conn);
	}
}

/* A message may overtake the event that establishes the connection. */
void zcoll_qp_deliver(struct zcoll_qp *qp, const void *message, size_t len)
{
	struct zcoll_rdma_conn *conn =
		container_of(qp, struct zcoll_rdma_conn, qp);

	lock_conn(conn);
	conn->established = true;
	zcoll_rdma_conn_take(conn, message, len);
	progress_and_unlock(conn);
}

void zcoll_qp_report(uint64_t wr_id, int result)
{
	struct zcoll_qp *qp = zcoll_qp_find(wr_id);
	unsigned int index = wr_id & 0xff;
	struct zcoll_rdma_conn *conn;

	if (!qp)
		return;
	conn = container_of(qp, struct zcoll_rdma_conn, qp);
	if (result < 0) {
		zcoll_rdma_conn_fail(conn, -result);
		return;
	}
	lock_conn(conn);
	switch (zcoll_wr_id_kind(wr_id)) {
	case ZCOLL_DONE_ESTABLISHED:
		conn->established = true;
		init_memory(conn);
		break;
	case ZCOLL_DONE_QP_READY:
		init_memory(conn);
		break;
	case ZCOLL_DONE_SENT:
		zcoll_rdma_conn_sent(conn, index);
		break;
	case ZCOLL_DONE_RECEIVED:
		conn->established = true;
		conn->arrived[index] = result + 1;
		zcoll_rdma_conn_receive(conn);
		break;
	case ZCOLL_DONE_READ:
		zcoll_read_batch_done(conn, index);
		break;
	default:
		break;
	}
	progress_and_unlock(conn);
}
