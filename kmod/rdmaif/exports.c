// SPDX-License-Identifier: GPL-2.0-only
/*
 * All that zcoll_rdma.ko may use of this module. That includes its parameters and
 * tracepoints, which must exist before it is loaded and outlast it.
 */
#include <linux/module.h>

#include "netlink.h"
#include "rdmaif.h"
#include "trace.h"

unsigned int zcoll_test_key_pages;
module_param_named(test_key_pages, zcoll_test_key_pages, uint, 0600);
MODULE_PARM_DESC(test_key_pages, "For tests: most pages behind one RDMA key");

bool zcoll_test_iwarp_accept;
module_param_named(test_iwarp_accept, zcoll_test_iwarp_accept, bool, 0600);
MODULE_PARM_DESC(test_iwarp_accept, "For tests: answer all calls as on iWARP");

/* EXPORT_TRACEPOINT_SYMBOL_GPL() takes no namespace. */
void zcoll_trace_rdma_establish(u64 context, u32 connection, bool passive)
{
	trace_zcoll_rdma_establish(context, connection, passive);
}

void zcoll_trace_rdma_close(u64 context, u32 connection, int error)
{
	trace_zcoll_rdma_close(context, connection, error);
}

void zcoll_trace_rdma_post(const struct zcoll_request *req, u32 work_requests,
			   int error)
{
	trace_zcoll_rdma_post(req, work_requests, error);
}

void zcoll_trace_rdma_complete(const struct zcoll_request *req,
			       u32 work_requests, int error)
{
	trace_zcoll_rdma_complete(req, work_requests, error);
}

ZCOLL_EXPORT(zcoll_rdma_register);
ZCOLL_EXPORT(zcoll_rdma_unregister);
ZCOLL_EXPORT(zcoll_region_find);
ZCOLL_EXPORT(zcoll_region_put);
ZCOLL_EXPORT(zcoll_request_done);
ZCOLL_EXPORT(zcoll_request_done_later);
ZCOLL_EXPORT(zcoll_stat_add);
ZCOLL_EXPORT(zcoll_test_iwarp_accept);
ZCOLL_EXPORT(zcoll_test_key_pages);
ZCOLL_EXPORT(zcoll_trace_rdma_close);
ZCOLL_EXPORT(zcoll_trace_rdma_complete);
ZCOLL_EXPORT(zcoll_trace_rdma_establish);
ZCOLL_EXPORT(zcoll_trace_rdma_post);
ZCOLL_EXPORT(zcoll_wq);
#ifdef CONFIG_NET
ZCOLL_EXPORT(zcoll_netlink_connection);
#endif
