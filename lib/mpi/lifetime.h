/* SPDX-License-Identifier: MIT */
/* What the adapter does as MPI and its sessions begin and end. */
#ifndef ZCOLL_MPI_LIFETIME_H
#define ZCOLL_MPI_LIFETIME_H

#include <stdbool.h>

/* After MPI_Init. */
void note_init(bool succeeded);

/* These surround MPI_Session_init; the second follows only a success. */
void begin_session(void);
void note_session(void);

/* These surround MPI_Finalize, or the end of a @session, likewise. */
void begin_finalize(bool session);
void note_finalize(bool session);

#endif /* ZCOLL_MPI_LIFETIME_H */
