// SPDX-License-Identifier: MIT
/*
 * Detecting which ranks have the adapter, by sockets and the launcher's store.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <zcoll/zcoll.h>

#include "mpi/setup/kvs.h"
#include "mpi/mode.h"
#include "mpi/report/notice.h"
#include "mpi/report/stats.h"
#include "mpi/setup/presence.h"

/* The socket of a rank whose adapter is switched off only tells the others why. */
#define ON ""
#define OFF ".off"
/* A rank that wants the job's summary has a second socket. */
#define SUMMARY ".summary"
/* And says so by this bit of the job's id, in ask_everyone(). */
#define SUMMARY_BIT UINT64_C(2)

/* These are set before the program can make its first collective. */
static uint64_t local_job;
static bool everyone;
static bool everyone_sums_up;
static bool uses_kvs;

static const struct kvs *kvs;

/* Either kind of launcher may start a program of the standard ABI. */
static bool under_open_mpi(void)
{
	return PICK(true, false, !*setting("PMI_FD"));
}

/* Where launchers give the rank. They nest, so the innermost comes first. */
static int rank_from_launcher(void)
{
	static const char *const names[] = {
		IF_OPENMPI("OMPI_COMM_WORLD_RANK", "PMI_RANK"),
		IF_OPENMPI("PMIX_RANK", "PMI_ID"),
		IF_OPENMPI("PMI_RANK", "PMIX_RANK"),
		"PALS_RANKID",
		"SLURM_PROCID",
	};
	int rank = -1;

	for (size_t i = 0; rank < 0 && i < ARRAY_SIZE(names); i++)
		rank = setting_number(names[i]);
	return rank;
}

/* The same on the ranks of one world that share a node. Hydra names no job. */
static uint64_t job_from_launcher(void)
{
	static const char *const names[] = {
		"PMIX_NAMESPACE", "PMI_PORT",  "PMI_SIZE",
		"PMI_SPAWNED",	  "PALS_APID", "SLURM_JOB_ID",
		"SLURM_STEP_ID",
	};
	uint64_t job =
		hash_text(KVS_KEY ABI_FAMILY, strlen(KVS_KEY ABI_FAMILY));
	struct ucred launcher = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *value = setting(names[i]);

		job = hash_mix(job, hash_text(value, strlen(value)));
	}
	getsockopt(setting_number("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &launcher,
		   &(socklen_t){ sizeof(launcher) });
	return hash_mix(hash_mix(job, launcher.pid), getuid()) ?: 1;
}

static socklen_t name_socket(struct sockaddr_un *address, int rank,
			     const char *state)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1,
			"zcoll-mpi.%016" PRIx64 ".%d%s", local_job, rank,
			state);
}

/* It stays open until exit, and takes no data. */
static void bind_socket(int rank, const char *state)
{
	struct sockaddr_un address;
	socklen_t len = name_socket(&address, rank, state);
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, len) ||
			shutdown(fd, SHUT_RD)))
		close(fd);
}

static void bind_sockets(void)
{
	int rank = rank_from_launcher();

	local_job = job_from_launcher();
	if (rank < 0)
		return;
	bind_socket(rank, mode_of_process()->decision ? OFF : ON);
	if (mode_of_process()->sums_up)
		bind_socket(rank, SUMMARY);
}

void presence_announce(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, bind_sockets);
}

/* The program may start MPI by a name that we do not see. */
static __attribute__((constructor)) void announce_if_linked(void)
{
	if (dlsym(RTLD_DEFAULT, ABI_SYMBOL))
		presence_announce();
}

static bool may_span_nodes(void)
{
	bool open_mpi = under_open_mpi();
	int size =
		setting_number(open_mpi ? "OMPI_COMM_WORLD_SIZE" : "PMI_SIZE");

	return size < 0 ||
	       size != setting_number(open_mpi ? "OMPI_COMM_WORLD_LOCAL_SIZE" :
						 "MPI_LOCALNRANKS");
}

void presence_begin_init(void)
{
	static bool begun;

	if (__atomic_exchange_n(&begun, true, __ATOMIC_RELAXED) ||
	    !host_usable())
		return;
	presence_announce();
	kvs = under_open_mpi() ? &kvs_pmix : &kvs_pmi;
	uses_kvs = kvs->announce && !mode_of_process()->decision &&
		   may_span_nodes();
	if (uses_kvs)
		kvs->announce();
}

/*
 * To look up every rank would load the launcher with the square of the job's size. So
 * each looks up its neighbours in a binary tree, and the answers go up and down that.
 * Only ranks that have the key exchange messages, and they are all still in MPI_Init.
 * Returns rank 0's @job if all ranks have the key, or else 0.
 */
static uint64_t ask_everyone(int rank, int size, uint64_t job)
{
	int parent = (rank - 1) / 2, children[2], nr = 0;

	for (int child = 2 * rank + 1; child <= 2 * rank + 2 && child < size;
	     child++) {
		uint64_t theirs = 0;

		if (kvs->has(child)) {
			children[nr++] = child;
			host.Recv(&theirs, sizeof(theirs), host.byte, child, 0,
				  host.world, ABI_STATUS_IGNORE);
		}
		job = theirs ? job & (theirs | ~SUMMARY_BIT) : 0;
	}
	if (rank && kvs->has(parent)) {
		host.Send(&job, sizeof(job), host.byte, parent, 0, host.world);
		host.Recv(&job, sizeof(job), host.byte, parent, 0, host.world,
			  ABI_STATUS_IGNORE);
	} else if (rank) {
		job = 0;
	}
	for (int i = 0; i < nr; i++)
		host.Send(&job, sizeof(job), host.byte, children[i], 0,
			  host.world);
	return job;
}

/* Names this process in the statistics and to the tools, the first time. */
static void identify(uint64_t job, int rank, int size)
{
	static bool named;

	if (__atomic_exchange_n(&named, true, __ATOMIC_RELAXED))
		return;
	stats_set_rank(rank);
	if (!mode_of_job())
		zcoll_set_identity(job, rank, size);
}

void presence_end_init(bool succeeded)
{
	uint64_t job = 0;
	int rank, size;

	if (!succeeded || !host_usable())
		return;
	host.Comm_rank(host.world, &rank);
	host.Comm_size(host.world, &size);
	if (uses_kvs && kvs->announced()) {
		job = ask_everyone(
			rank, size,
			(hash_mix(local_job, now_ns()) | SUMMARY_BIT | 1) ^
				(mode_of_process()->sums_up ? 0 : SUMMARY_BIT));
		everyone = job;
		everyone_sums_up = job & SUMMARY_BIT;
	}
	uses_kvs = false;
	identify(job ?: local_job, rank, size);
}

/* Without MPI_Init there is no world communicator, but any session knows the world. */
static bool open_world(handle *session, handle *group)
{
	*session = 0;
	if (host_has_world())
		return !host.Comm_group(host.world, group);
	if (!host.Session_init ||
	    host.Session_init(host.info_null, host.errors_return, session))
		return false;
	if (!host.Group_from_session_pset(*session, "mpi://WORLD", group))
		return true;
	host.Session_finalize(session);
	return false;
}

/* The rank of each member in our world, or ABI_UNDEFINED; from malloc(). */
static int *find_world_ranks(handle comm, int size)
{
	int *ranks = host_must_alloc(comm, 2 * sizeof(*ranks) * size);
	int world_rank, world_size;
	handle session, world, group;

	for (int rank = 0; rank < size; rank++) {
		ranks[rank] = ABI_UNDEFINED;
		ranks[size + rank] = rank;
	}
	if (!open_world(&session, &world))
		return ranks;
	if (!host.Comm_group(comm, &group)) {
		host.Group_translate_ranks(group, size, ranks + size, world,
					   ranks);
		host.Group_free(&group);
	}
	host.Group_rank(world, &world_rank);
	host.Group_size(world, &world_size);
	identify(local_job, world_rank, world_size);
	host.Group_free(&world);
	if (session)
		host.Session_finalize(&session);
	return ranks;
}

static bool has_socket(int fd, int rank, const char *state)
{
	struct sockaddr_un address;
	socklen_t len = name_socket(&address, rank, state);

	return !connect(fd, (struct sockaddr *)&address, len);
}

/* A rank of another world, such as a spawned one, cannot be asked. */
static enum decision check_ranks(handle comm, int size, bool on_node)
{
	int fd = on_node ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
	int *ranks = find_world_ranks(comm, size);
	enum decision decision = TAKEN;

	for (int i = 0; !decision && i < size; i++) {
		if (ranks[i] == ABI_UNDEFINED)
			decision = PASS_ABSENT;
		/*
		 * If no socket could be made for the test, assume that the rank
		 * has it.
		 */
		else if (fd >= 0 && !has_socket(fd, ranks[i], ON))
			decision = has_socket(fd, ranks[i], OFF) ? PASS_OFF :
								   PASS_ABSENT;
	}
	free(ranks);
	if (fd >= 0)
		close(fd);
	return decision;
}

enum decision presence_of(handle comm, int size)
{
	enum decision decision = check_ranks(comm, size, !everyone);

	return mode_of_job() ?: decision;
}

bool presence_is_local(handle comm, int size)
{
	return !check_ranks(comm, size, true);
}

bool presence_all_want_summary(void)
{
	bool all = mode_of_process()->sums_up &&
		   !(host.tolerates_faults && *host.tolerates_faults);
	int size, fd;

	if (!all || everyone)
		return all && everyone_sums_up;
	host.Comm_size(host.world, &size);
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	for (int rank = 0; all && fd >= 0 && rank < size; rank++)
		all = has_socket(fd, rank, SUMMARY);
	if (fd >= 0)
		close(fd);
	return all;
}
