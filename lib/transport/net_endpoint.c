// SPDX-License-Identifier: MIT
/* Receiving packets, and exchanging credit, through the net context. */
#include "transport/net_endpoint.h"

#define WINDOW (4 * ZCOLL_MAX_FRAME_BYTES)

_Static_assert(sizeof(struct zcoll_packet) <=
		       sizeof(((struct zcoll_frame *)0)->packet),
	       "a frame holds a packet's header");

void zcoll_net_ep_init(struct zcoll_net_ep *net,
		       const struct zcoll_ep_params *params,
		       enum zcoll_path path, size_t max_payload)
{
	*net = (struct zcoll_net_ep){
		.ep = { .max_payload = max_payload,
			.window = WINDOW,
			.path = path,
			.bytes = params->setup->bytes },
		.net_context = params->setup->net_context,
		.rank = params->rank,
		.rail = params->rail,
	};
}

struct zcoll_frame zcoll_net_ep_frame(const struct zcoll_ep *ep,
				      const struct zcoll_packet *packet)
{
	struct zcoll_frame frame = {
		.kind = ZCOLL_FRAME_PACKET,
		.word = ep->freed,
		.bytes = packet->bytes,
	};

	memcpy(frame.packet, packet, sizeof(*packet));
	return frame;
}

int zcoll_net_ep_peek(struct zcoll_ep *ep, const struct zcoll_packet **packet,
		      const void **payload)
{
	struct zcoll_net_ep *net = zcoll_net_ep_of(ep);
	const struct zcoll_rx_buffer *rx =
		zcoll_net_context_peek(net->net_context, net->rank, net->rail);

	if (!rx)
		return -EAGAIN;
	memcpy(&net->packet, rx->frame.packet, sizeof(net->packet));
	net->packet.bytes = rx->frame.bytes;
	*packet = &net->packet;
	*payload = rx->payload;
	return 0;
}

void zcoll_net_ep_pop(struct zcoll_ep *ep)
{
	struct zcoll_net_ep *net = zcoll_net_ep_of(ep);

	zcoll_net_context_pop(net->net_context, net->rank, net->rail);
}

/* Packets carry credit. It gets a frame of its own only if we send few of them. */
bool zcoll_net_ep_owes_credit(struct zcoll_ep *ep)
{
	return ep->freed - zcoll_net_ep_of(ep)->credit_sent >= WINDOW / 2;
}

void zcoll_net_ep_flush(struct zcoll_ep *ep)
{
	struct zcoll_net_ep *net = zcoll_net_ep_of(ep);
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_CREDIT,
				     .word = ep->freed };

	if (!zcoll_net_ep_owes_credit(ep))
		return;
	zcoll_net_context_send(net->net_context, net->rank, net->rail, &frame,
			       NULL, 0);
	net->credit_sent = ep->freed;
}

uint64_t zcoll_net_ep_credit(struct zcoll_ep *ep)
{
	struct zcoll_net_ep *net = zcoll_net_ep_of(ep);

	return zcoll_net_context_credit(net->net_context, net->rank, net->rail);
}
