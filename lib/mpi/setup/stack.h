/* SPDX-License-Identifier: MIT */
/*
 * Setting a communicator up makes calls that the program did not, and its thread may
 * lack the stack for them. Any reduction of MPICH 4.0, as in a split, needs over 128 KiB.
 */
#ifndef ZCOLL_MPI_SETUP_STACK_H
#define ZCOLL_MPI_SETUP_STACK_H

/* Calls @function on this thread, and on a stack of ours if the thread's is small. */
void call_with_stack(void (*function)(void *arg), void *arg);

#endif /* ZCOLL_MPI_SETUP_STACK_H */
