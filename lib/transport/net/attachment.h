/* SPDX-License-Identifier: MIT */
/*
 * How a transport with connections and queues of its own joins the process's
 * networking. It registers its operations once, and so is polled by the threads
 * that wait and by the network thread. It attaches its state for each peer to the
 * TCP connection for the same process and rail, and hands the packets that arrive
 * to zcoll_net_conn_deliver(). Several such transports may be open at once.
 *
 * If it carries subscriptions and the news of failure too, the TCP connection has
 * no socket until the transport's own fails.
 */
#ifndef ZCOLL_TRANSPORT_NET_ATTACHMENT_H
#define ZCOLL_TRANSPORT_NET_ATTACHMENT_H

#include <zcoll/zcoll.h>

#include "transport/net/connection.h"

struct zcoll_attachment;

/**
 * struct zcoll_net_ops - what networking calls in a transport
 * @name: for error messages
 * @path: one of the transport's own; the word of its ZCOLL_FRAME_TRANSPORT frames
 * @lock: its outermost lock, which fork() holds
 * @poll: as zcoll_net_poll(), with no system call unless there is work. With
 *        @by_caller it may leave the work to a thread that is polling already.
 * @arm: as zcoll_net_arm(); returns whether something has arrived already
 * @tick: is called periodically, before a poll; @now is by awake_ns()
 * @on_control: takes ownership of a ZCOLL_FRAME_TRANSPORT; a poll follows
 * @send_status: takes a copy of a ZCOLL_FRAME_FAILED or ZCOLL_FRAME_LEFT for an
 *               attachment that is open, or returns false to leave it to TCP
 * @has_unsent: returns whether stopping now could lose a packet. exit() calls it
 *              too, so it takes locks with zcoll_lock_at_exit().
 * @explain: words an errno of zcoll_net_context_set_transport_error()
 * @close: networking is stopping, or this is a forked child
 *
 * @on_control, @send_status and @explain are called under zcoll_net.lock, and the
 * rest without.
 */
struct zcoll_net_ops {
	const char *name;
	enum zcoll_path path;
	pthread_mutex_t *lock;
	bool (*poll)(bool by_caller);
	bool (*arm)(void);
	void (*tick)(uint64_t now);
	void (*on_control)(struct zcoll_rx_buffer *rx);
	bool (*send_status)(struct zcoll_attachment *attachment,
			    const struct zcoll_frame *frame,
			    const struct zcoll_buf *buf);
	bool (*has_unsent)(void);
	const char *(*explain)(int cause);
	void (*close)(bool in_child);
};

/* Needs an open net context, and zcoll_net.start_lock. Lasts until @ops->close. */
void zcoll_net_register(const struct zcoll_net_ops *ops);

enum zcoll_attachment_flag {
	ZCOLL_ATTACHMENT_OPEN = 1, /* frames may still arrive by it */
	ZCOLL_ATTACHMENT_REFUSED = 2, /* it has given up connecting */
};

/**
 * struct zcoll_attachment - the head of a transport's state for a process and rail
 * @link: in @conn->attachments, under zcoll_net.lock
 * @conn: the TCP connection for the same process and rail
 * @ops: the transport's
 * @flags: of &enum zcoll_attachment_flag. The transport stores them with release
 *         order, after it has delivered what had arrived.
 */
struct zcoll_attachment {
	struct list link;
	struct zcoll_net_conn *conn;
	const struct zcoll_net_ops *ops;
	unsigned int flags;
};

/* The rest needs zcoll_net.lock. */

static inline struct zcoll_attachment *
zcoll_attachment_find(struct zcoll_net_conn *conn,
		      const struct zcoll_net_ops *ops)
{
	struct zcoll_attachment *attachment;

	list_for_each(attachment, &conn->attachments, link)
		if (attachment->ops == ops)
			break;
	return attachment;
}

/* Returns whether any attachment of @conn has one of @flags. */
static inline bool zcoll_net_conn_has(const struct zcoll_net_conn *conn,
				      unsigned int flags)
{
	const struct zcoll_attachment *attachment;

	list_for_each(attachment, &conn->attachments, link)
		if (load_acquire(&attachment->flags) & flags)
			return true;
	return false;
}

/*
 * Records that @attachment cannot reach @rank, and subscribes by TCP. A second call
 * may replace ECONNRESET with a better cause.
 */
void zcoll_net_context_set_transport_error(
	struct zcoll_net_context *net_context, int rank,
	const struct zcoll_attachment *attachment, int cause);

#endif /* ZCOLL_TRANSPORT_NET_ATTACHMENT_H */
