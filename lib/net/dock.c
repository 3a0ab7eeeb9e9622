// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/lock.h"
#include "net/dock.h"
#include "net/remote.h"

/*
 * How long a bare reset of the carrier waits for TCP to bring its reason, and how
 * long a process whose end of a connection was closed has to take a new call.
 */
#define DOUBT_NS NSEC_PER_SEC

/**
 * struct strand - a line's share of one rail
 * @remote: the rank's process; NULL for our own rank
 * @losses: its count when we were moored. Once that has grown, packets may be
 *          missing, so no later connection may carry more of them.
 * @credit: see zcoll_dock_credit()
 * @packets: deliveries
 */
struct strand {
	struct zcoll_remote *remote;
	unsigned int losses;
	uint64_t credit;
	struct list packets;
};

/**
 * struct line
 * @strands: by rail
 * @dock: the rank's
 * @attending: we have asked it for news
 * @left: it has closed its dock
 * @sent: packets, on all rails
 * @received: likewise
 * @due: how many it had sent when it left; that news may overtake them
 * @notes: deliveries
 * @severed: why the carrier cannot reach it, or 0
 * @severed_rail: where
 * @doubt_until: a better reason may come till then
 */
struct line {
	struct strand strands[ZCOLL_MAX_RAILS];
	uint64_t dock;
	bool attending, left;
	uint64_t sent, received, due;
	struct list notes;
	int severed, severed_rail;
	uint64_t doubt_until;
};

/* Set once; @message comes first. */
struct failure {
	int error;
	char message[ZCOLL_MESSAGE_SIZE];
};

/* Under zcoll_net.lock. @early holds deliveries until there are @lines. */
struct zcoll_dock {
	uint64_t id;
	struct list link;
	int rank, size, nr_rails;
	bool by_tcp;
	struct line *lines;
	struct list early;
	struct failure ours, heard;
};

static bool is_lost(const struct strand *strand)
{
	return strand->remote->state == ZCOLL_REMOTE_GONE ||
	       strand->remote->losses != strand->losses;
}

static struct list *inbox(struct line *line, int rail, uint32_t kind)
{
	return kind == ZCOLL_FRAME_NOTE ? &line->notes :
					  &line->strands[rail].packets;
}

struct zcoll_remote *zcoll_dock_remote(const struct zcoll_dock *dock, int rank,
				       int rail)
{
	return dock->lines[rank].strands[rail].remote;
}

void zcoll_dock_consign(struct zcoll_dock *dock, int rank,
			struct zcoll_frame *frame)
{
	struct line *line = &dock->lines[rank];

	frame->dock = line->dock;
	frame->from = dock->rank;
	frame->to = rank;
	line->sent += frame->kind == ZCOLL_FRAME_PACKET;
}

static void transmit(struct zcoll_dock *dock, int rank, int rail,
		     struct zcoll_frame *frame, const struct zcoll_buf *buf,
		     size_t offset)
{
	zcoll_dock_consign(dock, rank, frame);
	zcoll_remote_send(zcoll_dock_remote(dock, rank, rail), frame, buf,
			  offset);
}

/* One that has asked has an open connection; telling the rest costs little. */
static bool wants_news(const struct line *line)
{
	const struct zcoll_remote *remote = line->strands[0].remote;

	return remote && !line->left &&
	       (line->attending || remote->state == ZCOLL_REMOTE_OPEN);
}

static void send_failure(struct zcoll_dock *dock, int rank)
{
	const struct zcoll_buf text =
		zcoll_flat(dock->ours.message, strlen(dock->ours.message));
	struct zcoll_frame frame = {
		.kind = ZCOLL_FRAME_FAILED,
		.word = -dock->ours.error,
		.bytes = text.len,
	};

	transmit(dock, rank, 0, &frame, &text, 0);
}

static void record(struct failure *failure, int err, const char *text,
		   size_t len)
{
	if (failure->error)
		return;
	memcpy(failure->message, text,
	       min_size(len, sizeof(failure->message) - 1));
	store_release(&failure->error, err);
}

static struct zcoll_dock *find_dock(uint64_t id)
{
	struct zcoll_dock *dock;

	list_for_each(dock, &zcoll_net.docks, link) {
		if (dock->id == id) {
			list_del(&dock->link);
			list_add(&zcoll_net.docks, &dock->link);
			break;
		}
	}
	return dock;
}

static void answer_for_closed_dock(const struct zcoll_delivery *delivery)
{
	const struct zcoll_frame left = {
		.dock = delivery->frame.word,
		.kind = ZCOLL_FRAME_LEFT,
		.from = delivery->frame.to,
		.to = delivery->frame.from,
	};

	if (delivery->frame.kind == ZCOLL_FRAME_ATTEND)
		zcoll_remote_send(delivery->remote, &left, NULL, 0);
}

/* A credit by TCP may overtake a packet that the carrier brings. */
static void take_credit(struct strand *strand, uint64_t credit)
{
	if (credit > strand->credit)
		strand->credit = credit;
}

/* Returns whether the delivery has been kept. */
static bool deliver(struct zcoll_dock *dock, struct zcoll_delivery *delivery)
{
	const struct zcoll_frame *frame = &delivery->frame;
	int rail = delivery->remote->rail;
	struct line *line = NULL;

	if (frame->from < (uint32_t)dock->size)
		line = &dock->lines[frame->from];
	if (!line || line->strands[rail].remote != delivery->remote ||
	    (frame->kind == ZCOLL_FRAME_FAILED &&
	     frame->word - 1 >= ZCOLL_MAX_ERRNO)) {
		zcoll_remote_lose(delivery->remote, EPROTO);
		return false;
	}
	switch (frame->kind) {
	case ZCOLL_FRAME_ATTEND:
		if (dock->ours.error)
			send_failure(dock, (int)frame->from);
		return false;
	case ZCOLL_FRAME_FAILED:
		record(&dock->heard, -(int)frame->word, delivery->payload,
		       frame->bytes);
		return false;
	case ZCOLL_FRAME_LEFT:
		/* A closed dock answers too, and no longer knows the count. */
		if (!line->left)
			line->due = frame->word;
		line->left = true;
		return false;
	case ZCOLL_FRAME_CREDIT:
		take_credit(&line->strands[rail], frame->word);
		return false;
	case ZCOLL_FRAME_PACKET:
		take_credit(&line->strands[rail], frame->word);
		line->received++;
		break;
	}
	list_add_tail(inbox(line, rail, frame->kind), &delivery->link);
	return true;
}

void zcoll_dock_dispatch(struct zcoll_delivery *delivery)
{
	struct zcoll_dock *dock = find_dock(delivery->frame.dock);

	if (delivery->frame.kind == ZCOLL_FRAME_ADVICE) {
		if (zcoll_net.carrier)
			zcoll_net.carrier->hear(delivery->remote,
						&delivery->frame);
		zcoll_delivery_free(delivery);
	} else if (dock && !dock->lines) {
		list_add_tail(&dock->early, &delivery->link);
	} else if (!dock || !deliver(dock, delivery)) {
		if (!dock)
			answer_for_closed_dock(delivery);
		zcoll_delivery_free(delivery);
	}
}

static void dispatch_early(struct zcoll_dock *dock)
{
	struct zcoll_delivery *delivery, *next;

	list_for_each_safe(delivery, next, &dock->early, link)
		zcoll_dock_dispatch(delivery);
	list_init(&dock->early);
}

int zcoll_dock_open(struct zcoll_dock **result)
{
	struct zcoll_dock *dock = calloc(1, sizeof(*dock));
	int err = dock ? zcoll_net_get() : zcoll_no_memory();

	if (err) {
		free(dock);
		return err;
	}
	dock->id = zcoll_random();
	list_init(&dock->early);
	zcoll_lock(&zcoll_net.lock);
	list_add(&zcoll_net.docks, &dock->link);
	zcoll_unlock(&zcoll_net.lock);
	*result = dock;
	return 0;
}

static void empty(struct list *deliveries)
{
	struct zcoll_delivery *delivery, *next;

	list_for_each_safe(delivery, next, deliveries, link)
		zcoll_delivery_free(delivery);
}

static void untie(struct line *line)
{
	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++)
		if (line->strands[rail].remote)
			line->strands[rail].remote->nr_lines--;
}

void zcoll_dock_close(struct zcoll_dock *dock)
{
	zcoll_lock(&zcoll_net.lock);
	list_del(&dock->link);
	zcoll_net.nr_tcp_docks -= dock->by_tcp;
	dispatch_early(dock);
	for (int rank = 0; rank < dock->size; rank++) {
		struct line *line = &dock->lines[rank];
		struct zcoll_frame left = { .kind = ZCOLL_FRAME_LEFT,
					    .word = line->sent };

		if (wants_news(line))
			transmit(dock, rank, 0, &left, NULL, 0);
		for (int rail = 0; rail < dock->nr_rails; rail++)
			empty(&line->strands[rail].packets);
		empty(&line->notes);
		untie(line);
	}
	zcoll_unlock(&zcoll_net.lock);
	free(dock->lines);
	free(dock);
	zcoll_net_put();
}

uint64_t zcoll_dock_id(const struct zcoll_dock *dock)
{
	return dock->id;
}

void zcoll_dock_describe(const struct zcoll_dock *dock,
			 struct zcoll_record *record)
{
	record->contact = zcoll_net.self;
	record->dock = dock->id;
}

static int tie(struct line *line, const struct zcoll_record *ours,
	       const struct zcoll_record *theirs)
{
	for (int rail = 0; rail < ours->contact.nr_rails; rail++) {
		struct zcoll_remote *remote =
			zcoll_remote_get(theirs->contact.id, rail);

		if (!remote)
			return zcoll_no_memory();
		if (!remote->contact.nr_rails) {
			remote->contact = theirs->contact;
			remote->source = ours->contact.addresses[rail];
			remote->nearby = ours->node == theirs->node;
		}
		zcoll_remote_revive(remote);
		remote->nr_lines++;
		line->strands[rail].remote = remote;
		line->strands[rail].losses = remote->losses;
	}
	return 0;
}

int zcoll_dock_moor(struct zcoll_dock *dock, int rank, int size,
		    const struct zcoll_record *records)
{
	struct line *lines = calloc(size, sizeof(*lines));
	int err = lines ? 0 : zcoll_no_memory();

	zcoll_lock(&zcoll_net.lock);
	for (int i = 0; !err && i < size; i++) {
		const struct zcoll_contact *contact = &records[i].contact;

		lines[i].dock = records[i].dock;
		for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++)
			list_init(&lines[i].strands[rail].packets);
		list_init(&lines[i].notes);
		if (i == rank)
			continue;
		if (contact->id == zcoll_net.self.id)
			err = zcoll_error(
				-EOPNOTSUPP,
				"rank %d and rank %d are one process, which a job across nodes cannot have",
				rank, i);
		else
			err = tie(&lines[i], &records[rank], &records[i]);
	}
	if (err) {
		for (int i = 0; lines && i < size; i++)
			untie(&lines[i]);
		free(lines);
	} else {
		dock->rank = rank;
		dock->size = size;
		dock->nr_rails = records[rank].contact.nr_rails;
		dock->lines = lines;
		dispatch_early(dock);
	}
	zcoll_unlock(&zcoll_net.lock);
	return err;
}

void zcoll_dock_fail(struct zcoll_dock *dock, int err, const char *message)
{
	zcoll_lock(&zcoll_net.lock);
	if (!dock->ours.error) {
		record(&dock->ours, err, message, strlen(message));
		for (int rank = 0; rank < dock->size; rank++)
			if (wants_news(&dock->lines[rank]))
				send_failure(dock, rank);
	}
	zcoll_unlock(&zcoll_net.lock);
}

int zcoll_dock_heard(struct zcoll_dock *dock, const char **message)
{
	*message = dock->heard.message;
	return load_acquire(&dock->heard.error);
}

/* The lowest rail whose connection has been lost, or NULL. */
static const struct zcoll_remote *find_lost_rail(const struct line *line)
{
	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++) {
		const struct strand *strand = &line->strands[rail];

		if (!strand->remote || is_lost(strand))
			return strand->remote;
	}
	return NULL;
}

static bool has_open_rail(const struct line *line)
{
	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++) {
		const struct strand *strand = &line->strands[rail];

		if (strand->remote && !is_lost(strand) &&
		    strand->remote->state == ZCOLL_REMOTE_OPEN)
			return true;
	}
	return false;
}

/* Whether other rails may yet bring what was sent before @lost ended. */
static bool is_draining(const struct line *line,
			const struct zcoll_remote *lost)
{
	bool open = false;

	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++) {
		const struct zcoll_remote *remote = line->strands[rail].remote;

		if (!remote)
			break;
		open |= remote->carried;
		if (is_lost(&line->strands[rail]))
			continue;
		if (zcoll_remote_has_input(remote))
			return true;
		open |= remote->state == ZCOLL_REMOTE_OPEN;
	}
	return open && now_ns() - lost->gone_at < ZCOLL_SKEW_NS;
}

int zcoll_dock_fate(struct zcoll_dock *dock, int rank)
{
	const struct line *line = &dock->lines[rank];
	const struct zcoll_remote *lost;
	int fate = 0;

	zcoll_lock(&zcoll_net.lock);
	lost = find_lost_rail(line);
	if (line->left && line->received >= line->due)
		fate = -ESHUTDOWN;
	else if (lost && !is_draining(line, lost))
		fate = -lost->cause;
	zcoll_unlock(&zcoll_net.lock);
	return fate;
}

int zcoll_dock_lost_rail(struct zcoll_dock *dock, int rank)
{
	const struct line *line = &dock->lines[rank];
	const struct zcoll_remote *lost;
	int rail;

	zcoll_lock(&zcoll_net.lock);
	lost = find_lost_rail(line);
	rail = lost && has_open_rail(line) ? lost->rail : -1;
	zcoll_unlock(&zcoll_net.lock);
	return rail;
}

int zcoll_dock_dial_error(struct zcoll_dock *dock, int rank)
{
	const struct strand *strands = dock->lines[rank].strands;
	int cause = 0;

	zcoll_lock(&zcoll_net.lock);
	for (int rail = 0; !cause && rail < dock->nr_rails; rail++)
		if (strands[rail].remote && strands[rail].remote->wanted)
			cause = strands[rail].remote->dial_error;
	zcoll_unlock(&zcoll_net.lock);
	return cause;
}

void zcoll_dock_sever(struct zcoll_dock *dock, int rank, int rail, int cause)
{
	struct line *line = &dock->lines[rank];

	if (line->severed && (!line->doubt_until || rail != line->severed_rail))
		return;
	line->doubt_until =
		!line->severed && cause == ECONNRESET ? now_ns() + DOUBT_NS : 0;
	line->severed_rail = rail;
	line->severed = cause;
}

int zcoll_dock_severed(const struct zcoll_dock *dock, int rank, int *rail)
{
	const struct line *line = &dock->lines[rank];
	int cause;

	zcoll_lock(&zcoll_net.lock);
	cause = line->severed && now_ns() >= line->doubt_until ? line->severed :
								 0;
	if (cause && rail)
		*rail = line->severed_rail;
	zcoll_unlock(&zcoll_net.lock);
	return cause;
}

static void attend(struct zcoll_dock *dock, int rank)
{
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_ATTEND,
				     .word = dock->id };

	if (dock->lines[rank].attending)
		return;
	dock->lines[rank].attending = true;
	transmit(dock, rank, 0, &frame, NULL, 0);
}

void zcoll_dock_attend(struct zcoll_dock *dock, int rank)
{
	zcoll_lock(&zcoll_net.lock);
	attend(dock, rank);
	zcoll_unlock(&zcoll_net.lock);
}

/*
 * A reset comes from a process that has died, or from one whose kernel gave the
 * connection up while a link was down. The first refuses our next call, unless
 * its address has gone with it, as a container's does.
 */
static bool has_vanished(const struct zcoll_remote *remote)
{
	return remote->cause == ECONNRESET && remote->wanted &&
	       remote->state < ZCOLL_REMOTE_GREETED &&
	       now_ns() > remote->wanted_at + DOUBT_NS;
}

bool zcoll_dock_reconnect(struct zcoll_dock *dock, int rank,
			  unsigned int *losses)
{
	struct line *line = &dock->lines[rank];
	struct zcoll_remote *remote = line->strands[0].remote;
	bool gone;

	zcoll_lock(&zcoll_net.lock);
	if (!line->left) {
		zcoll_remote_revive(remote);
		line->attending &= *losses == remote->losses;
		attend(dock, rank);
	}
	*losses = remote->losses;
	gone = line->left || remote->final || has_vanished(remote);
	zcoll_unlock(&zcoll_net.lock);
	return !gone;
}

void zcoll_dock_connect(struct zcoll_dock *dock, int rank, int rail)
{
	zcoll_lock(&zcoll_net.lock);
	zcoll_net.nr_tcp_docks += !dock->by_tcp;
	dock->by_tcp = true;
	attend(dock, rank);
	zcoll_remote_dial(dock->lines[rank].strands[rail].remote);
	zcoll_unlock(&zcoll_net.lock);
}

int zcoll_dock_send(struct zcoll_dock *dock, int rank, int rail,
		    struct zcoll_frame *frame, const struct zcoll_buf *buf,
		    size_t offset)
{
	struct line *line = &dock->lines[rank];
	struct zcoll_remote *remote = line->strands[rail].remote;
	bool packet = frame->kind == ZCOLL_FRAME_PACKET;
	int err = 0;

	zcoll_lock(&zcoll_net.lock);
	attend(dock, rank);
	if (packet && (remote->state != ZCOLL_REMOTE_OPEN || remote->queued ||
		       is_lost(&line->strands[rail]))) {
		zcoll_remote_dial(remote);
		err = -EAGAIN;
	} else {
		transmit(dock, rank, rail, frame, buf, offset);
	}
	zcoll_unlock(&zcoll_net.lock);
	return err;
}

const struct zcoll_delivery *zcoll_dock_peek(struct zcoll_dock *dock, int rank,
					     int rail,
					     enum zcoll_frame_kind kind)
{
	const struct zcoll_delivery *delivery;

	zcoll_lock(&zcoll_net.lock);
	delivery = list_first(inbox(&dock->lines[rank], rail, kind),
			      struct zcoll_delivery, link);
	zcoll_unlock(&zcoll_net.lock);
	return delivery;
}

void zcoll_dock_drop(struct zcoll_dock *dock, int rank, int rail,
		     enum zcoll_frame_kind kind)
{
	struct list *oldest;

	zcoll_lock(&zcoll_net.lock);
	oldest = inbox(&dock->lines[rank], rail, kind)->next;
	list_del(oldest);
	zcoll_delivery_free(container_of(oldest, struct zcoll_delivery, link));
	zcoll_unlock(&zcoll_net.lock);
}

uint64_t zcoll_dock_credit(struct zcoll_dock *dock, int rank, int rail)
{
	uint64_t credit;

	zcoll_lock(&zcoll_net.lock);
	credit = dock->lines[rank].strands[rail].credit;
	zcoll_unlock(&zcoll_net.lock);
	return credit;
}
