// SPDX-License-Identifier: MIT
/* The life of a mailbox, and the order in which its work is done. */
#include <stdlib.h>

#include "transport/shm/iface.h"
#include "p2p/peer.h"
#include "transport/rdma/endpoint.h"
#include "transport/tcp/endpoint.h"
#include "transport/rdma/domain.h"

static void forget_messages(struct zcoll_p2p *p2p)
{
	zcoll_match_reset(&p2p->matcher);
	zcoll_queues_reset(&p2p->offers);
}

static int create_hub(const struct zcoll_p2p_setup *setup,
		      struct zcoll_p2p *p2p)
{
	struct zcoll_p2p_setup node = *setup;

	if (setup->net_context) {
		node.rank = setup->local[setup->rank];
		for (int rank = 0; rank < setup->size; rank++)
			node.size -= setup->local[rank] < 0;
	}
	return zcoll_hub_create(&node, p2p->bytes, &p2p->hub);
}

static void free_partners(struct zcoll_p2p *p2p)
{
	for (int i = 0; i < p2p->nr_partners; i++) {
		struct zcoll_link *link = p2p->partners[i].link;

		if (link && link->ops->destroy)
			link->ops->destroy(link);
	}
	free(p2p->partners);
	p2p->partners = NULL;
}

/* Both ends must choose the same kind, from their two records and the rail. */
static int create_far_link(const struct zcoll_p2p_setup *setup, int rank,
			   int rail, struct zcoll_p2p *p2p,
			   struct zcoll_link **link)
{
	if (zcoll_share_fabric(&setup->records[setup->rank],
			       &setup->records[rank]))
		*link = zcoll_rdma_link(setup, rank, rail, p2p->bytes,
					&p2p->staged);
	else
		*link = zcoll_tcp_link(setup->net_context, rank, rail,
				       p2p->bytes);
	return *link ? 0 : zcoll_no_memory();
}

/* The hub comes last, since peers may read it from then on. */
static int create_links(const struct zcoll_p2p_setup *setup,
			struct zcoll_p2p *p2p)
{
	int nr = setup->size * setup->nr_rails, err;

	p2p->partners = calloc(nr, sizeof(*p2p->partners));
	if (!p2p->partners)
		return zcoll_no_memory();
	p2p->bytes = setup->bytes;
	p2p->size = setup->size;
	p2p->nr_partners = nr;
	for (int i = 0; setup->net_context && i < nr; i++) {
		int rank = i % setup->size, track = i / setup->size;

		if (setup->local[rank] >= 0)
			continue;
		err = create_far_link(
			setup, rank,
			setup->rails[rank * setup->nr_rails + track], p2p,
			&p2p->partners[i].link);
		if (err)
			return err;
	}
	err = create_hub(setup, p2p);
	for (int rank = 0; !err && rank < setup->size; rank++)
		if (!p2p->partners[rank].link)
			p2p->partners[rank].link = zcoll_hub_link(
				p2p->hub,
				setup->net_context ? setup->local[rank] : rank);
	return err;
}

int zcoll_p2p_create(const struct zcoll_p2p_setup *setup,
		     struct zcoll_p2p **result)
{
	struct zcoll_p2p *p2p = calloc(1, sizeof(*p2p));
	int err;

	if (!p2p)
		return zcoll_no_memory();
	err = create_links(setup, p2p);
	if (err) {
		free_partners(p2p);
		free(p2p);
		return err;
	}
	p2p->rank = setup->rank;
	p2p->stream = setup->stream;
	p2p->stream_min = setup->tuning.stream_min;
	list_init(&p2p->transfers);
	list_init(&p2p->draining);
	forget_messages(p2p);
	for (int i = 0; i < p2p->nr_partners; i++) {
		struct zcoll_partner *partner = &p2p->partners[i];

		partner->rank = i % setup->size;
		partner->track = i / setup->size;
		list_init(&partner->unsent);
		list_init(&partner->streaming);
		list_init(&partner->fetching);
		list_init(&partner->replying);
		list_init(&partner->streamed);
	}
	*result = p2p;
	return 0;
}

int zcoll_p2p_prepare(struct zcoll_p2p *p2p)
{
	int err = 0;

	for (int i = 0; !err && i < p2p->nr_partners; i++) {
		struct zcoll_link *link = p2p->partners[i].link;

		if (link)
			err = link->ops->prepare(link);
	}
	return err;
}

int zcoll_p2p_connect(struct zcoll_p2p *p2p)
{
	int err = 0;

	for (int i = 0; !err && i < p2p->nr_partners; i++) {
		struct zcoll_link *link = p2p->partners[i].link;

		if (link)
			err = link->ops->connect(link);
	}
	return err;
}

void zcoll_p2p_post(struct zcoll_p2p *p2p, struct zcoll_transfer *transfer)
{
	if (unlikely(p2p->error)) {
		transfer->done(transfer, p2p->error);
		return;
	}
	transfer->moved = 0;
	transfer->loan = NULL;
	list_init(&transfer->turn);
	list_add_tail(&p2p->transfers, &transfer->link);
	if (transfer->direction == ZCOLL_SEND)
		zcoll_send_post(p2p, transfer);
	else
		zcoll_receive_post(p2p, transfer);
}

bool zcoll_p2p_awaits(const struct zcoll_p2p *p2p, int rank)
{
	if (p2p->error)
		return false;
	if (rank == ZCOLL_ANY_SOURCE)
		return p2p->unaddressed;
	for (int i = rank; i < p2p->nr_partners; i += p2p->size)
		if (p2p->partners[i].pending)
			return true;
	return false;
}

/* Sends go out before a long fetch, so that the partner has work meanwhile. */
static int attend(struct zcoll_p2p *p2p, struct zcoll_partner *partner)
{
	int heard, sent, received;

	heard = zcoll_receive_listen(p2p, partner);
	if (heard < 0)
		return heard;
	sent = zcoll_send_progress(p2p, partner);
	if (sent < 0)
		return sent;
	if (heard || sent)
		partner->link->ops->flush(partner->link);
	received = zcoll_receive_progress(p2p, partner);
	if (received > 0)
		partner->link->ops->flush(partner->link);
	return received ?: heard || sent;
}

/* A rank with which we have no business is not listened to: its sends can wait. */
int zcoll_p2p_progress(struct zcoll_p2p *p2p)
{
	int at = p2p->first, moved = 0;

	if (unlikely(p2p->error))
		return 0;
	for (int i = 0; i < p2p->nr_partners; i++, at++) {
		int status;

		if (at == p2p->nr_partners)
			at = 0;
		if (!zcoll_has_business(p2p, &p2p->partners[at]))
			continue;
		status = attend(p2p, &p2p->partners[at]);
		if (status < 0)
			return status;
		moved |= status;
	}
	return p2p->misfit ? zcoll_receive_complain(p2p) : moved;
}

/* Ends the receives whose reads have stopped. Returns whether there were any. */
static bool drain(struct zcoll_p2p *p2p)
{
	struct zcoll_transfer *receive, *next;
	bool any = false;

	list_for_each_safe(receive, next, &p2p->draining, link) {
		struct zcoll_link *link =
			zcoll_partner_at(p2p, receive->from, receive->track)
				->link;

		if (link->ops->withdraw(link))
			continue;
		list_del(&receive->link);
		receive->done(receive, p2p->error);
		any = true;
	}
	return any;
}

bool zcoll_p2p_cancel(struct zcoll_p2p *p2p, int err)
{
	struct zcoll_transfer *transfer, *next;

	if (p2p->error)
		return drain(p2p);
	p2p->error = err;
	for (int i = 0; i < p2p->nr_partners; i++) {
		struct zcoll_link *link = p2p->partners[i].link;

		transfer = link ? link->ops->withdraw(link) : NULL;
		if (transfer) {
			list_del(&transfer->link);
			list_add(&p2p->draining, &transfer->link);
		}
	}
	/* The partners' lists are left to dangle: nothing reads them again. */
	forget_messages(p2p);
	list_for_each_safe(transfer, next, &p2p->transfers, link) {
		if (transfer->loan) {
			struct zcoll_link *link =
				zcoll_partner_at(p2p, transfer->peer,
						 transfer->track)
					->link;

			link->ops->reclaim(link, transfer);
		}
		transfer->done(transfer, err);
	}
	list_init(&p2p->transfers);
	return true;
}

void zcoll_p2p_count(const struct zcoll_p2p *p2p, struct zcoll_stats *stats)
{
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		stats->bytes[path] += load_relaxed(&p2p->bytes[path]);
	stats->staged += load_relaxed(&p2p->staged);
}

void zcoll_p2p_close(struct zcoll_p2p *p2p)
{
	zcoll_p2p_cancel(p2p, -ESHUTDOWN);
	zcoll_hub_close(p2p->hub);
	free_partners(p2p);
}

void zcoll_p2p_release(struct zcoll_p2p *p2p, bool with_arena)
{
	zcoll_hub_release(p2p->hub, with_arena);
	free(p2p);
}
