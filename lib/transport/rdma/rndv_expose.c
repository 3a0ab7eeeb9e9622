// SPDX-License-Identifier: MIT
/* The sender's half of a rendezvous: exporting a buffer for the peer to read. */
#include <errno.h>

#include "transport/rdma/internal.h"

/*
 * Smaller buffers are streamed. The second limit is for a buffer that is
 * fragmented, or pinned for each call. Neither has been tuned on hardware.
 */
#define RNDV_MIN (32 * KIB)
#define COSTLY_RNDV_MIN (128 * KIB)
/* The least average size of an iov entry, since each is a read of its own. */
#define IOV_MIN (4 * KIB)

enum export_state {
	CREATED,
	PUBLISHED,
	ORPHANED, /* its sender has cancelled, and a RECALL is due */
	RECALLED,
};

/**
 * struct zcoll_rndv_export - a send buffer that the peer may read
 * @conn: NULL once the connection has ended
 * @handle: its name on that connection
 * @state: how far the rendezvous has got
 * @mrs: the registrations of the buffer
 * @described: how many of its bytes @spans cover
 * @nr_spans: how many of @spans are filled in
 * @spans: what the receiver is sent
 *
 * The sender owns it until it releases it. After that, @conn owns an orphaned
 * one.
 */
struct zcoll_rndv_export {
	struct zcoll_rdma_conn *conn;
	struct zcoll_rndv_handle handle;
	enum export_state state;
	struct zcoll_mr_set mrs;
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

void zcoll_mr_set_put(struct zcoll_mr_set *mrs)
{
	while (mrs->nr)
		zcoll_rdma_domain.provider->mr_put(mrs->handles[--mrs->nr]);
	zcoll_net_free(mrs->handles, mrs->room * sizeof(void *));
	mrs->handles = NULL;
}

static void *register_iov(struct zcoll_rdma_conn *conn, void *ptr, size_t len,
			  bool writable)
{
	const struct zcoll_provider *provider = zcoll_rdma_domain.provider;

	if (provider->may_register && !provider->may_register(ptr, len))
		return NULL;
	return provider->mr_get(&conn->qp, ptr, len, writable);
}

bool zcoll_mr_set_get(struct zcoll_mr_set *mrs, struct zcoll_rdma_conn *conn,
		      const struct zcoll_buf *buf, size_t len, bool writable)
{
	size_t nr = iov_at(buf, len - 1) + 1, done = 0;

	*mrs = (struct zcoll_mr_set){ .buf = *buf, .room = nr };
	if (nr <= ZCOLL_MAX_SPANS && len / nr >= IOV_MIN)
		mrs->handles = zcoll_net_alloc(nr * sizeof(void *));
	while (mrs->handles && done < len) {
		char *ptr;
		size_t run = zcoll_buf_run(buf, done, len - done, &ptr);
		void *mr = register_iov(conn, ptr, run, writable);

		if (mr)
			mrs->handles[mrs->nr++] = mr;
		else
			zcoll_mr_set_put(mrs);
		done += run;
	}
	return mrs->handles;
}

struct zcoll_local zcoll_mr_set_at(const struct zcoll_mr_set *mrs,
				   size_t offset, size_t len)
{
	struct zcoll_local local;

	local.mr = mrs->handles[iov_at(&mrs->buf, offset)];
	local.len = zcoll_buf_run(&mrs->buf, offset, len, &local.ptr);
	return local;
}

static void detach(struct zcoll_rndv_export *export)
{
	if (!export->conn)
		return;
	zcoll_mr_set_put(&export->mrs);
	export->conn->exports[export->handle.rndv_id] = NULL;
	export->conn = NULL;
}

static void destroy(struct zcoll_rndv_export *export)
{
	detach(export);
	zcoll_net_free(export, sizeof(*export));
}

/*
 * It must not wait for a free id: the exports may be for receives that come
 * later.
 */
static struct zcoll_rndv_export *create(struct zcoll_rdma_conn *conn,
					const struct zcoll_buf *buf)
{
	struct zcoll_rndv_export *export;
	unsigned int rndv_id = 0;

	while (rndv_id < ZCOLL_NR_EXPORTS && conn->exports[rndv_id])
		rndv_id++;
	export = rndv_id < ZCOLL_NR_EXPORTS ? zcoll_net_alloc(sizeof(*export)) :
					      NULL;
	if (!export ||
	    !zcoll_mr_set_get(&export->mrs, conn, buf, buf->len, false)) {
		zcoll_net_free(export, sizeof(*export));
		return NULL;
	}
	export->conn = conn;
	export->handle = (struct zcoll_rndv_handle){
		__atomic_add_fetch(&zcoll_rdma_domain.serial, 1,
				   __ATOMIC_RELAXED),
		rndv_id
	};
	export->state = CREATED;
	export->described = 0;
	export->nr_spans = 0;
	conn->exports[rndv_id] = export;
	return export;
}

static int describe(struct zcoll_rndv_export *export)
{
	size_t len = export->mrs.buf.len;

	while (export->described < len) {
		const struct zcoll_local local =
			zcoll_mr_set_at(&export->mrs, export->described,
					len - export->described);
		int err;

		if (export->nr_spans == ZCOLL_MAX_SPANS)
			return -E2BIG;
		err = zcoll_rdma_domain.provider->expose(
			&export->conn->qp, &local,
			&export->spans[export->nr_spans]);
		if (err == -EAGAIN)
			zcoll_rdma_posted();
		if (err)
			return err;
		export->described += export->spans[export->nr_spans++].len;
	}
	return 0;
}

static int expose(struct zcoll_rdma_vc *vc, const struct zcoll_buf *buf,
		  struct zcoll_rndv_export **export)
{
	struct zcoll_rdma_conn *conn = zcoll_rdma_vc_conn(vc);

	if (!*export && buf->len < COSTLY_RNDV_MIN &&
	    (buf->iovs ||
	     !zcoll_rdma_domain.provider->is_cheap(buf->ptr, buf->len)))
		return -EMSGSIZE;
	if (!conn)
		return -EAGAIN;
	if (!*export)
		*export = create(conn, buf);
	return *export ? describe(*export) : -ENOMEM;
}

int zcoll_rdma_vc_expose(struct zcoll_rdma_vc *vc, const struct zcoll_buf *buf,
			 struct zcoll_rndv_export **export,
			 struct zcoll_rndv_handle *handle)
{
	int err;

	if (buf->len < RNDV_MIN)
		return -EMSGSIZE;
	zcoll_lock(&vc->peer->lock);
	err = expose(vc, buf, export);
	if (!err) {
		*handle = (*export)->handle;
	} else if (err != -EAGAIN && *export) {
		destroy(*export);
		*export = NULL;
	}
	zcoll_rdma_peer_unlock(vc->peer);
	return err;
}

size_t zcoll_rndv_export_nr_spans(const struct zcoll_rdma_conn *conn,
				  const struct zcoll_rndv_handle *handle)
{
	return conn->exports[handle->rndv_id]->nr_spans;
}

void zcoll_rndv_export_publish(struct zcoll_rdma_conn *conn,
			       const struct zcoll_rndv_handle *handle,
			       struct zcoll_rdma_message *message, void *spans)
{
	struct zcoll_rndv_export *export = conn->exports[handle->rndv_id];

	store_release(&zcoll_rdma_conn_guards(conn)->words[handle->rndv_id],
		      handle->serial);
	export->state = PUBLISHED;
	message->rndv_id = handle->rndv_id;
	message->serial = handle->serial;
	message->nr_spans = export->nr_spans;
	memcpy(spans, export->spans, export->nr_spans * sizeof(*export->spans));
}

void zcoll_rdma_vc_release(struct zcoll_rdma_vc *vc,
			   struct zcoll_rndv_export *export)
{
	struct zcoll_rdma_conn *conn;

	zcoll_lock(&vc->peer->lock);
	conn = export->conn;
	if (conn) {
		store_relaxed(&zcoll_rdma_conn_guards(conn)
				       ->words[export->handle.rndv_id],
			      0);
		/*
		 * Precedes any reuse of the buffer. A batch reads the guard
		 * last.
		 */
		fence_for_device();
	}
	if (conn && vc->cancelled && export->state == PUBLISHED) {
		export->state = ORPHANED;
		conn->rndv_due = true;
		zcoll_rdma_conn_progress(conn);
	} else {
		destroy(export);
	}
	zcoll_rdma_peer_unlock(vc->peer);
}

bool zcoll_rndv_exports_recall(struct zcoll_rdma_conn *conn)
{
	for (unsigned int rndv_id = 0; rndv_id < ZCOLL_NR_EXPORTS; rndv_id++) {
		struct zcoll_rndv_export *export = conn->exports[rndv_id];

		if (!export || export->state != ORPHANED)
			continue;
		if (!zcoll_rdma_conn_send_short(conn, ZCOLL_MESSAGE_RECALL,
						rndv_id))
			return false;
		export->state = RECALLED;
	}
	return true;
}

int zcoll_rndv_export_released(struct zcoll_rdma_conn *conn,
			       unsigned int rndv_id)
{
	if (!conn->exports[rndv_id] ||
	    conn->exports[rndv_id]->state != RECALLED)
		return EPROTO;
	destroy(conn->exports[rndv_id]);
	return 0;
}

void zcoll_rndv_exports_end(struct zcoll_rdma_conn *conn)
{
	for (unsigned int rndv_id = 0; rndv_id < ZCOLL_NR_EXPORTS; rndv_id++) {
		struct zcoll_rndv_export *export = conn->exports[rndv_id];

		if (export && export->state >= ORPHANED)
			destroy(export);
		else if (export)
			detach(export);
	}
}
