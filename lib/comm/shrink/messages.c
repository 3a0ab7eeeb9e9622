// SPDX-License-Identifier: MIT
/* Whom a rank talks to in a shrink across nodes, and what it sends to each. */
#include <stdlib.h>

#include "comm/shrink/protocol.h"

_Static_assert(sizeof(struct msg) +
			       ZCOLL_MAX_RANKS * (sizeof(struct addr) + 1) <=
		       ZCOLL_MAX_SHRINK_BYTES,
	       "a frame holds a decision");

static struct zcoll_net_context *net_context_of(const struct shrink *shrink)
{
	return shrink->comm->multinode->net_context;
}

struct contact *zcoll_shrink_contact(struct shrink *shrink, int rank)
{
	struct contact *contact = shrink->ranks[rank].contact;

	if (contact || rank == shrink->comm->rank)
		return contact;
	contact = calloc(1, sizeof(*contact));
	if (!contact ||
	    zcoll_net_context_add_peer(net_context_of(shrink), rank)) {
		free(contact);
		shrink->error = zcoll_no_memory();
		return NULL;
	}
	contact->rank = rank;
	list_add_tail(&shrink->contacts, &contact->link);
	shrink->ranks[rank].contact = contact;
	return contact;
}

void zcoll_shrink_free_contacts(struct shrink *shrink)
{
	struct contact *contact, *next;

	list_for_each_safe(contact, next, &shrink->contacts, link) {
		zcoll_rx_buffer_free(contact->latest);
		free(contact);
	}
}

bool zcoll_shrink_check_contacts(struct shrink *shrink)
{
	struct contact *contact;
	bool any = false;

	list_for_each(contact, &shrink->contacts, link) {
		unsigned int losses = contact->losses;

		if (contact->gone)
			continue;
		contact->gone = !zcoll_net_context_reconnect(
			net_context_of(shrink), contact->rank,
			&contact->losses);
		if (contact->losses != losses)
			contact->sent = 0;
		any |= contact->gone || contact->losses != losses;
	}
	return any;
}

static size_t length_of(const struct shrink *shrink, enum stage stage, int rank)
{
	size_t size = shrink->comm->size, len = sizeof(struct msg);

	if (stage == DECIDED)
		len += size * sizeof(struct addr);
	else if (stage != FOLLOWING)
		len += nr_ranks_of(shrink, node_of(shrink, rank)) *
		       sizeof(struct report);
	return stage >= PROPOSED ? len + size : len;
}

static bool is_well_formed(const struct shrink *shrink,
			   const struct zcoll_rx_buffer *rx)
{
	const struct msg *msg = (const void *)rx->payload;
	int rank = (int)rx->frame.from;

	return rx->frame.bytes >= sizeof(*msg) && msg->stage != ABSENT &&
	       msg->stage <= DECIDED &&
	       msg->leader < (uint32_t)shrink->comm->size &&
	       node_of(shrink, (int)msg->leader) == node_of(shrink, rank) &&
	       rx->frame.bytes == length_of(shrink, msg->stage, rank);
}

const struct contact *zcoll_shrink_receive(struct shrink *shrink)
{
	struct zcoll_rx_buffer *rx;

	while ((rx = zcoll_net_context_take_shrink(net_context_of(shrink)))) {
		struct contact *contact =
			is_well_formed(shrink, rx) ?
				zcoll_shrink_contact(shrink,
						     (int)rx->frame.from) :
				NULL;

		if (contact) {
			zcoll_rx_buffer_free(contact->latest);
			contact->latest = rx;
			return contact;
		}
		zcoll_rx_buffer_free(rx);
	}
	return NULL;
}

/* Returns the lowest rank of @node that may still take part, or -1. */
static int first_of(const struct shrink *shrink, int node)
{
	for_each_rank_of(shrink, node, rank)
		if (!shrink->ranks[rank].gone && !shrink->ranks[rank].dropped)
			return rank;
	return -1;
}

static bool has_heard_of(const struct shrink *shrink, int node)
{
	for_each_rank_of(shrink, node, rank)
		if (shrink->ranks[rank].heard && !shrink->ranks[rank].gone &&
		    msg_of(shrink->ranks[rank].contact))
			return true;
	return false;
}

/*
 * A leader writes to the first rank of each node. So two leaders miss each other
 * only if both have passed over such a rank, and only such a one searches further.
 */
static void find_leaders(struct shrink *shrink)
{
	int self = shrink->comm->rank;
	bool searches = leads(shrink) &&
			first_of(shrink, node_of(shrink, self)) != self &&
			has_passed(shrink, shrink->leading_at, SEARCH);
	const struct contact *contact;

	for (int node = 0; node < topology_of(shrink)->nr_nodes; node++) {
		int first = first_of(shrink, node);

		if (first >= 0)
			zcoll_shrink_contact(shrink, first);
		if (first >= 0 && searches && !has_heard_of(shrink, node))
			for_each_rank_of(shrink, node, rank)
				zcoll_shrink_contact(shrink, rank);
	}
	list_for_each(contact, &shrink->contacts, link)
		if (msg_of(contact))
			zcoll_shrink_contact(shrink,
					     (int)msg_of(contact)->leader);
}

/* A rank of another node counts as a leader until it says otherwise. */
static bool wants_reports(const struct shrink *shrink,
			  const struct contact *contact)
{
	bool remote = node_of(shrink, contact->rank) !=
		      node_of(shrink, shrink->comm->rank);
	const struct msg *msg = msg_of(contact);

	if (shrink->msg.stage == FOLLOWING || (!remote && !leads(shrink)))
		return false;
	return msg ? (int)msg->leader == contact->rank : remote;
}

/* A message, with digests of all of it and of what may never be held back. */
struct draft {
	struct zcoll_iov iovs[3];
	struct zcoll_buf buf;
	uint64_t digest, head;
};

static void append(struct draft *draft, void *data, size_t len)
{
	zcoll_buf_append(&draft->buf, draft->iovs, data, len);
	draft->digest = hash_mix(draft->digest, hash_text(data, len)) | 1;
}

static void make_draft(struct shrink *shrink, struct msg *msg,
		       struct draft *draft)
{
	*draft = (struct draft){ .head = hash_mix(msg->epoch, msg->leader) };
	append(draft, msg, sizeof(*msg));
	if (msg->stage != FOLLOWING)
		append(draft, shrink->reports,
		       shrink->comm->node->size * sizeof(*shrink->reports));
	if (msg->stage != PROPOSED)
		return;
	append(draft, shrink->list, shrink->comm->size);
	/* Or the others could decide on a list that we have given up. */
	if (msg->epoch)
		draft->head ^= hash_text(shrink->list, shrink->comm->size);
}

/*
 * Ranks that are not on the list get the message too, as they may still come. While
 * a leader waits for ranks of its node, it does not report each one that arrives.
 */
void zcoll_shrink_send(struct shrink *shrink)
{
	struct msg head = shrink->msg;
	struct draft brief, full;
	struct contact *contact;

	if (shrink->msg.stage != FOLLOWING)
		find_leaders(shrink);
	head.stage = FOLLOWING;
	head.firm = false;
	make_draft(shrink, &head, &brief);
	make_draft(shrink, &shrink->msg, &full);
	list_for_each(contact, &shrink->contacts, link) {
		bool reports = wants_reports(shrink, contact);
		const struct draft *draft = reports ? &full : &brief;

		if (contact->gone || contact->sent == draft->digest ||
		    (reports && !shrink->settled && contact->sent &&
		     contact->sent_head == draft->head &&
		     !has_passed(shrink, contact->sent_at, GRACE)))
			continue;
		zcoll_net_context_send_shrink(net_context_of(shrink),
					      contact->rank, &draft->buf);
		contact->sent = draft->digest;
		contact->sent_head = draft->head;
		contact->sent_at = shrink->waiter.now;
	}
}

/* Whether @contact may be waiting for us, and not for a leader that has told us. */
static bool awaits_us(const struct shrink *shrink,
		      const struct contact *contact)
{
	const struct msg *msg = msg_of(contact);

	if (contact->gone || (msg && msg->stage == DECIDED))
		return false;
	return leads(shrink) || (msg && msg->leader != shrink->msg.leader);
}

/*
 * A rank that comes later could not ask, once the survivors have left, and would go
 * on alone. So they take turns to tell the ranks that are left out.
 */
static void tell_the_excluded(struct shrink *shrink)
{
	int self = shrink->comm->rank, place = 0, nr_listed = 0, turn = 0;

	for (int rank = 0; rank < shrink->comm->size; rank++) {
		place += rank < self && shrink->list[rank];
		nr_listed += !!shrink->list[rank];
	}
	for (int rank = 0; rank < shrink->comm->size; rank++) {
		if (shrink->list[rank])
			continue;
		if (turn == place && !shrink->ranks[rank].gone)
			zcoll_net_context_exclude(net_context_of(shrink), rank);
		if (++turn == nr_listed)
			turn = 0;
	}
}

int zcoll_shrink_announce(struct shrink *shrink)
{
	size_t len = length_of(shrink, DECIDED, shrink->comm->rank);
	struct msg *decision = malloc(len);
	const struct contact *contact;
	struct addr *addrs;
	char *list;

	if (!decision)
		return zcoll_no_memory();
	*decision = shrink->msg;
	addrs = (struct addr *)(decision + 1);
	for (int rank = 0; rank < shrink->comm->size; rank++)
		addrs[rank] = shrink->ranks[rank].addr;
	list = (char *)(addrs + shrink->comm->size);
	memcpy(list, shrink->list, shrink->comm->size);
	zcoll_net_context_decide(net_context_of(shrink), decision, len, list);
	/* These came too early for the net context to answer. */
	while (zcoll_shrink_receive(shrink))
		continue;
	list_for_each(contact, &shrink->contacts, link)
		if (awaits_us(shrink, contact))
			zcoll_net_context_send_shrink(net_context_of(shrink),
						      contact->rank, NULL);
	tell_the_excluded(shrink);
	return 0;
}
