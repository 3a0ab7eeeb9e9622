// SPDX-License-Identifier: MIT
/*
 * Making connections. When two processes call each other, the lower id's stands.
 *
 * Only a refusal shows that a process has gone. After any other failure we dial
 * again for as long as a dock leads there, and whoever waits has its own deadline.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/error.h"
#include "boot/unix_bootstrap.h"
#include "boot/socket.h"
#include "transport/net/connection.h"

/* The kernel doubles its pauses, and would be slow to find that a link is back. */
#define LONGEST_DIAL_NS (2 * NSEC_PER_SEC)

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

void zcoll_remote_disconnect(struct zcoll_remote *remote, int cause)
{
	bool open = remote->state == ZCOLL_REMOTE_OPEN;

	close_watched(open ? zcoll_net.open : zcoll_net.calls, &remote->sock);
	remote->state = ZCOLL_REMOTE_GONE;
	zcoll_remote_block(remote, false);
	remote->wanted = false;
	remote->losses++;
	remote->cause = cause;
	remote->gone_at = awake_ns();
	free(remote->backlog);
	remote->backlog = NULL;
	remote->sent = remote->queued = remote->room = 0;
	zcoll_rx_buffer_free(remote->incoming);
	remote->incoming = NULL;
}

void zcoll_remote_lose(struct zcoll_remote *remote, int cause)
{
	zcoll_remote_disconnect(remote, cause);
	remote->final = true;
}

void zcoll_remote_revive(struct zcoll_remote *remote)
{
	if (remote->state != ZCOLL_REMOTE_GONE || remote->final)
		return;
	remote->state = ZCOLL_REMOTE_IDLE;
	remote->got = 0;
}

/* The watcher dials again if it was we who called. */
static void hang_up(struct zcoll_remote *remote)
{
	close_watched(zcoll_net.calls, &remote->sock);
	remote->state = ZCOLL_REMOTE_IDLE;
}

static void fail_call(struct zcoll_remote *remote, int cause)
{
	/* If we had a connection once, its end says more than this refusal. */
	if (cause == ECONNREFUSED) {
		zcoll_remote_lose(remote, remote->cause ?: cause);
		return;
	}
	if (cause == EMFILE)
		zcoll_notice("cannot connect to a peer: raise ulimit -n");
	remote->dial_error = cause;
	hang_up(remote);
}

/* @remote->sock is in the watcher's set. */
static void open_remote(struct zcoll_remote *remote)
{
	int err;

	epoll_ctl(zcoll_net.calls, EPOLL_CTL_DEL, remote->sock, NULL);
	remote->state = ZCOLL_REMOTE_OPEN;
	remote->dial_error = 0;
	err = watch(zcoll_net.open, EPOLL_CTL_ADD, remote->sock, EPOLLIN,
		    remote);
	if (err)
		zcoll_remote_disconnect(remote, -err);
	else
		zcoll_remote_serve(remote);
}

static void greet(struct zcoll_remote *remote)
{
	const struct zcoll_greeting greeting = {
		.magic = ZCOLL_WIRE_MAGIC,
		.version = ZCOLL_PROTOCOL_VERSION,
		.key = { remote->net_addr.key[0], remote->net_addr.key[1] },
		.caller = zcoll_net.self.id,
		.rail = remote->rail,
	};
	int err = zcoll_inet_connected(remote->sock);

	if (err == -EAGAIN)
		return;
	/* A reset is a listener closing: the next call will tell. */
	if (err && err != -ECONNRESET) {
		fail_call(remote, -err);
	} else if (err ||
		   zcoll_inet_write(remote->sock, &greeting, sizeof(greeting),
				    0) ||
		   watch(zcoll_net.calls, EPOLL_CTL_MOD, remote->sock, EPOLLIN,
			 &remote->handler)) {
		hang_up(remote);
	} else {
		remote->state = ZCOLL_REMOTE_GREETED;
		remote->dial_error = 0;
	}
}

/* A busy process may drop a call unheard, so silence is no sign of death. */
static void hear_answer(struct zcoll_remote *remote)
{
	size_t got = 0;
	char answer;
	int err = zcoll_inet_fill(remote->sock, &answer, 1, &got);

	if (err == -EAGAIN)
		return;
	if (err || answer == ZCOLL_CROSSED)
		hang_up(remote);
	else if (answer == ZCOLL_WELCOME)
		open_remote(remote);
	else
		fail_call(remote, ECONNREFUSED);
}

/* The event may be for a socket that has been closed since. */
static void call_ready(struct zcoll_handler *handler)
{
	struct zcoll_remote *remote =
		container_of(handler, struct zcoll_remote, handler);

	if (remote->state == ZCOLL_REMOTE_DIALLING)
		greet(remote);
	else if (remote->state == ZCOLL_REMOTE_GREETED)
		hear_answer(remote);
}

struct zcoll_remote *zcoll_remote_get(uint64_t id, int rail)
{
	struct zcoll_remote *remote;

	list_for_each(remote, &zcoll_net.remotes, link)
		if (remote->net_addr.id == id && remote->rail == rail)
			return remote;
	remote = calloc(1, sizeof(*remote));
	if (!remote)
		return NULL;
	remote->handler.ready = call_ready;
	remote->net_addr.id = id;
	remote->rail = rail;
	remote->sock = -1;
	list_add_tail(&zcoll_net.remotes, &remote->link);
	return remote;
}

/* The ranks of a node must reach each other whatever becomes of its links. */
static int start_call(const struct zcoll_remote *remote)
{
	const struct zcoll_address *theirs =
		&remote->net_addr.addresses[remote->rail];
	const struct in_addr localhost = { htonl(INADDR_LOOPBACK) };
	struct zcoll_address loopback = zcoll_address_of(AF_INET, &localhost);

	if (!remote->nearby)
		return zcoll_inet_connect_from(&remote->source, theirs);
	loopback.port = theirs->port;
	return zcoll_inet_connect(&loopback);
}

static void call(struct zcoll_remote *remote)
{
	int err = start_call(remote);

	remote->dialled_at = awake_ns();
	if (err >= 0) {
		remote->sock = err;
		remote->state = ZCOLL_REMOTE_DIALLING;
		err = watch(zcoll_net.calls, EPOLL_CTL_ADD, remote->sock,
			    EPOLLOUT, &remote->handler);
	}
	if (err)
		fail_call(remote, -err);
}

/* Later tries are the watcher's, or a sender that spins would make one each time. */
void zcoll_remote_dial(struct zcoll_remote *remote)
{
	if (remote->state != ZCOLL_REMOTE_IDLE || remote->wanted)
		return;
	remote->wanted = true;
	remote->wanted_at = awake_ns();
	call(remote);
}

void zcoll_remote_redial(struct zcoll_remote *remote, uint64_t now)
{
	if (remote->state == ZCOLL_REMOTE_DIALLING &&
	    now > remote->dialled_at + LONGEST_DIAL_NS)
		fail_call(remote, ETIMEDOUT);
	if (remote->state != ZCOLL_REMOTE_IDLE)
		return;
	if (remote->dial_error && !remote->nr_lines)
		remote->wanted = false;
	if (remote->wanted)
		call(remote);
}

void zcoll_caller_drop(struct zcoll_caller *caller)
{
	close_watched(zcoll_net.calls, &caller->sock);
}

static bool knows_us(const struct zcoll_greeting *greeting)
{
	return greeting->version == ZCOLL_PROTOCOL_VERSION &&
	       greeting->rail < ZCOLL_MAX_RAILS &&
	       !((greeting->key[0] ^ zcoll_net.self.key[0]) |
		 (greeting->key[1] ^ zcoll_net.self.key[1]));
}

static char answer_for(const struct zcoll_remote *remote)
{
	if (!remote || remote->state == ZCOLL_REMOTE_GONE)
		return ZCOLL_STRANGER;
	if (remote->state == ZCOLL_REMOTE_OPEN ||
	    (remote->state != ZCOLL_REMOTE_IDLE &&
	     zcoll_net.self.id < remote->net_addr.id))
		return ZCOLL_CROSSED;
	return ZCOLL_WELCOME;
}

static void caller_ready(struct zcoll_handler *handler)
{
	struct zcoll_caller *caller =
		container_of(handler, struct zcoll_caller, handler);
	const struct zcoll_greeting *greeting = &caller->greeting;
	struct zcoll_remote *remote = NULL;
	char answer;
	int err;

	if (caller->sock < 0)
		return;
	err = zcoll_inet_fill(caller->sock, &caller->greeting,
			      sizeof(*greeting), &caller->got);
	if (err == -EAGAIN)
		return;
	if (err || greeting->magic != ZCOLL_WIRE_MAGIC) {
		zcoll_caller_drop(caller);
		return;
	}
	/* With no dock we are about to hang up, which would look like a death. */
	if (knows_us(greeting) && !list_empty(&zcoll_net.docks))
		remote =
			zcoll_remote_get(greeting->caller, (int)greeting->rail);
	if (remote)
		zcoll_remote_revive(remote);
	answer = answer_for(remote);
	if (zcoll_inet_write(caller->sock, &answer, 1, 0) || !remote ||
	    answer != ZCOLL_WELCOME) {
		zcoll_caller_drop(caller);
		return;
	}
	hang_up(remote);
	remote->sock = caller->sock;
	caller->sock = -1;
	open_remote(remote);
}

void zcoll_accept_callers(struct zcoll_handler *unused)
{
	(void)unused;
	for (;;) {
		struct zcoll_caller *caller =
			&zcoll_net.callers[zcoll_net.next_caller];
		int sock = zcoll_inet_accept(zcoll_net.listener);

		zcoll_net.accept_failed = sock != -EAGAIN;
		if (sock == -EMFILE)
			zcoll_notice(
				"cannot accept a peer's connection: raise ulimit -n");
		if (sock < 0)
			return;
		zcoll_net.next_caller =
			(zcoll_net.next_caller + 1) % ZCOLL_MAX_CALLERS;
		zcoll_caller_drop(caller);
		*caller = (struct zcoll_caller){ .handler.ready = caller_ready,
						 .sock = sock };
		if (watch(zcoll_net.calls, EPOLL_CTL_ADD, sock, EPOLLIN,
			  &caller->handler))
			zcoll_caller_drop(caller);
		else
			caller_ready(&caller->handler);
	}
}
