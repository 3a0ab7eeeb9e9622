/* SPDX-License-Identifier: MIT */
/* Argument checks that the entry points share. @op names the caller. */
#ifndef ZCOLL_API_CHECK_H
#define ZCOLL_API_CHECK_H

#include "comm/comm.h"

static inline int zcoll_check_comm(const char *op,
				   const struct zcoll_comm *comm)
{
	if (unlikely(!comm))
		return zcoll_error(-EINVAL, "%s: the communicator is NULL", op);
	if (unlikely(!comm->node))
		return zcoll_error(
			-EINVAL,
			"%s: the communicator belongs to the process that this one was forked from",
			op);
	return 0;
}

/*
 * Copies a caller's size-prefixed structure, which may be NULL, older or newer,
 * into ours of @size bytes. What it lacks is zero.
 */
int zcoll_copy_in(const char *op, void *ours, size_t size, const void *theirs);

/* The other way. What we lack is zero, and the caller's size is kept. */
int zcoll_copy_out(const char *op, void *theirs, const void *ours, size_t size);

#endif /* ZCOLL_API_CHECK_H */
