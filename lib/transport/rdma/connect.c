// SPDX-License-Identifier: MIT
/*
 * Which connection two processes have. Only the one with the lower id calls, so
 * calls never cross; the other asks it to, by TCP. Whoever ends a connection says
 * so by TCP as well. That comes before any later note of a shrink, so both know
 * of the end before they make the next communicator's routes.
 */
#include <stdlib.h>

#include "base/error.h"
#include "base/lock.h"
#include "transport/rdma/internal.h"
#include "transport/rdma/domain.h"

/* Of reads from a socket, before we take a connection's end at face value. */
#define MAX_LOOKS 16

_Static_assert(sizeof(struct zcoll_advice) <=
		       sizeof(((struct zcoll_frame *)0)->packet),
	       "a frame holds advice");

static struct zcoll_pair *get_pair(uint64_t id, int rail)
{
	struct zcoll_remote *remote = zcoll_remote_get(id, rail), *control;

	if (!remote || remote->pair)
		return remote ? remote->pair : NULL;
	control = rail ? zcoll_remote_get(id, 0) : remote;
	remote->pair = control ? calloc(1, sizeof(*remote->pair)) : NULL;
	if (remote->pair) {
		remote->pair->remote = remote;
		remote->pair->control = control;
		list_init(&remote->pair->routes);
	}
	return remote->pair;
}

static bool we_call(const struct zcoll_pair *pair)
{
	return zcoll_net.self.id < pair->remote->net_addr.id;
}

static void advise(const struct zcoll_pair *pair, enum zcoll_advice_kind kind,
		   int cause)
{
	const struct zcoll_advice advice = { kind, pair->remote->rail,
					     pair->attempt, cause };
	struct zcoll_frame frame = { .kind = ZCOLL_FRAME_ADVICE };

	memcpy(frame.packet, &advice, sizeof(advice));
	/* Otherwise we have yet to learn its address. */
	if (pair->control->state == ZCOLL_REMOTE_OPEN ||
	    pair->control->net_addr.nr_rails)
		zcoll_remote_send(pair->control, &frame, NULL, 0);
}

static void sever(struct zcoll_route *route, int cause)
{
	if (route->severed || route->fell_back)
		return;
	route->severed = true;
	zcoll_net_context_sever(route->net_context, route->rank,
				route->pair->remote, cause);
}

static void fall_back(struct zcoll_route *route)
{
	const struct zcoll_pair *pair = route->pair;

	store_relaxed(&route->fell_back, true);
	if (pair->control->state != ZCOLL_REMOTE_GONE)
		zcoll_notice(
			"cannot connect by RDMA to a rank on %s: %s; such pairs use tcp",
			pair->remote->net_addr.host,
			zcoll_fabric_explain(pair->refusal));
}

static void refuse(struct zcoll_pair *pair, int cause)
{
	struct zcoll_route *route;

	pair->refusal = cause;
	pair->remote->carrier_refused = true;
	list_for_each(route, &pair->routes, link) {
		if (route->may_fall_back && !route->severed)
			fall_back(route);
		else
			sever(route, cause);
	}
}

static void call_if_wanted(struct zcoll_pair *pair)
{
	int err;

	if (!pair->wanted || !pair->port || pair->conn)
		return;
	pair->wanted = false;
	pair->attempt++;
	pair->conn = zcoll_conn_create(0);
	if (!pair->conn) {
		advise(pair, ZCOLL_ADVICE_REFUSED, ENOMEM);
		refuse(pair, ENOMEM);
		return;
	}
	pair->conn->pair = pair;
	err = zcoll_fabric.driver->connect(&pair->conn->endpoint, pair->remote,
					   pair->port);
	if (err)
		zcoll_conn_fail(pair->conn, -err);
}

static void want(struct zcoll_pair *pair)
{
	if (pair->conn && !pair->conn->cause)
		return;
	if (we_call(pair)) {
		pair->wanted = true;
		call_if_wanted(pair);
	} else {
		advise(pair, ZCOLL_ADVICE_CALL, 0);
	}
}

/* Takes the connection from its pair, once it can be in use no longer. */
static void end(struct zcoll_conn *conn)
{
	struct zcoll_pair *pair = conn->pair;
	struct zcoll_route *route;
	bool was_open, hopeless;
	int cause;

	/* It may have said why, or that it has left; or there may be a message. */
	for (int i = 0; i < MAX_LOOKS && zcoll_remote_serve(pair->control); i++)
		continue;
	zcoll_fabric.driver->poll();
	cause = conn->cause;
	was_open = zcoll_conn_is_open(conn);
	hopeless = conn->hopeless || !was_open || cause == ENODEV;
	advise(pair, hopeless ? ZCOLL_ADVICE_REFUSED : ZCOLL_ADVICE_ENDED,
	       cause);
	zcoll_conn_destroy(conn);
	list_for_each(route, &pair->routes, link)
		if (was_open)
			sever(route, cause);
	if (hopeless)
		refuse(pair, cause);
	call_if_wanted(pair);
}

bool zcoll_pairs_settle(void)
{
	bool any = !list_empty(&zcoll_fabric.failed);
	struct zcoll_conn *conn;

	while ((conn = list_first(&zcoll_fabric.failed, struct zcoll_conn,
				  link))) {
		if (conn->pair)
			end(conn);
		else
			zcoll_conn_destroy(conn);
	}
	return any;
}

int zcoll_pair_adopt(struct zcoll_conn *conn,
		     const struct zcoll_rdma_greeting *greeting)
{
	struct zcoll_pair *pair;

	if (greeting->rail >= ZCOLL_MAX_RAILS)
		return EPROTO;
	pair = get_pair(conn->caller, (int)greeting->rail);
	if (!pair)
		return ENOMEM;
	if (greeting->attempt <= pair->attempt)
		return ECONNRESET;
	/* The caller ended that before it called again, and we have yet to hear. */
	if (pair->conn) {
		zcoll_conn_fail(pair->conn, ECONNRESET);
		return EAGAIN;
	}
	pair->attempt = greeting->attempt;
	pair->conn = conn;
	conn->pair = pair;
	return 0;
}

static void hear_of_end(struct zcoll_pair *pair,
			const struct zcoll_advice *advice)
{
	bool hopeless = advice->kind == ZCOLL_ADVICE_REFUSED;
	const struct zcoll_route *route;

	if (advice->attempt < pair->attempt)
		return;
	pair->attempt = advice->attempt;
	if (pair->conn) {
		pair->conn->hopeless |= hopeless;
		zcoll_conn_fail(pair->conn, (int)advice->cause);
		return;
	}
	list_for_each(route, &pair->routes, link)
		if (route->severed)
			zcoll_net_context_sever(route->net_context, route->rank,
						pair->remote,
						(int)advice->cause);
	if (hopeless)
		refuse(pair, (int)advice->cause);
}

void zcoll_pair_hear(struct zcoll_remote *control,
		     const struct zcoll_frame *frame)
{
	struct zcoll_advice advice;
	struct zcoll_pair *pair;

	memcpy(&advice, frame->packet, sizeof(advice));
	if (advice.rail >= ZCOLL_MAX_RAILS ||
	    advice.kind > ZCOLL_ADVICE_REFUSED ||
	    (advice.kind != ZCOLL_ADVICE_CALL &&
	     advice.cause - 1 >= ZCOLL_MAX_ERRNO)) {
		zcoll_remote_lose(control, EPROTO);
		return;
	}
	pair = get_pair(control->net_addr.id, (int)advice.rail);
	if (!pair)
		zcoll_remote_lose(control, ENOMEM);
	else if (advice.kind != ZCOLL_ADVICE_CALL)
		hear_of_end(pair, &advice);
	else if (we_call(pair))
		want(pair);
}

/* A route that cannot fall back tries again where others have been refused. */
struct zcoll_route *zcoll_route_open(struct zcoll_net_context *net_context,
				     int rank, int rail, uint16_t port,
				     bool may_fall_back)
{
	struct zcoll_route *route = calloc(1, sizeof(*route));
	struct zcoll_remote *remote;
	struct zcoll_pair *pair;

	zcoll_lock(&zcoll_net.lock);
	remote = zcoll_net_context_remote(net_context, rank, rail);
	pair = remote->pair ?: get_pair(remote->net_addr.id, remote->rail);
	if (route && pair) {
		pair->control = zcoll_net_context_control(net_context, rank);
		route->pair = pair;
		route->net_context = net_context;
		route->rank = rank;
		route->may_fall_back = may_fall_back;
		list_add(&pair->routes, &route->link);
		if (pair->refusal && may_fall_back)
			fall_back(route);
		pair->port = port;
		call_if_wanted(pair);
	} else {
		free(route);
		route = NULL;
	}
	zcoll_fabric_unlock();
	return route;
}

void zcoll_route_close(struct zcoll_route *route)
{
	zcoll_lock(&zcoll_net.lock);
	list_del(&route->link);
	zcoll_unlock(&zcoll_net.lock);
	free(route);
}

void zcoll_route_connect(struct zcoll_route *route)
{
	zcoll_net_context_attend(route->net_context, route->rank);
	zcoll_lock(&zcoll_net.lock);
	if (!route->severed && !route->fell_back)
		want(route->pair);
	zcoll_fabric_unlock();
}

bool zcoll_route_fell_back(const struct zcoll_route *route)
{
	return load_relaxed(&route->fell_back);
}
