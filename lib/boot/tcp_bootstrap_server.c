// SPDX-License-Identifier: MIT
/* The server side of the TCP bootstrap. */
#include <string.h>
#include <sys/socket.h>

#include <zcoll/zcoll.h>

#include "base/clock.h"
#include "boot/tcp_bootstrap_wire.h"
#include "boot/rails/rails.h"

static void send_reply(int sock, int err, const char *text, uint64_t deadline)
{
	struct reply reply = { .magic = MAGIC, .error = err };

	snprintf(reply.text, sizeof(reply.text), "%s", text);
	zcoll_inet_write(sock, &reply, sizeof(reply), deadline);
}

static struct pollfd *rank_entry(const struct zcoll_tcp_bootstrap *bootstrap,
				 int rank)
{
	return &bootstrap->polls[1 + rank];
}

static bool has_joined(const void *bootstrap, int rank)
{
	const struct zcoll_tcp_bootstrap *server = bootstrap;

	return rank == server->identity->rank ||
	       rank_entry(server, rank)->fd >= 0;
}

static int check_hello(const struct zcoll_tcp_bootstrap *bootstrap,
		       const struct hello *hello)
{
	int size = bootstrap->identity->size;

	return zcoll_bootstrap_check(
		bootstrap->identity, hello->version, hello->size, hello->rank,
		hello->fingerprint,
		hello->rank < 0 || hello->rank >= size ||
			has_joined(bootstrap, hello->rank));
}

/*
 * Admits a pending connection as a rank. One that is not zcoll's, or is of
 * another job, is dropped without failing the bootstrap.
 */
static void recv_hello(struct zcoll_tcp_bootstrap *bootstrap, size_t index)
{
	struct pollfd *entry = &bootstrap->polls[index];
	struct input *input = &bootstrap->inputs[index];
	const struct hello *hello = &input->request.hello;
	int err = zcoll_inet_fill(entry->fd, &input->request,
				  sizeof(input->request), &input->got);

	if (input->got >= sizeof(*hello) && hello->magic != MAGIC) {
		err = -EPROTO;
	} else if (input->got >= sizeof(*hello) &&
		   hello->secret != bootstrap->identity->secret) {
		err = -EADDRINUSE;
		send_reply(entry->fd, err,
			   "the root's port belongs to another job", 0);
	} else if (input->got >= sizeof(*hello) &&
		   check_hello(bootstrap, hello)) {
		err = -EPROTO;
		bootstrap->error = err;
		set_reason(bootstrap, "%.255s", zcoll_last_error());
		send_reply(entry->fd, err, bootstrap->reason, 0);
	}
	if (!err) {
		bootstrap->inputs[1 + hello->rank] = *input;
		rank_entry(bootstrap, hello->rank)->fd = entry->fd;
		bootstrap->nr_joined++;
		entry->fd = -1;
	} else if (err != -EAGAIN) {
		zcoll_poll_close(entry);
	}
}

static void accept_pending(struct zcoll_tcp_bootstrap *bootstrap)
{
	size_t first = 1 + (size_t)bootstrap->identity->size;
	const struct greeting greeting = { MAGIC, zcoll_this_node(),
					   job_of(bootstrap),
					   bootstrap->committed };

	for (size_t i = first; i < bootstrap->nr_polls; i++) {
		size_t index = first + bootstrap->next_pending;
		int sock = zcoll_inet_accept(bootstrap->polls[0].fd);

		if (sock == -EMFILE) {
			bootstrap->error = sock;
			set_reason(
				bootstrap,
				"the root needs a descriptor for each rank: raise ulimit -n");
		}
		if (sock < 0)
			return;
		/*
		 * The evicted connection may be a slow rank, so ask it to
		 * retry.
		 */
		if (bootstrap->polls[index].fd >= 0)
			send_reply(bootstrap->polls[index].fd, -EAGAIN,
				   "the root has too many callers", 0);
		zcoll_poll_close(&bootstrap->polls[index]);
		bootstrap->polls[index].fd = sock;
		bootstrap->inputs[index].got = 0;
		bootstrap->next_pending = (bootstrap->next_pending + 1) %
					  (bootstrap->nr_polls - first);
		zcoll_inet_write(sock, &greeting, sizeof(greeting), 0);
	}
}

/* A rank that has joined sends a byte when it times out. */
static void recv_from_rank(struct zcoll_tcp_bootstrap *bootstrap, int rank)
{
	const struct zcoll_record *record =
		&bootstrap->inputs[1 + rank].request.record;
	char byte;

	if (recv(rank_entry(bootstrap, rank)->fd, &byte, 1, 0) == 1) {
		bootstrap->deadline = 0;
		return;
	}
	bootstrap->error = -ECONNRESET;
	set_reason(bootstrap, "rank %d on %.63s died during init", rank,
		   record->net_addr.host);
}

/*
 * If another server with our secret has our port, it could take our ranks for
 * its own. Joining it under its own rank makes it fail, with all its clients.
 * Returns whether there was such a server.
 */
static bool fail_duplicate_server(const struct zcoll_tcp_bootstrap *bootstrap)
{
	const struct hello hello = hello_of(bootstrap->identity);
	uint64_t deadline = awake_ns() + ZCOLL_GRACE_NS;
	struct zcoll_address address;
	struct greeting greeting;
	bool duplicate;
	int sock;

	if (!zcoll_inet_resolve("127.0.0.1", bootstrap->identity->port,
				&address, 1))
		return false;
	sock = zcoll_inet_connect(&address);
	if (sock < 0)
		return false;
	duplicate =
		!zcoll_inet_read(sock, &greeting, sizeof(greeting), deadline) &&
		greeting.magic == MAGIC && greeting.job == job_of(bootstrap);
	if (duplicate)
		zcoll_inet_write(sock, &hello, sizeof(hello), deadline);
	zcoll_socket_close(sock);
	return duplicate;
}

static void listen_failed(struct zcoll_tcp_bootstrap *bootstrap, int err)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	bool duplicate = false;

	if (err == -EADDRINUSE && zcoll_root_is_public(identity) &&
	    !bootstrap->probed_port) {
		bootstrap->probed_port = true;
		duplicate = fail_duplicate_server(bootstrap);
	}
	set_reason(bootstrap, "cannot listen on port %u: %s%s", identity->port,
		   duplicate ? "another rank 0 has it" : strerror(-err),
		   err == -EADDRINUSE && zcoll_root_is_public(identity) ?
			   ": give each job its own ZCOLL_ROOT" :
			   "");
	if (bootstrap->committed || duplicate)
		bootstrap->error = err;
}

void zcoll_tcp_server_poll(struct zcoll_tcp_bootstrap *bootstrap,
			   uint64_t until)
{
	size_t size = bootstrap->identity->size;
	struct pollfd *polls = bootstrap->polls;

	if (polls[0].fd < 0)
		polls[0].fd = zcoll_inet_listen(bootstrap->identity->port);
	if (polls[0].fd < 0) {
		listen_failed(bootstrap, polls[0].fd);
		return;
	}
	if (zcoll_poll_sparse(polls, bootstrap->nr_polls, until) < 0 &&
	    errno != EINTR) {
		bootstrap->error = last_errno();
		set_reason(bootstrap, "the root cannot poll its ranks: %s",
			   strerror(-bootstrap->error));
		return;
	}
	for (size_t i = 1; !bootstrap->error && i < bootstrap->nr_polls; i++) {
		if (polls[i].revents && i <= size)
			recv_from_rank(bootstrap, (int)i - 1);
		else if (polls[i].revents)
			recv_hello(bootstrap, i);
	}
	if (!bootstrap->error && polls[0].revents)
		accept_pending(bootstrap);
}

/*
 * Ranks that connected by loopback share our node, so others reach them by the
 * address at which they reached us.
 */
static void complete_records(const struct zcoll_tcp_bootstrap *bootstrap,
			     struct zcoll_record *records)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	struct zcoll_address ours = { .ip = IN6ADDR_LOOPBACK_INIT };

	for (int rank = 0; rank < identity->size; rank++) {
		if (rank == identity->rank)
			continue;
		records[rank] = bootstrap->inputs[1 + rank].request.record;
		records[rank].round_trip_us =
			records[rank].node == records[identity->rank].node ?
				0 :
				zcoll_inet_round_trip_us(
					rank_entry(bootstrap, rank)->fd);
		if (zcoll_address_is_loopback(&ours))
			ours = zcoll_inet_local(
				rank_entry(bootstrap, rank)->fd);
	}
	for (int rank = 0; rank < identity->size; rank++)
		if (rank == identity->rank ||
		    zcoll_address_is_loopback(records[rank].net_addr.addresses))
			zcoll_rails_find_candidates(&records[rank].net_addr,
						    ours);
}

int zcoll_tcp_server_run(struct zcoll_tcp_bootstrap *bootstrap,
			 struct zcoll_record *records)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	uint64_t deadline;
	int err = 0;

	while (!bootstrap->error && bootstrap->nr_joined < identity->size &&
	       awake_ns() < bootstrap->deadline)
		zcoll_tcp_server_poll(bootstrap, bootstrap->deadline);
	if (bootstrap->error)
		err = zcoll_error(bootstrap->error, "%s", bootstrap->reason);
	else if (bootstrap->nr_joined < identity->size)
		err = zcoll_bootstrap_name_missing(identity, has_joined,
						   bootstrap, "");
	else
		complete_records(bootstrap, records);

	/*
	 * Before any reply, so that a rank's next init finds the next server.
	 */
	zcoll_poll_close(&bootstrap->polls[0]);
	deadline = time_add(max_size(bootstrap->deadline, awake_ns()),
			    ZCOLL_GRACE_NS);
	for (int rank = 0; rank < identity->size; rank++) {
		int sock = rank_entry(bootstrap, rank)->fd;

		if (sock < 0)
			continue;
		send_reply(sock, err, err ? zcoll_last_error() : "", deadline);
		if (!err)
			zcoll_inet_write(sock, records,
					 identity->size * sizeof(*records),
					 deadline);
	}
	return err;
}
