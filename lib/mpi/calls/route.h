/* SPDX-License-Identifier: MIT */
/* Deciding whether an operation is taken, and how. All ranks decide alike. */
#ifndef ZCOLL_MPI_CALLS_ROUTE_H
#define ZCOLL_MPI_CALLS_ROUTE_H

#include "mpi/calls/operation.h"

/* Whether hosts may let some ranks of a call return before others have come. */
bool may_return_early(const struct args *args, const struct reducer *reducer,
		      size_t limit);

/* Sets the route of a described operation, or says why it has none. */
enum decision choose_route(struct operation *op);

/*
 * Collective, on a communicator that votes: sets @any if the call must go to the host
 * because of buffers on devices. @ours says that we have some.
 */
int vote_on_devices(struct operation *op, bool ours, bool *any);

/* The run of ROUTE_HOSTED. Unless it is blocking, it only starts @op->hosted. */
int gather_by_host(struct operation *op);

#endif /* ZCOLL_MPI_CALLS_ROUTE_H */
