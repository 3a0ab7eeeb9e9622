// SPDX-License-Identifier: MIT
/*
 * The receiver's half of a rendezvous: reading the peer's export. Whatever goes
 * wrong with a read, the sender is asked to stream the rest.
 */
#include "base/clock.h"
#include "reduce/reduce.h"
#include "transport/ofi/ofi.h"

#define READ_BYTES (4 * MIB)
/* A chunk stays in the cache while it is reduced. */
#define CHUNK_BYTES (256 * KIB)
#define SCRATCH_BYTES (ZCOLL_OFI_GET_DEPTH * CHUNK_BYTES)
/* We give up reading after so long with no read completed. */
#define STALL_NS (10 * NSEC_PER_SEC)

/* An RTS that has arrived. Only @bytes of it are allocated. */
struct import {
	struct list link;
	size_t bytes;
	struct zcoll_ofi_rts rts;
};

struct read {
	struct zcoll_ofi_op op;
	size_t len;
	bool in_flight, failed;
};

/**
 * struct zcoll_ofi_get - a receive that is being read
 * @link: in zcoll_ofi.gets
 * @import: the sender's buffer
 * @scratch: where the chunks for a sink land, or NULL
 * @mrs: the registrations of the receive's buffer or of @scratch, if it needs any
 * @moved: the bytes of the reads that have been returned
 * @posted: the bytes of those and of the reads in @reads
 * @taken: the number of reads that have been returned
 * @begun: the number that have been posted
 * @moved_at: when it began or last moved, by awake_ns()
 * @reads: indexed by their number, modulo the depth
 */
struct zcoll_ofi_get {
	struct list link;
	struct import *import;
	char *scratch;
	struct zcoll_ofi_mrs mrs;
	size_t moved, posted;
	size_t taken, begun;
	uint64_t moved_at;
	struct read reads[ZCOLL_OFI_GET_DEPTH];
};

/* Scratch is library memory, so its registration is kept. */
static void *spares[ZCOLL_MAX_SPARES];

static char *take_scratch(void)
{
	void *scratch = zcoll_spare_take(spares);

	return scratch || !zcoll_arena_alloc(SCRATCH_BYTES, &scratch) ?
		       scratch :
		       NULL;
}

void zcoll_ofi_scratch_forget(bool in_child)
{
	void *scratch;

	while ((scratch = zcoll_spare_take(spares)))
		if (!in_child)
			zcoll_arena_free(scratch);
}

static bool is_valid(const struct zcoll_ofi_rts *rts, size_t len)
{
	uint64_t end = 0;

	if (len < zcoll_ofi_rts_bytes(1) ||
	    rts->nr_spans > ZCOLL_OFI_MAX_SPANS ||
	    len != zcoll_ofi_rts_bytes(rts->nr_spans))
		return false;
	for (size_t i = 0; i < rts->nr_spans; i++) {
		if (rts->spans[i].end <= end)
			return false;
		end = rts->spans[i].end;
	}
	return end == rts->rts.len;
}

void zcoll_ofi_import(struct zcoll_ofi_ep *ep, const void *payload, size_t len)
{
	size_t bytes = offsetof(struct import, rts) + len;
	struct import *import =
		is_valid(payload, len) ? zcoll_net_alloc(bytes) : NULL;

	if (!import)
		return;
	import->bytes = bytes;
	memcpy(&import->rts, payload, len);
	list_add_tail(&ep->imports, &import->link);
}

static void forget(struct import *import)
{
	list_del(&import->link);
	zcoll_net_free(import, import->bytes);
}

static struct zcoll_ofi_get *begin(struct zcoll_ofi_ep *ep,
				   const struct zcoll_transfer *receive)
{
	struct zcoll_ofi_get *get;
	struct import *import;

	list_for_each(import, &ep->imports, link)
		if (import->rts.rts.ref.where == receive->ref.where &&
		    import->rts.rts.len == receive->len)
			break;
	if (!import)
		return NULL;
	get = zcoll_net_alloc(sizeof(*get));
	if (get)
		*get = (struct zcoll_ofi_get){
			.import = import,
			.scratch = receive->sink ? take_scratch() : NULL,
			.moved_at = awake_ns(),
		};
	if (!get || (receive->sink && !get->scratch)) {
		zcoll_net_free(get, sizeof(*get));
		forget(import);
		return NULL;
	}
	list_init(&get->link);
	return get;
}

/* Ends all our reads. Each get then posts again what it has not returned. */
static void close_reader(void)
{
	struct zcoll_ofi_peer *peer;
	struct zcoll_ofi_get *get;

	list_for_each(get, &zcoll_ofi.gets, link) {
		zcoll_ofi_mrs_put(&get->mrs);
		get->posted = get->moved;
		get->begun = get->taken;
	}
	list_for_each(peer, &zcoll_ofi.peers, link)
		peer->source = FI_ADDR_NOTAVAIL;
	zcoll_ofi_port_close(zcoll_ofi.reader);
	zcoll_ofi.reader = NULL;
	zcoll_net_wake();
}

static void end(struct zcoll_ofi_ep *ep)
{
	struct zcoll_ofi_get *get = ep->get;

	zcoll_lock(&zcoll_ofi_lock);
	for (size_t i = get->taken; i < get->begun; i++)
		if (get->reads[i % ZCOLL_OFI_GET_DEPTH].in_flight)
			close_reader();
	zcoll_ofi_mrs_put(&get->mrs);
	list_del(&get->link);
	zcoll_unlock(&zcoll_ofi_lock);
	if (get->scratch && !zcoll_spare_put(spares, get->scratch))
		zcoll_arena_free(get->scratch);
	forget(get->import);
	zcoll_net_free(get, sizeof(*get));
	ep->get = NULL;
}

static void on_read(struct zcoll_ofi_op *op, size_t len, int cause)
{
	struct read *read = container_of(op, struct read, op);

	(void)len;
	read->in_flight = false;
	read->failed = cause;
}

/* Returns whether we have the reader, the source's address and registrations. */
static bool prepare(struct zcoll_ofi_get *get, struct zcoll_ofi_peer *peer,
		    const struct zcoll_buf *to, size_t len)
{
	const struct zcoll_ofi_rts *rts = &get->import->rts;

	if (rts->generation < peer->generation ||
	    !zcoll_ofi_port_need(&zcoll_ofi.reader))
		return false;
	if (peer->source == FI_ADDR_NOTAVAIL ||
	    peer->source_generation != rts->generation) {
		peer->source = zcoll_ofi_port_insert(zcoll_ofi.reader,
						     rts->source.bytes);
		peer->source_generation = rts->generation;
	}
	if (list_empty(&get->link))
		list_add_tail(&zcoll_ofi.gets, &get->link);
	return peer->source != FI_ADDR_NOTAVAIL &&
	       (!zcoll_ofi.offloaded || get->mrs.nr ||
		zcoll_ofi_mrs_get(&get->mrs, zcoll_ofi.reader, to, len));
}

static void *desc_at(const struct zcoll_ofi_get *get,
		     const struct zcoll_buf *to, size_t offset)
{
	size_t index = 0, start;

	if (!get->mrs.nr)
		return NULL;
	if (to->iovs)
		index = zcoll_find_entry(to->iovs, to->nr_iovs,
					 sizeof(*to->iovs), offset, &start);
	return fi_mr_desc(get->mrs.each[index]->handle);
}

/* A read holds whole elements of @unit bytes, so streaming can go on after any. */
static ssize_t post_read(struct zcoll_ofi_get *get, fi_addr_t source,
			 const struct zcoll_buf *to, size_t unit)
{
	size_t index = get->begun % ZCOLL_OFI_GET_DEPTH, start = 0, len;
	size_t offset = get->scratch ? index * CHUNK_BYTES : get->posted;
	const struct zcoll_ofi_span *span = get->import->rts.spans;
	struct read *read = &get->reads[index];
	ssize_t err;
	char *ptr;

	for (; span->end <= get->posted; span++)
		start = span->end;
	len = min_size(get->scratch ? CHUNK_BYTES : READ_BYTES,
		       zcoll_ofi.info->ep_attr->max_msg_size);
	len = zcoll_buf_run(to, offset, min_size(len, span->end - get->posted),
			    &ptr);
	len -= len % unit;
	if (!len)
		return -FI_EINVAL;
	*read = (struct read){ .op.done = on_read,
			       .len = len,
			       .in_flight = true };
	err = fi_read(zcoll_ofi.reader->ep, ptr, len, desc_at(get, to, offset),
		      source, span->address + (get->posted - start), span->key,
		      &read->op);
	if (!err) {
		get->posted += len;
		get->begun++;
	}
	return err;
}

/* Returns the length of the oldest read once it has ended, 0 before, or -1. */
static ssize_t advance(struct zcoll_ofi_get *get, struct zcoll_ofi_peer *peer,
		       const struct zcoll_transfer *receive)
{
	const struct zcoll_buf to =
		get->scratch ? zcoll_flat(get->scratch, SCRATCH_BYTES) :
			       receive->buf;
	const struct read *oldest =
		&get->reads[get->taken % ZCOLL_OFI_GET_DEPTH];
	ssize_t err = 0;

	if (!prepare(get, peer, &to, get->scratch ? to.len : receive->len))
		return -1;
	while (!err && get->posted < receive->len &&
	       get->begun - get->taken < ZCOLL_OFI_GET_DEPTH)
		err = post_read(get, peer->source, &to,
				zcoll_type_size(receive->type));
	if (err && err != -FI_EAGAIN)
		return -1;
	zcoll_ofi.stalled |= !!err;
	if (get->taken == get->begun || oldest->in_flight)
		return awake_ns() > get->moved_at + STALL_NS ? -1 : 0;
	if (oldest->failed)
		return -1;
	get->taken++;
	get->moved += oldest->len;
	get->moved_at = awake_ns();
	return (ssize_t)oldest->len;
}

enum zcoll_get_result zcoll_ofi_get(struct zcoll_ofi_ep *ep,
				    struct zcoll_transfer *receive,
				    zcoll_copy_fn stream)
{
	struct zcoll_ofi_get *get = ep->get ?: begin(ep, receive);
	size_t index;
	ssize_t len;

	if (!get)
		return ZCOLL_GET_UNABLE;
	ep->get = get;
	zcoll_lock(&zcoll_ofi_lock);
	index = get->taken % ZCOLL_OFI_GET_DEPTH;
	len = advance(get, ep->peer, receive);
	zcoll_unlock(&zcoll_ofi_lock);
	if (!len)
		return ZCOLL_GET_PENDING;
	if (len < 0) {
		end(ep);
		return ZCOLL_GET_UNABLE;
	}
	/* Only our next call posts a read to this chunk again. */
	if (get->scratch)
		zcoll_transfer_fill(receive, get->scratch + index * CHUNK_BYTES,
				    len, stream);
	else
		receive->moved += len;
	ep->net.ep.bytes[ZCOLL_PATH_OFI] += len;
	if (receive->moved == receive->len)
		end(ep);
	return ZCOLL_GET_MOVED;
}

void zcoll_ofi_get_cancel(struct zcoll_ofi_ep *ep)
{
	struct import *import, *next;

	if (ep->get)
		end(ep);
	list_for_each_safe(import, next, &ep->imports, link)
		forget(import);
}

size_t zcoll_ofi_get_reading(const struct zcoll_ofi_ep *ep)
{
	const struct zcoll_ofi_get *get = ep->get;
	size_t len = 0;

	zcoll_lock(&zcoll_ofi_lock);
	if (get && get->taken != get->begun)
		len = get->reads[get->taken % ZCOLL_OFI_GET_DEPTH].len;
	zcoll_unlock(&zcoll_ofi_lock);
	return len;
}
