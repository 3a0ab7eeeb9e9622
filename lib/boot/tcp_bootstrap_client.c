// SPDX-License-Identifier: MIT
/* A guest of a rendezvous. */
#include <string.h>

#include "base/clock.h"
#include "boot/tcp_bootstrap_wire.h"
#include "boot/rails/rails.h"

#define FIRST_RETRY_NS NSEC_PER_MSEC
#define LAST_RETRY_NS (20 * NSEC_PER_MSEC)
#define RESOLVE_AGAIN_NS NSEC_PER_SEC

static void resolve(struct zcoll_tcp_bootstrap *meeting)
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
		meeting->next_try = awake_ns() + RESOLVE_AGAIN_NS;
	}
}

static int hear_banner(struct zcoll_tcp_bootstrap *meeting, size_t index)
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
	if (!meeting->committed && !call->banner.multinode &&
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
void zcoll_hall_call(struct zcoll_tcp_bootstrap *meeting)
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
			zcoll_address_format(&meeting->addresses[i], address),
			spell_trouble(err));
	}
}

static int reach_host(struct zcoll_tcp_bootstrap *meeting)
{
	uint64_t retry = FIRST_RETRY_NS;

	while (!zcoll_tcp_bootstrap_found(meeting)) {
		const struct timespec nap = to_timespec(retry);

		if (awake_ns() >= meeting->deadline)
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

static int hear_verdict(const struct zcoll_tcp_bootstrap *meeting,
			struct verdict *verdict)
{
	struct pollfd answer = { .fd = meeting->sock, .events = POLLIN };

	while (poll(&answer, 1, zcoll_poll_timeout(meeting->deadline)) <= 0) {
		if (awake_ns() >= meeting->deadline) {
			zcoll_inet_write(meeting->sock, "", 1, 0);
			break;
		}
	}
	return zcoll_inet_read(meeting->sock, verdict, sizeof(*verdict),
			       awake_ns() + ZCOLL_GRACE_NS);
}

static int visit_once(struct zcoll_tcp_bootstrap *meeting,
		      struct zcoll_record *records)
{
	const struct zcoll_identity *identity = meeting->identity;
	struct application application = {
		.hello = hello_of(identity),
		.record = records[identity->rank],
	};
	struct verdict verdict = { 0 };
	int err = reach_host(meeting);

	if (err)
		return err;
	zcoll_rails_find_candidates(&application.record.net_addr,
				    zcoll_inet_local(meeting->sock));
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

int zcoll_hall_visit(struct zcoll_tcp_bootstrap *meeting,
		     struct zcoll_record *records)
{
	int err;

	while ((err = visit_once(meeting, records)) == -EAGAIN) {
		if (awake_ns() >= meeting->deadline)
			return -ETIMEDOUT;
		for (size_t i = 0; i < meeting->nr_polls; i++)
			hang_up(&meeting->polls[i]);
		meeting->sock = -1;
	}
	return err;
}
