/* SPDX-License-Identifier: MIT */
/*
 * Calls across nodes. zcoll does the part within each node, and the host's messages do
 * the rest, so any fabric of the host's will serve. A short call goes through one rank of
 * each node. A long one is spread over the node's ranks.
 */
#ifndef ZCOLL_MPI_ACROSS_ACROSS_H
#define ZCOLL_MPI_ACROSS_ACROSS_H

#include "mpi/calls/operation.h"

int across_run(struct operation *op);

/* exchange.c: every rank has its own block of @spans, and gets the others. */
int across_allgather(struct operation *op, const struct zcoll_span *spans);

/* rooted.c */
int across_bcast(struct operation *op);
int across_gather(struct operation *op);
int across_scatter(struct operation *op);

/* reduce.c */
int across_reduction(struct operation *op);

#endif /* ZCOLL_MPI_ACROSS_ACROSS_H */
