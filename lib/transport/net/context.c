// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/lock.h"
#include "transport/net/context_internal.h"

static struct list *inbox(struct line *line, int rail, uint32_t kind)
{
	return kind == ZCOLL_FRAME_NOTE ? &line->notes :
					  &line->strands[rail].packets;
}

struct zcoll_remote *
zcoll_net_context_remote(const struct zcoll_net_context *net_context, int rank,
			 int rail)
{
	return net_context->lines[rank].strands[rail].remote;
}

void zcoll_net_context_consign(struct zcoll_net_context *net_context, int rank,
			       struct zcoll_frame *frame)
{
	struct line *line = &net_context->lines[rank];

	frame->net_context = line->net_context;
	frame->from = net_context->rank;
	frame->to = rank;
	line->sent += frame->kind == ZCOLL_FRAME_PACKET;
}

struct zcoll_remote *
zcoll_net_context_control(const struct zcoll_net_context *net_context, int rank)
{
	return zcoll_net_context_remote(net_context, rank,
					net_context->control);
}

void zcoll_line_send(struct zcoll_net_context *net_context, int rank,
		     unsigned int rails, struct zcoll_frame *frame,
		     const struct zcoll_buf *buf, size_t offset)
{
	zcoll_net_context_consign(net_context, rank, frame);
	for (int rail = -1; next_rail(rails, &rail);)
		zcoll_remote_send(zcoll_net_context_remote(net_context, rank,
							   rail),
				  frame, buf, offset);
}

/*
 * Where to tell @rank that we fail or leave. One that has asked has an open
 * connection. Using every open one costs little, and gets round a lost rail.
 */
static unsigned int news_rails(const struct zcoll_net_context *net_context,
			       int rank)
{
	const struct line *line = &net_context->lines[rank];
	unsigned int rails =
		line->attending ? control_rails(net_context, rank) : 0;

	if (rank == net_context->rank || line->left)
		return 0;
	for (int rail = -1; next_rail(net_context->rails, &rail);)
		if (line->strands[rail].remote->state == ZCOLL_REMOTE_OPEN)
			rails |= BIT(rail);
	return rails;
}

void zcoll_line_tell_failure(struct zcoll_net_context *net_context, int rank,
			     unsigned int rails)
{
	const struct zcoll_buf text = zcoll_flat(
		net_context->ours.message, strlen(net_context->ours.message));
	struct zcoll_frame frame = {
		.kind = ZCOLL_FRAME_FAILED,
		.word = -net_context->ours.error,
		.bytes = text.len,
	};

	if (net_context->ours.error)
		zcoll_line_send(net_context, rank, rails, &frame, &text, 0);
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

static struct zcoll_net_context *find_dock(uint64_t id)
{
	struct zcoll_net_context *net_context;

	list_for_each(net_context, &zcoll_net.docks, link) {
		if (net_context->id == id) {
			list_del(&net_context->link);
			list_add(&zcoll_net.docks, &net_context->link);
			break;
		}
	}
	return net_context;
}

static void answer_for_closed_dock(const struct zcoll_rx_buffer *delivery)
{
	const struct zcoll_frame left = {
		.net_context = delivery->frame.word,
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

/* The line's rail that @remote serves, or -1. */
static int rail_of(const struct line *line, const struct zcoll_remote *remote)
{
	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++)
		if (line->strands[rail].remote == remote)
			return rail;
	return -1;
}

/* Returns whether the delivery has been kept. */
static bool deliver(struct zcoll_net_context *net_context,
		    struct zcoll_rx_buffer *delivery)
{
	const struct zcoll_frame *frame = &delivery->frame;
	struct line *line = NULL;
	int rail = -1;

	if (frame->from < (uint32_t)net_context->size) {
		line = &net_context->lines[frame->from];
		rail = rail_of(line, delivery->remote);
	}
	if (rail < 0 || (frame->kind == ZCOLL_FRAME_FAILED &&
			 frame->word - 1 >= ZCOLL_MAX_ERRNO)) {
		zcoll_remote_lose(delivery->remote, EPROTO);
		return false;
	}
	switch (frame->kind) {
	case ZCOLL_FRAME_ATTEND:
		zcoll_line_tell_failure(net_context, (int)frame->from,
					BIT(rail));
		return false;
	case ZCOLL_FRAME_PROBE:
		line->news.probed |= BIT(rail);
		zcoll_line_tell_failure(net_context, (int)frame->from,
					BIT(rail));
		return false;
	case ZCOLL_FRAME_REPORT:
		line->news.reported = true;
		line->news.report = (uint32_t)frame->word;
		return false;
	case ZCOLL_FRAME_NOTE:
		if (frame->word <= line->notes_heard)
			return false;
		line->notes_heard = frame->word;
		break;
	case ZCOLL_FRAME_FAILED:
		record(&net_context->heard, -(int)frame->word,
		       delivery->payload, frame->bytes);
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

void zcoll_net_context_dispatch(struct zcoll_rx_buffer *delivery)
{
	struct zcoll_net_context *net_context =
		find_dock(delivery->frame.net_context);

	if (delivery->frame.kind == ZCOLL_FRAME_ADVICE) {
		if (zcoll_net.carrier)
			zcoll_net.carrier->hear(delivery->remote,
						&delivery->frame);
		zcoll_rx_buffer_free(delivery);
	} else if (net_context && !net_context->lines) {
		list_add_tail(&net_context->early, &delivery->link);
	} else if (!net_context || !deliver(net_context, delivery)) {
		if (!net_context)
			answer_for_closed_dock(delivery);
		zcoll_rx_buffer_free(delivery);
	}
}

static void dispatch_early(struct zcoll_net_context *net_context)
{
	struct zcoll_rx_buffer *delivery, *next;

	list_for_each_safe(delivery, next, &net_context->early, link)
		zcoll_net_context_dispatch(delivery);
	list_init(&net_context->early);
}

int zcoll_net_context_open(struct zcoll_net_context **result)
{
	struct zcoll_net_context *net_context = calloc(1, sizeof(*net_context));
	int err = net_context ? zcoll_net_get() : zcoll_no_memory();

	if (err) {
		free(net_context);
		return err;
	}
	net_context->id = zcoll_random();
	list_init(&net_context->early);
	zcoll_lock(&zcoll_net.lock);
	list_add(&zcoll_net.docks, &net_context->link);
	zcoll_unlock(&zcoll_net.lock);
	*result = net_context;
	return 0;
}

static void empty(struct list *deliveries)
{
	struct zcoll_rx_buffer *delivery, *next;

	list_for_each_safe(delivery, next, deliveries, link)
		zcoll_rx_buffer_free(delivery);
}

void zcoll_line_tie(struct line *line, unsigned int rails)
{
	for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++) {
		struct zcoll_remote *remote = line->strands[rail].remote;

		if (!remote)
			continue;
		remote->nr_lines += rails >> rail & 1;
		remote->nr_lines -= line->tied >> rail & 1;
	}
	line->tied = rails;
}

void zcoll_net_context_close(struct zcoll_net_context *net_context)
{
	zcoll_lock(&zcoll_net.lock);
	list_del(&net_context->link);
	zcoll_net.nr_tcp_docks -= net_context->by_tcp;
	dispatch_early(net_context);
	for (int rank = 0; rank < net_context->size; rank++) {
		struct line *line = &net_context->lines[rank];
		struct zcoll_frame left = { .kind = ZCOLL_FRAME_LEFT,
					    .word = line->sent };

		zcoll_line_send(net_context, rank,
				news_rails(net_context, rank), &left, NULL, 0);
		for (int rail = 0; rail < net_context->nr_rails; rail++)
			empty(&line->strands[rail].packets);
		empty(&line->notes);
		zcoll_line_tie(line, 0);
	}
	zcoll_unlock(&zcoll_net.lock);
	free(net_context->lines);
	free(net_context);
	zcoll_net_put();
}

uint64_t zcoll_net_context_id(const struct zcoll_net_context *net_context)
{
	return net_context->id;
}

void zcoll_net_context_describe(const struct zcoll_net_context *net_context,
				struct zcoll_record *record)
{
	record->net_addr = zcoll_net.self;
	record->net_context = net_context->id;
}

static bool joins(const struct zcoll_remote *remote,
		  const struct zcoll_address *ours,
		  const struct zcoll_address *theirs)
{
	return remote->net_addr.nr_rails &&
	       IN6_ARE_ADDR_EQUAL(&remote->source.ip, &ours->ip) &&
	       IN6_ARE_ADDR_EQUAL(&remote->net_addr.addresses[remote->rail].ip,
				  &theirs->ip);
}

/*
 * Another zcoll_init() may number the rails differently, as after one has been
 * lost. So a connection is known by its addresses, and a new one takes the first
 * number that is free. Both processes have seen the same ones, and choose alike.
 */
static struct zcoll_remote *find_remote(const struct line *line,
					const struct zcoll_record *ours,
					const struct zcoll_record *theirs,
					int rail)
{
	const struct zcoll_address *source = &ours->net_addr.addresses[rail];
	const struct zcoll_address *address = &theirs->net_addr.addresses[rail];
	bool nearby = ours->node == theirs->node;
	struct zcoll_remote *unused = NULL;

	for (int number = 0; number < ZCOLL_MAX_RAILS; number++) {
		struct zcoll_remote *remote =
			zcoll_remote_get(theirs->net_addr.id, number);

		if (!remote)
			return NULL;
		if (rail_of(line, remote) >= 0)
			continue;
		if (!remote->net_addr.nr_rails) {
			remote->net_addr = theirs->net_addr;
			remote->net_addr.addresses[number] = *address;
			remote->source = *source;
			remote->nearby = nearby;
		}
		if (nearby || joins(remote, source, address))
			return remote;
		unused = unused ?: remote;
	}
	/* With no number free, the rail goes over another network. */
	return unused;
}

static int tie(struct line *line, const struct zcoll_record *ours,
	       const struct zcoll_record *theirs)
{
	for (int rail = 0; rail < ours->net_addr.nr_rails; rail++) {
		struct zcoll_remote *remote =
			find_remote(line, ours, theirs, rail);

		if (!remote)
			return zcoll_no_memory();
		zcoll_remote_revive(remote);
		line->strands[rail].remote = remote;
		line->strands[rail].losses = remote->losses;
	}
	zcoll_line_tie(line, BIT(ours->net_addr.nr_rails) - 1);
	return 0;
}

int zcoll_net_context_bind(struct zcoll_net_context *net_context, int rank,
			   int size, const struct zcoll_record *records)
{
	struct line *lines = calloc(size, sizeof(*lines));
	int err = lines ? 0 : zcoll_no_memory();

	zcoll_lock(&zcoll_net.lock);
	for (int i = 0; !err && i < size; i++) {
		const struct zcoll_net_addr *net_addr = &records[i].net_addr;

		lines[i].net_context = records[i].net_context;
		for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++)
			list_init(&lines[i].strands[rail].packets);
		list_init(&lines[i].notes);
		if (i == rank)
			continue;
		if (net_addr->id == zcoll_net.self.id)
			err = zcoll_error(
				-EOPNOTSUPP,
				"rank %d and rank %d are one process, which a job across nodes cannot have",
				rank, i);
		else
			err = tie(&lines[i], &records[rank], &records[i]);
	}
	if (err) {
		for (int i = 0; lines && i < size; i++)
			zcoll_line_tie(&lines[i], 0);
		free(lines);
	} else {
		net_context->rank = rank;
		net_context->size = size;
		net_context->nr_rails = records[rank].net_addr.nr_rails;
		net_context->rails = BIT(net_context->nr_rails) - 1;
		net_context->lines = lines;
		dispatch_early(net_context);
	}
	zcoll_unlock(&zcoll_net.lock);
	return err;
}

void zcoll_net_context_fail(struct zcoll_net_context *net_context, int err,
			    const char *message)
{
	zcoll_lock(&zcoll_net.lock);
	if (!net_context->ours.error) {
		record(&net_context->ours, err, message, strlen(message));
		for (int rank = 0; rank < net_context->size; rank++)
			zcoll_line_tell_failure(net_context, rank,
						news_rails(net_context, rank));
	}
	zcoll_unlock(&zcoll_net.lock);
}

int zcoll_net_context_heard(struct zcoll_net_context *net_context,
			    const char **message)
{
	*message = net_context->heard.message;
	return load_acquire(&net_context->heard.error);
}

/* The lowest rail in use whose connection has been lost, or -1. */
static int find_lost_rail(const struct zcoll_net_context *net_context,
			  const struct line *line)
{
	for (int rail = -1; next_rail(net_context->rails, &rail);)
		if (line->strands[rail].remote && is_lost(&line->strands[rail]))
			return rail;
	return -1;
}

static bool has_open_rail(const struct zcoll_net_context *net_context,
			  const struct line *line)
{
	for (int rail = -1; next_rail(net_context->rails, &rail);) {
		const struct strand *strand = &line->strands[rail];

		if (!is_lost(strand) &&
		    strand->remote->state == ZCOLL_REMOTE_OPEN)
			return true;
	}
	return false;
}

/* Whether other rails may yet bring what was sent before @lost ended. */
static bool is_draining(const struct zcoll_net_context *net_context,
			const struct line *line,
			const struct zcoll_remote *lost)
{
	bool open = false;

	for (int rail = -1; next_rail(net_context->rails, &rail);) {
		const struct zcoll_remote *remote = line->strands[rail].remote;

		open |= remote->carried;
		if (is_lost(&line->strands[rail]))
			continue;
		if (zcoll_remote_has_input(remote))
			return true;
		open |= remote->state == ZCOLL_REMOTE_OPEN;
	}
	return open && awake_ns() - lost->gone_at < ZCOLL_SKEW_NS;
}

int zcoll_net_context_peer_status(struct zcoll_net_context *net_context,
				  int rank)
{
	const struct line *line = &net_context->lines[rank];
	const struct zcoll_remote *lost;
	int fate = 0, rail;

	zcoll_lock(&zcoll_net.lock);
	rail = find_lost_rail(net_context, line);
	lost = rail < 0 ? NULL : line->strands[rail].remote;
	if (line->left && line->received >= line->due)
		fate = -ESHUTDOWN;
	else if (lost && !is_draining(net_context, line, lost))
		fate = -lost->cause;
	zcoll_unlock(&zcoll_net.lock);
	return fate;
}

int zcoll_net_context_lost_rail(struct zcoll_net_context *net_context, int rank)
{
	const struct line *line = &net_context->lines[rank];
	int rail;

	zcoll_lock(&zcoll_net.lock);
	rail = find_lost_rail(net_context, line);
	if (rail >= 0 && !has_open_rail(net_context, line))
		rail = -1;
	zcoll_unlock(&zcoll_net.lock);
	return rail;
}

int zcoll_net_context_dial_error(struct zcoll_net_context *net_context,
				 int rank)
{
	const struct strand *strands = net_context->lines[rank].strands;
	int cause = 0;

	zcoll_lock(&zcoll_net.lock);
	for (int rail = -1; next_rail(net_context->rails, &rail);)
		if (!cause && strands[rail].remote &&
		    strands[rail].remote->wanted)
			cause = strands[rail].remote->dial_error;
	zcoll_unlock(&zcoll_net.lock);
	return cause;
}

void zcoll_net_context_sever(struct zcoll_net_context *net_context, int rank,
			     const struct zcoll_remote *remote, int cause)
{
	struct line *line = &net_context->lines[rank];
	int rail = rail_of(line, remote);

	if (line->severed && (!line->doubt_until || rail != line->severed_rail))
		return;
	line->doubt_until = !line->severed && cause == ECONNRESET ?
				    awake_ns() + DOUBT_NS :
				    0;
	line->severed_rail = rail;
	line->severed = cause;
}

int zcoll_net_context_severed(const struct zcoll_net_context *net_context,
			      int rank, int *rail)
{
	const struct line *line = &net_context->lines[rank];
	int cause;

	zcoll_lock(&zcoll_net.lock);
	cause = line->severed && awake_ns() >= line->doubt_until ?
			line->severed :
			0;
	if (cause && rail)
		*rail = line->severed_rail;
	zcoll_unlock(&zcoll_net.lock);
	return cause;
}

void zcoll_line_attend(struct zcoll_net_context *net_context, int rank)
{
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_ATTEND,
				     .word = net_context->id };

	if (net_context->lines[rank].attending)
		return;
	net_context->lines[rank].attending = true;
	zcoll_line_send(net_context, rank, control_rails(net_context, rank),
			&frame, NULL, 0);
}

void zcoll_net_context_attend(struct zcoll_net_context *net_context, int rank)
{
	zcoll_lock(&zcoll_net.lock);
	zcoll_line_attend(net_context, rank);
	zcoll_unlock(&zcoll_net.lock);
}

void zcoll_net_context_connect(struct zcoll_net_context *net_context, int rank,
			       int rail)
{
	zcoll_lock(&zcoll_net.lock);
	zcoll_net.nr_tcp_docks += !net_context->by_tcp;
	net_context->by_tcp = true;
	zcoll_line_attend(net_context, rank);
	zcoll_remote_dial(net_context->lines[rank].strands[rail].remote);
	zcoll_unlock(&zcoll_net.lock);
}

int zcoll_net_context_send(struct zcoll_net_context *net_context, int rank,
			   int rail, struct zcoll_frame *frame,
			   const struct zcoll_buf *buf, size_t offset)
{
	struct line *line = &net_context->lines[rank];
	struct zcoll_remote *remote = line->strands[rail].remote;
	bool packet = frame->kind == ZCOLL_FRAME_PACKET;
	int err = 0;

	zcoll_lock(&zcoll_net.lock);
	zcoll_line_attend(net_context, rank);
	if (packet && (remote->state != ZCOLL_REMOTE_OPEN || remote->queued ||
		       is_lost(&line->strands[rail]))) {
		zcoll_remote_dial(remote);
		err = -EAGAIN;
	} else {
		zcoll_net_context_consign(net_context, rank, frame);
		zcoll_remote_send(remote, frame, buf, offset);
	}
	zcoll_unlock(&zcoll_net.lock);
	return err;
}

const struct zcoll_rx_buffer *
zcoll_net_context_peek(struct zcoll_net_context *net_context, int rank,
		       int rail, enum zcoll_frame_kind kind)
{
	const struct zcoll_rx_buffer *delivery;

	zcoll_lock(&zcoll_net.lock);
	delivery = list_first(inbox(&net_context->lines[rank], rail, kind),
			      struct zcoll_rx_buffer, link);
	zcoll_unlock(&zcoll_net.lock);
	return delivery;
}

void zcoll_net_context_drop(struct zcoll_net_context *net_context, int rank,
			    int rail, enum zcoll_frame_kind kind)
{
	struct list *oldest;

	zcoll_lock(&zcoll_net.lock);
	oldest = inbox(&net_context->lines[rank], rail, kind)->next;
	list_del(oldest);
	zcoll_rx_buffer_free(
		container_of(oldest, struct zcoll_rx_buffer, link));
	zcoll_unlock(&zcoll_net.lock);
}

uint64_t zcoll_net_context_credit(struct zcoll_net_context *net_context,
				  int rank, int rail)
{
	uint64_t credit;

	zcoll_lock(&zcoll_net.lock);
	credit = net_context->lines[rank].strands[rail].credit;
	zcoll_unlock(&zcoll_net.lock);
	return credit;
}
