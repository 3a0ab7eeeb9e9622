/* SPDX-License-Identifier: MIT */
/* The RDMA transport's probe operation. */
#ifndef ZCOLL_TRANSPORT_RDMA_PROBE_H
#define ZCOLL_TRANSPORT_RDMA_PROBE_H

#include <zcoll/zcoll.h>

/* @path is rdma or verbs. */
void zcoll_rdma_probe_path(enum zcoll_path path, struct zcoll_path_info *info);

#endif /* ZCOLL_TRANSPORT_RDMA_PROBE_H */
