// SPDX-License-Identifier: MIT
/*
 * State that spans all communicators of a process: their list, the fork and
 * exit handlers, and the summary for ZCOLL_STATS.
 */
#include <inttypes.h>

#include "base/lock.h"
#include "base/malloc.h"
#include "boot/socket.h"
#include "coll/instrument.h"
#include "coll/node/choice/choice.h"
#include "comm/activity.h"
#include "comm/listing.h"
#include "async/pool.h"
#include "async/progress.h"
#include "async/scheduler.h"
#include "topo/groups.h"
#include "topo/hwloc_load.h"
#include "transport/mr_cache.h"
#include "transport/net/net.h"

/*
 * @rank is our rank in the job if that is known, else in the first
 * communicator. @cyclic is set only in a node's first rank. @network is that
 * of the largest communicator that spans nodes, which has @network_ranks.
 */
struct summary {
	bool wanted;
	bool several_sockets;
	bool cyclic;
	int rank;
	struct zcoll_stats stats;
	struct zcoll_wire network;
	int network_ranks;
};

/* The outermost lock. @summary covers the communicators that have gone. */
static pthread_mutex_t process_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list comms = LIST_INIT(comms);
static struct summary summary;

/*
 * This thread's fork() is from a signal handler that interrupted a lock holder.
 */
static __thread bool fork_interrupts;
/* We are the child of such a fork, so locked state may be inconsistent. */
static bool state_is_torn;

static void count(struct zcoll_comm *comm)
{
	if (zcoll_is_group(comm))
		return;
	zcoll_choices_print(comm->node);
	zcoll_comm_count(comm, &summary.stats);
	if (comm->multinode && comm->size > summary.network_ranks) {
		summary.network = comm->multinode->topology.costs.network;
		summary.network_ranks = comm->size;
	}
}

static void print_summary(void)
{
	char text[ZCOLL_MESSAGE_SIZE] = "";

	for (int path = 0; zcoll_path_name(path); path++)
		if (path <= ZCOLL_PATH_PIN || summary.stats.bytes[path])
			zcoll_append(text, sizeof(text), " %s=%" PRIu64,
				     zcoll_path_name(path),
				     summary.stats.bytes[path]);
	if (summary.stats.staged)
		zcoll_append(text, sizeof(text), " staged=%" PRIu64,
			     summary.stats.staged);
	if (summary.several_sockets)
		zcoll_append(text, sizeof(text), " remote=%" PRIu64,
			     summary.stats.remote);
	if (summary.network_ranks)
		zcoll_append(text, sizeof(text), " link_ns=%.0f link_mbps=%.0f",
			     summary.network.latency * 1e9,
			     summary.network.bandwidth * 8e-6);
	if (summary.wanted)
		zcoll_print("rank %d: calls=%" PRIu64 "%s", summary.rank,
			    summary.stats.calls, text);
	if (summary.cyclic)
		zcoll_print("%s", ZCOLL_CYCLIC_ADVICE);
	summary = (struct summary){ 0 };
}

static bool wants_cyclic_advice(const struct zcoll_node *node)
{
	return node->settings.stats && !node->settings.by_placement &&
	       !node->rank && node->groups && !node->groups->in_runs;
}

void zcoll_process_add(struct zcoll_comm *comm)
{
	const struct zcoll_job_place *place = zcoll_listing_place();

	zcoll_lock(&process_lock);
	if (list_empty(&comms))
		summary.rank = place->size ? place->rank : comm->rank;
	summary.wanted |= comm->node->settings.stats;
	summary.several_sockets |= comm->node->nr_sockets > 1;
	summary.cyclic |= wants_cyclic_advice(comm->node);
	list_add(&comms, &comm->link);
	zcoll_unlock(&process_lock);
}

int zcoll_process_identify(const struct zcoll_job_place *place)
{
	int err;

	zcoll_lock(&process_lock);
	err = zcoll_listing_set_place(place);
	zcoll_unlock(&process_lock);
	return err;
}

void zcoll_process_list(struct zcoll_comm *comm)
{
	zcoll_lock(&process_lock);
	zcoll_listing_add(comm);
	zcoll_unlock(&process_lock);
}

void zcoll_process_remove(struct zcoll_comm *comm)
{
	zcoll_lock(&process_lock);
	count(comm);
	zcoll_listing_remove(comm);
	list_del(&comm->link);
	if (list_empty(&comms)) {
		print_summary();
		zcoll_progress_stop();
		zcoll_pools_empty();
		zcoll_malloc_trim();
	}
	zcoll_unlock(&process_lock);
}

static __attribute__((destructor)) void at_exit(void)
{
	struct zcoll_comm *comm;

	if (state_is_torn)
		return;
	zcoll_trace_at_exit();
	zcoll_net_linger();
	if (!zcoll_lock_at_exit(&process_lock))
		return;
	list_for_each(comm, &comms, link)
		if (!zcoll_is_group(comm))
			zcoll_choices_print(comm->node);
	if (summary.wanted) {
		list_for_each(comm, &comms, link)
			if (!zcoll_is_group(comm))
				zcoll_comm_count_unlocked(comm, &summary.stats);
		print_summary();
	}
	zcoll_unlock(&process_lock);
}

/*
 * Takes the locks in their order. A handler that has interrupted a lock holder
 * can take only the locks that are held with signals blocked. Those are enough
 * for the child to close the sockets, which would hide its parent's death, to
 * release the peers, and to get its memory.
 */
static void before_fork(void)
{
	zcoll_signals_block();
	fork_interrupts = zcoll_locks_held || state_is_torn;
	if (!fork_interrupts) {
		zcoll_lock(&process_lock);
		zcoll_scheduler_before_fork();
		zcoll_progress_before_fork();
		zcoll_node_before_fork();
		zcoll_net_before_fork();
		zcoll_mr_caches_before_fork();
		zcoll_domain_before_fork();
		zcoll_pools_before_fork();
		zcoll_trace_before_fork();
	}
	zcoll_socket_before_fork();
	zcoll_peer_before_fork();
	zcoll_arena_before_fork();
	zcoll_hwloc_lock();
}

static void after_fork(bool in_child)
{
	zcoll_hwloc_unlock();
	zcoll_arena_after_fork(in_child);
	zcoll_peer_after_fork(in_child);
	zcoll_socket_after_fork(in_child);
	if (!fork_interrupts) {
		zcoll_trace_after_fork(in_child);
		zcoll_pools_after_fork();
		zcoll_domain_after_fork(in_child);
		zcoll_mr_caches_after_fork(in_child);
		zcoll_net_after_fork(in_child);
		zcoll_node_after_fork(in_child);
		zcoll_progress_after_fork(in_child);
		zcoll_scheduler_after_fork(in_child);
		zcoll_unlock(&process_lock);
	}
	zcoll_signals_restore();
}

static void in_parent(void)
{
	after_fork(false);
}

/* The control blocks are still the parent's: the child must not touch them. */
static void in_child(void)
{
	struct zcoll_comm *comm;

	if (fork_interrupts) {
		state_is_torn = true;
		after_fork(true);
		return;
	}
	list_for_each(comm, &comms, link)
		comm->node = NULL;
	list_init(&comms);
	zcoll_listing_forget();
	zcoll_activity_forget();
	summary = (struct summary){ 0 };
	after_fork(true);
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}

void zcoll_process_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
}
