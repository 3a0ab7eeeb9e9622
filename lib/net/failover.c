// SPDX-License-Identifier: MIT
/* A dock's part in finding which rails work, and in talking round a lost one. */
#include "base/clock.h"
#include "base/lock.h"
#include "net/line.h"

/* A rank of our node is dialled by loopback, so one rail is as good as all. */
static unsigned int rails_to(const struct zcoll_dock *dock, int rank)
{
	return dock->lines[rank].strands[0].remote->nearby ?
		       BIT(dock->control) :
		       dock->rails;
}

static void send_everywhere(struct zcoll_dock *dock, int rank,
			    enum zcoll_frame_kind kind, uint64_t word)
{
	struct zcoll_frame frame = { .kind = kind, .word = word };

	zcoll_lock(&zcoll_net.lock);
	zcoll_line_send(dock, rank, rails_to(dock, rank), &frame, NULL, 0);
	zcoll_unlock(&zcoll_net.lock);
}

void zcoll_dock_probe(struct zcoll_dock *dock, int rank)
{
	send_everywhere(dock, rank, ZCOLL_FRAME_PROBE, 0);
}

void zcoll_dock_report(struct zcoll_dock *dock, int rank, uint32_t report)
{
	send_everywhere(dock, rank, ZCOLL_FRAME_REPORT, report);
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

struct zcoll_rail_news zcoll_dock_rail_news(struct zcoll_dock *dock, int rank)
{
	const struct line *line = &dock->lines[rank];
	struct zcoll_rail_news news;

	zcoll_lock(&zcoll_net.lock);
	news = line->news;
	news.gone = line->left || is_unreachable(line, rails_to(dock, rank));
	zcoll_unlock(&zcoll_net.lock);
	return news;
}

unsigned int zcoll_dock_refused_rails(struct zcoll_dock *dock)
{
	unsigned int refused = 0;

	zcoll_lock(&zcoll_net.lock);
	for (int rank = 0; rank < dock->size; rank++) {
		const struct strand *strands = dock->lines[rank].strands;

		if (rank == dock->rank)
			continue;
		for (int rail = -1; next_rail(dock->rails, &rail);)
			if (strands[rail].remote->carrier_refused)
				refused |= BIT(rail);
	}
	zcoll_unlock(&zcoll_net.lock);
	return refused;
}

void zcoll_dock_use_rails(struct zcoll_dock *dock, unsigned int rails)
{
	int control = __builtin_ctz(rails);

	zcoll_lock(&zcoll_net.lock);
	for (int rank = 0; rank < dock->size; rank++) {
		struct line *line = &dock->lines[rank];

		line->attending &= control == dock->control;
		zcoll_line_tie(line, rails);
	}
	dock->rails = rails;
	dock->control = control;
	zcoll_unlock(&zcoll_net.lock);
}

/* Sends a line's control frames over all rails, once they are stuck on one. */
static void consider_detours(struct zcoll_dock *dock, int rank)
{
	struct line *line = &dock->lines[rank];
	const struct zcoll_remote *control =
		line->strands[dock->control].remote;

	if (!line->note_due || awake_ns() < line->note_due)
		return;
	line->note_due = 0;
	if (line->detours || control->nearby ||
	    (control->state == ZCOLL_REMOTE_OPEN &&
	     !zcoll_remote_has_unsent(control)))
		return;
	for (int rail = 0; rail < dock->nr_rails; rail++) {
		struct zcoll_remote *remote = line->strands[rail].remote;

		if (rail != dock->control && !remote->final)
			line->detours |= BIT(rail);
	}
	zcoll_line_tie(line, dock->rails | line->detours);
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

bool zcoll_dock_reconnect(struct zcoll_dock *dock, int rank,
			  unsigned int *losses)
{
	struct line *line = &dock->lines[rank];
	unsigned int count;
	bool gone;

	zcoll_lock(&zcoll_net.lock);
	consider_detours(dock, rank);
	count = !!line->detours;
	for (int rail = -1; next_rail(control_rails(dock, rank), &rail);) {
		if (!line->left)
			zcoll_remote_revive(line->strands[rail].remote);
		count += line->strands[rail].remote->losses;
	}
	/* The rank may still be waiting in a call, and have missed our failure. */
	if (!line->left && count != *losses) {
		line->attending = false;
		zcoll_line_tell_failure(dock, rank, control_rails(dock, rank));
	}
	if (!line->left)
		zcoll_line_attend(dock, rank);
	*losses = count;
	gone = has_gone(line, control_rails(dock, rank));
	zcoll_unlock(&zcoll_net.lock);
	return !gone;
}

void zcoll_dock_send_note(struct zcoll_dock *dock, int rank,
			  const struct zcoll_buf *buf)
{
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_NOTE,
				     .bytes = buf->len };
	struct line *line = &dock->lines[rank];

	zcoll_lock(&zcoll_net.lock);
	zcoll_line_attend(dock, rank);
	frame.word = ++line->notes_sent;
	zcoll_line_send(dock, rank, control_rails(dock, rank), &frame, buf, 0);
	if (!line->note_due)
		line->note_due = awake_ns() + ZCOLL_SKEW_NS;
	zcoll_unlock(&zcoll_net.lock);
}
