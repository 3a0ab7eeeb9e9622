// SPDX-License-Identifier: MIT
/* The server side of the TCP bootstrap. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include <zcoll/zcoll.h>

#include "base/clock.h"
#include "boot/tcp_bootstrap_wire.h"
#include "boot/rails/distance.h"
#include "boot/rails/rails.h"

/* The most requests that one system call reads. */
#define BATCH 32

static void send_reply(int sock, int err, const char *text, uint64_t deadline)
{
	const struct reply reply = reply_of(err, text);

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

	return rank == server->identity->rank || server->proxies[rank];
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

static void admit(struct zcoll_tcp_bootstrap *bootstrap,
		  const struct join_request *request, int proxy)
{
	struct zcoll_record *record = &bootstrap->records[request->hello.rank];

	*record = request->record;
	record->net_addr.host[ZCOLL_HOST_NAME_SIZE - 1] = '\0';
	bootstrap->proxies[request->hello.rank] = proxy + 1;
	bootstrap->nr_joined++;
}

/*
 * Admits a pending connection as a proxy. One that is not zcoll's, or is of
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
		admit(bootstrap, &input->request, hello->rank);
		rank_entry(bootstrap, hello->rank)->fd = entry->fd;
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
				"the root needs a descriptor for each node: raise ulimit -n");
		}
		if (sock < 0)
			return;
		/*
		 * The evicted connection may be a slow proxy, so ask it to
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

static void note_death(struct zcoll_tcp_bootstrap *bootstrap, int rank)
{
	bootstrap->error = -ECONNRESET;
	set_reason(bootstrap, "rank %d on %.63s died during init", rank,
		   bootstrap->records[rank].net_addr.host);
}

static void take_request(struct zcoll_tcp_bootstrap *bootstrap,
			 const struct join_request *request, int proxy)
{
	int rank = request->hello.rank;

	if (request->event == TIMED_OUT) {
		bootstrap->deadline = 0;
	} else if (request->event == DIED && rank >= 0 &&
		   rank < bootstrap->identity->size) {
		note_death(bootstrap, rank);
	} else if (check_hello(bootstrap, &request->hello)) {
		bootstrap->error = -EPROTO;
		set_reason(bootstrap, "%.255s", zcoll_last_error());
	} else {
		admit(bootstrap, request, proxy);
	}
}

static void recv_from_proxy(struct zcoll_tcp_bootstrap *bootstrap, int proxy)
{
	struct input *input = &bootstrap->inputs[1 + proxy];
	struct join_request batch[BATCH], *request = batch;
	size_t got = input->got;
	int err;

	memcpy(batch, &input->request, got);
	err = zcoll_inet_fill(rank_entry(bootstrap, proxy)->fd, batch,
			      sizeof(batch), &got);
	if (err && err != -EAGAIN)
		note_death(bootstrap, proxy);
	for (; got >= sizeof(*request); got -= sizeof(*request), request++)
		if (!bootstrap->error)
			take_request(bootstrap, request, proxy);
	memcpy(&input->request, request, got);
	input->got = got;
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
			recv_from_proxy(bootstrap, (int)i - 1);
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
static void complete_records(const struct zcoll_tcp_bootstrap *bootstrap)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	struct zcoll_address ours = { .ip = IN6ADDR_LOOPBACK_INIT };
	struct zcoll_record *records = bootstrap->records;
	struct zcoll_interface_list interfaces = { 0 };

	for (int rank = 0; rank < identity->size; rank++) {
		int sock = rank_entry(bootstrap, rank)->fd;

		if (sock >= 0 && zcoll_address_is_loopback(&ours))
			ours = zcoll_inet_local(sock);
		if (sock >= 0 &&
		    records[rank].node != records[identity->rank].node)
			records[rank].round_trip_us =
				zcoll_inet_round_trip_us(sock);
	}
	for (int rank = 0; rank < identity->size; rank++)
		if (rank != identity->rank)
			records[rank].round_trip_us =
				records[bootstrap->proxies[rank] - 1]
					.round_trip_us;
	for (int rank = 0; rank < identity->size; rank++) {
		struct zcoll_net_addr *net_addr = &records[rank].net_addr;

		if (rank != identity->rank &&
		    !zcoll_address_is_loopback(net_addr->addresses))
			continue;
		zcoll_rails_find_candidates(net_addr, ours);
		zcoll_rails_measure(net_addr, &interfaces);
	}
	free(interfaces.all);
}

int zcoll_tcp_server_run(struct zcoll_tcp_bootstrap *bootstrap,
			 const struct zcoll_record *ours)
{
	const struct zcoll_identity *identity = bootstrap->identity;
	struct zcoll_record *records = bootstrap->records;
	uint64_t deadline;
	int err = 0;

	records[identity->rank] = *ours;
	while (!bootstrap->error && bootstrap->nr_joined < identity->size &&
	       awake_ns() < bootstrap->deadline)
		zcoll_tcp_server_poll(bootstrap, bootstrap->deadline);
	if (bootstrap->error)
		err = zcoll_error(bootstrap->error, "%s", bootstrap->reason);
	else if (bootstrap->nr_joined < identity->size)
		err = zcoll_bootstrap_name_missing(identity, has_joined,
						   bootstrap, "");
	else
		complete_records(bootstrap);
	if (!err)
		err = zcoll_rails_agree(records, identity->size);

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
