// SPDX-License-Identifier: MIT
/*
 * Fetching the root id through PMI or PMIx, on a thread of its own. The
 * launcher is asked once, and the id serves every later init. So later inits
 * work after MPI_Finalize(), and need not agree on how many have failed before.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/lock.h"
#include "boot/launcher/pmi_client.h"
#include "boot/id.h"
#include "boot/inet.h"
#include "boot/socket.h"

/*
 * Until the client has connected, the caller could not safely read or change
 * the environment. So init waits for that up to this long after its timeout.
 */
#define CONNECT_GRACE_NS (5 * NSEC_PER_SEC)

/*
 * @lock covers the start of @thread, which then owns the fields from @id on
 * until it releases @done. @owner is read without it: a forked child may find
 * it held.
 */
static struct {
	pthread_mutex_t lock;
	pid_t owner;
	const struct zcoll_pmi_ops *pmi;
	int rank;
	pthread_t thread;
	bool joined;
	bool connected;
	bool done;
	struct zcoll_id id;
	int err;
	char message[ZCOLL_MESSAGE_SIZE];
} fetch = { .lock = PTHREAD_MUTEX_INITIALIZER };

bool zcoll_mpi_flag(const char *name)
{
	int (*function)(int *flag) = dlsym(RTLD_DEFAULT, name);
	int flag = 0;

	return function && !function(&flag) && flag;
}

static int refuse_child(const struct zcoll_identity *identity)
{
	return zcoll_error(
		-EBUSY,
		"another process is rank %d of this job, and this one has only inherited its variables: give it a root id, or ZCOLL_RANK, ZCOLL_SIZE and ZCOLL_ROOT",
		identity->rank);
}

/*
 * The name stays bound while we live, so that a child finds it even after exec.
 */
static int claim_rank(const struct zcoll_identity *identity)
{
	char name[sizeof(identity->job) + 32];
	int sock;

	if (fetch.owner)
		return 0;
	snprintf(name, sizeof(name), "rank %d of %s", identity->rank,
		 identity->job);
	sock = zcoll_socket_listen(name);
	if (sock < 0)
		return sock == -EADDRINUSE ? refuse_child(identity) : sock;
	store_relaxed(&fetch.owner, getpid());
	return 0;
}

/*
 * A socket that is bound but not listening keeps the kernel from reusing the
 * port.
 */
static void reserve_port(uint16_t port)
{
	int sock = port ? zcoll_inet_listen(port) : -1;

	if (sock >= 0)
		shutdown(sock, SHUT_RD);
}

static void *run_fetch(void *unused)
{
	const struct zcoll_pmi_ops *pmi = fetch.pmi;
	int err = pmi->init ? pmi->init() : 0;

	store_release(&fetch.connected, true);
	fetch.err = err ?: pmi->broadcast(fetch.rank, &fetch.id);
	snprintf(fetch.message, sizeof(fetch.message), "%s",
		 zcoll_last_error());
	store_release(&fetch.done, true);
	return unused;
}

static int start_fetch(const struct zcoll_identity *identity)
{
	sigset_t all, old;
	int err;

	if (fetch.pmi || !identity->pmi)
		return 0;
	if (!identity->rank) {
		zcoll_id_make(&fetch.id);
		reserve_port(zcoll_id_port(&fetch.id));
	}
	fetch.pmi = identity->pmi;
	fetch.rank = identity->rank;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = -pthread_create(&fetch.thread, NULL, run_fetch, NULL);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (!err)
		return 0;
	fetch.pmi = NULL;
	return zcoll_error(err, "cannot start a thread to ask the launcher");
}

/* After a timeout the thread goes on, and the next init waits for it again. */
static int await_fetch(uint64_t deadline)
{
	const struct timespec nap = to_timespec(NSEC_PER_MSEC);

	while (!load_acquire(&fetch.done)) {
		bool connected = load_acquire(&fetch.connected);
		uint64_t now = awake_ns();

		if (now >= deadline && connected)
			return zcoll_error(
				-ETIMEDOUT,
				"timed out in the launcher's barrier (%s): some rank has not called zcoll_init",
				fetch.pmi->name);
		if (now >= deadline && now - deadline >= CONNECT_GRACE_NS)
			return zcoll_error(
				-ETIMEDOUT,
				"timed out: the launcher (%s) does not answer",
				fetch.pmi->name);
		nanosleep(&nap, NULL);
	}
	if (!__atomic_exchange_n(&fetch.joined, true, __ATOMIC_RELAXED))
		pthread_join(fetch.thread, NULL);
	if (fetch.err)
		return zcoll_error(
			fetch.err,
			"%s; to do without %s, set ZCOLL_ROOT to host:port, with a name or address of rank 0's node",
			fetch.message, fetch.pmi->name);
	return 0;
}

int zcoll_pmi_fetch_id(struct zcoll_identity *identity, uint64_t deadline)
{
	pid_t owner = load_relaxed(&fetch.owner);
	int err;

	if (owner && owner != getpid())
		return refuse_child(identity);
	zcoll_lock(&fetch.lock);
	err = claim_rank(identity) ?: start_fetch(identity);
	zcoll_unlock(&fetch.lock);
	if (err || !identity->pmi)
		return err;
	return await_fetch(deadline) ?: zcoll_id_take(&fetch.id, identity);
}
