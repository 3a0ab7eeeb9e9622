/* SPDX-License-Identifier: MIT */
/* Which tuning file applies, and whether it is for this machine. */
#ifndef ZCOLL_TOPO_TUNING_LOAD_H
#define ZCOLL_TOPO_TUNING_LOAD_H

#include <limits.h>

#include "topo/tuning_file.h"

#define ZCOLL_SYSTEM_TUNING "/etc/zcoll/tuning"

/**
 * struct zcoll_tuning_source - where the thresholds come from
 * @path: empty if there is no file
 * @named: ZCOLL_TUNING is set, even to "none"
 * @fatal: the error that zcoll_tuning_find() returned must fail init
 * @file: its contents; empty after an error
 */
struct zcoll_tuning_source {
	char path[PATH_MAX];
	bool named;
	bool fatal;
	struct zcoll_tuning_file file;
};

void zcoll_machine_describe(struct zcoll_machine *machine);

/* Where the user's file belongs. False if the user has no home. */
bool zcoll_tuning_user_path(char path[PATH_MAX]);

/* Fails if the file that applies is mistyped, or is for another machine. */
int zcoll_tuning_find(struct zcoll_tuning_source *source);

/*
 * Overrides the defaults in @tuning with the file's values, for local rank
 * @rank. Only rank 0 prints notices; the others read a file only if
 * ZCOLL_TUNING names it. Sets @fixed to the options that those values fix.
 */
int zcoll_tuning_load(int rank, struct zcoll_tuning *tuning, uint32_t *fixed);

#endif /* ZCOLL_TOPO_TUNING_LOAD_H */
