// SPDX-License-Identifier: MIT
/* Zero copy between neighbours: lending a buffer, and fetching from one. */
#include <stdlib.h>

#include "base/error.h"
#include "p2p/profile.h"
#include "transport/shm/endpoint.h"

/* So many pieces, of this length on average, go by cma whatever their sum. */
#define CMA_IOVS 8
#define CMA_IOV_MIN KIB

#define FETCH_BYTES MIB
/* The sender hears from us after each, and its deadline starts anew. */
#define DMA_BATCH_BYTES (32 * MIB)
#define BOUNCE_BYTES (64 * KIB)

/* Never freed before the hub, for a late reader may look at its extents. */
struct zcoll_loan {
	struct zcoll_export offer;
	struct zcoll_loan *next;
};

static bool is_self(const struct zcoll_spoke *spoke)
{
	return spoke->rank == spoke->hub->setup.rank;
}

static bool add_spare(struct zcoll_hub *hub)
{
	struct zcoll_loan *loan = calloc(1, sizeof(*loan));

	if (loan) {
		loan->next = hub->spare;
		hub->spare = loan;
	}
	return loan;
}

static bool have_bounce(struct zcoll_hub *hub)
{
	if (!hub->bounce)
		hub->bounce = aligned_alloc(CACHE_LINE, BOUNCE_BYTES);
	return hub->bounce;
}

int zcoll_loans_prepare(struct zcoll_hub *hub)
{
	int missing = hub->setup.size;

	for (struct zcoll_loan *loan = hub->spare; loan && missing;
	     loan = loan->next)
		missing--;
	while (missing && add_spare(hub))
		missing--;
	if (missing || (hub->setup.listed && !have_bounce(hub)))
		return zcoll_no_memory();
	return 0;
}

void zcoll_loans_release(struct zcoll_hub *hub, bool with_arena)
{
	while (hub->spare) {
		struct zcoll_loan *loan = hub->spare;

		hub->spare = loan->next;
		if (with_arena)
			loan->offer.extents = NULL;
		zcoll_export_destroy(&loan->offer);
		free(loan);
	}
}

static bool cma_pays(const struct zcoll_buf *buf, size_t least)
{
	if (buf->iovs && buf->len / buf->nr_iovs < CMA_IOV_MIN)
		return false;
	return buf->len >= least || buf->nr_iovs >= CMA_IOVS;
}

static struct zcoll_policy policy_for(struct zcoll_spoke *spoke,
				      const struct zcoll_buf *buf)
{
	const struct zcoll_p2p_setup *setup = &spoke->hub->setup;
	struct zcoll_policy policy = {
		.paths = setup->paths,
		.domain = setup->domain,
	};

	if (!zcoll_spoke_find(spoke))
		zcoll_policy_refuse(&policy,
				    load_relaxed(&spoke->theirs->refused));
	if (!zcoll_dma_batch_suits(policy.paths, setup->listed, buf, buf->len))
		policy.paths &= ~BIT(ZCOLL_PATH_DMA);
	if (setup->listed)
		return policy;
	if (buf->len < setup->tuning.map_min)
		policy.paths = 0;
	if (!cma_pays(buf, setup->tuning.cma_send_min))
		policy.paths &= ~BIT(ZCOLL_PATH_CMA);
	policy.pin_min = setup->tuning.pin_min;
	policy.pin_eager = setup->tuning.pin_eager;
	return policy;
}

void zcoll_loan_lend(struct zcoll_link *link, struct zcoll_transfer *send)
{
	struct zcoll_spoke *spoke = zcoll_spoke_of(link);
	struct zcoll_hub *hub = spoke->hub;
	struct zcoll_policy policy;
	struct zcoll_loan *loan;

	if (is_self(spoke)) {
		if (send->buf.len > link->max_payload)
			send->ref = (struct zcoll_ref){
				.where = (uintptr_t)&send->buf,
				.path = ZCOLL_PATH_MAP,
			};
		return;
	}
	policy = policy_for(spoke, &send->buf);
	if (!policy.paths || (!hub->spare && !add_spare(hub)))
		return;
	loan = hub->spare;
	zcoll_export_begin(&loan->offer, &send->buf, &policy);
	if (!zcoll_ref_direct(&loan->offer.ref))
		return;
	hub->spare = loan->next;
	send->loan = loan;
	send->ref = loan->offer.ref;
}

void zcoll_loan_reclaim(struct zcoll_link *link, struct zcoll_transfer *send)
{
	struct zcoll_hub *hub = zcoll_spoke_of(link)->hub;

	zcoll_export_end(&send->loan->offer);
	send->loan->next = hub->spare;
	hub->spare = send->loan;
	send->loan = NULL;
}

struct zcoll_transfer *zcoll_loan_withdraw(struct zcoll_link *link)
{
	struct zcoll_spoke *spoke = zcoll_spoke_of(link);
	struct zcoll_hub *hub = spoke->hub;

	store_relaxed(&hub->mine->withdrawn, 1);
	/* Before any reuse of the buffers; pairs with has_withdrawn(). */
	fence_full();
	/* The wait for its receive goes on until this has settled. */
	if (spoke->hauling)
		zcoll_dma_batch_abandon(
			&spoke->dma_batch,
			hub->spokes[hub->setup.rank].neighbour.iface_addr);
	spoke->hauling = 0;
	return NULL;
}

static bool has_withdrawn(const struct zcoll_spoke *spoke)
{
	/* After our reads of the buffer; pairs with zcoll_loan_withdraw(). */
	fence_acquire();
	return load_relaxed(&spoke->theirs->withdrawn);
}

static void fetch_own(struct zcoll_transfer *receive, size_t end,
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

/* Unless the user asks for it, the kernel's copy is no better than a stream. */
static int feed_by_copy(struct zcoll_spoke *spoke, struct zcoll_import *source,
			struct zcoll_transfer *receive, size_t len)
{
	struct zcoll_hub *hub = spoke->hub;
	struct zcoll_buf bounce;
	int err;

	if (!hub->setup.listed || !have_bounce(hub))
		return -EAGAIN;
	bounce = zcoll_flat(hub->bounce, min_size(len, BOUNCE_BYTES));
	err = zcoll_import_read(source, receive->moved, &bounce, 0, bounce.len,
				NULL, spoke->link.bytes);
	if (!err)
		zcoll_transfer_fill(receive, bounce.ptr, bounce.len, NULL);
	return err;
}

/* A sender cannot know that what it has pinned for an engine is to be reduced. */
static bool lists_dma_without_pin(const struct zcoll_hub *hub)
{
	return (hub->setup.paths & ZCOLL_MODULE_PATHS) == BIT(ZCOLL_PATH_DMA);
}

static int feed_sink(struct zcoll_spoke *spoke, struct zcoll_import *source,
		     struct zcoll_transfer *receive, size_t end)
{
	int err = 0;

	while (!err && receive->moved < end) {
		const char *ptr;
		size_t len = zcoll_import_peek(source, receive->moved,
					       end - receive->moved, &ptr);

		if (source->path == ZCOLL_PATH_PIN &&
		    lists_dma_without_pin(spoke->hub)) {
			err = -EAGAIN;
		} else if (ptr) {
			spoke->link.bytes[source->path] += len;
			zcoll_transfer_fill(receive, ptr, len, NULL);
		} else {
			err = feed_by_copy(spoke, source, receive, len);
		}
	}
	return err;
}

static void start_dma_batch(struct zcoll_spoke *spoke,
			    struct zcoll_import *source,
			    const struct zcoll_transfer *receive)
{
	const struct zcoll_p2p_setup *setup = &spoke->hub->setup;
	size_t len = min_size(receive->len - receive->moved, DMA_BATCH_BYTES);
	struct zcoll_buf to = receive->buf;

	/* Room beyond the message need not be pinned. */
	to.len = receive->len;
	if (receive->sink || spoke->unhauled == receive->id + 1 ||
	    !zcoll_dma_batch_suits(setup->paths, setup->listed, &to, to.len))
		return;
	if (zcoll_dma_batch_add(&spoke->dma_batch, source, receive->moved, &to,
				receive->moved, len)) {
		spoke->hauling = len;
		zcoll_flow(dma_batch, receive, spoke->dma_batch.nr, len);
	} else {
		spoke->unhauled = receive->id + 1;
	}
}

static enum zcoll_fetch_result follow_dma_batch(struct zcoll_spoke *spoke,
						struct zcoll_transfer *receive)
{
	size_t len = spoke->hauling;
	bool copied;

	if (!zcoll_dma_batch_poll(&spoke->dma_batch))
		return ZCOLL_FETCH_PENDING;
	zcoll_flow(by_dma, receive);
	copied = zcoll_dma_batch_end(&spoke->dma_batch);
	spoke->hauling = 0;
	if (has_withdrawn(spoke))
		return ZCOLL_FETCH_LOST;
	if (copied) {
		receive->moved += len;
		spoke->link.bytes[ZCOLL_PATH_DMA] += len;
	} else {
		spoke->unhauled = receive->id + 1;
	}
	return ZCOLL_FETCH_MOVED;
}

/* These come of one buffer, of our own choice, or of an owner that is dying. */
static bool path_is_at_fault(int err)
{
	return err != -EFAULT && err != -EAGAIN && err != -ESRCH &&
	       err != -ENOENT;
}

enum zcoll_fetch_result zcoll_loan_fetch(struct zcoll_link *link,
					 struct zcoll_transfer *receive,
					 zcoll_copy_fn stream)
{
	struct zcoll_spoke *spoke = zcoll_spoke_of(link);
	size_t start = receive->moved;
	size_t len = min_size(receive->len - start, FETCH_BYTES);
	struct zcoll_import source = {
		.peer = spoke->neighbour.peer,
		.view = spoke->neighbour.view,
	};
	int err;

	if (is_self(spoke)) {
		fetch_own(receive, start + len, stream);
		return ZCOLL_FETCH_MOVED;
	}
	if (spoke->hauling)
		return follow_dma_batch(spoke, receive);
	if (has_withdrawn(spoke))
		return ZCOLL_FETCH_LOST;
	zcoll_import_open(&source, &receive->ref);
	start_dma_batch(spoke, &source, receive);
	if (spoke->hauling)
		return follow_dma_batch(spoke, receive);
	if (receive->sink) {
		err = feed_sink(spoke, &source, receive, start + len);
	} else {
		err = zcoll_import_read(&source, start, &receive->buf, start,
					len, stream, link->bytes);
		receive->moved += err ? 0 : len;
	}
	if (!zcoll_import_close(&source) || has_withdrawn(spoke))
		return ZCOLL_FETCH_LOST;
	if (err && path_is_at_fault(err)) {
		__atomic_or_fetch(&spoke->hub->mine->refused, BIT(source.path),
				  __ATOMIC_RELAXED);
		zcoll_import_notice(&source, spoke->hub->setup.rank, err);
	}
	return err ? ZCOLL_FETCH_UNABLE : ZCOLL_FETCH_MOVED;
}
