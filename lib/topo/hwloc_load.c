// SPDX-License-Identifier: MIT
/*
 * Uses hwloc without a trace in the process, which may have or later load an
 * hwloc of its own, as MPI libraries and PyTorch do. One that is there already
 * is used. Otherwise ours is unloaded again, since it would be taken for theirs.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/settings.h"
#include "topo/hwloc_load.h"

static pthread_mutex_t hwloc_lock = PTHREAD_MUTEX_INITIALIZER;

void zcoll_hwloc_lock(void)
{
	zcoll_lock_sigsave(&hwloc_lock);
}

void zcoll_hwloc_unlock(void)
{
	zcoll_unlock_sigrestore(&hwloc_lock);
}

/* In hwloc's order of precedence. A setuid program follows neither. */
const char *zcoll_hwloc_description(void)
{
	static const char *const names[] = { "HWLOC_SYNTHETIC",
					     "HWLOC_XMLFILE" };
	const char *real = zcoll_getenv("HWLOC_THISSYSTEM");

	if (real && strtol(real, NULL, 10))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (secure_getenv(names[i]) && zcoll_getenv(names[i]))
			return names[i];
	return NULL;
}

#ifndef ZCOLL_NO_HWLOC

/*
 * hwloc takes these only from the environment. Its plugins would bring in X11,
 * OpenCL and a libstdc++ that can never be unloaded. The last entry makes it
 * look past a description.
 */
static char *const overrides[] = { "HWLOC_PLUGINS_PATH=", "HWLOC_HIDE_ERRORS=2",
				   "HWLOC_COMPONENTS=linux" };

static char **copy;

/*
 * Puts the first @nr overrides in front of the environment, and returns the old
 * one for the caller to restore. setenv() would free memory that another thread
 * may be reading in getenv(); for the same reason the copy is never freed.
 */
static char **override_environment(size_t nr)
{
	static size_t room;
	char **old = environ;
	size_t len = 0;

	while (old && old[len])
		len++;
	if (ARRAY_SIZE(overrides) + len >= room) {
		size_t wanted = 2 * (ARRAY_SIZE(overrides) + len);
		char **larger = calloc(wanted + 1, sizeof(void *));

		if (!larger)
			return old;
		larger[wanted] = (char *)copy;
		copy = larger;
		room = wanted;
	}
	for (size_t i = 0; i < nr + len; i++)
		store_relaxed(&copy[i], i < nr ? overrides[i] : old[i - nr]);
	store_relaxed(&copy[nr + len], NULL);
	store_release(&environ, copy);
	return old;
}

/* If another thread has added a variable meanwhile, @old may have been freed. */
static void restore_environment(char **old)
{
	char **ours = copy;

	__atomic_compare_exchange_n(&environ, &ours, old, false,
				    __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

#define FIND(name)                         \
	hwloc->name = dlsym(scope, #name); \
	found &= !!hwloc->name;

static bool find_calls(struct zcoll_hwloc *hwloc, void *scope)
{
	bool found = true;

	ZCOLL_HWLOC_CALLS(FIND)
	return found && hwloc->hwloc_get_api_version() >> 16 == 2;
}

/* hwloc reads HWLOC_HIDE_ERRORS once, at the first call of hwloc_hide_errors(). */
static bool init_topology(struct zcoll_hwloc *hwloc, void *scope)
{
	int (*hide_errors)(void) = dlsym(scope, "hwloc_hide_errors");
	char **old = override_environment(ARRAY_SIZE(overrides) - 1);
	int err = hwloc->hwloc_topology_init(&hwloc->topology);

	if (hide_errors)
		hide_errors();
	restore_environment(old);
	if (err)
		hwloc->topology = NULL;
	return !err;
}

/*
 * The x86 backend binds the thread to each CPU in turn. The others open devices,
 * and are present if they are built in, or if the program has a topology loaded.
 */
static void leave_out_backends(const struct zcoll_hwloc *hwloc)
{
	static const char *const names[] = { "x86",  "pci",	  "gl",
					     "cuda", "nvml",	  "opencl",
					     "rsmi", "levelzero", "ve" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		hwloc->hwloc_topology_set_components(
			hwloc->topology,
			HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, names[i]);
}

static bool load_topology(const struct zcoll_hwloc *hwloc,
			  enum zcoll_hwloc_source source)
{
	const char *name = zcoll_hwloc_description();
	hwloc_topology_t topology = hwloc->topology;
	char **old;
	int err = 0;

	leave_out_backends(hwloc);
	/* Other ranks may be in other cgroups. */
	hwloc->hwloc_topology_set_flags(topology,
					HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
	if (source == ZCOLL_HWLOC_DEVICES)
		hwloc->hwloc_topology_set_io_types_filter(
			topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
	if (!name)
		return !hwloc->hwloc_topology_load(topology);
	if (source == ZCOLL_HWLOC_DESCRIBED)
		err = strcmp(name, "HWLOC_XMLFILE") ?
			      hwloc->hwloc_topology_set_synthetic(
				      topology, getenv(name)) :
			      hwloc->hwloc_topology_set_xml(topology,
							    getenv(name));
	old = override_environment(ARRAY_SIZE(overrides));
	err = err ?: hwloc->hwloc_topology_load(topology);
	restore_environment(old);
	return !err;
}

bool zcoll_hwloc_open(struct zcoll_hwloc *hwloc, enum zcoll_hwloc_source source)
{
	void *scope = RTLD_DEFAULT;

	*hwloc = (struct zcoll_hwloc){ 0 };
	/* Calls within a second hwloc would be bound to the global one. */
	if (!dlsym(scope, "hwloc_get_api_version")) {
		scope = dlopen("libhwloc.so.15", RTLD_NOW | RTLD_LOCAL);
		if (!scope)
			return false;
		hwloc->library = scope;
	}
	if (find_calls(hwloc, scope) && init_topology(hwloc, scope) &&
	    load_topology(hwloc, source))
		return true;
	zcoll_hwloc_close(hwloc);
	return false;
}

void zcoll_hwloc_close(struct zcoll_hwloc *hwloc)
{
	if (hwloc->topology)
		hwloc->hwloc_topology_destroy(hwloc->topology);
	if (hwloc->library)
		dlclose(hwloc->library);
}

#endif /* ZCOLL_NO_HWLOC */
