/* SPDX-License-Identifier: MIT */
/*
 * The intercepted calls, for any language binding. Each returns an MPI result,
 * or PASS if the host must do the call.
 */
#ifndef ZCOLL_MPI_CALLS_TAKE_H
#define ZCOLL_MPI_CALLS_TAKE_H

#include "mpi/call.h"

/* For take(): the fast path has sent nothing. */
#define NOT_TRIED 1

/* @tried is that, or the error that the fast path has had. */
int take(struct args *args, int tried);

/* Follows the host's call, after a PASS. Returns @result, which is the host's. */
int passed(struct args *args, int result);

/* memory.c */
int take_alloc_mem(intptr_t bytes, handle info, void *result);
int take_free_mem(void *ptr);

#endif /* ZCOLL_MPI_CALLS_TAKE_H */
