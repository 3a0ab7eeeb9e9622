/* SPDX-License-Identifier: MIT */
/*
 * The common part of endpoints whose incoming packets are queued at the net
 * context, as frames. Such a transport supplies its own way to send, and can use
 * these functions for receiving and for credit.
 */
#ifndef ZCOLL_TRANSPORT_NET_ENDPOINT_H
#define ZCOLL_TRANSPORT_NET_ENDPOINT_H

#include "transport/net/context.h"
#include "transport/transport.h"

/**
 * struct zcoll_net_ep - an endpoint that receives through the net context
 * @ep: what the p2p layer sees
 * @net_context: the communicator's
 * @rank: the peer's rank
 * @rail: the rail to it
 * @connecting: the transport has begun to connect
 * @credit_sent: the value of @ep.freed that was last sent; the transport updates
 *               it when it has sent a packet
 * @packet: the header that the last peek returned
 */
struct zcoll_net_ep {
	struct zcoll_ep ep;
	struct zcoll_net_context *net_context;
	int rank, rail;
	bool connecting;
	uint64_t credit_sent;
	struct zcoll_packet packet;
};

static inline struct zcoll_net_ep *zcoll_net_ep_of(struct zcoll_ep *ep)
{
	return container_of(ep, struct zcoll_net_ep, ep);
}

void zcoll_net_ep_init(struct zcoll_net_ep *net,
		       const struct zcoll_ep_params *params,
		       enum zcoll_path path, size_t max_payload);

/* The frame that carries @packet, and our credit with it. */
struct zcoll_frame zcoll_net_ep_frame(const struct zcoll_ep *ep,
				      const struct zcoll_packet *packet);

/* Whether the peer should be sent a ZCOLL_FRAME_CREDIT. */
bool zcoll_net_ep_owes_credit(struct zcoll_ep *ep);

/*
 * Operations of &struct zcoll_transport. This peek does not connect, and this flush
 * sends credit by TCP.
 */
int zcoll_net_ep_peek(struct zcoll_ep *ep, const struct zcoll_packet **packet,
		      const void **payload);
void zcoll_net_ep_pop(struct zcoll_ep *ep);
void zcoll_net_ep_flush(struct zcoll_ep *ep);
uint64_t zcoll_net_ep_credit(struct zcoll_ep *ep);

#endif /* ZCOLL_TRANSPORT_NET_ENDPOINT_H */
