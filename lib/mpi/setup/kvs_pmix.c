// SPDX-License-Identifier: MIT
/*
 * The store of PMIx, under Open MPI. We cannot open it ourselves: Open MPI 5 fails to
 * start in a process that has. So our key goes in when the host commits its own.
 *
 * Its launcher, PRRTE, waits for a key that was never put, and once such a request has
 * timed out the host may fail to reach that rank. Under it, keys are published instead.
 */
#include <stdio.h>
#include <stdlib.h>

#include "mpi/setup/kvs.h"
#include "mpi/host.h"
#include "mpi/report/notice.h"

#if !defined(ZCOLL_NO_PMIX) && !defined(FAMILY_MPICH)
#include <pmix.h>

#define TIMEOUT_SECONDS 10

#define PMIX(name) ((typeof(&name))host_symbol("PMIx_Put", #name))

static const pmix_key_t key = KVS_KEY;
static bool wanted, put;

static bool publishes(void)
{
	return *setting("PRTE_LAUNCHED");
}

static void name_rank(pmix_key_t name, int rank)
{
	snprintf(name, sizeof(pmix_key_t), KVS_KEY ".%s.%d",
		 setting("PMIX_NAMESPACE"), rank);
}

static pmix_status_t put_key(void)
{
	pmix_info_t info = { .value = { .type = PMIX_BOOL,
					.data.flag = true } };

	if (!publishes())
		return PMIX(PMIx_Put)(PMIX_GLOBAL, key, &info.value);
	name_rank(info.key, setting_number("PMIX_RANK"));
	return PMIX(PMIx_Publish)(&info, 1);
}

EXPORT pmix_status_t PMIx_Commit(void)
{
	if (__atomic_exchange_n(&wanted, false, __ATOMIC_RELAXED))
		put = put_key() == PMIX_SUCCESS;
	return NEXT(PMIx_Commit)();
}

static void announce(void)
{
	store_relaxed(&wanted, true);
}

static bool announced(void)
{
	store_relaxed(&wanted, false);
	return put;
}

static bool look_up(int rank)
{
	pmix_pdata_t data = { 0 };

	name_rank(data.key, rank);
	return PMIX(PMIx_Lookup)(&data, 1, NULL, 0) == PMIX_SUCCESS &&
	       data.value.type == PMIX_BOOL;
}

/* Not with PMIX_IMMEDIATE, which would deny a key that is still on another node. */
static bool get(int rank)
{
	const pmix_info_t timeout = {
		.key = PMIX_TIMEOUT,
		.value = { .type = PMIX_INT, .data.integer = TIMEOUT_SECONDS },
	};
	pmix_proc_t peer = { .rank = rank };
	pmix_value_t *value = NULL;
	pmix_status_t status;

	snprintf(peer.nspace, sizeof(peer.nspace), "%s",
		 setting("PMIX_NAMESPACE"));
	status = PMIX(PMIx_Get)(&peer, key, &timeout, 1, &value);
	free(value);
	return status == PMIX_SUCCESS;
}

static bool has(int rank)
{
	return publishes() ? look_up(rank) : get(rank);
}

const struct kvs kvs_pmix = { announce, announced, has };

#else

const struct kvs kvs_pmix = { NULL, NULL, NULL };

#endif
