// SPDX-License-Identifier: MIT
/* Frames to and from a connection's bytes. */
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/lock.h"
#include "transport/net/context.h"
#include "transport/net/connection.h"

#define MAX_IOVECS 64
/* From here up a payload has a spare delivery, and is read straight into it. */
#define LARGE_BYTES (32 * KIB)

struct zcoll_rx_buffer *zcoll_rx_buffer_new(size_t bytes)
{
	struct zcoll_rx_buffer *delivery;
	size_t room = bytes < LARGE_BYTES ? round_up(bytes, CACHE_LINE) :
					    ZCOLL_MAX_FRAME_BYTES;

	if (bytes >= LARGE_BYTES && zcoll_net.nr_spares)
		return zcoll_net.spares[--zcoll_net.nr_spares];
	delivery = aligned_alloc(CACHE_LINE, sizeof(*delivery) + room);
	if (delivery)
		delivery->room = room;
	return delivery;
}

void zcoll_rx_buffer_free(struct zcoll_rx_buffer *delivery)
{
	if (delivery && delivery->room == ZCOLL_MAX_FRAME_BYTES &&
	    zcoll_net.nr_spares < ZCOLL_MAX_SPARES)
		zcoll_net.spares[zcoll_net.nr_spares++] = delivery;
	else
		free(delivery);
}

static void watch_for_room(struct zcoll_remote *remote)
{
	bool blocked = remote->state == ZCOLL_REMOTE_OPEN && remote->queued;
	struct epoll_event event = {
		.events = EPOLLIN | (blocked ? EPOLLOUT : 0),
		.data.ptr = remote,
	};

	if (blocked == remote->blocked)
		return;
	zcoll_remote_block(remote, blocked);
	epoll_ctl(zcoll_net.open, EPOLL_CTL_MOD, remote->sock, &event);
}

/* Room for @len more bytes of backlog; NULL, and the remote lost, if none. */
static char *extend_backlog(struct zcoll_remote *remote, size_t len)
{
	if (remote->queued + len > remote->room) {
		size_t room = max_size(remote->queued + len, 2 * remote->room);
		char *backlog = realloc(remote->backlog, room);

		if (!backlog) {
			zcoll_remote_lose(remote, ENOMEM);
			return NULL;
		}
		remote->backlog = backlog;
		remote->room = room;
	}
	remote->queued += len;
	return remote->backlog + remote->queued - len;
}

/* Returns the bytes taken. A broken connection is left for reading to find. */
static size_t send_direct(const struct zcoll_remote *remote,
			  const struct zcoll_frame *frame,
			  const struct zcoll_buf *buf, size_t offset)
{
	struct iovec iov[MAX_IOVECS];
	struct msghdr header = { .msg_iov = iov, .msg_iovlen = 1 };
	ssize_t sent;

	iov[0] = (struct iovec){ (void *)frame, sizeof(*frame) };
	for (size_t done = 0, run;
	     done < frame->bytes && header.msg_iovlen < MAX_IOVECS;
	     done += run) {
		char *ptr;

		run = zcoll_buf_run(buf, offset + done, frame->bytes - done,
				    &ptr);
		iov[header.msg_iovlen++] = (struct iovec){ ptr, run };
	}
	sent = sendmsg(remote->sock, &header, MSG_NOSIGNAL);
	return sent > 0 ? sent : 0;
}

void zcoll_remote_send(struct zcoll_remote *remote,
		       const struct zcoll_frame *frame,
		       const struct zcoll_buf *buf, size_t offset)
{
	size_t whole = sizeof(*frame) + frame->bytes, sent = 0, head;
	char *rest;

	zcoll_remote_dial(remote);
	if (remote->state == ZCOLL_REMOTE_OPEN && !remote->queued)
		sent = send_direct(remote, frame, buf, offset);
	if (sent == whole || remote->state == ZCOLL_REMOTE_GONE)
		return;
	rest = extend_backlog(remote, whole - sent);
	if (!rest)
		return;
	head = min_size(sent, sizeof(*frame));
	memcpy(rest, (const char *)frame + head, sizeof(*frame) - head);
	if (frame->bytes)
		zcoll_buf_read(buf, offset + sent - head,
			       rest + sizeof(*frame) - head,
			       frame->bytes - (sent - head));
	watch_for_room(remote);
}

static bool send_backlog(struct zcoll_remote *remote)
{
	ssize_t sent;

	if (!remote->queued)
		return false;
	sent = send(remote->sock, remote->backlog + remote->sent,
		    remote->queued - remote->sent, MSG_NOSIGNAL);
	if (sent > 0)
		remote->sent += sent;
	if (remote->sent == remote->queued)
		remote->sent = remote->queued = 0;
	watch_for_room(remote);
	return sent > 0;
}

/* Where the next bytes belong, and how many of them. */
static size_t vacancy(struct zcoll_remote *remote, char **place)
{
	if (!remote->incoming) {
		*place = (char *)&remote->head + remote->got;
		return sizeof(remote->head) - remote->got;
	}
	*place = remote->incoming->payload + remote->got;
	return remote->head.bytes - remote->got;
}

static void begin_payload(struct zcoll_remote *remote)
{
	const struct zcoll_frame *head = &remote->head;

	if (head->kind >= ZCOLL_NR_FRAME_KINDS ||
	    head->bytes > ZCOLL_MAX_FRAME_BYTES) {
		zcoll_remote_lose(remote, EPROTO);
		return;
	}
	remote->got = 0;
	remote->incoming = zcoll_rx_buffer_new(head->bytes);
	if (!remote->incoming)
		zcoll_remote_lose(remote, ENOMEM);
}

/* @len more bytes are in the vacancy. */
static void advance(struct zcoll_remote *remote, size_t len)
{
	struct zcoll_rx_buffer *delivery;

	remote->got += len;
	if (!remote->incoming && remote->got == sizeof(remote->head))
		begin_payload(remote);
	delivery = remote->incoming;
	if (!delivery || remote->got < remote->head.bytes)
		return;
	delivery->remote = remote;
	delivery->frame = remote->head;
	remote->incoming = NULL;
	remote->got = 0;
	zcoll_net_context_dispatch(delivery);
}

/* One system call, which fills the vacancy and then the scratch. */
static bool receive(struct zcoll_remote *remote)
{
	char *place;
	size_t len = vacancy(remote, &place);
	bool bulk = remote->incoming && remote->head.bytes >= LARGE_BYTES;
	struct iovec iov[] = {
		{ place, len },
		/* One large frame is likely followed by another. */
		{ zcoll_net.scratch,
		  bulk ? sizeof(remote->head) : ZCOLL_SCRATCH_BYTES },
	};
	struct msghdr header = { .msg_iov = iov,
				 .msg_iovlen = ARRAY_SIZE(iov) };
	ssize_t got = recvmsg(remote->sock, &header, 0);
	size_t spilt;

	if (got < 0 && errno == EAGAIN)
		return false;
	if (got <= 0) {
		zcoll_remote_disconnect(remote, got ? errno : ECONNRESET);
		return true;
	}
	len = min_size(len, got);
	spilt = got - len;
	advance(remote, len);
	for (size_t done = 0;
	     done < spilt && remote->state == ZCOLL_REMOTE_OPEN; done += len) {
		len = min_size(vacancy(remote, &place), spilt - done);
		memcpy(place, zcoll_net.scratch + done, len);
		advance(remote, len);
	}
	return true;
}

int zcoll_net_context_socket(const struct zcoll_net_context *net_context,
			     int rank, int rail)
{
	const struct zcoll_remote *remote =
		zcoll_net_context_remote(net_context, rank, rail);
	int sock;

	zcoll_lock(&zcoll_net.lock);
	sock = remote->state == ZCOLL_REMOTE_OPEN ? remote->sock : -1;
	zcoll_unlock(&zcoll_net.lock);
	return sock;
}

bool zcoll_remote_has_input(const struct zcoll_remote *remote)
{
	int unread = 0;

	if (remote->state == ZCOLL_REMOTE_OPEN)
		ioctl(remote->sock, FIONREAD, &unread);
	return unread;
}

bool zcoll_remote_has_unsent(const struct zcoll_remote *remote)
{
	int unacknowledged = 0;

	if (remote->state != ZCOLL_REMOTE_OPEN)
		return false;
	ioctl(remote->sock, SIOCOUTQ, &unacknowledged);
	return remote->queued || unacknowledged;
}

bool zcoll_remote_serve(struct zcoll_remote *remote)
{
	bool sent;

	if (remote->state != ZCOLL_REMOTE_OPEN)
		return false;
	sent = send_backlog(remote);
	return receive(remote) || sent;
}
