// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/error.h"
#include "link/tcp.h"

#define WINDOW (4 * ZCOLL_MAX_FRAME_BYTES)

_Static_assert(sizeof(struct zcoll_packet) <=
		       sizeof(((struct zcoll_frame *)0)->packet),
	       "a frame holds a packet's head");

/* @told is the credit that the peer has been sent. @packet is the peeked one. */
struct tcp_link {
	struct zcoll_link link;
	struct zcoll_dock *dock;
	int rank, rail;
	bool attending;
	uint64_t told;
	struct zcoll_packet packet;
};

static struct tcp_link *tcp_of(struct zcoll_link *link)
{
	return container_of(link, struct tcp_link, link);
}

static int tcp_put(struct zcoll_link *link, const struct zcoll_packet *packet,
		   const struct zcoll_buf *buf, size_t offset)
{
	struct tcp_link *tcp = tcp_of(link);
	struct zcoll_frame frame = {
		.kind = ZCOLL_FRAME_PACKET,
		.word = link->freed,
		.bytes = packet->bytes,
	};
	int err;

	memcpy(frame.packet, packet, sizeof(*packet));
	err = zcoll_dock_send(tcp->dock, tcp->rank, tcp->rail, &frame, buf,
			      offset);
	if (!err)
		tcp->told = link->freed;
	return err;
}

static int tcp_prepare(struct zcoll_link *link)
{
	struct tcp_link *tcp = tcp_of(link);

	if (!tcp->attending)
		zcoll_dock_connect(tcp->dock, tcp->rank, tcp->rail);
	tcp->attending = true;
	return 0;
}

static int tcp_peek(struct zcoll_link *link, const struct zcoll_packet **packet,
		    const void **payload)
{
	struct tcp_link *tcp = tcp_of(link);
	const struct zcoll_delivery *delivery = zcoll_dock_peek(
		tcp->dock, tcp->rank, tcp->rail, ZCOLL_FRAME_PACKET);

	tcp_prepare(link);
	if (!delivery)
		return -EAGAIN;
	memcpy(&tcp->packet, delivery->frame.packet, sizeof(tcp->packet));
	tcp->packet.bytes = delivery->frame.bytes;
	*packet = &tcp->packet;
	*payload = delivery->payload;
	return 0;
}

static void tcp_pop(struct zcoll_link *link)
{
	struct tcp_link *tcp = tcp_of(link);

	zcoll_dock_drop(tcp->dock, tcp->rank, tcp->rail, ZCOLL_FRAME_PACKET);
}

/* Credit rides on packets, and gets a frame of its own only if they are few. */
static void tcp_flush(struct zcoll_link *link)
{
	struct tcp_link *tcp = tcp_of(link);
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_CREDIT,
				     .word = link->freed };

	if (link->freed - tcp->told < WINDOW / 2)
		return;
	zcoll_dock_send(tcp->dock, tcp->rank, tcp->rail, &frame, NULL, 0);
	tcp->told = link->freed;
}

static uint64_t tcp_credit(struct zcoll_link *link)
{
	struct tcp_link *tcp = tcp_of(link);

	return zcoll_dock_credit(tcp->dock, tcp->rank, tcp->rail);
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

static void tcp_withdraw(struct zcoll_link *link)
{
	(void)link;
}

static void tcp_destroy(struct zcoll_link *link)
{
	free(tcp_of(link));
}

static const struct zcoll_link_ops tcp_ops = {
	.put = tcp_put,
	.peek = tcp_peek,
	.pop = tcp_pop,
	.flush = tcp_flush,
	.credit = tcp_credit,
	.lend = tcp_keep,
	.reclaim = tcp_keep,
	.fetch = tcp_fetch,
	.withdraw = tcp_withdraw,
	.prepare = tcp_prepare,
	.connect = tcp_prepare,
	.destroy = tcp_destroy,
};

struct zcoll_link *zcoll_tcp_link(struct zcoll_dock *dock, int rank, int rail,
				  uint64_t *bytes)
{
	struct tcp_link *tcp = calloc(1, sizeof(*tcp));

	if (!tcp)
		return NULL;
	tcp->link = (struct zcoll_link){
		.ops = &tcp_ops,
		.max_payload = ZCOLL_MAX_FRAME_BYTES,
		.window = WINDOW,
		.path = ZCOLL_PATH_TCP,
		.bytes = bytes,
	};
	tcp->dock = dock;
	tcp->rank = rank;
	tcp->rail = rail;
	return &tcp->link;
}
