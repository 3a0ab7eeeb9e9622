/* SPDX-License-Identifier: MIT */
/* Handling a call that has failed in zcoll: the host repeats it, or reports it. */
#ifndef ZCOLL_MPI_ERROR_H
#define ZCOLL_MPI_ERROR_H

#include "mpi/calls/operation.h"

/* Copies the text of @err, which @op has just had on this thread. */
void error_describe(const struct operation *op, int err,
		    char text[ABI_MAX_ERROR_STRING]);

/* Fails the communicator, since the error may be ours alone and others may wait. */
void error_spread(const struct operation *op, int err);

/* Calls the error handler, and returns the code. @err is ours, zcoll's or the host's. */
int error_raise(struct comm *comm, int err, const char *text);

/*
 * All three, in the call itself. But if the ranks of a blocking call have disagreed only
 * in ways that hosts tolerate, it sets the decision of @op and returns PASS.
 */
int error_handle(struct operation *op, int err);

#endif /* ZCOLL_MPI_ERROR_H */
