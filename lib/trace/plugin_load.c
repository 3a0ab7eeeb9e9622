// SPDX-License-Identifier: MIT
/* Loading a profiler plugin, and finding its table of functions. */
#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/error.h"
#include "base/parse.h"
#include "base/settings.h"
#include "trace/plugin_load.h"
#include "trace/plugin_v8.h"

#define OUR_VARIABLE "ZCOLL_PROFILER_PLUGIN"
#define NCCL_VARIABLE "NCCL_PROFILER_PLUGIN"

/* NULL if there is to be none. A set-user-ID program loads no code by name. */
static const char *plugin_name(char kept[PATH_MAX])
{
	const char *name = zcoll_getenv(OUR_VARIABLE);

	if (!name || getauxval(AT_SECURE))
		return NULL;
	if (zcoll_is_word(name, NCCL_VARIABLE))
		name = zcoll_getenv(NCCL_VARIABLE) ?: "libnccl-profiler.so";
	zcoll_parse_text(name, kept, PATH_MAX);
	return zcoll_is_none(kept) ? NULL : kept;
}

/* Adds to @why if it fails. */
static void *try_open(const char *file, char *why)
{
	void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);

	if (!library)
		zcoll_append(why, ZCOLL_MESSAGE_SIZE, "%s%s", *why ? "; " : "",
			     dlerror());
	return library;
}

static void *open_library(const char *name, char *why)
{
	char file[sizeof("libnccl-profiler-.so") + PATH_MAX];
	void *library;

	if (zcoll_is_word(name, "STATIC_PLUGIN"))
		return try_open(NULL, why);
	library = try_open(name, why);
	if (library || strchr(name, '/') || !fnmatch("lib*.so", name, 0))
		return library;
	snprintf(file, sizeof(file), "libnccl-profiler-%s.so", name);
	return try_open(file, why);
}

/* Takes the newest version. zcoll has no event of a type that 6 lacks. */
static const struct nccl_profiler *find_table(void *library,
					      unsigned int *types)
{
	const struct nccl_profiler_v8 *v8 = dlsym(library, "ncclProfiler_v8");
	const struct nccl_profiler *table;

	if (v8)
		table = zcoll_plugin_adapt_v8(v8);
	else
		table = dlsym(library, "ncclProfiler_v7") ?:
				dlsym(library, "ncclProfiler_v6");
	*types = table ? NCCL_V6_TYPES : NCCL_V5_TYPES;
	return table ?: dlsym(library, "ncclProfiler_v5");
}

const struct nccl_profiler *zcoll_plugin_load(unsigned int *types)
{
	char failures[ZCOLL_MESSAGE_SIZE] = "", kept[PATH_MAX];
	const char *name = plugin_name(kept), *why;
	const struct nccl_profiler *table;
	void *library;

	if (!name)
		return NULL;
	library = open_library(name, failures);
	table = library ? find_table(library, types) : NULL;
	if (!library)
		why = failures;
	else if (!table)
		why = "it has none of ncclProfiler_v5 to ncclProfiler_v8";
	else if (!table->init || !table->start || !table->stop ||
		 !table->record || !table->finalize)
		why = "its table lacks a function";
	else
		return table;
	zcoll_notice("going on without the profiler plugin %.200s: %s", name,
		     why);
	return NULL;
}
