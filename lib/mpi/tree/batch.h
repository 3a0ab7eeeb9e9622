/* SPDX-License-Identifier: MIT */
/* Messages of an operation that are under way together: the host's, or zcoll's. */
#ifndef ZCOLL_MPI_TREE_BATCH_H
#define ZCOLL_MPI_TREE_BATCH_H

#include <errno.h>

#include "mpi/calls/operation.h"

/*
 * @zcoll carries them if it is not NULL, and else the host, on @links. The host's start
 * as they are added. The first error stays in @err, for batch_wait() to return.
 */
struct batch {
	struct operation *op;
	struct zcoll_comm *zcoll;
	handle links;
	size_t nr;
	struct zcoll_message *messages;
	struct posted *posted;
	int err;
};

/* It has room for @most messages between two waits. */
void batch_init(struct batch *batch, struct operation *op,
		struct zcoll_comm *zcoll, handle links, size_t most);

void batch_send(struct batch *batch, int peer, const void *ptr, size_t bytes);

/* A message of any other length is a disagreement. */
void batch_recv(struct batch *batch, int peer, void *ptr, size_t bytes);

/*
 * For the host's only. It sets @length, if that is not NULL. A longer message is cut, and
 * gives -EMSGSIZE.
 */
void batch_recv_up_to(struct batch *batch, int peer, void *ptr, size_t bytes,
		      size_t *length);

/* Waits for them all. The batch can then be used again. */
int batch_wait(struct batch *batch);

/* The same, even after an error @err of the caller's. Returns the graver error. */
int batch_end(struct batch *batch, int err);

/* -EMSGSIZE leaves the ranks in step, so a call goes on after it. */
static inline bool is_grave(int err)
{
	return err && err != -EMSGSIZE;
}

static inline int graver(int first, int second)
{
	return is_grave(first) ? first : second ?: first;
}

#endif /* ZCOLL_MPI_TREE_BATCH_H */
