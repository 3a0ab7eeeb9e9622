/* SPDX-License-Identifier: GPL-2.0-only */
/* What the rest of the module needs of connections, and of their absence. */
#ifndef ZCOLL_RDMA_H
#define ZCOLL_RDMA_H

#include <linux/in6.h>
#include <linux/zcoll_netlink.h>

#include "ring.h"

struct zcoll_traffic {
	u64 sent;
	u64 read;
};

struct zcoll_endpoint {
	struct in6_addr address;
	u16 port; /* 0 while it is unknown */
};

/**
 * struct zcoll_conn_view - a connection, for monitors
 * @state: How far it has come
 * @error: What took it down
 * @device: Empty while it is unknown
 * @local: This end
 * @peer: The other
 * @traffic: In bytes
 */
struct zcoll_conn_view {
	enum zcoll_nl_state state;
	int error;
	char device[64];
	struct zcoll_endpoint local;
	struct zcoll_endpoint peer;
	struct zcoll_traffic traffic;
};

#ifdef ZCOLL_RDMA

const struct zcoll_request_ops *zcoll_rdma_ops(u16 opcode);
int zcoll_cmd_rdma_listen(struct zcoll_cmd *cmd);
int zcoll_cmd_rdma_connect(struct zcoll_cmd *cmd);
int zcoll_cmd_rdma_destroy(struct zcoll_cmd *cmd);
/* Adds the feature bit and the limit, and counts the devices. */
void zcoll_rdma_query(struct zcoll_query *query);
/* The ring has stopped. Starts the teardown, and waits for no device. */
void zcoll_rdma_leave(struct zcoll_context *ctx);
/* On close, after leaving and under no lock. Waits for the teardown, if it may. */
void zcoll_rdma_close(struct zcoll_context *ctx);
/* Under the registry's lock, as is the next. Counts the connections. */
u32 zcoll_rdma_totals(struct zcoll_context *ctx, struct zcoll_traffic *traffic);
/* Finds the first connection from *@id on, and sets that to its id. */
bool zcoll_rdma_view(struct zcoll_context *ctx, unsigned long *id,
		     struct zcoll_conn_view *view);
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

static inline void zcoll_rdma_leave(struct zcoll_context *ctx)
{
}

static inline void zcoll_rdma_close(struct zcoll_context *ctx)
{
}

static inline u32 zcoll_rdma_totals(struct zcoll_context *ctx,
				    struct zcoll_traffic *traffic)
{
	return 0;
}

static inline bool zcoll_rdma_view(struct zcoll_context *ctx, unsigned long *id,
				   struct zcoll_conn_view *view)
{
	return false;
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
