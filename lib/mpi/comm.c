// SPDX-License-Identifier: MIT
/*
 * The table of the program's MPI communicators, from first use until they are
 * freed.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "mpi/across/nodes.h"
#include "mpi/setup/arrival.h"
#include "mpi/setup/presence.h"
#include "mpi/setup/stack.h"
#include "mpi/setup/start.h"
#include "mpi/setup/comm_cache.h"

struct comm *comm_chains[1 << COMM_HASH_BITS];

/* Guards changes to the chains, and @spares. Not held across calls to the host. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct comm *spares;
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

static struct comm *new_comm(handle key)
{
	struct comm *comm;

	pthread_mutex_lock(&lock);
	comm = spares;
	if (comm)
		spares = comm->next;
	pthread_mutex_unlock(&lock);
	if (!comm)
		comm = host_must_alloc(key, sizeof(*comm));
	comm->tries = 0;
	comm->skips = 0;
	comm->restarts = 0;
	comm->host_error = 0;
	comm->tag = 0;
	comm->refs = 1;
	comm->parent = NULL;
	comm->nonblocking = NULL;
	list_init(&comm->queue);
	return comm;
}

void comm_put(struct comm *comm)
{
	struct comm *parent = comm->parent;

	if (__atomic_sub_fetch(&comm->refs, 1, __ATOMIC_ACQ_REL))
		return;
	comm_cache_detach(comm);
	pthread_mutex_lock(&lock);
	comm->next = spares;
	spares = comm;
	pthread_mutex_unlock(&lock);
	if (parent)
		comm_put(parent);
}

static void forget(handle key)
{
	struct comm *comm;

	pthread_mutex_lock(&lock);
	comm = unchain(key);
	pthread_mutex_unlock(&lock);
	if (!comm)
		return;
	store_relaxed(&comm->handle, 0);
	if (comm->nonblocking)
		comm_put(comm->nonblocking);
	comm_put(comm);
}

static int on_delete(handle key, int keyval, void *value, void *extra)
{
	(void)keyval, (void)value, (void)extra;
	/* Others' callbacks may follow ours in MPI_Finalize, and use these. */
	if (key != host.world && key != host.self)
		forget(key);
	return 0;
}

/*
 * Catches a communicator that is freed by its PMPI_ name, which we do not see.
 * A stored key would not outlive the last session, so each gets a new one.
 */
static bool watch(handle key)
{
	int keyval, err;

	if (host.Comm_create_keyval(host_copy_nothing, on_delete, &keyval,
				    NULL))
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
	comm = new_comm(key);
	store_relaxed(&comm->handle, key);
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

void comm_set_up(struct comm *comm, const struct args *args, bool waits)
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
		 calls[args->call].lower, *name ? "'" : "a communicator", name,
		 *name ? "'" : "");
	zcoll_set_activity(activity);
	if (all_arrive(comm, waits, args->form == NONBLOCKING))
		call_with_stack(attach, comm);
	zcoll_set_activity(NULL);
}

static void fill_clone(void *arg)
{
	struct comm *clone = arg, *parent = clone->parent;
	char name[ABI_MAX_OBJECT_NAME];
	struct zcoll_comm *copy;

	get_name(parent->handle, name);
	copy = duplicate_zcoll(
		parent, clone->nodes ? parent->within : parent->whole, name);
	*(clone->nodes ? &clone->within : &clone->whole) = copy;
	clone->local = parent->local ? copy : NULL;
}

static struct comm *new_clone(struct comm *parent)
{
	struct comm *clone = new_comm(parent->handle);

	clone->parent = comm_get(parent);
	clone->rank = parent->rank;
	clone->size = parent->size;
	clone->terms = parent->terms;
	clone->decision = TAKEN;
	return clone;
}

struct comm *comm_clone(struct comm *parent, bool across)
{
	int tag = across ? nodes_new_tag(parent->nodes) : 0;
	struct comm *clone;

	if (tag < 0)
		return NULL;
	clone = new_clone(parent);
	clone->nodes = across ? nodes_get(parent->nodes) : NULL;
	clone->tag = tag;
	call_with_stack(fill_clone, clone);
	if (clone->whole || clone->within)
		return clone;
	comm_put(clone);
	return NULL;
}

struct comm *comm_split_off_nonblocking(struct comm *comm)
{
	struct comm *clone = new_clone(comm);

	clone->plain = comm->plain;
	clone->trusted_calls = 0;
	clone->whole = comm->whole;
	clone->local = comm->local;
	clone->within = comm->within;
	clone->nodes = comm->nodes;
	comm->whole = comm->within = NULL;
	comm->nodes = NULL;
	comm_cache_detach(comm);
	comm->decision = PASS_LATE;
	comm->tries = comm->skips = 0;
	comm->nonblocking = clone;
	return clone;
}

void comm_note_name(handle key)
{
	char name[ABI_MAX_OBJECT_NAME];

	if (!host_usable())
		return;
	get_name(key, name);
	for (struct comm *at = comm_find(key); at; at = at->nonblocking) {
		if (at->whole)
			zcoll_set_name(at->whole, name);
		if (at->within)
			zcoll_set_name(at->within, name);
	}
}

void comm_begin_free(struct free_guard *guard, handle key)
{
	*guard = (struct free_guard){ key, guards };
	guards = guard;
	/* Freeing these is an error, which a program may survive. */
	if (host_usable() && key != host.world && key != host.self)
		forget(key);
}

void comm_end_free(const struct free_guard *guard)
{
	guards = guard->outer;
}

void comm_forget_all(void)
{
	nodes_outlive_host = true;
	for (size_t i = 0; i < ARRAY_SIZE(comm_chains); i++)
		while (comm_chains[i])
			forget(comm_chains[i]->handle);
	comm_cache_clear();
	nodes_outlive_host = false;
}
