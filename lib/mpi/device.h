/* SPDX-License-Identifier: MIT */
/* Telling a GPU's memory from the host's, by asking the drivers that are loaded. */
#ifndef ZCOLL_MPI_DEVICE_H
#define ZCOLL_MPI_DEVICE_H

#include "base/util.h"

/* Whether a buffer could be on a device. It notices drivers as they are loaded. */
bool device_possible(void);

/*
 * Call it after device_possible(). Managed memory counts as a device's, and so does
 * any on which a driver cannot give an answer.
 */
bool device_holds(const void *ptr);

#endif /* ZCOLL_MPI_DEVICE_H */
