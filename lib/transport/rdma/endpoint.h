/* SPDX-License-Identifier: MIT */
/* The link to a rank on another node by RDMA, which turns to TCP if it must. */
#ifndef ZCOLL_TRANSPORT_RDMA_ENDPOINT_H
#define ZCOLL_TRANSPORT_RDMA_ENDPOINT_H

#include "transport/endpoint.h"

/*
 * For two ranks that share a fabric. @staged counts those of @bytes that came in
 * packets. NULL if there is no memory.
 */
struct zcoll_link *zcoll_rdma_link(const struct zcoll_p2p_setup *setup,
				   int rank, int rail, uint64_t *bytes,
				   uint64_t *staged);

#endif /* ZCOLL_TRANSPORT_RDMA_ENDPOINT_H */
