// SPDX-License-Identifier: MIT
/* Writes frames to a connection's byte stream, and parses them out of it. */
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
/* A payload of at least this size is read straight into a spare buffer. */
#define LARGE_BYTES (32 * KIB)

struct zcoll_rx_buffer *zcoll_rx_buffer_new(size_t bytes)
{
	struct zcoll_rx_buffer *rx;
	size_t room = bytes < LARGE_BYTES ? round_up(bytes, CACHE_LINE) :
					    ZCOLL_MAX_FRAME_BYTES;

	if (bytes >= LARGE_BYTES && zcoll_net.nr_spares)
		return zcoll_net.spares[--zcoll_net.nr_spares];
	rx = aligned_alloc(CACHE_LINE, sizeof(*rx) + room);
	if (rx)
		rx->room = room;
	return rx;
}

void zcoll_rx_buffer_free(struct zcoll_rx_buffer *rx)
{
	if (rx && rx->room == ZCOLL_MAX_FRAME_BYTES &&
	    zcoll_net.nr_spares < ZCOLL_MAX_SPARES)
		zcoll_net.spares[zcoll_net.nr_spares++] = rx;
	else
		free(rx);
}

static void watch_for_room(struct zcoll_net_conn *conn)
{
	bool blocked = conn->state == ZCOLL_NET_CONN_OPEN && conn->queued;
	struct epoll_event event = {
		.events = EPOLLIN | (blocked ? EPOLLOUT : 0),
		.data.ptr = conn,
	};

	if (blocked == conn->blocked)
		return;
	zcoll_net_conn_block(conn, blocked);
	epoll_ctl(zcoll_net.data_epoll, EPOLL_CTL_MOD, conn->sock, &event);
}

/* Returns room for @len more bytes of backlog. Without memory it aborts @conn. */
static char *extend_backlog(struct zcoll_net_conn *conn, size_t len)
{
	if (conn->queued + len > conn->room) {
		size_t room = max_size(conn->queued + len, 2 * conn->room);
		char *backlog = realloc(conn->backlog, room);

		if (!backlog) {
			zcoll_net_conn_abort(conn, ENOMEM);
			return NULL;
		}
		conn->backlog = backlog;
		conn->room = room;
	}
	conn->queued += len;
	return conn->backlog + conn->queued - len;
}

/* Returns the bytes taken. A broken connection is left for reading to find. */
static size_t send_direct(const struct zcoll_net_conn *conn,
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
	sent = sendmsg(conn->sock, &header, MSG_NOSIGNAL);
	return sent > 0 ? sent : 0;
}

void zcoll_net_conn_send(struct zcoll_net_conn *conn,
			 const struct zcoll_frame *frame,
			 const struct zcoll_buf *buf, size_t offset)
{
	size_t whole = sizeof(*frame) + frame->bytes, sent = 0, head;
	char *rest;

	zcoll_net_conn_start(conn);
	if (conn->state == ZCOLL_NET_CONN_OPEN && !conn->queued)
		sent = send_direct(conn, frame, buf, offset);
	if (sent == whole || conn->state == ZCOLL_NET_CONN_CLOSED)
		return;
	rest = extend_backlog(conn, whole - sent);
	if (!rest)
		return;
	head = min_size(sent, sizeof(*frame));
	memcpy(rest, (const char *)frame + head, sizeof(*frame) - head);
	if (frame->bytes)
		zcoll_buf_read(buf, offset + sent - head,
			       rest + sizeof(*frame) - head,
			       frame->bytes - (sent - head));
	watch_for_room(conn);
}

static bool send_backlog(struct zcoll_net_conn *conn)
{
	ssize_t sent;

	if (!conn->queued)
		return false;
	sent = send(conn->sock, conn->backlog + conn->sent,
		    conn->queued - conn->sent, MSG_NOSIGNAL);
	if (sent > 0)
		conn->sent += sent;
	if (conn->sent == conn->queued)
		conn->sent = conn->queued = 0;
	watch_for_room(conn);
	return sent > 0;
}

/* Sets @place to where the next bytes belong, and returns how many fit. */
static size_t next_room(struct zcoll_net_conn *conn, char **place)
{
	if (!conn->incoming) {
		*place = (char *)&conn->head + conn->got;
		return sizeof(conn->head) - conn->got;
	}
	*place = conn->incoming->payload + conn->got;
	return conn->head.bytes - conn->got;
}

static void begin_payload(struct zcoll_net_conn *conn)
{
	const struct zcoll_frame *head = &conn->head;

	if (head->kind >= ZCOLL_NR_FRAME_KINDS ||
	    head->bytes > ZCOLL_MAX_FRAME_BYTES) {
		zcoll_net_conn_abort(conn, EPROTO);
		return;
	}
	conn->got = 0;
	conn->incoming = zcoll_rx_buffer_new(head->bytes);
	if (!conn->incoming)
		zcoll_net_conn_abort(conn, ENOMEM);
}

/* Accounts for @len bytes that have been put where next_room() said. */
static void advance(struct zcoll_net_conn *conn, size_t len)
{
	struct zcoll_rx_buffer *rx;

	conn->got += len;
	if (!conn->incoming && conn->got == sizeof(conn->head))
		begin_payload(conn);
	rx = conn->incoming;
	if (!rx || conn->got < conn->head.bytes)
		return;
	rx->conn = conn;
	rx->frame = conn->head;
	conn->incoming = NULL;
	conn->got = 0;
	zcoll_net_context_dispatch(rx);
}

/* Makes one system call, which fills next_room() and then the scratch buffer. */
static bool receive(struct zcoll_net_conn *conn)
{
	char *place;
	size_t len = next_room(conn, &place);
	bool bulk = conn->incoming && conn->head.bytes >= LARGE_BYTES;
	struct iovec iov[] = {
		{ place, len },
		/* One large frame is likely followed by another. */
		{ zcoll_net.scratch,
		  bulk ? sizeof(conn->head) : ZCOLL_SCRATCH_BYTES },
	};
	struct msghdr header = { .msg_iov = iov,
				 .msg_iovlen = ARRAY_SIZE(iov) };
	ssize_t got = recvmsg(conn->sock, &header, 0);
	size_t spilt;

	if (got < 0 && errno == EAGAIN)
		return false;
	if (got <= 0) {
		zcoll_net_conn_close(conn, got ? errno : ECONNRESET);
		return true;
	}
	len = min_size(len, got);
	spilt = got - len;
	advance(conn, len);
	for (size_t done = 0;
	     done < spilt && conn->state == ZCOLL_NET_CONN_OPEN; done += len) {
		len = min_size(next_room(conn, &place), spilt - done);
		memcpy(place, zcoll_net.scratch + done, len);
		advance(conn, len);
	}
	return true;
}

int zcoll_net_context_socket(const struct zcoll_net_context *net_context,
			     int rank, int rail)
{
	const struct zcoll_net_conn *conn =
		zcoll_net_context_conn(net_context, rank, rail);
	int sock;

	zcoll_lock(&zcoll_net.lock);
	sock = conn->state == ZCOLL_NET_CONN_OPEN ? conn->sock : -1;
	zcoll_unlock(&zcoll_net.lock);
	return sock;
}

bool zcoll_net_conn_has_input(const struct zcoll_net_conn *conn)
{
	int unread = 0;

	if (conn->state == ZCOLL_NET_CONN_OPEN)
		ioctl(conn->sock, FIONREAD, &unread);
	return unread;
}

bool zcoll_net_conn_has_unsent(const struct zcoll_net_conn *conn)
{
	int unacknowledged = 0;

	if (conn->state != ZCOLL_NET_CONN_OPEN)
		return false;
	ioctl(conn->sock, SIOCOUTQ, &unacknowledged);
	return conn->queued || unacknowledged;
}

bool zcoll_net_conn_progress(struct zcoll_net_conn *conn)
{
	bool sent;

	if (conn->state != ZCOLL_NET_CONN_OPEN)
		return false;
	sent = send_backlog(conn);
	return receive(conn) || sent;
}
