/* SPDX-License-Identifier: MIT */
/* The ZCOLL_* environment variables. */
#ifndef ZCOLL_BASE_SETTINGS_H
#define ZCOLL_BASE_SETTINGS_H

#include <zcoll/zcoll.h>

#include "base/util.h"

#define ZCOLL_MAX_THREADS 1024

enum zcoll_autotune {
	ZCOLL_AUTOTUNE_AUTO,
	ZCOLL_AUTOTUNE_OFF,
	ZCOLL_AUTOTUNE_ON, /* even where ranks share CPUs */
	ZCOLL_AUTOTUNE_SHOW, /* the same, and print the choices */
};

/**
 * struct zcoll_settings - how a communicator behaves
 * @timeout_ns: the default for its waits
 * @paths: the paths that were listed, as BIT(path); 0 for automatic
 * @flags: see &zcoll_init_opts.flags
 * @algorithm: the name in ZCOLL_ALGORITHM; empty for automatic
 * @by_placement: ZCOLL_REDUCE_ORDER lets floating-point sums follow placement
 * @autotune: whether options are chosen by measurement
 * @stats: print the summary line
 * @threads: the most pieces that work is split into; below 2, it is not split
 * @threads_fixed: @threads stands, however few the CPUs
 * @parallel_for: the caller's; set if @threads is 2 or more
 * @parallel_arg: passed to @parallel_for
 * @made_by: the call that makes it, such as "init" or "split"; for messages
 */
struct zcoll_settings {
	uint64_t timeout_ns;
	unsigned int paths;
	unsigned int flags;
	char algorithm[32];
	bool by_placement;
	enum zcoll_autotune autotune;
	bool stats;
	unsigned int threads;
	bool threads_fixed;
	zcoll_parallel_for_fn parallel_for;
	void *parallel_arg;
	const char *made_by;
};

#define ZCOLL_SIMD_NAME_SIZE 16

/* NULL if @name is unset or blank; else as it was typed, for base/parse.h. */
const char *zcoll_getenv(const char *name);

/*
 * Returns ZCOLL_SIMD normalized to a kernel set's name, or NULL for automatic.
 */
const char *zcoll_getenv_simd(char name[ZCOLL_SIMD_NAME_SIZE]);

/* False if ZCOLL_MODULE is off. zcoll_settings_read() refuses a bad value. */
bool zcoll_module_is_allowed(void);

/* Reads @name as a number in [@min, @max]. Unset is an error too. */
int zcoll_getenv_int(const char *name, int min, int max, int *value);

#define ZCOLL_NO_TRAFFIC_CLASS (-1)

/* Gives ZCOLL_NO_TRAFFIC_CLASS if the variable is unset, automatic or bad. */
int zcoll_getenv_traffic_class(int *traffic_class);

/* @what names the source of @list in the message. */
int zcoll_parse_paths(const char *what, const char *list, unsigned int *paths);

/* The one of @names that is nearest to @name, or NULL if @name is among them. */
const char *zcoll_nearest_name(const char *name, size_t len,
			       const char *const *names, size_t count);

/* Also prints a notice about misspelt variables. */
int zcoll_settings_read(struct zcoll_settings *settings);

#endif /* ZCOLL_BASE_SETTINGS_H */
