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
#include "mpi/across/nodes.h"
#include "mpi/async/progress.h"
#include "mpi/device.h"
#include "mpi/mode.h"
#include "mpi/report/notice.h"
#include "mpi/setup/start.h"
#include "mpi/setup/comm_cache.h"

#define MAX_ENTRIES 16

/**
 * struct cache_entry - a communicator of given processes in a given order
 * @whole: their MPI communicators each get a duplicate of it, if it is not NULL
 * @within: and of this; both as in &struct comm
 * @spans_nodes: the processes are on several nodes
 * @digest: a hash of the processes
 * @generation: the same on all of them, and higher for their later entries
 * @link: in the cache, least recently used first. A thread that uses an entry
 *        takes it out, so no two threads duplicate it at once.
 */
struct cache_entry {
	struct zcoll_comm *whole;
	struct zcoll_comm *within;
	bool spans_nodes;
	uint64_t digest;
	uint64_t generation;
	struct list link;
};

/* Guards the list. Not held across calls to the host. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list entries = LIST_INIT(entries);
static unsigned int nr_entries;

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
	mine.decision = mode_of_job();
	mine.terms.off = mode_of_process()->off;
	mine.terms.verifies = mode_of_process()->verifies;
	mine.terms.votes = device_possible();
	mine.terms.driven = progress_is_driven();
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
	if (entry) {
		zcoll_destroy(entry->whole);
		zcoll_destroy(entry->within);
	}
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

static bool has_neighbour(const struct comm *comm,
			  const struct rank_info *ranks)
{
	for (int rank = 0; rank < comm->size; rank++)
		if (rank != comm->rank &&
		    ranks[rank].node == ranks[comm->rank].node)
			return true;
	return false;
}

static enum decision start(struct cache_entry *entry, struct comm *comm,
			   const struct rank_info *ranks)
{
	for (int rank = 0; rank < comm->size; rank++)
		entry->spans_nodes |= ranks[rank].node != ranks[0].node;
	if (!entry->spans_nodes) {
		entry->whole = start_zcoll(comm, NULL);
		return entry->whole ? TAKEN : PASS_FAILED;
	}
	entry->whole = start_zcoll_on_rdma(comm);
	if (all_agree(comm, !has_neighbour(comm, ranks)))
		return entry->whole ? TAKEN : PASS_NETWORK;
	entry->within = start_zcoll(comm, ranks);
	return entry->within ? TAKEN : PASS_FAILED;
}

/* Releases @entry. */
static enum decision attach_entry(struct comm *comm, struct cache_entry *entry,
				  const struct rank_info *ranks,
				  const char *name)
{
	if (entry->within)
		comm->nodes = nodes_create(comm, ranks);
	if (comm->nodes)
		comm->within = duplicate_zcoll(comm, entry->within, name);
	if (entry->whole)
		comm->whole = duplicate_zcoll(comm, entry->whole, name);
	if ((comm->nodes && !comm->within) || (entry->whole && !comm->whole)) {
		destroy(entry);
		return PASS_FAILED;
	}
	comm->local = entry->spans_nodes ? NULL : comm->whole;
	put_entry(entry);
	return comm->whole || comm->within ? TAKEN : PASS_NETWORK;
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
			destroy(entry);
			return decision;
		}
	}
	return attach_entry(comm, entry, ranks, name);
}

static void settle_terms(struct comm *comm, const struct rank_info *ranks)
{
	struct terms terms = { .driven = true };

	for (int rank = 0; rank < comm->size; rank++) {
		terms.off |= ranks[rank].terms.off;
		terms.votes |= ranks[rank].terms.votes;
		terms.verifies |= ranks[rank].terms.verifies;
		terms.driven &= ranks[rank].terms.driven;
	}
	comm->terms = terms;
	comm->trusted_calls = 0;
	comm->plain =
		comm->local && !terms.votes && !terms.verifies ? ~terms.off : 0;
}

void comm_cache_attach(struct comm *comm, const char *name)
{
	struct rank_info *ranks =
		host_must_alloc(comm->handle, comm->size * sizeof(*ranks));

	comm->decision = exchange_info(comm, ranks) ?:
				 find_entry(comm, ranks, name);
	if (!comm->decision)
		settle_terms(comm, ranks);
	else
		comm_cache_detach(comm);
	free(ranks);
}

void comm_cache_detach(struct comm *comm)
{
	nodes_put(comm->nodes);
	zcoll_destroy(comm->whole);
	zcoll_destroy(comm->within);
	comm->plain = 0;
	comm->nodes = NULL;
	comm->whole = NULL;
	comm->local = NULL;
	comm->within = NULL;
}

void comm_cache_clear(void)
{
	struct cache_entry *entry, *after;

	list_for_each_safe(entry, after, &entries, link)
		destroy(entry);
	list_init(&entries);
	nr_entries = 0;
}
