// SPDX-License-Identifier: MIT
/* The sender's half of a rendezvous: exporting a buffer for the peer to read. */
#include "transport/ofi/ofi.h"

/*
 * A buffer that fits a packet is read only if it would take several messages, and
 * needs no new pin. That has not been tuned on hardware.
 */
#define RNDV_MIN (32 * KIB)

/**
 * struct zcoll_ofi_export - a send buffer that the peer may read
 * @link: in zcoll_ofi.exports, until the source is closed
 * @peer: who may read it
 * @mrs: its registrations
 * @rts: what the peer is sent
 */
struct zcoll_ofi_export {
	struct list link;
	struct zcoll_ofi_peer *peer;
	struct zcoll_ofi_mrs mrs;
	struct zcoll_ofi_rts rts;
};

static bool is_worth_reading(const struct zcoll_buf *buf)
{
	if (buf->len > ZCOLL_OFI_MAX_PAYLOAD)
		return true;
	return !buf->iovs &&
	       (!zcoll_ofi.offloaded ||
		zcoll_mr_is_cheap(zcoll_ofi.mr_cache, buf->ptr, buf->len));
}

/* Without FI_MR_VIRT_ADDR, an address is an offset in the registration. */
static void describe(struct zcoll_ofi_export *export,
		     const struct zcoll_buf *buf)
{
	bool by_offset =
		!(zcoll_ofi.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR);
	struct zcoll_ofi_rts *rts = &export->rts;
	size_t end = 0;

	rts->source = zcoll_ofi.source->name;
	rts->generation = zcoll_ofi.generation;
	rts->nr_spans = export->mrs.nr;
	for (size_t i = 0; i < export->mrs.nr; i++) {
		const struct zcoll_mr *mr = export->mrs.each[i];
		char *ptr;

		end += zcoll_buf_run(buf, end, buf->len - end, &ptr);
		rts->spans[i] = (struct zcoll_ofi_span){
			.end = end,
			.address = (uintptr_t)ptr -
				   (by_offset ? (uintptr_t)mr->ptr : 0),
			.key = fi_mr_key(mr->handle),
		};
	}
}

static struct zcoll_ofi_export *create(struct zcoll_ofi_peer *peer,
				       const struct zcoll_buf *buf)
{
	struct zcoll_ofi_export *export;

	if (!is_worth_reading(buf) || !zcoll_ofi_port_need(&zcoll_ofi.source))
		return NULL;
	export = zcoll_net_alloc(sizeof(*export));
	if (!export ||
	    !zcoll_ofi_mrs_get(&export->mrs, zcoll_ofi.source, buf, buf->len)) {
		zcoll_net_free(export, sizeof(*export));
		return NULL;
	}
	export->peer = peer;
	describe(export, buf);
	list_add_tail(&zcoll_ofi.exports, &export->link);
	return export;
}

void zcoll_ofi_expose(struct zcoll_ofi_ep *ep, struct zcoll_transfer *send)
{
	static uint64_t serial;

	if (send->buf.len < max_size(RNDV_MIN, zcoll_ofi.slot_bytes))
		return;
	zcoll_lock(&zcoll_ofi_lock);
	ep->exposed = create(ep->peer, &send->buf);
	if (ep->exposed)
		send->ref = (struct zcoll_ref){ .where = ++serial,
						.path = ZCOLL_PATH_OFI };
	zcoll_unlock(&zcoll_ofi_lock);
	send->rndv = ep->exposed;
}

struct zcoll_buf zcoll_ofi_export_payload(struct zcoll_ofi_ep *ep,
					  const struct zcoll_rts *rts)
{
	struct zcoll_ofi_rts *whole = &ep->exposed->rts;

	whole->rts = *rts;
	return zcoll_flat(whole, zcoll_ofi_rts_bytes(whole->nr_spans));
}

/*
 * Ends all reads of all our buffers. The peers learn of the new generation, and
 * have the rest of each message streamed. The next source is opened first, so that
 * a late read cannot find it at the old address.
 */
static void replace_source(void)
{
	struct zcoll_ofi_port *old = zcoll_ofi.source;
	struct zcoll_ofi_export *export, *next;

	zcoll_ofi.generation++;
	list_for_each_safe(export, next, &zcoll_ofi.exports, link) {
		zcoll_ofi_mrs_put(&export->mrs);
		list_del(&export->link);
		export->peer->ack_due = true;
		zcoll_ofi_set_due(export->peer);
	}
	zcoll_ofi.source = NULL;
	zcoll_ofi_port_need(&zcoll_ofi.source);
	zcoll_ofi_port_close(old);
	zcoll_ofi_progress_soon();
}

/* The peer replies only once it has no read under way. */
void zcoll_ofi_release(struct zcoll_ofi_ep *ep, struct zcoll_transfer *send)
{
	struct zcoll_ofi_export *export = send->rndv;

	zcoll_lock(&zcoll_ofi_lock);
	if (export == ep->exposed)
		ep->exposed = NULL;
	else if (ep->cancelled && !list_empty(&export->link))
		replace_source();
	zcoll_ofi_mrs_put(&export->mrs);
	list_del(&export->link);
	zcoll_unlock(&zcoll_ofi_lock);
	zcoll_net_free(export, sizeof(*export));
	send->rndv = NULL;
}
