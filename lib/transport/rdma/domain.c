// SPDX-License-Identifier: MIT
/* Joining and leaving the fabric, and its part in polling and watching. */
#include <stdlib.h>

#include "base/error.h"
#include "base/lock.h"
#include "transport/rdma/internal.h"
#include "transport/rdma/domain.h"

/* After so many completions with nobody asleep, the watcher is in the way. */
#define BUSY_COMPLETIONS 64

struct zcoll_fabric zcoll_fabric;

/* In order of preference. */
static const struct zcoll_driver *const drivers[] = { &zcoll_module_driver,
						      &zcoll_verbs_driver };

/**
 * struct vigil - who looks for completions
 * @alert: they wake the watcher
 * @polled: a caller has polled since the last tick
 * @busy: completions since a caller last slept, or stopped polling
 */
static struct vigil {
	bool alert, polled;
	size_t busy;
} vigil;

void zcoll_fabric_alert(void)
{
	vigil.busy = 0;
	if (!vigil.alert)
		zcoll_fabric.driver->alert(true);
	vigil.alert = true;
}

/* A doorbell that fails is rung again at the next poll. */
static bool settle_and_submit(void)
{
	bool settled = zcoll_pairs_settle();

	if (zcoll_fabric.unsubmitted && !zcoll_fabric.driver->submit())
		store_relaxed(&zcoll_fabric.unsubmitted, false);
	return settled;
}

void zcoll_fabric_unlock(void)
{
	bool settled = settle_and_submit();

	zcoll_unlock(&zcoll_net.lock);
	if (settled)
		zcoll_net_announce();
}

static bool poll_fabric(bool by_caller)
{
	int nr = zcoll_fabric.driver->poll();

	vigil.polled |= by_caller;
	if (vigil.polled)
		vigil.busy += nr;
	if (vigil.alert && vigil.busy > BUSY_COMPLETIONS &&
	    !zcoll_wakeup_is_armed(&zcoll_net.arena->head->wakeup)) {
		zcoll_fabric.driver->alert(false);
		vigil.alert = false;
	}
	return settle_and_submit() || nr;
}

/* A completion that came before the alert wakes nobody. */
static bool watch(void)
{
	bool was_alert = vigil.alert;

	zcoll_fabric_alert();
	return !was_alert && poll_fabric(false);
}

static void tick(uint64_t now)
{
	struct zcoll_conn *conn, *next;

	if (!vigil.polled)
		zcoll_fabric_alert();
	vigil.polled = false;
	if (zcoll_fabric.driver->expire)
		zcoll_fabric.driver->expire(now);
	list_for_each_safe(conn, next, &zcoll_fabric.living, link) {
		const struct zcoll_remote *control =
			conn->pair ? conn->pair->control : NULL;

		if (!zcoll_conn_is_open(conn) && now > conn->deadline)
			zcoll_conn_fail(conn, ETIMEDOUT);
		else if (control && control->state == ZCOLL_REMOTE_GONE &&
			 now > control->gone_at + ZCOLL_SKEW_NS)
			zcoll_conn_fail(conn, ECONNRESET);
	}
}

static bool has_unsent(void)
{
	const struct zcoll_conn *conn;

	list_for_each(conn, &zcoll_fabric.living, link)
		if (conn->sending)
			return true;
	return false;
}

static void leave(bool in_child)
{
	struct zcoll_remote *remote;
	struct zcoll_conn *conn;

	if (in_child) {
		zcoll_fabric.driver->abandon();
	} else {
		while ((conn = list_first(&zcoll_fabric.living, struct zcoll_conn, link) ?:
				       list_first(&zcoll_fabric.failed,
						  struct zcoll_conn, link)))
			zcoll_conn_destroy(conn);
		zcoll_fabric.driver->close();
		list_for_each(remote, &zcoll_net.remotes, link)
			free(remote->pair);
	}
	zcoll_scratch_forget(in_child);
	zcoll_conns_reset();
	zcoll_fabric.driver = NULL;
}

static const struct zcoll_carrier carrier = {
	.poll = poll_fabric,
	.watch = watch,
	.tick = tick,
	.hear = zcoll_pair_hear,
	.has_unsent = has_unsent,
	.leave = leave,
};

int zcoll_fabric_probe(enum zcoll_path path)
{
	return drivers[path != drivers[0]->path]->probe();
}

static int refuse(enum zcoll_path path)
{
	return zcoll_error(-EOPNOTSUPP,
			   "ZCOLL_PATHS lists %s, which cannot be used: %s",
			   zcoll_path_name(path), zcoll_last_error());
}

int zcoll_fabric_check(unsigned int listed)
{
	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
		if ((listed & BIT(drivers[i]->path)) && drivers[i]->probe() < 0)
			return refuse(drivers[i]->path);
	return 0;
}

static int open_driver(const struct zcoll_driver *driver)
{
	int port;

	zcoll_fabric = (struct zcoll_fabric){ .driver = driver };
	list_init(&zcoll_fabric.living);
	list_init(&zcoll_fabric.failed);
	port = driver->open(zcoll_net.self.key);
	if (port < 0) {
		zcoll_fabric.driver = NULL;
		return port;
	}
	zcoll_fabric.port = port;
	zcoll_net.carrier = &carrier;
	vigil = (struct vigil){ 0 };
	zcoll_fabric_alert();
	return 0;
}

static int join(const struct zcoll_driver *driver)
{
	const struct zcoll_driver *ours = zcoll_fabric.driver;
	int err;

	if (ours == driver)
		return 0;
	if (ours)
		return zcoll_error(
			-EBUSY,
			"another communicator of this process uses path %s",
			zcoll_path_name(ours->path));
	err = driver->probe();
	return err < 0 ? err : open_driver(driver);
}

int zcoll_fabric_join(unsigned int listed, uint16_t *port)
{
	int err = zcoll_fabric_check(listed);

	*port = 0;
	if (err)
		return err;
	zcoll_lock(&zcoll_net.lock);
	for (size_t i = 0; !*port && i < ARRAY_SIZE(drivers); i++) {
		if (listed && !(listed & BIT(drivers[i]->path)))
			continue;
		if (!join(drivers[i]))
			*port = zcoll_fabric.port;
		else if (listed)
			err = refuse(drivers[i]->path);
	}
	zcoll_unlock(&zcoll_net.lock);
	return *port ? 0 : err;
}

enum zcoll_path zcoll_fabric_path(void)
{
	return zcoll_fabric.driver->path;
}

bool zcoll_fabric_hold(struct zcoll_hold *hold, const void *ptr, size_t len)
{
	if (!len || !zcoll_fabric.driver->hold)
		return false;
	zcoll_lock(&zcoll_net.lock);
	zcoll_fabric.driver->hold(hold, ptr, len);
	zcoll_unlock(&zcoll_net.lock);
	return true;
}

void zcoll_fabric_unhold(struct zcoll_hold *hold)
{
	zcoll_lock(&zcoll_net.lock);
	zcoll_fabric.driver->unhold(hold);
	zcoll_unlock(&zcoll_net.lock);
}

const char *zcoll_fabric_explain(int cause)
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
