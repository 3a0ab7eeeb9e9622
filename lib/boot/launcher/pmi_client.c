// SPDX-License-Identifier: MIT
/*
 * A launcher is asked once, and the id serves every later init: so those work
 * after MPI_Finalize(), and need not agree on how many have failed before.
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
 * Until the greeting has ended, the caller could not safely read or change the
 * environment. So init waits this much longer for it than its timeout allows.
 */
#define GREETING_GRACE_NS (5 * NSEC_PER_SEC)

/*
 * @lock covers the start of @thread, which then owns the fields from @id on
 * until it releases @done. @owner is read without it: a child may find it held.
 */
static struct {
	pthread_mutex_t lock;
	pid_t owner;
	const struct zcoll_pmi_ops *courier;
	int rank;
	pthread_t thread;
	bool joined;
	bool greeted;
	bool done;
	struct zcoll_id id;
	int err;
	char message[ZCOLL_MESSAGE_SIZE];
} errand = { .lock = PTHREAD_MUTEX_INITIALIZER };

bool zcoll_mpi_says(const char *question)
{
	int (*function)(int *flag) = dlsym(RTLD_DEFAULT, question);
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

/* The name stays bound while we live, for a child that has run exec() to find. */
static int claim_rank(const struct zcoll_identity *identity)
{
	char name[sizeof(identity->job) + 32];
	int sock;

	if (errand.owner)
		return 0;
	snprintf(name, sizeof(name), "rank %d of %s", identity->rank,
		 identity->job);
	sock = zcoll_socket_listen(name);
	if (sock < 0)
		return sock == -EADDRINUSE ? refuse_child(identity) : sock;
	store_relaxed(&errand.owner, getpid());
	return 0;
}

/* Bound but not listening, it keeps the kernel from handing the port out. */
static void reserve_port(uint16_t port)
{
	int sock = port ? zcoll_inet_listen(port) : -1;

	if (sock >= 0)
		shutdown(sock, SHUT_RD);
}

static void *run_errand(void *unused)
{
	const struct zcoll_pmi_ops *courier = errand.courier;
	int err = courier->greet ? courier->greet() : 0;

	store_release(&errand.greeted, true);
	errand.err = err ?: courier->carry(errand.rank, &errand.id);
	snprintf(errand.message, sizeof(errand.message), "%s",
		 zcoll_last_error());
	store_release(&errand.done, true);
	return unused;
}

static int start_errand(const struct zcoll_identity *identity)
{
	sigset_t all, old;
	int err;

	if (errand.courier || !identity->courier)
		return 0;
	if (!identity->rank) {
		zcoll_id_make(&errand.id);
		reserve_port(zcoll_id_port(&errand.id));
	}
	errand.courier = identity->courier;
	errand.rank = identity->rank;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = -pthread_create(&errand.thread, NULL, run_errand, NULL);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (!err)
		return 0;
	errand.courier = NULL;
	return zcoll_error(err, "cannot start a thread to ask the launcher");
}

/* After a timeout the errand goes on, and the next init waits for it again. */
static int await_errand(uint64_t deadline)
{
	const struct timespec nap = to_timespec(NSEC_PER_MSEC);

	while (!load_acquire(&errand.done)) {
		bool greeted = load_acquire(&errand.greeted);
		uint64_t now = awake_ns();

		if (now >= deadline && greeted)
			return zcoll_error(
				-ETIMEDOUT,
				"timed out in the launcher's barrier (%s): some rank has not called zcoll_init",
				errand.courier->name);
		if (now >= deadline && now - deadline >= GREETING_GRACE_NS)
			return zcoll_error(
				-ETIMEDOUT,
				"timed out: the launcher (%s) does not answer",
				errand.courier->name);
		nanosleep(&nap, NULL);
	}
	if (!__atomic_exchange_n(&errand.joined, true, __ATOMIC_RELAXED))
		pthread_join(errand.thread, NULL);
	if (errand.err)
		return zcoll_error(
			errand.err,
			"%s; to do without %s, set ZCOLL_ROOT to host:port, with a name or address of rank 0's node",
			errand.message, errand.courier->name);
	return 0;
}

int zcoll_pmi_fetch_id(struct zcoll_identity *identity, uint64_t deadline)
{
	pid_t owner = load_relaxed(&errand.owner);
	int err;

	if (owner && owner != getpid())
		return refuse_child(identity);
	zcoll_lock(&errand.lock);
	err = claim_rank(identity) ?: start_errand(identity);
	zcoll_unlock(&errand.lock);
	if (err || !identity->courier)
		return err;
	return await_errand(deadline) ?: zcoll_id_take(&errand.id, identity);
}
