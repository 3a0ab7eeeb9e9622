// SPDX-License-Identifier: MIT
/* Writes frames to a connection's byte stream, and parses them out of it. */
#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/lock.h"
#include "transport/net/connection.h"

#define MAX_IOVECS 64
/* A payload of at least this size is read straight into its buffer. */
#define LARGE_BYTES (32 * KIB)
#define SCRATCH_BYTES (64 * KIB)

static void free_backlog(struct zcoll_net_conn *conn)
{
	zcoll_net_free(conn->backlog, conn->room);
	conn->backlog = NULL;
	conn->sent = conn->queued = conn->room = 0;
}

void zcoll_net_conn_discard(struct zcoll_net_conn *conn)
{
	struct zcoll_rx_buffer *rx, *next;

	zcoll_net_conn_block(conn, false);
	free_backlog(conn);
	zcoll_rx_buffer_free(conn->incoming);
	conn->incoming = NULL;
	conn->got = 0;
	list_for_each_safe(rx, next, &conn->deferred, link)
		zcoll_rx_buffer_free(rx);
	list_init(&conn->deferred);
	conn->deferring = false;
	conn->error = 0;
}

/* Stops the stream. Closing it needs zcoll_net.lock, and so is deferred. */
static void defer_error(struct zcoll_net_conn *conn, int cause, bool final)
{
	conn->deferring = true;
	conn->error = cause;
	conn->error_is_final = final;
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

/* Returns room for @len more bytes of backlog. Without memory it stops the stream. */
static char *extend_backlog(struct zcoll_net_conn *conn, size_t len)
{
	if (conn->queued + len > conn->room) {
		size_t room = max_size(conn->queued + len, 2 * conn->room);
		char *backlog = zcoll_net_alloc(room);

		if (!backlog) {
			defer_error(conn, ENOMEM, true);
			return NULL;
		}
		if (conn->queued)
			memcpy(backlog, conn->backlog, conn->queued);
		zcoll_net_free(conn->backlog, conn->room);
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

bool zcoll_net_conn_write(struct zcoll_net_conn *conn,
			  const struct zcoll_frame *frame,
			  const struct zcoll_buf *buf, size_t offset)
{
	size_t whole = sizeof(*frame) + frame->bytes, sent = 0, head;
	char *rest;

	if (conn->error || conn->state == ZCOLL_NET_CONN_CLOSED)
		return true;
	if (conn->state == ZCOLL_NET_CONN_OPEN && !conn->queued)
		sent = send_direct(conn, frame, buf, offset);
	if (sent == whole)
		return true;
	rest = extend_backlog(conn, whole - sent);
	if (!rest)
		return false;
	head = min_size(sent, sizeof(*frame));
	memcpy(rest, (const char *)frame + head, sizeof(*frame) - head);
	if (frame->bytes)
		zcoll_buf_read(buf, offset + sent - head,
			       rest + sizeof(*frame) - head,
			       frame->bytes - (sent - head));
	watch_for_room(conn);
	return true;
}

void zcoll_net_conn_send(struct zcoll_net_conn *conn,
			 const struct zcoll_frame *frame,
			 const struct zcoll_buf *buf, size_t offset)
{
	bool written;

	zcoll_net_conn_start(conn);
	zcoll_lock(&conn->lock);
	written = zcoll_net_conn_write(conn, frame, buf, offset);
	zcoll_unlock(&conn->lock);
	if (!written)
		zcoll_net_conn_abort(conn, ENOMEM);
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
		free_backlog(conn);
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
	    head->bytes > (head->kind == ZCOLL_FRAME_SHRUNK ?
				   ZCOLL_MAX_SHRINK_BYTES :
				   ZCOLL_MAX_FRAME_BYTES)) {
		defer_error(conn, EPROTO, true);
		return;
	}
	conn->got = 0;
	conn->incoming = zcoll_rx_buffer_new(head->bytes);
	if (!conn->incoming)
		defer_error(conn, ENOMEM, true);
}

static void take_or_defer(struct zcoll_rx_buffer *rx)
{
	struct zcoll_net_conn *conn = rx->conn;

	if (conn->deferring || !zcoll_net_context_take_data(rx)) {
		conn->deferring = true;
		list_add_tail(&conn->deferred, &rx->link);
	}
}

bool zcoll_net_conn_deliver(struct zcoll_rx_buffer *rx)
{
	struct zcoll_net_conn *conn = rx->conn;
	bool taken;

	zcoll_lock(&conn->lock);
	take_or_defer(rx);
	taken = !conn->deferring;
	zcoll_unlock(&conn->lock);
	return taken;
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
	take_or_defer(rx);
}

/* Makes one system call, which fills next_room() and then any @scratch. */
static bool receive(struct zcoll_net_conn *conn, char *scratch)
{
	char *place;
	size_t len = next_room(conn, &place);
	bool bulk = conn->incoming && conn->head.bytes >= LARGE_BYTES;
	struct iovec iov[] = {
		{ place, len },
		/* One large frame is likely followed by another. */
		{ scratch, bulk ? sizeof(conn->head) : SCRATCH_BYTES },
	};
	struct msghdr header = { .msg_iov = iov,
				 .msg_iovlen = scratch ? 2 : 1 };
	ssize_t got = recvmsg(conn->sock, &header, 0);
	size_t spilt;

	if (got < 0 && errno == EAGAIN)
		return false;
	if (got <= 0) {
		defer_error(conn, got ? errno : ECONNRESET, false);
		return true;
	}
	len = min_size(len, got);
	spilt = got - len;
	advance(conn, len);
	for (size_t done = 0; scratch && done < spilt && !conn->error;
	     done += len) {
		len = min_size(next_room(conn, &place), spilt - done);
		memcpy(place, scratch + done, len);
		advance(conn, len);
	}
	return true;
}

bool zcoll_net_conn_has_input(struct zcoll_net_conn *conn)
{
	int unread;

	if (conn->state != ZCOLL_NET_CONN_OPEN)
		return false;
	zcoll_lock(&conn->lock);
	unread = conn->deferring;
	if (!unread)
		ioctl(conn->sock, FIONREAD, &unread);
	zcoll_unlock(&conn->lock);
	return unread;
}

/* Bytes move from the backlog to the socket, so this looks at them in that order. */
bool zcoll_net_conn_has_unsent(const struct zcoll_net_conn *conn)
{
	int unacknowledged = 0;

	if (conn->state != ZCOLL_NET_CONN_OPEN)
		return false;
	if (load_acquire(&conn->blocked))
		return true;
	ioctl(conn->sock, SIOCOUTQ, &unacknowledged);
	return unacknowledged;
}

/* Returns whether anything moved, and sets @deferring from the connection. */
static bool transfer(struct zcoll_net_conn *conn, bool *deferring)
{
	bool moved = false;

	zcoll_lock(&conn->lock);
	if (conn->state == ZCOLL_NET_CONN_OPEN && !conn->error) {
		struct zcoll_rx_buffer *scratch =
			zcoll_rx_buffer_new(SCRATCH_BYTES);

		moved = send_backlog(conn);
		moved |= receive(conn, scratch ? scratch->payload : NULL);
		zcoll_rx_buffer_free(scratch);
	}
	*deferring = conn->deferring;
	zcoll_unlock(&conn->lock);
	return moved;
}

/*
 * Needs zcoll_net.lock. A frame is dispatched without @conn->lock, since that may
 * send on any connection, or close this one.
 */
static void dispatch_deferred(struct zcoll_net_conn *conn)
{
	struct zcoll_rx_buffer *rx;
	bool final;
	int error;

	zcoll_lock(&conn->lock);
	while ((rx = list_first(&conn->deferred, struct zcoll_rx_buffer,
				link))) {
		list_del(&rx->link);
		zcoll_unlock(&conn->lock);
		zcoll_net_context_dispatch(rx);
		zcoll_lock(&conn->lock);
	}
	error = conn->error;
	final = conn->error_is_final;
	conn->deferring = error;
	zcoll_unlock(&conn->lock);
	if (error && final)
		zcoll_net_conn_abort(conn, error);
	else if (error)
		zcoll_net_conn_close(conn, error);
}

void zcoll_net_conn_run_deferred(struct zcoll_net_conn *conn)
{
	zcoll_lock(&zcoll_net.lock);
	dispatch_deferred(conn);
	zcoll_unlock(&zcoll_net.lock);
}

bool zcoll_net_conn_progress(struct zcoll_net_conn *conn)
{
	bool deferring, moved = transfer(conn, &deferring);

	if (deferring)
		dispatch_deferred(conn);
	return moved || deferring;
}

bool zcoll_net_conn_poll(struct zcoll_net_conn *conn)
{
	bool deferring, moved = transfer(conn, &deferring);

	if (deferring)
		zcoll_net_conn_run_deferred(conn);
	return moved || deferring;
}
