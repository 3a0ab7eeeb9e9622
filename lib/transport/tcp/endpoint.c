// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/error.h"
#include "transport/tcp/endpoint.h"

#define WINDOW (4 * ZCOLL_MAX_FRAME_BYTES)

_Static_assert(sizeof(struct zcoll_packet) <=
		       sizeof(((struct zcoll_frame *)0)->packet),
	       "a frame holds a packet's head");

static struct zcoll_tcp_link *tcp_of(struct zcoll_link *link)
{
	return container_of(link, struct zcoll_tcp_link, link);
}

struct zcoll_frame zcoll_tcp_frame(const struct zcoll_link *link,
				   const struct zcoll_packet *packet)
{
	struct zcoll_frame frame = {
		.kind = ZCOLL_FRAME_PACKET,
		.word = link->freed,
		.bytes = packet->bytes,
	};

	memcpy(frame.packet, packet, sizeof(*packet));
	return frame;
}

int zcoll_tcp_put(struct zcoll_link *link, const struct zcoll_packet *packet,
		  const struct zcoll_buf *buf, size_t offset)
{
	struct zcoll_tcp_link *tcp = tcp_of(link);
	struct zcoll_frame frame = zcoll_tcp_frame(link, packet);
	int err;

	err = zcoll_net_context_send(tcp->net_context, tcp->rank, tcp->rail,
				     &frame, buf, offset);
	if (!err)
		tcp->told = link->freed;
	return err;
}

static int tcp_prepare(struct zcoll_link *link)
{
	struct zcoll_tcp_link *tcp = tcp_of(link);

	if (!tcp->attending)
		zcoll_net_context_connect(tcp->net_context, tcp->rank,
					  tcp->rail);
	tcp->attending = true;
	return 0;
}

int zcoll_tcp_peek(struct zcoll_link *link, const struct zcoll_packet **packet,
		   const void **payload)
{
	struct zcoll_tcp_link *tcp = tcp_of(link);
	const struct zcoll_rx_buffer *delivery = zcoll_net_context_peek(
		tcp->net_context, tcp->rank, tcp->rail, ZCOLL_FRAME_PACKET);

	if (!delivery)
		return -EAGAIN;
	memcpy(&tcp->packet, delivery->frame.packet, sizeof(tcp->packet));
	tcp->packet.bytes = delivery->frame.bytes;
	*packet = &tcp->packet;
	*payload = delivery->payload;
	return 0;
}

static int tcp_peek(struct zcoll_link *link, const struct zcoll_packet **packet,
		    const void **payload)
{
	tcp_prepare(link);
	return zcoll_tcp_peek(link, packet, payload);
}

void zcoll_tcp_pop(struct zcoll_link *link)
{
	struct zcoll_tcp_link *tcp = tcp_of(link);

	zcoll_net_context_drop(tcp->net_context, tcp->rank, tcp->rail,
			       ZCOLL_FRAME_PACKET);
}

/* Credit rides on packets, and gets a frame of its own only if they are few. */
void zcoll_tcp_flush(struct zcoll_link *link)
{
	struct zcoll_tcp_link *tcp = tcp_of(link);
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_CREDIT,
				     .word = link->freed };

	if (link->freed - tcp->told < WINDOW / 2)
		return;
	zcoll_net_context_send(tcp->net_context, tcp->rank, tcp->rail, &frame,
			       NULL, 0);
	tcp->told = link->freed;
}

uint64_t zcoll_tcp_credit(struct zcoll_link *link)
{
	struct zcoll_tcp_link *tcp = tcp_of(link);

	return zcoll_net_context_credit(tcp->net_context, tcp->rank, tcp->rail);
}

static void tcp_keep(struct zcoll_link *link, struct zcoll_transfer *send)
{
	(void)link;
	(void)send;
}

/* A reference that came over the network is never followed. */
static enum zcoll_fetch_result tcp_fetch(struct zcoll_link *link,
					 struct zcoll_transfer *receive,
					 zcoll_copy_fn stream)
{
	(void)link;
	(void)receive;
	(void)stream;
	return ZCOLL_FETCH_UNABLE;
}

static struct zcoll_transfer *tcp_withdraw(struct zcoll_link *link)
{
	(void)link;
	return NULL;
}

struct zcoll_conduit zcoll_tcp_conduit(struct zcoll_link *link)
{
	struct zcoll_tcp_link *tcp = tcp_of(link);

	return (struct zcoll_conduit){
		.rail = tcp->rail,
		.number = zcoll_net_context_socket(tcp->net_context, tcp->rank,
						   tcp->rail),
	};
}

static void tcp_destroy(struct zcoll_link *link)
{
	free(tcp_of(link));
}

static const struct zcoll_link_ops tcp_ops = {
	.put = zcoll_tcp_put,
	.peek = tcp_peek,
	.pop = zcoll_tcp_pop,
	.flush = zcoll_tcp_flush,
	.credit = zcoll_tcp_credit,
	.lend = tcp_keep,
	.reclaim = tcp_keep,
	.fetch = tcp_fetch,
	.withdraw = tcp_withdraw,
	.prepare = tcp_prepare,
	.connect = tcp_prepare,
	.conduit = zcoll_tcp_conduit,
	.destroy = tcp_destroy,
};

void zcoll_tcp_init(struct zcoll_tcp_link *tcp,
		    struct zcoll_net_context *net_context, int rank, int rail,
		    uint64_t *bytes)
{
	*tcp = (struct zcoll_tcp_link){
		.link = { .ops = &tcp_ops,
			  .max_payload = ZCOLL_MAX_FRAME_BYTES,
			  .window = WINDOW,
			  .path = ZCOLL_PATH_TCP,
			  .bytes = bytes },
		.net_context = net_context,
		.rank = rank,
		.rail = rail,
	};
}

struct zcoll_link *zcoll_tcp_link(struct zcoll_net_context *net_context,
				  int rank, int rail, uint64_t *bytes)
{
	struct zcoll_tcp_link *tcp = malloc(sizeof(*tcp));

	if (!tcp)
		return NULL;
	zcoll_tcp_init(tcp, net_context, rank, rail, bytes);
	return &tcp->link;
}
