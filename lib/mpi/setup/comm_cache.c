// SPDX-License-Identifier: MIT
/*
 * Starting zcoll costs a meeting at a socket, and a duplicate does not. So the last few
 * sets of ranks keep a communicator that serves only to be duplicated.
 */
#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/ds/list.h"
#include "base/parse.h"
#include "mpi/mode.h"
#include "mpi/setup/start.h"
#include "mpi/setup/comm_cache.h"

#define MAX_TEAMS 16
/* Each of these uses up one of the host's communicators; MPICH has 2,048. */
#define MAX_PARTIAL 64

enum reach {
	REACH_NODE, /* all ranks are on our node */
	REACH_RDMA,
	REACH_PARTIAL, /* zcoll has our node's ranks, and the host joins the nodes */
};

/**
 * struct team - the same processes in one order
 * @zcoll: what their MPI communicators get a duplicate of
 * @reach: of that
 * @digest: of the processes
 * @generation: the same on all of them, and higher for their later teams
 * @link: among the teams, with the longest unused first. A thread that uses a
 *        team takes it out, so no two make duplicates of it at once.
 */
struct team {
	struct zcoll_comm *zcoll;
	enum reach reach;
	uint64_t digest;
	uint64_t generation;
	struct list link;
};

/* Guards the list. Not held across calls to the host. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list teams = LIST_INIT(teams);
static unsigned int nr_teams;
static unsigned int nr_partial;

static struct introduction self;

static void introduce_self(void)
{
	const char *algorithm = setting("ZCOLL_ALGORITHM");
	struct stat network = { 0 };
	char name[256] = "";

	gethostname(name, sizeof(name) - 1);
	stat("/proc/self/ns/net", &network);
	self.node = hash_mix(hash_text(name, strlen(name)), network.st_ino);
	self.process = hash_mix(hash_mix(self.node, getpid()), now_ns());
	if (zcoll_is_automatic(algorithm) || zcoll_is_none(algorithm))
		return;
	for (; *algorithm; algorithm++)
		if (isalnum((unsigned char)*algorithm))
			self.algorithm =
				hash_mix(self.algorithm,
					 tolower((unsigned char)*algorithm));
}

static enum verdict introduce(const struct comm *comm,
			      struct introduction *ranks)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static uint64_t meetings;
	struct introduction mine;

	pthread_once(&once, introduce_self);
	mine = self;
	mine.verdict = mode_of_memory();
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

static void destroy(struct team *team)
{
	if (team)
		zcoll_destroy(team->zcoll);
	free(team);
}

static void put_team(struct team *team)
{
	struct team *oldest = NULL;

	pthread_mutex_lock(&lock);
	list_add_tail(&teams, &team->link);
	if (nr_teams == MAX_TEAMS) {
		oldest = list_first(&teams, struct team, link);
		list_del(&oldest->link);
	} else {
		nr_teams++;
	}
	pthread_mutex_unlock(&lock);
	destroy(oldest);
}

/* Ranks drop and use teams at different times, so they must ask each other. */
static struct team *take_team(const struct comm *comm, uint64_t digest)
{
	struct team *team, *found = NULL;

	pthread_mutex_lock(&lock);
	list_for_each(team, &teams, link)
		if (team->digest == digest &&
		    (!found || team->generation > found->generation))
			found = team;
	if (found) {
		list_del(&found->link);
		nr_teams--;
	}
	pthread_mutex_unlock(&lock);
	if (all_agree(comm, found ? found->generation : 0))
		return found;
	if (found)
		put_team(found);
	return NULL;
}

/* The lowest rank on our node, apart from ours; or -1. */
static int first_neighbour(const struct comm *comm,
			   const struct introduction *ranks)
{
	for (int rank = 0; rank < comm->size; rank++)
		if (rank != comm->rank &&
		    ranks[rank].node == ranks[comm->rank].node)
			return rank;
	return -1;
}

static enum verdict start(struct team *team, struct comm *comm,
			  const struct introduction *ranks)
{
	team->reach = REACH_NODE;
	for (int rank = 0; rank < comm->size; rank++)
		if (ranks[rank].node != ranks[0].node)
			team->reach = REACH_RDMA;
	if (team->reach == REACH_NODE) {
		team->zcoll = start_zcoll(comm, NULL);
		return team->zcoll ? TAKEN : PASS_FAILED;
	}
	team->zcoll = start_zcoll_on_rdma(comm);
	if (team->zcoll)
		return TAKEN;
	if (all_agree(comm, first_neighbour(comm, ranks) < 0))
		return PASS_NETWORK;
	team->reach = REACH_PARTIAL;
	team->zcoll = start_zcoll(comm, ranks);
	return team->zcoll ? TAKEN : PASS_FAILED;
}

static bool split_leaders(struct comm *comm, const struct introduction *ranks)
{
	int neighbour = first_neighbour(comm, ranks);
	bool leads = neighbour < 0 || neighbour > comm->rank;
	handle leaders;

	if (!all_agree(comm, load_relaxed(&nr_partial) < MAX_PARTIAL) ||
	    host.Comm_split(comm->handle, leads ? 0 : ABI_UNDEFINED, 0,
			    &leaders))
		return false;
	if (leads) {
		host.Comm_set_errhandler(leaders, host.errors_return);
		comm->leaders = leaders;
		__atomic_fetch_add(&nr_partial, 1, __ATOMIC_RELAXED);
	}
	return true;
}

/* Returns why the calls that @comm does not take pass through. Gives @team back. */
static enum verdict equip(struct comm *comm, struct team *team,
			  const struct introduction *ranks, const char *name)
{
	enum reach reach = team->reach;

	if (reach == REACH_PARTIAL && !split_leaders(comm, ranks)) {
		put_team(team);
		return PASS_NETWORK;
	}
	comm->zcoll = duplicate_zcoll(comm, team->zcoll, name);
	if (!comm->zcoll) {
		destroy(team);
		return PASS_FAILED;
	}
	put_team(team);
	comm->whole = reach == REACH_PARTIAL ? NULL : comm->zcoll;
	comm->local = reach == REACH_NODE ? comm->zcoll : NULL;
	return PASS_NETWORK;
}

static enum verdict
find_team(struct comm *comm, const struct introduction *ranks, const char *name)
{
	uint64_t digest = 0;
	struct team *team;

	for (int rank = 0; rank < comm->size; rank++)
		digest = hash_mix(digest, ranks[rank].process);
	team = take_team(comm, digest);
	if (!team) {
		enum verdict verdict;

		team = host_must_alloc(comm->handle, sizeof(*team));
		team->digest = digest;
		team->generation = ranks[0].nonce;
		verdict = start(team, comm, ranks);
		if (verdict) {
			free(team);
			return verdict;
		}
	}
	return equip(comm, team, ranks, name);
}

void team_join(struct comm *comm, const char *name)
{
	struct introduction *ranks =
		host_must_alloc(comm->handle, comm->size * sizeof(*ranks));

	comm->verdict = introduce(comm, ranks) ?: find_team(comm, ranks, name);
	free(ranks);
}

void team_leave(struct comm *comm, bool host_alive)
{
	if (comm->leaders) {
		if (host_alive)
			host.Comm_free(&comm->leaders);
		__atomic_fetch_sub(&nr_partial, 1, __ATOMIC_RELAXED);
	}
	zcoll_destroy(comm->zcoll);
	comm->leaders = 0;
	comm->zcoll = NULL;
	comm->whole = NULL;
	comm->local = NULL;
}

void team_drop_all(void)
{
	struct team *team, *after;

	list_for_each_safe(team, after, &teams, link)
		destroy(team);
	list_init(&teams);
	nr_teams = 0;
}
