// SPDX-License-Identifier: MIT
#include <errno.h>
#include <pthread.h>

#include "team.h"

struct comm *comm_chains[1 << COMM_HASH_BITS];

/* Guards changes to the chains, and @spares. Not held across calls to the host. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct comm *spares;
static int sessions;
static __thread struct farewell *farewells;

static struct comm stranger = { .verdict = PASS_ARGUMENT };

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
	team_leave(comm, host_alive);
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
 * For a communicator that is freed behind our back, by its PMPI_ name. A key
 * that we kept would not outlive the last session, so each has its own.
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

static bool runs_one_call_at_a_time(void)
{
	int level = ABI_THREAD_MULTIPLE;

	if (!load_relaxed(&sessions) && host_has_world())
		host.Query_thread(&level);
	return level != ABI_THREAD_MULTIPLE;
}

static void name_process(int rank)
{
	static bool named;

	if (__atomic_exchange_n(&named, true, __ATOMIC_RELAXED))
		return;
	if (host_has_world())
		host.Comm_rank(host.world, &rank);
	report_set_rank(rank);
}

static struct comm *adopt(handle key)
{
	struct comm *comm;
	int inter;

	for (struct farewell *at = farewells; at; at = at->outer)
		if (at->handle == key)
			return &stranger;
	if (host.Comm_test_inter(key, &inter) || !watch(key))
		return &stranger;
	pthread_mutex_lock(&lock);
	comm = spares;
	if (comm)
		spares = comm->next;
	pthread_mutex_unlock(&lock);
	if (!comm)
		comm = host_must_alloc(key, sizeof(*comm));
	store_relaxed(&comm->handle, key);
	comm->whole = NULL;
	comm->team = NULL;
	host.Comm_rank(key, &comm->rank);
	host.Comm_size(key, &comm->size);
	name_process(comm->rank);
	if (inter)
		comm->verdict = PASS_INTERCOMM;
	else if (comm->size == 1)
		comm->verdict = PASS_ALONE;
	else
		team_join(comm, runs_one_call_at_a_time());
	pthread_mutex_lock(&lock);
	push(comm);
	pthread_mutex_unlock(&lock);
	return comm;
}

struct comm *comm_find_slowly(handle key)
{
	struct comm *comm;

	if (!host_usable() || !key || key == host.comm_null)
		return &stranger;
	pthread_mutex_lock(&lock);
	comm = unchain(key);
	if (comm)
		push(comm);
	pthread_mutex_unlock(&lock);
	return comm ?: adopt(key);
}

int comm_fail(struct comm *comm, int err)
{
	int code = err;

	if (err < 0)
		code = host_error_code(comm->handle,
				       err == -ENOMEM ? "out of memory" :
							zcoll_last_error());
	team_fail(comm->team, err);
	host.Comm_call_errhandler(comm->handle, code);
	return code;
}

int comm_reject(struct comm *comm, enum call call, const char *why)
{
	report(call, TAKEN);
	return comm_fail(comm, host_error_code(comm->handle, why));
}

void comm_begin_free(struct farewell *farewell, handle key)
{
	*farewell = (struct farewell){ key, farewells };
	farewells = farewell;
	/* Freeing these is an error, which a program may survive. */
	if (host_usable() && key != host.world && key != host.self)
		forget(key, true);
}

void comm_end_free(const struct farewell *farewell)
{
	farewells = farewell->outer;
}

void comm_note_session(void)
{
	__atomic_fetch_add(&sessions, 1, __ATOMIC_RELAXED);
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
	team_drop_idle();
	report_print();
}
