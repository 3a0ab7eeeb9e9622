// SPDX-License-Identifier: MIT
/*
 * Making TCP connections. When two processes connect to each other at once, the
 * socket from the one with the lower id stays.
 *
 * Only a refusal shows that a process has gone. After any other failure we try
 * again for as long as a context uses the connection, and each waiter has its
 * own deadline.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/lock.h"
#include "boot/bootstrap.h"
#include "boot/socket.h"
#include "transport/net/connection.h"

static int watch(int set, int op, int sock, uint32_t events, void *what)
{
	struct epoll_event event = { .events = events, .data.ptr = what };

	return epoll_ctl(set, op, sock, &event) ? last_errno() : 0;
}

/* Closing is not enough while a forked child has yet to close its copy. */
static void close_watched(int set, int *sock)
{
	if (*sock < 0)
		return;
	epoll_ctl(set, EPOLL_CTL_DEL, *sock, NULL);
	zcoll_socket_close(*sock);
	*sock = -1;
}

static void set_state(struct zcoll_net_conn *conn,
		      enum zcoll_net_conn_state state)
{
	zcoll_lock(&conn->lock);
	conn->state = state;
	zcoll_unlock(&conn->lock);
}

void zcoll_net_conn_close(struct zcoll_net_conn *conn, int cause)
{
	bool open = conn->state == ZCOLL_NET_CONN_OPEN;

	zcoll_lock(&conn->lock);
	close_watched(open ? zcoll_net.data_epoll : zcoll_net.control_epoll,
		      &conn->sock);
	conn->state = ZCOLL_NET_CONN_CLOSED;
	conn->losses++;
	zcoll_net_conn_discard(conn);
	zcoll_unlock(&conn->lock);
	conn->wanted = false;
	conn->cause = cause;
	conn->closed_at = awake_ns();
	store_relaxed(&zcoll_net.closed_at, conn->closed_at);
}

void zcoll_net_conn_abort(struct zcoll_net_conn *conn, int cause)
{
	zcoll_net_conn_close(conn, cause);
	conn->final = true;
}

void zcoll_net_conn_reset(struct zcoll_net_conn *conn)
{
	if (conn->state == ZCOLL_NET_CONN_CLOSED && !conn->final)
		set_state(conn, ZCOLL_NET_CONN_IDLE);
}

/* The network thread tries again if the attempt was ours. */
static void drop_socket(struct zcoll_net_conn *conn)
{
	close_watched(zcoll_net.control_epoll, &conn->sock);
	set_state(conn, ZCOLL_NET_CONN_IDLE);
}

static void fail_attempt(struct zcoll_net_conn *conn, int cause)
{
	/* If we had a connection once, its end says more than this refusal. */
	if (cause == ECONNREFUSED) {
		zcoll_net_conn_abort(conn, conn->cause ?: cause);
		return;
	}
	if (cause == EMFILE)
		zcoll_notice("cannot connect to a peer: raise ulimit -n");
	conn->connect_error = cause;
	drop_socket(conn);
}

/* @conn->sock must be in zcoll_net.control_epoll. */
static void open_conn(struct zcoll_net_conn *conn)
{
	int err;

	epoll_ctl(zcoll_net.control_epoll, EPOLL_CTL_DEL, conn->sock, NULL);
	conn->connect_error = 0;
	/* A sender that finds it open may modify its entry in the epoll set. */
	zcoll_lock(&conn->lock);
	conn->state = ZCOLL_NET_CONN_OPEN;
	err = watch(zcoll_net.data_epoll, EPOLL_CTL_ADD, conn->sock, EPOLLIN,
		    conn);
	zcoll_unlock(&conn->lock);
	if (err)
		zcoll_net_conn_close(conn, -err);
	else
		zcoll_net_conn_progress(conn);
}

struct zcoll_greeting zcoll_net_conn_greeting(const struct zcoll_net_conn *conn)
{
	return (struct zcoll_greeting){
		.magic = ZCOLL_WIRE_MAGIC,
		.version = ZCOLL_PROTOCOL_VERSION,
		.key = { conn->key[0], conn->key[1] },
		.caller = zcoll_net.self.id,
		.tag = conn->tag,
	};
}

static void greet(struct zcoll_net_conn *conn)
{
	const struct zcoll_greeting greeting = zcoll_net_conn_greeting(conn);
	int err = zcoll_inet_connected(conn->sock);

	if (err == -EAGAIN)
		return;
	/* A reset means that a listener closed; the next attempt will tell. */
	if (err && err != -ECONNRESET) {
		fail_attempt(conn, -err);
	} else if (err ||
		   zcoll_inet_write(conn->sock, &greeting, sizeof(greeting),
				    0) ||
		   watch(zcoll_net.control_epoll, EPOLL_CTL_MOD, conn->sock,
			 EPOLLIN, &conn->handler)) {
		drop_socket(conn);
	} else {
		set_state(conn, ZCOLL_NET_CONN_GREETED);
		conn->connect_error = 0;
	}
}

/* A busy process may drop a socket unanswered, so that is no sign of death. */
static void read_answer(struct zcoll_net_conn *conn)
{
	size_t got = 0;
	char answer;
	int err = zcoll_inet_fill(conn->sock, &answer, 1, &got);

	if (err == -EAGAIN)
		return;
	if (err || answer == ZCOLL_GREETING_CROSSED)
		drop_socket(conn);
	else if (answer == ZCOLL_GREETING_ACCEPTED)
		open_conn(conn);
	else
		fail_attempt(conn, ECONNREFUSED);
}

/* The event may be for a socket that has been closed since. */
static void attempt_ready(struct zcoll_handler *handler)
{
	struct zcoll_net_conn *conn =
		container_of(handler, struct zcoll_net_conn, handler);

	if (conn->state == ZCOLL_NET_CONN_CONNECTING)
		greet(conn);
	else if (conn->state == ZCOLL_NET_CONN_GREETED)
		read_answer(conn);
}

static struct zcoll_entry *first_entry(uint64_t id)
{
	return zcoll_queues_oldest(&zcoll_net.conns_by_id,
				   (struct zcoll_key){ .tag = (int64_t)id });
}

bool zcoll_net_knows(uint64_t id)
{
	return first_entry(id);
}

struct zcoll_net_conn *zcoll_net_conn_first(uint64_t id)
{
	struct zcoll_entry *first = first_entry(id);

	return first ? container_of(first, struct zcoll_net_conn, entry) : NULL;
}

void zcoll_net_conn_retire(struct zcoll_net_conn *conn)
{
	const size_t start = offsetof(struct zcoll_net_conn, id);

	zcoll_queues_remove(&zcoll_net.conns_by_id, &conn->entry);
	list_del(&conn->link);
	list_del(&conn->retry_link);
	zcoll_net.nr_conns--;
	zcoll_lock(&conn->lock);
	zcoll_net_conn_discard(conn);
	memset((char *)conn + start, 0,
	       offsetof(struct zcoll_net_conn, lock) - start);
	conn->sock = -1;
	zcoll_unlock(&conn->lock);
	list_add(&zcoll_net.retired, &conn->link);
}

static struct zcoll_net_conn *new_conn(void)
{
	struct zcoll_net_conn *conn =
		list_first(&zcoll_net.retired, struct zcoll_net_conn, link);

	if (conn) {
		list_del(&conn->link);
		return conn;
	}
	conn = calloc(1, sizeof(*conn));
	if (!conn)
		return NULL;
	conn->handler =
		(struct zcoll_handler){ &zcoll_net.lock, attempt_ready };
	conn->sock = -1;
	pthread_mutex_init(&conn->lock, NULL);
	list_init(&conn->peer_rails);
	list_init(&conn->deferred);
	return conn;
}

struct zcoll_net_conn *zcoll_net_conn_get(uint64_t id, uint32_t tag)
{
	struct zcoll_entry *first = first_entry(id), *entry = first;
	struct zcoll_net_conn *conn;

	while (entry) {
		conn = container_of(entry, struct zcoll_net_conn, entry);
		if (conn->tag == tag)
			return conn;
		entry = container_of(entry->queue.next, struct zcoll_entry,
				     queue);
		if (entry == first)
			break;
	}
	conn = new_conn();
	if (!conn)
		return NULL;
	conn->id = id;
	conn->tag = tag;
	list_init(&conn->retry_link);
	list_init(&conn->attachments);
	store_release(&zcoll_net.only_conn,
		      list_empty(&zcoll_net.conns) ? conn : NULL);
	list_add_tail(&zcoll_net.conns, &conn->link);
	zcoll_net.nr_conns++;
	zcoll_queues_add(&zcoll_net.conns_by_id, &conn->entry,
			 (struct zcoll_key){ .tag = (int64_t)id });
	return conn;
}

/* The ranks of a node must reach each other whatever becomes of its links. */
int zcoll_net_conn_socket(const struct zcoll_net_conn *conn)
{
	const struct zcoll_address *theirs = &conn->address;
	const struct in_addr localhost = { htonl(INADDR_LOOPBACK) };
	struct zcoll_address loopback = zcoll_address_of(AF_INET, &localhost);

	if (!conn->same_node)
		return zcoll_inet_connect_from(&conn->source, theirs);
	loopback.port = theirs->port;
	return zcoll_inet_connect(&loopback);
}

static void attempt(struct zcoll_net_conn *conn)
{
	int err = zcoll_net_conn_socket(conn);

	conn->attempt_at = awake_ns();
	if (err >= 0) {
		conn->sock = err;
		set_state(conn, ZCOLL_NET_CONN_CONNECTING);
		err = watch(zcoll_net.control_epoll, EPOLL_CTL_ADD, conn->sock,
			    EPOLLOUT, &conn->handler);
	}
	if (err)
		fail_attempt(conn, -err);
}

/* Retries are left to the network thread, or a spinning sender would make many. */
void zcoll_net_conn_start(struct zcoll_net_conn *conn)
{
	if (conn->state != ZCOLL_NET_CONN_IDLE || conn->wanted)
		return;
	conn->wanted = true;
	conn->wanted_at = awake_ns();
	list_del(&conn->retry_link);
	list_add(&zcoll_net.connecting, &conn->retry_link);
	attempt(conn);
}

static void retry(struct zcoll_net_conn *conn, uint64_t now)
{
	if (conn->state == ZCOLL_NET_CONN_CONNECTING &&
	    now > conn->attempt_at + ZCOLL_CONNECT_TIMEOUT_NS)
		fail_attempt(conn, ETIMEDOUT);
	if (conn->state != ZCOLL_NET_CONN_IDLE)
		return;
	if (conn->connect_error && !conn->nr_peers)
		conn->wanted = false;
	if (conn->wanted)
		attempt(conn);
}

void zcoll_net_retry(uint64_t now)
{
	struct zcoll_net_conn *conn, *next;

	list_for_each_safe(conn, next, &zcoll_net.connecting, retry_link) {
		retry(conn, now);
		if (!conn->wanted || conn->state == ZCOLL_NET_CONN_OPEN)
			list_del(&conn->retry_link);
	}
}

void zcoll_pending_conn_close(struct zcoll_pending_conn *pending)
{
	close_watched(zcoll_net.control_epoll, &pending->sock);
}

static bool is_valid(const struct zcoll_greeting *greeting)
{
	return greeting->version == ZCOLL_PROTOCOL_VERSION &&
	       !((greeting->key[0] ^ zcoll_net.self.key[0]) |
		 (greeting->key[1] ^ zcoll_net.self.key[1]));
}

static char answer_for(const struct zcoll_net_conn *conn)
{
	if (!conn || conn->state == ZCOLL_NET_CONN_CLOSED)
		return ZCOLL_GREETING_REJECTED;
	if (conn->state == ZCOLL_NET_CONN_OPEN ||
	    (conn->state != ZCOLL_NET_CONN_IDLE &&
	     zcoll_net.self.id < conn->id))
		return ZCOLL_GREETING_CROSSED;
	return ZCOLL_GREETING_ACCEPTED;
}

static void pending_ready(struct zcoll_handler *handler)
{
	struct zcoll_pending_conn *pending =
		container_of(handler, struct zcoll_pending_conn, handler);
	const struct zcoll_greeting *greeting = &pending->greeting;
	struct zcoll_net_conn *conn = NULL;
	char answer;
	int err;

	if (pending->sock < 0)
		return;
	err = zcoll_inet_fill(pending->sock, &pending->greeting,
			      sizeof(*greeting), &pending->got);
	if (err == -EAGAIN)
		return;
	if (err || greeting->magic != ZCOLL_WIRE_MAGIC) {
		zcoll_pending_conn_close(pending);
		return;
	}
	if (is_valid(greeting) && greeting->nr_survivors) {
		zcoll_net_context_take_exclusion(greeting);
		zcoll_pending_conn_close(pending);
		return;
	}
	/* With no context we are about to close, which would look like a death. */
	if (is_valid(greeting) && !list_empty(&zcoll_net.contexts))
		conn = zcoll_net_conn_get(greeting->caller,
					  (uint32_t)greeting->tag);
	if (conn)
		zcoll_net_conn_reset(conn);
	answer = answer_for(conn);
	if (zcoll_inet_write(pending->sock, &answer, 1, 0) || !conn ||
	    answer != ZCOLL_GREETING_ACCEPTED) {
		zcoll_pending_conn_close(pending);
		return;
	}
	drop_socket(conn);
	conn->sock = pending->sock;
	pending->sock = -1;
	open_conn(conn);
}

void zcoll_net_accept(struct zcoll_handler *unused)
{
	(void)unused;
	for (;;) {
		struct zcoll_pending_conn *pending =
			&zcoll_net.pending[zcoll_net.next_pending];
		int sock = zcoll_inet_accept(zcoll_net.listener);

		zcoll_net.accept_failed = sock != -EAGAIN;
		if (sock == -EMFILE)
			zcoll_notice(
				"cannot accept a peer's connection: raise ulimit -n");
		if (sock < 0)
			return;
		zcoll_net.next_pending =
			(zcoll_net.next_pending + 1) % ZCOLL_MAX_PENDING;
		zcoll_pending_conn_close(pending);
		*pending = (struct zcoll_pending_conn){
			.handler = { &zcoll_net.lock, pending_ready },
			.sock = sock
		};
		if (watch(zcoll_net.control_epoll, EPOLL_CTL_ADD, sock, EPOLLIN,
			  &pending->handler))
			zcoll_pending_conn_close(pending);
		else
			pending_ready(&pending->handler);
	}
}
