/* SPDX-License-Identifier: MIT */
/*
 * A net context is one rank's end of a communicator on the network. Before a
 * rank uses a peer, it subscribes: it asks to be told if that peer fails or
 * leaves. A failure thus reaches every rank that is waiting. A context has state
 * only for the ranks that it uses, or that use it.
 */
#ifndef ZCOLL_TRANSPORT_NET_CONTEXT_H
#define ZCOLL_TRANSPORT_NET_CONTEXT_H

#include "boot/av.h"
#include "mem/buf.h"
#include "transport/net/net.h"
#include "transport/net/wire.h"

struct zcoll_net_context;

/*
 * Starts the process's networking, if that is not running. Frames for the new
 * context are queued until it is bound.
 */
int zcoll_net_context_open(struct zcoll_net_context **net_context);
void zcoll_net_context_close(struct zcoll_net_context *net_context);

uint64_t zcoll_net_context_id(const struct zcoll_net_context *net_context);

/* Fills in the context's id and the network address, except its IP addresses. */
void zcoll_net_context_describe(const struct zcoll_net_context *net_context,
				struct zcoll_record *record);

/* @av must last until the context is closed. */
int zcoll_net_context_bind(struct zcoll_net_context *net_context, int rank,
			   const struct zcoll_av *av);

/*
 * Reports a failure to present and future subscribers. Only the first call has
 * any effect.
 */
void zcoll_net_context_fail(struct zcoll_net_context *net_context, int err,
			    const char *message);

/* Returns the error that another rank has reported, and its @message; or 0. */
int zcoll_net_context_peer_failure(struct zcoll_net_context *net_context,
				   const char **message);

/* Returns 0, -ESHUTDOWN if @rank has left, or the error that lost it. */
int zcoll_net_context_peer_status(struct zcoll_net_context *net_context,
				  int rank);

/* Returns the errno while connecting to @rank fails on some rail, or else 0. */
int zcoll_net_context_connect_error(struct zcoll_net_context *net_context,
				    int rank);

/* Returns a rail to @rank that has been lost while another is open, or -1. */
int zcoll_net_context_lost_rail(struct zcoll_net_context *net_context,
				int rank);

/**
 * struct zcoll_transport_error - how a transport's own connection has failed
 * @cause: the errno; if it is 0, none has failed, and the rest is not set
 * @rail: the rail of that connection
 * @transport: the transport's name
 * @text: @cause in words, where "it" is the peer
 */
struct zcoll_transport_error {
	int cause, rail;
	const char *transport, *text;
};

struct zcoll_transport_error
zcoll_net_context_transport_error(const struct zcoll_net_context *net_context,
				  int rank);

/* Connects to @rank and subscribes, so that its status will be known. */
void zcoll_net_context_subscribe(struct zcoll_net_context *net_context,
				 int rank);

/* Must precede the calls from here to failover.c that name @rank. */
int zcoll_net_context_add_peer(struct zcoll_net_context *net_context, int rank);

/*
 * Subscribes, and connects on @rail for packets. From now on the threads that
 * wait poll the sockets.
 */
void zcoll_net_context_connect(struct zcoll_net_context *net_context, int rank,
			       int rail);

/*
 * Sends a packet or a credit, and fills in the addresses of @frame. A packet
 * gets -EAGAIN while the connection is not open or has a backlog, and
 * permanently once the connection has been lost.
 */
int zcoll_net_context_send(struct zcoll_net_context *net_context, int rank,
			   int rail, struct zcoll_frame *frame,
			   const struct zcoll_buf *buf, size_t offset);

/* Returns the oldest packet from @rank, or NULL. It is valid until it is popped. */
const struct zcoll_rx_buffer *
zcoll_net_context_peek(struct zcoll_net_context *net_context, int rank,
		       int rail);
void zcoll_net_context_pop(struct zcoll_net_context *net_context, int rank,
			   int rail);

/* Returns the socket to @rank, for display only, or -1 unless it is open. */
int zcoll_net_context_socket(const struct zcoll_net_context *net_context,
			     int rank, int rail);

/* Returns the greatest credit that @rank has sent. */
uint64_t zcoll_net_context_credit(struct zcoll_net_context *net_context,
				  int rank, int rail);

/* failover.c */

/* From now on only the rails in the mask @rails are used or count as lost. */
void zcoll_net_context_use_rails(struct zcoll_net_context *net_context,
				 unsigned int rails);

/* These two send to @rank over every rail in use. */
void zcoll_net_context_probe(struct zcoll_net_context *net_context, int rank);
void zcoll_net_context_report(struct zcoll_net_context *net_context, int rank,
			      uint32_t report);

/**
 * struct zcoll_rail_status - what a rank has sent during the rail check
 * @probed: a bit for each rail on which its probe has arrived
 * @report: the word of its report
 * @reported: @report is valid
 * @gone: nothing more will arrive, on any rail
 */
struct zcoll_rail_status {
	unsigned int probed;
	uint32_t report;
	bool reported;
	bool gone;
};

struct zcoll_rail_status
zcoll_net_context_rail_status(struct zcoll_net_context *net_context, int rank);

/* Returns a bit for each rail on which a transport cannot connect to some rank. */
unsigned int
zcoll_net_context_refused_rails(struct zcoll_net_context *net_context);

/*
 * Prepares for shrink messages, which may follow the loss of a connection.
 * Connects to @rank, again if necessary, and over all the job's rails if
 * messages are stuck on one. Returns false while that rank counts as gone. Sets
 * @losses to a count that grows whenever a message may have been lost.
 */
bool zcoll_net_context_reconnect(struct zcoll_net_context *net_context,
				 int rank, unsigned int *losses);

/*
 * Sends @buf, or the decision if it is NULL. The receiver skips a shrink message if
 * a later one arrives first.
 */
void zcoll_net_context_send_shrink(struct zcoll_net_context *net_context,
				   int rank, const struct zcoll_buf *buf);

/* Returns the oldest shrink message, or NULL. The caller frees it. */
struct zcoll_rx_buffer *
zcoll_net_context_take_shrink(struct zcoll_net_context *net_context);

/*
 * Takes over our last shrink message, which is from malloc(). From now on it is the
 * answer to any that arrives, unless that is its sender's last too. @list points
 * into it, and has a byte for each rank, which is 0 unless that rank survives.
 */
void zcoll_net_context_decide(struct zcoll_net_context *net_context,
			      void *decision, size_t bytes, const char *list);

/* Tells @rank that it is not on that list, even if its process is stopped. */
void zcoll_net_context_exclude(struct zcoll_net_context *net_context, int rank);

/*
 * Returns the size of the largest list that is known to have been decided without
 * us, or 0. It does not look into shrink messages.
 */
int zcoll_net_context_nr_without_us(struct zcoll_net_context *net_context);

#endif /* ZCOLL_TRANSPORT_NET_CONTEXT_H */
