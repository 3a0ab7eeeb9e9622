/* SPDX-License-Identifier: MIT */
/* A link to a rank on another node. The kernel copies, so nothing is lent. */
#ifndef ZCOLL_TRANSPORT_TCP_ENDPOINT_H
#define ZCOLL_TRANSPORT_TCP_ENDPOINT_H

#include "transport/endpoint.h"
#include "transport/net/context.h"

/* NULL if there is no memory. */
struct zcoll_link *zcoll_tcp_link(struct zcoll_net_context *net_context,
				  int rank, int rail, uint64_t *bytes);

/* The rest is for the RDMA link, which is built on this one. */

/* @told is the credit that the peer has been sent. @packet is the peeked one. */
struct zcoll_tcp_link {
	struct zcoll_link link;
	struct zcoll_net_context *net_context;
	int rank, rail;
	bool attending;
	uint64_t told;
	struct zcoll_packet packet;
};

void zcoll_tcp_init(struct zcoll_tcp_link *tcp,
		    struct zcoll_net_context *net_context, int rank, int rail,
		    uint64_t *bytes);
struct zcoll_frame zcoll_tcp_frame(const struct zcoll_link *link,
				   const struct zcoll_packet *packet);

/* Its operations; but this peek makes no connection. */
int zcoll_tcp_put(struct zcoll_link *link, const struct zcoll_packet *packet,
		  const struct zcoll_buf *buf, size_t offset);
int zcoll_tcp_peek(struct zcoll_link *link, const struct zcoll_packet **packet,
		   const void **payload);
void zcoll_tcp_pop(struct zcoll_link *link);
void zcoll_tcp_flush(struct zcoll_link *link);
uint64_t zcoll_tcp_credit(struct zcoll_link *link);
struct zcoll_conduit zcoll_tcp_conduit(struct zcoll_link *link);

#endif /* ZCOLL_TRANSPORT_TCP_ENDPOINT_H */
