/* SPDX-License-Identifier: MIT */
/*
 * A dock is one rank's end of a communicator on the network, with a line to each
 * other rank. A rank that uses a line first asks to be told if the other end
 * fails or leaves, so news of a failure spreads to all who are waiting.
 */
#ifndef ZCOLL_TRANSPORT_NET_CONTEXT_H
#define ZCOLL_TRANSPORT_NET_CONTEXT_H

#include "mem/buf.h"
#include "transport/net/net.h"
#include "transport/net/wire.h"

struct zcoll_net_context;

/* Puts the process on the network, if it is not. Frames wait until it is moored. */
int zcoll_net_context_open(struct zcoll_net_context **net_context);
void zcoll_net_context_close(struct zcoll_net_context *net_context);

uint64_t zcoll_net_context_id(const struct zcoll_net_context *net_context);

/* Fills in the contact, but for its IP addresses, and the dock's id. */
void zcoll_net_context_describe(const struct zcoll_net_context *net_context,
				struct zcoll_record *record);

/* @records is by rank, and is only read during the call. */
int zcoll_net_context_bind(struct zcoll_net_context *net_context, int rank,
			   int size, const struct zcoll_record *records);

/* Tells those who have asked, and those who will. Only the first call counts. */
void zcoll_net_context_fail(struct zcoll_net_context *net_context, int err,
			    const char *message);

/* How another rank has said that it failed, with its message; or 0. */
int zcoll_net_context_heard(struct zcoll_net_context *net_context,
			    const char **message);

/* What has become of @rank: 0, -ESHUTDOWN if it has left, or why it was lost. */
int zcoll_net_context_peer_status(struct zcoll_net_context *net_context,
				  int rank);

/* While we fail to connect to @rank on some rail, the errno; else 0. */
int zcoll_net_context_dial_error(struct zcoll_net_context *net_context,
				 int rank);

/* A rail to @rank that has been lost while another stands, or -1. */
int zcoll_net_context_lost_rail(struct zcoll_net_context *net_context,
				int rank);

/* If our RDMA connection to @rank has failed, its errno, and its @rail if asked. */
int zcoll_net_context_severed(const struct zcoll_net_context *net_context,
			      int rank, int *rail);

/* Connects to @rank, so that its fate will be known. */
void zcoll_net_context_attend(struct zcoll_net_context *net_context, int rank);

/* The same, and on @rail too, for packets: from now on the sockets are polled. */
void zcoll_net_context_connect(struct zcoll_net_context *net_context, int rank,
			       int rail);

/*
 * Sends a packet or a credit; @frame needs no addresses. A packet gets
 * -EAGAIN while the connection is not open or has a backlog, and for good once
 * it has been lost.
 */
int zcoll_net_context_send(struct zcoll_net_context *net_context, int rank,
			   int rail, struct zcoll_frame *frame,
			   const struct zcoll_buf *buf, size_t offset);

/* The oldest packet or note from @rank, or NULL. It stays until it is dropped. */
const struct zcoll_rx_buffer *
zcoll_net_context_peek(struct zcoll_net_context *net_context, int rank,
		       int rail, enum zcoll_frame_kind kind);
void zcoll_net_context_drop(struct zcoll_net_context *net_context, int rank,
			    int rail, enum zcoll_frame_kind kind);

/* The socket to @rank, as a name only; -1 unless it is open. */
int zcoll_net_context_socket(const struct zcoll_net_context *net_context,
			     int rank, int rail);

/* The greatest credit that @rank has sent. */
uint64_t zcoll_net_context_credit(struct zcoll_net_context *net_context,
				  int rank, int rail);

/* failover.c */

/* From now on only the bits of @rails are used, and only their loss counts. */
void zcoll_net_context_use_rails(struct zcoll_net_context *net_context,
				 unsigned int rails);

/* These two reach @rank over every rail in use. */
void zcoll_net_context_probe(struct zcoll_net_context *net_context, int rank);
void zcoll_net_context_report(struct zcoll_net_context *net_context, int rank,
			      uint32_t report);

/**
 * struct zcoll_rail_news - what has come from a rank
 * @probed: a bit for each rail that has brought its probe
 * @report: valid if @reported
 * @reported: see @report
 * @gone: nothing more will come, on any rail
 */
struct zcoll_rail_news {
	unsigned int probed;
	uint32_t report;
	bool reported;
	bool gone;
};

struct zcoll_rail_news
zcoll_net_context_rail_news(struct zcoll_net_context *net_context, int rank);

/* A bit for each rail on which an RDMA connection to some rank cannot be made. */
unsigned int
zcoll_net_context_refused_rails(struct zcoll_net_context *net_context);

/*
 * For the notes of a shrink, which may follow the loss of a connection: connects
 * to @rank, anew if need be, and over all the job's rails if notes are stuck on
 * one. Returns false while that rank counts as gone. @losses is set to a count
 * that grows whenever a note may have been lost.
 */
bool zcoll_net_context_reconnect(struct zcoll_net_context *net_context,
				 int rank, unsigned int *losses);

/* A note may be skipped if a later one arrives first. */
void zcoll_net_context_send_note(struct zcoll_net_context *net_context,
				 int rank, const struct zcoll_buf *buf);

#endif /* ZCOLL_TRANSPORT_NET_CONTEXT_H */
