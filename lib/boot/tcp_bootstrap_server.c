// SPDX-License-Identifier: MIT
/* The host of a rendezvous. */
#include <string.h>
#include <sys/socket.h>

#include <zcoll/zcoll.h>

#include "base/clock.h"
#include "boot/tcp_bootstrap_wire.h"
#include "boot/rails/rails.h"

static void send_verdict(int sock, int err, const char *text, uint64_t deadline)
{
	struct verdict verdict = { .magic = MAGIC, .error = err };

	snprintf(verdict.text, sizeof(verdict.text), "%s", text);
	zcoll_inet_write(sock, &verdict, sizeof(verdict), deadline);
}

static struct pollfd *seat_of(const struct zcoll_tcp_bootstrap *meeting,
			      int rank)
{
	return &meeting->polls[1 + rank];
}

static bool has_joined(const void *meeting, int rank)
{
	const struct zcoll_tcp_bootstrap *rendezvous = meeting;

	return rank == rendezvous->identity->rank ||
	       seat_of(rendezvous, rank)->fd >= 0;
}

static int check_hello(const struct zcoll_tcp_bootstrap *meeting,
		       const struct hello *hello)
{
	int size = meeting->identity->size;

	return zcoll_unix_bootstrap_check(
		meeting->identity, hello->version, hello->size, hello->rank,
		hello->mark,
		hello->rank < 0 || hello->rank >= size ||
			has_joined(meeting, hello->rank));
}

/* A caller that does not speak zcoll, or is of another job, is only dropped. */
static void hear_caller(struct zcoll_tcp_bootstrap *meeting, size_t index)
{
	struct pollfd *entry = &meeting->polls[index];
	struct caller *caller = &meeting->callers[index];
	const struct hello *hello = &caller->application.hello;
	int err = zcoll_inet_fill(entry->fd, &caller->application,
				  sizeof(caller->application), &caller->got);

	if (caller->got >= sizeof(*hello) && hello->magic != MAGIC) {
		err = -EPROTO;
	} else if (caller->got >= sizeof(*hello) &&
		   hello->secret != meeting->identity->secret) {
		err = -EADDRINUSE;
		send_verdict(entry->fd, err,
			     "the root's port belongs to another job", 0);
	} else if (caller->got >= sizeof(*hello) &&
		   check_hello(meeting, hello)) {
		err = -EPROTO;
		meeting->error = err;
		note(meeting, "%.255s", zcoll_last_error());
		send_verdict(entry->fd, err, meeting->trouble, 0);
	}
	if (!err) {
		meeting->callers[1 + hello->rank] = *caller;
		seat_of(meeting, hello->rank)->fd = entry->fd;
		meeting->nr_joined++;
		entry->fd = -1;
	} else if (err != -EAGAIN) {
		hang_up(entry);
	}
}

static void accept_callers(struct zcoll_tcp_bootstrap *meeting)
{
	size_t first = 1 + (size_t)meeting->identity->size;
	const struct banner banner = { MAGIC, zcoll_this_node(),
				       job_of(meeting), meeting->committed };

	for (size_t i = first; i < meeting->nr_polls; i++) {
		size_t index = first + meeting->next_caller;
		int sock = zcoll_inet_accept(meeting->polls[0].fd);

		if (sock == -EMFILE) {
			meeting->error = sock;
			note(meeting,
			     "the root needs a descriptor for each rank: raise ulimit -n");
		}
		if (sock < 0)
			return;
		/* The caller that makes way may be a rank that is slow to speak. */
		if (meeting->polls[index].fd >= 0)
			send_verdict(meeting->polls[index].fd, -EAGAIN,
				     "the root has too many callers", 0);
		hang_up(&meeting->polls[index]);
		meeting->polls[index].fd = sock;
		meeting->callers[index].got = 0;
		meeting->next_caller = (meeting->next_caller + 1) %
				       (meeting->nr_polls - first);
		zcoll_inet_write(sock, &banner, sizeof(banner), 0);
	}
}

/* A rank that has joined sends a byte if its time is up. */
static void hear_rank(struct zcoll_tcp_bootstrap *meeting, int rank)
{
	const struct zcoll_record *record =
		&meeting->callers[1 + rank].application.record;
	char byte;

	if (recv(seat_of(meeting, rank)->fd, &byte, 1, 0) == 1) {
		meeting->deadline = 0;
		return;
	}
	meeting->error = -ECONNRESET;
	note(meeting, "rank %d on %.63s died during init", rank,
	     record->net_addr.host);
}

/*
 * If our port is held by a host that has our secret, it could take our ranks for
 * its own. Joining it as the rank that it is fails it, and all who have come.
 */
static bool object(const struct zcoll_tcp_bootstrap *meeting)
{
	const struct hello hello = hello_of(meeting->identity);
	uint64_t deadline = awake_ns() + ZCOLL_GRACE_NS;
	struct zcoll_address address;
	struct banner banner;
	bool twin;
	int sock;

	if (!zcoll_inet_resolve("127.0.0.1", meeting->identity->port, &address,
				1))
		return false;
	sock = zcoll_inet_connect(&address);
	if (sock < 0)
		return false;
	twin = !zcoll_inet_read(sock, &banner, sizeof(banner), deadline) &&
	       banner.magic == MAGIC && banner.job == job_of(meeting);
	if (twin)
		zcoll_inet_write(sock, &hello, sizeof(hello), deadline);
	zcoll_socket_close(sock);
	return twin;
}

static void miss_port(struct zcoll_tcp_bootstrap *meeting, int err)
{
	const struct zcoll_identity *identity = meeting->identity;
	bool twin = false;

	if (err == -EADDRINUSE && zcoll_root_is_public(identity) &&
	    !meeting->objected) {
		meeting->objected = true;
		twin = object(meeting);
	}
	note(meeting, "cannot listen on port %u: %s%s", identity->port,
	     twin ? "another rank 0 has it" : strerror(-err),
	     err == -EADDRINUSE && zcoll_root_is_public(identity) ?
		     ": give each job its own ZCOLL_ROOT" :
		     "");
	if (meeting->committed || twin)
		meeting->error = err;
}

void zcoll_hall_serve(struct zcoll_tcp_bootstrap *meeting, uint64_t until)
{
	size_t size = meeting->identity->size;
	struct pollfd *polls = meeting->polls;

	if (polls[0].fd < 0)
		polls[0].fd = zcoll_inet_listen(meeting->identity->port);
	if (polls[0].fd < 0) {
		miss_port(meeting, polls[0].fd);
		return;
	}
	if (zcoll_poll_sparse(polls, meeting->nr_polls, until) < 0 &&
	    errno != EINTR) {
		meeting->error = last_errno();
		note(meeting, "the root cannot poll its ranks: %s",
		     strerror(-meeting->error));
		return;
	}
	for (size_t i = 1; !meeting->error && i < meeting->nr_polls; i++) {
		if (polls[i].revents && i <= size)
			hear_rank(meeting, (int)i - 1);
		else if (polls[i].revents)
			hear_caller(meeting, i);
	}
	if (!meeting->error && polls[0].revents)
		accept_callers(meeting);
}

/* Ranks that came by loopback share our node: others reach them as they did us. */
static void complete_records(const struct zcoll_tcp_bootstrap *meeting,
			     struct zcoll_record *records)
{
	const struct zcoll_identity *identity = meeting->identity;
	struct zcoll_address ours = { .ip = IN6ADDR_LOOPBACK_INIT };

	for (int rank = 0; rank < identity->size; rank++) {
		if (rank == identity->rank)
			continue;
		records[rank] = meeting->callers[1 + rank].application.record;
		if (zcoll_address_is_loopback(&ours))
			ours = zcoll_inet_local(seat_of(meeting, rank)->fd);
	}
	for (int rank = 0; rank < identity->size; rank++)
		if (rank == identity->rank ||
		    zcoll_address_is_loopback(records[rank].net_addr.addresses))
			zcoll_rails_find_candidates(&records[rank].net_addr,
						    ours);
}

int zcoll_hall_host(struct zcoll_tcp_bootstrap *meeting,
		    struct zcoll_record *records)
{
	const struct zcoll_identity *identity = meeting->identity;
	uint64_t deadline;
	int err = 0;

	while (!meeting->error && meeting->nr_joined < identity->size &&
	       awake_ns() < meeting->deadline)
		zcoll_hall_serve(meeting, meeting->deadline);
	if (meeting->error)
		err = zcoll_error(meeting->error, "%s", meeting->trouble);
	else if (meeting->nr_joined < identity->size)
		err = zcoll_unix_bootstrap_name_missing(identity, has_joined,
							meeting, "");
	else
		complete_records(meeting, records);

	/* Before any verdict, so that a rank's next init finds the next host. */
	hang_up(&meeting->polls[0]);
	deadline = time_add(max_size(meeting->deadline, awake_ns()),
			    ZCOLL_GRACE_NS);
	for (int rank = 0; rank < identity->size; rank++) {
		int sock = seat_of(meeting, rank)->fd;

		if (sock < 0)
			continue;
		send_verdict(sock, err, err ? zcoll_last_error() : "",
			     deadline);
		if (!err)
			zcoll_inet_write(sock, records,
					 identity->size * sizeof(*records),
					 deadline);
	}
	return err;
}
