// SPDX-License-Identifier: MIT
/* What the adapter does as MPI and its sessions begin and end. */
#include "mpi/async/direct.h"
#include "mpi/async/progress.h"
#include "mpi/lifetime.h"
#include "mpi/report/stats.h"
#include "mpi/setup/arrival.h"
#include "mpi/setup/presence.h"

static int sessions;
static bool sums_up, has_attribute;

/* The host still works, and the program should have finished with it. */
static void finish(void)
{
	arrival_finish();
	progress_stop();
}

static int on_finalize(handle comm, int keyval, void *value, void *extra)
{
	(void)comm, (void)keyval, (void)value, (void)extra;
	if (!load_relaxed(&sessions))
		finish();
	if (sums_up)
		stats_print_summary();
	return 0;
}

/*
 * MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, the last first, and the
 * program's may still communicate. Ours is the first, and so follows them all.
 */
void note_init(bool succeeded)
{
	int keyval;

	presence_end_init(succeeded);
	if (!succeeded || !host_usable() || has_attribute)
		return;
	progress_note_init();
	sums_up = presence_all_want_summary();
	if (host.Comm_create_keyval(host_copy_nothing, on_finalize, &keyval,
				    NULL))
		return;
	has_attribute = !host.Comm_set_attr(host.self, keyval, NULL);
	host.Comm_free_keyval(&keyval);
}

void begin_session(void)
{
	if (host_usable())
		presence_announce();
}

void note_session(void)
{
	__atomic_fetch_add(&sessions, 1, __ATOMIC_RELAXED);
}

void begin_finalize(bool session)
{
	if (host_usable() && load_relaxed(&sessions) == session &&
	    (session ? !host_has_world() : !has_attribute))
		finish();
}

void note_finalize(bool session)
{
	if (__atomic_sub_fetch(&sessions, session, __ATOMIC_RELAXED) > 0 ||
	    !host_usable() || host_has_world())
		return;
	progress_reset();
	direct_forget();
	requests_forget_all();
	comm_forget_all();
	zcoll_set_identity(0, 0, 0);
	stats_print();
}
