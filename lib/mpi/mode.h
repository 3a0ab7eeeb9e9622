/* SPDX-License-Identifier: MIT */
/* Whether this process takes calls at all. Each returns TAKEN, or a reason. */
#ifndef ZCOLL_MPI_MODE_H
#define ZCOLL_MPI_MODE_H

#include "mpi/report.h"

/* What the environment says, so it is known before MPI starts. */
enum decision mode_of_process(void);

/* Also what the host says of the whole job, once it has started. */
enum decision mode_of_job(void);

/* Also what is loaded just now, in which ranks may differ. */
enum decision mode_of_memory(void);

#endif /* ZCOLL_MPI_MODE_H */
