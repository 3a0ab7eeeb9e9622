/* SPDX-License-Identifier: MIT */
/* The inside of a dock, for dock.c and failover.c. All needs zcoll_net.lock. */
#ifndef ZCOLL_TRANSPORT_NET_CONTEXT_INTERNAL_H
#define ZCOLL_TRANSPORT_NET_CONTEXT_INTERNAL_H

#include "base/error.h"
#include "transport/net/context.h"
#include "transport/net/connection.h"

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
 * @credit: see zcoll_net_context_credit()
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
 * @net_context: the rank's
 * @tied: the rails whose connections count this line
 * @detours: further rails for control frames, once those have been stuck
 * @attending: we have asked it for news
 * @left: it has closed its dock
 * @sent: packets, on all rails
 * @received: likewise
 * @due: how many it had sent when it left; that news may overtake them
 * @notes: deliveries
 * @notes_sent: the number of our last one
 * @notes_heard: and of its last; detours bring copies, and older ones
 * @note_due: when to see whether a note has been acknowledged, or 0
 * @news: of its rails
 * @severed: why the carrier cannot reach it, or 0
 * @severed_rail: where
 * @doubt_until: a better reason may come till then
 */
struct line {
	struct strand strands[ZCOLL_MAX_RAILS];
	uint64_t net_context;
	unsigned int tied, detours;
	bool attending, left;
	uint64_t sent, received, due;
	struct list notes;
	uint64_t notes_sent, notes_heard, note_due;
	struct zcoll_rail_news news;
	int severed, severed_rail;
	uint64_t doubt_until;
};

/* Set once; @message comes first. */
struct failure {
	int error;
	char message[ZCOLL_MESSAGE_SIZE];
};

/*
 * @early holds deliveries until there are @lines. Of the job's @nr_rails, the dock
 * uses the bits of @rails. The lowest is @control.
 */
struct zcoll_net_context {
	uint64_t id;
	struct list link;
	int rank, size, nr_rails;
	unsigned int rails;
	int control;
	bool by_tcp;
	struct line *lines;
	struct list early;
	struct failure ours, heard;
};

static inline bool is_lost(const struct strand *strand)
{
	return strand->remote->state == ZCOLL_REMOTE_GONE ||
	       strand->remote->losses != strand->losses;
}

/* Moves @rail on to the next bit of @rails. False if there is none. */
static inline bool next_rail(unsigned int rails, int *rail)
{
	while (++*rail < ZCOLL_MAX_RAILS)
		if (rails & BIT(*rail))
			return true;
	return false;
}

/* Those that carry all frames but a link's. */
static inline unsigned int
control_rails(const struct zcoll_net_context *net_context, int rank)
{
	return BIT(net_context->control) | net_context->lines[rank].detours;
}

/* Sends a copy of @frame on each of @rails. */
void zcoll_line_send(struct zcoll_net_context *net_context, int rank,
		     unsigned int rails, struct zcoll_frame *frame,
		     const struct zcoll_buf *buf, size_t offset);

/* Does nothing unless we have failed. */
void zcoll_line_tell_failure(struct zcoll_net_context *net_context, int rank,
			     unsigned int rails);

void zcoll_line_attend(struct zcoll_net_context *net_context, int rank);

/* Only the connections of @rails are dialled again after a failed call. */
void zcoll_line_tie(struct line *line, unsigned int rails);

#endif /* ZCOLL_TRANSPORT_NET_CONTEXT_INTERNAL_H */
