// SPDX-License-Identifier: MIT
/* The receiver's half of a rendezvous: reading the peer's export. */
#include <errno.h>

#include "transport/rdma/internal.h"

#define BATCH_BYTES (4 * MIB)
/* A chunk stays in the cache while it is reduced. */
#define CHUNK_BYTES (256 * KIB)
#define SCRATCH_BYTES (ZCOLL_GET_DEPTH * CHUNK_BYTES)

/* Cancelling ends a connection on which no read has completed for this long. */
#define CANCEL_TIMEOUT_NS NSEC_PER_SEC

/* Scratch is library memory, which both providers keep pinned. */
static void *spares[ZCOLL_MAX_SPARES];

static char *take_scratch(void)
{
	void *scratch = zcoll_spare_take(spares);

	return scratch || !zcoll_arena_alloc(SCRATCH_BYTES, &scratch) ?
		       scratch :
		       NULL;
}

void zcoll_scratch_forget(bool in_child)
{
	void *scratch;

	while ((scratch = zcoll_spare_take(spares)))
		if (!in_child)
			zcoll_arena_free(scratch);
}

static void forget(struct zcoll_rndv_import *import)
{
	zcoll_net_free(import->spans,
		       import->nr_spans * sizeof(*import->spans));
	import->spans = NULL;
	import->serial = 0;
}

/* An import that we never read is replaced, since the sender has had our reply. */
int zcoll_rndv_import_add(struct zcoll_rdma_conn *conn,
			  const struct zcoll_rdma_message *message,
			  const void *spans)
{
	struct zcoll_rndv_import *import = &conn->imports[message->rndv_id];
	size_t bytes = message->nr_spans * sizeof(*import->spans);

	if (!message->serial || import->nr_batches || import->recalled)
		return EPROTO;
	forget(import);
	import->spans = zcoll_net_alloc(bytes);
	import->nr_spans = message->nr_spans;
	if (!import->spans)
		return ENOMEM;
	memcpy(import->spans, spans, bytes);
	import->len = 0;
	for (size_t i = 0; i < message->nr_spans; i++) {
		const struct zcoll_rdma_span *span = &import->spans[i];

		if (!span->len || span->address + span->len < span->address)
			return EPROTO;
		import->len += span->len;
	}
	import->serial = message->serial;
	return 0;
}

bool zcoll_rndv_imports_release(struct zcoll_rdma_conn *conn)
{
	for (unsigned int rndv_id = 0; rndv_id < ZCOLL_NR_EXPORTS; rndv_id++) {
		struct zcoll_rndv_import *import = &conn->imports[rndv_id];

		if (!import->recalled || import->nr_batches)
			continue;
		if (!zcoll_rdma_conn_send_short(conn, ZCOLL_MESSAGE_RELEASE,
						rndv_id))
			return false;
		forget(import);
		import->recalled = false;
	}
	return true;
}

void zcoll_read_batch_done(struct zcoll_rdma_conn *conn, unsigned int index)
{
	struct zcoll_read_batch *batch = conn->batches[index];
	struct zcoll_rndv_import *import = &conn->imports[batch->rndv_id];

	batch->intact =
		load_acquire(&zcoll_rdma_conn_guards(conn)->copies[index]) ==
		import->serial;
	batch->in_flight = false;
	conn->batches[index] = NULL;
	conn->nr_reads -= batch->nr_reads;
	import->nr_batches--;
	conn->rndv_due |= import->recalled;
	for (unsigned int i = 0; i < ZCOLL_NR_BATCHES; i++)
		if (conn->batches[i])
			conn->batches[i]->since = now_ns();
}

void zcoll_rndv_imports_end(struct zcoll_rdma_conn *conn)
{
	struct zcoll_rdma_vc *vc;

	for (unsigned int i = 0; i < ZCOLL_NR_BATCHES; i++)
		if (conn->batches[i])
			conn->batches[i]->in_flight = false;
	for (unsigned int rndv_id = 0; rndv_id < ZCOLL_NR_EXPORTS; rndv_id++)
		forget(&conn->imports[rndv_id]);
	if (conn->peer)
		list_for_each(vc, &conn->peer->vcs, link)
			zcoll_mr_set_put(&vc->get.mrs);
}

/* No batch may be in flight. */
static void end_get(struct zcoll_get *get)
{
	zcoll_mr_set_put(&get->mrs);
	if (get->scratch && !zcoll_spare_put(spares, get->scratch))
		zcoll_arena_free(get->scratch);
	*get = (struct zcoll_get){ .lost = get->lost };
}

static bool begin_get(struct zcoll_get *get, struct zcoll_rdma_conn *conn,
		      const struct zcoll_rndv_request *request)
{
	struct zcoll_buf buf;

	if (request->buf) {
		buf = *request->buf;
		buf.len = request->len;
	} else {
		get->scratch = take_scratch();
		if (!get->scratch)
			return false;
		buf = zcoll_flat(get->scratch, SCRATCH_BYTES);
	}
	get->rndv_id = request->handle.rndv_id;
	get->active = zcoll_mr_set_get(&get->mrs, conn, &buf, buf.len, true);
	if (!get->active)
		end_get(get);
	return get->active;
}

/*
 * Fills in the reads for the next @len bytes, or for as many as @max reads hold.
 * Returns how many reads, and leaves their sum in @len.
 */
static size_t plan_reads(const struct zcoll_get *get,
			 const struct zcoll_rdma_span *span, size_t *len,
			 struct zcoll_read *reads, size_t max)
{
	size_t to = get->scratch ? get->begun % ZCOLL_GET_DEPTH * CHUNK_BYTES :
				   get->posted;
	size_t from = get->posted, done = 0, nr = 0;

	for (; done < *len && nr < max; nr++) {
		for (; from >= span->len; span++)
			from -= span->len;
		reads[nr] = (struct zcoll_read){
			zcoll_mr_set_at(&get->mrs, to + done,
					min_size(*len - done,
						 span->len - from)),
			span->address + from,
			span->key,
		};
		from += reads[nr].to.len;
		done += reads[nr].to.len;
	}
	*len = done;
	return nr;
}

static int post_batch(struct zcoll_get *get, struct zcoll_rdma_conn *conn,
		      const struct zcoll_rndv_request *request,
		      unsigned int index)
{
	struct zcoll_read_batch *batch =
		&get->batches[get->begun % ZCOLL_GET_DEPTH];
	struct zcoll_rndv_import *import = &conn->imports[get->rndv_id];
	uint64_t *guard_copy = &zcoll_rdma_conn_guards(conn)->copies[index];
	size_t len = min_size(request->len - get->posted,
			      get->scratch ? CHUNK_BYTES : BATCH_BYTES);
	struct zcoll_read reads[ZCOLL_BATCH_READS];
	size_t max = min_size(ZCOLL_BATCH_READS,
			      conn->qp.max_reads - conn->nr_reads) -
		     1;
	size_t nr = plan_reads(get, import->spans, &len, reads, max);

	/* A key may end within an element. */
	if (get->scratch && len % request->unit) {
		len -= len % request->unit;
		nr = plan_reads(get, import->spans, &len, reads, max);
	}
	if (!len)
		return -EPROTO;
	*guard_copy = 0;
	reads[nr++] = (struct zcoll_read){
		{ conn->own_guards.mr, (char *)guard_copy,
		  sizeof(*guard_copy) },
		conn->guards.address + get->rndv_id * sizeof(*guard_copy),
		conn->guards.key,
	};
	*batch = (struct zcoll_read_batch){ len, now_ns(), get->rndv_id,
					    nr,	 true,	   false };
	conn->batches[index] = batch;
	conn->nr_reads += nr;
	import->nr_batches++;
	get->posted += len;
	get->begun++;
	zcoll_rdma_posted();
	return zcoll_rdma_domain.provider->read(&conn->qp, index, reads, nr);
}

static void post_batches(struct zcoll_get *get, struct zcoll_rdma_conn *conn,
			 const struct zcoll_rndv_request *request)
{
	for (unsigned int index = 0; index < ZCOLL_NR_BATCHES; index++) {
		int err;

		if (get->posted == request->len ||
		    get->begun - get->taken == ZCOLL_GET_DEPTH ||
		    conn->nr_reads + ZCOLL_MIN_BATCH_READS > conn->qp.max_reads)
			return;
		if (conn->batches[index])
			continue;
		err = post_batch(get, conn, request, index);
		if (err) {
			zcoll_rdma_conn_fail(conn, -err);
			return;
		}
	}
}

static bool is_readable(struct zcoll_rdma_conn *conn,
			const struct zcoll_rndv_request *request)
{
	const struct zcoll_rndv_import *import =
		&conn->imports[request->handle.rndv_id % ZCOLL_NR_EXPORTS];

	if (request->handle.rndv_id < ZCOLL_NR_EXPORTS &&
	    request->handle.serial) {
		if (import->serial != request->handle.serial ||
		    import->recalled)
			return false;
		if (import->len == request->len)
			return true;
	}
	zcoll_rdma_conn_fail(conn, EPROTO);
	return false;
}

static ssize_t advance(struct zcoll_rdma_vc *vc,
		       const struct zcoll_rndv_request *request,
		       const void **chunk)
{
	struct zcoll_rdma_conn *conn = zcoll_rdma_vc_conn(vc);
	struct zcoll_get *get = &vc->get;
	size_t oldest = get->taken % ZCOLL_GET_DEPTH;
	const struct zcoll_read_batch *batch = &get->batches[oldest];

	if (vc->fell_back)
		return -ENOMEM;
	if (get->lost || !conn || !is_readable(conn, request))
		return -ESTALE;
	if (!get->active && !begin_get(get, conn, request))
		return -ENOMEM;
	post_batches(get, conn, request);
	if (get->taken == get->begun || batch->in_flight)
		return -EAGAIN;
	if (!batch->intact)
		return -ESTALE;
	get->taken++;
	if (get->scratch)
		*chunk = get->scratch + oldest * CHUNK_BYTES;
	return (ssize_t)batch->len;
}

ssize_t zcoll_rdma_vc_get(struct zcoll_rdma_vc *vc,
			  const struct zcoll_rndv_request *request,
			  const void **chunk)
{
	ssize_t len;

	zcoll_lock(&vc->peer->lock);
	len = advance(vc, request, chunk);
	vc->get.lost |= len == -ESTALE;
	zcoll_rdma_peer_unlock(vc->peer);
	return len;
}

void zcoll_rdma_vc_get_done(struct zcoll_rdma_vc *vc)
{
	zcoll_lock(&vc->peer->lock);
	end_get(&vc->get);
	zcoll_unlock(&vc->peer->lock);
}

int zcoll_rdma_vc_describe(const struct zcoll_rdma_vc *vc, size_t *reading)
{
	const struct zcoll_get *get = &vc->get;
	const struct zcoll_rdma_conn *conn;
	int number;

	zcoll_lock(&vc->peer->lock);
	conn = zcoll_rdma_vc_conn(vc);
	number = conn ? (int)(conn->qp.id >> 16 & INT32_MAX) : -1;
	if (get->taken != get->begun)
		*reading = get->batches[get->taken % ZCOLL_GET_DEPTH].len;
	zcoll_unlock(&vc->peer->lock);
	return number;
}

/* Returns the oldest batch that is in flight, or NULL. */
static const struct zcoll_read_batch *
find_in_flight(const struct zcoll_get *get)
{
	for (size_t i = get->taken; i < get->begun; i++)
		if (get->batches[i % ZCOLL_GET_DEPTH].in_flight)
			return &get->batches[i % ZCOLL_GET_DEPTH];
	return NULL;
}

bool zcoll_rdma_vc_cancel(struct zcoll_rdma_vc *vc)
{
	const struct zcoll_read_batch *batch;
	bool stopped;

	zcoll_lock(&vc->peer->lock);
	vc->cancelled = true;
	/* It may have completed while we were off the CPU. */
	if (find_in_flight(&vc->get)) {
		zcoll_unlock(&vc->peer->lock);
		if (zcoll_rdma_net_ops.poll(false))
			zcoll_net_wake();
		zcoll_lock(&vc->peer->lock);
	}
	batch = find_in_flight(&vc->get);
	if (batch && now_ns() - batch->since > CANCEL_TIMEOUT_NS)
		zcoll_rdma_conn_fail(vc->peer->conn, ECANCELED);
	zcoll_rdma_peer_unlock(vc->peer);

	zcoll_lock(&vc->peer->lock);
	stopped = !find_in_flight(&vc->get);
	if (stopped)
		end_get(&vc->get);
	zcoll_unlock(&vc->peer->lock);
	return stopped;
}
