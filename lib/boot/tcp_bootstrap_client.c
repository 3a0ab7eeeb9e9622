// SPDX-License-Identifier: MIT
/*
 * The clients of the TCP bootstrap. The first of a node becomes its proxy, and
 * connects to the server. The others connect to the proxy.
 */
#include <inttypes.h>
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
	bootstrap->server_is_local = conn->greeting.node == zcoll_this_node();
	/* So far the job is on one node, and merely slow. */
	if (!bootstrap->committed && !conn->greeting.multinode &&
	    bootstrap->server_is_local)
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
static void connect_to_server(struct zcoll_tcp_bootstrap *bootstrap)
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

static void recv_welcome(struct zcoll_tcp_bootstrap *bootstrap)
{
	struct welcome welcome;
	struct zcoll_fds fds;
	ssize_t len = zcoll_socket_receive(bootstrap->proxy, &welcome,
					   sizeof(welcome), &fds, 0);

	zcoll_fds_close(&fds);
	if (len == sizeof(welcome)) {
		bootstrap->welcome = welcome;
		set_reason(bootstrap, "%.*s", (int)sizeof(welcome.text) - 1,
			   welcome.text);
	} else if (!*bootstrap->reason) {
		set_reason(
			bootstrap,
			"the rank of this node that is to reach it does not answer");
	}
	if (len != -ETIMEDOUT && bootstrap->welcome.rank < 0)
		close_if_open(&bootstrap->proxy);
}

/*
 * Ranks that the server would tell apart have different proxies. Returns whether to
 * connect to the server, which a rank does alone if it can be no proxy and has none.
 */
static bool find_proxy(struct zcoll_tcp_bootstrap *bootstrap)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	char name[sizeof(identity->server_names) + 96];

	snprintf(name, sizeof(name),
		 "proxy %d %" PRIx32 " %" PRIx32 " %d %s %u",
		 ZCOLL_PROTOCOL_VERSION, job_of(bootstrap),
		 identity->fingerprint, identity->size, identity->server_names,
		 identity->port);
	bootstrap->proxy = zcoll_socket_try_connect(name);
	if (bootstrap->proxy != -ECONNREFUSED)
		return bootstrap->proxy < 0 && bootstrap->proxy != -EAGAIN;
	bootstrap->listener = zcoll_socket_listen(name);
	return bootstrap->listener != -EADDRINUSE;
}

void zcoll_tcp_client_connect(struct zcoll_tcp_bootstrap *bootstrap)
{
	if (bootstrap->proxy < 0 && !bootstrap->is_direct)
		bootstrap->is_direct = find_proxy(bootstrap);
	if (bootstrap->proxy >= 0)
		recv_welcome(bootstrap);
	if (bootstrap->is_direct)
		connect_to_server(bootstrap);
	if (bootstrap->listener >= 0 && bootstrap->sock < 0)
		zcoll_tcp_proxy_put_off(bootstrap);
}

static int reach_server(struct zcoll_tcp_bootstrap *bootstrap)
{
	uint64_t retry = FIRST_RETRY_NS;

	while (!zcoll_tcp_bootstrap_found(bootstrap)) {
		struct pollfd answer = { .fd = bootstrap->proxy,
					 .events = POLLIN };

		if (awake_ns() >= bootstrap->deadline)
			return zcoll_error(-ETIMEDOUT,
					   "timed out waiting for %s; %s",
					   bootstrap->identity->secret_is_id ?
						   "the root id's creator" :
						   "rank 0",
					   bootstrap->reason);
		poll(&answer, 1,
		     answer.fd < 0 ? (int)(retry / NSEC_PER_MSEC) :
				     zcoll_poll_timeout(bootstrap->deadline));
		retry = min_size(2 * retry, LAST_RETRY_NS);
	}
	return 0;
}

int zcoll_tcp_client_reconnect(struct zcoll_tcp_bootstrap *bootstrap)
{
	if (awake_ns() >= bootstrap->deadline)
		return -ETIMEDOUT;
	for (size_t i = 0; i < bootstrap->nr_polls; i++)
		zcoll_poll_close(&bootstrap->polls[i]);
	bootstrap->sock = -1;
	return reach_server(bootstrap);
}

/* A rank that times out says so, and is then told which ranks are missing. */
static int join_by_proxy(struct zcoll_tcp_bootstrap *bootstrap,
			 const struct join_request *request)
{
	int sock = bootstrap->proxy, proxy = bootstrap->welcome.rank, err;
	struct zcoll_fds fds;
	struct reply reply;
	ssize_t len;

	zcoll_socket_send(sock, request, sizeof(*request), NULL);
	len = zcoll_socket_receive(sock, &reply, sizeof(reply), &fds,
				   bootstrap->deadline);
	if (len == -ETIMEDOUT) {
		zcoll_socket_send(sock, "", 1, NULL);
		len = zcoll_socket_receive(sock, &reply, sizeof(reply), &fds,
					   awake_ns() + ZCOLL_GRACE_NS);
	}
	if (len == -ECONNRESET)
		return zcoll_error(-ECONNRESET,
				   "rank %d on %s died during init", proxy,
				   request->record.net_addr.host);
	if (len < 0)
		return zcoll_error(
			(int)len,
			"rank %d has passed on no answer from the root: %s",
			proxy, strerror((int)-len));
	err = error_of(&reply);
	if (!err && fds.nr)
		bootstrap->records = zcoll_records_map(
			fds.fd[0], bootstrap->identity->size, false);
	if (!err && !bootstrap->records)
		err = zcoll_errno("cannot map the job's addresses");
	zcoll_fds_close(&fds);
	return err;
}

int zcoll_tcp_client_run(struct zcoll_tcp_bootstrap *bootstrap,
			 const struct zcoll_record *ours)
{
	struct join_request request = {
		.hello = hello_of(bootstrap->identity),
		.record = *ours,
	};
	int err = reach_server(bootstrap);

	if (err)
		return err;
	zcoll_rails_find_candidates(&request.record.net_addr,
				    bootstrap->sock >= 0 ?
					    zcoll_inet_local(bootstrap->sock) :
					    bootstrap->welcome.route);
	return bootstrap->sock >= 0 ? zcoll_tcp_proxy_run(bootstrap, &request) :
				      join_by_proxy(bootstrap, &request);
}
