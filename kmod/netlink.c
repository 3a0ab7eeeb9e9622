// SPDX-License-Identifier: GPL-2.0-only
/*
 * The generic netlink family, through which monitors list contexts, channels
 * and connections and receive events.
 *
 * A dump holds zcoll_registry_lock for one message at a time, and takes no
 * other sleeping lock under it. So it waits for no job, and no job waits for a
 * slow reader. Between messages it keeps only its position.
 */
#include <linux/cred.h>
#include <linux/module.h>
#include <net/genetlink.h>
#include <net/sock.h>

#include "dma/dma.h"
#include "netlink.h"
#include "rdmaif/rdmaif.h"
#include "registry.h"

#define ZCOLL_NL_EVENT_BYTES \
	(2 * nla_total_size_64bit(sizeof(u64)) + 2 * nla_total_size(sizeof(u32)))
#define ZCOLL_NL_REGISTER_TRIES 4

/**
 * struct zcoll_nl_dump - the position of a dump, in &netlink_callback.ctx
 * @context: Id of the next context to look at
 * @last: Id of the last context that was asked for
 * @item: Index of the next item within @context
 * @admin: The reader may see every context
 */
struct zcoll_nl_dump {
	unsigned long context;
	unsigned long last;
	unsigned long item;
	bool admin;
};

/*
 * Describes the first item of @ctx from *@item on, and sets that to its index.
 * Returns 0, -ENOENT if there is none, or -EMSGSIZE.
 */
typedef int zcoll_nl_fill_t(struct sk_buff *skb, struct netlink_callback *cb,
			    struct zcoll_context *ctx, unsigned long *item);

static struct genl_family zcoll_nl_family;
/* Every listener in the group has passed the capability check. Set at load. */
static bool zcoll_nl_group_safe;

static int zcoll_nl_put_u64(struct sk_buff *skb, int type, u64 value)
{
	return nla_put_u64_64bit(skb, type, value, ZCOLL_NL_A_PAD);
}

static int zcoll_nl_put_counts(struct sk_buff *skb,
			       const struct zcoll_byte_counts *counts)
{
	return zcoll_nl_put_u64(skb, ZCOLL_NL_A_SENT_BYTES, counts->sent) ?:
	       zcoll_nl_put_u64(skb, ZCOLL_NL_A_READ_BYTES, counts->read);
}

/*
 * Returns the credentials of whoever opened the socket. The file is valid,
 * because a dump runs within a call on it.
 */
static const struct cred *zcoll_nl_reader(const struct netlink_callback *cb)
{
	return NETLINK_CB(cb->skb).sk->sk_socket->file->f_cred;
}

static int zcoll_nl_fill_context(struct sk_buff *skb,
				 struct netlink_callback *cb,
				 struct zcoll_context *ctx, unsigned long *item)
{
	struct user_namespace *user_ns = zcoll_nl_reader(cb)->user_ns;
	u64 pinned = READ_ONCE(ctx->account.nr_pages) << PAGE_SHIFT;
	const struct zcoll_rdma_ops *rdma = zcoll_rdma_ops_of(ctx);
	struct zcoll_byte_counts counts = {};
	u32 regions, channels, connections;
	struct zcoll_vchan_info vchan;
	pid_t pid = pid_vnr(ctx->pid);
	u64 dma_bytes = 0;

	if (*item)
		return -ENOENT;
	/* A registration may be under way, and either count will do. */
	regions = READ_ONCE(ctx->nr_pinned);
	for (channels = 0; zcoll_dma_get_info(ctx, channels, &vchan); channels++)
		dma_bytes += vchan.bytes;
	connections = rdma ? rdma->totals(ctx, &counts) : 0;

	if (zcoll_nl_put_u64(skb, ZCOLL_NL_A_DOMAIN, ctx->domain->id) ||
	    (pid && nla_put_u32(skb, ZCOLL_NL_A_PID, pid)) ||
	    nla_put_u32(skb, ZCOLL_NL_A_UID,
			from_kuid_munged(user_ns, ctx->account.cred->uid)) ||
	    nla_put_u32(skb, ZCOLL_NL_A_REGIONS, regions) ||
	    zcoll_nl_put_u64(skb, ZCOLL_NL_A_PINNED_BYTES, pinned) ||
	    nla_put_u32(skb, ZCOLL_NL_A_CHANNELS, channels) ||
	    zcoll_nl_put_u64(skb, ZCOLL_NL_A_DMA_BYTES, dma_bytes) ||
	    nla_put_u32(skb, ZCOLL_NL_A_CONNECTIONS, connections))
		return -EMSGSIZE;
	return zcoll_nl_put_counts(skb, &counts);
}

static int zcoll_nl_fill_channel(struct sk_buff *skb,
				 struct netlink_callback *cb,
				 struct zcoll_context *ctx, unsigned long *item)
{
	struct zcoll_vchan_info vchan;

	if (!zcoll_dma_get_info(ctx, *item, &vchan))
		return -ENOENT;
	if (nla_put_string(skb, ZCOLL_NL_A_DEVICE, vchan.name) ||
	    (vchan.node != NUMA_NO_NODE &&
	     nla_put_u32(skb, ZCOLL_NL_A_NUMA_NODE, vchan.node)) ||
	    (vchan.stalled && nla_put_flag(skb, ZCOLL_NL_A_STALLED)))
		return -EMSGSIZE;
	return zcoll_nl_put_u64(skb, ZCOLL_NL_A_DMA_BYTES, vchan.bytes);
}

static int zcoll_nl_put_address(struct sk_buff *skb, int address_type,
				int port_type, const struct zcoll_ip_port *end)
{
	if (!end->port)
		return 0;
	return nla_put_in6_addr(skb, address_type, &end->address) ?:
	       nla_put_u16(skb, port_type, end->port);
}

static int zcoll_nl_fill_connection(struct sk_buff *skb,
				    struct netlink_callback *cb,
				    struct zcoll_context *ctx,
				    unsigned long *item)
{
	const struct zcoll_rdma_ops *rdma = zcoll_rdma_ops_of(ctx);
	struct zcoll_conn_info conn;

	if (!rdma || !rdma->get_info(ctx, item, &conn))
		return -ENOENT;
	if (nla_put_u32(skb, ZCOLL_NL_A_CONNECTION, *item) ||
	    nla_put_u32(skb, ZCOLL_NL_A_STATE, conn.state) ||
	    (conn.error && nla_put_u32(skb, ZCOLL_NL_A_ERROR, -conn.error)) ||
	    (conn.device[0] &&
	     nla_put_string(skb, ZCOLL_NL_A_DEVICE, conn.device)) ||
	    zcoll_nl_put_address(skb, ZCOLL_NL_A_LOCAL_ADDRESS,
				 ZCOLL_NL_A_LOCAL_PORT, &conn.local) ||
	    zcoll_nl_put_address(skb, ZCOLL_NL_A_PEER_ADDRESS, ZCOLL_NL_A_PEER_PORT,
				 &conn.peer))
		return -EMSGSIZE;
	return zcoll_nl_put_counts(skb, &conn.counts);
}

static struct zcoll_nl_dump *zcoll_nl_dump_of(struct netlink_callback *cb)
{
	BUILD_BUG_ON(sizeof(struct zcoll_nl_dump) > sizeof(cb->ctx));
	return (struct zcoll_nl_dump *)cb->ctx;
}

/* A container's root may share the host's uid 0, but not its processes. */
static bool zcoll_nl_visible(struct netlink_callback *cb,
			     struct zcoll_context *ctx)
{
	return zcoll_nl_dump_of(cb)->admin ||
	       (uid_eq(zcoll_nl_reader(cb)->uid, ctx->account.cred->uid) &&
		pid_vnr(ctx->pid));
}

static int zcoll_nl_put_item(struct sk_buff *skb, struct netlink_callback *cb,
			     struct zcoll_context *ctx, zcoll_nl_fill_t *fill)
{
	const struct genlmsghdr *request = nlmsg_data(cb->nlh);
	void *header;
	int err;

	header = genlmsg_put(skb, NETLINK_CB(cb->skb).portid,
			     cb->nlh->nlmsg_seq, &zcoll_nl_family, NLM_F_MULTI,
			     request->cmd);
	if (!header)
		return -EMSGSIZE;
	err = zcoll_nl_put_u64(skb, ZCOLL_NL_A_CONTEXT, ctx->id) ?:
	      fill(skb, cb, ctx, &zcoll_nl_dump_of(cb)->item);
	if (err)
		genlmsg_cancel(skb, header);
	else
		genlmsg_end(skb, header);
	return err;
}

/*
 * Advances by one item or context. Returns false at the end of @skb or the
 * dump.
 */
static bool zcoll_nl_step(struct sk_buff *skb, struct netlink_callback *cb,
			  zcoll_nl_fill_t *fill)
{
	struct zcoll_nl_dump *dump = zcoll_nl_dump_of(cb);
	struct zcoll_context *ctx = zcoll_registry_find(dump->context);
	int err = -ENOENT;

	if (!ctx || ctx->id > dump->last)
		return false;
	if (ctx->id != dump->context) {
		dump->context = ctx->id;
		dump->item = 0;
	}
	if (zcoll_nl_visible(cb, ctx))
		err = zcoll_nl_put_item(skb, cb, ctx, fill);
	if (!err) {
		dump->item++;
	} else if (err == -ENOENT) {
		dump->context++;
		dump->item = 0;
	}
	return err != -EMSGSIZE;
}

static int zcoll_nl_dump(struct sk_buff *skb, struct netlink_callback *cb,
			 zcoll_nl_fill_t *fill)
{
	bool more;

	do {
		if (mutex_lock_killable(&zcoll_registry_lock))
			return -EINTR;
		more = zcoll_nl_step(skb, cb, fill);
		mutex_unlock(&zcoll_registry_lock);
		cond_resched();
	} while (more);
	return skb->len;
}

static int zcoll_nl_start(struct netlink_callback *cb)
{
	struct zcoll_nl_dump *dump = zcoll_nl_dump_of(cb);
	const struct nlattr *only;

	/*
	 * The policy has been checked, but kernels keep the result in different
	 * places.
	 */
	only = nlmsg_find_attr(cb->nlh, GENL_HDRLEN, ZCOLL_NL_A_CONTEXT);
	dump->context = only ? nla_get_u64(only) : 0;
	dump->last = only ? dump->context : ULONG_MAX;
	dump->item = 0;
	dump->admin = netlink_capable(cb->skb, CAP_SYS_ADMIN);
	return 0;
}

static int zcoll_nl_contexts(struct sk_buff *skb, struct netlink_callback *cb)
{
	return zcoll_nl_dump(skb, cb, zcoll_nl_fill_context);
}

static int zcoll_nl_channels(struct sk_buff *skb, struct netlink_callback *cb)
{
	return zcoll_nl_dump(skb, cb, zcoll_nl_fill_channel);
}

static int zcoll_nl_connections(struct sk_buff *skb,
				struct netlink_callback *cb)
{
	return zcoll_nl_dump(skb, cb, zcoll_nl_fill_connection);
}

/* Leaves out @domain, @connection and @err where they are 0. */
static void zcoll_nl_event(enum zcoll_nl_cmd cmd, unsigned long context,
			   u64 domain, u32 connection, int err)
{
	struct sk_buff *skb;
	void *header = NULL;

	if (!zcoll_nl_group_safe ||
	    !genl_has_listeners(&zcoll_nl_family, &init_net, 0))
		return;
	skb = genlmsg_new(ZCOLL_NL_EVENT_BYTES, GFP_KERNEL);
	if (skb)
		header = genlmsg_put(skb, 0, 0, &zcoll_nl_family, 0, cmd);
	if (!header || zcoll_nl_put_u64(skb, ZCOLL_NL_A_CONTEXT, context) ||
	    (domain && zcoll_nl_put_u64(skb, ZCOLL_NL_A_DOMAIN, domain)) ||
	    (connection &&
	     nla_put_u32(skb, ZCOLL_NL_A_CONNECTION, connection)) ||
	    (err && nla_put_u32(skb, ZCOLL_NL_A_ERROR, -err))) {
		nlmsg_free(skb);
		genl_set_err(&zcoll_nl_family, &init_net, 0, 0, -ENOBUFS);
		return;
	}
	genlmsg_end(skb, header);
	/* Send only to init_net: anyone can be the administrator of another. */
	genlmsg_multicast(&zcoll_nl_family, skb, 0, 0, GFP_KERNEL);
}

void zcoll_netlink_member(const struct zcoll_context *ctx,
			  enum zcoll_nl_cmd cmd)
{
	lockdep_assert_held(&ctx->lock);
	zcoll_nl_event(cmd, ctx->id, ctx->domain->id, 0, 0);
}

void zcoll_netlink_connection(unsigned long context, u32 id, int err)
{
	zcoll_nl_event(err ? ZCOLL_NL_CMD_CONNECTION_DOWN :
			     ZCOLL_NL_CMD_CONNECTION_UP,
		       context, 0, id, err);
}

static const struct nla_policy zcoll_nl_policy[ZCOLL_NL_A_CONTEXT + 1] = {
	[ZCOLL_NL_A_CONTEXT] = { .type = NLA_U64 },
};

#define ZCOLL_NL_OP(name, handler)                              \
	{                                                       \
		.cmd = ZCOLL_NL_CMD_##name,                     \
		.start = zcoll_nl_start,                        \
		.dumpit = handler,                              \
		.policy = zcoll_nl_policy,                      \
		.maxattr = ARRAY_SIZE(zcoll_nl_policy) - 1,     \
	}

static const struct genl_ops zcoll_nl_ops[] = {
	ZCOLL_NL_OP(GET_CONTEXT, zcoll_nl_contexts),
	ZCOLL_NL_OP(GET_CHANNEL, zcoll_nl_channels),
	ZCOLL_NL_OP(GET_CONNECTION, zcoll_nl_connections),
};

static const struct genl_multicast_group zcoll_nl_groups[] = {
#ifdef ZCOLL_GROUP_FOR_ADMINS
	{ .name = ZCOLL_NL_GROUP_EVENTS, ZCOLL_GROUP_FOR_ADMINS },
#endif
};

static struct genl_family zcoll_nl_family __ro_after_init = {
	.name = ZCOLL_NL_FAMILY,
	.version = ZCOLL_NL_VERSION,
	.module = THIS_MODULE,
	.netnsok = true,
	.parallel_ops = true,
	.ops = zcoll_nl_ops,
	.n_ops = ARRAY_SIZE(zcoll_nl_ops),
	.mcgrps = zcoll_nl_groups,
	.n_mcgrps = ARRAY_SIZE(zcoll_nl_groups),
};

/*
 * Some kernels let anyone join a group number that no family has yet, and stay in
 * it when one takes it. Unregistering empties the group.
 */
int __init zcoll_netlink_init(void)
{
	int tries, err;

	for (tries = 1;; tries++) {
		err = genl_register_family(&zcoll_nl_family);
		if (err || !zcoll_nl_family.n_mcgrps)
			return err;
		if (!genl_has_listeners(&zcoll_nl_family, &init_net, 0))
			break;
		if (tries == ZCOLL_NL_REGISTER_TRIES) {
			pr_warn("zcoll: no events: the group has unchecked listeners\n");
			return 0;
		}
		genl_unregister_family(&zcoll_nl_family);
	}
	zcoll_nl_group_safe = true;
	return 0;
}

void zcoll_netlink_exit(void)
{
	genl_unregister_family(&zcoll_nl_family);
}
