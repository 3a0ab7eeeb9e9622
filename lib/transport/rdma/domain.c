// SPDX-License-Identifier: MIT
/* Opening and closing the RDMA domain, and its operations for polling and sleeping. */
#include <stdlib.h>

#include "base/error.h"
#include "transport/rdma/internal.h"
#include "transport/rdma/domain.h"

/* After so many completions with no thread asleep, notification is turned off. */
#define BUSY_COMPLETIONS 64

pthread_mutex_t zcoll_rdma_domain_lock = PTHREAD_MUTEX_INITIALIZER;
struct zcoll_rdma_domain zcoll_rdma_domain;

/* In order of preference. */
static const struct zcoll_provider *const providers[] = {
	&zcoll_verbs_provider, &zcoll_module_provider
};

/**
 * struct poll_state - who looks for completions
 * @notify: they wake the network thread
 * @polled: a caller has polled since the last tick
 * @busy_polling: the provider's interrupts may be off
 * @busy: completions since a caller last slept, or stopped polling
 */
static struct poll_state {
	bool notify, polled, busy_polling;
	size_t busy;
} poll_state;

void zcoll_rdma_notify(void)
{
	poll_state.busy = 0;
	if (poll_state.busy_polling)
		zcoll_rdma_domain.provider->busy_poll(false);
	poll_state.busy_polling = false;
	if (!poll_state.notify)
		zcoll_rdma_domain.provider->notify(true);
	poll_state.notify = true;
}

/* A doorbell that fails is rung again at the next poll. */
void zcoll_rdma_submit(void)
{
	if (load_relaxed(&zcoll_rdma_domain.unsubmitted) &&
	    __atomic_exchange_n(&zcoll_rdma_domain.unsubmitted, false,
				__ATOMIC_ACQUIRE) &&
	    zcoll_rdma_domain.provider->submit())
		zcoll_rdma_posted();
}

void zcoll_rdma_unlock(void)
{
	bool reaped = zcoll_rdma_reap();

	zcoll_unlock(&zcoll_rdma_domain_lock);
	zcoll_rdma_submit();
	if (reaped)
		zcoll_net_wake();
}

void zcoll_rdma_flush(void)
{
	if (unlikely(load_relaxed(&zcoll_rdma_domain.must_reap))) {
		zcoll_rdma_lock();
		zcoll_rdma_unlock();
	} else {
		zcoll_rdma_submit();
	}
}

void zcoll_rdma_peer_unlock(struct zcoll_rdma_peer *peer)
{
	zcoll_unlock(&peer->lock);
	zcoll_rdma_flush();
}

static bool has_sleepers(void)
{
	return zcoll_wakeup_is_armed(&zcoll_net.arena->head->wakeup);
}

/* A sleeper needs interrupts, since the caller may stop polling at any time. */
static void busy_poll(void)
{
	if (!zcoll_rdma_domain.provider->busy_poll || has_sleepers())
		return;
	poll_state.busy_polling = true;
	zcoll_rdma_domain.provider->busy_poll(true);
}

/*
 * A thread that is polling wakes the sleepers if it finds anything. The network
 * thread waits for it, since the event that woke it may be for a later completion.
 */
static bool poll_domain(bool by_caller)
{
	bool reaped;
	int nr;

	if (!by_caller)
		zcoll_rdma_lock();
	else if (!zcoll_trylock(&zcoll_rdma_domain_lock))
		return false;
	if (by_caller)
		busy_poll();
	nr = zcoll_rdma_domain.provider->poll();
	if (unlikely(load_relaxed(&zcoll_rdma_domain.must_retry)) &&
	    __atomic_exchange_n(&zcoll_rdma_domain.must_retry, false,
				__ATOMIC_ACQUIRE))
		zcoll_rdma_conns_retry();
	poll_state.polled |= by_caller;
	if (poll_state.polled)
		poll_state.busy += nr;
	if (poll_state.notify && poll_state.busy > BUSY_COMPLETIONS &&
	    !has_sleepers()) {
		zcoll_rdma_domain.provider->notify(false);
		poll_state.notify = false;
	}
	reaped = zcoll_rdma_reap();
	zcoll_rdma_unlock();
	return reaped || nr;
}

/* A completion that came before notification was on wakes nobody. */
static bool arm(void)
{
	bool was_notify;

	zcoll_rdma_lock();
	was_notify = poll_state.notify;
	zcoll_rdma_notify();
	zcoll_rdma_unlock();
	return !was_notify && poll_domain(false);
}

/* Returns whether a sender that found no slot should try again. */
static bool tick_pools(uint64_t now)
{
	struct zcoll_rdma_conn *conn;
	bool retry = false;

	list_for_each(conn, &zcoll_rdma_domain.conns, link)
		if (conn->pool)
			retry |= zcoll_pool_tick(conn->pool, &conn->qp, now);
	return retry;
}

static void tick(uint64_t now)
{
	struct zcoll_rdma_conn *conn;

	zcoll_rdma_lock();
	if (!poll_state.polled)
		zcoll_rdma_notify();
	poll_state.polled = false;
	if (zcoll_rdma_domain.provider->expire)
		zcoll_rdma_domain.provider->expire(now);
	if (tick_pools(now))
		zcoll_net_wake();
	zcoll_rdma_connect_due(now);
	zcoll_lock(&zcoll_net.lock);
	list_for_each(conn, &zcoll_rdma_domain.conns, link) {
		const struct zcoll_net_conn *control =
			conn->peer ? conn->peer->control : NULL;

		if (!zcoll_rdma_conn_is_open(conn) && now > conn->deadline)
			zcoll_rdma_conn_fail(conn, ETIMEDOUT);
		else if (control && control->state == ZCOLL_NET_CONN_CLOSED &&
			 now > control->closed_at + ZCOLL_SKEW_NS)
			zcoll_rdma_conn_fail(conn, ECONNRESET);
		else if (zcoll_rdma_conn_is_open(conn))
			zcoll_rdma_conn_tick(conn, now);
	}
	zcoll_unlock(&zcoll_net.lock);
	zcoll_rdma_unlock();
}

static bool has_unsent(void)
{
	const struct zcoll_rdma_conn *conn;

	if (!zcoll_lock_at_exit(&zcoll_rdma_domain_lock))
		return false;
	list_for_each(conn, &zcoll_rdma_domain.conns, link)
		if (zcoll_rdma_conn_is_open(conn) &&
		    (load_relaxed(&conn->sending) ||
		     load_relaxed(&conn->peer->unsent_since)) &&
		    !zcoll_rdma_conn_failed(conn))
			break;
	zcoll_unlock(&zcoll_rdma_domain_lock);
	return conn;
}

/* No other thread uses the domain any more. */
static void close_domain(bool in_child)
{
	struct zcoll_rdma_conn *conn;

	if (in_child) {
		zcoll_rdma_domain.provider->after_fork();
		zcoll_pools_forget();
	} else {
		while ((conn = list_first(&zcoll_rdma_domain.conns,
					  struct zcoll_rdma_conn, link)))
			zcoll_rdma_conn_destroy(conn);
		zcoll_rdma_domain.provider->close();
		zcoll_rdma_peers_free();
	}
	zcoll_scratch_forget(in_child);
	zcoll_rdma_conns_reset();
	zcoll_rdma_domain.provider = NULL;
}

const struct zcoll_net_ops zcoll_rdma_net_ops = {
	.name = "RDMA",
	.path = ZCOLL_PATH_RDMA,
	.lock = &zcoll_rdma_domain_lock,
	.poll = poll_domain,
	.arm = arm,
	.tick = tick,
	.on_control = zcoll_rdma_on_control,
	.send_status = zcoll_rdma_send_status,
	.has_unsent = has_unsent,
	.explain = zcoll_rdma_strerror,
	.close = close_domain,
};

int zcoll_rdma_domain_probe(enum zcoll_path path)
{
	return providers[path != providers[0]->path]->probe();
}

static int refuse(enum zcoll_path path)
{
	return zcoll_error(-EOPNOTSUPP,
			   "ZCOLL_PATHS lists %s, which cannot be used: %s",
			   zcoll_path_name(path), zcoll_last_error());
}

int zcoll_rdma_domain_check(unsigned int listed)
{
	for (size_t i = 0; i < ARRAY_SIZE(providers); i++)
		if ((listed & BIT(providers[i]->path)) &&
		    providers[i]->probe() < 0)
			return refuse(providers[i]->path);
	return 0;
}

static int open_provider(const struct zcoll_provider *provider)
{
	int traffic_class, port;

	zcoll_rdma_domain = (struct zcoll_rdma_domain){ .provider = provider };
	list_init(&zcoll_rdma_domain.conns);
	list_init(&zcoll_rdma_domain.waiting);
	list_init(&zcoll_rdma_domain.controls);
	port = zcoll_getenv_traffic_class(&traffic_class) ?:
		       provider->open(zcoll_net.self.key, traffic_class);
	if (port < 0) {
		zcoll_rdma_domain.provider = NULL;
		return port;
	}
	zcoll_rdma_domain.port = port;
	zcoll_net_register(&zcoll_rdma_net_ops);
	poll_state = (struct poll_state){ 0 };
	zcoll_rdma_notify();
	return 0;
}

static int use_provider(const struct zcoll_provider *provider)
{
	const struct zcoll_provider *ours = zcoll_rdma_domain.provider;
	int err;

	if (ours == provider)
		return 0;
	if (ours)
		return zcoll_error(
			-EBUSY,
			"another communicator of this process uses path %s",
			zcoll_path_name(ours->path));
	err = provider->probe();
	return err < 0 ? err : open_provider(provider);
}

int zcoll_rdma_domain_open(unsigned int listed, uint16_t *port)
{
	int err = zcoll_rdma_domain_check(listed);

	*port = 0;
	if (err)
		return err;
	zcoll_lock(&zcoll_net.start_lock);
	zcoll_rdma_lock();
	for (size_t i = 0; !*port && i < ARRAY_SIZE(providers); i++) {
		if (listed && !(listed & BIT(providers[i]->path)))
			continue;
		if (!use_provider(providers[i]))
			*port = zcoll_rdma_domain.port;
		else if (listed)
			err = refuse(providers[i]->path);
	}
	zcoll_unlock(&zcoll_rdma_domain_lock);
	zcoll_unlock(&zcoll_net.start_lock);
	return *port ? 0 : err;
}

enum zcoll_path zcoll_rdma_domain_path(void)
{
	return zcoll_rdma_domain.provider->path;
}

bool zcoll_rdma_domain_pin(struct zcoll_registration *pin, const void *ptr,
			   size_t len)
{
	if (!len || !zcoll_rdma_domain.provider->pin)
		return false;
	zcoll_rdma_domain.provider->pin(pin, ptr, len);
	return true;
}

void zcoll_rdma_domain_unpin(struct zcoll_registration *pin)
{
	zcoll_rdma_domain.provider->unpin(pin);
}

const char *zcoll_rdma_strerror(int cause)
{
	switch (cause) {
	case ECONNRESET:
		return "it has died, or closed the connection";
	case ETIMEDOUT:
		return "it does not answer, so the link or its node is down";
	case ENODEV:
		return "an RDMA device has been removed";
	case EHOSTUNREACH:
		return "no RDMA device has a route between the two";
	case ECANCELED:
		return "a call that failed could not wait for its reads";
	case EACCES:
		return "a read was refused";
	case ENOMEM:
		return "there is no memory to pin (see ulimit -l)";
	case ENOSPC:
		return "there are too many connections";
	case EPROTO:
		return "a message was malformed";
	case EPROTONOSUPPORT:
		return "the two have different versions of the protocol";
	default:
		return strerror(cause);
	}
}
