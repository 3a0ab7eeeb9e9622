// SPDX-License-Identifier: GPL-2.0-only
/*
 * The life cycle of a connection: its id, its handshake through rdma_cm, its
 * worker and its teardown.
 */
#include <linux/nsproxy.h>
#include <linux/sched/user.h>
#include <linux/slab.h>
#include <net/ipv6.h>

#include "internal.h"
#include "netlink.h"

#define ZCOLL_RESOLVE_MS 10000
#define ZCOLL_MAX_READS 16
/* To Soft-RoCE, 7 means forever, and it would never report a lost link. */
#define ZCOLL_RETRIES 6
#define ZCOLL_RNR_FOREVER 7
#define ZCOLL_CONNECT_FLAGS GENMASK(ZCOLL_CONNECT_TRAFFIC_CLASS_SHIFT - 1, 0)
#define ZCOLL_CONNECTION_PAGES DIV_ROUND_UP(ZCOLL_CONNECTION_BYTES, PAGE_SIZE)

static void zcoll_conn_free(struct kref *ref)
{
	struct zcoll_conn *conn = container_of(ref, typeof(*conn), ref);

	zcoll_rdma_put(conn->rdma);
	kfree_sensitive(conn);
}

static void zcoll_conn_put(struct zcoll_conn *conn)
{
	kref_put(&conn->ref, zcoll_conn_free);
}

static bool zcoll_conn_consume(struct zcoll_conn *conn,
			       enum zcoll_conn_event event)
{
	return test_bit(event, &conn->events) &&
	       test_and_clear_bit(event, &conn->events);
}

static int zcoll_cm_error(const struct zcoll_conn *conn,
			  const struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return event->status == -ETIMEDOUT ? -ETIMEDOUT : -EHOSTUNREACH;
	case RDMA_CM_EVENT_UNREACHABLE:
		return -ETIMEDOUT;
	case RDMA_CM_EVENT_REJECTED:
		return conn->passive ? -ECONNRESET : -ECONNREFUSED;
	case RDMA_CM_EVENT_DISCONNECTED:
		return -ECONNRESET;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return -ENODEV;
	case RDMA_CM_EVENT_CONNECT_ERROR:
		return -EIO;
	default:
		return 0;
	}
}

/* Always returns 0, because the worker destroys the id. */
static int zcoll_conn_cm_handler(struct rdma_cm_id *cm,
				 struct rdma_cm_event *event)
{
	struct zcoll_conn *conn = cm->context;
	int err = zcoll_cm_error(conn, event);

	if (err) {
		zcoll_conn_fail(conn, err);
	} else if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED) {
		zcoll_conn_raise(conn, ZCOLL_EVENT_ADDRESS);
	} else if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED) {
		zcoll_conn_raise(conn, ZCOLL_EVENT_ROUTE);
	} else if (event->event == RDMA_CM_EVENT_ESTABLISHED) {
		if (!conn->passive && rdma_cap_ib_cm(cm->device, cm->port_num))
			conn->reads_out = event->param.conn.initiator_depth;
		zcoll_conn_raise(conn, ZCOLL_EVENT_ESTABLISHED);
	}
	return 0;
}

/*
 * Checks that @conn may have a queue pair on its device, and releases its
 * charges on other devices.
 */
static int zcoll_conn_check(struct zcoll_conn *conn)
{
	const struct ib_device *ib = conn->cm->device;

	if (!conn->nic)
		return -ENODEV;
	if (!zcoll_charges_include(&conn->rdma->allowed, ib))
		return -EHOSTUNREACH;
	zcoll_charges_drop_except(&conn->charges, ib);
	return zcoll_charges_include(&conn->charges, ib) ? 0 : -ENOMEM;
}

/* Creates the queue pair, and connects or accepts. */
static int zcoll_conn_open(struct zcoll_conn *conn)
{
	const struct ib_device_attr *attr = &conn->cm->device->attrs;
	struct rdma_conn_param param = {
		.retry_count = ZCOLL_RETRIES,
		.rnr_retry_count = ZCOLL_RNR_FOREVER,
	};
	int err;

	err = zcoll_conn_check(conn) ?: zcoll_pd_attach(conn) ?:
	      zcoll_qp_create(conn);
	if (err)
		return err;
	conn->reads_in = min3((int)conn->reads_in, ZCOLL_MAX_READS,
			      attr->max_qp_rd_atom);
	conn->reads_out = min3((int)conn->reads_out, ZCOLL_MAX_READS,
			       attr->max_qp_init_rd_atom);
	param.responder_resources = conn->reads_in;
	param.initiator_depth = conn->reads_out;
	/* By default a sender that finds no receive would pause for 655 ms. */
	rdma_set_min_rnr_timer(conn->cm, IB_RNR_TIMER_001_28);

	if (conn->passive) {
		rdma_lock_handler(conn->cm);
		err = rdma_accept(conn->cm, &param);
		rdma_unlock_handler(conn->cm);
		return err;
	}
	param.private_data = &conn->hello;
	param.private_data_len = sizeof(conn->hello);
	return rdma_connect(conn->cm, &param);
}

static int zcoll_resolve_error(int err)
{
	return !err || err == -ENOMEM ? err : -EHOSTUNREACH;
}

/* Runs the next step of the handshake. Each step causes the event for the next. */
static int zcoll_conn_step(struct zcoll_conn *conn)
{
	struct rdma_cm_id *cm = conn->cm;
	int err;

	if (zcoll_conn_consume(conn, ZCOLL_EVENT_CONNECT)) {
		zcoll_info_set_peer(conn);
		err = rdma_resolve_addr(cm, &conn->source.any,
					&conn->address.any, ZCOLL_RESOLVE_MS);
		return zcoll_resolve_error(err);
	}
	if (zcoll_conn_consume(conn, ZCOLL_EVENT_ADDRESS)) {
		/* The route holds it, and the request takes it to the peer. */
		if (conn->flags & ZCOLL_CONNECT_TRAFFIC_CLASS)
			rdma_set_service_type(cm, conn->flags >>
					      ZCOLL_CONNECT_TRAFFIC_CLASS_SHIFT);
		err = rdma_resolve_route(cm, ZCOLL_RESOLVE_MS);
		return zcoll_resolve_error(err);
	}
	if (zcoll_conn_consume(conn, ZCOLL_EVENT_ROUTE) ||
	    zcoll_conn_consume(conn, ZCOLL_EVENT_ACCEPT)) {
		zcoll_info_set_route(conn);
		err = zcoll_conn_open(conn);
		if (err && err != -ENOMEM && err != -ENODEV &&
		    err != -EHOSTUNREACH)
			return -EIO;
		return err;
	}
	/* Data has overtaken the last message of the handshake. */
	if (zcoll_conn_consume(conn, ZCOLL_EVENT_FIRST_PACKET))
		rdma_notify(cm, IB_EVENT_COMM_EST);
	return 0;
}

/*
 * Allocates the MR that an EXPORT entry waits for. Runs in the connection's
 * worker.
 */
static void zcoll_conn_alloc_mr(struct zcoll_conn *conn)
{
	unsigned int pages = READ_ONCE(conn->mr_wanted);
	struct zcoll_pd *pd = conn->pd;
	struct ib_mr *mr;

	mr = ib_alloc_mr(pd->ib, IB_MR_TYPE_MEM_REG,
			 pages * (PAGE_SIZE / pd->mr_page_size));
	mutex_lock(&conn->rdma->lock);
	conn->mr = mr;
	conn->mr_pages = pages;
	conn->mr_wanted = 0;
	zcoll_entries_advance(conn);
	mr = conn->mr;
	conn->mr = NULL;
	zcoll_rdma_unlock(conn->rdma);
	/* The entry has failed, or has been cancelled meanwhile. */
	if (!IS_ERR_OR_NULL(mr))
		ib_dereg_mr(mr);
}

/* Reports that @conn is up if @err is 0, and otherwise that it is down for good. */
static void zcoll_conn_report(struct zcoll_conn *conn, int err)
{
	if (conn->info.state == ZCOLL_NL_STATE_DOWN)
		return;
	zcoll_info_set_state(conn, err);
	/* Monitors have never seen a connection that has no id. */
	if (conn->id)
		zcoll_netlink_connection(conn->rdma->context, conn->id, err);
}

static void zcoll_conn_advance(struct zcoll_conn *conn)
{
	bool needs_mr;

	mutex_lock(&conn->rdma->lock);
	if (zcoll_conn_consume(conn, ZCOLL_EVENT_ESTABLISHED)) {
		conn->established = true;
		zcoll_trace_rdma_establish(conn->rdma->context, conn->id,
					   conn->passive);
		zcoll_conn_report(conn, 0);
	}
	zcoll_entries_advance(conn);
	needs_mr = conn->mr_wanted;
	zcoll_rdma_unlock(conn->rdma);
	if (needs_mr)
		zcoll_conn_alloc_mr(conn);
}

static void zcoll_conn_mark_dead(struct zcoll_conn *conn)
{
	struct zcoll_rdma *rdma = conn->rdma;
	struct zcoll_entry *entry, *next;

	lockdep_assert_held(&rdma->lock);
	/* A peer on the same device may have closed first. Report the removal. */
	if (conn->nic && READ_ONCE(conn->nic->removing))
		WRITE_ONCE(conn->error, -ENODEV);
	/* A flush with no known cause means that the peer ended the connection. */
	cmpxchg(&conn->error, 0, -ECONNRESET);
	zcoll_conn_report(conn, conn->error);
	conn->dead = true;
	conn->qp = NULL;
	zcoll_trace_rdma_close(rdma->context, conn->id, conn->error);
	list_for_each_entry_safe(entry, next, &conn->entries, node)
		zcoll_entry_finish(entry, conn->error);
	zcoll_pd_detach(conn);
	zcoll_charges_drop(&conn->charges);
	list_del_init(&conn->due);
	if (conn->id)
		atomic_long_sub(ZCOLL_CONNECTION_PAGES, &rdma->cred->user->locked_vm);
	if (!list_empty(&conn->backlog)) {
		list_del_init(&conn->backlog);
		rdma->nr_backlog--;
	}
}

/*
 * Destroying the id disconnects or rejects, and does not wait for the peer. It
 * comes first, since until then rdma_cm may use the queue pair.
 */
static void zcoll_conn_teardown(struct zcoll_conn *conn)
{
	struct zcoll_rdma *rdma = conn->rdma;
	struct zcoll_nic *nic = conn->nic;

	zcoll_qp_drain(conn);
	rdma_destroy_id(conn->cm);
	conn->cm = NULL;
	zcoll_qp_destroy(conn);

	mutex_lock(&rdma->lock);
	zcoll_conn_mark_dead(conn);
	zcoll_rdma_unlock(rdma);
	cancel_delayed_work_sync(&conn->accept_work);

	mutex_lock(&rdma->lock);
	list_del(&conn->live);
	conn->nic = NULL;
	mutex_unlock(&rdma->lock);
	conn->wq = zcoll_cm_wq;
	if (nic)
		zcoll_nic_put(nic);
	complete_all(&conn->torn_down);
	zcoll_rdma_unuse(rdma);
	zcoll_conn_put(conn);
}

/* From here on, the removal of the device fails @conn and waits for it. */
static void zcoll_conn_take_nic(struct zcoll_conn *conn)
{
	/* rdma_cm sets the device when it has resolved the address. */
	struct zcoll_nic *nic = zcoll_nic_get(READ_ONCE(conn->cm->device));

	if (!nic)
		return;
	mutex_lock(&conn->rdma->lock);
	conn->nic = nic;
	/* A removal sets this before it takes the lock to look for us. */
	if (READ_ONCE(nic->removing))
		zcoll_conn_fail(conn, -ENODEV);
	mutex_unlock(&conn->rdma->lock);
}

static void zcoll_conn_run(struct zcoll_conn *conn)
{
	int err = zcoll_conn_step(conn);

	if (err)
		zcoll_conn_fail(conn, err);
	else if (conn->qp && zcoll_cq_poll(conn))
		zcoll_conn_kick(conn);
	zcoll_conn_advance(conn);
}

static void zcoll_conn_work(struct work_struct *work)
{
	struct zcoll_conn *conn = container_of(work, typeof(*conn), work);
	/* Orders the events; pairs with zcoll_conn_kick(). */
	long kicks = atomic_long_read_acquire(&conn->kicks);
	struct workqueue_struct *wq = conn->wq;
	bool stopping;

	if (conn->cm && !conn->nic)
		zcoll_conn_take_nic(conn);
	stopping = zcoll_conn_stopping(conn);
	if (conn->nic)
		conn->wq = stopping ? conn->nic->teardown_wq : conn->nic->wq;

	if (conn->wq != wq)
		kicks = 0;
	else if (!stopping)
		zcoll_conn_run(conn);
	else if (conn->cm)
		zcoll_conn_teardown(conn);

	if (atomic_long_sub_return(kicks, &conn->kicks))
		queue_work(conn->wq, work);
	else
		zcoll_conn_put(conn);
}

static void zcoll_accept_work(struct work_struct *work)
{
	struct zcoll_conn *conn;

	conn = container_of(to_delayed_work(work), typeof(*conn), accept_work);
	if (!test_and_set_bit(ZCOLL_EVENT_ACCEPT_RAISED, &conn->events))
		zcoll_conn_raise(conn, ZCOLL_EVENT_ACCEPT);
}

/*
 * On success, takes ownership of @cm. To destroy the connection, call
 * zcoll_conn_fail().
 */
struct zcoll_conn *zcoll_conn_create(struct zcoll_rdma *rdma,
				     struct rdma_cm_id *cm)
{
	struct zcoll_conn *conn = kzalloc(sizeof(*conn), GFP_KERNEL_ACCOUNT);

	lockdep_assert_held(&rdma->lock);
	if (!conn)
		return NULL;
	kref_init(&conn->ref);
	kref_get(&rdma->ref);
	conn->rdma = zcoll_rdma_use(rdma);
	INIT_WORK(&conn->work, zcoll_conn_work);
	conn->wq = zcoll_cm_wq;
	INIT_DELAYED_WORK(&conn->accept_work, zcoll_accept_work);
	INIT_LIST_HEAD(&conn->charges);
	INIT_LIST_HEAD(&conn->due);
	init_completion(&conn->torn_down);
	conn->cm = cm;
	conn->reads_in = ZCOLL_MAX_READS;
	conn->reads_out = ZCOLL_MAX_READS;
	INIT_LIST_HEAD(&conn->backlog);
	INIT_LIST_HEAD(&conn->entries);
	INIT_LIST_HEAD(&conn->sends);
	INIT_LIST_HEAD(&conn->receives);
	INIT_LIST_HEAD(&conn->establishes);
	INIT_LIST_HEAD(&conn->posted);
	list_add_tail(&conn->live, &rdma->live);
	cm->context = conn;
	cm->event_handler = zcoll_conn_cm_handler;
	return conn;
}

/*
 * Gives @conn an id. Drivers do not account for the memory of their queues, so
 * we charge it to RLIMIT_MEMLOCK here.
 */
int zcoll_conn_admit(struct zcoll_conn *conn)
{
	struct zcoll_rdma *rdma = conn->rdma;
	atomic_long_t *locked = &rdma->cred->user->locked_vm;
	int err = -ENOMEM;

	lockdep_assert_held(&rdma->lock);
	if (rdma->nr_ids == ZCOLL_MAX_CONNECTIONS || rdma->last_id == U32_MAX)
		return -ENOSPC;
	if (atomic_long_add_return(ZCOLL_CONNECTION_PAGES, locked) <=
	    rdma->memlock)
		err = xa_insert(&rdma->ids, rdma->last_id + 1, conn,
				GFP_KERNEL_ACCOUNT);
	if (err) {
		atomic_long_sub(ZCOLL_CONNECTION_PAGES, locked);
		return err;
	}
	kref_get(&conn->ref);
	conn->id = ++rdma->last_id;
	rdma->nr_ids++;
	zcoll_stat_add(ZCOLL_STAT_CONNECTIONS, 1);
	return 0;
}

/*
 * Fails @conn, waits killably for its teardown, and drops the caller's
 * reference.
 */
static int zcoll_conn_end(struct zcoll_conn *conn)
{
	int err;

	zcoll_conn_fail(conn, -ECANCELED);
	err = wait_for_completion_killable(&conn->torn_down);
	zcoll_conn_put(conn);
	return err ? -EINTR : 0;
}

/* The caller gets the reference that the id had. */
static struct zcoll_conn *zcoll_conn_unlist(struct zcoll_rdma *rdma, u32 id)
{
	struct zcoll_conn *conn = xa_erase(&rdma->ids, id);

	lockdep_assert_held(&rdma->lock);
	if (conn) {
		rdma->nr_ids--;
		zcoll_stat_add(ZCOLL_STAT_CONNECTIONS, -1);
	}
	return conn;
}

static int zcoll_conn_destroy(struct zcoll_rdma *rdma, u32 id)
{
	struct zcoll_conn *conn;

	mutex_lock(&rdma->lock);
	conn = zcoll_conn_unlist(rdma, id);
	mutex_unlock(&rdma->lock);
	return conn ? zcoll_conn_end(conn) : -ENOENT;
}

/* No connection can be added any more. The workers tear them down in parallel. */
void zcoll_conn_destroy_all(struct zcoll_rdma *rdma)
{
	struct zcoll_conn *conn;
	unsigned long id;

	lockdep_assert_held(&rdma->lock);
	list_for_each_entry(conn, &rdma->live, live) {
		zcoll_conn_fail(conn, -ECANCELED);
		/* Monitors must hear of this before the context has left. */
		zcoll_conn_report(conn, READ_ONCE(conn->error));
	}
	xa_for_each(&rdma->ids, id, conn)
		zcoll_conn_put(zcoll_conn_unlist(rdma, id));
}

/* Leaves @address without a family if @bytes is all zeros. */
static int zcoll_address_parse(union zcoll_address *address, const u8 *bytes,
			       u16 port)
{
	struct in6_addr ip;

	memcpy(&ip, bytes, sizeof(ip));
	memset(address, 0, sizeof(*address));
	if (ipv6_addr_v4mapped(&ip)) {
		address->v4.sin_family = AF_INET;
		address->v4.sin_addr.s_addr = ip.s6_addr32[3];
		address->v4.sin_port = htons(port);
	} else if (ipv6_addr_type(&ip) & IPV6_ADDR_LINKLOCAL) {
		return -EINVAL; /* it would need an interface too */
	} else if (!ipv6_addr_any(&ip)) {
		address->v6.sin6_family = AF_INET6;
		address->v6.sin6_addr = ip;
		address->v6.sin6_port = htons(port);
	}
	return 0;
}

/* Returns a connection that has an id, and waits for ZCOLL_EVENT_CONNECT. */
static struct zcoll_conn *zcoll_conn_create_active(struct zcoll_rdma *rdma)
{
	struct zcoll_conn *conn;
	struct rdma_cm_id *cm;
	int err;

	cm = rdma_create_id(current->nsproxy->net_ns, zcoll_conn_cm_handler, NULL,
			    RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(cm))
		return ERR_CAST(cm);
	mutex_lock(&rdma->lock);
	conn = zcoll_conn_create(rdma, cm);
	err = conn ? zcoll_conn_admit(conn) : -ENOMEM;
	if (conn && err)
		kref_get(&conn->ref);
	mutex_unlock(&rdma->lock);
	/* No limit counts a refused connection, so wait here until it is gone. */
	if (!conn)
		rdma_destroy_id(cm);
	else if (err)
		zcoll_conn_end(conn);
	return err ? ERR_PTR(err) : conn;
}

int zcoll_cmd_rdma_connect(struct zcoll_cmd *cmd)
{
	struct zcoll_rdma_connect *arg = &cmd->arg.connect;
	union zcoll_address source, address;
	struct zcoll_rdma *rdma;
	struct zcoll_conn *conn;
	int err;

	if (arg->flags && (arg->flags & ZCOLL_CONNECT_FLAGS) !=
				  ZCOLL_CONNECT_TRAFFIC_CLASS)
		return -EOPNOTSUPP;
	rdma = zcoll_rdma_prepare(cmd->ctx);
	if (IS_ERR(rdma))
		return PTR_ERR(rdma);
	if (!arg->port || arg->port > U16_MAX ||
	    zcoll_address_parse(&source, arg->source, 0) ||
	    zcoll_address_parse(&address, arg->address, arg->port) ||
	    !address.any.sa_family ||
	    (source.any.sa_family &&
	     source.any.sa_family != address.any.sa_family))
		return -EINVAL;

	conn = zcoll_conn_create_active(rdma);
	if (IS_ERR(conn))
		return PTR_ERR(conn);
	conn->flags = arg->flags;
	conn->source = source;
	conn->address = address;
	conn->hello.magic = cpu_to_le32(ZCOLL_HELLO_MAGIC);
	conn->hello.version = cpu_to_le32(ZCOLL_HELLO_VERSION);
	conn->hello.caller = cpu_to_le64(arg->caller);
	memcpy(conn->hello.secret, arg->secret, sizeof(arg->secret));

	arg->connection = conn->id;
	err = zcoll_charge_objects(&conn->charges, rdma,
				   ZCOLL_CONNECTION_OBJECTS) ?:
	      zcoll_cmd_reply(cmd);
	if (err)
		zcoll_conn_destroy(rdma, conn->id);
	else
		zcoll_conn_raise(conn, ZCOLL_EVENT_CONNECT);
	return err;
}

int zcoll_cmd_rdma_destroy(struct zcoll_cmd *cmd)
{
	struct zcoll_rdma_destroy *arg = &cmd->arg.destroy;
	struct zcoll_context *ctx = cmd->ctx;

	lockdep_assert_held(&ctx->lock);
	if (arg->flags || arg->__reserved)
		return -EOPNOTSUPP;
	if (!ctx->domain)
		return -ENOTCONN;
	if (!ctx->rdma)
		return -ENOENT;
	return zcoll_conn_destroy(ctx->rdma, arg->connection);
}
