/* SPDX-License-Identifier: GPL-2.0-only */
/* What the rest of the module needs of connections, and of their absence. */
#ifndef ZCOLL_RDMA_H
#define ZCOLL_RDMA_H

#include "ring.h"

#ifdef ZCOLL_RDMA

const struct zcoll_request_ops *zcoll_rdma_ops(u16 opcode);
int zcoll_cmd_rdma_listen(struct zcoll_cmd *cmd);
int zcoll_cmd_rdma_connect(struct zcoll_cmd *cmd);
int zcoll_cmd_rdma_destroy(struct zcoll_cmd *cmd);
/* Adds the feature bit and the limit, and counts the devices. */
void zcoll_rdma_query(struct zcoll_query *query);
/* @region is marked revoked, and cannot be found. On return no key reaches it. */
void zcoll_rdma_revoke(struct zcoll_region *region);
/* The ring has stopped, and the regions are still there. */
void zcoll_rdma_leave(struct zcoll_context *ctx);
int zcoll_rdma_init(void);
void zcoll_rdma_exit(void);

#else

static inline const struct zcoll_request_ops *zcoll_rdma_ops(u16 opcode)
{
	return NULL;
}

static inline int zcoll_cmd_rdma_listen(struct zcoll_cmd *cmd)
{
	return -EOPNOTSUPP;
}

static inline int zcoll_cmd_rdma_connect(struct zcoll_cmd *cmd)
{
	return -EOPNOTSUPP;
}

static inline int zcoll_cmd_rdma_destroy(struct zcoll_cmd *cmd)
{
	return -EOPNOTSUPP;
}

static inline void zcoll_rdma_query(struct zcoll_query *query)
{
}

static inline void zcoll_rdma_revoke(struct zcoll_region *region)
{
}

static inline void zcoll_rdma_leave(struct zcoll_context *ctx)
{
}

static inline int zcoll_rdma_init(void)
{
	return 0;
}

static inline void zcoll_rdma_exit(void)
{
}

#endif /* ZCOLL_RDMA */
#endif /* ZCOLL_RDMA_H */
