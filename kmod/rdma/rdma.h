/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The interface of rdma/ to the rest of the module, with stubs for a build
 * without RDMA.
 */
#ifndef ZCOLL_RDMA_H
#define ZCOLL_RDMA_H

#include <linux/in6.h>
#include <linux/zcoll_netlink.h>

#include "ring.h"

struct zcoll_byte_counts {
	u64 sent;
	u64 read;
};

struct zcoll_ip_port {
	struct in6_addr address;
	u16 port; /* 0 while it is unknown */
};

/**
 * struct zcoll_conn_info - a connection, for monitors
 * @state: Its state, as netlink reports it
 * @error: The error that took it down
 * @device: The name of its device; empty while that is unknown
 * @local: The local address
 * @peer: The remote address
 * @counts: Bytes sent and read
 */
struct zcoll_conn_info {
	enum zcoll_nl_state state;
	int error;
	char device[64];
	struct zcoll_ip_port local;
	struct zcoll_ip_port peer;
	struct zcoll_byte_counts counts;
};

#ifdef ZCOLL_RDMA

const struct zcoll_request_ops *zcoll_rdma_ops(u16 opcode);
int zcoll_cmd_rdma_listen(struct zcoll_cmd *cmd);
int zcoll_cmd_rdma_connect(struct zcoll_cmd *cmd);
int zcoll_cmd_rdma_destroy(struct zcoll_cmd *cmd);
/* Adds the feature bit and the limit, and counts the devices. */
void zcoll_rdma_query(struct zcoll_query *query);
/*
 * Called after the ring has stopped. Starts the teardown, and waits for no
 * device.
 */
void zcoll_rdma_leave(struct zcoll_context *ctx);
/*
 * Called on close, after leaving and under no lock. Waits for the teardown,
 * killably or with a timeout.
 */
void zcoll_rdma_close(struct zcoll_context *ctx);
/*
 * Returns the number of connections. This and the next need
 * zcoll_registry_lock.
 */
u32 zcoll_rdma_totals(struct zcoll_context *ctx,
		      struct zcoll_byte_counts *counts);
/* Describes the first connection whose id is at least *@id, and updates *@id. */
bool zcoll_rdma_get_info(struct zcoll_context *ctx, unsigned long *id,
			 struct zcoll_conn_info *info);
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
				    struct zcoll_byte_counts *counts)
{
	return 0;
}

static inline bool zcoll_rdma_get_info(struct zcoll_context *ctx, unsigned long *id,
				       struct zcoll_conn_info *info)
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
