// SPDX-License-Identifier: MIT
/* The lender's half of a loan. */
#include <errno.h>
#include <stdlib.h>

#include "base/lock.h"
#include "transport/rdma/internal.h"

/*
 * Less is streamed. The second is for a buffer in pieces, or one that is pinned
 * for each call. Neither has been tuned on hardware.
 */
#define LEND_MIN (32 * KIB)
#define COSTLY_LEND_MIN (128 * KIB)
/* On average: each is a read of its own. */
#define IOV_MIN (4 * KIB)

enum lien_state {
	DRAFTED,
	OFFERED,
	ORPHANED, /* its sender has withdrawn, and a RECALL is due */
	RECALLED,
};

/**
 * struct zcoll_lien - the sender's until it reclaims it; then an orphan's @conn's
 * @conn: NULL once that has ended
 * @claim: its name there
 * @state: see &enum lien_state
 * @grip: on the buffer
 * @described: how many of its bytes @spans cover
 * @nr_spans: how many those are
 * @spans: for the reader
 */
struct zcoll_lien {
	struct zcoll_conn *conn;
	struct zcoll_claim claim;
	enum lien_state state;
	struct zcoll_grip grip;
	size_t described;
	size_t nr_spans;
	struct zcoll_rdma_span spans[ZCOLL_MAX_SPANS];
};

/* On arm64 an ordinary fence orders memory among the CPUs alone. */
static void fence_for_device(void)
{
#ifdef __aarch64__
	__asm__ volatile("dmb osh" ::: "memory");
#else
	fence_full();
#endif
}

static size_t iov_at(const struct zcoll_buf *buf, size_t offset)
{
	size_t start;

	return buf->iovs ?
		       zcoll_find_entry(buf->iovs, buf->nr_iovs,
					sizeof(*buf->iovs), offset, &start) :
		       0;
}

void zcoll_grip_drop(struct zcoll_grip *grip)
{
	while (grip->nr)
		zcoll_fabric.driver->drop(grip->memories[--grip->nr]);
	free(grip->memories);
	grip->memories = NULL;
}

static void *grip_iov(struct zcoll_conn *conn, void *ptr, size_t len,
		      bool writable)
{
	const struct zcoll_driver *driver = zcoll_fabric.driver;

	if (driver->may_grip && !driver->may_grip(ptr, len))
		return NULL;
	return driver->grip(&conn->endpoint, ptr, len, writable);
}

bool zcoll_grip_take(struct zcoll_grip *grip, struct zcoll_conn *conn,
		     const struct zcoll_buf *buf, size_t len, bool writable)
{
	size_t nr = iov_at(buf, len - 1) + 1, done = 0;

	*grip = (struct zcoll_grip){ .buf = *buf };
	if (nr <= ZCOLL_MAX_SPANS && len / nr >= IOV_MIN)
		grip->memories = calloc(nr, sizeof(void *));
	while (grip->memories && done < len) {
		char *ptr;
		size_t run = zcoll_buf_run(buf, done, len - done, &ptr);
		void *memory = grip_iov(conn, ptr, run, writable);

		if (memory)
			grip->memories[grip->nr++] = memory;
		else
			zcoll_grip_drop(grip);
		done += run;
	}
	return grip->memories;
}

struct zcoll_local zcoll_grip_at(const struct zcoll_grip *grip, size_t offset,
				 size_t len)
{
	struct zcoll_local local;

	local.memory = grip->memories[iov_at(&grip->buf, offset)];
	local.len = zcoll_buf_run(&grip->buf, offset, len, &local.ptr);
	return local;
}

static void detach(struct zcoll_lien *lien)
{
	if (!lien->conn)
		return;
	zcoll_grip_drop(&lien->grip);
	lien->conn->liens[lien->claim.loan] = NULL;
	lien->conn = NULL;
}

static void destroy(struct zcoll_lien *lien)
{
	detach(lien);
	free(lien);
}

/* With all loans out it cannot wait: they may be for receives that come later. */
static struct zcoll_lien *draft(struct zcoll_conn *conn,
				const struct zcoll_buf *buf)
{
	struct zcoll_lien *lien;
	unsigned int loan = 0;

	while (loan < ZCOLL_NR_LOANS && conn->liens[loan])
		loan++;
	lien = loan < ZCOLL_NR_LOANS ? malloc(sizeof(*lien)) : NULL;
	if (!lien ||
	    !zcoll_grip_take(&lien->grip, conn, buf, buf->len, false)) {
		free(lien);
		return NULL;
	}
	lien->conn = conn;
	lien->claim = (struct zcoll_claim){ ++zcoll_fabric.serial, loan };
	lien->state = DRAFTED;
	lien->described = 0;
	lien->nr_spans = 0;
	conn->liens[loan] = lien;
	return lien;
}

static int describe(struct zcoll_lien *lien)
{
	size_t len = lien->grip.buf.len;

	while (lien->described < len) {
		const struct zcoll_local local = zcoll_grip_at(
			&lien->grip, lien->described, len - lien->described);
		int err;

		if (lien->nr_spans == ZCOLL_MAX_SPANS)
			return -E2BIG;
		err = zcoll_fabric.driver->expose(&lien->conn->endpoint, &local,
						  &lien->spans[lien->nr_spans]);
		if (err == -EAGAIN)
			zcoll_fabric_posted();
		if (err)
			return err;
		lien->described += lien->spans[lien->nr_spans++].len;
	}
	return 0;
}

static int lend(struct zcoll_route *route, const struct zcoll_buf *buf,
		struct zcoll_lien **lien)
{
	struct zcoll_conn *conn = zcoll_route_conn(route);

	if (!*lien && buf->len < COSTLY_LEND_MIN &&
	    (buf->iovs || !zcoll_fabric.driver->is_cheap(buf->ptr, buf->len)))
		return -EMSGSIZE;
	if (!conn)
		return -EAGAIN;
	if (!*lien)
		*lien = draft(conn, buf);
	return *lien ? describe(*lien) : -ENOMEM;
}

int zcoll_route_lend(struct zcoll_route *route, const struct zcoll_buf *buf,
		     struct zcoll_lien **lien, struct zcoll_claim *claim)
{
	int err;

	if (buf->len < LEND_MIN)
		return -EMSGSIZE;
	zcoll_lock(&zcoll_net.lock);
	err = lend(route, buf, lien);
	if (!err) {
		*claim = (*lien)->claim;
	} else if (err != -EAGAIN && *lien) {
		destroy(*lien);
		*lien = NULL;
	}
	zcoll_fabric_unlock();
	return err;
}

void zcoll_lien_offer(struct zcoll_conn *conn, const struct zcoll_claim *claim,
		      struct zcoll_rdma_message *message, void *spans)
{
	struct zcoll_lien *lien = conn->liens[claim->loan];

	store_release(&conn->area->guards[claim->loan], claim->serial);
	lien->state = OFFERED;
	message->loan = claim->loan;
	message->serial = claim->serial;
	message->nr_spans = lien->nr_spans;
	memcpy(spans, lien->spans, lien->nr_spans * sizeof(*lien->spans));
}

void zcoll_route_reclaim(struct zcoll_route *route, struct zcoll_lien *lien)
{
	struct zcoll_conn *conn;

	zcoll_lock(&zcoll_net.lock);
	conn = lien->conn;
	if (conn) {
		store_relaxed(&conn->area->guards[lien->claim.loan], 0);
		/* Before any reuse of the buffer; pairs with a batch's order. */
		fence_for_device();
	}
	if (conn && route->withdrawn && lien->state == OFFERED) {
		lien->state = ORPHANED;
		conn->errands = true;
		zcoll_conn_serve(conn);
	} else {
		destroy(lien);
	}
	zcoll_fabric_unlock();
}

bool zcoll_liens_recall(struct zcoll_conn *conn)
{
	for (unsigned int loan = 0; loan < ZCOLL_NR_LOANS; loan++) {
		struct zcoll_lien *lien = conn->liens[loan];

		if (!lien || lien->state != ORPHANED)
			continue;
		if (!zcoll_conn_tell(conn, ZCOLL_MESSAGE_RECALL, loan))
			return false;
		lien->state = RECALLED;
	}
	return true;
}

int zcoll_lien_released(struct zcoll_conn *conn, unsigned int loan)
{
	if (!conn->liens[loan] || conn->liens[loan]->state != RECALLED)
		return EPROTO;
	destroy(conn->liens[loan]);
	return 0;
}

void zcoll_liens_end(struct zcoll_conn *conn)
{
	for (unsigned int loan = 0; loan < ZCOLL_NR_LOANS; loan++) {
		struct zcoll_lien *lien = conn->liens[loan];

		if (lien && lien->state >= ORPHANED)
			destroy(lien);
		else if (lien)
			detach(lien);
	}
}
