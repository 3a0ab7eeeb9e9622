// SPDX-License-Identifier: MIT
/* The reader's half of a loan. */
#include <errno.h>
#include <stdlib.h>

#include "base/lock.h"
#include "transport/rdma/internal.h"

#define BATCH_BYTES (4 * MIB)
/* Stays in the cache while it is reduced. */
#define CHUNK_BYTES (256 * KIB)
#define SCRATCH_BYTES (ZCOLL_FETCH_DEPTH * CHUNK_BYTES)
#define MAX_SPARES 4

/* A withdrawal ends a connection on which no read has landed for this long. */
#define PATIENCE_NS NSEC_PER_SEC

/* Scratch is library memory, which both drivers keep pinned. */
static void *spares[MAX_SPARES];
static size_t nr_spares;

static char *take_scratch(void)
{
	void *scratch;

	if (nr_spares)
		return spares[--nr_spares];
	return zcoll_arena_alloc(SCRATCH_BYTES, &scratch) ? NULL : scratch;
}

void zcoll_scratch_forget(bool in_child)
{
	for (; nr_spares; nr_spares--)
		if (!in_child)
			zcoll_arena_free(spares[nr_spares - 1]);
}

static void forget(struct zcoll_debt *debt)
{
	free(debt->spans);
	debt->spans = NULL;
	debt->serial = 0;
}

/* One that we never read is replaced: the lender has had our reply. */
int zcoll_debt_incur(struct zcoll_conn *conn,
		     const struct zcoll_rdma_message *message,
		     const void *spans)
{
	struct zcoll_debt *debt = &conn->debts[message->loan];
	size_t bytes = message->nr_spans * sizeof(*debt->spans);

	if (!message->serial || debt->nr_batches || debt->recalled)
		return EPROTO;
	forget(debt);
	debt->spans = malloc(bytes);
	if (!debt->spans)
		return ENOMEM;
	memcpy(debt->spans, spans, bytes);
	debt->len = 0;
	for (size_t i = 0; i < message->nr_spans; i++) {
		const struct zcoll_rdma_span *span = &debt->spans[i];

		if (!span->len || span->address + span->len < span->address)
			return EPROTO;
		debt->len += span->len;
	}
	debt->serial = message->serial;
	return 0;
}

bool zcoll_debts_release(struct zcoll_conn *conn)
{
	for (unsigned int loan = 0; loan < ZCOLL_NR_LOANS; loan++) {
		struct zcoll_debt *debt = &conn->debts[loan];

		if (!debt->recalled || debt->nr_batches)
			continue;
		if (!zcoll_conn_tell(conn, ZCOLL_MESSAGE_RELEASE, loan))
			return false;
		forget(debt);
		debt->recalled = false;
	}
	return true;
}

void zcoll_batch_landed(struct zcoll_conn *conn, unsigned int index)
{
	struct zcoll_part *part = conn->batches[index];
	struct zcoll_debt *debt = &conn->debts[part->loan];

	part->intact = load_acquire(&conn->area->verdicts[index]) ==
		       debt->serial;
	part->flying = false;
	conn->batches[index] = NULL;
	debt->nr_batches--;
	conn->errands |= debt->recalled;
	for (unsigned int i = 0; i < ZCOLL_NR_BATCHES; i++)
		if (conn->batches[i])
			conn->batches[i]->since = now_ns();
}

void zcoll_debts_end(struct zcoll_conn *conn)
{
	struct zcoll_route *route;

	for (unsigned int i = 0; i < ZCOLL_NR_BATCHES; i++)
		if (conn->batches[i])
			conn->batches[i]->flying = false;
	for (unsigned int loan = 0; loan < ZCOLL_NR_LOANS; loan++)
		forget(&conn->debts[loan]);
	if (conn->pair)
		list_for_each(route, &conn->pair->routes, link)
			zcoll_grip_drop(&route->fetch.grip);
}

/* No part may be flying. */
static void end_fetch(struct zcoll_fetch *fetch)
{
	zcoll_grip_drop(&fetch->grip);
	if (fetch->scratch && nr_spares < MAX_SPARES)
		spares[nr_spares++] = fetch->scratch;
	else if (fetch->scratch)
		zcoll_arena_free(fetch->scratch);
	*fetch = (struct zcoll_fetch){ .lost = fetch->lost };
}

static bool begin_fetch(struct zcoll_fetch *fetch, struct zcoll_conn *conn,
			const struct zcoll_wish *wish)
{
	struct zcoll_buf buf;

	if (wish->buf) {
		buf = *wish->buf;
		buf.len = wish->len;
	} else {
		fetch->scratch = take_scratch();
		if (!fetch->scratch)
			return false;
		buf = zcoll_flat(fetch->scratch, SCRATCH_BYTES);
	}
	fetch->loan = wish->claim.loan;
	fetch->active =
		zcoll_grip_take(&fetch->grip, conn, &buf, buf.len, true);
	if (!fetch->active)
		end_fetch(fetch);
	return fetch->active;
}

/*
 * Fills in the reads for the next @len bytes, or for as many as a batch holds.
 * Returns how many reads, and leaves their sum in @len.
 */
static size_t plan_reads(const struct zcoll_fetch *fetch,
			 const struct zcoll_rdma_span *span, size_t *len,
			 struct zcoll_read *reads)
{
	size_t to = fetch->scratch ?
			    fetch->begun % ZCOLL_FETCH_DEPTH * CHUNK_BYTES :
			    fetch->posted;
	size_t from = fetch->posted, done = 0, nr = 0;

	for (; done < *len && nr < ZCOLL_BATCH_READS - 1; nr++) {
		for (; from >= span->len; span++)
			from -= span->len;
		reads[nr] = (struct zcoll_read){
			zcoll_grip_at(&fetch->grip, to + done,
				      min_size(*len - done, span->len - from)),
			span->address + from,
			span->key,
		};
		from += reads[nr].to.len;
		done += reads[nr].to.len;
	}
	*len = done;
	return nr;
}

static int post_batch(struct zcoll_fetch *fetch, struct zcoll_conn *conn,
		      const struct zcoll_wish *wish, unsigned int index)
{
	struct zcoll_part *part =
		&fetch->parts[fetch->begun % ZCOLL_FETCH_DEPTH];
	struct zcoll_debt *debt = &conn->debts[fetch->loan];
	uint64_t *verdict = &conn->area->verdicts[index];
	size_t len = min_size(wish->len - fetch->posted,
			      fetch->scratch ? CHUNK_BYTES : BATCH_BYTES);
	struct zcoll_read reads[ZCOLL_BATCH_READS];
	size_t nr = plan_reads(fetch, debt->spans, &len, reads);

	/* A key may end within an element. */
	if (fetch->scratch && len % wish->unit) {
		len -= len % wish->unit;
		nr = plan_reads(fetch, debt->spans, &len, reads);
	}
	if (!len)
		return -EPROTO;
	*verdict = 0;
	reads[nr++] = (struct zcoll_read){
		{ conn->memory, (char *)verdict, sizeof(*verdict) },
		conn->guards.address + fetch->loan * sizeof(*verdict),
		conn->guards.key,
	};
	*part = (struct zcoll_part){ len, now_ns(), fetch->loan, true, false };
	conn->batches[index] = part;
	debt->nr_batches++;
	fetch->posted += len;
	fetch->begun++;
	zcoll_fabric_posted();
	return zcoll_fabric.driver->read(&conn->endpoint, index, reads, nr);
}

static void post_batches(struct zcoll_fetch *fetch, struct zcoll_conn *conn,
			 const struct zcoll_wish *wish)
{
	for (unsigned int index = 0; index < ZCOLL_NR_BATCHES; index++) {
		int err;

		if (fetch->posted == wish->len ||
		    fetch->begun - fetch->taken == ZCOLL_FETCH_DEPTH)
			return;
		if (conn->batches[index])
			continue;
		err = post_batch(fetch, conn, wish, index);
		if (err) {
			zcoll_conn_fail(conn, -err);
			return;
		}
	}
}

static bool stands(struct zcoll_conn *conn, const struct zcoll_wish *wish)
{
	const struct zcoll_debt *debt =
		&conn->debts[wish->claim.loan % ZCOLL_NR_LOANS];

	if (wish->claim.loan < ZCOLL_NR_LOANS && wish->claim.serial) {
		if (debt->serial != wish->claim.serial || debt->recalled)
			return false;
		if (debt->len == wish->len)
			return true;
	}
	zcoll_conn_fail(conn, EPROTO);
	return false;
}

static ssize_t advance(struct zcoll_route *route, const struct zcoll_wish *wish,
		       const void **chunk)
{
	struct zcoll_conn *conn = zcoll_route_conn(route);
	struct zcoll_fetch *fetch = &route->fetch;
	size_t oldest = fetch->taken % ZCOLL_FETCH_DEPTH;
	const struct zcoll_part *part = &fetch->parts[oldest];

	if (route->fell_back)
		return -ENOMEM;
	if (fetch->lost || !conn || !stands(conn, wish))
		return -ESTALE;
	if (!fetch->active && !begin_fetch(fetch, conn, wish))
		return -ENOMEM;
	post_batches(fetch, conn, wish);
	if (fetch->taken == fetch->begun || part->flying)
		return -EAGAIN;
	if (!part->intact)
		return -ESTALE;
	fetch->taken++;
	if (fetch->scratch)
		*chunk = fetch->scratch + oldest * CHUNK_BYTES;
	return (ssize_t)part->len;
}

ssize_t zcoll_route_fetch(struct zcoll_route *route,
			  const struct zcoll_wish *wish, const void **chunk)
{
	ssize_t len;

	zcoll_lock(&zcoll_net.lock);
	len = advance(route, wish, chunk);
	route->fetch.lost |= len == -ESTALE;
	zcoll_fabric_unlock();
	return len;
}

void zcoll_route_fetched(struct zcoll_route *route)
{
	zcoll_lock(&zcoll_net.lock);
	end_fetch(&route->fetch);
	zcoll_unlock(&zcoll_net.lock);
}

int zcoll_route_describe(const struct zcoll_route *route, size_t *reading)
{
	const struct zcoll_fetch *fetch = &route->fetch;
	const struct zcoll_conn *conn;
	int number;

	zcoll_lock(&zcoll_net.lock);
	conn = zcoll_route_conn(route);
	number = conn ? (int)(conn->endpoint.id >> 16 & INT32_MAX) : -1;
	if (fetch->taken != fetch->begun)
		*reading = fetch->parts[fetch->taken % ZCOLL_FETCH_DEPTH].len;
	zcoll_unlock(&zcoll_net.lock);
	return number;
}

/* The oldest part that is flying, or NULL. */
static const struct zcoll_part *find_flying(const struct zcoll_fetch *fetch)
{
	for (size_t i = fetch->taken; i < fetch->begun; i++)
		if (fetch->parts[i % ZCOLL_FETCH_DEPTH].flying)
			return &fetch->parts[i % ZCOLL_FETCH_DEPTH];
	return NULL;
}

bool zcoll_route_withdraw(struct zcoll_route *route)
{
	const struct zcoll_part *part;
	bool stopped;

	zcoll_lock(&zcoll_net.lock);
	route->withdrawn = true;
	/* It may have landed while we were off the CPU. */
	if (find_flying(&route->fetch) && zcoll_fabric.driver->poll())
		zcoll_net_announce();
	part = find_flying(&route->fetch);
	if (part && now_ns() - part->since > PATIENCE_NS)
		zcoll_conn_fail(route->pair->conn, ECANCELED);
	zcoll_fabric_unlock();

	zcoll_lock(&zcoll_net.lock);
	stopped = !find_flying(&route->fetch);
	if (stopped)
		end_fetch(&route->fetch);
	zcoll_unlock(&zcoll_net.lock);
	return stopped;
}
