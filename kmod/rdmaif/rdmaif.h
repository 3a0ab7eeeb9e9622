/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The interface between zcoll.ko and zcoll_rdma.ko. The first names no symbol of
 * the second, nor of the RDMA core: it calls through &struct zcoll_rdma_ops.
 */
#ifndef ZCOLL_RDMAIF_H
#define ZCOLL_RDMAIF_H

#include <linux/in6.h>
#include <linux/module.h>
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

/**
 * struct zcoll_rdma_ops - the entry points of zcoll_rdma.ko
 * @owner: That module
 * @query: Adds the feature bit and the limit, and counts the devices
 * @listen: ZCOLL_IOC_RDMA_LISTEN
 * @connect: ZCOLL_IOC_RDMA_CONNECT
 * @destroy: ZCOLL_IOC_RDMA_DESTROY
 * @request_ops: For an opcode from ZCOLL_SQE_ACCEPT to ZCOLL_SQE_READ
 * @poll: For ZCOLL_SUBMIT_POLL, under &zcoll_ring.start_lock
 * @stop_polling: For ZCOLL_SUBMIT_STOP_POLLING, likewise
 * @leave: Called after the ring has stopped. Starts the teardown, and waits for
 *         no device.
 * @close: Called on close, after leaving and under no lock. Waits for the
 *         teardown, killably or with a timeout.
 * @totals: Returns the number of connections. Needs zcoll_registry_lock.
 * @get_info: Describes the first connection whose id is at least *@id, and
 *            updates *@id. Needs zcoll_registry_lock.
 */
struct zcoll_rdma_ops {
	struct module *owner;
	void (*query)(struct zcoll_query *query);
	int (*listen)(struct zcoll_cmd *cmd);
	int (*connect)(struct zcoll_cmd *cmd);
	int (*destroy)(struct zcoll_cmd *cmd);
	const struct zcoll_request_ops *(*request_ops)(u16 opcode);
	void (*poll)(struct zcoll_context *ctx);
	void (*stop_polling)(struct zcoll_context *ctx);
	void (*leave)(struct zcoll_context *ctx);
	void (*close)(struct zcoll_context *ctx);
	u32 (*totals)(struct zcoll_context *ctx,
		      struct zcoll_byte_counts *counts);
	bool (*get_info)(struct zcoll_context *ctx, unsigned long *id,
			 struct zcoll_conn_info *info);
};

/* NULL if @ctx has not used RDMA. Otherwise valid for as long as @ctx is. */
static inline const struct zcoll_rdma_ops *
zcoll_rdma_ops_of(struct zcoll_context *ctx)
{
	/* Pairs with the cmpxchg() in zcoll_rdma_bind(). */
	return smp_load_acquire(&ctx->rdma_ops);
}

/* load.c */
extern const struct attribute_group *zcoll_rdma_groups[];

int zcoll_rdma_register(const struct zcoll_rdma_ops *ops, u32 headers_sum);
void zcoll_rdma_unregister(void);
const struct zcoll_rdma_ops *zcoll_rdma_get(void);
const struct zcoll_rdma_ops *zcoll_rdma_bind(struct zcoll_context *ctx);

/* exports.c */
extern unsigned int zcoll_test_key_pages;
extern bool zcoll_test_iwarp_accept;

void zcoll_trace_rdma_establish(u64 context, u32 connection, bool passive);
void zcoll_trace_rdma_close(u64 context, u32 connection, int error);
void zcoll_trace_rdma_post(const struct zcoll_request *req, u32 work_requests,
			   int error);
void zcoll_trace_rdma_complete(const struct zcoll_request *req,
			       u32 work_requests, int error);

#endif /* ZCOLL_RDMAIF_H */
