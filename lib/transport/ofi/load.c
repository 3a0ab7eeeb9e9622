// SPDX-License-Identifier: MIT
/* Loads and starts libfabric, without its memory hooks and signal handlers. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/rails/fabric.h"
#include "base/lock.h"
#include "transport/ofi/load.h"

#define LIBRARY "libfabric.so.1"
#define OLDEST_VERSION FI_VERSION(1, 9)
/* From this one on, efa reads by the device. A later one has larger structures. */
#define NEWEST_VERSION FI_VERSION(1, 18)

struct zcoll_fi_calls zcoll_fi;
bool zcoll_ofi_is_fork_safe;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static char load_error[ZCOLL_MESSAGE_SIZE];

#define SETTING(key, value) .name = (key), .entry = key "=" value

/*
 * libfabric and the libraries under it read these once, as they start. One with
 * @only_with is made only if a file matches that.
 */
static const struct setting {
	const char *name;
	char *entry;
	const char *only_with;
} settings[] = {
	/* Its registration cache would patch munmap(), and we have our own. */
	{ SETTING("FI_MR_CACHE_MONITOR", "disabled") },
	{ SETTING("FI_MR_CACHE_MAX_COUNT", "0") },
	/* Its shm provider has signal handlers. Our peers are on other nodes. */
	{ SETTING("FI_EFA_ENABLE_SHM_TRANSFER", "0") },
	{ SETTING("IPATH_NO_BACKTRACE", "1") },
	/* Soft-RoCE has no completion queue as long as ofi_rxm would want. */
	{ SETTING("FI_UNIVERSE_SIZE", "16"),
	  .only_with = "/sys/class/infiniband/*/parent" },
};

/* Never freed, since another thread may be in getenv(). */
static char **extended_environment;

static bool applies(const struct setting *setting)
{
	return !getenv(setting->name) &&
	       (!setting->only_with || zcoll_has_file(setting->only_with));
}

/*
 * Adds the settings that the user has not made, and returns a bit for each.
 * setenv() could free the array under another thread.
 */
static unsigned int add_settings(void)
{
	unsigned int added = 0;
	size_t nr = 0;

	while (environ && environ[nr])
		nr++;
	extended_environment =
		calloc(nr + ARRAY_SIZE(settings) + 1, sizeof(char *));
	if (!extended_environment)
		return 0;
	for (size_t i = 0; i < nr; i++)
		extended_environment[i] = environ[i];
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		if (!applies(&settings[i]))
			continue;
		extended_environment[nr++] = settings[i].entry;
		added |= BIT(i);
	}
	store_release(&environ, extended_environment);
	return added;
}

static void remove_settings(unsigned int added)
{
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (added & BIT(i))
			unsetenv(settings[i].name);
}

/* Another thread of the program may be installing a handler of its own. */
static bool is_providers(const struct sigaction *action)
{
	static const char *const names[] = { "libfabric", "libpsm",
					     "libinfinipath", "-fi.so" };
	Dl_info found;

	if (!dladdr((void *)action->sa_handler, &found) || !found.dli_fname)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strstr(basename(found.dli_fname), names[i]))
			return true;
	return false;
}

void zcoll_ofi_save(struct zcoll_ofi_saved *saved)
{
	zcoll_signals_block();
	for (int number = 1; number <= SIGSYS; number++)
		sigaction(number, NULL, &saved->actions[number]);
	saved->has_cpus =
		!sched_getaffinity(0, sizeof(saved->cpus), &saved->cpus);
}

void zcoll_ofi_restore(const struct zcoll_ofi_saved *saved)
{
	cpu_set_t cpus;

	for (int number = 1; number <= SIGSYS; number++) {
		struct sigaction now;

		if (!sigaction(number, NULL, &now) &&
		    now.sa_handler != saved->actions[number].sa_handler &&
		    is_providers(&now))
			sigaction(number, &saved->actions[number], NULL);
	}
	if (saved->has_cpus && !sched_getaffinity(0, sizeof(cpus), &cpus) &&
	    !CPU_EQUAL(&cpus, &saved->cpus))
		sched_setaffinity(0, sizeof(saved->cpus), &saved->cpus);
	zcoll_signals_restore();
}

static void *find(void *library, const char *name)
{
	void *function = dlsym(library, name);

	if (!function && !*load_error)
		zcoll_append(load_error, sizeof(load_error),
			     "libfabric lacks %s", name);
	return function;
}

#define FIND(name) zcoll_fi.name = find(library, #name);

/* Linux copies pinned pages from 5.12 on. rdma-core knows of backports of that. */
static bool is_fork_safe(void *library)
{
	int (*fork_status)(void) = dlsym(library, "ibv_is_fork_initialized");
	struct utsname host;

	if (!uname(&host) && strverscmp(host.release, "5.12") >= 0)
		return true;
	return fork_status && fork_status();
}

static void find_calls(void *library)
{
	if (!library) {
		zcoll_append(load_error, sizeof(load_error),
			     "cannot load libfabric: %s", dlerror());
		return;
	}
	ZCOLL_FI_CALLS(FIND)
	zcoll_ofi_is_fork_safe = is_fork_safe(library);
	if (!*load_error && zcoll_fi.fi_version() < OLDEST_VERSION)
		zcoll_append(load_error, sizeof(load_error),
			     "libfabric is older than 1.9");
}

uint32_t zcoll_ofi_api_version(void)
{
	return min_size(zcoll_fi.fi_version(), NEWEST_VERSION);
}

/* Listing the providers starts them. */
static void start(void)
{
	struct fi_info *list;

	if (!zcoll_fi.fi_getinfo(zcoll_ofi_api_version(), NULL, NULL,
				 FI_PROV_ATTR_ONLY, NULL, &list))
		zcoll_fi.fi_freeinfo(list);
}

/* A libfabric that an MPI has loaded keeps that MPI's settings. None is unloaded. */
static void load(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);
	struct zcoll_ofi_saved saved;
	unsigned int added;

	if (library) {
		find_calls(library);
		return;
	}
	zcoll_ofi_save(&saved);
	added = add_settings();
	find_calls(dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL));
	if (!*load_error)
		start();
	remove_settings(added);
	zcoll_ofi_restore(&saved);
}

int zcoll_ofi_load(void)
{
	pthread_once(&once, load);
	return *load_error ? zcoll_error(-ELIBACC, "%s", load_error) : 0;
}
