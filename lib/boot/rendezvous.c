// SPDX-License-Identifier: MIT
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "base/error.h"
#include "boot/meet.h"
#include "boot/rendezvous.h"
#include "boot/socket.h"

#define MAGIC UINT64_C(0x7465656d6c6f637a)
/* How long ranks keep to the Unix socket if the job may be on one node. */
#define PATIENCE_NS (250 * NSEC_PER_MSEC)
#define FIRST_RETRY_NS NSEC_PER_MSEC
#define LAST_RETRY_NS (20 * NSEC_PER_MSEC)
#define RESOLVE_AGAIN_NS NSEC_PER_SEC
#define MAX_ADDRESSES 8

/*
 * The host speaks first, so that a guest says nothing to whatever else may have
 * the port. @job is part of a hash of the secret. @spread: a rank has come from
 * another node.
 */
struct banner {
	uint64_t magic;
	uint64_t node;
	uint32_t job;
	uint32_t spread;
};

/* Like the banner and the start of the verdict, the same in every version. */
struct hello {
	uint64_t magic;
	uint64_t secret;
	uint32_t version;
	int32_t rank;
	int32_t size;
	uint32_t zero;
};

/* The records follow, unless there is an @error. */
struct verdict {
	uint64_t magic;
	int64_t error;
	char text[ZCOLL_MESSAGE_SIZE];
};

struct application {
	struct hello hello;
	struct zcoll_record record;
};

/* What has come over a connection: to the host, or to a guest. */
struct caller {
	size_t got;
	union {
		struct application application;
		struct banner banner;
	};
};

/**
 * struct zcoll_rendezvous
 * @identity: ours
 * @deadline: for all of it
 * @next_try: no listening or calling before this
 * @committed: the job is known to meet here
 * @trouble: why the last try failed, or empty
 * @polls: a guest's call to each address. For the host: the listener, a rank
 *         each, and then callers that have not been admitted.
 * @nr_polls: how many
 * @addresses: a guest's candidates
 * @nr_addresses: how many
 * @sock: a guest's connection, once one of its calls has got through
 * @callers: like @polls
 * @next_caller: which of the callers makes way for a new one
 * @nr_joined: ranks, with the host
 * @error: what the host has found wrong; @trouble says it
 */
struct zcoll_rendezvous {
	const struct zcoll_identity *identity;
	uint64_t deadline;
	uint64_t next_try;
	bool committed;
	char trouble[ZCOLL_MESSAGE_SIZE / 2];
	struct pollfd *polls;
	size_t nr_polls;

	struct zcoll_address addresses[MAX_ADDRESSES];
	size_t nr_addresses;
	int sock;

	struct caller *callers;
	size_t next_caller;
	int nr_joined;
	int error;
};

uint64_t zcoll_this_node(void)
{
	struct stat namespace = { 0 };
	char text[ZCOLL_HOST_NAME_SIZE + 1] = "";

	if (!zcoll_read_file("/proc/sys/kernel/random/boot_id", text,
			     sizeof(text)))
		gethostname(text, sizeof(text) - 1);
	stat("/proc/thread-self/ns/net", &namespace);
	return hash_mix(hash_mix(hash_text(text, strlen(text)),
				 namespace.st_ino),
			geteuid());
}

int zcoll_rendezvous_create(const struct zcoll_identity *identity,
			    uint64_t deadline, struct zcoll_rendezvous **result)
{
	struct zcoll_rendezvous *meeting = calloc(1, sizeof(*meeting));
	size_t nr = identity->hosts ? 1 + 2 * (size_t)identity->size +
					      ZCOLL_SPARE_CALLERS :
				      MAX_ADDRESSES;

	if (!meeting)
		return zcoll_no_memory();
	meeting->identity = identity;
	meeting->deadline = deadline;
	meeting->sock = -1;
	meeting->nr_joined = 1;
	meeting->next_try = now_ns() + PATIENCE_NS;
	meeting->polls = calloc(nr, sizeof(*meeting->polls));
	meeting->callers = calloc(nr, sizeof(*meeting->callers));
	if (!meeting->polls || !meeting->callers) {
		zcoll_rendezvous_destroy(meeting);
		return zcoll_no_memory();
	}
	for (; meeting->nr_polls < nr; meeting->nr_polls++)
		meeting->polls[meeting->nr_polls] = (struct pollfd){
			.fd = -1,
			.events = identity->hosts ? POLLIN : POLLOUT,
		};
	*result = meeting;
	return 0;
}

static void hang_up(struct pollfd *entry)
{
	if (entry->fd >= 0)
		zcoll_socket_close(entry->fd);
	entry->fd = -1;
	entry->revents = 0;
}

void zcoll_rendezvous_destroy(struct zcoll_rendezvous *meeting)
{
	for (size_t i = 0; i < meeting->nr_polls; i++)
		hang_up(&meeting->polls[i]);
	free(meeting->callers);
	free(meeting->polls);
	free(meeting);
}

void zcoll_rendezvous_explain(const struct zcoll_rendezvous *meeting)
{
	if (*meeting->trouble)
		zcoll_set_error("%s; %s", zcoll_last_error(), meeting->trouble);
}

#define note(meeting, ...) \
	snprintf((meeting)->trouble, sizeof((meeting)->trouble), __VA_ARGS__)

static void resolve(struct zcoll_rendezvous *meeting)
{
	const struct zcoll_identity *identity = meeting->identity;
	char hosts[sizeof(identity->hosts_at)], *rest = hosts, *host;

	memcpy(hosts, identity->hosts_at, sizeof(hosts));
	while ((host = strsep(&rest, ",")))
		meeting->nr_addresses += zcoll_inet_resolve(
			host, identity->port,
			meeting->addresses + meeting->nr_addresses,
			MAX_ADDRESSES - meeting->nr_addresses);
	if (!meeting->nr_addresses) {
		note(meeting, "\"%.200s\" does not resolve",
		     identity->hosts_at);
		meeting->next_try = now_ns() + RESOLVE_AGAIN_NS;
	}
}

static uint32_t job_of(const struct zcoll_rendezvous *meeting)
{
	return (uint32_t)hash_mix(0, meeting->identity->secret);
}

static int hear_banner(struct zcoll_rendezvous *meeting, size_t index)
{
	struct caller *call = &meeting->callers[index];
	int sock = meeting->polls[index].fd;
	int err = zcoll_inet_connected(sock) ?:
			  zcoll_inet_fill(sock, &call->banner,
					  sizeof(call->banner), &call->got);

	if (err)
		return err;
	if (call->banner.magic != MAGIC)
		return -EPROTO;
	if (call->banner.job != job_of(meeting))
		return -EADDRINUSE;
	/* So far the job is on one node, and merely slow. */
	if (!meeting->committed && !call->banner.spread &&
	    call->banner.node == zcoll_this_node())
		return -EALREADY;
	return 0;
}

static const char *spell_trouble(int err)
{
	if (err == -EPROTO || err == -EADDRINUSE)
		return err == -EPROTO ? "not zcoll" : "another job";
	if (err == -EAGAIN || err == -EALREADY)
		return err == -EAGAIN ? "no answer" : "on this node";
	return strerror(-err);
}

/* Calls all of the host's addresses at once, again and again. */
static void call_host(struct zcoll_rendezvous *meeting)
{
	char address[ZCOLL_ADDRESS_TEXT];

	if (!meeting->nr_addresses)
		resolve(meeting);
	if (meeting->nr_addresses)
		note(meeting, "tried");
	for (size_t i = 0; i < meeting->nr_addresses; i++) {
		struct pollfd *call = &meeting->polls[i];
		int err;

		if (call->fd < 0) {
			call->fd = zcoll_inet_connect(&meeting->addresses[i]);
			meeting->callers[i].got = 0;
		}
		err = call->fd < 0 ? call->fd : hear_banner(meeting, i);
		if (!err) {
			meeting->sock = call->fd;
			return;
		}
		if (err != -EAGAIN)
			hang_up(call);
		zcoll_append(
			meeting->trouble, sizeof(meeting->trouble), " %s (%s)",
			zcoll_address_spell(&meeting->addresses[i], address),
			spell_trouble(err));
	}
}

static void send_verdict(int sock, int err, const char *text, uint64_t deadline)
{
	struct verdict verdict = { .magic = MAGIC, .error = err };

	snprintf(verdict.text, sizeof(verdict.text), "%s", text);
	zcoll_inet_write(sock, &verdict, sizeof(verdict), deadline);
}

static struct pollfd *seat_of(const struct zcoll_rendezvous *meeting, int rank)
{
	return &meeting->polls[1 + rank];
}

static bool has_joined(const void *meeting, int rank)
{
	const struct zcoll_rendezvous *rendezvous = meeting;

	return rank == rendezvous->identity->rank ||
	       seat_of(rendezvous, rank)->fd >= 0;
}

static int check_hello(const struct zcoll_rendezvous *meeting,
		       const struct hello *hello)
{
	int size = meeting->identity->size;

	return zcoll_meet_check(meeting->identity, hello->version, hello->size,
				hello->rank,
				hello->rank < 0 || hello->rank >= size ||
					has_joined(meeting, hello->rank));
}

/* A caller that does not speak zcoll, or is of another job, is only dropped. */
static void hear_caller(struct zcoll_rendezvous *meeting, size_t index)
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

static void accept_callers(struct zcoll_rendezvous *meeting)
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
		hang_up(&meeting->polls[index]);
		meeting->polls[index].fd = sock;
		meeting->callers[index].got = 0;
		meeting->next_caller = (meeting->next_caller + 1) %
				       (meeting->nr_polls - first);
		zcoll_inet_write(sock, &banner, sizeof(banner), 0);
	}
}

/* A rank that has joined sends a byte if its time is up. */
static void hear_rank(struct zcoll_rendezvous *meeting, int rank)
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
	     record->contact.host);
}

static void serve(struct zcoll_rendezvous *meeting, uint64_t until)
{
	size_t size = meeting->identity->size;
	struct pollfd *polls = meeting->polls;

	if (polls[0].fd < 0)
		polls[0].fd = zcoll_inet_listen(meeting->identity->port);
	if (polls[0].fd < 0) {
		note(meeting, "cannot listen on port %u: %s",
		     meeting->identity->port, strerror(-polls[0].fd));
		if (meeting->committed)
			meeting->error = polls[0].fd;
		return;
	}
	if (poll(polls, meeting->nr_polls, zcoll_poll_timeout(until)) < 0 &&
	    errno != EINTR) {
		meeting->error = last_errno();
		note(meeting,
		     "the root cannot poll its ranks: raise ulimit -n");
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

bool zcoll_rendezvous_found(struct zcoll_rendezvous *meeting)
{
	if (now_ns() < meeting->next_try)
		return false;
	if (meeting->identity->hosts)
		serve(meeting, 0);
	else if (meeting->sock < 0)
		call_host(meeting);
	return meeting->sock >= 0 || meeting->nr_joined > 1 || meeting->error;
}

/* Ranks that came by loopback share our node: others reach them as they did us. */
static void complete_records(const struct zcoll_rendezvous *meeting,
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
		    zcoll_address_is_loopback(&records[rank].contact.address))
			records[rank].contact.address.ip = ours.ip;
}

static int host(struct zcoll_rendezvous *meeting, struct zcoll_record *records)
{
	const struct zcoll_identity *identity = meeting->identity;
	uint64_t deadline;
	int err = 0;

	while (!meeting->error && meeting->nr_joined < identity->size &&
	       now_ns() < meeting->deadline)
		serve(meeting, meeting->deadline);
	if (meeting->error)
		err = zcoll_error(meeting->error, "%s", meeting->trouble);
	else if (meeting->nr_joined < identity->size)
		err = zcoll_meet_name_missing(identity, has_joined, meeting,
					      "");
	else
		complete_records(meeting, records);

	/* Before any verdict, so that a rank's next init finds the next host. */
	hang_up(&meeting->polls[0]);
	deadline =
		time_add(max_size(meeting->deadline, now_ns()), ZCOLL_GRACE_NS);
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

static int reach_host(struct zcoll_rendezvous *meeting)
{
	uint64_t retry = FIRST_RETRY_NS;

	while (!zcoll_rendezvous_found(meeting)) {
		const struct timespec nap = to_timespec(retry);

		if (now_ns() >= meeting->deadline)
			return zcoll_error(-ETIMEDOUT,
					   "timed out waiting for %s; %s",
					   meeting->identity->secret_is_id ?
						   "the root id's creator" :
						   "rank 0",
					   meeting->trouble);
		nanosleep(&nap, NULL);
		retry = min_size(2 * retry, LAST_RETRY_NS);
	}
	return 0;
}

static int hear_verdict(const struct zcoll_rendezvous *meeting,
			struct verdict *verdict)
{
	struct pollfd answer = { .fd = meeting->sock, .events = POLLIN };

	while (poll(&answer, 1, zcoll_poll_timeout(meeting->deadline)) <= 0) {
		if (now_ns() >= meeting->deadline) {
			zcoll_inet_write(meeting->sock, "", 1, 0);
			break;
		}
	}
	return zcoll_inet_read(meeting->sock, verdict, sizeof(*verdict),
			       now_ns() + ZCOLL_GRACE_NS);
}

static int visit(struct zcoll_rendezvous *meeting, struct zcoll_record *records)
{
	const struct zcoll_identity *identity = meeting->identity;
	struct application application = {
		.hello = { MAGIC, identity->secret, ZCOLL_PROTOCOL_VERSION,
			   identity->rank, identity->size, 0 },
		.record = records[identity->rank],
	};
	struct verdict verdict = { 0 };
	int err = reach_host(meeting);

	if (err)
		return err;
	application.record.contact.address.ip =
		zcoll_inet_local(meeting->sock).ip;
	zcoll_inet_write(meeting->sock, &application, sizeof(application),
			 meeting->deadline);
	err = hear_verdict(meeting, &verdict);
	if (!err && (verdict.magic != MAGIC || verdict.error > 0 ||
		     verdict.error < -ZCOLL_MAX_ERRNO))
		return zcoll_error(
			-EPROTO, "what listens at %.200s port %u is not zcoll",
			identity->hosts_at, identity->port);
	if (!err && verdict.error)
		return zcoll_error((int)verdict.error, "%.*s",
				   (int)sizeof(verdict.text) - 1, verdict.text);
	if (!err)
		err = zcoll_inet_read(meeting->sock, records,
				      identity->size * sizeof(*records),
				      time_add(meeting->deadline,
					       ZCOLL_GRACE_NS));
	if (err)
		return zcoll_error(err, "lost the root at %.200s port %u: %s",
				   identity->hosts_at, identity->port,
				   strerror(-err));
	return 0;
}

int zcoll_rendezvous_exchange(struct zcoll_rendezvous *meeting,
			      struct zcoll_record *records)
{
	int err;

	meeting->committed = true;
	meeting->next_try = 0;
	err = meeting->identity->hosts ? host(meeting, records) :
					 visit(meeting, records);
	for (int rank = 0; !err && rank < meeting->identity->size; rank++)
		records[rank].contact.host[ZCOLL_HOST_NAME_SIZE - 1] = '\0';
	return err;
}
