/* SPDX-License-Identifier: MIT */
/* Where the tasks of a Slurm step meet, from its variables alone. */
#ifndef ZCOLL_BOOT_LAUNCHER_SLURM_H
#define ZCOLL_BOOT_LAUNCHER_SLURM_H

#include "boot/launcher/launcher.h"

/* Fills in the host, the port and who listens there. False if it cannot. */
bool zcoll_slurm_find_root(struct zcoll_identity *identity);

#endif /* ZCOLL_BOOT_LAUNCHER_SLURM_H */
