/* SPDX-License-Identifier: MIT */
/*
 * ZCOLL_MPI_VERIFY: the host does each call as well, into a copy of the output, and the
 * two results are compared. Each step follows the operation's step of the like name, and
 * returns as that does.
 */
#ifndef ZCOLL_MPI_REPORT_VERIFY_H
#define ZCOLL_MPI_REPORT_VERIFY_H

#include "mpi/calls/operation.h"

int check_open(struct operation *op);
int check_begin(struct operation *op);
bool check_is_ready(struct operation *op);
int check_end(struct operation *op);
void check_close(struct operation *op);

static inline int verify_open(struct operation *op)
{
	return unlikely(op->comm->terms.verifies) &&
			       op->route != ROUTE_HOSTED &&
			       op->args.call != CALL_BARRIER ?
		       check_open(op) :
		       0;
}

/* After the load. */
static inline int verify_begin(struct operation *op)
{
	return unlikely(op->check) ? check_begin(op) : 0;
}

/* Whether the host has finished. */
static inline bool verify_is_ready(struct operation *op)
{
	return likely(!op->check) || check_is_ready(op);
}

/* After the store. */
static inline int verify_end(struct operation *op)
{
	return unlikely(op->check) ? check_end(op) : 0;
}

/* Before the close. */
static inline void verify_close(struct operation *op)
{
	if (unlikely(op->check))
		check_close(op);
}

#endif /* ZCOLL_MPI_REPORT_VERIFY_H */
