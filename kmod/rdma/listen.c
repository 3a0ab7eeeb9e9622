// SPDX-License-Identifier: GPL-2.0-only
/* A context's listener, its backlog, and ACCEPT entries. */
#include <crypto/algapi.h>
#include <linux/nsproxy.h>

#include "internal.h"

/* The longest that we defer rdma_accept(). The peer waits longer than this. */
#define ZCOLL_ACCEPT_DELAY (5 * HZ)

/*
 * The peer may send as soon as we accept, and iWARP ends a connection on a
 * message that finds no receive. User space can post receives only once it
 * knows the connection's id. So on iWARP, rdma_accept() waits for the first
 * doorbell with an entry for this connection.
 */
static void zcoll_accept_schedule(struct zcoll_conn *conn)
{
	if (conn->defer_accept)
		queue_delayed_work(zcoll_wq, &conn->accept_work, ZCOLL_ACCEPT_DELAY);
	else
		zcoll_conn_raise(conn, ZCOLL_EVENT_ACCEPT);
}

void zcoll_accept_flush(struct zcoll_context *ctx)
{
	struct zcoll_rdma *rdma = zcoll_rdma_of(ctx);
	struct zcoll_conn *conn, *next;

	mutex_lock(&rdma->lock);
	list_for_each_entry_safe(conn, next, &rdma->accepts_due, due) {
		list_del_init(&conn->due);
		mod_delayed_work(zcoll_wq, &conn->accept_work, 0);
	}
	mutex_unlock(&rdma->lock);
}

/* Returns false only if memory runs out. Having no device yet is not a failure. */
bool zcoll_accept_prepare(struct zcoll_entry *entry, struct zcoll_rdma *rdma)
{
	entry->seen_req_seq = READ_ONCE(rdma->last_req_seq);
	return zcoll_access_update(rdma) != -ENOMEM &&
	       !zcoll_charge_objects(&entry->charges, rdma,
				     ZCOLL_CONNECTION_OBJECTS);
}

/*
 * Returns whether the listener may not use the device of the connect request.
 * An entry that is older than the request cannot decide that, since the device
 * may have appeared after the entry's access check.
 */
static bool zcoll_accept_denied(const struct zcoll_entry *entry,
				const struct zcoll_conn *conn)
{
	return entry->seen_req_seq >= conn->req_seq &&
	       !zcoll_charges_include(&conn->rdma->allowed, conn->req_device);
}

static void zcoll_backlog_remove(struct zcoll_conn *conn)
{
	list_del_init(&conn->backlog);
	conn->rdma->nr_backlog--;
}

/*
 * Matches connect requests with ACCEPT entries. If a connection cannot be
 * admitted, the entry fails and the request stays in the backlog.
 */
static void zcoll_accept_match(struct zcoll_rdma *rdma)
{
	lockdep_assert_held(&rdma->lock);
	while (!list_empty(&rdma->accepts) && !list_empty(&rdma->backlog)) {
		struct zcoll_entry *entry;
		struct zcoll_conn *conn;
		int err = -ENOMEM;

		entry = list_first_entry(&rdma->accepts, typeof(*entry), queue);
		conn = list_first_entry(&rdma->backlog, typeof(*conn), backlog);
		if (zcoll_accept_denied(entry, conn)) {
			zcoll_backlog_remove(conn);
			zcoll_conn_fail(conn, -EACCES);
			continue;
		}
		if (zcoll_charges_include(&entry->charges, conn->req_device))
			err = zcoll_conn_admit(conn);
		if (!err) {
			zcoll_backlog_remove(conn);
			zcoll_charges_move(&conn->charges, &entry->charges);
			entry->req.key = conn->id;
			entry->req.value = le64_to_cpu(conn->hello.caller);
			zcoll_accept_schedule(conn);
		}
		zcoll_entry_finish(entry, err);
	}
}

int zcoll_accept_start(struct zcoll_entry *entry)
{
	struct zcoll_rdma *rdma = entry->rdma;

	lockdep_assert_held(&rdma->lock);
	if (!rdma->listener)
		return -EINVAL;
	list_add_tail(&entry->queue, &rdma->accepts);
	zcoll_accept_match(rdma);
	return 0;
}

/* Private data may be padded, and has no alignment. */
static bool zcoll_hello_read(struct zcoll_hello *hello,
			     const struct rdma_conn_param *param,
			     const u8 *secret)
{
	if (!param->private_data || param->private_data_len < sizeof(*hello))
		return false;
	memcpy(hello, param->private_data, sizeof(*hello));
	return hello->magic == cpu_to_le32(ZCOLL_HELLO_MAGIC) &&
	       hello->version == cpu_to_le32(ZCOLL_HELLO_VERSION) &&
	       !crypto_memneq(hello->secret, secret, sizeof(hello->secret));
}

/*
 * If this returns an error, rdma_cm destroys the new id, which rejects the
 * peer.
 */
static int zcoll_listener_cm_handler(struct rdma_cm_id *cm,
				     struct rdma_cm_event *event)
{
	const struct rdma_conn_param *param = &event->param.conn;
	struct zcoll_rdma *rdma = cm->context;
	struct zcoll_conn *conn = NULL;
	struct zcoll_hello hello;

	/* The listener is bound to no device, so it outlives any removal. */
	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;
	if (!zcoll_hello_read(&hello, param, rdma->secret))
		return -ECONNREFUSED;

	mutex_lock(&rdma->lock);
	if (!rdma->leaving && rdma->nr_backlog < ZCOLL_MAX_BACKLOG)
		conn = zcoll_conn_create(rdma, cm);
	if (conn) {
		conn->passive = true;
		conn->req_device = cm->device;
		conn->req_seq = rdma->last_req_seq + 1;
		WRITE_ONCE(rdma->last_req_seq, conn->req_seq);
		conn->defer_accept = READ_ONCE(zcoll_test_iwarp_accept) ||
				    rdma_protocol_iwarp(cm->device,
							cm->port_num);
		conn->hello = hello;
		conn->reads_in = param->responder_resources;
		conn->reads_out = param->initiator_depth;
		list_add_tail(&conn->backlog, &rdma->backlog);
		rdma->nr_backlog++;
		zcoll_accept_match(rdma);
	}
	zcoll_rdma_unlock(rdma);
	return conn ? 0 : -ECONNREFUSED;
}

static void zcoll_listener_work(struct work_struct *work)
{
	struct zcoll_rdma *rdma = container_of(work, typeof(*rdma), unlisten);

	rdma_destroy_id(rdma->listener);
	zcoll_rdma_unuse(rdma);
}

/*
 * Destroys the listener in a worker, since on iWARP that waits for every
 * device.
 */
void zcoll_listener_stop(struct zcoll_rdma *rdma)
{
	if (!rdma->listener)
		return;
	zcoll_rdma_use(rdma);
	INIT_WORK(&rdma->unlisten, zcoll_listener_work);
	queue_work(zcoll_cm_wq, &rdma->unlisten);
}

/* Returns the port. */
static int zcoll_listener_bind(struct rdma_cm_id *cm)
{
	union zcoll_address any = {};
	int err;

	any.any.sa_family = IS_ENABLED(CONFIG_IPV6) ? AF_INET6 : AF_INET;
	err = rdma_set_afonly(cm, 0) ?: rdma_bind_addr(cm, &any.any);
	if (err)
		return err;
	/* Both families keep it in the same place. */
	return ntohs(((struct sockaddr_in *)&cm->route.addr.src_addr)->sin_port);
}

int zcoll_cmd_rdma_listen(struct zcoll_cmd *cmd)
{
	struct zcoll_rdma_listen *arg = &cmd->arg.listen;
	struct zcoll_rdma *rdma;
	struct rdma_cm_id *cm;
	int ret;

	if (arg->flags || arg->__reserved)
		return -EOPNOTSUPP;
	rdma = zcoll_rdma_prepare(cmd->ctx);
	if (IS_ERR(rdma))
		return PTR_ERR(rdma);
	if (rdma->listener)
		return -EBUSY;

	memcpy(rdma->secret, arg->secret, sizeof(rdma->secret));
	cm = rdma_create_id(current->nsproxy->net_ns, zcoll_listener_cm_handler,
			    rdma, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(cm))
		return PTR_ERR(cm);
	ret = zcoll_listener_bind(cm);
	if (ret < 0)
		goto destroy_id;
	arg->port = ret;
	ret = zcoll_cmd_reply(cmd) ?: rdma_listen(cm, ZCOLL_MAX_BACKLOG);
	if (ret)
		goto destroy_id;

	mutex_lock(&rdma->lock);
	rdma->listener = cm;
	mutex_unlock(&rdma->lock);
	return 0;

destroy_id:
	rdma_destroy_id(cm);
	return ret;
}
