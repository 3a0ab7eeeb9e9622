// SPDX-License-Identifier: MIT
/* The client side of the TCP bootstrap. */
#include <string.h>

#include "base/clock.h"
#include "boot/tcp_bootstrap_wire.h"
#include "boot/rails/rails.h"

#define FIRST_RETRY_NS NSEC_PER_MSEC
#define LAST_RETRY_NS (20 * NSEC_PER_MSEC)
#define RESOLVE_AGAIN_NS NSEC_PER_SEC

static void resolve(struct zcoll_tcp_bootstrap *bootstrap)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	char hosts[sizeof(identity->server_names)], *rest = hosts, *host;

	memcpy(hosts, identity->server_names, sizeof(hosts));
	while ((host = strsep(&rest, ",")))
		bootstrap->nr_addresses += zcoll_inet_resolve(
			host, identity->port,
			bootstrap->addresses + bootstrap->nr_addresses,
			MAX_ADDRESSES - bootstrap->nr_addresses);
	if (!bootstrap->nr_addresses) {
		set_reason(bootstrap, "\"%.200s\" does not resolve",
			   identity->server_names);
		bootstrap->next_try = awake_ns() + RESOLVE_AGAIN_NS;
	}
}

static int recv_greeting(struct zcoll_tcp_bootstrap *bootstrap, size_t index)
{
	struct input *conn = &bootstrap->inputs[index];
	int sock = bootstrap->polls[index].fd;
	int err = zcoll_inet_connected(sock) ?:
			  zcoll_inet_fill(sock, &conn->greeting,
					  sizeof(conn->greeting), &conn->got);

	if (err)
		return err;
	if (conn->greeting.magic != MAGIC)
		return -EPROTO;
	if (conn->greeting.job != job_of(bootstrap))
		return -EADDRINUSE;
	/* So far the job is on one node, and merely slow. */
	if (!bootstrap->committed && !conn->greeting.multinode &&
	    conn->greeting.node == zcoll_this_node())
		return -EALREADY;
	return 0;
}

static const char *describe_error(int err)
{
	if (err == -EPROTO || err == -EADDRINUSE)
		return err == -EPROTO ? "not zcoll" : "another job";
	if (err == -EAGAIN || err == -EALREADY)
		return err == -EAGAIN ? "no answer" : "on this node";
	return strerror(-err);
}

/*
 * Connects to all of the server's addresses at once, and retries failed ones.
 */
void zcoll_tcp_client_connect(struct zcoll_tcp_bootstrap *bootstrap)
{
	char address[ZCOLL_ADDRESS_TEXT];

	if (!bootstrap->nr_addresses)
		resolve(bootstrap);
	if (bootstrap->nr_addresses)
		set_reason(bootstrap, "tried");
	for (size_t i = 0; i < bootstrap->nr_addresses; i++) {
		struct pollfd *conn = &bootstrap->polls[i];
		int err;

		if (conn->fd < 0) {
			conn->fd = zcoll_inet_connect(&bootstrap->addresses[i]);
			bootstrap->inputs[i].got = 0;
		}
		err = conn->fd < 0 ? conn->fd : recv_greeting(bootstrap, i);
		if (!err) {
			bootstrap->sock = conn->fd;
			return;
		}
		if (err != -EAGAIN)
			zcoll_poll_close(conn);
		zcoll_append(bootstrap->reason, sizeof(bootstrap->reason),
			     " %s (%s)",
			     zcoll_address_format(&bootstrap->addresses[i],
						  address),
			     describe_error(err));
	}
}

static int reach_server(struct zcoll_tcp_bootstrap *bootstrap)
{
	uint64_t retry = FIRST_RETRY_NS;

	while (!zcoll_tcp_bootstrap_found(bootstrap)) {
		const struct timespec nap = to_timespec(retry);

		if (awake_ns() >= bootstrap->deadline)
			return zcoll_error(-ETIMEDOUT,
					   "timed out waiting for %s; %s",
					   bootstrap->identity->secret_is_id ?
						   "the root id's creator" :
						   "rank 0",
					   bootstrap->reason);
		nanosleep(&nap, NULL);
		retry = min_size(2 * retry, LAST_RETRY_NS);
	}
	return 0;
}

static int recv_reply(const struct zcoll_tcp_bootstrap *bootstrap,
		      struct reply *reply)
{
	struct pollfd answer = { .fd = bootstrap->sock, .events = POLLIN };

	while (poll(&answer, 1, zcoll_poll_timeout(bootstrap->deadline)) <= 0) {
		if (awake_ns() >= bootstrap->deadline) {
			zcoll_inet_write(bootstrap->sock, "", 1, 0);
			break;
		}
	}
	return zcoll_inet_read(bootstrap->sock, reply, sizeof(*reply),
			       awake_ns() + ZCOLL_GRACE_NS);
}

static int join_once(struct zcoll_tcp_bootstrap *bootstrap,
		     struct zcoll_record *records)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	struct join_request request = {
		.hello = hello_of(identity),
		.record = records[identity->rank],
	};
	struct reply reply = { 0 };
	int err = reach_server(bootstrap);

	if (err)
		return err;
	zcoll_rails_find_candidates(&request.record.net_addr,
				    zcoll_inet_local(bootstrap->sock));
	zcoll_inet_write(bootstrap->sock, &request, sizeof(request),
			 bootstrap->deadline);
	err = recv_reply(bootstrap, &reply);
	if (!err && (reply.magic != MAGIC || reply.error > 0 ||
		     reply.error < -ZCOLL_MAX_ERRNO))
		return zcoll_error(
			-EPROTO, "what listens at %.200s port %u is not zcoll",
			identity->server_names, identity->port);
	if (!err && reply.error)
		return zcoll_error((int)reply.error, "%.*s",
				   (int)sizeof(reply.text) - 1, reply.text);
	if (!err)
		err = zcoll_inet_read(bootstrap->sock, records,
				      identity->size * sizeof(*records),
				      time_add(bootstrap->deadline,
					       ZCOLL_GRACE_NS));
	if (err)
		return zcoll_error(err, "lost the root at %.200s port %u: %s",
				   identity->server_names, identity->port,
				   strerror(-err));
	return 0;
}

int zcoll_tcp_client_run(struct zcoll_tcp_bootstrap *bootstrap,
			 struct zcoll_record *records)
{
	int err;

	while ((err = join_once(bootstrap, records)) == -EAGAIN) {
		if (awake_ns() >= bootstrap->deadline)
			return -ETIMEDOUT;
		for (size_t i = 0; i < bootstrap->nr_polls; i++)
			zcoll_poll_close(&bootstrap->polls[i]);
		bootstrap->sock = -1;
	}
	return err;
}
