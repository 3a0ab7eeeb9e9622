// SPDX-License-Identifier: MIT
/* Zero copy within a node: exposing a send's buffer, and getting data from one. */
#include <stdlib.h>

#include "base/error.h"
#include "transport/shm/endpoint.h"

/*
 * A buffer with this many iov entries, of this average length, goes by cma
 * whatever its total length.
 */
#define CMA_IOVS 8
#define CMA_IOV_MIN KIB

#define GET_BYTES MIB
/*
 * The sender gets a PROGRESS packet after each batch, which restarts its
 * deadline.
 */
#define DMA_BATCH_BYTES (32 * MIB)
#define BOUNCE_BYTES (64 * KIB)

/*
 * The state of one exposed buffer. It is reused, but not freed before the
 * interface, because a late reader may still look at its remote iovs.
 */
struct zcoll_shm_rndv {
	struct zcoll_export export;
	struct zcoll_shm_rndv *next;
};

static bool is_self(const struct zcoll_shm_ep *shm)
{
	return shm->rank == shm->iface->setup.rank;
}

static bool add_spare(struct zcoll_shm_iface *iface)
{
	struct zcoll_shm_rndv *rndv = calloc(1, sizeof(*rndv));

	if (rndv) {
		rndv->next = iface->spare;
		iface->spare = rndv;
	}
	return rndv;
}

static bool have_bounce(struct zcoll_shm_iface *iface)
{
	if (!iface->bounce)
		iface->bounce = aligned_alloc(CACHE_LINE, BOUNCE_BYTES);
	return iface->bounce;
}

int zcoll_shm_rndv_prepare(struct zcoll_shm_iface *iface)
{
	int missing = iface->setup.size;

	for (struct zcoll_shm_rndv *rndv = iface->spare; rndv && missing;
	     rndv = rndv->next)
		missing--;
	while (missing && add_spare(iface))
		missing--;
	if (missing || (iface->setup.listed && !have_bounce(iface)))
		return zcoll_no_memory();
	return 0;
}

void zcoll_shm_rndv_free(struct zcoll_shm_iface *iface, bool with_arena)
{
	while (iface->spare) {
		struct zcoll_shm_rndv *rndv = iface->spare;

		iface->spare = rndv->next;
		if (with_arena)
			rndv->export.remote_iovs = NULL;
		zcoll_export_destroy(&rndv->export);
		free(rndv);
	}
}

static struct zcoll_policy policy_for(struct zcoll_shm_ep *shm,
				      const struct zcoll_transfer *send)
{
	const struct zcoll_transport_setup *setup = &shm->iface->setup;
	const struct zcoll_buf *buf = &send->buf;
	struct zcoll_policy_args args = {
		.paths = setup->paths,
		.listed = setup->listed,
		.domain = setup->domain,
		.tuning = &setup->tuning,
		.cma_min = buf->nr_iovs < CMA_IOVS ?
				   setup->tuning.cma_send_min :
				   0,
		.cma_iov_min = buf->iovs ? CMA_IOV_MIN : 0,
	};

	/* The receiver chooses: see p2p/choice.h. */
	if ((send->flags & ZCOLL_PACKET_ALONE) &&
	    (setup->measured_paths & BIT(ZCOLL_PATH_CMA)) &&
	    buf->len > shm->ep.max_payload)
		args.cma_min = 0;
	if (!zcoll_shm_find_directory(shm))
		args.refused = load_relaxed(&shm->theirs->refused);
	return zcoll_policy_choose(&args, buf, buf->len);
}

void zcoll_shm_expose(struct zcoll_ep *ep, struct zcoll_transfer *send)
{
	struct zcoll_shm_ep *shm = zcoll_shm_ep_of(ep);
	struct zcoll_shm_iface *iface = shm->iface;
	struct zcoll_policy policy;
	struct zcoll_shm_rndv *rndv;

	if (is_self(shm)) {
		if (send->buf.len > ep->max_payload)
			send->ref = (struct zcoll_ref){
				.where = (uintptr_t)&send->buf,
				.path = ZCOLL_PATH_MAP,
			};
		return;
	}
	policy = policy_for(shm, send);
	if (!policy.paths || (!iface->spare && !add_spare(iface)))
		return;
	rndv = iface->spare;
	zcoll_export_begin(&rndv->export, &send->buf, &policy);
	if (!zcoll_ref_direct(&rndv->export.ref))
		return;
	iface->spare = rndv->next;
	send->rndv = rndv;
	send->ref = rndv->export.ref;
}

void zcoll_shm_release(struct zcoll_ep *ep, struct zcoll_transfer *send)
{
	struct zcoll_shm_iface *iface = zcoll_shm_ep_of(ep)->iface;
	struct zcoll_shm_rndv *rndv = send->rndv;

	zcoll_export_end(&rndv->export);
	rndv->next = iface->spare;
	iface->spare = rndv;
	send->rndv = NULL;
}

struct zcoll_transfer *zcoll_shm_cancel(struct zcoll_ep *ep)
{
	struct zcoll_shm_ep *shm = zcoll_shm_ep_of(ep);
	struct zcoll_shm_iface *iface = shm->iface;

	store_relaxed(&iface->mine->cancelled, 1);
	/*
	 * Orders that before any reuse of our buffers. Pairs with
	 * has_cancelled().
	 */
	fence_full();
	/* Whoever waits for the receive goes on waiting until these copies end. */
	if (shm->dma_bytes)
		zcoll_dma_batch_abandon(
			&shm->dma_batch,
			iface->eps[iface->setup.rank].local_peer.iface_addr);
	shm->dma_bytes = 0;
	return NULL;
}

static bool has_cancelled(const struct zcoll_shm_ep *shm)
{
	/* Orders our reads of the buffer first. Pairs with zcoll_shm_cancel(). */
	fence_acquire();
	return load_relaxed(&shm->theirs->cancelled);
}

static void get_from_self(struct zcoll_transfer *receive, size_t end,
			  zcoll_copy_fn stream)
{
	const struct zcoll_buf *buf = (void *)(uintptr_t)receive->ref.where;

	while (receive->moved < end) {
		char *ptr;
		size_t len = zcoll_buf_run(buf, receive->moved,
					   end - receive->moved, &ptr);

		zcoll_transfer_fill(receive, ptr, len, stream);
	}
}

/*
 * Copies through the bounce buffer. That is no faster than asking the sender to
 * stream, so it is done only if the user has listed the path.
 */
static int feed_by_copy(struct zcoll_shm_ep *shm, struct zcoll_import *import,
			struct zcoll_transfer *receive, size_t len)
{
	struct zcoll_shm_iface *iface = shm->iface;
	struct zcoll_buf bounce;
	int err;

	if (!iface->setup.listed || !have_bounce(iface))
		return -EAGAIN;
	bounce = zcoll_flat(iface->bounce, min_size(len, BOUNCE_BYTES));
	err = zcoll_import_read(import, receive->moved, &bounce, 0, bounce.len,
				NULL, shm->ep.bytes);
	if (!err)
		zcoll_transfer_fill(receive, bounce.ptr, bounce.len, NULL);
	return err;
}

/*
 * A sender pins its buffer for a copy engine without knowing that the receiver
 * will reduce it. The CPU must not read it then, unless path pin is allowed
 * too.
 */
static bool lists_dma_without_pin(const struct zcoll_shm_iface *iface)
{
	return (iface->setup.paths & ZCOLL_MODULE_PATHS) == BIT(ZCOLL_PATH_DMA);
}

static int feed_sink(struct zcoll_shm_ep *shm, struct zcoll_import *import,
		     struct zcoll_transfer *receive, size_t end)
{
	int err = 0;

	while (!err && receive->moved < end) {
		const char *ptr;
		size_t len = zcoll_import_peek(import, receive->moved,
					       end - receive->moved, &ptr);

		if (import->path == ZCOLL_PATH_PIN &&
		    lists_dma_without_pin(shm->iface)) {
			err = -EAGAIN;
		} else if (ptr) {
			shm->ep.bytes[import->path] += len;
			zcoll_transfer_fill(receive, ptr, len, NULL);
		} else {
			err = feed_by_copy(shm, import, receive, len);
		}
	}
	return err;
}

static void start_dma_batch(struct zcoll_shm_ep *shm,
			    struct zcoll_import *import,
			    const struct zcoll_transfer *receive)
{
	const struct zcoll_transport_setup *setup = &shm->iface->setup;
	size_t len = min_size(receive->len - receive->moved, DMA_BATCH_BYTES);
	struct zcoll_buf to = receive->buf;

	/* The part of the buffer beyond the message need not be pinned. */
	to.len = receive->len;
	if (receive->sink || shm->cpu_only_id == receive->id + 1 ||
	    !zcoll_dma_batch_suits(setup->paths, setup->listed, &to, to.len))
		return;
	if (zcoll_dma_batch_add(&shm->dma_batch, import, receive->moved, &to,
				receive->moved, len)) {
		shm->dma_bytes = len;
		if (unlikely(receive->profile))
			setup->dma_begin(receive->profile, shm->dma_batch.nr,
					 len);
	} else {
		shm->cpu_only_id = receive->id + 1;
	}
}

static enum zcoll_get_result poll_dma_batch(struct zcoll_shm_ep *shm,
					    struct zcoll_transfer *receive)
{
	size_t len = shm->dma_bytes;
	bool copied;

	if (!zcoll_dma_batch_poll(&shm->dma_batch))
		return ZCOLL_GET_PENDING;
	if (unlikely(receive->profile))
		shm->iface->setup.dma_end(receive->profile);
	copied = zcoll_dma_batch_end(&shm->dma_batch);
	shm->dma_bytes = 0;
	if (has_cancelled(shm))
		return ZCOLL_GET_LOST;
	if (copied) {
		receive->moved += len;
		shm->ep.bytes[ZCOLL_PATH_DMA] += len;
	} else {
		shm->cpu_only_id = receive->id + 1;
	}
	return ZCOLL_GET_MOVED;
}

/*
 * The errors excluded here concern a single buffer, or come from our own choice
 * not to read, or from an owner that is dying.
 */
static bool path_is_at_fault(int err)
{
	return err != -EFAULT && err != -EAGAIN && err != -ESRCH &&
	       err != -ENOENT;
}

enum zcoll_get_result zcoll_shm_get(struct zcoll_ep *ep,
				    struct zcoll_transfer *receive,
				    zcoll_copy_fn stream)
{
	struct zcoll_shm_ep *shm = zcoll_shm_ep_of(ep);
	size_t start = receive->moved;
	size_t len = min_size(receive->len - start, GET_BYTES);
	struct zcoll_import import = {
		.peer = shm->local_peer.peer,
		.context = shm->local_peer.context,
	};
	int err;

	if (is_self(shm)) {
		get_from_self(receive, start + len, stream);
		return ZCOLL_GET_MOVED;
	}
	if (shm->dma_bytes)
		return poll_dma_batch(shm, receive);
	if (has_cancelled(shm))
		return ZCOLL_GET_LOST;
	zcoll_import_open(&import, &receive->ref);
	start_dma_batch(shm, &import, receive);
	if (shm->dma_bytes)
		return poll_dma_batch(shm, receive);
	if (receive->sink) {
		err = feed_sink(shm, &import, receive, start + len);
	} else {
		err = zcoll_import_read(&import, start, &receive->buf, start,
					len, stream, ep->bytes);
		receive->moved += err ? 0 : len;
	}
	if (!zcoll_import_close(&import) || has_cancelled(shm))
		return ZCOLL_GET_LOST;
	if (err && path_is_at_fault(err)) {
		__atomic_or_fetch(&shm->iface->mine->refused, BIT(import.path),
				  __ATOMIC_RELAXED);
		zcoll_import_notice(&import, shm->iface->setup.rank, err);
	}
	return err ? ZCOLL_GET_UNABLE : ZCOLL_GET_MOVED;
}
