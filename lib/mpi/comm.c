// SPDX-License-Identifier: MIT
/*
 * The table of the program's MPI communicators, from first use until they are
 * freed.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "mpi/setup/arrival.h"
#include "mpi/setup/presence.h"
#include "mpi/setup/stack.h"
#include "mpi/setup/comm_cache.h"

struct comm *comm_chains[1 << COMM_HASH_BITS];

/* Guards changes to the chains, and @spares. Not held across calls to the host. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct comm *spares;
static int sessions;
static __thread struct free_guard *guards;

static struct comm unknown_comm = { .decision = PASS_ARGUMENT };

static void push(struct comm *comm)
{
	struct comm **chain =
		&comm_chains[handle_hash(comm->handle, COMM_HASH_BITS)];

	comm->next = *chain;
	store_release(chain, comm);
}

static struct comm *unchain(handle key)
{
	struct comm **at = &comm_chains[handle_hash(key, COMM_HASH_BITS)];
	struct comm *comm;

	while (*at && (*at)->handle != key)
		at = &(*at)->next;
	comm = *at;
	if (comm)
		store_release(at, comm->next);
	return comm;
}

static void forget(handle key, bool host_alive)
{
	struct comm *comm;

	pthread_mutex_lock(&lock);
	comm = unchain(key);
	pthread_mutex_unlock(&lock);
	if (!comm)
		return;
	store_relaxed(&comm->handle, 0);
	comm_cache_detach(comm, host_alive);
	pthread_mutex_lock(&lock);
	comm->next = spares;
	spares = comm;
	pthread_mutex_unlock(&lock);
}

static int on_copy(handle key, int keyval, void *extra, void *value, void *copy,
		   int *copied)
{
	(void)key, (void)keyval, (void)extra, (void)value, (void)copy;
	*copied = 0;
	return 0;
}

static int on_delete(handle key, int keyval, void *value, void *extra)
{
	(void)keyval, (void)value, (void)extra;
	/* Others' callbacks may follow ours in MPI_Finalize, and use these. */
	if (key != host.world && key != host.self)
		forget(key, true);
	return 0;
}

/*
 * Catches a communicator that is freed by its PMPI_ name, which we do not see.
 * A stored key would not outlive the last session, so each gets a new one.
 */
static bool watch(handle key)
{
	int keyval, err;

	if (host.Comm_create_keyval(on_copy, on_delete, &keyval, NULL))
		return false;
	err = host.Comm_set_attr(key, keyval, NULL);
	host.Comm_free_keyval(&keyval);
	return !err;
}

static struct comm *add_comm(handle key)
{
	struct comm *comm;
	int inter;

	for (struct free_guard *at = guards; at; at = at->outer)
		if (at->handle == key)
			return &unknown_comm;
	if (host.Comm_test_inter(key, &inter) || !watch(key))
		return &unknown_comm;
	pthread_mutex_lock(&lock);
	comm = spares;
	if (comm)
		spares = comm->next;
	pthread_mutex_unlock(&lock);
	if (!comm)
		comm = host_must_alloc(key, sizeof(*comm));
	store_relaxed(&comm->handle, key);
	comm->tries = 0;
	comm->skips = 0;
	comm->restarts = 0;
	comm->host_error = 0;
	host.Comm_rank(key, &comm->rank);
	host.Comm_size(key, &comm->size);
	if (inter)
		comm->decision = PASS_INTERCOMM;
	else if (comm->size == 1)
		comm->decision = PASS_ALONE;
	else
		comm->decision = presence_of(key, comm->size) ?: PASS_LATE;
	pthread_mutex_lock(&lock);
	push(comm);
	pthread_mutex_unlock(&lock);
	return comm;
}

struct comm *comm_find_slowly(handle key)
{
	struct comm *comm;

	if (!host_usable() || !key || key == host.comm_null)
		return &unknown_comm;
	pthread_mutex_lock(&lock);
	comm = unchain(key);
	if (comm)
		push(comm);
	pthread_mutex_unlock(&lock);
	return comm ?: add_comm(key);
}

static void get_name(handle key, char name[ABI_MAX_OBJECT_NAME])
{
	int len;

	if (host.Comm_get_name(key, name, &len))
		*name = '\0';
}

static void attach(void *arg)
{
	struct comm *comm = arg;
	char name[ABI_MAX_OBJECT_NAME];

	get_name(comm->handle, name);
	comm_cache_attach(comm, name);
}

void comm_set_up(struct comm *comm, enum call call, bool waits)
{
	char name[ABI_MAX_OBJECT_NAME], activity[2 * ABI_MAX_OBJECT_NAME];

	if (comm->decision != PASS_LATE)
		return;
	/* Attempts become rarer, since one that fails delays a rank. */
	if (!waits && comm->skips) {
		comm->skips--;
		return;
	}
	comm->skips = comm->tries++;
	get_name(comm->handle, name);
	snprintf(activity, sizeof(activity), "the first %s on %s%s%s",
		 report_name(call), *name ? "'" : "a communicator", name,
		 *name ? "'" : "");
	zcoll_set_activity(activity);
	if (all_arrive(comm, waits))
		call_with_stack(attach, comm);
	zcoll_set_activity(NULL);
}

void *comm_tables(struct comm *comm, size_t bytes)
{
	if (bytes > comm->tables_bytes) {
		free(comm->tables);
		comm->tables = malloc(bytes);
		comm->tables_bytes = comm->tables ? bytes : 0;
	}
	return comm->tables;
}

void comm_note_name(handle key)
{
	char name[ABI_MAX_OBJECT_NAME];
	struct zcoll_comm *zcoll;

	if (!host_usable())
		return;
	get_name(key, name);
	zcoll = comm_find(key)->zcoll;
	if (zcoll)
		zcoll_set_name(zcoll, name);
}

void comm_begin_free(struct free_guard *guard, handle key)
{
	*guard = (struct free_guard){ key, guards };
	guards = guard;
	/* Freeing these is an error, which a program may survive. */
	if (host_usable() && key != host.world && key != host.self)
		forget(key, true);
}

void comm_end_free(const struct free_guard *guard)
{
	guards = guard->outer;
}

void comm_begin_session(void)
{
	if (host_usable())
		presence_announce();
}

void comm_note_session(void)
{
	__atomic_fetch_add(&sessions, 1, __ATOMIC_RELAXED);
}

void comm_begin_finalize(bool session)
{
	if (host_usable() && load_relaxed(&sessions) == session &&
	    !(session && host_has_world()))
		arrival_finish();
}

/* The host has dropped what was never freed, and may start again and reuse it. */
void comm_note_finalize(bool session)
{
	if (__atomic_sub_fetch(&sessions, session, __ATOMIC_RELAXED) > 0 ||
	    !host_usable() || host_has_world())
		return;
	for (size_t i = 0; i < ARRAY_SIZE(comm_chains); i++)
		while (comm_chains[i])
			forget(comm_chains[i]->handle, false);
	comm_cache_clear();
	zcoll_set_identity(0, 0, 0);
	report_print();
}
