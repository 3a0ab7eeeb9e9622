// SPDX-License-Identifier: MIT
/*
 * Wraps the objects of provider tcp, and fails the rank that breaks a rule. It needs
 * FI_MR_LOCAL, FI_MR_ENDPOINT, FI_MR_PROV_KEY and FI_CONTEXT2. It has no wait object
 * and a small max_msg_size, refuses some posts, and completes out of order.
 */
#include <stdlib.h>
#include <string.h>

#include "transport/ofi/load.h"

#include "../../harness/check.h"
#include "strict.h"

#define MAX_MESSAGE (40 * KIB + 2)
#define INJECT_SIZE 128

struct region {
	struct fid_mr fid;
	struct fid_mr *real;
	const char *start, *end;
	uint64_t access;
	struct fid *ep;
	bool enabled;
};

struct strict strict;

static struct zcoll_fi_calls real;
static struct fi_info *real_info;
static struct fi_ops_fabric real_fabric, our_fabric;
static struct fi_ops_domain real_domain, our_domain;
static struct fi_ops_mr real_mr, our_mr;
static struct fi_ops_cq real_cq, our_cq;
static struct fi_ops_msg real_msg, our_msg;
static struct fi_ops_rma real_rma, our_rma;
static struct fi_ops real_ep, our_ep;

static struct fid *bound[1024];
static struct fid_cq *message_cq;
static void *failed_context, *dropped_context;

static struct fid **find_bound(const struct fid *ep)
{
	for (size_t i = 0; i < ARRAY_SIZE(bound); i++)
		if (bound[i] == ep)
			return &bound[i];
	return NULL;
}

static int close_region(struct fid *fid)
{
	struct region *region = container_of(fid, struct region, fid.fid);

	*find_bound(region->ep) = NULL;
	CHECK_OK(fi_close(&region->real->fid));
	free(region);
	return 0;
}

static int bind_region(struct fid *fid, struct fid *ep, uint64_t flags)
{
	CHECK(ep->fclass == FI_CLASS_EP && find_bound(NULL));
	container_of(fid, struct region, fid.fid)->ep = ep;
	*find_bound(NULL) = ep;
	return 0;
}

/* As on cxi, a region has no key until it is enabled. */
static int enable_region(struct fid *fid, int command, void *arg)
{
	struct region *region = container_of(fid, struct region, fid.fid);

	CHECK(command == FI_ENABLE && region->ep);
	region->fid.key = fi_mr_key(region->real);
	region->enabled = true;
	return 0;
}

static int reg(struct fid *domain, const void *buf, size_t len, uint64_t access,
	       uint64_t offset, uint64_t key, uint64_t flags,
	       struct fid_mr **mr, void *context)
{
	static struct fi_ops ops = { .size = sizeof(ops),
				     .close = close_region,
				     .bind = bind_region,
				     .control = enable_region };
	static uint64_t next_key = 1;
	struct region *region = malloc(sizeof(*region));

	CHECK(region && !offset && !(access & FI_REMOTE_WRITE));
	*region = (struct region){
		.fid = { .fid.ops = &ops,
			 .mem_desc = region,
			 .key = FI_KEY_NOTAVAIL },
		.start = buf,
		.end = (const char *)buf + len,
		.access = access,
	};
	CHECK_OK(real_mr.reg(domain, buf, len, access, 0, next_key++, flags,
			     &region->real, context));
	strict.nr_registered += !!(access & (FI_READ | FI_REMOTE_READ));
	*mr = &region->fid;
	return 0;
}

/* Returns whether the operation is taken now. */
static bool admit(struct fid_ep *ep, const char *buf, size_t len, void *desc,
		  uint64_t access, void *context)
{
	const struct region *region = desc;
	static unsigned int nr_posts;

	CHECK_LE(len, MAX_MESSAGE);
	CHECK(region && region->enabled && region->ep == &ep->fid);
	CHECK(region->access & access);
	CHECK(buf >= region->start && buf + len <= region->end);
	memset(context, 0xee, sizeof(struct fi_context2));
	return ++nr_posts % 7;
}

static ssize_t post_send(struct fid_ep *ep, const struct fi_msg *msg,
			 uint64_t flags)
{
	struct fi_msg plain = *msg;

	CHECK(!(flags & FI_INJECT) || msg->msg_iov->iov_len <= INJECT_SIZE);
	if (!admit(ep, msg->msg_iov->iov_base, msg->msg_iov->iov_len,
		   msg->desc[0], FI_SEND, msg->context))
		return -FI_EAGAIN;
	if (strict.fails_send && msg->msg_iov->iov_len > KIB) {
		strict.fails_send = false;
		failed_context = msg->context;
		return 0;
	}
	if (strict.drops_send && msg->msg_iov->iov_len > KIB) {
		strict.drops_send = false;
		dropped_context = msg->context;
		return 0;
	}
	plain.desc = NULL;
	return real_msg.sendmsg(ep, &plain, flags & ~FI_INJECT);
}

static ssize_t post_receive(struct fid_ep *ep, void *buf, size_t len,
			    void *desc, fi_addr_t from, void *context)
{
	if (!admit(ep, buf, len, desc, FI_RECV, context))
		return -FI_EAGAIN;
	return real_msg.recv(ep, buf, len, NULL, from, context);
}

static ssize_t post_read(struct fid_ep *ep, void *buf, size_t len, void *desc,
			 fi_addr_t from, uint64_t address, uint64_t key,
			 void *context)
{
	if (!admit(ep, buf, len, desc, FI_READ, context))
		return -FI_EAGAIN;
	if (strict.fails_reads)
		return -FI_EIO;
	strict.nr_reads++;
	return real_rma.read(ep, buf, len, NULL, from, address, key, context);
}

/* Gathers what it can, and gives it backwards. */
static ssize_t read_cq(struct fid_cq *cq, void *buf, size_t count)
{
	struct fi_cq_msg_entry *entries = buf;
	ssize_t nr = 0, more = 0;

	if (failed_context && cq == message_cq)
		return -FI_EAVAIL;
	if (dropped_context && cq == message_cq) {
		entries[nr++] =
			(struct fi_cq_msg_entry){ .op_context =
							  dropped_context };
		dropped_context = NULL;
	}
	while ((size_t)nr < count &&
	       (more = real_cq.read(cq, entries + nr, count - nr)) > 0)
		nr += more;
	for (ssize_t i = 0; i < nr / 2; i++) {
		struct fi_cq_msg_entry first = entries[i];

		entries[i] = entries[nr - 1 - i];
		entries[nr - 1 - i] = first;
		strict.nr_reordered +=
			!!(first.flags & entries[i].flags & FI_RECV);
	}
	return nr ?: more;
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry,
			  uint64_t flags)
{
	if (!failed_context || cq != message_cq)
		return real_cq.readerr(cq, entry, flags);
	entry->op_context = failed_context;
	entry->err = FI_EHOSTUNREACH;
	failed_context = NULL;
	return 1;
}

/* Makes @object's table ours, which starts as a copy of the real one. */
#define WRAP(table, name)               \
	do {                            \
		real_##name = *(table); \
		our_##name = *(table);  \
		(table) = &our_##name;  \
	} while (0)

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr,
		   struct fid_cq **cq, void *context)
{
	if (attr->wait_obj != FI_WAIT_NONE)
		return -FI_ENOSYS;
	CHECK_OK(real_domain.cq_open(domain, attr, cq, context));
	message_cq = message_cq ?: *cq;
	WRAP((*cq)->ops, cq);
	our_cq.read = read_cq;
	our_cq.readerr = read_error;
	return 0;
}

static int close_ep(struct fid *ep)
{
	CHECK(!find_bound(ep));
	return real_ep.close(ep);
}

static int open_ep(struct fid_domain *domain, struct fi_info *info,
		   struct fid_ep **ep, void *context)
{
	CHECK_OK(real_domain.endpoint(domain, real_info, ep, context));
	WRAP((*ep)->fid.ops, ep);
	WRAP((*ep)->msg, msg);
	WRAP((*ep)->rma, rma);
	our_ep.close = close_ep;
	our_msg.sendmsg = post_send;
	our_msg.recv = post_receive;
	our_rma.read = post_read;
	return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info,
		       struct fid_domain **domain, void *context)
{
	CHECK_OK(real_fabric.domain(fabric, real_info, domain, context));
	WRAP((*domain)->ops, domain);
	WRAP((*domain)->mr, mr);
	our_domain.cq_open = open_cq;
	our_domain.endpoint = open_ep;
	our_mr.reg = reg;
	return 0;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
		       void *context)
{
	CHECK_OK(real.fi_fabric(real_info->fabric_attr, fabric, context));
	WRAP((*fabric)->ops, fabric);
	our_fabric.domain = open_domain;
	return 0;
}

static int get_info(uint32_t version, const char *node, const char *service,
		    uint64_t flags, const struct fi_info *hints,
		    struct fi_info **result)
{
	const int mr_mode = FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_PROV_KEY |
			    FI_MR_ALLOCATED;
	struct fi_info *info;

	CHECK(hints->mode & FI_CONTEXT2);
	CHECK_EQ(hints->domain_attr->mr_mode & mr_mode, mr_mode);
	CHECK_OK(real.fi_getinfo(version, node, service, flags, hints,
				 &real_info));
	info = real.fi_dupinfo(real_info);
	CHECK(info);
	free(info->fabric_attr->prov_name);
	info->fabric_attr->prov_name = strdup("cxi");
	info->mode = FI_CONTEXT2;
	info->domain_attr->mr_mode = mr_mode;
	info->ep_attr->max_msg_size = MAX_MESSAGE;
	info->tx_attr->inject_size = INJECT_SIZE;
	*result = info;
	return 0;
}

void strict_install(void)
{
	CHECK_OK(setenv("FI_PROVIDER", "tcp", 1));
	CHECK_OK(setenv("FI_TCP_IFACE", "eth0", 1));
	CHECK_OK(zcoll_ofi_load());
	real = zcoll_fi;
	zcoll_fi.fi_getinfo = get_info;
	zcoll_fi.fi_fabric = open_fabric;
}
