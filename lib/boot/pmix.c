// SPDX-License-Identifier: MIT
/*
 * PMIx, through libpmix. That counts its users, so MPI in this process may have
 * it open. If not, it stays open until exit: Open MPI cannot start in a process
 * that has closed it, and mpirun fails a job whose ranks never do.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/courier.h"

#if __has_include(<pmix.h>)
#include <pmix.h>

#define LIBRARY "libpmix.so.2"

/* The header's macros are of no use: some call the library by name. */
static struct {
	typeof(PMIx_Initialized) *Initialized;
	typeof(PMIx_Init) *Init;
	typeof(PMIx_Put) *Put;
	typeof(PMIx_Commit) *Commit;
	typeof(PMIx_Fence) *Fence;
	typeof(PMIx_Get) *Get;
	typeof(PMIx_Finalize) *Finalize;
	typeof(PMIx_Error_string) *Error_string;
	bool loaded;
	bool shared;
	pmix_proc_t self;
	pid_t opener;
} pmix;

#define FIND(library, name) (pmix.name = dlsym(library, "PMIx_" #name))

/* Global, since its plug-ins may look for its symbols. */
static void load(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);

	pmix.loaded = library && FIND(library, Initialized) &&
		      FIND(library, Init) && FIND(library, Put) &&
		      FIND(library, Commit) && FIND(library, Fence) &&
		      FIND(library, Get) && FIND(library, Finalize) &&
		      FIND(library, Error_string);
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

static const pmix_key_t key = ZCOLL_COURIER_KEY;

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

static void take_leave(void)
{
	if (pmix.opener == getpid())
		pmix.Finalize(NULL, 0);
}

static int greet(void)
{
	if (!zcoll_pmix_available())
		return zcoll_error(-EOPNOTSUPP, "cannot load " LIBRARY);
	pmix.shared = pmix.Initialized();
	return CALL(Init, &pmix.self, NULL, 0);
}

static int carry(int rank, struct zcoll_id *id)
{
	int err = rank ? 0 : put_id(id);

	if (!err)
		err = fence(pmix.self);
	if (!err && rank)
		err = get_id(pmix.self, id);
	pmix.opener = getpid();
	if (pmix.shared || atexit(take_leave))
		take_leave();
	return err;
}

const struct zcoll_courier zcoll_pmix_courier = { "PMIx", greet, carry };

#else

bool zcoll_pmix_available(void)
{
	return false;
}

static int greet(void)
{
	return zcoll_error(-EOPNOTSUPP, "the library was built without pmix.h");
}

const struct zcoll_courier zcoll_pmix_courier = { "PMIx", greet, NULL };

#endif
