// SPDX-License-Identifier: MIT
/* A dock's part in finding which rails work, and in talking round a lost one. */
#include "base/clock.h"
#include "base/lock.h"
#include "transport/net/context_internal.h"

/* A rank of our node is dialled by loopback, so one rail is as good as all. */
static unsigned int rails_to(const struct zcoll_net_context *net_context,
			     int rank)
{
	return net_context->lines[rank].strands[0].remote->nearby ?
		       BIT(net_context->control) :
		       net_context->rails;
}

static void send_everywhere(struct zcoll_net_context *net_context, int rank,
			    enum zcoll_frame_kind kind, uint64_t word)
{
	struct zcoll_frame frame = { .kind = kind, .word = word };

	zcoll_lock(&zcoll_net.lock);
	zcoll_line_send(net_context, rank, rails_to(net_context, rank), &frame,
			NULL, 0);
	zcoll_unlock(&zcoll_net.lock);
}

void zcoll_net_context_probe(struct zcoll_net_context *net_context, int rank)
{
	send_everywhere(net_context, rank, ZCOLL_FRAME_PROBE, 0);
}

void zcoll_net_context_report(struct zcoll_net_context *net_context, int rank,
			      uint32_t report)
{
	send_everywhere(net_context, rank, ZCOLL_FRAME_REPORT, report);
}

/* A rail may refuse calls while the process lives and answers on another. */
static bool is_unreachable(const struct line *line, unsigned int rails)
{
	bool all_lost = true, refused = false;

	for (int rail = -1; next_rail(rails, &rail);) {
		const struct strand *strand = &line->strands[rail];
		const struct zcoll_remote *remote = strand->remote;

		if (remote->state == ZCOLL_REMOTE_OPEN && !is_lost(strand))
			return false;
		all_lost &= is_lost(strand);
		refused |= remote->final &&
			   awake_ns() > remote->gone_at + DOUBT_NS;
	}
	return all_lost || refused;
}

struct zcoll_rail_news
zcoll_net_context_rail_news(struct zcoll_net_context *net_context, int rank)
{
	const struct line *line = &net_context->lines[rank];
	struct zcoll_rail_news news;

	zcoll_lock(&zcoll_net.lock);
	news = line->news;
	news.gone = line->left ||
		    is_unreachable(line, rails_to(net_context, rank));
	zcoll_unlock(&zcoll_net.lock);
	return news;
}

unsigned int
zcoll_net_context_refused_rails(struct zcoll_net_context *net_context)
{
	unsigned int refused = 0;

	zcoll_lock(&zcoll_net.lock);
	for (int rank = 0; rank < net_context->size; rank++) {
		const struct strand *strands = net_context->lines[rank].strands;

		if (rank == net_context->rank)
			continue;
		for (int rail = -1; next_rail(net_context->rails, &rail);)
			if (strands[rail].remote->carrier_refused)
				refused |= BIT(rail);
	}
	zcoll_unlock(&zcoll_net.lock);
	return refused;
}

void zcoll_net_context_use_rails(struct zcoll_net_context *net_context,
				 unsigned int rails)
{
	int control = __builtin_ctz(rails);

	zcoll_lock(&zcoll_net.lock);
	for (int rank = 0; rank < net_context->size; rank++) {
		struct line *line = &net_context->lines[rank];

		line->attending &= control == net_context->control;
		zcoll_line_tie(line, rails);
	}
	net_context->rails = rails;
	net_context->control = control;
	zcoll_unlock(&zcoll_net.lock);
}

/* Sends a line's control frames over all rails, once they are stuck on one. */
static void consider_detours(struct zcoll_net_context *net_context, int rank)
{
	struct line *line = &net_context->lines[rank];
	const struct zcoll_remote *control =
		line->strands[net_context->control].remote;

	if (!line->note_due || awake_ns() < line->note_due)
		return;
	line->note_due = 0;
	if (line->detours || control->nearby ||
	    (control->state == ZCOLL_REMOTE_OPEN &&
	     !zcoll_remote_has_unsent(control)))
		return;
	for (int rail = 0; rail < net_context->nr_rails; rail++) {
		struct zcoll_remote *remote = line->strands[rail].remote;

		if (rail != net_context->control && !remote->final)
			line->detours |= BIT(rail);
	}
	zcoll_line_tie(line, net_context->rails | line->detours);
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
	       awake_ns() > remote->wanted_at + DOUBT_NS;
}

static bool has_gone(const struct line *line, unsigned int rails)
{
	bool vanished = false, open = false;

	for (int rail = -1; next_rail(rails, &rail);) {
		const struct zcoll_remote *remote = line->strands[rail].remote;

		if (remote->final)
			return true;
		vanished |= has_vanished(remote);
		open |= remote->state == ZCOLL_REMOTE_OPEN;
	}
	return line->left || (vanished && !open);
}

bool zcoll_net_context_reconnect(struct zcoll_net_context *net_context,
				 int rank, unsigned int *losses)
{
	struct line *line = &net_context->lines[rank];
	unsigned int count;
	bool gone;

	zcoll_lock(&zcoll_net.lock);
	consider_detours(net_context, rank);
	count = !!line->detours;
	for (int rail = -1;
	     next_rail(control_rails(net_context, rank), &rail);) {
		if (!line->left)
			zcoll_remote_revive(line->strands[rail].remote);
		count += line->strands[rail].remote->losses;
	}
	/* The rank may still be waiting in a call, and have missed our failure. */
	if (!line->left && count != *losses) {
		line->attending = false;
		zcoll_line_tell_failure(net_context, rank,
					control_rails(net_context, rank));
	}
	if (!line->left)
		zcoll_line_attend(net_context, rank);
	*losses = count;
	gone = has_gone(line, control_rails(net_context, rank));
	zcoll_unlock(&zcoll_net.lock);
	return !gone;
}

void zcoll_net_context_send_note(struct zcoll_net_context *net_context,
				 int rank, const struct zcoll_buf *buf)
{
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_NOTE,
				     .bytes = buf->len };
	struct line *line = &net_context->lines[rank];

	zcoll_lock(&zcoll_net.lock);
	zcoll_line_attend(net_context, rank);
	frame.word = ++line->notes_sent;
	zcoll_line_send(net_context, rank, control_rails(net_context, rank),
			&frame, buf, 0);
	if (!line->note_due)
		line->note_due = awake_ns() + ZCOLL_SKEW_NS;
	zcoll_unlock(&zcoll_net.lock);
}
