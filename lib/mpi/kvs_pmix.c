// SPDX-License-Identifier: MIT
/* The store of PMIx. Its library counts its users, so we can share it with the host. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kvs.h"
#include "report.h"

#if __has_include(<pmix.h>)
#include <pmix.h>

#define LIBRARY "libpmix.so.2"

static struct {
	typeof(PMIx_Get_version) *Get_version;
	typeof(PMIx_Init) *Init;
	typeof(PMIx_Put) *Put;
	typeof(PMIx_Commit) *Commit;
	typeof(PMIx_Get) *Get;
	typeof(PMIx_Finalize) *Finalize;
	pmix_proc_t self;
} pmix;

static const pmix_key_t key = KVS_KEY;

#define FIND(library, name) (pmix.name = dlsym(library, "PMIx_" #name))

/*
 * A rank must not be two clients, so this must be the library that the host uses.
 * Open MPI 4 loads it later, or has a copy of its own. Its launcher has the same
 * one as its ranks, and gives the version.
 */
static bool load(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);
	const char *version = library ? "" : setting("PMIX_VERSION");

	if (!library && *version && PICK(true, false))
		library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
	if (!library)
		return false;
	if (FIND(library, Get_version) && strstr(pmix.Get_version(), version) &&
	    FIND(library, Init) && FIND(library, Put) &&
	    FIND(library, Commit) && FIND(library, Get) &&
	    FIND(library, Finalize))
		return true;
	dlclose(library);
	return false;
}

static void close_store(void)
{
	pmix.Finalize(NULL, 0);
}

static bool announce(void)
{
	pmix_value_t yes = { .type = PMIX_BOOL, .data.flag = true };

	if (!*setting("PMIX_RANK") || !load() || pmix.Init(&pmix.self, NULL, 0))
		return false;
	if (!pmix.Put(PMIX_GLOBAL, key, &yes) && !pmix.Commit())
		return true;
	close_store();
	return false;
}

/* Without "immediate", the server would wait for a key that may never be put. */
static bool has(int rank)
{
	const pmix_info_t immediate = {
		.key = PMIX_IMMEDIATE,
		.value = { .type = PMIX_BOOL, .data.flag = true },
	};
	pmix_proc_t peer = pmix.self;
	pmix_value_t *value = NULL;
	pmix_status_t status;

	peer.rank = rank;
	status = pmix.Get(&peer, key, &immediate, 1, &value);
	free(value);
	return status == PMIX_SUCCESS;
}

const struct kvs kvs_pmix = { announce, has, close_store };

#else

static bool announce(void)
{
	return false;
}

const struct kvs kvs_pmix = { announce, NULL, NULL };

#endif
