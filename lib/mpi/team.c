// SPDX-License-Identifier: MIT
/*
 * A correct program orders its blocking collectives so that they could all
 * synchronize. Without threads, communicators of the same ranks can therefore
 * share a team, and a copy of a communicator costs no new meeting.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "start.h"
#include "team.h"

/* Teams that are kept for the next communicator of their ranks. */
#define MAX_IDLE 16
/* Each of these uses up one of the host's communicators; MPICH has 2,048. */
#define MAX_PARTIAL 64

/* Guards the lists. Not held across calls to the host. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list teams = LIST_INIT(teams);
static unsigned int nr_partial;

static struct introduction self;
static bool insists;

static void introduce_self(void)
{
	const char *algorithm = setting("ZCOLL_ALGORITHM");
	const char *wish = setting("ZCOLL_MPI");
	struct stat network = { 0 };
	char name[256] = "";

	gethostname(name, sizeof(name) - 1);
	stat("/proc/self/ns/net", &network);
	self.node = hash_mix(hash_text(name, strlen(name)), network.st_ino);
	self.process = hash_mix(hash_mix(self.node, getpid()), now_ns());
	self.algorithm = hash_text(algorithm, strlen(algorithm));
	insists = !strcmp(wish, "1");
	self.verdict = *wish && !insists ? PASS_OFF : TAKEN;
	if (self.verdict && strcmp(wish, "0") != 0)
		notice("ZCOLL_MPI=%s: expected 0 or 1; all MPI calls pass through",
		       wish);
}

/* The host may take device pointers, and we cannot tell them from others. */
static bool has_gpu_driver(void)
{
	static const char *const drivers[] = {
		"/libcuda.so",
		"/libhsa-runtime64.so",
		"/libze_loader.so",
	};

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
		if (host_has_loaded(drivers[i]))
			return true;
	return false;
}

enum verdict team_willingness(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, introduce_self);
	if (!self.verdict && !insists && has_gpu_driver())
		return PASS_GPU;
	return self.verdict;
}

static enum verdict introduce(const struct comm *comm, bool serial_calls,
			      struct introduction *ranks)
{
	static uint64_t meetings;
	enum verdict verdict = team_willingness();
	struct introduction mine = self;

	mine.verdict = verdict;
	mine.serial_calls = serial_calls;
	mine.nonce = __atomic_add_fetch(&meetings, 1, __ATOMIC_RELAXED);
	if (host.Allgather(&mine, sizeof(mine), host.byte, ranks, sizeof(mine),
			   host.byte, comm->handle))
		return PASS_FAILED;
	for (int rank = 0; rank < comm->size; rank++)
		if (ranks[rank].verdict)
			return ranks[rank].verdict;
	for (int rank = 0; rank < comm->size; rank++) {
		if (ranks[rank].algorithm == ranks[0].algorithm)
			continue;
		if (!comm->rank)
			notice("MPI calls pass through, since ranks 0 and %d differ in ZCOLL_ALGORITHM",
			       rank);
		return PASS_FAILED;
	}
	return TAKEN;
}

/* Ranks drop idle teams at different times, so they must ask each other. */
static struct team *find_shared(const struct comm *comm, uint64_t digest)
{
	struct team *team, *found = NULL;

	pthread_mutex_lock(&lock);
	list_for_each(team, &teams, link)
		if (team->shareable && team->digest == digest &&
		    (!found || team->generation > found->generation))
			found = team;
	pthread_mutex_unlock(&lock);
	return all_agree(comm, found ? found->generation : 0) ? found : NULL;
}

static enum verdict start_partial(struct team *team, const struct comm *comm,
				  const struct introduction *ranks)
{
	bool leads = true, has_company = false;
	handle leaders;

	for (int rank = 0; rank < comm->size; rank++) {
		if (rank == comm->rank ||
		    ranks[rank].node != ranks[comm->rank].node)
			continue;
		has_company = true;
		leads &= rank > comm->rank;
	}
	if (all_agree(comm, !has_company) ||
	    !all_agree(comm, load_relaxed(&nr_partial) < MAX_PARTIAL) ||
	    host.Comm_split(comm->handle, leads ? 0 : ABI_UNDEFINED, 0,
			    &leaders))
		return PASS_NETWORK;
	team->zcoll = start_zcoll(comm, ranks);
	if (!team->zcoll) {
		if (leads)
			host.Comm_free(&leaders);
		return PASS_FAILED;
	}
	if (leads) {
		host.Comm_set_errhandler(leaders, host.errors_return);
		team->leaders = leaders;
	}
	team->partial = true;
	__atomic_fetch_add(&nr_partial, 1, __ATOMIC_RELAXED);
	return TAKEN;
}

static enum verdict start(struct team *team, const struct comm *comm,
			  const struct introduction *ranks)
{
	bool one_node = true;

	for (int rank = 0; rank < comm->size; rank++)
		one_node &= ranks[rank].node == ranks[0].node;
	team->zcoll = one_node ? start_zcoll(comm, NULL) :
				 start_zcoll_on_rdma(comm);
	if (team->zcoll)
		return TAKEN;
	return one_node ? PASS_FAILED : start_partial(team, comm, ranks);
}

static int drive_host_for(void *arg)
{
	struct team *team = arg;

	return drive_host(list_first(&team->comms, struct comm, link));
}

static enum verdict find_team(struct comm *comm,
			      const struct introduction *ranks)
{
	bool shareable = true;
	enum verdict verdict;
	uint64_t digest = 0;
	struct team *team;

	for (int rank = 0; rank < comm->size; rank++) {
		digest = hash_mix(digest, ranks[rank].process);
		shareable &= ranks[rank].serial_calls;
	}
	comm->team = shareable ? find_shared(comm, digest) : NULL;
	if (comm->team)
		return TAKEN;
	team = host_must_alloc(comm->handle, sizeof(*team));
	verdict = start(team, comm, ranks);
	if (verdict) {
		free(team);
		return verdict;
	}
	team->digest = digest;
	team->generation = ranks[0].nonce;
	team->shareable = shareable;
	list_init(&team->comms);
	list_init(&team->link);
	zcoll_set_idle(team->zcoll, drive_host_for, team);
	comm->team = team;
	return TAKEN;
}

void team_join(struct comm *comm, bool serial_calls)
{
	struct introduction *ranks =
		host_must_alloc(comm->handle, comm->size * sizeof(*ranks));
	struct team *team;

	comm->verdict = introduce(comm, serial_calls, ranks) ?:
				find_team(comm, ranks);
	free(ranks);
	team = comm->team;
	if (!team)
		return;
	if (team->partial)
		comm->verdict = PASS_NETWORK;
	else
		comm->whole = team->zcoll;
	pthread_mutex_lock(&lock);
	list_add_tail(&team->comms, &comm->link);
	list_del(&team->link);
	list_add_tail(&teams, &team->link);
	pthread_mutex_unlock(&lock);
}

static void destroy(struct team *team, bool host_alive)
{
	if (team->leaders && host_alive)
		host.Comm_free(&team->leaders);
	__atomic_fetch_sub(&nr_partial, team->partial, __ATOMIC_RELAXED);
	zcoll_destroy(team->zcoll);
	free(team);
}

static struct team *find_surplus(unsigned int keep)
{
	struct team *team, *oldest = NULL;
	unsigned int idle = 0;

	list_for_each(team, &teams, link)
		if (list_empty(&team->comms) && !idle++)
			oldest = team;
	return idle > keep ? oldest : NULL;
}

void team_leave(struct comm *comm, bool host_alive)
{
	struct team *team = comm->team;

	if (!team)
		return;
	pthread_mutex_lock(&lock);
	list_del(&comm->link);
	/* The last one stays, or zcoll would wind down and print its summary. */
	if (!list_empty(&team->comms) || teams.next == teams.prev)
		team = NULL;
	else if (team->shareable)
		team = find_surplus(MAX_IDLE);
	if (team)
		list_del(&team->link);
	pthread_mutex_unlock(&lock);
	if (team)
		destroy(team, host_alive);
}

void team_drop_idle(void)
{
	struct team *team, *after;

	list_for_each_safe(team, after, &teams, link)
		destroy(team, false);
	list_init(&teams);
}

void team_fail(struct team *team, int err)
{
	struct comm *comm;

	/* The error may be ours alone, and the others must not wait for us. */
	if (err != -EPROTO)
		zcoll_abort(team->zcoll);
	pthread_mutex_lock(&lock);
	team->shareable = false;
	/* All ranks meet a disagreement in the same call, so all can go on. */
	if (err == -EPROTO && !team->partial) {
		list_for_each(comm, &team->comms, link) {
			comm->whole = NULL;
			comm->verdict = PASS_FAILED;
		}
	}
	pthread_mutex_unlock(&lock);
}
