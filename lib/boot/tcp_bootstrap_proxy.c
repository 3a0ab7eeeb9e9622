// SPDX-License-Identifier: MIT
/*
 * The TCP bootstrap's proxy: the one client of a node that talks to the server. It
 * passes on the requests of the node's other ranks, and shares the records with them.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "base/clock.h"
#include "boot/rails/distance.h"
#include "boot/tcp_bootstrap_wire.h"

/*
 * A request waits for others for a part of the time since the first, so the server
 * reads a few batches from each node, and init is not much longer for it.
 */
#define HOLD_DIVISOR 4
#define LONGEST_HOLD_NS (200 * NSEC_PER_MSEC)
/* A longer wait delays nobody while more ranks are known to be coming. */
#define LONGEST_INCOMPLETE_HOLD_NS (10 * NSEC_PER_SEC)

/* Where the server, our listener and the other ranks are in &struct proxy.polls. */
enum {
	SERVER,
	LISTENER,
	FIRST_RANK
};

/**
 * struct proxy - the state of an exchange
 * @bootstrap: ours
 * @polls: grows with each rank that connects
 * @ranks: indexed like @polls: who has joined there, or -1
 * @nr_polls: the length of both
 * @requests: all so far, ours first
 * @nr_requests: how many
 * @nr_sent: how many the server has been sent
 * @since: when the exchange began
 * @send_at: when to send the rest
 * @interfaces: for measuring the requests' distances
 */
struct proxy {
	struct zcoll_tcp_bootstrap *bootstrap;
	struct pollfd *polls;
	int *ranks;
	size_t nr_polls;
	struct join_request *requests;
	size_t nr_requests, nr_sent;
	uint64_t since, send_at;
	struct zcoll_interface_list interfaces;
};

static int add_poll(struct proxy *proxy, int fd)
{
	size_t nr = proxy->nr_polls + 1;
	struct pollfd *polls = reallocarray(proxy->polls, nr, sizeof(*polls));
	int *ranks = reallocarray(proxy->ranks, nr, sizeof(*ranks));

	proxy->polls = polls ?: proxy->polls;
	proxy->ranks = ranks ?: proxy->ranks;
	if (!polls || !ranks)
		return zcoll_no_memory();
	polls[nr - 1] = (struct pollfd){ .fd = fd, .events = POLLIN };
	ranks[nr - 1] = -1;
	proxy->nr_polls = nr;
	return 0;
}

/* How many more ranks the launcher has announced. Negative if it was wrong. */
static long nr_to_come(const struct proxy *proxy)
{
	const struct zcoll_tcp_bootstrap *bootstrap = proxy->bootstrap;

	return bootstrap->identity->local_size - bootstrap->server_is_local -
	       (long)proxy->nr_requests;
}

/* It ends well before the deadline, at which the server names the missing ranks. */
static uint64_t end_of_hold(const struct proxy *proxy)
{
	uint64_t now = awake_ns(), elapsed = now - proxy->since;
	uint64_t left = max_size(proxy->bootstrap->deadline, now) - now;

	if (nr_to_come(proxy) < 0)
		return now + min_size(elapsed / HOLD_DIVISOR, LONGEST_HOLD_NS);
	return now + min_size(min_size(elapsed, left / HOLD_DIVISOR),
			      LONGEST_INCOMPLETE_HOLD_NS);
}

static int add_request(struct proxy *proxy, const struct join_request *request)
{
	struct join_request *requests = reallocarray(
		proxy->requests, proxy->nr_requests + 1, sizeof(*requests));

	if (!requests)
		return zcoll_no_memory();
	proxy->requests = requests;
	requests[proxy->nr_requests] = *request;
	zcoll_rails_measure(&requests[proxy->nr_requests++].record.net_addr,
			    &proxy->interfaces);
	if (request->event != JOINED || !nr_to_come(proxy))
		proxy->send_at = 0;
	else if (proxy->nr_sent + 1 == proxy->nr_requests)
		proxy->send_at = end_of_hold(proxy);
	return 0;
}

static int add_event(struct proxy *proxy, enum join_event event, int rank)
{
	const struct join_request request = { .hello.rank = rank,
					      .event = event };

	return add_request(proxy, &request);
}

/* Returns a socket to a process of our user, or a negative errno. */
static int accept_rank(int listener, const struct welcome *welcome)
{
	for (;;) {
		int sock = zcoll_socket_accept(listener);
		pid_t pid;

		if (sock < 0)
			return last_errno();
		if (zcoll_socket_trusted(sock, &pid) &&
		    !zcoll_socket_send(sock, welcome, sizeof(*welcome), NULL))
			return sock;
		zcoll_socket_close(sock);
	}
}

void zcoll_tcp_proxy_put_off(const struct zcoll_tcp_bootstrap *bootstrap)
{
	struct welcome welcome = { .rank = -1 };
	int sock;

	memcpy(welcome.text, bootstrap->reason, sizeof(welcome.text));
	while ((sock = accept_rank(bootstrap->listener, &welcome)) >= 0)
		zcoll_socket_close(sock);
}

static int accept_ranks(struct proxy *proxy)
{
	const struct zcoll_tcp_bootstrap *bootstrap = proxy->bootstrap;
	const struct welcome welcome = {
		.rank = bootstrap->identity->rank,
		.route = zcoll_inet_local(bootstrap->sock),
	};
	int sock, err = 0;

	while (!err &&
	       (sock = accept_rank(bootstrap->listener, &welcome)) >= 0) {
		err = add_poll(proxy, sock);
		if (err)
			zcoll_socket_close(sock);
	}
	if (!err && sock != -EAGAIN && sock != -ECONNABORTED)
		err = zcoll_error(
			sock,
			"rank %d cannot accept a rank of its node (see ulimit -n): %s",
			welcome.rank, strerror(-sock));
	return err;
}

/* A rank that has joined sends a byte when it times out. */
static int recv_from_rank(struct proxy *proxy, size_t index)
{
	struct join_request request;
	int rank = proxy->ranks[index];
	struct zcoll_fds fds;
	ssize_t len = zcoll_socket_receive(proxy->polls[index].fd, &request,
					   sizeof(request), &fds, 0);

	zcoll_fds_close(&fds);
	if (len == -ETIMEDOUT)
		return 0;
	if (len == sizeof(request) && rank < 0) {
		proxy->ranks[index] = request.hello.rank;
		return add_request(proxy, &request);
	}
	if (len != 1)
		zcoll_poll_close(&proxy->polls[index]);
	return rank < 0 ? 0 :
			  add_event(proxy, len == 1 ? TIMED_OUT : DIED, rank);
}

/* A failure to send shows when the reply is read. */
static void send_requests(struct proxy *proxy)
{
	const struct zcoll_tcp_bootstrap *bootstrap = proxy->bootstrap;

	zcoll_inet_write(bootstrap->sock, proxy->requests + proxy->nr_sent,
			 (proxy->nr_requests - proxy->nr_sent) *
				 sizeof(*proxy->requests),
			 bootstrap->deadline);
	proxy->nr_sent = proxy->nr_requests;
}

/* Returns 0 once the server has something to say, or has been asked to. */
static int serve(struct proxy *proxy)
{
	const struct zcoll_tcp_bootstrap *bootstrap = proxy->bootstrap;
	int err = 0;

	proxy->polls[SERVER].fd = bootstrap->sock;
	proxy->nr_sent = 0;
	proxy->send_at = 0;
	while (!err) {
		uint64_t now = awake_ns(), until = bootstrap->deadline;

		if (now >= until)
			err = add_event(proxy, TIMED_OUT,
					bootstrap->identity->rank);
		if (proxy->nr_sent < proxy->nr_requests &&
		    now >= proxy->send_at)
			send_requests(proxy);
		if (now >= until)
			break;
		if (proxy->nr_sent < proxy->nr_requests)
			until = min_size(until, proxy->send_at);
		if (zcoll_poll_sparse(proxy->polls, proxy->nr_polls, until) <
		    0) {
			err = errno == EINTR ? 0 : zcoll_errno("poll");
			continue;
		}
		if (proxy->polls[SERVER].revents)
			break;
		for (size_t i = FIRST_RANK; !err && i < proxy->nr_polls; i++)
			if (proxy->polls[i].revents)
				err = recv_from_rank(proxy, i);
		if (!err && proxy->polls[LISTENER].revents)
			err = accept_ranks(proxy);
	}
	return err;
}

static int lost_server(const struct zcoll_identity *identity, int err)
{
	return zcoll_error(err, "lost the root at %.200s port %u: %s",
			   identity->server_names, identity->port,
			   strerror(-err));
}

static int not_zcoll(const struct zcoll_identity *identity)
{
	return zcoll_error(-EPROTO,
			   "what listens at %.200s port %u is not zcoll",
			   identity->server_names, identity->port);
}

static int recv_reply(const struct zcoll_tcp_bootstrap *bootstrap)
{
	struct reply reply;
	int err = zcoll_inet_read(bootstrap->sock, &reply, sizeof(reply),
				  awake_ns() + ZCOLL_GRACE_NS);

	if (err)
		return lost_server(bootstrap->identity, err);
	if (reply.magic != MAGIC || reply.error > 0 ||
	    reply.error < -ZCOLL_MAX_ERRNO)
		return not_zcoll(bootstrap->identity);
	return error_of(&reply);
}

/* Reads the records into the file @fd, and maps it. */
static int recv_records(struct zcoll_tcp_bootstrap *bootstrap, int fd)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	size_t bytes = identity->size * sizeof(*bootstrap->records);
	struct zcoll_record *records = NULL;
	int err;

	if (fd >= 0 && !ftruncate(fd, (off_t)bytes))
		records = zcoll_records_map(fd, identity->size, true);
	if (!records)
		return zcoll_errno(
			"rank %d cannot make shared memory for the job's addresses",
			identity->rank);
	bootstrap->records = records;
	err = zcoll_inet_read(bootstrap->sock, records, bytes,
			      time_add(bootstrap->deadline, ZCOLL_GRACE_NS));
	if (err)
		return lost_server(identity, err);
	for (int rank = 0; rank < identity->size; rank++) {
		struct zcoll_net_addr *net_addr = &records[rank].net_addr;

		net_addr->host[ZCOLL_HOST_NAME_SIZE - 1] = '\0';
		if (!net_addr->nr_rails ||
		    net_addr->nr_rails > ZCOLL_MAX_RAILS ||
		    net_addr->nr_rails != records->net_addr.nr_rails)
			return not_zcoll(identity);
	}
	return 0;
}

/* Descriptors in flight count against RLIMIT_NOFILE, until their ranks take them. */
static void send_replies(struct proxy *proxy, int err, int fd)
{
	const struct timespec nap = to_timespec(NSEC_PER_MSEC);
	const struct zcoll_fds fds = { .fd = { fd }, .nr = !err };
	const struct reply reply = reply_of(err, err ? zcoll_last_error() : "");

	for (size_t i = FIRST_RANK; i < proxy->nr_polls; i++) {
		while (proxy->polls[i].fd >= 0 &&
		       zcoll_socket_send(proxy->polls[i].fd, &reply,
					 sizeof(reply),
					 &fds) == -ETOOMANYREFS &&
		       awake_ns() < proxy->bootstrap->deadline)
			nanosleep(&nap, NULL);
		zcoll_poll_close(&proxy->polls[i]);
	}
}

int zcoll_tcp_proxy_run(struct zcoll_tcp_bootstrap *bootstrap,
			const struct join_request *request)
{
	struct proxy proxy = { .bootstrap = bootstrap, .since = awake_ns() };
	int err = add_poll(&proxy, -1)				?:
			  add_poll(&proxy, bootstrap->listener) ?:
			  add_request(&proxy, request);
	int fd = -1;

	while (!err &&
	       (err = serve(&proxy) ?: recv_reply(bootstrap)) == -EAGAIN)
		err = zcoll_tcp_client_reconnect(bootstrap);
	/* Before any reply, so that a rank's next init finds the next proxy. */
	close_if_open(&bootstrap->listener);
	if (!err) {
		fd = memfd_create("zcoll-records", MFD_CLOEXEC);
		err = recv_records(bootstrap, fd);
	}
	send_replies(&proxy, err, fd);
	if (fd >= 0)
		close(fd);
	free(proxy.interfaces.all);
	free(proxy.requests);
	free(proxy.ranks);
	free(proxy.polls);
	return err;
}
