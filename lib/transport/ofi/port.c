// SPDX-License-Identifier: MIT
/* A libfabric endpoint with its queues: opening, polling and closing one. */
#include <stdlib.h>

#include "transport/ofi/ofi.h"

#define MAX_COMPLETIONS 16
#define DRAIN_READS 256
/* The source and the reader receive no message, and a provider may pin for each. */
#define FEW_RECEIVES 16

#define TRY(call, ...)                                       \
	do {                                                 \
		int err_ = call(__VA_ARGS__);                \
                                                             \
		if (err_)                                    \
			return zcoll_ofi_error(#call, err_); \
	} while (0)

/* Some providers have no wait object, and some accept one that they cannot give. */
static int open_cq(struct zcoll_ofi_port *port, const struct fi_info *info)
{
	struct fi_cq_attr attr = {
		.size = info->tx_attr->size + info->rx_attr->size,
		.format = FI_CQ_FORMAT_MSG,
		.wait_obj = FI_WAIT_FD,
	};
	struct fid_cq *cq;

	if (!fi_cq_open(zcoll_ofi.domain, &attr, &cq, NULL)) {
		if (!fi_control(&cq->fid, FI_GETWAIT, &port->fd)) {
			port->cq = cq;
			return 0;
		}
		fi_close(&cq->fid);
	}
	port->fd = -1;
	attr.wait_obj = FI_WAIT_NONE;
	TRY(fi_cq_open, zcoll_ofi.domain, &attr, &cq, NULL);
	port->cq = cq;
	return 0;
}

/* Without one, efa aborts the process on an error that belongs to no operation. */
static void bind_eq(struct zcoll_ofi_port *port)
{
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_NONE };
	struct fid_eq *eq;

	if (!zcoll_ofi.offloaded ||
	    fi_eq_open(zcoll_ofi.fabric, &attr, &eq, NULL))
		return;
	if (fi_ep_bind(port->ep, &eq->fid, 0))
		fi_close(&eq->fid);
	else
		port->eq = eq;
}

static int open_parts(struct zcoll_ofi_port *port, struct fi_info *info)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE };
	size_t len = sizeof(port->name.bytes);
	struct fid_av *av;
	struct fid_ep *ep;
	int err = open_cq(port, info);

	if (err)
		return err;
	if (info->domain_attr->av_type != FI_AV_UNSPEC)
		attr.type = info->domain_attr->av_type;
	TRY(fi_av_open, zcoll_ofi.domain, &attr, &av, NULL);
	port->av = av;
	TRY(fi_endpoint, zcoll_ofi.domain, info, &ep, NULL);
	port->ep = ep;
	TRY(fi_ep_bind, ep, &av->fid, 0);
	TRY(fi_ep_bind, ep, &port->cq->fid, FI_TRANSMIT | FI_RECV);
	bind_eq(port);
	TRY(fi_enable, ep);
	TRY(fi_getname, &ep->fid, port->name.bytes, &len);
	port->name.len = len;
	return 0;
}

int zcoll_ofi_port_open(struct zcoll_ofi_port **result)
{
	struct zcoll_ofi_port *port = calloc(1, sizeof(*port));
	struct fi_info *info = zcoll_fi.fi_dupinfo(zcoll_ofi.info);
	struct zcoll_ofi_saved saved;
	int err = port && info ? 0 : zcoll_no_memory();

	zcoll_ofi_save(&saved);
	if (port)
		port->fd = -1;
	if (!err && result != &zcoll_ofi.messages &&
	    info->ep_attr->protocol == FI_PROTO_RXM)
		info->rx_attr->size = FEW_RECEIVES;
	if (!err)
		err = open_parts(port, info);
	if (err)
		zcoll_ofi_port_close(port);
	zcoll_ofi_restore(&saved);
	if (info)
		zcoll_fi.fi_freeinfo(info);
	*result = err ? NULL : port;
	return err;
}

bool zcoll_ofi_port_need(struct zcoll_ofi_port **port)
{
	if (zcoll_ofi.exiting)
		return false;
	if (!*port && !zcoll_ofi.no_reads && zcoll_ofi_port_open(port)) {
		zcoll_ofi.no_reads = true;
		zcoll_notice("path ofi will copy large messages: %s",
			     zcoll_last_error());
	}
	return *port;
}

/*
 * ofi_rxm crashes in fi_close() on a message of its own that it has yet to take. It
 * takes one for each read of the queue, and shows us nothing of it.
 */
static void drain(struct zcoll_ofi_port *port)
{
	for (int i = 0; i < DRAIN_READS; i++) {
		struct fi_cq_err_entry error = { 0 };
		struct fi_cq_msg_entry entry;

		if (fi_cq_read(port->cq, &entry, 1) == -FI_EAVAIL)
			fi_cq_readerr(port->cq, &error, 0);
	}
}

static void close_parts(struct zcoll_ofi_port *port)
{
	if (port->fd >= 0)
		zcoll_net_del_fd(port->fd);
	if (port->name.len && zcoll_ofi.info->ep_attr->protocol == FI_PROTO_RXM)
		drain(port);
	zcoll_mr_forget(zcoll_ofi.mr_cache, port);
	if (port->ep)
		fi_close(&port->ep->fid);
	if (port->eq)
		fi_close(&port->eq->fid);
	if (port->av)
		fi_close(&port->av->fid);
	if (port->cq)
		fi_close(&port->cq->fid);
}

void zcoll_ofi_port_close(struct zcoll_ofi_port *port)
{
	if (port && !zcoll_ofi.exiting)
		close_parts(port);
	free(port);
}

fi_addr_t zcoll_ofi_port_insert(struct zcoll_ofi_port *port, const void *name)
{
	fi_addr_t address;

	return fi_av_insert(port->av, name, 1, &address, 0, NULL) == 1 ?
		       address :
		       FI_ADDR_NOTAVAIL;
}

static bool take_error(struct zcoll_ofi_port *port)
{
	struct fi_cq_err_entry entry = { 0 };
	struct zcoll_ofi_op *op;

	if (fi_cq_readerr(port->cq, &entry, 0) != 1)
		return false;
	op = entry.op_context;
	if (op)
		op->done(op, 0, abs(entry.err) ?: FI_EOTHER);
	return true;
}

bool zcoll_ofi_port_poll(struct zcoll_ofi_port *port)
{
	struct fi_cq_msg_entry entries[MAX_COMPLETIONS];
	ssize_t nr = fi_cq_read(port->cq, entries, ARRAY_SIZE(entries));

	if (nr == -FI_EAVAIL)
		return take_error(port);
	if (unlikely(nr < 0 && nr != -FI_EAGAIN && nr != -FI_EINTR))
		zcoll_notice("path ofi cannot read its completions: %s",
			     zcoll_fi.fi_strerror((int)-nr));
	for (ssize_t i = 0; i < nr; i++) {
		struct zcoll_ofi_op *op = entries[i].op_context;

		if (op)
			op->done(op, entries[i].len, 0);
	}
	return nr > 0;
}
