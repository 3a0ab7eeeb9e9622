// SPDX-License-Identifier: MIT
/*
 * Deciding from the settings and the host whether calls are taken at all.
 *
 * A host that tolerates faults defines what each call does after a death or a
 * revocation, down to which ranks get which error. Only it can do all of that.
 */
#include <pthread.h>

#include "base/parse.h"
#include "mpi/mode.h"

static enum decision decision;
static bool forced;

static bool is_on(const char *name)
{
	bool on;

	return zcoll_parse_bool(setting(name), &on) && on;
}

static void read_settings(void)
{
	const char *value = setting("ZCOLL_MPI");

	if (!zcoll_is_automatic(value)) {
		if (!zcoll_parse_bool(value, &forced))
			notice("ZCOLL_MPI=%s: expected 0 or 1; all MPI calls pass through",
			       value);
		decision = forced ? TAKEN : PASS_OFF;
	}
	if (PICK(false, true) && !decision &&
	    (is_on("MPIR_CVAR_ENABLE_FT") || is_on("MPICH_ENABLE_FT") ||
	     is_on("MPIR_PARAM_ENABLE_FT")))
		decision = PASS_ULFM;
}

enum decision mode_of_process(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_settings);
	return decision;
}

enum decision mode_of_job(void)
{
	return mode_of_process() ?:
		       host.tolerates_faults && *host.tolerates_faults ?
		       PASS_ULFM :
		       TAKEN;
}

/* The host may take device pointers, and we cannot tell them from others. */
static bool has_gpu_driver(void)
{
	static const char *const drivers[] = {
		"/libcuda.so",
		"/libhsa-runtime64.so",
		"/libze_loader.so",
	};

	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
		if (host_has_loaded(drivers[i]))
			return true;
	return false;
}

enum decision mode_of_memory(void)
{
	return mode_of_job() ?: !forced && has_gpu_driver() ? PASS_GPU : TAKEN;
}
