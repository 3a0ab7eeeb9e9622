// SPDX-License-Identifier: MIT
/*
 * Telling a process that a shrink has left it out, when no connection to it is open.
 *
 * A process that is stopped answers no greeting, so no frame can be sent to it. Its
 * kernel still accepts a socket, and keeps what was written there after we have gone.
 * An exclusion is a greeting on a socket of its own, which is then closed.
 */
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "boot/socket.h"
#include "transport/net/connection.h"

/* Only a tick frees it, since the network thread uses @handler after calling it. */
struct exclusion {
	struct zcoll_handler handler;
	struct list link;
	int sock;
	uint64_t begun_at;
	struct zcoll_greeting greeting;
};

static void finish(struct exclusion *exclusion)
{
	if (exclusion->sock < 0)
		return;
	zcoll_net_del_fd(exclusion->sock);
	zcoll_socket_close(exclusion->sock);
	exclusion->sock = -1;
}

static void exclusion_ready(struct zcoll_handler *handler)
{
	struct exclusion *exclusion =
		container_of(handler, struct exclusion, handler);
	int err = zcoll_inet_connected(exclusion->sock);

	if (!err)
		zcoll_inet_write(exclusion->sock, &exclusion->greeting,
				 sizeof(exclusion->greeting), 0);
	if (err != -EAGAIN)
		finish(exclusion);
}

void zcoll_net_send_exclusion(const struct zcoll_net_conn *conn,
			      uint64_t net_context, int nr_survivors)
{
	struct exclusion *exclusion = malloc(sizeof(*exclusion));
	int sock = exclusion ? zcoll_net_conn_socket(conn) : -ENOMEM;

	if (sock < 0) {
		free(exclusion);
		return;
	}
	*exclusion = (struct exclusion){
		.handler = { &zcoll_net.lock, exclusion_ready },
		.sock = sock,
		.begun_at = awake_ns(),
		.greeting = zcoll_net_conn_greeting(conn),
	};
	exclusion->greeting.net_context = net_context;
	exclusion->greeting.nr_survivors = nr_survivors;
	list_add_tail(&zcoll_net.exclusions, &exclusion->link);
	if (zcoll_net_add_fd(sock, EPOLLOUT, &exclusion->handler))
		finish(exclusion);
}

bool zcoll_net_has_unsent_exclusion(void)
{
	const struct exclusion *exclusion;

	list_for_each(exclusion, &zcoll_net.exclusions, link)
		if (exclusion->sock >= 0 &&
		    awake_ns() < exclusion->begun_at + ZCOLL_SKEW_NS)
			return true;
	return false;
}

void zcoll_net_expire_exclusions(uint64_t now)
{
	struct exclusion *exclusion, *next;

	list_for_each_safe(exclusion, next, &zcoll_net.exclusions, link) {
		if (now <= exclusion->begun_at + ZCOLL_CONNECT_TIMEOUT_NS)
			continue;
		finish(exclusion);
		list_del(&exclusion->link);
		free(exclusion);
	}
}
