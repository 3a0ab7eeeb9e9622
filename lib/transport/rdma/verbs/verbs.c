// SPDX-License-Identifier: MIT
/* Path verbs: making connections with librdmacm, as the module makes them. */
#include <endian.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "transport/rdma/verbs/verbs.h"

#ifdef ZCOLL_HAS_VERBS

#define RESOLVE_MS 5000
#define BACKLOG 1024
/* Soft-RoCE takes 7 to mean without end, and would never report a lost link. */
#define RETRIES 6
#define ENDLESS_RNR_RETRIES 7

static struct {
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener;
	int traffic_class;
	uint8_t secret[sizeof(((struct zcoll_hello *)0)->secret)];
} cm;

static const struct rdma_conn_param conn_param = {
	.responder_resources = RDMA_MAX_RESP_RES,
	.initiator_depth = RDMA_MAX_INIT_DEPTH,
	.retry_count = RETRIES,
	.rnr_retry_count = ENDLESS_RNR_RETRIES,
};

static int attach_qp(struct zcoll_qp *qp)
{
	int err = zcoll_verbs_qp_create(qp);

	if (!err)
		zcoll_qp_report(zcoll_wr_id(qp, ZCOLL_DONE_QP_READY, 0), 0);
	return err;
}

static int send_request(struct zcoll_qp *qp)
{
	struct zcoll_verbs_qp *vqp = qp->state;
	struct rdma_conn_param param = conn_param;
	int err = attach_qp(qp);

	param.private_data = &vqp->hello;
	param.private_data_len = sizeof(vqp->hello);
	if (!err && zcoll_verbs.rdma_connect(vqp->id, &param))
		err = last_errno();
	return err;
}

/* Takes as long whichever byte of the secret is wrong. */
static bool is_valid(const struct zcoll_hello *hello)
{
	uint8_t difference = 0;

	for (size_t i = 0; i < sizeof(cm.secret); i++)
		difference |= hello->secret[i] ^ cm.secret[i];
	return !difference && le32toh(hello->magic) == ZCOLL_HELLO_MAGIC &&
	       le32toh(hello->version) == ZCOLL_HELLO_VERSION;
}

static void accept_request(struct rdma_cm_id *id,
			   const struct zcoll_hello *hello)
{
	struct zcoll_verbs_qp *vqp = is_valid(hello) ? calloc(1, sizeof(*vqp)) :
						       NULL;
	struct zcoll_qp *qp = vqp ? zcoll_qp_accept(le64toh(hello->caller)) :
				    NULL;
	struct rdma_conn_param param = conn_param;
	int err;

	if (!qp) {
		free(vqp);
		zcoll_verbs.rdma_reject(id, NULL, 0);
		zcoll_verbs.rdma_destroy_id(id);
		return;
	}
	vqp->id = id;
	id->context = qp;
	qp->state = vqp;
	err = attach_qp(qp);
	if (!err && zcoll_verbs.rdma_accept(id, &param))
		err = last_errno();
	if (!err)
		zcoll_verbs_qp_set_rnr_timer(qp);
	zcoll_qp_report(qp->id, err);
}

/* The route holds the traffic class, and the request takes it to the other end. */
static int resolve_route(struct rdma_cm_id *id)
{
	uint8_t tos = cm.traffic_class;

	if (cm.traffic_class != ZCOLL_NO_TRAFFIC_CLASS &&
	    zcoll_verbs.rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
					&tos, sizeof(tos)))
		return last_errno();
	return zcoll_verbs.rdma_resolve_route(id, RESOLVE_MS) ? -EHOSTUNREACH :
								0;
}

/* Returns how the connection has failed, if it has. */
static int advance(struct zcoll_qp *qp, enum rdma_cm_event_type event)
{
	struct zcoll_verbs_qp *vqp = qp->state;

	switch (event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return resolve_route(vqp->id);
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return send_request(qp);
	case RDMA_CM_EVENT_ESTABLISHED:
		/* The passive side has done so as it accepted. */
		if (vqp->hello.magic)
			zcoll_verbs_qp_set_rnr_timer(qp);
		zcoll_qp_report(zcoll_wr_id(qp, ZCOLL_DONE_ESTABLISHED, 0), 0);
		return 0;
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return -EHOSTUNREACH;
	case RDMA_CM_EVENT_REJECTED:
		return -ECONNREFUSED;
	case RDMA_CM_EVENT_UNREACHABLE:
		return -ETIMEDOUT;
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

/* An id cannot be destroyed until its event has been acknowledged. */
static void take_events(struct zcoll_handler *handler)
{
	struct rdma_cm_event *event;

	(void)handler;
	while (cm.channel &&
	       !zcoll_verbs.rdma_get_cm_event(cm.channel, &event)) {
		const struct rdma_conn_param *param = &event->param.conn;
		enum rdma_cm_event_type type = event->event;
		struct zcoll_qp *qp = event->id->context;
		struct rdma_cm_id *id = event->id;
		struct zcoll_hello hello = { 0 };

		if (type == RDMA_CM_EVENT_CONNECT_REQUEST &&
		    param->private_data_len >= sizeof(hello))
			memcpy(&hello, param->private_data, sizeof(hello));
		zcoll_verbs.rdma_ack_cm_event(event);
		if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
			accept_request(id, &hello);
		else if (qp)
			zcoll_qp_report(qp->id, advance(qp, type));
	}
}

static struct zcoll_handler on_event = { &zcoll_rdma_domain_lock, take_events };

/* One id takes both families, unless the kernel has no IPv6. */
static int listen_everywhere(void)
{
	struct sockaddr_in6 any6 = { .sin6_family = AF_INET6 };
	struct sockaddr_in any = { .sin_family = AF_INET };
	int no = 0;

	if (zcoll_verbs.rdma_create_id(cm.channel, &cm.listener, NULL,
				       RDMA_PS_TCP))
		return -1;
	zcoll_verbs.rdma_set_option(cm.listener, RDMA_OPTION_ID,
				    RDMA_OPTION_ID_AFONLY, &no, sizeof(no));
	if (zcoll_verbs.rdma_bind_addr(cm.listener, (void *)&any6) &&
	    zcoll_verbs.rdma_bind_addr(cm.listener, (void *)&any))
		return -1;
	return zcoll_verbs.rdma_listen(cm.listener, BACKLOG);
}

static void verbs_close(void)
{
	if (cm.listener)
		zcoll_verbs.rdma_destroy_id(cm.listener);
	zcoll_net_del_fd(cm.channel->fd);
	zcoll_verbs.rdma_destroy_event_channel(cm.channel);
	memset(&cm, 0, sizeof(cm));
	zcoll_verbs_mrs_close();
}

static int verbs_open(const void *secret, int traffic_class)
{
	int err;

	zcoll_verbs_set_owner();
	cm.channel = zcoll_verbs.rdma_create_event_channel();
	if (!cm.channel)
		return zcoll_errno("librdmacm cannot start");
	memcpy(cm.secret, secret, sizeof(cm.secret));
	cm.traffic_class = traffic_class;
	if (!zcoll_verbs_mrs_open() &&
	    !fcntl(cm.channel->fd, F_SETFL, O_NONBLOCK) &&
	    !listen_everywhere() &&
	    !zcoll_net_add_fd(cm.channel->fd, EPOLLIN, &on_event))
		return be16toh(zcoll_verbs.rdma_get_src_port(cm.listener));
	err = zcoll_errno("librdmacm cannot listen");
	verbs_close();
	return err;
}

/* With the channel open, a child would keep its dead parent's connections. */
static void verbs_after_fork(void)
{
	close(cm.channel->fd);
	zcoll_nics_after_fork();
}

static int verbs_submit(void)
{
	return 0;
}

static int verbs_connect(struct zcoll_qp *qp,
			 const struct zcoll_net_conn *net_conn, uint16_t port)
{
	struct zcoll_address from = net_conn->source;
	struct zcoll_address to = net_conn->address;
	struct zcoll_verbs_qp *vqp = calloc(1, sizeof(*vqp));
	union zcoll_sockaddr source, destination;

	if (!vqp)
		return -ENOMEM;
	if (zcoll_verbs.rdma_create_id(cm.channel, &vqp->id, qp, RDMA_PS_TCP)) {
		free(vqp);
		return -ENOMEM;
	}
	qp->state = vqp;
	vqp->hello.magic = htole32(ZCOLL_HELLO_MAGIC);
	vqp->hello.version = htole32(ZCOLL_HELLO_VERSION);
	vqp->hello.caller = htole64(zcoll_net.self.id);
	memcpy(vqp->hello.secret, net_conn->key, sizeof(vqp->hello.secret));
	from.port = 0;
	to.port = port;
	zcoll_address_to_socket(&from, &source);
	zcoll_address_to_socket(&to, &destination);
	if (zcoll_verbs.rdma_resolve_addr(
		    vqp->id,
		    source.any.sa_family == destination.any.sa_family ?
			    &source.any :
			    NULL,
		    &destination.any, RESOLVE_MS))
		return -EHOSTUNREACH;
	return 0;
}

/* The id comes last, since it keeps the device open. Its going tells the peer. */
static void verbs_destroy(struct zcoll_qp *qp)
{
	struct zcoll_verbs_qp *vqp = qp->state;

	zcoll_nic_detach(vqp);
	zcoll_verbs.rdma_destroy_id(vqp->id);
	free(vqp);
}

const struct zcoll_provider zcoll_verbs_provider = {
	.path = ZCOLL_PATH_VERBS,
	.probe = zcoll_verbs_probe,
	.open = verbs_open,
	.close = verbs_close,
	.after_fork = verbs_after_fork,
	.poll = zcoll_nics_poll,
	.submit = verbs_submit,
	.notify = zcoll_nics_notify,
	.connect = verbs_connect,
	.halt = zcoll_verbs_qp_halt,
	.destroy = verbs_destroy,
	.area_get = zcoll_verbs_area_get,
	.area_put = zcoll_verbs_area_put,
	.is_cheap = zcoll_verbs_is_cheap,
	.may_register = zcoll_verbs_may_register,
	.mr_get = zcoll_verbs_mr_get,
	.mr_put = zcoll_verbs_mr_put,
	.pin = zcoll_verbs_pin,
	.unpin = zcoll_verbs_unpin,
	.expire = zcoll_verbs_expire,
	.expose = zcoll_verbs_expose,
	.receive = zcoll_verbs_receive,
	.send = zcoll_verbs_send,
	.read = zcoll_verbs_read,
};

#else

static int probe_nothing(void)
{
	return zcoll_error(-EOPNOTSUPP,
			   "the library was built without rdma-core's headers");
}

const struct zcoll_provider zcoll_verbs_provider = { .path = ZCOLL_PATH_VERBS,
						     .probe = probe_nothing };

#endif /* ZCOLL_HAS_VERBS */
