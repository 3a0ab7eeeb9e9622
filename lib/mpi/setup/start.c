// SPDX-License-Identifier: MIT
/*
 * Starting and duplicating zcoll communicators, with the host as the bootstrap.
 */
#include <stdlib.h>
#include <string.h>

#include "boot/rails/fabric.h"
#include "base/parse.h"
#include "mpi/async/progress.h"
#include "mpi/report/notice.h"
#include "mpi/setup/start.h"

/*
 * All ranks have arrived by then, so this ends only the wait for a failed one.
 */
#define INIT_TIMEOUT_MS 20000

struct init_state {
	const struct comm *comm;
	const struct rank_info *ranks;
	bool exchanged;
	bool peer_failed;
};

/*
 * It advances non-blocking operations too. A probe that finds a message makes no progress,
 * so then we try another tag. An error of the host's, such as a revocation, ends the wait.
 */
int drive_host(void *arg)
{
	struct comm *comm = arg;
	int found = 0;

	progress_poll();
	if (!comm->host_error)
		comm->host_error =
			host.Iprobe(comm->rank, ABI_MAX_TAG - comm->probe_tag,
				    comm->handle, &found, ABI_STATUS_IGNORE);
	if (found)
		comm->probe_tag = (comm->probe_tag + 1) % ABI_MAX_TAG;
	return comm->host_error;
}

/*
 * Uses no reduction, which may need too much stack; see stack.h. Failed calls
 * come here too.
 */
bool all_agree(const struct comm *comm, uint64_t value)
{
	uint64_t *all =
		host_must_alloc(comm->handle, comm->size * sizeof(value));
	bool same = !host.Allgather(&value, sizeof(value), host.byte, all,
				    sizeof(value), host.byte, comm->handle);

	for (int rank = 0; rank < comm->size; rank++)
		same &= all[rank] == value;
	free(all);
	return same && value;
}

static bool takes_part(const struct init_state *init, int rank)
{
	return !init->ranks ||
	       init->ranks[rank].node == init->ranks[init->comm->rank].node;
}

static int exchange(const void *mine, void *theirs, size_t bytes, void *arg)
{
	struct init_state *init = arg;
	const struct comm *comm = init->comm;
	char *all, *next = theirs;
	int err;

	init->exchanged = true;
	init->peer_failed = !all_agree(comm, bytes);
	if (init->peer_failed)
		return 1;
	all = host_must_alloc(comm->handle, comm->size * bytes);
	err = host.Allgather(mine, bytes, host.byte, all, bytes, host.byte,
			     comm->handle);
	for (int rank = 0; rank < comm->size; rank++)
		if (takes_part(init, rank))
			next = mempcpy(next, all + rank * bytes, bytes);
	free(all);
	return err;
}

static void report_failure(void)
{
	static bool done;

	if (!__atomic_exchange_n(&done, true, __ATOMIC_RELAXED))
		notice("MPI calls pass through, since zcoll could not start: %s",
		       zcoll_last_error());
}

static struct zcoll_comm *keep_if(bool good, const struct comm *comm,
				  struct zcoll_comm *zcoll)
{
	if (all_agree(comm, good))
		return zcoll;
	zcoll_destroy(zcoll);
	return NULL;
}

static struct zcoll_comm *init_zcoll(struct init_state *init,
				     uint64_t timeout_ms)
{
	const struct comm *comm = init->comm;
	struct zcoll_init_opts opts = {
		.size = sizeof(opts),
		.timeout_ms = timeout_ms,
		.allgather = exchange,
		.allgather_arg = init,
		.name = "MPI set-up",
		.flags = ZCOLL_RETURN_EARLY | ZCOLL_ANY_LENGTH |
			 ZCOLL_NEVER_SLEEP | ZCOLL_SERIALIZED,
	};
	struct zcoll_comm *zcoll = NULL;
	void *trial;
	int err;

	for (int rank = 0; rank < comm->size; rank++) {
		opts.nr_ranks += takes_part(init, rank);
		opts.rank += takes_part(init, rank) && rank < comm->rank;
	}
	/* A rank without shared memory says so now, and nobody waits for it. */
	err = zcoll_alloc(&trial, 1) ?: zcoll_init(&zcoll, &opts);
	if (err && !init->peer_failed)
		report_failure();
	zcoll_free(trial);
	if (!init->exchanged)
		all_agree(comm, 0);
	return keep_if(!err, comm, zcoll);
}

static bool has_timeout(void)
{
	return !zcoll_is_automatic(setting("ZCOLL_TIMEOUT"));
}

struct zcoll_comm *start_zcoll(struct comm *comm, const struct rank_info *ranks)
{
	struct init_state init = { .comm = comm, .ranks = ranks };
	struct zcoll_comm *zcoll =
		init_zcoll(&init, has_timeout() ? 0 : INIT_TIMEOUT_MS);

	if (zcoll)
		zcoll_set_idle(zcoll, drive_host, comm);
	return zcoll;
}

/* It inherits the idle callback, but must not inherit the deadline of init. */
struct zcoll_comm *duplicate_zcoll(struct comm *comm,
				   struct zcoll_comm *original,
				   const char *name)
{
	struct zcoll_comm *copy;
	int err;

	zcoll_set_idle(original, drive_host, comm);
	err = zcoll_dup(original, &copy,
			ZCOLL_INIT_OPTS(.name = name,
					.timeout_ms = has_timeout() ?
							      0 :
							      ZCOLL_FOREVER));
	if (err)
		report_failure();
	return keep_if(!err, comm, copy);
}

static bool can_use(enum zcoll_path path)
{
	struct zcoll_path_info info = { .size = sizeof(info) };
	const char *listed = setting("ZCOLL_PATHS");

	return (zcoll_is_automatic(listed) ||
		strcasestr(listed, zcoll_path_name(path))) &&
	       !zcoll_probe_path(path, &info) && info.usable;
}

/* Probing loads libfabric, which most nodes have and do not need. */
static bool has_ofi(void)
{
	return (!zcoll_is_automatic(setting("ZCOLL_PATHS")) ||
		zcoll_has_fabric_device()) &&
	       can_use(ZCOLL_PATH_OFI);
}

static bool has_rdma(void)
{
	static enum {
		UNKNOWN,
		NO,
		YES
	} answer;

	if (load_relaxed(&answer) == UNKNOWN)
		store_relaxed(&answer,
			      can_use(ZCOLL_PATH_VERBS) ||
					      can_use(ZCOLL_PATH_RDMA) ||
					      has_ofi() ?
				      YES :
				      NO);
	return load_relaxed(&answer) == YES;
}

/* A node may have a device that does not reach the others. */
static bool avoids_tcp(struct zcoll_comm *zcoll)
{
	struct zcoll_stats stats = { .size = sizeof(stats) };
	uint64_t word = 0;

	return !zcoll_allreduce(zcoll, &word, &word, 1, ZCOLL_U64, ZCOLL_OR,
				NULL) &&
	       !zcoll_get_stats(zcoll, &stats) && !stats.bytes[ZCOLL_PATH_TCP];
}

struct zcoll_comm *start_zcoll_on_rdma(struct comm *comm)
{
	struct zcoll_comm *zcoll =
		all_agree(comm, has_rdma()) ? start_zcoll(comm, NULL) : NULL;

	return zcoll ? keep_if(avoids_tcp(zcoll), comm, zcoll) : NULL;
}
