// SPDX-License-Identifier: MIT
/*
 * Agreement on the survivors of a communicator that spans nodes.
 *
 * The ranks of a node tell each other how to reach their next communicators, and
 * follow a leader: the lowest of them that has not gone. Only leaders talk to other
 * nodes. Each reports on the ranks of its own, and says which of them follow it.
 *
 * Once a leader has heard of all ranks that have not gone, or its time is up, it
 * proposes a list: the ranks that it has heard of. It proposes again whenever that
 * list changes. It decides when everyone on its list follows a leader that has
 * proposed the same, or when a rank that has not gone tells it of a decision. A
 * follower takes the decision only from its own leader. A rank that has decided
 * gives its decision to whoever writes to it later, even after it has returned. Each
 * message holds all of a rank's state, so it can be repeated after a connection has
 * been lost.
 *
 * Deaths only shorten lists, and a rank that has decided neither proposes nor
 * follows anew. So ranks that live cannot decide differently, whenever another
 * dies. The list may hold a rank that has died or stopped since. The new
 * communicator then fails, and is shrunk in turn.
 *
 * Time is counted in epochs. A rank whose timeout passes starts the next epoch,
 * and all that hear of it follow at once. A leader that has not joined an epoch
 * after a part of it is passed over. Since it may also stop after joining, the next
 * rank, its deputy, reports too from then on. A rank that is two epochs behind is left off
 * the list until it is heard again. So silence alone expels nobody before the rest
 * have agreed, and a network outage that ends in time costs no rank. Only epochs can
 * make decisions differ, and the new communicator's first round compares them.
 */
#include <stdlib.h>

#include "comm/shrink/protocol.h"
#include "p2p/peer_status.h"

/*
 * Lists that still differ by this epoch come from leaders that reach some others but
 * not all. From then on a leader drops for good whomever a proposal lacks.
 */
#define STRICT_EPOCH 3

static bool is_out(const struct shrink *shrink, int rank)
{
	return shrink->ranks[rank].gone || shrink->ranks[rank].dropped;
}

/* Whether @rank has kept up well enough to be a leader, or to be waited for. */
static bool keeps_up(const struct shrink *shrink, int rank)
{
	return !is_out(shrink, rank) &&
	       shrink->ranks[rank].heard >= shrink->msg.epoch;
}

static void enter_epoch(struct shrink *shrink, uint32_t epoch)
{
	shrink->msg.epoch = epoch;
	shrink->ranks[shrink->comm->rank].heard = epoch + 1;
	shrink->epoch_at = shrink->waiter.now;
	shrink->waiter.deadline =
		time_add(shrink->waiter.now, shrink->timeout_ns);
}

static void take_decision(struct shrink *shrink, int rank,
			  const struct msg *msg)
{
	const char *list = list_of(shrink, msg);
	int size = 0;

	if (list[shrink->comm->rank]) {
		if (is_out(shrink, rank) ||
		    (!leads(shrink) && (int)shrink->msg.leader != rank))
			return;
		for (int i = 0; i < shrink->comm->size; i++)
			shrink->ranks[i].addr = addrs_of(msg)[i];
		memcpy(shrink->list, list, shrink->comm->size);
		shrink->msg.too_late = msg->too_late;
		shrink->msg.stage = DECIDED;
		return;
	}
	shrink->ranks[rank].dropped = true;
	for (int i = 0; i < shrink->comm->size; i++) {
		shrink->ranks[i].dropped |= list[i];
		size += !!list[i];
	}
	if (size > shrink->nr_without_us)
		shrink->nr_without_us = size;
}

static void drop_missing(struct shrink *shrink, int rank, const char *list)
{
	if (!list[shrink->comm->rank]) {
		shrink->ranks[rank].dropped = true;
		return;
	}
	for (int i = 0; i < shrink->comm->size; i++)
		shrink->ranks[i].dropped |= !list[i];
}

static void hear_of(struct shrink *shrink, int rank, uint32_t heard,
		    const struct addr *addr)
{
	if (heard <= shrink->ranks[rank].heard)
		return;
	shrink->ranks[rank].heard = heard;
	shrink->ranks[rank].addr = *addr;
}

/* We learn of our own node's ranks from themselves. */
static void take_reports(struct shrink *shrink, int node, const struct msg *msg)
{
	const struct report *report = reports_of(msg);

	if (node == node_of(shrink, shrink->comm->rank))
		return;
	for_each_rank_of(shrink, node, rank) {
		hear_of(shrink, rank, report->heard, &report->addr);
		shrink->ranks[rank].gone |= report->gone;
		report++;
	}
}

static void take_msg(struct shrink *shrink, int rank, const struct msg *msg)
{
	if (msg->stage == DECIDED)
		take_decision(shrink, rank, msg);
	if (msg->stage == DECIDED || shrink->ranks[rank].dropped)
		return;
	shrink->msg.too_late |= msg->too_late;
	if (msg->epoch > shrink->msg.epoch)
		enter_epoch(shrink, msg->epoch);
	hear_of(shrink, rank, msg->epoch + 1, &msg->addr);
	if (msg->stage != FOLLOWING)
		take_reports(shrink, node_of(shrink, rank), msg);
	if (msg->stage == PROPOSED && msg->firm && msg->epoch >= STRICT_EPOCH &&
	    leads(shrink))
		drop_missing(shrink, rank, list_of(shrink, msg));
}

/* Returns whether there was any news. */
static bool receive_msgs(struct shrink *shrink)
{
	bool any = zcoll_shrink_check_contacts(shrink);
	const struct contact *contact;

	/* A rank may leave right after its messages, so they count first. */
	while (shrink->msg.stage != DECIDED &&
	       (contact = zcoll_shrink_receive(shrink))) {
		take_msg(shrink, contact->rank, msg_of(contact));
		any = true;
	}
	list_for_each(contact, &shrink->contacts, link)
		shrink->ranks[contact->rank].gone |= contact->gone;
	return any;
}

static void choose_leader(struct shrink *shrink)
{
	int self = shrink->comm->rank;
	bool patient = !has_passed(shrink, shrink->epoch_at, GRACE);

	for_each_rank_of(shrink, node_of(shrink, self), rank) {
		if (rank != self && !(keeps_up(shrink, rank) &&
				      (patient || shrink->ranks[rank].heard >
							  shrink->msg.epoch)))
			continue;
		if (rank == self && !leads(shrink))
			shrink->leading_at = shrink->waiter.now;
		shrink->msg.leader = rank;
		return;
	}
}

static bool is_deputy(const struct shrink *shrink)
{
	int self = shrink->comm->rank;

	if (!has_passed(shrink, shrink->epoch_at, GRACE))
		return false;
	for_each_rank_of(shrink, node_of(shrink, self), rank)
		if (rank != (int)shrink->msg.leader && !is_out(shrink, rank) &&
		    shrink->ranks[rank].heard > shrink->msg.epoch)
			return rank == self;
	return false;
}

static bool follows_us(const struct shrink *shrink, int rank)
{
	const struct msg *msg = msg_of(shrink->ranks[rank].contact);

	return rank == shrink->comm->rank ||
	       (msg && msg->stage == FOLLOWING &&
		(int)msg->leader == shrink->comm->rank &&
		msg->epoch == shrink->msg.epoch);
}

static void make_reports(struct shrink *shrink)
{
	struct report *report = shrink->reports;

	shrink->settled = true;
	for_each_rank_of(shrink, node_of(shrink, shrink->comm->rank), rank) {
		const struct rank_state *state = &shrink->ranks[rank];

		*report = (struct report){ state->addr, state->heard,
					   state->gone,
					   follows_us(shrink, rank) };
		shrink->settled &= report->follows || !keeps_up(shrink, rank);
		report++;
	}
}

static void make_list(struct shrink *shrink)
{
	const struct zcoll_comm *comm = shrink->comm;
	struct msg *ours = &shrink->msg;
	bool complete = true;
	int size = 0;

	for (int rank = 0; rank < comm->size; rank++) {
		shrink->list[rank] = (char)(rank == comm->rank ||
					    (shrink->ranks[rank].heard &&
					     keeps_up(shrink, rank)));
		complete &= shrink->list[rank] || is_out(shrink, rank);
		size += shrink->list[rank];
	}
	/* A few ranks that were cut off while we waited must not end the job. */
	if (shrink->nr_without_us >= size)
		ours->too_late = true;
	ours->stage = complete || ours->epoch || ours->too_late ? PROPOSED :
								  REPORTING;
	/* A new leader needs time to find the others. */
	ours->firm = ours->stage == PROPOSED &&
		     (complete || ours->too_late ||
		      has_passed(shrink, shrink->leading_at, FIRM));
}

/* Marks in @covered the ranks that @reports say follow their leader on @node. */
static void cover(const struct shrink *shrink, int node,
		  const struct report *reports, char *covered)
{
	for_each_rank_of(shrink, node, rank)
		covered[rank] |= (char)(reports++)->follows;
}

static bool is_agreed(const struct shrink *shrink)
{
	const struct contact *contact;
	int size = shrink->comm->size;

	memset(shrink->covered, 0, size);
	cover(shrink, node_of(shrink, shrink->comm->rank), shrink->reports,
	      shrink->covered);
	list_for_each(contact, &shrink->contacts, link) {
		const struct msg *msg = msg_of(contact);

		if (msg && msg->stage == PROPOSED &&
		    shrink->list[contact->rank] &&
		    msg->too_late == shrink->msg.too_late &&
		    !memcmp(list_of(shrink, msg), shrink->list, size))
			cover(shrink, node_of(shrink, contact->rank),
			      reports_of(msg), shrink->covered);
	}
	for (int rank = 0; rank < size; rank++)
		if (shrink->list[rank] && !shrink->covered[rank])
			return false;
	return true;
}

static void advance(struct shrink *shrink)
{
	/* This follows the check for ranks that have gone, which tell us first. */
	int nr_without_us = zcoll_net_context_nr_without_us(
		shrink->comm->multinode->net_context);
	struct msg *ours = &shrink->msg;

	if (nr_without_us > shrink->nr_without_us)
		shrink->nr_without_us = nr_without_us;
	if (shrink->waiter.now >= shrink->waiter.deadline)
		enter_epoch(shrink, ours->epoch + 1);
	if (ours->stage == ABSENT && shrink->nr_without_us)
		ours->too_late = true;
	choose_leader(shrink);
	ours->stage = FOLLOWING;
	ours->firm = false;
	if (leads(shrink)) {
		make_reports(shrink);
		make_list(shrink);
	} else if (is_deputy(shrink)) {
		make_reports(shrink);
		ours->stage = REPORTING;
	}
	/* Send our proposal even if we can decide: others need it to decide. */
	zcoll_shrink_send(shrink);
	if (ours->firm && is_agreed(shrink))
		ours->stage = DECIDED;
}

static int look(struct zcoll_waiter *waiter)
{
	struct shrink *shrink = container_of(waiter, struct shrink, waiter);
	bool moved = zcoll_net_poll(), due = zcoll_waiter_probes(waiter);

	/* The parts of an epoch end with no wakeup. */
	if (due || shrink->msg.stage == ABSENT)
		waiter->next_probe = min_size(
			waiter->next_probe,
			time_add(waiter->now, shrink->timeout_ns / GRACE));
	moved |= receive_msgs(shrink) || shrink->msg.stage == ABSENT;
	if (shrink->msg.stage != DECIDED && (moved || due))
		advance(shrink);
	if (shrink->error || shrink->msg.stage == DECIDED)
		return shrink->error ?: zcoll_shrink_announce(shrink);
	return moved ? ZCOLL_MOVING : ZCOLL_WAITING;
}

static int agree(struct shrink *shrink, struct zcoll_rank_addr *survivors)
{
	struct zcoll_comm *old = shrink->comm;
	int size = 0, err;

	old->multinode->shrunk = true;
	shrink->ranks[old->rank].addr = shrink->msg.addr;
	for_each_rank_of(shrink, node_of(shrink, old->rank), rank) {
		zcoll_shrink_contact(shrink, rank);
		/* Or our first messages would name a leader that we know is dead. */
		shrink->ranks[rank].gone = zcoll_peer_status(old, rank) ==
					   -ECONNRESET;
	}
	zcoll_waiter_init(&shrink->waiter, old->node, look, shrink->timeout_ns);
	enter_epoch(shrink, 0);
	choose_leader(shrink);
	err = zcoll_waiter_run(&shrink->waiter);
	if (err || shrink->msg.too_late)
		return err;
	for (int rank = 0; rank < old->size; rank++) {
		const struct addr *addr = &shrink->ranks[rank].addr;

		if (shrink->list[rank])
			survivors[size++] =
				(struct zcoll_rank_addr){ rank, addr->shm_addr,
							  addr->net_context };
	}
	return size;
}

int zcoll_multinode_survivors(struct zcoll_comm *old,
			      const struct zcoll_parts *parts,
			      struct zcoll_rank_addr *survivors)
{
	struct shrink shrink = {
		.timeout_ns = parts->node->settings.timeout_ns,
		.comm = old,
		.msg.leader = UINT32_MAX,
		.msg.addr = { zcoll_net_context_id(parts->net_context),
			      parts->node->shm_addr },
		.contacts = LIST_INIT(shrink.contacts),
	};
	int size;

	if (old->multinode->shrunk)
		return 0;
	shrink.ranks = calloc(old->size, sizeof(*shrink.ranks));
	shrink.reports = calloc(old->node->size, sizeof(*shrink.reports));
	shrink.list = calloc(2, old->size);
	if (shrink.ranks && shrink.reports && shrink.list) {
		shrink.covered = shrink.list + old->size;
		size = agree(&shrink, survivors);
	} else {
		size = zcoll_no_memory();
	}
	zcoll_shrink_free_contacts(&shrink);
	free(shrink.list);
	free(shrink.reports);
	free(shrink.ranks);
	return size;
}
