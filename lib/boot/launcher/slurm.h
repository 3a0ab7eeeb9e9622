/* SPDX-License-Identifier: MIT */
/* Finding the root of a Slurm step from its environment variables alone. */
#ifndef ZCOLL_BOOT_LAUNCHER_SLURM_H
#define ZCOLL_BOOT_LAUNCHER_SLURM_H

#include "boot/launcher/launcher.h"

/*
 * Fills in the server's name and port, and whether we are it. False on failure.
 */
bool zcoll_slurm_find_root(struct zcoll_identity *identity);

#endif /* ZCOLL_BOOT_LAUNCHER_SLURM_H */
