// SPDX-License-Identifier: MIT
/*
 * The cache of zcoll communicators. Starting zcoll needs a bootstrap, and
 * making a duplicate does not. So each of the last few sets of ranks keeps a
 * communicator that serves only to be duplicated.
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

#define MAX_ENTRIES 16
/* Each of these uses up one of the host's communicators; MPICH has 2,048. */
#define MAX_PARTIAL 64

enum reach {
	REACH_NODE, /* all ranks are on our node */
	REACH_RDMA,
	REACH_PARTIAL, /* zcoll has our node's ranks, and the host joins the nodes */
};

/**
 * struct cache_entry - a communicator of given processes in a given order
 * @zcoll: their MPI communicators each get a duplicate of it
 * @reach: which ranks @zcoll spans
 * @digest: a hash of the processes
 * @generation: the same on all of them, and higher for their later entries
 * @link: in the cache, least recently used first. A thread that uses an entry
 *        takes it out, so no two threads duplicate it at once.
 */
struct cache_entry {
	struct zcoll_comm *zcoll;
	enum reach reach;
	uint64_t digest;
	uint64_t generation;
	struct list link;
};

/* Guards the list. Not held across calls to the host. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list entries = LIST_INIT(entries);
static unsigned int nr_entries;
static unsigned int nr_partial;

static struct rank_info self;

static void init_self_info(void)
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

static enum decision exchange_info(const struct comm *comm,
				   struct rank_info *ranks)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static uint64_t nr_exchanges;
	struct rank_info mine;

	pthread_once(&once, init_self_info);
	mine = self;
	mine.decision = mode_of_memory();
	mine.nonce = __atomic_add_fetch(&nr_exchanges, 1, __ATOMIC_RELAXED);
	if (host.Allgather(&mine, sizeof(mine), host.byte, ranks, sizeof(mine),
			   host.byte, comm->handle))
		return PASS_FAILED;
	for (int rank = 0; rank < comm->size; rank++)
		if (ranks[rank].decision)
			return ranks[rank].decision;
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

static void destroy(struct cache_entry *entry)
{
	if (entry)
		zcoll_destroy(entry->zcoll);
	free(entry);
}

static void put_entry(struct cache_entry *entry)
{
	struct cache_entry *oldest = NULL;

	pthread_mutex_lock(&lock);
	list_add_tail(&entries, &entry->link);
	if (nr_entries == MAX_ENTRIES) {
		oldest = list_first(&entries, struct cache_entry, link);
		list_del(&oldest->link);
	} else {
		nr_entries++;
	}
	pthread_mutex_unlock(&lock);
	destroy(oldest);
}

/* Ranks evict and use entries at different times, so they must agree first. */
static struct cache_entry *take_entry(const struct comm *comm, uint64_t digest)
{
	struct cache_entry *entry, *found = NULL;

	pthread_mutex_lock(&lock);
	list_for_each(entry, &entries, link)
		if (entry->digest == digest &&
		    (!found || entry->generation > found->generation))
			found = entry;
	if (found) {
		list_del(&found->link);
		nr_entries--;
	}
	pthread_mutex_unlock(&lock);
	if (all_agree(comm, found ? found->generation : 0))
		return found;
	if (found)
		put_entry(found);
	return NULL;
}

/* The lowest rank on our node, apart from ours; or -1. */
static int first_neighbour(const struct comm *comm,
			   const struct rank_info *ranks)
{
	for (int rank = 0; rank < comm->size; rank++)
		if (rank != comm->rank &&
		    ranks[rank].node == ranks[comm->rank].node)
			return rank;
	return -1;
}

static enum decision start(struct cache_entry *entry, struct comm *comm,
			   const struct rank_info *ranks)
{
	entry->reach = REACH_NODE;
	for (int rank = 0; rank < comm->size; rank++)
		if (ranks[rank].node != ranks[0].node)
			entry->reach = REACH_RDMA;
	if (entry->reach == REACH_NODE) {
		entry->zcoll = start_zcoll(comm, NULL);
		return entry->zcoll ? TAKEN : PASS_FAILED;
	}
	entry->zcoll = start_zcoll_on_rdma(comm);
	if (entry->zcoll)
		return TAKEN;
	if (all_agree(comm, first_neighbour(comm, ranks) < 0))
		return PASS_NETWORK;
	entry->reach = REACH_PARTIAL;
	entry->zcoll = start_zcoll(comm, ranks);
	return entry->zcoll ? TAKEN : PASS_FAILED;
}

static bool split_leaders(struct comm *comm, const struct rank_info *ranks)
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

/*
 * Returns why the calls that @comm does not take pass through. Releases @entry.
 */
static enum decision attach_entry(struct comm *comm, struct cache_entry *entry,
				  const struct rank_info *ranks,
				  const char *name)
{
	enum reach reach = entry->reach;

	if (reach == REACH_PARTIAL && !split_leaders(comm, ranks)) {
		put_entry(entry);
		return PASS_NETWORK;
	}
	comm->zcoll = duplicate_zcoll(comm, entry->zcoll, name);
	if (!comm->zcoll) {
		destroy(entry);
		return PASS_FAILED;
	}
	put_entry(entry);
	comm->whole = reach == REACH_PARTIAL ? NULL : comm->zcoll;
	comm->local = reach == REACH_NODE ? comm->zcoll : NULL;
	return PASS_NETWORK;
}

static enum decision find_entry(struct comm *comm,
				const struct rank_info *ranks, const char *name)
{
	uint64_t digest = 0;
	struct cache_entry *entry;

	for (int rank = 0; rank < comm->size; rank++)
		digest = hash_mix(digest, ranks[rank].process);
	entry = take_entry(comm, digest);
	if (!entry) {
		enum decision decision;

		entry = host_must_alloc(comm->handle, sizeof(*entry));
		entry->digest = digest;
		entry->generation = ranks[0].nonce;
		decision = start(entry, comm, ranks);
		if (decision) {
			free(entry);
			return decision;
		}
	}
	return attach_entry(comm, entry, ranks, name);
}

void comm_cache_attach(struct comm *comm, const char *name)
{
	struct rank_info *ranks =
		host_must_alloc(comm->handle, comm->size * sizeof(*ranks));

	comm->decision = exchange_info(comm, ranks) ?:
				 find_entry(comm, ranks, name);
	free(ranks);
}

void comm_cache_detach(struct comm *comm, bool host_alive)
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

void comm_cache_clear(void)
{
	struct cache_entry *entry, *after;

	list_for_each_safe(entry, after, &entries, link)
		destroy(entry);
	list_init(&entries);
	nr_entries = 0;
}
