// SPDX-License-Identifier: MIT
/*
 * A PMIx client, through libpmix. The library counts its users, so MPI in this
 * process may have it open. If not, it stays open until exit: Open MPI 4 cannot
 * start in a process that has closed it, and mpirun fails a job whose ranks
 * never do. Open MPI 5 cannot start in one that has it open, so under its launcher,
 * PRRTE, we close it at once.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"
#include "boot/launcher/pmi_client.h"

#ifndef ZCOLL_NO_PMIX
#include <pmix.h>

#define LIBRARY "libpmix.so.2"
#define POLL_NS (20 * NSEC_PER_MSEC)
#define LINGER_NS (250 * NSEC_PER_MSEC)

/* The header's macros cannot be used, since some call the library directly. */
static struct {
	typeof(PMIx_Initialized) *Initialized;
	typeof(PMIx_Init) *Init;
	typeof(PMIx_Put) *Put;
	typeof(PMIx_Commit) *Commit;
	typeof(PMIx_Fence) *Fence;
	typeof(PMIx_Get) *Get;
	typeof(PMIx_Get_nb) *Get_nb;
	typeof(PMIx_Publish) *Publish;
	typeof(PMIx_Lookup) *Lookup;
	typeof(PMIx_Finalize) *Finalize;
	typeof(PMIx_Error_string) *Error_string;
	bool loaded;
	bool after_mpi;
	bool closes;
	bool lingers;
	const char *local_ranks;
	pmix_proc_t self;
	pid_t opener;
} pmix;

#define FIND(library, name) (pmix.name = dlsym(library, "PMIx_" #name))

/* RTLD_GLOBAL, since its plug-ins may look for its symbols. */
static void load(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);

	pmix.loaded = library && FIND(library, Initialized) &&
		      FIND(library, Init) && FIND(library, Put) &&
		      FIND(library, Commit) && FIND(library, Fence) &&
		      FIND(library, Get) && FIND(library, Get_nb) &&
		      FIND(library, Publish) && FIND(library, Lookup) &&
		      FIND(library, Finalize) && FIND(library, Error_string);
}

bool zcoll_pmix_available(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return pmix.loaded;
}

static int check(const char *call, pmix_status_t status)
{
	if (status == PMIX_SUCCESS)
		return 0;
	return zcoll_error(-EIO, "PMIx_%s failed: %s", call,
			   pmix.Error_string(status));
}

#define CALL(name, ...) check(#name, pmix.name(__VA_ARGS__))

static const pmix_key_t key = ZCOLL_PMI_KEY;

static int put_id(struct zcoll_id *id)
{
	pmix_value_t value = { .type = PMIX_STRING, .data.string = id->text };

	return CALL(Put, PMIX_GLOBAL, key, &value) ?: CALL(Commit);
}

static int fence(pmix_proc_t job)
{
	const pmix_info_t collect = {
		.key = PMIX_COLLECT_DATA,
		.value = { .type = PMIX_BOOL, .data.flag = true },
	};

	job.rank = PMIX_RANK_WILDCARD;
	return CALL(Fence, &job, 1, &collect, 1);
}

static int get_id(pmix_proc_t root, struct zcoll_id *id)
{
	pmix_value_t *value = NULL;
	int err;

	root.rank = 0;
	err = CALL(Get, &root, key, NULL, 0, &value);
	if (!err && value->type == PMIX_STRING) {
		snprintf(id->text, sizeof(id->text), "%s", value->data.string);
		free(value->data.string);
	}
	free(value);
	return err;
}

static int broadcast_by_fence(int rank, struct zcoll_id *id)
{
	int err = rank ? 0 : put_id(id);

	if (!err)
		err = fence(pmix.self);
	return err || !rank ? err : get_id(pmix.self, id);
}

/* Published names are shared by all jobs of a launcher. */
static void name_root(pmix_key_t name)
{
	snprintf(name, sizeof(pmix_key_t), "%s of %s", key, pmix.self.nspace);
}

static pmix_status_t publish_id(struct zcoll_id *id)
{
	pmix_info_t info = {
		.value = { .type = PMIX_STRING, .data.string = id->text },
	};

	name_root(info.key);
	return pmix.Publish(&info, 1);
}

/* Not every server waits for a name, and those that do give up after a while. */
static pmix_status_t look_up_id(struct zcoll_id *id)
{
	const struct timespec nap = to_timespec(POLL_NS);
	const pmix_info_t wait = {
		.key = PMIX_WAIT,
		.value = { .type = PMIX_BOOL, .data.flag = true },
	};
	pmix_pdata_t found = { 0 };
	pmix_status_t status;

	name_root(found.key);
	while ((status = pmix.Lookup(&found, 1, &wait, 1)) ==
		       PMIX_ERR_NOT_FOUND ||
	       status == PMIX_ERR_TIMEOUT)
		nanosleep(&nap, NULL);
	if (status == PMIX_SUCCESS && found.value.type == PMIX_STRING) {
		snprintf(id->text, sizeof(id->text), "%s",
			 found.value.data.string);
		free(found.value.data.string);
	}
	return status;
}

static const pmix_key_t connected_key = "zcoll-connected";

static int put_connected(void)
{
	pmix_value_t value = { .type = PMIX_BOOL, .data.flag = true };

	return CALL(Put, PMIX_LOCAL, connected_key, &value) ?: CALL(Commit);
}

/* The server does not wait for a key of a rank that has committed others. */
static int await_connected(pmix_proc_t peer, pmix_rank_t rank)
{
	const struct timespec nap = to_timespec(POLL_NS);
	pmix_value_t *value = NULL;
	pmix_status_t status;

	peer.rank = rank;
	for (;;) {
		status = pmix.Get(&peer, connected_key, NULL, 0, &value);
		if (status != PMIX_ERR_NOT_FOUND && status != PMIX_ERR_TIMEOUT)
			break;
		nanosleep(&nap, NULL);
	}
	free(value);
	return check("Get", status);
}

/*
 * @ranks lists those of our node, separated by commas. The first waits for all.
 */
static int await_local_ranks(const char *ranks)
{
	char *next;
	pmix_rank_t first = strtoul(ranks, &next, 10);
	int err = 0;

	if (first != pmix.self.rank)
		return put_connected() ?: await_connected(pmix.self, first);
	while (!err && *next == ',')
		err = await_connected(pmix.self, strtoul(next + 1, &next, 10));
	return err ?: put_connected();
}

/*
 * When a client's connection closes, its server takes it out of every fence that
 * is under way, even if it has finalized and will be back. Such a fence ends
 * without that rank, whose own call then waits for ever. So after MPI_Finalize(),
 * when the other ranks of our node may still be closing, the id is published
 * instead. Slurm cannot do that, but says which those ranks are: there the fence
 * waits until all have connected again.
 */
static int broadcast_after_mpi(int rank, struct zcoll_id *id)
{
	pmix_status_t status = rank ? look_up_id(id) : publish_id(id);

	if (status != PMIX_ERR_NOT_SUPPORTED)
		return check(rank ? "Lookup" : "Publish", status);
	return (pmix.local_ranks ? await_local_ranks(pmix.local_ranks) : 0) ?:
		       broadcast_by_fence(rank, id);
}

static void linger(void *unused)
{
	const struct timespec time = to_timespec(LINGER_NS);

	(void)unused;
	nanosleep(&time, NULL);
}

static void linger_at_thread_exit(pmix_status_t status, pmix_value_t *value,
				  void *arg)
{
	pthread_key_t exit_key;

	(void)status, (void)value, (void)arg;
	if (!pthread_key_create(&exit_key, linger))
		pthread_setspecific(exit_key, &pmix);
}

/*
 * The server of PMIx 5.0 first answers PMIx_Finalize(), and then notes it, on another
 * thread. If it sees the connection close in between, it counts the rank as dead, and
 * a later MPI_Init() hangs in its fence. The client joins its progress thread between
 * the answer and the close. So a callback, which runs on that thread, delays its exit.
 */
static void delay_close(void)
{
	pmix_proc_t job = pmix.self;

	job.rank = PMIX_RANK_WILDCARD;
	pmix.Get_nb(&job, PMIX_JOB_SIZE, NULL, 0, linger_at_thread_exit, NULL);
}

static void finalize(void)
{
	if (pmix.opener == getpid())
		pmix.Finalize(NULL, 0);
}

static int init(void)
{
	if (!zcoll_pmix_available())
		return zcoll_error(-EOPNOTSUPP, "cannot load " LIBRARY);
	pmix.after_mpi = zcoll_mpi_flag("PMPI_Finalized");
	pmix.closes = pmix.Initialized() || zcoll_getenv("PRTE_LAUNCHED");
	pmix.lingers = pmix.closes && !pmix.Initialized() && !pmix.after_mpi;
	pmix.local_ranks = zcoll_getenv("SLURM_GTIDS");
	return CALL(Init, &pmix.self, NULL, 0);
}

static int broadcast(int rank, struct zcoll_id *id)
{
	int err = pmix.after_mpi ? broadcast_after_mpi(rank, id) :
				   broadcast_by_fence(rank, id);

	pmix.opener = getpid();
	if (pmix.lingers)
		delay_close();
	if (pmix.closes || atexit(finalize))
		finalize();
	return err;
}

const struct zcoll_pmi_ops zcoll_pmix_client = { "PMIx", init, broadcast };

#else

bool zcoll_pmix_available(void)
{
	return false;
}

static int init(void)
{
	return zcoll_error(-EOPNOTSUPP, "the library was built without pmix.h");
}

const struct zcoll_pmi_ops zcoll_pmix_client = { "PMIx", init, NULL };

#endif
