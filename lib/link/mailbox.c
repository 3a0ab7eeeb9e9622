// SPDX-License-Identifier: MIT
/* The life of a mailbox, and the order in which its work is done. */
#include <stdlib.h>

#include "link/hub.h"
#include "link/partner.h"
#include "link/rdma.h"
#include "link/tcp.h"
#include "rdma/fabric.h"

static void forget_messages(struct zcoll_mailbox *mailbox)
{
	zcoll_match_reset(&mailbox->matcher);
	zcoll_queues_reset(&mailbox->offers);
}

static int create_hub(const struct zcoll_mailbox_setup *setup,
		      struct zcoll_mailbox *mailbox)
{
	struct zcoll_mailbox_setup node = *setup;

	if (setup->dock) {
		node.rank = setup->local[setup->rank];
		for (int rank = 0; rank < setup->size; rank++)
			node.size -= setup->local[rank] < 0;
	}
	return zcoll_hub_create(&node, mailbox->bytes, &mailbox->hub);
}

static void free_partners(struct zcoll_mailbox *mailbox)
{
	for (int i = 0; i < mailbox->nr_partners; i++) {
		struct zcoll_link *link = mailbox->partners[i].link;

		if (link && link->ops->destroy)
			link->ops->destroy(link);
	}
	free(mailbox->partners);
	mailbox->partners = NULL;
}

/* Both ends must choose the same kind, from their two records and the rail. */
static int create_far_link(const struct zcoll_mailbox_setup *setup, int rank,
			   int rail, struct zcoll_mailbox *mailbox,
			   struct zcoll_link **link)
{
	if (zcoll_share_fabric(&setup->records[setup->rank],
			       &setup->records[rank]))
		*link = zcoll_rdma_link(setup, rank, rail, mailbox->bytes,
					&mailbox->staged);
	else
		*link = zcoll_tcp_link(setup->dock, rank, rail, mailbox->bytes);
	return *link ? 0 : zcoll_no_memory();
}

/* The hub comes last, since peers may read it from then on. */
static int create_links(const struct zcoll_mailbox_setup *setup,
			struct zcoll_mailbox *mailbox)
{
	int nr = setup->size * setup->nr_rails, err;

	mailbox->partners = calloc(nr, sizeof(*mailbox->partners));
	if (!mailbox->partners)
		return zcoll_no_memory();
	mailbox->bytes = setup->bytes;
	mailbox->size = setup->size;
	mailbox->nr_partners = nr;
	for (int i = 0; setup->dock && i < nr; i++) {
		int rank = i % setup->size, track = i / setup->size;

		if (setup->local[rank] >= 0)
			continue;
		err = create_far_link(
			setup, rank,
			setup->rails[rank * setup->nr_rails + track], mailbox,
			&mailbox->partners[i].link);
		if (err)
			return err;
	}
	err = create_hub(setup, mailbox);
	for (int rank = 0; !err && rank < setup->size; rank++)
		if (!mailbox->partners[rank].link)
			mailbox->partners[rank].link = zcoll_hub_link(
				mailbox->hub,
				setup->dock ? setup->local[rank] : rank);
	return err;
}

int zcoll_mailbox_create(const struct zcoll_mailbox_setup *setup,
			 struct zcoll_mailbox **result)
{
	struct zcoll_mailbox *mailbox = calloc(1, sizeof(*mailbox));
	int err;

	if (!mailbox)
		return zcoll_no_memory();
	err = create_links(setup, mailbox);
	if (err) {
		free_partners(mailbox);
		free(mailbox);
		return err;
	}
	mailbox->rank = setup->rank;
	mailbox->stream = setup->stream;
	mailbox->stream_min = setup->tuning.stream_min;
	list_init(&mailbox->transfers);
	list_init(&mailbox->draining);
	forget_messages(mailbox);
	for (int i = 0; i < mailbox->nr_partners; i++) {
		struct zcoll_partner *partner = &mailbox->partners[i];

		partner->rank = i % setup->size;
		partner->track = i / setup->size;
		list_init(&partner->unsent);
		list_init(&partner->streaming);
		list_init(&partner->fetching);
		list_init(&partner->replying);
		list_init(&partner->streamed);
	}
	*result = mailbox;
	return 0;
}

int zcoll_mailbox_prepare(struct zcoll_mailbox *mailbox)
{
	int err = 0;

	for (int i = 0; !err && i < mailbox->nr_partners; i++) {
		struct zcoll_link *link = mailbox->partners[i].link;

		if (link)
			err = link->ops->prepare(link);
	}
	return err;
}

int zcoll_mailbox_connect(struct zcoll_mailbox *mailbox)
{
	int err = 0;

	for (int i = 0; !err && i < mailbox->nr_partners; i++) {
		struct zcoll_link *link = mailbox->partners[i].link;

		if (link)
			err = link->ops->connect(link);
	}
	return err;
}

void zcoll_mailbox_post(struct zcoll_mailbox *mailbox,
			struct zcoll_transfer *transfer)
{
	if (unlikely(mailbox->error)) {
		transfer->done(transfer, mailbox->error);
		return;
	}
	transfer->moved = 0;
	transfer->loan = NULL;
	list_init(&transfer->turn);
	list_add_tail(&mailbox->transfers, &transfer->link);
	if (transfer->direction == ZCOLL_SEND)
		zcoll_send_post(mailbox, transfer);
	else
		zcoll_receive_post(mailbox, transfer);
}

bool zcoll_mailbox_awaits(const struct zcoll_mailbox *mailbox, int rank)
{
	if (mailbox->error)
		return false;
	if (rank == ZCOLL_ANY_SOURCE)
		return mailbox->unaddressed;
	for (int i = rank; i < mailbox->nr_partners; i += mailbox->size)
		if (mailbox->partners[i].pending)
			return true;
	return false;
}

/* Sends go out before a long fetch, so that the partner has work meanwhile. */
static int attend(struct zcoll_mailbox *mailbox, struct zcoll_partner *partner)
{
	int heard, sent, received;

	heard = zcoll_receive_listen(mailbox, partner);
	if (heard < 0)
		return heard;
	sent = zcoll_send_progress(mailbox, partner);
	if (sent < 0)
		return sent;
	if (heard || sent)
		partner->link->ops->flush(partner->link);
	received = zcoll_receive_progress(mailbox, partner);
	if (received > 0)
		partner->link->ops->flush(partner->link);
	return received ?: heard || sent;
}

/* A rank with which we have no business is not listened to: its sends can wait. */
int zcoll_mailbox_progress(struct zcoll_mailbox *mailbox)
{
	int at = mailbox->first, moved = 0;

	if (unlikely(mailbox->error))
		return 0;
	for (int i = 0; i < mailbox->nr_partners; i++, at++) {
		int status;

		if (at == mailbox->nr_partners)
			at = 0;
		if (!zcoll_has_business(mailbox, &mailbox->partners[at]))
			continue;
		status = attend(mailbox, &mailbox->partners[at]);
		if (status < 0)
			return status;
		moved |= status;
	}
	return mailbox->misfit ? zcoll_receive_complain(mailbox) : moved;
}

/* Ends the receives whose reads have stopped. Returns whether there were any. */
static bool drain(struct zcoll_mailbox *mailbox)
{
	struct zcoll_transfer *receive, *next;
	bool any = false;

	list_for_each_safe(receive, next, &mailbox->draining, link) {
		struct zcoll_link *link =
			zcoll_partner_at(mailbox, receive->from, receive->track)
				->link;

		if (link->ops->withdraw(link))
			continue;
		list_del(&receive->link);
		receive->done(receive, mailbox->error);
		any = true;
	}
	return any;
}

bool zcoll_mailbox_cancel(struct zcoll_mailbox *mailbox, int err)
{
	struct zcoll_transfer *transfer, *next;

	if (mailbox->error)
		return drain(mailbox);
	mailbox->error = err;
	for (int i = 0; i < mailbox->nr_partners; i++) {
		struct zcoll_link *link = mailbox->partners[i].link;

		transfer = link ? link->ops->withdraw(link) : NULL;
		if (transfer) {
			list_del(&transfer->link);
			list_add(&mailbox->draining, &transfer->link);
		}
	}
	/* The partners' lists are left to dangle: nothing reads them again. */
	forget_messages(mailbox);
	list_for_each_safe(transfer, next, &mailbox->transfers, link) {
		if (transfer->loan) {
			struct zcoll_link *link =
				zcoll_partner_at(mailbox, transfer->peer,
						 transfer->track)
					->link;

			link->ops->reclaim(link, transfer);
		}
		transfer->done(transfer, err);
	}
	list_init(&mailbox->transfers);
	return true;
}

void zcoll_mailbox_count(const struct zcoll_mailbox *mailbox,
			 struct zcoll_stats *stats)
{
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		stats->bytes[path] += load_relaxed(&mailbox->bytes[path]);
	stats->staged += load_relaxed(&mailbox->staged);
}

void zcoll_mailbox_close(struct zcoll_mailbox *mailbox)
{
	zcoll_mailbox_cancel(mailbox, -ESHUTDOWN);
	zcoll_hub_close(mailbox->hub);
	free_partners(mailbox);
}

void zcoll_mailbox_release(struct zcoll_mailbox *mailbox, bool with_arena)
{
	zcoll_hub_release(mailbox->hub, with_arena);
	free(mailbox);
}
