// SPDX-License-Identifier: MIT
/* What the adapter does as sessions begin, and as they and MPI end. */
#include "mpi/async/direct.h"
#include "mpi/async/progress.h"
#include "mpi/lifetime.h"
#include "mpi/report/stats.h"
#include "mpi/setup/arrival.h"
#include "mpi/setup/presence.h"
#include "mpi/setup/start.h"

static int sessions;

void begin_session(void)
{
	if (host_usable())
		presence_announce();
}

void note_session(void)
{
	__atomic_fetch_add(&sessions, 1, __ATOMIC_RELAXED);
}

/* Every rank asks, since it cannot know the others' settings. */
static void print_summary(void)
{
	struct comm world = { .handle = host.world };

	host.Comm_size(host.world, &world.size);
	if (!presence_of(host.world, world.size) &&
	    all_agree(&world, stats_wants_summary()))
		stats_print_summary();
}

void begin_finalize(bool session)
{
	if (!host_usable())
		return;
	if (load_relaxed(&sessions) == session &&
	    !(session && host_has_world())) {
		arrival_finish();
		direct_finish();
		requests_finish();
	}
	if (!session && host_has_world())
		print_summary();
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
